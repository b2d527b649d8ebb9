"""Sequences, gaps and simultaneous steps against their definitions; and what a default run must not miss."""

from collections import Counter
from itertools import combinations, pairwise, product
from random import Random

import numpy as np
import pytest

from streamminer import Batch, Miner, StreamMinerError, mine
from streamminer.episodes.counting import counter, parts, pieces, rows, table, track
from streamminer.errors import UsageError
from streamminer.events import Source, Stream, sequences
from tests import naive
from tests.streams import as_batch, random_events, zipf_noise

COUNTS = ["winepi", "minepi", "nonoverlap"]


@pytest.fixture(params=["table", "search"])
def engine(request, monkeypatch):
    monkeypatch.setattr(table, "MAX_TYPES", 255 if request.param == "table" else 0)
    monkeypatch.setattr(pieces, "PIECE_EVENTS", 24)
    monkeypatch.setattr(parts, "MEMORY_EVENTS", 60)
    monkeypatch.setattr(sequences, "RUN_EVENTS", 25)
    monkeypatch.setattr(sequences, "PAGE_EVENTS", 4)


def mined(events, seed, columns=None, **options):
    """The results, with looks on the way that cut the stream within cycles."""
    miner, batch = Miner(**options), as_batch(events, **columns or {})
    cuts = [0, *sorted(Random(seed).sample(range(len(events)), 3)), len(events)]
    for first, stop in pairwise(cuts):
        miner.update(batch[first:stop])
        miner.snapshot(top=1)
    miner.finish()
    return miner.snapshot().results


def counts(result):
    return {row.episode: row.count for row in result.episodes}


def interleaved(seed, number):
    events, random = random_events(seed, 90, "aabc"), Random(seed)
    labels = [min(random.randrange(number), random.randrange(number)) for _ in events]
    apart = {own: [event for event, label in zip(events, labels, strict=True) if label == own] for own in set(labels)}
    return events, np.array(labels), apart


@pytest.mark.parametrize(("column", "number"), [("cores", 3), ("sequences", 14)])
@pytest.mark.parametrize("window", [9, None])
def test_counts_windows_and_support_are_sums_over_sequences(engine, column, number, window):
    events, labels, apart = interleaved(number, number)
    options = {"count": COUNTS[window is None :], "kind": ["serial", "parallel"], "window": window, "max_length": 3}
    found = []
    options["on_occurrences"] = lambda _, own: found.extend(zip(own.sequences, own.starts, own.ends, strict=True))
    for result in mined(events, 1, {column: labels}, patterns="a -> b", **options):
        count, kind = result.measure.count, result.measure.kind
        each = [naive.frequent(count, kind, own, window, 3) for own in apart.values()]
        assert counts(result) == sum(map(Counter, each), Counter())
        assert {row.episode: row.support for row in result.episodes} == Counter(key for own in each for key in own)
        assert result.windows == sum(own[-1][0] - own[0][0] + (window or 1) for own in apart.values())
        assert (result.sequences, result.measure.window) == (len(apart), window)
        pairs = [naive.count(count, "ab", "serial", own, window) for own in apart.values()]
        assert (result.patterns[0].count, result.patterns[0].support) == (sum(pairs), np.count_nonzero(pairs))
    spans = {label: naive.minimal_occurrences("ab", "serial", own, window) for label, own in apart.items()}
    assert sorted(found) == sorted((label, *span) for label in spans for span in spans[label])


@pytest.mark.parametrize("column", ["cores", "sequences"])
def test_bounded_rules_stay_within_a_sequence(column):
    events, labels, apart = interleaved(2, 3)
    options = {"count": "minepi", "window": 4, "bounds": [(3, 30)], "max_length": 2, "patterns": "a[3] => (a -> b)[30]"}
    alone = [mine(as_batch(own), **options).results[0].pattern_rules for own in apart.values()]
    [result] = mined(events, 1, {column: labels}, **options)
    [rule] = [rule for rule in result.rules if rule.episode == ("a", "b")]
    assert rule.count == result.pattern_rules[0].count == sum(own[0].count for own in alone)


