"""gem5's debug log, on made-up lines and on real runs against their stats.txt."""

import lzma
import os
import re
import subprocess
import sys

import pytest

from simulator_adapters import open_trace
from simulator_adapters.gem5 import pipeview as pipeview_module
from simulator_adapters.gem5.launch import gem5_log, is_gem5
from simulator_adapters.gem5.units import Units
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Batch
from tests.readers import naive
from tests.readers.samples import events, gem5_o3, load, loop_totals, pipeview, totals, until_refused
from tests.running import last_json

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
    groups = [group for text in both for group in re.findall(r"(?m)^.*\n(?:.* T0 : .*\n)?", text)]
    batch = load(saved("".join(sorted(groups, key=lambda group: int(group.split(":")[0])))))[1]
    for core, text in enumerate(both):
        kinds = "commit load branch_backward mispredict l1d_miss"
        assert of_types(batch[batch.cores == core], kinds, "pcs") == of_types(load(saved(text))[1], kinds, "pcs")


def test_object_names_give_core_and_level():
    names = {
        "system.cpu0.icache": (0, "l1i_miss"),
        "system.switch_cpus1.dcache": (1, "l1d_miss"),
        "board.cache_hierarchy.l1dcaches3": (3, "l1d_miss"),
        "board.cache_hierarchy.l1i-cache-2": (2, "l1i_miss"),
        "system.l2": (0, "l2_miss"),
        "system.cpu1.dtb_walker_cache": (1, "dtb_walker_cache_miss"),
        "system.little.cpus0.l2cache": (2, "l2_miss"),
    }
    units = Units()
    assert {name: ((unit := units.describe(name)).core, unit.miss) for name in names} == names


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


STAND_IN = """
import sys
options = dict(word.split("=") for word in sys.argv[1:] if word.startswith("--debug"))
assert {"Exec", "Cache", "Commit"} <= set(options["--debug-flags"].split(",")) and sys.argv[-2] == "config.py"
if sys.argv[-1] != "nothing":
    open(options["--debug-file"], "wb").write(open(sys.argv[-1], "rb").read())
"""


def stand_in(saved):
    program = saved(f"#!{sys.executable}{STAND_IN}", "gem5.opt")
    program.chmod(0o700)
    return str(program)


def launched(saved, argument):
    with gem5_log([stand_in(saved), "config.py", str(argument)]) as log, subprocess.Popen(log.command) as process:
        return Batch.join(list(log.stream(lambda: process.poll() is not None)))


def test_a_launched_process_logs_through_the_fifo(saved):
    path = saved(gem5_o3(400))
    assert events(launched(saved, path), "pcs", "values") == events(load(path)[1], "pcs", "values")


def test_watch_starts_gem5_and_mines_a_real_log(shared, saved):
    log = saved(lzma.decompress((shared / "traces/gem5/minor.log.xz").read_bytes()))
    result = last_json("watch", "--max-length", 1, "--", stand_in(saved), "config.py", log)
    assert result["final"] and result["totals"] == totals(load(log)[1])


def test_a_process_that_never_logs_ends_the_stream(saved):
    with pytest.raises(StreamMinerError, match="it is empty"):
        launched(saved, "nothing")


def test_which_commands_are_gem5():
    assert all(is_gem5(line.split()) for line in ("build/X86/gem5.opt a.py", "gem5 a.py", "nice gem5.debug a.py"))
    assert not any(is_gem5(line.split()) for line in ("./sim gem5", "python gem5.py", "./gem5-run.sh", "sim gem5.log"))
    for line, cause in (("gem5.fast a.py", "without tracing"), ("gem5.opt --debug-file=x a.py", "leave out")):
        with pytest.raises(UsageError, match=cause), gem5_log(line.split()):
            pass


def adding(steps):
    """Exec lines of one core for each step, in ticks."""
    ticks = sorted((step * number, core) for core, step in enumerate(steps) for number in range(1, 101))
    return "".join(f"{tick}: system.cpu{core}: T0 : 0x100 : addi a0, a0, 1 : IntAlu :  D=0x1\n" for tick, core in ticks)


def test_config_ini_corrects_a_cpu_that_never_steps_by_one_cycle(saved):
    config = saved("[system.cpu0]\nclk_domain=system.clk\nnumThreads=1\n\n[system.clk]\nclock=500\n", "config.ini")
    log = saved(adding([1000]))
    assert load(log)[1].times[-1] == 200
    os.utime(config, (log.stat().st_mtime + 9,) * 2)
    assert load(log)[1].times[-1] == 100
    for words, folder in (("", "m5out"), ("-d a", "a"), ("-re --outdir=b", "b"), ("--debug-start 5", "m5out")):
        with gem5_log(["gem5.opt", *words.split(), "run.py", "-d", "c"]) as launch:
            assert str(launch.folder) == folder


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
