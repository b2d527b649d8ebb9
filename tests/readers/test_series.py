"""gem5's statistics, ChampSim's heartbeats, perf's counters and basic-block vectors."""

import gzip
import lzma

import pytest

import streamminer
from tests.readers import naive
from tests.readers.samples import HEARTBEATS, PERF_STAT, events, load, statistics, until_refused


@pytest.mark.parametrize("reset", [True, False])
def test_dumps_become_intervals_whether_or_not_they_reset(saved, reset):
    stream, batch = load(saved(statistics([(900, 5), (400, 0), (700, 2)], reset)))
    assert stream.source.series
    assert events(batch, "values", "instructions") == [
        (1000, "commit", 900, 900),
        (1000, "l1d_miss", 5, 0),
        (2000, "commit", 400, 400),
        (3000, "commit", 700, 700),
        (3000, "l1d_miss", 2, 0),
    ]


def test_old_names(saved):
    text = statistics([(900, 5)])
    old = {"simTicks": "sim_ticks", "finalTick": "final_tick", "commitStats0.numInsts": "committedInsts"}
    for new, name in (old | {"demandMisses": "demand_misses"}).items():
        text = text.replace(new, name)
    assert events(load(saved(text))[1], "values") == [(1000, "commit", 900), (1000, "l1d_miss", 5)]


def test_periodic_statistics_add_up_to_the_whole_run(shared):
    batch = load(shared / "traces/gem5/mixed.wide.periodic_stats.txt.xz")[1]
    whole = naive.statistics((shared / "traces/gem5/mixed.wide.stats.txt").read_text().splitlines())[0]
    rows = {
        "commit": "simInsts",
        "load": "system.cpu.commitStats0.numLoadInsts",
        "mispredict": "system.cpu.commit.branchMispredicts",
        "l1d_miss": "system.cpu.dcache.demandMisses::total",
        "l2_miss": "system.l2.demandMisses::total",
    }
    assert {name: batch.values[batch.has_type(name)].sum() for name in rows} == {n: whole[r] for n, r in rows.items()}
    assert sorted(set(batch.times.tolist())) == [*range(4000, 177_248, 4000), 177_248]


def test_heartbeats_cover_each_core_from_its_warm_up_to_its_finish_on_its_own_clock(saved):
    stream, batch = load(saved(HEARTBEATS))
    assert stream.source.series and "the warm-up is left out" in stream.status.notes[0]
    assert events(batch, "cores", "instructions") == [
        (700, "commit", 1, 702),
        (1000, "commit", 0, 1001),
        (1300, "commit", 0, 499),
        (2400, "commit", 1, 798),
    ]
    assert ":11: the totals go back" in until_refused(saved(HEARTBEATS * 2))[1]
    assert "no `Heartbeat CPU` line" in until_refused(saved(HEARTBEATS.splitlines(True)[0]))[1]
    stream, batch = load(saved("Warmup Instructions: 9000\n" + "".join(HEARTBEATS.splitlines(True)[:2])))
    assert events(batch) == [(500, "commit")] and "ended in its warm-up" in stream.status.notes[0]


def test_real_heartbeats_give_champsim_s_own_ipc(shared):
    batch = load(shared / "traces/champsim/heartbeats.txt")[1]
    assert batch.instructions.sum() / batch.times[-1] == pytest.approx(0.620547, abs=1e-6)


@pytest.mark.parametrize("thousands", [",", ".", "\u202f", ""])
def test_perf_s_intervals_last_as_many_cycles_as_they_count(saved, thousands):
    stream, batch = load(saved(PERF_STAT.replace(",", thousands)))
    assert stream.source.series and not stream.source.time_unit and len(batch) == 9
    assert events(batch, "values", "instructions")[3:6] == [
        (6_000_000, "task-clock", 44, 0),
        (6_000_000, "cycles:u", 3_000_000, 0),
        (6_000_000, "instructions:u", 600_000, 600_000),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "     {0}.000100000,CPU{1},{2},,{3},1000,100.00,,",
        "     {0}.000100000;S0-D0-C{1};2;{2};;{3};1000;100.00;0.5;insn per cycle",
        "#  time CPU  counts unit events\n     {0}.000100000 CPU{1}   {2}      {3}",
        "#  time comm-pid  counts unit events\n     {0}.000100000   my prog-4{1}   {2}      {3}",
        '{{"interval" : {0}.000100000, "cpu" : "{1}", "counter-value" : "{2}.000000", "unit" : "", "event" : "{3}"}}',
    ],
)
def test_each_of_perf_s_places_has_its_own_clock(saved, line):
    counts = [(0, 50, "cpu_core/cycles/"), (1, 30, "cpu_atom/cycles/"), (1, 9, "cpu/event=0x3c,umask=0/")]
    batch = load(saved("".join(line.format(second, *own) + "\n" for second in (1, 2) for own in counts)))[1]
    expected = [(second * (30 if core else 50), name, core, count) for second in (1, 2) for core, count, name in counts]
    assert sorted(events(batch, "cores", "values")) == sorted(expected)


