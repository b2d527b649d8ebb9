"""Column batches of events, the table of their type names, and the stream that carries them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from streamminer.errors import StreamMinerError

if TYPE_CHECKING:
    from streamminer.results.sampling import Sampling

MAX_TYPES = 65_535


@dataclass(frozen=True)
class Column:
    """All that the wire, recordings and tables need to know to carry a column of `Batch`.

    Attributes:
        heading: its name in a table.
        dtype: its type in memory. Whole numbers travel in the fewest bytes that hold them.
        strided: it moves in even steps from one run of an instruction to the next, so recordings store those steps.
            This is part of the format: it cannot change once the column is released.
    """

    heading: str
    dtype: np.dtype
    strided: bool = False


COLUMNS = {
    "times": Column("time", np.dtype("<i8")),
    "types": Column("type", np.dtype("<u2")),
    "pcs": Column("pc", np.dtype("<u8")),
    "values": Column("value", np.dtype("<u8"), strided=True),
    "cores": Column("core", np.dtype("<u2")),
    "instructions": Column("instructions", np.dtype("<f8")),
    "sequence_numbers": Column("sequence_number", np.dtype("<u8"), strided=True),
    "sequences": Column("sequence", np.dtype("<u4")),
}
"""A new column is a line here and a field of `Batch`. It is optional, and 0 where unknown."""

Functions = list[tuple[int, int, str]]
"""The start address, size in bytes and name of each function of a program."""


@dataclass(frozen=True, slots=True)
class Batch:
    """Events as columns of one length. Times never decrease, and a cycle may continue in the next batch.

    Columns are contiguous read-only views with the types in `COLUMNS`, so each kernel compiles once.

    Attributes:
        times: the cycle of each event.
        types: indexes into `names`.
        names: the stream's type table so far. Later batches only add to its end.
        pcs: the instruction behind each event; 0 where unknown.
        values: the address of a load, store or miss; the target of a call, return or taken branch;
            the length of a stall in cycles; in a series, how often the event happened in that interval.
        cores: the core of each event.
        instructions: the retired instructions each event accounts for. Without it, each `commit` is one.
        sequence_numbers: ties a cause event to the commit of its own dynamic instruction, which has the same number.
        sequences: the case, device or thread of each event, numbered from 0. Without it, each core is a sequence.
    """

    times: np.ndarray
    types: np.ndarray
    names: tuple[str, ...]
    pcs: np.ndarray | None = None
    values: np.ndarray | None = None
    cores: np.ndarray | None = None
    instructions: np.ndarray | None = None
    sequence_numbers: np.ndarray | None = None
    sequences: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name, column in self.columns().items():
            view = np.ascontiguousarray(column, COLUMNS[name].dtype).view()
            view.flags.writeable = False
            object.__setattr__(self, name, view)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | np.ndarray) -> Batch:
        return Batch(names=self.names, **{name: column[rows] for name, column in self.columns().items()})

    def columns(self) -> dict[str, np.ndarray]:
        """The columns this batch has, by name."""
        return {name: column for name in COLUMNS if (column := getattr(self, name)) is not None}

    def column(self, name: str) -> np.ndarray:
        """A column, or zeros if this batch lacks it."""
        return np.zeros(len(self), COLUMNS[name].dtype) if (own := getattr(self, name)) is None else own

    def between(self, start: int | None, end: int | None) -> Batch:
        """The events from cycle `start` up to, not including, `end`; None leaves that side open."""
        if start is None and end is None:
            return self
        low = 0 if start is None else np.searchsorted(self.times, start)
        return self[low : len(self) if end is None else np.searchsorted(self.times, end - 1, side="right")]

    def has_type(self, *names: str) -> np.ndarray:
        """A mask of the events that have one of these types."""
        return np.array([name in names for name in self.names], bool)[self.types]

    def retired(self) -> np.ndarray:
        """The retired instructions each event accounts for, as floats."""
        return self.has_type("commit").astype(np.float64) if self.instructions is None else self.instructions

    @staticmethod
    def empty(names: tuple[str, ...] = ()) -> Batch:
        return Batch(np.empty(0), np.empty(0), names)

    @staticmethod
    def join(batches: Sequence[Batch]) -> Batch:
        """Consecutive batches of one stream as one. A column that only some have is 0 in the others."""
        if len(batches) <= 1:
            return batches[0] if batches else Batch.empty()
        present = {name for batch in batches for name in batch.columns()}
        columns = {name: np.concatenate([batch.column(name) for batch in batches]) for name in present}
        return Batch(names=max((batch.names for batch in batches), key=len), **columns)


class TypeTable:
    """Gives each type name a small number, in order of first appearance."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._ids: dict[str, int] = {}
        self.names: tuple[str, ...] = ()
        self.ids(names)

    def ids(self, names: Iterable[str]) -> np.ndarray:
        """The number of each name; new names are added."""
        found = [self._ids.setdefault(name, len(self._ids)) for name in names]
        if len(self._ids) > MAX_TYPES:
            raise StreamMinerError(f"more than {MAX_TYPES:,} event types: check which column holds the type")
        if len(self._ids) > len(self.names):
            self.names = tuple(self._ids)
        return np.array(found, COLUMNS["types"].dtype)


