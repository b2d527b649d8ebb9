"""Keeps the pieces of a run for a second look: the first ones in memory, the rest compressed in a temporary file."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from streamminer.episodes.counting.parts import Stored
from streamminer.episodes.counting.pieces import Piece, join
from streamminer.events.spool import Page, Spool
from streamminer.options import Measure

MEMORY_EVENTS = 1 << 21
"""This many events are kept in memory, and about as many are searched at a time."""


@dataclass(frozen=True, slots=True)
class _Filed:
    page: Page
    lead: int
    events: int

    def __len__(self) -> int:
        return len(self.page)


class KeptPieces:
    """An append-only list of pieces."""

    def __init__(self, measure: Measure, max_length: int) -> None:
        self._measure, self._max_length = measure, max_length
        self._entries: list[Piece | _Filed] = []
        self._spool = Spool()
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
        columns = {"times": piece.times, "types": piece.types, "repeats": piece.repeats}
        page = self._spool.write({name: own for name, own in columns.items() if own is not None})
        return _Filed(page, piece.lead, piece.events)

    def _piece(self, entry: Piece | _Filed) -> Piece:
        if isinstance(entry, Piece):
            return entry
        return Piece(lead=entry.lead, events=entry.events, **self._spool.read(entry.page))
