"""The minimal occurrences of one pattern in a stream, and the counts that follow from them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice, product
from typing import Any

import numpy as np

from streamminer.episodes.patterns import NO_GAPS, Pattern, parse_pattern
from streamminer.errors import UsageError
from streamminer.events import Batch, Stream
from streamminer.jit import kernel
from streamminer.options import Measure

MAX_ASSIGNMENTS = 1_000
NEVER = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Occurrences:
    """Minimal occurrences in order, from cycle `starts` to cycle `ends` inclusive.

    `pcs` holds the PC of the event that completed each, or 0. Those of several `sequences` are in order of starts.
    """

    starts: np.ndarray
    ends: np.ndarray
    pcs: np.ndarray
    sequences: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | np.ndarray) -> Occurrences:
        sequences = None if self.sequences is None else self.sequences[rows]
        return Occurrences(self.starts[rows], self.ends[rows], self.pcs[rows], sequences)

    def __add__(self, later: Occurrences) -> Occurrences:
        pairs = (self.starts, later.starts), (self.ends, later.ends), (self.pcs, later.pcs)
        return Occurrences(*map(np.concatenate, pairs)) if len(later) else self

    def fitting(self, window: int | None) -> Occurrences:
        """Those with `end - start < window`."""
        return self if window is None else self[(self.ends - self.starts).view(np.uint64) < window]

    def new_windows(self, window: int, previous_start: int | None = None) -> np.ndarray:
        """For each of these, which must fit, the number of windows that hold it but no earlier one."""
        gains = window - (self.ends - self.starts)
        gains[1:] = np.minimum(gains[1:].view(np.uint64), np.diff(self.starts).view(np.uint64))
        if len(self) and previous_start is not None:
            gains[0] = min(int(gains[0]), int(self.starts[0]) - previous_start)
        return gains

    def slots(self, times: np.ndarray, sequences: np.ndarray) -> np.ndarray:
        """The occurrence in its own sequence that holds each of these times, or -1."""
        slots = np.full(len(times), -1)
        for sequence in [None] if self.sequences is None else np.unique(self.sequences).tolist():
            own = np.arange(len(self)) if sequence is None else np.flatnonzero(self.sequences == sequence)
            rows = slice(None) if sequence is None else np.flatnonzero(sequences == sequence)
            latest = np.append(own, -1)[np.searchsorted(self.starts[own], times[rows], side="right") - 1]
            slots[rows] = np.where(times[rows] <= self.ends[latest], latest, -1)
        return slots


NO_OCCURRENCES = Occurrences(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.uint64))


def merged(found: Mapping[int, Occurrences]) -> Occurrences:
    """The occurrences of several sequences as one list."""
    starts, ends, pcs = (
        np.concatenate([getattr(own, name) for own in (NO_OCCURRENCES, *found.values())])
        for name in ("starts", "ends", "pcs")
    )
    every = Occurrences(starts, ends, pcs, np.repeat(np.array([*found], int), [len(own) for own in found.values()]))
    return every if len(found) == 1 else every[np.argsort(starts, kind="stable")]


class Matcher:
    """Finds the minimal occurrences of a pattern that fit `window`, whatever the batch boundaries.

    Each event of the pattern keeps the latest cycle from which it and all its predecessors have occurred.
    Events of one type that the pattern leaves unordered need a stream event each, so they are chained
    in stream order, once for every distinct way to do so, and the best chaining counts.
    """

    def __init__(self, pattern: Pattern, window: int | None = None) -> None:
        self.pattern, self.window = pattern, window
        self._slots = {name: slot for slot, name in enumerate(dict.fromkeys(pattern.types))}
        self._slot_of_type = np.empty(0, np.int32)
        self._network = _network(pattern)
        self._starts = np.full((2, len(self._network[2]) - 1), NEVER)
        self._last = NO_OCCURRENCES
        self._state = np.array([NEVER, NEVER])

    def update(self, batch: Batch) -> Occurrences:
        """The occurrences that end before this batch's last cycle and have not been given yet."""
        if not len(batch):
            return NO_OCCURRENCES
        if len(batch.names) > len(self._slot_of_type):
            self._slot_of_type = np.array([self._slots.get(name, -1) for name in batch.names], np.int32)
        starts, rows = np.empty((2, len(batch)), np.int64)
        size = len(self.pattern.types)
        found = _scan(
            batch.times, batch.types, self._slot_of_type, *self._network, size, self._starts, self._state, starts, rows
        )
        rows = rows[:found]
        new = Occurrences(
            starts[:found], batch.times[rows], np.zeros(found, np.uint64) if batch.pcs is None else batch.pcs[rows]
        )
        if len(self._last) and not (found and new.ends[0] == self._last.ends[0]):
            new = self._last + new
        done = len(new) - int(len(new) > 0 and new.ends[-1] == batch.times[-1])
        self._last = NO_OCCURRENCES + new[done:]
        return new[:done].fitting(self.window)

    def pending(self) -> Occurrences:
        """The occurrence, if any, that ends in the last cycle so far. More events in that cycle may shorten it."""
        return self._last.fitting(self.window)


