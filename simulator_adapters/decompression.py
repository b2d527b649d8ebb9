"""Decompresses bytes as they arrive.

The libraries' file objects will not do: they wait on a slow pipe, and drop what they hold when the data is cut off.
"""

import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import chain
from typing import Any

_FED_BYTES = 1 << 16


def _gzip() -> Any:
    from isal.igzip_lib import DECOMP_GZIP, IgzipDecompressor

    return IgzipDecompressor(DECOMP_GZIP)


_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": _gzip,
    b"\xfd7zXZ\0": lambda: import_module("lzma").LZMADecompressor(),
    b"BZh": lambda: import_module("bz2").BZ2Decompressor(),
    b"\x28\xb5\x2f\xfd": lambda: import_module(
        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    ).ZstdDecompressor(),
}


def decompressed(pieces: Iterator[bytes], most_bytes: int) -> Iterator[tuple[bytes, int]]:
    """At least one (output, bytes of input not yet used) for each piece. Raises `EOFError` if the data is cut off."""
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
