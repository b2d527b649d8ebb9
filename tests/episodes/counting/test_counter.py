from dataclasses import replace
from itertools import pairwise
from random import Random

import numpy as np
import pytest

from streamminer.episodes.counting import EpisodeCounter, Search, count_episodes, mine_arrays, table
from streamminer.episodes.counting.rows import TOP_POOL
from streamminer.errors import StreamMinerError
from streamminer.options import Measure
from tests import naive
from tests.episodes.counting.cases import (
    as_dict,
    awkward_events,
    columns,
    feed,
    random_measure,
    rows,
    six_counters,
    tuples,
)


def random_case(seed, count, kind):
    random = Random(seed)
    events = awkward_events(random, turns=20, types=random.choice([(0, 1, 2, 3), (900, 4, 17, 2)]))
    wanted = Search(random_measure(random, count, kind), random.choice([1, 2, 3, 3, 4]), random.choice([1, 3, 12]))
    return random, events, wanted


def expected(events, wanted, least=None):
    measure = wanted.measure
    return naive.frequent(
        measure.count, measure.kind, events, measure.window, wanted.max_length, least or wanted.min_count
    )


@six_counters
def test_any_batches_give_the_defined_counts(engine, count, kind):
    for seed in range(20):
        random, events, wanted = random_case(seed, count, kind)
        counter = EpisodeCounter(wanted)
        feed(counter, events, random)
        counter.finish()
        assert as_dict(counter.counts(0)) == expected(events, wanted), seed
        every = expected(events, wanted, 1) | {(77,): 0}
        assert as_dict(counter.count_of(rows(every, wanted.max_length))) == every, seed


@six_counters
def test_looking_changes_nothing_and_bounds_hold(engine, count, kind):
    bounded = 0
    for seed in range(12):
        random, events, wanted = random_case(seed, count, kind)
        counter = EpisodeCounter(wanted)
        for start, stop in pairwise([0, *sorted(random.sample(range(len(events)), 3)), len(events)]):
            feed(counter, events[start:stop], random)
            truth, found = expected(events[:stop], wanted, 1), counter.counts(0)
            for result in (found, counter.count_of(rows(truth, wanted.max_length))):
                true = [truth.get(episode, 0) for episode in tuples(result.episodes)]
                upper = result.counts if result.upper is None else result.upper
                assert (result.counts <= true).all() and (upper >= true).all(), seed
            assert {episode for episode in truth if truth[episode] >= found.floor} <= set(tuples(found.episodes)), seed
            bounded += found.upper is not None
        counter.finish()
        assert as_dict(counter.counts(0)) == expected(events, wanted), seed
    assert bounded if engine == "search" else engine != "table" or not bounded


@six_counters
def test_an_interval_has_the_occurrences_that_end_in_it(engine, count, kind):
    for seed in range(12):
        random, events, wanted = random_case(seed, count, kind)
        counter, window = EpisodeCounter(wanted), wanted.measure.window
        edges = sorted([events[0][0], *(time for time, _ in random.sample(events, 3)), events[-1][0] + 1])
        gains = {episode: naive.gains(count, episode, kind, events, window) for episode in expected(events, wanted, 1)}
        for start, stop in pairwise(edges):
            feed(counter, [event for event in events if start <= event[0] < stop], random)
            found = counter.close_interval(0)
            truth = {episode: sum(n for time, n in own if start <= time < stop) for episode, own in gains.items()}
            assert found.floor <= wanted.min_count
            if count == "nonoverlap" and engine != "table":  # a fresh start can fit in one more
                assert all(0 <= number - truth[episode] <= 1 for episode, number in as_dict(found).items()), seed
                assert {episode for episode in truth if truth[episode] >= found.floor} <= as_dict(found).keys(), seed
            else:
                assert as_dict(found) == {episode: n for episode, n in truth.items() if n >= found.floor}, seed


@six_counters
def test_top_alone_gives_the_same_pool_on_every_engine(engine, count, kind, monkeypatch):
    monkeypatch.setattr("streamminer.episodes.counting.counter.TOP_POOL", 9)
    for seed in range(8):
        random, events, wanted = random_case(seed, count, kind)
        counter = EpisodeCounter(replace(wanted, min_count=None, top=4))
        feed(counter, events, random)
        counter.finish()
        truth = expected(events, wanted, 1)
        falling = [*sorted(truth.values(), reverse=True), *[0] * 10]
        least = min(falling[9] + 1, falling[3])
        ranked = sorted(truth, key=lambda episode: (-truth[episode], len(episode), episode))
        assert as_dict(counter.counts(0)) == {e: truth[e] for e in ranked[:9] if truth[e] >= least}, seed


