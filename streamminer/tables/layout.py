"""Works out a text table's separator, header and columns from its first lines."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, pairwise

from streamminer.errors import StreamMinerError, UsageError
from streamminer.tables.cells import DECIMAL, is_number
from streamminer.tables.columns import POSITION, Choices, find_columns, is_usual_name
from streamminer.tables.dates import MISSING

BLANKS = " "
"""As a separator: any run of blanks and tabs."""
SEPARATORS = ("\t", ",", ";", "|", BLANKS)
_BARE_SEPARATORS = ("\t", ";", "|", BLANKS, ",")  # where two fit, a comma is part of a number
COMMENT = r"[ \t]*#(?!N/A|[A-Z/0]+[!?])"
"""How a comment starts. A spreadsheet's errors, such as `#N/A`, are cells."""
SPACED_COMMENT = r"[ \t]*#(?=\s)"
"""The same, where a line may start with a type such as `#tag`."""
_FEW_ROWS, _SAMPLE_ROWS = 3, 200
_ADDRESS = re.compile(r"0[xX][0-9a-fA-F]+|[0-9a-fA-F]{4,16}")

csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))  # the callers have limits of their own

Sample = dict[int, list[str]]
"""The cells of the first rows, by the line on which each starts."""


class LayoutError(StreamMinerError):
    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause)
        self.line = line


@dataclass
class Layout:
    """How a text table is written.

    Attributes:
        first_line: the first line after the header, from 1.
        columns: the field of each role.
        names: the header, if there is one.
        width: the most fields that a row may have; None if any number will do.
        notes: what the user should know of how it is read.
    """

    separator: str
    first_line: int
    columns: dict[str, int]
    names: list[str] = field(default_factory=list)
    width: int | None = None
    notes: list[str] = field(default_factory=list)

    def fits(self, row: list[str]) -> bool:
        time = self.columns.get("time")
        return len(row) > max(self.columns["type"], time or 0) and (time is None or bool(is_number(row[time])))


