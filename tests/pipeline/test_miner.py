from collections import Counter
from dataclasses import replace

import numpy as np
import pandas
import polars
import pytest

from streamminer import Batch, Measure, Miner, StreamMinerError, find_occurrences, mine
from streamminer.errors import UsageError
from tests import naive
from tests.streams import as_batch, in_pieces, random_events, zipf_noise

ALL = {"count": ["winepi", "minepi", "nonoverlap"], "kind": ["serial", "parallel"], "window": 6}


def counts(mined):
    return {row.episode: row.count for row in mined.episodes}


@pytest.mark.parametrize("seed", range(3))
def test_six_counters_in_one_pass_equal_the_definitions(seed):
    events, miner = random_events(seed, types="dcbbaa"), Miner(**ALL, min_count=2)
    for batch in in_pieces(events, seed):
        miner.update(batch)
        miner.snapshot(top=1)
    results = miner.snapshot().results
    assert len(results) == 6
    for mined in results:
        assert counts(mined) == naive.frequent(mined.measure.count, mined.measure.kind, events, 6, 3, 2)


@pytest.mark.parametrize("interval", [7, 40])
def test_intervals_sum_to_the_run_and_the_recent_view_to_the_last_of_them(interval):
    events, reports = random_events(2, 150, gaps=(0, 1, 1, 2, 3, 60)), []
    miner = Miner(**ALL, interval=interval, recent=3, patterns="a -> b", max_length=3, on_interval=reports.append)
    for batch in in_pieces(events, 1):
        miner.update(batch)
    miner.finish()
    for whole, recent in zip(miner.snapshot().results, miner.snapshot(span="recent").results, strict=True):
        own = [mined for mined in reports if mined.measure == whole.measure]
        assert len(own) == len({time // interval for time, _ in events})
        for total, parts in ((whole, own), (recent, own[-3:])):
            assert sum((Counter(counts(mined)) for mined in parts), Counter()) == counts(total)
            assert sum(mined.patterns[0].count for mined in parts) == total.patterns[0].count
        if whole.measure.kind == "serial":
            assert [mined.patterns[0].count for mined in own] == [counts(mined).get(("a", "b"), 0) for mined in own]


def test_batch_boundaries_change_nothing_and_inputs_stay_untouched():
    times, types = zipf_noise(1, 60_000, 5, 1)
    before, snapshots = (times.copy(), types.copy()), []
    for size in (60_000, 9_001, 500):
        miner = Miner(interval="auto")
        for start in range(0, len(times), size):
            miner.update(Batch(times[start : start + size], types[start : start + size], ("commit", *"abcd")))
        miner.finish()
        snapshots.append(miner.snapshot(details=3))
    assert snapshots[0] == snapshots[1] == snapshots[2]
    assert len(snapshots[0].episodes[0].trend) == 4
    assert np.array_equal((times, types), before)
    assert snapshots[0].ipc == pytest.approx((types == 0).sum() / (times[-1] - times[0] + 1), rel=1e-12)


def test_a_caller_may_reuse_its_arrays():
    miner, times = Miner(count="minepi", max_length=1), np.array([1, 2])
    for _ in range(3):
        miner.update(times, ["a", "b"])
        times += 2
    assert counts(miner.snapshot().results[0]) == {("a",): 3, ("b",): 3}


def test_rising_and_falling_episodes_and_alerts():
    events = [(time, "a" if time < 300 or time >= 500 else "b") for time in range(0, 600, 5)]
    miner = Miner(count="minepi", max_length=1, interval=100, patterns="burst: b -> b > 50", recent=4)
    miner.update(as_batch(events[:81]))
    assert [row.episode for row in miner.snapshot(sort="change").episodes] == [("b",), ("a",)]
    assert miner.snapshot(sort="change", ascending=True).episodes[0].trend == (200, 200, 200, 0)
    miner.update(as_batch(events[:1] + events[60:61] + events[81:])[2:])
    miner.finish()
    assert [(alert.name, alert.cycle, alert.rate) for alert in miner.snapshot().alerts] == [("burst", 399, 190)]


def test_filters_and_orders():
    miner = Miner(window=6)
    miner.update(as_batch(random_events(1)))
    every = [row.episode for row in miner.snapshot().episodes]
    chosen = miner.snapshot(first="a", last=["b", "c"], distinct=True, min_length=3)
    assert {row.episode for row in chosen.episodes} == {
        e for e in every if e[0] == "a" and e[-1] in "bc" and len(set(e)) == 3
    }
    assert {rule.episode for rule in chosen.rules} == {row.episode for row in chosen.episodes}
    rising = [row.count for row in miner.snapshot(sort="count", ascending=True).episodes]
    assert rising == sorted(rising)
    assert [row.count for row in miner.snapshot(sort="count", top=5).episodes] == rising[::-1][:5]
    confidences = [rule.confidence for rule in miner.snapshot(sort="confidence").rules]
    assert confidences == sorted(confidences, reverse=True)


def test_cores_are_mined_across_apart_or_alone():
    frame = {"time": [1, 2, 3, 4], "type": ["a", "b", "b", "a"], "core": [0, 1, 0, 1]}

    def pairs(core):
        results = mine(frame, count="minepi", max_length=2, min_length=2, distinct=True, core=core).results
        return {mined.core: counts(mined) for mined in results}

    frame["type"] = ["a", "b", "b", "c"]
    assert pairs(None) == {None: {("a", "b"): 1, ("b", "c"): 1}}
    assert pairs("all") == {None: {("a", "b"): 1, ("a", "c"): 1, ("b", "c"): 1}}
    frame["type"] = ["a", "b", "b", "a"]
    assert pairs("each") == {0: {("a", "b"): 1}, 1: {("b", "a"): 1}}
    assert pairs(1) == {1: {("b", "a"): 1}}
    with pytest.raises(StreamMinerError, match="the cores are 0, 1"):
        pairs(2)


def test_a_cycle_range_sets_the_windows():
    result = mine({"time": [1, 10, 12, 20], "type": list("abcd")}, start=5, end=20, window=4)
    assert (result.totals, result.results[0].windows) == ({"b": 1, "c": 1}, 18)


@pytest.mark.parametrize("library", [pandas, polars])
def test_data_frames_go_in_and_come_out(library):
    result = mine(library.DataFrame({"Event": ["<b>", "x"], "Cycle": [1, 2]}), count="minepi", sort="length")
    assert result.frame().select("episode", "count").row(0) == ("<b> -> x", 1)
    assert result.frame("rules")["confidence"].to_list() == [1]
    assert "&lt;b&gt;" in result._repr_html_()


def test_times_at_the_ends_of_64_bits():
    times = [-(2**63) + 5, -(2**63) + 6, 2**63 - 2, 2**63 - 1]
    result = mine(
        {"time": times, "type": ["commit", "b"] * 2}, window=4, patterns="commit -> b", max_length=2, details=9
    )
    assert counts(result.results[0]) == {("commit",): 8, ("b",): 8, ("commit", "b"): 6}
    assert (result.results[0].patterns[0].count, result.results[0].windows) == (6, 2**64 - 5 + 3)


def test_misuse_is_named():
    miner = Miner()
    miner.update([5], ["a"])
    with pytest.raises(StreamMinerError, match="event 2: time goes back from 5 to 4"):
        miner.update([4], ["a"])
    assert miner.snapshot().events == 1
    with pytest.raises(UsageError, match="not being counted"):
        miner.snapshot(measure=replace(Measure(), kind="parallel"))
    with pytest.raises(StreamMinerError, match="near names: Mispredict"):
        mine({"time": [1], "type": ["Mispredict"]}, last="mispredcit")
    miner.finish()
    with pytest.raises(UsageError, match="finished"):
        miner.update([9], ["a"])


def test_numpy_numbers_and_integer_types_mean_what_plain_ones_do():
    frame = {"when": [1, 2, 3, 7, 9, 30], "what": [1, 2, 1, 2, 3, 2]}
    plain = {"window": 250, "max_length": 2, "min_count": 1, "start": 2, "end": 100, "interval": 5, "core": 0, "top": 9}
    expected = mine(frame, time="when", type="what", last="2", rename={"3": "x"}, bounds=[(3, 5)], **plain)
    assert [row.episode for row in expected.episodes if "x" in row.episode] == [("x", "2")]
    for kind in (np.uint8, np.int64, float):
        given = {name: kind(value) for name, value in plain.items()}
        assert mine(frame, time="when", type="what", last=2, rename={3: "x"}, bounds=[3, kind(5)], **given) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("window", 5.5),
        ("window", "5"),
        ("start", 1.5),
        ("top", 2.5),
        ("min_confidence", None),
        ("bounds", [1, 2, 3]),
        ("keep", [1.5]),
        ("rename", "a=b"),
        ("core", "one"),
    ],
)
def test_a_setting_of_the_wrong_type_is_named(name, value):
    with pytest.raises(UsageError, match=name):
        mine({"time": [1], "type": ["a"]}, **{name: value})


