"""Pattern growth over lists of minimal occurrences (after Mannila, Toivonen and Verkamo), for any alphabet.

Serial episodes grow at the front and parallel ones by a type that is no smaller than their last. Growing never
raises a count, except a parallel minepi count: j more events can multiply that by j + 1, since the minimal
occurrences around one occurrence of the smaller episode start where it does or at one of the j events.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from streamminer.episodes.counting import growth_kernels as kernels
from streamminer.episodes.counting.growth_kernels import COUNT, GUIDE, PARENT, TYPE
from streamminer.episodes.counting.pieces import NEVER, RunPiece
from streamminer.episodes.counting.rows import (
    MAX_EPISODES,
    Counts,
    Goal,
    TooManyEpisodes,
    longest,
    padded,
    reversed_rows,
    row_keys,
)
from streamminer.executors import stop_if_abandoned
from streamminer.options import COUNTS, Measure

BATCH_NODES = 1 << 15
BATCH_OCCURRENCES = 1 << 18
SHORT_PIECE_EVENTS = 64
PROBE_AFTER_STEPS = 1 << 28
PROBES = 9
PROBE_MARGIN = 20

GuideArrays = tuple[np.ndarray, np.ndarray, np.ndarray]
_NO_GUIDE: GuideArrays = (np.empty(0, np.int64),) * 3
Clock = Callable[[np.ndarray], np.ndarray]


def _gap_spans(times: np.ndarray, measure: Measure) -> np.ndarray:
    """For each event, the first and one past the last of the events that may be the step before it."""

    def within(cycles: int) -> np.ndarray:
        return np.searchsorted(times, np.maximum(times, NEVER + cycles) - cycles)

    if measure.max_gap == "adjacent":
        firsts = (heads := within(0))[np.maximum(heads - 1, 0)]
    else:
        firsts = within(int(measure.max_gap)) if measure.max_gap else np.zeros(len(times), np.int64)
    return np.column_stack([firsts, within(measure.min_gap - 1)]).astype(np.int32)


class _Growth:
    """Walks the tree of episodes depth first, a batch of siblings and cousins at a time."""

    def __init__(
        self,
        piece: RunPiece,
        measure: Measure,
        max_length: int,
        type_count: int,
        guide: GuideArrays = _NO_GUIDE,
        clock: Clock | None = None,
    ) -> None:
        window, parallel = measure.window or 0, measure.kind == "parallel"
        links, twins, self._roots = kernels.link_events(piece.times, piece.types, piece.weights(), window, type_count)
        spans = _gap_spans(piece.times, measure) if measure.has_gaps else None
        self._events = (
            clock(piece.times) if clock else piece.times,
            piece.types,
            links,
            twins if parallel else None,
            spans,
        )
        self._settings = COUNTS.index(measure.count), window
        self._max_length, self._guide = max_length, guide
        tallies = np.zeros((type_count + 1, kernels.TALLY_FIELDS), np.int64)
        tallies[:, kernels.MARK], tallies[:, kernels.LAST] = -1, NEVER
        # A parallel scan passes an event once for each occurrence over it, and once on each side.
        offers = len(piece) * (max_length + 2 if parallel else 1)
        self._scratch = tallies, tallies.ravel(), np.empty(type_count + 1, np.int64), offers
        self._nodes = min(BATCH_NODES, 8 * len(piece)) + type_count + 1
        self._occurrences = min(BATCH_OCCURRENCES, 64 * len(piece)) + offers + 1
        self._rooms: list[tuple[np.ndarray, np.ndarray]] = []
        self.steps = 0

    def root(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([[0, len(self._roots), -1, 0, 0, 0, 0]], np.int64), self._roots

    def room(self) -> tuple[np.ndarray, np.ndarray]:
        return np.empty((self._nodes, 7), np.int64), np.empty((self._occurrences, 2), np.int32)

    def children(
        self, nodes: np.ndarray, lists: np.ndarray, least: Callable[[], int], with_lists: bool, room: tuple
    ) -> Iterator[np.ndarray]:
        """Batches of the children of `nodes` that count `least()`. Each batch overwrites `room`."""
        node = 0
        while node < len(nodes):
            settings = (*self._settings, least(), with_lists)
            node, born, steps = kernels.extend(
                self._events, settings, (nodes, lists, node), self._guide, self._scratch, room
            )
            self.steps += steps
            stop_if_abandoned()
            if born:
                yield room[0][:born]

    def walk(self, least: Callable[[int], int], max_length: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of nodes that count `least(their length)`, each with its types in the order of growth."""
        return self._descend(*self.root(), np.empty((1, 0), np.int32), least, max_length)

    def _descend(
        self, nodes: np.ndarray, lists: np.ndarray, paths: np.ndarray, least: Callable[[int], int], max_length: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        length = paths.shape[1] + 1
        if len(self._rooms) < length:
            self._rooms.append(self.room())
        room = self._rooms[length - 1]
        for born in self.children(nodes, lists, partial(least, length), length < max_length, room):
            longer = np.empty((len(born), length), np.int32)
            longer[:, :-1], longer[:, -1] = paths[born[:, PARENT]], born[:, TYPE]
            yield born, longer
            if length < max_length:
                yield from self._descend(born, room[1], longer, least, max_length)

    def probe(self, least: Callable[[int], int], threshold: int, random: np.random.Generator) -> float:
        """An unbiased estimate of how many episodes reach `threshold`, from one random path (Knuth, 1975)."""
        (nodes, lists), rooms = self.root(), (self.room(), self.room())
        estimate, paths = 0.0, 1.0
        for length in range(1, self._max_length + 1):
            born = next(self.children(nodes, lists, partial(least, length), True, rooms[length % 2]), None)
            if born is None:
                break
            estimate += paths * np.count_nonzero(born[:, COUNT] >= threshold)
            paths *= len(born)
            nodes, lists = born[[random.integers(len(born))]], rooms[length % 2][1]
        return estimate


def mine_piece(piece: RunPiece, measure: Measure, max_length: int, goal: Goal) -> Counts:
    """The episodes of a piece without context that meet `goal`, in the order of `row_keys`."""
    type_count = int(piece.types.max(initial=0)) + 1
    growth = _Growth(piece, measure, max_length, type_count)
    if goal.pool is not None and len(piece) > SHORT_PIECE_EVENTS:
        # Depth first from a threshold of 1 would fill the pool with long, rare episodes. Short ones set a better start.
        for length in range(2, max_length):
            if type_count**length > goal.pool and (floor := _search(growth, measure, length, goal).floor) > goal.least:
                goal = replace(goal, least=floor - 1)
                break
    found = _search(growth, measure, max_length, goal)
    return found[np.argsort(row_keys(found.episodes))]


def every_episode(
    piece: RunPiece, measure: Measure, max_length: int, least: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of episodes of one length, from 2 on, with their winepi counts of at least `least`."""
    growth = _Growth(piece, measure, max_length, int(piece.types.max(initial=0)) + 1)
    for nodes, paths in growth.walk(lambda _: least, max_length):
        if paths.shape[1] > 1:
            yield paths[:, :: 1 if measure.kind == "parallel" else -1], nodes[:, COUNT]


def _search(growth: _Growth, measure: Measure, max_length: int, goal: Goal) -> Counts:
    can_rise = measure.kind == "parallel" and measure.count == "minepi"
    threshold, longest_tie, floor, probed = goal.least, max_length, goal.least, goal.pool is not None
    episodes, counts, held = [np.empty((0, max_length), np.int32)], [np.empty(0, np.int64)], 0

    def least(length: int) -> int:
        wanted = threshold + (length > longest_tie)
        return -(-wanted // (max_length - length + 1)) if can_rise else wanted

    def selected() -> Counts:
        return replace(goal, least=threshold).select(
            Counts(np.concatenate(episodes), np.concatenate(counts), None, floor)
        )

    for nodes, paths in growth.walk(least, max_length):
        frequent = nodes[:, COUNT] >= threshold
        episodes.append(padded(paths[frequent][:, :: 1 if measure.kind == "parallel" else -1], max_length))
        counts.append(nodes[frequent, COUNT])
        held += len(counts[-1])
        if goal.pool is not None and held > 1.25 * goal.pool:
            found = selected()
            episodes, counts, held, floor = [found.episodes], [found.counts], len(found), found.floor
            ties = found.episodes[found.counts < floor]  # they fill the pool, and longer ones cannot displace them
            threshold, longest_tie = (floor - 1, longest(ties)) if len(ties) else (floor, max_length)
        if goal.pool is None and held > MAX_EPISODES:
            raise TooManyEpisodes
        if not probed and growth.steps > PROBE_AFTER_STEPS:
            # By Markov's inequality, a search that would fit fails this test less than once in 30,000 times.
            probed, random = True, np.random.default_rng(0)
            if np.median([growth.probe(least, threshold, random) for _ in range(PROBES)]) > PROBE_MARGIN * MAX_EPISODES:
                raise TooManyEpisodes
    return selected()


class Guide:
    """Counts given episodes piece after piece, sharing the work on their common parts.

    Args:
        episodes: rows of type ids; parallel ones sorted.
        ends: for non-overlapped counts, the cycle at which each episode's last counted occurrence ended.
        clock: for non-overlapped counts, turns times into the coarser ones in which occurrences must be disjoint.
    """

    def __init__(
        self, episodes: np.ndarray, measure: Measure, ends: np.ndarray | None = None, clock: Clock | None = None
    ) -> None:
        self._measure, self._clock = measure, clock
        paths = episodes if measure.kind == "parallel" else reversed_rows(episodes)
        self._length = longest(paths)
        self._places = np.zeros(len(paths), np.int64)
        levels, size = [], 1
        for column in paths.T[: self._length]:
            longer = column >= 0
            level, places = np.unique(self._places[longer] << 16 | column[longer], return_inverse=True)
            self._places[longer] = size + places
            levels.append(level)
            size += len(level)
        keys = np.concatenate([[-1 << 16], *levels]).astype(np.int64)
        self._arrays = np.searchsorted(keys >> 16, np.arange(size + 1)), keys & 0xFFFF, np.full(size, NEVER)
        if ends is not None:
            self._arrays[2][self._places] = ends
        self._counts = np.zeros(size, np.int64)
        self._used = np.zeros(1 << 16, bool)
        self._used[self._arrays[1][1:]] = True
        self._type_count = int(episodes.max(initial=0)) + 1

    def add(self, piece: RunPiece) -> None:
        if not self._length:
            return
        if self._measure.max_gap != "adjacent" and not (kept := self._used[piece.types]).all():
            piece = piece.only(kept)
        type_count = max(self._type_count, int(piece.types.max(initial=0)) + 1)
        growth = _Growth(piece, self._measure, self._length, type_count, self._arrays, self._clock)
        for nodes, _ in growth.walk(lambda _: 0, self._length):
            self._counts[nodes[:, GUIDE]] += nodes[:, COUNT]

    @property
    def counts(self) -> np.ndarray:
        return self._counts[self._places]

    @property
    def ends(self) -> np.ndarray:
        return self._arrays[2][self._places]
