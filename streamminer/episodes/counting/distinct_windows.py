"""Counts each distinct window once.

Programs loop, so the same window of events comes again and again, and each time winepi and minepi gain the same.
One copy of each window is kept, with the number of times it came, and the counters see only those.

Windows are stored overlapping, as stretches of the input. While the input repeats a stored stretch, its windows are
that stretch's windows, and checking this is a comparison of sixteen events at a time. Where the two part, a cache of
earlier jumps usually knows where to go on. Only then is a window hashed, and a match is always compared in full.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numba import int64, uint64

from streamminer.episodes.counting.pieces import NEVER, RunPiece, side_by_side
from streamminer.episodes.counting.simd import VECTOR_SIZE, equal_bits, load, lowest_bit
from streamminer.jit import allocation_free_kernel, inlined_kernel
from streamminer.options import Measure

# An event is one int32: its type, whether it ends its cycle, and the gap before it, up to the window.
# The sign marks a stored event that is there only as part of a later event's window.
TYPE_BITS, ENDS_CYCLE, GAP_SHIFT, FILLER = 0xFFFF, 1 << 16, 17, -(1 << 31)
MAX_WINDOW = (1 << 14) - 1

PLACE_BITS = 19
STORED_EVENTS = 1 << PLACE_BITS
JUMP_BITS = 17
MAX_EVENTS_HELD = 1 << 24
MIN_PIECE_EVENTS = 1024
MAX_REST_PIECES = 32
NOVEL_SHARE = 0.7
MAX_CREDIT_EVENTS = 600_000
NOISE_EVENTS = 256
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

Store = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Events; their times; the change in repeats at each; a hash table of windows; and the cache of jumps."""


@inlined_kernel
def _gap(times: np.ndarray, earlier: int, later: int, window: int) -> np.int64:
    """The cycles between two events, up to the window. The full difference may not fit an int64."""
    return int64(min(uint64(times[uint64(later)] - times[uint64(earlier)]), uint64(window)))


@allocation_free_kernel
def _encode(times: np.ndarray, types: np.ndarray, window: int, codes: np.ndarray) -> None:
    last = len(times) - 1
    for event in range(1, last):
        gap = _gap(times, event - 1, event, window)
        ends_cycle = times[uint64(event + 1)] != times[uint64(event)]
        codes[uint64(event)] = types[uint64(event)] | ends_cycle * ENDS_CYCLE | gap << GAP_SHIFT
    codes[last] = int64(types[last]) | ENDS_CYCLE | _gap(times, last - 1, last, window) << GAP_SHIFT
    codes[0] = int64(types[0]) | (times[1] != times[0]) * ENDS_CYCLE | window << GAP_SHIFT
    codes[last + 1] = -1  # equal to nothing stored


@allocation_free_kernel
def _absorb(
    events: tuple[np.ndarray, np.ndarray, int], limits: tuple[int, int], powers: np.ndarray, store: Store, used: int
) -> tuple[int, int, int]:
    """Find or store the window that ends at each event after the context, giving up between cycles if too many are new.

    Returns:
        The first event not taken, the size of the store, and the number of new windows.
    """
    times, codes, lead = events
    window, most_novel = limits
    stored, clock, changes, windows, jumps = store
    event, place, novel, copied = lead, 0, 0, -2
    low, hashed, rolling = 0, 0, uint64(0)  # `rolling` is the hash of the events after `low`, up to `hashed`
    while event < len(times):
        origin = place  # the stored twin of the window that ends just before `event`; 0 if none
        if origin:
            same = VECTOR_SIZE
            while same == VECTOR_SIZE:
                same = lowest_bit(~equal_bits(load(codes, event), load(stored, origin + 1)))
                event, origin = event + same, origin + same
            changes[uint64(place)] += 1
            changes[uint64(origin + 1)] -= 1
            if event == len(times):
                return event, used, novel
        code = codes[uint64(event)]
        jump = uint64(int64(origin) << 32 | code) * MULTIPLIER >> uint64(64 - JUMP_BITS)
        place = jumps[jump] & 0xFFFFFFFF
        if origin and jumps[jump] >> 32 == origin and stored[uint64(place)] == code:
            event += 1
            continue

        if _gap(times, hashed, event, window) == window:
            low = event
            while low and _gap(times, low - 1, event, window) < window:
                low -= 1
            hashed, rolling = low, uint64(0)
        while hashed < event:
            hashed += 1
            rolling = rolling * MULTIPLIER + uint64(codes[uint64(hashed)])
        while _gap(times, low, event, window) == window:
            low += 1
            rolling -= uint64(codes[uint64(low)]) * powers[uint64(event - low)]
        oldest = codes[low] & (TYPE_BITS | ENDS_CYCLE)  # the gap before it is outside the window
        mixed = (rolling ^ rolling >> uint64(29) ^ uint64(oldest) << uint64(40)) * MULTIPLIER
        slot, tag = (
            int64(mixed >> uint64(63 - PLACE_BITS)) & (len(windows) - 1),
            int64(mixed >> uint64(32)) & 0xFFF,
        )
        while windows[slot]:
            place = windows[slot] & (STORED_EVENTS - 1)
            first = place - (event - low)
            if windows[slot] >> PLACE_BITS == tag and first > 0 and clock[place] - clock[first - 1] >= window:
                differences = stored[first] & (TYPE_BITS | ENDS_CYCLE) ^ oldest
                for step in range(1, event - low + 1):
                    differences |= stored[uint64(first + step)] & ~FILLER ^ codes[uint64(low + step)]
                if not differences:
                    break
            slot = (slot + 1) & (len(windows) - 1)
        if not windows[slot]:
            for source in range(max(low, copied + 1), event + 1):
                copy = codes[uint64(source)] if source == copied + 1 else oldest | window << GAP_SHIFT
                stored[used], clock[used] = copy | FILLER, clock[used - 1] + (copy >> GAP_SHIFT)
                used, copied = used + 1, source
            place, novel = used - 1, novel + 1
            stored[place], windows[slot] = code, tag << PLACE_BITS | place
        jumps[jump] = int64(origin) << 32 | place
        event += 1
        if code & ENDS_CYCLE and (novel > most_novel or novel > NOISE_EVENTS + 0.95 * (event - lead)):
            break
    changes[place] += 1
    changes[place + 1] -= 1
    return event, used, novel


