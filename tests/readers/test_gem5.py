"""gem5's debug log, on made-up lines and on real runs against their stats.txt."""

import lzma
import os
import re
from pathlib import Path

import numpy as np
import pytest

from simulator_adapters import open_trace
from simulator_adapters.gem5 import pipeview as pipeview_module
from simulator_adapters.gem5.units import Units
from streamminer import mine
from streamminer.errors import UsageError
from tests.readers import naive
from tests.readers.samples import events, gem5_o3, load, loop_totals, pipeview, totals, until_refused
from tests.running import streamminer

O3_RUNS = [f"{program}.{core}" for program in ("mixed", "second", "third") for core in ("narrow", "wide")]


def only(text, pattern):
    return "".join(line for line in text.splitlines(keepends=True) if re.search(pattern, line))


def of_types(batch, names, *columns):
    return events(batch[batch.has_type(*names.split())], *columns)


def like_naive(batch):
    by_pc = of_types(batch, "commit call return", "pcs")
    by_address = of_types(batch, "load store l1i_miss l1d_miss l2_miss", "values")
    return sorted(by_pc + by_address + of_types(batch, "mispredict load_misspeculation", "values"))


def exec_lines(*rows):
    """Each row is (place, disassembly, results); one a cycle."""
    return "".join(
        f"{cycle * 500}: system.cpu: T0 : {place} : {text}{results and ' : ' + results}\n"
        for cycle, (place, text, results) in enumerate(rows, 1)
    )


def test_o3_events_carry_the_cycle_of_commit(saved):
    stream, batch = load(saved(gem5_o3()))
    assert like_naive(batch) == sorted(naive.gem5_o3(gem5_o3().splitlines()))
    assert totals(batch) == loop_totals(40) | {"l1d_miss": 40, "l2_miss": 40, "mispredict": 8, "squash": 8, "stall": 39}
    assert {pc for _, _, pc in of_types(batch, "l1d_miss l2_miss stall", "pcs")} == {0x1000}
    assert {row[1:] for row in of_types(batch, "call branch_backward", "values")} == {
        ("call", 0x1100),
        ("branch_backward", 0x1000),
    }
    assert stream.source.origins == {"stall": "inferred"} and not stream.status.notes


def test_a_miss_on_a_wrong_path_has_no_pc(saved):
    lines = gem5_o3().splitlines(keepends=True)
    stray = lines[0].replace("[7000:7003]", "[7100:7103]")  # a load does read this offset, but is fetched later
    assert of_types(load(saved(stray + "".join(lines)))[1], "l1d_miss", "pcs")[:2] == [
        (100, "l1d_miss", 0),
        (100, "l1d_miss", 0x1000),
    ]


def test_without_flags_kinds_are_inferred_from_the_disassembly(saved):
    stream, batch = load(saved(re.sub(r"  flags=.*", "", gem5_o3())))
    assert loop_totals(40).items() <= totals(batch).items() and stream.source.origins["call"] == "inferred"


def test_flag_names_before_objects_and_old_exec_lines(saved):
    expected = events(load(saved(gem5_o3()))[1], "pcs")
    for text in (re.sub(r"(?m)^( *\d+: )", r"\1SomeFlag: ", gem5_o3()), gem5_o3().replace("cpu: T0", "cpu A0 T0")):
        assert events(load(saved(text))[1], "pcs") == expected


def test_each_flag_is_useful_alone(saved):
    assert totals(load(saved(only(gem5_o3(), "commit: ")))[1])["commit"] == 280
    misses = load(saved(only(gem5_o3(), "access for")))[1]
    assert events(misses) == of_types(load(saved(gem5_o3()))[1], "l1d_miss l2_miss")


def test_cores_are_told_apart(saved):
    both = [gem5_o3(cpu=f"board.processor.cores{core}.core", seed=core) for core in (0, 1)]
    batch = load(saved(merged(*both)))[1]
    for core, text in enumerate(both):
        kinds = "commit load branch_backward mispredict l1d_miss"
        assert of_types(batch[batch.cores == core], kinds, "pcs") == of_types(load(saved(text))[1], kinds, "pcs")


def described(names):
    return {name: (unit.core, unit.miss) for name, unit in zip(names, Units().describe(names), strict=True)}


