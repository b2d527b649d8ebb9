import os
from contextlib import suppress
from functools import partial
from random import Random

import numpy as np
import pytest

from streamminer.episodes.counting import Search, count_shards, mine_arrays
from streamminer.events import Batch
from streamminer.executors import open_executor
from streamminer.options import COUNTS, KINDS, Measure
from tests import naive
from tests.episodes.counting.cases import as_dict, awkward_events, columns, random_measure, rows, six_counters


def read_arrays(times, types, start, end):
    first, stop = np.searchsorted(times, [start, end])
    for place in range(first, stop, 5000):
        yield Batch(times, types, ())[place : min(place + 5000, stop)]


class EventCount:
    def __init__(self, start, end):
        self.events = 0

    def update(self, batch):
        self.events += len(batch)


@six_counters
def test_shards_give_the_defined_counts(engine, count, kind):
    for seed in range(20):
        random = Random(seed)
        events, measure = awkward_events(random, turns=20), random_measure(random, count, kind)
        inner = [time + random.randint(0, 1) for time, _ in random.choices(events, k=random.choice([0, 1, 2, 6]))]
        edges, least = sorted([events[0][0], *inner, events[-1][0] + 1]), random.choice([1, 4, 15])
        with open_executor(1) as executor:
            read = partial(read_arrays, *columns(events))
            (counter,), observers = count_shards(executor, read, edges, [Search(measure, 3, least)], EventCount)
            every = naive.frequent(count, kind, events, measure.window, 3)
            assert as_dict(counter.counts(0)) == {episode: n for episode, n in every.items() if n >= least}, seed
            assert as_dict(counter.count_of(rows(every, 3))) == every, seed
        assert sum(observer.events for observer in observers) == len(events)


def check_against_one_process(executor, wrap=lambda read: read):
    random = np.random.default_rng(5)
    times, types = np.cumsum(random.integers(0, 3, 30_000)), (random.zipf(1.5, 30_000) % 12).astype(np.uint16)
    measures = [Measure(count, kind, 9) for count in COUNTS for kind in KINDS] + [Measure("nonoverlap", "serial", None)]
    searches = [Search(measure, 3, 20) for measure in measures] + [Search(measures[2], 8, 200)]
    edges = np.linspace(0, times[-1] + 1, 6).astype(int)
    counters, _ = count_shards(executor, wrap(partial(read_arrays, times, types)), edges, searches)
    for counter, search in zip(counters, searches, strict=True):
        assert as_dict(counter.counts(0)) == as_dict(mine_arrays(times, types, search, 0)), search


def test_threads_equal_one_process():
    with open_executor(2) as executor:
        check_against_one_process(executor)


def dying_once(mark, read, start, end):
    """Kills its own process in the middle of a shard, the first time a late one is read."""
    for batch in read(start, end):
        yield batch
        if start > 10_000 and end - start > 1000:
            with suppress(FileExistsError):
                mark.touch(exist_ok=False)  # atomic, so that the other worker lives
                os.kill(os.getpid(), 9)


@pytest.mark.timeout(240)  # a cluster without workers waits for new ones
def test_a_cluster_that_loses_a_worker_equals_one_process(tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**settings) as cluster, open_executor(1, cluster.scheduler_address) as executor:
        check_against_one_process(executor, lambda read: partial(dying_once, tmp_path / "killed", read))
    assert (tmp_path / "killed").exists()
