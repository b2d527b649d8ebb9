"""Text tables: `<time> <type>` lines, CSV, TSV and their kin."""

from collections.abc import Iterator

import numpy as np

from simulator_adapters.io.trace import HEAD_BYTES, MAX_LINE_BYTES, Lines, Trace
from simulator_adapters.scanning import WHITESPACE, Spans, Vocabulary
from simulator_adapters.tables.events import table_events
from simulator_adapters.tables.fields import table_fields
from simulator_adapters.tables.layout import BLANKS, Layout, LayoutError, find_layout
from streamminer.events import Batch
from streamminer.tables import cells
from streamminer.tables.columns import ROLES
from streamminer.tables.rows import NEVER, Rows

_POINT = ord(".")
_DATE_BYTES = 19
_ADDRESS_DIGITS = 4


def read(trace: Trace) -> Iterator[Batch]:
    head = trace.head if b"\n" in trace.head else trace.head.replace(b"\r", b"\n")
    if len(head) == HEAD_BYTES or trace.is_live:
        head = head.rpartition(b"\n")[0] or head
    try:
        layout = find_layout(head, trace.options)
    except LayoutError as error:
        raise trace.error(str(error), error.line) from None
    for note in layout.notes:
        trace.note(note)
    return table_events(trace, _Parser(trace, layout).parts())