def test_without_cycles_perf_s_time_is_in_milliseconds(saved):
    text = (
        "  0.100144328,180,,page-faults,18158261,100.00,9.913,K/sec\n  0.100144328,<not supported>,,cycles,0,100.00,,\n"
    )
    stream, batch = load(saved(text))
    assert events(batch, "values") == [(100, "page-faults", 180)] and batch.instructions is None
    assert stream.source.time_unit == 0.001 and "does not count cycles" in stream.status.notes[0]
    assert ":3: time goes back" in until_refused(saved(text + text.replace("0.1", "0.0")))[1]


def test_the_vectors_of_other_threads_are_pointed_out(saved):
    first, second = saved("T:1:20\n", "run.bb"), saved("T:2:30\n", "run.bb.2")
    saved("F:1:4000:main\nF:2:4010:worker\n", "run.pc")
    assert load(first)[0].status.notes[0].endswith("Valgrind wrote the others to run.bb.2")
    assert events(load(second)[1], "pcs") == [(30, "block", 0x4010)]


def test_blocks_are_keyed_by_address_when_the_pc_file_is_there(saved):
    path = saved("T:1:20 :2:80 \n\n# a comment\nT:2:50   :3:51\n", "bb.out.7")
    stream, batch = load(path)
    assert batch.pcs.tolist() == [1, 2, 2, 3] and "`pc_file`" in stream.status.notes[0]
    saved(gzip.compress(b"F:2:4010:main\nF:1:4000:main\nF:3:4020:std::sort\n"), "pc.out.7.gz")
    stream, batch = load(path)
    assert events(batch, "pcs", "values") == [
        (100, "block", 0x4000, 20),
        (100, "block", 0x4010, 80),
        (201, "block", 0x4010, 50),
        (201, "block", 0x4020, 51),
    ]
    assert stream.source.functions == [(0x4000, 0x20, "main"), (0x4020, 64, "std::sort")] and not stream.status.notes
    assert ":4: block 3 is not in" in until_refused(path, pc_file=saved("F:1:10:\nF:2:20:\n", "other"))[1]


@pytest.mark.parametrize("line", ["T:1:5 :2", "T:1:x", "1 2"])
def test_a_bad_vector_is_refused(saved, line):
    before, error = until_refused(saved(f"T:1:5\n{line}\n"))
    assert before == [(5, "block")] and ":2: not `T:block:count" in error


def test_real_vectors(shared):
    folder = shared / "traces/simpoint"
    with gzip.open(folder / "gem5.bb.gz", "rt") as lines:
        expected = [(time, "block", block, count) for time, block, count in naive.block_vectors(lines)]
    assert events(load(folder / "gem5.bb.gz")[1], "pcs", "values") == expected
    with lzma.open(folder / "valgrind_gzip_A.pc.xz", "rt") as lines:
        addresses = {int(line.split(":")[1]): int(line.split(":")[2], 16) for line in lines}
    with lzma.open(folder / "valgrind_gzip_A.bb.xz", "rt") as lines:
        expected = [addresses[block] for _, block, _ in naive.block_vectors(lines)]
    assert load(folder / "valgrind_gzip_A.bb.xz")[1].pcs.tolist() == expected


@pytest.mark.parametrize("run", ["timing", "minor", "pipeview", "third.wide"])
def test_the_commits_of_a_whole_run_are_sim_insts(shared, run):
    path = shared / f"traces/gem5/{run}.stats.txt"
    assert load(path)[1].instructions.sum() == naive.statistics(path.read_text().splitlines())[0]["simInsts"]


def test_a_series_has_the_ipc_of_its_intervals_from_any_start(saved):
    path = saved(HEARTBEATS)
    assert streamminer.mine(path).ipc == 3000 / 3700
    assert streamminer.mine(path, start=1001).ipc == (499 + 798) / (300 + 1700)
    assert streamminer.mine(path, core=0).ipc == 1500 / 1300
