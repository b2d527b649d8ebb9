"""One-shot counts of events that are in memory."""

import numpy as np

from streamminer.episodes.counting.counter import EpisodeCounter
from streamminer.episodes.counting.digest import Digest
from streamminer.episodes.counting.growth import Guide, mine_piece
from streamminer.episodes.counting.pieces import Cutter, Piece
from streamminer.episodes.counting.rows import longest
from streamminer.episodes.counting.search import Counts, Search
from streamminer.episodes.counting.table import fits
from streamminer.options import Measure

SMALL_EVENTS = 2048
TABLE_ROWS_PER_WANTED_EPISODE = 8


def mine_arrays(times: np.ndarray, types: np.ndarray, search: Search, windows: int) -> Counts:
    """The episodes that meet the thresholds in these events, which span this many `windows`."""
    if len(times) <= SMALL_EVENTS:
        piece = Piece(np.array(times, np.int64), np.array(types, np.uint16), 0, len(times))
        return mine_piece(piece, search.measure, search.max_length, search.goal(windows))
    counter = EpisodeCounter(search)
    counter.update(times, types)
    counter.finish()
    return counter.counts(windows)


def count_episodes(times: np.ndarray, types: np.ndarray, measure: Measure, episodes: np.ndarray) -> np.ndarray:
    """The exact count, as int64, of each row of `episodes`: type ids padded with -1, sorted if parallel."""
    length = longest(episodes)
    if not length:
        return np.zeros(len(episodes), np.int64)
    used = np.bincount(episodes[episodes >= 0], minlength=1 << 16) > 0
    if not (kept := used.take(types)).all():
        times, types = times[kept], types[kept]
    type_count = int(np.count_nonzero(used))
    many = type_count ** (length - 1) <= TABLE_ROWS_PER_WANTED_EPISODE * len(episodes)
    if many and fits(type_count, measure.kind, length):
        counter = EpisodeCounter(Search(measure, length))
        counter.update(times, types)
        return counter.count_of(episodes).counts
    guide, cutter, digest = Guide(episodes, measure), Cutter(measure, length), Digest(measure)
    for piece in cutter.add(times, types):
        for digested in digest.add(piece):
            guide.add(digested)
    for piece in (*digest.drain(), *cutter.cut(whole=True)):
        guide.add(piece)
    return guide.counts
