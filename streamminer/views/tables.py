"""Results as files: CSV, TSV, JSON Lines, Parquet, or the whole snapshot as JSON."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from streamminer.files import atomic_output
from streamminer.snapshots.episodes import Mined
from streamminer.snapshots.records import COLUMNS, frame, records
from streamminer.views.safe import spreadsheet_text

ROW_SUFFIXES = (".csv", ".tsv", ".jsonl")
TABLE_SUFFIXES = (*ROW_SUFFIXES, ".parquet")


def write_table(results: Sequence[Mined], table: str, path: Path) -> None:
    if path.suffix.lower() == ".parquet":
        with atomic_output(path) as file:
            frame(results, table).write_parquet(file)
        return
    with row_writer(path, list(COLUMNS[table])) as write:
        for row in records(results, table):
            write(row)


@contextmanager
def row_writer(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Sequence[Any]], object]]:
    """Gives a function that writes one row, in the format that the file's name asks for."""
    with atomic_output(path) as file:
        if path.suffix.lower() == ".jsonl":
            yield lambda row: file.write(msgspec.json.encode(dict(zip(columns, row, strict=True))) + b"\n")
            return
        text = io.TextIOWrapper(file, "utf-8", newline="")
        writer = csv.writer(text, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow(columns)
        yield lambda row: writer.writerow([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row])
        text.detach()
