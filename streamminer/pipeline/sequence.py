"""Mines one sequence of events: a whole run, or one core of it."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamminer.cycles.causes import CauseLog
from streamminer.cycles.stack import CoreCycles, CycleStack
from streamminer.cycles.summary import Summary, stack_of
from streamminer.cycles.symbols import Symbols
from streamminer.episodes.anchored import anchored_episodes
from streamminer.episodes.counting import EpisodeCounter
from streamminer.episodes.detail import Examiner
from streamminer.episodes.occurrences import Occurrences, Tally
from streamminer.episodes.table import EpisodeTable
from streamminer.events import Batch, Source
from streamminer.events.derived import Deriver
from streamminer.events.sampling import Sample
from streamminer.events.spool import Spool, Spooled
from streamminer.options import DEFAULT_WINDOW, MAX_WINDOW, Measure, Query
from streamminer.pipeline.answer import Counted
from streamminer.pipeline.intervals import Interval, ReportIntervals
from streamminer.pipeline.named import NamedCounts
from streamminer.pipeline.overview import Overview
from streamminer.pipeline.plan import Plan
from streamminer.results.cycles import Stack
from streamminer.results.episodes import Episode

NO_SYMBOLS = Symbols(Source())


class Charges(NamedTuple):
    cores: list[CoreCycles]
    stack: Stack | None
    log: CauseLog | None
    symbols: Symbols


class SequenceMiner:
    """Prepares events, then feeds the counters, the named patterns, the sample and the cycle stack.

    `on_interval(sequence)` is called as each report interval ends.
    """

    def __init__(
        self,
        settings: Plan,
        source: Source,
        core: int | None = None,
        on_interval: Callable[[SequenceMiner], None] | None = None,
        on_occurrences: Callable[[str, Occurrences], object] | None = None,
    ) -> None:
        self.settings, self.source, self.core = settings, source, core
        self.overview = Overview(source.series)
        self.sample = Sample.for_window(settings.window)
        self.stack = CycleStack(
            self.sample.shift, source.series, source if settings.retiming else None, settings.questions
        )
        self._charged: tuple[int | None, Counter[str]] = None, Counter()
        suffix = f" (core {core})" if settings.core == "each" else ""
        self.named = NamedCounts(settings.named, settings.window, on_occurrences, suffix)
        self.counters = {measure: EpisodeCounter(search) for measure, search in settings.searches.items()}
        self.seen_names: tuple[str, ...] = ()
        derives = settings.classes_of_ipc or settings.durations
        self._deriver = Deriver(settings.classes_of_ipc, settings.durations, source.series) if derives else None
        self._relabeller = settings.relabeller()
        self._spool, self._pages = Spool(), list[tuple[int, int, Spooled]]()
        self._cutter = (
            None
            if settings.interval is None
            else ReportIntervals(None if settings.interval == "auto" else int(settings.interval))
        )
        self._intervals: deque[Interval] = deque(maxlen=settings.recent)
        self._closed = self.overview.totals, self.named.tallies(), Counter[str]()
        self._on_interval = on_interval
        # The run's sample holds little or nothing of one interval, so an interval is ranked on one of its own.
        self._samples_intervals = bool(self._cutter) and any(measure.count != "winepi" for measure in self.counters)
        self._open_sample, self._closed_sample = Sample.for_window(settings.window), self.sample.frozen()
        self._searched: dict[Measure, EpisodeTable] = {}

    def update(self, original: Batch, final: bool = False) -> None:
        self._searched.clear()
        prepared = original
        if self._deriver:
            prepared = self._deriver.update(original, final).between(None, self.settings.cycle_range[1])
            if len(prepared):
                self.overview.cover(int(prepared.times[0]), int(prepared.times[-1]))
        self.seen_names = prepared.names
        if self._relabeller:
            prepared = self._relabeller.update(prepared)
        self.overview.add_original(original)
        self.sample.update(original, prepared)
        self.overview.add_names(prepared.names)
        for piece in self._cutter.cut(prepared) if self._cutter else [prepared]:
            if isinstance(piece, Batch):
                self._count(piece)
            else:
                original = self._charge_until(original, piece[1])
                self._close_interval(*piece)
        if self._cutter and self._cutter.end is not None and len(original) and original.times[-1] >= self._cutter.end:
            original = self._charge_until(original, self._cutter.end)  # its last events may be of types not mined
        self.stack.update(original)

    def finish(self) -> None:
        if self._deriver:
            self.update(Batch.empty(), final=True)
        self._charge_until(Batch.empty(), self._cutter.end if self._cutter and self._cutter.end else 2**63 - 1)
        self.stack.finish()
        if self._cutter and self._cutter.start is not None:
            self._close_interval(
                self._cutter.start,
                self.extent()[1] if self._cutter.end is None else min(self._cutter.end, self.extent()[1]),
            )
        self._searched.clear()
        self.named.finish()
        for counter in self.counters.values():
            counter.finish()

    def extent(self) -> tuple[int, int]:
        """The run's first cycle and the one after its last, before any type was dropped; equal if it is empty."""
        (start, end), overview = self.settings.cycle_range, self.overview
        if overview.first_cycle is None:
            return 0, 0
        return overview.first_cycle if start is None else start, overview.last_cycle + 1 if end is None else end

    def windows(self) -> int:
        start, end = self.extent()
        return end - start + (self.settings.window or 1) - 1 if end > start else 0

    def charged(self) -> Charges:
        """The cycle stack as it is now."""
        cores, overview = self.stack.cores(), self.overview
        if not cores or self.source.series or overview.first_cycle is None:
            return Charges([], None, None, Symbols(self.source))
        stack = Summary(cores, overview.first_cycle, overview.last_cycle + 1).stack
        return Charges(cores, stack, self.stack.log(), Symbols(self.source))

    def counted(
        self, measure: Measure, query: Query, charges: Charges | None = None, also: Sequence[Episode] = ()
    ) -> Counted:
        """What is known now, to be ranked and described without holding up the stream. It includes `also`.

        Without `charges`, its episodes have no costs.
        """
        settings, names, span = self.settings, self.overview.names, query.span
        start, end = self.extent()
        counter = self.counters.get(measure)
        table = EpisodeTable.empty(names, measure.kind)
        windows, totals, tallies = self.windows(), self.overview.totals, self.named.tallies()
        charges = charges or Charges([], None, None, NO_SYMBOLS)
        cycles = charges.stack if span == "run" else None
        spanned = list(self._intervals)[-1 if span == "interval" else 0 :]
        if span == "run":
            if counter and windows:
                table = self._frequent(measure, query)
        elif spanned:
            start, end, windows = spanned[0].start, spanned[-1].end, spanned[-1].end - spanned[0].start
            table = EpisodeTable.total([interval.tables[measure] for interval in spanned]) if counter else table
            cycles = (
                stack_of(self._closed[2] - spanned[0].cycles) if self._closed[2] and not self.source.series else None
            )
            totals, tallies = (
                _since(self._closed[0], spanned[0].totals),
                tuple(map(Tally.since, self._closed[1], spanned[0].tallies)),
            )
        else:
            start, end, windows, tallies = 0, 0, 0, (Tally(),) * len(tallies)
        mined_rows = len(table)
        if counter and windows:
            table = table.including(
                table.numbered(also),
                counter.count_of if span == "run" else None,
                subepisodes=measure.count == "minepi" or bool(also or query.first or query.last),
            )
        examiner = ranker = self._examiner(measure, charges)
        if span == "interval":
            ranker = replace(examiner, sample=self._closed_sample, start_cycle=start, end_cycle=end)
        return Counted(
            settings=settings,
            measure=measure,
            span=span,
            core=self.core,
            start=start,
            end=end,
            windows=windows,
            table=table,
            mined_rows=mined_rows,
            totals=totals,
            intervals=tuple(self._intervals),
            patterns=tuple(zip(self.named.patterns, tallies, strict=True)),
            pattern_rules=self.named.rules() if span == "run" else (),
            examiner=examiner,
            ranker=ranker,
            reread=self._backwards(start, end) if settings.bounds else None,
            cycles=cycles,
            run_cycles=charges.stack.active if charges.stack else 0,
        )

    def _frequent(self, measure: Measure, query: Query) -> EpisodeTable:
        """Without a threshold only the most frequent are kept, so those that `query` asks for are sought apart."""
        counter = self.counters[measure]
        if measure not in self._searched:
            self._searched[measure] = EpisodeTable.of(counter.counts(self.windows()), self.overview.names, measure.kind)
        table, totals = self._searched[measure], self.overview.totals
        ends = [(table.named(names), at_end) for names, at_end in ((query.last, True), (query.first, False)) if names]
        if not ends or table.floor <= 1 or (self.settings.min_count, self.settings.min_frequency) != (None, None):
            return table
        anchors, at_end = min(ends, key=lambda end: totals[end[0]].sum())
        sought = anchored_episodes(table, totals, anchors, at_end, counter.count_of)
        return table.including(sought, counter.count_of, subepisodes=False)

    def _examiner(self, measure: Measure, charges: Charges) -> Examiner:
        """Over the cycles that have events: silence added by `start` and `end` would make anything look unusual."""
        overview, search = self.overview, self.settings.searches.get(measure)
        start, end = (0, 0) if overview.first_cycle is None else (overview.first_cycle, overview.last_cycle + 1)
        # Without a window, take one that holds about twice the events of the longest episode.
        events = 2 * (search.max_length if search else 3)
        stand_in = min(max(DEFAULT_WINDOW, events * (end - start) // max(int(overview.totals.sum()), 1)), MAX_WINDOW)
        types = self.settings.renaming, dict(zip(overview.names, overview.totals.tolist(), strict=True))
        return Examiner(
            self.sample.frozen(), start, end, measure.window or stand_in, charges.symbols, charges.log, *types
        )

    def _charge_until(self, original: Batch, end: int) -> Batch:
        """Note the stack as it is at the end of an interval, once. Gives the events still to be charged."""
        if self._charged[0] == end:
            return original
        self.stack.update(original.between(None, end), ends_cycle=True)
        self._charged = end, self.stack.totals()
        return original.between(end, None)

    def _count(self, batch: Batch) -> None:
        if not len(batch):
            return
        self.overview.add_prepared(batch)
        for counter in self.counters.values():
            counter.update(batch.times, batch.types)
        self.named.update(batch)
        if self._samples_intervals:
            self._open_sample.update(batch, batch)
        if self.settings.bounds:
            page = self._spool.write({"times": batch.times, "types": batch.types})
            self._pages.append((int(batch.times[0]), int(batch.times[-1]), page))

    def _backwards(self, start: int, end: int) -> Callable[[], Iterator[Batch]]:
        """Reads the batches so far from cycle `start` up to `end`, the last first, from any thread."""
        names, pages = self.overview.names, [page for first, last, page in self._pages if first < end and last >= start]
        return lambda: (Batch(names=names, **self._spool.read(page)).between(start, end) for page in reversed(pages))

    def _close_interval(self, start: int, end: int) -> None:
        start, names = max(start, self.extent()[0]), self.overview.names
        tables = {
            measure: EpisodeTable.of(counter.close_interval(end - start), names, measure.kind)
            for measure, counter in self.counters.items()
        }
        self.named.check_rates(self._closed[1], start, end)
        self._intervals.append(Interval(start, end, tables, *self._closed))
        self._closed = self.overview.totals, self.named.tallies(), self._charged[1]
        self._open_sample, self._closed_sample = Sample.for_window(self.settings.window), self._open_sample.frozen()
        if self._on_interval:
            self._on_interval(self)


def _since(totals: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    return totals - np.pad(earlier, (0, len(totals) - len(earlier)))
