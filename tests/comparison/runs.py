"""Small runs for tests, and what comparing them should give, worked out one instruction at a time."""

import random
from collections import defaultdict

import numpy as np

from simulator_adapters.builtin import simulate
from streamminer.events import Batch, Source, Stream, TypeTable

FUNCTIONS = [(0x100, 0x40, "first"), (0x140, 0x40, "second")]


def program(seed, size=400):
    """The (pc, kind) of each instruction."""
    rng = random.Random(seed)
    kinds = [None, None, "load", "store", "branch_backward", "call"]
    return [(0x100 + 4 * rng.randrange(36), rng.choice(kinds)) for _ in range(size)]


def timed(instructions, seed, gaps=(0, 0, 1, 1, 2, 9)):
    """The (time, type, pc) events of a program on some machine."""
    rng, events = random.Random(seed), []
    time = rng.choice([-70, 5, 2**50])
    for pc, kind in instructions:
        if rng.random() < 0.1:
            events.append((time, rng.choice(["l1d_miss", "mispredict"]), pc))
        time += rng.choice(gaps)
        events += [(time, name, pc) for name in ("commit", kind) if name]
    return events


def stream(events, sizes=(10**9,), name="run", pcs=True, **source):
    """The events in batches whose sizes cycle through `sizes`, with a type table that grows."""
    table, batches, start = TypeTable(), [], 0
    while start < len(events):
        times, names, addresses = zip(*events[start : start + sizes[len(batches) % len(sizes)]], strict=True)
        types = table.ids(names)
        batches.append(Batch(np.array(times), types, table.names, np.array(addresses) if pcs else None))
        start += len(times)
    return Stream(batches, Source(name, functions=FUNCTIONS, **source))


def series(intervals, name="series"):
    """A series of (end cycle, instructions in the interval)."""
    times, counts = np.array(intervals).T
    batch = Batch(times, np.zeros(len(times)), ("commit",), values=counts, instructions=counts)
    return Stream([batch], Source(name, series=True))


def short(workload, machine, **options):
    return simulate(workload, machine, **{"max_instructions": 60_000} | options)


def cycles_of_each(events):
    """The cycles charged to each instruction: the time since the commit before it."""
    times = [time for time, name, _ in events if name == "commit"]
    earlier = [events[0][0] - 1, *times]
    return [time - last for last, time in zip(earlier, times, strict=False)]


def split(events, boundaries=("branch_backward", "call", "return"), gap=None, longest=256):
    """The runs of blocks, each a list of events."""
    runs = [[]]
    for event, following in zip(events, [*events[1:], None], strict=True):
        runs[-1].append(event)
        silence = following and gap and following[0] - event[0] >= gap
        if event[1] in boundaries or silence or len(runs[-1]) == longest:
            runs.append([])
    return [run for run in runs if run]


def numbered(runs):
    """{sequence of types: number}, and the number of each run."""
    numbers = {}
    return numbers, [numbers.setdefault(tuple(event[1] for event in run), len(numbers) + 1) for run in runs]


def sums(keys, *columns):
    """{key: [rows, then the sum of each column]}."""
    totals = defaultdict(lambda: np.zeros(len(columns) + 1))
    for key, *row in zip(keys, *columns, strict=True):
        totals[key] += [1, *row]
    return totals
