"""Extends lists of minimal occurrences by one event, for every type at once.

An occurrence is two event indexes: the first event of the cycle it starts in, and the last event of the cycle it
ends in. A list holds the minimal occurrences of one episode that fit the window, in order. A window of 0 is none.
Differences of times are unsigned, since they may not fit an int64.
"""

import numpy as np
from numba import uint64

from streamminer.episodes.counting.pieces import NEVER
from streamminer.jit import kernel, kernel_with

WINEPI, MINEPI, NONOVERLAP = range(3)

# Columns of `links`, one row per event.
HEAD, TAIL, REACH, WEIGHT = range(4)
# Columns of `nodes`, one row per episode. Its list is `occurrences[FIRST:STOP]`; REPEATS counts the newest TYPE.
FIRST, STOP, TYPE, REPEATS, GUIDE, PARENT, COUNT = range(7)
# Rows of `tallies`, one column per type.
MARK, SIZE, GAIN, LAST, PLACE, TOUCHED = range(6)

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
        while uint64(times[event] - times[reach]) > uint64(window - 1):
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


@kernel_with(_nrt=False, forceinline=True)
def _offer(offers: np.ndarray, made: int, marks: np.ndarray, kind: int, start: int, end: int, usable: bool) -> int:
    """Append an occurrence if it starts later than the last one of its type, and so is minimal. No branches."""
    mark = marks[uint64(kind)]
    minimal = usable & (start > mark)
    offers[uint64(made), 0], offers[uint64(made), 1], offers[uint64(made), 2] = start, end, kind
    marks[uint64(kind)] = start if minimal else mark
    return made + minimal


@kernel_with(_nrt=False)
def _scan_serial(
    types: np.ndarray, links: np.ndarray, occurrences: np.ndarray, marks: np.ndarray, offers: np.ndarray
) -> tuple[int, int]:
    """Offer each type before each occurrence. Events before the previous occurrence belong to that one."""
    made = steps = earlier = 0
    for row in range(len(occurrences)):
        start, end = occurrences[row, 0], occurrences[row, 1]
        first = max(earlier, links[uint64(end), REACH])
        for event in range(start - 1, first - 1, -1):
            made = _offer(offers, made, marks, types[uint64(event)], links[uint64(event), HEAD], end, True)
        steps += start - first + 1
        earlier = start
    return made, steps


@kernel_with(_nrt=False)
def _scan_parallel(
    types: np.ndarray,
    links: np.ndarray,
    twins: np.ndarray,
    occurrences: np.ndarray,
    newest: int,
    repeats: int,
    marks: np.ndarray,
    offers: np.ndarray,
) -> tuple[int, int]:
    """Offer each type from `newest` up, around each occurrence. The episode has `newest` `repeats` times."""
    made = steps = earlier = 0
    for row in range(len(occurrences)):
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
            kind = types[uint64(event)]
            if kind == newest:
                if twins[event, 1]:
                    continue
                for _ in range(repeats):
                    event = twins[event, 0] if event >= 0 else event
                if event < reach:
                    continue
            made = _offer(offers, made, marks, kind, min(start, links[uint64(event), HEAD]), last, kind >= newest)
            steps += 1
        earlier = start
    return made, steps


@kernel_with(_nrt=False)
def _tally(
    times: np.ndarray, links: np.ndarray, offers: np.ndarray, count: int, window: int, tallies: np.ndarray
) -> int:
    """Add up the offers by type. Returns how many types there were, which are listed in the row TOUCHED."""
    sizes, gains, lasts, touched = tallies[SIZE], tallies[GAIN], tallies[LAST], tallies[TOUCHED]
    kinds = 0
    for row in range(len(offers)):
        start, end, kind = uint64(offers[row, 0]), uint64(offers[row, 1]), uint64(offers[row, 2])
        touched[uint64(kinds)] = kind
        kinds += sizes[kind] == 0
        sizes[kind] += 1
        weight = links[end, WEIGHT]
        if count == MINEPI:
            gains[kind] += weight
        elif count == WINEPI:
            moved = uint64(times[start] - lasts[kind] if sizes[kind] > 1 else window)
            gains[kind] += weight * np.int64(min(moved, uint64(window - (times[end] - times[start]))))
            lasts[kind] = times[start]
        else:
            counted = (weight > 0) & ((times[start] > lasts[kind]) | (lasts[kind] == NEVER))
            gains[kind] += counted
            lasts[kind] = times[end] if counted else lasts[kind]
    return kinds


