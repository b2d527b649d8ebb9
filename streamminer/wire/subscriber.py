"""The miner's end of a run: checks what arrives, yields it once and in order, and acknowledges it."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, Self

from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source, Status, Stream, reuse_large_blocks
from streamminer.wire import frames
from streamminer.wire.advice import ASK, LAYOUT, Advice
from streamminer.wire.fields import Coverage, MalformedError, checked_names, count, field, update_source, update_status
from streamminer.wire.sockets import SubscriberSocket

_JOINED_EVENTS = 1 << 17
_MOST_QUEUED_EVENTS = 1 << 22
_POLL_MILLISECONDS = 100
_ACKNOWLEDGE_SECONDS = 0.25
_SILENT_SECONDS = 1.0
_GRACE_SECONDS = 2.0


class Resumable(Protocol):
    """Keeps a run on disk. Only what it has committed is acknowledged, so a killed miner can resume from it."""

    name: str
    source: Source
    status: Status
    coverage: Coverage
    names: tuple[str, ...]
    finished: bool

    def replay(self) -> Iterator[Batch]:
        """What it already holds, keeping the attributes above current."""

    def append(self, batch: Batch, position: int) -> None: ...

    def commit(self) -> None: ...

    def finish(self, position: int, status: Status) -> None: ...


class Subscriber:
    """Attaches to a publisher, whichever of them starts first. Iterate `stream` once, then close.

    Args:
        endpoint: by default `STREAMMINER_ENDPOINT`, else this user's default ipc socket.
        viewer: only look on. The publisher never waits for a viewer, and gaps are counted.
        keys: the folder from `streamminer keys`; by default `STREAMMINER_KEYS`.
        journal: where to keep the run. What it already holds is yielded first.
        exited: whether the simulator's process is known to have ended.

    Attributes:
        vanished: the publisher went away without ending its run.
    """

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        viewer: bool = False,
        keys: str | Path | None = None,
        journal: Resumable | None = None,
        exited: Callable[[], bool] = lambda: False,
    ) -> None:
        reuse_large_blocks()
        self._viewer, self._journal, self._exited = viewer, journal, exited
        self._topic = frames.VIEWER_TOPIC if viewer else frames.MINER_TOPIC + secrets.token_hex(8).encode()
        self._socket = SubscriberSocket(endpoint, self._topic, keys)
        self.endpoint = self._socket.endpoint
        self._source = journal.source if journal else Source()
        self._status = journal.status if journal else Status()
        self._coverage = journal.coverage if journal else Coverage(self._status)
        self._status.state = "waiting"
        self._names: tuple[str, ...] = ()
        self._queue: deque[frames.Packet] = deque()
        self._end: dict[str, Any] | None = None
        self._greeted = self._followed = self.vanished = False
        self._busy_since: float | None = None
        self._error: StreamMinerError | None = None
        self._unacknowledged = 0
        self._answer: tuple[int, Advice] = -1, Advice()
        self._acknowledged_at = self._heard_at = time.monotonic()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self.stream = Stream(self._until_closed(self._batches()), self._source, self._status)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the stream, even if another thread is iterating it."""
        self._closed.set()
        with self._lock:
            self._socket.close()

    def advise(self, advice: Advice) -> None:
        """Answer the question that ends the latest batch, before taking another."""
        with self._lock:
            self._answer = self._coverage.position, advice
            if not self._closed.is_set():
                self._send(frames.ADVICE)

    def is_followed(self) -> bool:
        """Once the stream has ended: whether another run waits on the endpoint."""
        with self._lock, suppress(StreamMinerError):
            while not (self._followed or self._closed.is_set()) and (frame := self._socket.receive()) is not None:
                self._followed = frames.decode(frame)["run"] != self._source.run_id
        return self._followed

    def _until_closed(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        while True:
            with self._lock:
                batch = None if self._closed.is_set() else next(batches, None)
            if batch is None:
                return
            yield batch

    def _batches(self) -> Iterator[Batch]:
        try:
            if self._journal and self._source.run_id:
                yield from self._resume(self._journal)
            if not (self._journal and self._journal.finished):
                yield from self._follow()
        except (StreamMinerError, OSError):
            self._status.state, self._status.complete = "disconnected", False
            self._socket.stop_monitoring()
            raise
        self._socket.stop_monitoring()

    def _resume(self, journal: Resumable) -> Iterator[Batch]:
        """Look at the publisher first, so that another run is refused before any result is shown."""
        start = time.monotonic()
        while not self._greeted and not self._error and time.monotonic() - start < _GRACE_SECONDS:
            self._receive(_POLL_MILLISECONDS)
            if not self._error and self._down_seconds() > 0.5:
                break
            yield Batch.empty()
        if self._error and not self._greeted and not journal.finished:
            raise self._error
        self._status.state = "running"
        yield from journal.replay()
        self._status.progress = None
        if self._names[: len(journal.names)] != journal.names[: len(self._names)]:
            raise StreamMinerError(f"{journal.name}: its event types are not this run's: record to another file")
        self._names = max(self._names, journal.names, key=len)
        if journal.finished:  # the last acknowledgement may have been lost
            while not (self._greeted or self._error or self._down_seconds()):
                self._receive(_POLL_MILLISECONDS)
                yield Batch.empty(self._names)
            self._send(frames.DONE)
            self._status.state = "finished"

    def _follow(self) -> Iterator[Batch]:
        while True:
            self._receive(0 if self._queue else _POLL_MILLISECONDS)
            if self._queue:
                batch = self._take()
                self._status.state = "running"
            elif self._end is not None:
                self._finish(self._end)
                return
            elif self._error:
                self._acknowledge()
                raise self._error
            else:
                batch = Batch.empty(self._names)
                self._check_silence()
            overdue = time.monotonic() - self._acknowledged_at >= _ACKNOWLEDGE_SECONDS
            asks = len(batch) and batch.names[batch.types[-1]] == ASK
            if asks:  # an acknowledgement ahead of the answer would say that none is coming
                yield batch
            if overdue or self._unacknowledged >= frames.RING_BATCHES // 2:
                self._acknowledge()
            if not asks:
                yield batch

    def _down_seconds(self) -> float:
        try:
            return self._socket.down_seconds()
        except MalformedError as error:
            self._error = self._refusal(error)
        except StreamMinerError as error:
            self._error = error
        return 0.0

    def _check_silence(self) -> None:
        down_seconds, silent_seconds = self._down_seconds(), time.monotonic() - self._heard_at
        attached = bool(self._source.run_id)
        if silent_seconds > _SILENT_SECONDS:
            self._status.state = "disconnected" if attached and down_seconds else "waiting"
        gone = (attached and down_seconds > _GRACE_SECONDS) or (
            min(silent_seconds, down_seconds) > 0.3 and self._exited()
        )
        if gone and not self._receive(_POLL_MILLISECONDS) and not self._error:
            self.vanished = True
            cause = f"went away after {self._coverage.position:,} events, without ending its run"
            self._error = StreamMinerError(
                f"{self.endpoint}: the simulator {cause}: the results are incomplete"
                if attached
                else "the simulator ended without publishing any events: see docs/live.md for how to publish"
            )

    def _refusal(self, error: MalformedError) -> StreamMinerError:
        return StreamMinerError(f"{self.endpoint}: refused a frame: {error}: check the simulator's publisher")

    def _receive(self, milliseconds: int) -> bool:
        """Queue what has arrived. An error is kept until all that came before it has been yielded."""
        heard = False
        try:
            for _ in range(4 * frames.HIGH_WATER_MESSAGES):
                if self._error or self._end is not None or self._status.lag_events > _MOST_QUEUED_EVENTS:
                    break
                if (frame := self._socket.receive(0 if heard else milliseconds)) is None:
                    break
                heard, self._heard_at = True, time.monotonic()
                self._hear(frames.decode(frame))
        except MalformedError as error:
            self._error = self._refusal(error)
        except StreamMinerError as error:
            self._error = error
        return heard

    def _hear(self, fields: dict[str, Any]) -> None:
        if self._source.run_id not in ("", fields["run"]):
            self._followed = self._greeted or bool(self._journal and self._journal.finished)
            if self._journal and not self._greeted:
                raise StreamMinerError(f"{self._journal.name}: holds another run: record this one to another file")
            raise StreamMinerError(
                f"{self.endpoint}: a new run began before this one ended: the results are incomplete"
            )
        if fields["kind"] == "busy":
            self._try_again()
        elif fields["kind"] == "greeting":
            names = checked_names(field(fields, "names", list))
            if names[: len(self._names)] != self._names:
                raise MalformedError("its type table does not continue the one before")
            update_source(self._source, field(fields, "source", dict, {}))
            update_status(self._status, {"notes": field(fields, "notes", list, [])})
            self._source.run_id, self._names, self._greeted = fields["run"], names, True
            self._unacknowledged += 1  # so that a journal names its run at once
        elif not self._greeted and not self._viewer:
            raise MalformedError("it came before any greeting")
        elif fields["kind"] == "batch":
            self._enqueue(frames.decode_batch(fields))
        else:
            count(fields, "position")
            field(fields, "failure", str, "")
            update_status(Status(), fields)  # only to check it now
            self._source.run_id, self._end = fields["run"], fields

    def _try_again(self) -> None:
        """The miner before this one may be dead without the publisher knowing it yet."""
        self._busy_since = self._busy_since or time.monotonic()
        if time.monotonic() - self._busy_since > _GRACE_SECONDS:
            raise StreamMinerError(f"{self.endpoint}: another miner is attached: add `viewer` to look on")
        time.sleep(_POLL_MILLISECONDS / 1000)
        self._socket.subscribe_again()

    def _enqueue(self, packet: frames.Packet) -> None:
        if packet.named > len(self._names):
            if not self._viewer:
                raise MalformedError("it uses types that no greeting has named")
            self._socket.subscribe_again()  # the greeting fell into a gap
            return
        self._queue.append(packet)
        self._status.lag_events += len(packet)
        while self._viewer and len(self._queue) > 1 and self._status.lag_events > _MOST_QUEUED_EVENTS // 2:
            self._status.lag_events -= len(self._queue.popleft())

    def _take(self) -> Batch:
        """The next queued events as one batch, without any that came before."""
        packets: list[frames.Packet] = []
        coverage, events = self._coverage, 0
        while self._queue and events < _JOINED_EVENTS:
            packet = self._queue[0]
            if packets and (packet.position > coverage.position or packet.columns.keys() != packets[0].columns.keys()):
                break
            self._status.lag_events -= len(self._queue.popleft())
            self._unacknowledged += 1
            if (known := coverage.position - packet.position) >= len(packet):
                continue
            packet = packet.after(known) if known > 0 else packet
            if packet.first_cycle < coverage.last_cycle:
                self._error = self._refusal(MalformedError(f"time goes backwards to cycle {packet.first_cycle:,}"))
                self._queue.clear()
                self._end, self._status.lag_events = None, 0
                break
            coverage.advance(packet.position, len(packet), packet.first_cycle, packet.last_cycle)
            packets.append(packet)
            events += len(packet)
        if not packets:
            return Batch.empty(self._names)
        batch = frames.widen(packets, self._names)
        if self._journal:
            self._journal.append(batch, packets[0].position)
        return batch

    def _acknowledge(self) -> None:
        if self._unacknowledged and self._journal:
            self._journal.commit()
        if self._answer[0] == self._coverage.position:
            self._send(frames.ADVICE)
        self._send(frames.HAVE)
        self._unacknowledged, self._acknowledged_at = 0, time.monotonic()

    def _send(self, mark: bytes) -> None:
        if self._greeted and not self._viewer:
            position = self._coverage.position
            advice = LAYOUT.pack(*self._answer[1]) if mark == frames.ADVICE else b""
            self._socket.send(frames.acknowledgement(mark, position, self._topic, self._source.run_id) + advice)
            if mark == frames.DONE:
                self._socket.part()

    def _finish(self, end: dict[str, Any]) -> None:
        if end["position"] < self._coverage.position:
            raise self._refusal(MalformedError("the end mark counts fewer events than came"))
        if failure := end.get("failure"):
            end = end | {"incomplete": True, "notes": [*end.get("notes", []), f"the simulator failed: {failure}"]}
        self._coverage.end(end["position"])
        update_status(self._status, end)
        if self._journal:
            update_status(published := Status(), end)
            self._journal.finish(end["position"], published)
        self._send(frames.DONE)
        if failure:
            raise StreamMinerError(f"the simulator failed: {failure}")
        self._status.state = "finished"
