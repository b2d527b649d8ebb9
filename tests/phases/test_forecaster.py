from dataclasses import fields

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamminer.phases import Forecaster, train
from streamminer.phases.evaluation.scoring import vector_error
from streamminer.phases.forecast import Forecasts
from streamminer.phases.forecast.analogues import Analogues
from streamminer.phases.forecast.durations import KEPT_VISITS, Durations
from streamminer.phases.model import MEMORY_INTERVALS, REMEMBERED_INTERVALS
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


def test_the_whole_training_run_is_remembered_however_long():
    """The changes lie before, between and after stretches that are too long to keep."""
    labels = np.repeat([0, 1, 2, 0, 3, 1, 4, 2], [10, 20, 7, 5000, 9, 3000, 30, MEMORY_INTERVALS])
    model = train(matrix(labels), states=5)
    made, changes = Forecaster(model, vectors=False).update(matrix(labels, 1)), np.flatnonzero(np.diff(labels))
    assert len(model.remembered_rows) == REMEMBERED_INTERVALS
    assert made.intervals_to_change[np.append(0, changes[:-1] + 1)].tolist() == [10, 20, 7, 5000, 9, 3000, 30]
    assert made.after_change[changes].tolist() == labels[changes + 1].tolist()


def test_lengths_are_scaled_as_the_input_grows():
    lengths, durations = np.array([40, 100, 60, 200, 80, 120, 300, 90]), Durations(8)
    durations.update(cycle(lengths, 1), learn=True, forecast=False)
    durations.restart()
    waits = durations.update(cycle(3 * lengths, 1), learn=True).waits[np.cumsum(3 * lengths)[:-1]]
    assert waits[3:, 1] == pytest.approx(3 * lengths[4:], rel=0.1)


def test_the_place_in_training_survives_a_stray_visit_and_a_full_memory():
    lengths, durations = [5, 9, 30, 9, 12, 9, 50, 9], Durations(4)
    durations.update(np.repeat([0, 1] * 4, lengths), learn=True, forecast=False)
    durations.restart()
    strayed = np.repeat([0, 1, 0, 2, 1, 0], [5, 9, 30, 1, 9, 1])
    assert durations.update(strayed, learn=True).waits[-1, 1] == 12
    durations.update(cycle([0, 0, 1, 2], KEPT_VISITS // 2 + 50), learn=True, forecast=False)
    outlook = durations.update(np.repeat([2, 3, 0, 1, 0], [1, 2, 5, 9, 1]), learn=True)
    assert outlook.waits[[0, 1, -1], 1].tolist() == [1, 2, 30]


def test_the_range_of_a_wait_holds_about_four_times_in_five():
    labels = random_labels(3, 6000)
    made = Forecaster(train(matrix(random_labels(2, 2000))), vectors=False).update(matrix(labels, 1))
    starts = np.flatnonzero(np.diff(labels)) + 1
    steps = np.arange(starts[-1])
    waits, (low, high) = starts[np.searchsorted(starts, steps, side="right")] - steps, made.wait_range[steps].T
    assert 0.7 < ((low <= waits) & (waits <= high)).mean() < 0.9


def test_a_change_at_a_random_time_is_caught_from_the_interval_that_leans_into_it():
    def run(seed):
        labels = np.repeat([0, 1] * 30, np.random.default_rng(seed).integers(10, 40, 60))
        counts, changes = matrix(labels, seed), np.flatnonzero(np.diff(labels))
        counts[changes] += 0.02 * counts[changes + 1]
        return counts

    phases = Forecaster(train(run(1), states=2), vectors=False).update(run(2))
    assert (phases.next[:-1] != phases.phases[1:]).sum() <= 6


def test_rare_surprises_are_not_called_impossible():
    labels = np.repeat(np.arange(21) % 3, np.random.default_rng(0).integers(100, 900, 21))
    made = Forecaster(cyclic_model(), vectors=False).update(matrix(labels, 1))
    doubts, wrong = 1 - made.probabilities.max(axis=1)[:-1], made.next[:-1] != labels[1:]
    assert 0.5 < doubts[doubts < 0.01].sum() / wrong[doubts < 0.01].sum() < 2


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


def test_analogues_are_the_nearest_histories_among_those_pinned_and_the_latest():
    roots = root_shares(np.random.default_rng(1).random((MEMORY_INTERVALS + 300, 64)) ** 8)
    analogues = Analogues(cyclic_model().encoder, 16, 16, (0.0, 0.5))
    first = analogues.update(roots[:1000], learn=True)
    analogues.pin()
    matches = analogues.update(roots[1000:], learn=True)
    points, slots = np.vstack([first.points, matches.points]).astype(np.float64), np.append(first.own, matches.own)
    now = len(roots) - 1
    moments = np.r_[40:999, 1340:now]
    for kind, decay in enumerate((0.0, 0.5)):
        distances = sum(
            decay**lag * ((points[moments - lag] - points[now - lag]) ** 2).sum(axis=1) for lag in range(40)
        )
        assert matches.slots[-1, kind].tolist() == slots[moments[distances.argsort()[:16]] + 1].tolist()


def test_the_changes_early_in_a_long_run_are_caught(shared):
    runs = np.load(shared / "phases" / "long" / "troff.npz")
    made = Forecaster(train(runs["train"]), vectors=False).update(runs["test"][:400])
    assert (made.next[:-1] != made.phases[1:]).sum() < 0.25 * np.count_nonzero(np.diff(made.phases))


@pytest.mark.parametrize(("program", "limit"), [("bzip2", 0.42), ("cc1", 0.68)])
def test_real_programs_beat_last_value(shared, program, limit):
    runs = np.load(shared / "phases" / f"{program}.npz")
    made = Forecaster(train(runs["train"])).update(runs["test"])
    assert vector_error(np.sqrt(made.vectors), root_shares(runs["test"])) < limit
