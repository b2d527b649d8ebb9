"""Keeps a bounded, evenly spread sample of a run's instructions, with their registers and their cause events."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamminer.cycles.charging import CAUSE, LATE
from streamminer.cycles.retiming.machines import CACHE_SETTINGS, PREDICTOR_SETTINGS, Machine
from streamminer.cycles.retiming.outcomes import OutcomeModel, Outcomes
from streamminer.events import Batch, operands
from streamminer.events.operands import ACCESS, INSTRUCTION, Executed, joined
from streamminer.events.sampling import is_sampled
from streamminer.events.vocabulary import ASLEEP_CYCLES
from streamminer.jit import allocation_free_kernel, record_type

RETIRED = record_type([("number", "i8"), ("commit", "i8"), ("gap", "i8")])
"""An instruction's place in its core's run, from 0, its cycle, and the waking cycles since the one before it."""
_OTHER, _COMMIT, _LOAD, _STORE, _TARGET, _SLEEP = range(6)
_PARTS = {"commit": _COMMIT, "load": _LOAD, "store": _STORE, "idle": _SLEEP} | dict.fromkeys(
    ("call", "return", "branch_forward", "branch_backward"), _TARGET
)
_MOST_ACCESSES = 2**16 - 1

Models = tuple[int, ...]


def models_of(machine: Machine) -> Models:
    """What decides a machine's misses and mispredictions."""
    return tuple(machine[name] for name in (*CACHE_SETTINGS, *PREDICTOR_SETTINGS))


class Piece(NamedTuple):
    """Instructions of one core. `modelled` has their outcomes under each of the sample's models."""

    executed: Executed
    retired: np.ndarray
    modelled: tuple[Outcomes, ...]

    def where(self, chosen: np.ndarray) -> Piece:
        if chosen.all():
            return self
        rows = np.flatnonzero(chosen), np.flatnonzero(np.repeat(chosen, self.executed.instructions["accesses"]))
        executed, *modelled = ([*map(np.take, parts, rows)] for parts in (self.executed, *self.modelled))
        return Piece(Executed(*executed), self.retired.take(rows[0]), tuple(Outcomes(*own) for own in modelled))

    @staticmethod
    def join(pieces: list[Piece]) -> Piece:
        executed, retired, modelled = zip(*pieces, strict=True)
        outcomes = (Outcomes(*map(np.concatenate, zip(*own, strict=True))) for own in zip(*modelled, strict=True))
        return Piece(Executed.join(executed), joined(retired), tuple(outcomes))


class InstructionSample:
    """Those that commit in one stretch of `2 ** level`, at most `most` of them. A stretch is `2 ** shift` cycles.

    Args:
        others: machines whose caches or predictors may differ. Their models, and then those of `machine`, see every
            instruction, since a cache's contents depend on all that came before.
    """

    def __init__(self, machine: Machine, shift: int, most: int, others: Iterable[Machine] = ()) -> None:
        self.machine, self.shift, self.level, self._most = machine, shift, 0, most
        machines = {models_of(own): own for own in (machine, *others)}
        self.modelled = machines if len(machines) > 1 else {}
        self.latencies_vary = False
        self.pieces: dict[int, list[Piece]] = {}
        self.events: dict[int, list[np.ndarray]] = {}
        self._models: dict[int, list[OutcomeModel]] = {}
        self._parts, self._size = np.empty(0, np.uint8), 0

    def update(self, core: int, batch: Batch, commits: int, cycle: int) -> None:
        """`batch` has whole cycles of one core, which had retired `commits` instructions, the last in `cycle`."""
        if len(batch.names) > len(self._parts):
            self._parts = np.array([_PARTS.get(name, _OTHER) for name in batch.names], np.uint8)
        if core not in self.pieces:
            self.pieces[core], self._models[core] = [], [*map(OutcomeModel, self.modelled.values())]
        if not len(batch) or batch.pcs is None or batch.values is None:
            return
        made: Any = [np.empty(len(batch), dtype) for dtype in (INSTRUCTION, ACCESS, RETIRED)]
        given = batch.times, batch.types, batch.pcs.view(np.int64), batch.values.view(np.int64), self._parts
        edges = _edges(batch.times, self.shift, 0 if self.modelled else self.level)
        count, accessed = _gather(*given, edges, batch.names.index("commit"), commits, cycle, *made)
        if not count:
            return
        executed = Executed(made[0][:count].copy(), made[1][:accessed].copy())
        piece = Piece(executed, made[2][:count].copy(), tuple(own.update(executed) for own in self._models[core]))
        self.pieces[core].append(piece := self._thinned(piece))
        self._size += len(piece.retired)
        while self._size > self._most and self.level < 63:
            self.level += 1
            self.pieces = {own: [*map(self._thinned, pieces)] for own, pieces in self.pieces.items()}
            self.events = {own: [self.sampled(joined(events))] for own, events in self.events.items()}
            self._size = sum(len(own.retired) for pieces in self.pieces.values() for own in pieces)
        if len(self.pieces[core]) > 256:
            self.pieces[core] = [Piece.join(self.pieces[core])]

    def add_events(self, core: int, events: np.ndarray) -> None:
        if len(events := self.sampled(events)):
            self.events.setdefault(core, []).append(events)

    def sampled(self, events: np.ndarray) -> np.ndarray:
        """The cause events of the sample's instructions, and the misses of stores that had already committed."""
        is_tied = events["instruction"] >= 0
        is_kept = is_sampled(np.where(is_tied, events["commit"], events["time"]) >> self.shift, self.level)
        is_kept &= is_tied | (events["instruction"] == LATE)
        return events.take(np.flatnonzero(is_kept))

    def parts(self, recent: Mapping[int, np.ndarray]) -> dict[int, tuple[list[Piece], list[np.ndarray]]]:
        """Each core's pieces and events, `recent` ones included. Later updates leave them alone."""
        return {
            core: (list(pieces), [*self.events.get(core, ()), self.sampled(recent.get(core, np.empty(0, CAUSE)))])
            for core, pieces in sorted(self.pieces.items())
            if any(len(own.retired) for own in pieces)
        }

    def _thinned(self, piece: Piece) -> Piece:
        return piece.where(is_sampled(piece.retired["commit"] >> self.shift, self.level))


