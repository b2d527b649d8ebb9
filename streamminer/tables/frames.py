"""Events from data frames and arrays."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Batch, TypeTable
from streamminer.tables import cells
from streamminer.tables.columns import Choices, find_columns
from streamminer.tables.rows import NEVER, Rows, events_of

_SAMPLE_ROWS = 200
_DENSE_RANGE = 1 << 16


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

    rows = FrameParser(frame, columns, clock_period).rows(frame, refuse)
    return events_of([rows], table or TypeTable(), sort_by_time, first_row)


class FrameParser:
    """Reads frames that have the columns of a first one.

    Attributes:
        keys: the column for each role.
    """

    def __init__(self, first: Any, choices: Choices, clock_period: float | None) -> None:
        keys = _keys(first)
        found = find_columns([str(key) for key in keys], choices)
        self.keys = {role: keys[index] for role, index in found.items()}
        self._period = clock_period
        self._hexadecimal = set()
        for role in self.keys.keys() & {"pc", "value", "core", "instructions"}:
            column = first[self.keys[role]]
            sample = _array(column.head(_SAMPLE_ROWS) if hasattr(column, "head") else column[:_SAMPLE_ROWS])
            if role in ("pc", "value") and sample.dtype.kind in "OU" and cells.is_bare_hexadecimal(_texts(sample)):
                self._hexadecimal.add(role)
            if choices.get(role) is None and self._numbers(role, sample)[1].any():
                del self.keys[role]  # it has a usual name, but holds something else

    def rows(self, frame: Any, refuse: Callable[[int, str, str], None]) -> Rows:
        codes, names = _factorised(frame[self.keys["type"]])
        rows = Rows({"type": codes}, names, refuse)
        for role, key in self.keys.items():
            if role != "type":
                self._add(rows, role, frame[key])
        return rows

    def _add(self, rows: Rows, role: str, given: Any) -> None:
        column = _as_integers(given, role, role in self._hexadecimal)
        kind = "time" if role in ("end", "duration") else role
        if _is_text(column) and kind in cells.LARGEST and role not in self._hexadecimal:
            from streamminer.tables import bulk

            values, left = bulk.from_texts(kind, column.cast(str), self._period)
            bad = left.copy()
            values[left], bad[left] = self._numbers(role, _array(column.filter(left)))
        else:
            column = _array(column)
            values, bad = self._numbers(role, column)
        if values.shape != (shape := rows.columns["type"].shape):
            raise StreamMinerError(f"{shape[0]} types, but the {role} column has shape {values.shape}")
        if role in ("end", "duration") and bad.any():
            still_open = np.zeros(len(bad), bool)
            still_open[bad] = [
                text.lower() in cells.MISSING
                for text in _texts(column.filter(bad) if _is_polars(column) else column[bad])
            ]
            values, bad = np.where(still_open, NEVER, values), bad & ~still_open
        rows.columns[role] = values
        rows.fault(bad, role, lambda row: cells.complaint(role, str(column[row])))

    def _numbers(self, role: str, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kind = "time" if role in ("end", "duration") else role
        if column.dtype.kind in "biuf" or (kind == "time" and column.dtype.kind in "mM"):
            return cells.from_numbers(kind, column, self._period)
        codes, texts = _factorised(column)
        values, bad = cells.from_texts(kind, texts, self._period, role in self._hexadecimal)
        return values[codes], bad[codes]


def _keys(frame: Any) -> list[Any]:
    if isinstance(frame, Mapping):
        return list(frame)
    if isinstance(frame, np.ndarray) and frame.dtype.names:
        return list(frame.dtype.names)
    if hasattr(frame, "columns"):
        return list(frame.columns)
    raise StreamMinerError(f"cannot read events from a {type(frame).__name__}: give a data frame or a dict of columns")


def _is_polars(column: Any) -> bool:
    return type(column).__module__.startswith("polars")


def _is_text(column: Any) -> bool:
    """Whether numpy could hold a long polars column only as objects: it is text, or integers with gaps."""
    if not _is_polars(column) or len(column) < cells.MANY_CELLS:
        return False
    return str(column.dtype) == "String" or (column.dtype.is_integer() and column.has_nulls())


def _as_integers(column: Any, role: str, hexadecimal: bool) -> Any:
    """A polars column of text as integers, if all of it is plain; otherwise as it is, to be read cell by cell."""
    if not _is_polars(column):
        return column
    import polars

    if role in ("pc", "value", "instructions") and (column.dtype == polars.String or column.dtype.is_integer()):
        column = column.fill_null(polars.lit(0).cast(column.dtype)) if column.has_nulls() else column
    if column.dtype != polars.String:
        return column
    if hexadecimal or (column.str.starts_with("0x") | (column == "0")).all():
        numbers = column.str.strip_prefix("0x").str.to_integer(base=16, dtype=polars.UInt64, strict=False)
    else:
        numbers = column.cast(polars.UInt64 if role in ("pc", "value") else polars.Int64, strict=False)
    return column if numbers.null_count() else numbers


def _array(column: Any) -> np.ndarray:
    if not _is_polars(column):
        return np.asarray(column)
    if column.dtype.is_integer() and (column.null_count() or str(column.dtype).endswith("128")):
        return np.array(column.to_list(), object)  # as floats, large addresses would be rounded
    return np.fromiter(column.to_list(), object) if column.dtype.is_nested() else column.to_numpy()


def _texts(values: Any) -> list[str]:
    return [_text(value) for value in values]


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        return "" if value != value else str(int(value)) if float(value).is_integer() else str(value)
    return "" if value is None or str(value) == "<NA>" else str(value)


def _renumbered(numbers: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Small numbers as codes without gaps, and the number behind each code."""
    numbers = numbers.astype(np.int64, copy=False)
    present = np.bincount(numbers) > 0
    return numbers if present.all() else (np.cumsum(present) - 1).take(numbers), np.flatnonzero(present).tolist()


def _factorised(column: Any) -> tuple[np.ndarray, list[str]]:
    """A code for each cell, and the text of each code; a missing cell's text is empty."""
    if _is_polars(column) and not column.dtype.is_numeric() and not column.dtype.is_nested():
        import polars

        if column.dtype != polars.Categorical:
            column = column.cast(polars.String).cast(polars.Categorical)
        column = column.fill_null("") if column.null_count() else column
        codes, used = _renumbered(column.to_physical().to_numpy())
        return codes, list(map(column.dtype.categories.__getitem__, used))
    if hasattr(column, "factorize"):
        codes, distinct = column.factorize(use_na_sentinel=False)
        return codes, _texts(distinct)
    values = _array(column)
    if values.ndim != 1:
        raise StreamMinerError(f"a column must have one dimension, not the shape {values.shape}")
    if values.dtype.kind in "iu" and len(values) and values.min() >= 0 and values.max() < _DENSE_RANGE:
        codes, used = _renumbered(values)
        return codes, _texts(used)
    if values.dtype.kind in "biuf":
        distinct, codes = np.unique(values, return_inverse=True)
        return codes, _texts(distinct.tolist())
    listed = values.tolist() if values.dtype.kind == "U" else _texts(values.tolist())
    numbering = {text: code for code, text in enumerate(dict.fromkeys(listed))}
    return np.fromiter(map(numbering.__getitem__, listed), np.int64, len(listed)), list(numbering)
