"""Serial counts by the plain recurrence, in 16 bits: an event updates the episodes that end in its type.

The last type is the most significant in the order of cells, so an event updates slices of one length from those of the
length before. It skips the slices whose own last type has not come since the event's type last did. With short
episodes this beats visiting only those that change, because few branches depend on the events.
"""

import numpy as np
from numba import uint64

from streamminer.episodes.counting.growth_kernels import MINEPI, WINEPI
from streamminer.episodes.counting.lanes import (
    LANES,
    add,
    greater_bits,
    if_equal,
    if_greater,
    load,
    lowest_bit,
    maximum,
    store,
    subtract,
)
from streamminer.jit import kernel_with

LAST_TIME = 2**15 - 1
MAX_WINDOW = 2**14
MAX_TYPES = 64  # a cycle's types are the bits of one integer
MAX_MEAN_GAP = 128


def layout(longer: np.ndarray, type_count: int, max_length: int) -> tuple[np.ndarray, np.ndarray]:
    """The episode of each cell, given a table's rows, and the first cell of the episodes of each length."""
    firsts = np.cumsum([0, *(type_count**length for length in range(max_length))])
    orders = [np.arange(type_count**length).reshape((type_count,) * length).T.ravel() for length in range(max_length)]
    rows = np.concatenate([first + order for first, order in zip(firsts, orders, strict=False)])
    return longer[rows].ravel(), firsts * longer.shape[1]


@kernel_with(_nrt=False)
def sweep_serial(
    events: tuple[np.ndarray, np.ndarray, int],
    settings: tuple[int, int, int, int],
    table: tuple[np.ndarray, np.ndarray],
    scratch: tuple[np.ndarray, ...],
    levels: np.ndarray,
) -> None:
    """Add the gains of the events after `lead` to `tally`, and update the non-overlapped `ends`.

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
            starts[cell] = max(starts[cell] - shift, 0)
            ended[cell] = max(ends[cell] - base, 0) if first >= lead else LAST_TIME
            gains[cell] = 0
        counting, limit = first >= lead, len(times) if first >= lead else lead
        while first < limit and times[first] - base <= LAST_TIME:
            now, arrived = times[uint64(first)], 0
            while first < limit and times[uint64(first)] == now:
                arrived |= 1 << types[uint64(first)]
                first += 1
            time = now - base
            floor = max(time - window, 0)
            for length in range(max_length - 1, 1, -1):  # long first, so each reads its prefix from before the cycle
                shorter, size = levels[uint64(length - 1)], levels[uint64(length - 1)] - levels[uint64(length - 2)]
                kinds = arrived
                while kinds:
                    kind, kinds = lowest_bit(kinds), kinds & kinds - 1
                    distance, since = (kind + 1) * (levels[uint64(length)] - shorter), starts[uint64(kind)] - 1
                    for lane in range(0, width, LANES):
                        moved = greater_bits(load(starts, lane), max(since, floor))
                        while moved:
                            source, moved = shorter + (lane + lowest_bit(moved)) * size, moved & moved - 1
                            stop = source + size
                            while True:
                                _offer(state, source + distance, load(starts, source), count, time, floor)
                                source += LANES
                                if source >= stop:
                                    break
            for lane in range(0, width, LANES):
                latest = offered = load(starts, lane)
                kinds = arrived
                while kinds:
                    kind, kinds = lowest_bit(kinds), kinds & kinds - 1
                    offered = if_equal(load(numbers, lane), kind, time, offered)
                    if max_length > 1:
                        _offer(state, (kind + 1) * width + lane, latest, count, time, floor)
                _offer(state, lane, offered, count, time, floor)
        for cell in range(len(starts) if counting else 0):
            tally[cell] += gains[cell]
            ends[cell] = ended[cell] + base


@kernel_with(_nrt=False, forceinline=True)
def _offer(state: tuple[np.ndarray, ...], cell: int, new: object, count: int, time: int, floor: int) -> None:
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
