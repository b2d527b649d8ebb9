"""The recording of a live run: appended to as events come, and reread to resume after a crash."""

import fcntl
import mmap
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Self

from replay_tools.frames import MAGIC, FrameDecoder, FrameKind, scan
from replay_tools.reader import RecordingReader
from replay_tools.recording import RecordingWriter
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source, Status, Stream
from streamminer.wire.fields import Coverage

_COMMIT_SECONDS = 0.25


class EarlierRunError(StreamMinerError):
    pass


class Journal:
    """Opens `path` for one writer; see `streamminer.wire.subscriber.Resumable`.

    An existing recording is changed only once it has been replayed and its run has been met again.
    A hidden file lies beside it until it is closed, to tell a killed watch from one that has had its results.

    Attributes:
        resumed: the file already held part of a run.
        finished: it holds the run's end.
        failed: a write failed, so the run must be left waiting.
    """

    def __init__(self, path: str | Path, source: Source | None = None) -> None:
        self.name, self._path = str(path), Path(path).resolve()
        if self._path.exists() and not self._path.is_file():
            raise StreamMinerError(f"{path}: not a regular file: a recording must be one that can be resumed")
        self._mark = self._path.with_name(f".{self._path.name}.open")
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        self._file = os.fdopen(self._descriptor, "rb")
        self._reader: RecordingReader | None = None
        self._writer: RecordingWriter | None = None
        self._size_bytes = 0
        self.names: tuple[str, ...] = ()
        self.finished = self.failed = self._unsynced = False
        try:
            self._open()
        except BaseException:
            self._file.close()
            raise
        self.resumed = self._reader is not None
        self.source = self._reader.source if self._reader else source or Source()
        self.status = self._reader.status if self._reader else Status()
        self.coverage = self._reader.coverage if self._reader else Coverage(self.status)

    def _open(self) -> None:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise StreamMinerError(f"{self.name}: another watch is recording to it: choose another file") from error
        start = self._file.read(len(MAGIC))
        if not MAGIC.startswith(start):
            raise StreamMinerError(f"{self.name}: exists and is not a recording: record to another file")
        self._file.seek(0)
        if any(found.frame for found in scan(self._file, self.name)):  # else it was killed in its first write
            self.finished = self._has_final_mark()
            self._file.seek(0)
            self._reader = RecordingReader(self._file, self.name, os.fstat(self._descriptor).st_size)
            if not self._reader.source.run_id or (self.finished and not self._mark.exists()):
                raise EarlierRunError(
                    f"{self.name}: holds an earlier run: read it with streamminer mine, or record to another file"
                )
        self._mark.touch()

    def _has_final_mark(self) -> bool:
        with mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ) as mapped:
            self._file.seek(mapped.rfind(MAGIC))
        last = next(scan(self._file, self.name)).frame
        return last is not None and last.kind == FrameKind.END and not FrameDecoder().fields(last).get("stopped")

    def replay(self) -> Iterator[Batch]:
        if self._reader:
            decoder = FrameDecoder()
            yield from self._reader.events(decoder.batch, torn_tail_expected=True)
            self.names, self._size_bytes = decoder.names, self._reader.resume_offset
            self.finished = self._reader.ended and not self._reader.stopped

    def append(self, batch: Batch, position: int) -> None:
        with self._writing() as writer:
            writer.skip_to(position)
            writer.write(batch)

    def commit(self) -> None:
        """Put all that was appended on the disk."""
        with self._writing() as writer:
            writer.flush()
            self._sync()

    def finish(self, position: int, status: Status, stopped: bool = False) -> None:
        with self._writing() as writer:
            writer.skip_to(position)
            writer.end(status, stopped)
            self._sync()
        self.finished = True

    def close(self) -> None:
        """Leave a valid recording, or no file if no run was met."""
        with self._file:
            if self._writer and not self.finished and not self.failed:
                self.finish(0, Status(), stopped=True)
            if not os.fstat(self._descriptor).st_size:
                self._path.unlink(missing_ok=True)
            self._mark.unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _writing(self) -> Iterator[RecordingWriter]:
        try:
            if self._writer is None:
                os.ftruncate(self._descriptor, self._size_bytes)  # a torn tail, or the mark of a stopped watch
                self._writer = RecordingWriter(self._write, self.source, self._reader.position if self._reader else 0)
            yield self._writer
        except OSError as error:
            self.failed = True
            with suppress(OSError):
                os.ftruncate(self._descriptor, self._size_bytes)
            raise StreamMinerError(
                f"{self.name}: {error.strerror}: the simulator waits; make room, and run the same command again"
            ) from error

    def _write(self, frame: bytes) -> None:
        written = 0
        while written < len(frame):
            written += os.pwrite(self._descriptor, memoryview(frame)[written:], self._size_bytes + written)
        self._size_bytes += written
        self._unsynced = True

    def _sync(self) -> None:
        if self._unsynced:  # a network file system reports a full disk only here
            os.fsync(self._descriptor)
            self._unsynced = False


def next_journal(path: str | Path, resume: bool) -> Journal:
    """For a command with several runs, which go to run.smr, run.2.smr and so on.

    To `resume`, it is the latest of them unless that one has had its results. Otherwise it is the next.
    """
    first = Path(path)
    names = (first.with_stem(f"{first.stem}.{number}") if number > 1 else first for number in count(1))
    latest = None
    while (name := next(names)).exists():
        latest = name
    with suppress(EarlierRunError):
        if latest and resume:
            return Journal(latest)
    return Journal(name)


@contextmanager
def recorded(stream: Stream, path: str | Path) -> Iterator[Stream]:
    """`stream`, recorded as it is read. A trace cannot be asked for its past, so this never resumes."""
    lock, closed = threading.Lock(), threading.Event()

    def batches() -> Iterator[Batch]:
        committed_at = time.monotonic()
        for batch in stream:
            with lock:
                if closed.is_set():
                    return
                journal.append(batch, 0)
                if time.monotonic() - committed_at >= _COMMIT_SECONDS:
                    journal.commit()
                    committed_at = time.monotonic()
            yield batch
        with lock:
            if not closed.is_set():
                journal.finish(0, stream.status)

    with Journal(path, stream.source) as journal:
        if journal.resumed:
            raise StreamMinerError(f"{path}: holds an earlier run: record to another file")
        try:
            yield Stream(batches(), stream.source, stream.status)
        finally:
            with lock:  # the reading thread may still be at work
                closed.set()
