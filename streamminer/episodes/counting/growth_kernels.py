"""Extends lists of minimal occurrences by one event, for every type at once.

An occurrence is two event indexes: the first event of the cycle it starts in, and the last event of the cycle it
ends in. A list holds the minimal occurrences of one episode that fit the window, in order. A window of 0 is none.
With gaps it holds the earliest end of every start, since a step in front may be too far from the latest one.
Differences of times are unsigned, since they may not fit an int64.
"""

from typing import Any

import numpy as np
from numba import int64, uint64

from streamminer.episodes.counting.pieces import NEVER
from streamminer.episodes.counting.simd import prefetch
from streamminer.jit import allocation_free_kernel, inlined_kernel, kernel

# What a scan does with the occurrences it finds.
WINEPI, MINEPI, NONOVERLAP, WRITE_LISTS = range(4)

# Columns of `links`, one row per event.
HEAD, TAIL, REACH, WEIGHT = range(4)
# Columns of `nodes`, one row per episode. Its list is `occurrences[FIRST:STOP]`; REPEATS counts the newest TYPE.
FIRST, STOP, TYPE, REPEATS, GUIDE, PARENT, COUNT = range(7)
# Columns of `tallies`, one row per type: the latest start as an event, the occurrences and count so far, the time
# that the next gain is measured from, and where the next occurrence is written.
MARK, SIZE, GAIN, LAST, PLACE, TALLY_FIELDS = range(6)

Linked = tuple[np.ndarray, np.ndarray, np.ndarray, Any, Any]
Output = tuple[np.ndarray, np.ndarray, np.ndarray]
Facts = tuple[int, int, int, int]

STEPS_PER_CALL = 1 << 22


