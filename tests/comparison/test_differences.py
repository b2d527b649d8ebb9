"""`compare` says why: its splits, its ranges, and two builds of a program."""

import json
import subprocess
from collections import Counter

import pytest

import streamminer
from replay_tools.recording import write_recording
from simulator_adapters.builtin import simulate
from streamminer import StreamMinerError
from streamminer.cli.main import main
from tests.comparison import runs

SOURCE = """{header}static unsigned data[4096];
volatile unsigned sink;
__attribute__((noinline)) void fill(void) {{
    unsigned state = 1;
    for (int i = 0; i < 4096; i++)
        data[i] = (state = state * 1664525 + 1013904223) >> 8;
}}
__attribute__((noinline)) void kernel(void) {{
    for (int i = 0; i < 4096; i++) {{
        unsigned value = data[i];
        {choice}
    }}
}}
void main(void) {{ fill(); kernel(); for (;;); }}
"""


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("top", [None, 3])
def test_each_split_sums_to_the_change_and_equals_the_stacks_of_mine(seed, top):
    program = runs.program(seed)
    events = runs.timed(program, seed + 10), runs.timed(program, seed + 20, (0, 0, 1, 30, 20_000 * (seed % 2)))
    (pair,) = streamminer.compare([(runs.stream(events[0], (7, 50)), runs.stream(events[1]))], top=top).pairs
    before, after = (streamminer.mine(runs.stream(own)).cycles for own in events)
    for split in (pair.causes, pair.function_causes, pair.line_causes):
        assert sum(row.change for row in split) == after.active - before.active
        assert sum(row.after_cycles for row in split) == after.active == pair.overall.after_cycles
    assert {row.cause: row.before_cycles for row in pair.causes if row.before_cycles} == before.causes
    counts = Counter(name for _, name, _ in events[1])
    for row in (row for row in pair.causes if row.cause in counts):
        assert (row.after_events, row.after_wait) == (counts[row.cause], row.after_cycles / counts[row.cause])


def test_a_range_is_the_same_instructions_in_both_runs(tmp_path):
    program = runs.program(1)
    before, after = runs.timed(program, 2), runs.timed(program, 3)
    paths = tmp_path / "a.smr", tmp_path / "b.smr"
    for events, path in zip((before, after), paths, strict=True):
        write_recording(runs.stream(events), path)
    assert streamminer.compare([paths], start="100i", end="250i").pairs[0].overall.instructions == 150
    commits = [time for time, name, _ in before if name == "commit"]
    inside = sum(commits[50] <= time < commits[300] for time in commits)
    assert streamminer.compare([paths], start=commits[50], end=commits[300]).pairs[0].overall.instructions == inside


@pytest.fixture(scope="module")
def builds(need, tmp_path_factory):
    """The fix takes a branch out of line 11, and adds three lines above it."""
    versions = {
        "slow": {"header": "", "choice": "if (value & 64) sink = value;"},
        "fixed": {"header": "\n\n\n", "choice": "sink = value & -(value >> 6 & 1);"},
    }
    flags = ["-march=rv32im", "-mabi=ilp32", "-O1", "-g", "-nostdlib", "-ffreestanding", "-Wl,-e,main,--no-relax"]
    paths = []
    for name, parts in versions.items():
        folder = tmp_path_factory.mktemp(name)
        (folder / "job.c").write_text(SOURCE.format(**parts))
        subprocess.run([need("riscv64-unknown-elf-gcc"), *flags, "job.c", "-o", "job.elf"], check=True, cwd=folder)
        write_recording(simulate(folder / "job.elf", "wide"), folder / "job.smr")
        paths.append(str(folder / "job.smr"))
    return paths


def test_two_builds_are_matched_by_function_and_line(builds, capsys):
    assert main(["compare", *builds, "--json", "--fail-if", "speedup < 1.1"]) == 0
    (pair,) = json.loads(capsys.readouterr().out)["pairs"]
    best, whole = pair["line_causes"][0], pair["overall"]
    assert [best[key] for key in ("cause", "function", "before_line", "line")] == [
        *("mispredict", "kernel", "job.c:11", "job.c:14")
    ]
    assert best["before_events"] > 1000 and best["after_events"] == 0
    assert sum(row["change"] for row in pair["line_causes"]) == whole["after_cycles"] - whole["before_cycles"]
    assert pair["builds"] and whole["after_instructions"] != whole["instructions"]
    assert main(["compare", *builds[::-1], "--from", "kernel", "--fail-if", "speedup < 0.98"]) == 3
    shown = capsys.readouterr()
    assert "job.c:11 (was job.c:14) in kernel" in shown.out and "fill" not in shown.out
    assert "'speedup < 0.98' holds: speedup is 0." in shown.err


def test_a_count_of_instructions_marks_no_point_in_two_builds(builds):
    with pytest.raises(StreamMinerError, match="only a function marks the same point"):
        streamminer.compare([builds], start="100i")


def test_two_programs_are_not_taken_for_two_builds():
    with pytest.raises(StreamMinerError, match="too little code in common"):
        streamminer.compare([(runs.short("sort", "wide"), runs.short("queens", "wide"))])

    def all_in_main(seed, name):
        stream = runs.stream(runs.timed(runs.program(seed, 300 + seed), seed), name=name)
        stream.source.functions = [(0x100, 0x100 + seed, "main")]
        return stream

    with pytest.raises(StreamMinerError, match="too little code in common"):
        streamminer.compare([(all_in_main(1, "sort"), all_in_main(2, "hash"))])
    assert streamminer.compare([(all_in_main(1, "sort"), all_in_main(2, "sort"))]).pairs[0].builds


def test_a_marked_warm_up_is_left_out_of_both_runs():
    def marked(seed, marks=("warmup_end", "region_begin")):
        events = runs.timed(runs.program(1), seed)
        commits = [row for row, event in enumerate(events) if event[1] == "commit"]
        for row, name in zip((commits[150], commits[100]), marks[::-1], strict=False):
            events.insert(row, (events[row][0], name, 0))
        return runs.stream(events, (17,) if seed == 2 else (10**6,))

    (pair,) = streamminer.compare([(marked(2), marked(3))]).pairs
    assert (pair.overall.instructions, pair.overall.after_cycles) == (250, streamminer.mine(marked(3)).cycles.total)
    assert streamminer.compare([(marked(2), marked(3))], start=0).pairs[0].overall.instructions == 400
    with pytest.raises(StreamMinerError, match="only one of the runs marks"):
        streamminer.compare([(marked(2), marked(3, ()))])
