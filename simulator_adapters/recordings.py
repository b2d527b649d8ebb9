"""Recordings, behind the same interface as every other trace."""

from collections.abc import Iterator
from contextlib import ExitStack

from replay_tools.recording import read_recording
from simulator_adapters.trace import Trace
from streamminer.events import Batch, Stream


def read(trace: Trace) -> Iterator[Batch]:
    files = ExitStack()
    stream = read_recording(files.enter_context(trace.as_file()), trace.options.columns)
    functions = trace.source.functions

    def describe() -> None:
        vars(trace.source).update(vars(stream.source), functions=functions or stream.source.functions)
        vars(trace.status).update(vars(stream.status))

    def batches(stream: Stream) -> Iterator[Batch]:
        with files:
            try:
                for batch in stream:
                    describe()
                    yield batch
            finally:
                describe()

    describe()
    return batches(stream)
