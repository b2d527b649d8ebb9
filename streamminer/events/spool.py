"""Keeps columns of events, compressed, in a temporary file, for a second look."""

import os
import sys
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO

import numpy as np

from streamminer.errors import StreamMinerError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


@dataclass(frozen=True, slots=True)
class Spooled:
    """Where `Spool.write` put some columns of `length` rows."""

    offset: int
    size_bytes: int
    length: int
    layout: tuple[tuple[str, np.dtype], ...]

    def __len__(self) -> int:
        return self.length


class Spool:
    """One thread writes, and any may read. The file has no name, so it goes with the process, however that ends."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None

    def write(self, columns: Mapping[str, np.ndarray]) -> Spooled:
        """Store columns of one length. One named "times" is stored as its steps."""
        stored = [np.diff(own, prepend=0) if name == "times" else own for name, own in columns.items()]
        # Byte planes: the high bytes are nearly all zero, and compress to nothing.
        planes = (np.ascontiguousarray(own).view(np.uint8).reshape(-1, own.itemsize).T.tobytes() for own in stored)
        packed = zstd.compress(b"".join(planes), 1)
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="streamminer-")  # noqa: SIM115 - closed with the spool
                weakref.finalize(self, self._file.close)
            offset = self._file.tell()
            self._file.write(packed)
            self._file.flush()
        except OSError as error:
            raise StreamMinerError(
                f"{tempfile.gettempdir()}: {error.strerror}: events are kept there for a second look; "
                "set TMPDIR to a folder with more room"
            ) from error
        return Spooled(offset, len(packed), len(stored[0]), tuple((name, own.dtype) for name, own in columns.items()))

    def read(self, page: Spooled) -> dict[str, np.ndarray]:
        assert self._file is not None
        planes = np.frombuffer(zstd.decompress(os.pread(self._file.fileno(), page.size_bytes, page.offset)), np.uint8)
        columns = {}
        for name, dtype in page.layout:
            own, planes = np.split(planes, [dtype.itemsize * len(page)])
            column = own.reshape(dtype.itemsize, -1).T.copy().ravel().view(dtype)
            columns[name] = column.cumsum() if name == "times" else column
        return columns
