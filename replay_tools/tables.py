"""Writes a stream as a table with one row for each event."""

import io
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from replay_tools.recording import read_recording, write_recording
from streamminer.events import COLUMNS, Batch, Stream

_HEADINGS = dict(zip(COLUMNS, ("time", "type", "pc", "value", "core", "instructions"), strict=True))
_SEPARATORS = {"csv": ",", "tsv": "\t", "text": " "}


def write_table(stream: Stream, file: BinaryIO, form: str, spell: Callable[[str], str] = str) -> int:
    """Write `stream` as "csv", "tsv", "text", "jsonl" or "parquet", and give the number of events.

    A column may first appear late in a run, so the events pass through a temporary recording.
    `spell` gives the text to write for a type's name.
    """
    present = {"times", "types"}

    def noting_columns() -> Iterator[Batch]:
        for batch in stream:
            present.update(batch.columns())
            yield batch

    with tempfile.TemporaryDirectory(prefix="streamminer-") as folder:
        events = write_recording(replace(stream, batches=noting_columns()), spool := Path(folder, "events.smr"))
        columns = [name for name in COLUMNS if name in present]
        (blank,) = _frames(iter([Batch.empty()]), columns, spell)
        frames = _frames(iter(read_recording(spool)), columns, spell)
        if form == "parquet":
            register_io_source(lambda *_: frames, schema=blank.schema).sink_parquet(file)
        else:
            for number, frame in enumerate(chain([blank], frames)):
                text = io.BytesIO()  # polars would write to the descriptor of `file`, past any compressor
                if form == "jsonl":
                    frame.write_ndjson(text)
                else:
                    frame.write_csv(text, separator=_SEPARATORS[form], include_header=not number)
                file.write(text.getbuffer())
    return events


def _frames(batches: Iterator[Batch], columns: list[str], spell: Callable[[str], str]) -> Iterator[pl.DataFrame]:
    spelled = pl.Series([], dtype=pl.String)
    for batch in batches:
        if len(batch.names) > len(spelled):
            spelled = pl.Series([spell(name) for name in batch.names], dtype=pl.String)
        parts = batch.columns() | {"types": spelled.gather(batch.types)}
        if "instructions" in columns:
            parts["instructions"] = batch.retired()
        yield pl.DataFrame({_HEADINGS[name]: parts.get(name, np.zeros(len(batch), COLUMNS[name])) for name in columns})
