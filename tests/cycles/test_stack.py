"""The cycle stack: what it charges to whom, and that its parts always sum to the run."""

import json
import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import streamminer
from simulator_adapters.builtin import simulate
from streamminer import Batch, Miner, StreamMinerError
from streamminer.events import Source, Stream
from streamminer.events.vocabulary import STANDARD_TYPES

NAMES = (*STANDARD_TYPES, "fault", "idle")


def run(events):
    """Events are (cycle, type), then perhaps the PC, value, core and sequence number."""
    rows = sorted(((*event, 0, 0, 0, 0)[:6] for event in events), key=lambda row: row[0])
    times, names, pcs, values, cores, numbers = zip(*rows, strict=True)
    return Batch(times, list(map(NAMES.index, names)), NAMES, pcs, values, cores, sequence_numbers=numbers)


def mined(batch, size=10**9, **options):
    return streamminer.mine(Stream([batch[start : start + size] for start in range(0, len(batch), size)]), **options)


def by_pc(result):
    return {row.pc: row.causes for row in result.cycles.instructions}


def loop(turns, extra):
    """Four instructions a turn, a cycle each. `extra(turn, slot, cycle)` gives an added wait, and its events."""
    events, cycle = [], 0
    for turn in range(turns):
        for slot in range(4):
            wait, own = extra(turn, slot, cycle) or (0, [])
            cycle += 1 + wait
            events += [*own, (cycle, "commit", 0x100 + 4 * slot)]
    return events


def random_run(seed, cores):
    chance, events = random.Random(seed), []
    for core in range(cores):
        cycle = chance.randrange(50)
        for _ in range(3000):
            cycle += chance.choice([0, 0, 0, 1, 1, 2, 9, 40] * 100 + [30_000])
            name = chance.choice(["commit"] * 20 + list(NAMES))
            events.append(
                (
                    cycle,
                    name,
                    4 * chance.randrange(40),
                    64 * chance.randrange(9),
                    core,
                    chance.randrange(3) * (seed % 2),
                )
            )
    return run(events)


@pytest.mark.parametrize(("seed", "cores"), [(1, 1), (2, 1), (3, 3), (4, 2)])
def test_every_cycle_is_charged_once_whatever_the_batches(seed, cores):
    batch = random_run(seed, cores)
    before = {name: column.copy() for name, column in batch.columns().items()}
    result = mined(batch, max_length=2)
    cycles = result.cycles
    assert cycles.total == sum(cycles.causes.values()) == cores * (batch.times[-1] - batch.times[0] + 1)
    for rows in (cycles.functions, cycles.lines, cycles.instructions):
        assert sum((Counter(row.causes) for row in rows), Counter()) == cycles.causes
        assert [row.cycles for row in rows] == sorted((sum(row.causes.values()) for row in rows), reverse=True)
    assert sum(row.instructions for row in cycles.instructions) == batch.has_type("commit").sum()
    assert min(cycles.causes.values()) > 0
    miner = Miner(max_length=2)
    for start in range(0, len(batch), 517):
        miner.update(batch[start : start + 517])
        miner.snapshot(top=1)
    miner.finish()
    assert miner.snapshot().cycles == cycles
    assert all(np.array_equal(column, before[name]) for name, column in batch.columns().items())


def test_a_wait_that_no_event_explains_is_execution_on_its_instruction():
    result = mined(run(loop(100, lambda turn, slot, cycle: slot == 2 and (19, []))))
    assert by_pc(result)[0x108] == {"execution": 1900, "retiring": 100}


def test_only_the_excess_over_the_usual_time_goes_to_an_event():
    def extra(turn, slot, cycle):
        if slot == 0 and turn % 50 == 49:
            return 12, [(cycle, "mispredict", 0x10C), (cycle, "squash", 0x10C)]
        return slot == 2 and (19, [])

    result = mined(run(loop(1000, extra)))
    assert by_pc(result)[0x10C]["mispredict"] == pytest.approx(20 * 12, abs=5)
    assert by_pc(result)[0x108]["execution"] == pytest.approx(19_000, abs=5)
    assert [row.episode for row in mined(run(loop(1000, extra)), brief=True).episodes] == [("mispredict",)]


def test_an_outer_miss_is_the_time_beyond_the_inner_one_and_counts_once():
    def extra(turn, slot, cycle):
        if slot == 1 and turn % 20 == 19:
            return 100, [(cycle + 1, "l1d_miss", 0x104, 64 * turn), (cycle + 21, "l2_miss", 0x104, 64 * turn)]
        return None

    patterns = ["l1d_miss", "l2_miss", "l1d_miss -> l2_miss", "commit"]
    result = mined(run(loop(1000, extra)), patterns=patterns)
    assert by_pc(result)[0x104] == {"l2_miss": 4000, "l1d_miss": 1000, "retiring": 1000}
    assert [row.detail.cost.cycles_at_stake for row in result.results[0].patterns] == [5000, 4000, 5000, 0]


@pytest.mark.parametrize("numbered", [True, False])
def test_a_miss_is_tied_to_its_own_execution(numbered):
    """Both executions of the load are in flight. The first waits for a division, and only the second misses."""
    events = []
    for turn in range(200):
        cycle, number, address = 1000 * turn, 2 * turn + 1, 0 if numbered else 0x2040
        events += [(cycle, "commit", 0x100), (cycle + 1, "l1d_miss", 0x104, address, 0, numbered * (number + 1))]
        events += [
            (cycle + 3, "commit", 0x104, 0, 0, numbered * number),
            (cycle + 3, "load", 0x104, address and 0x2000),
        ]
        events += [(cycle + 50, "commit", 0x104, 0, 0, numbered * (number + 1)), (cycle + 50, "load", 0x104, address)]
    (example, *_) = mined(run(events), opened="l1d_miss").episodes[0].detail.examples
    assert [step.commit % 1000 for step in example.steps if step.events] == [50]


