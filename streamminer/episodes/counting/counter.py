"""The counter, for a stream or for arrays. It chooses how to count, and changes its mind when new types come."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from streamminer.episodes.counting.distinct_windows import NOVEL_SHARE, DistinctWindows
from streamminer.episodes.counting.growth import Guide, mine_piece
from streamminer.episodes.counting.parts import (
    Bounds,
    Chain,
    CountedPart,
    KeptPieces,
    Part,
    mine_part,
    shared_out,
    tally_parts,
)
from streamminer.episodes.counting.pieces import NO_EVENTS, Events, PieceCutter, RunPiece
from streamminer.episodes.counting.rows import MAX_EPISODES, TOP_POOL, Counts, Goal, longest, padded
from streamminer.episodes.counting.table import CountTable, fits
from streamminer.options import Measure

SEARCHED_AGAIN_EVENTS = 1 << 17
"""Before the end, a spool of up to this many events is searched in full at every look."""

LISTED_IN_FULL = 100_000
"""A table's interval with up to this many episodes lists them all, so that sums of intervals are exact."""

FIRST_TRIAL_SECONDS = 2.0
RUN_TIME_PER_TRIAL_TIME = 10

SMALL_EVENTS = 2048
TABLE_ROWS_PER_WANTED_EPISODE = 8


@dataclass(frozen=True)
class Search:
    """One counter and its thresholds, which are inclusive and both apply.

    `top` matters only when there is no threshold: the result then holds at least the `top` most frequent episodes.
    """

    measure: Measure
    max_length: int
    min_count: int | None = None
    min_frequency: float | None = None
    top: int | None = None

    def goal(self, windows: int) -> Goal:
        """The thresholds as counts, for a span of this many windows."""
        if self.top is not None and self.min_count is None and self.min_frequency is None:
            top = min(self.top, MAX_EPISODES)
            return Goal(pool=max(TOP_POOL, top), top=top)
        least = 1
        if self.min_frequency and windows > 0:
            # The product may round either way; the test that users can repeat is count / windows >= min_frequency.
            near = math.ceil(self.min_frequency * windows)
            least = next((n for n in (near - 1, near) if n / windows >= self.min_frequency), near + 1)
        return Goal(min(max(least, self.min_count or 1), 2**63 - 1))


