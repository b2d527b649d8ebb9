"""Counts one run in shards, on any executor, with the results of a single process.

Each worker reads its own shard, after the context that precedes it. Winepi and minepi counts then simply add up.
Non-overlapped counts are first made as if nothing had been counted before the shard. Each edge is then mended in
turn: the episodes whose last occurrence reaches into the context are counted again from their true state, until
that meets the guessed one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from streamminer.episodes.counting.chance import Chance
from streamminer.episodes.counting.counter import Counter, EpisodeCounter, Search
from streamminer.episodes.counting.growth import Guide
from streamminer.episodes.counting.parts import (
    MEMORY_EVENTS,
    Candidates,
    CountedPart,
    KeptPieces,
    Part,
    Tally,
    chained,
    shared_out,
    tally_parts,
    united,
)
from streamminer.episodes.counting.pieces import NEVER, NO_EVENTS, Events, PieceCutter, RunPiece, context_after
from streamminer.episodes.counting.rows import Counts, Goal, distinct
from streamminer.episodes.counting.table import TablePart
from streamminer.events import Batch
from streamminer.executors import stop_if_abandoned

Read = Callable[[int, int], Iterable[Batch]]
"""Gives the events from one cycle up to, but not including, another."""

FIRST_MENDING_EVENTS = 256


@dataclass(frozen=True)
class _Shard:
    """One search of the cycles from `start` up to `end`. Its methods run in a worker."""

    read: Read
    start: int
    end: int
    search: Search
    context: Events
    events: int = 0

    def candidates(self, goal: Goal) -> Candidates:
        return self._run().candidates(goal)

    def tally(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        return tally_parts([self._run()], episodes, ends)

    def found(self, goal: Goal) -> None:
        return None

    def unlikely(self, chance: Chance) -> list[np.ndarray]:
        return self._run().unlikely(chance.within(self.events))

    def mend(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        """What starting from `ends` adds to each count, and the true last end where it still differs, else NEVER."""
        measure, open_rows = self.search.measure, np.arange(len(episodes))
        changes, guessed = np.zeros(len(episodes), np.int64), np.full(len(episodes), NEVER)
        for piece in self._growing_pieces():
            differ = np.maximum(ends, guessed) >= piece.times[0]
            differ &= ends != guessed
            open_rows, ends, guessed = open_rows[differ], ends[differ], guessed[differ]
            if not len(open_rows):
                break
            truth, guess = Guide(episodes[open_rows], measure, ends), Guide(episodes[open_rows], measure, guessed)
            truth.add(piece)
            guess.add(piece)
            changes[open_rows] += truth.counts - guess.counts
            ends, guessed = truth.ends, guess.ends
        last_ends = np.full(len(episodes), NEVER)
        last_ends[open_rows] = ends
        return changes, last_ends

    def _growing_pieces(self) -> Iterator[RunPiece]:
        """Short pieces first, since most episodes meet their guess within a few windows."""
        cutter, size = PieceCutter(self.search.measure, self.search.max_length, self.context), FIRST_MENDING_EVENTS
        for batch in self.read(self.start, self.end):
            while len(batch) > size:
                yield from cutter.add(batch.times[:size], batch.types[:size])
                yield from cutter.cut(cycle_ended=False)
                batch, size = batch[size:], 2 * size
            yield from cutter.add(batch.times, batch.types)
        yield from cutter.cut(cycle_ended=True)

    def _run(self) -> Part:
        counter = EpisodeCounter(self.search, self.context)
        for batch in self.read(self.start, self.end):
            stop_if_abandoned()
            counter.update(batch.times, batch.types)
        counter.finish()
        return counter.run()


@dataclass(frozen=True)
class _Sharded:
    """The shards of one search as one part, whose work is done by an executor."""

    executor: Executor
    shards: Sequence[_Shard]

    @property
    def events(self) -> int:
        return sum(shard.events for shard in self.shards)

    def candidates(self, goal: Goal) -> Candidates:
        found = self.executor.map(_Shard.candidates, self.shards, shared_out(goal, self.shards))
        return united(found, goal, self.shards[0].search.max_length)

    def tally(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        guess = partial(_Shard.tally, episodes=episodes, ends=np.full(len(episodes), NEVER))
        return self.add_up(episodes, self.executor.map(guess, self.shards))

    def found(self, goal: Goal) -> None:
        return None

    def unlikely(self, chance: Chance) -> list[np.ndarray]:
        return [
            own for found in self.executor.map(partial(_Shard.unlikely, chance=chance), self.shards) for own in found
        ]

    def add_up(self, episodes: np.ndarray, guesses: Iterable[Tally]) -> Tally:
        """The whole run's tally, from each shard's on its own."""
        total, ends = np.zeros(len(episodes), np.int64), np.full(len(episodes), NEVER)
        for shard, (counts, guessed) in zip(self.shards, guesses, strict=True):
            total += counts
            before, ends = ends, np.maximum(ends, guessed)
            if len(shard.context[0]) and len(rows := np.flatnonzero(before >= shard.context[0][0])):
                changes, mended = self.executor.submit(shard.mend, episodes[rows], before[rows]).result()
                total[rows] += changes
                ends[rows] = np.where(mended == NEVER, ends[rows], mended)
        return total, ends


def count_shards(
    executor: Executor,
    read: Read,
    edges: Sequence[int],
    searches: Sequence[Search],
    observe: Callable[[int, int], Any] | None = None,
) -> tuple[list[Counter], list[Any]]:
    """Count the cycles from `edges[0]` up to `edges[-1]`, with one task for each pair of neighbouring edges.

    Args:
        read: runs in the workers, perhaps several times over the same cycles, with the same type ids in all.
        observe: `observe(start, end)` makes an object whose `update(batch)` is given a shard's events once.

    Returns:
        A counter for each search, to be asked while the executor is open, and each shard's observer.
    """
    spans = list(pairwise(map(int, edges)))
    contexts = _contexts(executor, read, spans, searches)
    task = partial(_first_pass, read, searches, observe, MEMORY_EVENTS // max(len(spans), 1))
    passes = list(executor.map(task, spans, contexts))
    counters = []
    for number, search in enumerate(searches):
        shards = [
            _Shard(read, *span, search, own[number], events)
            for span, own, (events, _, _) in zip(spans, contexts, passes, strict=True)
        ]
        results = [results[number] for _, results, _ in passes]
        counters.append(Counter(search, _combined(_Sharded(executor, shards), search, results)))
    return counters, [observer for _, _, observer in passes]


def _contexts(
    executor: Executor, read: Read, spans: list[tuple[int, int]], searches: Sequence[Search]
) -> list[list[Events]]:
    """For each shard and search, what precedes the shard. With no window, finding that takes a pass of its own."""
    contexts = [[NO_EVENTS] * len(searches)]
    for tails in executor.map(partial(_tails, read, searches), spans[:-1]):
        contexts.append([])
        for search, before, tail in zip(searches, contexts[-2], tails, strict=True):
            events = np.concatenate([before[0], tail[0]]), np.concatenate([before[1], tail[1]])
            contexts[-1].append(context_after(events, search.measure, search.max_length))
    return contexts[: len(spans)]


def _tails(read: Read, searches: Sequence[Search], span: tuple[int, int]) -> list[Events]:
    start, end = span
    longest = max((search.measure.window or end - start for search in searches), default=0)
    cutters = [PieceCutter(search.measure, search.max_length) for search in searches]
    for batch in read(max(start, end - longest), end):
        stop_if_abandoned()
        for cutter in cutters:
            list(cutter.add(batch.times, batch.types))
    for cutter in cutters:
        list(cutter.cut(cycle_ended=True))
    return [cutter.context for cutter in cutters]


def _first_pass(
    read: Read,
    searches: Sequence[Search],
    observe: Callable[[int, int], Any] | None,
    most_events: int,
    span: tuple[int, int],
    contexts: list[Events],
) -> tuple[int, list[TablePart | list[RunPiece] | None], Any]:
    """A shard's events, what can be sent back for each search (all counts, a few pieces or nothing), and observer."""
    observer, events = observe(*span) if observe else None, 0
    counters = {number: EpisodeCounter(searches[number], context) for number, context in enumerate(contexts)}
    for batch in read(*span):
        stop_if_abandoned()
        events += len(batch)
        if observer is not None:
            observer.update(batch)
        for counter in counters.values():
            counter.update(batch.times, batch.types)
        counters = {
            number: kept for number, kept in counters.items() if kept.track().spool.stored_events <= most_events
        }
    results: list[TablePart | list[RunPiece] | None] = [None] * len(searches)
    for number, counter in counters.items():
        counter.finish()
        parts, spool = counter.track().parts(), counter.track().spool
        tables = [part for part in parts if isinstance(part, TablePart)]
        if not len(spool):
            results[number] = tables[0]
        elif not tables and spool.stored_events <= most_events:
            results[number] = spool.pieces()
    return events, results, observer


def _combined(sharded: _Sharded, search: Search, results: list[Any]) -> Part:
    """The run as one part: here if the first pass brought back enough, else still in its shards."""
    if results and all(isinstance(result, TablePart) for result in results):
        if search.measure.count != "nonoverlap":
            return chained(results, search.max_length)
        episodes = distinct(np.concatenate([table.candidates(Goal())[0] for table in results]))[0]
        guesses = (table.tally(episodes, np.full(len(episodes), NEVER)) for table in results)
        return CountedPart(Counts(episodes, sharded.add_up(episodes, guesses)[0]), None, sharded.events)
    if all(isinstance(result, list) for result in results):
        spool = KeptPieces(search.measure, search.max_length)
        return chained(spool.parts(0, [piece for pieces in results for piece in pieces]), search.max_length)
    return sharded
