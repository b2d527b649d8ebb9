"""Text tables, JSON Lines and Parquet. Each gives its rows to `streamminer.tables`, and names the place of a fault."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import polars

from simulator_adapters.io.trace import HEAD_BYTES, MAX_LINE_BYTES, Lines, Trace
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, TypeTable
from streamminer.tables.columns import DATE_PARTS, ROLES, Choices, find_columns
from streamminer.tables.frames import TableEvents
from streamminer.tables.layout import Layout, LayoutError, find_layout, without_empty_end
from streamminer.tables.reading import TextRows, TextSplitter
from streamminer.tables.rows import SAMPLE_ROWS, Rows
from streamminer.tables.text import decoded

_POLARS_ERRORS = (polars.exceptions.PolarsError, polars.exceptions.PanicException)


def read_text(trace: Trace) -> Iterator[Batch]:
    head = trace.head if b"\n" in trace.head else trace.head.replace(b"\r", b"\n")
    if len(head) == HEAD_BYTES or trace.is_live:
        head = head.rpartition(b"\n")[0] or head
    try:
        layout = find_layout(decoded(head), _choices(trace))
    except LayoutError as error:
        raise trace.error(str(error), error.line) from None
    for note in layout.notes:
        trace.note(note)
    trace.double_blocks()
    return _events(trace, partial(_text_parts, trace, layout))


def read_json_lines(trace: Trace) -> Iterator[Batch]:
    if _without_comments(trace.head).lstrip().startswith(b"["):
        raise trace.error("a JSON array, not JSON Lines: write one event to a line, as `jq -c '.[]'` does")
    return _events(trace, partial(_json_parts, trace))


def read_parquet(trace: Trace) -> Iterator[Batch]:
    return _events(trace, partial(_parquet_parts, trace))


def starts_table(trace: Trace, head: bytes) -> bool:
    """Whether these lines hold the start of a text table, with at least one row."""
    try:
        return find_layout(decoded(head), _choices(trace)).first_line <= head.count(b"\n") + 1
    except StreamMinerError:
        return False


def _choices(trace: Trace) -> Choices:
    columns = {role: getattr(trace.options, f"{role}_column", None) for role in ROLES}
    names = ("clock_period", "sort_by_time", "time_format", "thousands", "hexadecimal")
    given = {name: getattr(trace.options, name) for name in names}
    return Choices(columns, **given, is_live=trace.is_live, option_suffix="_column")


def _keys(trace: Trace, names: list[str]) -> dict[str, str]:
    """The name of the column for each role."""
    with trace.naming_errors():
        return {role: names[index] for role, index in find_columns(names or [""], _choices(trace)).items()}


def _events(trace: Trace, parts: Callable[[TableEvents], Iterator[Rows]]) -> Iterator[Batch]:
    """Types stay as they are written, but the user is told of near twins."""
    events = TableEvents(_choices(trace), table := TypeTable(), trace.source)
    for batch in events.of(parts(events)):
        for role in sorted(events.numbers.unreadable):
            trace.note(f"some cells of the {role} column are not whole numbers, and count as unknown")
        if (dates := events.numbers.dates) and dates.lacks == "a year":
            trace.note("the dates have no year, so they are taken to be in one leap year")
        yield batch
    spellings: dict[str, str] = {}
    for name in table.names:
        plain = unicodedata.normalize("NFKC", name).casefold().removesuffix(".0").rstrip(".")
        if (first := spellings.setdefault(plain, name)) != name and max(len(first), len(name)) > 2:
            trace.note(f"{first!r} and {name!r} are counted as two types; `rename` joins them")
            break


def _note_columns(trace: Trace, events: TableEvents, headings: dict[str, str], width: int) -> None:
    """Say which columns were taken, once the first rows have settled it, wherever there was a choice."""
    numbers = events.numbers
    roles = [role for role in ROLES if role in headings and role in ("type", "sequence", *numbers.spellings)]
    bases = [role for role, own in numbers.spellings.items() if own.hexadecimal]
    if width > 2 and (bases or len(numbers.parts) > 1 or any(headings[role].lower() != role for role in roles)):
        shown = {role: f"column {own}" if own.isdecimal() else repr(own[:40]) for role, own in headings.items()}
        shown["time"] = " and ".join(shown.get(part, "") for part in numbers.parts)
        trace.note("took " + ", ".join(f"{shown[own]} as the {'hexadecimal ' * (own in bases)}{own}" for own in roles))


def _text_parts(trace: Trace, layout: Layout, events: TableEvents) -> Iterator[Rows]:
    options, names = trace.options, layout.names
    is_dated = "%" in (options.time_format or "") or not layout.columns.keys().isdisjoint(DATE_PARTS)
    splitter = TextSplitter(layout, [*options.hexadecimal, *("time", "end") * is_dated])
    headings = {role: names[index] if names else str(index + 1) for role, index in layout.columns.items()}
    open_row, has_begun = None, False  # a quoted field may hold line breaks, and run into the next block
    too_wide = f"more fields than the header's {layout.width}: quote a field that holds the separator"

    def refuse(block: Lines, found: TextRows, row: int, role: str, cause: str) -> None:
        line = block.first_line + int(found.lines[row])
        if not (block.unfinished and line > layout.first_line and last_field(block) <= layout.columns.get(role, -1)):
            raise trace.error(cause, line)
        trace.note_cut(f"line {line}")

    def last_field(block: Lines) -> int:
        return len(without_empty_end(splitter.cells(block.data)[-1][1])) - 1

    for block in trace.lines(complete=b".*"):
        block = block.from_line(layout.first_line)
        if open_row:
            block = Lines(open_row.data + block.data, open_row.first_line, block.unfinished)
        found = splitter.split(block.data)
        rows = Rows(found.columns, headings, partial(refuse, block, found))
        rows.fault(found.too_wide, "", lambda row: too_wide)
        if block.unfinished and len(found.lines) and last_field(block) == layout.columns["type"]:
            _note_cut_name(trace, found.columns["type"][-1].strip(), events)
        yield rows
        if not has_begun and (has_begun := bool(len(found.lines))):
            _note_columns(trace, events, headings, len(names) or max(layout.columns.values()) + 1)
        open_row = None if found.open_line is None else block.from_line(block.first_line + found.open_line)
        if open_row and len(open_row.data) > MAX_LINE_BYTES:
            break
    if open_row and open_row.unfinished and open_row.data.count(b"\n") == 1:
        trace.note_cut(f"line {open_row.first_line}")
    elif open_row:
        raise trace.error("a quote is never closed: close or remove it", open_row.first_line)


def _note_cut_name(trace: Trace, name: str, events: TableEvents) -> None:
    """A simulator that is killed while it writes a type leaves the start of a known one."""
    known = [text.strip() for text in events.types.texts]
    if name not in known and not name.isdecimal() and any(other.startswith(name) for other in known):
        trace.note(f"the last line has no line break: if it was cut off, its type {name[:40]!r} is not whole")


def _parquet_parts(trace: Trace, events: TableEvents) -> Iterator[Rows]:
    done = 0

    def refuse(row: int, role: str, cause: str) -> None:
        raise trace.error(f"row {done + row + 1}: {cause}")

    with trace.as_file() as path:
        try:
            table = polars.scan_parquet(path.absolute(), glob=False)
            total, names = table.select(polars.len()).collect().item(), table.collect_schema().names()
            keys = _keys(trace, names)
            for frame in table.select(polars.selectors.by_name(*keys.values())).collect_batches():
                trace.status.progress = (done + len(frame)) / max(total, 1)
                yield Rows({role: frame[key] for role, key in keys.items()}, keys, refuse)
                _note_columns(trace, events, keys, len(names))
                done += len(frame)
        except (*_POLARS_ERRORS, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise trace.error(f"not a readable Parquet file ({reason}): write it again, to its end") from None


def _json_parts(trace: Trace, events: TableEvents) -> Iterator[Rows]:
    keys, not_an_object = {"type": "type"}, "not a JSON object: write one event to a line"
    names: list[str] = []

    def refuse(block: Lines, row: int, role: str, cause: str) -> None:
        raise trace.error(cause, next(islice(_records(block), row, None))[0])

    for block in trace.lines(complete=rb".*\}"):
        block = replace(block, data=_without_comments(block.data))
        if not names and block.data.strip():
            records = [record for _, record in islice(_records(block), SAMPLE_ROWS) if record is not None]
            if not records:
                raise trace.error(not_an_object, next(_records(block))[0])
            keys = _keys(trace, names := list(dict.fromkeys(key for record in records for key in record)))
        # As text, since polars would round a fraction that follows whole numbers without a word.
        frame, bad_line = _decoded(block, dict.fromkeys(keys.values(), polars.String))
        yield Rows({role: frame[key] for role, key in keys.items()}, keys, partial(refuse, block))
        _note_columns(trace, events, keys, len(names))
        if bad_line and block.unfinished:
            trace.note_cut(f"line {bad_line}")
        elif bad_line:
            raise trace.error(not_an_object, bad_line)


def _without_comments(data: bytes) -> bytes:
    data = data if data.isascii() else decoded(data).encode()
    return re.sub(rb"\n[ \t]*(#|//).*", b"\n", b"\n" + data)[1:] if b"#" in data or b"/" in data else data


def _records(block: Lines) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """The number of each line that is not blank, and its object; None if it holds none."""
    for number, line in enumerate(block.data.split(b"\n"), block.first_line):
        if line.strip():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            yield number, record if isinstance(record, dict) else None


def _decoded(block: Lines, schema: dict[str, Any]) -> tuple[polars.DataFrame, int | None]:
    """The rows before the first line that cannot be decoded, and that line's number."""

    def decode(data: bytes) -> polars.DataFrame | None:
        try:
            return (
                polars.read_ndjson(data, schema=schema)
                if data and not data.isspace()
                else polars.DataFrame(schema=schema)
            )
        except _POLARS_ERRORS:
            return None

    if (frame := decode(block.data)) is not None:
        return frame, None
    lines = block.data.splitlines(keepends=True)
    sound, unsound, frame = 0, len(lines), polars.DataFrame(schema=schema)
    while unsound - sound > 1:
        middle = (sound + unsound) // 2
        if (part := decode(b"".join(lines[:middle]))) is None:
            unsound = middle
        else:
            sound, frame = middle, part
    return frame, block.first_line + sound
