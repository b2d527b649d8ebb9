"""The decompressed bytes of a file, a pipe or a growing file, a bounded chunk at a time."""

import bz2
import fcntl
import io
import lzma
import os
import select
import stat
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from isal import igzip_lib

from streamminer.errors import StreamMinerError
from streamminer.events import Status
from streamminer.events.spool import zstd

CHUNK_BYTES = 1 << 20
IDLE_SECONDS = 0.2
_POLL_SECONDS = 0.05
_WAITING_AFTER_SECONDS = 2.0
_TRICKLE_BYTES, _TRICKLE_SECONDS = 1 << 12, 0.001
_FED_BYTES = 1 << 16
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP),
    b"\xfd7zXZ\0": lzma.LZMADecompressor,
    b"BZh": bz2.BZ2Decompressor,
    b"\x28\xb5\x2f\xfd": zstd.ZstdDecompressor,
}


class InputFile:
    """A file or pipe. With `finished`, its end counts only once that returns true: until then, more may come."""

    def __init__(self, path: str, finished: Callable[[], bool] | None) -> None:
        if path == "-":
            self._file = io.FileIO(sys.stdin.fileno(), closefd=False)
        else:  # without O_NONBLOCK, opening a FIFO waits for its writer and cannot be stopped
            self._file = io.FileIO(path, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
        details = os.fstat(self._file.fileno())
        self._finished = finished
        self._is_file = stat.S_ISREG(details.st_mode)
        self._size_bytes = details.st_size
        self._read_bytes = 0
        self.chunk_bytes = CHUNK_BYTES
        self.is_live = not self._is_file or finished is not None
        with suppress(OSError, AttributeError):  # a roomy pipe, where the system allows, holds the writer up less
            fcntl.fcntl(self._file, fcntl.F_SETPIPE_SZ, 1 << 20)

    def close(self) -> None:
        self._file.close()

    def chunks(self, status: Status) -> Generator[bytes, None, None]:
        """About `chunk_bytes` at a time. A live input gives what it has, even nothing, every `IDLE_SECONDS`.

        All sound bytes come before an error; `EOFError` means that compressed data was cut off.
        """
        gathered: list[bytes] = []
        size = 0
        heard = given = time.monotonic()
        try:
            for piece, unused_bytes in _decompressed(self._pieces(), CHUNK_BYTES):
                now = time.monotonic()
                if piece:
                    gathered.append(piece)
                    size += len(piece)
                    heard, status.state = now, "running"
                elif now - heard > _WAITING_AFTER_SECONDS:
                    status.state = "waiting"
                if not self.is_live:
                    status.progress = min(1.0, (self._read_bytes - unused_bytes) / max(self._size_bytes, 1))
                if size >= self.chunk_bytes or (self.is_live and now - given >= IDLE_SECONDS):
                    chunk, gathered, size = b"".join(gathered), [], 0
                    yield chunk
                    given = time.monotonic()
        except Exception:
            yield b"".join(gathered)
            raise
        yield b"".join(gathered)

    def _pieces(self) -> Iterator[bytes]:
        """What has been written so far, or nothing after a short wait."""
        poller = select.poll()
        poller.register(self._file, select.POLLIN)
        while True:
            was_finished = self._finished is not None and self._finished()
            piece = self._file.read(self.chunk_bytes) if poller.poll(_POLL_SECONDS * 1000) else None
            if not piece and (was_finished or (piece is not None and self._finished is None)):
                return
            self._read_bytes += len(piece or b"")
            if piece == b"":
                if self._is_file and os.fstat(self._file.fileno()).st_size < self._read_bytes:
                    raise StreamMinerError("the file shrank while it was followed: start again to read the new run")
                time.sleep(_POLL_SECONDS)
            elif piece and self.is_live and len(piece) < _TRICKLE_BYTES:
                time.sleep(_TRICKLE_SECONDS)  # gem5 flushes every line, and waking a reader for each would slow it
            yield piece or b""


def _decompressed(pieces: Iterator[bytes], most_bytes: int) -> Iterator[tuple[bytes, int]]:
    """At least one (output, bytes of input not yet used) for each piece. Raises `EOFError` if the data is cut off.

    The libraries' file objects will not do: they wait on a slow pipe, and drop what they hold when the data is cut off.
    """
    start = b""
    for piece in pieces:
        start += piece
        if not any(len(start) < len(magic) and magic.startswith(start) for magic in _DECOMPRESSORS):
            break
        yield b"", 0
    make = next((make for magic, make in _DECOMPRESSORS.items() if start.startswith(magic)), None)
    pieces = chain([start], pieces)
    if make is None:
        yield from ((piece, 0) for piece in pieces)
        return
    decompressor = make()
    for piece in pieces:
        yield b"", len(piece)
        for offset in range(0, len(piece), _FED_BYTES):
            data = piece[offset : offset + _FED_BYTES]
            while data or not (decompressor.eof or decompressor.needs_input):
                if decompressor.eof:  # several streams may follow one another, with zeros between
                    if not (data := data.lstrip(b"\0")):
                        break
                    decompressor = make()
                yield decompressor.decompress(data, most_bytes), max(len(piece) - offset - _FED_BYTES, 0)
                data = decompressor.unused_data if decompressor.eof else b""
    if not decompressor.eof:
        raise EOFError
