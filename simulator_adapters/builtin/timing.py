"""Turns executed instructions into timed events, on a machine described by a TOML file."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from simulator_adapters.builtin import core
from simulator_adapters.builtin.executed import Executed
from simulator_adapters.builtin.machine import CACHES, Machine, load_machine
from streamminer.errors import StreamMinerError
from streamminer.events import COLUMNS, Batch

NAMES = core.OBSERVED + core.MODELLED
EVENT_COLUMNS = ("times", "types", "pcs", "values")
NO_LINE = 1 << 62
MOST_EVENTS_EACH = 4
"""What one instruction or one access can add to either list of events."""


class TimingModel:
    """One core with its caches and predictors. How the instructions are split into pieces changes no event."""

    def __init__(self, machine: str | Path) -> None:
        settings = load_machine(machine)
        values = {name.replace(".", "_"): value for name, value in settings.items()} | dict.fromkeys(core.CLOCKS, 0)
        values |= {"line_shift": settings["memory.line_bytes"].bit_length() - 1, "fetch_line": NO_LINE}
        self._state = np.array([tuple(values.values())], [(name, "i8") for name in values])
        tables = (
            np.zeros(256, np.int64),  # the cycle each register is ready
            np.zeros(settings["core.reorder_buffer"], np.int64),  # the cycle each entry is free
            np.zeros(settings["l1d.misses_in_flight"], np.int64),  # likewise
            np.ones(3 * settings["predictor.counters"], np.int64),  # bimodal, gshare and chooser, interleaved
            np.zeros(settings["predictor.targets"], np.int64),
            np.zeros(settings["predictor.return_stack"], np.int64),
            np.zeros(core.WAIT_ENTRIES, np.int64),
        )
        self._parts: tuple[Any, ...] = (
            *(_empty_cache(settings, cache) for cache in CACHES),
            np.zeros(core.ISSUE_SLOTS, core.SLOT),
            np.zeros(core.STORE_ENTRIES, core.STORE_ENTRY),
            tables,
        )
        self._events = self._early = np.empty(0, core.EVENT)

    def update(self, executed: Executed) -> Batch:
        """The events that no later instruction can precede."""
        most = MOST_EVENTS_EACH * (len(executed.instructions) + len(executed.accesses))
        self._events = _with_room(self._events, self._state["events"][0], most)
        self._early = _with_room(self._early, self._state["early_events"][0], most)
        core.schedule(*executed, self._events, self._early, self._state, *self._parts)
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
        try:
            yield from map(self.update, pieces)
        except StreamMinerError:
            yield self.finish()
            raise
        yield self.finish()

    def release(self, end_cycle: int) -> Batch:
        """The events before `end_cycle`, in order. The caller promises to fetch nothing more before it."""
        state = self._state[0]
        events, early = self._events[: state["events"]], self._early[: state["early_events"]]
        early = early.take(np.argsort(early["time"], kind="stable"))
        settled, early_settled = (bisect_left(part["time"], end_cycle) for part in (events, early))
        times, types, pcs, values = (np.empty(settled + early_settled, COLUMNS[name]) for name in EVENT_COLUMNS)
        core.merge(events[:settled], early[:early_settled], times, types, pcs, values)
        state["events"], state["early_events"] = len(events) - settled, len(early) - early_settled
        self._events[: state["events"]] = events[settled:]
        self._early[: state["early_events"]] = early[early_settled:]
        return Batch(times, types, NAMES, pcs, values)


def _with_room(events: np.ndarray, used: int, wanted: int) -> np.ndarray:
    if used + wanted <= len(events):
        return events
    larger = np.empty(2 * (used + wanted), core.EVENT)
    larger[:used] = events[:used]
    return larger


def _empty_cache(settings: Machine, cache: str) -> np.ndarray:
    lines = np.zeros(settings[f"{cache}.bytes"] // settings["memory.line_bytes"], core.LINE)
    lines["number"] = NO_LINE
    return lines.reshape(-1, settings[f"{cache}.ways"])
