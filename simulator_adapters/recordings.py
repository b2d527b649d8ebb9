"""Recordings, behind the same interface as every other trace."""

import io
from collections.abc import Iterator
from dataclasses import replace

from replay_tools.recording import read_recording
from simulator_adapters.trace import Trace
from streamminer.events import Batch, Stream


class _Unpacked(io.RawIOBase):
    """A pipe, or a compressed or growing file, as a plain file that is read forwards."""

    def __init__(self, trace: Trace) -> None:
        self._blocks, self._block = filter(None, trace.blocks()), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if count := self._block.readinto(buffer):
            return count
        self._block = io.BytesIO(next(self._blocks, b""))
        return self._block.readinto(buffer)


def read(trace: Trace) -> Iterator[Batch]:
    is_plain = trace.is_plain_file()
    file = trace.path if is_plain else io.BufferedReader(_Unpacked(trace))
    stream = read_recording(file, trace.options.columns, trace.name)
    functions = trace.source.functions

    def describe() -> None:
        vars(trace.source).update(vars(stream.source), functions=functions or stream.source.functions)
        own = trace.status
        status = stream.status if is_plain else replace(stream.status, state=own.state, progress=own.progress)
        vars(own).update(vars(status), complete=own.complete and status.complete)

    def batches(stream: Stream) -> Iterator[Batch]:
        try:
            for batch in stream:
                describe()
                yield batch
        finally:
            describe()

    describe()
    return batches(stream)
