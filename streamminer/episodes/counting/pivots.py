"""Serial winepi and minepi of every episode of up to three events, for hundreds of types.

Such a table is far larger than the cache. So the events are taken type by type, each as the middle of `a -> b -> c`,
and only the slice of one `b` is in use at a time. A window that holds the episode is credited to the first `b` after
its first `a`. That makes the gains of one `b` a row over `a` for each type `c` that follows it.
"""

import numpy as np
from numba import int64, uint64

from streamminer.episodes.counting.simd import (
    VECTOR_SIZE,
    add,
    load,
    minimum,
    prefetch,
    store,
    subtract,
    subtract_or_zero,
)
from streamminer.jit import Arrays, allocation_free_kernel, inlined_kernel

MAX_WINDOW, NARROW_WINDOW = 1 << 20, 256


@allocation_free_kernel
def count_around(
    events: Arrays, settings: tuple[bool, int, int, int, int], scratch: Arrays, totals: np.ndarray
) -> None:
    """Add `sign` times the counts of these events to `totals`, which has a `SerialLayout` of `kinds` types.

    `times` start above the window, and have one more that no window reaches at each end. `order` lists the events
    by type. For each type `a`, `latest` is how far the `c` may lie, and `caps` the most that it can gain.
    `gains` are emptied before they overflow, which is after `most` events.
    """
    times, types, order = events
    by_windows, window, kinds, most, sign = settings
    gains, latest, caps, marks, rows = scratch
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
                store(caps, column, blank)
            while times[uint64(event - 1)] >= now:
                event -= 1
            before = event - 1
            while times[uint64(before)] > floor:
                kind, reach = uint64(types[uint64(before)]), times[uint64(before)] - floor
                if times[uint64(before)] >= previous:
                    latest[kind] = max(latest[kind], reach)
                    caps[kind] = latest[kind] if by_windows else 1
                elif by_windows:  # earlier windows go to the previous `b`
                    caps[kind] = min(caps[kind], max(latest[kind] - reach, 0))
                before -= 1
            rows[0], rows[1], marks[kinds], listed, cleared = kinds * width, 0, place + 1, 2, event
            while times[uint64(event)] < now + window:
                time, last = int64(times[uint64(event)]), uint64(types[uint64(event)])
                if last == middle and not by_windows:  # an `a` that has come again starts the minimal one from here
                    while times[uint64(cleared)] < time:
                        kind, cleared = uint64(types[uint64(cleared)]), cleared + 1
                        latest[kind] = min(latest[kind], time - now + 1)
                if time > now:
                    rows[uint64(listed)], rows[uint64(listed + 1)] = int64(last) * width, time - now
                    listed, marks[last] = listed + 2 * (marks[last] <= place), place + 1
                event += 1
            _add_rows(scratch, listed)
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
def _add_rows(scratch: Arrays, listed: int) -> None:
    """`rows` has the first cell and the distance of each `c`. Four vectors at a time stay in registers."""
    gains, latest, caps, _, rows = scratch
    column, step = 0, VECTOR_SIZE
    while column + 4 * step <= len(latest):
        one, two = (load(latest, column), load(caps, column)), (load(latest, column + step), load(caps, column + step))
        three = load(latest, column + 2 * step), load(caps, column + 2 * step)
        four = load(latest, column + 3 * step), load(caps, column + 3 * step)
        for entry in range(0, listed, 2):
            cell, distance = rows[uint64(entry)] + column, rows[uint64(entry + 1)]
            _add(gains, cell, one, distance)
            _add(gains, cell + step, two, distance)
            _add(gains, cell + 2 * step, three, distance)
            _add(gains, cell + 3 * step, four, distance)
        column += 4 * step
    while column < len(latest):
        one = load(latest, column), load(caps, column)
        for entry in range(0, listed, 2):
            _add(gains, rows[uint64(entry)] + column, one, rows[uint64(entry + 1)])
        column += step


@inlined_kernel
def _add(gains: np.ndarray, cell: int, limits: tuple[object, object], distance: int) -> None:
    store(gains, cell, add(load(gains, cell), minimum(subtract_or_zero(limits[0], distance), limits[1])))
