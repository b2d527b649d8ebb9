"""Where an interval lies among the behaviours seen in training. No row's result depends on the other rows."""

import numpy as np

from streamminer.jit import kernel_with

_summing_kernel = kernel_with(fastmath={"reassoc", "contract"})

_EXTRA_EXEMPLARS = 64
_FAINTEST_SIGNATURE = 0.1
_FEWEST_HASHED_COLUMNS = 32


def products(points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """`points @ directions.T`, to the same last bit however many points are given at once."""
    result = np.empty((len(points), len(directions)))
    _multiply(np.ascontiguousarray(points), np.ascontiguousarray(directions), result)
    return result


class Repertoire:
    """Tells how far an interval is from everything seen in training, which a few `exemplars` stand for."""

    def __init__(self, exemplars: np.ndarray) -> None:
        signatures = _signatures(exemplars)
        self._directions = signatures / np.maximum(np.linalg.norm(signatures, axis=1, keepdims=True), 1e-12)
        self._overlaps = products(self._directions, self._directions)

    def strangeness(self, roots: np.ndarray) -> np.ndarray:
        """The share of each interval, from 0 to 1, that no exemplar explains.

        An interval on the edge between two phases is a blend of both, so two exemplars may share the work.
        """
        signatures = _signatures(roots)
        lengths, along = (signatures**2).sum(axis=1), products(signatures, self._directions)
        best = along.argmax(axis=1)
        first, overlaps = np.maximum(along[np.arange(len(roots)), best], 0), self._overlaps[best]
        second = np.maximum(along - first[:, None] * overlaps, 0) ** 2 / np.maximum(1 - overlaps**2, 0.05)
        return np.maximum(lengths - first**2 - second.max(axis=1), 0) / np.maximum(lengths, _FAINTEST_SIGNATURE)


def choose_exemplars(roots: np.ndarray, centres: np.ndarray, least_limit: float) -> tuple[np.ndarray, float]:
    """The states' `centres` and the training intervals that those explain worst; and the strangeness to tolerate."""
    exemplars, strangeness = centres, Repertoire(centres).strangeness(roots)
    for _ in range(_EXTRA_EXEMPLARS):
        worst = np.flatnonzero(strangeness > least_limit / 2)
        if not len(worst):
            break
        exemplars = np.vstack([exemplars, roots[strangeness.argmax()]])
        strangeness[worst] = np.minimum(strangeness[worst], Repertoire(exemplars[-1:]).strangeness(roots[worst]))
    return exemplars, float(np.clip(1.5 * np.quantile(strangeness, 0.99), least_limit, 0.8))


def _signatures(roots: np.ndarray) -> np.ndarray:
    """Any large program spreads almost evenly over the columns; what tells it apart is how it differs from that."""
    return roots - roots.mean(axis=1, keepdims=True) * (roots.shape[1] >= _FEWEST_HASHED_COLUMNS)


@_summing_kernel
def _multiply(points: np.ndarray, directions: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(points)):
        for direction in range(len(directions)):
            total = 0.0
            for axis in range(points.shape[1]):
                total += points[row, axis] * directions[direction, axis]
            result[row, direction] = total
