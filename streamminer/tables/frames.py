"""Turns the columns of any table, data frame or set of arrays into events in time order."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import MAX_TYPES, Batch, Source, TypeTable, then_flush
from streamminer.events.ordering import Reorderer, sort_all
from streamminer.tables.cells import NEVER
from streamminer.tables.codes import Numbering, TypeCodes, sequence_keys
from streamminer.tables.columns import BATCH_COLUMNS, Choices, find_columns
from streamminer.tables.rows import NumberReader, Rows

MAX_NAME_LENGTH = 1024
_TOTALS = frozenset(("Total", "TOTAL", "Totals", "Grand Total", "Sum"))
_SAVED_BY_NUMPY = re.compile(r"-?\d\.\d{18}e\+\d\d")  # `savetxt` writes even integers so


def batches_from_frame(
    frame: Any,
    table: TypeTable | None = None,
    *,
    source: Source | None = None,
    sequences: Numbering | None = None,
    sort_by_time: bool = False,
    clock_period: float | None = None,
    time_format: str | None = None,
    first_row: int = 0,
    **columns: str | int | None,
) -> Iterator[Batch]:
    """The events of a polars or pandas frame, a dict of arrays or lists, or a structured array.

    Args:
        table, source, sequences: the frames of one stream share these, which number its types, learn its unit of time
            and its sequences' column, and number its sequences.
        sort_by_time, clock_period, time_format: as in `Choices`.
        first_row: the time of the first row when `time="position"`.
        columns: `time`, `type`, `pc`, `value`, `core`, `sequence`, `end` or `duration`, where the usual names do not
            do. With one of the last two, each row becomes the events `TYPE_start` and `TYPE_end`.
    """

    def refuse(row: int, role: str, cause: str) -> None:
        raise StreamMinerError(f"row {row}: {cause}")

    keys = frame if isinstance(frame, Mapping) else getattr(frame, "columns", None)
    if keys is None and not (keys := isinstance(frame, np.ndarray) and frame.dtype.names):
        raise StreamMinerError(
            f"cannot read events from a {type(frame).__name__}: give a data frame or a dict of columns"
        )
    keys, choices = list(keys), Choices(columns, clock_period, sort_by_time, time_format)
    found = {role: keys[index] for role, index in find_columns(list(map(str, keys)), choices).items()}
    rows = Rows({role: frame[key] for role, key in found.items()}, {role: str(found[role]) for role in found}, refuse)
    return TableEvents(choices, table or TypeTable(), source or Source(), sequences, first_row).of([rows])


class TableEvents:
    """The events of one table, which comes in parts. The rows before the first fault are given before it is raised.

    Rows are sorted unasked where their order says nothing of a mistake: those of several sequences, and dated ones.

    Attributes:
        types: the cells of the type column so far.
        numbers: reads the other columns.
    """

    def __init__(
        self, choices: Choices, table: TypeTable, source: Source, sequences: Numbering | None = None, first_row: int = 0
    ) -> None:
        self._choices, self._table, self._source, self._sequences = choices, table, source, sequences
        self._first_row = self._position = first_row
        self._latest, self._time_sum = -NEVER, 0.0
        self._sorts = choices.sort_by_time
        self._total_codes: list[int] = []
        self._ids: dict[str, np.ndarray] = {}
        self._ends = Reorderer()
        self.types, self.numbers = TypeCodes(), NumberReader(choices, source)

    def of(self, parts: Iterable[Rows]) -> Iterator[Batch]:
        batches = self._batches(parts)
        for batch in batches:
            if self._position > self._first_row:  # the first rows have settled how all are read
                yield from map(self.numbers.in_steps, self._ordered(chain([batch], batches)))
            else:
                yield batch

    def _ordered(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        if self._sorts:
            return sort_all(batches)
        if self._choices.has("end") or self._choices.has("duration"):
            return then_flush(map(self._in_order, batches), self._ends.release)
        return batches

    def _in_order(self, batch: Batch) -> Batch:
        """Holds each end event back until the rows have reached its time."""
        self._ends.add(batch)
        return self._ends.release(self._latest)

    def _batches(self, parts: Iterable[Rows]) -> Iterator[Batch]:
        for rows in parts:
            known = len(self.types.texts)
            codes = self.types(rows.columns["type"])
            for role, column in rows.columns.items():
                if len(column) != len(codes):
                    raise StreamMinerError(f"{len(codes)} types, but the {role} column has {len(column)} rows")
            if not len(codes):
                yield Batch.empty(self._table.names)
                continue
            columns = {"type": codes, **self.numbers.read(rows)}
            if "time" not in columns:
                columns["time"] = np.arange(self._position, self._position + len(codes))
            if "sequence" in rows.columns:
                columns["sequence"] = self._numbered_sequences(rows)
            if self._position == self._first_row and not self._choices.is_live:
                self._sorts |= "sequence" in columns or self.numbers.has_whole_dates
            self._check_names(rows, codes, known)
            self._check_times(rows, columns)
            self._position += len(codes)
            self.numbers.fit_step(rows, columns, is_held=self._sorts)
            fault = min(rows.faults, key=lambda fault: fault[0], default=None)
            if fault:
                columns = {role: column[: fault[0]] for role, column in columns.items()}
            if len(columns["time"]):
                self._latest = int(columns["time"][-1])
            yield self._events(columns, known, np.unique(columns["type"]) if fault else None)
            if fault:
                rows.refuse(*fault)
                return

    def _numbered_sequences(self, rows: Rows) -> np.ndarray:
        keys, is_missing = sequence_keys(rows.columns["sequence"])
        cause = f"the sequence is missing: fill it in, or give {self._choices.option('sequence', 'none')}"
        rows.fault(is_missing, "sequence", lambda row: cause)
        self._source.sequence_column = rows.headings["sequence"]
        self._sequences = self._sequences or Numbering()
        return self._sequences(keys)

    def _check_names(self, rows: Rows, codes: np.ndarray, known: int) -> None:
        advice = f"pick the type's column with {self._choices.option('type')}"
        if len(self.types.texts) > MAX_TYPES:
            rows.fault(codes >= MAX_TYPES, "type", lambda row: f"more than {MAX_TYPES:,} event types: {advice}")
        new = dict(enumerate(map(str.strip, self.types.texts[known:]), known))
        if missing := [code for code, name in new.items() if not name]:
            rows.fault(np.isin(codes, missing), "type", lambda row: "the type is missing: fill it in or remove the row")
        if long := [code for code, name in new.items() if len(name) > MAX_NAME_LENGTH]:
            cause = f"a type name longer than {MAX_NAME_LENGTH:,} characters: {advice}"
            rows.fault(np.isin(codes, long), "type", lambda row: cause)
        self._total_codes += [code for code, name in new.items() if name in _TOTALS]

    def _check_times(self, rows: Rows, columns: dict[str, np.ndarray]) -> None:
        times = columns["time"]
        if self._total_codes:  # a spreadsheet's row of totals is in time order, so it would pass for an event
            is_sum = np.isclose(self._time_sum + np.cumsum(times, dtype=float) - times, times, rtol=1e-12)
            is_sum &= np.arange(len(times)) + self._position - self._first_row > 1
            rows.fault(
                np.isin(columns["type"], self._total_codes) & is_sum, "", lambda row: "a row of totals: remove it"
            )
        self._time_sum += float(times.sum())
        if not self._sorts and (times[0] < self._latest or (times[1:] < times[:-1]).any()):
            before = np.append(self._latest, times[:-1])
            rows.fault(times < before, "time", lambda row: self._going_back(rows, before[row], times[row]))
        role = "duration" if "duration" in columns else "end"
        if (lengths := columns.pop("duration", None)) is not None:
            columns["end"] = np.where(lengths == NEVER, NEVER, times + lengths)
        if (ends := columns.get("end")) is not None:
            rows.fault(ends < times, role, lambda row: "it ends before it starts: mend or remove the row")

    def _going_back(self, rows: Rows, before: int, after: int) -> str:
        dates, advice = self.numbers.dates, "sort the rows, or give `sort_by_time`"
        if dates:
            return f"time goes back: {advice}" + f"; but if {dates.lacks} ends here, add the dates" * bool(dates.lacks)
        if rows.headings["time"].isdecimal() and not self._choices.has("time"):
            advice = f"pick the time's column with {self._choices.option('time')}; if it is this one, {advice}"
        return f"time goes back from {before} to {after}: {advice}"

    def _events(self, columns: dict[str, np.ndarray], known: int, only: np.ndarray | None) -> Batch:
        """Types from the code `known` on are new. After a fault, `only` has those that the sound rows use."""
        count = len(self.types.texts)
        new = list(range(known, count)) if only is None else only[only >= known].tolist()

        def typed(suffix: str) -> np.ndarray:
            if count > known or suffix not in self._ids:
                self._ids[suffix] = np.resize(self._ids.get(suffix, np.zeros(1, np.uint16)), count)
                self._ids[suffix][new] = self._table.ids([_type_name(self.types.texts[code]) + suffix for code in new])
            return self._ids[suffix].take(columns["type"])

        named = {BATCH_COLUMNS[role]: column for role, column in columns.items() if role not in ("type", "end")}
        if "end" not in columns:
            return Batch(types=typed(""), names=self._table.names, **named)
        starts = Batch(types=typed("_start"), names=self._table.names, **named)
        ends = replace(starts, times=columns["end"], types=typed("_end"), names=self._table.names, instructions=None)
        return Batch.join([starts, ends[ends.times != NEVER]])


def _type_name(cell: str) -> str:
    name = unicodedata.normalize("NFC", cell.strip())
    return f"{float(name):.17g}" if _SAVED_BY_NUMPY.fullmatch(name) else name
