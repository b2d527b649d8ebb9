"""Turns parsed rows into batches in time order."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import MAX_TYPES, Batch, TypeTable
from streamminer.events.ordering import Reorderer, sort_all

MAX_NAME_LENGTH = 1024
NEVER = np.iinfo(np.int64).max
"""The end of something that is still going on."""
_FEW_NAMES = 64
_TOTALS = frozenset(("Total", "TOTAL", "Totals", "Grand Total", "Sum"))
_SAVED_BY_NUMPY = re.compile(r"-?\d\.\d{18}e\+\d\d")  # `savetxt` writes even integers so
_BATCH_COLUMNS = {"pc": "pcs", "value": "values", "core": "cores", "instructions": "instructions"}


@dataclass
class Rows:
    """Consecutive rows of a table, not yet checked.

    Attributes:
        columns: an array for each role. "type" holds indexes into `names`; "time" may be left out.
        names: the types of these rows, and perhaps of earlier ones.
        refuse: given a row, the role at fault and the cause, raises the error that names the place.
            If it returns instead, the table ends quietly before that row.
        faults: (row, role, cause) of cells that could not be read.
    """

    columns: dict[str, np.ndarray]
    names: Sequence[str]
    refuse: Callable[[int, str, str], None]
    faults: list[tuple[int, str, str]] = field(default_factory=list)

    def fault(self, bad: np.ndarray, role: str, cause: Callable[[int], str]) -> None:
        """Record the first row of the mask `bad`, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            self.faults.append((row, role, cause(row)))


def events_of(
    parts: Iterable[Rows], table: TypeTable, sort_by_time: bool = False, first_row: int = 0
) -> Iterator[Batch]:
    """The events of a table. Without a time column, the time is the row's position, from `first_row`."""
    batches = _checked(parts, table, sort_by_time, first_row)
    return sort_all(batch for batch, _ in batches) if sort_by_time else _merged(batches)


def _merged(batches: Iterable[tuple[Batch, int | None]]) -> Iterator[Batch]:
    """Holds each end event back until the rows have reached its time."""
    waiting = Reorderer()
    try:
        for batch, reached in batches:
            if reached is None:
                yield batch
            else:
                waiting.add(batch)
                yield waiting.release(reached)
    except StreamMinerError:
        yield waiting.release()
        raise
    if len(waiting):
        yield waiting.release()


def _checked(
    parts: Iterable[Rows], table: TypeTable, unordered: bool, position: int
) -> Iterator[tuple[Batch, int | None]]:
    """Each part's sound rows as events and, if they include end events, the time that the rows have reached."""
    latest, time_sum = -NEVER, 0.0
    for rows in parts:
        count = len(rows.columns["type"])
        if "time" not in rows.columns:
            rows.columns["time"] = np.arange(position, position + count)
        position += count
        time_sum = _check_totals(rows, time_sum)
        _check_times(rows, None if unordered else latest)
        _check_names(rows)
        fault = min(rows.faults, key=lambda fault: fault[0], default=None)
        columns = {role: column[: fault[0] if fault else count] for role, column in rows.columns.items()}
        if len(columns["time"]):
            latest = int(columns["time"][-1])
        yield _events(columns, rows.names, table, is_whole=not fault), latest if "end" in columns else None
        if fault:
            rows.refuse(*fault)
            return


def _check_totals(rows: Rows, earlier_sum: float) -> float:
    """A spreadsheet's totals row is in time order, so it would pass for an event. Gives the sum of the times so far."""
    times = rows.columns["time"]
    if codes := [code for code, name in enumerate(rows.names) if name in _TOTALS]:
        is_sum = np.isclose(earlier_sum + np.cumsum(times, dtype=float) - times, times, rtol=1e-12)
        is_sum &= np.arange(len(times)) + (2 if earlier_sum else 0) > 1
        rows.fault(np.isin(rows.columns["type"], codes) & is_sum, "", lambda row: "a row of totals: remove it")
    return earlier_sum + float(times.sum())


def _check_times(rows: Rows, latest: int | None) -> None:
    times = rows.columns["time"]
    if latest is not None and len(times) and (times[0] < latest or (times[1:] < times[:-1]).any()):
        before = np.concatenate([[latest], times[:-1]])
        advice = "sort the rows, or give --sort-by-time"
        rows.fault(times < before, "time", lambda row: f"time goes back from {before[row]} to {times[row]}: {advice}")
    role = "duration" if "duration" in rows.columns else "end"
    if (lengths := rows.columns.pop("duration", None)) is not None:
        rows.columns["end"] = np.where(lengths == NEVER, NEVER, times + lengths)
    if (ends := rows.columns.get("end")) is not None:
        rows.fault(ends < times, role, lambda row: f"it ends at {ends[row]}, before it starts: mend or remove the row")


def _check_names(rows: Rows) -> None:
    types, advice = rows.columns["type"], "pick the type's column with --type-column"
    if len(rows.names) > MAX_TYPES:
        rows.fault(types >= MAX_TYPES, "type", lambda row: f"more than {MAX_TYPES:,} event types: {advice}")
    lengths = np.fromiter(map(len, map(str.strip, rows.names)), np.int64, len(rows.names))
    if not lengths.all():
        rows.fault(lengths[types] == 0, "type", lambda row: "the type is missing: fill it in or remove the row")
    if lengths.max(initial=0) > MAX_NAME_LENGTH:
        cause = f"a type name longer than {MAX_NAME_LENGTH:,} characters: {advice}"
        rows.fault(lengths[types] > MAX_NAME_LENGTH, "type", lambda row: cause)


def _type_name(cell: str) -> str:
    name = unicodedata.normalize("NFC", cell.strip())
    return f"{float(name):.17g}" if _SAVED_BY_NUMPY.fullmatch(name) else name


def _events(columns: dict[str, np.ndarray], names: Sequence[str], table: TypeTable, is_whole: bool) -> Batch:
    codes = columns["type"]
    takes_all = is_whole and len(names) <= _FEW_NAMES  # quicker than finding out which of them these rows use
    used = list(range(len(names))) if takes_all else np.flatnonzero(np.bincount(codes)).tolist()

    def typed(suffix: str) -> np.ndarray:
        ids = np.zeros(len(names), np.uint16)
        ids[used] = table.ids([_type_name(names[code]) + suffix for code in used])
        return ids.take(codes)

    extras = {name: columns[role] for role, name in _BATCH_COLUMNS.items() if role in columns}
    if "end" not in columns:
        return Batch(columns["time"], typed(""), table.names, **extras)
    starts = Batch(columns["time"], typed("_start"), table.names, **extras)
    ends = replace(starts, times=columns["end"], types=typed("_end"), names=table.names, instructions=None)
    return Batch.join([starts, ends[ends.times != NEVER]])
