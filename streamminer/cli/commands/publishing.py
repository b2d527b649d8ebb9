"""The commands of the simulator's side of a live run."""

import os
import sys
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import click

from simulator_adapters.builtin.catalogue import MACHINES, WORKLOADS, RunOptions
from streamminer.api import traces
from streamminer.cli.flags import command
from streamminer.cli.terminal import run
from streamminer.errors import StreamMinerError, UsageError
from streamminer.option_kinds import INPUT, OUTPUT, option
from streamminer.options import COMMON, Connection
from streamminer.wire.advice import STEERED_VARIABLE

RTL_MACHINE = "vexriscv"
WORKLOAD_LIST = "\b\nWorkloads:\n" + "\n".join(f"  {name:10} {about.description}" for name, about in WORKLOADS.items())


@dataclass(frozen=True, kw_only=True)
class SimulateOptions(Connection, RunOptions):
    machine: str = option("narrow", INPUT, COMMON, f"{', '.join(MACHINES)}, {RTL_MACHINE} or a TOML file.")
    output: str | None = option(None, OUTPUT, COMMON, "Write a recording instead of publishing.")


@command(SimulateOptions, epilog=WORKLOAD_LIST)
@click.argument("workload")
def simulate(workload: str, options: SimulateOptions) -> int:
    """Run a shipped workload, or a bare RV32IM ELF file, and publish or record its events.

    \b
    Examples:
      streamminer simulate mixed --machine wide --output mixed.smr
      streamminer watch -- streamminer simulate mixed --repeat 100
    """
    is_rtl, output = options.machine.lower() == RTL_MACHINE, options.output
    if options.endpoint and output:
        raise UsageError("give `endpoint` or `output`, not both: `watch --record` mines and records at once")
    if is_rtl and options.rate is not None:
        raise UsageError(f"`rate` does not apply to `machine={RTL_MACHINE}`: record the run, then replay it")
    console = (sys.stderr if output and Path(output).exists() and not Path(output).is_file() else sys.stdout).buffer
    program = {name: getattr(options, name) for name in ("seed", "repeat", "scale", "max_instructions")}
    if os.environ.get(STEERED_VARIABLE) and not (is_rtl or output):
        from simulator_adapters.builtin.simulation import publish_steered

        if options.rate:
            raise UsageError("`rate` does not apply to a sampled run")
        publish_steered(workload, options.machine, options, options, console)
        return 0
    if not is_rtl:
        from simulator_adapters import builtin

        stream = builtin.simulate(workload, options.machine, rate=options.rate, console=console, **program)
    elif output:
        from simulator_adapters import rtl

        stream = rtl.simulate(workload, console=console, **program)
    else:
        return _publish_rtl(options, {"workload": workload, **program})
    if output:
        run(traces.convert, stream, traces.Converting(output=output, form="recording"))
    else:
        traces.replay(stream, **options.keywords(Connection))
    return 0


def _publish_rtl(connection: Connection, program: dict[str, Any]) -> int:
    """The harness publishes through the C header and reports its own failures."""
    from simulator_adapters.builtin.program import load_program
    from simulator_adapters.rtl import Core

    with Core(load_program(**program), connection.endpoint or "", keys=connection.keys) as core:
        core.start()
        if (status := core.process.wait()) < 0:
            raise StreamMinerError(f"VexRiscv's process was ended by signal {-status}")
    return status


@command(traces.Replaying)
@click.argument("trace")
def replay(trace: str, options: traces.Replaying) -> None:
    """Publish a trace as if its simulator were running. It ends once a miner has every event.

    \b
    Example:
      streamminer replay run.smr --rate 1e6 &
      streamminer watch
    """
    traces.replay(trace, **options.keywords())


@command()
def include() -> None:
    """Print the folder that holds streamminer.h, the publisher for C and C++ simulators.

    \b
    Example:
      cc -O2 -I"$(streamminer include)" simulator.c -lzmq -pthread
    """
    click.echo(files("simulator_adapters") / "include")


@command()
@click.argument("folder", type=click.Path(file_okay=False))
def keys(folder: str) -> None:
    """Make the CURVE keys that an endpoint beyond this machine needs.

    \b
    Example:
      streamminer keys ~/keys
      STREAMMINER_KEYS=~/keys STREAMMINER_ENDPOINT='tcp://*:5555' ./simulator
      streamminer watch --keys ~/keys --endpoint tcp://node7:5555

    The simulator's machine needs only FOLDER/publisher.key, and the miner's only FOLDER/miner.key.
    """
    from streamminer.wire.endpoints import make_keys

    for path in make_keys(folder):
        click.echo(path)
