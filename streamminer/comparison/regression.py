"""Predicts how much a stretch of a run shrinks on the second machine, from how it spent its time on the first.

The method is Gaussian process regression (kriging) with an exponential kernel. Behaviour unlike any in training
is predicted to take as long as before, with a wide interval.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from streamminer.comparison.usage import CYCLES, EXECUTION, INSTRUCTIONS, MISS, RETIRING, USAGE

LEVEL = 0.9
UNFAMILIAR_DISTANCE = 0.4

_EVENT_CYCLES = 10
"""A squash or a miss weighs in a behaviour as this many cycles do."""
_NOISE = 0.003
"""The variance of a row that holds a whole program's cycles, as a share of the prior's. Lighter rows have more."""
_PROGRAM_VARIANCE = 0.05
"""The share of the prior's variance that no behaviour tells: programs that look alike still differ."""


def behaviours(usage: np.ndarray, width: float) -> np.ndarray:
    """A point for each row of usage: the square roots of its shares of cycles, and of its events per cycle."""
    # A cycle that retires one instruction is not filled at all, and one that retires `width` is filled.
    filled = np.clip((usage[:, INSTRUCTIONS] - usage[:, RETIRING]) / max(width - 1, 1), 0, usage[:, RETIRING])
    events = _EVENT_CYCLES * usage[:, MISS + 1 : len(USAGE)]
    amounts = np.column_stack([filled, usage[:, RETIRING] - filled, usage[:, EXECUTION : MISS + 1], events])
    return np.sqrt(np.maximum(amounts, 0) / np.maximum(usage[:, CYCLES].sum(axis=1, keepdims=True), 1e-9))


class Regression:
    """Fitted to each program's rows: usage on the first machine, then cycles on the second.

    Every program weighs the same. Intervals are scaled by how far off each program is when it is left out.

    Attributes:
        left_out_errors: the mean relative error of a program left out, and that of the others' mean speed-up.
    """

    def __init__(self, programs: Sequence[np.ndarray], width: float) -> None:
        rows, self._width = np.concatenate(programs), width
        shares = np.concatenate([program[:, -1] / program[:, -1].sum() for program in programs])
        log_ratios, noise = np.log(rows[:, -1] / rows[:, CYCLES].sum(axis=1)), _NOISE / shares
        self._points = behaviours(rows, width)
        self._precision = np.linalg.inv(np.exp(-_distances(self._points, self._points)) + np.diag(noise))
        self._weights = self._precision @ log_ratios
        errors, squared_errors, row_errors, ends = [], [], [], np.cumsum([len(program) for program in programs])
        for start, end in zip([0, *ends], ends, strict=False):
            own = slice(start, end)
            # What a fit without these rows would predict for them follows from their block of the inverse.
            covariance = np.linalg.inv(self._precision[own, own])
            error = np.log(shares[own] @ np.exp(-covariance @ self._weights[own]))
            variance = shares[own] @ (covariance - np.diag(noise[own])) @ shares[own]
            errors.append(error)
            row_variances = np.maximum(np.diag(covariance) - noise[own], 0) + _PROGRAM_VARIANCE
            row_errors.append(np.abs(covariance @ self._weights[own]) / np.sqrt(row_variances))
            squared_errors.append(error**2 / (max(variance, 0) + _PROGRAM_VARIANCE))
        self._spread = stdtrit(len(programs), (1 + LEVEL) / 2) * np.sqrt(np.mean(squared_errors))
        of_rows = np.quantile(np.concatenate(row_errors), LEVEL)
        self._phase_spread = max(self._spread, float(of_rows))  # in a whole run, the errors of its phases cancel
        ratios = np.log([program[:, -1].sum() / program[:, CYCLES].sum() for program in programs])
        constants = (ratios.sum() - ratios) / max(len(ratios) - 1, 1) - ratios
        self.left_out_errors = [float(np.abs(np.expm1(np.clip(own, -50, 50))).mean()) for own in (errors, constants)]

    def predict(self, usage: np.ndarray, is_whole_run: bool) -> tuple[float, float, float]:
        """The cycles of the intervals with these rows of usage; the factor within which the truth should lie with
        probability `LEVEL`; and the share of them that is unfamiliar."""
        points, before = behaviours(usage, self._width), np.maximum(usage[:, CYCLES].sum(axis=1), 1e-9)
        distances = _distances(points, self._points)
        similarities = np.exp(-distances)
        after = before * np.exp(np.clip(similarities @ self._weights, -50, 50))
        shares = after / after.sum()
        explained = shares @ similarities
        variance = shares @ np.exp(-_distances(points, points)) @ shares - explained @ self._precision @ explained
        margin = np.exp(
            min(
                (self._spread if is_whole_run else self._phase_spread) * np.sqrt(max(variance, 0) + _PROGRAM_VARIANCE),
                50,
            )
        )
        unfamiliar = before[distances.min(axis=1) > UNFAMILIAR_DISTANCE].sum() / before.sum()
        return float(after.sum()), float(margin), float(unfamiliar)


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = np.square(first).sum(axis=1)[:, None] + np.square(second).sum(axis=1) - 2 * first @ second.T
    return np.sqrt(np.maximum(squares, 0))
