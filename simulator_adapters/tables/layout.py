"""Works out a text table's separator, header and columns from its first lines."""

import csv
import re
from dataclasses import dataclass, field
from itertools import pairwise

from simulator_adapters.adapter import ReadOptions
from streamminer.errors import StreamMinerError, UsageError
from streamminer.tables import cells
from streamminer.tables.columns import POSITION, ROLES, Choices, find_columns, is_usual_name

BLANKS = " "
_SEPARATORS = ("\t", ",", ";", "|", BLANKS)
_SAMPLE_LINES = 200
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")
_OPEN_QUOTE = re.compile(r'(^|[\s,;|])"')
_ADDRESS = re.compile(r"0[xX][0-9a-fA-F]+|[0-9a-fA-F]{4,16}")


class LayoutError(StreamMinerError):
    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause)
        self.line = line


@dataclass
class Layout:
    """How a text table is written.

    Attributes:
        separator: one character; `BLANKS` is any run of blanks and tabs.
        first_line: the first line after the header, from 1.
        columns: the field of each role.
        width: the number of fields in the header; None without one.
        hexadecimal: the roles written in base 16 without `0x`.
        guessed: the roles that nobody asked for and that results can do without.
        notes: what the user should know of how it is read.
    """

    separator: str
    first_line: int
    columns: dict[str, int]
    width: int | None = None
    hexadecimal: set[str] = field(default_factory=set)
    guessed: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def choices_of(options: ReadOptions) -> Choices:
    return {role: getattr(options, f"{role}_column", None) for role in ROLES}


def has_layout(head: bytes, options: ReadOptions) -> bool:
    """Whether these lines hold the start of a table, with at least one row."""
    try:
        return find_layout(head, options).first_line <= head.count(b"\n") + 1
    except StreamMinerError:
        return False


def find_layout(head: bytes, options: ReadOptions) -> Layout:
    """The layout of the table that starts with the lines `head`."""
    choices = choices_of(options)
    body: dict[int, str] = {}
    comments: dict[int, str] = {}
    begun = 0  # the line on which the latest row starts; a quoted field may carry it further
    for number, line in enumerate(head.decode(errors="backslashreplace").split("\n"), 1):
        if begun in body and body[begun].count('"') % 2 and _OPEN_QUOTE.search(body[begun]):
            body[begun] += " " + line.rstrip("\r")
        elif _COMMENT.match(line):
            comments[number] = line.strip()[1:]
        elif line.strip(' \t\r,;|"'):
            body[number], begun = line.rstrip("\r"), number
        if len(body) == _SAMPLE_LINES or number > 25 * _SAMPLE_LINES:
            break
    if not body:
        return Layout(BLANKS, 1, find_columns([], {}))
    # numpy and many scripts write the header as the last comment above the rows.
    above = {number: line for number, line in comments.items() if number == min(body) - 1}
    layout = _with_header(above | body, choices, set(above)) or _without_header(body, choices)
    if layout.width and _is_units_row(_split(body.get(layout.first_line, "0"), layout.separator), layout):
        layout.first_line += 1
    if layout.width and layout.columns.keys() <= {"time", "type"}:
        return layout
    rows = [_split(line, layout.separator) for number, line in body.items() if number >= layout.first_line]
    if layout.width is None and choices["time"] is None and choices["type"] is None:
        _check_bare_rows(layout, rows)
    _settle_optional_columns(layout, rows, choices)
    return layout


def _split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split() if separator == BLANKS else [cell.strip() for cell in line.split(separator)]
    if separator == BLANKS:
        return [word.strip('"') for word in re.findall(r'"(?:[^"]|"")*"|\S+', line)]
    short = line[: csv.field_size_limit()].replace("\r", " ").replace("\0", " ")
    return [cell.strip() for cell in next(csv.reader([short], delimiter=separator, skipinitialspace=True))]


def _is_number(text: str) -> bool:
    return text.isdecimal() or cells.number(text) is not None


def _with_header(lines: dict[int, str], choices: Choices, comments: set[int]) -> Layout | None:
    """The last line above the rows that names the columns: a title above it may use the same words."""
    layout, failure = None, None
    for number, line in lines.items():
        following = next((text for later, text in lines.items() if later > number), None)
        if layout and not _names_only(_split(line, layout.separator)):
            break
        for separator in _SEPARATORS:
            names = _split(line, separator)
            if _omits_row_names(line, names, following or "", separator):
                names.insert(0, "")
            if not _is_header(names, None if following is None else _split(following, separator), choices):
                continue
            try:
                found = Layout(separator, number + 1, find_columns(names, choices), len(names))
            except UsageError:
                raise
            except StreamMinerError as error:
                if number not in comments and (not failure or failure.line < number):
                    failure = LayoutError(str(error), number)
                continue
            if number not in comments or _fits(found, _split(following or "", separator)):
                if number in comments:
                    found.width = None
                layout = found
                break
        if layout and ("time" not in layout.columns or _fits(layout, _split(following or "", layout.separator))):
            break
        if not layout and any(len(row := _split(line, mark)) > 1 and _is_number(row[0]) for mark in _SEPARATORS):
            break
    if failure and not layout:
        raise failure
    return layout