def test_intervals_of_several_cores_sum_to_the_run(engine):
    events, labels, _ = interleaved(4, 3)
    result = mine(as_batch(events, cores=labels), count="minepi", window=9, interval=40)
    assert sum((Counter(counts(own)) for own in result.intervals), Counter()) == counts(result.results[0])


def test_live_bounds_of_several_cores_hold(monkeypatch):
    monkeypatch.setattr(table, "MAX_TYPES", 0)
    monkeypatch.setattr(track, "SEARCHED_AGAIN_EVENTS", 20)
    monkeypatch.setattr(parts, "ADMITTED_PER_STRETCH", 8)
    events, labels, apart = interleaved(5, 3)
    truth = sum((Counter(naive.frequent("minepi", "serial", own, 9, 3)) for own in apart.values()), Counter())
    miner = Miner(count="minepi", window=9)
    miner.update(as_batch(events, cores=labels))
    listed = miner.snapshot().episodes
    assert any(row.upper for row in listed)
    assert all(row.count <= truth[row.episode] <= (row.upper or row.count) for row in listed)


def test_causes_on_two_cores_are_no_episode_and_each_core_has_its_own_ipc_events():
    events = [(time, "commit", core) for time in range(4000) for core in (0, 1) if core or time % 100 < 80]
    events += [(time + 79 + core, name, core) for time in range(0, 4000, 100) for core, name in enumerate("xy")]
    frame = dict(zip(("time", "type", "core"), zip(*sorted(events), strict=True), strict=True))
    apart, across = (mine(frame, patterns="x -> y", core=core, details=1).results[0] for core in (None, "all"))
    assert (apart.patterns[0].count, across.patterns[0].detail.occurrences) == (0, 40)
    changes = mine(frame, ipc_period=10, max_length=1).episodes
    assert {row.episode[0]: row.support for row in changes} == {"commit": 2, "x": 1, "y": 1, "ipc_up": 1, "ipc_down": 1}


@pytest.mark.parametrize(
    ("window", "min_gap", "max_gap", "most"),
    [
        (12, 2, None, 1),
        (9, 1, 2, 1),
        (None, 2, 4, 1),
        (7, 1, "adjacent", 1),
        (None, 2, "adjacent", 1),
        (6, 1, None, 3),
        (9, 1, 3, 2),
    ],
)
def test_gaps_and_simultaneous_steps_equal_the_definitions(engine, window, min_gap, max_gap, most):
    events, gaps = random_events(most + min_gap, 70, "aabc"), {"min_gap": min_gap, "max_gap": max_gap}
    steps = [step for size in range(1, most + 1) for step in combinations("abc", size)]
    names = {step: step[0] if len(step) == 1 else f"({' & '.join(step)})" for step in steps}
    named = [steps[0], steps[-1], steps[0]]
    options = {"window": window, "simultaneous": most, "max_length": 3, "patterns": " -> ".join(map(names.get, named))}
    for result in mined(events, most, count=COUNTS[window is None :], **options, **gaps):
        every = (episode for length in (1, 2, 3) for episode in product(steps, repeat=length))
        truth = {own: naive.count(result.measure.count, own, "serial", events, window, **gaps) for own in every}
        assert counts(result) == {tuple(map(names.get, own)): number for own, number in truth.items() if number}
        assert result.patterns[0].count == truth[tuple(named)]


def test_only_events_of_one_sequence_are_simultaneous():
    frame = {"time": [1, 1, 2, 2], "type": list("abab"), "core": [0, 1, 1, 1]}
    assert mine(frame, simultaneous=2, window=4).totals == {"a": 2, "b": 2, "(a & b)": 1}


@pytest.mark.parametrize(
    "options",
    [
        {"max_gap": 2, "kind": "parallel"},
        {"min_gap": 3, "max_gap": 2},
        {"max_gap": 2, "patterns": "(a & b) -> c"},
        {"simultaneous": 2, "patterns": "(a -> b) & c"},
        {"window": "3d"},
    ],
)
def test_options_that_do_not_go_together_are_refused(options):
    with pytest.raises(UsageError):
        mine({"time": [1], "type": ["a"]}, **options)