class GappedMatcher(Matcher):
    """For a serial pattern with gaps. Each step has a list of the cycles where it came, each with its latest start.

    Later cycles have later starts, so an event continues the last entry that is far enough behind it.
    """

    def __init__(self, pattern: Pattern, window: int | None = None) -> None:
        self.pattern, self.window, self._last = pattern, window, NO_OCCURRENCES
        self._reached = [NO_OCCURRENCES] * len(pattern.types)
        self._cycles, self._latest = np.empty(0, np.int64), np.empty(0, np.int64)

    def update(self, batch: Batch) -> Occurrences:
        if not len(batch):
            return NO_OCCURRENCES
        most, before = self.pattern.gaps[1], None
        cycles = np.append(self._cycles, batch.times) if most == "adjacent" else batch.times[-1:]
        self._cycles = cycles[[max(np.searchsorted(cycles, cycles[-1]) - 1, 0), -1]]
        for step, name in enumerate(self.pattern.types):
            rows = np.flatnonzero(batch.types == (batch.names.index(name) if name in batch.names else -1))
            times = batch.times[rows]
            found = Occurrences(times, times, np.zeros(len(rows), np.uint64) if batch.pcs is None else batch.pcs[rows])
            if before is not None:
                slots = self._continued(before, times)
                found, slots = found[slots >= 0], slots[slots >= 0]
                found, previous = replace(found, starts=before.starts[slots]), before.ends[slots]
                if most == "adjacent":
                    found = found[previous == cycles[np.searchsorted(cycles, found.ends) - 1]]
                elif most is not None:
                    found = found[(found.ends - previous).view(np.uint64) <= int(most)]
            before = self._reached[step] + found
            self._reached[step] = NO_OCCURRENCES + before[max(self._continued(before, batch.times[-1:])[0], 0) :]
        starts = np.append(self._latest, found.starts)
        is_new = np.append(True, starts[1:] > starts[:-1])[len(self._latest) : len(starts)]
        self._latest = starts[-1:]
        return found[is_new].fitting(self.window)

    def _continued(self, before: Occurrences, times: np.ndarray) -> np.ndarray:
        reach = self.pattern.gaps[0] - 1
        return np.searchsorted(before.ends, np.maximum(times, NEVER + reach) - reach) - 1


def matcher_of(pattern: Pattern, window: int | None) -> Matcher:
    return (Matcher if pattern.gaps == NO_GAPS else GappedMatcher)(pattern, window)


def find_occurrences(events: Any, pattern: Pattern | str, window: int | None = None) -> Occurrences:
    """Every minimal occurrence of `pattern` that fits `window`, in a batch, a stream or a data frame."""
    if not isinstance(events, Batch | Stream | Iterator | list | tuple):
        from streamminer.tables.frames import batches_from_frame

        events = batches_from_frame(events)
    window = Measure("minepi", window=window).window
    matcher = matcher_of(parse_pattern(pattern) if isinstance(pattern, str) else pattern, window)
    parts = [matcher.update(batch) for batch in ([events] if isinstance(events, Batch) else events)]
    parts.append(matcher.pending())
    return Occurrences(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("starts", "ends", "pcs")))


