import shutil
import tempfile
from pathlib import Path

import pytest

from tests.wire import runs


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    """A short path, as sockets need, that also takes the default endpoint."""
    path = Path(tempfile.mkdtemp(prefix="wire-", dir="/tmp"))
    monkeypatch.setenv("TMPDIR", str(path))
    monkeypatch.delenv("STREAMMINER_ENDPOINT", raising=False)
    monkeypatch.delenv("STREAMMINER_KEYS", raising=False)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def endpoint(folder):
    return f"ipc://{folder}/run"


@pytest.fixture(scope="session")
def c_program(need, tmp_path_factory):
    need("cc"), need("/usr/include/zmq.h")
    return runs.build_c(runs.HERE / "simulator.c", tmp_path_factory.mktemp("c") / "simulator")


@pytest.fixture(params=["python", "c"])
def program(request):
    return request.getfixturevalue("c_program") if request.param == "c" else None


@pytest.fixture
def started():
    """`started(process)` makes sure that the process does not outlive the test."""
    processes = []
    yield lambda process: processes.append(process) or process
    for process in processes:
        process.kill()
        with process:
            pass


@pytest.fixture
def simulate(folder, endpoint, started):
    """`simulate(program, run)` starts a publisher of `run`."""

    def start(program, run, endpoint=endpoint, **settings):
        rows = runs.write_rows(run, tempfile.mkstemp(dir=folder)[1])
        return started(runs.start_simulator(program, rows, endpoint, **settings))

    return start


@pytest.fixture(scope="session")
def long_run():
    """More events than a publisher holds for a miner."""
    return runs.looping_run(1_200_000)
