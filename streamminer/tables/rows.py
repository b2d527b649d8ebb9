"""Rows of a table, and how the first of them settle what its columns of numbers and dates mean."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from streamminer.events import Batch, Source
from streamminer.tables import cells
from streamminer.tables.cells import NEVER, Spelling
from streamminer.tables.codes import distinct
from streamminer.tables.columns import DATE_PARTS, TIMES, Choices
from streamminer.tables.dates import NO_DAY, UNREADABLE, DateReader, formats_of
from streamminer.tables.durations import SECONDS

SAMPLE_ROWS = 200
_ADDRESSES = ("pc", "value")
_MICROSECONDS = 10**6
_WITH_LETTER = r"^\s*\d*[a-fA-F][\da-fA-F]*\s*$"


@dataclass
class Rows:
    """Consecutive rows of a table, not yet checked.

    Attributes:
        columns: for each role, a series, an array or a list. Without "time", the time is the row's position.
        headings: for each role, its column's name, or its number from 1.
        refuse: given a row, the role at fault and the cause, raises the error that names the place.
            If it returns instead, the table ends quietly before that row.
        faults: the row, role and cause of each fault found so far.
    """

    columns: Mapping[str, Any]
    headings: Mapping[str, str]
    refuse: Callable[[int, str, str], None]
    faults: list[tuple[int, str, str]] = field(default_factory=list)

    def fault(self, bad: np.ndarray, role: str, cause: Callable[[int], str]) -> None:
        """Record the first row of the mask `bad`, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            self.faults.append((row, role, cause(row)))


