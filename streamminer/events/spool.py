"""Keeps columns of events, compressed, in a temporary file, for a second look."""

import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

import numpy as np

from streamminer.errors import StreamMinerError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SPARE_FOLDERS: list[str] = []
"""Where to go on once the temporary folder is full, before the working folder is tried."""
_RESERVE_BYTES = 1 << 28


@dataclass(frozen=True, slots=True)
class Spooled:
    """Where `Spool.write` put some columns of `length` rows."""

    descriptor: int
    offset: int
    size_bytes: int
    length: int
    layout: tuple[tuple[str, np.dtype], ...]

    def __len__(self) -> int:
        return self.length


class Spool:
    """One thread writes, and any may read. The files have no name, so they go with the process, however it ends."""

    def __init__(self) -> None:
        self._files: dict[str, IO[bytes]] = {}

    def write(self, columns: Mapping[str, np.ndarray]) -> Spooled:
        """Store columns of one length. One named "times" is stored as its steps."""
        stored = [np.diff(own, prepend=0) if name == "times" else own for name, own in columns.items()]
        # Byte planes: the high bytes are nearly all zero, and compress to nothing.
        planes = (np.ascontiguousarray(own).view(np.uint8).reshape(-1, own.itemsize).T.tobytes() for own in stored)
        packed = zstd.compress(b"".join(planes), 1)
        layout = tuple((name, own.dtype) for name, own in columns.items())
        return Spooled(*self._append(packed), len(packed), len(stored[0]), layout)

    def _append(self, packed: bytes) -> tuple[int, int]:
        """The simulator may write to the same disk, so none is filled to the brim."""
        for folder in dict.fromkeys([os.environ.get("TMPDIR") or "/tmp", *SPARE_FOLDERS, "."]):
            with suppress(OSError):
                disk = shutil.disk_usage(folder)
                if disk.free - len(packed) < min(_RESERVE_BYTES, disk.total // 10):
                    continue
                if folder not in self._files:
                    self._files[folder] = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
                    weakref.finalize(self, self._files[folder].close)
                file = self._files[folder]
                if file.write(packed) == len(packed):
                    return file.fileno(), file.tell() - len(packed)
        raise StreamMinerError(
            "neither the temporary folder nor this one has room for the events that are kept for a second look: "
            "set TMPDIR to a folder with more"
        )

    def read(self, page: Spooled) -> dict[str, np.ndarray]:
        planes = np.frombuffer(zstd.decompress(os.pread(page.descriptor, page.size_bytes, page.offset)), np.uint8)
        columns = {}
        for name, dtype in page.layout:
            own, planes = np.split(planes, [dtype.itemsize * len(page)])
            column = own.reshape(dtype.itemsize, -1).T.copy().ravel().view(dtype)
            columns[name] = column.cumsum() if name == "times" else column
        return columns