def test_events_may_come_one_at_a_time_and_no_column_is_dropped_silently():
    miner = Miner(count="minepi")
    miner.update(5, "a", pc=64)
    miner.update(np.int64(6), 7, pc=None)
    assert counts(miner.snapshot().results[0]) == {("a",): 1, ("7",): 1, ("a", "7"): 1}
    assert miner.examine([("a",)])[0].detail.pcs[0].pc == 64
    with pytest.raises(UsageError, match="not pcs"):
        miner.update([8], ["a"], pcs=[64])


def test_occurrences_are_found_in_a_frame():
    assert find_occurrences({"time": [1, 2, 4, 9], "type": list("abab")}, "a -> b", window=3).ends.tolist() == [2]


def test_too_many_split_types_name_the_option():
    with pytest.raises(StreamMinerError, match="`split_by_pc`"):
        mine({"time": np.arange(70_000), "type": np.zeros(70_000, int), "pc": np.arange(70_000)}, split_by_pc=0)


def test_an_episode_too_rare_to_be_kept_in_an_interval_has_not_fallen():
    steady = [(time, f"t{time % 200}") for time in range(8_000)]
    extra = [(time, "t1") for time in range(0, 6_000, 2_000)]
    miner = Miner(count="minepi", min_count=11, interval=2_000, window=2)
    miner.update(as_batch(sorted(steady + extra)))
    miner.finish()
    [row] = [row for row in miner.snapshot().episodes if row.episode == ("t1",)]
    assert -0.5 <= row.change <= 0  # from 11 in each interval to 10


def test_alerts_and_occurrences_name_their_core():
    frame, names = {"time": [1, 2, 3], "type": list("aab"), "core": [0, 1, 1]}, []
    result = mine(frame, core="each", patterns="hit: a -> b > 1", on_occurrences=lambda name, _: names.append(name))
    assert [alert.name for alert in result.alerts] == names == ["hit (core 1)"]


def test_bounds_hold_the_recent_count_and_have_no_lift():
    times, types = zipf_noise(1, 20_000, 200, 2)
    settings = {"count": "minepi", "max_length": 3, "window": 8, "min_count": 20}
    miner = Miner(**settings, interval=10_000, recent=100)
    miner.update(times, types)
    miner.finish()
    exact = counts(mine({"time": times, "type": types}, **settings).results[0])
    bounded = [row for row in miner.snapshot(span="recent").episodes if row.upper is not None]
    assert bounded
    assert all(row.count <= exact[row.episode] <= row.upper and row.lift is None for row in bounded)
