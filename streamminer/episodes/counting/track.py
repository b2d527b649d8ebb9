"""What a counter keeps of one sequence. It chooses how to count, and changes its mind when new types come."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from streamminer.episodes.counting.distinct_windows import NOVEL_SHARE, DistinctWindows
from streamminer.episodes.counting.parts import Bounds, KeptPieces, Part
from streamminer.episodes.counting.pieces import Events, PieceCutter, RunPiece
from streamminer.episodes.counting.recounting import recounted
from streamminer.episodes.counting.table import MAX_CELLS, MAX_SPAN, CountTable, TablePart, fits
from streamminer.executors import Crew
from streamminer.options import Measure

SEARCHED_AGAIN_EVENTS = 1 << 17
"""Before the end, a spool of up to this many events is searched in full at every look."""
MOST_WINDOW_STORES = 16


@dataclass
class Room:
    """What the counters of a run share: the cells of their tables, and threads.

    Attributes:
        tracks: how many sequences and measures are being counted.
        results: how many of the sequences have results of their own.
        cells: the most that one table may have.
    """

    tracks: int = 0
    results: int = 1
    cells: int = MAX_CELLS
    crew: Crew = field(default_factory=Crew)

    def per_result(self, amount: int) -> int:
        """Up to four results have all of `amount`; more share what those would have."""
        return max(amount * 4 // max(self.results, 4), 1)


class Track:
    """While every possible episode fits in a table, all of them are counted as the events come, in constant memory.

    Otherwise the events are spooled, to be searched with pruning.
    """

    def __init__(self, measure: Measure, max_length: int, context: Events, room: Room) -> None:
        self._measure, self._max_length, self._room = measure, max_length, room
        room.tracks += 1
        self._cutter, self._distinct = PieceCutter(measure, max_length, context), DistinctWindows(measure)
        self.table: CountTable | None = CountTable(measure, max_length)
        self.spool = KeptPieces(measure, max_length)
        # What the table had counted when it was given up: in all, and in the open interval.
        self._listed: list[Part] = []
        self._listed_in_interval: list[Part] = []
        self._bounds = Bounds.empty(max_length)
        self._pieces_closed = self._pieces_bounded = 0
        self._types, self._span = np.zeros(0, bool), (MAX_SPAN, -MAX_SPAN)  # of the pieces outside the table

    def update(self, times: np.ndarray, types: np.ndarray) -> None:
        self._cutter.sharers = self._room.tracks
        for piece in self._cutter.add(times, types):
            self._take(piece)

    def flush(self, cycle_ended: bool) -> None:
        for piece in self._cutter.cut(cycle_ended):
            self._take(piece)
        self._count(self._distinct.drain())

    def parts(self) -> list[Part]:
        """The run so far, in order."""
        pending = self._pending()
        if self.table is not None:
            return [self.table.so_far(pending)]
        return [*self._listed, *self._stored(0, pending)]

    def close_interval(self) -> list[Part]:
        """What has come since the last call."""
        self.flush(cycle_ended=True)
        self._room.crew.wait()
        if self.table is not None:
            return [self.table.close_interval()]
        parts = [*self._listed_in_interval, *self._stored(self._pieces_closed, [])]
        self._listed_in_interval, self._pieces_closed = [], len(self.spool)
        return parts

    def is_long(self) -> bool:
        """Whether the run so far is too long to search at every look."""
        self._pending()
        return self.spool.stored_events > SEARCHED_AGAIN_EVENTS

    def bounds(self, least: int) -> Bounds:
        """The bounds of the run so far. A new stretch admits what reaches its share of `least`."""
        overlaps_matter = self._measure.count == "nonoverlap"
        new = [*(() if self._pieces_bounded else self._listed), *self._stored(self._pieces_bounded, [])]
        events = self.spool.events + sum(part.events for part in self._listed)
        for part in new:
            self._bounds = self._bounds.after(part, (least - 1) * part.events // events + 1, overlaps_matter)
        self._pieces_bounded = len(self.spool)
        bounds = self._bounds
        for part in self._stored(len(self.spool), self._cutter.pending()):
            bounds = bounds.after(part, 1, overlaps_matter)
        return bounds

    def _pending(self) -> list[RunPiece]:
        """Count all but the last cycle, and give that."""
        self.flush(cycle_ended=False)
        self._room.crew.wait()
        for piece in (pending := self._cutter.pending()):
            self._admit(piece)
        return pending

    def _take(self, piece: RunPiece) -> None:
        if self.table is not None and not self.table.layout.types:
            self._admit(piece)
        share = NOVEL_SHARE if self.table is None else self.table.novel_share()
        self._count(self._distinct.add(piece, share * (self._room.tracks <= MOST_WINDOW_STORES)))

    def _count(self, pieces: Iterable[RunPiece]) -> None:
        for piece in pieces:
            self._admit(piece)
            if self.table is None:
                self.spool.append(piece, self._room.tracks)
            else:
                self._room.crew.run(self.table.add, piece, in_order=self._measure.count == "nonoverlap")

    def _admit(self, piece: RunPiece) -> None:
        """Grow the table, or give it up if the piece brings too many types."""
        cells = min(self._room.cells, MAX_CELLS // self._room.tracks)
        if (table := self.table) is not None:
            if table.holds(piece) and fits(table.layout.types, self._measure, self._max_length, cells):
                return
            self._room.crew.wait()
            if table.admit(piece, cells):
                return
            self._listed, self._listed_in_interval = map(_if_any, (table.so_far([]), table.close_interval()))
            self.table = None
        self._span = min(self._span[0], int(piece.times[0])), max(self._span[1], int(piece.times[-1]))
        present = np.bincount(piece.types, minlength=len(self._types)) > 0
        self._types = present | np.pad(self._types, (0, len(present) - len(self._types)))

    def _stored(self, first: int, pending: list[RunPiece]) -> list[Part]:
        types, measure = np.flatnonzero(self._types), self._measure
        stands_alone = measure.count == "minepi" or (measure.count, measure.kind) == ("winepi", "serial")
        parts = self.spool.parts(first, pending)
        return (
            [recounted(part, types) for part in parts]
            if stands_alone and self._span[1] - self._span[0] < MAX_SPAN
            else [*parts]
        )


def _if_any(part: TablePart) -> list[Part]:
    return [part] if part.events else []
