"""Turns the columns of any table, data frame or set of arrays into events in time order."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import MAX_TYPES, Batch, TypeTable, then_flush
from streamminer.events.ordering import Reorderer, sort_all
from streamminer.tables import cells
from streamminer.tables.cells import NEVER
from streamminer.tables.columns import BATCH_COLUMNS, Choices, find_columns

MAX_NAME_LENGTH = 1024
SAMPLE_ROWS = 200
_ADDRESSES = ("pc", "value")
_TOTALS = frozenset(("Total", "TOTAL", "Totals", "Grand Total", "Sum"))
_SAVED_BY_NUMPY = re.compile(r"-?\d\.\d{18}e\+\d\d")  # `savetxt` writes even integers so


def batches_from_frame(
    frame: Any,
    table: TypeTable | None = None,
    *,
    sort_by_time: bool = False,
    clock_period: float | None = None,
    first_row: int = 0,
    **columns: str | int | None,
) -> Iterator[Batch]:
    """The events of a polars or pandas frame, a dict of arrays or lists, or a structured array.

    Args:
        table: numbers the types; share one among the frames of a stream.
        sort_by_time: sort the rows instead of refusing those out of order.
        clock_period: the length of a cycle in the time column's unit, which is the second for dates.
        first_row: the time of the first row when `time="position"`.
        columns: `time`, `type`, `pc`, `value`, `core`, `end` or `duration`, where the usual names do not do.
            With one of the last two, each row becomes the events `TYPE_start` and `TYPE_end`.
    """

    def refuse(row: int, role: str, cause: str) -> None:
        raise StreamMinerError(f"row {row}: {cause}")

    keys = frame if isinstance(frame, Mapping) else getattr(frame, "columns", None)
    if keys is None and not (keys := isinstance(frame, np.ndarray) and frame.dtype.names):
        raise StreamMinerError(
            f"cannot read events from a {type(frame).__name__}: give a data frame or a dict of columns"
        )
    keys, choices = list(keys), Choices(columns, clock_period, sort_by_time)
    by_role = {role: frame[keys[index]] for role, index in find_columns(list(map(str, keys)), choices).items()}
    return TableEvents(choices, table or TypeTable(), first_row).of([Rows(by_role, refuse)])


@dataclass
class Rows:
    """Consecutive rows of a table, not yet checked.

    Attributes:
        columns: for each role, a series, an array or a list. Without "time", the time is the row's position.
        refuse: given a row, the role at fault and the cause, raises the error that names the place.
            If it returns instead, the table ends quietly before that row.
        faults: the row, role and cause of each fault found so far.
    """

    columns: Mapping[str, Any]
    refuse: Callable[[int, str, str], None]
    faults: list[tuple[int, str, str]] = field(default_factory=list)

    def fault(self, bad: np.ndarray, role: str, cause: Callable[[int], str]) -> None:
        """Record the first row of the mask `bad`, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            self.faults.append((row, role, cause(row)))


class TableEvents:
    """The events of one table, which comes in parts. The rows before the first fault are given before it is raised.

    Attributes:
        types: the cells of the type column so far.
        unreadable: the address columns that nobody picked, and in which some cells count as unknown.
    """

    def __init__(self, choices: Choices, table: TypeTable, first_row: int = 0) -> None:
        self._choices, self._table = choices, table
        self._first_row = self._position = first_row
        self._latest, self._time_sum = -NEVER, 0.0
        self._hexadecimal: set[str] = set()
        self._ignored: set[str] = set()
        self._total_codes: list[int] = []
        self._ids: dict[str, np.ndarray] = {}
        self._ends = Reorderer()
        self.types = cells.TypeCodes()
        self.unreadable: set[str] = set()

    def of(self, parts: Iterable[Rows]) -> Iterator[Batch]:
        batches = self._batches(parts)
        if self._choices.sort_by_time:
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
            columns = {"type": codes}
            for role, column in rows.columns.items():
                if role != "type" and (values := self._numbers(rows, role, cells.as_column(column))) is not None:
                    if len(values) != len(codes):
                        raise StreamMinerError(f"{len(codes)} types, but the {role} column has {len(values)} rows")
                    columns[role] = values
            if "time" not in columns:
                columns["time"] = np.arange(self._position, self._position + len(codes))
            self._check_names(rows, codes, known)
            self._check_times(rows, columns)
            self._position += len(codes)
            fault = min(rows.faults, key=lambda fault: fault[0], default=None)
            if fault:
                columns = {role: column[: fault[0]] for role, column in columns.items()}
            if len(columns["time"]):
                self._latest = int(columns["time"][-1])
            yield self._events(columns, known, np.unique(columns["type"]) if fault else None)
            if fault:
                rows.refuse(*fault)
                return

    def _numbers(self, rows: Rows, role: str, column: Any) -> np.ndarray | None:
        """None for a column that has a usual name but holds something else. The first rows settle that."""
        if role in self._ignored:
            return None
        is_first, choices = self._position == self._first_row, self._choices
        is_text = role in _ADDRESSES and cells.is_polars(column) and not column.dtype.is_integer()
        if is_first and is_text and column.head(SAMPLE_ROWS).str.contains(r"^\s*\d*[a-fA-F][\da-fA-F]*\s*$").any():
            self._hexadecimal.add(role)
        values, bad = cells.numbers(role, column, choices.clock_period, role in self._hexadecimal)
        if not bad.any():
            return values
        if is_text and role == "pc" and role not in self._hexadecimal:  # a tight loop's addresses may show no letter
            is_late = bad & column.str.contains(r"^\s*[\da-fA-F]{4,16}\s*$").fill_null(False).to_numpy()
            if is_first and is_late.any():
                self._hexadecimal.add(role)
                return self._numbers(rows, role, column)
            cause = (
                f"but those above were read as decimal: write 0x before each, or give {choices.option(role, 'none')}"
            )
            rows.fault(is_late, role, lambda row: f"the pc {column[row]!r} is hexadecimal, {cause}")
        if role != "time" and not choices.has(role) and is_first and bad[:SAMPLE_ROWS].mean() > 0.5:
            self._ignored.add(role)
            return None
        if role in _ADDRESSES and not choices.has(role):
            self.unreadable.add(role)
        else:
            rows.fault(bad, role, lambda row: cells.complaint(role, cells.text_of(column[row]), choices))
        return values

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
        if (
            not self._choices.sort_by_time
            and len(times)
            and (times[0] < self._latest or (times[1:] < times[:-1]).any())
        ):
            before, advice = np.append(self._latest, times[:-1]), "sort the rows, or give `sort_by_time`"
            rows.fault(
                times < before, "time", lambda row: f"time goes back from {before[row]} to {times[row]}: {advice}"
            )
        role = "duration" if "duration" in columns else "end"
        if (lengths := columns.pop("duration", None)) is not None:
            columns["end"] = np.where(lengths == NEVER, NEVER, times + lengths)
        if (ends := columns.get("end")) is not None:
            rows.fault(
                ends < times, role, lambda row: f"it ends at {ends[row]}, before it starts: mend or remove the row"
            )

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
