"""Finds the adapter of a trace and gives its events as a stream."""

from collections.abc import Iterable, Iterator

from simulator_adapters import formats
from simulator_adapters.adapter import Adapter
from simulator_adapters.trace import Trace
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Batch, Stream

_NOT_TRACES = {
    (b"\xff\xfe", b"\xfe\xff"): "this text is UTF-16: save it as UTF-8",
    (formats.ELF_MAGIC,): "a program, not a trace: run it with `streamminer simulate`, or give it to --elf",
    (b"PK\3\4",): "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    (b"ARROW1", b"\x93NUMPY"): "an Arrow or numpy file: save it as Parquet or CSV, or give it to the Python API",
}


def stream_of(trace: Trace) -> Stream:
    """A file's format is settled at once. A pipe's is settled while iterating, so that opening never waits."""
    options = trace.options
    if options.clock_period is not None and not 0 < options.clock_period < 2**62:
        raise UsageError(f"--clock-period {options.clock_period}: give a number above 0")
    chosen = formats.named(options.format) if options.format else None
    if options.elf:
        from streamminer.symbols import read_functions

        trace.source.functions = read_functions(options.elf)
    batches = _when_recognised(trace, chosen) if trace.is_live else _read(trace.with_head(), chosen)
    return Stream(_closing(trace, batches), trace.source, trace.status)


def _closing(trace: Trace, batches: Iterable[Batch]) -> Iterator[Batch]:
    try:
        yield from batches
        trace.status.state = "finished"
    finally:
        trace.close()


def _read(trace: Trace, chosen: Adapter | None) -> Iterable[Batch]:
    if not trace.head:
        trace.finish_empty()
        return ()
    adapter = chosen or formats.recognised(trace, trace.head)
    if adapter:
        return adapter.read(trace)
    for magic, cause in _NOT_TRACES.items():
        if trace.head.startswith(magic):
            raise trace.error(cause)
    raise trace.error(f"unknown format: give --format, one of {', '.join(known.name for known in formats.adapters())}")


def _when_recognised(trace: Trace, chosen: Adapter | None) -> Iterator[Batch]:
    judged = 0
    while trace.extend_head():
        if len(trace.head) > judged and (chosen or _is_telling(trace)):
            break
        judged = len(trace.head)
        yield Batch.empty()
    yield from _read(trace, chosen)


def _is_telling(trace: Trace) -> bool:
    """Whether the little that a slow pipe has sent settles its format. A simulator's banner does not."""
    head = trace.head if b"\0" in trace.head else trace.head.rpartition(b"\n")[0]
    try:
        adapter = formats.recognised(trace, head) if head else None
    except StreamMinerError:
        return False
    if adapter and adapter.name == "table":
        from simulator_adapters.tables.layout import has_layout

        return has_layout(head, trace.options)
    return adapter is not None