class EpisodeCounter:
    """Counts the episodes of one stream for one `Search`. Batch boundaries change nothing.

    While every possible episode fits in a table, all of them are counted as the events come, in constant memory.
    Otherwise the events are spooled and searched with pruning. Not safe to call from two threads at once.

    Args:
        context: what came just before the stream, where it is a shard of a longer one.
    """

    def __init__(self, search: Search, context: Events = NO_EVENTS) -> None:
        self.search = search
        self._cutter = PieceCutter(search.measure, search.max_length, context)
        self._distinct = DistinctWindows(search.measure)
        self._table: CountTable | None = CountTable(search.measure, search.max_length)
        self.spool = KeptPieces(search.measure, search.max_length)
        # What the table had counted when it was given up: in all, and in the open interval.
        self._listed: list[Part] = []
        self._listed_in_interval: list[Part] = []
        self._bounds = Bounds.empty(search.max_length)
        self._pieces_closed = self._pieces_bounded = 0
        self._finished = False
        self._pieces_tried, self._next_trial = 0, time.monotonic() + FIRST_TRIAL_SECONDS

    def update(self, times: np.ndarray, types: np.ndarray) -> None:
        """Take events, as int64 times that never decrease and uint16 type ids. The arrays are not kept.

        Raises:
            StreamMinerError: if it is already clear that too many episodes will meet the thresholds.
        """
        for piece in self._cutter.add(times, types):
            self._take(piece)
        if len(self.spool) > self._pieces_tried and time.monotonic() >= self._next_trial:
            self._try_search()

    def finish(self) -> None:
        """End the stream. From here on every count is exact."""
        self._flush(cycle_ended=True)
        self._finished = True

    def close_interval(self, windows: int) -> Counts:
        """The exact counts since the last call, of the occurrences that ended since then. Call it between cycles.

        They include those that meet the thresholds in this many `windows`. A search lists at most about `TOP_POOL`,
        and starts non-overlapped counts afresh.
        """
        self._flush(cycle_ended=True)
        goal = self.search.goal(windows)
        if self._table is not None:
            found = self._table.close_interval().found
            return found if len(found) <= LISTED_IN_FULL else Goal(goal.least, goal.pool or MAX_EPISODES).select(found)
        parts = [*self._listed_in_interval, *self.spool.parts(self._pieces_closed, [])]
        self._listed_in_interval, self._pieces_closed = [], len(self.spool)
        return mine_part(Chain(parts, self.search.max_length), replace(goal, pool=TOP_POOL, top=0))

    def counts(self, windows: int) -> Counts:
        """The episodes that meet the thresholds in the run so far, which has this many `windows`.

        Before `finish`, a search may give bounds, and lists only the most frequent; `floor` says down to where.
        """
        goal, bounded = self.search.goal(windows), self._is_bounded()
        if not self._finished and self._table is None:
            goal = replace(goal, pool=TOP_POOL, top=0)
        if bounded:
            return goal.select(self._current_bounds(goal.least).counts())
        return mine_part(Chain(self.parts(), self.search.max_length), goal)

    def count_of(self, episodes: np.ndarray) -> Counts:
        """The counts of the given rows in the run so far, however small. Exact whenever `counts` is."""
        episodes = padded(episodes, self.search.max_length)
        if self._is_bounded():
            return self._current_bounds(1).count_of(episodes)
        return Counts(episodes, tally_parts(self.parts(), episodes)[0])

    def parts(self) -> list[Part]:
        """The run so far, in order."""
        self._flush(cycle_ended=False)
        pending = self._cutter.pending()
        if (table := self._table_for(pending)) is not None:
            return [table.so_far(pending)]
        return [*self._listed, *self.spool.parts(0, pending)]

    def _try_search(self) -> None:
        """Search the newest part at its share of the threshold, and so fail now if the last search would.

        That share only falls as the run goes on. With a frequency it can rise again, so nothing is certain yet.
        """
        started, goal = time.monotonic(), self.search.goal(0)
        if goal.pool is None and not self.search.min_frequency:
            parts = [*self._listed, *self.spool.parts(0, [])]
            parts[-1].candidates(shared_out(goal, parts)[-1])
        self._pieces_tried = len(self.spool)
        self._next_trial = started + FIRST_TRIAL_SECONDS + RUN_TIME_PER_TRIAL_TIME * (time.monotonic() - started)

    def _is_bounded(self) -> bool:
        """Whether the run so far is too long to search at every look."""
        self._flush(cycle_ended=False)
        self._table_for(self._cutter.pending())
        return not self._finished and self.spool.stored_events > SEARCHED_AGAIN_EVENTS

    def _flush(self, cycle_ended: bool) -> None:
        for piece in self._cutter.cut(cycle_ended):
            self._take(piece)
        self._count(self._distinct.drain())

    def _take(self, piece: RunPiece) -> None:
        self._count(self._distinct.add(piece, NOVEL_SHARE if self._table is None else self._table.novel_share(piece)))

    def _count(self, pieces: Iterable[RunPiece]) -> None:
        for piece in pieces:
            if (table := self._table_for([piece])) is not None:
                table.add(piece)
            else:
                self.spool.append(piece)

    def _table_for(self, pieces: list[RunPiece]) -> CountTable | None:
        """The table, unless it is gone or these pieces bring too many types."""
        if self._table is not None and not all(self._table.admit(piece) for piece in pieces):
            run, interval = self._table.so_far([]), self._table.close_interval()
            self._listed, self._listed_in_interval = _if_any(run), _if_any(interval)
            self._table = None
        return self._table

    def _current_bounds(self, least: int) -> Bounds:
        """The bounds of the run so far. A new stretch admits what reaches its share of `least`."""
        overlaps_matter = self.search.measure.count == "nonoverlap"
        new = [*(() if self._pieces_bounded else self._listed), *self.spool.parts(self._pieces_bounded, [])]
        events = self.spool.events + sum(part.events for part in self._listed)
        for part in new:
            self._bounds = self._bounds.after(part, (least - 1) * part.events // events + 1, overlaps_matter)
        self._pieces_bounded = len(self.spool)
        bounds = self._bounds
        for part in self.spool.parts(len(self.spool), self._cutter.pending()):
            bounds = bounds.after(part, 1, overlaps_matter)
        return bounds


def _if_any(listing: CountedPart) -> list[Part]:
    return [listing] if listing.events else []


def mine_arrays(times: np.ndarray, types: np.ndarray, search: Search, windows: int) -> Counts:
    """The episodes that meet the thresholds in these events, which span this many `windows`."""
    if len(times) <= SMALL_EVENTS:
        piece = RunPiece(np.array(times, np.int64), np.array(types, np.uint16), 0, len(times))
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
    guide, cutter, windows = Guide(episodes, measure), PieceCutter(measure, length), DistinctWindows(measure)
    for piece in cutter.add(times, types):
        for shortened in windows.add(piece):
            guide.add(shortened)
    for piece in (*windows.drain(), *cutter.cut(cycle_ended=True)):
        guide.add(piece)
    return guide.counts
