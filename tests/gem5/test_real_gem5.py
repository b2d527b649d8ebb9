"""The plug-in and the log against the statistics of a real RISC-V gem5. Without `gem5.opt` on the PATH, these skip."""

import json
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from streamminer.events import operands
from tests.gem5.programs import COMPILER, MACHINE, compiled
from tests.readers import naive
from tests.readers.samples import events, load
from tests.running import streamminer

pytestmark = pytest.mark.skipif(not (shutil.which("gem5.opt") and COMPILER), reason="needs gem5.opt for RISC-V")
MISSES = {
    "l1i_miss": "system.code.demandMisses::total",
    "l1d_miss": "system.data.demandMisses::total",
    "l2_miss": "system.outer.demandMisses::total",
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def program(*macros):
    return [MACHINE, compiled("program.elf", *macros)]


def watched(*command, options=(), status=0):
    done = streamminer("watch", "--json", "--max-length", 1, *options, "--", *command, status=status)
    return json.loads(done.stdout.splitlines()[-1]) | {"errors": done.stderr}


def statistics(folder="m5out"):
    return naive.statistics(Path(folder, "stats.txt").read_text().splitlines())[0]


def assert_totals(result, rows, within=0):
    stats = statistics()
    found = {name: result["totals"].get(name, 0) for name in rows}
    assert found == pytest.approx({name: stats.get(row, 0) for name, row in rows.items()}, abs=within)


def assert_simulates_the_same(command):
    subprocess.run(["gem5.opt", "-d", "alone", *command], check=True, capture_output=True)
    alone, attached = (re.sub(r"(?m)^host.*", "", Path(own, "stats.txt").read_text()) for own in ("alone", "m5out"))
    assert alone == attached


@pytest.mark.parametrize(
    ("cpu", "rows"),
    [
        ("O3CPU", {"mispredict": "system.cpu.commit.branchMispredicts"}),
        ("MinorCPU", {"mispredict": "system.cpu.branchPred.mispredicted_0::total"}),
        ("TimingSimpleCPU", {"dram_row_miss": "rows"}),
        ("AtomicSimpleCPU", {}),
    ],
)
def test_each_cpu_equals_its_statistics_and_blames_the_right_instructions(cpu, rows):
    command = [*program(), "--cpu", cpu]
    result = watched("gem5.opt", *command, options=["--record", "run.smr", "--gem5-events", "dram"])
    assert_simulates_the_same(command)
    if rows.pop("dram_row_miss", None):
        reads, hits = (statistics()[f"system.memory.dram.{row}"] for row in ("readBursts", "readRowHits"))
        assert result["totals"]["dram_row_miss"] == reads - hits
    if cpu == "O3CPU":
        assert 0 < result["totals"]["sq_full"] < statistics()["system.cpu.rename.SQFullEvents"]
    assert_totals(result, {"commit": "simInsts"} | MISSES | rows)
    assert not result["notes"] and {"walk", "guess"} <= {row["function"] for row in result["cycles"]["functions"]}
    stream, batch = load("run.smr")
    assert stream.source.operands and stream.source.functions
    commits, misses = batch[batch.has_type("commit")], batch[batch.has_type("l1d_miss")]
    assert (np.diff(commits.sequence_numbers.astype(np.int64)) > 0).all()
    own = {commits.sequence_numbers[row]: row for row in range(len(commits))}
    rows = np.flatnonzero(batch.has_type("commit"))[
        [own[number] for number in misses.sequence_numbers if number in own]
    ]
    tied = misses[np.isin(misses.sequence_numbers, commits.sequence_numbers)]
    assert len(tied) > 0.95 * len(misses)
    assert (batch.pcs[rows] == tied.pcs).all() and (batch.values[rows + 1] == tied.values).all()
    kinds = Counter((commits.values >> operands.KIND_SHIFT & 31).tolist())
    assert kinds[operands.INDIRECT_CALL] == kinds[operands.RETURN] == 3 and 400 < kinds[operands.DIVIDE] < 600


@pytest.mark.parametrize("cpu", ["O3CPU", "MinorCPU", "TimingSimpleCPU"])
def test_without_a_compiler_the_log_gives_the_same_events(cpu, monkeypatch, tmp_path):
    watched("gem5.opt", *(command := [*program(), "--cpu", cpu]), options=["--record", "plugin.smr"])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CXX", "no-such-compiler")
    own = ["--debug-flags=Faults", "--debug-file=mine.log"] if cpu == "MinorCPU" else []
    result = watched("gem5.opt", *own, *command, options=["--record", "log.smr"])
    kinds = "load", "store", "call", "return", "branch_forward", "branch_backward", "branch_not_taken"
    runs = [batch[batch.has_type(*kinds)] for _, batch in map(load, ("plugin.smr", "log.smr"))]
    assert [row[1:] for row in events(runs[0], "pcs")] == [row[1:] for row in events(runs[1], "pcs")]
    differs = runs[0][runs[0].values != runs[1].values]  # Minor hides the address of a load from its store buffer
    assert not len(differs) or (cpu == "MinorCPU" and differs.has_type("load").all() and not differs.values.any())
    assert np.abs(runs[0].times - runs[1].times).mean() < 0.5
    rows = {} if "Simple" in cpu else {"mispredict": "system.cpu.branchPred.mispredicted_0::total"}
    assert_totals(result, {"commit": "simInsts"} | MISSES | rows)
    assert "no compiler no-such-compiler" in result["notes"][0] and result["cycles"]["instructions"][0]["line"]
    assert not own or "system.cpu" in Path("m5out/mine.log").read_text()


@pytest.mark.parametrize("method", ["plugin", "log"])
@pytest.mark.parametrize("how", [["--then", "reset"], ["--exit-on-work"], []])
def test_warm_up_is_left_out(how, method):
    result = watched("gem5.opt", *program(*["-DMARKS"] * ("reset" not in how)), *how, options=["--gem5-method", method])
    assert "left out the warm-up before cycle" in result["notes"][0]
    if how:
        assert_totals(result, {"commit": "system.cpu.commitStats0.numInsts"} | MISSES, within=8)
    if "reset" not in how:
        assert result["cycles"]["functions"][0]["function"] == "walk" and 1500 <= result["totals"]["load"] < 1510


def test_checkpoints_and_switches():
    command = [*program(), "--cpu", "AtomicSimpleCPU"]
    whole = watched("gem5.opt", *command, "--at", 5_000_000, "--switch-to", "O3CPU")
    assert_totals(whole, {"commit": "simInsts"} | MISSES)
    assert re.search(r"switched to its \w*O3CPU in cycle 100\d\d", whole["notes"][0])
    first = watched("gem5.opt", "-d", "first", *command, "--at", 5_000_000, "--then", "checkpoint")
    rest = watched("gem5.opt", *command[:2], "--restore", "first/checkpoint")
    assert rest["first_cycle"] >= 10_000 and first["instructions"] + rest["instructions"] == whole["instructions"]


def test_a_script_with_a_fork_redirection_and_its_own_debug_flags():
    gem5 = f"nice gem5.opt -red out --debug-flags=Faults --debug-file=mine.log {' '.join(map(str, program()))}"
    result = watched("sh", "-c", f"{gem5} --then fork")
    assert result["instructions"] == statistics("out")["simInsts"] and "only the parent" in result["notes"][0]
    assert Path("out/mine.log").exists() and "Exec" not in Path("out/simerr.txt").read_text()
    failed = watched("sh", "-c", f"{gem5} --then fail", status=1)
    assert (
        failed["instructions"] and not failed["complete"] and "RuntimeError: the script is at fault" in failed["errors"]
    )


@pytest.mark.parametrize("caches", [[], ["--ruby"]])
def test_library_boards_show_false_sharing(shared, caches):
    command = [shared / "gem5/board.py", shared / "gem5/sharing.elf", "--cores", "2", *caches]
    result = watched("gem5.opt", *command, options=["--record", "run.smr"])
    assert_simulates_the_same(command)
    batch, stated = load("run.smr")[1], load("m5out/stats.txt")[1]
    for name in ("commit", "l1i_miss", "l1d_miss", *["coherence_miss", "upgrade_miss"] * len(caches)):
        own = stated[stated.has_type(name)]
        assert np.bincount(batch.cores[batch.has_type(name)]).tolist() == np.bincount(own.cores, own.values).tolist()
    assert result["totals"]["l2_miss"] == stated.values[stated.has_type("l2_miss")].sum()
    assert re.search(r"sharing\.c:6 .*\n.*false sharing", streamminer("mine", "run.smr", "--max-length", 1).stdout)


def test_sampling_switches_cpus_and_estimates_the_ipc():
    command = program("-DROUNDS=12")
    whole = watched("gem5.opt", *command)
    sampled = watched("gem5.opt", *command, options=["--sample", "0.25"])
    assert statistics()["system.cpu.commitStats0.numInsts"] < 0.4 * whole["instructions"]
    assert sampled["instructions"] == pytest.approx(whole["instructions"], rel=0.02)
    assert sampled["sampling"]["ipc"] == pytest.approx(whole["ipc"], rel=0.25)
    refused = watched("gem5.opt", *command, "--cpu", "AtomicSimpleCPU", options=["--sample", "0.25"], status=1)
    assert "sampling needs a script with one detailed CPU" in refused["errors"]
