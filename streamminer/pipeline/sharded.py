"""Mines one run in shards on an executor, with the results of a single process."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

from streamminer.cycles.stack import CycleStack
from streamminer.episodes.counting.shards import count_shards
from streamminer.events import Batch
from streamminer.events.sampling import Sample
from streamminer.executors import stop_if_abandoned
from streamminer.options import Settings
from streamminer.pipeline.miner import Miner
from streamminer.pipeline.overview import Overview
from streamminer.pipeline.plan import Plan

Read = Callable[[int, int, Collection[str] | None], Iterable[Batch]]
_SPLITTABLE = (
    *("top", "count", "kind", "window", "max_length", "min_count", "min_frequency", "min_confidence", "rules"),
    *("keep", "ignore", "rename", "group", "recent", "min_gap", "max_gap", "retiming"),
)
"""With any other option, a run is mined whole: that is slower, but never wrong."""


def obstacle(settings: Plan) -> str | None:
    """An option in use that carries state along the whole run, so that it cannot be split."""
    plain = Settings().keywords() | {name: getattr(settings, name) for name in _SPLITTABLE}
    plain["core"] = "all" if settings.core == "all" else None
    plain["start"], plain["end"] = settings.cycle_range
    return next((name for name, value in settings.keywords().items() if value != plain[name]), None)


def mine_shards(miner: Miner, executor: Executor, read: Read, edges: Sequence[int]) -> None:
    """Finish a new `miner` on the run that `read(start, end, columns)` gives. Ask it while the executor is open."""
    settings, edges = miner.settings, edges or [0]
    start, end = settings.cycle_range
    start, end = edges[0] if start is None else max(start, edges[0]), edges[-1] if end is None else min(end, edges[-1])
    edges = [start, *(edge for edge in edges if start < edge < end), end] if start < end else []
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
