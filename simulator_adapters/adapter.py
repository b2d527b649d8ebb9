"""What an adapter is, and the settings a user can give it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from streamminer.option_kinds import INPUT, INPUTS, SWITCH, Kind, Options, choice, number, option, several, text
from streamminer.options import COMMON, READING, TABLES

if TYPE_CHECKING:
    from simulator_adapters.io.trace import Trace
    from streamminer.events import Batch

ReadFunction = Callable[["Trace"], Iterable["Batch"]]


@dataclass(frozen=True)
class Adapter:
    """A trace format. Other packages register theirs as entry points of the group `streamminer.adapters`.

    Attributes:
        name: what `--format` calls it.
        reader: the function that reads it, or its "module:function", imported only when needed. It gives
            batches in time order, and one for every block it takes from the trace, even if that batch is empty.
        recognises: whether the first bytes of a trace, decompressed, are in this format.
        series: the events are counts over intervals; see `Source.series`.
    """

    name: str
    reader: ReadFunction | str
    recognises: Callable[[bytes], object] = lambda head: False
    series: bool = False

    def read(self, trace: Trace) -> Iterable[Batch]:
        trace.source.series = self.series
        return (resolve_name(self.reader) if isinstance(self.reader, str) else self.reader)(trace)


def _column(help: str) -> str | None:
    return option(None, text("COLUMN"), TABLES, help)


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Options):
    """How to read a trace. An adapter ignores the options that do not concern it.

    Attributes:
        columns: the optional `Batch` columns that will be used, so that a reader may skip the rest; None for all.
    """

    elf: Sequence[str | Path] | str | Path = option(
        (), INPUTS, COMMON, "The traced program, for its functions and lines; again for each shared library."
    )
    format: str | None = option(None, text("NAME"), READING, "The format, if not recognised; a wrong name lists all.")
    follow: bool = option(False, SWITCH, READING, "Keep reading as the file grows, until Ctrl-C.")
    clock_period: float | None = option(
        None, number(most=2**62, above=True), READING, "One cycle in the trace's own time unit, such as gem5 ticks."
    )
    machine: str | None = option(None, INPUT, READING, "The machine that times a trace without time: a name or file.")
    signals: Sequence[str] = option(
        (),
        several(Kind("NAME=SIGNAL", str), commas=False),
        READING,
        "VCD: clock=SIGNAL, pc=SIGNAL, and TYPE=CONDITION for each event type; or a file of such lines.",
        "--signal",
    )
    labels: Sequence[str] = option(
        (), several(text("TYPE=REGEX"), commas=False), READING, "Kanata: labels that mark an event.", "--label"
    )
    pc_file: str | Path | None = option(None, INPUT, READING, "Block addresses, if not beside the basic-block vectors.")
    time_column: str | None = _column(
        "The time: a column's name or number from 1, several such as Date,Time, or 'position' for the row number."
    )
    type_column: str | None = _column("The event type.")
    pc_column: str | None = _column("The program counter, or 'none'.")
    value_column: str | None = _column("The address or latency, or 'none'.")
    core_column: str | None = _column("The core, or 'none'.")
    sequence_column: str | None = _column("The case, device or thread, or 'none'. No episode spans two of them.")
    end_column: str | None = _column("An end time: each row becomes TYPE_start and TYPE_end.")
    duration_column: str | None = _column("The same, from a duration.")
    time_format: str | None = option(
        None, text("FORMAT"), TABLES, "How dates are spelled, such as '%d/%m/%Y %H:%M'; or s, ms, us or ns for numbers."
    )
    thousands: str | None = option(None, choice(",", "."), TABLES, "The mark between thousands.")
    hexadecimal: Sequence[str] = option(
        (), several(choice("pc", "value")), TABLES, "The columns that are in base 16 even without 0x."
    )
    sheet: str | None = option(None, text("NAME"), TABLES, "The sheet of a workbook, if not the first.")
    sort_by_time: bool = option(False, SWITCH, TABLES, "Sort the rows instead of refusing those out of order.")
    columns: Collection[str] | None = option(None)
