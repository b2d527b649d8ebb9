"""The checksummed frames that a recording is a row of, and the search for the next one after damage."""

import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from typing import BinaryIO, NamedTuple

from streamminer.errors import StreamMinerError

MAGIC = b"\x89SMR\r\n\x1a\n"
VERSION = 1
MAX_PAYLOAD_BYTES = 1 << 27
MAX_FRAME_EVENTS = 1 << 20

# Magic, version, kind, events, position, first cycle, last cycle, payload bytes, payload CRC-32; then its own CRC-32.
_HEADER = struct.Struct("<8sHHIQqqII")
HEADER_BYTES = _HEADER.size + 4
_SEARCH_BYTES = 1 << 16


class Kind(IntEnum):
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


class Piece(NamedTuple):
    """The bytes from `start` up to `end` of a file: a sound frame, or damage where `frame` is None."""

    start: int
    end: int
    frame: Frame | None


def scan(file: BinaryIO, name: str) -> Iterator[Piece]:
    """The rest of `file` in pieces. It is read forwards only, and no further than each frame while all is sound."""
    ahead = _Lookahead(file)
    offset = sound_end = 0
    while ahead.peek(1):
        if frame := _frame_at(ahead, name):
            if offset > sound_end:
                yield Piece(sound_end, offset, None)
            step = HEADER_BYTES + len(frame.payload)
            sound_end = offset + step
            yield Piece(offset, sound_end, frame)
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
        yield Piece(sound_end, offset, None)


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
