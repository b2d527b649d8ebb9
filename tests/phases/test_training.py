import numpy as np
import pytest

from streamminer.errors import StreamMinerError, UsageError
from streamminer.phases import Forecaster, analyse, train
from streamminer.phases.clustering import renumbered
from tests.phases.programs import cycle, cyclic_model, matrix, simulated, simulated_model, stream_of


@pytest.mark.parametrize("kind", ["cd", "vq"])
def test_planted_phases_are_found_in_another_run(kind):
    labels = cycle([30, 5, 17], 4)
    assert analyse(matrix(labels, seed=9), cyclic_model(kind)).labels.tolist() == labels.tolist()


def test_the_same_run_gives_the_same_file(tmp_path):
    simulated_model().save(tmp_path / "one")
    train(simulated(size=7001)).save(tmp_path / "other")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "other").read_bytes()


def test_states_that_alternate_are_one_phase():
    labels = np.tile([0, 1, 2] * 15 + [3] * 40 + [4, 5] * 20, 4)
    model = train(matrix(labels))
    assert model.phase_count("states") >= 6
    assert analyse(matrix(labels, 1), model).labels.tolist() == np.array([0, 0, 0, 1, 2, 2])[labels].tolist()


def test_coarse_phases_join_fine_ones():
    labels = np.tile(np.concatenate([cycle([5, 5], 8), 2 + cycle([6, 6], 8)]), 3)
    model, run = train(matrix(labels)), matrix(labels, 1)
    assert analyse(run, model).labels.tolist() == labels.tolist()
    assert analyse(run, model.at("coarse")).labels.tolist() == (labels // 2).tolist()
    assert Forecaster(model.at("coarse")).update(run).phases.tolist() == (labels // 2).tolist()


def test_noise_is_one_phase():
    assert train(matrix([0] * 500)).phase_count() == 1


def test_phases_are_described_by_their_code_rates_and_episodes():
    analysis = analyse(simulated("mixed", repeat=2))
    phases = {phase.name: phase for phase in analysis.phases.phases}
    assert {"quicksort", "multiply", "walk_list", "place_queens", "store_then_load"} <= phases.keys()
    assert len(phases) <= 7
    chase = phases["walk_list"]
    assert chase.ipc < 0.3 < 1.5 < phases["multiply"].ipc
    assert dict(chase.rates)["l1d_miss"] > 50
    assert {"l1d_miss", "l2_miss", "stall"} & set(chase.episodes[0])
    assert any("mispredict" in episode for episode in phases["quicksort"].episodes)
    events = list(simulated("mixed", repeat=2))
    assert analysis.cycle_edges[-1] == events[-1].times[-1] + 1
    assert analysis.instruction_edges[-1] == sum(batch.retired().sum() for batch in events)


@pytest.mark.parametrize("features", ["branches", "types", "episodes"])
def test_other_features_find_the_same_phases(features):
    by_blocks, other = (
        analyse(simulated(seed=2), simulated_model(window=4096, features=kind)).labels for kind in ("blocks", features)
    )
    assert sum(np.bincount(by_blocks[other == phase]).max() for phase in set(other)) > 0.95 * len(other)


def test_runs_that_number_their_types_differently_share_columns():
    def run(letters):
        return stream_of([(time, letters[time // 3000 % len(letters)]) for time in range(24_000)])

    model = train([run("ab"), run("cba")])
    assert model.phase_count() == 3
    found = analyse(run("bca"), model)
    assert [phase for _, _, phase in found.phases.timeline] == [1, 2, 0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize("settings", [{}, {"kind": "vq"}, {"states": 16, "mixtures": 8}, {"start": "random"}], ids=str)
@pytest.mark.parametrize("shape", ["constant", "one column", "gaps", "two rows", "huge"])
def test_degenerate_runs_give_no_nan(shape, settings):
    gaps = matrix(cycle([9, 9], 3)) * (np.arange(54) % 3 > 0)[:, None]
    runs = {"constant": np.ones((40, 5)), "one column": np.arange(1, 41)[:, None], "gaps": gaps, "huge": gaps * 1e90}
    run = (runs | {"two rows": np.tile(np.eye(2), (20, 1))})[shape]
    made = Forecaster(train(run, **settings)).update(np.vstack([0 * run[:2], run, run[::-1, ::-1]]))
    assert np.allclose(made.probabilities.sum(axis=1), 1)
    assert np.allclose(made.vectors.sum(axis=1), 1)
    assert np.isfinite(made.intervals_to_change).all()


def test_a_random_start_depends_only_on_its_seed():
    run = matrix(cycle([12, 20, 8], 5))
    first, again, other = (train(run, kind="vq", start="random", states=5, seed=seed) for seed in (1, 1, 2))
    assert first.hmm.transitions.tolist() == again.hmm.transitions.tolist() != other.hmm.transitions.tolist()


def test_short_runs_and_impossible_settings_are_refused():
    with pytest.raises(StreamMinerError, match="too short to train on, with 5 intervals where 16 are needed"):
        train(matrix([0] * 5))
    assert analyse(stream_of([(1, "a")])) is None
    assert analyse(stream_of([])) is None
    for settings in ({"states": 0}, {"skip": 5}, {"clusters": 4}, {"window": 10**6, "skip": 1}, {"kind": "x"}):
        with pytest.raises(UsageError):
            train(matrix([0] * 50), **settings)
    with pytest.raises(StreamMinerError, match="row 1: counts must be finite"):
        train(np.array([[1.0], [np.nan]]))


def test_partitions_are_numbered_by_first_appearance():
    assert renumbered(np.array([7, 7, 2, 9, 2])).tolist() == [0, 0, 1, 2, 1]
