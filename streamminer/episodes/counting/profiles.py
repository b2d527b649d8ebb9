"""Parallel winepi, which depends only on how many events of each type a window holds: its profile.

Sliding the window gives the time spent in each distinct profile. Episodes are then counted as item sets over the
profiles, with one bit per profile, so that a step of AND and popcount serves 64 of them.
"""

import numpy as np
from numba import uint64

from streamminer.episodes.counting.lanes import LANES, add, bit_count, equal_bits, if_equal, load, store
from streamminer.jit import kernel_with

BLOCK_WORDS = 16
_KEYS = np.random.default_rng(0).integers(0, 2**63, 128)


def add_windows(
    events: tuple[np.ndarray, np.ndarray, int], window: int, max_length: int, longer: np.ndarray, totals: np.ndarray
) -> None:
    """Add to each episode's total the windows that hold it, less those that hold it within the context alone.

    Args:
        events: times, int8 types that number from 0, and how many events are context.
        longer: at [i, z], the number of episode i with type z added; 0 in spare columns.
    """
    times, types, lead = events
    width = longer.shape[1]
    changes = [_changes(times[:stop], types[:stop], window, max_length, width) for stop in (len(times), lead)]
    most = 1 + sum(len(entering) + len(leaving) for entering, leaving in changes)
    profiles, cycles = np.zeros(most * width, np.int8), np.zeros(most, np.int64)
    table, found = (np.zeros(2 << most.bit_length(), np.int32), profiles, cycles), 1  # profile 0 stays empty
    for sign, (entering, leaving) in zip((1, -1), changes, strict=True):
        scratch = np.zeros(width, np.int8), np.arange(width, dtype=np.int8), _KEYS
        found = _slide((times, types, entering, leaving), window, sign, scratch, table, found)

    # A profile gets a bit for each power of two in its time, and all the bits of a word stand for the same power.
    picks = np.zeros(int(np.bitwise_count(cycles[:found]).sum()) + 64 * (128 + BLOCK_WORDS), np.int32)
    weights = np.zeros(len(picks) // 64, np.int64)
    blocks = -(-_pick(cycles[:found], picks, weights) // BLOCK_WORDS)
    picked = profiles.reshape(most, width).take(picks[: blocks * BLOCK_WORDS * 64], axis=0)
    columns = picked.reshape(blocks, BLOCK_WORDS * 64, width).transpose(0, 2, 1).copy()
    items = np.stack([np.packbits(columns > copies, axis=2) for copies in range(max_length)], 1).view(np.int64)
    bits = np.empty((len(longer), BLOCK_WORDS), np.int64)
    _count_sets(items, weights, longer, np.zeros((len(longer), 3), np.int64), bits, totals)


def _changes(times: np.ndarray, types: np.ndarray, window: int, max_length: int, width: int) -> tuple[np.ndarray, ...]:
    """The events that change the profile on entering the window, and on leaving it. Numbers stop at `max_length`."""
    enters, leaves = np.empty(len(times), bool), np.ones(len(times) + 1, bool)
    recent, places = np.full(width * max_length, len(times)), np.arange(width) * max_length
    _mark_changes(times, types, window, max_length, recent, places, enters, leaves)
    return np.flatnonzero(enters), np.flatnonzero(leaves[:-1])


@kernel_with(_nrt=False)
def _mark_changes(
    times: np.ndarray,
    types: np.ndarray,
    window: int,
    max_length: int,
    recent: np.ndarray,
    places: np.ndarray,
    enters: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """An event's entry cancels the exit of the one `max_length` before it of its type, if they share a window."""
    last = len(times) - 1
    for event in range(len(times)):
        kind = types[event]
        place = places[uint64(kind)]  # in this type's ring of recent events
        oldest, recent[uint64(place)] = recent[uint64(place)], event
        places[uint64(kind)] = place + 1 - max_length * (place + 1 == (kind + 1) * max_length)
        apart = (oldest > last) | (times[event] - times[uint64(min(oldest, last))] >= window)
        enters[event] = leaves[uint64(oldest)] = apart


@kernel_with(_nrt=False)
def _slide(
    events: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    window: int,
    sign: int,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    table: tuple[np.ndarray, np.ndarray, np.ndarray],
    found: int,
) -> int:
    """Add `sign` times the time spent in each profile to a hash table that holds `found`. Returns how many it has."""
    times, types, entering, leaving = events
    profile, numbers, keys = scratch
    slots, profiles, cycles = table
    width = len(profile)
    entered = left = key = since = 0
    while left < len(leaving):
        event, step = uint64(leaving[uint64(left)]), -1
        now = times[event] - times[0] + window
        if entered < len(entering) and times[uint64(entering[uint64(entered)])] - times[0] < now:
            event, step = uint64(entering[uint64(entered)]), 1
            now = times[event] - times[0]
        entered, left = entered + (step > 0), left + (step < 0)
        if now > since:
            slot = (key >> 24) & (len(slots) - 1)
            while slots[uint64(slot)]:
                same = (1 << LANES) - 1
                for lane in range(0, width, LANES):
                    same &= equal_bits(load(profile, lane), load(profiles, slots[uint64(slot)] * width + lane))
                if same == (1 << LANES) - 1:
                    break
                slot = (slot + 1) & (len(slots) - 1)
            if not slots[uint64(slot)]:
                for lane in range(0, width, LANES):
                    store(profiles, found * width + lane, load(profile, lane))
                slots[slot], found = found, found + 1
            cycles[uint64(slots[uint64(slot)])] += sign * (now - since)
            since = now
        kind = types[event]
        key += step * keys[uint64(kind)]
        lane = kind & -LANES
        store(profile, lane, add(load(profile, lane), if_equal(load(numbers, lane), kind, step, 0)))
    return found


@kernel_with(_nrt=False)
def _pick(cycles: np.ndarray, picks: np.ndarray, weights: np.ndarray) -> int:
    """List the profiles that have each signed power of two in their time, 64 to a word. Returns the words."""
    words = 0
    for sign in (1, -1):
        powers = 0
        for time in cycles:
            powers |= max(sign * time, 0)
        while powers:
            power, picked = powers & -powers, words * 64
            powers -= power
            for profile in range(len(cycles)):
                picks[uint64(picked)] = profile
                picked += max(sign * cycles[profile], 0) & power != 0
            picks[picked] = 0
            while words * 64 < picked:
                weights[words] = sign * power
                words += 1
    return words


@kernel_with(_nrt=False)
def _count_sets(
    items: np.ndarray, weights: np.ndarray, longer: np.ndarray, rows: np.ndarray, bits: np.ndarray, totals: np.ndarray
) -> None:
    """`items[block, m, z]` marks the profiles with more than m events of type z, and `bits[i]` those with episode i.

    `rows[i]` holds episode i's last type, how often it has it, and 1 + the last block in which it occurred.
    """
    for block in range(len(items)):
        rows[0, 2] = block + 1
        even = weights[block * BLOCK_WORDS] == weights[(block + 1) * BLOCK_WORDS - 1]
        for word in range(BLOCK_WORDS):
            bits[0, word] = -1
        for row in range(len(longer)):
            if rows[row, 2] != block + 1:
                continue
            for kind in range(rows[row, 0], longer.shape[1]):
                episode, copies = uint64(longer[row, kind]), uint64(rows[row, 1] if kind == rows[row, 0] else 0)
                if episode == 0:
                    break
                holding = occurs = 0
                for word in range(BLOCK_WORDS):
                    both = bits[uint64(row), word] & items[uint64(block), copies, uint64(kind), word]
                    holding += bit_count(both) * (1 if even else weights[uint64(block * BLOCK_WORDS + word)])
                    occurs |= both
                totals[episode] += holding * (weights[block * BLOCK_WORDS] if even else 1)
                if occurs and episode < len(longer):
                    rows[episode, 0], rows[episode, 1], rows[episode, 2] = kind, copies + 1, block + 1
                    for word in range(BLOCK_WORDS):
                        bits[episode, word] = bits[row, word] & items[block, copies, kind, word]
