"""Mines a stream in the background, and keeps a fresh snapshot ready for a view."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from streamminer.errors import StreamMinerError, system_failure
from streamminer.events import Stream
from streamminer.events.selection import STOPPED, Stop
from streamminer.jit import COMPILING, compilations
from streamminer.options import Measure, Query
from streamminer.pipeline.miner import Miner
from streamminer.pipeline.plan import NO_ANALYSES
from streamminer.results.run import Snapshot

REFRESH_SECONDS = 0.25
SNAPSHOT_SHARE = 0.1
"""Snapshots come less often when they would take more than this share of the time."""


class Worker:
    """One thread that feeds one miner. `error` holds what ended its stream early, if anything did."""

    def __init__(self, stream: Stream, miner: Miner, stop: Stop | None = None) -> None:
        self._stop = stop or Stop()
        self.stream, self.miner = self._stop.guard(stream), miner
        self.guest: Miner | None = None
        self.guest_errors: dict[Miner, str] = {}
        self.error: Exception | None = None
        self.events = 0
        self.done = threading.Event()
        self._turn, self._lock = threading.Lock(), threading.Lock()

    def start(self) -> None:
        threading.Thread(target=self.work, name="miner", daemon=True).start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Hold the miner still. Taking `_turn` first keeps the busy thread from winning the lock every time."""
        with self._turn:
            self._lock.acquire()
        try:
            yield
        finally:
            self._lock.release()

    def stop(self) -> None:
        """End the run at the events mined so far. A thread that waits on a silent pipe is left behind."""
        self._stop.requested |= not self.done.is_set()
        if not self.done.wait(1):
            with self.paused():
                self._end(STOPPED)

    def failure(self, query: Query) -> StreamMinerError | None:
        """Once done: what ended the stream early, or else a type or core that was named but never came."""
        if isinstance(self.error, OSError):
            return StreamMinerError(system_failure(self.error))
        if isinstance(self.error, MemoryError):
            return StreamMinerError("out of memory")
        if isinstance(self.error, StreamMinerError):
            return self.error
        if self.error:
            raise self.error
        mistakes = [] if STOPPED in self.stream.status.notes else self.miner.mistakes(query)
        return StreamMinerError(mistakes[0]) if mistakes else None

    def work(self) -> None:
        """Mine to the end, in this thread."""
        problem = ""
        try:
            for batch in self.stream:
                with self.paused():
                    if not self.done.is_set():
                        self.miner.update(batch)
                        self._tell_guest(partial(Miner.update, events=batch))
                    self.events += len(batch)
        except Exception as error:  # handed to the thread that asks for the result
            self.error, problem = error, str(error).partition("\n")[0] or repr(error)
        with self.paused():
            self._end(problem)

    def _tell_guest(self, call: Callable[[Miner], None]) -> None:
        """A counter that was only tried out may fail without ending the run."""
        guest = self.guest
        if guest is not None and guest not in self.guest_errors:
            try:
                call(guest)
            except StreamMinerError as error:
                self.guest_errors = {guest: str(error)}

    def _end(self, problem: str) -> None:
        if self.done.is_set():
            return
        try:
            self.miner.finish()
            self._tell_guest(Miner.finish)
        except Exception as error:
            self.error, problem = self.error or error, problem or str(error)
        status = self.stream.status
        status.state = "disconnected" if self.error else "finished"
        if problem:
            status.cut_short(problem)
        self.done.set()


