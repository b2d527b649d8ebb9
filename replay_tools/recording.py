"""Recordings (`.smr`): a run's events, compressed, checksummed, append-only and seekable by cycle."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from replay_tools.frames import Frame, FrameDecoder, FrameEncoder, FrameKind, scan
from replay_tools.reader import RecordingReader
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source, Status, Stream
from streamminer.files import RECORDING, atomic_output
from streamminer.wire.fields import MalformedError, source_fields, status_fields

FRAME_EVENTS = 1 << 17


def write_recording(stream: Stream, path: str | Path) -> int:
    """Write all of `stream` atomically, with its source and status. The result is the number of events.

    A recording may have taken a week to make, so only the same run, or the same trace converted again, replaces it.
    """
    with atomic_output(path, RECORDING) as file:
        old, new = _source(Path(path)), stream.source
        if old and (old.run_id != new.run_id if old.run_id else old.name not in ("", new.name)):
            raise StreamMinerError(f"{path}: holds the recording of another run: remove it, or choose another name")
        writer = RecordingWriter(file.write, new)
        for batch in stream:
            writer.write(batch)
        writer.end(stream.status)
    return writer.position


def _source(path: Path) -> Source | None:
    if path.is_file():
        with path.open("rb") as file, suppress(StreamMinerError):
            return RecordingReader(file, str(path)).source
    return None


def read_recording(path: str | Path | BinaryIO, columns: Collection[str] | None = None, name: str = "") -> Stream:
    """Every sound event of a recording; `status` names any damage.

    Args:
        path: a file, a pipe, or an open binary file, which needs only `read` and is left open.
        columns: the columns to decode beside times and types; None for all. A series keeps its values.
        name: what messages call an open file.
    """
    decoder = FrameDecoder(columns)
    with ExitStack() as stack:
        if isinstance(path, str | os.PathLike):
            file = stack.enter_context(Path(path).open("rb"))
            reader = RecordingReader(file, name := name or str(path), os.fstat(file.fileno()).st_size)
        else:
            reader = RecordingReader(path, name := name or "recording")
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
        decoder = FrameDecoder()

        def entry(frame: Frame) -> tuple[int, int, int, int]:
            decoder.read_names(frame)
            return reader.offset, frame.events, frame.first_cycle, frame.last_cycle

        with self.path.open("rb") as file:
            reader = RecordingReader(file, str(path))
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
        decoder = FrameDecoder(columns)
        with self.path.open("rb") as file:
            for number in numbers:
                file.seek(offset := int(self._offsets[number]))
                found = next(scan(file, str(self.path)), None)
                frame = found.frame if found else None
                try:
                    if frame is None or frame.first_cycle != self._first_cycles[number]:
                        raise MalformedError("the file changed while it was being read")
                    yield decoder.batch(frame, self.source.series)
                except MalformedError as error:
                    raise StreamMinerError(f"{self.path}: byte {offset:,}: bad frame: {error}") from error


def _count_below(cycles: np.ndarray, cycle: int) -> int:
    """How many of the sorted `cycles` are below `cycle`, which may lie outside 64 bits."""
    return len(cycles) if cycle >= 1 << 63 else int(np.searchsorted(cycles, max(cycle, -(1 << 63))))


class RecordingWriter:
    """Gathers batches into large frames, and hands each frame whole to `append`.

    Attributes:
        position: how many of the run's events, lost ones included, come before the next frame.
    """

    def __init__(self, append: Callable[[bytes], object], source: Source, position: int = 0) -> None:
        self.position = position
        self._append = append
        self._source = source
        self._described: dict[str, Any] | None = None
        self._encoder = FrameEncoder()
        self._held: list[Batch] = []
        self._held_events = 0
        self._last_cycle = -(1 << 63)

    def write(self, batch: Batch) -> None:
        if not len(batch):
            return
        if self._held and self._held[0].columns().keys() != batch.columns().keys():
            self.flush()
        while self._held_events + len(batch) >= FRAME_EVENTS:
            room = FRAME_EVENTS - self._held_events
            self._held.append(batch[:room])
            batch = batch[room:]
            self.flush()
        if len(batch):
            self._held.append(batch)
            self._held_events += len(batch)
        if len(self._held) > 1024:  # tiny batches cost more to hold than their events do
            self._held = [Batch.join(self._held)]

    def skip_to(self, position: int) -> None:
        """Leave a gap for lost events, if the next event's number is past those written."""
        if position > self.position + self._held_events:
            self.flush()
            self.position = position

    def flush(self) -> None:
        """Append what is held, however little."""
        held, self._held, self._held_events = self._held, [], 0
        if (description := self._description()) != self._described:
            self._append(self._encoder.map_frame(FrameKind.SOURCE, self.position, description).to_bytes())
            self._described = description
        if held:
            batch = Batch.join(held)
            if batch.times[0] < self._last_cycle or (batch.times[1:] < batch.times[:-1]).any():
                raise StreamMinerError(f"{self._source.name or 'events'}: time goes backwards: sort the events by time")
            self._append(self._encoder.events_frame(batch, self.position).to_bytes())
            self.position += len(batch)
            self._last_cycle = batch.times[-1]

    def end(self, status: Status, stopped: bool = False) -> None:
        """Append the end mark. `stopped` says that the run went on, so the recording may be resumed."""
        self.flush()
        fields = self._description() | status_fields(status) | ({"stopped": True} if stopped else {})
        self._append(self._encoder.map_frame(FrameKind.END, self.position, fields).to_bytes())

    def _description(self) -> dict[str, Any]:
        return {"run": self._source.run_id, "source": source_fields(self._source)}
