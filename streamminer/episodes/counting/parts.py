"""Exact mining of a run that is held in parts, each of which can be counted again.

An episode that is frequent in the whole reaches its share of the threshold in some part (Savasere, Omiecinski and
Navathe, 1995). So one pass collects candidates and a second counts them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from streamminer.episodes.counting.chance import Chance
from streamminer.episodes.counting.growth import Guide, every_episode, mine_piece
from streamminer.episodes.counting.pieces import NEVER, RunPiece, join
from streamminer.episodes.counting.rows import MAX_EPISODES, Counts, Goal, TooManyEpisodes, distinct, look_up, padded
from streamminer.events.spool import Spool, Spooled
from streamminer.options import Measure

MAX_CANDIDATES = 4 * MAX_EPISODES
LEAST_SECOND_POOL = 250_000

Candidates = tuple[np.ndarray, int]
"""Episodes, and a count that no other episode reaches."""

Tally = tuple[np.ndarray, np.ndarray]
"""For each of some episodes: its count, and the cycle at which its last non-overlapped occurrence ended."""

MEMORY_EVENTS = 1 << 21
"""This many events are kept in memory, and about as many are searched at a time."""

ADMITTED_PER_STRETCH = 10_000
TRACKED = 50_000


class Part(Protocol):
    """One stretch of a run."""

    @property
    def events(self) -> int: ...

    def found(self, goal: Goal) -> Counts | None:
        """The episodes that meet `goal` and their counts, if one look can give both."""

    def candidates(self, goal: Goal) -> Candidates:
        """At least the episodes that meet `goal` in this stretch."""

    def tally(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        """The counts in this stretch, given the `ends` before it."""

    def unlikely(self, chance: Chance) -> list[np.ndarray]:
        """The episodes whose winepi counts pass the test of `chance`, in arrays of any width."""


@dataclass(frozen=True)
class CountedPart:
    """A stretch whose counts are all known, in the order of `row_keys`. `ends` go with non-overlapped counts."""

    listing: Counts
    ends: np.ndarray | None
    events: int

    def found(self, goal: Goal) -> Counts:
        return goal.select(self.listing)

    def candidates(self, goal: Goal) -> Candidates:
        threshold = goal.threshold(self.listing.counts)
        return self.listing.episodes[self.listing.counts >= threshold], threshold

    def tally(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        if self.ends is not None:
            ends = np.maximum(ends, look_up(self.listing.episodes, self.ends, episodes, NEVER))
        return look_up(self.listing.episodes, self.listing.counts, episodes, 0), ends

    def unlikely(self, chance: Chance) -> list[np.ndarray]:
        raise NotImplementedError("only non-overlapped counts are held so")


@dataclass(frozen=True)
class StoredPart:
    """A stretch whose events fit in memory once loaded. Without their repeats, they are `size`."""

    load: Callable[[], RunPiece]
    events: int
    size: int
    measure: Measure
    max_length: int

    def found(self, goal: Goal) -> Counts | None:
        return None if (piece := self.load()).lead else mine_piece(piece, self.measure, self.max_length, goal)

    def candidates(self, goal: Goal) -> Candidates:
        found = mine_piece(self.load().with_context_counted(), self.measure, self.max_length, goal)
        return found.episodes, found.floor

    def tally(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        guide = Guide(episodes, self.measure, ends)
        guide.add(self.load())
        return guide.counts, guide.ends

    def unlikely(self, chance: Chance) -> list[np.ndarray]:
        piece, length = self.load().with_context_counted(), min(self.max_length, chance.searched)
        return chance.among(every_episode(piece, self.measure, length, max((self.measure.window or 0) // 2, 1)))


def tally_parts(parts: Sequence[Part], episodes: np.ndarray, ends: np.ndarray | None = None) -> Tally:
    """The counts of `episodes` in consecutive parts."""
    total, ends = np.zeros(len(episodes), np.int64), np.full(len(episodes), NEVER) if ends is None else ends
    for part in parts if len(episodes) else ():
        counts, ends = part.tally(episodes, ends)
        total += counts
    return total, ends


def shared_out(goal: Goal, parts: Sequence[Part]) -> list[Goal]:
    """A goal for each part, such that an episode that misses them all misses `goal.least` in the whole."""
    # A listing can afford any threshold, and a short stretch after it cannot afford a low one.
    searched = sum(part.events for part in parts if not hasattr(part, "ends"))
    sizes = [min(part.events, searched or part.events) + 1 for part in parts]
    return [replace(goal, least=(goal.least - 1) * size // sum(sizes) + 1) for size in sizes]


def united(found: Iterable[Candidates], goal: Goal, max_length: int) -> Candidates:
    """The candidates of several parts as those of the whole."""
    episodes, missed = np.empty((0, max_length), np.int32), 0
    for more, threshold in found:
        episodes = distinct(np.concatenate([episodes, more]))[0]
        missed += threshold - 1
        if len(episodes) > MAX_CANDIDATES and goal.pool is None:
            raise TooManyEpisodes
    return episodes, missed + 1


@dataclass(frozen=True)
class Chain:
    """Consecutive parts as one or, if they are `apart`, the sum of several sequences."""

    parts: Sequence[Part]
    max_length: int
    apart: bool = False

    def found(self, goal: Goal) -> None:
        return None

    @property
    def events(self) -> int:
        return sum(part.events for part in self.parts)

    def candidates(self, goal: Goal) -> Candidates:
        goals = shared_out(goal, self.parts)
        return united(
            (part.candidates(own) for part, own in zip(self.parts, goals, strict=True)), goal, self.max_length
        )

    def tally(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        if self.apart:
            return sum((part.tally(episodes, ends)[0] for part in self.parts), np.zeros(len(episodes), np.int64)), ends
        return tally_parts(self.parts, episodes, ends)

    def unlikely(self, chance: Chance) -> list[np.ndarray]:
        found = np.empty((0, self.max_length), np.int32)
        for part in self.parts:
            more = (padded(own, self.max_length) for own in part.unlikely(chance.within(part.events)))
            found = distinct(np.concatenate([found, *more]))[0]
        return [found]


def chained(parts: Sequence[Part], max_length: int, apart: bool = False) -> Part:
    return parts[0] if len(parts) == 1 else Chain(parts, max_length, apart)


def mine_part(part: Part, goal: Goal) -> Counts:
    """The episodes that meet `goal`, with exact counts. With a pool, `floor` says down to which count."""
    if (found := part.found(goal)) is not None:
        return found
    if goal.pool is None or not goal.top:
        found = _counted(part, goal)
    else:
        # The parts' own pools may miss some of the whole's, but they show how frequent those are at least.
        found = _counted(part, replace(goal, pool=2 * goal.pool))
        if (least := goal.threshold(found.counts)) < found.floor:
            found = _counted(part, Goal(least, max(8 * goal.pool, LEAST_SECOND_POOL), goal.top))
    return goal.select(found)


def _counted(part: Part, goal: Goal) -> Counts:
    episodes, complete_from = part.candidates(goal)
    return Counts(episodes, tally_parts([part], episodes)[0], floor=complete_from)


@dataclass(frozen=True, slots=True)
class _Filed:
    page: Spooled
    lead: int
    events: int

    def __len__(self) -> int:
        return len(self.page)


class KeptPieces:
    """The pieces of a run, kept for a second look: the first ones in memory, the rest in a temporary file."""

    def __init__(self, measure: Measure, max_length: int) -> None:
        self._measure, self._max_length = measure, max_length
        self._entries: list[RunPiece | _Filed] = []
        self._spool = Spool()
        self.events = self.stored_events = 0

    def __len__(self) -> int:
        return len(self._entries)

    def append(self, piece: RunPiece, sharers: int = 1) -> None:
        self.events += piece.events
        self.stored_events += len(piece)
        if self.stored_events > MEMORY_EVENTS // sharers:
            self._entries.append(self._write(piece))
        else:  # copied, since a short piece may be a view of a long buffer
            self._entries.append(
                RunPiece(piece.times.copy(), piece.types.copy(), piece.lead, piece.events, piece.repeats)
            )

    def pieces(self) -> list[RunPiece]:
        return [self._piece(entry) for entry in self._entries]

    def parts(self, first: int, pending: list[RunPiece]) -> list[StoredPart]:
        """The pieces from number `first` on and then `pending`, in groups of about equal size that fit in memory."""
        entries = [*self._entries[first:], *pending]
        sizes = np.cumsum([len(entry) for entry in entries])
        total = int(sizes[-1]) if entries else 0
        groups: dict[int, list[RunPiece | _Filed]] = {}
        for entry, size in zip(entries, sizes.tolist(), strict=True):
            groups.setdefault((size - 1) * -(-total // MEMORY_EVENTS) // total, []).append(entry)
        return [
            StoredPart(
                partial(self._load, group),
                sum(entry.events for entry in group),
                sum(map(len, group)),
                self._measure,
                self._max_length,
            )
            for group in groups.values()
        ]

    def _load(self, entries: list[RunPiece | _Filed]) -> RunPiece:
        return join([self._piece(entry) for entry in entries], self._measure)

    def _write(self, piece: RunPiece) -> _Filed:
        columns = {"times": piece.times, "types": piece.types, "repeats": piece.repeats}
        page = self._spool.write({name: own for name, own in columns.items() if own is not None})
        return _Filed(page, piece.lead, piece.events)

    def _piece(self, entry: RunPiece | _Filed) -> RunPiece:
        if isinstance(entry, RunPiece):
            return entry
        return RunPiece(lead=entry.lead, events=entry.events, **self._spool.read(entry.page))


@dataclass(frozen=True)
class Bounds:
    """Tracked episodes with their lower and upper bounds, and `others`, which no other episode's count exceeds.

    They serve a live run that is too long to search again at every look. Each new part is searched once. Whatever was
    ever frequent in one keeps being counted, and what an episode may have gained before it was admitted is the gap
    between its bounds (as in Manku and Motwani's lossy counting).

    For non-overlapped counts, `ends` says where each episode's last counted occurrence ended.
    """

    episodes: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    ends: np.ndarray
    others: int = 0

    @staticmethod
    def empty(max_length: int) -> Bounds:
        return Bounds(np.empty((0, max_length), np.int32), *(np.empty(0, np.int64),) * 3)

    def after(self, part: Part, least: int, overlaps_matter: bool) -> Bounds:
        """The bounds once `part` is added, in which episodes that count `least` are admitted."""
        admitted, complete_from = part.candidates(Goal(least, pool=ADMITTED_PER_STRETCH))
        episodes = distinct(np.concatenate([self.episodes, admitted]))[0]
        places = look_up(self.episodes, np.arange(len(self.episodes)), episodes, -1)
        # The first occurrence of a late non-overlapped episode may overlap one that went uncounted.
        doubt = int(overlaps_matter and self.others > 0)
        gains, ends = part.tally(episodes, np.append(self.ends, NEVER)[places])
        lower = np.append(self.lower, -doubt)[places] + gains
        upper = np.append(self.upper, self.others)[places] + gains
        cut = Goal(pool=TRACKED).threshold(upper)
        kept = upper >= cut
        others = max(self.others + complete_from - 1, cut - 1)
        return Bounds(episodes[kept], lower[kept], upper[kept], ends[kept], others)

    def counts(self) -> Counts:
        return replace(_bounded(self.episodes, self.lower, self.upper), floor=self.others + 1)

    def count_of(self, episodes: np.ndarray) -> Counts:
        lower = look_up(self.episodes, self.lower, episodes, 0)
        return _bounded(episodes, lower, look_up(self.episodes, self.upper, episodes, self.others))


def _bounded(episodes: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Counts:
    lower = np.maximum(lower, 0)
    return Counts(episodes, lower, None if np.array_equal(lower, upper) else upper)