def _omits_row_names(header: str, names: list[str], row: str, separator: str) -> bool:
    """Whether the rows start with a label that the header has no field for, as R's and pandas' text tables do."""
    is_from_r = header.startswith('"') and row.startswith('"')
    is_from_pandas = separator == BLANKS and header.startswith(" ") and row.startswith("0 ")
    return (is_from_r or is_from_pandas) and len(_split(row, separator)) == len(names) + 1


def _names_only(fields: list[str]) -> bool:
    return not any(map(_is_number, fields))


def _is_header(names: list[str], next_row: list[str] | None, choices: Choices) -> bool:
    if not _names_only(names) or (next_row is not None and (len(names) > 1) != (len(next_row) > 1)):
        return False
    if len(names) == 1 and choices["time"] != POSITION and not is_usual_name(names[0]):
        return False
    asked = {str(choice).casefold() for choice in choices.values() if choice is not None}
    is_named = sum(is_usual_name(name) or name.casefold() in asked for name in names)
    if next_row is not None and len(next_row) == len(names) and not _names_only(next_row):
        return True
    return is_named >= (1 if choices["time"] == POSITION or next_row is None else min(2, len(names)))


def _is_units_row(row: list[str], layout: Layout) -> bool:
    kind = "".join(row[layout.columns["type"] :][:1])
    return _names_only(row) and len(row) > 1 and (kind in ("", "-") or kind[0] in "([") and "time" in layout.columns


def _fits(layout: Layout, row: list[str]) -> bool:
    time = layout.columns.get("time")
    return len(row) > max(layout.columns["type"], time or 0) and (time is None or _is_number(row[time]))


def _without_header(lines: dict[int, str], choices: Choices) -> Layout:
    try:
        columns = find_columns([], choices)
    except UsageError:
        raise
    except StreamMinerError as error:
        raise LayoutError(str(error), min(lines)) from None

    def fitting(separator: str) -> list[int]:
        if separator != BLANKS and not any(separator in line for line in lines.values()):
            return []
        rows = {number: _split(line, separator) for number, line in lines.items()}
        if separator == "\t" and any("\t\t" in line or " \t" in line or line[0] == "\t" for line in lines.values()):
            return []  # tabs that only line columns up
        if separator == "\t" and len({len(row) for row in rows.values() if len(row) > 1}) > 1:
            return []
        return [number for number, row in rows.items() if _fits(Layout(separator, 0, columns), row)]

    separator, good = max(((mark, fitting(mark)) for mark in _SEPARATORS), key=lambda pair: len(pair[1]))
    if not good:
        first = lines[min(lines)].strip()
        lone = ": if it is a type, give --time-column position" if len(first.split()) == 1 else ""
        cause = f"{first[:60]!r} is not `<time> <type>`, a table's header or a known format{lone or ': give --format'}"
        raise LayoutError(cause, min(lines))
    titles = [number for number in lines if number < good[0]]
    if any(re.match(r"\s*[-+]?\d", lines[number]) for number in titles):
        return Layout(separator, min(lines), columns)  # a bad row, not a title: the reader names it
    has_title = any(lines[number].strip() != f"sep={separator}" for number in titles)
    return Layout(separator, good[0], columns, notes=[f"skipped the text above line {good[0]}"] * has_title)


def _check_bare_rows(layout: Layout, rows: list[list[str]]) -> None:
    """Without a header the time and the type come first. A third field that is a word casts doubt on that."""
    if not any(len(row) > 2 and re.fullmatch(r"[^\W\d]+", row[2]) and not _ADDRESS.fullmatch(row[2]) for row in rows):
        return
    is_numbered = rows[0][0] in ("0", "1") and all(
        len(row) > 2 and row[0] == str(number) and re.fullmatch("[0-9]{1,19}", row[1])
        for number, row in enumerate(rows, int(rows[0][0]))
    )
    if is_numbered and len(rows) > 2 and all(int(one[1]) <= int(other[1]) for one, other in pairwise(rows)):
        advice = "give --time-column 2 --type-column 3, or --time-column 1 if it is the time"
        raise LayoutError(f"the first column looks like row numbers: {advice}", layout.first_line)
    if layout.separator == BLANKS:
        layout.notes.append("only the second word of a line is its type: quote a name that has blanks")


def _settle_optional_columns(layout: Layout, rows: list[list[str]], choices: Choices) -> None:
    def sample(index: int) -> list[str]:
        return [row[index] for row in rows if len(row) > index]

    if layout.width is None and layout.columns == {"time": 0, "type": 1}:  # Maden's further columns
        for role, index in (("pc", 2), ("value", 3)):
            if choices[role] is not None or not sample(index) or not all(map(_ADDRESS.fullmatch, sample(index))):
                break
            layout.columns[role] = index
    for role in layout.columns.keys() & {"pc", "value", "core", "instructions"}:
        texts = sample(layout.columns[role])
        if role in ("pc", "value") and cells.is_bare_hexadecimal(texts):
            layout.hexadecimal.add(role)
        if choices[role] is None:
            bad = cells.from_texts(role, texts, hexadecimal=role in layout.hexadecimal)[1]
            if 2 * bad.sum() > len(bad):
                del layout.columns[role]  # it has a usual name, but holds something else
            elif role in ("pc", "value"):
                layout.guessed.add(role)
