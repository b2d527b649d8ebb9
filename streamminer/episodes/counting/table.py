"""Exact counts of every possible episode, for alphabets small enough to give each a place."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from streamminer.episodes.counting import pivots
from streamminer.episodes.counting import table_kernels as kernels
from streamminer.episodes.counting.chance import Chance
from streamminer.episodes.counting.distinct_windows import NOVEL_SHARE
from streamminer.episodes.counting.growth import Guide
from streamminer.episodes.counting.layouts import SerialLayout, layout_of
from streamminer.episodes.counting.parts import Candidates, Tally
from streamminer.episodes.counting.pieces import NEVER, NO_WINDOW, RunPiece
from streamminer.episodes.counting.profiles import add_windows
from streamminer.episodes.counting.rows import MAX_EPISODES, Counts, Goal, TooManyEpisodes, row_keys, sorted_rows
from streamminer.episodes.counting.simd import VECTOR_SIZE
from streamminer.options import COUNTS, MAX_WINDOW, Measure

MAX_TYPES = NEW_TYPE = 255
MAX_CELLS, SMALL_CELLS, GAPPED_CELLS = 18_000_000, 1_200_000, 100_000
"""The most cells of a serial winepi or minepi table, of any other, and of one with gaps."""
MAX_SPAN = 2**63 - 2 * MAX_WINDOW

# A sweep step updates sixteen episodes, and most are skipped. A visit does too, but pays for branches and look-ups.
STEPS_PER_VISIT = 24
ALWAYS_SWEPT_STEPS = 300
PIECES_BETWEEN_VISITS = 16
MEASURED_EVENTS = 256
SHORT_SWEEP_STEPS, SHORT_SWEEP_NOVEL_SHARE = 40, 0.03
STRIPES = 8
SHORT_RUN_EVENTS = 1 << 19
PIVOTED_TYPES, PIVOTED_NOVEL_SHARE, PIVOTED_EVENTS_PER_TYPE = 49, 0.1, 8


def fits(type_count: int, measure: Measure, max_length: int, cells: int = MAX_CELLS) -> bool:
    """Whether a table for this many types is small enough."""
    plain = measure.kind == "serial" and measure.count != "nonoverlap"
    most = min(cells, GAPPED_CELLS if measure.has_gaps else MAX_CELLS if plain else SMALL_CELLS)
    layout = layout_of(min(type_count, MAX_TYPES), measure.kind, max_length)
    return type_count <= MAX_TYPES and layout.rows * layout.width <= most


def _aligned_zeros(size: int, dtype: type) -> np.ndarray:
    """Zeros whose rows do not straddle cache lines."""
    spare: np.ndarray = np.zeros(size + 64, dtype)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size]


@dataclass(frozen=True)
class TablePart:
    """A stretch whose counts are in a table. `types` has the id of each of its types, and `ends` may be empty."""

    measure: Measure
    layout: SerialLayout
    types: np.ndarray
    counts: np.ndarray
    ends: np.ndarray
    events: int

    def found(self, goal: Goal) -> Counts:
        """The episodes that meet `goal`, in the order of `row_keys`."""
        numbers, threshold = self._wanted(goal)
        if goal.pool is None and len(numbers) > MAX_EPISODES:
            raise TooManyEpisodes
        found = goal.select(Counts(self._episodes(numbers), self.counts[numbers], floor=threshold))
        return found[np.argsort(row_keys(found.episodes))]

    def candidates(self, goal: Goal) -> Candidates:
        numbers, threshold = self._wanted(goal)
        return self._episodes(numbers), threshold

    def tally(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        places = np.full((1 << 16) + 1, -2, np.int32)
        places[self.types], places[-1] = np.arange(len(self.types)), -1
        own = places[episodes]
        own[(own == -2).any(axis=1)] = -1
        numbers = self.layout.numbers(own)
        return self.counts[numbers], np.maximum(ends, self.ends[numbers]) if len(self.ends) else ends

    def unlikely(self, chance: Chance) -> list[np.ndarray]:
        if not len(self.types):
            return []
        products, firsts = self.layout.products(chance.presence[self.types]), self.layout.firsts
        levels = {length: slice(*firsts[length : length + 2]) for length in range(2, self.layout.max_length + 1)}
        return [
            self._episodes(level.start + chance.passing(self.counts[level], products[level], length)[0])
            for length, level in levels.items()
        ]

    def _wanted(self, goal: Goal) -> tuple[np.ndarray, int]:
        least = goal.least
        if goal.pool is not None and len(self.counts) > 16 * goal.pool:  # a sample says which need no closer look
            least = max(least, Goal(pool=goal.pool // 30 + 30).threshold(self.counts[::61]) - 1)
        numbers = np.flatnonzero(self.counts >= least)
        if least > goal.least and len(numbers) <= (goal.pool or 0):
            numbers = np.flatnonzero(self.counts >= goal.least)
        threshold = goal.threshold(counts := self.counts[numbers])
        return numbers[counts >= threshold], threshold

    def _episodes(self, numbers: np.ndarray) -> np.ndarray:
        episodes = np.append(self.types, np.int32(-1))[self.layout.episodes(numbers)]
        return episodes if self.measure.kind == "serial" else sorted_rows(episodes)


def summed(
    measure: Measure, max_length: int, types: np.ndarray, sequences: Iterable[Iterable[TablePart]]
) -> tuple[TablePart, TablePart]:
    """The sum of the tables of several sequences, whose `types` are given sorted; and how many hold each episode."""
    layout, events = layout_of(len(types), measure.kind, max_length), 0
    counts, support = np.zeros(layout.size, np.int64), np.zeros(layout.size, np.int32)
    for tables in sequences:
        held = np.zeros(layout.size, bool)
        for table in tables:
            own = layout.put(table.counts, table.layout, np.searchsorted(types, table.types), np.zeros_like(counts))
            counts += own
            held |= own > 0
            events += table.events
        support += held
    whole = TablePart(measure, layout, types, counts, counts[:0], events)
    return whole, replace(whole, counts=support)


class CountTable:
    """The counts so far. It grows as new types come, until it would be too large."""

    def __init__(self, measure: Measure, max_length: int) -> None:
        self._measure, self._max_length = measure, max_length
        self._by_profile = (measure.count, measure.kind) == ("winepi", "parallel")
        self.types, self._numbers = np.empty(0, np.int32), np.full(1 << 16, NEW_TYPE, np.uint8)
        self.layout = layout_of(0, measure.kind, max_length)
        # The counts of the open interval, and of those before it once there are some.
        self._open, self._closed = np.zeros(1, np.int64), np.zeros(0, np.int64)
        self._ends = np.full(int(measure.count == "nonoverlap"), NEVER)
        self._visits_per_event, self._pieces_swept = 0.0, 0
        self._events = self._closed_events = 0
        self._stripes = [threading.Lock() for _ in range(STRIPES)]

    @contextmanager
    def _adding(self) -> Iterator[None]:
        """Pivots take one stripe of the types at a time, so that threads can follow each other. Others take all."""
        with ExitStack() as stack:
            for stripe in self._stripes:
                stack.enter_context(stripe)
            yield

    def holds(self, piece: RunPiece) -> bool:
        """Whether the piece can be added as the table is."""
        return int(piece.times[-1]) - int(piece.times[0]) < MAX_SPAN and self._numbered(piece.types).max() < NEW_TYPE

    def admit(self, piece: RunPiece, cells: int = MAX_CELLS) -> bool:
        """Make room for the piece's types, if that is possible within `cells`."""
        if int(piece.times[-1]) - int(piece.times[0]) >= MAX_SPAN:
            return False
        new = np.flatnonzero(np.bincount(piece.types[self._numbered(piece.types) == NEW_TYPE]))
        if not fits(len(self.types) + len(new), self._measure, self._max_length, cells):
            return False
        if len(new):
            narrow, self.types = self.layout, np.append(self.types, new.astype(np.int32))
            self.layout = layout_of(len(self.types), self._measure.kind, self._max_length)
            self._numbers[self.types] = np.arange(len(self.types))
            for name, blank in (("_open", 0), ("_closed", 0), ("_ends", NEVER)):
                if len(values := getattr(self, name)):
                    wide = np.full(self.layout.size, blank) if blank else np.zeros(self.layout.size, np.int64)
                    setattr(self, name, self.layout.put(values, narrow, np.arange(narrow.types), wide))
        return True

    def add(self, piece: RunPiece) -> None:
        """Count a piece that was admitted. Unless the count is nonoverlap, several threads may do so at once."""
        self._count(piece, self._open, self._ends)
        with self._stripes[0]:
            self._events += piece.events

    def so_far(self, pending: list[RunPiece]) -> TablePart:
        """The counts until the next change, with those of `pending` pieces, which were admitted but are not kept."""
        totals = self._open + self._closed if len(self._closed) else self._open.copy() if pending else self._open
        ends = self._ends.copy()
        for piece in pending:
            self._count(piece, totals, ends)
        events = self._events + sum(piece.events for piece in pending)
        return TablePart(self._measure, self.layout, self.types, totals, ends, events)

    def close_interval(self) -> TablePart:
        """The counts since the last call."""
        events = self._events - self._closed_events
        interval = TablePart(self._measure, self.layout, self.types, self._open, self._ends.copy(), events)
        self._closed = np.add(self._closed, self._open, out=self._closed) if len(self._closed) else self._open.copy()
        self._open, self._closed_events = np.zeros(self.layout.size, np.int64), self._events
        return interval

    def novel_share(self) -> float:
        """The share of new windows in the coming piece up to which `DistinctWindows` saves this table time."""
        if self._by_profile:
            return 0
        if self._can_pivot():
            return PIVOTED_NOVEL_SHARE
        short = self._can_sweep() and self._sweep_steps() <= SHORT_SWEEP_STEPS
        if short and self._events < SHORT_RUN_EVENTS:  # it would save less than loading its kernels takes
            return 0
        return SHORT_SWEEP_NOVEL_SHARE if short else NOVEL_SHARE

    def _is_plain_serial(self, window: int) -> bool:
        measure = self._measure
        return measure.kind == "serial" and not measure.has_gaps and (measure.window or NO_WINDOW) <= window

    def _can_pivot(self) -> bool:
        many = self._max_length == 3 and len(self.types) >= PIVOTED_TYPES
        return many and not len(self._ends) and self._is_plain_serial(pivots.MAX_WINDOW)

    def _can_sweep(self) -> bool:
        small = len(self.types) <= kernels.MAX_SWEPT_TYPES and self.layout.size <= SMALL_CELLS
        return small and self._is_plain_serial(kernels.MAX_SWEPT_WINDOW)

    def _sweep_steps(self) -> int:
        return self.layout.rows * self.layout.width // VECTOR_SIZE // max(len(self.types), 1)

    def _sweep_is_quicker(self) -> bool:
        """Judged by the last piece whose episodes were visited. Now and then one is, since programs change."""
        steps = self._sweep_steps()
        measured = self._pieces_swept < PIECES_BETWEEN_VISITS and steps <= STEPS_PER_VISIT * self._visits_per_event
        return steps <= ALWAYS_SWEPT_STEPS or measured

    def _count(self, piece: RunPiece, totals: np.ndarray, ends: np.ndarray) -> None:
        types, layout, window = self._numbered(piece.types), self.layout, self._measure.window or 0
        if self._measure.has_gaps:
            guide = Guide(layout.episodes(np.arange(1, layout.size)), self._measure, ends[1:] if len(ends) else None)
            guide.add(replace(piece, types=types.astype(np.uint16)))
            with self._adding():
                totals[1:] += guide.counts
            ends[1:] = guide.ends[: len(ends[1:])]
        elif self._by_profile:
            longer, gains = layout.longer.reshape(-1, layout.width), np.zeros(layout.size, np.int64)
            add_windows((piece.times, types, piece.lead), window, self._max_length, longer, gains)
            with self._adding():
                totals += gains
        elif not (piece.repeats is None and self._can_pivot() and self._count_around(piece, types, totals)):
            self._count_occurrences(piece, types, totals, ends)

    def _count_around(self, piece: RunPiece, types: np.ndarray, totals: np.ndarray) -> bool:
        """It reads each window in full, so it declines a piece whose windows hold many events of each type."""
        window, width, kinds = self._measure.window or 0, self.layout.width, len(self.types)
        steps = np.minimum(np.diff(piece.times, prepend=piece.times[0]), window)
        times = np.concatenate([[0], np.cumsum(steps) + window + 1, [0]])
        crowd = np.searchsorted(times[:-1], times[1:-1:64] + window) - np.arange(1, len(times) - 1, 64)
        if crowd.mean() > PIVOTED_EVENTS_PER_TYPE * kinds:
            return False
        times = times.astype(np.int32 if times[-2] + 2 * window < 2**31 else np.int64)
        types, dtype = np.pad(types, 1), np.int16 if window <= pivots.NARROW_WINDOW else np.int32
        for sign, stop in ((1, len(piece)), (-1, piece.lead))[: 1 + (piece.lead > 0)]:
            times[stop + 1] = times[stop] + window
            order = (np.argsort(types[1 : stop + 1], kind="stable") + 1).astype(np.int32)
            rows = tuple(_aligned_zeros(rows * width, dtype) for rows in (kinds + 1, 1, 1))
            settings = self._measure.count == "winepi", window, kinds, np.iinfo(dtype).max // window, sign
            edges = np.searchsorted(types.take(order), (np.arange(1, STRIPES) * kinds // STRIPES).astype(np.uint8))
            for stripe, own in zip(self._stripes, np.split(order, edges), strict=True):
                lists = np.zeros(kinds + 1, np.int32), np.zeros(2 * kinds + 4, np.int32)
                with stripe:
                    pivots.count_around((times, types, own), settings, (*rows, *lists), totals)
        return True

    def _count_occurrences(self, piece: RunPiece, types: np.ndarray, totals: np.ndarray, ends: np.ndarray) -> None:
        count, serial, layout = self._measure.count, self._measure.kind == "serial", self.layout
        span, width = int(piece.times[-1]) - int(piece.times[0]) + 1, layout.width
        window = self._measure.window or NO_WINDOW
        window, first_time = (window, window) if count == "winepi" else (min(window, span), 1)
        most = max(span + first_time, 0 if piece.repeats is None else piece.events * first_time)
        dtype = np.int32 if most < 2**31 else np.int64
        times: np.ndarray = np.empty(len(piece), dtype)
        np.subtract(piece.times, piece.times[0], out=times, casting="unsafe")
        times += first_time

        def by_episode(cells: np.ndarray) -> np.ndarray:
            """Without the empty one, in the shape of its rows."""
            return cells.reshape(-1, width)[:, : layout.types] if serial else cells[1:]

        plain = piece.repeats is None and span <= kernels.MAX_SWEPT_MEAN_GAP * len(piece)
        swept = plain and self._can_sweep() and self._sweep_is_quicker()
        size = layout.rows * width if serial or count != "nonoverlap" else layout.size
        tally, own_ends = _aligned_zeros(size, dtype), _aligned_zeros(size * (swept or len(ends) > 0), dtype)
        shape = by_episode(tally).shape
        if len(ends):
            recent = (ends >= piece.times[0]) & (ends != NEVER)
            by_episode(own_ends)[:] = np.where(recent, ends - piece.times[0] + 1, 0)[1:].reshape(shape)
        settings = COUNTS.index(count), window, self._max_length, width
        if swept:
            narrow = *(_aligned_zeros(len(tally), np.int16) for _ in range(3)), np.arange(width, dtype=np.int16)
            levels = np.array(layout.firsts[:-1]) * width
            kernels.sweep_serial((times, types, piece.lead), settings, (tally, own_ends), narrow, levels)
            self._pieces_swept += 1
        else:
            rows = min(window, len(piece)) + 3 if serial else 2 * self._max_length
            rings = _aligned_zeros(rows * width, dtype), _aligned_zeros(rows * width, dtype)
            scratch = *rings, np.arange(width, dtype=dtype), np.zeros(4 * layout.rows + 8, np.int64)
            events = times, types, piece.weights()
            advance = kernels.count_serial if serial else kernels.count_parallel
            event = visits = 0
            while event < len(piece):
                event, more = advance(events, settings, (tally, layout.longer, own_ends), scratch, event)
                visits += more
            if (counted_events := np.count_nonzero(events[2])) >= MEASURED_EVENTS:
                self._visits_per_event, self._pieces_swept = visits / counted_events, 0
        with self._adding():
            if serial or len(ends):
                totals[1:].reshape(shape)[...] += by_episode(tally)
            else:
                kernels.collect(tally, layout.longer, totals)
        if len(ends):
            counted = np.flatnonzero(by_episode(tally))
            ends[1 + counted] = (by_episode(own_ends).ravel()[counted] - 1) + piece.times[0]

    def _numbered(self, types: np.ndarray) -> np.ndarray:
        """Each event's place in the table's alphabet, as uint8."""
        if (
            types.max(initial=0) < len(self.types)
            and (self.types[1:] > self.types[:-1]).all()
            and self.types[-1] < len(self.types)
        ):
            return types.astype(np.uint8)
        numbers = np.empty(len(types), np.uint8)
        kernels.translate(types, self._numbers, numbers)
        return numbers
