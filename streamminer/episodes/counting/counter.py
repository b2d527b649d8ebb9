"""The counter, for a stream or for arrays."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamminer.episodes.counting.chance import Chance
from streamminer.episodes.counting.distinct_windows import DistinctWindows
from streamminer.episodes.counting.growth import Clock, Guide, mine_piece
from streamminer.episodes.counting.parts import Part, chained, mine_part, tally_parts
from streamminer.episodes.counting.pieces import NO_EVENTS, Events, PieceCutter, RunPiece
from streamminer.episodes.counting.recounting import Recounted
from streamminer.episodes.counting.rows import (
    MAX_EPISODES,
    TOP_POOL,
    Counts,
    Goal,
    TooManyEpisodes,
    distinct,
    longest,
    padded,
)
from streamminer.episodes.counting.table import SMALL_CELLS, TablePart, fits, summed
from streamminer.episodes.counting.track import Room, Track
from streamminer.events import Batch
from streamminer.options import Measure

LISTED_IN_FULL = 100_000
"""A table's interval with up to this many episodes lists them all, so that sums of intervals are exact."""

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

    def goal(self, windows: int, pool: int | None = None) -> Goal:
        """The thresholds as counts, for a span of this many windows."""
        if self.top is not None and self.min_count is None and self.min_frequency is None:
            top = min(self.top, MAX_EPISODES)
            return Goal(pool=max(pool or TOP_POOL, top), top=top)
        least = 1
        if self.min_frequency and windows > 0:
            # The product may round either way; the test that users can repeat is count / windows >= min_frequency.
            near = math.ceil(self.min_frequency * windows)
            least = next((n for n in (near - 1, near) if n / windows >= self.min_frequency), near + 1)
        return Goal(min(max(least, self.min_count or 1), 2**63 - 1))


class Counter:
    """Answers for a run that is known in parts."""

    def __init__(self, search: Search, run: Part | None = None, room: Room | None = None) -> None:
        self.search, self.room, self._whole = search, room or Room(), run or chained([], search.max_length)

    def counts(self, windows: int) -> Counts:
        """The episodes that meet the thresholds in this many `windows`, or the most frequent if those are too many."""
        run, goal = self.run(), self._goal(windows)
        try:
            return mine_part(run, goal)
        except TooManyEpisodes:
            top = min(self.search.top or 1, MAX_EPISODES)
            return mine_part(run, Goal(goal.least, max(TOP_POOL, top), top))

    def count_of(self, episodes: np.ndarray) -> Counts:
        """The counts of the given rows, however small. Exact whenever `counts` is."""
        episodes = padded(episodes, self.search.max_length)
        return Counts(episodes, tally_parts([self.run()], episodes)[0])

    def unlikely(self, chance: Chance) -> np.ndarray:
        """The episodes that pass the test of `chance` in some part of the run."""
        found = (padded(own, self.search.max_length) for own in self.run().unlikely(chance))
        return distinct(np.concatenate([np.empty((0, self.search.max_length), np.int32), *found]))[0]

    def run(self) -> Part:
        return self._whole

    def support(self, episodes: np.ndarray) -> np.ndarray | None:
        """How many sequences hold each episode, if there are several and that is known."""
        return None

    def is_bounded(self) -> bool:
        """Whether the run goes on, and is too long to search at every look."""
        return False

    @property
    def searches(self) -> bool:
        """Whether some counts are known only by searching."""
        return True

    def _goal(self, windows: int) -> Goal:
        return self.search.goal(windows, self.room.per_result(TOP_POOL))


