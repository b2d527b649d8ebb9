import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars
import pytest
from distributed import LocalCluster

from streamminer.api import phases
from streamminer.errors import StreamMinerError
from streamminer.executors import open_executor
from streamminer.phases.evaluation.sweep import sweep
from streamminer.phases.options import Grid, Reference
from tests.phases.programs import simulated, stream_of

GRID = Grid(window=[4000, 9000], states=3, mixtures=[1, 2], seed=[1, 2])


class Failing(ThreadPoolExecutor):
    """Counts its jobs, and is interrupted after `limit` of them."""

    def __init__(self, limit=1000):
        super().__init__(1)
        self.jobs, self.limit = 0, limit

    def submit(self, *arguments):
        self.jobs += 1
        if self.jobs > self.limit:
            raise KeyboardInterrupt
        return super().submit(*arguments)


def swept(path, executor, grid=GRID, seed=2, ahead=1):
    return sweep([simulated(), simulated(seed=seed)], grid, path, executor, Reference(min_phase=20_000), ahead)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep") / "table.csv"
    with open_executor() as executor:
        found = swept(path, executor)
    assert (len(found.rows), len(found.means)) == (16, 8)
    assert all(0.5 < row.accuracy <= 1 for row in found.rows)
    return path.read_text()


def test_an_interrupted_sweep_resumes_where_it_stopped(tmp_path, table):
    with pytest.raises(KeyboardInterrupt), Failing(limit=5) as executor:
        swept(tmp_path / "table.csv", executor)
    with Failing() as executor:
        swept(tmp_path / "table.csv", executor)
    assert executor.jobs == 11
    assert (tmp_path / "table.csv").read_text() == table


def test_threads_and_a_cluster_give_the_same_table(tmp_path, table):
    with open_executor(jobs=2) as executor:
        swept(tmp_path / "threads.csv", executor, ahead=2)
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1") as cluster,
        open_executor(scheduler=cluster.scheduler_address) as executor,
    ):
        swept(tmp_path / "cluster.csv", executor, ahead=4)
    assert (tmp_path / "threads.csv").read_text() == (tmp_path / "cluster.csv").read_text() == table


@pytest.mark.parametrize("message", ["other runs", "no sweep table"])
def test_another_table_is_never_overwritten(tmp_path, table, message):
    text = table if message == "other runs" else "my,own\n1,2\n"
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(StreamMinerError, match=message), open_executor() as executor:
        swept(tmp_path / "table.csv", executor, seed=1)
    assert (tmp_path / "table.csv").read_text() == text


def test_a_point_that_cannot_be_trained_is_noted(tmp_path):
    with open_executor() as executor:
        rows = swept(tmp_path / "table.csv", executor, Grid(window=20_000, states=[2, 200], kind="vq")).rows
    assert [(row.accuracy is None, row.note) for row in rows] == [(False, ""), (True, "too few intervals to train on")]


def two_loops(turn):
    return stream_of([(time, "commit", (0x1000, 0x5000)[time // turn % 2] + 4 * (time % 7)) for time in range(4000)])


def test_a_table_of_the_first_release_resumes(tmp_path):
    shutil.copy(Path(__file__).with_name("sweep_v1.csv"), path := tmp_path / "table.csv")
    before, grid = (
        polars.read_csv(path).drop("version"),
        Grid(window=50, states=[2, 200], seed=[1, 2], kind=["vq", "cd"]),
    )
    with Failing() as executor:
        rows = sweep([two_loops(500), two_loops(400)], grid, path, executor, Reference()).rows
    assert (len(rows), executor.jobs) == (10, 4)
    assert polars.read_csv(path).select(before.columns).head(6).rows() == before.rows()


def test_the_minimum_phase_length_is_an_axis_that_can_be_extended(tmp_path):
    options = {"window": 4000, "states": 3, "kind": "cd", "paper": True, "output": tmp_path / "table.csv"}
    first = phases.sweep(simulated(), min_phase=10_000, **options).rows
    rows = phases.sweep(simulated(), min_phase=[10_000, 70_000], **options).rows
    alone = phases.evaluate(simulated(), min_phase=70_000, window=4000, states=3, start="random", paper=True)
    assert ([row.min_phase for row in rows], rows[:1]) == ([10_000, 70_000], first)
    assert rows[0].prior_accuracy > rows[1].prior_accuracy == alone.detections[0].accuracy
    assert rows[1].accuracy == alone.detections[3].accuracy
