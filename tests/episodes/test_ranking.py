from itertools import combinations

import numpy as np
import pytest

from simulator_adapters import open_trace
from simulator_adapters.builtin import simulate
from streamminer import Batch, Miner, Query, mine
from tests.streams import as_batch, random_events, zipf_noise

PLANTED = [(10, 19, 11, 18), (7, 17, 12)]


def standing_out(times, types, **settings):
    order = np.argsort(times, kind="stable")
    miner = Miner(**settings)
    miner.update(Batch(times[order], types[order], tuple(map(str, range(types.max() + 1)))))
    miner.finish()
    return [tuple(map(int, row.episode)) for row in miner.snapshot(show="surprising").episodes]


@pytest.mark.parametrize("kind", ["serial", "parallel"])
@pytest.mark.parametrize(("types", "mean_gap", "window"), [(6, 1, 8), (20, 4, 32), (20, 0.3, 3), (100, 2, 16)])
def test_nothing_stands_out_in_noise(kind, types, mean_gap, window):
    assert standing_out(*zipf_noise(types, 30_000, types, mean_gap), kind=kind, window=window) == []


@pytest.mark.parametrize(("count", "kind"), [("winepi", "serial"), ("nonoverlap", "serial"), ("winepi", "parallel")])
def test_planted_episodes_come_first_and_their_parts_are_folded(count, kind):
    times, types = zipf_noise(1, 30_000, 20, 6)
    rng, span = np.random.default_rng(2), times[-1]
    for episode in PLANTED:
        cycles = rng.integers(0, span, 300)[:, None] + rng.integers(1, 5, (300, len(episode))).cumsum(axis=1)
        times, types = np.append(times, cycles), np.append(types, np.tile(episode, 300))
    found = standing_out(times, types, count=count, kind=kind, max_length=4)
    order = tuple if kind == "serial" else sorted
    assert list(map(order, found)) == list(map(order, PLANTED))


def test_load_misspeculation_leads_on_the_built_in_alias_workload():
    result = mine(simulate("alias", "wide", max_instructions=300_000), show="surprising", details=1)
    assert "load_misspeculation" in result.episodes[0].episode
    assert result.episodes[0].detail.functions[0].function == "store_then_load"


def test_the_pointer_chase_costs_most_in_a_gem5_log(shared):
    stream = open_trace(shared / "traces/gem5/mixed.wide.log.xz", elf=shared / "traces/gem5/mixed.elf")
    leader = mine(stream, show="surprising", sort="cost", top=1).episodes[0]
    assert ("l1d_miss" in leader.episode, leader.detail.functions[0].function) == (True, "chase")


@pytest.mark.parametrize("count", ["winepi", "minepi"])
@pytest.mark.parametrize("kind", ["serial", "parallel"])
def test_closed_and_maximal_sets_equal_their_definitions(count, kind):
    miner = Miner(count=count, kind=kind, window=6, min_count=3, max_length=4)
    miner.update(as_batch(random_events(5, 90)))
    counts = {row.episode: row.count for row in miner.snapshot().episodes}
    longer = {
        own: [n for other, n in counts.items() if len(other) > len(own) and own in combinations(other, len(own))]
        for own in counts
    }
    assert {row.episode for row in miner.snapshot(show="maximal").episodes} == {
        own for own in counts if not longer[own]
    }
    closed = {own for own in counts if max(longer[own], default=0) < counts[own]}
    assert {row.episode for row in miner.snapshot(show="closed").episodes} == closed


@pytest.mark.parametrize("count", ["winepi", "minepi"])
def test_a_range_wider_than_the_run_makes_nothing_stand_out(count):
    assert standing_out(*zipf_noise(1, 30_000, 8, 3), count=count, start=-(10**6), end=10**7) == []


@pytest.mark.parametrize("kind", ["serial", "parallel"])
def test_a_planted_pair_stands_out_without_a_window(kind):
    times, types = zipf_noise(1, 30_000, 20, 6)
    starts = np.random.default_rng(2).integers(0, times[-1], 500)
    times, types = np.concatenate([times, starts, starts + 3]), np.append(types, np.repeat([10, 15], 500))
    assert standing_out(times, types, count="minepi", kind=kind, window=None) == [(10, 15)]


def test_a_long_run_in_few_cycles_keeps_a_sample():
    times = np.repeat(np.arange(3_000), 400)
    frame = {"time": times, "type": np.where(np.arange(len(times)) % 400, 0, times % 7), "pc": np.full(len(times), 64)}
    [row] = mine(frame, count="minepi", window=2, first=1, last=2, details=1).episodes
    assert (row.detail.pcs[0].pc, row.lift > 5) == (64, True)


def test_an_interval_of_a_sampled_run_is_ranked_on_its_own_events():
    times, types = zipf_noise(1, 1_100_000, 8, 4)
    starts = np.random.default_rng(2).integers(4_000_000, 4_019_000, 300)
    times, types = np.concatenate([times, starts, starts + 1]), np.append(types, np.repeat([6, 7], 300))
    order, reports = np.argsort(times, kind="stable"), []
    settings = {"count": "minepi", "max_length": 2, "window": 8, "interval": 20_000}
    miner = Miner(**settings, on_interval=reports.append, interval_query=Query(show="surprising"))
    miner.update(times[order], types[order])
    miner.finish()
    found = {mined.first_cycle: [row.episode for row in mined.episodes] for mined in reports if mined.episodes}
    assert found == {4_000_000: [("6", "7")]}
