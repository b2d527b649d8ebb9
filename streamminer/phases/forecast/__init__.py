"""The online forecast: next phase, time until the next change, next vector and next IPC."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np

from streamminer.phases.forecast.analogues import VOTERS, Analogues
from streamminer.phases.forecast.durations import Durations
from streamminer.phases.forecast.next_phase import DECAYS, NextPhase
from streamminer.phases.forecast.next_vector import Blend, NextVector
from streamminer.phases.labelling import Labeller, Seen
from streamminer.phases.model import PhaseModel
from streamminer.phases.vectors import root_shares
from streamminer.results.phases import UNKNOWN

_ROWS_AT_ONCE = 512
_SEARCHED_AXES = 32
_STRANGERS = 64  # kinds of unknown code that are remembered


@dataclass(frozen=True)
class Forecasts:
    """Row `t` is what was known at the end of interval `t`.

    Attributes:
        phases: the phase of interval `t` itself, or `UNKNOWN`.
        probabilities: of each phase in interval `t + 1`; the last column is the unknown phase.
        intervals_to_change: the median wait for another phase; 1 when interval `t + 1` is the first of it.
        after_change: that phase; the present one when it has never been seen to end.
        ipc: of interval `t + 1`; 0 where the run has no IPC.
        vectors: the shares of interval `t + 1`; no columns unless asked for.
        new_behaviour: interval `t` is the first of its kind in this run.
        wait_range: (intervals, 2); the wait has one chance in ten of being below this, and one of being above.
    """

    phases: np.ndarray
    probabilities: np.ndarray
    intervals_to_change: np.ndarray
    after_change: np.ndarray
    ipc: np.ndarray
    vectors: np.ndarray
    new_behaviour: np.ndarray
    wait_range: np.ndarray

    @property
    def next(self) -> np.ndarray:
        """The likeliest phase of interval `t + 1`."""
        return _with_unknown(self.probabilities.argmax(axis=1), self.probabilities.shape[1] - 1)

    def __getitem__(self, rows: slice | np.ndarray) -> Forecasts:
        return Forecasts(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def join(parts: Sequence[Forecasts]) -> Forecasts:
        return Forecasts(
            *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Forecasts))
        )


def _with_unknown(phases: np.ndarray, known: int) -> np.ndarray:
    return np.where(phases == known, UNKNOWN, phases)


class Forecaster:
    """Forecasts from count vectors, strictly from the past, at a fixed cost and in fixed memory.

    It warms up on the training run, then goes on learning from each interval unless the model is
    frozen. What each phase means never changes. With `vectors` off, it skips the costliest forecast.
    """

    def __init__(self, model: PhaseModel, vectors: bool = True) -> None:
        self._labeller, self._known = Labeller(model), model.phase_count()
        self._analogues = Analogues(model.encoder, _SEARCHED_AXES, VOTERS, DECAYS)
        self._durations = Durations(self._known + 1)
        self._next_phase = NextPhase(self._known + 1, len(model.encoder.axes))
        self._next_ipc = Blend([0, 1], len(model.hmm.start), len(DECAYS))
        self._next_vector = NextVector(model) if vectors else None
        self._strangers, self._strangeness_limit = np.zeros((_STRANGERS, model.features.width)), model.strangeness_limit
        self._width = model.features.width if vectors else 0
        self._met = np.zeros(self._known + 1, bool)
        self._learn = True
        self._last = self._blank()
        self._warm_up(model)
        self._labeller, self._last, self._learn = Labeller(model), self._blank(), not model.frozen
        self._met[:], self._strangers[:] = False, 0
        self._analogues.pin()
        for part in (self._durations, self._next_phase, self._next_ipc, self._next_vector):
            if part is not None:
                part.restart()

    def update(self, counts: np.ndarray, ipc: np.ndarray | None = None) -> Forecasts:
        """Take the next intervals, of shape (intervals, features). An empty one repeats the forecast before it."""
        ipc = np.zeros(len(counts)) if ipc is None else ipc
        starts = range(0, len(counts), _ROWS_AT_ONCE)
        parts = [self._step(counts[at : at + _ROWS_AT_ONCE], ipc[at : at + _ROWS_AT_ONCE]) for at in starts]
        return parts[0] if len(parts) == 1 else Forecasts.join([self._last[:0], *parts])

    def _warm_up(self, model: PhaseModel) -> None:
        """Go through the training run. Of the intervals that the model has not kept, only the phases are known."""
        counts, rows, course = model.remembered_counts, model.remembered_rows, model.groups[model.level][model.course]
        done = 0
        for start, stop in pairwise(np.flatnonzero(np.diff(rows, prepend=-2, append=-2) != 1)):
            self._durations.update(course[done : rows[start]], learn=True, forecast=False)
            self._next_phase.restart()
            self.update(counts[start:stop], model.remembered_ipc[start:stop])
            done = rows[stop - 1] + 1
        self._durations.update(course[done:], learn=True, forecast=False)

    def _blank(self) -> Forecasts:
        unknown, even = np.full(1, UNKNOWN), np.full((1, self._known + 1), 1 / (self._known + 1))
        shares = np.ones((1, self._width)) / max(self._width, 1)
        return Forecasts(unknown, even, np.ones(1), unknown, np.zeros(1), shares, np.zeros(1, bool), np.ones((1, 2)))

    def _step(self, counts: np.ndarray, ipc: np.ndarray) -> Forecasts:
        roots = root_shares(counts)
        filled = roots.any(axis=1)
        if filled.all():
            made = self._forecast(roots, ipc)
        else:
            made = Forecasts.join([self._last, self._forecast(roots[filled], ipc[filled])])[np.cumsum(filled)]
            made.new_behaviour[~filled] = False
        self._last = made[-1:]
        return made

    def _forecast(self, roots: np.ndarray, ipc: np.ndarray) -> Forecasts:
        seen, learn = self._labeller.update(roots), self._learn
        matches = self._analogues.update(roots, learn)
        outlook = self._durations.update(seen.phases, learn)
        next_ipc = self._next_ipc.update(ipc[:, None], seen.states, matches.own, matches.slots, matches.pulls, learn)
        return Forecasts(
            _with_unknown(seen.phases, self._known),
            self._next_phase.update(seen, outlook, matches, learn),
            outlook.waits[:, 1],
            _with_unknown(outlook.followers, self._known),
            np.where(ipc > 0, np.maximum(next_ipc[:, 0], 0.05 * ipc), 0.0),
            self._next_vector.update(seen, learn) if self._next_vector else roots[:, :0].copy(),
            self._first_meetings(seen),
            outlook.waits[:, ::2],
        )

    def _first_meetings(self, seen: Seen) -> np.ndarray:
        """Which intervals are the first of their phase in this run, or unknown code unlike any before."""
        new = np.zeros(len(seen.phases), bool)
        met, firsts = np.unique(seen.phases, return_index=True)
        new[firsts], self._met[met] = ~self._met[met], True
        for row in np.flatnonzero(seen.phases == self._known):
            if 1 - (self._strangers @ seen.roots[row]).max() ** 2 > self._strangeness_limit:
                self._strangers = np.vstack([self._strangers[1:], seen.roots[row]])
                new[row] = True
        return new
