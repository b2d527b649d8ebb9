"""Schedules a sample of a run as it was observed, and again with a change."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from streamminer.cycles import charging
from streamminer.cycles.retiming.machines import CACHE_SETTINGS, PREDICTOR_SETTINGS, Machine
from streamminer.cycles.retiming.outcomes import (
    BEYOND_L2,
    FORESEEN,
    IN_L2,
    IN_MEMORY,
    INSTANT,
    LEVEL,
    MERGED,
    MISPREDICTED,
    PREFETCHED,
    REPLAYED,
    Outcomes,
)
from streamminer.cycles.retiming.questions import REMOVABLE, Question, Without, changed
from streamminer.cycles.retiming.sample import InstructionSample, Piece, models_of
from streamminer.cycles.retiming.scheduling import Scheduler
from streamminer.cycles.symbols import Symbols
from streamminer.events.operands import joined
from streamminer.events.sampling import is_sampled
from streamminer.events.vocabulary import role

WORST_MISFIT = 0.3
"""A model that is further than this from the observed cycles answers nothing."""
CHUNK = 1024
"""The model and the run are compared over each this many instructions."""
_BY_ROLE = {"fetch miss": "l1i_miss", "data miss": "l1d_miss"}
_FEWEST_MISSES, _LATEST_STORE = 20, 2000
_GOLDEN = (5**0.5 - 1) / 2

Removals = list[tuple[str, np.ndarray | None]]
"""One of `REMOVABLE` with the rows of the instructions that lose it, or None for all."""


def removable(name: str) -> str | None:
    """What a type is to the scheduler, if anything."""
    return _BY_ROLE.get(role(name)) or (name if name in REMOVABLE[:-1] else None)


@dataclass(frozen=True)
class Retimed:
    """The cycles that each instruction of the sample added to the model's run, without and with a change."""

    before: np.ndarray
    after: np.ndarray
    is_modelled: bool = False
    changes_machine: bool = False

    @property
    def saved_share(self) -> float:
        return 1 - float(self.after.sum()) / max(float(self.before.sum()), 1)


