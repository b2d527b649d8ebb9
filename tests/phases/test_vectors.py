from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source, Stream
from streamminer.phases import VectorCollector
from streamminer.phases.options import Training
from streamminer.phases.vectors import ROW_FIELDS, collector
from streamminer.phases.vectors.collector import collect
from tests import naive as naive_episodes
from tests.phases import naive
from tests.phases.programs import simulated, stream_of


def random_program(seed, instructions):
    """Straight runs of three instructions from a few addresses, which happen to share no column."""
    random, events, time = np.random.default_rng(seed), [], 100
    for start in random.choice([0x1000, 0x2040, 0x3100, 0x8200], instructions // 3).tolist():
        for pc in range(start, start + 12, 4):
            time += int(random.integers(3))
            events.append((time, "commit", pc))
        events.append((time, str(random.choice(["branch_backward", "branch_not_taken", "load"])), pc))
    return events


def assert_same(one, other):
    assert (one.features, one.short_tail, one.type_labels) == (other.features, other.short_tail, other.type_labels)
    for name in (*ROW_FIELDS, "cycle_edges", "instruction_edges"):
        assert_array_equal(getattr(one, name), getattr(other, name), name)


@pytest.mark.parametrize("kind", ["blocks", "branches", "types"])
@pytest.mark.parametrize(("window", "skip"), [(10, 10), (12, 4), (10, 3), (4, 9), (1, 1), (700, 1)])
def test_counts_equal_the_definition(kind, window, skip):
    events = random_program(window, 1500)
    vectors = collect(stream_of(events), Training(kind, window, skip))
    expected = naive.window_counts(events, kind, window, skip)
    assert len(expected) <= len(vectors) <= len(expected) + 1
    keys = {key for counts in expected for key in counts}
    columns = Counter(tuple(column) for column in vectors.counts[: len(expected)].T if column.any())
    assert columns == Counter(tuple(counts[key] for counts in expected) for key in keys)
    assert vectors.instruction_edges.tolist()[: len(expected) + 1] == [0, *range(window, 1501, skip)]
    assert (vectors.cycle_edges[0], vectors.cycle_edges[-1]) == (events[0][0], events[-1][0] + 1)
    assert vectors.type_counts.sum() == len(events)


@pytest.mark.parametrize(
    "settings",
    [Training(), Training("branches", 50, 20), Training("types", 7, 30), Training("episodes", 9000)],
    ids=str,
)
def test_batch_boundaries_change_nothing(settings):
    events = random_program(1, 21_000)
    assert_same(collect(stream_of(events), settings), collect(stream_of(events, seed=2), settings))


def test_episode_columns_count_minimal_occurrences():
    events = [(3 * time, name, 0) for time, name in enumerate("abacbcaabbcc" * 4)]
    vectors = collect(stream_of(events), Training("episodes", 24))
    pairs = [event[:2] for event in events[:24]]
    assert len(vectors.features.labels) == 12
    for column, label in enumerate(vectors.features.labels):
        assert vectors.counts[0, column] == naive_episodes.count(
            "minepi", tuple(label.split(" -> ")), "serial", pairs, 32
        )


def test_the_window_doubles_to_bound_memory():
    vectors = collect(simulated())
    assert 2048 <= len(vectors) <= 4097
    direct = collect(simulated(), Training(window=vectors.features.window))
    for name in ("counts", "type_counts", "cycle_edges", "instruction_edges"):
        assert_array_equal(getattr(vectors, name), getattr(direct, name))


def test_a_series_keeps_its_intervals():
    events = [(100, "block", 0x10, 60), (100, "block", 0x20, 40), (200, "block", 0x20, 100), (300, "block", 0x10, 5)]
    for seed in (None, 1):
        vectors = collect(stream_of(events, seed, series=True))
        assert (vectors.features.kind, vectors.features.unit, vectors.short_tail) == ("blocks", "rows", False)
        assert vectors.cycle_edges.tolist() == [0, 100, 200, 300]
        assert sorted(vectors.counts.T[vectors.counts.any(axis=0)].tolist()) == [[40, 100, 0], [60, 0, 5]]
    assert collect(stream_of(events, series=True), Training(window=2)).counts.sum(axis=1).tolist() == [200, 5]


def test_features_follow_what_the_source_gives():
    events = random_program(1, 300)
    chosen = [
        collect(stream_of(run)).features
        for run in (events, [event for event in events if event[1] != "commit"], [event[:2] for event in events])
    ]
    assert [(features.kind, features.unit) for features in chosen] == [
        ("blocks", "instructions"),
        ("branches", "events"),
        ("types", "instructions"),
    ]
    with pytest.raises(StreamMinerError, match="do not give blocks: use `features=types or episodes`"):
        collect(stream_of([event[:2] for event in events]), Training("blocks"))


def test_thousands_of_types_lose_no_event():
    vectors = collect(stream_of([(time, f"type {time % 3000}") for time in range(9000)]), Training(window=3000))
    assert vectors.counts.sum(axis=1).tolist() == [3000] * 3
    assert_array_equal(vectors.counts[0], vectors.counts[2])


def test_extreme_columns_end_quickly():
    instructions = np.array([1e17, np.nan, -5, np.inf, 1e17])
    times = np.array([-(2**62), 0, 1, 2, 2**63 - 1])
    assert len(collect(Stream([Batch(times, np.zeros(5), ("a",), instructions=instructions)]))) == 2


def test_too_many_intervals_are_refused(monkeypatch):
    monkeypatch.setattr(collector, "MAX_INTERVALS", 1000)
    with pytest.raises(StreamMinerError, match="longer `window`"):
        collect(simulated(), Training(window=2))


def test_an_empty_stream_has_no_vectors():
    empty = VectorCollector(Source())
    empty.update(Batch.empty())
    assert len(empty.finish()) == 0
