"""Updates a table of every episode, sixteen types at a time, in one of two ways.

An episode has a minimal occurrence at a cycle when its latest start moves: from `old`, before the cycle, to `new`.
`floor` is the last cycle outside the window, and every start at or before it is as good as none.

`count_serial` and `count_parallel` visit just the episodes whose start moves. If an episode's start did not move,
neither did that of any episode grown from it, so the visit stops there. `sweep_serial` is the plain recurrence, in 16
bits: an event updates the episodes that end in its type. With short episodes that is quicker, because few branches
depend on the events.

`tally`, `longer` and serial `ends` have one row of `width` cells per episode that can grow: cell z stands for that
episode with type z added, and `longer` holds its number. Times are positive, and 0 stands for never.
A narrow number is widened before sums, which numba does by itself but plain Python does not.
"""

import numpy as np
from numba import int64, uint64

from streamminer.episodes.counting.growth_kernels import MINEPI, NONOVERLAP, WINEPI
from streamminer.episodes.counting.simd import (
    VECTOR_SIZE,
    add,
    equal_bits,
    greater_bits,
    if_equal,
    if_greater,
    load,
    lowest_bit,
    maximum,
    minimum,
    multiply,
    prefetch,
    store,
    subtract,
)
from streamminer.jit import Arrays, allocation_free_kernel, inlined_kernel

STEPS_PER_CALL = 1 << 22


LAST_TIME = 2**15 - 1
MAX_SWEPT_WINDOW = 2**14
MAX_SWEPT_TYPES = 64  # a cycle's types are the bits of one integer
MAX_SWEPT_MEAN_GAP = 128


@allocation_free_kernel
def count_serial(
    events: Arrays, settings: tuple[int, int, int, int], table: Arrays, scratch: Arrays, first: int
) -> tuple[int, int]:
    """Count from event `first`, which starts a cycle, for a while. Returns the next event and the visits made.

    `latest` and `origin` are rings with a row per cycle: for each type, when it last occurred before that cycle, and
    the row of that time. Growing an episode at the front by z moves both of its starts to their rows' entries for z.
    """
    times, types, weights = events
    count, window, max_length, width = settings
    tally, longer, ends = table
    latest, origin, numbers, queue = scratch
    blank = len(latest) - width  # a row of zeros after the ring
    here = queue[0]
    steps = 0
    for event in range(first, len(times)):
        time, kind, weight = times[uint64(event)], int64(types[uint64(event)]), weights[uint64(event)]
        if event == first or time != times[uint64(event - 1)]:
            if steps > STEPS_PER_CALL:
                queue[0] = here
                return event, steps
            here = source = 0 if here + width == blank else here + width
        after = 0 if here + width == blank else here + width
        previous = latest[uint64(source + kind)]
        for column in range(0, width, VECTOR_SIZE):
            number = load(numbers, column)
            store(latest, after + column, if_equal(number, kind, time, load(latest, source + column)))
            store(origin, after + column, if_equal(number, kind, here, load(origin, source + column)))
        source = after
        if weight == 0 or previous == time:
            continue

        floor = max(time - window, 0)
        tally[kind] += weight * (time - max(previous, floor) if count == WINEPI else 1)
        if count == NONOVERLAP:
            ends[kind] = time
        queue[1], queue[3] = here, longer[kind]
        queue[2] = origin[uint64(here + kind)] if previous > floor else blank
        head, tail = 1, 4
        for length in range(2, max_length + 1):
            level_end = tail
            while head < level_end:
                new, old, row = queue[uint64(head)], queue[uint64(head + 1)], queue[uint64(head + 2)] * width
                column = 0
                while True:
                    starts, before = load(latest, new + column), maximum(load(latest, old + column), floor)
                    if count == WINEPI:
                        gains = multiply(subtract(maximum(starts, before), before), weight)
                    elif count == MINEPI:
                        gains = if_greater(starts, before, weight, 0)
                    else:
                        ended = load(ends, row + column)
                        gains = if_greater(starts, maximum(before, ended), 1, 0)
                        store(ends, row + column, if_greater(gains, 0, time, ended))
                    store(tally, row + column, add(load(tally, row + column), gains))
                    moved = greater_bits(starts, before) if length < max_length else 0
                    while moved:
                        added = column + lowest_bit(moved)
                        moved &= moved - 1
                        was = origin[uint64(old + added)]
                        queue[uint64(tail)] = origin[uint64(new + added)]
                        queue[uint64(tail + 1)] = was if latest[uint64(old + added)] > floor else blank
                        queue[uint64(tail + 2)] = grown = longer[uint64(row + added)]
                        prefetch(tally, grown * width)
                        tail += 3
                    column += VECTOR_SIZE
                    if column >= width:
                        break
                head += 3
        steps += tail // 3
    return len(times), steps


