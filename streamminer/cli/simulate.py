"""`streamminer simulate`: runs a simulator that ships here, and publishes or records its events."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from simulator_adapters.builtin.catalogue import MACHINES, WORKLOADS
from streamminer.cli.link import endpoint_option, keys_option
from streamminer.cli.stopping import stopping
from streamminer.errors import StreamMinerError, UsageError

if TYPE_CHECKING:
    from streamminer.events import Batch, Stream

RTL_MACHINE = "vexriscv"
WORKLOAD_LIST = "\b\nWorkloads:\n" + "\n".join(f"  {name:10} {about.description}" for name, about in WORKLOADS.items())


@click.command(epilog=WORKLOAD_LIST)
@click.argument("workload")
@click.option(
    "--machine", default="narrow", show_default=True, help=f"{', '.join(MACHINES)}, {RTL_MACHINE} or a TOML file."
)
@click.option("--seed", default=1, show_default=True, help="Chooses the workload's input.")
@click.option("--repeat", type=int, help="Rounds to run.  [default: enough for a few million instructions]")
@click.option("--scale", default=1, show_default=True, help="Multiplies the work in each round.")
@click.option("--max-instructions", type=int, help="End the run after this many instructions.")
@click.option("--rate", type=float, help="Run at most this many instructions per second (built-in machines).")
@endpoint_option
@keys_option
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write a recording instead of publishing."
)
def command(
    machine: str, rate: float | None, endpoint: str | None, keys: str | None, output: Path | None, **program: Any
) -> int:
    """Run a shipped workload, or a bare RV32IM ELF file, and publish or record its events.

    \b
    Examples:
      streamminer simulate mixed --machine wide --output mixed.smr
      streamminer watch -- streamminer simulate mixed --repeat 100
    """
    is_rtl = machine.lower() == RTL_MACHINE
    if endpoint and output:
        raise UsageError("give --endpoint or --output, not both: `watch --record` mines and records at once")
    if is_rtl and rate is not None:
        raise UsageError(f"--rate does not apply to --machine {RTL_MACHINE}: record the run, then replay it")
    console = (sys.stderr if output and output.exists() and not output.is_file() else sys.stdout).buffer
    if not is_rtl:
        from simulator_adapters import builtin

        stream = builtin.simulate(machine=machine, rate=rate, console=console, **program)
    elif output:
        from simulator_adapters import rtl

        stream = rtl.simulate(console=console, **program)
    else:
        return _publish_rtl(endpoint, keys, program)
    if output:
        _record(stream, output)
    else:
        from streamminer.wire.publisher import publish

        publish(stream, endpoint, keys=keys)
    return 0


def _publish_rtl(endpoint: str | None, keys: str | None, program: dict[str, Any]) -> int:
    """The harness publishes through the C header and reports its own failures."""
    from simulator_adapters.builtin.program import load_program
    from simulator_adapters.rtl import Core

    with Core(load_program(**program), endpoint or "", keys=keys) as core:
        core.start()
        if (status := core.process.wait()) < 0:
            raise StreamMinerError(f"VexRiscv's process was ended by signal {-status}")
    return status


def _record(stream: Stream, output: Path) -> None:
    """Keep what ran, marked as incomplete, even when the program faults or the user presses Ctrl-C."""
    from replay_tools.recording import write_recording
    from streamminer.cli.present import with_progress

    faults: list[StreamMinerError] = []

    def until_fault() -> Iterator[Batch]:
        try:
            yield from stream
        except StreamMinerError as error:
            faults.append(error)
            stream.status.complete = False
            stream.status.notes.append(str(error))

    with stopping() as stoppable:
        events = write_recording(with_progress(stoppable(replace(stream, batches=until_fault()))), output)
        if faults:
            raise StreamMinerError(f"{faults[0]}; {output} holds the {events:,} events before that")
        click.echo(f"streamminer: wrote {events:,} events to {output}", err=True)
