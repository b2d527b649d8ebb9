"""Publishes a simulator's events: open, emit, close."""

import os
import secrets
import struct
import threading
import time
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import COLUMNS, MAX_TYPES, Batch, Source, Status, Stream, reuse_large_blocks
from streamminer.wire import frames
from streamminer.wire.advice import ASK, SKIP, SKIP_BYTES, STEERED_VARIABLE, Advice
from streamminer.wire.endpoints import load_keys, resolve_endpoint
from streamminer.wire.fields import checked_names, source_fields, status_fields
from streamminer.wire.sockets import PublisherSocket

_EMITTED = ("times", "types", "pcs", "values", "cores", "sequence_numbers")
"""The columns that `emit` has an argument for, in order. `publish` sends any column."""
_ROW = np.dtype([(name, COLUMNS[name].dtype) for name in _EMITTED])
_pack_row = struct.Struct("<qHQQHQ").pack
_FULL_BYTES = frames.BATCH_EVENTS * _ROW.itemsize
_PARTING_SECONDS = 1.0
_MOST_SKIPS = 1 << 20


class Publisher:
    """The simulator's end of a run. Nothing is lost: when the miner is absent or slow, calls wait and say so.

    Call it from one thread. A thread of its own sends what a slow simulator has left unsent.

    Args:
        endpoint: where to listen; by default `STREAMMINER_ENDPOINT`, else this user's default ipc socket.
        types: type names to number from 0. Others are added as they appear.
        name, machine: titles for the run.
        programs: the path of each ELF file of the simulated program, and how far it was moved when it was loaded.
        operands: the value of each `commit` holds its registers and kind, as `streamminer.events.operands` lays out.
        machine_settings: the machine's widths, sizes and latencies, named as in a machine file: `core.width`.
        source: all that is known of the run, in place of the five above. Later changes to it are sent too.
        wait: False never waits for the miner, which then counts the events it lost.
        keys: the folder from `streamminer keys`; by default `STREAMMINER_KEYS`.
        latency_seconds: how long events may be held to fill a batch.
    """

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        types: Iterable[str] = (),
        name: str = "",
        machine: str = "",
        programs: Iterable[tuple[str | Path, int]] = (),
        operands: bool = False,
        machine_settings: Mapping[str, int] | None = None,
        source: Source | None = None,
        wait: bool = True,
        keys: str | Path | None = None,
        latency_seconds: float = 0.2,
    ) -> None:
        reuse_large_blocks()
        secret = load_keys(keys, "publisher")
        self.endpoint = resolve_endpoint(endpoint, encrypted=bool(secret))
        self.source = source or Source(
            name=name,
            machine=machine,
            programs=[(str(Path(path).absolute()), int(offset)) for path, offset in programs],
            find_stalls=True,
            operands=bool(operands),
            machine_settings=dict(machine_settings or {}),
        )
        self.run_id = secrets.token_hex(16)
        self._wait, self._latency_seconds = wait, latency_seconds
        self._names: list[str] = []
        self._ids: dict[str | int, int] = {}
        for type_name in types:
            self._add_type(type_name)
        self._mapped: tuple[tuple[str, ...], np.ndarray | None] = ((), None)
        self._rows = bytearray()
        self._row_columns = {"times", "types"}
        self._held: list[dict[str, np.ndarray]] = []
        self._held_events = self._position = 0
        self._last_cycle: float = -(1 << 63)
        self._opened_at = self._sent_at = time.monotonic()
        self._described: object = None
        self._table: tuple[str, ...] = ()
        self._notes: list[str] = []
        self._skipped, self._steered = array("Q"), bool(os.environ.get(STEERED_VARIABLE))
        self._process = os.getpid()
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._socket = PublisherSocket(self.endpoint, self.run_id, secret)
        self._describe()
        self._thread = threading.Thread(target=self._tend, name="streamminer publisher", daemon=True)
        self._thread.start()

    def emit(
        self, cycle: int, event: str | int, pc: int = 0, value: int = 0, core: int = 0, sequence_number: int = 0
    ) -> None:
        """Publish one event. `event` is a type's name, or its number. Cycles must never decrease.

        A cause event and the commit of its instruction share a `sequence_number`; 0 is unknown.
        """
        if cycle < self._last_cycle:
            raise self._backwards(cycle)
        number = self._ids.get(event)
        try:
            number = self._add_type(event) if number is None else number
            self._rows.extend(_pack_row(cycle, number, pc, value, core, sequence_number))
        except (struct.error, OverflowError) as error:
            raise StreamMinerError(
                f"event at cycle {cycle}: its numbers must be integers that fit 64 bits, and the core 16 bits,"
                " and only the cycle may be negative"
            ) from error
        self._last_cycle = cycle
        if len(self._rows) >= _FULL_BYTES:
            self._check_usable()
            with self._lock:
                self._hold_rows()

    def publish(self, batch: Batch) -> None:
        """Publish many events at once. The caller may reuse the arrays afterwards."""
        self._check_usable()
        if not len(batch):
            return
        columns = batch.columns()
        if any(len(column) != len(batch) for column in columns.values()):
            raise StreamMinerError(f"the columns of the batch from cycle {batch.times[0]:,} differ in length")
        if batch.times[0] < self._last_cycle:
            raise self._backwards(int(batch.times[0]))
        if (batch.times[1:] < batch.times[:-1]).any():
            raise StreamMinerError(f"time goes backwards in the batch from cycle {batch.times[0]:,}: sort it by time")
        if batch.types.max() >= len(batch.names):
            raise StreamMinerError(f"the batch from cycle {batch.times[0]:,} has a type without a name")
        if batch.names != self._mapped[0]:
            ids = [self._ids[name] if name in self._ids else self._add_type(name) for name in batch.names]
            self._mapped = batch.names, None if ids == list(range(len(ids))) else np.array(ids, _ROW["types"])
        if self._mapped[1] is not None:
            columns["types"] = self._mapped[1][batch.types]
        self._last_cycle = int(batch.times[-1])
        with self._lock:
            self._hold_rows()
            self._hold(columns)

    def note(self, text: str) -> None:
        """Add a line that the user sees with the results."""
        self._notes.append(str(text))

    def skip(self, pcs: int | np.ndarray) -> None:
        """Count one instruction that retired in the fast mode, or an array of them, in place of all their events."""
        if isinstance(pcs, np.ndarray):
            self._skipped.frombytes(pcs.astype(np.uint64).tobytes())
        else:
            self._skipped.append(pcs)
        if len(self._skipped) >= _MOST_SKIPS:
            self._mark()

    def advise(self) -> Advice:
        """End an interval, and wait for the miner's advice on the next.

        With no miner the answer is "detail", unless one has advised before or `STREAMMINER_STEERED` is set, as
        `watch --sample` does: then it waits for one.
        """
        self._check_usable()
        self._mark(ask=True)
        with self._lock:
            if self._awaits_advice():
                self._send_held()
            else:
                self._socket.serve()
            advice = self._socket.ask(self._position, self._awaits_advice) if not self._held else None
        self._steered |= advice is not None
        return advice or Advice()

    def _awaits_advice(self) -> bool:
        """A miner that was there first needs a moment to connect. An answer that is missed comes again."""
        if self._socket.miner:
            return self._wait and self._socket.advises is not False
        return self._wait and (self._steered or time.monotonic() - self._opened_at < _PARTING_SECONDS)

    def _mark(self, ask: bool = False) -> None:
        places, counts = np.unique(np.frombuffer(self._skipped, np.uint64) // SKIP_BYTES, return_counts=True)
        self._skipped = array("Q")
        types, pcs, values = np.zeros((3, len(places) + ask), np.uint64)
        types[len(places) :], pcs[: len(places)], values[: len(places)] = 1, places * SKIP_BYTES, counts
        cycle = 0 if self._last_cycle == -(1 << 63) else self._last_cycle
        self.publish(Batch(np.full(len(types), cycle), types, (SKIP, ASK), pcs, values))

    def close(self, status: Status | None = None, failure: str = "") -> None:
        """Send the end mark, and wait until the miner has everything.

        With a `failure`, the miner reports what it has and fails with that text; no absent miner is waited for.
        """
        self._close(status, failure, patient=self._wait)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.close()
        elif isinstance(error, KeyboardInterrupt):
            self._close(None, "interrupted", patient=False)
        else:
            self.close(failure=str(error) if isinstance(error, StreamMinerError) else repr(error))

    def _close(self, status: Status | None, failure: str, patient: bool) -> None:
        if self._closing.is_set():
            return
        self._check_usable()
        if patient and not failure:
            self._mark()
        self._closing.set()
        self._last_cycle = float("inf")
        self._thread.join()
        socket = self._socket
        try:
            self._wait = patient and not failure
            self._hold_rows()
            self._send_held(last=True)
            self._describe()
            status = status or Status()
            status = replace(status, notes=[*self._notes, *status.notes])
            fields = status_fields(status) | ({"failure": failure} if failure else {})
            socket.end(frames.encode("end", self.run_id, position=self._position, **fields))
            socket.serve()
            ended_at = time.monotonic()
            while not socket.done:
                if self._wait or (patient and socket.miner):
                    socket.wait()
                # A miner that was there first needs a moment to connect, however short the run.
                elif time.monotonic() - (ended_at if socket.miner else self._opened_at) < _PARTING_SECONDS:
                    socket.serve(50)
                else:
                    break
        finally:
            socket.close()

    def _check_usable(self) -> None:
        if self._closing.is_set():
            raise StreamMinerError("the publisher is closed")
        if os.getpid() != self._process:
            raise StreamMinerError("a forked child cannot use its parent's publisher: open one after the fork")

    def _backwards(self, cycle: int) -> StreamMinerError:
        self._check_usable()
        return StreamMinerError(f"time goes backwards, from cycle {self._last_cycle:,} to {cycle:,}: emit in order")

    def _add_type(self, name: str | int) -> int:
        if not isinstance(name, str):
            raise StreamMinerError(f"no event type has number {name!r}: give its name, or list it in types")
        if name in self._ids or len(self._names) == MAX_TYPES:
            raise StreamMinerError(
                f"{name!r} is listed twice" if name in self._ids else f"more than {MAX_TYPES:,} types"
            )
        number = len(self._names)
        self._names += checked_names([str(name)])
        self._ids[name] = self._ids[number] = number
        return number

    def _tend(self) -> None:
        while not self._closing.wait(0.02):
            with self._lock:
                self._socket.serve()
                due = time.monotonic() - self._sent_at >= self._latency_seconds
                if due and not (self._socket.full and (self._wait or self._socket.miner)):
                    # Only one batch is sure of room, and this thread must not wait.
                    self._send_held() if self._held else self._send_rows()

    def _take_rows(self) -> dict[str, np.ndarray]:
        """What `emit` has gathered, while it may go on adding. An optional column starts with its first use."""
        taken = self._rows[:]
        del self._rows[: len(taken)]
        rows = np.frombuffer(taken, _ROW)
        self._row_columns.update(name for name in _EMITTED if rows[name].any())
        return {name: rows[name].copy() for name in _EMITTED if name in self._row_columns}

    def _send_rows(self) -> None:
        if self._rows:
            self._send(self._take_rows())

    def _hold_rows(self) -> None:
        if self._rows:
            self._hold(self._take_rows())

    def _hold(self, columns: dict[str, np.ndarray]) -> None:
        if self._held and self._held[0].keys() != columns.keys():
            self._send_held()
        start, size = 0, len(columns["times"])
        while size - start >= (room := frames.BATCH_EVENTS - self._held_events):
            self._held.append({name: part[start : start + room] for name, part in columns.items()})
            self._send_held()
            start += room
        if start < size:
            self._held.append({name: part[start:].copy() for name, part in columns.items()})
            self._held_events += size - start

    def _send_held(self, last: bool = False) -> None:
        if self._held:
            first, *others = self._held
            joined = {name: np.concatenate([part[name] for part in self._held]) for name in first} if others else first
            self._send(joined, last)
            self._held, self._held_events = [], 0

    def _send(self, columns: dict[str, np.ndarray], last: bool = False) -> None:
        self._socket.serve()
        while self._wait and self._socket.full and not last:
            self._socket.wait()
        self._describe()
        frame = frames.encode_batch(columns, len(self._table), self.run_id, self._position)
        self._position += len(columns["times"])
        self._socket.send(self._position, frame, last)
        self._sent_at = time.monotonic()

    def _describe(self) -> None:
        description = len(self._names), source_fields(self.source), status_fields(Status(notes=self._notes))
        if description != self._described:
            self._described, self._table = description, tuple(self._names)
            fields = {"names": self._table, "source": description[1], **description[2]}
            self._socket.greet(frames.encode("greeting", self.run_id, **fields))


def publish(stream: Stream, endpoint: str | None = None, *, wait: bool = True, keys: str | Path | None = None) -> None:
    """Publish all of `stream` as a new run. If the stream fails, the miner is told why."""
    with Publisher(endpoint, source=stream.source, wait=wait, keys=keys) as publisher:
        for batch in stream:
            publisher.publish(batch)
        publisher.close(stream.status)
