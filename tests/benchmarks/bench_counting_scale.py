"""Long runs, large alphabets and two cores. The column of peak memory is what most of these rows are for."""

import time
from functools import partial

import numpy as np

from replay_tools.recording import Recording
from streamminer.episodes.counting import Search, count_shards
from streamminer.executors import open_executor
from streamminer.options import Measure
from tests.benchmarks.counting import mine, noise, simulated
from tests.benchmarks.harness import Row, timed


def timed_once(path, search):
    return timed(lambda: mine(path, search), Recording(path).events, repeats=1)


def two_cores(label, path, search):
    """In wall time."""
    recording, found = Recording(path), []

    def sharded():
        with open_executor(2) as executor:
            counters, _ = count_shards(executor, partial(recording.read, columns=()), recording.split(2), [search])
            found.append(counters[0].counts(0))

    ours = timed(sharded, recording.events, repeats=2, clock=time.perf_counter)
    baseline = timed(lambda: found.append(mine(path, search)), recording.events, repeats=2, clock=time.perf_counter)
    assert np.array_equal(found[0].episodes, found[-1].episodes) and np.array_equal(found[0].counts, found[-1].counts)
    feature = f"{search.measure.kind} {search.measure.count}, length {search.max_length}, 2 jobs"
    return Row(feature, "API", f"{label}, {recording.events:,} events", ours, "1 job", baseline, 1.6)


def rows():
    short, long = simulated("mixed", "inorder", repeat=5), simulated("mixed", "inorder", repeat=50)
    search = Search(Measure(), 4)
    mine(short, search)
    baseline, ours = timed_once(short, search), timed_once(long, search)
    name = f"{baseline.items:,} events, peak {baseline.peak_megabytes:.0f} MB"
    yield Row("serial winepi, length 4", "API", f"in-order core, {ours.items:,} events", ours, name, baseline)

    wide = Search(Measure(), 6, top=1)
    mine(noise(500, 1000), wide)
    baseline, ours = timed_once(noise(500, 40_000), wide), timed_once(noise(500, 400_000), wide)
    described = "Zipf noise, 500 types, 400,000 events"
    yield Row("serial winepi, length 6, top 30,000", "API", described, ours, "40,000 events", baseline)

    yield two_cores("in-order core", long, search)
    yield two_cores("in-order core", short, Search(Measure("nonoverlap"), 4))
    yield two_cores("Zipf noise, 500 types", noise(500, 5_000_000), Search(Measure("minepi", window=8), 3, 2000))