@inlined_kernel
def _count_disjoint(tally: np.ndarray, ends: np.ndarray, episode: int, start: int, time: int) -> None:
    ended = ends[uint64(episode)]
    tally[uint64(episode)] += start > ended
    ends[uint64(episode)] = time if start > ended else ended


@allocation_free_kernel
def count_parallel(
    events: Arrays, settings: tuple[int, int, int, int], table: Arrays, scratch: Arrays, first: int
) -> tuple[int, int]:
    """Count from event `first`, which starts a cycle, as `count_serial` does. Not for winepi.

    Row m of `new` holds each type's (m + 1)-th latest time, and `old` the same before this cycle. An episode's start
    moves only if its oldest element's does, so it is visited from that element, with ties going to the lower type.
    Non-overlapped counts need one state per episode, so their `tally` and `ends` go by episode number, not by cell.
    """
    times, types, weights = events
    count, window, max_length, width = settings
    tally, longer, ends = table
    new, old, numbers, queue = scratch
    usable = max_length * width  # from here on `old` holds the times that may join the current oldest element
    spare = len(old) - VECTOR_SIZE
    event, steps = first, 0
    while event < len(times) and steps < STEPS_PER_CALL:
        time, weight = times[uint64(event)], weights[uint64(event)]
        floor = max(time - window, 0)
        for cell in range(0, usable, VECTOR_SIZE):
            store(old, cell, maximum(load(new, cell), floor))
        while event < len(times) and times[uint64(event)] == time:
            kind = int64(types[uint64(event)])
            column = kind & -VECTOR_SIZE
            number, shifted = load(numbers, column), maximum(load(new, column), time)
            for cell in range(column, usable, width):
                held = load(new, cell)
                store(new, cell, if_equal(number, kind, shifted, held))
                shifted = held
            event += 1
        arrived, first_kind = equal_bits(load(new, 0), time), 0
        while weight and (arrived or first_kind + VECTOR_SIZE < width):
            if not arrived:
                first_kind += VECTOR_SIZE
                arrived = equal_bits(load(new, first_kind), time)
                continue
            kind = first_kind + lowest_bit(arrived)
            arrived &= arrived - 1
            episode = 0
            for copies in range(1, max_length + 1):
                before, start = old[uint64((copies - 1) * width + kind)], new[uint64((copies - 1) * width + kind)]
                cell = episode * width + kind
                episode = longer[uint64(cell)]
                if start <= before:
                    continue
                if count == NONOVERLAP:
                    _count_disjoint(tally, ends, episode, start, time)
                else:
                    tally[uint64(cell)] += weight
                for column in range(0, width, VECTOR_SIZE):
                    number = load(numbers, column)
                    needed = if_equal(number, kind, time, if_greater(number, kind, before - 1, before))
                    for cell in range(column, (max_length - copies) * width, width):
                        store(old, usable + cell, if_greater(load(old, cell), needed, load(new, cell), 0))

                queue[0], queue[1], queue[2], queue[3] = episode, start, 0, 0
                head, tail = 0, 4
                for length in range(copies + 1, max_length + 1):
                    level_end = tail
                    while head < level_end:
                        row, start = queue[uint64(head)] * width, queue[uint64(head + 1)]
                        last, repeats = queue[uint64(head + 2)], queue[uint64(head + 3)]
                        column = last & -VECTOR_SIZE
                        while True:
                            number = load(numbers, column)
                            again = if_equal(number, last, load(old, usable + repeats + column), 0)
                            starts = minimum(if_greater(number, last, load(old, usable + column), again), start)
                            if count == MINEPI:
                                gains = if_greater(starts, before, weight, 0)
                                store(tally, row + column, add(load(tally, row + column), gains))
                            moved = greater_bits(starts, before) if length < max_length or count == NONOVERLAP else 0
                            if length == max_length:  # most visits end here
                                store(old, spare, starts)
                                while moved:
                                    place, moved = lowest_bit(moved), moved & moved - 1
                                    grown = longer[uint64(row + column + place)]
                                    _count_disjoint(tally, ends, grown, old[uint64(spare + place)], time)
                            while moved:
                                added = column + lowest_bit(moved)
                                moved &= moved - 1
                                level = repeats if added == last else 0
                                grown, begins = (
                                    longer[uint64(row + added)],
                                    min(start, old[uint64(usable + level + added)]),
                                )
                                if count == NONOVERLAP:
                                    _count_disjoint(tally, ends, grown, begins, time)
                                queue[uint64(tail)], queue[uint64(tail + 1)] = grown, begins
                                queue[uint64(tail + 2)], queue[uint64(tail + 3)] = added, level + width
                                tail += 4
                            column += VECTOR_SIZE
                            if column >= width:
                                break
                        head += 4
                steps += tail // 4
    return event, steps