def _edges(times: np.ndarray, shift: int, level: int) -> np.ndarray:
    """The first row of each sampled stretch, and the row after it."""
    if not level:
        return np.array([[0, len(times)]])
    first, last = int(times[0]) >> shift, int(times[-1]) >> shift
    stretches = np.arange(first, last + 1) if last - first < len(times) else np.unique(times >> shift)
    return times.searchsorted((stretches[is_sampled(stretches, level), None] + np.arange(2)) * 2**shift)


@allocation_free_kernel
def _gather(
    times: np.ndarray,
    types: np.ndarray,
    pcs: np.ndarray,
    values: np.ndarray,
    parts: np.ndarray,
    edges: np.ndarray,
    commit: int,
    number: int,
    cycle: int,
    instructions: np.ndarray,
    accesses: np.ndarray,
    retired: np.ndarray,
) -> tuple[int, int]:
    """Fill the last three from the rows between `edges`. Gives how many instructions and accesses there are."""
    count = accessed = reached = size = 0
    for edge in range(len(edges)):
        first, skipped = edges[edge, 0], types[reached : edges[edge, 0]]
        for row in range(len(skipped)):
            number += skipped[row] == commit
        for row in range(first - 1, reached - 1, -1):
            if types[row] == commit:
                cycle = times[row]
                break
        reached, slept = edges[edge, 1], False
        for row in range(first, reached):
            part, value = parts[types[row]], values[row]
            if part == _COMMIT:
                own, place, gap = instructions[count], retired[count], times[row] - cycle
                own.pc, own.target, own.accesses, own.address_reads = pcs[row], 0, 0, 0
                own.reads, own.writes = value & 0xFFFFFFFF, value >> operands.WRITES_SHIFT & 0xFFFF
                own.kind, own.more_micro_ops = value >> operands.KIND_SHIFT & 15, value >> operands.MICRO_OPS_SHIFT & 15
                for read in range(4):
                    own.address_reads |= value & (value >> operands.ADDRESS_READS_SHIFT + read & 1) * 255 << 8 * read
                place.number, place.commit, place.gap = number, times[row], 1 if slept or gap > ASLEEP_CYCLES else gap
                count, number, cycle, slept = count + 1, number + 1, times[row], False
                size = 1 << (value >> operands.SIZE_SHIFT & 7)
            elif part == _SLEEP:
                slept = True
            elif part != _OTHER and count and instructions[count - 1].pc == pcs[row]:
                own = instructions[count - 1]
                if part == _TARGET:
                    own.target = value
                    own.kind = own.kind if own.kind > operands.NOT_TAKEN else operands.TAKEN
                elif own.accesses < _MOST_ACCESSES:
                    access = accesses[accessed]
                    access.address, access.bytes, access.is_store = value, size * (value != 0), part == _STORE
                    own.accesses += 1
                    accessed += 1
    return count, accessed
