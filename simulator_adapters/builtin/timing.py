"""Gives cycles to executed instructions: those of the interpreter, and those of a trace that has no time."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from simulator_adapters.builtin import listing
from simulator_adapters.builtin.catalogue import load_machine
from simulator_adapters.builtin.listing import NAMES
from simulator_adapters.io.trace import Trace
from streamminer.cycles.retiming.outcomes import OutcomeModel
from streamminer.cycles.retiming.scheduling import EVENT, MOST_EVENTS_EACH, Scheduler
from streamminer.events import COLUMNS, Batch, Source, then_flush
from streamminer.events.operands import Executed
from streamminer.events.vocabulary import is_program

EVENT_COLUMNS = ("times", "types", "pcs", "values", "sequence_numbers")
MAX_SKEW_CYCLES = 100_000
"""A core that falls this far behind the others idles to catch up, so that merging needs bounded memory."""


class TimingModel:
    """One core with its caches and predictors. How the instructions are split into pieces changes no event."""

    def __init__(self, machine: str | Path) -> None:
        self._machine = load_machine(machine)
        self._outcomes, self._scheduler = OutcomeModel(self._machine), Scheduler(self._machine)
        self._state = self._scheduler.state
        self._events, self._early, self._listed = np.empty(0, EVENT), np.empty(0, EVENT), 0

    def describe(self, source: Source) -> None:
        """Tell a source of these events what re-timing needs."""
        source.operands, source.machine_settings = True, {name: int(own) for name, own in self._machine.items()}

    def warm(self, executed: Executed) -> None:
        """Update the caches and predictors alone. No time passes, and there are no events."""
        self._outcomes.update(executed)

    def update(self, executed: Executed) -> Batch:
        """The events that no later instruction can precede."""
        most, state = MOST_EVENTS_EACH * (len(executed.instructions) + len(executed.accesses) + 1), self._state
        early, before = int(state["events"]), (int(state["instructions"]), int(state["commit"]))
        self._events, self._early = _with_room(self._events, self._listed, most), _with_room(self._early, early, most)
        commits = self._scheduler.update(executed, self._outcomes.update(executed), self._early)
        scheduled = executed.values(), commits, self._early[early : state["events"]]
        self._listed = listing.list_commits(
            *executed, *scheduled, *before, self._machine["core.stall_cycles"], self._events, self._listed
        )
        return self.release(self.cycle)

    @property
    def cycle(self) -> int:
        """The cycle of the latest fetch. All earlier events have been given."""
        return int(self._state["fetch"])

    def idle_until(self, cycle: int) -> None:
        """Fetch nothing more before `cycle`. The wait is no stall."""
        if cycle > self.cycle:
            self._state["fetch"], self._state["commit"] = cycle, max(cycle, self._state["commit"])

    def finish(self) -> Batch:
        """The events of the instructions still in flight."""
        return self.release(2**63 - 1)

    def run(self, pieces: Iterable[Executed]) -> Iterator[Batch]:
        """All events of `pieces`, even when their source fails part of the way."""
        return then_flush(map(self.update, pieces), self.finish)

    def release(self, end_cycle: int) -> Batch:
        """The events before `end_cycle`, in order. The caller promises to fetch nothing more before it."""
        events, early = self._events[: self._listed], self._early[: self._state["events"]]
        early = early.take(np.argsort(early["time"], kind="stable"))
        settled, early_settled = (bisect_left(part["time"], end_cycle) for part in (events, early))
        columns = {name: np.empty(settled + early_settled, COLUMNS[name].dtype) for name in EVENT_COLUMNS}
        listing.merge(events[:settled], early[:early_settled], *columns.values())
        self._listed, self._state["events"] = len(events) - settled, len(early) - early_settled
        self._events[: self._listed] = events[settled:]
        self._early[: self._state["events"]] = early[early_settled:]
        return Batch(names=NAMES, **columns)


def _with_room(events: np.ndarray, used: int, wanted: int) -> np.ndarray:
    if used + wanted <= len(events):
        return events
    larger = np.empty(2 * (used + wanted), EVENT)
    larger[:used] = events[:used]
    return larger


def model_for(trace: Trace, inferred: Iterable[str] = ()) -> TimingModel:
    """A core of the machine that the user chose. The trace's source is marked to match."""
    machine = trace.options.machine or "narrow"
    trace.source.machine, trace.source.modelled_time = Path(machine).stem, True
    trace.source.origins |= {name: "modelled" for name in NAMES if not is_program(name)} | dict.fromkeys(
        inferred, "inferred"
    )
    (model := TimingModel(machine)).describe(trace.source)
    return model


class CoreModels:
    """Times each core of a trace on a model of its own, sharing nothing, and merges their events."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._unused = [model_for(trace)]  # made now, so that a bad machine is refused at once
        self._models: dict[int, TimingModel] = {}
        self._held: list[Batch] = []

    def run(self, blocks: Iterable[Iterable[tuple[int, Executed]]]) -> Iterator[Batch]:
        """One batch for each block of (core, its next instructions), even when their source fails part of the way."""
        return then_flush(map(self._update, blocks), self._finish)

    def _update(self, block: Iterable[tuple[int, Executed]]) -> Batch:
        for core, executed in block:
            self._hold(core, self._model(core).update(executed))
        return self._release(self._settled_cycle())

    def _model(self, core: int) -> TimingModel:
        settled = self._settled_cycle()
        if core not in self._models:
            self._models[core] = self._unused.pop() if self._unused else model_for(self._trace)
        self._models[core].idle_until(settled)
        return self._models[core]

    def _settled_cycle(self) -> int:
        cycles = [model.cycle for model in self._models.values()] or [0]
        return max(min(cycles), max(cycles) - MAX_SKEW_CYCLES)

    def _hold(self, core: int, batch: Batch) -> None:
        self._held.append(replace(batch, cores=np.full(len(batch), core, np.uint16)))

    def _finish(self) -> Batch:
        for core, model in self._models.items():
            self._hold(core, model.finish())
        return self._release(2**63 - 1)

    def _release(self, end_cycle: int) -> Batch:
        if len(self._models) > 1:
            for core, model in self._models.items():  # an idle core may still have instructions in flight
                self._hold(core, model.release(end_cycle))
        events = Batch.join(self._held) if self._held else Batch.empty(NAMES)
        if len(self._models) > 1:
            events = events[np.lexsort((events.columns()["cores"], events.times))]
        settled = np.searchsorted(events.times, end_cycle)
        self._held = [events[settled:]] if settled < len(events) else []
        return events[:settled]
