"""Text tables, JSON Lines and Parquet. Each gives its rows to `streamminer.tables`, and names the place of a fault."""

import json
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import polars

from simulator_adapters.io.trace import HEAD_BYTES, MAX_LINE_BYTES, Lines, Trace
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, TypeTable
from streamminer.tables.columns import ROLES, Choices, find_columns
from streamminer.tables.frames import SAMPLE_ROWS, Rows, TableEvents
from streamminer.tables.layout import Layout, LayoutError, find_layout, without_empty_end
from streamminer.tables.reading import TextRows, TextSplitter

_POLARS_ERRORS = (polars.exceptions.PolarsError, polars.exceptions.PanicException)


def read_text(trace: Trace) -> Iterator[Batch]:
    head = trace.head if b"\n" in trace.head else trace.head.replace(b"\r", b"\n")
    if len(head) == HEAD_BYTES or trace.is_live:
        head = head.rpartition(b"\n")[0] or head
    try:
        layout = find_layout(head.decode(errors="backslashreplace"), _choices(trace))
    except LayoutError as error:
        raise trace.error(str(error), error.line) from None
    for note in layout.notes:
        trace.note(note)
    trace.double_blocks()
    return _events(trace, partial(_text_parts, trace, layout))


def read_json_lines(trace: Trace) -> Iterator[Batch]:
    if trace.head.lstrip().startswith(b"["):
        raise trace.error("a JSON array, not JSON Lines: write one event to a line, as `jq -c '.[]'` does")
    return _events(trace, lambda events: _json_parts(trace))


def read_parquet(trace: Trace) -> Iterator[Batch]:
    return _events(trace, lambda events: _parquet_parts(trace))


def starts_table(trace: Trace, head: bytes) -> bool:
    """Whether these lines hold the start of a text table, with at least one row."""
    try:
        return find_layout(head.decode(errors="backslashreplace"), _choices(trace)).first_line <= head.count(b"\n") + 1
    except StreamMinerError:
        return False


def _choices(trace: Trace) -> Choices:
    columns = {role: getattr(trace.options, f"{role}_column", None) for role in ROLES}
    return Choices(columns, trace.options.clock_period, trace.options.sort_by_time, "_column")


def _keys(trace: Trace, names: list[str]) -> dict[str, str]:
    """The name of the column for each role."""
    with trace.naming_errors():
        return {role: names[index] for role, index in find_columns(names or [""], _choices(trace)).items()}


def _events(trace: Trace, parts: Callable[[TableEvents], Iterator[Rows]]) -> Iterator[Batch]:
    """Types stay as they are written, but the user is told of near twins."""
    events = TableEvents(_choices(trace), table := TypeTable())
    for batch in events.of(parts(events)):
        for role in sorted(events.unreadable):
            trace.note(f"some cells of the {role} column are not whole numbers, and count as unknown")
        yield batch
    spellings: dict[str, str] = {}
    for name in table.names:
        plain = unicodedata.normalize("NFKC", name).casefold().removesuffix(".0").rstrip(".")
        if (first := spellings.setdefault(plain, name)) != name and max(len(first), len(name)) > 2:
            trace.note(f"{first!r} and {name!r} are counted as two types; `rename` joins them")
            break


def _text_parts(trace: Trace, layout: Layout, events: TableEvents) -> Iterator[Rows]:
    splitter, open_row = TextSplitter(layout), None  # a quoted field may hold line breaks, and run into the next block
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
        rows = Rows(found.columns, partial(refuse, block, found))
        rows.fault(found.too_wide, "", lambda row: too_wide)
        if block.unfinished and len(found.lines) and last_field(block) == layout.columns["type"]:
            rows.faults += [(len(found.lines) - 1, "type", "")] * _is_cut_name(found.columns["type"][-1], events)
        yield rows
        open_row = None if found.open_line is None else block.from_line(block.first_line + found.open_line)
        if open_row and len(open_row.data) > MAX_LINE_BYTES:
            break
    if open_row and open_row.unfinished and open_row.data.count(b"\n") == 1:
        trace.note_cut(f"line {open_row.first_line}")
    elif open_row:
        raise trace.error("a quote is never closed: close or remove it", open_row.first_line)


def _is_cut_name(cell: str, events: TableEvents) -> bool:
    """Whether a new type is the start of a known one, as when a simulator is killed while writing it."""
    name, known = cell.strip(), [text.strip() for text in events.types.texts]
    return name not in known and not name.isdecimal() and any(other.startswith(name) for other in known)


def _parquet_parts(trace: Trace) -> Iterator[Rows]:
    done = 0

    def refuse(row: int, role: str, cause: str) -> None:
        raise trace.error(f"row {done + row + 1}: {cause}")

    with trace.as_file() as path:
        try:
            table = polars.scan_parquet(path.absolute(), glob=False)
            total, keys = table.select(polars.len()).collect().item(), _keys(trace, table.collect_schema().names())
            for frame in table.select(polars.selectors.by_name(*keys.values())).collect_batches():
                trace.status.progress = (done + len(frame)) / max(total, 1)
                yield Rows({role: frame[key] for role, key in keys.items()}, refuse)
                done += len(frame)
        except (*_POLARS_ERRORS, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise trace.error(f"not a readable Parquet file ({reason}): write it again, to its end") from None


def _json_parts(trace: Trace) -> Iterator[Rows]:
    keys, not_an_object = {"type": "type"}, "not a JSON object: write one event to a line"
    has_begun = False

    def refuse(block: Lines, row: int, role: str, cause: str) -> None:
        raise trace.error(cause, next(islice(_records(block), row, None))[0])

    for block in trace.lines(complete=rb".*\}"):
        if not has_begun and (has_begun := bool(block.data.strip())):
            records = [record for _, record in islice(_records(block), SAMPLE_ROWS) if record is not None]
            if not records:
                raise trace.error(not_an_object, next(_records(block))[0])
            keys = _keys(trace, list(dict.fromkeys(key for record in records for key in record)))
        # As text, since polars would round a fraction that follows whole numbers without a word.
        frame, bad_line = _decoded(block, dict.fromkeys(keys.values(), polars.String))
        yield Rows({role: frame[key] for role, key in keys.items()}, partial(refuse, block))
        if bad_line and block.unfinished:
            trace.note_cut(f"line {bad_line}")
        elif bad_line:
            raise trace.error(not_an_object, bad_line)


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
