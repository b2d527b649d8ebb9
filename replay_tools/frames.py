"""The checksummed frames that a recording is a row of: how they are found, and how their payloads are coded."""

import struct
import zlib
from collections.abc import Collection, Iterator
from enum import IntEnum
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import COLUMNS, Batch, reuse_large_blocks
from streamminer.events.spool import zstd
from streamminer.jit import kernel
from streamminer.wire.advice import SKIP
from streamminer.wire.fields import MalformedError, checked_names, field, narrowest, pack, raw_column, unpack

MAGIC = b"\x89SMR\r\n\x1a\n"
VERSION = 1
MAX_PAYLOAD_BYTES = 1 << 27
MAX_FRAME_EVENTS = 1 << 20

# Magic, version, kind, events, position, first cycle, last cycle, payload bytes, payload CRC-32; then its own CRC-32.
_HEADER = struct.Struct("<8sHHIQqqII")
HEADER_BYTES = _HEADER.size + 4
_SEARCH_BYTES = 1 << 16
_SLOTS = 1 << 14


class FrameKind(IntEnum):
    SOURCE = 1
    EVENTS = 2
    END = 3


class Frame(NamedTuple):
    """`position` is how many of the run's events come before the frame, lost ones included."""

    kind: int
    position: int
    payload: bytes
    events: int = 0
    first_cycle: int = 0
    last_cycle: int = 0

    def to_bytes(self) -> bytes:
        if len(self.payload) > MAX_PAYLOAD_BYTES:
            raise StreamMinerError(f"a recording's frame would pass {MAX_PAYLOAD_BYTES >> 20} MiB")
        span = self.events, self.position, self.first_cycle, self.last_cycle
        header = _HEADER.pack(MAGIC, VERSION, self.kind, *span, len(self.payload), zlib.crc32(self.payload))
        return header + zlib.crc32(header).to_bytes(4, "little") + self.payload


class ByteRange(NamedTuple):
    """The bytes from `start` up to `end` of a file: a sound frame, or damage where `frame` is None."""

    start: int
    end: int
    frame: Frame | None


def scan(file: BinaryIO, name: str) -> Iterator[ByteRange]:
    """The rest of `file` in ranges. It is read forwards only, and no further than each frame while all is sound."""
    ahead = _Lookahead(file)
    offset = sound_end = 0
    while ahead.peek(1):
        if frame := _frame_at(ahead, name):
            if offset > sound_end:
                yield ByteRange(sound_end, offset, None)
            step = HEADER_BYTES + len(frame.payload)
            sound_end = offset + step
            yield ByteRange(offset, sound_end, frame)
        else:
            window = ahead.peek(_SEARCH_BYTES)
            step = window.find(MAGIC, 1)
            if step < 0:
                step = len(window) if len(window) < _SEARCH_BYTES else len(window) - len(MAGIC)
            if not sound_end and offset > MAX_PAYLOAD_BYTES + HEADER_BYTES:
                break  # no first frame is this long, so this is some other file
        ahead.skip(step)
        offset += step
    if offset > sound_end:
        yield ByteRange(sound_end, offset, None)


class _Lookahead:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._buffer = bytearray()
        self._ended = False

    def peek(self, size: int, start: int = 0) -> bytes:
        """`size` bytes from `start`; fewer only at the end of the file."""
        while (missing := start + size - len(self._buffer)) > 0 and not self._ended:
            more = self._file.read(missing)
            self._buffer += more
            self._ended = not more
        return bytes(memoryview(self._buffer)[start : start + size])

    def skip(self, size: int) -> None:
        del self._buffer[:size]


def _frame_at(ahead: _Lookahead, name: str) -> Frame | None:
    header = ahead.peek(HEADER_BYTES)
    if len(header) < HEADER_BYTES or zlib.crc32(header[:-4]) != int.from_bytes(header[-4:], "little"):
        return None
    magic, version, kind, events, position, first_cycle, last_cycle, size, checksum = _HEADER.unpack_from(header)
    if magic == MAGIC and version != VERSION:
        raise StreamMinerError(f"{name}: a recording of version {version}, not {VERSION}: upgrade streamminer")
    if magic != MAGIC or size > MAX_PAYLOAD_BYTES or events > MAX_FRAME_EVENTS or position >> 63:
        return None
    payload = ahead.peek(size, HEADER_BYTES)
    if len(payload) < size or zlib.crc32(payload) != checksum:
        return None
    return Frame(kind, position, payload, events, first_cycle, last_cycle)


@kernel
def _accumulated(steps: np.ndarray, time: int) -> np.ndarray:
    times = np.empty(len(steps), np.int64)
    for row in range(len(steps)):
        times[row] = time = time + np.int64(steps[row])  # type: ignore[assignment]
    return times


