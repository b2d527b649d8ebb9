"""Cuts the text of a table into cells."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.tables.cells import integer_type
from streamminer.tables.columns import DATE_PARTS
from streamminer.tables.layout import BLANKS, COMMENT, SPACED_COMMENT, Layout, split_rows, without_empty_end
from streamminer.tables.text import decoded

if TYPE_CHECKING:
    import polars

MAX_SMALL_TABLE_BYTES = 64 << 20
_SEPARATORS = "\t;|,"  # the comma comes last, since it may be a decimal mark


def read_cells(path: str | Path) -> list[list[str]]:
    """A small text table as rows of cells, without blank rows, `#` comments, quotes, padding or empty last cells.

    The separator is a tab, `;`, `|` or `,` if every row below a title and a header has it, and otherwise blanks.
    """
    with Path(path).open("rb") as file:
        data = file.read(MAX_SMALL_TABLE_BYTES + 1)
    if len(data) > MAX_SMALL_TABLE_BYTES:
        raise StreamMinerError(f"{path}: over {MAX_SMALL_TABLE_BYTES >> 20} MB, which is too large for this table")
    lines = (re.sub(r"^\s*#.*|\s#(\s.*)?$", "", line) for line in decoded(data).splitlines())
    filled = [line for line in lines if line.strip(_SEPARATORS + ' "')]
    body = filled[2:] or filled[-1:]
    separator = next((mark for mark in _SEPARATORS if all(mark in line.rstrip() for line in body)), BLANKS)
    rows = [without_empty_end(row) for _, row in split_rows("\n".join(filled), separator)]
    if not all(rows):
        raise StreamMinerError(f"{path}: a quote is never closed: close or remove it")
    return rows


@dataclass
class TextRows:
    """The rows in a block of text.

    Attributes:
        columns: the cells of each role.
        lines: the line on which each row starts, counted from the block's first.
        too_wide: marks the rows that have more fields than the header.
        open_line: where a last row starts whose quote is still open, so that it may go on in the next block.
    """

    columns: dict[str, polars.Series]
    lines: np.ndarray | polars.Series | range
    too_wide: np.ndarray
    open_line: int | None = None


class TextSplitter:
    """Splits blocks of whole lines with polars. Those with quotes that it would misread go through `split_rows`."""

    def __init__(self, layout: Layout, texts: Collection[str] = ()) -> None:
        """`texts` are the roles whose cells must stay as they are written, even if they are all digits."""
        self._layout = layout
        self._comment = COMMENT if layout.columns.get("time") == 0 else SPACED_COMMENT
        self._fields = layout.width or max(layout.columns.values()) + 1
        self._integers = layout.columns.keys() - {"type", "sequence", *DATE_PARTS, *texts}

    def split(self, data: bytes) -> TextRows:
        import polars

        if (tidy := self._tidied(data)) is not None and (rows := self._by_polars(tidy)):
            return rows
        found = dict(self.cells(data))
        open_line = found.popitem()[0] if found and not found[next(reversed(found))] else None
        columns = {
            role: polars.Series(
                [row[index] if index < len(row) else None for row in found.values()], dtype=polars.String
            )
            for role, index in self._layout.columns.items()
        }
        too_wide = [any(row[self._fields :]) for row in found.values()] if self._layout.width else []
        return TextRows(columns, np.array(list(found)), np.array(too_wide, bool), open_line)

    def cells(self, data: bytes) -> list[tuple[int, list[str]]]:
        """The line, from 0, and the cells of each row."""
        rows = split_rows(decoded(data), self._layout.separator, self._comment, 1)
        return [(line - 1, row) for line, row in rows]

    def _tidied(self, data: bytes) -> bytes | None:
        """The same lines without comments and spare blanks; None if their quotes leave in doubt what a field is."""
        if b"#" in data:
            data = re.sub(rf"\n{self._comment}.*".encode(), b"\n", b"\n" + data)[1:]
        separator = self._layout.separator.encode()
        if b'"' not in data:
            return _single_blanks(data) if separator == b" " else data
        if data.count(b'"') % 2:
            return None
        if separator != b" " and b' "' not in data:
            return data
        parts = data.split(b'"')
        unquoted = b'"'.join(parts[::2])  # one quote stands for each quoted field
        unquoted = (
            _single_blanks(unquoted) if separator == b" " else unquoted.replace(separator + b' "', separator + b'"')
        )
        if unquoted.count(b'"') != len(parts) // 2 or (separator != b" " and b' "' in unquoted):
            return None
        parts[::2] = unquoted.split(b'"')
        return b'"'.join(parts)

    def _by_polars(self, data: bytes) -> TextRows | None:
        """A column is read as integers for as long as all its rows allow it, and otherwise as text."""
        import polars

        keys = {role: str(index) for role, index in self._layout.columns.items()}
        spare = str(self._fields)  # it takes what a row has too much
        wanted = [*keys.values(), *[spare] * bool(self._layout.width)]
        is_all_wanted = len(keys) == self._fields and self._layout.width
        integers = {keys[role]: integer_type(role) for role in self._integers}
        if (frame := self._read(data, None if is_all_wanted else wanted, **integers)) is None:
            data = data if data.isascii() else decoded(data).encode()
            if (frame := self._read(data, wanted)) is None:
                return None
            for role in list(self._integers):
                if frame[keys[role]].cast(integer_type(role), strict=False).count() < frame[keys[role]].count():
                    self._integers.remove(role)
        lines: polars.Series | range = range(len(frame))
        times = frame[keys.get("time", keys["type"])]
        has_blanks = times.dtype == polars.String and not str(times.min()).strip()
        if has_blanks or times.has_nulls():
            is_filled = times.is_not_null()
            if has_blanks or times.null_count() != _empty_lines(data):  # it takes a look at every field
                if (texts := self._read(data, list(map(str, range(self._fields + 1))))) is None:
                    return None
                is_filled = texts.select(polars.any_horizontal(polars.all().str.strip_chars() != "")).to_series()
            frame, lines = frame.filter(is_filled), is_filled.arg_true()
        too_wide = np.zeros(0, bool)
        if spare in frame and frame[spare].count():
            too_wide = (frame[spare].str.strip_chars() != "").fill_null(False).to_numpy()
        return TextRows({role: frame[key] for role, key in keys.items()}, lines, too_wide)

    def _read(self, data: bytes, wanted: list[str] | None, **types: polars.DataType) -> polars.DataFrame | None:
        """One row for each line, or None. Without `wanted` it has every field, and no row may have more."""
        import polars

        keys = map(str, range(self._fields + bool(wanted)))
        schema = {key: types.get(key, polars.String()) for key in keys}
        header = self._layout.separator.join(schema).encode() + b"\n"  # polars takes the width from the first line
        quote = '"' if b'"' in data else None
        try:
            frame = polars.read_csv(
                header + data,
                separator=self._layout.separator,
                quote_char=quote,
                schema=schema,
                columns=wanted,
                truncate_ragged_lines=bool(wanted),
            )
        except polars.exceptions.PolarsError:
            return None
        return None if quote and len(frame) != data.count(b"\n") else frame


def _empty_lines(data: bytes) -> int:
    is_end = np.frombuffer(data.replace(b"\r", b"") if b"\r" in data else data, np.uint8) == ord("\n")
    return int(np.count_nonzero(is_end[1:] & is_end[:-1]) + is_end[:1].sum())


def _single_blanks(data: bytes) -> bytes:
    """Text with one blank between words, and no comments after them."""
    if b"\t" in data or b"\r" in data:
        data = data.translate(bytes.maketrans(b"\t", b" "), b"\r")
    if b"#" in data:
        data = re.sub(rb" #(?=\s).*", b"", data)
    letters = np.frombuffer(data, np.uint8)
    is_spare = letters == ord(" ")
    is_spare[1:] &= letters[:-1] <= ord(" ")
    return letters[~is_spare].tobytes() if is_spare.any() else data
