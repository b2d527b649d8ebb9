"""The cycle stack of a run, as its events come."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from streamminer.cycles import charging
from streamminer.cycles.causes import MOST_EVENTS, CauseLog, costed
from streamminer.cycles.charging import CAUSE, FIRST_CAUSE, LIVE_EVENTS, NEVER, SITE
from streamminer.cycles.retiming.machines import machine_of
from streamminer.cycles.retiming.questions import Question, changed, difference
from streamminer.cycles.retiming.retimer import Retimer
from streamminer.cycles.retiming.sample import InstructionSample
from streamminer.events import COLUMNS, Batch, Source
from streamminer.events.selection import by_core
from streamminer.events.vocabulary import Role, role
from streamminer.results.cycles import NO_CAUSE

MAX_CAUSES = 250
OTHER_CAUSES = "other events"
"""The cause of the types that come after the first `MAX_CAUSES`."""

_ROLES: dict[Role, int] = {
    "commit": charging.COMMIT,
    "access": charging.ACCESS,
    "idle": charging.SLEEP,
    "fetch miss": charging.FETCH_MISS,
    "data miss": charging.DATA_MISS,
    "outer miss": charging.OUTER_MISS,
    "flush": charging.FLUSH,
    "own": charging.OWN,
}
_OPTIONAL = ("pcs", "values", "sequence_numbers", "instructions")
_KEPT_EVENTS = 2 * LIVE_EVENTS
_LISTED_EVENTS = 16 * LIVE_EVENTS
_MOST_HELD_EVENTS = 65_536
_INSTRUCTIONS_PER_EVENT = 6
_SHORTEST_STRETCH, _MOST_MARKS = 64, 8192
_MOST_MARKED_CELLS = 1 << 18
"""With many causes a core keeps fewer marks."""


class Causes:
    """Gives each type of a stream its role, and each cause its column."""

    def __init__(self) -> None:
        self.names = list(NO_CAUSE)
        self.roles, self.columns = np.empty(0, np.uint8), np.empty(0, np.uint16)

    def update(self, types: tuple[str, ...]) -> None:
        if new := types[len(self.roles) :]:
            roles = [charging.STALL if name == "stall" else _ROLES.get(role(name), charging.IGNORED) for name in new]
            columns = [
                self._column(name) if own >= charging.FETCH_MISS else 0 for name, own in zip(new, roles, strict=True)
            ]
            self.roles, self.columns = (
                np.append(self.roles, np.array(roles, np.uint8)),
                np.append(self.columns, np.array(columns, np.uint16)),
            )

    def _column(self, name: str) -> int:
        name = f"{name} events" if name in self.names[:FIRST_CAUSE] else name
        name = name if len(self.names) < FIRST_CAUSE + MAX_CAUSES else OTHER_CAUSES
        if name not in self.names:
            self.names.append(name)
        return self.names.index(name)


@dataclass(frozen=True)
class CoreCycles:
    """One core's stack at one moment, from `first_cycle` to its latest commit, which was at `last_pc`.

    Attributes:
        held: the instructions of a cycle that may go on, which are not charged yet.
        totals, counts: the cycles and the events of each of `causes`.
        sites: the rows of `charging.SITE` that are in use.
        marks: running totals of the instructions, then each cause's cycles and events, every `stretch`
            instructions and now.
        width: the most instructions that retired in one cycle.
    """

    core: int
    causes: tuple[str, ...]
    first_cycle: int
    last_pc: int
    held: float
    totals: np.ndarray
    counts: np.ndarray
    sites: np.ndarray
    marks: np.ndarray
    stretch: float
    width: int

    def by_instructions(self, edges: np.ndarray) -> np.ndarray:
        """(2, len(edges) - 1, causes) cycles and events between counts of instructions; exact at the marks."""
        parts = np.diff([np.interp(edges, self.marks[:, 0], column) for column in self.marks.T[1:]]).T
        return np.stack([parts[:, ::2], parts[:, 1::2]])

    def by_cycles(self, edges: np.ndarray) -> np.ndarray:
        """(len(edges) - 1, causes) cycles between cycles."""
        cycles = self.marks[:, 1::2].sum(axis=1)
        return np.diff([np.interp(edges - self.first_cycle, cycles, column) for column in self.marks.T[1::2]]).T


class CoreStack:
    """Charges one core's cycles, from `first_cycle` to its latest commit.

    Attributes:
        totals, counts: the cycles and the events of each of the `causes`.
        follower: is given whole cycles, with the instructions before them and the cycle of the last.
    """

    def __init__(self, causes: Causes, first_cycle: int) -> None:
        self.causes, self.first_cycle = causes, first_cycle
        self.follower: Callable[[Batch, int, int], None] | None = None
        self.totals, self.counts, self._latencies = np.zeros((3, 0), np.int64)
        self._state = np.zeros(1, charging.STATE)
        self._state[["cycle", "stretch", "asleep_until", "stalled", "flushed"]] = (
            first_cycle - 1,
            _SHORTEST_STRETCH,
            NEVER,
            NEVER,
            NEVER,
        )
        self._sites, self._events = np.zeros(1 << 15, SITE), np.zeros(_LISTED_EVENTS, CAUSE)
        self._waiting = np.zeros(charging.WAITING_SLOTS, np.int16)
        self._marks = np.zeros((_MOST_MARKS, 1))
        self._held = Batch.empty()
        self._widen()

    def update(self, batch: Batch, ends_cycle: bool = False) -> list[np.ndarray]:
        """Gives the cause events whose cost is now settled. Unless it `ends_cycle`, the batch's last cycle waits."""
        settled: list[np.ndarray] = []
        if len(self._held):
            more = int(np.searchsorted(batch.times, self._held.times[-1], side="right"))
            self._held, batch = Batch.join([self._held, batch[:more]]), batch[more:]
            if not (len(batch) or ends_cycle or len(self._held) > _MOST_HELD_EVENTS):
                return settled
            self._charge(self._held, settled)
        done = len(batch) if ends_cycle or not len(batch) else int(np.searchsorted(batch.times, batch.times[-1]))
        self._charge(batch[:done], settled)
        self._held = batch[np.arange(done, len(batch))]
        return settled

    def recent_events(self) -> np.ndarray:
        """Those that `update` has not given yet, with what they have cost so far."""
        return self._events[: self._state["events"][0]]

    def frozen(self, core: int) -> CoreCycles:
        self._widen()
        state = self._state[0]
        sites = self._sites[np.flatnonzero(self._sites["column"])]
        marks = np.vstack(
            [self._marks[: state["marks"]], [state["instructions"], *np.ravel([self.totals, self.counts], "F")]]
        )
        held = float(self._held.retired().sum())
        own = self.totals.copy(), self.counts.copy(), sites, marks, float(state["stretch"]), int(state["width"])
        return CoreCycles(core, tuple(self.causes.names), self.first_cycle, int(state["pc"]), held, *own)

    def _widen(self) -> None:
        if (new := len(self.causes.names) - len(self.totals)) > 0:
            self.totals, self.counts, self._latencies = (
                np.pad(own, (0, new)) for own in (self.totals, self.counts, self._latencies)
            )
            rows = min(len(self._marks), 1 << (_MOST_MARKED_CELLS // (1 + 2 * len(self.totals))).bit_length() - 1)
            while self._state["marks"][0] > rows:
                self._thin_marks()
            self._marks = np.pad(self._marks[:rows], ((0, 0), (0, 2 * new)))

    def _thin_marks(self) -> None:
        state = self._state[0]
        state["stretch"] *= 2
        kept = self._marks[: state["marks"]]
        kept = kept[np.diff(kept[:, 0] // state["stretch"], prepend=-1) > 0]
        self._marks[: len(kept)], state["marks"] = kept, len(kept)
        state["next_mark"] = (kept[-1, 0] // state["stretch"] + 1) * state["stretch"]

    def _charge(self, batch: Batch, settled: list[np.ndarray]) -> None:
        self._widen()
        if self.follower:
            self.follower(batch, int(self._state["commits"][0]), int(self._state["cycle"][0]))
        optional: list[Any] = [_NONE[name] if (own := getattr(batch, name)) is None else own for name in _OPTIONAL]
        given: Any
        given, row = (batch.times, batch.types, *optional, self.causes.roles, self.causes.columns), 0
        while row < len(batch):
            tables: Any = (
                row,
                self._state,
                self._sites,
                self._events,
                self._waiting,
                self._latencies,
                self.totals,
                self.counts,
                self._marks,
            )
            row = charging.account(*given, *tables)
            if row < len(batch):
                self._make_room(settled)

    def _make_room(self, settled: list[np.ndarray]) -> None:
        state = self._state[0]
        if state["events"] == len(self._events):
            done = len(self._events) - _KEPT_EVENTS
            settled.append(self._events[:done].copy())
            self._events[:_KEPT_EVENTS] = self._events[done:]
            for name in ("events", "oldest", "owner"):
                state[name] -= done
        elif state["marks"] == len(self._marks):
            self._thin_marks()
        else:
            old, self._sites = self._sites, np.zeros(2 * len(self._sites), SITE)
            charging.rehash(old, self._sites, self._state, self._events)


class CycleStack:
    """Charges every cycle of each core that retires instructions. Neither batch boundaries nor looks change it.

    Args:
        shift: the stretches of the sample of cause events are `2 ** shift` cycles long.
        series: each event ends an interval, and the first one began at cycle 0.
        source: if it gives operands and its machine, instructions are kept for re-timing.
        questions: those that re-timing will be asked.
        most_events: bounds the samples of cause events and of instructions.

    Attributes:
        other: a run on a machine that re-timing will be asked about. It is looked at when the first commit comes.
    """

    def __init__(
        self,
        shift: int = 12,
        series: bool = False,
        source: Source | None = None,
        questions: Sequence[Question] = (),
        most_events: int = MOST_EVENTS,
    ) -> None:
        self._causes, self._log, self._series = Causes(), CauseLog(shift, most_events=most_events), series
        self._source, self._questions = source or Source(), questions
        self._sample: InstructionSample | None = None
        self.other = Source()
        self._cores: dict[int, CoreStack] = {}
        self._before: dict[int, tuple[int, Batch]] = {}
        self._names: tuple[str, ...] = ()

    def update(self, batch: Batch, ends_cycle: bool = False) -> None:
        """`ends_cycle` promises that no more events come in the batch's last cycle."""
        self._names = max(self._names, batch.names, key=len)
        if self._cores or "commit" in batch.names or batch.instructions is not None:
            self._causes.update(batch.names)
        parts = by_core(batch)
        for core in parts.keys() | (self._cores if ends_cycle else ()):
            part = parts.get(core, batch[:0])
            part = part if core in self._cores else self._from_first_commit(core, part)
            if core in self._cores:
                for events in self._cores[core].update(part, ends_cycle):
                    self._log.update(costed(events, core))
                    if self._sample:
                        self._sample.add_events(core, events)

    def finish(self) -> list[CoreCycles]:
        self.update(Batch.empty(), ends_cycle=True)
        return self.cores()

    def totals(self) -> Counter[str]:
        """The cycles of each cause so far, up to each core's latest commit."""
        return sum(
            (Counter(dict(zip(self._causes.names, own.totals.tolist(), strict=False))) for own in self._cores.values()),
            Counter(),
        )

    def cores(self) -> list[CoreCycles]:
        return [self._cores[core].frozen(core) for core in sorted(self._cores)]

    def log(self) -> CauseLog:
        log = self._log.including(costed(own.recent_events(), core) for core, own in self._cores.items())
        log.names, log.questions = self._names, self._questions
        if self._sample:
            known = (own for name, own in self.totals().items() if name in NO_CAUSE[:2] or role(name) != "own")
            recent = {core: own.recent_events() for core, own in self._cores.items()}
            log.retimer = Retimer(self._sample, recent, self._names, sum(known) - self.totals()["idle"])
        return log

    def _from_first_commit(self, core: int, batch: Batch) -> Batch:
        """A core gets its stack when it first retires an instruction. Until then its latest events are kept."""
        first_cycle, before = self._before.pop(core, (int(batch.times[0]), batch[:0]))
        rows = np.flatnonzero(batch.retired() if len(self._causes.roles) else [])
        first = int(rows[0]) if len(rows) else len(batch)
        before = Batch.join([before, batch[max(first - LIVE_EVENTS, 0) : first]])[-LIVE_EVENTS:]
        if not len(rows):
            self._before[core] = first_cycle, before[np.arange(len(before))]
            return batch
        self._cores[core] = CoreStack(self._causes, 1 if self._series else first_cycle)
        machine = machine_of(self._source.machine_settings)
        if machine and self._source.operands and "commit" in batch.names and batch.instructions is None:
            questions = *self._questions, difference(machine, self.other.machine_settings)
            others, most = [changed(machine, own) for own in questions], self._log.most_events
            self._sample = self._sample or InstructionSample(
                machine, self._log.shift, _INSTRUCTIONS_PER_EVENT * most, others
            )
            self._sample.latencies_vary = bool(self._source.machine_settings.get("latencies_vary"))
            self._cores[core].follower = partial(self._sample.update, core)
        return Batch.join([before, batch[first:]])


def _absent(name: str) -> np.ndarray:
    column = np.empty(0, COLUMNS[name].dtype)
    column.flags.writeable = False
    return column


_NONE = {name: _absent(name) for name in _OPTIONAL}
