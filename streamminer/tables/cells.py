"""A column of any table or frame as numbers."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import COLUMNS
from streamminer.tables.columns import TIMES, Choices
from streamminer.tables.dates import MISSING, DateReader, formats_of

if TYPE_CHECKING:
    import polars

NEVER = np.iinfo(np.int64).max
"""The end of something that is still going on."""

_DTYPES = {own.heading: own.dtype for own in COLUMNS.values()} | dict.fromkeys(TIMES, np.dtype("<i8"))
_EXACT_IN_FLOAT = 2**53
_PLACES = 18
"""Decimals are read as 128-bit integers with this many places, so that nothing is rounded as a float would be."""

DECIMAL = r"[+-]?([0-9]+(\.[0-9]*|,[0-9]+)?|\.[0-9]+)([eE][+-]?[0-9]+)?"
_SPACED = r"\d{1,3}([\s']\d{3})+"
_GROUPED = r"[+-]?[1-9]\d{0,2}(?:[.,]\d{3})+"
_ROUNDED = r"\d[.,]\d{4,5}E\+1[1-9]"  # how Excel saves a number of twelve digits or more
_is_plain_number = re.compile(rf"{DECIMAL}|{_SPACED}|{_GROUPED}([.,]\d+)?|0[xX][0-9a-fA-F]+|\d\d?:\d\d").fullmatch

Numbers = tuple[np.ndarray, np.ndarray]
"""The values of a column, and a mask of the cells that could not be read."""


@dataclass(frozen=True)
class Spelling:
    """How a column is written.

    Attributes:
        period: divides times.
        hexadecimal: numbers are in base 16 even without `0x`.
        thousands: the mark between thousands. Without one, `1.500` and `1,500` are bad, unless `period` is a fraction.
        dates: reads the cells, if they are dates.
    """

    period: float | None = None
    hexadecimal: bool = False
    thousands: str | None = None
    dates: DateReader | None = None


def is_number(cell: str) -> bool:
    """Whether a cell is spelled as a number or a date."""
    return bool(_is_plain_number(cell) or (re.search(r"\d", cell) and formats_of(cell)))


def is_polars(column: Any) -> bool:
    return type(column).__module__.startswith("polars")


def text_of(cell: Any) -> str:
    """A cell of any frame as a file would spell it. A missing one is empty."""
    if type(cell) is str:
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, float | np.floating):
        return "" if cell != cell else str(int(cell)) if float(cell).is_integer() else str(cell)
    return "" if cell is None or str(cell) == "<NA>" else str(cell)


def as_column(column: Any) -> np.ndarray | polars.Series:
    """An array if it holds numbers or dates that numpy can keep exactly; otherwise a series of integers or text."""
    if is_polars(column):
        kind = column.dtype
        if kind.is_integer() and not str(kind).endswith("128"):
            return column if column.has_nulls() else column.to_numpy()  # numpy would turn these into floats
        if kind.is_float() or kind.is_temporal():
            column = column.to_numpy()
        elif not kind.is_nested() and str(kind) not in ("Boolean", "Binary", "Object"):
            return column.cast(str)
        else:
            column = np.fromiter(column.to_list(), object) if kind.is_nested() else column.to_numpy()
    if (values := as_array(column)).dtype.kind in "biufmM":
        return values
    import polars

    return polars.Series(list(map(text_of, values.tolist())), dtype=polars.String)


def as_text(column: Any) -> polars.Series:
    import polars

    if not is_polars(column := as_column(column)):
        is_dated = column.dtype.kind == "M"
        column = polars.Series(np.datetime_as_string(column, "auto") if is_dated else list(map(text_of, column)))
    return column.cast(str)


def integer_type(role: str) -> polars.DataType:
    import polars

    return polars.Int64() if role in TIMES else polars.UInt64()


def numbers(role: str, column: Any, spelling: Spelling) -> Numbers:
    """A column from `as_column`, in the type of its role.

    A missing end is `NEVER`, a missing time or core is bad, and any other missing cell is 0.
    """
    if not is_polars(column):
        values, bad = _from_array(role, column, spelling.period)
    elif spelling.dates:
        values, bad = _from_dates(spelling.dates(column.cast(str)), spelling.period)
    elif column.dtype.is_integer():
        values, bad = _from_series(role, column, spelling.period)
    else:
        values, bad = _from_texts(role, column, spelling)
    if role not in ("time", "core") and bad.any():
        if is_polars(column):
            is_missing = column.cast(str).str.strip_chars().str.to_lowercase().is_in(MISSING).fill_null(True).to_numpy()
        else:
            is_missing = column != column
        values, bad = np.where(bad, NEVER if role in TIMES else 0, values), bad & ~is_missing
    return values, bad


def complaint(role: str, text: str, spelling: Spelling, choices: Choices) -> str:
    """Why a cell could not be read, and what to do."""
    text = text.strip()
    shown = f"the {role} {text if len(text) <= 40 else text[:40] + '...'!r}"
    if text.lower() in MISSING:
        return f"the {role} is missing: fill it in or remove the row"
    if spelling.dates:
        return f"{shown} {spelling.dates.complaint(text)}"
    if re.fullmatch(_ROUNDED, text):
        return f"{shown} was rounded by a spreadsheet: format the column as whole numbers, and save it again"
    if re.fullmatch(_GROUPED, text) and not spelling.thousands:
        fraction = ", or `clock_period=0.001` if it is a fraction" * (role in TIMES)
        return f"{shown} is unclear: give `thousands={text[-4]}` if that mark parts thousands{fraction}"
    if role not in TIMES:
        return f"{shown} is not a whole number in range: mend it, or pick another with {choices.option(role)}"
    cycles, bad = numbers(role, as_column([text]), Spelling(1, thousands=spelling.thousands))
    if bad[0] and not re.fullmatch(DECIMAL, text):
        return f"{shown} is not a plain number: mend or remove the row, or if the column holds dates give `time_format`"
    if bad[0] or abs(cycles[0]) > _EXACT_IN_FLOAT or spelling.period:
        return f"{shown} is too large to be exact: write it as a 64-bit integer"
    return f"{shown} is not a whole cycle: give the length of a cycle with `clock_period`, such as 0.001"


def as_array(column: Any) -> np.ndarray:
    if (values := np.asarray(column)).ndim != 1:
        raise StreamMinerError(f"a column must have one dimension, not the shape {values.shape}")
    return values


def _from_array(role: str, values: np.ndarray, period: float | None) -> Numbers:
    dtype = _DTYPES[role]
    if values.dtype.kind in "mM":
        return _from_dates(values, period) if role in TIMES else (np.zeros(len(values), dtype), values == values)
    if dtype.kind == "f":
        return values.astype(dtype), ~np.isfinite(values) | (values < 0)
    if period:
        values = _divided(values, period)
    if values.dtype.kind == "f":
        bad = ~(np.abs(values) <= min(_EXACT_IN_FLOAT, np.iinfo(dtype).max)) | (values != np.floor(values))
        values = np.where(bad, 0, values)
    elif np.can_cast(values.dtype, dtype):
        return values.astype(dtype, copy=False), np.zeros(len(values), bool)
    else:
        bad = values > np.iinfo(dtype).max
    return values.astype(dtype), bad if role in TIMES else bad | (values < 0)


def _from_dates(values: np.ndarray, period: float | None) -> Numbers:
    """Dates and durations count in seconds."""
    kind, is_fine = values.dtype.kind, np.datetime_data(values.dtype)[0] == "ns" or (period or 1) < 1e-6
    unit, per_second = ("ns", 10**9) if is_fine else ("us", 10**6)
    ticks, cycle = values.astype(f"{kind}8[{unit}]", copy=False), Fraction(str(period or 1)) * per_second
    bad = np.isnat(values) | (ticks.astype(values.dtype, copy=False) != values)
    if cycle.denominator != 1:
        cycles, is_inexact = _from_array("time", ticks.view(np.int64), float(cycle))
        return cycles, bad | is_inexact
    cycles, rest = np.divmod(ticks.view(np.int64), min(int(cycle), NEVER))
    return cycles, bad if period else bad | (rest != 0)


def _divided(values: np.ndarray, period: float) -> np.ndarray:
    if values.dtype.kind in "iu" and period == int(period):
        return values.astype(f"{values.dtype.kind}8") // int(period)
    with np.errstate(all="ignore"):
        quotients = values.astype(np.float64) / period
        nearest = np.rint(quotients)  # 0.003 / 0.001 falls just short of 3
        return np.where(np.abs(quotients - nearest) <= 4 * np.spacing(np.abs(nearest)), nearest, np.floor(quotients))


def _from_series(role: str, series: polars.Series, period: float | None) -> Numbers:
    """Numbers with gaps, each of which is bad."""
    if not series.has_nulls():
        return _from_array(role, series.to_numpy(), period)
    values, bad = _from_array(role, series.fill_null(0).to_numpy(), period)
    return values, bad | series.is_null().to_numpy()


def _from_texts(role: str, texts: polars.Series, spelling: Spelling) -> Numbers:
    """Each way of writing is tried on the cells that those before it left unread, starting with the first cell's."""
    ways = {r"-?\d+$": _integers, "0[xX]": _hexadecimals, "": _decimals}
    if spelling.hexadecimal:
        ways = {"(?!0[xX])": _bare_hexadecimals, "": _hexadecimals}
    first = (texts[0] if len(texts) else None) or "0"
    values, bad = next(way for pattern, way in ways.items() if re.match(pattern, first))(role, texts, spelling)
    if not bad.any():
        return values, bad
    is_unread = bad & texts.is_not_null().to_numpy()
    values, rows, texts = values.copy(), np.flatnonzero(is_unread), texts.filter(is_unread).str.strip_chars()
    for way in ways.values():
        if len(rows):
            values[rows], bad[rows] = _, is_unread = way(role, texts, spelling)
            rows, texts = rows[is_unread], texts.filter(is_unread)
    return np.where(bad, 0, values), bad


