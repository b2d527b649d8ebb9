"""Forecasts the next vector from the analogues and the last few intervals."""

import numpy as np

from streamminer.phases.analogues import Analogues
from streamminer.phases.blending import Blend, LocalFit
from streamminer.phases.labelling import Seen
from streamminer.phases.model import PhaseModel
from streamminer.phases.recognition import products

_AXES = 48
_NEIGHBOURS = 48
_DECAYS = (0.0, 0.45, 0.8)
_BAND_EDGES = (2, 6, 16)  # the leading principal axes move differently from the faint ones


class NextVector:
    """Works on each vector's principal coordinates, followed by the remainder that those leave."""

    def __init__(self, model: PhaseModel) -> None:
        self._mean, self._columns = model.encoder.mean, model.encoder.axes.T.copy()
        width, axes = self._columns.shape
        bands = [0, *(edge for edge in _BAND_EDGES if edge < axes), axes, axes + width]
        self._analogues = Analogues(model.encoder, _AXES, _NEIGHBOURS, _DECAYS)
        self._blend = Blend(bands, len(model.hmm.start), 2 * len(_DECAYS))
        self._local_fit = LocalFit(_AXES, self._analogues.decays)

    def restart(self) -> None:
        self._blend.restart()

    def update(self, seen: Seen, learn: bool) -> np.ndarray:
        """The shares expected in the interval after each of `seen`."""
        matches = self._analogues.update(seen.roots, learn)
        fitted = self._local_fit.update(matches.points, matches.own, matches.slots, matches.distances)
        pulls = np.concatenate([matches.pulls, fitted], axis=1)
        rows = np.hstack([seen.coordinates, seen.roots - self._mean - products(seen.coordinates, self._columns)])
        rows = self._blend.update(rows, seen.states, matches.own, matches.slots, pulls, learn).astype(np.float64)
        axes = self._columns.shape[1]
        shares = np.maximum(self._mean + products(rows[:, :axes], self._columns) + rows[:, axes:], 1e-9) ** 2
        return shares / shares.sum(axis=1, keepdims=True)
