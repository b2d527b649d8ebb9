from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import LocalCluster

from streamminer.errors import StreamMinerError
from streamminer.executors import open_executor
from streamminer.phases.settings import Reference
from streamminer.phases.sweep import Grid, summarise, sweep
from tests.phases.programs import simulated

GRID = Grid({"window": [4000, 9000], "states": [3], "mixtures": [1, 2], "seed": [1, 2]})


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
        rows = swept(path, executor)
    assert (len(rows), len(summarise(rows))) == (16, 8)
    assert all(0.5 < row.accuracy <= 1 for row in rows)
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
        rows = swept(tmp_path / "table.csv", executor, Grid({"window": [20_000], "states": [2, 200]}, ["vq"]))
    assert [(row.accuracy is None, row.note) for row in rows] == [(False, ""), (True, "too few intervals to train on")]
