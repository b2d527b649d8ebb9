"""Serial winepi and minepi of every episode of up to three events, for hundreds of types.

Such a table is far larger than the cache. So the events are taken type by type, each as the middle of `a -> b -> c`,
and only the slice of one `b` is in use at a time. A window that holds the episode is credited to the first `b` after
its first `a`. That makes the gains of one `b` a row over `a` for each type `c` that follows it.
"""

import numpy as np
from numba import int64, uint64

from streamminer.episodes.counting.simd import VECTOR_SIZE, add, if_greater, load, maximum, prefetch, store, subtract
from streamminer.jit import Arrays, allocation_free_kernel, inlined_kernel

MAX_WINDOW, NARROW_WINDOW = 1 << 20, 256


@allocation_free_kernel
def count_around(
    events: Arrays, settings: tuple[bool, int, int, int, int], scratch: Arrays, totals: np.ndarray
) -> None:
    """Add `sign` times the counts of these events to `totals`, which has a `SerialLayout` of `kinds` types.

    `times` start above the window, and have one more that no window reaches at each end. `order` lists the events
    by type. `latest` and `earlier` hold how far into the window each type last came, before this `b` and before the
    previous one. `gains` are emptied before they overflow, which is after `most` events.
    """
    times, types, order = events
    by_windows, window, kinds, most, sign = settings
    gains, latest, earlier, marks = scratch
    width, held, previous, emptied = len(latest), 0, 0, 0
    for place in range(len(order)):
        pivot = int64(order[place])
        now, middle, ahead = int64(times[pivot]), int64(types[pivot]), order[min(place + 2, len(order) - 1)]
        prefetch(types, ahead)
        for line in range(-32, 33, 16):
            prefetch(times, ahead + line)
        if now != previous:
            floor, event, held = now - window, pivot, held + 1
            totals[1 + middle] += sign * (min(now - previous, window) if by_windows else 1)
            for column in range(0, width, VECTOR_SIZE):
                blank = subtract(load(latest, column), load(latest, column))
                store(latest, column, blank)
                store(earlier, column, blank)
            while times[uint64(event - 1)] > floor:
                event -= 1
            while times[uint64(event)] < now:
                latest[types[uint64(event)]] = times[uint64(event)] - floor
                if times[uint64(event)] < previous:
                    earlier[types[uint64(event)]] = times[uint64(event)] - floor
                event += 1
            _add_row(scratch, kinds * width, 0, by_windows)
            marks[kinds], cleared, again, closed = place + 1, event, now, now
            while times[uint64(event)] < now + window:
                time, last = int64(times[uint64(event)]), int64(types[uint64(event)])
                if not by_windows:  # once an `a` and a `b` have come again, the earlier `a` starts nothing minimal
                    closed = again if again < time else closed
                    again = time if last == middle else again
                    while times[uint64(cleared)] < closed:
                        latest[types[uint64(cleared)]] = 0
                        cleared += 1
                if marks[uint64(last)] <= place and time > now:
                    marks[uint64(last)] = place + 1
                    _add_row(scratch, last * width, time - now, by_windows)
                event += 1
        ends_type = place + 1 == len(order) or types[order[place + 1]] != middle
        previous = 0 if ends_type else now
        if ends_type or held == most:
            for last in range(kinds + 1):
                if marks[last] > emptied:
                    first = (1 + middle + (last + 1) * kinds * (last < kinds)) * kinds + 1
                    own, row = totals[first : first + kinds], gains[last * width : (last + 1) * width]
                    for column in range(kinds):
                        own[column] += sign * int64(row[column])
                        row[column] = 0
            held, emptied = 0, place + 1


@inlined_kernel
def _add_row(scratch: Arrays, row: int, distance: int, by_windows: bool) -> None:
    gains, latest, earlier, _ = scratch
    column = 0
    while True:
        before, starts = maximum(load(earlier, column), distance), load(latest, column)
        gained = subtract(maximum(starts, before), before) if by_windows else if_greater(starts, before, 1, 0)
        store(gains, row + column, add(load(gains, row + column), gained))
        column += VECTOR_SIZE
        if column >= len(latest):
            break
