"""A column of any table or frame as numbers, or as the codes of its names."""

from __future__ import annotations

import re
from fractions import Fraction
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import COLUMNS
from streamminer.tables.columns import Choices

if TYPE_CHECKING:
    import polars

NEVER = np.iinfo(np.int64).max
"""The end of something that is still going on."""
MISSING = ("", "-", "na", "n/a", "nan", "nat", "none", "null", "<na>")

_DTYPES = {own.heading: own.dtype for own in COLUMNS.values()} | dict.fromkeys(("end", "duration"), np.dtype("<i8"))
_TIMES = ("time", "end", "duration")
_EXACT_IN_FLOAT = 2**53
_PLACES = 18
"""Decimals are read as 128-bit integers with this many places, so that nothing is rounded as a float would be."""
_FEW_CELLS, _SLOTS = 256, 1 << 16

_DECIMAL = r"[+-]?([0-9]+([.,][0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?"
_SPACED = r"\d{1,3}(\s\d{3})+"
_GROUPED = r"[+-]?[1-9]\d{0,2}([.,]\d{3})+"
_ROUNDED = r"\d[.,]\d{4,5}E\+1[1-9]"  # how Excel saves a number of twelve digits or more
_DATE = r"\d{4}-\d\d-\d\d"
_DATE_FORMATS = [
    f"%Y-%m-%d{mark}%H:%M{seconds}{zone}"
    for zone in ("", "Z", "%#z")
    for seconds in (":%S", ":%S%.3f", ":%S%.6f", ":%S%.f", "")  # polars is much quicker with a fixed width
    for mark in " T"
] + ["%Y-%m-%d"]

is_number = re.compile(rf"{_DECIMAL}|{_SPACED}|0[xX][0-9a-fA-F]+|{_DATE}([ T][\d:.,Z +-]+)?").fullmatch
"""Whether a cell is spelled as a number or a date."""

Numbers = tuple[np.ndarray, np.ndarray]
"""The values of a column, and a mask of the cells that could not be read."""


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
    if (values := _array(column)).dtype.kind in "biufmM":
        return values
    import polars

    return polars.Series(list(map(text_of, values.tolist())), dtype=polars.String)


def integer_type(role: str) -> polars.DataType:
    import polars

    return polars.Int64() if role in _TIMES else polars.UInt64()


def numbers(role: str, column: Any, period: float | None = None, hexadecimal: bool = False) -> Numbers:
    """A column from `as_column`, in the type of its role. `period` divides times.

    A missing end is `NEVER`, a missing time or core is bad, and any other missing cell is 0.
    """
    period = period if role in _TIMES else None
    if not is_polars(column):
        values, bad = _from_array(role, column, period)
    elif column.dtype.is_integer():
        values, bad = _from_series(role, column, period)
    else:
        values, bad = _from_texts(role, column, period, hexadecimal)
    if role not in ("time", "core") and bad.any():
        if is_polars(column):
            is_missing = column.cast(str).str.strip_chars().str.to_lowercase().is_in(MISSING).fill_null(True).to_numpy()
        else:
            is_missing = column != column
        values, bad = np.where(bad, NEVER if role in _TIMES else 0, values), bad & ~is_missing
    return values, bad


def complaint(role: str, text: str, choices: Choices) -> str:
    """Why a cell could not be read, and what to do."""
    text = text.strip()
    shown = f"the {role} {text if len(text) <= 40 else text[:40] + '...'!r}"
    if text.lower() in MISSING:
        return f"the {role} is missing: fill it in or remove the row"
    if re.fullmatch(_ROUNDED, text):
        return f"{shown} was rounded by a spreadsheet: format the column as whole numbers, and save it again"
    if role not in _TIMES:
        return f"{shown} is not a whole number in range: mend it, or pick another with {choices.option(role)}"
    if re.fullmatch(_GROUPED, text):
        return f"{shown} is unclear: remove thousands separators, or for fractions give `clock_period=0.001`"
    cycles, bad = numbers(role, as_column([text]), period=1)
    if bad[0] and (not is_number(text) or re.match(_DATE, text)):
        return f"{shown} is neither a plain number nor an ISO 8601 date: mend or remove the row"
    if bad[0] or abs(cycles[0]) > _EXACT_IN_FLOAT or choices.clock_period:
        return f"{shown} is too large to be exact: write it as a 64-bit integer"
    return f"{shown} is not a whole cycle: give the length of a cycle with `clock_period`, such as 0.001"


