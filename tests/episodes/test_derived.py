from collections import Counter

import numpy as np
import pytest

from streamminer import Batch, IpcClasses, Miner
from streamminer.events.derived import Deriver
from tests.streams import as_batch, in_pieces, random_events


def derived(deriver, batches):
    pieces = [deriver.update(batch) for batch in batches] + [deriver.update(Batch.empty(), final=True)]
    return [
        (time, piece.names[kind])
        for piece in pieces
        for time, kind in zip(piece.times.tolist(), piece.types, strict=True)
    ]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("period", [1, 4])
def test_ipc_events_mark_each_change_of_class(seed, period):
    events = random_events(seed, 200, types=["commit", "commit", "load"], gaps=(0, 0, 0, 1, 1, 2, 11))
    commits = Counter(time // period for time, name in events if name == "commit")
    periods = range(events[0][0] // period, events[-1][0] // period)
    classes = [min(7, int(commits[own] / period * 2)) for own in periods]
    expected = [
        ((own + 1) * period - 1, "ipc_up" if now > before else "ipc_down")
        for own, before, now in zip(periods[1:], classes, classes[1:], strict=False)
        if now != before
    ]
    found = derived(Deriver(IpcClasses(period_cycles=period), (), False), in_pieces(events, seed))
    assert [time for time, _ in found] == sorted(time for time, _ in found)
    assert sorted(found) == sorted(events + expected)


def test_in_a_series_each_interval_is_a_period():
    batch = as_batch([(100, "commit"), (200, "commit"), (400, "commit")], instructions=np.array([100, 300, 100]))
    found = derived(Deriver(IpcClasses(), (), True), [batch[:1], batch[1:]])
    assert [event for event in found if event[1] != "commit"] == [(200, "ipc_up"), (400, "ipc_down")]


def test_things_that_last_get_a_start_and_an_end():
    batch = as_batch([(1, "stall"), (2, "x"), (3, "stall"), (9, "x")], values=np.array([20, 7, 2, 7]))
    found = derived(Deriver(None, ["stall"], False), [batch[:2], batch[2:3], batch[3:]])
    assert found == [(1, "stall_start"), (2, "x"), (3, "stall_start"), (5, "stall_end"), (9, "x"), (21, "stall_end")]


@pytest.mark.parametrize(
    ("settings", "totals"),
    [
        ({"keep": ["a", "c"]}, {"a": 3, "c": 1}),
        ({"ignore": "a"}, {"b": 1, "c": 1}),
        ({"rename": {"b": "x", "c": "x"}, "keep": "x"}, {"x": 2}),
        ({"rename": {"b": "x", "c": "x"}, "ignore": ["a", "c"]}, {"x": 1}),
        ({"split_by_pc": "a", "ignore": "b"}, {"a": 1, "a@0x10": 2, "c": 1}),
    ],
)
def test_types_are_chosen_without_changing_the_number_of_windows(settings, totals):
    miner = Miner(window=3, **settings)
    miner.update([1, 2, 3, 4, 10], ["a", "b", "a", "c", "a"], pc=[16, 32, 16, 48, 0])
    result = miner.snapshot()
    assert (result.totals, result.results[0].windows) == (totals, 12)
