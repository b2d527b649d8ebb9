"""Gives each skipped interval the CPI of the samples whose code is most like its own, and bounds the error."""

import numpy as np

from streamminer.results.sampling import Sampling

_NEAR = 0.003
"""Squared distances between root shares that are below this count as equal."""
_EDGE_ERROR = 0.001
"""Samples may all be cut at the same point of a loop, and so agree with each other but not with the run."""
_ROWS_AT_ONCE = 1024
CONFIDENCE = 0.95
_WIDENING = 1.3
"""Rare slow stretches skew the errors. Without this, the bounds held 9 times in 10 on the workloads of the design."""


class Totals:
    """What was measured of a run, and the code vectors of what was not."""

    def __init__(self) -> None:
        self._instructions = self._detailed = self._cycles = 0
        self._skipped: list[np.ndarray] = []

    def add(self, instructions: int, detailed: int, measured_cycles: int, unmeasured: np.ndarray) -> None:
        self._instructions += instructions
        self._detailed += detailed
        self._cycles += measured_cycles
        self._skipped += [unmeasured] if unmeasured.any() else []

    def estimate(self, samples: np.ndarray, sample_cycles: np.ndarray) -> Sampling | None:
        cycles, margin = float(self._cycles), 0.0
        if not (len(samples) if self._skipped else cycles):
            return None
        if self._skipped:
            self._skipped = [np.vstack(self._skipped)]
            more, margin = skipped_cycles(self._skipped[0], samples, sample_cycles / samples.sum(axis=1))
            cycles += more
        low, high = (self._instructions / (cycles + own) if margin < cycles else None for own in (margin, -margin))
        return Sampling(self._instructions / cycles, low, high, self._detailed / self._instructions, len(samples))


def likeness(counts: np.ndarray, samples: np.ndarray, apart: bool = False) -> np.ndarray:
    """For each row of `counts`, weights for the rows of `samples` that sum to 1. Both hold instructions by column.

    The first sample is the run's cold start, and serves only while there is no other. With `apart`, the rows are
    the samples themselves, and none has a weight for itself.
    """
    roots, sample_roots = (np.sqrt(own / own.sum(axis=1, keepdims=True), dtype=np.float64) for own in (counts, samples))
    nearness = 1 / (2 + _NEAR - 2 * roots @ sample_roots.T)
    weights = nearness * nearness * nearness
    weights[:, 0] = 1e-12
    if apart:
        np.fill_diagonal(weights, 1e-24)
    return weights / weights.sum(axis=1, keepdims=True)


def skipped_cycles(skipped: np.ndarray, samples: np.ndarray, cpi: np.ndarray) -> tuple[float, float]:
    """The cycles that the `skipped` intervals would have taken, and how far off that may be at `CONFIDENCE`.

    A sample is taken to miss the intervals that it stands for by as much as the other samples miss it. Code that no
    sample ran may cost anything from nothing to twice the average.
    """
    from scipy.special import stdtrit

    stands_for = np.zeros(len(samples))
    for rows in np.split(skipped, range(_ROWS_AT_ONCE, len(skipped), _ROWS_AT_ONCE)):
        stands_for += rows.sum(axis=1, dtype=np.float64) @ likeness(rows, samples)
    cycles = float(stands_for @ cpi)
    if len(samples) < 4:
        return cycles, np.inf
    errors = stands_for * (cpi - likeness(samples, samples, apart=True) @ cpi)
    stakes = (stands_for * cpi) ** 2
    freedom = stakes.sum() ** 2 / (stakes**2).sum()  # Satterthwaite's
    unseen = skipped.sum(axis=0, dtype=np.float64)[~samples[1:].any(axis=0)].sum() / stands_for.sum()
    scatter = _WIDENING * stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.linalg.norm(errors)
    return cycles, float(scatter + (unseen + _EDGE_ERROR) * cycles)
