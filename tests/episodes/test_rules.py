from itertools import combinations

import numpy as np
import pytest

from streamminer import Measure, Miner, StreamMinerError, mine
from tests import naive
from tests.streams import MANNILA, as_batch, random_events, zipf_noise


@pytest.mark.parametrize("count", ["winepi", "minepi", "nonoverlap"])
@pytest.mark.parametrize("kind", ["serial", "parallel"])
@pytest.mark.parametrize("conditions", ["prefix", "all"])
def test_rules_equal_the_definition(count, kind, conditions):
    events = random_events(3, 70, types="dcbbaa")
    counts = naive.frequent(count, kind, events, 6, 3, 1)
    miner = Miner(count=count, kind=kind, window=6, min_count=4, min_confidence=0.25, rules=conditions)
    miner.update(as_batch(events))
    expected = {}
    for whole in (episode for episode, number in counts.items() if number >= 4):
        for size in range(1, len(whole)):
            for before in [whole[:size]] if conditions == "prefix" else combinations(whole, size):
                if counts[whole] / counts[before] >= 0.25:
                    expected[before, whole] = counts[whole] / counts[before]
    rules = miner.snapshot().rules
    assert len(rules) == len(expected) > 0
    assert {(rule.before, rule.episode): rule.confidence for rule in rules} == expected


def test_lift_is_confidence_over_the_frequency_of_what_is_added():
    miner = Miner(kind="parallel", window=5, start=29, end=68, max_length=2)
    miner.update(as_batch(MANNILA))
    [rule] = [rule for rule in miner.snapshot().rules if (rule.before, rule.episode) == (("B",), ("A", "B"))]
    assert rule.lift == pytest.approx((10 / 15) / (20 / 43), rel=1e-12)


def test_a_condition_rarer_than_the_threshold_is_still_counted():
    miner = Miner(count="minepi", kind="parallel", window=3, min_count=2)
    miner.update([1, 2, 3], ["B", "A", "B"])
    result = miner.snapshot()
    assert ("A",) not in [row.episode for row in result.episodes]
    assert {rule.before: rule.confidence for rule in result.rules} == {("A",): 2, ("B",): 1}


def test_several_time_bounds_in_one_run():
    miner = Miner(count="minepi", window=5, min_count=2, max_length=2, bounds=[(1, 2), (1, 3)])
    miner.update(as_batch(MANNILA))
    found = {rule.bounds: rule.confidence for rule in miner.snapshot().rules if rule.episode == ("E", "F")}
    assert found == {(1, 2): 2 / 5, (1, 3): 4 / 5}


@pytest.mark.parametrize("count", ["winepi", "minepi", "nonoverlap"])
def test_independent_types_give_a_lift_near_one(count):
    times, types = zipf_noise(1, 60_000, 12, 8)
    rules = mine({"time": times, "type": types}, count=count, max_length=2, first=3, last=4).rules
    assert len(rules) == 1
    assert 0.4 < rules[0].lift < 1.2


@pytest.mark.parametrize("kind", ["serial", "parallel"])
def test_time_bounds_over_a_long_looping_run_equal_those_of_named_rules(kind):
    rng, bodies = np.random.default_rng(1), [random_events(seed, 25, "abc", (0, 1, 1, 2, 5)) for seed in range(3)]
    steps = [np.diff([time for time, _ in body], prepend=body[0][0] - 1) for body in bodies]
    chosen = rng.integers(0, 3, 12_000)
    times = np.concatenate([steps[body] for body in chosen]).cumsum()
    frame = {"time": times, "type": [name for body in chosen for _, name in bodies[body]]}
    settings = {"count": "minepi", "kind": kind, "bounds": [(1, 3), (4, 4), (9, 6), (3, 12)], "rules": "all"}
    rules, spell = mine(frame, **settings).rules, Measure(kind=kind).spell
    named = [f"{spell(rule.before)}[{rule.bounds[0]}] => {spell(rule.episode)}[{rule.bounds[1]}]" for rule in rules]
    expected = mine(frame, patterns=named).results[0].pattern_rules
    assert len(rules) > 100
    assert [(rule.count, rule.confidence) for rule in rules] == [(rule.count, rule.confidence) for rule in expected]
    assert (
        mine(frame, **settings, min_confidence=0.9, sort="count", top=2).rules
        == tuple(rule for rule in mine(frame, **settings, sort="count").rules if rule.confidence >= 0.9)[:2]
    )


def test_too_many_rules_to_list_name_a_way_out(monkeypatch):
    monkeypatch.setattr("streamminer.episodes.rules.MAX_LISTED_RULES", 10)
    with pytest.raises(StreamMinerError, match="`top`"):
        mine(as_batch(MANNILA))
    assert len(mine(as_batch(MANNILA), top=10).rules) == 10
