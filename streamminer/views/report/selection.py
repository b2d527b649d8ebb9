"""Chooses the episodes and rules that a report shows."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from heapq import nsmallest
from typing import TypeVar

from streamminer.results.episodes import EpisodeRow, Mined, Rule
from streamminer.results.run import Snapshot

Row = TypeVar("Row", EpisodeRow, Rule)


@dataclass(frozen=True)
class Selection:
    """What is shown of one measure.

    Attributes:
        mined: the result, without its episodes and rules.
        leading: the first episodes by `order`. That is "nothing" where none stands out: they are the most frequent.
        listed: how many episodes there were to choose from.
        episodes, rules: the top or bottom ones of each length.
    """

    mined: Mined
    leading: tuple[EpisodeRow, ...]
    order: str
    listed: int
    episodes: dict[int, list[EpisodeRow]]
    rules: dict[int, list[Rule]]


@dataclass(frozen=True)
class Run:
    snapshot: Snapshot
    selections: tuple[Selection, ...]
    file: str = ""


def select(snapshot: Snapshot, size: int, bottom: bool = False, file: str = "") -> Run:
    """The `size` episodes that stand out, and the top or bottom `size` of each length. The rest are let go."""
    cycles = snapshot.cycles
    cycles = cycles and replace(
        cycles, functions=cycles.functions[: size + 2], lines=cycles.lines[: size + 2], instructions=()
    )
    selections = tuple(_select(mined, size, 1 if bottom else -1) for mined in snapshot.results)
    return Run(replace(snapshot, results=(), cycles=cycles), selections, file)


def _select(mined: Mined, size: int, sign: int) -> Selection:
    leading, order = list(mined.episodes[:size]), mined.order
    if order == "cost":
        leading = leading[: mined.costed]
    if order in ("surprise", "confidence"):
        standing_out = (row for row in mined.episodes if row.stands_out)
        leading, order = nsmallest(size, standing_out, key=lambda row: -(row.surprise or 0)), "surprise"
        if not leading:
            leading, order = nsmallest(size, mined.episodes, key=lambda row: -row.count), "nothing"
    lengths = _by_length(mined.episodes)
    return Selection(
        mined=replace(mined, episodes=(), rules=()),
        leading=tuple(leading),
        order=order,
        listed=len(mined.episodes),
        episodes={
            length: nsmallest(size, rows, key=lambda row: (sign * row.count, row.episode)) for length, rows in lengths
        },
        rules={
            length: nsmallest(size, rules, key=lambda rule: (sign * rule.confidence, sign * rule.count, rule.episode))
            for length, rules in _by_length(mined.rules)
        },
    )


def _by_length(rows: Iterable[Row]) -> list[tuple[int, list[Row]]]:
    groups = defaultdict(list)
    for row in rows:
        groups[len(row.episode)].append(row)
    return sorted(groups.items())