class Retimer:
    """The sample as it is at one moment. Nothing is worked out until it is asked for.

    Attributes:
        cycles: those of the whole run that the scheduler can explain: not idle, nor of the user's own events.
    """

    def __init__(
        self, sample: InstructionSample, recent: dict[int, np.ndarray], names: tuple[str, ...], cycles: int
    ) -> None:
        self.machine, self.level, self.cycles, self._shift = sample.machine, sample.level, cycles, sample.shift
        self._parts, self._models, self._names = sample.parts(recent), list(sample.modelled), names
        self._latencies_vary = sample.latencies_vary
        self._scheduled: dict[object, np.ndarray] = {}

    @cached_property
    def piece(self) -> Piece:
        """Stretches are joined end to end, so each starts in a pipeline that is as full as usual."""
        return Piece.join([piece for pieces, _ in self._parts.values() for piece in pieces])

    @cached_property
    def observed(self) -> np.ndarray:
        """The cycles that each instruction added to the run, less those of events that the scheduler does not know."""
        events, rows, _ = self._events
        own = events["role"] == charging.OWN
        return self.piece.retired["gap"] - np.bincount(rows[own], events["cost"][own], len(self.piece.retired))

    @property
    def reproduced(self) -> np.ndarray:
        return self._schedule(self.machine, self._outcomes)

    @cached_property
    def misfit(self) -> float:
        """The share of the observed cycles by which the model is off, with no error set against another."""
        if not self._parts:
            return 1.0
        return float(np.abs(chunks(self.reproduced - self.observed)).sum() / max(self.observed.sum(), 1))

    @property
    def fits(self) -> bool:
        return self.misfit <= WORST_MISFIT

    def ask(self, question: Question, symbols: Symbols | None = None) -> Retimed:
        """Raises `LookupError` for a place at which no instruction of the sample lies."""
        machine = changed(self.machine, question)
        bits = [
            bit * any(machine[name] != self.machine[name] for name in names)
            for bit, names in ((LEVEL, CACHE_SETTINGS), (MISPREDICTED, PREDICTOR_SETTINGS))
        ]
        before, after = (self._remodelled(own, sum(bits)) for own in (self.machine, machine))
        removals = [(own.cause, self._rows_at(own, symbols)) for own in question if isinstance(own, Without)]
        after = self._without(after, removals)
        return Retimed(
            self._schedule(self.machine, before), self._schedule(machine, after), any(bits), machine != self.machine
        )

    def at_stake(self, held: np.ndarray, level: int) -> float:
        """The cycles saved without some events of a `CauseLog`, which were chosen in its sample at `level`.

        Those that were not in that sample go at the same rate as the others of their type and PC.
        """
        events, rows, cores = self._events
        removals: Removals = []
        for kind in (kinds := np.flatnonzero(np.bincount(held["type"])).tolist()):
            if cause := removable(self._names[kind]):
                is_outer = (events["outer_type"] == kind) & (events["outer_time"] != charging.NEVER)
                own = np.flatnonzero(is_outer | (events["type"] == kind))
                times = np.where(is_outer, events["outer_time"], events["time"])[own]
                chosen = held.compress(held["type"] == kind)
                if cause == "l2_miss":  # one that a held inner miss led to goes with that miss
                    chosen = chosen.compress(~np.isin(chosen["inner_type"], kinds))
                is_seen = is_sampled(times >> self._shift, level)
                gone = np.isin(times << 16 | cores[own], chosen["time"] << 16 | chosen["core"])
                sites = np.unique(events["pc"][own], return_inverse=True)[1]
                rates = np.bincount(sites, gone) / np.maximum(np.bincount(sites, is_seen), 1)
                rates[np.bincount(sites, is_seen) == 0] = gone.sum() / max(is_seen.sum(), 1)
                gone |= ~is_seen & (np.arange(len(own)) * _GOLDEN % 1 < rates[sites])
                removals.append((cause, rows[own[gone]]))
        after = self._schedule(self.machine, self._without(self._outcomes, removals))
        return max(Retimed(self.reproduced, after).saved_share, 0) * self.cycles

    @cached_property
    def _events(self) -> tuple[np.ndarray, ...]:
        """The cause events, the row of each one's instruction, and its core."""
        found, first = [], 0
        for core, (pieces, parts) in self._parts.items():
            events, count = joined(parts), sum(len(piece.retired) for piece in pieces)
            rows = first + np.searchsorted(self.piece.retired["number"][first : first + count], events["instruction"])
            late = np.flatnonzero(events["instruction"] < 0)
            rows[late] = self._stores_behind(events.take(late), first, first + count)
            kept = np.flatnonzero((rows >= 0) & (rows < first + count))
            found.append((events.take(kept), rows[kept], np.full(len(kept), core)))
            first += count
        return tuple(map(joined, zip(*found, strict=True)))

    def _stores_behind(self, misses: np.ndarray, first: int, end: int) -> np.ndarray:
        """A store may miss after it has committed. Gives the row of the latest store to each miss's address, or -1."""
        accesses, owners = self.piece.executed.accesses, self._owners
        stores = np.flatnonzero((accesses["is_store"] > 0) & (owners >= first) & (owners < end))
        if not len(misses) or not len(stores):
            return np.full(len(misses), -1)
        addresses = np.append(accesses["address"][stores], misses["value"].view(np.int64))
        times = np.append(self.piece.retired["commit"][owners[stores]], misses["time"])
        order = np.lexsort((times, addresses))
        latest = np.empty(len(order), np.int64)
        latest[order] = order[np.maximum.accumulate(np.where(order < len(stores), np.arange(len(order)), 0))]
        own, theirs = latest[len(stores) :], slice(len(stores), None)
        is_same = (
            (own < len(stores)) & (addresses[own] == addresses[theirs]) & (times[theirs] - times[own] < _LATEST_STORE)
        )
        return np.where(is_same, owners[stores[np.minimum(own, len(stores) - 1)]], -1)

    @cached_property
    def _latency_factors(self) -> dict[str, float]:
        """The usual time from a miss to its commit, where the core waited for just that, over the machine's own."""
        (events, rows, _), factors, machine = self._events, {}, self.machine
        waits, is_outer = events["commit"] - events["time"], events["outer_time"] != charging.NEVER
        is_alone = (
            (events["role"] == charging.DATA_MISS)
            & (2 * self.piece.retired["gap"][rows] > waits)
            & (events["instruction"] >= 0)
        )
        before = float(machine["l1d.cycles"])
        for name, own in (("l2.cycles", waits[is_alone & ~is_outer]), ("memory.cycles", waits[is_alone & is_outer])):
            factors[name] = max(np.mean(own) - before, 1) / max(machine[name], 1) if len(own) >= _FEWEST_MISSES else 1
            before += factors[name] * machine[name] + machine["l2.fill_cycles"]
        return factors

    def _measured(self, machine: Machine) -> Machine:
        factors = self._latency_factors if self._latencies_vary else {}
        return machine | {name: round(machine[name] * factor) for name, factor in factors.items()}

    @cached_property
    def _owners(self) -> np.ndarray:
        return self.piece.executed.owners()

    @cached_property
    def _outcomes(self) -> Outcomes:
        """As observed."""
        (events, rows, _), (instructions, accesses), machine = (
            self._events,
            self.piece.executed,
            self._measured(self.machine),
        )
        outcomes, causes = Outcomes.blank(self.piece.executed), np.array([removable(own) or "" for own in self._names])
        levels = np.where(events["outer_time"] == charging.NEVER, IN_L2, IN_MEMORY).astype(np.uint8)
        own = (causes == "l1i_miss")[events["type"]]
        np.maximum.at(outcomes.instructions, rows[own], levels[own])
        for cause, bit in (("mispredict", MISPREDICTED), ("load_misspeculation", REPLAYED)):
            outcomes.instructions[rows[(causes == cause)[events["type"]]]] |= bit
        own = np.flatnonzero((causes == "l1d_miss")[events["type"]] & (instructions["accesses"][rows] > 0))
        rows, levels, events = rows[own], levels[own], events.take(own)
        places, counts = np.searchsorted(self._owners, rows), instructions["accesses"][rows]
        for later in range(1, int(counts.max(initial=0))):  # of several accesses, the one at its address
            own = np.flatnonzero(counts > later)
            first = np.searchsorted(self._owners, rows[own])
            own_address = accesses["address"][first + later] == events["value"][own].view(np.int64)
            places[own[own_address]] = first[own_address] + later
        # Of the misses that waited for one line together, the first in program order fetches it.
        lines = accesses["address"][places] // machine["memory.line_bytes"]
        order = np.lexsort((events["time"], lines))
        latencies = machine["l2.cycles"] + (machine["l2.fill_cycles"] + machine["memory.cycles"]) * (
            levels[order] == IN_MEMORY
        )
        is_new = np.ones(len(order), bool)
        is_new[1:] = (np.diff(lines[order]) != 0) | (np.diff(events["time"][order]) >= latencies[:-1])
        if len(order):
            groups, starts = np.cumsum(is_new) - 1, np.flatnonzero(is_new)
            is_merged = places[order] != np.minimum.reduceat(places[order], starts)[groups]
            outcomes.accesses[places[order]] = np.maximum.reduceat(levels[order], starts)[groups] | MERGED * is_merged
        return outcomes

    def _remodelled(self, machine: Machine, bits: int) -> Outcomes:
        """As observed, but for these bits, which come from the models of `machine`."""
        if not bits:
            return self._outcomes
        modelled, observed = self.piece.modelled[self._models.index(models_of(machine))], self._outcomes
        instructions = observed.instructions & 255 - bits | modelled.instructions & bits
        return Outcomes(instructions, (modelled if bits & LEVEL else observed).accesses)

    def _without(self, outcomes: Outcomes, removals: Removals) -> Outcomes:
        instructions, accesses = (part.copy() for part in outcomes)
        for cause, rows in removals:
            chosen = np.full(len(instructions), rows is None)
            chosen[rows] = True
            if cause == "load_misspeculation" and rows is not None and not self.machine["core.store_sets"]:
                pcs = self.piece.executed.instructions["pc"]  # else the next execution would conflict instead
                chosen = np.isin(pcs, pcs[rows])
            if cause == "l1d_miss":
                accesses[chosen[self._owners] & (accesses > 0)] = PREFETCHED
            elif cause == "l2_miss":
                for own, mask in ((instructions, chosen), (accesses, chosen[self._owners])):
                    own[mask & (own & LEVEL == IN_MEMORY)] |= BEYOND_L2
            elif cause in ("l1i_miss", "mispredict"):
                instructions &= ~(chosen * np.uint8(LEVEL if cause == "l1i_miss" else MISPREDICTED))
            else:
                instructions |= chosen * np.uint8(INSTANT if cause == "execution" else FORESEEN)
        return Outcomes(instructions, accesses)

    @cached_property
    def _pcs(self) -> tuple[np.ndarray, np.ndarray]:
        pcs = self.piece.executed.instructions["pc"].view(np.uint64)
        return np.unique(pcs), np.ascontiguousarray(pcs)

    def _rows_at(self, change: Without, symbols: Symbols | None) -> np.ndarray | None:
        if not change.place or symbols is None:
            return None
        (distinct, pcs), place = self._pcs, change.place
        names: list[Any]
        if change.preposition == "in":
            names = [
                name if name == place else (name or "").partition("(")[0] for name in symbols.functions.of(distinct)
            ]
        else:
            names = [hex(pc) if place.startswith("0x") else symbols.location(pc).line for pc in distinct.tolist()]
        if place not in names:
            raise LookupError(
                f"no instruction of the {'sample' if self.level else 'run'} is {change.preposition} {place}"
            )
        return np.flatnonzero(np.isin(pcs, distinct[[name == place for name in names]]))

    def _schedule(self, machine: Machine, outcomes: Outcomes) -> np.ndarray:
        key = *machine.values(), *(hash(part.tobytes()) for part in outcomes)
        if key not in self._scheduled:
            if len(self._scheduled) > 32:
                self._scheduled = dict(list(self._scheduled.items())[:1])
            commits = Scheduler(self._measured(machine)).update(self.piece.executed, outcomes)
            self._scheduled[key] = np.diff(commits, prepend=0).astype(np.int32)
        return self._scheduled[key]


def chunks(cycles: np.ndarray) -> np.ndarray:
    return np.add.reduceat(cycles, np.arange(0, len(cycles), CHUNK), dtype=np.float64)
