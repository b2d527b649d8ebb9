"""Trains a phase model: Otte and Richardson's VQ-HMM or CD-HMM, with every size chosen from the data."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Stream
from streamminer.option_kinds import keywords_of
from streamminer.phases import clustering
from streamminer.phases.describing import described
from streamminer.phases.hmm import HiddenMarkovModel, baum_welch, move_counts
from streamminer.phases.hmm.emissions import Mixtures, SymbolEmissions, normalised
from streamminer.phases.mismatch import choose_exemplars
from streamminer.phases.model import REMEMBERED_INTERVALS, ROOT_SCALE, PhaseModel, VectorEncoder
from streamminer.phases.options import MIN_INTERVALS, Training
from streamminer.phases.vectors import Vectors, root_shares
from streamminer.phases.vectors.collector import Run, collect

_AXES = 32
_COMPONENTS = 12
_MIXTURES = 2
_STATE_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32)
_INTERVALS_A_STATE = 6
_STRANGE_CODE, _STRANGE_MIX = 0.45, 0.12  # any two programs share most event types, but no addresses
_FEWEST_LONG_INTERVALS = 128
_CONTEXT_INTERVALS = 64

# For each level: the shortest mean stay of a phase, in intervals, and the squared distance, as a share of
# the run's variance, below which two groups run the same code.
_LEVELS = {"fine": (3.0, 0.1), "coarse": (16.0, 1.0)}


class TooShortError(StreamMinerError):
    """The runs hold too few intervals to train on."""


@keywords_of(Training)
def train(runs: Run | Iterable[Run], settings: Training) -> PhaseModel:
    """A model of the program behind `runs`: streams, collected vectors, or matrices of intervals by features.

    The same runs and options always give the same model.
    """
    vectors = training_vectors([runs] if isinstance(runs, Stream | Vectors | np.ndarray) else runs, settings)
    return described(fit(vectors, settings), vectors)


def training_vectors(runs: Iterable[Run], settings: Training) -> list[Vectors]:
    """The vectors of each run, all with the same window and columns."""
    collected = [collect(run, settings) for run in runs]
    if not collected:
        raise UsageError("give at least one run to train on")
    features = collected[0].features
    if settings.window is None:
        window = max(run.features.window for run in collected)
        if features.unit != "rows" and features.skip == features.window:
            window = _best_window([run.matching(replace(features, window=window, skip=window)) for run in collected])
        features = features if window == features.window else replace(features, window=window, skip=window)
    for number, run in enumerate(collected):
        collected[number] = run.matching(features)
        features = collected[number].features
    return [replace(run, features=features) for run in collected]


def _best_window(runs: list[Vectors]) -> int:
    """The window at which neighbouring intervals are most alike, relative to the variance of all of them.

    Short windows catch single steps of a loop, and long ones straddle phases; both make neighbours differ.
    """
    window, counts = runs[0].features.window, [run.trusted_counts() for run in runs]
    roughness: dict[int, float] = {}
    while not roughness or sum(map(len, counts)) >= _FEWEST_LONG_INTERVALS:
        roots = root_shares(np.concatenate(counts))
        roots = roots[roots.any(axis=1)]
        if len(roots) < MIN_INTERVALS:
            break
        steps = (np.diff(roots, axis=0) ** 2).sum(axis=1)
        roughness[window] = 0.02 + steps.mean() / (2 * roots.var(axis=0).sum() + 1e-6)
        window, counts = 2 * window, [rows[:-1:2] + rows[1::2] for rows in counts]
    # Longer windows cost less to track, so they win when nearly as good.
    return max((size for size, rough in roughness.items() if rough <= 1.2 * min(roughness.values())), default=window)


def filled_roots(vectors: Sequence[Vectors], settings: Training) -> list[np.ndarray]:
    """The root shares of each run, without empty intervals."""
    runs = [roots[roots.any(axis=1)] for roots in (root_shares(run.trusted_counts()) for run in vectors)]
    intervals, needed = sum(map(len, runs)), max(MIN_INTERVALS, settings.states or 0)
    if intervals < needed:
        raise TooShortError(
            f"{vectors[0].source.name or 'the run'}: too short to train on, with {intervals} intervals where "
            f"{needed} are needed: give a longer run" + (", or a shorter `window`" if settings.window else "")
        )
    return runs


def fit(vectors: Sequence[Vectors], settings: Training) -> PhaseModel:
    """A model that still lacks the descriptions of its phases."""
    runs = filled_roots(vectors, settings)
    roots, ipc = np.concatenate(runs), np.concatenate([run.ipc()[run.trusted_counts().any(axis=1)] for run in vectors])
    encoder, hmm = fit_hmm(runs, settings)
    paths = [hmm.viterbi(encoder.observations(encoder.coordinates(run))) for run in runs]
    hmm, paths = _without_unused_states(hmm, paths)
    states, path = len(hmm.start), np.concatenate(paths)
    centres = clustering.centroids(roots, path, states)
    groups = _group_states(move_counts(paths, states), np.bincount(path).astype(np.float64), centres)
    kept = _worth_remembering(groups["fine"][path])
    return PhaseModel(
        vectors[0].features,
        encoder,
        hmm,
        *choose_exemplars(roots, centres, _STRANGE_MIX if vectors[0].features.labels else _STRANGE_CODE),
        groups,
        np.round(roots[kept] * ROOT_SCALE).astype(np.uint16),
        ipc[kept],
        path.astype(np.uint16),
        kept,
        trained_on=", ".join(run.source.name for run in vectors).encode(errors="replace").decode(),
    )


def _worth_remembering(phases: np.ndarray) -> np.ndarray:
    """As many intervals as a model keeps: those around changes of phase, and most around the first of each kind."""
    changes = np.flatnonzero(np.diff(phases, prepend=-1, append=-1))
    kinds = np.append(-1, phases)[changes] * (len(phases) + 1) + np.append(phases, -1)[changes]
    order = np.argsort(kinds, kind="stable")
    repeats = (1 + np.arange(len(order)) - np.searchsorted(kinds[order], kinds[order]))[np.argsort(order)]
    rows = np.arange(len(phases))
    later = np.searchsorted(changes, rows, side="right")
    costs = [(np.abs(rows - changes[near]) + _CONTEXT_INTERVALS) * repeats[near] for near in (later - 1, later)]
    return np.sort(np.argsort(np.minimum(*costs), kind="stable")[:REMEMBERED_INTERVALS])


def fit_hmm(
    runs: Sequence[np.ndarray], settings: Training, iterations: int = 30
) -> tuple[VectorEncoder, HiddenMarkovModel]:
    """The encoder and the hidden Markov model for runs of root shares."""
    roots, random = np.concatenate(runs), np.random.default_rng(settings.seed)
    components = settings.components or _COMPONENTS
    axes = clustering.principal_axes(roots[clustering.spread_rows(len(roots), 20_000)], max(_AXES, components))
    components = min(components, len(axes))
    encoder = VectorEncoder(roots.mean(axis=0), axes, components, np.empty((0, components)))
    points = encoder.observations(encoder.coordinates(roots))
    tree = clustering.WardTree(points) if settings.start == "ward" or not settings.states else None

    def cluster(count: int) -> tuple[np.ndarray, np.ndarray]:
        if tree and settings.start == "ward":
            return clustering.kmeans(points, tree.centres(count))
        return clustering.kmeans(points, clustering.random_centres(points, count, random))

    states = settings.states or _state_count(points, tree)
    ends = np.cumsum([len(run) for run in runs])[:-1]
    emissions: SymbolEmissions | Mixtures
    if settings.kind == "vq":
        encoder = replace(encoder, codebook=cluster(settings.clusters or 2 * states)[0])
    observations = encoder.observations(points)
    if settings.kind == "vq" and settings.start == "random":
        emissions = SymbolEmissions(random.dirichlet(np.ones(len(encoder.codebook)), states))
    else:
        labels = cluster(states)[1]
        states = labels.max() + 1
        if settings.kind == "vq":
            counts = np.full((states, len(encoder.codebook)), 0.01)
            np.add.at(counts, (labels, observations), 1)
            emissions = SymbolEmissions(normalised(counts, counts))
        else:
            emissions = _first_mixtures(points, labels, settings.mixtures or _MIXTURES)
    if settings.start == "random":
        moves = random.dirichlet(np.ones(states), states)
    else:
        moves = move_counts(np.split(labels, ends), states) + 0.1
    start = HiddenMarkovModel(np.full(states, 1 / states), normalised(moves, moves), emissions)
    return encoder, baum_welch(start, np.split(observations, ends), iterations)[0]


def _state_count(points: np.ndarray, tree: clustering.WardTree | None) -> int:
    assert tree is not None
    counts = [count for count in _STATE_COUNTS if count * _INTERVALS_A_STATE <= len(points)] or [1]
    points = points[clustering.spread_rows(len(points), 5000)]
    scores = [
        clustering.information_criterion(points, centres, clustering.nearest(points, centres))
        for centres in map(tree.centres, counts)
    ]
    return counts[clustering.good_enough(scores, 0.95)]


def _first_mixtures(points: np.ndarray, labels: np.ndarray, mixtures: int) -> Mixtures:
    """Each state's points, cut into equal slices along the axis on which they vary most."""
    least_variance = max(2e-3 * float(points.var(axis=0).sum()), 1e-9)
    means, variances = np.empty((2, labels.max() + 1, mixtures, points.shape[1]))
    for state in range(len(means)):
        own = points[labels == state]
        own = own[np.argsort(own[:, own.var(axis=0).argmax()], kind="stable")]
        means[state] = [(part if len(part) else own).mean(axis=0) for part in np.array_split(own, mixtures)]
        variances[state] = np.maximum(own.var(axis=0), least_variance)
    return Mixtures(np.full(means.shape[:2], 1 / mixtures), means, variances, least_variance)


