"""The options of every command that reads a trace."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from simulator_adapters import open_trace
from simulator_adapters.formats import BUILT_IN
from streamminer.cli.groups import option_group

if TYPE_CHECKING:
    from streamminer.events import Stream


@dataclass(frozen=True)
class Reading:
    """`options` are keyword arguments of `open_trace`. It can be pickled, so workers can open traces too."""

    options: dict[str, Any]

    def open(self, path: str | Path, **changes: Any) -> Stream:
        return open_trace(path, **self.options | changes)


def _reading(
    format: str | None,
    follow: bool,
    time_column: str | None,
    type_column: str | None,
    pc_column: str | None,
    value_column: str | None,
    core_column: str | None,
    end_column: str | None,
    duration_column: str | None,
    sort_by_time: bool,
    clock_period: float | None,
    elf: str | None,
    machine: str | None,
    signals: Sequence[str],
    labels: Sequence[str],
    pc_file: str | None,
) -> Reading:
    return Reading(dict(locals()))


def _column(role: str, text: str) -> Any:
    return click.option(f"--{role}-column", metavar="COLUMN", help=text)


trace_options = option_group(
    "reading",
    _reading,
    click.option(
        "--format",
        metavar="NAME",
        help=f"The trace's format, if it is not recognised: {', '.join(adapter.name for adapter in BUILT_IN)}.",
    ),
    click.option("--follow", is_flag=True, help="Keep reading as the file grows, until Ctrl-C."),
    _column("time", "A table's time: a column name, a number from 1, or 'position' for the row number."),
    _column("type", "A table's event type."),
    _column("pc", "A table's program counter, or 'none'."),
    _column("value", "A table's address or latency, or 'none'."),
    _column("core", "A table's core, or 'none'."),
    _column("end", "A table's end time: each row becomes TYPE_start and TYPE_end."),
    _column("duration", "The same, from a duration."),
    click.option("--sort-by-time", is_flag=True, help="Sort a table's rows instead of refusing those out of order."),
    click.option("--clock-period", type=float, help="One cycle in the trace's own time unit, such as gem5 ticks."),
    click.option("--elf", metavar="FILE", help="The traced program, to name its functions."),
    click.option("--machine", metavar="NAME|FILE", help="The machine that times a trace without time."),
    click.option(
        "--signal",
        "signals",
        metavar="NAME=SIGNAL",
        multiple=True,
        help="VCD: clock=SIGNAL, pc=SIGNAL, and TYPE=CONDITION for each event type; or a file of such lines.",
    ),
    click.option("--label", "labels", metavar="TYPE=REGEX", multiple=True, help="Kanata: labels that mark an event."),
    click.option("--pc-file", metavar="FILE", help="Block addresses, if not beside the basic-block vectors."),
)
