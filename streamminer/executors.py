"""Where a job's tasks run: here, on this machine's cores, or on a Dask cluster. All are used the same way."""

from __future__ import annotations

import logging
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from streamminer.errors import StreamMinerError, UsageError

CONNECT_SECONDS = 10

Item = TypeVar("Item")


_worker = threading.local()


def stop_if_abandoned() -> None:
    """For long tasks to call now and then: a thread cannot be killed, so it must notice that its job has ended."""
    if (abandoned := getattr(_worker, "abandoned", None)) and abandoned.is_set():
        raise CancelledError


class Crew:
    """Threads that do a miner's heavy work while it reads on. With one job, each task is done at once."""

    def __init__(self, jobs: int = 1) -> None:
        self._pool = ThreadPoolExecutor(jobs) if jobs > 1 else None
        self._most, self._tasks = 3 * jobs, deque[Future]()
        self._lines: dict[int, deque[tuple[Callable[..., object], tuple[Any, ...], Future]]] = {}
        self._lock = threading.Lock()

    def run(self, method: Callable[..., object], *arguments: Any, in_order: bool = True) -> None:
        """Call `method`: if `in_order`, after the earlier tasks on its object. Only one thread gives out tasks."""
        if self._pool is None:
            method(*arguments)
            return
        self.wait(self._most)
        self._tasks.append(future := Future[None]())
        key = id(getattr(method, "__self__", method) if in_order else future)
        with self._lock:
            if key not in self._lines:
                self._pool.submit(self._work, key)
            self._lines.setdefault(key, deque()).append((method, arguments, future))

    def ahead(self, items: Iterable[Item]) -> Iterator[Item]:
        """`items`, of which a few more are made meanwhile."""
        if self._pool is None:
            yield from items
            return
        source, reader = iter(items), ThreadPoolExecutor(1)
        coming = deque(reader.submit(next, source, None) for _ in range(4))
        try:
            while (item := coming.popleft().result()) is not None:
                coming.append(reader.submit(next, source, None))
                yield item
        finally:
            reader.shutdown(cancel_futures=True)

    def wait(self, left: int = 0) -> None:
        """Until all but the latest `left` tasks are done. It raises what they raised."""
        while len(self._tasks) > left:
            self._tasks.popleft().result()

    def _work(self, key: int) -> None:
        while True:
            with self._lock:
                if not self._lines[key]:
                    del self._lines[key]
                    return
                method, arguments, future = self._lines[key].popleft()
            try:
                future.set_result(method(*arguments))
            except Exception as error:
                future.set_exception(error)


class _Inline(Executor):
    """Runs each task at once in the caller's thread, where Ctrl-C reaches it."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future:
        future: Future = Future()
        try:
            future.set_result(function(*arguments, **options))
        except Exception as error:
            future.set_exception(error)
        return future


@contextmanager
def open_executor(jobs: int = 1, scheduler: str | None = None, processes: bool = False) -> Iterator[Executor]:
    """An executor with `jobs` workers, or the Dask cluster whose scheduler has the address `scheduler`.

    Local workers are threads, which start at once and suit kernels that release the GIL. With `processes` they are
    fresh interpreters. Tasks that have not started are dropped when the block is left by an exception.
    """
    if scheduler is not None:
        with _cluster(scheduler) as executor:
            yield executor
        return
    abandoned = threading.Event()
    executor = _local(jobs, processes, abandoned)
    try:
        yield executor
    except BaseException as error:
        abandoned.set()
        executor.shutdown(wait=False, cancel_futures=True)
        if isinstance(error, BrokenExecutor):
            raise StreamMinerError("a worker process died, perhaps for lack of memory: try fewer `jobs`") from error
        raise
    executor.shutdown()


def _local(jobs: int, processes: bool, abandoned: threading.Event) -> Executor:
    if jobs == 1:
        return _Inline()
    if processes:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        # A fork would copy held locks. On Ctrl-C the workers just end, without a traceback each.
        return ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _end_on_interrupt)
    return ThreadPoolExecutor(jobs, initializer=setattr, initargs=(_worker, "abandoned", abandoned))


def _end_on_interrupt() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise StreamMinerError("`scheduler` needs Dask: pip install 'dask[distributed]'") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise UsageError(f"`scheduler={address}`: not an address such as tcp://host:8786") from error
    except OSError as error:
        raise StreamMinerError(f"{address}: no Dask scheduler answers: check the address and that it runs") from error
    with client:
        if not client.nthreads():
            logging.getLogger(__name__).warning("%s: waiting for the cluster's first worker", address)
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise StreamMinerError(f"{address}: one task killed several workers: give them more memory") from error
