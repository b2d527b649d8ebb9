"""Paths that only real sizes reach, checked against the compiled textbook automata."""

import numpy as np
import pytest

from streamminer.episodes.counting import EpisodeCounter, Search, digest, growth, mine_arrays, spool
from streamminer.errors import StreamMinerError
from streamminer.snapshots.episodes import Measure
from tests.benchmarks.textbook import Textbook
from tests.episodes.counting.cases import six_counters


def loops_and_noise(type_count, longest_gap):
    random, parts = np.random.default_rng(type_count), []
    for _ in range(8):
        body = random.integers(0, [longest_gap + 1, type_count], (random.integers(2, 300), 2))
        parts += [np.tile(body, (30_000 // len(body), 1)), random.integers(0, [3, type_count], (9000, 2))]
    steps = np.concatenate(parts)
    return np.cumsum(steps[:, 0]), steps[:, 1].astype(np.uint16)


@six_counters
@pytest.mark.parametrize(
    ("type_count", "length", "window", "longest_gap"),
    [(5, 3, 32, 2), (18, 2, 16_383, 200), (3, 5, 900, 90), (4, 3, 2**31, 2**27), (70, 2, 20, 1)],
)
def test_a_long_run_equals_the_textbook(count, kind, type_count, length, window, longest_gap, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_EVENTS", 60_000)
    monkeypatch.setattr(digest, "MAX_EVENTS_HELD", 150_000)
    measure, (times, types) = Measure(count, kind, window), loops_and_noise(type_count, longest_gap)
    textbook = Textbook(measure, type_count, length)
    expected = textbook.count(times, types)
    least = int(np.median(expected))
    found = mine_arrays(times, types, Search(measure, length, least), 0)
    assert np.array_equal(found.episodes, textbook.episodes[expected >= least])
    assert np.array_equal(found.counts, expected[expected >= least])


def test_a_loop_is_spooled_once():
    counter = EpisodeCounter(Search(Measure(), 3))
    counter.update(np.arange(1_000_000), (np.arange(1_000_000) % 500).astype(np.uint16))
    counter.finish()
    assert counter.spool.stored_events < 2000


def test_a_hopeless_search_is_refused_before_it_is_done(monkeypatch):
    monkeypatch.setattr(growth, "PROBE_AFTER_STEPS", 1)
    monkeypatch.setattr(growth.kernels, "extend", counted := _Counted(growth.kernels.extend))
    types = np.random.default_rng(1).integers(0, 16, 50_000).astype(np.uint16)
    with pytest.raises(StreamMinerError, match="--min-count"):
        mine_arrays(np.arange(len(types)), types, Search(Measure(window=500), 10, min_count=100), 0)
    assert counted.episodes < 5000


class _Counted:
    def __init__(self, extend):
        self.extend, self.episodes = extend, 0

    def __call__(self, *arguments):
        result = self.extend(*arguments)
        self.episodes += result[1]
        return result
