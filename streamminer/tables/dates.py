"""Dates and times of day as people spell them. The shape of a cell gives its format, and polars does the reading."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from streamminer.errors import UsageError

if TYPE_CHECKING:
    import polars

MISSING = ("", "-", "na", "n/a", "nan", "nat", "none", "null", "<na>")
GAPS, NO_DAY, UNREADABLE = ("", "a year", "a day"), 2, 3
_CLOCK = re.compile(
    r"(?<!\d)\d\d?:\d\d?(?P<seconds>:\d\d?(?P<fraction>\.\d{1,9}|,(\d{3}){1,3})?)?(?!\d)(?P<half> ?[AaPp][Mm])?"
    r"(?P<blank> ?)((?P<offset>[+-]\d\d(:?\d\d)?)|(?P<zone>Z|UTC|GMT))?"
)
_NAMES = {
    r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)([a-z]*day)?\b": "%A",
    r"(?i)\b(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)([ru]*ary|ch|il|e|y|ust|(t?em|o)ber)?\b": "%B",
}
# By the digits in each number of a date, what those may stand for.
_FIELDS = {"": [""], "8": ["Y%m%d"], "422": ["Y m d"], "224": ["d m Y", "m d Y"], "22": ["d m", "m d"]}
_FIELDS["222"] = ["d m y", "m d y", "y m d"]
_FIELDS_WITH_MONTH = {"2": ["d"], "22": ["d y"], "24": ["d Y"], "42": ["Y d"]}


def formats_of(cell: str) -> dict[str, str]:
    """The formats that a cell may have, by the field that comes first; none if it is no date or time of day.

    >>> formats_of("3/4/2024 1:05 PM")
    {'d': '%d/%m/%Y %I:%M %p', 'm': '%m/%d/%Y %I:%M %p'}
    """
    if len(cell) > 60 or "%" in cell:
        return {}
    clock = _CLOCK.search(cell)
    date = cell[: clock.start()] + "@" + cell[clock.end() :] if clock else cell
    for pattern, code in _NAMES.items():
        date = re.sub(pattern, code, date)
    shape = "".join(str(max(len(digits), 2)) for digits in re.findall(r"\d+", date))
    fields = (_FIELDS_WITH_MONTH if "%B" in date else _FIELDS).get(shape, [])
    is_vague = not (clock["seconds"] or clock["half"] or shape) if clock else len(shape) + ("%B" in date) < 3
    if is_vague or not re.fullmatch(r"([\d ,./:-]|%[AB]|T?@)+", date) or date.count("@") > bool(clock):
        return {}
    if len(shape) == 3 and re.match(r"\d\d?\.\d", date):
        fields = fields[:1]  # those who write dots put the day first
    date = re.sub(r"\d+", "%{}", date).replace("@", _clock_format(clock) if clock else "")
    return {own[:1]: date.format(*own.split()) for own in fields}


def _clock_format(clock: re.Match[str]) -> str:
    fraction, digits = clock["fraction"] or "", len(clock["fraction"] or "") - 1
    if fraction:  # polars is much quicker with a fixed width
        fraction = f",%{digits}f" if fraction[0] == "," else "%.f" if digits % 3 else f"%.{digits}f"
    half = clock["half"] and clock["half"][:-2] + "%p"
    ending = clock["blank"] + ("%#z" if clock["offset"] else clock["zone"] or "")
    return f"%{'I' if half else 'H'}:%M{':%S' * bool(clock['seconds'])}{fraction}{half or ''}{ending}"


class DateReader:
    """Reads a column in parts, as UTC unless a cell has a zone. The order of day and month must be beyond doubt.

    Attributes:
        lacks: "a year" or "a day", once a cell has come without one.
    """

    def __init__(self, given: str | None = None, unit: str = "us") -> None:
        self._given = given and given.replace(".%f", "%.f").replace("%f", "%3f")  # as Python's strptime spells it
        self._unit = unit
        self._firsts = set("dmy")
        self.lacks = ""

    def formats(self, cell: str) -> dict[str, str]:
        found = {"": self._given} if self._given else formats_of(cell)
        return found if len(found) < 2 else {first: own for first, own in found.items() if first in self._firsts}

    def gap(self, cell: str) -> int:
        """The index into `GAPS` of what a cell leaves unsaid."""
        import polars

        fitting = [own for own in self.formats(cell).values() if ~np.isnat(self._parsed(polars.Series([cell]), own))]
        return GAPS.index(_lacking(fitting[0])) if fitting else UNREADABLE

    def __call__(self, texts: polars.Series) -> np.ndarray:
        """NaT for a missing cell, and for the first that is bad or unclear; those after that may be left unread."""
        moments, rows = np.full(len(texts), "NaT", f"M8[{self._unit}]"), np.arange(len(texts))
        while len(rows):
            cell = texts[0] or ""
            if cell != cell.strip():
                texts = texts.str.strip_chars()
                continue
            if cell.lower() in MISSING:
                is_unread = ~texts.str.to_lowercase().is_in(MISSING).fill_null(True).to_numpy()
            elif formats := self.formats(cell):
                moments[rows] = read = self._agreed(texts, formats)
                if (is_unread := np.isnat(read))[0]:
                    break
            else:
                break
            rows, texts = rows[is_unread], texts.filter(is_unread)
        return moments

    def complaint(self, cell: str) -> str:
        if self._given:
            return "does not fit `time_format`: mend one of them"
        if len(formats := self.formats(cell)) > 1 and self.gap(cell) < UNREADABLE:
            return "may be read in several ways: give " + " or ".join(
                f"`time_format='{own}'`" for own in formats.values()
            )
        return "is not a date like those above it, or in a usual spelling: mend it, or give `time_format`"

    def _agreed(self, texts: polars.Series, formats: dict[str, str]) -> np.ndarray:
        """What the formats that read the most cells agree on. The others are not tried again."""
        readings = {first: self._parsed(texts, own) for first, own in formats.items()}
        unread = {first: np.isnat(own).sum() for first, own in readings.items()}
        best = [first for first in unread if unread[first] == min(unread.values())]
        if len(formats) > 1:
            self._firsts = set(best)
        form, read = formats[best[0]], readings[best[0]]
        self.lacks = _lacking(form) or self.lacks
        for first in best[1:]:
            read = np.where(read == readings[first], read, np.datetime64("NaT"))
        return read

    def _parsed(self, texts: polars.Series, form: str) -> np.ndarray:
        import polars

        if lacks := _lacking(form):  # 1972 has a 29 February
            start, codes = ("1972 ", "%Y ") if lacks == "a year" else ("1970-01-01 ", "%F ")
            texts, form = start + texts, codes + form
        try:
            return texts.str.to_datetime(form, time_unit=self._unit, strict=False, cache=False).to_numpy()  # type: ignore[arg-type]
        except polars.exceptions.PolarsError as error:
            raise UsageError(f"`time_format={self._given}`: {str(error).splitlines()[0]}") from None


def _lacking(form: str) -> str:
    return "" if re.search("%-?[YyFDs+c]", form) else "a year" if re.search("%-?[dej]", form) else "a day"
