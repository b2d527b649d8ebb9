"""Paths that only real sizes reach, checked against the compiled textbook automata."""

import numpy as np
import pytest

from streamminer.episodes.counting import EpisodeCounter, Search, distinct_windows, growth, mine_arrays, parts, table
from streamminer.errors import StreamMinerError
from streamminer.options import Measure
from tests.benchmarks.textbook import Textbook
from tests.episodes.counting.cases import six_counters


def loops_and_noise(type_count, longest_gap):
    random, stretches = np.random.default_rng(type_count), []
    for _ in range(8):
        body = random.integers(0, [longest_gap + 1, type_count], (random.integers(2, 300), 2))
        stretches += [np.tile(body, (30_000 // len(body), 1)), random.integers(0, [3, type_count], (9000, 2))]
    steps = np.concatenate(stretches)
    return np.cumsum(steps[:, 0]), steps[:, 1].astype(np.uint16)


@six_counters
@pytest.mark.parametrize(
    ("type_count", "length", "window", "longest_gap"),
    [
        (5, 3, 32, 2),
        (18, 2, 16_383, 200),
        (3, 5, 900, 90),
        (4, 3, 2**31, 2**27),
        (127, 2, 20, 1),
        (128, 2, 20, 1),
        (40, 2, 600, 1),
    ],
)
def test_a_long_run_equals_the_textbook(count, kind, type_count, length, window, longest_gap, monkeypatch):
    monkeypatch.setattr(parts, "MEMORY_EVENTS", 60_000)
    monkeypatch.setattr(distinct_windows, "MAX_EVENTS_HELD", 150_000)
    measure, (times, types) = Measure(count, kind, window), loops_and_noise(type_count, longest_gap)
    textbook = Textbook(measure, type_count, length)
    expected = textbook.count(times, types)
    least = int(np.median(expected))
    found = mine_arrays(times, types, Search(measure, length, least), 0)
    assert np.array_equal(found.episodes, textbook.episodes[expected >= least])
    assert np.array_equal(found.counts, expected[expected >= least])


def test_a_loop_is_spooled_once():
    looping = EpisodeCounter(Search(Measure(), 3))
    looping.update(np.arange(1_000_000), (np.arange(1_000_000) % 500).astype(np.uint16))
    looping.finish()
    assert looping.track().spool.stored_events < 2000


@pytest.mark.parametrize(("count", "window"), [("winepi", 32), ("minepi", 32), ("winepi", 300), ("minepi", 300)])
def test_a_table_of_many_types_equals_a_search(count, window, monkeypatch):
    random = np.random.default_rng(window)
    times = np.cumsum(random.integers(0, window // 8, 150_000))
    types = np.minimum(random.zipf(1.3, len(times)), 70).astype(np.uint16)
    search = Search(Measure(count, window=window), 3, min_count=2)
    by_table = mine_arrays(times, types, search, 0)
    monkeypatch.setattr(table, "MAX_TYPES", 0)
    searched = mine_arrays(times, types, search, 0)
    assert np.array_equal(by_table.episodes, searched.episodes) and np.array_equal(by_table.counts, searched.counts)


@pytest.mark.parametrize("count", ["winepi", "minepi"])
@pytest.mark.parametrize("threshold", [{"min_count": 400}, {"min_count": 3_000}, {"min_count": 60_000}, {"top": 1}])
def test_short_tables_give_what_a_search_for_long_episodes_does(count, threshold, monkeypatch):
    monkeypatch.setattr(parts, "MEMORY_EVENTS", 100_000)
    types = np.random.default_rng(1).integers(0, 9, 140_000).astype(np.uint16)
    arguments = np.arange(len(types)), types, Search(Measure(count, window=6), 9, **threshold), 0
    by_tables = mine_arrays(*arguments)
    monkeypatch.setattr(table, "MAX_TYPES", 0)
    searched = mine_arrays(*arguments)
    assert np.array_equal(by_tables.episodes, searched.episodes) and np.array_equal(by_tables.counts, searched.counts)


@six_counters
def test_a_loop_and_then_too_many_types_in_the_first_piece(count, kind):
    types = np.append(np.arange(50_000) % 5, np.random.default_rng(1).integers(0, 260, 90_000)).astype(np.uint16)
    measure, times = Measure(count, kind), np.arange(len(types))
    expected = Textbook(measure, 260, 2).count(times, types)
    assert np.array_equal(mine_arrays(times, types, Search(measure, 2), 0).counts, expected[expected > 0])


def test_a_hopeless_search_is_refused_before_it_is_done(monkeypatch):
    monkeypatch.setattr(growth, "PROBE_AFTER_STEPS", 1)
    monkeypatch.setattr(growth.kernels, "extend", counted := _Counted(growth.kernels.extend))
    types = np.random.default_rng(1).integers(0, 16, 50_000).astype(np.uint16)
    with pytest.raises(StreamMinerError, match="`min_count`"):
        mine_arrays(np.arange(len(types)), types, Search(Measure(window=500), 10, min_count=100), 0)
    assert counted.episodes < 5000


class _Counted:
    def __init__(self, extend):
        self.extend, self.episodes = extend, 0

    def __call__(self, *arguments):
        result = self.extend(*arguments)
        self.episodes += result[1]
        return result