class Session:
    """A `Feed` over a stream. Mining starts on entering the `with` block and stops on leaving it.

    A measure that `miner` does not count is counted from when it is asked for, until another is,
    or from the start if `reopen` can give the stream again. A view closes once the run `is_followed` by another.
    """

    def __init__(
        self,
        stream: Stream,
        miner: Miner,
        query: Query,
        reopen: Callable[[], Stream] | None = None,
        stop: Stop | None = None,
        is_followed: Callable[[], bool] = lambda: False,
    ) -> None:
        self._is_followed = is_followed
        self.query, self.worker = query, Worker(stream, miner, stop)
        self._stream, self._miner, self._reopen, self._stop = stream, miner, reopen, stop
        self._latest = Snapshot(name=stream.source.name, machine=stream.source.machine)
        self._while_compiling = Snapshot(), Snapshot()
        self._rereading: Worker | None = None
        self._refresher: threading.Thread | None = None
        self._changed, self._closing = threading.Event(), False
        self._marks: deque[tuple[float, int]] = deque(maxlen=8)

    def __enter__(self) -> Session:
        self.worker.start()
        refresher = threading.Thread(target=self._keep_fresh, name="snapshots", daemon=True)
        refresher.start()
        self._refresher = refresher
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closing = True
        self._changed.set()
        for worker in filter(None, (self.worker, self._rereading)):
            worker.stop()
        if self._refresher:
            self._refresher.join()

    @property
    def stopped(self) -> bool:
        return bool(self._stop and self._stop.requested) or (self.worker.done.is_set() and self._is_followed())

    def latest(self) -> Snapshot:
        if not compilations.under_way:
            return self._latest
        if self._while_compiling[0] is not self._latest:
            self._while_compiling = self._latest, replace(self._latest, notes=(*self._latest.notes, COMPILING))
        return self._while_compiling[1]

    def ask(self, query: Query) -> None:
        self.query = query
        self._changed.set()

    def result(self, query: Query) -> Snapshot:
        """The answer to `query` for everything mined so far."""
        worker, miner, notes = self._answerer(query.measure)
        with self.worker.paused():
            if miner is self._miner:
                whole = other = miner.freeze(query, self._stream.status)
            else:
                whole = self._miner.freeze(Query(top=1), self._stream.status)
        if miner is not self._miner:
            with worker.paused():
                other = miner.freeze(query, worker.stream.status)
        snapshot = whole()
        answer = snapshot if other is whole else other()
        progress = snapshot.progress if worker is self.worker else answer.progress
        return replace(
            snapshot, results=answer.results, query=query, progress=progress, notes=(*snapshot.notes, *notes)
        )

    def _answerer(self, measure: Measure | None) -> tuple[Worker, Miner, list[str]]:
        settings = self._miner.settings
        if measure is None or measure in settings.measures:
            self.worker.guest = None
            return self.worker, self._miner, []
        settings = replace(settings, **measure.keywords(), **NO_ANALYSES)
        if self._reopen:
            if self._rereading is None or self._rereading.miner.settings != settings:
                if self._rereading:
                    self._rereading.stop()
                stream = self._reopen()
                self._rereading = Worker(stream, Miner(**settings.keywords(), source=stream.source))
                self._rereading.start()
            return (
                self._rereading,
                self._rereading.miner,
                [] if self._rereading.done.is_set() else ["rereading the trace"],
            )
        guest = self.worker.guest
        if guest is None or guest.settings != settings:
            guest = self.worker.guest = Miner(**settings.keywords(), source=self._stream.source)
        if problem := self.worker.guest_errors.get(guest):
            raise StreamMinerError(problem)
        note = "this counter started when it was chosen; give --count and --kind to cover a whole run"
        return self.worker, guest, [note]

    def _keep_fresh(self) -> None:
        answered = None
        costs = deque([0.0], 3)  # the least of the last few counts: loading a kernel is paid only once
        while not self._closing:
            self._changed.clear()
            started, query = time.monotonic(), self.query
            workers = [worker for worker in (self.worker, self._rereading) if worker]
            state = query, repr(self._stream.status), [(worker.events, worker.done.is_set()) for worker in workers]
            rate = self._events_per_second(started)
            busy, pause = time.thread_time(), 0.0
            if state != answered:
                try:
                    snapshot = self.result(query)
                except StreamMinerError as error:
                    snapshot = replace(self._latest, results=(), query=query, notes=(str(error),))
                self._latest, answered = replace(snapshot, events_per_second=rate), state
                costs.append(time.thread_time() - busy)
                pause = min(costs) / SNAPSHOT_SHARE
            elif rate != self._latest.events_per_second:
                self._latest = replace(self._latest, events_per_second=rate)
            self._changed.wait(min(max(REFRESH_SECONDS, pause), 10))

    def _events_per_second(self, now: float) -> float:
        self._marks.append((now, self.worker.events))
        then, events = self._marks[0]
        return (self.worker.events - events) / (now - then) if now > then else 0.0
