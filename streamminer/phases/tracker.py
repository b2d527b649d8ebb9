"""Follows the phases of a stream as it runs."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from streamminer.events import Batch, Source, Stream
from streamminer.events.selection import Stop
from streamminer.phases.describing import PhaseTotals
from streamminer.phases.forecast import Forecaster, Forecasts
from streamminer.phases.mismatch import check_program, strange_run_notes
from streamminer.phases.model import PhaseModel
from streamminer.phases.vectors import Vectors
from streamminer.phases.vectors.collector import Run, Windows, collect
from streamminer.results.phases import UNKNOWN, Forecast, Phases

_ROWS_AT_ONCE = 4096


class PhaseTracker:
    """Names each interval's phase and forecasts the next from past events only, in constant memory.

    Neither batch boundaries nor snapshots change the results. All calls must come from one thread at a time.

    Args:
        model: `model.at(level, frozen)` chooses other phases than the fine ones, or stops the learning.
        vectors: also forecast each next vector, which costs most.
        on_intervals: is given every interval and the forecast made at its end, a few at a time.
    """

    def __init__(
        self,
        model: PhaseModel,
        source: Source | None = None,
        vectors: bool = False,
        on_intervals: Callable[[Vectors, Forecasts], None] | None = None,
    ) -> None:
        source = source or Source()
        check_program(model, source)
        self._model = model
        self._forecaster = Forecaster(model, vectors)
        self._windows: Windows | None = Windows(source, model.features)
        self._totals = PhaseTotals(model.phase_count())
        self._on_intervals = on_intervals
        self._forecast: Forecast | None = None
        self._hits = self._trials = 0
        self._new_behaviour_cycle = self._last_cycle = 0

    def update(self, batch: Batch) -> None:
        assert self._windows is not None, "the tracker has finished"
        self._observe_all(self._windows.update(batch))

    def finish(self) -> None:
        if self._windows is not None:
            windows, self._windows = self._windows, None
            self._observe_all(windows.finish())

    def snapshot(self) -> Phases:
        if self._windows is not None:
            self._observe_all(self._windows.take())
        phases = self._totals.snapshot(self._model.descriptions[self._model.level])
        return replace(
            phases,
            forecast=self._forecast,
            hit_rate=self._hits / self._trials if self._trials else None,
            cycles_since_new_behaviour=self._last_cycle - self._new_behaviour_cycle if self._forecast else None,
            notes=strange_run_notes(self._model, phases),
        )

    def follow(self, run: Run, stop: Stop | None = None) -> Phases:
        """Take a whole stream or matrix, and give the final snapshot. With `stop`, a failure is kept there."""
        if isinstance(run, Stream):
            for batch in stop.guard(run, keep_failure=True) if stop else run:
                self.update(batch)
            self.finish()
        else:
            vectors, stop = collect(run, self._model.features), stop or Stop()
            stop.guarding = True
            for start in range(0, len(vectors), _ROWS_AT_ONCE):
                self._observe(vectors.rows(start, start + _ROWS_AT_ONCE))
                if stop.requested:
                    break
        return self.snapshot()

    def _observe_all(self, parts: Iterable[Vectors]) -> None:
        for vectors in parts:
            self._observe(vectors)

    def _observe(self, vectors: Vectors) -> None:
        if not len(vectors):
            return
        made = self._forecaster.update(vectors.trusted_counts(), vectors.ipc())
        if self._on_intervals:
            self._on_intervals(vectors, made)
        scored = vectors.trusted_counts().sum(axis=1) > 0
        scored[0] &= self._forecast is not None
        promised = np.append(self._forecast.next if self._forecast else UNKNOWN, made.next[:-1])
        self._hits += int((scored & (promised == made.phases)).sum())
        self._trials += int(scored.sum())
        if made.new_behaviour.any():
            self._new_behaviour_cycle = int(vectors.cycle_edges[1:][made.new_behaviour][-1])
        self._last_cycle = int(vectors.cycle_edges[-1])
        self._totals.update(vectors, made.phases)
        current, remaining = int(made.phases[-1]), float(made.intervals_to_change[-1])
        self._forecast = Forecast(
            current,
            int(made.next[-1]),
            float(made.probabilities[-1].max()),
            remaining,
            int(made.after_change[-1]) if made.after_change[-1] != current else None,
            float(made.ipc[-1]) or None,
            float(1 - made.probabilities[-1, current]),
            remaining * self._totals.cycles_an_interval(current),
        )