@dataclass(frozen=True)
class Tally:
    """The three counts of a pattern's occurrences so far, and the sequences that hold one."""

    winepi: int = 0
    minepi: int = 0
    nonoverlap: int = 0
    support: int = 0
    last_start: int | None = None
    last_counted_end: int = NEVER

    def since(self, earlier: Tally) -> Tally:
        return Tally(self.winepi - earlier.winepi, self.minepi - earlier.minepi, self.nonoverlap - earlier.nonoverlap)

    def __add__(self, other: Tally) -> Tally:
        counts = self.winepi + other.winepi, self.minepi + other.minepi, self.nonoverlap + other.nonoverlap
        return Tally(*counts, self.support + other.support)

    def after(
        self, found: Occurrences, window: int | None, clock: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> Tally:
        """This tally with further occurrences, which fit `window`. `clock` gives the sequence at each time."""
        if not len(found):
            return self
        disjoint, last_counted_end = _count_disjoint(found.starts, found.ends, self.last_counted_end)
        windows = 0 if window is None else int(found.new_windows(window, self.last_start).sum())
        counts = self.winepi + windows, self.minepi + len(found), self.nonoverlap + disjoint
        starts = found.starts if self.last_start is None else np.append(self.last_start, found.starts)
        support = max(self.support, 1) + (int(np.count_nonzero(np.diff(clock(starts)))) if clock else 0)
        return Tally(*counts, support, int(found.starts[-1]), last_counted_end)


@lru_cache(8192)
def _network(pattern: Pattern) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For `_scan`: each type's (node, chained node) steps and each node's predecessors, both after their edges."""
    size = len(pattern.types)
    assignments = _assignments(pattern)
    # Nodes are listed by type, each chain from its end, so that one stream event moves a chain one step.
    steps: list[list[tuple[int, int]]] = [[] for _ in set(pattern.types)]
    for copy, chains in enumerate(assignments):
        for slot, chain in enumerate(chains):
            nodes = [copy * size + event for event in chain]
            steps[slot] += reversed(list(zip(nodes, [-1, *nodes], strict=False)))
    earlier = [[copy * size + event for event in after] for copy in range(len(assignments)) for after in pattern.after]
    return (
        np.cumsum([0, *map(len, steps)]),
        np.array([step for chain in steps for step in chain], np.int64),
        np.cumsum([0, *map(len, earlier)]),
        np.array([node for nodes in earlier for node in nodes], np.int64),
    )


def _assignments(pattern: Pattern) -> list[tuple[tuple[int, ...], ...]]:
    """Every distinct way to put the events of each type in a chain that respects the pattern's order."""
    before: list[frozenset[int]] = []
    for after in pattern.after:
        before.append(after.union(*(before[event] for event in after)))
    followers = [
        frozenset(later for later, after in enumerate(pattern.after) if event in after) for event in range(len(before))
    ]

    def chains(events: list[int]) -> Iterator[tuple[int, ...]]:
        stack: list[tuple[tuple[int, ...], list[int]]] = [((), events)]
        while stack:
            chain, left = stack.pop()
            if not left:
                yield chain
            # Events with the same neighbours are interchangeable, so only one of them is tried next.
            waiting = frozenset(left)
            ready = {
                (pattern.after[event], followers[event]): event for event in left if before[event].isdisjoint(waiting)
            }
            stack += [((*chain, event), [other for other in left if other != event]) for event in ready.values()]

    by_type = [
        [event for event, own in enumerate(pattern.types) if own == name] for name in dict.fromkeys(pattern.types)
    ]
    ways = product(*(islice(chains(events), MAX_ASSIGNMENTS + 1) for events in by_type))
    assignments = list(islice(ways, MAX_ASSIGNMENTS + 1))
    if len(assignments) > MAX_ASSIGNMENTS:
        raise UsageError(f"{pattern.text}: its unordered branches share types in more than {MAX_ASSIGNMENTS:,} ways")
    return assignments


@kernel
def _scan(
    times: np.ndarray,
    types: np.ndarray,
    slot_of_type: np.ndarray,
    step_edges: np.ndarray,
    steps: np.ndarray,
    earlier_edges: np.ndarray,
    earlier: np.ndarray,
    size: int,
    node_starts: np.ndarray,
    state: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Fill `starts` and `rows` with one minimal occurrence per cycle that has one, and give their number.

    `node_starts[0]` is current and `node_starts[1]` is from before this cycle; `state` is (cycle, latest start).
    """
    cycle, latest, found = state[0], state[1], 0
    nodes = node_starts.shape[1]
    for row in range(len(times)):
        slot = slot_of_type[types[row]]
        if slot < 0:
            continue
        if times[row] != cycle:
            cycle = times[row]
            for node in range(nodes):
                node_starts[1, node] = node_starts[0, node]
        for step in range(step_edges[slot], step_edges[slot + 1]):
            node, chained = steps[step, 0], steps[step, 1]
            start = cycle if chained < 0 else node_starts[0, chained]
            for edge in range(earlier_edges[node], earlier_edges[node + 1]):
                start = min(start, node_starts[1, earlier[edge]])
            node_starts[0, node] = start
        first = 0
        while first < nodes:
            start = cycle
            for node in range(first, first + size):
                start = min(start, node_starts[0, node])
            first += size
            if start > latest:
                if found == 0 or times[rows[found - 1]] != cycle:
                    found += 1
                latest = starts[found - 1] = start
                rows[found - 1] = row
    state[0], state[1] = cycle, latest
    return found


@kernel
def _count_disjoint(starts: np.ndarray, ends: np.ndarray, last_end: int) -> tuple[int, int]:
    count = 0
    for index in range(len(starts)):
        if starts[index] > last_end:
            count, last_end = count + 1, ends[index]
    return count, last_end
