"""Writes a stream as a table with one row for each event."""

from pathlib import Path

import numpy as np
import polars as pl

from streamminer.events import COLUMNS, Batch, Stream
from streamminer.events.spool import Spool
from streamminer.tables.writing import table_writer

_HEADINGS = dict(zip(COLUMNS, ("time", "type", "pc", "value", "core", "instructions"), strict=True))


def write_events(stream: Stream, path: str | Path, form: str | None = None) -> int:
    """Give the number of events written. A column may first appear late in a run, so they wait in a spool."""
    spool, pages, names = Spool(), [], Batch.empty().names
    for batch in filter(len, stream):
        pages.append(spool.write(batch.columns()))
        names = batch.names
    present = {"times", "types"}.union(name for page in pages for name, _ in page.layout)
    spelled = pl.Series(names, dtype=pl.Enum(names))

    def frame(batch: Batch) -> pl.DataFrame:
        parts = batch.columns() | {"types": spelled.gather(batch.types)}
        if "instructions" in present:
            parts["instructions"] = batch.retired()
        columns = (name for name in COLUMNS if name in present)
        return pl.DataFrame({_HEADINGS[name]: parts.get(name, np.zeros(len(batch), COLUMNS[name])) for name in columns})

    with table_writer(path, frame(Batch.empty()), form) as write:
        for page in pages:
            write(frame(Batch(names=names, **spool.read(page))))
    return sum(map(len, pages))
