"""Writes a stream as a table with one row for each event."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from replay_tools.recording import Recording, write_recording
from streamminer.events import COLUMNS, Batch, Stream
from streamminer.tables.writing import table_writer

_HEADINGS = {name: own.heading for name, own in COLUMNS.items()} | {"sequences": "case"}
"""Those that are found again without an option."""


def write_events(stream: Stream, path: str | Path, form: str | None = None) -> int:
    """Give the number of events written. A column may first appear late, so they wait in a temporary recording."""
    import polars

    present = {"times", "types"}

    def noted(batch: Batch) -> Batch:
        present.update(batch.columns())
        return batch

    def frame(batch: Batch) -> polars.DataFrame:
        parts: dict[str, Any] = {name: batch.column(name) for name in COLUMNS if name in present}
        parts["types"] = spelled.gather(batch.types)
        if "instructions" in present:
            parts["instructions"] = batch.retired()
        return polars.DataFrame({_HEADINGS[name]: part for name, part in parts.items()})

    with tempfile.TemporaryDirectory(prefix="streamminer-") as folder:
        write_recording(replace(stream, batches=map(noted, filter(len, stream))), waiting := Path(folder, "run.smr"))
        recording = Recording(waiting)
        spelled = polars.Series(recording.names, dtype=polars.Enum(recording.names))
        with table_writer(path, frame(Batch.empty()), form) as write:
            for batch in recording.read():
                write(frame(batch))
    return recording.events