def split_rows(
    text: str, separator: str, comment: str = COMMENT, first_line: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """The line and the cells of each row that is not blank. A last row whose quote is never closed has no cells."""
    start, is_open, is_comment = 0, False, re.compile(comment).match

    def lines() -> Iterator[str]:
        nonlocal start, is_open
        for number, line in enumerate(io.StringIO(text, newline="\n"), first_line):
            if start or not is_comment(line):
                start = start or number
                yield (line.replace("\t", BLANKS) if separator == BLANKS else line).replace("\r", "")
        is_open = True

    for row in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
        row = list(map(str.strip, row))
        if separator == BLANKS:
            row = without_empty_end(row[: row.index("#")] if "#" in row else row)
        if is_open or any(row):
            yield start, [] if is_open else row
        start = 0


def without_empty_end(row: list[str]) -> list[str]:
    while row and not row[-1]:
        row.pop()
    return row


def find_layout(head: str, choices: Choices) -> Layout:
    """The layout of the table that starts with the lines `head`."""
    lines, layout = ["", *head.split("\n")], None
    with suppress(LayoutError):  # most tables start with their header, and then need no more than this
        layout = _with_header(samples := _samples(head, lines, _FEW_ROWS), lines, choices)
    if not layout or not layout.fits(samples[layout.separator].get(layout.first_line, [])):
        if not any((samples := _samples(head, lines, _SAMPLE_ROWS)).values()):
            return Layout(BLANKS, 1, find_columns([], Choices({})))
        layout = _with_header(samples, lines, choices) or _without_header(samples, lines, choices)
    row = samples[layout.separator].get(layout.first_line, [])
    if layout.width and _is_units_row(row, layout):
        layout.first_line += 1
    time = " ".join(row[layout.columns["time"] :][:2]) if "time" in layout.columns else ""
    if layout.separator == BLANKS and re.match(r"\d+[-/.]\w+[-/.]\d+ \d\d?:\d\d", time) and not layout.width:
        both = choices.option("time", f"{layout.columns['time'] + 1},{layout.columns['time'] + 2}")
        raise LayoutError(
            f"the time may take two fields, a date and a time of day: if so, give {both}", layout.first_line
        )
    return layout


def _samples(head: str, lines: list[str], rows: int) -> dict[str, Sample]:
    """The first rows under each separator that may be the one."""

    def sample(mark: str) -> Sample:
        found = ((number, row) for number, row in split_rows(head, mark) if row)
        return dict(islice((own for own in found if lines[own[0]].strip(' \t\r,;|"')), rows))

    return {mark: sample(mark) for mark in SEPARATORS if mark in head or mark in ("\t", BLANKS)}


def _with_header(samples: dict[str, Sample], lines: list[str], choices: Choices) -> Layout | None:
    """The last line above the rows that names the columns: a title above it may use the same words."""
    layout, failure, failed = None, None, (0, 0)
    numbers = sorted({number for sample in samples.values() for number in sample})
    # numpy and many scripts write the header as the last comment above the rows.
    comment = [numbers[0] - 1] if numbers and re.match(COMMENT, lines[numbers[0] - 1]) else []
    for number, following in pairwise([*comment, *numbers, 0]):
        if layout and any(map(is_number, samples[layout.separator].get(number, []))):
            break
        for separator, sample in samples.items():
            names, row = sample.get(number, []), sample.get(following)
            if number in comment:
                names = next(split_rows(lines[number].strip()[1:], separator), (0, []))[1]
            if row and _omits_row_names(lines[number], lines[following], separator) and len(row) == len(names) + 1:
                names = ["", *names]
            if not _is_header(names, row, choices):
                continue
            try:
                found = Layout(separator, number + 1, find_columns(names, choices), names, len(names))
            except UsageError:
                raise
            except StreamMinerError as error:
                if number not in comment and (not failure or (len(names) > 1 and (number, len(names)) > failed)):
                    failure, failed = LayoutError(str(error), number), (number, len(names))
                continue
            if number not in comment or found.fits(row or []):
                layout, found.width = found, None if number in comment else found.width
                break
        if layout and ("time" not in layout.columns or layout.fits(samples[layout.separator].get(following, []))):
            break
        if not layout and any(len(row := own.get(number, [])) > 1 and is_number(row[0]) for own in samples.values()):
            break
    if layout and layout.first_line > numbers[-1] and len(numbers) > _FEW_ROWS:
        raise LayoutError("this line reads like a header, but all the rows are above it: give `format`", numbers[-1])
    if failure and not layout:
        raise failure
    return layout


def _omits_row_names(header: str, row: str, separator: str) -> bool:
    """Whether the rows may start with a label that the header has no field for, as R's and pandas' text tables do."""
    is_from_pandas = separator == BLANKS and header.startswith(" ") and row.startswith("0 ")
    return is_from_pandas or (header.startswith('"') and row.startswith('"'))


def _is_header(names: list[str], next_row: list[str] | None, choices: Choices) -> bool:
    by_position = choices.columns.get("time") == POSITION
    if not names or any(map(is_number, names)) or (next_row and (len(names) > 1) != (len(next_row) > 1)):
        return False
    if len(names) == 1 and not by_position and not is_usual_name(names[0]):
        return False
    is_title = len(names) > 1 and sum(map(bool, names)) == 1  # a spreadsheet pads it with empty cells
    if next_row and len(next_row) == len(names) and any(map(is_number, next_row)) and not is_title:
        return True
    asked = {str(choice).casefold() for choice in choices.columns.values() if choice is not None}
    named = sum(is_usual_name(name) or name.casefold() in asked for name in names)
    return named >= (1 if by_position or not next_row else min(2, len(names)))


def _is_units_row(row: list[str], layout: Layout) -> bool:
    kind = "".join(row[layout.columns["type"] :][:1])
    is_unit = kind in ("", "-") or kind[0] in "(["
    return is_unit and len(row) > 1 and not any(map(is_number, row)) and "time" in layout.columns


def _without_header(samples: dict[str, Sample], lines: list[str], choices: Choices) -> Layout:
    """The separator that fits the most rows."""
    top = min((number for sample in samples.values() for number in sample), default=1)
    try:
        layout = Layout(BLANKS, top, find_columns([], choices))
    except UsageError:
        raise
    except StreamMinerError as error:
        raise LayoutError(str(error), top) from None
    tabbed = samples["\t"]
    widths = {len(row) for row in tabbed.values() if len(row) > 1}
    if len(widths) != 1 or any(re.search(r"(^|\t) *\t", lines[number]) for number in tabbed):
        samples = samples | {"\t": {}}  # any tabs only line columns up
    fitting = {
        mark: [number for number, row in samples[mark].items() if layout.fits(row)]
        for mark in _BARE_SEPARATORS
        if mark in samples
    }
    layout.separator = max(fitting, key=lambda mark: len(fitting[mark]))
    good, sample = fitting[layout.separator], samples[layout.separator]
    titles = [lines[number].strip() for number in sample if good and number < good[0]]
    if not good or len(titles) > max(len(good), _FEW_ROWS):
        first = lines[top].strip()
        advice = f"give `format`, or {choices.option('time')} and {choices.option('type')}"
        if len(first.split()) == 1:
            advice = f"if it is a type, give {choices.option('time', POSITION)}"
        raise LayoutError(f"{first[:60]!r} is not `<time> <type>`, a table's header or a known format: {advice}", top)
    if titles and not any(re.match(r"[-+]?\d", title) for title in titles):  # else a bad row, which the reader names
        layout.first_line = good[0]
        layout.notes += [f"skipped the text above line {good[0]}"] * (titles != [f"sep={layout.separator}"])
    rows = [sample[number] for number in good]
    if not re.match(r"\d+[-/.]\w+[-/.]\d+ \d\d?:", " ".join(rows[0][:2])) or choices.has("time"):
        _settle_bare_columns(layout, rows, choices)
    for role, index in (("pc", 2), ("value", 3)):  # Maden's further columns
        further = [row[index] for row in rows if len(row) > index]
        is_next = sorted(layout.columns.values()) == list(range(index)) and layout.columns.get("time") == 0
        if is_next and further and all(map(_ADDRESS.fullmatch, further)) and not choices.has(role):
            layout.columns[role] = index
    return layout


def _settle_bare_columns(layout: Layout, rows: list[list[str]], choices: Choices) -> None:
    """The time and the type come first, unless the rows cast doubt on that. Then each must be the only one to fit."""
    columns, fields = layout.columns, list(zip(*rows, strict=False))
    chosen = [index for role, index in columns.items() if choices.has(role) or role not in ("time", "type")]
    orders = {index: _order(own) for index, own in enumerate(fields) if index not in chosen}
    rising = [index for index, order in orders.items() if order == "rises"]

    def refuse(role: str, cause: str, candidates: list[int]) -> LayoutError:
        options = " or ".join(choices.option(role, str(index + 1)) for index in dict.fromkeys(candidates[:4]))
        return LayoutError(f"there is no header, and {cause}: give {options}", layout.first_line)

    if not choices.has("time"):
        first = columns["time"]
        if fields[first][0].lower().startswith("0x"):
            if len(rising) != 1:
                raise refuse("time", f"column {first + 1} looks like addresses, not times", [*rising, first])
            columns["time"] = rising[0]
        elif orders[first] == "falls" and rising:
            raise refuse("time", f"column {rising[0] + 1} is in order while {first + 1} is not", [*rising, first])
        elif len(fields) > 2 and 1 in rising and [*fields[0]] == _counted_from(fields[0][0], len(rows)):
            raise refuse("time", "the first column looks like row numbers", [1, 0])
    if choices.has("type"):
        return
    taken = [index for role, index in columns.items() if role != "type"]
    free = [index for index in range(min(max(map(len, rows)), 64)) if index not in taken]
    words = [index for index in free if any(_is_word(own, index) for row in rows for own in row[index : index + 1])]
    is_usual = columns.get("time", 0) == 0
    if len(free) > 1 and words not in ([], free[:1]) and (is_usual or len(words) > 1):
        raise refuse("type", f"column {words[-1] + 1} holds words (a name with blanks needs quotes)", [free[0], *words])
    columns["type"] = index = (words or free)[0]
    if index >= len(fields) or re.fullmatch(r"0[xX]\w+|(?=.*\d)(?=.*[a-f])[0-9a-f]{6,16}", fields[index][0]):
        raise refuse("type", f"column {index + 1} looks like addresses, not types", [*free[1:], index])
    if not words and len(free) > 1 and columns.get("time", 0):
        raise refuse("type", "any column could be the type", free)


def _order(cells: tuple[str, ...]) -> str:
    """Whether plain numbers "rises" or anywhere "falls"; otherwise empty."""
    if not all(re.fullmatch(DECIMAL, cell) and "," not in cell for cell in cells):
        return ""
    numbers = list(map(float, cells))
    return "falls" if numbers != sorted(numbers) else "rises" * (numbers[0] < numbers[-1])


def _counted_from(first: str, rows: int) -> list[str]:
    return list(map(str, range(int(first), int(first) + rows))) if first in ("0", "1") and rows >= _FEW_ROWS else []


def _is_word(cell: str, index: int) -> bool:
    """Not a number. Past the PC's place, even a short hexadecimal one such as `ff` is a number."""
    is_address = _ADDRESS.fullmatch(cell) or (
        index > 1 and re.fullmatch(r"[0-9a-fA-F]+", cell) and (index > 2 or not cell.isalpha())
    )
    return not (is_number(cell) or is_address or cell.lower() in MISSING)
