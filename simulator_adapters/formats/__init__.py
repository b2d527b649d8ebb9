"""The known formats, and how a trace is matched to one and opened. No reader is imported until it is needed."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from simulator_adapters.adapter import Adapter
from simulator_adapters.io.trace import Trace, open_file
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Batch, Stream
from streamminer.tables.columns import is_usual_name

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "streamminer.adapters"
SAMPLE_LINES = 500
ELF_MAGIC = b"\x7fELF"
_BRANCH = re.compile(rb"(?i)((?:0x)?[0-9a-f]+)[ ,;]+[01tn]")
_MOST_HEADINGS = 4
_LIKE_TABLES = ("branches", "maden-cycles", "maden-blocks")
_NOT_TRACES = {
    (b"\xff\xfe", b"\xfe\xff"): "this text is UTF-16: save it as UTF-8",
    (ELF_MAGIC,): "a program, not a trace: run it with `streamminer simulate`, or give it to `elf`",
    (b"PK\3\4",): "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    (b"ARROW1", b"\x93NUMPY"): "an Arrow or numpy file: save it as Parquet or CSV, or give it to the Python API",
}


@lru_cache(maxsize=1)
def _after_newlines(head: bytes) -> bytes:
    """The text with a newline before every line, which is quicker to search for than `^`."""
    return b"\n" + head.replace(b"\r", b"\n")


def _has_line(pattern: bytes) -> Callable[[bytes], object]:
    return lambda head: re.search(b"\n(?:" + pattern + b")", _after_newlines(head))


@lru_cache(maxsize=1)
def _rows(head: bytes) -> list[list[bytes]]:
    """The words of the first whole lines, without blank lines and comments."""
    lines = _after_newlines(head).split(b"\n", SAMPLE_LINES + 1)[1:]
    lines = lines[:-1] or lines
    return [words for line in lines if (words := line.split()) and not words[0].startswith(b"#")]


def _is_champsim(head: bytes) -> bool:
    # Only the first record is judged, so that the reader can say what is wrong with a fork's layout.
    return len(head) >= 64 and any(head[:8]) and max(head[8:10]) <= 1 and not head.startswith((ELF_MAGIC, b"PK\3\4"))


def _is_control_flow(head: bytes) -> bool:
    return len(head) >= 20 and b"\0" in head and not head[::20].strip(b"CRFB")


def _is_branches(head: bytes) -> bool:
    lines = list(map(b" ".join, _rows(head)))
    first = next((at for at, line in enumerate(lines[:_MOST_HEADINGS]) if _BRANCH.fullmatch(line)), None)
    if first is None or not all(map(_BRANCH.fullmatch, lines[first:])):
        return False
    headings = re.findall(r"[^\s,;]+", b" ".join(lines[:first]).decode(errors="replace").lower())
    if any(line[:1].isdigit() for line in lines[:first]) or any(map(is_usual_name, headings)):
        return False
    # Decimal digits alone are `<time> <type>`, unless a heading says otherwise.
    return "taken" in headings or not all(_BRANCH.sub(rb"\1", line).isdigit() for line in lines[first:])


def _is_cycles(head: bytes) -> bool:
    rows = _rows(head)
    if not all(re.fullmatch(rb"(-?\d+ )*\d\d?(\.\d*)?", b" ".join(row)) for row in rows):
        return False
    if not any(b"." in row[-1] for row in rows):
        return False
    widths = {len(row) for row in rows}
    if len(widths) > 1 or widths == {2}:
        return True
    firsts = [float(row[0]) for row in rows]
    if widths == {1} or (firsts == sorted(firsts) and firsts[0] < firsts[-1]):
        return False
    raise StreamMinerError(
        "these lines fit two formats: give `format=maden-cycles` (types, then the cycle's IPC) "
        "or `format=table` (a time, then a type)"
    )


def _is_blocks(head: bytes) -> bool:
    rows = _rows(head)
    if not rows or not all(len(row) == 1 and row[0].isdigit() for row in rows):
        return False
    return max(len(row[0]) for row in rows) > 3


def _adapter(name: str, reader: str, recognises: Callable[[bytes], object], series: bool = False) -> Adapter:
    return Adapter(name, f"simulator_adapters.{reader}", recognises, series)


# The first that recognises a trace reads it, so the least particular come last.
BUILT_IN = (
    _adapter("recording", "formats.recordings:read", lambda head: head.startswith(b"\x89SMR")),
    _adapter("parquet", "formats.tables:read_parquet", lambda head: head.startswith(b"PAR1")),
    _adapter("maden-binary", "formats.maden:read_control_flow", _is_control_flow),
    _adapter("champsim", "formats.champsim:read", _is_champsim),
    _adapter("kanata", "formats.kanata:read", _has_line(rb"Kanata[ \t]+\d")),
    _adapter("vcd", "formats.vcd:read", _has_line(rb"[ \t]*\$(date|version|timescale|scope|var)\s")),
    _adapter("gem5-stats", "gem5.statistics:read", _has_line(rb"-+ Begin Simulation Statistics"), series=True),
    _adapter("gem5", "gem5.log:read", _has_line(rb"O3PipeView:| *\d+: [A-Za-z_][\w.\[\]-]*(:| [AT]\d+ )")),
    _adapter("heartbeats", "formats.heartbeats:read", _has_line(rb"Heartbeat CPU|\*\*\* ChampSim "), series=True),
    _adapter("spike", "formats.spike:read", _has_line(rb"(?:[:(]\S* )*core +\d+: ")),
    _adapter("lackey", "formats.lackey:read", _has_line(rb"==\d+== Lackey|I  [0-9a-f]+,\d")),
    _adapter("bbv", "formats.block_vectors:read", _has_line(rb"T:\d+:\d"), series=True),
    _adapter("jsonl", "formats.tables:read_json_lines", lambda head: re.match(rb'\s*(\[\s*)?\{\s*"', head)),
    _adapter("branches", "formats.branches:read", _is_branches),
    _adapter("maden-cycles", "formats.maden:read_cycles", _is_cycles),
    _adapter("maden-blocks", "formats.maden:read_block_events", _is_blocks),
    _adapter("table", "formats.tables:read_text", lambda head: b"\0" not in head),
)
ALIASES = {"csv": "table", "tsv": "table", "text": "table", "o3pipeview": "gem5", "maden-runs": "maden-cycles"}


@cache
def adapters() -> tuple[Adapter, ...]:
    """Every adapter: those of other packages, then ours."""
    from importlib.metadata import entry_points

    return *filter(None, map(_loaded, entry_points(group=ENTRY_POINT_GROUP))), *BUILT_IN


def _loaded(entry: EntryPoint) -> Adapter | None:
    """Another package's adapter. A broken one is named and left out, so that other formats can still be read."""
    try:
        adapter = entry.load()
        if not isinstance(adapter, Adapter):
            raise TypeError("it is not an Adapter")
    except Exception as error:
        logging.getLogger("streamminer").warning(f"left out the adapter {entry.name} ({entry.value}): {error!r}")
        return None
    return adapter


