"""Builds small RISC-V programs, and reads events back by name."""

import subprocess

import numpy as np

from streamminer.events import Batch

EXIT = "li a0, 0; li a7, 93; ecall"


def assemble(need, folder, text, *flags):
    source, program = folder / "program.S", folder / "program.elf"
    source.write_text(f".option norelax\n.globl _start\n_start:\n{text}\n")
    command = [need("riscv64-unknown-elf-gcc"), "-march=rv32im", "-mabi=ilp32", "-nostdlib", *flags]
    subprocess.run([*command, source, "-o", program], check=True)
    return program


def whole(stream):
    events = Batch.join(list(stream))
    assert (np.diff(events.times) >= 0).all()
    return events


def only(events, *names):
    return events[events.has_type(*names)]


def count(events, name):
    return int(events.has_type(name).sum())


def listed(events, *names):
    """(type, pc, value) of each event of these types."""
    chosen = only(events, *names)
    return list(
        zip([events.names[kind] for kind in chosen.types], chosen.pcs.tolist(), chosen.values.tolist(), strict=True)
    )


def assert_same(first, second):
    assert first.columns().keys() == second.columns().keys()
    for name, column in first.columns().items():
        np.testing.assert_array_equal(column, second.columns()[name], err_msg=name)


def compile_main(need, folder, status):
    """A C program without start-up code. The linker reaches its globals through gp."""
    source, program = folder / "main.c", folder / "main.elf"
    source.write_text(
        "volatile int spare[8], total;\n"
        "int sum(int n) { return n ? n + sum(n - 1) : 0; }\n"
        f"int main(int seed) {{ total = sum(seed); return total - 55 + {status}; }}\n"
    )
    command = [need("riscv64-unknown-elf-gcc"), "-march=rv32im", "-mabi=ilp32", "-nostdlib", source, "-o", program]
    subprocess.run(command, check=True, capture_output=True)
    return program
