"""One reader for each simulator or trace format, each giving batches of events."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path

    from streamminer.events import Stream


def open_trace(path: str | Path, **options: Any) -> Stream:
    """The events of a trace or recording: a file, compressed or not, a FIFO, or "-" for standard input.

    `options` are the fields of `simulator_adapters.adapter.ReadOptions`.
    """
    from simulator_adapters.adapter import ReadOptions
    from simulator_adapters.opening import stream_of
    from simulator_adapters.trace import Trace

    return stream_of(Trace(path, ReadOptions(**options)))
