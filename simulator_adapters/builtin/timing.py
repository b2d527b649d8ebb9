"""Gives cycles to executed instructions: those of the interpreter, and those of a trace that has no time."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from simulator_adapters.builtin import scheduling
from simulator_adapters.builtin.catalogue import CACHES, Machine, load_machine
from simulator_adapters.builtin.executed import Executed
from simulator_adapters.builtin.scheduling import NAMES
from simulator_adapters.io.trace import Trace
from streamminer.events import COLUMNS, Batch, then_flush
from streamminer.events.vocabulary import is_program
from streamminer.jit import record_type

EVENT_COLUMNS = ("times", "types", "pcs", "values", "sequence_numbers")
NO_LINE = 1 << 62
MOST_EVENTS_EACH = 4
"""What one instruction or one access can add to either list of events."""
MAX_SKEW_CYCLES = 100_000
"""A core that falls this far behind the others idles to catch up, so that merging needs bounded memory."""


class TimingModel:
    """One core with its caches and predictors. How the instructions are split into pieces changes no event."""

    def __init__(self, machine: str | Path) -> None:
        settings = load_machine(machine)
        values = {name.replace(".", "_"): value for name, value in settings.items()} | dict.fromkeys(
            scheduling.CLOCKS, 0
        )
        values |= {"line_shift": settings["memory.line_bytes"].bit_length() - 1, "fetch_line": NO_LINE}
        self._state = np.array([tuple(values.values())], record_type([(name, "i8") for name in values]))
        tables = (
            np.zeros(256, np.int64),  # the cycle each register is ready
            np.zeros(settings["core.reorder_buffer"], np.int64),  # the cycle each entry is free
            np.zeros(settings["l1d.misses_in_flight"], np.int64),  # likewise
            np.ones(3 * settings["predictor.counters"], np.int64),  # bimodal, gshare and chooser, interleaved
            np.zeros(settings["predictor.targets"], np.int64),
            np.zeros(settings["predictor.return_stack"], np.int64),
            np.zeros(scheduling.WAIT_ENTRIES, np.int64),
        )
        self._parts: tuple[Any, ...] = (
            *(_empty_cache(settings, cache) for cache in CACHES),
            np.zeros(scheduling.ISSUE_SLOTS, scheduling.SLOT),
            np.zeros(scheduling.STORE_ENTRIES, scheduling.STORE_ENTRY),
            tables,
        )
        self._events = self._early = np.empty(0, scheduling.EVENT)

    def update(self, executed: Executed) -> Batch:
        """The events that no later instruction can precede."""
        most = MOST_EVENTS_EACH * (len(executed.instructions) + len(executed.accesses))
        self._events = _with_room(self._events, self._state["events"][0], most)
        self._early = _with_room(self._early, self._state["early_events"][0], most)
        scheduling.schedule(*executed, self._events, self._early, self._state, *self._parts)
        return self.release(self.cycle)

    @property
    def cycle(self) -> int:
        """The cycle of the latest fetch. All earlier events have been given."""
        return int(self._state["fetch"][0])

    def idle_until(self, cycle: int) -> None:
        """Fetch nothing more before `cycle`. The wait is no stall."""
        if cycle > self.cycle:
            self._state["fetch"], self._state["commit"] = cycle, max(cycle, self._state["commit"][0])

    def finish(self) -> Batch:
        """The events of the instructions still in flight."""
        return self.release(2**63 - 1)

    def run(self, pieces: Iterable[Executed]) -> Iterator[Batch]:
        """All events of `pieces`, even when their source fails part of the way."""
        return then_flush(map(self.update, pieces), self.finish)

    def release(self, end_cycle: int) -> Batch:
        """The events before `end_cycle`, in order. The caller promises to fetch nothing more before it."""
        state = self._state[0]
        events, early = self._events[: state["events"]], self._early[: state["early_events"]]
        early = early.take(np.argsort(early["time"], kind="stable"))
        settled, early_settled = (bisect_left(part["time"], end_cycle) for part in (events, early))
        columns = {name: np.empty(settled + early_settled, COLUMNS[name].dtype) for name in EVENT_COLUMNS}
        scheduling.merge(events[:settled], early[:early_settled], *columns.values())
        state["events"], state["early_events"] = len(events) - settled, len(early) - early_settled
        self._events[: state["events"]] = events[settled:]
        self._early[: state["early_events"]] = early[early_settled:]
        return Batch(names=NAMES, **columns)


def _with_room(events: np.ndarray, used: int, wanted: int) -> np.ndarray:
    if used + wanted <= len(events):
        return events
    larger = np.empty(2 * (used + wanted), scheduling.EVENT)
    larger[:used] = events[:used]
    return larger


def _empty_cache(settings: Machine, cache: str) -> np.ndarray:
    lines = np.zeros(settings[f"{cache}.bytes"] // settings["memory.line_bytes"], scheduling.LINE)
    lines["number"] = NO_LINE
    return lines.reshape(-1, settings[f"{cache}.ways"])


def model_for(trace: Trace, inferred: Iterable[str] = ()) -> TimingModel:
    """A core of the machine that the user chose. The trace's source is marked to match."""
    machine = trace.options.machine or "narrow"
    trace.source.machine, trace.source.modelled_time = Path(machine).stem, True
    trace.source.origins |= {name: "modelled" for name in NAMES if not is_program(name)} | dict.fromkeys(
        inferred, "inferred"
    )
    return TimingModel(machine)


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
