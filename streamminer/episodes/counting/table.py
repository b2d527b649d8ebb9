"""Exact counts of every possible episode, for alphabets small enough to give each a place."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from streamminer.episodes.counting import table_kernels as kernels
from streamminer.episodes.counting.distinct_windows import NOVEL_SHARE
from streamminer.episodes.counting.parts import CountedPart
from streamminer.episodes.counting.pieces import NEVER, NO_WINDOW, RunPiece
from streamminer.episodes.counting.profiles import add_windows
from streamminer.episodes.counting.rows import Counts, look_up, padded, sorted_rows
from streamminer.episodes.counting.simd import VECTOR_SIZE
from streamminer.options import COUNTS, MAX_WINDOW, Measure

MAX_TYPES = 127
MAX_CELLS = 1_200_000
MAX_SPAN = 2**63 - 2 * MAX_WINDOW

# A sweep step updates sixteen episodes, and most are skipped. A visit does too, but pays for branches and look-ups.
STEPS_PER_VISIT = 24
ALWAYS_SWEPT_STEPS = 300
PIECES_BETWEEN_VISITS = 16
MEASURED_EVENTS = 256
SHORT_SWEEP_STEPS, SHORT_SWEEP_NOVEL_SHARE = 40, 0.03


def _width(type_count: int) -> int:
    return max(1, math.ceil(type_count / VECTOR_SIZE)) * VECTOR_SIZE


def fits(type_count: int, kind: str, max_length: int) -> bool:
    """Whether a table for this many types is small enough."""
    if kind == "serial":
        rows = sum(type_count**length for length in range(max_length))
    else:
        rows = math.comb(type_count + max_length - 1, max_length - 1)
    return type_count <= MAX_TYPES and rows * _width(type_count) <= MAX_CELLS


@lru_cache(maxsize=8)
def _layout(type_count: int, kind: str, max_length: int) -> tuple[np.ndarray, np.ndarray]:
    """Every episode, from the empty one on in the order of `row_keys`, and the kernels' `longer`."""
    levels, kinds = [np.empty((1, 0), np.int8)], np.arange(type_count, dtype=np.int8)
    for length in range(max_length):
        level = np.column_stack([np.repeat(levels[-1], type_count, axis=0), np.tile(kinds, len(levels[-1]))])
        levels.append(level[level[:, -1] >= level[:, -2]] if kind == "parallel" and length else level)
    episodes = np.concatenate([padded(level, max_length) for level in levels])
    rows = len(episodes) - len(levels[-1])
    longer = np.zeros((rows, _width(type_count)), np.int32)  # spare cells stand for the empty episode
    if kind == "serial":
        first = 0
        for level in levels[:-1]:
            stop = first + len(level)
            longer[first:stop, :type_count] = stop + np.arange(len(level) * type_count).reshape(-1, len(level)).T
            first = stop
    else:
        grown = np.repeat(episodes[:rows], type_count, axis=0)
        grown[:, -1] = np.tile(kinds, rows)
        numbers = look_up(episodes, np.arange(len(episodes)), sorted_rows(grown), 0)
        longer[:, :type_count] = numbers.reshape(rows, type_count)
    return episodes.astype(np.int8), longer.ravel()


def _aligned_zeros(size: int, dtype: type) -> np.ndarray:
    """Zeros whose rows do not straddle cache lines."""
    spare: np.ndarray = np.zeros(size + 64, dtype)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size]


