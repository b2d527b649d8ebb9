"""Episode counts by their definitions: slow, obvious, and free of production code.

Events are (time, type) pairs in time order. An episode is a tuple of types; `kind` is "serial" or "parallel".
"""

import math
from functools import lru_cache
from itertools import combinations_with_replacement, pairwise, product


def earliest_end(episode, kind, events, start):
    """The first time by which the episode has occurred using only events from `start` on, or None."""
    missing, previous = list(episode), None
    for time, name in events:
        if time < start:
            continue
        if name in missing if kind == "parallel" else name == missing[0] and time != previous:
            missing.remove(name)
            previous = time
            if not missing:
                return time
    return None


@lru_cache(maxsize=4096)
def _unbounded_minimal_occurrences(episode, kind, events):
    spans = [(start, earliest_end(episode, kind, events, start)) for start in sorted({time for time, _ in events})]
    return sorted({end: (start, end) for start, end in spans if end is not None}.values())  # the latest start wins


def minimal_occurrences(episode, kind, events, window=None):
    """The (first, last) times, inclusive, of each minimal occurrence that fits the window."""
    own = tuple(event for event in events if event[1] in episode)
    spans = _unbounded_minimal_occurrences(tuple(episode), kind, own)
    return [(first, last) for first, last in spans if window is None or last - first < window]


def spaced_occurrences(steps, events, window, min_gap=1, max_gap=None):
    """The minimal occurrences of a serial episode with gaps, whose `steps` are each a set of types in one cycle."""
    cycles = {}
    for time, name in events:
        cycles.setdefault(time, set()).add(name)
    following = dict(pairwise(cycles))

    def may_follow(time, earlier):
        near = following.get(earlier) == time if max_gap == "adjacent" else time - earlier <= (max_gap or math.inf)
        return near and time - earlier >= min_gap

    spans = {(time, time) for time in cycles if set(steps[0]) <= cycles[time]}
    for step in steps[1:]:
        times = [time for time in cycles if set(step) <= cycles[time]]
        spans = {(first, time) for first, last in spans for time in times if may_follow(time, last)}
    spans = [(first, last) for first, last in spans if window is None or last - first < window]
    return sorted(own for own in spans if not any(own[0] <= a and b <= own[1] and (a, b) != own for a, b in spans))


def gains(measure, episode, kind, events, window, **gaps):
    """(time, gain) pairs that add up to the count: each gain falls where its occurrence ends."""
    found, covered = [], None
    spans = (
        spaced_occurrences(episode, events, window, **gaps)
        if gaps
        else minimal_occurrences(episode, kind, events, window)
    )
    for first, last in spans:
        if measure == "winepi":  # the windows that hold this occurrence, less those that hold the one before
            lowest = last - window + 1 if covered is None else max(last - window + 1, covered + 1)
            found.append((last, first - lowest + 1))
            covered = first
        elif measure == "minepi" or covered is None or first > covered:
            found.append((last, 1))
            covered = last
    return found


def count(measure, episode, kind, events, window, **gaps):
    """The "winepi", "minepi" or "nonoverlap" count. With `gaps`, the episode is a tuple of steps."""
    return sum(gain for _, gain in gains(measure, episode, kind, events, window, **gaps))


def windows_holding(episode, kind, events, window):
    """The winepi count, window by window."""
    starts = {start for time, _ in events for start in range(time - window + 1, time + 1)}
    ends = ((start, earliest_end(episode, kind, events, start)) for start in starts)
    return sum(end is not None and end < start + window for start, end in ends)


def every_episode(kind, names, max_length):
    names = sorted(set(names))
    for length in range(1, max_length + 1):
        yield from product(names, repeat=length) if kind == "serial" else combinations_with_replacement(names, length)


def frequent(measure, kind, events, window, max_length, min_count=1):
    """{episode: count} for every episode that reaches `min_count`. Nothing is pruned."""
    episodes = every_episode(kind, (name for _, name in events), max_length)
    counts = {episode: count(measure, episode, kind, events, window) for episode in episodes}
    return {episode: number for episode, number in counts.items() if number >= min_count}
