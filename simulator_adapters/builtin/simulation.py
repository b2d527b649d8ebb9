"""Joins the interpreter to the timing model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from replay_tools.pacing import paced
from simulator_adapters.builtin.catalogue import RunOptions, load_machine, workload_path
from simulator_adapters.builtin.interpreter import Interpreter
from simulator_adapters.builtin.program import load_program
from simulator_adapters.builtin.timing import TimingModel
from streamminer.events import Source, Stream
from streamminer.events.operands import Executed
from streamminer.options import Connection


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
    source, model, pieces = _started(workload, machine, console, seed, repeat, scale, max_instructions)
    stream = Stream(model.run(pieces), source)
    return paced(stream, rate, instructions=True) if rate else stream


def publish_steered(workload: str, machine: str, run: RunOptions, connection: Connection, console: BinaryIO) -> None:
    """Publish a run whose miner chooses the intervals to time. The others only keep the caches and predictors warm."""
    from streamminer.wire.publisher import Publisher

    source, model, pieces = _started(workload, machine, console, run.seed, run.repeat, run.scale, run.max_instructions)
    with Publisher(source=source, **connection.keywords(Connection)) as miner:
        left = 0
        for instructions, accesses in pieces:
            while len(instructions):
                if not left:
                    left = (advice := miner.advise()).instructions
                accessed = int(instructions["accesses"][:left].sum())
                part = Executed(instructions[:left], accesses[:accessed])
                instructions, accesses, left = instructions[left:], accesses[accessed:], left - len(part.instructions)
                if advice.detail:
                    miner.publish(model.update(part))
                else:
                    model.warm(part)
                    miner.skip(part.instructions["pc"])
        miner.publish(model.finish())


def _started(
    workload: str | Path, machine: str | Path, console: BinaryIO | None, *run: Any
) -> tuple[Source, TimingModel, Iterator[Executed]]:
    program = load_program(workload, *run)
    run_id = program.run_id(load_machine(machine))
    source = Source(Path(workload).name, run_id, Path(machine).stem, functions=program.functions)
    source.programs = [(str(workload_path(workload).resolve()), 0)]
    (model := TimingModel(machine)).describe(source)
    return source, model, Interpreter(program, console).run()
