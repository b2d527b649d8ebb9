"""Opens what the other functions are given; converts and replays traces."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from simulator_adapters import open_trace
from simulator_adapters.adapter import ReadOptions
from streamminer.api.steering import steered
from streamminer.errors import StreamMinerError, UsageError
from streamminer.files import check_output
from streamminer.option_kinds import OUTPUT, SWITCH, choice, keywords_of, number, option
from streamminer.options import COMMON, Connection
from streamminer.tables.durations import spelled
from streamminer.tables.writing import FORMS, suffixes

if TYPE_CHECKING:
    from streamminer.events import Stream
    from streamminer.events.selection import Stop

Trace: TypeAlias = "str | Path | Stream"
"""The path of a trace or recording, "-" for standard input, or a stream."""

log = logging.getLogger("streamminer")
_NOT_WRITTEN = (".json", ".xlsx", ".xls", ".html", ".npy", ".vcd")


@dataclass(frozen=True, kw_only=True)
class Reading(ReadOptions):
    """How a function reads its traces.

    Attributes:
        stop: once it is requested, the results cover what had been read.
        progress: draw a bar on standard error, if that is a terminal.
        brief: list only the few rows that a person would read, as the commands' text does. Files still get all.
    """

    stop: Stop | None = option(None)
    progress: bool = option(False)
    brief: bool = option(False)

    @cached_property
    def stopping(self) -> Stop:
        from streamminer.events.selection import Stop

        return self.stop or Stop()

    def open(self, trace: Trace, **changes: Any) -> Stream:
        from streamminer.views.progress import with_progress

        stream = (
            open_trace(trace, **self.keywords(ReadOptions, **changes)) if isinstance(trace, str | PathLike) else trace
        )
        return steered(with_progress(stream) if self.progress else stream)

    def check_output(self, output: str | Path | None, traces: Iterable[Any], suffixes: Sequence[str] = ()) -> None:
        """The files that the options name are inputs too."""
        inputs = [str(own) for own in (*traces, *self.files()) if isinstance(own, str | PathLike)]
        check_output(output, inputs, suffixes, of_events=isinstance(self, Converting))


def is_file(trace: Any) -> bool:
    """Whether a trace can be read again."""
    return isinstance(trace, str | PathLike) and Path(trace).is_file()


def expanded(traces: Trace | Iterable[Trace]) -> list[Trace]:
    """One trace or several, with the files of each folder in its place."""
    found: list[Any] = []
    for trace in [traces] if isinstance(traces, str | PathLike) or hasattr(traces, "batches") else traces:
        if not isinstance(trace, str | PathLike) or not Path(trace).is_dir():
            found.append(trace)
        elif inside := sorted(path for path in Path(trace).iterdir() if path.is_file() and path.name[0] != "."):
            found += inside
        else:
            raise StreamMinerError(f"{trace}: the folder holds no trace")
    return found


@contextmanager
def recorded_apart(stream: Stream) -> Iterator[Path]:
    """A temporary recording of `stream`, for a job that reads it twice or in parts."""
    from replay_tools.recording import write_recording

    with tempfile.TemporaryDirectory(prefix="streamminer-") as folder:
        write_recording(stream, path := Path(folder, "run.smr"))
        yield path


@dataclass(frozen=True, kw_only=True)
class Converting(Reading):
    output: str | Path | None = option(None, OUTPUT, COMMON, "What to write; - is standard output, for a table.")
    form: str | None = option(
        None,
        choice("recording", *dict.fromkeys(FORMS.values())),
        COMMON,
        "The format, if the name does not tell.",
        "--as",
    )


@keywords_of(Converting)
def convert(trace: Trace, options: Converting) -> int:
    """Write a trace as a recording or a table, and give the number of events.

    A pipe or a simulator cannot be read twice, so a stop or a failure ends its output early instead of cancelling it.
    """
    from replay_tools.conversion import write_events
    from replay_tools.recording import write_recording

    output = str(options.given("output"))
    suffix, compression = suffixes(output)
    if not options.form and suffix in _NOT_WRITTEN:
        raise UsageError(f"{output}: cannot write {suffix}: end the name in .smr or one of {', '.join(FORMS)}")
    form = options.form or FORMS.get(suffix, "csv" if output == "-" else "recording")
    if (form in ("recording", "parquet") and compression) or (form == "recording" and output == "-"):
        raise UsageError(f"{output}: a {form} is a file of its own, and already compressed: choose another name")
    options.check_output(None if output == "-" else output, [trace])
    stream = options.open(trace)
    if options.follow or not is_file(trace):
        stream = options.stopping.guard(stream, keep_failure=True)
    events = write_recording(stream, output) if form == "recording" else write_events(stream, output, form)
    place = "standard output" if output == "-" else output
    if failure := options.stopping.failure:
        raise StreamMinerError(f"{failure}; {place} holds the {events:,} events before that")
    if stream.source.series and form != "recording":
        stream.status.notes.append("each value is a count over an interval; to mine them so, write a recording")
    if (unit := stream.source.time_unit) and form != "recording":
        stream.status.notes.append(f"the times count steps of {spelled(1, unit)}; a recording would keep their unit")
    for line in (*stream.status.notes, f"wrote {events:,} events to {place}"):
        log.info("%s", line)
    return events


@dataclass(frozen=True, kw_only=True)
class Replaying(Connection, Reading):
    rate: float | None = option(None, number(metavar="N", above=True), COMMON, "Events per second, such as 2e6.")
    never_wait: bool = option(False, SWITCH, COMMON, "Lose events rather than wait for the miner, which counts them.")


@keywords_of(Replaying)
def replay(trace: Trace, options: Replaying) -> None:
    """Publish a trace as if its simulator were running. It returns once a miner has every event."""
    from replay_tools.pacing import paced
    from streamminer.wire.publisher import publish

    stream = options.open(trace)
    sent = paced(stream, options.rate) if options.rate else stream
    publish(sent, options.endpoint, wait=not options.never_wait, keys=options.keys)
    for note in stream.status.notes:
        log.info("%s", note)
