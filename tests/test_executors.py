import os
import socket
import threading
from concurrent.futures import CancelledError

import pytest

from streamminer import executors
from streamminer.errors import StreamMinerError, UsageError
from streamminer.executors import open_executor, stop_if_abandoned
from streamminer.options import Scale


@pytest.mark.parametrize(("jobs", "processes"), [(1, False), (2, False), (2, True)])
def test_results_and_errors_come_back(jobs, processes):
    with open_executor(jobs, processes=processes) as executor:
        assert list(executor.map(abs, [-1, 2, -3])) == [1, 2, 3]
        assert isinstance(executor.submit(int, "x").exception(), ValueError)
        assert (executor.submit(os.getpid).result() != os.getpid()) == processes


def test_running_threads_stop_when_the_job_is_interrupted():
    started = threading.Event()

    def endless():
        while True:
            started.set()
            stop_if_abandoned()

    with pytest.raises(KeyboardInterrupt), open_executor(2) as executor:
        future = executor.submit(endless)
        started.wait()
        raise KeyboardInterrupt
    assert isinstance(future.exception(timeout=60), CancelledError)


def test_a_dead_process_is_one_line():
    with pytest.raises(StreamMinerError, match="worker process died"), open_executor(2, processes=True) as executor:
        executor.submit(os._exit, 1).result()


def test_impossible_jobs_are_refused():
    with pytest.raises(UsageError, match="`jobs`"):
        Scale(jobs=0)


def test_a_missing_scheduler_is_one_line(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(StreamMinerError, match="no Dask scheduler answers"), open_executor(1, address):
            pass
