"""What to look for, and what was found."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from streamminer.episodes.counting.rows import row_keys
from streamminer.errors import StreamMinerError, UsageError
from streamminer.options import Measure

MAX_LENGTH = 64
MAX_EPISODES = 1_000_000
TOP_POOL = 30_000
"""With `top` and no threshold, about this many episodes are kept, so that they can be ranked another way."""


@dataclass(frozen=True)
class Counts:
    """Episodes and their counts.

    Attributes:
        episodes: int32[n, max_length] of type ids, padded with -1. Parallel episodes are sorted by id.
        counts: int64[n]; lower bounds when there is an `upper`.
        upper: int64[n], or None when every count is exact.
        floor: in the result of a search, every episode that is not listed counts less than this.
    """

    episodes: np.ndarray
    counts: np.ndarray
    upper: np.ndarray | None = None
    floor: int = 1

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: slice | np.ndarray) -> Counts:
        upper = None if self.upper is None else self.upper[rows]
        return Counts(self.episodes[rows], self.counts[rows], upper, self.floor)


@dataclass(frozen=True)
class Goal:
    """The episodes that count at least `least`; with a `pool`, only about that many of the most frequent.

    Episodes that tie at the end of the pool are left out together. If they are needed to reach `top`, the shorter
    ones and those with lower ids fill the pool. So the result does not depend on the order of the search.
    """

    least: int = 1
    pool: int | None = None
    top: int = 0

    def threshold(self, counts: np.ndarray) -> int:
        """The least count wanted, given the counts known so far. More counts can only raise it."""
        if self.pool is None or len(counts) <= self.pool:
            return self.least
        falling = -np.partition(-counts, [max(self.top - 1, 0), self.pool])
        past_ties = int(falling[self.pool]) + 1
        return max(self.least, min(past_ties, int(falling[self.top - 1])) if self.top else past_ties)

    def select(self, found: Counts) -> Counts:
        """The wanted rows of `found`. A bounded row stays if its upper bound is enough."""
        threshold = self.threshold(found.counts)
        wanted = np.flatnonzero((found.counts if found.upper is None else found.upper) >= threshold)
        if self.pool is not None and self.top and len(wanted) > self.pool:
            order = np.lexsort((row_keys(found.episodes[wanted]), -found.counts[wanted]))
            wanted, threshold = np.sort(wanted[order[: self.pool]]), threshold + 1
        if len(wanted) > MAX_EPISODES:
            raise explosion()
        return replace(found[wanted], floor=max(found.floor, threshold))


def explosion() -> StreamMinerError:
    return StreamMinerError(
        f"the search would list over {MAX_EPISODES:,} episodes: raise --min-count or --min-frequency, "
        "lower --max-length or --window, or give --top with no threshold"
    )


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

    def __post_init__(self) -> None:
        if not 1 <= self.max_length <= MAX_LENGTH:
            raise UsageError(f"--max-length must be from 1 to {MAX_LENGTH}, not {self.max_length}")
        if self.min_count is not None and self.min_count < 0:
            raise UsageError(f"--min-count must not be negative, but is {self.min_count}")
        if self.min_frequency is not None and not 0 <= self.min_frequency <= 1:
            raise UsageError(f"--min-frequency must be from 0 to 1, not {self.min_frequency}")
        if self.top is not None and self.top < 1:
            raise UsageError(f"--top must be at least 1, not {self.top}")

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
