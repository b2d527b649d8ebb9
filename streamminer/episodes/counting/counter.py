"""The streaming counter, and its one-shot forms."""

from __future__ import annotations

import numpy as np

from streamminer.episodes.counting.growth import Guide, mine_piece
from streamminer.episodes.counting.parts import Chain, mine_part, tally_parts
from streamminer.episodes.counting.pieces import Cutter, Piece
from streamminer.episodes.counting.rows import padded
from streamminer.episodes.counting.search import Counts, Search
from streamminer.episodes.counting.spool import Spool
from streamminer.snapshots.episodes import Measure


class EpisodeCounter:
    """Counts every episode of a stream for one `Search`."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self._cutter = Cutter(search.measure, search.max_length)
        self._spool = Spool(search.measure, search.max_length)
        self._closed = 0

    def update(self, times: np.ndarray, types: np.ndarray) -> None:
        for piece in self._cutter.add(times, types):
            self._spool.append(piece)

    def finish(self) -> None:
        for piece in self._cutter.cut(whole=True):
            self._spool.append(piece)

    def close_interval(self, windows: int) -> Counts:
        self.finish()
        first, self._closed = self._closed, len(self._spool)
        return mine_part(Chain(self._spool.parts(first, []), self.search.max_length), self.search.goal(windows))

    def counts(self, windows: int) -> Counts:
        parts = self._spool.parts(0, self._cutter.pending())
        return mine_part(Chain(parts, self.search.max_length), self.search.goal(windows))

    def count_of(self, episodes: np.ndarray) -> Counts:
        episodes = padded(episodes, self.search.max_length)
        return Counts(episodes, tally_parts(self._spool.parts(0, self._cutter.pending()), episodes)[0])


def count_episodes(times: np.ndarray, types: np.ndarray, measure: Measure, episodes: np.ndarray) -> np.ndarray:
    guide = Guide(episodes, measure)
    guide.add(Piece(np.array(times, np.int64), np.array(types, np.uint16), 0, len(times)))
    return guide.counts


def mine_arrays(times: np.ndarray, types: np.ndarray, search: Search, windows: int) -> Counts:
    piece = Piece(np.array(times, np.int64), np.array(types, np.uint16), 0, len(times))
    return mine_piece(piece, search.measure, search.max_length, search.goal(windows))
