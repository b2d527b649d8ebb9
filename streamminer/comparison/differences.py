"""Splits the difference in cycles between two runs by cause, function and line. Each split sums to the whole."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

from streamminer.results.comparison import OTHER_ROWS, Difference
from streamminer.results.cycles import IDLE_ROW, NO_CAUSE, Charged, Cycles

_CLONE = re.compile(r" \[clone .*|\.(constprop|isra|part|cold|lto_priv|llvm)\b.*")


@dataclass
class Spent:
    """What one place took in one run."""

    instructions: int = 0
    cycles: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)

    @staticmethod
    def of(instructions: int, cycles: Mapping[str, int], events: Mapping[str, int]) -> "Spent":
        return Spent(instructions, Counter(cycles), Counter(events))

    def add(self, row: Charged, sign: int = 1) -> None:
        self.instructions += sign * row.instructions
        self.cycles.update({name: sign * own for name, own in row.causes.items()})
        self.events.update({name: sign * own for name, own in row.events.items()})

    def count(self, cause: str) -> int:
        return self.instructions if cause in NO_CAUSE else self.events[cause]


Lines = dict[str | int | None, Spent]
"""A function's lines, or its PCs where they have none. None holds what is in neither."""


class Breakdown:
    """One run. In a `build`, PCs mean nothing to the other run, and a compiler's copies of a function are one."""

    def __init__(self, cycles: Cycles, build: bool = False) -> None:
        self.whole = Spent()
        self.functions: dict[str | None, Spent] = defaultdict(Spent)
        self.lines: dict[str | None, Lines] = defaultdict(lambda: defaultdict(Spent))

        def function(row: Charged) -> str | None:
            return _CLONE.sub("", row.function) if build and row.function else row.function

        for row in (row for row in cycles.functions if row.function != IDLE_ROW):
            for spent in (self.whole, self.functions[function(row)], self.lines[function(row)][None]):
                spent.add(row)
        for row in cycles.lines:
            if place := row.line or (None if build else row.pc):
                self.lines[function(row)][place].add(row)
                self.lines[function(row)][None].add(row, -1)


def by_cause(before: Breakdown, after: Breakdown) -> tuple[Difference, ...]:
    return largest(differences(before.whole, after.whole), None)


def by_function(before: Breakdown, after: Breakdown, top: int | None) -> tuple[Difference, ...]:
    names = before.functions | after.functions
    sides = ((name, before.functions.get(name, Spent()), after.functions.get(name, Spent())) for name in names)
    rows = (row for name, first, second in sides for row in differences(first, second, function=name))
    return largest(rows, top) if any(names) else ()


def by_line(before: Breakdown, after: Breakdown, builds: bool, top: int | None) -> tuple[Difference, ...]:
    """Empty unless both runs have lines or, in one build, PCs."""
    if not all(any(place for own in run.lines.values() for place in own) for run in (before, after)):
        return ()
    rows: list[Difference] = []
    for name in before.lines | after.lines:
        first, second = before.lines.get(name, {}), after.lines.get(name, {})
        pairs = _matched(first, second) if builds else [(place, place) for place in first | second]
        for old, new in pairs:
            where: dict[str, Any] = {"pc": new} if isinstance(new, int) else {"line": new or None}
            where["before_line"] = old or None if builds else None
            rows += differences(first.get(old, Spent()), second.get(new, Spent()), function=name, **where)
    return largest(iter(rows), top)


def are_builds(before: Breakdown, after: Breakdown, same_name: bool) -> bool:
    """Whether two binaries are one program: either spends half its cycles in functions that both ran.

    Any two programs may spend theirs in `main`. So they must also have one name, or one costliest source file, or a
    function of some size that did not change.
    """
    runs, common = (before, after), (before.functions.keys() & after.functions.keys()) - {None}
    shared = any(
        2 * sum(run.functions[own].cycles.total() for own in common) >= run.whole.cycles.total() for run in runs
    )
    unchanged = any(
        before.functions[own].instructions == after.functions[own].instructions >= before.whole.instructions / 100
        for own in common
    )
    first, second = map(_costliest_file, runs)
    return shared and (same_name or unchanged or (first is not None and first == second))


def _costliest_file(run: Breakdown) -> str | None:
    lines = [(own.cycles.total(), line) for part in run.lines.values() for line, own in part.items() if line]
    return _position(str(max(lines)[1]))[0] if lines else None


def _matched(before: Lines, after: Lines) -> list[tuple[Any, Any]]:
    """Pairs the lines of a function in two builds. A line that one build lacks is paired with "".

    An edit renumbers the lines below it, but those that it left alone retire as many instructions as before. They
    anchor the match, and the lines between two anchors move with the one that pairs more of them.
    """
    old, new = (sorted((line for line in own if isinstance(line, str)), key=_position) for own in (before, after))
    counts = [before[line].instructions for line in old], [after[line].instructions for line in new]
    anchors = [
        (start + step, other + step)
        for start, other, size in SequenceMatcher(None, *counts, autojunk=len(old) > 1000).get_matching_blocks()
        for step in range(size)
    ]
    anchors = anchors if 2 * len(anchors) >= min(len(old), len(new)) else []  # else they agree by chance
    moves = [_position(new[other])[1] - _position(old[own])[1] for own, other in anchors]
    pairs = {old[own]: new[other] for own, other in anchors}
    edges = [(-1, -1), *anchors, (len(old), len(new))]
    for index, (start, end) in enumerate(pairwise(edges)):
        lines, others = old[start[0] + 1 : end[0]], new[start[1] + 1 : end[1]]
        tried = [_moved(lines, others, move) for move in moves[max(index - 1, 0) : index + 1] or [0]]
        pairs.update(max(tried, key=lambda own: len(own)))
    taken = set(pairs.values())
    return [
        (None, None),
        *((line, pairs.get(line, "")) for line in old),
        *(("", own) for own in new if own not in taken),
    ]


def _moved(lines: list[str], others: list[str], move: int) -> Mapping[str, str]:
    """A file that only one build has may be the other's under a new name."""
    files = {_position(line)[0] for line in lines} & {_position(line)[0] for line in others}

    def key(line: str, move: int) -> tuple[str, int]:
        file, number = _position(line)
        return file if file in files else "", number + move

    free = {key(line, 0): line for line in others}
    return {line: free.pop(key(line, move)) for line in lines if key(line, move) in free}


def _position(line: str) -> tuple[str, int]:
    file, _, number = line.rpartition(":")
    return file, int(number)


def differences(before: Spent, after: Spent, **where: Any) -> Iterator[Difference]:
    for cause in dict.fromkeys([*before.cycles, *after.cycles, *before.events, *after.events]):
        cycles, counts = (before.cycles[cause], after.cycles[cause]), (before.count(cause), after.count(cause))
        if any(cycles) or (cause not in NO_CAUSE and any(counts)):
            first, second = (own / count if count else None for own, count in zip(cycles, counts, strict=True))
            yield Difference(cause, cycles[1] - cycles[0], *cycles, *counts, first, second, **where)


def largest(rows: Iterator[Difference], top: int | None) -> tuple[Difference, ...]:
    """Those past `top` are summed in a last row."""
    ranked = sorted(rows, key=lambda row: (-abs(row.change), -row.after_cycles, row.cause))
    if top is None or len(ranked) <= top:
        return tuple(ranked)
    before, after = sum(row.before_cycles for row in ranked[top:]), sum(row.after_cycles for row in ranked[top:])
    return (*ranked[:top], Difference(OTHER_ROWS, after - before, before, after))