def recognised_name(path: str | Path) -> str | None:
    """The name of a file's format; None if it is unknown, or if the file is a pipe, which looking would consume."""
    if not Path(path).is_file():
        return None
    with open_file(path) as trace:
        adapter = _recognised(trace, trace.head)
    return adapter.name if adapter else None


def _recognised(trace: Trace, head: bytes) -> Adapter | None:
    """The adapter that claims `head`. A user who picks columns has a table, whatever else its lines resemble."""
    picks_columns = trace.options.time_column is not None or trace.options.type_column is not None
    candidates = (adapter for adapter in adapters() if not (picks_columns and adapter.name in _LIKE_TABLES))
    with trace.naming_errors():
        return next((adapter for adapter in candidates if adapter.recognises(head)), None)


def _named(name: str) -> Adapter:
    known = adapters()
    for adapter in known:
        if adapter.name.lower() == ALIASES.get(name.lower(), name.lower()):
            return adapter
    raise UsageError(f"`format={name}`: unknown format: choose from {', '.join(adapter.name for adapter in known)}")


def stream_of(trace: Trace) -> Stream:
    """A file's format is settled at once. A pipe's is settled while iterating, so that opening never waits."""
    from simulator_adapters.programs import with_programs

    options = trace.options
    chosen = _named(options.format) if options.format else None
    batches = _when_recognised(trace, chosen) if trace.is_live else _read(trace.with_head(), chosen)
    return with_programs(Stream(_closing(trace, batches), trace.source, trace.status), options.elf)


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
    adapter = chosen or _recognised(trace, trace.head)
    if adapter:
        return adapter.read(trace)
    for magic, cause in _NOT_TRACES.items():
        if trace.head.startswith(magic):
            raise trace.error(cause)
    raise trace.error(f"unknown format: give `format`, one of {', '.join(known.name for known in adapters())}")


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
        adapter = _recognised(trace, head) if head else None
    except StreamMinerError:
        return False
    if adapter and adapter.name == "table":
        from simulator_adapters.formats.tables import starts_table

        return starts_table(trace, head)
    return adapter is not None
