"""Counted episodes as arrays, with fast look-up of their subepisodes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product

import numpy as np

from streamminer.episodes.counting import Counts
from streamminer.events.together import members_of, step_name
from streamminer.results.episodes import Episode


def row_keys(episodes: np.ndarray, types: int) -> np.ndarray:
    """One sortable value for each row of type numbers, equal only for equal rows."""
    bits, width = types.bit_length(), episodes.shape[1]
    if bits * width < 64:
        return (episodes + 1).astype(np.int64) @ (1 << bits * np.arange(width - 1, -1, -1))
    return np.ascontiguousarray(episodes + 1, ">u2").view(f"S{2 * width}").ravel()


@dataclass(frozen=True)
class EpisodeTable:
    """Distinct episodes of one kind, each with a lower and an upper bound that are equal when its count is exact.

    Attributes:
        episodes: (n, width) type numbers padded with -1; a parallel episode's are sorted.
        floor: an episode that is not here has a count below this.
    """

    names: tuple[str, ...]
    kind: str
    episodes: np.ndarray
    counts: np.ndarray
    upper: np.ndarray
    floor: int = 1

    @staticmethod
    def of(counted: Counts, names: tuple[str, ...], kind: str) -> EpisodeTable:
        upper = counted.counts if counted.upper is None else counted.upper
        return EpisodeTable(names, kind, counted.episodes, counted.counts, upper, counted.floor)

    @staticmethod
    def empty(names: tuple[str, ...], kind: str) -> EpisodeTable:
        return EpisodeTable(names, kind, np.empty((0, 1), np.int32), np.empty(0, np.int64), np.empty(0, np.int64))

    @staticmethod
    def total(tables: Sequence[EpisodeTable]) -> EpisodeTable:
        """The sum of consecutive intervals. Where one lacks an episode, its `floor` bounds what is missing."""
        last = tables[-1]
        episodes = np.concatenate([table.episodes for table in tables])
        _, firsts, rows = np.unique(row_keys(episodes, len(last.names)), return_index=True, return_inverse=True)
        slack = sum(table.floor - 1 for table in tables)
        counts, upper = np.zeros(len(firsts), np.int64), np.full(len(firsts), slack)
        np.add.at(counts, rows, np.concatenate([table.counts for table in tables]))
        np.add.at(upper, rows, np.concatenate([table.upper - (table.floor - 1) for table in tables]))
        return EpisodeTable(last.names, last.kind, episodes[firsts], counts, upper, slack + 1)

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def lengths(self) -> np.ndarray:
        return (self.episodes >= 0).sum(axis=1)

    @cached_property
    def distinct(self) -> np.ndarray:
        """A mask of the rows in which no type repeats."""
        ordered = np.sort(self.episodes, axis=1)
        return ~((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1)

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        keys = row_keys(self.episodes, len(self.names))
        order = np.argsort(keys)
        return keys[order], order

    @cached_property
    def by_name(self) -> np.ndarray:
        """`episodes` with the types of each parallel one in alphabetical order, as they are shown."""
        if self.kind == "serial":
            return self.episodes
        return np.take_along_axis(self.episodes, np.argsort(self.name_ranks[self.episodes], axis=1), axis=1)

    @cached_property
    def name_ranks(self) -> np.ndarray:
        """Each type's place in alphabetical order. The padding, at index -1, comes last."""
        order = sorted(range(len(self.names)), key=self.names.__getitem__)
        return np.argsort([*order, len(order)])

    def find(self, episodes: np.ndarray) -> np.ndarray:
        """The row of each of `episodes`, or -1."""
        keys, order = self._index
        if not len(keys):
            return np.full(len(episodes), -1)
        wanted = row_keys(episodes, len(self.names))
        slots = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where((keys[slots] == wanted) & (episodes.max(axis=1) < len(self.names)), order[slots], -1)

    def named(self, names: Collection[str]) -> np.ndarray:
        """A mask of the types with these names, and of those split from them by PC or hold them in a step."""
        parts = (
            {name, *(own for member in members_of(name) for own in (member, member.partition("@")[0]))}
            for name in self.names
        )
        return np.array([not own.isdisjoint(names) for own in parts], bool)

    def anchored(self, types: np.ndarray, at_end: bool) -> np.ndarray:
        """A mask of the rows that end, or start, with a type in the mask `types`. A parallel one need only hold it."""
        held = np.append(types, False)[self.episodes]
        return held[np.arange(len(self)), (self.lengths - 1) * at_end] if self.kind == "serial" else held.any(axis=1)

    def parts(self, rows: np.ndarray, positions: Sequence[int]) -> np.ndarray:
        """The subepisodes of `rows` that keep only `positions`, counted in the order shown."""
        chosen = self.by_name[rows[:, None], list(positions)]
        parts = np.full((len(rows), self.episodes.shape[1]), -1, np.int32)
        parts[:, : len(positions)] = chosen if self.kind == "serial" else np.sort(chosen, axis=1)
        return parts

    def levels(self, shortest: int = 2) -> Iterator[tuple[int, np.ndarray]]:
        """Each length with its rows, longest first."""
        for length in range(self.episodes.shape[1], shortest - 1, -1):
            if len(rows := np.flatnonzero(self.lengths == length)):
                yield length, rows

    @cached_property
    def members(self) -> list[tuple[int, ...]]:
        """For each type, itself or the types that share a cycle in it."""
        numbers = {name: number for number, name in enumerate(self.names)}
        found = (tuple(numbers.get(own, -1) for own in members_of(name)) for name in self.names)
        return [own if min(own) >= 0 else (number,) for number, own in enumerate(found)]

    @cached_property
    def _narrower(self) -> np.ndarray:
        """(types + 1, members, 2): each step without each of its members, and that member; else -1."""
        numbers, most = {name: number for number, name in enumerate(self.names)}, max(map(len, self.members), default=1)
        narrower = np.full((len(self.names) + 1, most * (most > 1), 2), -1, np.int32)
        for number, members in enumerate(self.members):
            for place, dropped in enumerate(members if len(members) > 1 else ()):
                rest = step_name(self.names[own] for own in members if own != dropped)
                narrower[number, place] = numbers.get(rest, -1), dropped
        return narrower

    def narrowed(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some of `rows`, the same with a type taken from one step, and that type. Wider steps come first."""
        widths = np.count_nonzero(self._narrower[:, :, 0] >= 0, axis=1)
        sizes = widths[self.episodes[rows]].sum(axis=1) if widths.any() else widths[:0]
        for size in np.unique(sizes[sizes > 0])[::-1].tolist():
            own = rows[sizes == size]
            for position, place in product(range(self.episodes.shape[1]), range(self._narrower.shape[1])):
                rest, dropped = self._narrower[self.episodes[own, position], place].T
                episodes = self.episodes[own[rest >= 0]]
                episodes[:, position] = rest[rest >= 0]
                found = self.find(episodes)
                yield own[rest >= 0][found >= 0], found[found >= 0], dropped[rest >= 0][found >= 0]

    def children(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Pairs of rows (episode, the same less one event), the longest episodes first."""
        for length, rows in self.levels(shortest=1):
            yield from (own[:2] for own in self.narrowed(rows))
            for positions in combinations(range(length), length - 1) if length > 1 else ():
                found = self.find(self.parts(rows, positions))
                yield rows[found >= 0], found[found >= 0]

    def rows_of(self, episodes: Sequence[Episode]) -> np.ndarray:
        """The rows of those of `episodes` that are here."""
        rows = self.find(self.numbered(episodes))
        return rows[rows >= 0]

    def including(
        self, episodes: np.ndarray, count_of: Callable[[np.ndarray], Counts] | None, subepisodes: bool
    ) -> EpisodeTable:
        """This table and, after it, those of `episodes` that it lacks, counted if that is possible and else bounded.

        `subepisodes` adds every missing subepisode too: under minepi, one can be rarer than the whole.
        """
        table = self._with_rows(episodes)
        for length in range(self.episodes.shape[1] if subepisodes else 1, 1, -1):
            rows = np.flatnonzero(table.lengths == length)
            table = table._with_rows(
                np.concatenate([table.parts(rows, kept) for kept in combinations(range(length), length - 1)])
            )
        if table is self or count_of is None:
            return table
        added = EpisodeTable.of(count_of(table.episodes[len(self) :]), self.names, self.kind)
        return replace(table, counts=np.append(self.counts, added.counts), upper=np.append(self.upper, added.upper))

    def numbered(self, episodes: Sequence[Episode]) -> np.ndarray:
        """Those of `episodes` whose types are all known, as rows of type numbers."""
        width, numbers = self.episodes.shape[1], {name: number for number, name in enumerate(self.names)}
        known = [
            [numbers[name] for name in episode]
            for episode in episodes
            if 0 < len(episode) <= width and all(name in numbers for name in episode)
        ]
        rows = [(row if self.kind == "serial" else sorted(row)) + [-1] * (width - len(row)) for row in known]
        return np.array(rows, np.int32).reshape(-1, width)

    def _with_rows(self, episodes: np.ndarray) -> EpisodeTable:
        episodes = episodes[self.find(episodes) < 0]
        if not len(episodes):
            return self
        episodes = episodes[np.unique(row_keys(episodes, len(self.names)), return_index=True)[1]]
        counts = np.append(self.counts, np.zeros(len(episodes), np.int64))
        upper = np.append(self.upper, np.full(len(episodes), self.floor - 1))
        return replace(self, episodes=np.concatenate([self.episodes, episodes]), counts=counts, upper=upper)

    def spell(self, rows: np.ndarray) -> list[Episode]:
        """The type names of each of `rows`. Rules repeat their episodes, so equal rows share one tuple."""
        rows, places = np.unique(rows, return_inverse=True)
        names = np.array([*self.names, ""], object)[self.by_name[rows]].tolist()
        spelled = [tuple(row[:length]) for row, length in zip(names, self.lengths[rows].tolist(), strict=True)]
        return [spelled[place] for place in places.tolist()]