def _integers(role: str, texts: polars.Series, spelling: Spelling) -> Numbers:
    kind = float if _DTYPES[role].kind == "f" else integer_type(role)
    return _from_series(role, texts.cast(kind, strict=False), spelling.period)


def _bare_hexadecimals(role: str, texts: polars.Series, spelling: Spelling) -> Numbers:
    import polars

    return _from_series(role, texts.str.to_integer(base=16, dtype=polars.UInt64, strict=False), spelling.period)


def _hexadecimals(role: str, texts: polars.Series, spelling: Spelling) -> Numbers:
    prefix = "0X" if (texts[0] or "").startswith("0X") else "0x"
    values, bad = _bare_hexadecimals(role, texts.str.strip_prefix(prefix), spelling)
    if (is_other := ~texts.str.starts_with(prefix).fill_null(True).to_numpy()).any():
        values, bad = _bare_hexadecimals(role, texts.str.slice(2), spelling)
        bad |= is_other & ~texts.str.starts_with(prefix.swapcase()).fill_null(False).to_numpy()
    return values, bad


def _decimals(role: str, texts: polars.Series, spelling: Spelling) -> Numbers:
    """Also with marks between thousands, with a decimal comma, or as a core's name."""
    import polars

    period, cell = spelling.period, polars.first()
    if texts.str.contains(r"[^0-9.eE+-]").any() or spelling.thousands:
        is_grouped = cell.str.contains(rf"^({_SPACED}|{_GROUPED}([.,]\d+)?)$")
        marks = rf"[\s'{spelling.thousands or ''}]"
        tidy = polars.when(is_grouped).then(cell.str.replace_all(marks, "")).otherwise(cell)
        if spelling.thousands:  # a mark that is left is out of place
            tidy = tidy.str.replace(spelling.thousands, "?", literal=True)
        tidy = tidy.str.replace(",", ".", literal=True)
        texts = texts.to_frame().select(tidy).to_series()
        texts = texts.str.replace(r"(?i)^(cpu|core|hart)[ _-]?", "") if role == "core" else texts
    if _DTYPES[role].kind == "f":
        return _integers(role, texts, spelling)
    cycle = polars.lit(max(1, round(Fraction(str(period or 1)) * 10**_PLACES)), polars.Int128)
    scaled = cell.cast(polars.Decimal(38, _PLACES), strict=False).to_physical()
    unclear = [_ROUNDED, *[_GROUPED] * (not spelling.thousands and (period or 1) >= 1)]
    unclear += [r"\d+[eE]\d+"] * (role not in TIMES)  # hexadecimal, as likely as not
    is_sound = ~cell.str.contains(f"^({'|'.join(unclear)})$") & (True if period else scaled % cycle == 0)
    cycles = polars.when(is_sound).then(scaled // cycle).cast(integer_type(role), strict=False)
    return _from_series(role, texts.to_frame().select(cycles).to_series(), None)