def _array(column: Any) -> np.ndarray:
    if (values := np.asarray(column)).ndim != 1:
        raise StreamMinerError(f"a column must have one dimension, not the shape {values.shape}")
    return values


def _from_array(role: str, values: np.ndarray, period: float | None) -> Numbers:
    dtype = _DTYPES[role]
    if values.dtype.kind in "mM":
        return _from_dates(values, period) if role in _TIMES else (np.zeros(len(values), dtype), values == values)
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
    return values.astype(dtype), bad if role in _TIMES else bad | (values < 0)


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
    values, bad = _from_array(role, series.fill_null(0).to_numpy(), period)
    return values, bad | series.is_null().to_numpy()


def _from_texts(role: str, texts: polars.Series, period: float | None, hexadecimal: bool) -> Numbers:
    """Each spelling is tried on the cells that those before it left unread, starting with that of the first cell."""
    values, bad = np.zeros(len(texts), _DTYPES[role]), np.ones(len(texts), bool)
    rows, texts = np.flatnonzero(texts.is_not_null().to_numpy()), texts.drop_nulls().str.strip_chars()
    spellings = {
        r"-?\d+$": _integers,
        "0[xX]": _hexadecimals,
        _DATE: _dates,
        r"[\d.]+$": _decimals,
        "$": _loose_decimals,
    }
    if hexadecimal:
        spellings, texts = {"": _hexadecimals}, "0x" + texts.str.to_lowercase().str.strip_prefix("0x")
    for pattern in sorted(spellings, key=lambda pattern: not (len(texts) and re.match(pattern, texts[0]))):
        if len(rows):
            values[rows], bad[rows] = _, unread = spellings[pattern](role, texts, period)
            rows, texts = rows[unread], texts.filter(unread)
    return np.where(bad, 0, values) if len(rows) else values, bad


def _integers(role: str, texts: polars.Series, period: float | None) -> Numbers:
    return _from_series(
        role, texts.cast(float if _DTYPES[role].kind == "f" else integer_type(role), strict=False), period
    )


def _hexadecimals(role: str, texts: polars.Series, period: float | None) -> Numbers:
    import polars

    read = texts.str.slice(2).str.to_integer(base=16, dtype=polars.UInt64, strict=False)
    values, bad = _from_series(role, read, period)
    return values, bad | ~(texts.str.starts_with("0x") | texts.str.starts_with("0X")).to_numpy()


