"""Keeps a run's events in a nameless temporary file, for questions that need a second pass."""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterator

import numpy as np
import zstandard

from streamminer.events import Batch


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the spool
        weakref.finalize(self, self._file.close)
        self._pieces: list[tuple[int, int, int, int]] = []

    def update(self, batch: Batch) -> None:
        if len(batch):
            packed = zstandard.compress(np.diff(batch.times, prepend=0).tobytes() + batch.types.tobytes(), 1)
            self._pieces.append((int(batch.times[0]), int(batch.times[-1]), self._file.tell(), len(packed)))
            self._file.write(packed)

    def backwards(self, names: tuple[str, ...], start: int, end: int) -> Callable[[], Iterator[Batch]]:
        """Reads the batches so far from cycle `start` up to `end`, the last first, from any thread."""
        self._file.flush()
        pieces = [(offset, size) for first, last, offset, size in self._pieces if first < end and last >= start]

        def read() -> Iterator[Batch]:
            for offset, size in reversed(pieces):
                data = zstandard.decompress(os.pread(self._file.fileno(), size, offset))
                events = len(data) // 10
                times = np.frombuffer(data, np.int64, events).cumsum()
                yield Batch(times, np.frombuffer(data, np.uint16, offset=8 * events), names).between(start, end)

        return read
