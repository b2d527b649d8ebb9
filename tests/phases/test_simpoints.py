import re

import numpy as np
import pytest

from streamminer.phases.simpoints import choose_simpoints, write_simpoints
from tests.phases.programs import cycle, heartbeats, matrix, simulated


def test_each_behaviour_gets_its_share_and_the_files_are_as_gem5_reads_them(tmp_path):
    labels = cycle([10, 30, 60], 2)
    run = np.vstack([np.zeros((3, 64)), matrix(labels, events=10**6)])
    write_simpoints(choose_simpoints(run), tmp_path / "run")
    intervals = [re.fullmatch(r"(\d+)\s+(\d+)", line) for line in (tmp_path / "run.simpoints").read_text().splitlines()]
    weights = [
        re.fullmatch(r"([0-9.e-]+)\s+(\d+)", line) for line in (tmp_path / "run.weights").read_text().splitlines()
    ]
    assert [match[2] for match in intervals] == [match[2] for match in weights] == ["0", "1", "2"]
    assert [labels[int(match[1]) - 3] for match in intervals] == [0, 1, 2]
    assert [float(match[1]) for match in weights] == [0.1, 0.3, 0.6]


@pytest.mark.parametrize(("workload", "repeat"), [("mixed", 2), ("hash", 3)])
def test_the_weighted_ipc_is_within_two_percent(workload, repeat):
    events = list(simulated(workload, repeat=repeat))
    commits = np.concatenate([batch.times[batch.has_type("commit")] for batch in events])
    found = choose_simpoints(simulated(workload, repeat=repeat))
    edges = np.append(commits[:: found.window], commits[-1])
    sizes = np.diff(np.append(np.arange(0, len(commits), found.window), len(commits)))
    cpi = sum(point.weight * np.diff(edges)[point.interval] / sizes[point.interval] for point in found.points)
    assert found.weighted_ipc == pytest.approx(1 / cpi, rel=1e-3)
    assert 1 / cpi == pytest.approx(len(commits) / commits[-1], rel=0.02)


def test_a_series_gets_a_point_for_each_speed():
    found = choose_simpoints(heartbeats())
    assert ([point.weight for point in found.points], found.instructions) == ([0.5, 0.5], 1000)
    assert found.error == pytest.approx(0)


def test_a_run_without_clusters_gets_enough_points_to_rebuild_its_vector():
    random = np.random.default_rng(0)
    run = random.integers(1, 200, (60, 30)) * (random.random((60, 30)) < 0.6)
    shares, found = run / run.sum(axis=1, keepdims=True), choose_simpoints(run)
    rebuilt = sum(point.weight * shares[point.interval] for point in found.points)
    assert found.vector_error == pytest.approx(np.abs(rebuilt - shares.mean(axis=0)).sum() / 2)
    assert (found.vector_error <= 0.1, found.notes) == (True, ())
    assert "only roughly" in choose_simpoints(run, max_points=2).notes[0]


def test_a_single_interval_stands_for_itself():
    assert [(point.interval, point.weight) for point in choose_simpoints(matrix([0])).points] == [(0, 1)]
