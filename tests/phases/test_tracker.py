import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from simulator_adapters import open_trace
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Stream
from streamminer.phases import PhaseTracker, analyse, train
from streamminer.results.phases import UNKNOWN, Record
from streamminer.views.text.phases import record_lines
from tests.phases.programs import cycle, cyclic_model, heartbeats, matrix, simulated, simulated_model, stream_of


def followed(model, run, **options):
    return PhaseTracker(model, getattr(run, "source", None), **options).follow(run)


@pytest.mark.parametrize("settings", [{}, {"window": 3000, "skip": 700, "kind": "vq"}, {"features": "types"}], ids=str)
def test_batches_and_snapshots_change_nothing(settings):
    model, stream = simulated_model(**settings), simulated(seed=2, size=3001)
    tracker = PhaseTracker(model, stream.source)
    for number, batch in enumerate(stream):
        tracker.update(batch)
        tracker.update(Batch.empty())
        if number % 7 == 0:
            tracker.snapshot()
    tracker.finish()
    assert tracker.snapshot() == followed(model, simulated(seed=2, size=10**7))


def test_a_second_input_is_tracked():
    phases = followed(simulated_model(), simulated(seed=2))
    assert {phase.name for phase in phases.phases} == {"clear_table", "insert_keys", "look_up_keys"}
    assert phases.records[0].wrong < phases.records[0].changes
    assert sum(phase.share for phase in phases.phases) == pytest.approx(1)
    assert all(one[1] + 1 == other[0] for one, other in zip(phases.timeline, phases.timeline[1:], strict=False))
    assert phases.cycles_since_new_behaviour > 0.6 * phases.timeline[-1][1]


def test_the_ipc_of_the_next_phase_is_forecast_before_it_begins():
    def run(intervals):
        slow = np.repeat(cycle([6, 4], 30)[:intervals], 50)
        times, pcs = np.cumsum(1 + 3 * slow) - 1 - 3 * slow, 0x100 << slow
        return stream_of(list(zip(times, ["commit"] * len(slow), pcs, strict=True)))

    model = train(run(300), window=50)
    assert [followed(model, run(end)).forecast.ipc for end in (25, 26, 29)] == pytest.approx([1, 0.25, 0.25], abs=0.05)


def test_the_record_scores_each_forecast_before_its_outcome():
    labels = np.append(cycle([12, 20, 8], 2), [0] * 5 + [2])
    phases = followed(cyclic_model(), matrix(labels))
    assert (phases.records, phases.hit_rate) == ((Record("streamminer", 85, 7, 6, 0),), 84 / 85)
    late = followed(cyclic_model(), matrix([0] * 13)).records[0]
    assert str(late) == 'caught 0 of 0 changes, with 1 false alarm: 1 wrong, where "the same again" has 0'


def test_the_phases_yet_to_come_are_told_with_their_share_of_training():
    phases = followed(cyclic_model(), matrix([0] * 12))
    assert phases.awaited == ((1, 0.5), (2, 0.2))
    assert "Not come yet, with 70% of the training run: phase 1 50%, phase 2 20%" in record_lines(phases)
    assert followed(cyclic_model(), matrix([0, 1, 2])).awaited == ()


def test_the_phases_of_a_series_see_its_ipc():
    phases = followed(train(heartbeats()), heartbeats())
    assert [(phase.share, phase.ipc) for phase in phases.phases] == [(0.5, 2.5), (0.5, 0.25)]


def test_phases_show_before_the_stream_has_run_long():
    model, stream = simulated_model(window=1000), simulated(seed=2, size=2000)
    tracker = PhaseTracker(model, stream.source)
    assert (tracker.snapshot().intervals, tracker.snapshot().forecast, tracker.snapshot().timeline) == (0, None, ())
    tracker.update(next(iter(stream)))
    assert tracker.snapshot().intervals == 1


def test_memory_and_timeline_stay_bounded():
    tracker, run, used = PhaseTracker(cyclic_model()), matrix(cycle([3, 4, 5], 400)), []
    tracemalloc.start()
    for _ in range(6):
        phases = tracker.follow(run)
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[-1] - used[1] < 200_000
    assert phases.intervals == 6 * 4800
    assert len(phases.timeline) <= 2048


def test_another_program_or_other_features_get_a_message():
    other = simulated("sort", repeat=1)
    with pytest.raises(StreamMinerError, match=r"made for another program or another build \(hash\)"):
        followed(simulated_model(), other)
    phases = followed(simulated_model(), replace(other, source=replace(other.source, functions=[])))
    assert phases.unknown_share > 0.9
    assert phases.phases[-1].number == UNKNOWN
    assert "another program" in phases.notes[0]
    without_pcs = Stream([replace(batch, pcs=None) for batch in simulated()])
    for model, run in ((simulated_model(), without_pcs), (simulated_model(), matrix([0])), (cyclic_model(), other)):
        with pytest.raises(StreamMinerError, match="made for other features"):
            followed(model, run)


def test_new_event_types_are_unknown():
    def run(letters):
        return stream_of([(time, letters[time // 2048 % len(letters)]) for time in range(6 * 2048)])

    phases = followed(train(run("ab")), run("bxa"))
    assert [phase for _, _, phase in phases.timeline] == [1, UNKNOWN, 0] * 2


def test_basic_block_vectors_are_matched_by_address(shared):
    first, second = (shared / "traces" / "simpoint" / f"valgrind_gzip_{name}.bb.xz" for name in "AB")
    phases = followed(train(open_trace(first)), open_trace(second))
    assert phases.unknown_share < 0.05
    assert phases.forecast.ipc is None


def test_periodic_statistics_give_phases_with_ipc(shared):
    phases = analyse(open_trace(shared / "traces" / "gem5" / "mixed.wide.periodic_stats.txt.xz")).phases
    ipcs = [phase.ipc for phase in phases.phases]
    assert max(ipcs) > 1.5 * min(ipcs)
