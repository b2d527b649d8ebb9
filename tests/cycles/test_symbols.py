"""Source lines of real programs, wherever they were loaded."""

import shutil
import subprocess

import pytest

import streamminer
from simulator_adapters.builtin import simulate
from tests.cycles.test_planted import build

LIBRARY = """
namespace work {
static inline int mix(int a, int b) { return a / (b | 1); }
__attribute__((noinline)) int first(int n) { return n + 1; }
__attribute__((noinline)) int second(int n) { return first(n) * 2; }
int spin(int n) {
    volatile int sum = second(n);
    for (int i = 0; i < n; i++) sum = mix(sum + 1000, i);
    return sum;
}
}
"""
MAIN = "namespace work { int spin(int); }\nint main() { return work::spin(60000) == -1; }\n"


@pytest.fixture(scope="module")
def traced(need, tmp_path_factory):
    """A position-independent program and its shared library, under Valgrind."""
    folder = tmp_path_factory.mktemp("moved")
    (folder / "work.cc").write_text(LIBRARY)
    (folder / "main.cc").write_text(MAIN)
    for words in (
        [need("g++"), "-O1", "-g", "-fPIC", "-fno-semantic-interposition", "-shared", "work.cc", "-o", "libwork.so"],
        [need("gcc"), "-O1", "-g", "-pie", "-fPIE", "main.cc", "-L.", "-lwork", "-Wl,-rpath,$ORIGIN", "-o", "main"],
        [need("valgrind"), "--tool=lackey", "--trace-mem=yes", "--log-file=run.log", "./main"],
    ):
        subprocess.run(words, cwd=folder, check=True)
    streamminer.convert(folder / "run.log", output=folder / "run.smr")
    return folder


def test_moved_code_is_found_demangled_and_inlined(traced):
    result = streamminer.mine(traced / "run.smr", elf=[traced / "main", traced / "libwork.so"])
    assert {"main", "work::spin(int)"} <= {row.function for row in result.cycles.functions}
    inlined = [row for row in result.cycles.lines if row.line == "work.cc:3"]
    assert inlined[0].inlined[0].endswith("at work.cc:8") and "mix" in inlined[0].inlined[0] and inlined[0].text


def test_code_outside_the_program_is_pointed_out(traced):
    assert "give its shared libraries" in streamminer.mine(traced / "run.smr", elf=traced / "main", top=1).notes[-1]


def test_another_program_is_said_not_to_match(need, tmp_path):
    streamminer.convert(simulate("mixed", max_instructions=1_400_000), output=tmp_path / "run.smr")
    result = streamminer.mine(tmp_path / "run.smr", elf=build(need("riscv64-unknown-elf-gcc"), "thrash", tmp_path))
    assert "do not match" in result.notes[0]
    assert [(row.function, row.line) for row in result.cycles.lines[:2]] == [(None, None)] * 2


def test_a_recording_finds_its_program_unless_it_has_changed(need, tmp_path):
    program = build(need("riscv64-unknown-elf-gcc"), "multiply", tmp_path)
    streamminer.convert(simulate(program), output=tmp_path / "run.smr")
    assert streamminer.mine(tmp_path / "run.smr").cycles.lines[0].line == "multiply.c:6"
    shutil.copy(build(need("riscv64-unknown-elf-gcc"), "branch", tmp_path), program)
    result = streamminer.mine(tmp_path / "run.smr")
    assert (result.cycles.lines[0].function, result.cycles.lines[0].line) == ("plant", None)
    assert "has changed" in result.notes[0]