def _without_unused_states(
    hmm: HiddenMarkovModel, paths: list[np.ndarray]
) -> tuple[HiddenMarkovModel, list[np.ndarray]]:
    """Only the states on `paths`, numbered in order of first appearance. A run may start in any of them."""
    used = np.array(list(dict.fromkeys(np.concatenate(paths).tolist())))
    numbers = np.zeros(len(hmm.start), np.int64)
    numbers[used] = np.arange(len(used))
    start, moves = hmm.start[used] + 0.5 / len(used), hmm.transitions[np.ix_(used, used)]
    kept = HiddenMarkovModel(start / start.sum(), normalised(moves, moves), hmm.emissions.of_states(used))
    return kept, [numbers[path] for path in paths]


def _group_states(moves: np.ndarray, sizes: np.ndarray, centres: np.ndarray) -> dict[str, np.ndarray]:
    """For each level, the phase of each state, given its intervals (`sizes`) and its mean point.

    A model gives several states to one behaviour, such as the steps of a loop or the edge between two phases. Those
    are the states that run the same code, or that never last.

    Each coarse phase is a union of fine ones, and two fine phases or more leave at least two coarse ones.
    """
    variance = np.average(((centres - np.average(centres, 0, sizes)) ** 2).sum(axis=1), weights=sizes)
    groups = np.arange(len(sizes))
    levels = {"states": groups}
    for fewest, (level, (shortest_stay, sameness)) in enumerate(_LEVELS.items(), start=1):
        while groups.max() >= fewest:
            members = np.eye(groups.max() + 1)[groups]
            size, between = sizes @ members, members.T @ moves @ members
            means = (members.T * sizes) @ centres / size[:, None]
            lengths = (means**2).sum(axis=1)
            distances = np.maximum(lengths[:, None] + lengths - 2 * means @ means.T, 1e-12)
            np.fill_diagonal(distances, np.inf)
            stays = size / (size - between.diagonal())
            if stays.min() < shortest_stay:
                merged = stays.argmin()
                kept = ((between[merged] + between[:, merged] + 1e-6) / distances[merged] ** 2).argmax()
            elif distances.min() < sameness * variance:
                kept, merged = np.unravel_index(distances.argmin(), distances.shape)
            else:
                break
            groups = clustering.renumbered(np.where(groups == merged, kept, groups))
        levels[level] = groups
    return levels
