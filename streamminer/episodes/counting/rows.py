"""Sorting and matching episodes held as rows of type ids, padded with -1."""

import numpy as np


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
