"""Mines one run in shards on an executor, with the results of a single process."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

from streamminer.cycles.stack import CycleStack
from streamminer.episodes.counting.shards import count_shards
from streamminer.episodes.counting.table import fits
from streamminer.events import Batch, Source
from streamminer.events.regions import MARKS
from streamminer.events.sampling import Sample
from streamminer.executors import stop_if_abandoned
from streamminer.options import Settings
from streamminer.pipeline.miner import Miner
from streamminer.pipeline.overview import Overview
from streamminer.pipeline.plan import Plan
from streamminer.wire.advice import ASK

Read = Callable[[int, int, Collection[str] | None], Iterable[Batch]]
_SPLITTABLE = (
    *("top", "count", "kind", "window", "max_length", "min_count", "min_frequency", "min_confidence", "rules"),
    *("keep", "ignore", "rename", "group", "recent", "min_gap", "max_gap", "retiming"),
)
"""With any other option, a run is followed in order."""


def needs_search(settings: Plan, names: tuple[str, ...]) -> bool:
    """Whether these types are too many for a table."""
    relabeller = settings.relabeller()
    types = len(relabeller.update(Batch.empty(names)).names if relabeller else names)
    return not all(fits(types, measure, settings.longest) for measure in settings.searches)


def obstacle(settings: Plan, source: Source, names: tuple[str, ...], read: Read) -> str | None:
    """Why a run cannot be split, if an option or the run itself carries state along the whole of it."""
    plain = Settings().keywords() | {name: getattr(settings, name) for name in _SPLITTABLE}
    plain["start"], plain["end"] = settings.cycle_range
    plain["core"] = "all" if settings.core == "all" else None
    if name := next((name for name, value in settings.keywords().items() if value != plain[name]), None):
        return f"`{name}` follows the run in order"
    if (
        source.series
        or (source.find_stalls and "commit" in names and "stall" not in names)
        or {*MARKS, ASK} & set(names)
    ):
        return "this run's intervals, stalls or regions are found as it is read"
    whole = read(-(2**63), 2**63 - 1, ("cores", "sequences"))
    if settings.core != "all" and any(batch.column("cores").any() or batch.sequences is not None for batch in whole):
        return "this run has several sequences"
    return None


def mine_shards(miner: Miner, executor: Executor, read: Read, edges: Sequence[int]) -> None:
    """Finish a new `miner` on the run that `read(start, end, columns)` gives. Ask it while the executor is open."""
    settings, edges = miner.settings, edges or [0]
    start, end = settings.cycle_range
    start, end = edges[0] if start is None else max(start, edges[0]), edges[-1] if end is None else min(end, edges[-1])
    edges = [start, *(edge for edge in edges if start < edge < end), end] if start < end else []
    miner.settle(read(start, end, None))
    settings = miner.settings
    job = _Job(settings, miner.source.series, read)
    stack = executor.submit(job.charge, miner.sequence().stack, start, end)  # it learns as it goes, so it is one task
    counters, summaries = count_shards(
        executor, job.read_prepared, edges, list(settings.searches.values()), job.summary
    )
    sequence = miner.sequence()
    sequence.counters.clear()
    sequence.stack = CycleStack()
    miner.finish()
    sequence.counters.update(zip(settings.searches, counters, strict=True))  # type: ignore[arg-type]
    sequence.stack = stack.result()
    for summary in summaries:
        sequence.overview.extend(summary.overview)
        sequence.sample.extend(summary.sample)
        sequence.seen_names = max(sequence.seen_names, summary.names, key=len)


@dataclass(frozen=True, slots=True)
class _Prepared(Batch):
    original: Batch = field(default_factory=Batch.empty)


@dataclass
class _Summary:
    overview: Overview
    sample: Sample
    names: tuple[str, ...] = ()

    def update(self, batch: _Prepared) -> None:
        self.names = batch.original.names
        self.overview.add_original(batch.original)
        self.overview.add_prepared(batch)
        self.sample.update(batch.original, batch.original if batch.names is batch.original.names else batch)


@dataclass(frozen=True)
class _Job:
    settings: Plan
    series: bool
    read: Read

    def read_prepared(self, start: int, end: int) -> Iterator[Batch]:
        relabeller = self.settings.relabeller()
        for original in self.read(start, end, ("pcs", "instructions", "cores")):
            batch = relabeller.update(original) if relabeller else original
            yield _Prepared(batch.times, batch.types, batch.names, batch.pcs, original=original)

    def charge(self, stack: CycleStack, start: int, end: int) -> CycleStack:
        for batch in self.read(start, end, None):
            stop_if_abandoned()
            stack.update(batch)
        stack.finish()
        return stack

    def summary(self, start: int, end: int) -> _Summary:
        return _Summary(Overview(self.series), Sample.for_window(self.settings.window_cycles))
