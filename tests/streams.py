"""Small event streams for tests."""

import random

import numpy as np

from streamminer.events import Batch, TypeTable


def spelled(text):
    """`"A1 B2"` as `[(1, "A"), (2, "B")]`."""
    return [(int(word[1:]), word[0]) for word in text.split()]


# The example sequence of Mannila, Toivonen and Verkamo (1997). It runs from 29 up to 68.
MANNILA = spelled("E31 D32 F33 A35 B37 C38 E39 F40 C42 D44 B46 A47 D48 C50 E53 F54 C55 B57 E58 A59 E60 C61 F62 A65 D67")


def random_events(seed, size=60, types="aabbcd", gaps=(0, 0, 1, 1, 1, 2, 3, 9)):
    rng = random.Random(seed)
    time, events = rng.choice([-50, 0, 2**45]), []
    for _ in range(size):
        time += rng.choice(gaps)
        events.append((time, rng.choice(types)))
    return events


def as_batch(events, table=None, **columns):
    table = table or TypeTable()
    types = table.ids(name for _, name in events)
    return Batch(np.array([time for time, _ in events]), types, table.names, **columns)


def in_pieces(events, seed):
    """The events as batches of random sizes, each with the type table as it stood then."""
    rng, table, start = random.Random(seed), TypeTable(), 0
    while start < len(events):
        size = rng.choice([1, 1, 2, 5, 20])
        yield as_batch(events[start : start + size], table)
        start += size


def zipf_noise(seed, size, types, mean_gap):
    """Times and type numbers of independent events, the n-th type n times rarer than the first."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, types + 1)
    return np.cumsum(rng.exponential(mean_gap, size)).astype(np.int64), rng.choice(types, size, p=shares / shares.sum())


def write_trace(path, events):
    path.write_text("".join(f"{time} {name}\n" for time, name in events))
    return path
