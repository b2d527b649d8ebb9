"""Keeps the pieces of a run for a second look: the first ones in memory, the rest compressed in a temporary file."""

from __future__ import annotations

import tempfile
import weakref
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np

from streamminer.episodes.counting.parts import Stored
from streamminer.episodes.counting.pieces import Piece, join
from streamminer.errors import StreamMinerError
from streamminer.snapshots.episodes import Measure

MEMORY_EVENTS = 1 << 21
"""This many events are kept in memory, and about as many are searched at a time."""


@dataclass(frozen=True, slots=True)
class _Filed:
    offset: int
    size_bytes: int
    length: int
    lead: int
    events: int

    def __len__(self) -> int:
        return self.length


class Spool:
    """An append-only list of pieces. The file has no name, so it goes when the process does, however that ends."""

    def __init__(self, measure: Measure, max_length: int) -> None:
        self._measure, self._max_length = measure, max_length
        self._entries: list[Piece | _Filed] = []
        self._file: IO[bytes] | None = None
        self.events = self.stored_events = 0

    def __len__(self) -> int:
        return len(self._entries)

    def append(self, piece: Piece) -> None:
        self.events += piece.events
        self.stored_events += len(piece)
        if self.stored_events > MEMORY_EVENTS:
            self._entries.append(self._write(piece))
        else:  # copied, since a short piece may be a view of a long buffer
            self._entries.append(Piece(piece.times.copy(), piece.types.copy(), piece.lead, piece.events, piece.repeats))

    def pieces(self) -> list[Piece]:
        return [self._piece(entry) for entry in self._entries]

    def parts(self, first: int, pending: list[Piece]) -> list[Stored]:
        """The pieces from number `first` on and then `pending`, in groups of about equal size that fit in memory."""
        entries = [*self._entries[first:], *pending]
        sizes = np.cumsum([len(entry) for entry in entries])
        total = int(sizes[-1]) if entries else 0
        groups: dict[int, list[Piece | _Filed]] = {}
        for entry, size in zip(entries, sizes.tolist(), strict=True):
            groups.setdefault((size - 1) * -(-total // MEMORY_EVENTS) // total, []).append(entry)
        return [
            Stored(partial(self._load, group), sum(entry.events for entry in group), self._measure, self._max_length)
            for group in groups.values()
        ]

    def _load(self, entries: list[Piece | _Filed]) -> Piece:
        return join([self._piece(entry) for entry in entries], self._measure)

    def _write(self, piece: Piece) -> _Filed:
        import zstandard

        gaps = np.diff(piece.times, prepend=0)
        columns = [gaps, piece.types] if piece.repeats is None else [gaps, piece.types, piece.repeats]
        # Byte planes: the high bytes are nearly all zero, and compress to nothing.
        planes = b"".join(column.view(np.uint8).reshape(len(piece), -1).T.tobytes() for column in columns)
        packed = zstandard.compress(planes, 1)
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            offset = self._file.seek(0, 2)
            self._file.write(packed)
            self._file.flush()
        except OSError as error:
            raise StreamMinerError(
                f"{tempfile.gettempdir()}: {error.strerror}: this search keeps its events there; "
                "set TMPDIR to a folder with more room"
            ) from error
        return _Filed(offset, len(packed), len(piece), piece.lead, piece.events)

    def _piece(self, entry: Piece | _Filed) -> Piece:
        if isinstance(entry, Piece):
            return entry
        import zstandard

        assert self._file is not None
        self._file.seek(entry.offset)
        planes = np.frombuffer(zstandard.decompress(self._file.read(entry.size_bytes)), np.uint8).reshape(
            -1, len(entry)
        )
        gaps, types, repeats = (rows.T.copy().ravel() for rows in (planes[:8], planes[8:10], planes[10:]))
        weights = repeats.view(np.int32) if len(repeats) else None
        return Piece(np.cumsum(gaps.view(np.int64)), types.view(np.uint16), entry.lead, entry.events, weights)