@pytest.mark.parametrize("threshold", [{"top": 1}, {"min_count": 250}])
def test_a_large_table_lists_only_the_wanted_episodes_of_an_interval(threshold):
    counter = EpisodeCounter(Search(Measure(), 3, **threshold))
    counter.update(np.arange(20_000), np.random.default_rng(1).integers(0, 90, 20_000).astype(np.uint16))
    interval = counter.close_interval(0)
    assert 1000 < len(interval) < 100_000 and as_dict(interval) == as_dict(counter.counts(0))


def test_millions_of_ties_for_the_top_fill_the_pool_with_the_shortest():
    types = np.arange(400, dtype=np.uint16)
    found = mine_arrays(np.arange(400), types, Search(Measure("minepi", "serial", None), 8, top=5), 0)
    assert (len(found), found.floor, set(found.counts)) == (TOP_POOL, 2, {1})
    assert (found.episodes[:, 2] == -1).all()


@six_counters
def test_times_at_both_ends_of_64_bits(engine, count, kind):
    near = [(0, 0), (1, 1), (1, 0), (3, 2), (4, 1), (5, 0), (6, 1), (6, 2)]
    events = [(base + time, name) for base in (-(2**63), 2**63 - 7) for time, name in near]
    for window in [4, 2**40, None][: 2 if count == "winepi" else 3]:
        counter = EpisodeCounter(Search(Measure(count, kind, window), 3, 1))
        counter.update(*columns(events))
        counter.finish()
        assert as_dict(counter.counts(0)) == expected(events, counter.search)


@six_counters
@pytest.mark.parametrize(("type_count", "window", "length"), [(5, 9, 3), (16, 40, 5), (40, 6, 3), (64, 3, 3)])
def test_the_engines_agree_on_a_long_noisy_loop(count, kind, type_count, window, length, monkeypatch):
    random = np.random.default_rng(type_count)
    body = random.integers(0, [3, type_count], (37, 2))
    steps = np.concatenate([np.tile(body, (2000, 1)), random.integers(0, [3, type_count], (3000, 2))])
    steps[random.integers(0, len(steps), 500)] = random.integers(0, [50, type_count], (500, 2))
    times, types = np.cumsum(steps[:, 0]), steps[:, 1].astype(np.uint16)
    measure = Measure(count, kind, window)

    def counted(searched_events):
        counter = EpisodeCounter(Search(measure, length, top=1))
        counter.update(times, types)
        counter.finish()
        assert counter.track().spool.events == searched_events  # only a search keeps events
        return counter.counts(0)

    by_table = counted(0)
    monkeypatch.setattr(table, "MAX_TYPES", 0)
    assert as_dict(counted(len(times))) == as_dict(by_table)
    some = by_table[random.choice(len(by_table), 25, replace=False)]
    assert count_episodes(times, types, measure, some.episodes).tolist() == some.counts.tolist()


def test_frequency_is_inclusive_despite_rounding():
    for windows in range(1, 300):
        for number in range(1, windows + 1, 7):
            assert Search(Measure(), 1, min_frequency=number / windows).goal(windows).least == number
    assert Search(Measure(), 1, min_count=9, min_frequency=0.5).goal(10).least == 9


@six_counters
def test_no_events_give_no_episodes(count, kind):
    counter = EpisodeCounter(Search(Measure(count, kind), 3))
    assert len(counter.close_interval(0)) == len(counter.counts(0)) == 0
    assert counter.count_of(rows([(1, 2)], 2)).counts.tolist() == [0]
    assert len(mine_arrays(*columns([]), counter.search, 0)) == 0


def test_one_endless_cycle_takes_no_room():
    counter = EpisodeCounter(Search(Measure("minepi", "parallel", None), 3))
    for _ in range(40):
        counter.update(np.zeros(100_000, np.int64), np.zeros(100_000, np.uint16))
    assert as_dict(counter.counts(1)) == {(0,): 1, (0, 0): 1, (0, 0, 0): 1}
    assert counter.run().events < 400_000


def test_an_exploding_search_names_the_options():
    types = np.random.default_rng(1).integers(0, 30, 20_000).astype(np.uint16)
    with pytest.raises(StreamMinerError, match=r"raise `min_count` .* lower `max_length`"):
        mine_arrays(np.arange(len(types)), types, Search(Measure(), 12, min_count=1), 0)