def planted(types, steps, copies, seed=1, size=60_000):
    """Even noise with `copies` of an episode, whose `steps` are each an offset and a type."""
    random = np.random.default_rng(seed)
    events = list(zip(range(0, 2 * size, 2), (f"t{own}" for own in random.integers(0, types, size)), strict=True))
    events += [(start + offset, name) for start in random.integers(0, 2 * size, copies) for offset, name in steps]
    return as_batch(sorted(events))


@pytest.mark.parametrize(
    ("types", "options"),
    [(40, {}), (40, {"count": "minepi"}), (40, {"max_gap": 12}), (300, {}), (300, {"kind": "parallel"})],
)
def test_the_most_frequent_episodes_hide_no_rare_one_that_leads(types, options, monkeypatch):
    monkeypatch.setattr(counter, "TOP_POOL", 1_000)
    result = mine(planted(types, [(0, "cause"), (5, "effect")], 12), window=32, brief=True, **options)
    assert not result.results[0].exhaustive
    assert [row.episode for row in result.episodes] == [("cause", "effect")]


def test_a_search_finds_a_rare_episode_of_four(monkeypatch):
    monkeypatch.setattr(counter, "TOP_POOL", 300)
    result = mine(planted(300, list(enumerate("wxyz")), 12), window=16, max_length=4, brief=True)
    assert result.episodes[0].episode == tuple("wxyz")


@pytest.mark.parametrize("options", [{"max_gap": 3}, {"max_gap": "adjacent"}, {"min_gap": 4}, {"simultaneous": 2}])
def test_nothing_stands_out_in_noise_under_gaps_or_with_simultaneous_steps(options):
    noise = Batch(*zipf_noise(3, 50_000, 8, 1.5), tuple("abcdefgh"))
    assert mine(noise, window=32, brief=True, **options).results[0].matching == 0


def test_a_simultaneous_step_leads_the_episodes_that_it_explains():
    events = planted(10, [(0, "a"), (3, "b"), (3, "c"), (7, "d")], 100, size=20_000)
    assert [row.episode for row in mine(events, simultaneous=2, brief=True).episodes] == [("a", "(b & c)", "d")]


def test_a_log_gets_a_window_that_suits_it_however_it_is_looked_at():
    random = np.random.default_rng(1)
    starts = random.integers(0, 86_400 * 300, 9_000).tolist()
    events = [(start, name) for start in starts[:500] for start, name in ((start, "ask"), (start + 2_000, "answer"))]
    events = sorted(events + [(start, f"t{start % 9}") for start in random.integers(0, 86_400 * 300, 20_000).tolist()])
    result = mine(Stream([as_batch(events)], Source(time_unit=1)), brief=True)
    assert result.episodes[0].episode == ("ask", "answer")
    assert 2_000 < result.results[0].measure.window < 86_400 and "chosen from the data" in result.notes[0]
    assert mined(events, 1, source=Source(time_unit=1))[0].measure == result.results[0].measure
    dated = mine(Stream([as_batch(events)], Source(time_unit=1)), window="2d", max_gap="1h").results[0].measure
    assert (dated.window, dated.max_gap) == (172_800, 3_600)


def test_a_threshold_that_is_too_low_gives_the_most_frequent_and_says_so(engine, monkeypatch):
    events = as_batch(random_events(1))
    every = counts(mine(events, min_frequency=0.001).results[0])
    monkeypatch.setattr(counter, "TOP_POOL", 10)
    for module in (rows, table):
        monkeypatch.setattr(module, "MAX_EPISODES", 20)
    result = mine(events, min_frequency=0.001)
    kept = counts(result.results[0])
    assert kept.items() < every.items() and sorted(kept.values())[-8:] == sorted(every.values())[-8:]
    assert not result.results[0].exhaustive and "only the most frequent were kept" in result.notes[0]


def test_intervals_of_a_column_of_sequences_are_refused():
    with pytest.raises(StreamMinerError, match="`core=all`"):
        mine(as_batch([(1, "a")], sequences=[0]), interval=5)
