"""Gives cycles to a trace that has none, and marks what was modelled."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from simulator_adapters.builtin.core import MODELLED
from simulator_adapters.builtin.executed import Executed
from simulator_adapters.builtin.timing import NAMES, TimingModel
from simulator_adapters.trace import Trace
from streamminer.errors import StreamMinerError
from streamminer.events import Batch

MAX_SKEW_CYCLES = 100_000
"""A core that falls this far behind the others idles to catch up, so that merging needs bounded memory."""


def model_for(trace: Trace, inferred: Iterable[str] = ()) -> TimingModel:
    """A core of the machine that the user chose. The trace's source is marked to match."""
    machine = trace.options.machine or "narrow"
    trace.source.machine, trace.source.modelled_time = Path(machine).stem, True
    trace.source.origins |= dict.fromkeys(MODELLED, "modelled") | dict.fromkeys(inferred, "inferred")
    return TimingModel(machine)


class Cores:
    """Times each core of a trace on a model of its own, sharing nothing, and merges their events."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._unused = [model_for(trace)]  # made now, so that a bad machine is refused at once
        self._models: dict[int, TimingModel] = {}
        self._held: list[Batch] = []

    def run(self, blocks: Iterable[Iterable[tuple[int, Executed]]]) -> Iterator[Batch]:
        """One batch for each block of (core, its next instructions), even when their source fails part of the way."""
        try:
            for block in blocks:
                for core, executed in block:
                    self._hold(core, self._model(core).update(executed))
                yield self._release(self._settled_cycle())
        except StreamMinerError:
            yield self._finish()
            raise
        yield self._finish()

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
