"""The decompressed bytes of a file, a pipe or a growing file, a bounded chunk at a time."""

import errno
import fcntl
import io
import os
import queue
import select
import stat
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress

from xopen import xopen

from streamminer.errors import StreamMinerError
from streamminer.events import Status

CHUNK_BYTES = 1 << 20
IDLE_SECONDS = 0.2
_POLL_SECONDS = 0.05
_WAITING_AFTER_SECONDS = 2.0
_QUEUED_PIECES = 16


class RawInput(io.RawIOBase):
    """A file or pipe. With `finished`, its end counts only once that returns true: until then, more may come."""

    def __init__(self, path: str, finished: Callable[[], bool] | None) -> None:
        self._descriptor = -1
        # Without O_NONBLOCK, opening a FIFO waits for its writer and cannot be stopped.
        self._descriptor = os.dup(sys.stdin.fileno()) if path == "-" else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        details = os.fstat(self._descriptor)
        if stat.S_ISDIR(details.st_mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        self._finished = finished
        self.is_file = stat.S_ISREG(details.st_mode)
        self.is_live = not self.is_file or finished is not None
        self.size_bytes = details.st_size
        self.read_bytes = 0
        self.stopped = threading.Event()
        with suppress(OSError, AttributeError):  # a roomy pipe, where the system allows, holds the writer up less
            fcntl.fcntl(self._descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        poller = select.poll()
        poller.register(self._descriptor, select.POLLIN)
        while not self.stopped.is_set():
            was_finished = self._finished is not None and self._finished()
            if poller.poll(_POLL_SECONDS * 1000):
                count = os.readv(self._descriptor, [buffer])
                self.read_bytes += count
                if count or self._finished is None:
                    return count
                if self.is_file and os.fstat(self._descriptor).st_size < self.read_bytes:
                    raise StreamMinerError("the file shrank while it was followed: start again to read the new run")
                time.sleep(_POLL_SECONDS)
            if was_finished:
                break
        return 0

    def close(self) -> None:
        if self._descriptor >= 0 and not self.closed:
            os.close(self._descriptor)
        super().close()


def chunks(raw: RawInput, status: Status) -> Generator[bytes, None, None]:
    """About `CHUNK_BYTES` at a time. A live input gives what it has, even nothing, every `IDLE_SECONDS`.

    All sound bytes come before an error; `EOFError` means that compressed data was cut off.
    """
    gathered: list[bytes] = []
    size = 0
    heard = given = time.monotonic()
    try:
        with closing(_in_background(raw) if raw.is_live else _pieces(raw)) as pieces:
            for piece in pieces:
                now = time.monotonic()
                if piece:
                    gathered.append(piece)
                    size += len(piece)
                    heard, status.state = now, "running"
                elif now - heard > _WAITING_AFTER_SECONDS:
                    status.state = "waiting"
                if not raw.is_live:
                    status.progress = min(1.0, raw.read_bytes / max(raw.size_bytes, 1))
                if size >= CHUNK_BYTES or (raw.is_live and now - given >= IDLE_SECONDS):
                    chunk, gathered, size = b"".join(gathered), [], 0
                    yield chunk
                    given = time.monotonic()
    except Exception:
        yield b"".join(gathered)
        raise
    yield b"".join(gathered)


def _pieces(raw: RawInput) -> Generator[bytes, None, None]:
    with io.BufferedReader(raw, 1 << 16) as buffered, xopen(buffered, "rb", threads=0) as file:
        while piece := file.read1(CHUNK_BYTES):  # type: ignore[attr-defined]
            yield piece


def _in_background(raw: RawInput) -> Generator[bytes, None, None]:
    """`_pieces` from a thread, since a decompressor cannot be told to stop waiting; empty ones while idle."""
    waiting: queue.Queue[bytes | Exception | None] = queue.Queue(_QUEUED_PIECES)

    def everything() -> Iterator[bytes | Exception | None]:
        try:
            yield from _pieces(raw)
        except Exception as error:
            yield error
        yield None

    def fill() -> None:
        for item in everything():
            while not raw.stopped.is_set():
                with suppress(queue.Full):
                    waiting.put(item, timeout=_POLL_SECONDS)
                    break

    threading.Thread(target=fill, name="trace input", daemon=True).start()
    try:
        while True:
            try:
                item = waiting.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                item = b""
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        raw.stopped.set()