def test_object_names_give_core_and_level():
    names = {
        "system.cpu0.icache": (0, "l1i_miss"),
        "system.switch_cpus1.dcache": (1, "l1d_miss"),
        "board.cache_hierarchy.l1dcaches3": (3, "l1d_miss"),
        "board.cache_hierarchy.l1i-cache-2": (2, "l1i_miss"),
        "system.l2": (0, "l2_miss"),
        "system.cpu1.dtb_walker_cache": (1, "dtb_walker_cache_miss"),
        "system.ruby.l1_cntrl2.L1Icache": (2, "l1i_miss"),
    }
    assert described(names) == names
    switched = {f"board.processor.{key}.core.commit": core for key, core in (("o3", 0), ("o31", 1), ("timing1", 1))}
    assert {name: core for name, (core, _) in described(switched).items()} == switched
    clusters = ["system.little.cpus0", "system.big.cpus1", "system.big.cpus0"]
    assert described(clusters) == described(clusters[::-1]) and described(clusters)[clusters[0]][0] == 2


def test_a_macro_op_commits_once_and_x86_branches_fall_through_by_their_length(saved):
    def jump(pc, displacement):
        place = f"{pc:#x} @f+1"
        micro = [f"  JZ_I : {text}" for text in ("rdip   t1", f"limm   t2, {displacement:#x}", "wrip   , t1, t2")]
        return [(place + "   ", "JZ_I", ""), *((f"{place}.{n:2d}", text, "IntAlu : ") for n, text in enumerate(micro))]

    move = [("0x10e @f+9   ", "MOV_R_M", ""), ("0x10e @f+9. 0", "  MOV_R_M : ld   rax, DS:[rbx]", "MemRead :  A=0x50")]
    batch = load(saved(exec_lines(*jump(0x100, 0x40), *jump(0x102, 0x4), *jump(0x108, 0x200), *move)))[1]
    assert [row[1:] for row in events(batch, "pcs") if row[1] != "commit"] == [
        ("branch_not_taken", 0x100),
        ("branch_forward", 0x102),
        ("branch_not_taken", 0x108),
        ("load", 0x10E),
    ]
    assert totals(batch)["commit"] == 4


def test_an_access_that_faults_and_is_retried_counts_once(saved):
    store = ("0x10   ", "sd a6, 0(a3)", "MemWrite :  A=0x737a0")
    assert totals(load(saved(exec_lines(store, store, ("0x14   ", "nop", "IntAlu : "))))[1]) == {
        "commit": 2,
        "store": 1,
    }


def test_a_compressed_branch_over_one_short_instruction_is_taken(saved):
    rows = [
        (f"{pc:#x}   ", text, "IntAlu : ") for pc, text in ((16, "c_beqz a0, 4"), (20, "beq a0, a1, 8"), (24, "nop"))
    ]
    assert totals(load(saved(exec_lines(*rows)))[1]) == {"commit": 3, "branch_forward": 1, "branch_not_taken": 1}


def test_only_corrections_of_committed_branches_are_mispredictions(saved):
    messages = [
        "[tid:0] [squash sn:9] Mispredicted: DirectCond, PC:0x90",
        "[tid:0] [squash sn:5] Mispredicted: Return, PC:0x50",
        "Commit branch: sn:5, PC:0x50 Return, pred:1, taken:1, target:0x20",
        "Commit branch: sn:12, PC:0x24 DirectCond, pred:1, taken:1, target:0x10",
    ]
    text = "".join(f"{cycle * 500}: system.cpu.branchPred: {line}\n" for cycle, line in enumerate(messages, 1))
    assert events(load(saved(text))[1], "pcs") == [
        (2, "mispredict", 0x50),
        (3, "return", 0x50),
        (4, "branch_backward", 0x24),
    ]


def test_the_clock_period_can_be_given(saved):
    assert load(saved(gem5_o3()), clock_period=250)[1].times[0] == 200
    with pytest.raises(UsageError, match="whole number"):
        load(saved(gem5_o3()), clock_period=0.5)


def test_pipeview_records_are_put_in_order(saved):
    stream, batch = load(saved(pipeview()))
    assert of_types(batch, "commit", "pcs") == naive.pipeview_commits(pipeview().splitlines())
    assert totals(batch) == loop_totals(40) | {"mispredict": 40, "squash": 40}
    assert stream.source.origins["mispredict"] == "inferred"


def test_a_record_too_late_to_reorder_is_counted_and_named(saved, tiny_blocks, monkeypatch):
    monkeypatch.setattr(pipeview_module, "WAITING_RECORDS", 8)
    tiny_blocks(1000)
    lines = pipeview(shuffle=0).splitlines(keepends=True)
    stream, batch = load(saved("".join(lines[:7] + lines[14:] + lines[7:14])))
    assert totals(batch)["commit"] == 280 and "too late" in stream.status.notes[0]