class EpisodeCounter(Counter):
    """Counts the episodes of a few sequences for one `Search`, and sums them. Batch boundaries change nothing.

    Not safe to call from two threads at once.

    Args:
        context: what came just before sequence 0, where it is a shard of a longer one.
    """

    def __init__(self, search: Search, context: Events = NO_EVENTS, room: Room | None = None) -> None:
        super().__init__(search, room=room)
        self._context, self._tracks, self._finished = context, dict[int, Track](), False
        self._sum: tuple[Part, Part | None] | None = None

    def track(self, sequence: int = 0) -> Track:
        """For adding to."""
        self._sum = None
        if sequence not in self._tracks:
            context = NO_EVENTS if sequence else self._context
            self._tracks[sequence] = Track(self.search.measure, self.search.max_length, context, self.room)
        return self._tracks[sequence]

    def update(self, times: np.ndarray, types: np.ndarray, sequence: int = 0) -> None:
        """Take events, as int64 times that never decrease and uint16 type ids. The arrays are not kept."""
        self.track(sequence).update(times, types)

    def finish(self) -> None:
        """End the stream. From here on every count is exact."""
        for track in self._tracks.values():
            track.flush(cycle_ended=True)
        self._finished, self._sum = True, None

    def close_interval(self, windows: int) -> Counts:
        """The exact counts since the last call, of the occurrences that ended since then. Call it between cycles.

        They include those that meet the thresholds in this many `windows`. A search lists at most about `TOP_POOL`,
        and starts non-overlapped counts afresh.
        """
        self._sum = None
        goal, parts = self._goal(windows), [track.close_interval() for track in self._tracks.values()]
        tables = [part for own in parts for part in own if isinstance(part, TablePart)]
        if self.searches:
            goal = replace(goal, pool=self.room.per_result(TOP_POOL), top=0)
        elif max((np.count_nonzero(own.counts) for own in tables), default=0) <= self.room.per_result(LISTED_IN_FULL):
            goal = Goal(pool=MAX_EPISODES)
        return mine_part(self._summed(parts)[0], replace(goal, pool=goal.pool or MAX_EPISODES))

    def counts(self, windows: int) -> Counts:
        """Before `finish`, a search may give bounds, and lists only the most frequent; `floor` says down to where."""
        bounded = self.is_bounded()
        if self._finished or not self.searches:
            return super().counts(windows)
        goal = replace(self._goal(windows), pool=self.room.per_result(TOP_POOL), top=0)
        if not bounded:
            return mine_part(self.run(), goal)
        share = replace(goal, least=(goal.least - 1) // len(self._tracks) + 1)
        found = [
            track.bounds(share.least).counts()
            if track.is_long()
            else mine_part(self._summed([track.parts()])[0], share)
            for track in self._tracks.values()
        ]
        if len(found) == 1:
            return goal.select(found[0])
        summed = self.count_of(distinct(np.concatenate([own.episodes for own in found]))[0])
        return goal.select(replace(summed, floor=sum(own.floor - 1 for own in found) + 1))

    def count_of(self, episodes: np.ndarray) -> Counts:
        if not self.is_bounded():
            return super().count_of(episodes)
        episodes = padded(episodes, self.search.max_length)
        lower, upper = np.zeros((2, len(episodes)), np.int64)
        for track in self._tracks.values():
            if track.is_long():
                own = track.bounds(1).count_of(episodes)
            else:
                own = Counts(episodes, tally_parts(track.parts(), episodes)[0])
            lower, upper = lower + own.counts, upper + (own.counts if own.upper is None else own.upper)
        return Counts(episodes, lower, None if np.array_equal(lower, upper) else upper)

    def support(self, episodes: np.ndarray) -> np.ndarray | None:
        if len(self._tracks) < 2 or self.is_bounded():
            return None
        if self.run() and self._sum and self._sum[1]:
            return tally_parts([self._sum[1]], episodes)[0]
        return np.asarray(sum(tally_parts(track.parts(), episodes)[0] > 0 for track in self._tracks.values()))

    def run(self) -> Part:
        self._sum = self._sum or self._summed([track.parts() for track in self._tracks.values()])
        return self._sum[0]

    @property
    def searches(self) -> bool:
        return any(track.table is None for track in self._tracks.values())

    def is_bounded(self) -> bool:
        return sum(track.is_long() for track in self._tracks.values()) > 0 and not self._finished

    def _summed(self, parts: Sequence[Sequence[Part]]) -> tuple[Part, Part | None]:
        """Each sequence's parts as one. If they all fit one table, a second one has the support."""
        measure, length = self.search.measure, self.search.max_length
        tables = [[part for part in own if isinstance(part, TablePart | Recounted)] for own in parts]
        if sum(map(len, tables)) == sum(map(len, parts)) > 1:
            types = np.unique(np.concatenate([part.types for own in tables for part in own])).astype(np.int32)
            if fits(len(types), measure, length):
                made = ((part.table() if isinstance(part, Recounted) else part for part in own) for own in tables)
                return summed(measure, length, types, made)
        return chained([chained(own, length) for own in parts], length, apart=True), None


def mine_arrays(times: np.ndarray, types: np.ndarray, search: Search, windows: int) -> Counts:
    """The episodes that meet the thresholds in these events, which span this many `windows`."""
    if len(times) <= SMALL_EVENTS:
        piece = RunPiece(np.array(times, np.int64), np.array(types, np.uint16), 0, len(times))
        return mine_piece(piece, search.measure, search.max_length, search.goal(windows))
    counter = EpisodeCounter(search)
    counter.update(times, types)
    counter.finish()
    return mine_part(counter.run(), search.goal(windows))


def count_support(batches: Iterable[Batch], measure: Measure, episodes: np.ndarray, clock: Clock) -> np.ndarray:
    """How many sequences hold each episode, where they lie end to end and `clock` gives the one at each time.

    That is the number of occurrences that do not overlap on a clock that ticks once for each sequence.
    """
    measure = replace(measure, count="nonoverlap")
    guide, cutter = Guide(episodes, measure, clock=clock), PieceCutter(measure, max(longest(episodes), 1))
    for batch in batches if len(episodes) else ():
        for piece in cutter.add(batch.times, batch.types):
            guide.add(piece)
    for piece in cutter.cut(cycle_ended=True):
        guide.add(piece)
    return guide.counts


def count_episodes(times: np.ndarray, types: np.ndarray, measure: Measure, episodes: np.ndarray) -> np.ndarray:
    """The exact count, as int64, of each row of `episodes`: type ids padded with -1, sorted if parallel."""
    length = longest(episodes)
    if not length:
        return np.zeros(len(episodes), np.int64)
    used = np.bincount(episodes[episodes >= 0], minlength=1 << 16) > 0
    if measure.max_gap == "adjacent":
        used[types] = True
    if not (kept := used.take(types)).all():
        times, types = times[kept], types[kept]
    type_count = int(np.count_nonzero(used))
    many = type_count ** (length - 1) <= TABLE_ROWS_PER_WANTED_EPISODE * len(episodes)
    if many and fits(type_count, measure, length, SMALL_CELLS):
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
