"""Groups runs by what costs them cycles or, as Maden's thesis does, by the episodes and rules that they share."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from heapq import nsmallest

from streamminer.results.run import Snapshot
from streamminer.results.study import Group, Grouping

LEAST_LOST = 0.3
"""A run is held back only if this share of its cycles retires nothing."""
LEAST_OVERLAP = 0.5

Traits = dict[str, list[str]]
"""For each way of grouping, what one run has."""


def bottleneck(causes: Mapping[str, int]) -> str:
    """The costliest cause other than `retiring`, or `retiring` if they cost little together. Idling does not count."""
    lost = {name: own for name, own in causes.items() if name not in ("retiring", "idle")}
    is_held_back = sum(lost.values()) > LEAST_LOST * (sum(lost.values()) + causes.get("retiring", 0))
    return max(lost, key=lost.__getitem__) if is_held_back else "retiring"


def traits(run: Snapshot, size: int = 10) -> Traits:
    """Its bottleneck, its `size` most frequent episodes of each length from 2, and its most confident rules."""
    found: Traits = {"causes": [bottleneck(run.cycles.causes)] if run.cycles else [], "episodes": [], "rules": []}
    for mined in run.results[:1]:
        lengths, spell = sorted({len(row.episode) for row in mined.episodes}), mined.measure.spell
        for length in [own for own in lengths if own > 1] or lengths:
            rows = (row for row in mined.episodes if len(row.episode) == length)
            found["episodes"] += [spell(row.episode) for row in nsmallest(size, rows, key=lambda row: -row.count)]
        rules = nsmallest(size, mined.rules, key=lambda rule: (-rule.confidence, -rule.count, rule.episode))
        found["rules"] = [f"{spell(rule.before)} => {spell(rule.episode)}" for rule in rules]
    return found


def groupings(runs: Sequence[Traits], by: str = "causes") -> list[Grouping]:
    """By "causes"; or by "episodes", and then by rules as well. Runs without commits have only those."""
    if len(runs) < 2:
        return []
    if by == "causes" and any(run["causes"] for run in runs):
        members = defaultdict(list)
        for index, run in enumerate(runs):
            members[tuple(run["causes"])].append(index)
        return [Grouping(by, _groups([run["causes"] for run in runs], members.values()))]
    lists = {noun: [run[noun] for run in runs] for noun in ("episodes", "rules")}
    return [by_overlap(noun, tops) for noun, tops in lists.items() if any(tops)]


def by_overlap(noun: str, tops: Sequence[Sequence[str]]) -> Grouping:
    """The overlap of two runs is the items they share over the mean length of their lists.

    Groups are joined while the mean overlap between their members is at least `LEAST_OVERLAP` (average linkage).
    """
    import numpy as np
    from scipy.cluster.hierarchy import fcluster, linkage

    sets = [set(top) for top in tops]
    shared = np.array([[len(one & other) for other in sets] for one in sets])
    sizes = shared.diagonal()
    overlap = 2 * shared / np.maximum(sizes[:, None] + sizes, 1)
    tree = linkage(1 - overlap[np.triu_indices(len(tops), 1)], "average")
    labels = fcluster(tree, 1 - LEAST_OVERLAP + 1e-9, "distance")
    members = (np.flatnonzero(labels == label).tolist() for label in dict.fromkeys(labels.tolist()))
    return Grouping(noun, _groups(tops, members), tuple(map(tuple, shared.tolist())))


def _groups(tops: Sequence[Sequence[str]], members: Iterable[Sequence[int]]) -> tuple[Group, ...]:
    """The largest first, each with the items that more than half of its runs have."""
    groups = []
    for runs in sorted(members, key=lambda runs: -len(runs)):
        listed = Counter(item for run in runs for item in dict.fromkeys(tops[run]))
        groups.append(Group(tuple(runs), tuple(pair for pair in listed.most_common() if 2 * pair[1] > len(runs))))
    return tuple(groups)
