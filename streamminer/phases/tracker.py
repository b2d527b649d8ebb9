"""Follows the phases of a stream as it runs."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from streamminer.events import Batch, Source
from streamminer.phases.collector import Windows
from streamminer.phases.forecaster import Forecaster, Forecasts
from streamminer.phases.mismatch import check_program, strange_run_notes
from streamminer.phases.model import PhaseModel
from streamminer.phases.profile import Profile
from streamminer.phases.vectors import Vectors
from streamminer.snapshots.phases import UNKNOWN, Forecast, Phases


class PhaseTracker:
    """Names each interval's phase and forecasts the next from past events only, in constant memory.

    Neither batch boundaries nor snapshots change the results. All calls must come from one thread at a time.

    Args:
        level: "fine" or "coarse".
        frozen: learn nothing from this run.
        keep: also forecast each next vector, and keep every forecast for `forecasts()`.
    """

    def __init__(
        self,
        model: PhaseModel,
        source: Source | None = None,
        level: str = "fine",
        frozen: bool = False,
        keep: bool = False,
    ) -> None:
        source = source or Source()
        check_program(model, source)
        self._model, self._level = model, level
        self._forecaster = Forecaster(model, level, frozen, vectors=keep)
        self._windows: Windows | None = Windows(source, model.features)
        self._profile = Profile(model.phase_count(level))
        self._kept: list[Forecasts] | None = [] if keep else None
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

    def observe(self, vectors: Vectors) -> None:
        """Take intervals that are already counted, in place of events."""
        if not len(vectors):
            return
        made = self._forecaster.update(vectors.trusted_counts(), vectors.ipc())
        if self._kept is not None:
            self._kept.append(made)
        scored = vectors.trusted_counts().any(axis=1)
        scored[0] &= self._forecast is not None
        promised = np.append(self._forecast.next if self._forecast else UNKNOWN, made.next[:-1])
        self._hits += int((scored & (promised == made.phases)).sum())
        self._trials += int(scored.sum())
        if made.new_behaviour.any():
            self._new_behaviour_cycle = int(vectors.cycle_edges[1:][made.new_behaviour][-1])
        self._last_cycle = int(vectors.cycle_edges[-1])
        self._profile.update(vectors, made.phases)
        current, remaining = int(made.phases[-1]), float(made.intervals_to_change[-1])
        self._forecast = Forecast(
            current,
            int(made.next[-1]),
            float(made.probabilities[-1].max()),
            remaining,
            int(made.after_change[-1]) if made.after_change[-1] != current else None,
            float(made.ipc[-1]) or None,
            float(1 - made.probabilities[-1, current]),
            remaining * self._profile.cycles_an_interval(current),
        )

    def snapshot(self) -> Phases:
        if self._windows is not None:
            self._observe_all(self._windows.take())
        phases = self._profile.snapshot(self._model.descriptions[self._level])
        return replace(
            phases,
            forecast=self._forecast,
            hit_rate=self._hits / self._trials if self._trials else None,
            cycles_since_new_behaviour=self._last_cycle - self._new_behaviour_cycle if self._forecast else None,
            notes=strange_run_notes(self._model, phases),
        )

    def forecasts(self) -> Forecasts:
        """Every forecast so far, for a tracker that was asked to `keep` them."""
        assert self._kept is not None, "the tracker was not asked to keep its forecasts"
        return Forecasts.join([self._forecaster.update(np.empty((0, self._model.features.width))), *self._kept])

    def _observe_all(self, parts: Iterable[Vectors]) -> None:
        for vectors in parts:
            self.observe(vectors)
