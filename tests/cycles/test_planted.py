"""The default output leads to the line and the cause of a bottleneck that was planted among distractors."""

import subprocess
from pathlib import Path

import pytest

import streamminer
from simulator_adapters.builtin import simulate
from streamminer.views.text.mining import result_lines

PLANTED = Path(__file__).with_name("planted")
CAUSES = {
    "branch": "mispredict",
    "chase": "l2_miss",
    "multiply": "execution",
    "conflict": "l1d_miss",
    "thrash": "l1i_miss",
    "aliasing": "load_misspeculation",
}


def build(compiler, name, folder):
    flags = ["-march=rv32im", "-mabi=ilp32", "-O1", "-g", "-nostdlib", "-ffreestanding", "-Wl,-e,main,--no-relax"]
    subprocess.run([compiler, *flags, PLANTED / f"{name}.c", "-o", folder / f"{name}.elf"], check=True)
    return folder / f"{name}.elf"


@pytest.mark.parametrize("machine", ["narrow", "wide"])
@pytest.mark.parametrize("name", CAUSES)
def test_the_costliest_line_is_the_planted_one(need, tmp_path, name, machine):
    lines = (PLANTED / f"{name}.c").read_text().splitlines()
    line = f"{name}.c:{next(number for number, text in enumerate(lines, 1) if 'PLANTED' in text)}"
    result = streamminer.mine(simulate(build(need("riscv64-unknown-elf-gcc"), name, tmp_path), machine), brief=True)
    causes = [cause for cause in result.cycles.causes if cause != "retiring"]
    assert causes[0] == CAUSES[name]
    assert result.cycles.places[causes[0]].line == line
    stack = [text for text in result_lines(result) if f" {causes[0]} " in text]
    assert line in stack[0]
    (row,) = (own for own in result.cycles.lines[:3] if own.line == line)
    assert ("conflict misses" in (row.remark or "")) == (name == "conflict")
    assert row.data == {"chase": "ring", "conflict": "grid"}.get(name)
