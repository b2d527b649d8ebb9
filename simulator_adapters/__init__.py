"""One reader for each simulator or trace format, each giving batches of events."""

from __future__ import annotations

from typing import TYPE_CHECKING

from simulator_adapters.adapter import ReadOptions
from streamminer.option_kinds import keywords_of

if TYPE_CHECKING:
    from pathlib import Path

    from streamminer.events import Stream


@keywords_of(ReadOptions)
def open_trace(path: str | Path, options: ReadOptions) -> Stream:
    """The events of a trace or recording: a file, compressed or not, a FIFO, or "-" for standard input."""
    from simulator_adapters.formats import stream_of
    from simulator_adapters.io.trace import Trace

    return stream_of(Trace(path, options))