@kernel
def _strides(values: np.ndarray, types: np.ndarray, pcs: np.ndarray, undo: bool) -> np.ndarray:
    """Each value's step from the last of its PC and type, modulo its width, or the reverse. Loops repeat steps."""
    latest, result = np.zeros(_SLOTS, np.uint64), np.empty(len(values), np.uint64)
    mask = ~np.uint64(0) >> np.uint64(64 - 8 * values.itemsize)
    for row in range(len(values)):
        slot = (pcs[row] * np.uint64(31) + np.uint64(types[row])) & np.uint64(_SLOTS - 1)
        value, before = np.uint64(values[row]), latest[slot]
        latest[slot] = value + before if undo else value
        result[row] = (value + before if undo else value - before) & mask
    return result


def _slot_keys(columns: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The types and PCs, always read-only, so that `_strides` compiles once."""
    pcs = columns["pcs"] if "pcs" in columns else np.zeros(len(columns["types"]), np.uint64)
    return np.frombuffer(columns["types"].data.toreadonly(), np.uint16), np.frombuffer(pcs.data.toreadonly(), np.uint64)


class FrameEncoder:
    def __init__(self) -> None:
        reuse_large_blocks()
        self._compress = partial(zstd.ZstdCompressor(level=3).compress, mode=zstd.ZstdCompressor.FLUSH_FRAME)
        self._names: tuple[str, ...] | None = None
        self._table = b""

    def map_frame(self, kind: FrameKind, position: int, fields: dict[str, object]) -> Frame:
        return Frame(kind, position, self._compress(pack(fields)))

    def events_frame(self, batch: Batch, position: int) -> Frame:
        """Each frame holds the whole type table, so that no frame depends on another."""
        if batch.names != self._names:
            self._names, self._table = batch.names, self._compress(pack(checked_names(list(batch.names))))
        times = batch.times.view(np.uint64)
        steps = np.zeros(len(batch), np.uint64)
        np.subtract(times[1:], times[:-1], out=steps[1:])
        payload = {"names": self._table}
        for name, column in (batch.columns() | {"times": steps}).items():
            width = narrowest(column)
            if COLUMNS[name].strided:
                column = _strides(column, *_slot_keys(batch.columns()), False)
            payload[name] = self._compress(column.astype(width, copy=False).data)
        return Frame(FrameKind.EVENTS, position, pack(payload), len(batch), int(batch.times[0]), int(batch.times[-1]))


class FrameDecoder:
    """Raises `MalformedError` for a payload that is not what its header says."""

    def __init__(self, columns: Collection[str] | None = None) -> None:
        if unknown := set(columns or ()) - set(COLUMNS):
            raise StreamMinerError(f"no column is called {min(unknown)!r}: choose from {', '.join(COLUMNS)}")
        reuse_large_blocks()
        self._wanted = {"times", "types", *(COLUMNS if columns is None else columns)}
        self._table: bytes | None = None
        self.names: tuple[str, ...] = ()

    def fields(self, frame: Frame) -> dict[str, object]:
        return unpack(_decompress(frame.payload, MAX_PAYLOAD_BYTES), dict)

    def read_names(self, frame: Frame) -> dict[str, bytes]:
        """Bring `names` up to date with an events frame, and give its parts, still compressed."""
        parts = unpack(frame.payload, dict)
        if (table := field(parts, "names", bytes)) != self._table:
            names = checked_names(unpack(_decompress(table, MAX_PAYLOAD_BYTES), list))
            if names[: len(self.names)] != self.names:
                raise MalformedError("its type table does not continue the one before")
            self._table, self.names = table, names
        return parts

    def batch(self, frame: Frame, series: bool = False) -> Batch:
        """`series` keeps the values whatever was asked for, since they are its counts. So does a sampled run."""
        parts = self.read_names(frame)
        counts = {"pcs", "values"} if SKIP in self.names else {"values"} if series else set()
        wanted = {"times", "types", *(self._wanted | counts) & set(parts)}
        strided = [name for name in wanted if COLUMNS[name].strided]
        needed = wanted | {"pcs"} if strided and "pcs" in parts else wanted
        narrow = {
            name: raw_column(name, _decompress(field(parts, name, bytes), 8 * frame.events), frame.events)
            for name in needed
        }
        if narrow["types"].max() >= len(self.names):
            raise MalformedError("an event has a type that is not in the table")
        columns = {name: narrow[name].astype(COLUMNS[name].dtype) for name in needed - {"times", *strided}}
        times = columns["times"] = _accumulated(narrow["times"], frame.first_cycle)
        wrapped = narrow["times"].itemsize == 8 and (times[1:] < times[:-1]).any()
        if wrapped or not frame.first_cycle == times[0] <= times[-1] == frame.last_cycle:
            raise MalformedError("its times do not match its header")
        for name in strided:
            columns[name] = _strides(narrow[name], *_slot_keys(columns), True)
        return Batch(names=self.names, **{name: columns[name] for name in wanted})


def _decompress(part: bytes, limit_bytes: int) -> bytes:
    try:
        size = zstd.get_frame_info(part).decompressed_size
        if size is None or size > limit_bytes:
            raise MalformedError("a compressed part is too large")
        if len(data := zstd.ZstdDecompressor().decompress(part, size)) < size:
            raise MalformedError("a compressed part is cut off")
    except zstd.ZstdError as error:
        raise MalformedError("a part is not Zstandard data") from error
    return data
