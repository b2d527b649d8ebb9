"""The kernels are also plain Python, so that a debugger and coverage can see them."""

import numpy as np
from numpy.testing import assert_allclose

from streamminer.phases import PhaseTracker, train
from streamminer.phases.evaluation.references import Oracle
from streamminer.phases.forecast import Forecasts
from streamminer.phases.hmm import Filter, HiddenMarkovModel, recursions
from streamminer.phases.hmm.emissions import Mixtures
from tests.episodes.counting.test_without_jit import run_without_jit
from tests.phases import naive
from tests.phases.programs import cycle, stream_of


def test_training_and_forecasting_work_as_plain_python():
    run_without_jit("tests.phases.test_without_jit")


def check_the_filter():
    means, variances = np.arange(4.0).reshape(2, 2, 1), np.ones((2, 2, 1))
    weights, start = np.array([[0.3, 0.7], [0.6, 0.4]]), np.array([0.2, 0.8])
    model = HiddenMarkovModel(start, weights[::-1].copy(), Mixtures(weights, means, variances))
    run, _ = model.sample(5)
    rows = [[naive.mixture_density(at, *own) for own in zip(weights, means, variances, strict=True)] for at in run]
    paths = naive.path_probabilities(start, model.transitions, rows)
    assert_allclose(Filter(model).update(run)[-1], naive.posterior(paths, -1, 2), rtol=1e-9)
    assert tuple(model.viterbi(run)) == max(paths, key=paths.get)


def check_forecasts(kind, vectors):
    labels, events = cycle([4, 4], 3), []
    for time, label in enumerate(np.repeat(labels, 10).tolist()):
        pc = (0x1000, 0x5000)[label]
        events += [(time, "commit", pc + 4 * (time % 2))] + [(time, "branch_backward", pc + 4)] * (time % 2)
    model, parts = train(stream_of(events), window=10, states=2, kind=kind), []
    PhaseTracker(model, None, vectors, lambda _, made: parts.append(made)).follow(stream_of(events[:180]))
    made = Forecasts.join(parts)
    assert (made.phases.tolist(), made.next.tolist()) == (labels[:12].tolist(), labels[1:13].tolist())
    assert_allclose(made.vectors.sum(axis=1), vectors)
    oracle = Oracle(30, "instructions")
    oracle.update(next(iter(stream_of(events))))
    assert len(oracle.phases()) == 6


if __name__ == "__main__":
    assert not hasattr(recursions.forward, "py_func")
    check_the_filter()
    check_forecasts("cd", vectors=True)
    check_forecasts("vq", vectors=False)
