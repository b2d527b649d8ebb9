"""A sheet of an Excel or OpenDocument workbook, read as the text table that saving it would give."""

import csv
import io
import zipfile
from collections.abc import Generator, Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

import python_calamine

from simulator_adapters.formats.tables import read_text
from simulator_adapters.io.trace import Trace
from streamminer.errors import StreamMinerError
from streamminer.events import Batch
from streamminer.tables.cells import text_of

MAX_UNPACKED_BYTES = 1 << 29
_CHUNK_ROWS = 1 << 15


def read(trace: Trace) -> Iterator[Batch]:
    with trace.as_file() as path, path.open("rb") as file:
        try:
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                        raise trace.error(f"it unpacks to over {MAX_UNPACKED_BYTES >> 20} MB: save the sheet as CSV")
            book = python_calamine.load_workbook(file)
            names = book.sheet_names
            if (name := trace.options.sheet or names[0]) not in names:
                raise trace.error(f"`sheet={name}`: the sheets are {', '.join(map(repr, names[:20]))}")
            sheet = book.get_sheet_by_name(name)
        except BaseException as error:  # a panic in calamine is no Exception, and its class cannot be imported
            if isinstance(error, StreamMinerError | KeyboardInterrupt | SystemExit):
                raise
            raise trace.error(f"not a readable workbook ({error}): unpack it, or save the sheet as CSV") from None
    if len(names) > 1 and not trace.options.sheet:
        trace.note(f"read the sheet {name!r}, the first of {len(names)}; `sheet` picks another")
    trace.become(_text(sheet.iter_rows() if sheet.height else iter(())))
    trace.is_live = False
    return read_text(trace)


def _text(rows: Iterator[list[Any]]) -> Generator[bytes, None, None]:
    """A line for each row, so that a message's line is the row's number."""
    while some := list(islice(rows, _CHUNK_ROWS)):
        text = io.StringIO()
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_spelled, row) for row in some)
        yield text.getvalue().encode()


def _spelled(cell: Any) -> str:
    return text_of(cell.total_seconds() if isinstance(cell, timedelta) else cell).replace("\n", " ")