def _decimals(role: str, texts: polars.Series, period: float | None) -> Numbers:
    import polars

    if _DTYPES[role].kind == "f":
        return _integers(role, texts, period)
    cycle = polars.lit(max(1, round(Fraction(str(period or 1)) * 10**_PLACES)), polars.Int128)
    scaled = polars.first().cast(polars.Decimal(38, _PLACES), strict=False).to_physical()
    is_sound = ~polars.first().str.contains(f"^{_ROUNDED}$") & (True if period else scaled % cycle == 0)
    cycles = polars.when(is_sound).then(scaled // cycle).cast(integer_type(role), strict=False)
    return _from_series(role, texts.to_frame().select(cycles).to_series(), None)


def _loose_decimals(role: str, texts: polars.Series, period: float | None) -> Numbers:
    """With blanks between thousands, a decimal comma that cannot be one between thousands, or a core's name."""
    texts = texts.str.replace_all(r"\s", "").zip_with(texts.str.contains(f"^{_SPACED}$"), texts)
    is_decimal_comma = ~texts.str.contains(f"^{_GROUPED}$") | ((period or 1) < 1)
    texts = texts.str.replace(",", ".", literal=True).zip_with(is_decimal_comma, texts)
    return _decimals(role, texts.str.replace(r"(?i)^(cpu|core|hart)[ _-]?", "") if role == "core" else texts, period)


def _dates(role: str, texts: polars.Series, period: float | None) -> Numbers:
    """ISO 8601, in UTC unless it has a zone. Only formats that fit the first unread cell are tried on the rest."""
    moments = np.full(len(texts), np.datetime64("NaT", "us"))
    rows = np.flatnonzero(is_date := texts.str.contains(f"^{_DATE}").to_numpy())
    texts = texts.filter(is_date).str.replace(",", ".", literal=True)

    def parsed(some: polars.Series, form: str) -> np.ndarray:
        return some.str.to_datetime(form, time_unit="us", strict=False, cache=False).to_numpy()

    while len(rows) and (form := next((own for own in _DATE_FORMATS if ~np.isnat(parsed(texts[:1], own))), None)):
        moments[rows] = read = parsed(texts, form)
        rows, texts = rows[np.isnat(read)], texts.filter(np.isnat(read))
    values, bad = _from_array(role, moments, period)
    return values, bad | np.isnat(moments)


class TypeCodes:
    """Numbers the distinct cells of a column that comes as polars series, or all at once in any other form.

    Attributes:
        texts: the cell behind each code.
    """

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._codes: dict[str, int] = {}
        self._recent_hashes = self._recent_codes = np.empty(0, np.int64)

    def __call__(self, column: Any) -> np.ndarray:
        if is_polars(column):
            return self._of_series(column)
        if hasattr(column, "factorize"):
            codes, distinct = column.factorize(use_na_sentinel=False)
        elif (
            (values := _array(column)).dtype.kind in "iu" and len(values) and 0 <= values.min() <= values.max() < _SLOTS
        ):
            present = np.bincount(codes := values.astype(np.int64, copy=False)) > 0
            codes, distinct = codes if present.all() else (np.cumsum(present) - 1).take(codes), np.flatnonzero(present)
        elif values.dtype.kind in "biuf":
            distinct, codes = np.unique(values, return_inverse=True)
        else:
            listed = values.tolist() if values.dtype.kind == "U" else list(map(text_of, values.tolist()))
            numbering = {text: code for code, text in enumerate(dict.fromkeys(listed))}
            codes, distinct = np.fromiter(map(numbering.__getitem__, listed), np.int64, len(listed)), numbering
        self.texts = list(map(text_of, distinct))
        return codes

    def _of_series(self, column: polars.Series) -> np.ndarray:
        """Cells are told apart by their 64-bit hashes, which is twice as quick as a cast to categories."""
        if len(column) < _FEW_CELLS:
            return np.array(self._coded(column), np.int64)
        if not len(self._recent_codes):
            self._recent_hashes, self._recent_codes = ~np.arange(_SLOTS), np.zeros(_SLOTS, np.int64)  # none matches
        every_hash, codes = column.hash().to_numpy().view(np.int64), np.empty(len(column), np.int64)
        for start, end in pairwise([0, *range(_SLOTS if self.texts else 1024, len(column), _SLOTS), len(column)]):
            hashes = every_hash[start:end]
            slots = hashes & _SLOTS - 1
            self._recent_codes.take(slots, out=codes[start:end], mode="wrap")
            if len(rows := np.flatnonzero(self._recent_hashes.take(slots, mode="wrap") != hashes)):
                new, firsts, inverse = np.unique(hashes[rows], return_index=True, return_inverse=True)
                order, found = np.argsort(firsts), np.empty(len(new), np.int64)
                found[order] = self._coded(column.gather(start + rows[firsts[order]]))
                self._recent_hashes[new & _SLOTS - 1], self._recent_codes[new & _SLOTS - 1] = new, found
                codes[start + rows] = found[inverse]
        return codes

    def _coded(self, column: polars.Series) -> list[int]:
        codes = [self._codes.setdefault(text_of(cell), len(self._codes)) for cell in column.to_list()]
        self.texts += islice(self._codes, len(self.texts), None) if len(self._codes) > len(self.texts) else ()
        return codes