@allocation_free_kernel
def collect(tally: np.ndarray, episodes: np.ndarray, totals: np.ndarray) -> None:
    """Add each cell of `tally` to the total of its episode."""
    for cell in range(len(episodes)):
        totals[uint64(episodes[cell])] += tally[cell]


@allocation_free_kernel
def translate(types: np.ndarray, numbers: np.ndarray, translated: np.ndarray) -> None:
    """`numbers[types]`, without numpy's detour through 64-bit indexes."""
    for event in range(len(types)):
        translated[event] = numbers[types[event]]


@allocation_free_kernel
def sweep_serial(
    events: tuple[np.ndarray, np.ndarray, int],
    settings: tuple[int, int, int, int],
    table: tuple[np.ndarray, np.ndarray],
    scratch: Arrays,
    levels: np.ndarray,
) -> None:
    """Add the gains of the events after `lead` to `tally`, and update the non-overlapped `ends`.

    The last type is the most significant in the order of cells, so an event updates slices of one length from those of
    the length before. It skips the slices whose own last type has not come since the event's type last did.

    `starts`, `gains` and `ended` are 16-bit, relative to a base that moves on whenever a time would not fit.
    `levels[k]` is the first cell of the episodes of k + 1 events.
    """
    times, types, lead = events
    count, window, max_length, width = settings
    tally, ends = table
    starts, gains, ended, numbers = scratch
    state = starts, gains, ended
    first = base = 0
    while first < len(times):
        shift = max(times[first] - window - base, 0)
        base += shift
        for cell in range(len(starts)):
            starts[cell] = max(int64(starts[cell]) - shift, 0)
            ended[cell] = max(ends[cell] - base, 0) if first >= lead else LAST_TIME
            gains[cell] = 0
        counting, limit = first >= lead, len(times) if first >= lead else lead
        while first < limit and times[first] - base <= LAST_TIME:
            now, arrived = times[uint64(first)], 0
            while first < limit and times[uint64(first)] == now:
                arrived |= 1 << int(types[uint64(first)])
                first += 1
            time = now - base
            floor = max(time - window, 0)
            for length in range(max_length - 1, 1, -1):  # long first, so each reads its prefix from before the cycle
                shorter, size = levels[uint64(length - 1)], levels[uint64(length - 1)] - levels[uint64(length - 2)]
                kinds = arrived
                while kinds:
                    kind, kinds = lowest_bit(kinds), kinds & kinds - 1
                    distance, since = (kind + 1) * (levels[uint64(length)] - shorter), starts[uint64(kind)] - 1
                    for column in range(0, width, VECTOR_SIZE):
                        moved = greater_bits(load(starts, column), max(since, floor))
                        while moved:
                            source, moved = shorter + (column + lowest_bit(moved)) * size, moved & moved - 1
                            stop = source + size
                            while True:
                                _offer(state, source + distance, load(starts, source), count, time, floor)
                                source += VECTOR_SIZE
                                if source >= stop:
                                    break
            for column in range(0, width, VECTOR_SIZE):
                latest = offered = load(starts, column)
                kinds = arrived
                while kinds:
                    kind, kinds = lowest_bit(kinds), kinds & kinds - 1
                    offered = if_equal(load(numbers, column), kind, time, offered)
                    if max_length > 1:
                        _offer(state, (kind + 1) * width + column, latest, count, time, floor)
                _offer(state, column, offered, count, time, floor)
        for cell in range(len(starts) if counting else 0):
            tally[cell] += gains[cell]
            ends[cell] = int64(ended[cell]) + base


@inlined_kernel
def _offer(state: Arrays, cell: int, new: object, count: int, time: int, floor: int) -> None:
    starts, gains, ended = state
    before = maximum(load(starts, cell), floor)
    if count == WINEPI:
        gained = subtract(maximum(new, before), before)
    elif count == MINEPI:
        gained = if_greater(new, before, 1, 0)
    else:
        before = maximum(load(ended, cell), before)
        gained = if_greater(new, before, 1, 0)
        store(ended, cell, if_greater(new, before, time, load(ended, cell)))
    store(gains, cell, add(load(gains, cell), gained))
    store(starts, cell, new)