@pytest.mark.parametrize(
    "text",
    [gem5_o3(300), only(gem5_o3(300), "T0|access"), only(gem5_o3(1500), "access"), pipeview(300)],
    ids=["O3", "Exec", "Cache", "O3PipeView"],
)
def test_events_leave_as_the_log_goes_on(saved, tiny_blocks, monkeypatch, text):
    monkeypatch.setattr(pipeview_module, "WAITING_RECORDS", 50)
    tiny_blocks(10_000)
    stream = open_trace(saved(text))
    sizes = [len(batch) for batch in stream]
    assert max(sizes) < sum(sizes) / 4 and not any("too late" in note for note in stream.status.notes)


def test_logs_that_cannot_be_used_name_the_flags_to_add(saved):
    assert "--debug-flags=Exec" in until_refused(saved("    500: system.cpu.fetch: Running stage.\n"))[1]
    assert "several cores" in until_refused(saved(pipeview() + pipeview()))[1]


def stats_of(folder, run):
    with (folder / f"{run}.stats.txt").open() as lines:
        return naive.statistics(lines)[0]


@pytest.mark.parametrize("run", [*O3_RUNS, "pipeview", "minor", "timing"])
def test_real_runs_equal_their_statistics(shared, run):
    stream, batch = load(shared / f"traces/gem5/{run}.log.xz")
    stats, found = stats_of(shared / "traces/gem5", run), totals(batch)
    rows = {
        "commit": "simInsts",
        "l1i_miss": "system.cpu.icache.demandMisses::total",
        "l1d_miss": "system.cpu.dcache.demandMisses::total",
        "l2_miss": "system.l2.demandMisses::total",
        "mispredict": "system.cpu."
        + ("commit.branchMispredicts" if run in O3_RUNS else "branchPred.mispredicted_0::total"),
    }
    if run != "minor":  # which leaves these rows at zero
        rows |= {name: f"system.cpu.commitStats0.num{name.title()}Insts" for name in ("load", "store")}
        rows |= {name: f"system.cpu.commitStats0.committedControl::Is{name.title()}" for name in ("call", "return")}
    assert {name: found[name] for name in rows} == {name: stats.get(row, 0) for name, row in rows.items()}
    assert 0 <= stats["system.cpu.numCycles"] - batch.times[-1] < 20
    assert stream.status.complete and not stream.status.notes


def test_a_real_log_equals_the_naive_reader_and_blames_loads_and_stores(shared, tiny_blocks, saved):
    with lzma.open(shared / "traces/gem5/mixed.wide.log.xz", "rt") as file:
        lines = file.readlines(40_000_000)
    while " T0 : " not in lines[-1]:
        lines.pop()
    path = saved("".join(lines))
    batch = load(path)[1]
    assert like_naive(batch) == sorted(naive.gem5_o3(lines))
    accessing = {name: {pc for *_, pc in of_types(batch, name, "pcs")} for name in ("load", "store")}
    blamed = [pc for *_, pc in of_types(batch, "l1d_miss", "pcs")]
    assert set(blamed) <= accessing["load"] | accessing["store"] | {0} and blamed.count(0) < len(blamed) / 10
    assert {pc for *_, pc in of_types(batch, "load_misspeculation", "pcs")} <= accessing["load"]
    tiny_blocks(100_000)
    assert events(load(path)[1], "pcs", "values") == events(batch, "pcs", "values")


def test_three_cpus_show_the_same_program(shared):
    kinds = "load store call return branch_forward branch_backward branch_not_taken"
    runs = [load(shared / f"traces/gem5/{run}.log.xz")[1] for run in ("minor", "timing", "pipeview")]
    minor, timing, reordered = ([row[1:] for row in of_types(batch, kinds, "pcs")] for batch in runs)
    assert minor == timing == reordered


@pytest.mark.parametrize(
    ("name", "commits"),
    [
        ("gem5_exec/riscv_exec_all.txt.xz", r" T0 : (?!.*IsSyscall)(?!.*IsMicroop(?!.*IsLastMicroop)).*flags="),
        ("gem5_exec/arm_old_many_flags.txt.xz", r" T0 : .*flags="),
        ("o3pipeview/x86.txt.xz", r"fetch:\d+:\w+:0:.*\n(?:.*\n){5}O3PipeView:retire:[1-9]"),
    ],
)
def test_public_logs_of_other_versions_and_instruction_sets(shared, name, commits):
    text = lzma.decompress((shared / "traces" / name).read_bytes()).decode(errors="replace")
    text = re.sub(r"(?m)^ *\d+(: .*IsStore.*\n)(?= *\d+\1)", "", text)  # stores logged again after a page fault
    assert totals(load(shared / "traces" / name)[1])["commit"] == len(re.findall(commits, text))


