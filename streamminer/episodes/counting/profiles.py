"""Parallel winepi, which depends only on how many events of each type a window holds: its profile.

Sliding the window gives the time spent in each distinct profile. Episodes are then counted as item sets over the
profiles, with one bit per profile, so that a step of AND and popcount serves 64 of them.
"""

import numpy as np
from numba import int64, uint64

from streamminer.episodes.counting.simd import (
    VECTOR_SIZE,
    add,
    bit_count,
    equal_bits,
    if_greater,
    load,
    minimum,
    store,
    subtract,
    widened,
)
from streamminer.jit import allocation_free_kernel

BLOCK_WORDS = 64
CACHE_BITS = 14
CROWDED_EVENTS_PER_STEP = 16
MULTIPLIER, OTHER_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
ALL_EQUAL = (1 << VECTOR_SIZE) - 1

Sliding = tuple[int, int, int, int]
"""The last row of arrivals, the window, the longest episode, and the sign that time is added with."""


def add_windows(
    events: tuple[np.ndarray, np.ndarray, int], window: int, max_length: int, longer: np.ndarray, totals: np.ndarray
) -> None:
    """Add to each episode's total the windows that hold it, less those that hold it within the context alone.

    Args:
        events: times, uint8 types that number from 0, and how many events are context.
        longer: at [i, z], the number of episode i with type z added; 0 in spare columns.
    """
    times, types, lead = events
    width, most = longer.shape[1], 2 * (len(times) + lead) + 2
    profiles, cycles = np.empty(most * width, np.int8), np.empty(most, np.int64)
    profiles[:width] = cycles[0] = 0  # profile 0 is the empty one
    table, found = (np.zeros(1 << CACHE_BITS, np.int32), profiles, profiles.view(np.uint64), cycles), 1
    for sign, stop in ((1, len(times)), (-1, lead))[: 1 + (lead > 0)]:
        own, span = (times[:stop], types[:stop]), int(times[stop - 1]) - int(times[0]) + 1
        if stop * min(window, span) > CROWDED_EVENTS_PER_STEP * max_length * span:
            kept = np.zeros(stop, bool)
            _mark_ends(*own, window, max_length, np.zeros(width, np.int32), kept)
            own = times.take(places := np.flatnonzero(kept)), types.take(places)
        rows = min(len(own[0]), span) + 2
        arrivals = np.zeros(rows * width, np.int8), np.empty(rows, np.int64)
        last = _by_cycle(*own, max_length, width, *arrivals)
        found = _slide(*arrivals, (last, window, max_length, sign), np.zeros(width, np.int32), table, found)

    # A profile gets a bit for each power of two in its time, and all the bits of a word stand for the same power.
    picks = np.zeros(int(np.bitwise_count(cycles[:found]).sum()) + 64 * 129, np.int32)
    weights = np.zeros(len(picks) // 64, np.int64)
    words = _pick(cycles[:found], picks, weights)
    packed = np.empty((max_length, words * 8, width), np.int8)
    _pack(profiles, picks[: words * 64], width, max_length, packed.ravel())
    bits = np.empty((len(longer), min(words, BLOCK_WORDS)), np.int64)
    for first in range(0, words, BLOCK_WORDS):
        items = packed[:, first * 8 : (first + BLOCK_WORDS) * 8].transpose(0, 2, 1).copy().view(np.int64)
        _count_sets(items, weights[first:], longer, np.zeros((len(longer), 2), np.int64), bits, totals)


@allocation_free_kernel
def _mark_ends(
    times: np.ndarray, types: np.ndarray, window: int, max_length: int, seen: np.ndarray, kept: np.ndarray
) -> None:
    """Mark the first and last `max_length` events of each type in each block of `window` cycles.

    A window holds the start or the end of a block, so the other events change no profile.
    """
    first = 0
    while first < len(times):
        stop, start = first, times[first]
        while stop < len(times) and times[uint64(stop)] - start < window:
            if seen[types[uint64(stop)]] < max_length:
                seen[types[uint64(stop)]] += 1
                kept[uint64(stop)] = True
            stop += 1
        for event in range(stop - 1, first - 1, -1):
            if seen[types[uint64(event)]]:
                seen[types[uint64(event)]] -= 1
                kept[uint64(event)] = True
        first = stop


@allocation_free_kernel
def _by_cycle(
    times: np.ndarray, types: np.ndarray, max_length: int, width: int, arrivals: np.ndarray, clock: np.ndarray
) -> int:
    """Give each cycle that has events a row, from 1 on: its time, and up to `max_length` of each type.

    Returns the last row.
    """
    last, previous, origin = 0, -1, times[0]
    for event in range(len(times)):
        time = times[event] - origin
        last, previous = last + (time != previous), time
        cell = uint64(last * width + int64(types[event]))
        arrivals[cell] = min(arrivals[cell] + 1, max_length)
        clock[uint64(last)] = time
    return last


@allocation_free_kernel
def _slide(
    arrivals: np.ndarray,
    clock: np.ndarray,
    settings: Sliding,
    inside: np.ndarray,
    table: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    found: int,
) -> int:
    """Add `sign` times the time spent in each profile to a table that holds `found`. Returns how many it has.

    A profile that has left the cache is kept twice, which costs only time. `words` is `profiles` in 64 bits.
    `inside` has the window's number of each type.
    """
    last, window, max_length, sign = settings
    cache, profiles, words, cycles = table
    width, size = len(inside), len(inside) // 8
    clock[last + 1] = clock[last] + window + 1  # never enters
    entering, leaving, since, current = 1, 1, 0, 0
    while leaving <= last:
        enters_at, leaves_at = clock[uint64(entering)], clock[uint64(leaving)] + window
        enters, leaves = int64(enters_at <= leaves_at), int64(leaves_at <= enters_at)
        come, go, changed, column = (entering & -enters) * width, (leaving & -leaves) * width, 0, 0
        entering, leaving = entering + enters, leaving + leaves
        while True:
            before = load(inside, column)
            after = add(before, widened(subtract(load(arrivals, come + column), load(arrivals, go + column))))
            store(inside, column, after)
            changed |= equal_bits(minimum(before, max_length), minimum(after, max_length)) ^ ALL_EQUAL
            column += VECTOR_SIZE
            if column >= width:
                break
        if not changed:
            continue
        now = min(enters_at, leaves_at)
        cycles[uint64(current)] += sign * (now - since)
        since, key, differences = now, uint64(0), 0
        for column in range(0, width, VECTOR_SIZE):
            store(profiles, found * width + column, minimum(load(inside, column), max_length))
            word = uint64(found * size + column // 8)
            key = (key ^ key >> uint64(32) ^ words[word]) * MULTIPLIER + words[word + uint64(1)] * OTHER_MULTIPLIER
        slot = key >> uint64(64 - CACHE_BITS)
        current = cache[slot]
        for column in range(0, width, VECTOR_SIZE):
            differences |= (
                equal_bits(load(profiles, found * width + column), load(profiles, current * width + column)) ^ ALL_EQUAL
            )
        if differences:
            cache[slot], cycles[uint64(found)] = found, 0
            current, found = found, found + 1
    return found


@allocation_free_kernel
def _pick(cycles: np.ndarray, picks: np.ndarray, weights: np.ndarray) -> int:
    """List the profiles that have each signed power of two in their time, 64 to a word. Returns the words."""
    words = 0
    for sign in (1, -1):
        powers = 0
        for profile in range(1, len(cycles)):
            powers |= max(sign * cycles[profile], 0)
        while powers:
            power, picked = powers & -powers, words * 64
            powers -= power
            for profile in range(1, len(cycles)):
                if max(sign * cycles[profile], 0) & power:
                    picks[uint64(picked)] = profile
                    picked += 1
            while words * 64 < picked:
                weights[words] = sign * power
                words += 1
    return words


@allocation_free_kernel
def _pack(profiles: np.ndarray, picks: np.ndarray, width: int, max_length: int, packed: np.ndarray) -> None:
    """Byte [m, i, z] of `packed` marks which of the i-th eight picks have more than m events of type z."""
    for copies in range(max_length):
        for eight in range(len(picks) // 8):
            for column in range(0, width, VECTOR_SIZE):
                marks = if_greater(load(profiles, picks[uint64(8 * eight)] * width + column), copies, 1, 0)
                for pick in range(1, 8):
                    profile = load(profiles, picks[uint64(8 * eight + pick)] * width + column)
                    marks = add(add(marks, marks), if_greater(profile, copies, 1, 0))
                store(packed, (copies * (len(picks) // 8) + eight) * width + column, marks)


@allocation_free_kernel
def _count_sets(
    items: np.ndarray, weights: np.ndarray, longer: np.ndarray, rows: np.ndarray, bits: np.ndarray, totals: np.ndarray
) -> None:
    """`items[m, z]` marks the profiles with more than m events of type z, and `bits[i]` those with episode i.

    `rows[i]` starts as zeros. If episode i occurs, it gets the episode's last type and how often it has it.
    """
    words = items.shape[2]
    even = words == BLOCK_WORDS and weights[0] == weights[words - 1]
    for word in range(words):
        bits[0, word] = -1
    for row in range(len(longer)):
        if row and not rows[row, 1]:
            continue
        for kind in range(rows[row, 0], longer.shape[1]):
            episode, copies = uint64(longer[row, kind]), uint64(rows[row, 1] if kind == rows[row, 0] else 0)
            if episode == 0:
                break
            holding = occurs = 0
            if even:
                for word in range(BLOCK_WORDS):
                    occurs += bit_count(bits[row, word] & items[copies, uint64(kind), word])
                holding = occurs * weights[0]
            else:
                for word in range(words):
                    both = bits[row, word] & items[copies, uint64(kind), word]
                    holding += bit_count(both) * weights[word]
                    occurs |= both
            totals[episode] += holding
            if occurs and episode < len(longer):
                rows[episode, 0], rows[episode, 1] = kind, copies + 1
                for word in range(words):
                    bits[episode, word] = bits[row, word] & items[copies, uint64(kind), word]
