"""Groups runs by the top episodes, or rules, that they have in common."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

Item = TypeVar("Item", bound=Hashable)

LEAST_OVERLAP = 0.5


@dataclass(frozen=True)
class Group(Generic[Item]):
    """Runs, by position, and each item that more than half of them list, with how many do."""

    runs: tuple[int, ...]
    common: tuple[tuple[Item, int], ...]


def group_runs(tops: Sequence[Sequence[Item]]) -> tuple[list[Group[Item]], np.ndarray]:
    """The groups, largest first, and the (runs, runs) counts of shared items.

    The overlap of two runs is the items they share over the mean length of their lists. Groups are joined
    while the mean overlap between their members is at least `LEAST_OVERLAP` (average linkage).
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    sets = [set(top) for top in tops]
    shared = np.array([[len(one & other) for other in sets] for one in sets])
    sizes = shared.diagonal()
    overlap = 2 * shared / np.maximum(sizes[:, None] + sizes, 1)
    tree = linkage(1 - overlap[np.triu_indices(len(tops), 1)], "average")
    labels = fcluster(tree, 1 - LEAST_OVERLAP + 1e-9, "distance")
    groups = []
    for label in dict.fromkeys(labels.tolist()):
        runs = tuple(np.flatnonzero(labels == label).tolist())
        listed = Counter(item for run in runs for item in dict.fromkeys(tops[run]))
        groups.append(Group(runs, tuple(pair for pair in listed.most_common() if 2 * pair[1] > len(runs))))
    return sorted(groups, key=lambda group: -len(group.runs)), shared
