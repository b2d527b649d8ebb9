import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM, CategoricalHMM
from numpy.testing import assert_allclose, assert_array_equal

from streamminer.phases.hmm import Filter, HiddenMarkovModel, baum_welch
from streamminer.phases.hmm.emissions import Mixtures, SymbolEmissions
from tests.phases import naive

KINDS = pytest.mark.parametrize("kind", ["symbols", "mixtures"])


def random_model(kind, seed, states=3, symbols=4, mixtures=2, axes=2):
    random = np.random.default_rng(seed)
    shape = (states, mixtures, axes)
    weights = random.dirichlet(np.ones(symbols if kind == "symbols" else mixtures), states)
    gaussians = random.normal(size=shape), random.uniform(0.3, 1.5, shape)
    emissions = SymbolEmissions(weights) if kind == "symbols" else Mixtures(weights, *gaussians)
    return HiddenMarkovModel(random.dirichlet(np.ones(states)), random.dirichlet(np.ones(states), states), emissions)


def peer(model, iterations=1):
    """The same model in hmmlearn."""
    ours, options = model.emissions, {"init_params": "", "n_iter": iterations, "tol": -np.inf}
    if isinstance(ours, SymbolEmissions):
        theirs = CategoricalHMM(len(model.start), implementation="scaling", **options)
        theirs.emissionprob_ = ours.probabilities.copy()
    else:
        theirs = GMMHMM(*ours.weights.shape, implementation="scaling", **options)
        theirs.weights_, theirs.means_, theirs.covars_ = ours.weights.copy(), ours.means.copy(), ours.variances.copy()
        theirs._init = lambda *_: None  # it would run k-means, only to discard the result
    theirs.startprob_, theirs.transmat_ = model.start.copy(), model.transitions.copy()
    return theirs


def likelihoods(model, run):
    emissions = model.emissions
    if isinstance(emissions, SymbolEmissions):
        return emissions.probabilities.T[run]
    states = list(zip(emissions.weights, emissions.means, emissions.variances, strict=True))
    return [[naive.mixture_density(point, *state) for state in states] for point in run]


@KINDS
@pytest.mark.parametrize("seed", range(4))
def test_recursions_equal_enumeration(kind, seed):
    model = random_model(kind, seed)
    run, _ = model.sample(6, seed)
    rows = likelihoods(model, run)
    paths = naive.path_probabilities(model.start, model.transitions, rows)
    assert model.log_likelihood(run) == pytest.approx(np.log(sum(paths.values())), rel=1e-10)
    assert paths[tuple(model.viterbi(run))] == pytest.approx(max(paths.values()), rel=1e-10)
    prefixes = [naive.path_probabilities(model.start, model.transitions, rows[: step + 1]) for step in range(6)]
    assert_allclose(Filter(model).update(run), [naive.posterior(prefix, -1, 3) for prefix in prefixes], rtol=1e-9)
    moves = np.zeros((3, 3))
    for path, probability in paths.items():
        np.add.at(moves, (path[:-1], path[1:]), probability)
    refitted, _ = baum_welch(model, [run], iterations=1, prior=0)
    assert_allclose(refitted.start, naive.posterior(paths, 0, 3), rtol=1e-9)
    assert_allclose(refitted.transitions, moves / moves.sum(axis=1, keepdims=True), rtol=1e-9)


@KINDS
@pytest.mark.parametrize("states", [1, 3, 8, 9, 21])
def test_several_runs_equal_hmmlearn(kind, states):
    model, iterations = random_model(kind, 1, states), 5 if kind == "symbols" else 1
    runs = [random_model(kind, 2).sample(steps, steps)[0] for steps in (300, 1, 120)]
    theirs, joined = peer(model, iterations), np.concatenate(runs).reshape(421, -1)
    assert model.log_likelihood(runs[0]) == pytest.approx(theirs.score(joined[:300]), rel=1e-10)
    path, rows = model.viterbi(runs[0]), np.array(likelihoods(model, runs[0]))  # paths may tie, so compare their odds
    factors = [model.start[path[0]], *model.transitions[path[:-1], path[1:]], *rows[np.arange(300), path]]
    assert np.log(factors).sum() == pytest.approx(theirs.decode(joined[:300])[0], rel=1e-10)
    ours, history = baum_welch(model, runs, iterations, tolerance=-np.inf, prior=0)
    theirs.fit(joined, [300, 1, 120])
    assert_allclose(history, list(theirs.monitor_.history), rtol=1e-10)
    assert_allclose(ours.start, theirs.startprob_, rtol=1e-8)
    assert_allclose(ours.transitions, theirs.transmat_, rtol=1e-8)
    if kind == "symbols":
        assert_allclose(ours.emissions.probabilities, theirs.emissionprob_, rtol=1e-8)
    else:
        assert_allclose(ours.emissions.weights, theirs.weights_, rtol=1e-8)
        assert_allclose(ours.emissions.means, theirs.means_, rtol=1e-8)
        shift = ours.emissions.means - model.emissions.means  # hmmlearn centres variances on the old means
        assert_allclose(ours.emissions.variances + shift**2, theirs.covars_, rtol=1e-8)


@KINDS
def test_every_iteration_raises_the_likelihood(kind):
    run, _ = random_model(kind, 3).sample(2000)
    _, history = baum_welch(random_model(kind, 4), [run], 25, tolerance=-np.inf, prior=0)
    assert len(history) == 25
    assert (np.diff(history) > 0).all()


def test_samples_follow_the_model():
    model = random_model("symbols", 5)
    symbols, states = model.sample(200_000)
    for state in range(3):
        followers = np.bincount(states[1:][states[:-1] == state], minlength=3)
        emitted = np.bincount(symbols[states == state], minlength=4)
        assert_allclose(followers / followers.sum(), model.transitions[state], atol=0.015)
        assert_allclose(emitted / emitted.sum(), model.emissions.probabilities[state], atol=0.015)
    model = random_model("mixtures", 5)
    points, states = model.sample(200_000)
    assert_allclose(points[states == 0].mean(axis=0), model.emissions.weights[0] @ model.emissions.means[0], atol=0.03)


@KINDS
def test_the_filter_ignores_batches_and_the_future(kind):
    model = random_model(kind, 6, states=9)
    run, _ = model.sample(200)
    stepwise = Filter(model)
    assert_array_equal([stepwise.step(observation) for observation in run], Filter(model).update(run))


def test_impossible_and_unseen_symbols_and_empty_states_give_no_nan():
    emissions = SymbolEmissions(np.array([[1.0, 0, 0], [0, 1.0, 0], [0.5, 0.5, 0]]))
    model = HiddenMarkovModel(np.array([1.0, 0, 0]), np.array([[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1.0]]), emissions)
    run = np.array([0, 1, 2, 99, -1, 0, 1])
    assert_allclose(Filter(model).update(run).sum(axis=1), 1)
    assert np.isfinite(model.log_likelihood(run))
    refitted, _ = baum_welch(model, [run, run[:0]], prior=0)
    assert_allclose(refitted.transitions.sum(axis=1), 1)
    assert_array_equal(refitted.emissions.probabilities[2], emissions.probabilities[2])


def test_constant_features_outliers_and_long_runs_give_no_nan():
    model = random_model("mixtures", 7)
    run = np.zeros((300_000, 2))
    run[5] = 1e6
    refitted, history = baum_welch(model, [run[10:500]])
    assert np.isfinite(history).all()
    assert np.isfinite(refitted.log_likelihood(run))
    assert_allclose(Filter(refitted).update(run).sum(axis=1), 1)
