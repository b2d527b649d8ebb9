"""Exact mining of a run that is held in parts, each of which can be counted again.

An episode that is frequent in the whole reaches its share of the threshold in some part (Savasere, Omiecinski and
Navathe, 1995). So one pass collects candidates and a second counts them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from streamminer.episodes.counting.growth import Guide, mine_piece
from streamminer.episodes.counting.pieces import NEVER, Piece
from streamminer.episodes.counting.rows import distinct, look_up
from streamminer.episodes.counting.search import MAX_EPISODES, Counts, Goal, explosion
from streamminer.options import Measure

MAX_CANDIDATES = 4 * MAX_EPISODES
LEAST_SECOND_POOL = 250_000

Candidates = tuple[np.ndarray, int]
"""Episodes, and a count that no other episode reaches."""

Tally = tuple[np.ndarray, np.ndarray]
"""For each of some episodes: its count, and the cycle at which its last non-overlapped occurrence ended."""


class Part(Protocol):
    """One stretch of a run."""

    @property
    def events(self) -> int: ...

    def candidates(self, goal: Goal) -> Candidates:
        """At least the episodes that meet `goal` in this stretch."""

    def tally(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        """The counts in this stretch, given the `ends` before it."""


@dataclass(frozen=True)
class Listing:
    """A stretch whose counts are all known, in the order of `row_keys`. `ends` go with non-overlapped counts."""

    found: Counts
    ends: np.ndarray | None
    events: int

    def candidates(self, goal: Goal) -> Candidates:
        threshold = goal.threshold(self.found.counts)
        return self.found.episodes[self.found.counts >= threshold], threshold

    def tally(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        if self.ends is not None:
            ends = np.maximum(ends, look_up(self.found.episodes, self.ends, episodes, NEVER))
        return look_up(self.found.episodes, self.found.counts, episodes, 0), ends


@dataclass(frozen=True)
class Stored:
    """A stretch whose events fit in memory once loaded."""

    load: Callable[[], Piece]
    events: int
    measure: Measure
    max_length: int

    def candidates(self, goal: Goal) -> Candidates:
        found = mine_piece(self.load().with_context_counted(), self.measure, self.max_length, goal)
        return found.episodes, found.floor

    def tally(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        guide = Guide(episodes, self.measure, ends)
        guide.add(self.load())
        return guide.counts, guide.ends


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
    searched = sum(part.events for part in parts if not isinstance(part, Listing))
    sizes = [min(part.events, searched or part.events) + 1 for part in parts]
    return [replace(goal, least=(goal.least - 1) * size // sum(sizes) + 1) for size in sizes]


def united(found: Iterable[Candidates], goal: Goal, max_length: int) -> Candidates:
    """The candidates of several parts as those of the whole."""
    episodes, missed = np.empty((0, max_length), np.int32), 0
    for more, threshold in found:
        episodes = distinct(np.concatenate([episodes, more]))[0]
        missed += threshold - 1
        if len(episodes) > MAX_CANDIDATES and goal.pool is None:
            raise explosion()
    return episodes, missed + 1


@dataclass(frozen=True)
class Chain:
    """Consecutive parts as one."""

    parts: Sequence[Part]
    max_length: int

    @property
    def events(self) -> int:
        return sum(part.events for part in self.parts)

    def candidates(self, goal: Goal) -> Candidates:
        goals = shared_out(goal, self.parts)
        return united(
            (part.candidates(own) for part, own in zip(self.parts, goals, strict=True)), goal, self.max_length
        )

    def tally(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        return tally_parts(self.parts, episodes, ends)


def mine_part(part: Part, goal: Goal) -> Counts:
    """The episodes that meet `goal`, with exact counts. With a pool, `floor` says down to which count."""
    if isinstance(part, Chain) and len(part.parts) == 1:
        part = part.parts[0]
    if isinstance(part, Listing):
        return goal.select(part.found)
    if isinstance(part, Stored) and not (piece := part.load()).lead:
        return mine_piece(piece, part.measure, part.max_length, goal)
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
