"""`streamminer convert`: any trace as a recording or a table."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamminer.cli.present import with_progress
from streamminer.cli.reading import Reading, trace_options
from streamminer.cli.stopping import first_ctrl_c
from streamminer.errors import StreamMinerError, UsageError
from streamminer.files import atomic_output
from streamminer.views.safe import printable, spreadsheet_text

if TYPE_CHECKING:
    from streamminer.events import Batch, Stream

_TABLES = {".csv": "csv", ".tsv": "tsv", ".txt": "text", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_COMPRESSIONS = (".gz", ".xz", ".bz2", ".zst")
_NOT_WRITTEN = (".json", ".xlsx", ".xls", ".html", ".npy", ".vcd")


@click.command()
@click.argument("trace")
@click.option("--output", required=True, metavar="FILE", help="What to write; - is standard output, for a table.")
@click.option(
    "--as",
    "form",
    type=click.Choice(["recording", *dict.fromkeys(_TABLES.values())]),
    help="The output's format, if its name does not tell.",
)
@trace_options
def command(trace: str, output: str, form: str | None, reading: Reading) -> None:
    """Turn any trace into a recording, which is small and the fastest to read, or into a table.

    \b
    Example:
      streamminer convert gem5.log.gz --output run.smr
      streamminer convert run.smr --output run.csv

    Names that end in .csv, .tsv, .txt, .jsonl or .parquet give tables; add .gz, .xz, .bz2 or .zst to compress
    one. From a pipe or with --follow, Ctrl-C ends the output where it is.
    """
    name = Path(output.lower())
    compression = name.suffix if name.suffix in _COMPRESSIONS else ""
    suffix = Path(name.stem).suffix if compression else name.suffix
    if not form and suffix in _NOT_WRITTEN:
        raise UsageError(f"{output}: cannot write {suffix}: end the name in .smr or one of {', '.join(_TABLES)}")
    form = form or _TABLES.get(suffix, "csv" if output == "-" else "recording")
    if (form in ("recording", "parquet") and compression) or (form == "recording" and output == "-"):
        raise UsageError(f"{output}: a {form} is a file of its own, and already compressed: choose another name")
    if Path(output).exists() and Path(trace).exists() and Path(output).samefile(trace):
        raise UsageError(f"{output}: is the trace itself: choose another name")
    stream = reading.open(trace)
    with _kept_if_live(stream) as kept:
        events = _write(with_progress(kept), output, form, compression)
        if stream.source.series and form != "recording":
            stream.status.notes.append("each value is a count over an interval; to mine them so, write a recording")
        place = "standard output" if output == "-" else output
        for line in (*stream.status.notes, f"wrote {events:,} events to {place}"):
            click.echo(f"streamminer: {printable(line)}", err=True)


def _write(stream: Stream, output: str, form: str, compression: str) -> int:
    from replay_tools.recording import write_recording

    if form == "recording":
        return write_recording(stream, output)
    from xopen import xopen

    from replay_tools.tables import write_table

    with ExitStack() as stack:
        file = sys.stdout.buffer if output == "-" else stack.enter_context(atomic_output(output))
        if compression:
            file = stack.enter_context(xopen(file, "wb", threads=0, format=compression[1:]))
        return write_table(stream, file, form, spreadsheet_text if form in ("csv", "tsv") else str)


@contextmanager
def _kept_if_live(stream: Stream) -> Iterator[Stream]:
    """A pipe cannot be read twice, so Ctrl-C or a bad line ends its output early instead of cancelling it."""
    if stream.status.state != "waiting":
        yield stream
        return
    failures: list[StreamMinerError] = []

    def batches() -> Iterator[Batch]:
        try:
            for batch in stream:
                yield batch
                if interrupted():
                    break
        except StreamMinerError as error:
            failures.append(error)
        if interrupted() or failures:
            stream.status.complete = False
            stream.status.notes.append("stopped before the end of the trace")

    with first_ctrl_c() as interrupted:
        yield replace(stream, batches=batches())
    if failures:
        raise failures[0]
