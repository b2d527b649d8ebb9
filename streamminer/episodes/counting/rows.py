"""Episodes as rows of type ids, padded with -1: their counts, and how to select, sort and match them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from streamminer.errors import StreamMinerError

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
        if self.pool is None and len(wanted) > MAX_EPISODES:
            raise TooManyEpisodes
        return replace(found[wanted], floor=max(found.floor, threshold))


class TooManyEpisodes(StreamMinerError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            f"the search would list over {MAX_EPISODES:,} episodes: raise `min_count` or `min_frequency`, "
            "lower `max_length` or `window`, or give `top` with no threshold"
        )


def row_keys(episodes: np.ndarray) -> np.ndarray:
    """One int64 per row, equal for equal rows, and ordered by length and then by ids. Valid within one call."""
    radix = int(episodes.max(initial=0)) + 2
    keys = np.count_nonzero(episodes >= 0, axis=1).astype(np.int64)
    bound = episodes.shape[1] + 1
    for column in episodes.T:
        if bound * radix >= 2**63:
            keys, bound = np.unique(keys, return_inverse=True)[1], len(keys)
        keys = keys * radix + (column + 1)
        bound *= radix
    return keys


def distinct(episodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different rows, in the order of `row_keys`, and the place of each given row among them."""
    _, first, places = np.unique(row_keys(episodes), return_index=True, return_inverse=True)
    return episodes[first], places


def look_up(known: np.ndarray, values: np.ndarray, episodes: np.ndarray, default: int) -> np.ndarray:
    """The value of each of `episodes`, where row i of `known` has `values[i]` and any other has `default`."""
    rows, places = distinct(np.concatenate([known, episodes]))
    spread = np.full(len(rows), default, np.int64)
    spread[places[: len(known)]] = values
    return spread[places[len(known) :]]


def longest(episodes: np.ndarray) -> int:
    """The length of the longest episode; 0 if there is none."""
    return int(np.count_nonzero((episodes >= 0).any(axis=0)))


def padded(episodes: np.ndarray, width: int) -> np.ndarray:
    """The same episodes as rows of `width` columns, which must hold the longest."""
    rows = np.full((len(episodes), width), -1, np.int32)
    rows[:, : episodes.shape[1]] = episodes[:, :width]
    return rows


def sorted_rows(episodes: np.ndarray) -> np.ndarray:
    """Each row sorted by id, with its padding last."""
    return np.sort(episodes.astype(np.int32).view(np.uint32), axis=1).view(np.int32)


def reversed_rows(episodes: np.ndarray) -> np.ndarray:
    """Each row backwards, with its padding last."""
    columns = np.count_nonzero(episodes >= 0, axis=1)[:, None] - 1 - np.arange(episodes.shape[1])
    return np.take_along_axis(episodes, columns, axis=1)  # negative columns wrap round to the padding
