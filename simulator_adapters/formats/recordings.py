"""Recordings, behind the same interface as every other trace."""

import io
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from typing import BinaryIO

from replay_tools.recording import read_recording
from simulator_adapters.io.chunks import IDLE_SECONDS
from simulator_adapters.io.trace import Trace
from streamminer.events import Batch


class _Unpacked(io.RawIOBase):
    """A pipe, or a compressed or growing file, as a plain file that is read forwards. It ends once `abandoned`."""

    def __init__(self, trace: Trace) -> None:
        self._blocks, self._block = trace.blocks(), io.BytesIO()
        self.abandoned = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while not (count := self._block.readinto(buffer)):
            if self.abandoned or (block := next(self._blocks, None)) is None:
                break
            self._block = io.BytesIO(block)
        return count


def read(trace: Trace) -> Iterator[Batch]:
    if trace.is_live:
        return _while_arriving(trace)
    return _batches(trace, trace.path if trace.is_plain_file() else io.BufferedReader(_Unpacked(trace)))


def _while_arriving(trace: Trace) -> Iterator[Batch]:
    """The reader of recordings waits for whole frames, so it runs in a thread while this gives empty batches."""
    file = _Unpacked(trace)

    def arriving() -> Generator[Batch, None, None]:
        yield from _batches(trace, io.BufferedReader(file))

    idle = Batch.empty()
    with closing(arriving()) as batches, ThreadPoolExecutor(1) as thread:
        try:
            while True:
                coming = thread.submit(next, batches, None)
                while not wait([coming], IDLE_SECONDS).done:
                    yield idle
                if (batch := coming.result()) is None:
                    return
                idle = Batch.empty(batch.names)
                yield batch
        finally:
            file.abandoned = True


def _batches(trace: Trace, file: str | BinaryIO) -> Iterator[Batch]:
    stream = read_recording(file, trace.options.columns, trace.name)
    own = trace.status
    noted: list[str] = []

    def describe() -> None:
        vars(trace.source).update(vars(stream.source))
        status = stream.status
        if not isinstance(file, str):
            status = replace(status, state=own.state, progress=own.progress)
        others = [note for note in own.notes if note not in noted]
        noted[:] = status.notes
        vars(own).update(vars(status), complete=own.complete and status.complete, notes=[*noted, *others])

    def batches() -> Iterator[Batch]:
        try:
            for batch in stream:
                describe()
                yield batch
        finally:
            describe()

    describe()
    return batches()