def adding(steps):
    """Exec lines of one core for each step, in ticks."""
    ticks = sorted((step * number, core) for core, step in enumerate(steps) for number in range(1, 101))
    return "".join(f"{tick}: system.cpu{core}: T0 : 0x100 : addi a0, a0, 1 : IntAlu :  D=0x1\n" for tick, core in ticks)


def test_config_ini_corrects_a_cpu_that_never_steps_by_one_cycle(saved):
    config = saved(
        "[system.cpu0]\nclk_domain=system.clk\ncpu_id=0\nnumThreads=1\n\n[system.clk]\nclock=500\n", "config.ini"
    )
    log = saved(adding([1000]))
    assert load(log)[1].times[-1] == 200
    os.utime(config, (log.stat().st_mtime + 9,) * 2)
    assert load(log)[1].times[-1] == 100


def test_cores_on_two_clocks_count_in_the_faster(saved):
    stream, batch = load(saved(adding([500, 333])))
    assert batch.times[-1] == 50_000 // 333 and "333 ticks" in stream.status.notes[0]


def test_misses_wait_for_pipeview_records_however_the_log_arrives(shared, tiny_blocks):
    path = shared / "traces/gem5/pipeview.log.xz"
    batch = load(path)[1]
    assert batch.pcs[batch.has_type("l1i_miss")].any()
    assert not batch.pcs[batch.has_type("l1d_miss")].any()  # these records have no addresses to match
    tiny_blocks(200_000)
    assert events(load(path)[1], "pcs") == events(batch, "pcs")


def merged(*logs):
    groups = [group for text in logs for group in re.findall(r"(?m)^.*\n(?:.* T0 : .*\n)?", text)]
    return "".join(sorted(groups, key=lambda group: int(group.split(":")[0])))


def test_an_o3_core_leaves_the_mispredictions_of_a_minor_core(saved):
    minor = "".join(
        f"{tick}: system.cpu1.branchPred: {line}\n"
        for number in range(1, 6)
        for tick, line in (
            (100_000 * number, f"[tid:0] [squash sn:{number}] Mispredicted: DirectCond, PC:0x50"),
            (100_000 * number + 500, f"Commit branch: sn:{number}, PC:0x50 DirectCond, pred:0, taken:1, target:0x20"),
        )
    )
    batch = load(saved(merged(gem5_o3(cpu="system.cpu0"), minor)))[1]
    assert [totals(batch[batch.cores == core])["mispredict"] for core in (0, 1)] == [8, 5]


def test_commit_rates_give_the_cycle_of_commit(saved, tiny_blocks):
    def as_rate(match):
        return f"{match[2]}{match[1]}: system.cpu.commit: 1\n{match[1]}: system.cpu.commit: 0\n"

    rated = re.sub(r"(?m)^( *\d+): .*Committing instruction with PC.*\n(.* T0 : .*\n)", as_rate, gem5_o3())
    faulted = (
        "9000000: system.cpu: T0 : 0x10 : ecall : No_OpClass :  flags=(IsSyscall)\n9000500: system.cpu.commit: 0\n"
    )
    expected = of_types(load(saved(gem5_o3()))[1], "commit load l1d_miss", "pcs")
    for size in (1 << 20, 700):
        tiny_blocks(size)
        text = only(rated, r"T0|access|commit: \d") + faulted
        assert of_types(load(saved(text))[1], "commit load l1d_miss", "pcs") == expected


def test_every_thread_gets_its_misses(saved):
    second = gem5_o3().replace("T0", "T1").replace("tid:0", "tid:1")
    assert {pc for *_, pc in of_types(load(saved(second))[1], "l1d_miss", "pcs")} == {0x1000}


def test_the_line_size_comes_from_the_outer_requests(saved):
    lines = [
        "500: system.cpu.dcache: access for ReadReq [7048:704f] miss",
        "1000: system.l2: access for ReadSharedReq [7000:707f] miss",
        "90000: system.cpu: T0 : 0x100 : ld a0, 0(a1) : MemRead :  A=0x23048",
    ]
    batch = load(saved("\n".join(lines) + "\n"), clock_period=500)[1]
    assert of_types(batch, "l2_miss", "pcs") == [(2, "l2_miss", 0x100)]