@kernel_with(_nrt=False)
def extend(
    events: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    settings: tuple[int, int, bool, int, bool],
    parents: tuple[np.ndarray, np.ndarray, int],
    guide: tuple[np.ndarray, np.ndarray, np.ndarray],
    scratch: tuple[np.ndarray, np.ndarray],
    children: tuple[np.ndarray, np.ndarray],
) -> tuple[int, int, int]:
    """Find the children of some episodes, until the output is full or the call has run long enough.

    Args:
        events: times, types, links and twins.
        settings: the count, the window, whether parallel, the least count of a child, and whether to write lists.
        parents: nodes, their occurrences, and the node to start at.
        guide: a tree of the only episodes wanted, or empty arrays for all: where each guide node's children start,
            the type of each node, and where its last non-overlapped occurrence ended, which is updated.
        scratch: tallies, which are left as they were found, and room for one node's offers.
        children: room for nodes and their occurrences.

    Returns:
        The parent to go on from, the number of children, and the steps taken.
    """
    times, types, links, twins = events
    count, window, parallel, least, with_lists = settings
    nodes, occurrences, node = parents
    guide_starts, guide_types, guide_ends = guide
    tallies, offers = scratch
    found, lists = children
    born = listed = steps = 0
    while node < len(nodes) and steps < STEPS_PER_CALL:
        if born + tallies.shape[1] > len(found) or listed + len(offers) > len(lists):
            break
        wanted = stop = 0
        if len(guide_starts):
            wanted, stop = guide_starts[nodes[node, GUIDE]], guide_starts[nodes[node, GUIDE] + 1]
            if wanted == stop:
                node += 1
                continue
        if count == NONOVERLAP:
            for child in range(wanted, stop):
                tallies[LAST, guide_types[child]] = guide_ends[child]

        own, newest, repeats = (
            occurrences[nodes[node, FIRST] : nodes[node, STOP]],
            nodes[node, TYPE],
            nodes[node, REPEATS],
        )
        if parallel and repeats:
            made, taken = _scan_parallel(types, links, twins, own, newest, repeats, tallies[MARK], offers)
        else:
            made, taken = _scan_serial(types, links, own, tallies[MARK], offers)
        kinds = _tally(times, links, offers[:made], count, window, tallies)
        steps += taken + stop - wanted

        listed_before = listed
        for choice in range(stop - wanted if stop else kinds):
            kind = guide_types[wanted + choice] if stop else tallies[TOUCHED, choice]
            if tallies[SIZE, kind] and tallies[GAIN, kind] >= least:
                found[born, FIRST] = tallies[PLACE, kind] = listed
                listed += tallies[SIZE, kind] * with_lists
                found[born, STOP], found[born, TYPE], found[born, GUIDE] = listed, kind, wanted + choice
                found[born, REPEATS] = repeats + 1 if kind == newest else 1
                found[born, PARENT], found[born, COUNT] = node, tallies[GAIN, kind]
                born += 1
            if stop:
                guide_ends[wanted + choice] = tallies[LAST, kind]
                tallies[LAST, kind] = NEVER
        if listed > listed_before:
            places = tallies[PLACE]
            for row in range(made):  # the offers of other types all go to the last row, which no list uses
                place = places[uint64(offers[row, 2])]
                target = uint64(place if place >= 0 else len(lists) - 1)
                lists[target, 0], lists[target, 1] = offers[row, 0], offers[row, 1]
                places[uint64(offers[row, 2])] = place + (place >= 0)
        for choice in range(kinds):
            kind = tallies[TOUCHED, choice]
            tallies[MARK, kind] = tallies[PLACE, kind] = -1
            tallies[SIZE, kind] = tallies[GAIN, kind] = 0
            tallies[LAST, kind] = NEVER
        node += 1
    return node, born, steps
