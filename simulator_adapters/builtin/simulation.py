"""Joins the interpreter to the timing model."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from simulator_adapters.builtin.catalogue import load_machine
from simulator_adapters.builtin.executed import Executed
from simulator_adapters.builtin.interpreter import CHUNK_INSTRUCTIONS, Interpreter
from simulator_adapters.builtin.program import load_program
from simulator_adapters.builtin.timing import TimingModel
from streamminer.errors import UsageError
from streamminer.events import Source, Stream

PACED_CHUNK_SECONDS = 0.05


def simulate(
    workload: str | Path,
    machine: str | Path = "narrow",
    seed: int = 1,
    *,
    repeat: int | None = None,
    scale: int = 1,
    max_instructions: int | None = None,
    rate: float | None = None,
    console: BinaryIO | None = None,
) -> Stream:
    """The events of a program, made as the stream is read. Equal arguments give equal events.

    Args:
        workload: a name in `WORKLOADS`, or the path of a bare RV32IM ELF file.
        machine: a name in `MACHINES`, or the path of a TOML file.
        seed: chooses the workload's input.
        repeat: how many rounds the workload runs; by default enough for a few million instructions.
        scale: multiplies the work in each round.
        max_instructions: ends the run early.
        rate: the most instructions per second of wall time, for a run that is to be watched.
        console: receives what the program prints.
    """
    if rate is not None and not rate >= 1:
        raise UsageError(f"--rate is {rate:g}: it must be at least 1 instruction per second")
    program = load_program(workload, seed, repeat, scale, max_instructions)
    interpreter = Interpreter(program, console)
    pieces = interpreter.run() if rate is None else _paced(interpreter, rate)
    run_id = program.run_id(load_machine(machine))
    source = Source(Path(workload).name, run_id, Path(machine).stem, functions=program.functions)
    return Stream(TimingModel(machine).run(pieces), source)


def _paced(interpreter: Interpreter, rate: float) -> Iterator[Executed]:
    """Time lost to compiling or to a slow miner is not made up with a burst."""
    due = time.monotonic()
    for piece in interpreter.run(int(min(rate * PACED_CHUNK_SECONDS + 1, CHUNK_INSTRUCTIONS))):
        yield piece
        now = time.monotonic()
        due = max(due + len(piece.instructions) / rate, now - PACED_CHUNK_SECONDS)
        time.sleep(max(due - now, 0))