@dataclass
class Source:
    """What is known of a run. It travels with the events, over the wire and into recordings.

    A reader may add to it until its stream ends.

    Attributes:
        name: the file, workload or command, for titles and messages.
        run_id: tells one run from another; empty for a plain file.
        machine: the simulated machine, where known.
        origins: the types that were not observed, each "modelled" or "inferred".
        modelled_time: the cycles come from the built-in timing model.
        series: each distinct time ends one interval, and `values` holds counts over that interval.
        functions: the program's functions, where known.
        find_stalls: unless the run has the type `stall`, the miner makes those events from its commits.
        programs: the path of each ELF file that they come from, and how far it was moved when it was loaded.
        operands: the value of each `commit` holds its registers and kind, as `events.operands` lays out.
        machine_settings: the core's widths, sizes and latencies, named as in a machine file: `core.width`.
        time_unit: the seconds that one step of time lasts, where times are dates or clock times; 0 for cycles.
        sequence_column: the heading of the table's column that `Batch.sequences` comes from.
    """

    name: str = ""
    run_id: str = ""
    machine: str = ""
    origins: dict[str, str] = field(default_factory=dict)
    modelled_time: bool = False
    series: bool = False
    functions: Functions = field(default_factory=list)
    programs: list[tuple[str, int]] = field(default_factory=list)
    find_stalls: bool = False
    operands: bool = False
    machine_settings: dict[str, int] = field(default_factory=dict)
    time_unit: float = 0.0
    sequence_column: str = ""


State = Literal["waiting", "running", "disconnected", "finished"]


@dataclass
class Status:
    """How a stream is doing. Its producer keeps it current; any thread may read it.

    Attributes:
        state: "waiting" before a live source starts and while it is silent.
        progress: the share of a file read so far; None where the end is unknown.
        lag_events: published, but not yet received.
        lost_events: known to be missing.
        complete: False once part of the run is known to be missing; a note says why.
        notes: lines the user must see with the results.
        sampling: the estimate of a run whose events are rebuilt from samples.
    """

    state: State = "running"
    progress: float | None = None
    lag_events: int = 0
    lost_events: int = 0
    complete: bool = True
    notes: list[str] = field(default_factory=list)
    sampling: Sampling | None = None

    def cut_short(self, reason: str) -> None:
        self.complete = False
        if reason not in self.notes:
            self.notes.append(reason)


@dataclass
class Stream:
    """Batches in time order, to be iterated once.

    A live stream yields an empty batch a few times a second while idle, so its consumer can stop.
    A stream that fails yields everything sound first, then raises `StreamMinerError`.
    """

    batches: Iterable[Batch]
    source: Source = field(default_factory=Source)
    status: Status = field(default_factory=Status)

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.batches)


def then_flush(batches: Iterable[Batch], flush: Callable[[], Batch]) -> Iterator[Batch]:
    """`batches`, and then the events that their maker still holds, even if it fails part of the way."""
    try:
        yield from batches
    except StreamMinerError:
        yield flush()
        raise
    yield flush()


def reuse_large_blocks() -> None:
    """Stop the C library from handing each batch's arrays back to the system, only to fault them in again.

    glibc keeps freed blocks up to the size of the largest it has seen freed (mallopt(3), M_MMAP_THRESHOLD).
    Without this, page faults take two thirds of the time that decoding a batch does.
    """
    np.empty(1 << 24, np.uint8)
