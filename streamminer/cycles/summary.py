"""Turns the stacks of a run's cores into its result: causes, functions, lines and instructions."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from streamminer.cycles.addresses import MissAddresses
from streamminer.cycles.causes import CauseLog
from streamminer.cycles.charging import EXECUTION, FIRST_CAUSE, IDLE, RETIRING, SITE
from streamminer.cycles.retiming.gains import NO_OPERANDS, what_if
from streamminer.cycles.stack import CoreCycles
from streamminer.cycles.symbols import Symbols
from streamminer.events.vocabulary import ASLEEP_CYCLES, role
from streamminer.results.cycles import IDLE_ROW, Charged, Cycles, Place, Stack, WhatIf

MOST_INSTRUCTIONS, INSTRUCTIONS_WHILE_RUNNING = 20_000, 1_000
"""How many of the costliest instructions are listed, and summed into lines."""
REAL_SHARE = 0.3
"""A place is named only if it holds this share of something."""
HISTORY_POINTS = 128
_LOOKED_UP_PCS = 32
_EXAMINED_LINES, _TELLING_MISSES, _FREQUENT_MISSES = 40, 0.1, 0.005


def stack_of(causes: Mapping[str, int]) -> Stack:
    return Stack(sum(causes.values()), _ranked(causes))


def _ranked(parts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(((name, own) for name, own in parts.items() if own), key=lambda part: (-part[1], part[0])))


class Summary:
    """The cores of a run that lasts from cycle `start` up to `end`.

    A core is idle before its first event, and after its last commit. In a run of one core, a short end with no commit
    is the last instruction's wait.
    """

    def __init__(self, cores: Sequence[CoreCycles], start: int, end: int) -> None:
        self.causes = max((core.causes for core in cores), key=len)
        self._cores, self._start, self._end = cores, start, end
        self._totals = np.array([np.pad(core.totals, (0, len(self.causes) - len(core.totals))) for core in cores])
        self._last = np.zeros(0, SITE)
        if len(cores) == 1 and 0 < (rest := end - cores[0].first_cycle - int(self._totals.sum())) < ASLEEP_CYCLES:
            self._last, retiring = np.zeros(1, SITE), int(cores[0].held > 0)
            self._last[["pc", "column", "cycles", "retiring"]] = cores[0].last_pc, EXECUTION, rest - retiring, retiring
            self._totals[0, [RETIRING, EXECUTION]] += retiring, rest - retiring
        self._idle = [end - start - int(np.delete(totals, IDLE).sum()) for totals in self._totals]

    @cached_property
    def core_stacks(self) -> dict[int, Stack]:
        return {
            core.core: stack_of(dict(zip(self.causes, totals.tolist(), strict=True)) | {"idle": idle})
            for core, totals, idle in zip(self._cores, self._totals, self._idle, strict=True)
        }

    @cached_property
    def stack(self) -> Stack:
        return stack_of(sum((Counter(own.causes) for own in self.core_stacks.values()), Counter()))

    def by_cycles(self, edges: np.ndarray, core: int | None = None) -> np.ndarray:
        """(len(edges) - 1, causes) cycles of all cores, or one, between these cycles."""
        cores = [own for own in self._cores if core in (None, own.core)]
        parts = np.zeros((len(edges) - 1, len(self.causes)))
        for own in cores:
            parts[:, : len(own.causes)] += own.by_cycles(edges)
        return parts

    def result(
        self,
        symbols: Symbols,
        logs: Sequence[CauseLog],
        top: int | None,
        cause: str | None,
        function: str | None,
        final: bool,
    ) -> Cycles:
        """Rows are ordered by `cause` if one is given, and lines and instructions are those of `function`."""
        sites = _Sites(np.concatenate([self._last, *(core.sites for core in self._cores)]), self.causes, symbols)
        functions = sites.functions(cause)
        most = max(top or 0, MOST_INSTRUCTIONS if final and top is None else INSTRUCTIONS_WHILE_RUNNING)
        instructions = sites.instructions(cause, function, most)
        lines = [own for own in _lines(instructions, cause) if not cause or cause in own[0].causes][:top]
        instructions = [row for row in instructions if not cause or cause in row.causes]
        addresses = MissAddresses(logs, symbols)
        about: dict[int | None, Charged] = {}
        for index, (line, pcs) in enumerate(lines[:_EXAMINED_LINES]):
            missing = sum(own for name, own in line.causes.items() if role(name) in ("data miss", "outer miss"))
            misses = sum(own for name, own in line.events.items() if role(name) == "data miss")
            is_costly = missing > _TELLING_MISSES * line.cycles
            if is_costly or misses > _FREQUENT_MISSES * line.instructions:
                data, remark = addresses.of(pcs)
                data = data if is_costly or remark else None
                lines[index] = (line := replace(line, data=data, remark=remark)), pcs
                about[line.pc] = line
        idle = [Charged(IDLE_ROW, own, {"idle": own}) for own in [sum(self._idle)] if own and not (cause or function)]

        def described(row: Charged) -> Charged:
            own = about.get(row.pc, row)
            return replace(row, text=symbols.instruction(row.pc) if row.pc else None, data=own.data, remark=own.remark)

        def listed(rows: Iterable[Charged]) -> tuple[Charged, ...]:
            return tuple(sorted([*rows, *idle], key=lambda row: -_cycles(row, cause)))

        counts = sum(
            (Counter(dict(zip(own.causes, own.counts.tolist(), strict=True))) for own in self._cores), Counter()
        )
        cycles = Cycles(
            self.stack.total,
            self.stack.causes,
            events=_ranked(counts),
            places={name: place for name in self.stack.causes if (place := sites.place(name))},
            functions=listed(functions[:top]),
            lines=listed(described(line) for line, _ in lines),
            instructions=listed(map(described, instructions[:top])),
            cores=self.core_stacks if len(self._cores) > 1 else {},
            history=self._history(),
        )
        retimers, questions = [log.retimer for log in logs if log.retimer], logs[0].questions if logs else ()
        if retimers:
            return replace(cycles, what_if=what_if(retimers, cycles, symbols, questions))
        return replace(cycles, what_if=WhatIf(None, declined=NO_OPERANDS)) if questions else cycles

    def _history(self) -> tuple[tuple[int, dict[str, float]], ...]:
        step = -(-(self._end - self._start) // HISTORY_POINTS)
        edges = np.array([*range(self._start, self._end, step), self._end - 1])
        shares = self.by_cycles(edges) / np.maximum(np.diff(edges), 1)[:, None] / len(self._cores)
        shares[:, IDLE] += np.maximum(1 - shares.sum(axis=1), 0)
        return tuple(
            (cycle, {name: share for name, share in zip(self.causes, own, strict=True) if share > 0})
            for cycle, own in zip(edges.tolist(), shares.round(3).tolist(), strict=False)
        )


def by_function(core: CoreCycles, symbols: Symbols) -> list[Charged]:
    return _Sites(core.sites, core.causes, symbols).functions(None)


class _Sites:
    """The rows of every core, as cycles and counts for each (PC, cause)."""

    def __init__(self, sites: np.ndarray, causes: tuple[str, ...], symbols: Symbols) -> None:
        own = sites["column"] == EXECUTION
        self._pcs, rows = np.unique(sites["pc"], return_inverse=True)
        self._rows, self._columns = np.append(rows, rows[own]), np.append(sites["column"], np.full(own.sum(), RETIRING))
        self._cycles, self._counts = (
            np.append(sites["cycles"], sites["retiring"][own]),
            np.append(sites["count"], 0 * rows[own]),
        )
        self._causes, self._symbols = causes, symbols
        self._functions = symbols.functions.slots(self._pcs) + 1

    def functions(self, cause: str | None) -> list[Charged]:
        groups = self._functions[self._rows]
        order = self._costliest(groups, cause)
        names = (self._symbols.functions.name(slot - 1) for slot in order.tolist())
        return [Charged(name, *figures) for name, figures in zip(names, self._summed(groups, order), strict=True)]

    def instructions(self, cause: str | None, function: str | None, most: int) -> list[Charged]:
        order = self._costliest(self._rows, None)
        order = order[np.argsort(-self._weights(self._rows, cause)[order], kind="stable")]
        if function is not None:
            slots = [slot for slot in np.unique(self._functions) if self._symbols.functions.name(slot - 1) == function]
            order = order[np.isin(self._functions[order], slots)]
        order, rows = order[:most], []
        for row, figures in zip(order.tolist(), self._summed(self._rows, order), strict=True):
            pc, name = int(self._pcs[row]), self._symbols.functions.name(self._functions[row] - 1)
            location = self._symbols.location(pc)
            rows.append(Charged(name, *figures, pc=pc or None, line=location.line, inlined=location.inlined))
        return rows

    def place(self, cause: str) -> Place | None:
        cycles = self._weights(self._rows, cause)
        return leading_place(self._pcs, cycles, self._symbols) if cycles.any() else None

    def _weights(self, groups: np.ndarray, cause: str | None) -> np.ndarray:
        wanted = np.array([cause in (None, name) for name in self._causes])[self._columns]
        return np.bincount(groups, self._cycles * wanted)

    def _costliest(self, groups: np.ndarray, cause: str | None) -> np.ndarray:
        """The groups that have cycles of `cause`; without one, all that occurred."""
        weights = self._weights(groups, cause)
        present = np.flatnonzero(weights if cause else np.bincount(groups))
        return present[np.argsort(-weights[present], kind="stable")]

    def _summed(
        self, groups: np.ndarray, chosen: np.ndarray
    ) -> Iterable[tuple[int, dict[str, int], int, dict[str, int]]]:
        """For each chosen group: its cycles, those of each cause, its instructions and its events."""
        places = np.full(int(groups.max(initial=0)) + 1, len(chosen))
        places[chosen] = np.arange(len(chosen))
        cycles, counts = np.zeros((2, len(chosen) + 1, len(self._causes)), np.int64)
        np.add.at(cycles, (places[groups], self._columns), self._cycles)
        np.add.at(counts, (places[groups], self._columns), self._counts)
        for own, counted in zip(cycles[:-1].tolist(), counts[:-1].tolist(), strict=True):
            events = dict(zip(self._causes[FIRST_CAUSE:], counted[FIRST_CAUSE:], strict=True))
            yield sum(own), _ranked(dict(zip(self._causes, own, strict=True))), counted[EXECUTION], _ranked(events)


def places(pcs: np.ndarray, weights: np.ndarray, symbols: Symbols, most: int) -> tuple[list[Place], list[Place]]:
    """The `most` PCs and functions that hold most of `weights`. A PC of 0 is unknown, but counts in the shares."""
    total, (pcs, rows) = float(weights.sum()), np.unique(pcs, return_inverse=True)
    shares = np.bincount(rows, weights, len(pcs)) / (total or 1) * (pcs > 0)
    slots = symbols.functions.slots(pcs)
    by_function = np.bincount(slots + 1, shares, 1)[1:]
    leading, name = (
        (np.argsort(-own, kind="stable")[:most].tolist() for own in (shares, by_function)),
        symbols.functions.name,
    )
    return (
        [
            Place(int(pcs[row]), name(slots[row]), float(shares[row]), symbols.location(int(pcs[row])).line)
            for row in next(leading)
            if shares[row]
        ],
        [Place(None, name(slot), float(by_function[slot])) for slot in next(leading) if by_function[slot]],
    )


def leading_place(pcs: np.ndarray, weights: np.ndarray, symbols: Symbols) -> Place | None:
    """The line, or else the function, that holds a real share of `weights`."""
    by_pc, by_function = places(pcs, weights, symbols, _LOOKED_UP_PCS)
    rest = weights * ((pcs > 0) & ~np.isin(pcs, np.array([place.pc for place in by_pc], np.uint64)))
    if rest.sum() > 0.1 * weights.sum():  # one line may be thousands of instructions: an even sample stands for them
        order, share = np.argsort(pcs), float(rest.sum() / weights.sum()) / _LOOKED_UP_PCS
        points = (np.arange(_LOOKED_UP_PCS) + 0.5) * rest.sum() / _LOOKED_UP_PCS
        drawn = pcs[order[np.searchsorted(np.cumsum(rest[order]), points)]]
        for pc, name in zip(drawn.tolist(), symbols.functions.of(drawn), strict=True):
            by_pc += [Place(pc, name, share, line)] if (line := symbols.location(pc).line) else []
    lines: dict[object, Place] = {}
    for place in by_pc:
        first = lines.setdefault(key := (place.function, place.line or place.pc), replace(place, share=0.0))
        lines[key] = replace(first, share=first.share + place.share)
    best = max(lines.values(), key=lambda place: place.share, default=None)
    candidates = [best, *by_function[:1]] if best and (best.line or not by_function) else by_function[:1]
    return next((place for place in candidates if place and place.share >= REAL_SHARE), None)


def _cycles(row: Charged, cause: str | None) -> int:
    return row.causes.get(cause, 0) if cause else row.cycles


def _lines(instructions: Sequence[Charged], cause: str | None) -> list[tuple[Charged, list[int]]]:
    """Each line with its PCs. An instruction without a line stands for itself."""
    groups = defaultdict(list)
    for row in instructions:
        groups[row.function, row.line or row.pc, row.inlined].append(row)
    lines = [
        (
            replace(
                rows[0],
                cycles=sum(row.cycles for row in rows),
                causes=_ranked(sum((Counter(row.causes) for row in rows), Counter())),
                instructions=sum(row.instructions for row in rows),
                events=_ranked(sum((Counter(row.events) for row in rows), Counter())),
            )
            if len(rows) > 1
            else rows[0],
            [row.pc or 0 for row in rows],
        )
        for rows in groups.values()
    ]
    return sorted(lines, key=lambda line: -_cycles(line[0], cause))
