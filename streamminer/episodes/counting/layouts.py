"""Where a table keeps each episode. Types are numbered from 0 here, and episode 0 is the empty one."""

from __future__ import annotations

import math
from functools import cached_property, lru_cache

import numpy as np

from streamminer.episodes.counting.rows import look_up, padded, sorted_rows
from streamminer.episodes.counting.simd import VECTOR_SIZE


class SerialLayout:
    """Episode `i` with type `z` in front is episode `i * types + z + 1`, so nothing needs to be stored.

    Attributes:
        rows: how many episodes can grow. A kernel gives each a row of `width` cells.
        firsts: the first episode of each length, and then `size`.
    """

    def __init__(self, types: int, max_length: int) -> None:
        self.types, self.max_length, self.width = types, max_length, max(-(-types // VECTOR_SIZE), 1) * VECTOR_SIZE
        self.firsts = [sum(map(self._of_length, range(length))) for length in range(max_length + 2)]
        self.rows, self.size = self.firsts[-2:]

    def _of_length(self, length: int) -> int:
        return self.types**length

    @cached_property
    def longer(self) -> np.ndarray:
        """The episode of each cell that is a row too."""
        rows = np.arange(max(self.firsts[-3], 1))[:, None]
        return (rows * self.types + np.arange(self.width) + 1).astype(np.int32).ravel()

    def episodes(self, numbers: np.ndarray) -> np.ndarray:
        episodes = np.empty((len(numbers), self.max_length), np.int32)
        numbers = numbers.astype(np.int32)
        for position in range(self.max_length):
            rest = np.maximum(numbers - 1, 0) // max(self.types, 1)
            episodes[:, position], numbers = numbers - 1 - rest * self.types, rest
        return episodes

    def numbers(self, episodes: np.ndarray) -> np.ndarray:
        return (episodes + 1).astype(np.int64) @ self.types ** np.arange(self.max_length)

    def products(self, factors: np.ndarray) -> np.ndarray:
        """For each episode, the product of its types' factors."""
        products = np.ones(self.size, np.float32)
        for length in range(self.max_length):
            shorter = products[self.firsts[length] : self.firsts[length + 1]]
            np.outer(shorter, factors.astype(np.float32), self._level(products, length + 1).reshape(-1, self.types))
        return products

    def put(self, values: np.ndarray, narrow: SerialLayout, places: np.ndarray, wide: np.ndarray) -> np.ndarray:
        """Put the `values` of a layout whose types are these `places` of this one into `wide`, and give that."""
        in_order = (places == np.arange(len(places))).all()
        for length in range(1, self.max_length + 1):
            cells = (slice(len(places)),) * length if in_order else np.ix_(*[places] * length)
            self._level(wide, length)[cells] = narrow._level(values, length)
        return wide

    def _level(self, values: np.ndarray, length: int) -> np.ndarray:
        return values[self.firsts[length] : self.firsts[length + 1]].reshape((self.types,) * length)


class ParallelLayout(SerialLayout):
    """Episodes are listed, each with its types sorted. Several cells stand for one, and spare cells for episode 0."""

    def _of_length(self, length: int) -> int:
        return math.comb(self.types + length - 1, length) if length else 1

    @cached_property
    def _every(self) -> np.ndarray:
        levels, kinds = [np.empty((1, 0), np.int32)], np.arange(self.types, dtype=np.int32)
        for length in range(self.max_length):
            level = np.column_stack([np.repeat(levels[-1], self.types, axis=0), np.tile(kinds, len(levels[-1]))])
            levels.append(level[level[:, -1] >= level[:, -2]] if length else level)
        return np.concatenate([padded(level, self.max_length) for level in levels])

    @cached_property
    def longer(self) -> np.ndarray:
        longer, grown = np.zeros((self.rows, self.width), np.int32), np.repeat(self._every[: self.rows], self.types, 0)
        grown[:, -1] = np.tile(np.arange(self.types), self.rows)
        numbers = look_up(self._every, np.arange(self.size), sorted_rows(grown), 0)
        longer[:, : self.types] = numbers.reshape(self.rows, self.types)
        return longer.ravel()

    def episodes(self, numbers: np.ndarray) -> np.ndarray:
        return self._every[numbers]

    def numbers(self, episodes: np.ndarray) -> np.ndarray:
        numbers = np.zeros(len(episodes), np.int64)
        for column in episodes.T:
            numbers = np.where(column < 0, numbers, self.longer[numbers * self.width + column])
        return numbers

    def products(self, factors: np.ndarray) -> np.ndarray:
        return np.append(factors, 1)[self._every].prod(axis=1).astype(np.float32)

    def put(self, values: np.ndarray, narrow: SerialLayout, places: np.ndarray, wide: np.ndarray) -> np.ndarray:
        wide[self.numbers(np.append(places, -1)[narrow.episodes(np.arange(narrow.size))])] = values
        return wide


@lru_cache(maxsize=8)
def layout_of(types: int, kind: str, max_length: int) -> SerialLayout:
    return (SerialLayout if kind == "serial" else ParallelLayout)(types, max_length)
