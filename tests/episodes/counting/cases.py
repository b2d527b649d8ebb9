"""Small awkward traces, and conversions between the counters' arrays and the naive reference's tuples."""

from itertools import product

import numpy as np
import pytest

from streamminer.options import COUNTS, KINDS, Measure

six_counters = pytest.mark.parametrize(("count", "kind"), list(product(COUNTS, KINDS)))


def random_measure(random, count, kind):
    windows = [1, 2, 3, 5, 8, 13, 70, 50_000, 2**40] + [None, None] * (count != "winepi")
    return Measure(count, kind, random.choice(windows))


def awkward_events(random, turns=12, types=(0, 1, 2, 3)):
    """A loop with noise, repeats within a cycle, long silences, a late type, and times far from zero."""
    body = [(random.choice([0, 0, 1, 1, 2]), random.choice(types[:-1])) for _ in range(random.randint(2, 8))]
    noise = random.choice([0, 0.05, 0.2, 1])
    gaps = random.choice([[0, 1, 2], [0, 0, 1, 1, 1, 7, 40_000, 2**33]])
    time, events = random.choice([0, -50, 32_700, 2**31 - 40, 2**62]), []
    for turn in range(turns):
        for gap, name in body:
            if random.random() < noise:
                gap, name = random.choice(gaps), random.choice(types if turn > turns // 2 else types[:-1])
            time += gap
            events.append((time, name))
    return events


def columns(events):
    times, types = np.array([time for time, _ in events], np.int64), np.array([name for _, name in events], np.uint16)
    times.flags.writeable = types.flags.writeable = False
    return times, types


def feed(counter, events, random):
    """Update in batches of random sizes, which may be empty or end within a cycle."""
    while events:
        size = random.choice([0, 1, 2, 7, 50])
        counter.update(*columns(events[:size]))
        events = events[size:]


def rows(episodes, width):
    return np.array([[*episode, *[-1] * (width - len(episode))] for episode in episodes], np.int32).reshape(-1, width)


def tuples(episodes):
    return [tuple(name for name in row if name >= 0) for row in episodes.tolist()]


def as_dict(found):
    assert found.upper is None
    result = dict(zip(tuples(found.episodes), found.counts.tolist(), strict=True))
    assert len(result) == len(found)
    return result