@kernel
def link_events(
    times: np.ndarray, types: np.ndarray, weights: np.ndarray, window: int, type_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What the scans need to know of each event, and the list of the empty episode.

    Returns:
        links: the first and last event of its cycle, the first event of the window ending there, and its weight.
        twins: the previous event of its type (-1 if none), and 1 if its type comes again in its cycle.
        roots: one occurrence per cycle, which starts just after it.
    """
    links = np.empty((len(times), 4), np.int32)
    twins = np.zeros((len(times), 2), np.int32)
    roots = np.empty((len(times), 2), np.int32)
    latest = np.full(type_count, -1, np.int32)
    head = reach = cycles = 0
    for event in range(len(times)):
        head = head if times[event] == times[head] else event
        while uint64(times[event] - times[reach]) > uint64(int64(window) - 1):
            reach += 1
        links[event, HEAD], links[event, REACH], links[event, WEIGHT] = head, reach, weights[event]
        twins[event, 0] = previous = latest[types[event]]
        if previous >= head:
            twins[previous, 1] = 1
        latest[types[event]] = event
        cycles += head == event
        roots[cycles - 1, 0], roots[cycles - 1, 1] = event + 1, event
    tail = len(times) - 1
    for event in range(len(times) - 1, -1, -1):
        tail = tail if times[event] == times[tail] else event
        links[event, TAIL] = tail
    return links, twins, roots[:cycles]


@inlined_kernel
def _offer(output: Output, job: int, kinds: int, kind: int, occurrence: tuple[int, int], facts: Facts) -> int:
    """Take an occurrence of the child with this type, if it starts after the last one and so is minimal.

    Whether it does is a coin toss, so nothing branches on it. Returns the number of types met so far.
    """
    tallies, touched, lists = output
    start, end = occurrence
    row = uint64(int64(kind) * TALLY_FIELDS)
    mark = tallies[row + uint64(MARK)]
    minimal = start > mark
    tallies[row + uint64(MARK)] = max(start, mark)
    if job == WRITE_LISTS:
        place = tallies[row + uint64(PLACE)]
        target = uint64(place * minimal)  # row 0 of the lists takes what is not wanted
        lists[target, 0], lists[target, 1] = start, end
        tallies[row + uint64(PLACE)] = place + (minimal & (place > 0))
        return kinds
    if mark < 0:
        touched[uint64(kinds)] = kind
        kinds += 1
    tallies[row + uint64(SIZE)] += minimal
    start_time, end_time, weight, window = facts
    last = tallies[row + uint64(LAST)]
    if job == MINEPI:
        tallies[row + uint64(GAIN)] += weight * minimal
    elif job == WINEPI:
        moved = uint64(start_time - last) | uint64(mark >> 63)  # without limit for the first
        gain = int64(min(moved, uint64(window - (end_time - start_time))))
        tallies[row + uint64(GAIN)] += gain * (weight * minimal)
        tallies[row + uint64(LAST)] = max(last, start_time)
    else:
        counted = minimal & (weight > 0) & ((start_time > last) | (last == NEVER))
        tallies[row + uint64(GAIN)] += counted * weight
        tallies[row + uint64(LAST)] = last + counted * (end_time - last)
    return kinds


@inlined_kernel
def _fetch_ahead(events: Linked, occurrences: np.ndarray, row: int) -> None:
    """The occurrences of a rare episode lie far apart, so each would wait for memory."""
    times, types, links, _, _ = events
    ahead = uint64(min(row + 8, len(occurrences) - 1))
    before, end = occurrences[ahead, 0] - 1, occurrences[ahead, 1]
    prefetch(types, before)
    prefetch(times, before)
    prefetch(times, end)
    prefetch(links, before * links.shape[1])
    prefetch(links, end * links.shape[1])


@allocation_free_kernel
def _scan_serial(events: Linked, window: int, occurrences: np.ndarray, job: int, output: Output) -> tuple[int, int]:
    """Offer each type before each occurrence. Events before the previous occurrence belong to that one."""
    times, types, links, _, _ = events
    kinds = steps = earlier = 0
    for row in range(len(occurrences)):
        _fetch_ahead(events, occurrences, row)
        start, end = occurrences[row, 0], occurrences[row, 1]
        first, end_time, weight = (
            max(earlier, links[uint64(end), REACH]),
            times[uint64(end)],
            links[uint64(end), WEIGHT],
        )
        event = start - 1
        while event >= first:
            facts = times[uint64(event)], end_time, weight, window
            kinds = _offer(output, job, kinds, types[uint64(event)], (links[uint64(event), HEAD], end), facts)
            event -= 1
        steps += start - first + 1
        earlier = start
    return kinds, steps


@allocation_free_kernel
def _scan_gapped(events: Linked, window: int, occurrences: np.ndarray, job: int, output: Output) -> tuple[int, int]:
    """Offer each event to the first occurrence that it may precede, which is also the first to end.

    Each end has one minimal occurrence, so minepi counts the disjoint occurrences of the ends alone.
    """
    times, types, links, _, spans = events
    kinds = steps = earlier = 0
    for row in range(len(occurrences)):
        start, end = occurrences[row, 0], occurrences[row, 1]
        first, stop = max(earlier, links[end, REACH], spans[start, 0]), spans[start, 1]
        for event in range(first, stop):
            facts = times[end if job == MINEPI else event], times[end], links[end, WEIGHT], window
            own_job = NONOVERLAP if job == MINEPI else job
            kinds = _offer(output, own_job, kinds, types[uint64(event)], (links[uint64(event), HEAD], end), facts)
        steps, earlier = steps + max(stop - first, 0) + 1, stop
    return kinds, steps


@allocation_free_kernel
def _scan_parallel(
    events: Linked, window: int, occurrences: np.ndarray, job: int, output: Output, newest: int, repeats: int
) -> tuple[int, int]:
    """Offer each type from `newest` up, around each occurrence. The episode has `newest` `repeats` times."""
    times, types, links, twins, _ = events
    kinds = steps = earlier = 0
    for row in range(len(occurrences)):
        _fetch_ahead(events, occurrences, row)
        start, end = occurrences[row, 0], occurrences[row, 1]
        first = max(earlier, links[end, REACH])
        stop = links[occurrences[row + 1, 1], HEAD] if row + 1 < len(occurrences) else len(types)
        # Backwards from the occurrence's end, then forwards until the next one ends or the window is left.
        for step in range(stop - first):
            event = end - step if step <= end - first else first + step
            last = max(end, links[uint64(event), TAIL])
            reach = links[uint64(last), REACH]
            if reach > start:
                break
            steps += 1
            kind = types[uint64(event)]
            if kind < newest or (kind == newest and twins[event, 1]):
                continue
            for _ in range(repeats if kind == newest else 0):
                event = twins[event, 0] if event >= 0 else event
            if event >= reach:
                begins = min(start, links[uint64(event), HEAD])
                facts = times[uint64(begins)], times[uint64(last)], links[uint64(last), WEIGHT], window
                kinds = _offer(output, job, kinds, kind, (begins, last), facts)
        earlier = start
    return kinds, steps


@allocation_free_kernel
def extend(
    events: Linked,
    settings: tuple[int, int, int, bool],
    parents: tuple[np.ndarray, np.ndarray, int],
    guide: tuple[np.ndarray, np.ndarray, np.ndarray],
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, int],
    children: tuple[np.ndarray, np.ndarray],
) -> tuple[int, int, int]:
    """Find the children of some episodes, until the output is full or the call has run long enough.

    Args:
        events: times, types, links, twins (None for serial episodes), and the spans of gaps or None.
        settings: the count, the window, the least count of a child, and whether to write lists.
        parents: nodes, their occurrences, and the node to start at.
        guide: a tree of the only episodes wanted, or empty arrays for all: where each guide node's children start,
            the type of each node, and where its last non-overlapped occurrence ended, which is updated.
        scratch: tallies, which are left as they were found, and the same flat; room for a list of types; and the
            most occurrences that one episode's children can have.
        children: room for nodes and their occurrences.

    Returns:
        The parent to go on from, the number of children, and the steps taken.
    """
    count, window, least, with_lists = settings
    nodes, occurrences, node = parents
    guide_starts, guide_types, guide_ends = guide
    tallies, flat_tallies, touched, most_listed = scratch
    found, lists = children
    output = flat_tallies, touched, lists
    born, listed, steps = 0, 1, 0
    while node < len(nodes) and steps < STEPS_PER_CALL:
        if born + len(tallies) > len(found) or listed + most_listed > len(lists):
            break
        wanted = stop = 0
        if len(guide_starts):
            wanted, stop = guide_starts[nodes[node, GUIDE]], guide_starts[nodes[node, GUIDE] + 1]
            if wanted == stop:
                node += 1
                continue
        if count == NONOVERLAP:
            for child in range(wanted, stop):
                tallies[guide_types[child], LAST] = guide_ends[child]

        own, newest, repeats = (
            occurrences[nodes[node, FIRST] : nodes[node, STOP]],
            nodes[node, TYPE],
            nodes[node, REPEATS],
        )
        kinds, taken = _scan(events, events[3], events[4], window, own, count, output, newest, repeats)
        steps += taken + stop - wanted
        listed_before = listed
        for choice in range(stop - wanted if stop else kinds):
            kind = guide_types[wanted + choice] if stop else touched[choice]
            if tallies[kind, SIZE] and tallies[kind, GAIN] >= least:
                found[born, FIRST] = listed
                if with_lists and (not stop or guide_starts[wanted + choice] < guide_starts[wanted + choice + 1]):
                    tallies[kind, PLACE] = listed
                    listed += tallies[kind, SIZE]
                found[born, STOP], found[born, TYPE], found[born, GUIDE] = listed, kind, wanted + choice
                found[born, REPEATS] = repeats + 1 if kind == newest else 1
                found[born, PARENT], found[born, COUNT] = node, tallies[kind, GAIN]
                born += 1
            if stop:
                guide_ends[wanted + choice], tallies[kind, LAST] = tallies[kind, LAST], NEVER
        if listed > listed_before:
            for choice in range(kinds):
                tallies[touched[choice], MARK] = -1
            _scan(events, events[3], events[4], window, own, int(WRITE_LISTS), output, newest, repeats)
        for choice in range(kinds):
            kind = touched[choice]
            tallies[kind, MARK], tallies[kind, LAST] = -1, NEVER
            tallies[kind, SIZE] = tallies[kind, GAIN] = tallies[kind, PLACE] = 0
        node += 1
    return node, born, steps


@allocation_free_kernel
def _scan(
    events: Linked,
    twins: np.ndarray | None,
    spans: np.ndarray | None,
    window: int,
    occurrences: np.ndarray,
    job: int,
    output: Output,
    newest: int,
    repeats: int,
) -> tuple[int, int]:
    """Do `job` on one episode's children. Returns the number of types met and the steps taken."""
    if twins is not None:  # noqa: SIM102  (numba settles this test alone while compiling, and drops the other scan)
        if repeats:
            return _scan_parallel(events, window, occurrences, job, output, newest, repeats)
    if spans is not None:  # noqa: SIM102
        if repeats:
            return _scan_gapped(events, window, occurrences, job, output)
    return _scan_serial(events, window, occurrences, job, output)