class CountTable:
    """The counts so far. It grows as new types come, until it would be too large."""

    def __init__(self, measure: Measure, max_length: int) -> None:
        self._measure, self._max_length = measure, max_length
        self._by_profile = (measure.count, measure.kind) == ("winepi", "parallel")
        self._types = np.empty(0, np.int32)
        self._numbers = np.full(1 << 16, -1, np.int8)
        self._episodes, self._longer = np.full((1, max_length), -1, np.int32), np.zeros(VECTOR_SIZE, np.int32)
        self._totals, self._closed, self._ends = np.zeros(1, np.int64), np.zeros(1, np.int64), np.full(1, NEVER)
        self._swept: tuple[np.ndarray, np.ndarray] | None = None
        self._visits_per_event, self._pieces_swept = 0.0, 0
        self._events = self._closed_events = 0

    def admit(self, piece: RunPiece) -> bool:
        """Make room for the piece's types, if that is possible."""
        if int(piece.times[-1]) - int(piece.times[0]) >= MAX_SPAN:
            return False
        new = self._numbered(piece.types) < 0
        if not new.any():
            return True
        types = np.union1d(self._types, np.flatnonzero(np.bincount(piece.types[new]))).astype(np.int32)
        if not fits(len(types), self._measure.kind, self._max_length):
            return False
        numbered, self._longer = _layout(len(types), self._measure.kind, self._max_length)
        episodes = np.append(types, np.int32(-1))[numbered]
        # The order of episodes does not depend on the alphabet, so the old ones are those without a new type.
        old = np.append(self._numbers[types] >= 0, True)[numbered].all(axis=1) if len(self._types) else 0
        grown = [np.full(len(episodes), blank, np.int64) for blank in (0, 0, NEVER)]
        for wide, narrow in zip(grown, (self._totals, self._closed, self._ends), strict=True):
            wide[old] = narrow if len(self._types) else narrow[0]
        self._totals, self._closed, self._ends = grown
        self._types, self._episodes = types, episodes
        self._numbers[types] = np.arange(len(types))
        rows = self._longer.reshape(-1, _width(len(types)))
        short = (self._measure.window or NO_WINDOW) <= kernels.MAX_SWEPT_WINDOW
        sweeps = self._measure.kind == "serial" and short and len(types) <= kernels.MAX_SWEPT_TYPES
        self._swept = kernels.sweep_layout(rows, len(types), self._max_length) if sweeps else None
        return True

    def add(self, piece: RunPiece) -> None:
        """Count a piece that was admitted."""
        self._count(piece, self._totals, self._ends)
        self._events += piece.events

    def so_far(self, pending: list[RunPiece]) -> CountedPart:
        """The counts so far, with those of `pending` pieces, which were admitted but are not kept."""
        totals, ends = self._totals.copy(), self._ends.copy()
        for piece in pending:
            self._count(piece, totals, ends)
        return self._listing(totals, ends, self._events + sum(piece.events for piece in pending))

    def close_interval(self) -> CountedPart:
        """The counts since the last call."""
        listing = self._listing(self._totals - self._closed, self._ends, self._events - self._closed_events)
        self._closed, self._closed_events = self._totals.copy(), self._events
        return listing

    def _listing(self, counts: np.ndarray, ends: np.ndarray, events: int) -> CountedPart:
        seen = np.flatnonzero(counts)
        found = Counts(self._episodes.take(seen, axis=0), counts[seen])
        return CountedPart(found, ends[seen] if self._measure.count == "nonoverlap" else None, events)

    def novel_share(self, piece: RunPiece) -> float:
        """The share of new windows in the coming piece up to which `DistinctWindows` saves this table time."""
        if self._by_profile:
            return 0
        if not len(self._types):
            self.admit(piece)
        short = self._swept is not None and self._sweep_steps() <= SHORT_SWEEP_STEPS
        return SHORT_SWEEP_NOVEL_SHARE if short else NOVEL_SHARE

    def _sweep_steps(self) -> int:
        return len(self._longer) // VECTOR_SIZE // len(self._types)

    def _sweep_is_quicker(self) -> bool:
        """Judged by the last piece whose episodes were visited. Now and then one is, since programs change."""
        steps = self._sweep_steps()
        measured = self._pieces_swept < PIECES_BETWEEN_VISITS and steps <= STEPS_PER_VISIT * self._visits_per_event
        return steps <= ALWAYS_SWEPT_STEPS or measured

    def _count(self, piece: RunPiece, totals: np.ndarray, ends: np.ndarray) -> None:
        types = self._numbered(piece.types)
        if self._by_profile:
            longer = self._longer.reshape(-1, _width(len(self._types)))
            add_windows((piece.times, types, piece.lead), self._measure.window or 0, self._max_length, longer, totals)
        else:
            self._count_occurrences(piece, types, totals, ends)

    def _count_occurrences(self, piece: RunPiece, types: np.ndarray, totals: np.ndarray, ends: np.ndarray) -> None:
        count, serial, width = self._measure.count, self._measure.kind == "serial", _width(len(self._types))
        span = int(piece.times[-1]) - int(piece.times[0]) + 1
        window = self._measure.window or NO_WINDOW
        window, first_time = (window, window) if count == "winepi" else (min(window, span), 1)
        most = max(span + first_time, 0 if piece.repeats is None else piece.events * first_time)
        dtype = np.int32 if most < 2**31 else np.int64
        times: np.ndarray = np.empty(len(piece), dtype)
        np.subtract(piece.times, piece.times[0], out=times, casting="unsafe")
        times += first_time

        owners = self._longer if serial or count != "nonoverlap" else np.arange(len(totals), dtype=np.int32)
        plain = piece.repeats is None and span <= kernels.MAX_SWEPT_MEAN_GAP * len(piece)
        swept = self._swept if plain and self._sweep_is_quicker() else None
        owners = owners if swept is None else swept[0]
        tally, own_ends = _aligned_zeros(len(owners), dtype), _aligned_zeros(len(owners), dtype)
        if count == "nonoverlap":
            recent = (ends >= piece.times[0]) & (ends != NEVER)
            own_ends[:] = np.where(recent, ends - piece.times[0] + 1, 0).take(owners)
        settings = COUNTS.index(count), window, self._max_length, width
        if swept is not None:
            narrow = *(_aligned_zeros(len(tally), np.int16) for _ in range(3)), np.arange(width, dtype=np.int16)
            kernels.sweep_serial((times, types, piece.lead), settings, (tally, own_ends), narrow, swept[1])
            self._pieces_swept += 1
        else:
            rows = min(window, len(piece)) + 3 if serial else 2 * self._max_length
            rings = _aligned_zeros(rows * width, dtype), _aligned_zeros(rows * width, dtype)
            scratch = *rings, np.arange(width, dtype=dtype), np.zeros(4 * len(self._longer) // width + 8, np.int64)
            events, advance = (
                (times, types, piece.weights()),
                kernels.count_serial if serial else kernels.count_parallel,
            )
            event = visits = 0
            while event < len(piece):
                event, more = advance(events, settings, (tally, self._longer, own_ends), scratch, event)
                visits += more
            if (counted_events := np.count_nonzero(events[2])) >= MEASURED_EVENTS:
                self._visits_per_event, self._pieces_swept = visits / counted_events, 0
        kernels.collect(tally, owners, totals)
        if count == "nonoverlap":
            counted = np.flatnonzero(tally)
            ends[owners[counted]] = (own_ends[counted] - 1) + piece.times[0]

    def _numbered(self, types: np.ndarray) -> np.ndarray:
        """Each event's place in the table's alphabet, as int8; -1 for a new type."""
        if len(self._types) and types.max() <= self._types[-1] == len(self._types) - 1:
            return types.astype(np.int8)
        numbers = np.empty(len(types), np.int8)
        kernels.translate(types, self._numbers, numbers)
        return numbers
