"""Principal components, projections and clusterings of points, of shape (points, axes)."""

from collections.abc import Sequence

import numpy as np

from streamminer.jit import kernel_with

_WARD_POINTS = 2500  # Ward's method takes quadratic time and memory


def spread_rows(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` rows, always the same, and at random so that no period of the program is missed."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def principal_axes(points: np.ndarray, count: int) -> np.ndarray:
    """The directions of most variance, of shape (at most `count`, axes), each with its largest entry positive."""
    varying = np.flatnonzero(np.ptp(points, axis=0) > 0)
    if not len(varying):
        return np.eye(1, points.shape[1])
    centred = points[:, varying] - points[:, varying].mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred)
    kept = np.clip((variances > 1e-9 * variances[-1]).sum(), 1, count)
    axes = np.zeros((kept, points.shape[1]))
    axes[:, varying] = directions.T[::-1][:kept]
    return axes * np.sign(axes[np.arange(kept), np.abs(axes).argmax(axis=1)])[:, None]


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The centre nearest to each point."""
    lengths = (centres**2).sum(axis=1)
    blocks = np.array_split(points, len(points) // 8192 + 1)
    return np.concatenate([(lengths - 2 * block @ centres.T).argmin(axis=1) for block in blocks])


def centroids(points: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """The mean of the points with each label; zero where there are none."""
    sums = np.stack([np.bincount(labels, column, count) for column in points.T], axis=1)
    return sums / np.maximum(np.bincount(labels, minlength=count), 1)[:, None]


def renumbered(labels: np.ndarray) -> np.ndarray:
    """The same partition, numbered from 0 in order of first appearance."""
    _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]


def kmeans(points: np.ndarray, centres: np.ndarray, iterations: int = 30) -> tuple[np.ndarray, np.ndarray]:
    """Lloyd's algorithm from `centres`: the final centres, without any that lost their points, and the labels."""
    labels = renumbered(nearest(points, centres))
    for _ in range(iterations):
        centres = centroids(points, labels, labels.max() + 1)
        before, labels = labels, renumbered(nearest(points, centres))
        if np.array_equal(before, labels):
            break
    return centroids(points, labels, labels.max() + 1), labels


def random_centres(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """A start for k-means by Arthur and Vassilvitskii's k-means++; fewer than `count` if the points run out."""
    chosen = [int(random.integers(len(points)))]
    distances = np.full(len(points), np.inf)
    while len(chosen) < count:
        distances = np.minimum(distances, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        if not distances.any():
            break
        chosen.append(random.choice(len(points), p=distances / distances.sum()))
    return points[chosen]


class WardTree:
    """Ward's hierarchical clustering: a start for k-means that needs no seed."""

    def __init__(self, points: np.ndarray) -> None:
        from scipy.cluster.hierarchy import ward  # slow to import, and forecasting never needs it

        self._points = points[spread_rows(len(points), _WARD_POINTS)]
        self._merges = ward(self._points) if len(self._points) > 1 else None

    def centres(self, count: int) -> np.ndarray:
        """The centres of at most `count` clusters."""
        from scipy.cluster.hierarchy import fcluster

        if self._merges is None:
            return self._points
        labels = renumbered(fcluster(self._merges, count, "maxclust"))
        return centroids(self._points, labels, labels.max() + 1)


def information_criterion(points: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> float:
    """The BIC of a clustering as spherical Gaussians of one variance, after Pelleg and Moore. Higher is better."""
    count, axes = points.shape
    sizes = np.bincount(labels)
    sizes = sizes[sizes > 0]
    # The floor keeps a few exactly repeated vectors from scoring without bound.
    variance = max(((points - centres[labels]) ** 2).mean(), 1e-4 * points.var(axis=0).mean(), 1e-18)
    log_likelihood = (sizes * np.log(sizes / count)).sum() - 0.5 * count * axes * np.log(variance)
    return float(log_likelihood - 0.5 * len(sizes) * (axes + 1) * np.log(count))


def good_enough(scores: Sequence[float], share: float = 0.9) -> int:
    """SimPoint's rule: the first of `scores` that reaches `share` of their range."""
    return int(np.argmax(np.subtract(scores, min(scores)) >= share * np.ptp(scores)))


def products(points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """`points @ directions.T`, to the same last bit however many points are given at once."""
    result = np.empty((len(points), len(directions)))
    _multiply(np.ascontiguousarray(points), np.ascontiguousarray(directions), result)
    return result


@kernel_with(fastmath={"reassoc", "contract"})
def _multiply(points: np.ndarray, directions: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(points)):
        for direction in range(len(directions)):
            total = 0.0
            for axis in range(points.shape[1]):
                total += points[row, axis] * directions[direction, axis]
            result[row, direction] = total
