"""Mines finished traces."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamminer.api.outputs import Output, occurrence_writer
from streamminer.api.traces import Reading, Trace, expanded, is_file, log
from streamminer.comparison.gate import Gated, subject_of
from streamminer.errors import StreamMinerError, UsageError
from streamminer.executors import Crew, open_executor
from streamminer.option_kinds import OUTPUT, TYPES, keywords_of, option, whole
from streamminer.options import (
    BRIEF_ROWS,
    COMMON,
    Callbacks,
    Confidence,
    Counting,
    MinerOptions,
    Query,
    Range,
    Scale,
    Settings,
    Top,
    is_duration,
)
from streamminer.tables.writing import SUFFIXES, write_table

if TYPE_CHECKING:
    from streamminer.events import Source, Stream
    from streamminer.pipeline.miner import Miner
    from streamminer.results.blocks import Blocks
    from streamminer.results.episodes import Mined
    from streamminer.results.run import Snapshot

EXAMPLES = 3
"""How many episodes get their costliest occurrences, unless the list is brief."""
_OUTPUTS = "Files to write"


@dataclass(frozen=True, kw_only=True)
class Mining(Reading, Callbacks, Query, Settings):
    """What `mine`, `watch` and `report` have in common."""

    details: int | None = option(None, whole(0))  # type: ignore[assignment]

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.longest < self.min_length:
            raise UsageError(
                f"`min_length={self.min_length}` needs a `max_length` of at least that, not {self.longest}"
            )

    def query(self, brief: bool | None = None) -> Query:
        """A brief list has the few episodes that stand out, unless the options ask for others; it is never empty."""
        details = min(self.top or BRIEF_ROWS, 100) if self.details is None else self.details
        query = self.part(Query, details=details)
        if not (self.brief if brief is None else brief):
            return replace(query, examples=self.examples or EXAMPLES)
        chosen = self.min_count, self.min_frequency, self.ascending or self.first or self.last or None
        folds = self.show == "default" and self.sort in ("default", "surprise", "cost") and self.longest != 1
        if folds and chosen == (None, None, None):
            query = replace(query, show="surprising", or_frequent=True)
        return replace(query, top=self.top or BRIEF_ROWS)

    def miner(self, source: Source, **changes: Any) -> Miner:
        from streamminer.pipeline.miner import Miner

        needs_intervals = self.span != "run" or self.sort == "change"
        own = {
            "source": source,
            "interval": self.interval or ("auto" if needs_intervals else None),
            "interval_query": replace(self.query(), details=0, or_frequent=False),
        }
        return Miner(**self.keywords(MinerOptions, **own | changes))

    def open_for_mining(self, trace: Trace) -> Stream:
        """A file is read only as far as the cycle `end`."""
        from streamminer.cycles.ranges import between

        return between(self.open(trace), None, self.cycle_range[1])


@dataclass(frozen=True, kw_only=True)
class MineOptions(Gated, Scale, Mining):
    """`time`, `type`, `pc`, `value` and `sequence` pick the columns of a data frame."""

    output: str | Path | None = option(
        None, OUTPUT, _OUTPUTS, "All results (.json), or the episodes (.csv, .tsv, .jsonl, .parquet)."
    )
    rules_output: str | Path | None = option(None, OUTPUT, _OUTPUTS, "The rules, as a table.")
    occurrences: str | Path | None = option(None, OUTPUT, _OUTPUTS, "Each minimal occurrence of each --pattern.")
    time: str | int | None = option(None)
    type: str | int | None = option(None)
    pc: str | int | None = option(None)
    value: str | int | None = option(None)
    sequence: str | int | None = option(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.occurrences and not self.patterns:
            raise UsageError("`occurrences` needs `patterns`, such as 'l1d_miss -> stall'")
        if len(set(self.outputs)) < len(self.outputs):
            raise UsageError("each output needs a file of its own")

    @property
    def outputs(self) -> list[Path]:
        return [Path(path).resolve() for path in (self.output, self.rules_output, self.occurrences) if path]


@keywords_of(MineOptions)
def mine(events: Trace | Any, options: MineOptions) -> Snapshot:
    """Mine a trace, a recording, a stream or a data frame.

    With an `interval` of cycles, the snapshot has each one's result, unless `on_interval` or an output took them.
    If a pipe or a recording fails part of the way, the error's `result` covers what came before.
    """
    from streamminer.pipeline.session import Worker
    from streamminer.views.progress import progress_bar

    options.check_output(options.output, [events], (".json", *SUFFIXES))
    for table in (options.rules_output, options.occurrences):
        options.check_output(table, [events], SUFFIXES)
    stream, intervals = options.open_for_mining(_as_trace(events, options)), list["Mined"]()
    saved = options.query(brief=False) if options.output or options.rules_output else options.query()
    tables = {options.output: "episodes" if options.longest else "patterns", options.rules_output: "rules"}
    outputs = {
        path: Output(None if Path(path).suffix.lower() == ".json" else own) for path, own in tables.items() if path
    }
    with ExitStack() as stack:
        callbacks: dict[str, Any] = {"interval_query": replace(saved, details=0, or_frequent=False)}
        takers = [*(output.add for output in outputs.values()), *filter(None, [options.on_interval])]
        if options.reports_intervals:
            callbacks["on_interval"] = lambda mined: [take(mined) for take in takers or [intervals.append]]
        if options.occurrences:
            callbacks["on_occurrences"] = stack.enter_context(occurrence_writer(options.occurrences))
        miner = options.miner(stream.source, **callbacks)
        if options.shards > 1:
            stream = stack.enter_context(_shared_out(events, stream, miner, options))
        worker = Worker(stream, miner, options.stopping)
        with_partial_results = not is_file(events) or str(events).endswith(".smr")  # others can be mended
        worker.work()
        if (failure := worker.failure(saved)) and (
            stream.status.complete or not worker.events or not with_partial_results
        ):
            raise failure
        with progress_bar(lambda: ("searching", None), options.progress):
            snapshot = replace(miner.freeze(saved, stream.status)(), intervals=tuple(intervals))
            for path, output in outputs.items():
                output.save(snapshot, path)
            if saved != options.query():
                snapshot = miner.freeze(options.query(), stream.status)()
    if failure:
        failure.result = snapshot
        raise failure
    options.gate.check_run(snapshot)
    return snapshot


@keywords_of(MineOptions)
def mine_each(traces: Iterable[Trace], options: MineOptions) -> Iterator[Snapshot]:
    """Mine several traces, or each in a folder, `jobs` at a time. Those that fail are named after the others."""
    if options.outputs:
        raise UsageError("an output file holds one run: for several, print JSON, which has a line for each")
    alone = options.keywords(jobs=1, scheduler=None, progress=False, stop=None, fail_if=())
    paths = [Path(str(own)).resolve() if options.scheduler else own for own in expanded(traces)]
    failures, subjects = [], []
    with open_executor(options.jobs, options.scheduler) as executor:
        for path, job in [(path, executor.submit(mine, path, **alone)) for path in paths]:
            try:
                subjects.append(subject_of(job.result(), str(path) if is_file(path) else ""))
                yield job.result()
            except (StreamMinerError, OSError) as error:
                failures.append(str(error))
    if failures:
        raise StreamMinerError("\n".join(failures))
    options.gate.check(None, subjects)


def _as_trace(events: Any, options: MineOptions) -> Trace:
    from streamminer.events import Batch, Source, Stream

    if isinstance(events, str | PathLike | Stream):
        return events if isinstance(events, Stream) else str(events)
    if isinstance(events, Batch):
        return Stream([events])
    from streamminer.tables.frames import batches_from_frame

    names = ("time", "type", "pc", "value", "sequence", "sort_by_time", "clock_period", "time_format")
    source = Source()
    return Stream(batches_from_frame(events, source=source, **{name: getattr(options, name) for name in names}), source)


@contextmanager
def _shared_out(trace: Any, stream: Stream, miner: Miner, scale: MineOptions) -> Iterator[Stream]:
    """Gives the stream still to be mined: none of it if `miner` was finished in shards, to be asked inside the block.

    Shards serve clusters and searches. Otherwise the run is followed in order, with its work spread over threads.
    """
    from replay_tools.recording import Recording
    from streamminer.events import Stream
    from streamminer.pipeline.sharded import mine_shards, needs_search, obstacle

    is_recording = is_file(trace) and Path(trace).suffix == ".smr"
    if scale.scheduler and not is_recording:
        raise UsageError(f"workers read their shards from a recording: streamminer convert {trace} --output run.smr")
    recording = Recording(Path(trace).resolve()) if is_recording else None
    if recording and (scale.scheduler or needs_search(miner.settings, recording.names)):
        if not (reason := obstacle(miner.settings, recording.source, recording.names, recording.read)):
            next(iter(stream), None)  # its first batch settles which programs it has
            with open_executor(scale.jobs, scale.scheduler) as executor:
                mine_shards(miner, executor, recording.read, recording.split(scale.shards))
                yield Stream([], miner.source, replace(recording.status, progress=1.0))
            return
        if scale.scheduler:
            log.warning("mining on this machine, since %s", reason)
    miner.crew = Crew(scale.jobs)
    yield replace(stream, batches=miner.crew.ahead(stream)) if is_file(trace) and not scale.follow else stream


@dataclass(frozen=True, kw_only=True)
class BlockOptions(Reading, Confidence, Range, Counting, Top):
    """The options of counting apply inside each block, where position serves as time."""

    boundary: Sequence[str] = option((), TYPES, COMMON, "A block ends with one of these (branch_backward,call,return).")
    gap: int | None = option(None, whole(1), COMMON, "A block also ends at a silence of N cycles.")
    output: str | Path | None = option(None, OUTPUT, COMMON, "Save each rule with its blocks and confidence.")


@keywords_of(BlockOptions)
def blocks(trace: Trace, options: BlockOptions) -> Blocks:
    """Split a run into its unique event sequences, number them, and mine each."""
    from simulator_adapters.formats import recognised_name
    from simulator_adapters.formats.maden import read_blocks
    from streamminer.cycles.ranges import between
    from streamminer.episodes.blocks import BlockTable, check_ordered, listed_blocks
    from streamminer.episodes.blocks.rules import BlockMining
    from streamminer.episodes.blocks.splitting import BOUNDARIES
    from streamminer.events.selection import one_core
    from streamminer.pipeline.miner import Miner

    options.check_output(options.output, [trace], SUFFIXES)
    if is_duration(options.window):
        raise UsageError("in a block, position serves as time: give `window` as a number of events")
    limits = options.part(Settings).longest, options.min_count or 1, options.min_confidence
    in_block = BlockMining(options.only_measure(), *limits, options.keep, options.ignore)
    stream = options.stopping.guard(options.open(trace))
    if (options.format or (is_file(trace) and recognised_name(str(trace)))) == "maden-blocks":
        snapshot: Callable[[int | None], Blocks] = partial(listed_blocks, read_blocks(str(trace)), in_block)
    else:
        table = BlockTable(in_block, options.boundary or BOUNDARIES, options.gap)
        checker = Miner(keep=options.keep, ignore=options.ignore, max_length=1)  # of the types that the options name
        for batch in between(one_core(stream, options.core, required=True), options.start, options.end):
            check_ordered(stream.source)
            checker.update(batch)
            table.update(batch)
        table.finish()
        if mistakes := checker.mistakes(Query(last=options.boundary)):
            raise StreamMinerError(mistakes[0])
        snapshot = table.snapshot
    for note in stream.status.notes:
        log.warning("%s", note)
    if options.output:
        write_table(snapshot(options.top).frame(), options.output)
    return snapshot(options.top or (BRIEF_ROWS if options.brief else None))
