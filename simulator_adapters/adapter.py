"""What an adapter is, and the settings a user can give it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from simulator_adapters.trace import Trace
    from streamminer.events import Batch

Reader = Callable[["Trace"], Iterable["Batch"]]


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
    reader: Reader | str
    recognises: Callable[[bytes], object] = lambda head: False
    series: bool = False

    def read(self, trace: Trace) -> Iterable[Batch]:
        trace.source.series = self.series
        return (resolve_name(self.reader) if isinstance(self.reader, str) else self.reader)(trace)


@dataclass(frozen=True)
class ReadOptions:
    """How to read a trace. An adapter ignores the settings that do not concern it.

    Attributes:
        format: an adapter's name; None to recognise the format.
        follow: at the end of the file, wait for more.
        time_column ... duration_column: a table's columns; see `streamminer.frames.find_columns`.
        sort_by_time: sort a table's rows instead of refusing those out of order.
        clock_period: the length of a cycle, in the trace's own unit of time.
        elf: the traced program, for its function names.
        machine: the machine that times a trace without time: a shipped name or a TOML file.
        signals: the signal map of a VCD file, as "NAME=SIGNAL" entries.
        labels: event types for Kanata labels, as "TYPE=REGEX" entries.
        pc_file: the block addresses of basic-block vectors.
        columns: the optional `Batch` columns that will be used, so that a reader may skip the rest; None for all.
    """

    format: str | None = None
    follow: bool = False
    time_column: str | None = None
    type_column: str | None = None
    pc_column: str | None = None
    value_column: str | None = None
    core_column: str | None = None
    end_column: str | None = None
    duration_column: str | None = None
    sort_by_time: bool = False
    clock_period: float | None = None
    elf: str | Path | None = None
    machine: str | None = None
    signals: Sequence[str] = ()
    labels: Sequence[str] = ()
    pc_file: str | Path | None = None
    columns: Collection[str] | None = None
