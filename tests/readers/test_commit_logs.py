"""The logs of RTL cores, written here from runs of the built-in simulator, whose events they must give back."""

import subprocess

import numpy as np
import pytest

from simulator_adapters.builtin import simulate
from simulator_adapters.builtin.program import load_program
from streamminer.events import operands
from streamminer.events.vocabulary import types_with
from tests.builtin.building import assemble, whole
from tests.readers.samples import COMMIT_LINES, commit_log, events, load, totals, until_refused

PROGRAM_TYPES = types_with("commit", "access", "branch")


def log_of(tracer, instructions):
    return "".join(COMMIT_LINES[tracer](*own) + "\n" for own in instructions)


@pytest.mark.parametrize("tracer", COMMIT_LINES)
def test_a_log_gives_the_run_that_it_was_written_from(saved, tracer):
    program, run = load_program("queens"), whole(simulate("queens", max_instructions=3000))
    expected, instructions = events(run[run.has_type(*PROGRAM_TYPES)], "pcs", "values"), []
    for cycle, name, pc, value in expected:
        word = int(program.memory.view("<i4")[(pc - program.base) // 4])
        if name == "commit":
            instructions.append([cycle, pc, word % 2**32, 0])
        elif name in ("load", "store"):
            offset = word >> 20 if name == "load" else word >> 25 << 5 | word >> 7 & 31
            instructions[-1][3] = value - offset * (tracer == "rocket")
    stream, batch = load(saved("Reset done\n" + log_of(tracer, instructions)))
    found = events(batch[batch.has_type(*PROGRAM_TYPES)], "pcs", "values")
    if tracer == "dasm":  # it has no addresses, so sizes are unknown too
        size = 7 << operands.SIZE_SHIFT
        expected = [(*own[:3], 0 if own[1] in ("load", "store") else own[3] & ~size) for own in expected]
    assert found == expected[: len(found)] and len(found) >= len(expected) - 1
    assert stream.source.operands and not stream.source.modelled_time and totals(batch)["stall"]


@pytest.mark.parametrize("tracer", COMMIT_LINES)
def test_a_compressed_call_of_rv32_and_a_short_branch_that_falls_through(saved, tracer):
    run = [
        (1, 0x100, 0x2011, 0),
        (2, 0x200, 0xC111, 0),
        (3, 0x202, 0x00050263, 0),
        (4, 0x204, 0x8082, 0),
        (5, 0x102, 1, 0),
    ]
    found = [own[1:] for own in events(load(saved(log_of(tracer, run)))[1], "pcs") if own[1] != "commit"]
    assert found == [("call", 0x100), ("branch_not_taken", 0x200), ("branch_not_taken", 0x202), ("return", 0x204)]


def test_cva6_s_flag_is_a_misprediction_only_on_a_branch(saved):
    batch = load(saved(commit_log("cva6", 2).replace(" 0 ", " 1 ")))[1]
    assert events(batch[batch.has_type("mispredict")], "pcs") == [(106, "mispredict", 0x1008)]


def test_rocket_s_bubbles_cores_and_32_bit_counter(saved):
    first, bubble, second = log_of("rocket", [(2**32 + step, 0x100, 0x13, 0) for step in (-2, -1, 3)]).splitlines(True)
    text = first + first.replace("C0", "C1") + bubble.replace("[1] pc", "[0] pc") + "Console: hi" + second
    assert events(load(saved(text))[1], "cores") == [
        (2**32 - 2, "commit", 0),
        (2**32 - 2, "commit", 1),
        (2**32 + 3, "commit", 0),
    ]


def test_rocket_s_compressed_accesses_have_the_offsets_that_the_assembler_gave_them(need, tmp_path, saved):
    forms = [(name, base, size) for name, size in (("lw", 4), ("sw", 4), ("ld", 8), ("sd", 8)) for base in ("s1", "sp")]
    cases = [(name, base, size << bit) for name, base, size in forms for bit in range(6 if base == "sp" else 5)]
    text = "\n".join(f"c.{name}{'sp' * (base == 'sp')} a0, {offset}({base})" for name, base, offset in cases)
    program = assemble(need, tmp_path, text, "-march=rv64gc", "-mabi=lp64")
    subprocess.run([need("riscv64-unknown-elf-objcopy"), "-Obinary", program], check=True)
    halves = np.fromfile(program, "<u2").tolist()[: len(cases)]
    batch = load(saved(log_of("rocket", [(row, 2**36 + 2 * row, half, 4096) for row, half in enumerate(halves)])))[1]
    assert batch.values[batch.has_type("load", "store")].tolist() == [4096 + offset for *_, offset in cases]


@pytest.mark.parametrize("tracer", COMMIT_LINES)
def test_a_damaged_line_or_a_second_run_is_refused_after_the_sound_lines(saved, tracer):
    log = commit_log(tracer, 1)
    for more, cause in ((log, "the cycle goes back"), (log.replace("1000", "1x00"), "not a whole line")):
        before, error = until_refused(saved(log + more))
        assert [name for _, name in before].count("commit") == 3 and f":4: {cause}" in error


def test_foreign_lines_are_pointed_out_but_the_tracer_s_own_are_not(saved):
    assert not load(saved("Time\tCycle\tPC\tInsn\tDecoded instruction\n" + commit_log("ibex")))[0].status.notes
    assert "skipped lines" in load(saved("hello" + commit_log("ibex")))[0].status.notes[0]
