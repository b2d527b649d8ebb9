from dataclasses import fields

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamminer.phases import Forecaster, train
from streamminer.phases.evaluation import vector_error
from streamminer.phases.forecast import Forecasts
from streamminer.phases.forecast.analogues import Analogues
from streamminer.phases.model import MEMORY_INTERVALS
from streamminer.phases.vectors import root_shares
from streamminer.results.phases import UNKNOWN
from tests.phases.programs import cycle, cyclic_model, matrix


def random_labels(seed, size):
    """A Markov chain whose three phases end with chances 0.05, 0.15 and 0.25."""
    random, labels = np.random.default_rng(seed), [0]
    for draw, step in zip(random.random(size - 1), random.integers(1, 3, size - 1), strict=True):
        labels.append((labels[-1] + step * (draw < 0.05 + 0.1 * labels[-1])) % 3)
    return np.array(labels)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("kind", ["cd", "vq"])
def test_no_forecast_depends_on_batches_or_the_future(kind, frozen):
    labels = np.append(random_labels(1, 560), [7] * 40)
    run, ipc = matrix(labels) * (np.arange(600) % 50 > 0)[:, None], 1 + labels / 2
    before = run.copy()
    whole, stepwise = (
        Forecaster(cyclic_model(kind).at(frozen=frozen)).update(run, ipc),
        Forecaster(cyclic_model(kind).at(frozen=frozen)),
    )
    parts = Forecasts.join([stepwise.update(run[at : at + 1], ipc[at : at + 1]) for at in range(600)])
    for field in fields(Forecasts):
        assert_array_equal(getattr(whole, field.name), getattr(parts, field.name), field.name)
    assert_array_equal(run, before)


def test_a_regular_program_is_forecast_exactly():
    labels = cycle([12, 20, 8], 6)
    made = Forecaster(cyclic_model()).update(matrix(labels, 1))
    assert made.phases.tolist() == labels.tolist()
    assert made.next[:-1].tolist() == labels[1:].tolist()
    assert made.intervals_to_change[:40].tolist() == [*range(12, 0, -1), *range(20, 0, -1), *range(8, 0, -1)]
    assert made.after_change.tolist() == ((labels + 1) % 3).tolist()
    assert vector_error(np.sqrt(made.vectors), root_shares(matrix(labels, 1))) < 0.05


def test_it_adapts_to_a_new_rhythm_unless_frozen():
    labels = 2 - cycle([5, 9, 6], 40)
    misses = [
        (Forecaster(cyclic_model().at(frozen=frozen)).update(matrix(labels)).next[400:-1] != labels[401:]).sum()
        for frozen in (False, True)
    ]
    assert misses[0] == 0
    assert misses[1] >= 50


def test_probabilities_are_calibrated():
    labels = random_labels(3, 12_000)
    made = Forecaster(train(matrix(random_labels(2, 2000))), vectors=False).update(matrix(labels, 1))
    for phase in range(3):
        rows = np.flatnonzero(labels[:-1] == phase)
        assert made.probabilities[rows, made.phases[rows]].mean() == pytest.approx(
            (labels[rows + 1] == phase).mean(), abs=0.015
        )


def test_new_code_is_unknown_and_a_blend_of_known_code_is_not():
    labels = np.array([0] * 12 + [1] * 20 + [9] * 15 + [0] * 12 + [9] * 5 + [11] * 5)
    run = matrix(labels)
    run[12] += run[11]
    made = Forecaster(cyclic_model()).update(run)
    assert ((made.phases == UNKNOWN) == (labels > 2)).all()
    assert made.next[40] == UNKNOWN
    assert np.flatnonzero(made.new_behaviour).tolist() in ([0, first, 32, 64] for first in (12, 13))


def test_analogues_are_the_nearest_histories_after_the_ring_wraps():
    roots = root_shares(np.random.default_rng(1).random((MEMORY_INTERVALS + 300, 64)) ** 8)
    matches = Analogues(cyclic_model().encoder, 16, 16, (0.0, 0.5)).update(roots, learn=True)
    now, points = len(roots) - 1, matches.points.astype(np.float64)
    moments = np.arange(now - MEMORY_INTERVALS + 1, now)
    for kind, decay in enumerate((0.0, 0.5)):
        distances = sum(
            decay**lag * ((points[moments - lag] - points[now - lag]) ** 2).sum(axis=1) for lag in range(40)
        )
        assert (
            matches.slots[now, kind].tolist() == ((moments[distances.argsort()[:16]] + 1) % MEMORY_INTERVALS).tolist()
        )


@pytest.mark.parametrize(("program", "limit"), [("bzip2", 0.42), ("cc1", 0.68)])
def test_real_programs_beat_last_value(shared, program, limit):
    runs = np.load(shared / "phases" / f"{program}.npz")
    made = Forecaster(train(runs["train"])).update(runs["test"])
    assert vector_error(np.sqrt(made.vectors), root_shares(runs["test"])) < limit
