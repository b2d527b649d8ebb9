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
_GEM5_LINE = rb"(?: *\d+; )?O3PipeView:| *\d+: [A-Za-z_][\w.\[\]-]*(:| [AT]\d+ )| +\d+ +\d+ +\w+ +\w+ +\w*>\w* +\[0x"
_IBEX_LINE = (
    rb"[ \t]*Time\s+Cycles?\s+PC\s+Ins(n|tr)\s+(Decoded|Mnemonic)"
    rb"|[ \t]*[\d.]+( ?[npfu]s)?[ \t]+\d+[ \t]+[0-9a-f]{8}[ \t]+([0-9a-f]{4}){1,2}[ \t]+[a-z].*[ \t]x\d+[=:]0x"
)
_CVA6_LINE = rb"[ \t]*\d+(\s+0x[0-9a-f]+\s+[MSUD]\s+\(0x|ns\s+\d+\s+[MSUD]\s+[0-9a-f]+\s+[01]\s)"
_PERF_LINE = (
    rb'#\s+time\s.*counts\s+unit\s+events|\{"interval" : .*"counter-value"'
    rb"| *\d+\.\d{9}([,;|\t][^,;|\t\n]*){3,9}[,;|\t]\d+[,;|\t]\d+\.\d\d[,;|\t]"
)
_MOST_HEADINGS = 4
_LIKE_TABLES = ("branches", "maden-cycles", "maden-blocks", "spmf", "ibex", "perf-stat")
_NOT_READ = {
    ELF_MAGIC: "a program, not a trace: run it with `streamminer simulate`, or give it to `elf`",
    rb"PK\x03\x04": "a zip archive: unpack it",
    rb"ARROW1|\x93NUMPY|\x89HDF|SQLite format": "an Arrow, numpy, HDF5 or SQLite file: save it as Parquet or CSV",
    rb"\0{7}\x01\x49|\xfe\0\0\0[\s\S]{13}\x1f\x8b": "an FST waveform: convert it with GTKWave's `fst2vcd`",
    rb"GHDLwave": "a GHW waveform: run GHDL with --vcd=FILE",
    rb"gem5[\0-\x7f]\n": "one of gem5's protobuf traces: decode it with a script in gem5's util folder, or use `watch`",
    rb"PERFILE2|(#.*\n)*.{1,40} \d+(/\d+)? +(\[\d+\] +)?\d+\.\d{6,9}: +(\d+ +)?\S+:\s": (
        "perf's samples: make a table of them with `perf script -F time,event | tr -d :`, and give `time_format=s`"
    ),
    rb"\s*(<[?!][^>]*>\s*)*<log\b": "an XES log: save it as CSV, as pm4py.read_xes(PATH).to_csv(NAME) does",
    rb"\s*<(\?xml|!DOCTYPE|html)": "XML, not a table: save it as CSV",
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
    return len(head) >= 64 and any(head[:8]) and max(head[8:10]) <= 1


def _is_control_flow(head: bytes) -> bool:
    codes = head[: len(head) // 20 * 20 : 20]
    return b"\0" in head and 2 * sum(map(codes.count, b"CRFB")) > len(codes)


def _is_workbook(head: bytes) -> bool:
    is_zipped = head.startswith(b"PK\3\4") and re.search(rb"\0(xl/|\[Content_Types\])|opendocument\.spread", head)
    return bool(is_zipped) or head.startswith(b"\xd0\xcf\x11\xe0")


def _is_json(head: bytes) -> bool:
    return any(re.match(rb'(\[ ?)?\{ ?("[^"]|$)', b" ".join(row)) for row in _rows(head)[:_MOST_HEADINGS])


def _is_spmf(head: bytes) -> bool:
    if re.match(rb"\s*@(CONVERTED_FROM|ITEM=)", head) or _has_line(rb"[\d<][\d<> -]* -1 +-2(?!\S)")(head):
        return True
    lines = [
        re.fullmatch(rb"(\d+(?: \d+)*) ?\| ?(\d{1,18})", b" ".join(row))
        for row in _rows(head)
        if row[0][0] not in b"%@"
    ]
    items, times = [own[1] for own in lines if own], [int(own[2]) for own in lines if own]
    if not lines or not all(lines) or any(b" " in own for own in items):
        return bool(lines) and all(lines)
    if times != sorted(times) or (len(set(times)) < len(times) and _is_sorted(items)):
        return False
    if _is_sorted(items):
        raise _two_formats("spmf", "types, then their time")
    return True


def _is_sorted(numbers: list[bytes]) -> bool:
    return list(map(float, numbers)) == sorted(map(float, numbers))


def _two_formats(other: str, meaning: str) -> StreamMinerError:
    return StreamMinerError(
        f"these lines fit two formats: give `format={other}` ({meaning}) or `format=table` (a time, then a type)"
    )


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
    widths, firsts = {len(row) for row in rows}, [row[0] for row in rows]
    could_be_times = min(widths) > 1 and _is_sorted(firsts) and firsts[0] != firsts[-1]
    if not could_be_times and (len(widths) > 1 or widths == {2}):
        return True
    if widths == {1} or (could_be_times and len(widths) == 1 and widths != {2}):
        return False
    raise _two_formats("maden-cycles", "types, then the cycle's IPC")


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
    _adapter("workbook", "formats.workbooks:read", _is_workbook),
    _adapter("maden-binary", "formats.maden:read_control_flow", _is_control_flow),
    _adapter("champsim", "formats.champsim:read", _is_champsim),
    _adapter("kanata", "formats.kanata:read", _has_line(rb"Kanata[ \t]+\d")),
    _adapter("vcd", "formats.vcd:read", _has_line(rb"[ \t]*\$(date|version|timescale|scope|var)\s")),
    _adapter("gem5-stats", "gem5.statistics:read", _has_line(rb"-+ Begin Simulation Statistics"), series=True),
    _adapter("gem5", "gem5.log:read", _has_line(_GEM5_LINE)),
    _adapter("heartbeats", "formats.heartbeats:read", _has_line(rb"Heartbeat CPU|\*\*\* ChampSim "), series=True),
    _adapter("spike", "formats.spike:read", _has_line(rb"(?:[:(]\S* )*core +\d+: |[0-3]\s0x\w+\s\(0x")),
    _adapter("ibex", "formats.commit_logs:read_ibex", _has_line(_IBEX_LINE)),
    _adapter("cva6", "formats.commit_logs:read_cva6", _has_line(_CVA6_LINE)),
    _adapter("rocket", "formats.commit_logs:read_rocket", _has_line(rb"C *\d+:\s+\d+\s+\[[01]\] pc=\[")),
    _adapter("perf-stat", "formats.perf_stat:read", _has_line(_PERF_LINE), series=True),
    _adapter("lackey", "formats.lackey:read", _has_line(rb"==\d+== Lackey|I  [0-9a-f]+,\d")),
    _adapter("bbv", "formats.block_vectors:read", _has_line(rb"T:\d+:\d"), series=True),
    _adapter("jsonl", "formats.tables:read_json_lines", _is_json),
    _adapter("spmf", "formats.spmf:read", _is_spmf),
    _adapter("branches", "formats.branches:read", _is_branches),
    _adapter("maden-cycles", "formats.maden:read_cycles", _is_cycles),
    _adapter("maden-blocks", "formats.maden:read_block_events", _is_blocks),
    _adapter("table", "formats.tables:read_text", lambda head: b"\0" not in head),
)
ALIASES = {"o3pipeview": "gem5", "maden-runs": "maden-cycles", "boom": "spike", "xlsx": "workbook"}
ALIASES |= dict.fromkeys(("csv", "tsv", "text"), "table")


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
    if _why_not_read(head):  # unless another package reads it
        candidates = (adapter for adapter in candidates if adapter not in BUILT_IN)
    with trace.naming_errors():
        return next((adapter for adapter in candidates if adapter.recognises(head)), None)


def _why_not_read(head: bytes) -> str | None:
    return next((cause for start, cause in _NOT_READ.items() if re.match(start, head) and not _is_workbook(head)), None)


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
    names = ", ".join(known.name for known in adapters())
    raise trace.error(
        _why_not_read(trace.head) or f"unknown format: give `format`, one of {names} (no table has NUL bytes)"
    )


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
