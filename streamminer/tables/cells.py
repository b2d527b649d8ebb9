"""Cells of a table as numbers. Each function that takes a column also gives a mask of the cells it could not read."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np

LARGEST = {"time": 2**63 - 1, "pc": 2**64 - 1, "value": 2**64 - 1, "core": 2**16 - 1}
_EXACT_IN_FLOAT = 2.0**53
_DECIMAL = re.compile(r"[+-]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][+-]?\d{1,2})?", re.ASCII)
_SPACED = re.compile(r"[0-9]{1,3}(\s[0-9]{3}){1,6}")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,][0-9]{3})+")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+", re.ASCII)
_ROUNDED = re.compile(r"\d[.,]\d{4,5}E\+1[1-9]")  # how Excel saves a number of twelve digits or more
_HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]{1,30}")
_NAMED_CORE = re.compile(r"(?:cpu|core|hart)[ _-]?(\d{1,5})", re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MANY_CELLS = 2048
"""From this many on, `bulk` repays the import of polars."""
MISSING = frozenset(("", "-", "na", "n/a", "nan", "nat", "none", "null", "<na>"))


def number(text: str) -> Fraction | None:
    """The exact value of a decimal, a `0x` number, or an ISO 8601 date in seconds since 1970."""
    text = re.sub(r"\s", "", text) if _SPACED.fullmatch(text) else text.strip()
    if _DECIMAL_COMMA.fullmatch(text) and not _GROUPED.fullmatch(text.lstrip("+-")):
        text = text.replace(",", ".")
    if _DECIMAL.fullmatch(text):
        return Fraction(Decimal(text))
    if _HEXADECIMAL.fullmatch(text):
        return Fraction(int(text, 16))
    try:
        moment = datetime.fromisoformat(text) if _DATE.match(text) else None
    except ValueError:
        return None
    if moment is None:
        return None
    elapsed = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return Fraction(elapsed // elapsed.resolution, 10**6)


def is_bare_hexadecimal(texts: Sequence[str]) -> bool:
    """Whether a sample of addresses shows that they are in base 16 without `0x`."""
    return any(re.fullmatch(r"[0-9a-fA-F]+", text) and not text.isdecimal() for text in texts)


def from_texts(
    role: str, texts: Sequence[str], period: float | None = None, hexadecimal: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Cells in any spelling, one at a time. `role` is "time", "pc", "value", "core" or "instructions"."""
    divisor = Fraction(str(period)) if period and role == "time" else None

    def read(text: str) -> int | float | None:
        if role == "core" and (named := _NAMED_CORE.fullmatch(text)):
            text = named[1]
        if role not in ("time", "core") and text.strip().lower() in MISSING:
            return 0
        if _ROUNDED.fullmatch(text) or (role != "time" and _DATE.match(text)):
            return None
        if divisor and divisor < 1 and _DECIMAL_COMMA.fullmatch(text):  # fractions are expected
            text = text.replace(",", ".")
        value = number("0x" + text.lower().removeprefix("0x") if hexadecimal else text)
        if value is None or (value < 0 and role != "time"):
            return None
        if role == "instructions":
            return float(value)
        whole = value // divisor if divisor else value
        return int(whole) if whole.denominator == 1 and abs(int(whole)) <= LARGEST[role] else None

    values = [read(text) for text in texts]
    return np.array([value or 0 for value in values], dtype_of(role)), np.array(
        [value is None for value in values], bool
    )


def from_numbers(role: str, values: np.ndarray, period: float | None = None) -> tuple[np.ndarray, np.ndarray]:
    """An array of integers, floats, dates or durations. The last two count in seconds."""
    if values.dtype.kind in "mM":
        return _from_dates(values, period)
    if values.dtype.kind == "f" and role not in ("time", "core"):
        values = np.where(np.isnan(values), 0, values)
    if role == "instructions":
        return values.astype(np.float64), ~np.isfinite(values) | (values < 0)
    if role == "time" and period:
        values = _divided(values, period)
    if values.dtype.kind == "f":
        bad = ~(np.abs(values) <= min(_EXACT_IN_FLOAT, LARGEST[role])) | (values != np.floor(values))
        values = np.where(bad, 0, values)
    else:
        values = values.view(np.uint8) if values.dtype.kind == "b" else values
        bad = values > LARGEST[role]
    if role != "time":
        bad |= values < 0
    return values.astype(dtype_of(role), copy=False), bad


def _from_dates(values: np.ndarray, period: float | None) -> tuple[np.ndarray, np.ndarray]:
    nanoseconds = values.astype(f"{values.dtype.kind}8[ns]").view(np.int64)
    is_too_far = np.abs(values.astype(f"{values.dtype.kind}8[s]").view(np.int64)) > LARGEST["time"] // 10**9
    cycles, rest = np.divmod(nanoseconds, min(max(1, round((period or 1) * 1e9)), LARGEST["time"]))
    return cycles, np.isnat(values) | is_too_far | ((rest != 0) & (period is None))


def _divided(values: np.ndarray, period: float) -> np.ndarray:
    if values.dtype.kind in "iu" and period == int(period):
        return values.astype(f"{values.dtype.kind}8") // int(period)
    with np.errstate(all="ignore"):
        quotients = values.astype(np.float64) / period
        nearest = np.rint(quotients)  # 0.003 / 0.001 falls just short of 3
        return np.where(np.abs(quotients - nearest) <= 4 * np.spacing(np.abs(nearest)), nearest, np.floor(quotients))


def dtype_of(role: str) -> type:
    return {"time": np.int64, "instructions": np.float64}.get(role, np.uint64)


def complaint(role: str, text: str) -> str:
    """Why a cell could not be read, and what to do."""
    shown = repr(text if len(text) <= 40 else text[:40] + "...")
    if text.strip().lower() in MISSING:
        return f"the {role} is missing: fill it in or remove the row"
    if _ROUNDED.fullmatch(text):
        return f"the {role} {shown} was rounded by a spreadsheet: format the column as whole numbers, and save it again"
    if role not in ("time", "end", "duration"):
        return f"the {role} {shown} is not a whole number in range: mend it, or pick another with --{role}-column"
    if _GROUPED.fullmatch(text):
        return f"the {role} {shown} is unclear: remove thousands separators, or for fractions give --clock-period 0.001"
    value = number(text)
    if value is None:
        return f"the {role} {shown} is neither a plain number nor an ISO 8601 date: mend or remove the row"
    if abs(value) > _EXACT_IN_FLOAT:
        return f"the {role} {shown} is too large to be exact: write it as a 64-bit integer"
    return f"the {role} {shown} is not a whole cycle: give the length of a cycle with --clock-period, such as 0.001"