def test_a_timing_cpu_waits_at_the_instruction_that_missed(shared):
    batch = load(shared / "traces/gem5/timing.log.xz")[1]
    stalls = of_types(batch, "stall", "pcs")
    for cycle, _, pc in of_types(batch, "l2_miss", "pcs"):
        assert cycle < stalls[0][0] or max(row for row in stalls if row[0] <= cycle)[2] == pc


@pytest.mark.parametrize("join", [lambda text: text + text, lambda text: text[: text.index("\n", 9000) + 1] + text])
def test_a_second_run_in_the_log_is_refused(saved, join):
    before, error = until_refused(saved(join(gem5_o3())))
    assert "second run" in error and 0 < sum(row[1] == "commit" for row in before) <= 280


def test_work_marks_and_resets_are_read(saved):
    lines = ["resetstats(0, 0)", "workbegin(0, 0)", "workend(0, 0)", "dumpstats(0, 0)", "resetstats(0, 0)"]
    text = "".join(f"{500 * cycle}: global: pseudo_inst::{line}\n" for cycle, line in enumerate(lines, 1))
    assert events(load(saved(text), clock_period=500)[1]) == [(1, "warmup_end"), (2, "region_begin"), (3, "region_end")]


def test_a_core_without_misses_is_named(saved):
    assert "no cache of core 0 logged a miss" in load(saved(only(gem5_o3(400), "T0|commit: ")))[0].status.notes[0]


def by_core(batch, name):
    own = batch[batch.has_type(name)]
    counts = own.values if own.instructions is not None else np.ones(len(own))
    return np.bincount(own.column("cores"), counts).astype(int).tolist()


@pytest.mark.parametrize("caches", ["ruby", "classic"])
def test_two_cores_that_share_a_line_equal_their_statistics(shared, caches):
    path = shared / f"traces/gem5/sharing.{caches}"
    (stream, log), stats = load(f"{path}.log.xz"), load(f"{path}.stats.txt")[1]
    stated = {"ruby": [[489, 48], [475, 235], [195, 189], [1, 7]], "classic": [[695, 83], [2334, 1559]]}[caches]
    for name, counts in zip(("l1i_miss", "l1d_miss", "coherence_miss", "upgrade_miss"), stated, strict=False):
        assert by_core(log, name) == by_core(stats, name) == counts
    assert sum(by_core(log, "l2_miss")) == sum(by_core(stats, "l2_miss")) and not stream.status.notes
    shown = streamminer("mine", f"{path}.log.xz", "--elf", shared / "gem5/sharing.elf", "--max-length", 1).stdout
    assert re.search(r"sharing\.c:6 .*\n.*misses in together; false sharing", shown)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("stats_idle_cpu.txt", {"commit": 20_000, "idle": 1_960_000}),
        ("stats_two_outer_caches.txt", {"commit": 10_000, "l1d_miss": 900, "l2_miss": 300, "l3_miss": 70}),
        ("stats_minor_mem_classes.txt", {"commit": 10_000, "load": 2500, "store": 1200}),
        ("stats_ruby.txt", {"commit": 10_000, "l1d_miss": 900, "l2_miss": 300}),
        ("gem5_x86_symbol_only.log", {"commit": 4, "store": 1}),
        *(
            (name, {"commit": 12, "call": 3, "load": 3, "return": 3, "branch_backward": 2})
            for name in ("pipeview_old_riscv_return.out", "pipeview_boom_raw.out")
        ),
    ],
)
def test_small_files_of_other_versions_and_machines(name, expected):
    batch = load(Path(__file__).parents[1] / "fixtures/gem5" / name)[1]
    assert {kind: sum(by_core(batch, kind)) for kind in batch.names} == expected


def test_boom_writes_its_stages_as_they_happen(saved):
    lines = (Path(__file__).parents[1] / "fixtures/gem5/pipeview_boom_raw.out").read_text().splitlines(keepends=True)
    lines = [line for line in lines if not re.match(r" +4; O3PipeView:(retire|complete)", line)]
    batch = load(saved("".join(sorted(lines, key=lambda line: int(line.split(":")[2])))))[1]
    assert totals(batch)["commit"] == 11 and of_types(batch, "mispredict", "pcs") == [(18, "mispredict", 0x2104)]


def test_a_gap_in_the_log_leaves_the_ipc_alone(saved):
    later = re.sub(r"(?m)^ *\d+", lambda tick: str(int(tick[0]) + 10**10), gem5_o3())
    alone, apart = (mine(saved(text), max_length=1).ipc for text in (gem5_o3(), gem5_o3() + later))
    assert apart == pytest.approx(alone, rel=0.1)
