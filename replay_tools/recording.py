"""Recordings (`.smr`): a run's events, compressed, checksummed, append-only and seekable by cycle."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from replay_tools.codec import Decoder
from replay_tools.frames import MAGIC, Frame, scan
from replay_tools.reader import Reader
from replay_tools.writer import Writer
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Stream
from streamminer.files import atomic_output
from streamminer.wire.fields import MalformedError

__all__ = ["MAGIC", "SUFFIX", "Recording", "read_recording", "write_recording"]

SUFFIX = ".smr"


def write_recording(stream: Stream, path: str | Path) -> int:
    """Write all of `stream` atomically, with its source and status. The result is the number of events.

    A recording with a run id may have taken a week to make, so it is never replaced by another run.
    """
    if _run_id(Path(path)) not in ("", stream.source.run_id):
        raise StreamMinerError(f"{path}: holds the recording of another run: remove it, or choose another name")
    with atomic_output(path) as file:
        writer = Writer(file.write, stream.source)
        for batch in stream:
            writer.write(batch)
        writer.end(stream.status)
    return writer.position


def _run_id(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        is_recording = file.read(len(MAGIC)) == MAGIC
        file.seek(0)
        with suppress(StreamMinerError):
            return Reader(file, str(path)).source.run_id if is_recording else ""
    return ""


def read_recording(path: str | Path | BinaryIO, columns: Collection[str] | None = None, name: str = "") -> Stream:
    """Every sound event of a recording; `status` names any damage.

    Args:
        path: a file, a pipe, or an open binary file, which needs only `read` and is left open.
        columns: the columns to decode beside times and types; None for all. A series keeps its values.
        name: what messages call an open file.
    """
    decoder = Decoder(columns)
    with ExitStack() as stack:
        if isinstance(path, str | os.PathLike):
            file = stack.enter_context(Path(path).open("rb"))
            reader = Reader(file, name := name or str(path), os.fstat(file.fileno()).st_size)
        else:
            reader = Reader(path, name := name or "recording")
        opened = stack.pop_all()
    reader.source.name = reader.source.name or Path(name).name

    def batches() -> Iterator[Batch]:
        with opened:
            yield from reader.events(lambda frame: decoder.batch(frame, reader.source.series))
        reader.name_ending()
        reader.status.state = "finished"

    return Stream(batches(), reader.source, reader.status)


class Recording:
    """A recording that can be read from any cycle. It pickles as its path and a small index.

    Opening verifies every checksum but decodes no events, so shards hold just what `read_recording` gives.

    Attributes:
        source, status: as they are at the end of `read_recording`.
        names: the whole type table; every batch from `read` carries it.
        events: the number of sound events.
        first_cycle, last_cycle: of the first and last event; None when there is none.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        decoder = Decoder()

        def entry(frame: Frame) -> tuple[int, int, int, int]:
            decoder.read_names(frame)
            return reader.offset, frame.events, frame.first_cycle, frame.last_cycle

        with self.path.open("rb") as file:
            reader = Reader(file, str(path))
            index = np.fromiter(reader.events(entry), np.dtype((np.int64, 4)))
        reader.name_ending()
        reader.source.name = reader.source.name or self.path.name
        reader.status.state = "finished"
        self.source, self.status, self.names = reader.source, reader.status, decoder.names
        self._offsets, sizes, self._first_cycles, self._last_cycles = index.T.copy()
        self._before = np.concatenate([[0], np.cumsum(sizes)])
        self.events = int(self._before[-1])
        self.first_cycle = int(self._first_cycles[0]) if self.events else None
        self.last_cycle = int(self._last_cycles[-1]) if self.events else None

    def read(
        self, start_cycle: int | None = None, end_cycle: int | None = None, columns: Collection[str] | None = None
    ) -> Iterator[Batch]:
        """The events with `start_cycle <= time < end_cycle`; None leaves that side open."""
        first = 0 if start_cycle is None else _count_below(self._last_cycles, start_cycle)
        stop = len(self._offsets) if end_cycle is None else _count_below(self._first_cycles, end_cycle)
        for batch in self._frames(range(first, stop), columns):
            low = 0 if start_cycle is None else _count_below(batch.times, start_cycle)
            high = len(batch) if end_cycle is None else _count_below(batch.times, end_cycle)
            if low < high:
                yield Batch(names=self.names, **{name: column[low:high] for name, column in batch.columns().items()})

    def events_before(self, cycle: int) -> int:
        """The number of events with `time < cycle`."""
        number = _count_below(self._last_cycles, cycle)
        if number == len(self._offsets):
            return self.events
        (batch,) = self._frames([number], ())
        return int(self._before[number]) + _count_below(batch.times, cycle)

    def split(self, shards: int) -> list[int]:
        """Rising cycles from `first_cycle` to `last_cycle + 1` that cut the events into at most `shards` even parts."""
        if self.first_cycle is None or self.last_cycle is None:
            return []
        rows = np.array([self.events * shard // shards for shard in range(1, shards)], np.int64)
        numbers = np.searchsorted(self._before, rows, side="right") - 1
        batches = self._frames(numbers.tolist(), ())
        cuts = (int(batch.times[row]) for batch, row in zip(batches, rows - self._before[numbers], strict=True))
        return sorted({self.first_cycle, *cuts, self.last_cycle + 1})

    def _frames(self, numbers: Collection[int], columns: Collection[str] | None) -> Iterator[Batch]:
        decoder = Decoder(columns)
        with self.path.open("rb") as file:
            for number in numbers:
                file.seek(offset := int(self._offsets[number]))
                piece = next(scan(file, str(self.path)), None)
                frame = piece.frame if piece else None
                try:
                    if frame is None or frame.first_cycle != self._first_cycles[number]:
                        raise MalformedError("the file changed while it was being read")
                    yield decoder.batch(frame, self.source.series)
                except MalformedError as error:
                    raise StreamMinerError(f"{self.path}: byte {offset:,}: bad frame: {error}") from error


def _count_below(cycles: np.ndarray, cycle: int) -> int:
    """How many of the sorted `cycles` are below `cycle`, which may lie outside 64 bits."""
    return len(cycles) if cycle >= 1 << 63 else int(np.searchsorted(cycles, max(cycle, -(1 << 63))))