class _Parser:
    def __init__(self, trace: Trace, layout: Layout) -> None:
        self._trace, self._layout = trace, layout
        self._separator = WHITESPACE if layout.separator == BLANKS else ord(layout.separator)
        self._roles = ["time", *(role for role in ROLES[1:] if role in layout.columns)]
        self._places = np.full(max(layout.columns.values()) + 2, len(self._roles))
        for role, index in layout.columns.items():
            self._places[index] = self._roles.index(role)
        self._bounds = np.empty((3, 0, 0), np.int64)
        self._types = Vocabulary()
        self._names: list[str] = []
        self._rows_given = 0

    def parts(self) -> Iterator[Rows]:
        open_row = None  # a quoted field may hold line breaks, and so run into the next block
        for block in self._trace.lines(complete=b".*"):
            block = _from_line(block, self._layout.first_line)
            if open_row:
                block = Lines(open_row.data + block.data, open_row.first_line, block.unfinished)
            rows, used = self._parse(block)
            yield rows
            open_row = Lines(block.data[used:], block.line_at(used)) if used < len(block.data) else None
            if open_row and len(open_row.data) > MAX_LINE_BYTES:
                break
        if open_row and block.unfinished and open_row.data.count(b"\n") == 1:
            self._trace.note_cut(f"line {open_row.first_line}")
        elif open_row:
            raise self._trace.error("a quote is never closed: close or remove it", open_row.first_line)

    def _parse(self, block: Lines) -> tuple[Rows, int]:
        data = np.frombuffer(block.data, np.uint8)
        most = int(np.count_nonzero(data == ord("\n"))) + 1
        if most > self._bounds.shape[2]:  # kept between blocks, since fresh memory is slow to touch
            self._bounds = np.empty((3, len(self._roles) + 1, most + most // 8), np.int64)
        starts, ends, details = self._bounds
        offsets, widths = details[:2]
        count, used = table_fields(data, self._separator, self._places, starts, ends, details)
        fields = {role: Spans(data, starts[at, :count], ends[at, :count]) for at, role in enumerate(self._roles)}

        def refuse(row: int, role: str, cause: str) -> None:
            line = block.line_at(int(offsets[row]))
            is_last_field = widths[row] <= self._layout.columns.get(role, -1) + 1
            if not (block.unfinished and is_last_field and line > self._layout.first_line):
                raise self._trace.error(cause, line)
            self._trace.note_cut(f"line {line}")

        known = len(self._names)
        rows = Rows({"type": self._types.ids(fields["type"])}, self._names, refuse)
        self._names += (word.replace('""', '"') for word in self._types.words[known:])
        for role in self._layout.columns:
            if role != "type":
                self._add(rows, role, fields[role])
        if width := self._layout.width:
            advice = "quote a field that holds the separator"
            rows.fault(widths[:count] > width, "", lambda row: f"more fields than the header's {width}: {advice}")
        if block.unfinished and self._is_part_of_a_name(known):
            rows.faults += [(count - 1, "type", "")] * bool(widths[count - 1] == self._layout.columns["type"] + 1)
        self._rows_given += count
        return rows, used

    def _is_part_of_a_name(self, known: int) -> bool:
        """Whether the one new type is the start of a known one, as when a simulator is killed while writing it."""
        new = self._names[known:]
        return len(new) == 1 and not new[0].isdecimal() and any(name.startswith(new[0]) for name in self._names[:known])

    def _add(self, rows: Rows, role: str, spans: Spans) -> None:
        values, bad = self._numbers(role, spans)
        if (
            role == "pc"
            and role not in self._layout.hexadecimal
            and (row := _first_hexadecimal(spans, bad)) is not None
        ):
            if self._rows_given:
                cause = f"the pc {spans.text(row)!r} is hexadecimal, but those above were read as decimal"
                rows.faults.append((row, role, f"{cause}: write 0x before each, or give --pc-column none"))
            else:
                self._layout.hexadecimal.add(role)
                values, bad = self._numbers(role, spans)
        if role in ("end", "duration"):
            for row in np.flatnonzero(bad).tolist():
                if spans.text(row).lower() in cells.MISSING:
                    values[row], bad[row] = NEVER, False
        if role in self._layout.guessed:
            if bad.any():
                self._trace.note(f"some cells of the {role} column are not whole numbers, and count as unknown")
        else:
            rows.fault(bad, role, lambda row: cells.complaint(role, spans.text(row)))
        rows.columns[role] = values

    def _numbers(self, role: str, spans: Spans) -> tuple[np.ndarray, np.ndarray]:
        """Plain numbers are read a block at a time; only other spellings go through Python."""
        kind = "time" if role in ("end", "duration") else role
        period, hexadecimal = self._trace.options.clock_period, role in self._layout.hexadecimal
        whole, rest = spans.leading_number(16 if hexadecimal else 10)
        values, bad = cells.from_numbers(kind, whole, period)
        odd = rest.starts != rest.ends
        if kind in ("time", "core"):
            odd |= spans.starts == spans.ends
        if not odd.any():
            return values, bad
        if not hexadecimal:
            fraction, after = rest.skip(1).leading_number()
            is_decimal = (rest.letters() == _POINT) & (rest.starts > spans.starts) & (after.starts == after.ends)
            rows = np.flatnonzero(is_decimal & (fraction != 0) & (spans.lengths <= 16))
            floats = whole[rows] + fraction[rows] / 10.0 ** (rest.lengths[rows] - 1)
            values[rows], bad[rows] = cells.from_numbers(kind, floats, period)
            odd[rows] = odd[is_decimal & (fraction == 0)] = False
        if kind == "time" and (dated := _plain_dates(spans)):
            rows, dates = dated
            values[rows], odd[rows] = cells.from_numbers(kind, dates, period)
            bad[rows] = False
        rows = np.flatnonzero(odd)
        if len(rows) >= cells.MANY_CELLS and kind in cells.LARGEST and not hexadecimal:
            from streamminer.tables import bulk

            values[rows], bad[rows] = bulk.from_texts(kind, spans[rows].texts(), period)
            rows = rows[bad[rows]]
        spellings = Vocabulary()
        ids = spellings.ids(spans[rows])
        # Between blanks, a date alone is more likely half of a date and time than a whole time.
        is_split = self._separator == WHITESPACE
        texts = ["?" if is_split and len(text) == 10 and text[4] == "-" else text for text in spellings.words]
        spelled, unreadable = cells.from_texts(kind, texts, period, hexadecimal)
        values[rows], bad[rows] = spelled[ids], unreadable[ids]
        return values, bad


def _first_hexadecimal(spans: Spans, bad: np.ndarray) -> int | None:
    """The first of the `bad` rows that is an address in base 16. A tight loop's addresses may show no letter."""
    rows = np.flatnonzero(bad)
    rows = rows[(spans[rows].leading_number(16)[1].lengths == 0) & (spans[rows].lengths >= _ADDRESS_DIGITS)]
    return int(rows[0]) if len(rows) else None


def _plain_dates(spans: Spans) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows written as `2024-01-31 23:59:59`, perhaps with a fraction or a `Z`, and their dates."""
    lengths = spans.lengths - (spans.data[spans.ends - 1] == ord("Z"))
    rows = np.flatnonzero((lengths >= _DATE_BYTES) & (lengths <= _DATE_BYTES + 7) & (spans.letters(4) == ord("-")))
    if not len(rows):
        return None
    offsets = np.arange(lengths[rows].max())
    letters = spans.data.take(spans.starts[rows, None] + offsets, mode="clip") * (offsets < lengths[rows, None])
    if np.isin(letters[:, 10:], list(b"+-Z")).any():  # numpy knows no time zones
        return None
    try:
        return rows, letters.view(f"S{len(offsets)}").ravel().astype("M8[us]")
    except ValueError:
        return None


def _from_line(block: Lines, number: int) -> Lines:
    if block.first_line >= number:
        return block
    *skipped, rest = block.data.split(b"\n", number - block.first_line)
    return Lines(rest, block.first_line + len(skipped), block.unfinished)
