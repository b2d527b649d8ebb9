"""Follows the phases of a stream as it runs."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from streamminer.events import Batch, Source, Stream
from streamminer.events.selection import Stop
from streamminer.phases.describing import PhaseTotals
from streamminer.phases.forecast import Forecaster, Forecasts
from streamminer.phases.labelling import Labeller
from streamminer.phases.mismatch import check_program, strange_run_notes
from streamminer.phases.model import PhaseModel
from streamminer.phases.predictor import Given, ask, own_predictors
from streamminer.phases.vectors import Vectors, root_shares
from streamminer.phases.vectors.collector import Run, Windows, collect
from streamminer.results.phases import UNKNOWN, Forecast, Phases, Record

_ROWS_AT_ONCE = 4096


class _Scorer:
    """Scores each forecast when its interval ends."""

    def __init__(self, name: str) -> None:
        self.record = Record(name)
        self._last = np.empty((2, 0), np.int64)

    def update(self, phases: np.ndarray, expected: np.ndarray) -> None:
        phases, expected = both = np.hstack([self._last, [phases, expected]]).astype(np.int64)
        changed, right, old = phases[1:] != phases[:-1], expected[:-1] == phases[1:], self.record
        self._last = both[:, -1:]
        self.record = Record(
            old.predictor,
            old.forecasts + len(right),
            old.changes + int(changed.sum()),
            old.caught + int((changed & right).sum()),
            old.false_alarms + int((~changed & ~right).sum()),
        )


class PhaseTracker:
    """Names each interval's phase and forecasts the next from past events only, in constant memory.

    Neither batch boundaries nor snapshots change the results. All calls must come from one thread at a time.

    Args:
        model: `model.at(level, frozen)` chooses other phases than the fine ones, or stops the learning.
        vectors: also forecast each next vector, which costs most.
        on_intervals: is given every interval and the forecast made at its end, a few at a time.
        predictors: subclasses of `Predictor`, or files that define them, to score beside ours.
    """

    def __init__(
        self,
        model: PhaseModel,
        source: Source | None = None,
        vectors: bool = False,
        on_intervals: Callable[[Vectors, Forecasts], None] | None = None,
        predictors: Iterable[Given] = (),
    ) -> None:
        source = source or Source()
        check_program(model, source)
        self._model = model
        self._forecaster = Forecaster(model, vectors)
        self._windows: Windows | None = Windows(source, model.features)
        self._totals = PhaseTotals(model.phase_count())
        self._on_intervals = on_intervals
        self._forecast: Forecast | None = None
        self._predictors = [kind() for kind in own_predictors(predictors)]
        self._scorers = [_Scorer("streamminer"), *(_Scorer(type(own).__name__) for own in self._predictors)]
        if self._predictors:
            phases = Labeller(model).update(root_shares(model.remembered_counts)).phases
            self._ask_others(np.where(phases == model.phase_count(), UNKNOWN, phases), model.remembered_counts)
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
        ours = self._scorers[0].record
        return replace(
            phases,
            forecast=self._forecast,
            records=tuple(scorer.record for scorer in self._scorers),
            hit_rate=(ours.forecasts - ours.wrong) / ours.forecasts if ours.forecasts else None,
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

    def _ask_others(self, phases: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
        """The next phases that each of the user's predictors expects."""
        rows = list(zip(phases.tolist(), root_shares(counts), strict=True)) if self._predictors else []
        known = self._model.phase_count()
        return [np.array([ask(predictor, *row, known) for row in rows]) for predictor in self._predictors]

    def _observe_all(self, parts: Iterable[Vectors]) -> None:
        for vectors in parts:
            self._observe(vectors)

    def _observe(self, vectors: Vectors) -> None:
        if not len(vectors):
            return
        counts = vectors.trusted_counts()
        made = self._forecaster.update(counts, vectors.ipc())
        if self._on_intervals:
            self._on_intervals(vectors, made)
        filled = counts.any(axis=1)
        expected = [made.next[filled], *self._ask_others(made.phases[filled], counts[filled])]
        for scorer, own in zip(self._scorers, expected, strict=True):
            scorer.update(made.phases[filled], own)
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
            tuple(made.wait_range[-1].tolist()),
        )
