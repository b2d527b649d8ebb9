"""Many cells in the spellings that programs write: signs, exponents, long fractions, and dates with a zone.

It gives what `cells.from_texts` would, a column at a time, and leaves every doubtful cell to that.
"""

from fractions import Fraction

import numpy as np
import polars

from streamminer.tables import cells

_DIGITS = 18
"""Numbers are 128-bit integers with this many decimal places, so that nothing is rounded as a float would be."""
_NUMBER = r"^-?[0-9]{1,20}(\.[0-9]{1,18})?(e\+?[0-9]{1,2})?$|^-?[0-9](\.[0-9]{1,12})?e-0?[0-6]$"
_DATE = r"^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,9})?(Z|[+-][0-9]{2}:?[0-9]{2})?$"


def from_texts(role: str, column: list[str] | polars.Series, period: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The values of a "time", "pc", "value" or "core" column, and a mask of the cells that are left unread."""
    texts = polars.Series(column, dtype=polars.String)
    unit = Fraction(str(period) if period and role == "time" else 1) * 10**_DIGITS
    if unit.denominator != 1:
        return np.zeros(len(texts), cells.dtype_of(role)), np.ones(len(texts), bool)
    text, divisor = polars.col("text"), polars.lit(int(unit), polars.Int128)
    is_dated = role == "time" and texts.head(100).str.contains(_DATE).any()
    scaled = _date(text) if is_dated else _number(text)
    frame = texts.to_frame("text").select(scaled=scaled).with_columns(whole=polars.col("scaled") // divisor)
    whole, largest = polars.col("whole"), cells.LARGEST[role]
    is_sound = whole.is_between(-largest if role == "time" else 0, largest)
    if not (period and role == "time"):
        is_sound &= whole * divisor == polars.col("scaled")
    values = frame.select(polars.when(is_sound).then(whole).cast(polars.Int64 if role == "time" else polars.UInt64))
    return values.to_series().fill_null(0).to_numpy(writable=True), values.to_series().is_null().to_numpy()


def _number(text: polars.Expr) -> polars.Expr:
    numbers = polars.when(text.str.contains(_NUMBER)).then(text)
    return numbers.cast(polars.Decimal(38, _DIGITS), strict=False).to_physical()


def _date(text: polars.Expr) -> polars.Expr:
    dates = polars.when(text.str.contains(_DATE)).then(text.str.replace(" ", "T", literal=True))
    zoned = polars.when(dates.str.contains(r"[Z+]|T.*-")).then(dates).otherwise(dates + "Z")
    moments = zoned.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", strict=False, cache=False)
    return moments.to_physical().cast(polars.Int128) * 10 ** (_DIGITS - 6)