class NumberReader:
    """Reads every column but the type and the sequence, and sets the source's unit of time.

    Without a `clock_period`, dates are read as microseconds, and `in_steps` then gives the longest step that is exact.

    Attributes:
        spellings: for each role that is read. A column that has a usual name but holds something else has none.
        parts: the roles that are joined to make the time.
        dates: reads the times, if they are dates as text.
        has_whole_dates: the times are dates with a year.
        unreadable: the address columns that nobody picked, and in which some cells count as unknown.
    """

    def __init__(self, choices: Choices, source: Source) -> None:
        self._choices, self._source = choices, source
        self._is_first, self._is_dated = True, False
        self._step = 0  # in microseconds; 0 if times are already in their unit
        self.spellings: dict[str, Spelling] = {}
        self.parts = ["time"]
        self.dates: DateReader | None = None
        self.unreadable: set[str] = set()

    @property
    def has_whole_dates(self) -> bool:
        return self._is_dated and not (self.dates and self.dates.lacks)

    def read(self, rows: Rows) -> dict[str, np.ndarray]:
        columns = {role: cells.as_column(own) for role, own in rows.columns.items() if role not in ("type", "sequence")}
        is_first, self._is_first = self._is_first, False
        if is_first:
            self._settle(rows, columns)
        if self.dates:
            columns["time"] = _joined([columns[part] for part in self.parts])
        found = {role: self._numbers(rows, role, columns[role], is_first) for role in list(self.spellings)}
        return {role: own for role, own in found.items() if role in self.spellings}

    def fit_step(self, rows: Rows, columns: dict[str, np.ndarray], is_held: bool) -> None:
        """Shorten the step until it divides these times. Once events have been given, it is too late for that."""
        for role in ("time", "end"):
            times = columns.get(role)
            while (
                self._step > 1
                and times is not None
                and (is_finer := (times % self._step != 0) & (times != NEVER)).any()
            ):
                if self._source.time_unit:
                    cause = f"the {role} is finer than those above it: give `clock_period={self._step / 1e9:g}`"
                    rows.faults.append((int(is_finer.argmax()), role, cause))
                    break
                self._step //= 1000
        if self._step and not is_held:
            self._source.time_unit = self._step / _MICROSECONDS

    def in_steps(self, batch: Batch) -> Batch:
        if not self._step or not len(batch):
            return batch
        self._source.time_unit = self._step / _MICROSECONDS
        return replace(batch, times=batch.times // self._step)

    def _settle(self, rows: Rows, columns: dict[str, Any]) -> None:
        choices, period = self._choices, self._choices.clock_period
        unit = SECONDS.get(choices.time_format or "")
        if "time" in columns and not unit:
            self._settle_dates(rows, columns)
        if (self._is_dated or unit == 1) and not period:
            known = self._source.time_unit  # from an earlier frame of the same stream
            period, self._step = 1 / _MICROSECONDS, max(round((known or 1) * _MICROSECONDS), 1)
        elif self._is_dated or unit:
            self._source.time_unit = float(Fraction(str(period or 1)) * (unit or 1))
        for role, column in columns.items():
            if role in TIMES:
                dates = self.dates if role != "duration" else None
                self.spellings[role] = Spelling(period, False, choices.thousands, dates)
            elif role not in DATE_PARTS:
                is_hexadecimal = role in choices.hexadecimal or (role in _ADDRESSES and _is_hexadecimal(role, column))
                self.spellings[role] = Spelling(None, is_hexadecimal, choices.thousands)

    def _settle_dates(self, rows: Rows, columns: dict[str, Any]) -> None:
        choices, time = self._choices, columns["time"]
        every = [part for part in (*DATE_PARTS, "time") if part in columns]
        if not cells.is_polars(time) and (time.dtype.kind in "mM" or (len(every) == 1 and not choices.time_format)):
            self._is_dated = time.dtype.kind in "mM"
            return
        dates = DateReader(choices.time_format, "ns" if (choices.clock_period or 1) < 1e-6 else "us")
        firsts = {part: cells.text_of(cells.as_text(columns[part][:1])[0]).strip() for part in every}
        ways = [every] if choices.has("time") else [["time"], [own for own in every if own in ("date", "time")], every]
        gaps = [dates.gap(" ".join(map(firsts.__getitem__, way))) for way in ways]
        parts = ways[gaps.index(min(gaps))] if min(gaps) < UNREADABLE else None
        is_clock = min(gaps) == NO_DAY or (not parts and re.fullmatch(r"\d{1,6}", firsts["time"]))
        if is_clock and "date" in every and not choices.has("time") and not choices.time_format:
            alone = choices.option("time", rows.headings["time"])
            cause = (
                f"the date {firsts['date'][:40]!r} and the time {firsts['time']!r} are in no usual spelling: give "
                f"`time_format` for both, such as '%y%m%d %H%M%S', or {alone} if the date is of no account"
            )
            rows.faults.append((0, "", cause))
        if parts or choices.time_format or formats_of(firsts["time"]) or (choices.has("time") and len(every) > 1):
            self.parts, self.dates, self._is_dated = parts or every, dates, True

    def _numbers(self, rows: Rows, role: str, column: Any, is_first: bool) -> np.ndarray:
        choices, spelling = self._choices, self.spellings[role]
        if spelling.hexadecimal:
            column = cells.as_text(column)
        some, places = distinct(column) if role in _ADDRESSES and cells.is_polars(column) else (column, None)
        values, bad = (own if places is None else own.take(places) for own in cells.numbers(role, some, spelling))
        if not bad.any():
            return values
        if role != "time" and not choices.has(role) and is_first and bad[:SAMPLE_ROWS].mean() > 0.5:
            del self.spellings[role]
            return values
        if role in _ADDRESSES and cells.is_polars(column) and not spelling.hexadecimal:
            cause = f"while others are read as decimal: give `hexadecimal={role}`, or {choices.option(role, 'none')}"
            is_late = bad & _has_letter(column.cast(str), 4)
            rows.fault(is_late, role, lambda row: f"the {role} {column[row]!r} is hexadecimal, {cause}")
        if role in _ADDRESSES and not choices.has(role):
            self.unreadable.add(role)
        else:
            rows.fault(bad, role, lambda row: cells.complaint(role, cells.text_of(column[row]), spelling, choices))
        return values


def _joined(parts: list[Any]) -> Any:
    joined, *others = map(cells.as_text, parts)
    for part in others:
        joined = joined.str.strip_chars() + " " + part.str.strip_chars()
    return joined


def _has_letter(texts: Any, fewest_digits: int = 1) -> np.ndarray:
    """A mask of the cells that are hexadecimal numbers and no decimal ones."""
    return (texts.str.contains(_WITH_LETTER) & (texts.str.len_bytes() >= fewest_digits)).fill_null(False).to_numpy()


def _is_hexadecimal(role: str, column: Any) -> bool:
    """One cell among others settles it only for a PC, since a tight loop's addresses may show few letters."""
    if not cells.is_polars(column) or column.dtype.is_integer() or (column[0] or "").startswith("0x"):
        return False
    sample = column.drop_nulls().head(SAMPLE_ROWS)
    if _has_letter(sample).sum() >= max(2, len(sample) / 10):
        return True
    return bool(_has_letter(column, 4).any() if role == "pc" else _has_letter(sample, 4).sum() > len(sample) / 2)
