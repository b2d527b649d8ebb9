"""Visits just the episodes that have a minimal occurrence ending at each cycle, sixteen types at a time.

An episode has one when its latest start moves: from `old`, before the cycle, to `new`. If an episode's start did not
move, neither did that of any episode grown from it, so the search stops there. `floor` is the last cycle outside the
window, and every start at or before it is as good as none.

`tally`, `longer` and serial `ends` have one row of `width` cells per episode that can grow: cell z stands for that
episode with type z added, and `longer` holds its number. Times are positive, and 0 stands for never.
"""

import numpy as np
from numba import uint64

from streamminer.episodes.counting.growth_kernels import MINEPI, NONOVERLAP, WINEPI
from streamminer.episodes.counting.lanes import (
    LANES,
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
    store,
    subtract,
)
from streamminer.jit import kernel_with

STEPS_PER_CALL = 1 << 22

Arrays = tuple[np.ndarray, ...]


@kernel_with(_nrt=False)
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
        time, kind, weight = times[uint64(event)], types[uint64(event)], weights[uint64(event)]
        if event == first or time != times[uint64(event - 1)]:
            if steps > STEPS_PER_CALL:
                queue[0] = here
                return event, steps
            here = source = 0 if here + width == blank else here + width
        after = 0 if here + width == blank else here + width
        previous = latest[uint64(source + kind)]
        for lane in range(0, width, LANES):
            number = load(numbers, lane)
            store(latest, after + lane, if_equal(number, kind, time, load(latest, source + lane)))
            store(origin, after + lane, if_equal(number, kind, here, load(origin, source + lane)))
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
                lane = 0
                while True:
                    starts, before = load(latest, new + lane), maximum(load(latest, old + lane), floor)
                    if count == WINEPI:
                        gains = multiply(subtract(maximum(starts, before), before), weight)
                    elif count == MINEPI:
                        gains = if_greater(starts, before, weight, 0)
                    else:
                        ended = load(ends, row + lane)
                        gains = if_greater(starts, maximum(before, ended), 1, 0)
                        store(ends, row + lane, if_greater(gains, 0, time, ended))
                    store(tally, row + lane, add(load(tally, row + lane), gains))
                    moved = greater_bits(starts, before) if length < max_length else 0
                    while moved:
                        added = lane + lowest_bit(moved)
                        moved &= moved - 1
                        was = origin[uint64(old + added)]
                        queue[uint64(tail)] = origin[uint64(new + added)]
                        queue[uint64(tail + 1)] = was if latest[uint64(old + added)] > floor else blank
                        queue[uint64(tail + 2)] = longer[uint64(row + added)]
                        tail += 3
                    lane += LANES
                    if lane >= width:
                        break
                head += 3
        steps += tail // 3
    return len(times), steps


@kernel_with(_nrt=False, forceinline=True)
def _count_disjoint(tally: np.ndarray, ends: np.ndarray, episode: int, start: int, time: int) -> None:
    ended = ends[uint64(episode)]
    tally[uint64(episode)] += start > ended
    ends[uint64(episode)] = time if start > ended else ended


@kernel_with(_nrt=False)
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
    spare = len(old) - LANES
    event, steps = first, 0
    while event < len(times) and steps < STEPS_PER_CALL:
        time, weight = times[uint64(event)], weights[uint64(event)]
        floor = max(time - window, 0)
        for cell in range(0, usable, LANES):
            store(old, cell, maximum(load(new, cell), floor))
        while event < len(times) and times[uint64(event)] == time:
            kind = types[uint64(event)]
            lane = kind & -LANES
            number, shifted = load(numbers, lane), maximum(load(new, lane), time)
            for cell in range(lane, usable, width):
                held = load(new, cell)
                store(new, cell, if_equal(number, kind, shifted, held))
                shifted = held
            event += 1
        arrived, first_kind = equal_bits(load(new, 0), time), 0
        while weight and (arrived or first_kind + LANES < width):
            if not arrived:
                first_kind += LANES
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
                for lane in range(0, width, LANES):
                    number = load(numbers, lane)
                    needed = if_equal(number, kind, time, if_greater(number, kind, before - 1, before))
                    for cell in range(lane, (max_length - copies) * width, width):
                        store(old, usable + cell, if_greater(load(old, cell), needed, load(new, cell), 0))

                queue[0], queue[1], queue[2], queue[3] = episode, start, 0, 0
                head, tail = 0, 4
                for length in range(copies + 1, max_length + 1):
                    level_end = tail
                    while head < level_end:
                        row, start = queue[uint64(head)] * width, queue[uint64(head + 1)]
                        last, repeats = queue[uint64(head + 2)], queue[uint64(head + 3)]
                        lane = last & -LANES
                        while True:
                            number = load(numbers, lane)
                            again = if_equal(number, last, load(old, usable + repeats + lane), 0)
                            starts = minimum(if_greater(number, last, load(old, usable + lane), again), start)
                            if count == MINEPI:
                                gains = if_greater(starts, before, weight, 0)
                                store(tally, row + lane, add(load(tally, row + lane), gains))
                            moved = greater_bits(starts, before) if length < max_length or count == NONOVERLAP else 0
                            if length == max_length:  # most visits end here
                                store(old, spare, starts)
                                while moved:
                                    place, moved = lowest_bit(moved), moved & moved - 1
                                    grown = longer[uint64(row + lane + place)]
                                    _count_disjoint(tally, ends, grown, old[uint64(spare + place)], time)
                            while moved:
                                added = lane + lowest_bit(moved)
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
                            lane += LANES
                            if lane >= width:
                                break
                        head += 4
                steps += tail // 4
    return event, steps


@kernel_with(_nrt=False)
def collect(tally: np.ndarray, episodes: np.ndarray, totals: np.ndarray) -> None:
    """Add each cell of `tally` to the total of its episode."""
    for cell in range(len(episodes)):
        totals[uint64(episodes[cell])] += tally[cell]


@kernel_with(_nrt=False)
def translate(types: np.ndarray, numbers: np.ndarray, translated: np.ndarray) -> None:
    """`numbers[types]`, without numpy's detour through 64-bit indexes."""
    for event in range(len(types)):
        translated[event] = numbers[types[event]]
