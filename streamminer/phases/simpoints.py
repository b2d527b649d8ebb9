"""Picks the few intervals that stand for a whole run, by the method of Sherwood, Perelman, Hamerly and Calder."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Stream
from streamminer.files import atomic_output
from streamminer.option_kinds import keywords_of
from streamminer.phases import clustering
from streamminer.phases.options import SimPointChoice, Training
from streamminer.phases.vectors import root_shares
from streamminer.phases.vectors.collector import Run, collect
from streamminer.results.evaluation import SimPoint, SimPoints

_AXES = 15
_MOST_INTERVALS = 512
_MOST_MISPLACED = 0.1


@keywords_of(SimPointChoice)
def choose_simpoints(run: Run, options: SimPointChoice) -> SimPoints:
    """Cluster the intervals by their vectors alone, and take the one nearest each cluster's centre.

    There are as many clusters as the BIC asks for, and more while the points rebuild the run's mean vector badly.
    Except in a series of counters, timing plays no part in the choice, so the weighted IPC is a fair test of it.
    """
    window = options.window or (1 if isinstance(run, Stream) and run.source.series else None)
    vectors = collect(run, Training(options.features, window))
    while window is None and vectors.features.unit != "rows" and len(vectors) > _MOST_INTERVALS:
        vectors = vectors.resized(2 * vectors.features.window)
    filled = np.flatnonzero(vectors.counts.any(axis=1))
    if not len(filled):
        raise StreamMinerError(f"{vectors.source.name}: has no intervals to choose from: give a longer run")
    roots = root_shares(vectors.counts[filled])
    points = roots @ clustering.principal_axes(roots[clustering.spread_rows(len(roots), 20_000)], _AXES).T
    sizes = np.diff(vectors.instruction_edges)[filled]
    instructions = round(np.median(sizes)) if sizes.all() else None
    sizes = sizes if instructions else np.ones(len(filled))
    whole, tries = sizes @ roots**2 / sizes.sum(), []
    for centres, labels in _clusterings(points, options.max_points):
        distances = np.linalg.norm(points - centres[labels], axis=1)
        distances[-1] += vectors.short_tail
        rows = [_representative(np.flatnonzero(labels == cluster), distances) for cluster in range(len(centres))]
        weights = np.bincount(labels, sizes) / sizes.sum()
        tries.append((float(np.abs(weights @ roots[rows] ** 2 - whole).sum() / 2), filled[rows], weights))
        if tries[-1][0] <= _MOST_MISPLACED:
            break
    misplaced, chosen, weights = min(tries, key=lambda tried: tried[0])
    ipc = vectors.ipc()[chosen]
    true = weighted = None
    if ipc.all():
        true = float(np.ptp(vectors.instruction_edges) / max(np.ptp(vectors.cycle_edges), 1))
        weighted = float(1 / (weights / ipc).sum())  # weights are shares of instructions, so they average CPI
    return SimPoints(
        tuple(map(SimPoint, chosen.tolist(), range(len(chosen)), weights.tolist())),
        len(vectors),
        vectors.features.window,
        vectors.features.unit,
        true,
        weighted,
        abs(weighted / true - 1) if weighted and true else None,
        instructions,
        misplaced,
        notes=("these points stand for the run only roughly: give more `max_points`, or a longer `window`",)
        * (misplaced > _MOST_MISPLACED),
    )


def write_simpoints(found: SimPoints, prefix: str | Path) -> None:
    """Write `prefix.simpoints` and `prefix.weights`, whose lines gem5 pairs in order."""
    with atomic_output(f"{prefix}.simpoints") as intervals, atomic_output(f"{prefix}.weights") as weights:
        intervals.write("".join(f"{point.interval} {point.cluster}\n" for point in found.points).encode())
        weights.write("".join(f"{point.weight:.9f} {point.cluster}\n" for point in found.points).encode())


def _clusterings(points: np.ndarray, most: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The centres and labels of ever more clusters, from the fewest that are good enough by the BIC."""
    tree, sample = clustering.WardTree(points), points[clustering.spread_rows(len(points), 5000)]
    # With nearly as many clusters as points, each fits exactly and the criterion means nothing.
    counts = range(1, min(most, (len(points) + 1) // 2) + 1)
    scores = [clustering.information_criterion(sample, *clustering.kmeans(sample, tree.centres(n), 5)) for n in counts]
    for count in range(counts[clustering.good_enough(scores)], min(most, len(points)) + 1):
        yield clustering.kmeans(points, tree.centres(count))


def _representative(members: np.ndarray, distances: np.ndarray) -> int:
    """Of the members that are about as near as the nearest, the middle one: the first often has cold caches."""
    near = members[distances[members] <= 1.05 * distances[members].min() + 1e-3]
    return int(near[len(near) // 2])
