"""Runs whose phases are known, and small runs of the built-in simulator."""

from functools import cache

import numpy as np

from simulator_adapters.builtin import simulate
from streamminer.events import Batch, Source, Stream, TypeTable
from streamminer.phases import train


def matrix(labels, seed=0, width=64, events=400):
    """Counts in which behaviour `n` uses its own four columns."""
    random, counts = np.random.default_rng(seed), np.zeros((len(labels), width))
    for row, label in enumerate(labels):
        counts[row, 4 * label : 4 * label + 4] = random.multinomial(events, [0.4, 0.3, 0.2, 0.1])
    return counts


def cycle(lengths, rounds):
    return np.tile(np.repeat(np.arange(len(lengths)), lengths), rounds)


@cache
def cyclic_model(kind="cd"):
    return train(matrix(cycle([12, 20, 8], 12)), kind=kind)


@cache
def _simulated(workload, seed, repeat):
    stream = simulate(workload, seed=seed, repeat=repeat)
    return Batch.join(list(stream)), stream.source


def simulated(workload="hash", seed=1, repeat=3, size=50_000):
    events, source = _simulated(workload, seed, repeat)
    return Stream([events[start : start + size] for start in range(0, len(events), size)], source)


@cache
def simulated_model(workload="hash", **settings):
    return train(simulated(workload), **settings)


def heartbeats():
    """A series that counts only instructions: eight rows at IPC 2.5 and eight at 0.25, twice."""
    times, counts = np.cumsum(400 * 10 ** cycle([8, 8], 2)), np.full(32, 1000)
    rows = Batch(times, np.zeros(32, int), ("commit",), values=counts, instructions=counts)
    return Stream([rows], Source("run", series=True))


def stream_of(events, seed=None, **source):
    """(time, type, pc) or (time, type, pc, value) events, as one batch or as batches of random sizes."""
    random, table, batches, start = np.random.default_rng(seed), TypeTable(), [], 0
    while start < len(events):
        size = len(events) if seed is None else random.choice([1, 2, 7, 100, 1500])
        times, names, *columns = zip(*events[start : start + size], strict=True)
        types = table.ids(names)
        batches.append(Batch(np.array(times), types, table.names, *map(np.array, columns)))
        start += size
    return Stream(batches, Source("run", **source))
