"""Joins the interpreter to the timing model."""

from pathlib import Path
from typing import BinaryIO

from replay_tools.pacing import paced
from simulator_adapters.builtin.catalogue import RunOptions, load_machine, workload_path
from simulator_adapters.builtin.interpreter import Interpreter
from simulator_adapters.builtin.program import load_program
from simulator_adapters.builtin.timing import TimingModel
from streamminer.events import Source, Stream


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
    rate = RunOptions(rate=rate).rate
    program = load_program(workload, seed, repeat, scale, max_instructions)
    run_id = program.run_id(load_machine(machine))
    source = Source(Path(workload).name, run_id, Path(machine).stem, functions=program.functions)
    source.programs = [(str(workload_path(workload).resolve()), 0)]
    (model := TimingModel(machine)).describe(source)
    stream = Stream(model.run(Interpreter(program, console).run()), source)
    return paced(stream, rate, instructions=True) if rate else stream
