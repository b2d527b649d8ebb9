"""Where an interval lies among the behaviours seen in training. No row's result depends on the other rows."""

import numpy as np

from streamminer.jit import kernel_with

_summing_kernel = kernel_with(fastmath={"reassoc", "contract"})


def products(points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """`points @ directions.T`, to the same last bit however many points are given at once."""
    result = np.empty((len(points), len(directions)))
    _multiply(np.ascontiguousarray(points), np.ascontiguousarray(directions), result)
    return result


def strangeness(roots: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The share of each interval, from 0 to 1, that no known behaviour explains.

    An interval on the edge between two phases is a blend of both, so the two best `centres` may share the work.
    """
    directions = centres / np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-12)
    cosines = products(roots, directions)
    best = cosines.argmax(axis=1)
    first, overlaps = cosines[np.arange(len(roots)), best], products(directions, directions)[best]
    second = np.maximum(cosines - first[:, None] * overlaps, 0) ** 2 / np.maximum(1 - overlaps**2, 0.05)
    return np.where(roots.any(axis=1), np.maximum(1 - first**2 - second.max(axis=1), 0), 0.0)


@_summing_kernel
def _multiply(points: np.ndarray, directions: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(points)):
        for direction in range(len(directions)):
            total = 0.0
            for axis in range(points.shape[1]):
                total += points[row, axis] * directions[direction, axis]
            result[row, direction] = total
