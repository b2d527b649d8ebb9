"""The machine and the program that real gem5 runs in tests and benchmarks."""

import shutil
import subprocess
from pathlib import Path

MACHINE = Path(__file__).with_name("machine.py")
COMPILER = shutil.which("riscv64-unknown-elf-gcc") or shutil.which("riscv64-linux-gnu-gcc")


def compiled(path, *macros):
    flags = ["-O2", "-g", "-static", "-nostdlib", "-mno-relax", "-march=rv64imc", "-mabi=lp64", *macros]
    subprocess.run([COMPILER, *flags, "-o", path, MACHINE.with_name("program.c")], check=True)
    return path
