"""The one writer of tables: CSV, TSV, blank-separated text, JSON Lines and Parquet."""

from __future__ import annotations

import io
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from streamminer.files import atomic_output
from streamminer.safe_text import spreadsheet_text

if TYPE_CHECKING:
    import polars

FORMS = {".csv": "csv", ".tsv": "tsv", ".txt": "text", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
COMPRESSIONS = (".gz", ".xz", ".bz2", ".zst")
SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
"""What tables of results may be called."""
_SEPARATORS = {"csv": ",", "tsv": "\t", "text": " "}


def suffixes(path: str | Path) -> tuple[str, str]:
    """The suffix that tells a file's format, and the one that tells its compression, if any."""
    name = Path(str(path).lower())
    return (Path(name.stem).suffix, name.suffix) if name.suffix in COMPRESSIONS else (name.suffix, "")


def write_table(frame: polars.DataFrame, path: str | Path) -> None:
    with table_writer(path, frame) as write:
        write(frame)


@contextmanager
def table_writer(
    path: str | Path, like: polars.DataFrame, form: str | None = None
) -> Iterator[Callable[[polars.DataFrame], object]]:
    """Gives a function that appends rows with the columns of `like`. The file appears whole or not at all.

    `form` is one of `FORMS`; by default the name tells, and otherwise it is CSV. The path "-" is standard output.
    """
    suffix, compression = suffixes(path)
    form = form or FORMS.get(suffix, "csv")
    with ExitStack() as stack:
        file = sys.stdout.buffer if str(path) == "-" else stack.enter_context(atomic_output(path))
        if compression:
            from xopen import xopen

            file = stack.enter_context(xopen(file, "wb", threads=0, format=compression[1:]))
        if form == "parquet":
            yield stack.enter_context(_parquet_writer(file, like))
        else:
            _write_text(file, like.clear(), form, header=True)
            yield lambda frame: _write_text(file, frame, form, header=False)


def _write_text(file: BinaryIO, frame: polars.DataFrame, form: str, header: bool) -> None:
    text = io.BytesIO()  # polars would write to the descriptor of `file`, past any compressor
    if form == "jsonl":
        frame.write_ndjson(text)
    else:
        frame = frame if form == "text" else frame.with_columns(map(_no_formulas, frame.iter_columns()))
        frame.write_csv(text, separator=_SEPARATORS[form], include_header=header)
    file.write(text.getbuffer())


def _no_formulas(column: polars.Series) -> polars.Series:
    import polars

    if column.dtype not in (polars.String, polars.Categorical, polars.Enum):
        return column
    changes = {own: safe for own in column.unique().drop_nulls() if (safe := spreadsheet_text(own)) != own}
    return column.cast(polars.String).replace(changes) if changes else column


@contextmanager
def _parquet_writer(file: BinaryIO, like: polars.DataFrame) -> Iterator[Callable[[polars.DataFrame], None]]:
    """polars cannot append to Parquet, so the rows wait in parts that it then streams into one file."""
    import polars

    with tempfile.TemporaryDirectory(prefix="streamminer-") as folder:
        parts: list[Path] = []

        def write(frame: polars.DataFrame) -> None:
            parts.append(Path(folder, str(len(parts))))
            frame.write_ipc(parts[-1], compression="lz4")

        write(like.clear())
        yield write
        polars.scan_ipc(parts, glob=False).sink_parquet(file)