def test_a_store_that_misses_after_its_commit_is_charged_for_the_wait_of_the_next():
    events = []
    for turn in range(1, 200):
        cycle = 100 * turn
        events += [(cycle, "commit", 0x100, 0, 0, turn), (cycle, "store", 0x100, 0x2000)]
        events += [(cycle + 1, "l1d_miss", 0x100, 0x2000, 0, turn)]
    assert by_pc(mined(run(events)))[0x100] == {"l1d_miss": 198 * 99, "retiring": 199, "execution": 1}


def test_long_stalls_of_the_users_own_type_stay_whole_past_the_sample():
    cycles = np.arange(3_000_000) + np.arange(3_000_000) // 5000 * 50_000
    batch = Batch.join(
        [Batch(cycles, 0 * cycles, NAMES), Batch(cycles[4999::5000][:-1], np.full(599, NAMES.index("fault")), NAMES)]
    )
    result = mined(batch[np.argsort(batch.times, kind="stable")], 100_000, patterns="fault")
    assert result.results[0].patterns[0].detail.cost.cycles_at_stake == result.cycles.causes["fault"] == 599 * 50_000


def test_a_sampled_cost_is_close_to_the_exact_one(monkeypatch):
    def stake():
        result = streamminer.mine(
            simulate("hash", "wide", repeat=4), patterns=["mispredict -> l1d_miss", "mispredict"], retiming=False
        )
        return [(row.detail.cost.cycles_at_stake, row.detail.sampled_share) for row in result.results[0].patterns]

    exact = stake()
    monkeypatch.setattr("streamminer.pipeline.sequence.MOST_EVENTS", 4000)
    sampled = stake()
    assert exact[0][1] == 1 > 4 * sampled[0][1]
    assert (sampled[0][0], sampled[1][0]) == (pytest.approx(exact[0][0], rel=0.1), exact[1][0])


@pytest.mark.parametrize(("gap", "events"), [(500, [(100, "idle", 0, 500)]), (500, [(100, "idle")]), (50_000, [])])
def test_sleep_is_no_stall_and_no_part_of_ipc(gap, events):
    commits = [(cycle + gap * (cycle >= 100), "commit", 0x100) for cycle in range(200)]
    result = mined(run(commits + events))
    assert (result.cycles.causes, result.ipc) == ({"idle": gap, "retiring": 200}, 1)


def test_intervals_cores_and_jobs_agree_with_the_run(tmp_path):
    streamminer.convert(simulate("mixed", "wide", max_instructions=600_000), output=(path := tmp_path / "run.smr"))
    whole, parts = streamminer.mine(path, top=20), streamminer.mine(path, top=1, interval=50_000, ignore="commit")
    assert sum((Counter(own.cycles.causes) for own in parts.intervals), Counter()) == whole.cycles.causes
    assert streamminer.mine(path, top=20, jobs=2) == whole
    each = mined(random_run(3, 3), core="each", max_length=1)
    assert each.cycles == mined(random_run(3, 3), max_length=1).cycles
    assert [own.cycles.active for own in each.results] == pytest.approx(
        [own.active for own in each.cycles.cores.values()], abs=200
    )


def test_a_million_pcs_are_all_charged():
    cycles = np.arange(1_100_000)
    result = mined(Batch(cycles, 0 * cycles, NAMES, 0x1000 + 4 * cycles), 65_536, top=3, max_length=1)
    assert (result.cycles.causes, result.cycles.functions[0].instructions) == ({"retiring": 1_100_000}, 1_100_000)


def test_a_range_may_be_instructions_or_functions():
    def stream():
        commits = [(cycle, "commit", 0x100 * (1 + cycle // 100 % 3)) for cycle in range(600)]
        return Stream([run(commits)], Source(functions=[(0x100, 4, "a"), (0x200, 4, "b.part.0"), (0x300, 4, "_Z1cv")]))

    def cycles(**options):
        result = streamminer.mine(stream(), **options)
        return result.first_cycle, result.last_cycle

    assert cycles(start="150i", end="170i") == (150, 169)
    assert (cycles(start="b", end="a"), cycles(start="c"), cycles(start=250, end="b")) == (
        (100, 299),
        (200, 599),
        (250, 399),
    )
    for options, words in (({"start": "d"}, "no function has that name"), ({"start": "600i"}, "never reached")):
        with pytest.raises(StreamMinerError, match=words):
            cycles(**options)


def test_the_json_and_frames_have_the_stack():
    result = streamminer.mine(simulate("chase", max_instructions=300_000))
    saved = json.loads(result.to_json())["cycles"]
    assert saved["total"] == sum(saved["causes"].values()) == result.frame("causes")["cycles"].sum()
    assert (saved["instructions"][0]["line"], saved["functions"][0]["function"]) == ("chase.c:29", "walk_list")
    assert result.frame("lines")["l2_miss_cycles"].sum() == saved["causes"]["l2_miss"]


def test_the_kernels_run_as_plain_python(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    program = (
        "from tests.cycles.test_stack import *; print(json.dumps(mined(random_run(1, 1), max_length=1).cycles.causes))"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    compiled = mined(random_run(1, 1), max_length=1).cycles
    assert json.loads(printed) == pytest.approx(compiled.causes, abs=compiled.total / 1000)  # Python rounds otherwise