@allocation_free_kernel
def _gather(store: Store, used: int, window: int, times: np.ndarray, types: np.ndarray, repeats: np.ndarray) -> int:
    """Fill the ends of the arrays with the windows that came since the last call. Returns where they start."""
    stored, clock, changes, _, _ = store
    first, came, weight, needed_after = len(times), 0, 0, clock[used - 1]
    for place in range(used - 1, 0, -1):
        came -= changes[uint64(place + 1)]
        changes[uint64(place + 1)] = 0
        if came == 0 and clock[uint64(place)] <= needed_after:
            continue
        if stored[place] & ENDS_CYCLE:
            weight = came
        elif clock[place] != clock[place + 1] or first == len(times) or times[first] != clock[place]:
            weight = 0  # this copy of the cycle is incomplete, or did not come
        if weight:
            needed_after = clock[place] - window
        if clock[place] > needed_after:
            first -= 1
            times[first], types[first], repeats[first] = clock[place], stored[place] & TYPE_BITS, weight
    changes[1] = 0
    return first


class DistinctWindows:
    """Turns pieces into fewer and shorter ones with the same counts. It steps aside while windows do not repeat."""

    def __init__(self, measure: Measure) -> None:
        usable = measure.count != "nonoverlap" and measure.window is not None and measure.window <= MAX_WINDOW
        self._window = measure.window if usable and measure.window else 0
        self._store: Store | None = None
        self._powers: np.ndarray = np.empty(0, np.uint64)
        self._used = 1
        self._credit = 0.0
        self._context: RunPiece | None = None
        self._events, self._rest, self._next_rest = 0, 0, 0

    def add(self, piece: RunPiece, novel_share: float = NOVEL_SHARE) -> Iterator[RunPiece]:
        """Take a piece, and yield those that cannot be held back.

        `novel_share` is the share of new windows above which counting every event is quicker.
        """
        if not self._window or not novel_share or self._rest or not MIN_PIECE_EVENTS <= len(piece) < STORED_EVENTS // 2:
            self._rest = max(self._rest - 1, 0)
            yield from self.drain()
            yield piece
            return
        if self._store is None or 2 * (self._used + len(piece)) >= len(self._store[3]):
            yield from self.drain()
            size = STORED_EVENTS if self._store else 1 << (len(piece) + 1).bit_length()  # a short run needs little
            self._store, self._used = _empty_store(size), 1
        if len(self._powers) < len(piece):
            self._powers = np.cumprod(np.append(np.uint64(1), np.full(2 * len(piece), MULTIPLIER)))
        if self._context is None:
            self._context = RunPiece(piece.times[: piece.lead].copy(), piece.types[: piece.lead].copy(), piece.lead, 0)
        codes = np.empty(len(piece) + VECTOR_SIZE, np.int32)
        _encode(piece.times, piece.types, self._window, codes)
        # New windows are an investment, since a new loop starts with nothing else. Earlier savings pay for some.
        self._credit = min(self._credit, novel_share * MAX_CREDIT_EVENTS) + novel_share * piece.events
        events, limits = (piece.times, codes, piece.lead), (self._window, int(self._credit))
        stop, self._used, novel = _absorb(events, limits, self._powers, self._store, self._used)
        self._events += stop - piece.lead
        self._credit = max(self._credit - novel, 0)
        if stop < len(piece):
            self._rest, self._next_rest = self._next_rest, min(2 * self._next_rest + 1, MAX_REST_PIECES)
            yield from self.drain()
            first = int(np.searchsorted(piece.times, max(int(piece.times[stop]) - self._window, NEVER)))
            yield RunPiece(piece.times[first:], piece.types[first:], stop - first, len(piece) - stop)
            return
        self._next_rest = 0
        if self._events >= MAX_EVENTS_HELD:
            yield from self.drain()

    def drain(self) -> Iterator[RunPiece]:
        """Yield what is held back. The windows stay known."""
        if self._store is None or self._context is None:
            return
        times, types, repeats = (np.empty(self._used, dtype) for dtype in (np.int64, np.uint16, np.int32))
        first = _gather(self._store, self._used, self._window, times, types, repeats)
        pieces = [self._context, RunPiece(times[first:], types[first:], 0, self._events, repeats[first:])]
        self._context, self._events = None, 0
        yield side_by_side(pieces, self._window)


def _empty_store(events: int) -> Store:
    size = events + VECTOR_SIZE + 1
    stored, clock, changes = np.full(size, FILLER, np.int32), np.zeros(size, np.int64), np.zeros(size, np.int32)
    return stored, clock, changes, np.zeros(2 * events, np.int32), np.zeros(1 << JUMP_BITS, np.int64)
