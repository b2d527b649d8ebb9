"""Parquet and JSON Lines, which polars decodes."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import polars

from simulator_adapters.io.trace import Lines, Trace
from simulator_adapters.tables.events import table_events
from simulator_adapters.tables.layout import choices_of
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Batch
from streamminer.tables.frames import FrameParser
from streamminer.tables.rows import Rows

_SAMPLE_ROWS = 200
_POLARS_ERRORS = (polars.exceptions.PolarsError, polars.exceptions.PanicException)


def read_parquet(trace: Trace) -> Iterator[Batch]:
    return table_events(trace, _parquet_parts(trace))


def read_json_lines(trace: Trace) -> Iterator[Batch]:
    if trace.head.lstrip().startswith(b"["):
        raise trace.error("a JSON array, not JSON Lines: write one event to a line, as `jq -c '.[]'` does")
    return table_events(trace, _json_parts(trace))


def _parser(trace: Trace, first: polars.DataFrame) -> FrameParser:
    try:
        return FrameParser(first, choices_of(trace.options), trace.options.clock_period)
    except UsageError:
        raise
    except StreamMinerError as error:
        raise trace.error(str(error)) from None


def _parquet_parts(trace: Trace) -> Iterator[Rows]:
    done = 0

    def refuse(row: int, role: str, cause: str) -> None:
        raise trace.error(f"row {done + row + 1}: {cause}")

    with trace.as_file() as path:
        try:
            table = polars.scan_parquet(path.absolute(), glob=False)
            total = table.select(polars.len()).collect().item()
            parser = _parser(trace, table.head(_SAMPLE_ROWS).collect())
            if table.collect_schema()[parser.keys["type"]] == polars.String:  # read straight from its dictionary pages
                table = table.cast({parser.keys["type"]: polars.Categorical})
            for frame in table.select(polars.selectors.by_name(*parser.keys.values())).collect_batches():
                trace.status.progress = (done + len(frame)) / max(total, 1)
                yield parser.rows(frame, refuse)
                done += len(frame)
        except (*_POLARS_ERRORS, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise trace.error(f"not a readable Parquet file ({reason}): write it again, to its end") from None


def _json_parts(trace: Trace) -> Iterator[Rows]:
    parser, schema = None, {}
    for block in trace.lines(complete=rb".*\}"):
        if parser is None and block.data and not block.data.isspace():
            records = [record for _, record in islice(_records(block), _SAMPLE_ROWS) if record is not None]
            if not records:
                raise trace.error("not a JSON object: write one event to a line", next(_records(block))[0])
            # As text, since polars would round a fraction that follows whole numbers without a word.
            every_key = dict.fromkeys((key for record in records for key in record), polars.String)
            parser = _parser(trace, _decoded(block, every_key)[0])
            schema = dict.fromkeys(parser.keys.values(), polars.String)
        if parser is None:
            yield Rows({"type": polars.Series(dtype=polars.Int64).to_numpy()}, [], lambda *fault: None)
            continue
        frame, bad_line = _decoded(block, schema)

        def refuse(row: int, role: str, cause: str, block: Lines = block) -> None:
            raise trace.error(cause, next(islice(_records(block), row, None))[0])

        yield parser.rows(frame, refuse)
        if bad_line and block.unfinished:
            trace.note_cut(f"line {bad_line}")
        elif bad_line:
            raise trace.error("not a JSON object: write one event to a line", bad_line)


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
