"""Mines the events behind one result: those of a whole run, core by core, or those of one core."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamminer.cycles.causes import MOST_EVENTS, CauseLog
from streamminer.cycles.stack import CoreCycles, CycleStack
from streamminer.cycles.summary import Summary, stack_of
from streamminer.cycles.symbols import Symbols
from streamminer.episodes.anchored import anchored_episodes
from streamminer.episodes.counting import EpisodeCounter, Room, Search
from streamminer.episodes.detail import Examiner
from streamminer.episodes.occurrences import Occurrences, Tally
from streamminer.episodes.rare import rare_episodes
from streamminer.episodes.table import EpisodeTable
from streamminer.events import Batch, Source
from streamminer.events.derived import Deriver
from streamminer.events.sampling import SAMPLE_EVENTS, Sample
from streamminer.events.selection import by_core
from streamminer.events.sequences import Extents
from streamminer.events.series import SeriesClocks
from streamminer.events.spool import Spool, Spooled
from streamminer.events.together import Together
from streamminer.options import DEFAULT_WINDOW, MAX_WINDOW, Measure, Query
from streamminer.pipeline.answer import Counted
from streamminer.pipeline.intervals import FEWEST_EVENTS, Interval, ReportIntervals
from streamminer.pipeline.named import NamedCounts
from streamminer.pipeline.overview import Overview
from streamminer.pipeline.plan import Plan
from streamminer.results.cycles import Stack
from streamminer.results.episodes import Episode

NO_SYMBOLS = Symbols(Source())
CELLS_PER_INTERVAL_EVENT = 16
"""Closing an interval reads a whole table, so a run with a large one has longer intervals."""


class Charges(NamedTuple):
    cores: list[CoreCycles]
    stack: Stack | None
    log: CauseLog | None
    symbols: Symbols


class SequenceMiner:
    """Prepares events, then feeds the counters, the named patterns, the sample and the cycle stack.

    `on_interval(sequence)` is called as each report interval ends.
    """

    apart: str | None = "cores"
    """The column that tells sequences apart."""

    def __init__(
        self,
        settings: Plan,
        source: Source,
        core: int | None = None,
        room: Room | None = None,
        on_interval: Callable[[SequenceMiner], None] | None = None,
        on_occurrences: Callable[[str, Occurrences], object] | None = None,
    ) -> None:
        self.settings, self.source, self.core = settings, source, core
        self.room, window = room or Room(), settings.window_cycles
        self.apart = None if settings.core == "all" else self.apart
        self.overview, self.extents, self.sample = Overview(source.series), Extents(), Sample.for_window(window)
        retimed, most_events = source if settings.retiming else None, MOST_EVENTS // self.room.results
        self.stack = CycleStack(self.sample.shift, source.series, retimed, settings.questions, most_events)
        self._charged: tuple[int | None, Counter[str], float, int] = None, Counter(), 0.0, 0
        self._retired, self._clocks, self.series_start = 0.0, SeriesClocks(), 0
        suffix = f" (core {core})" if settings.core == "each" else ""
        self.named = NamedCounts(settings.named, window, on_occurrences, suffix)
        self.counters = {measure: EpisodeCounter(own, room=self.room) for measure, own in settings.searches.items()}
        self.seen_names: tuple[str, ...] = ()
        derived = settings.classes_of_ipc, settings.durations
        self._deriver = Deriver(*derived, source.series, bool(self.apart)) if any(derived) else None
        self._together = Together(settings.simultaneous, self.apart) if settings.simultaneous > 1 else None
        self._relabeller = settings.relabeller()
        self._spool, self._pages = Spool(), dict[int, list[tuple[int, int, Spooled]]]()
        self._cutter = (
            None
            if settings.interval is None
            else ReportIntervals(None if settings.interval == "auto" else int(settings.interval))
        )
        self._intervals: deque[Interval] = deque(maxlen=settings.recent)
        self._closed = self.overview.totals, self.named.tallies(), Counter[str](), 0.0, 0
        self._on_interval = on_interval
        # The run's sample holds little or nothing of one interval, so an interval is ranked on one of its own.
        self._samples_intervals = bool(self._cutter) and any(measure.count != "winepi" for measure in self.counters)
        self._open_sample, self._closed_sample = Sample.for_window(window), self.sample.frozen()
        self._searched: dict[Measure, EpisodeTable] = {}
        self._rare: dict[Measure, np.ndarray] = {}
        self._finished = False

    def update(self, original: Batch, final: bool = False) -> None:
        self._searched, self._rare, prepared = {}, {}, original
        self._cover(original)
        if self._deriver:
            prepared = self._deriver.update(original, final).between(None, self.settings.cycle_range[1])
            if len(prepared):
                self.overview.cover(int(prepared.times[0]), int(prepared.times[-1]))
                self._cover(prepared)
        self.seen_names = prepared.names
        for step in (self._relabeller, self._together):
            prepared = step.update(prepared) if step else prepared
        self.overview.add_original(original)
        self.sample.limit = self._open_sample.limit = self.room.per_result(SAMPLE_EVENTS)
        self.room.crew.run(self.sample.update, original, prepared)
        self.overview.add_names(prepared.names)
        for piece in self._cutter.cut(prepared) if self._cutter else [prepared]:
            if isinstance(piece, Batch):
                self._count(piece)
            else:
                original = self._charge_until(original, piece[1])
                self._close_interval(*piece)
        if self._cutter and self._cutter.end is not None and len(original) and original.times[-1] >= self._cutter.end:
            original = self._charge_until(original, self._cutter.end)  # its last events may be of types not mined
        self._charge(original)

    def finish(self) -> None:
        if self._deriver:
            self.update(Batch.empty(), final=True)
        self._charge_until(Batch.empty(), self._cutter.end if self._cutter and self._cutter.end else 2**63 - 1)
        self.room.crew.wait()
        self.stack.finish()
        if self._cutter and self._cutter.start is not None:
            self._close_interval(
                self._cutter.start,
                self.extent()[1] if self._cutter.end is None else min(self._cutter.end, self.extent()[1]),
            )
        self._searched, self._rare, self._finished = {}, {}, True
        self.named.finish()
        for counter in self.counters.values():
            counter.finish()
        self.room.crew.wait()

    def extent(self) -> tuple[int, int]:
        """The run's first cycle and the one after its last, before any type was dropped; equal if it is empty."""
        (start, end), overview = self.settings.cycle_range, self.overview
        if overview.first_cycle is None:
            return 0, 0
        return overview.first_cycle if start is None else start, overview.last_cycle + 1 if end is None else end

    def windows(self) -> int:
        """The sum over the sequences. `start` and `end`, where given, hold for each."""
        (start, end), padding = self.settings.cycle_range, (self.settings.window_cycles or 1) - 1
        return sum(
            (last + 1 if end is None else end) - (first if start is None else start) + padding
            for first, last in self._spans()
        )

    def _spans(self) -> list[tuple[int, int]]:
        """The first and last cycle of each sequence."""
        spans = [
            own
            for own in zip(self.extents.firsts.tolist(), self.extents.lasts.tolist(), strict=True)
            if own[0] <= own[1]
        ]
        first = self.overview.first_cycle
        return spans if len(spans) > 1 or first is None else [(first, self.overview.last_cycle)]

    def _cover(self, batch: Batch) -> None:
        if self.apart and len(batch):
            sequences = getattr(batch, self.apart)
            if sequences is None or sequences.min() == sequences.max():
                batch = batch[:: max(len(batch) - 1, 1)]
            self.extents.update(batch.times, batch.column(self.apart))

    def charged(self) -> Charges:
        """The cycle stack as it is now."""
        self.room.crew.wait()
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
        self.room.crew.wait()
        settings, names, span, spans = self.settings, self.overview.names, query.span, self._spans()
        start, end = self.extent()
        counter = self.counters.get(measure)
        table = EpisodeTable.empty(names, measure.kind)
        windows, totals, tallies = self.windows(), self.overview.totals, self.named.tallies()
        charges = charges or Charges([], None, None, NO_SYMBOLS)
        cycles = charges.stack if span == "run" else None
        spanned = list(self._intervals)[-1 if span == "interval" else 0 :]
        labels: dict[str, Any] = {"sequences": len(spans), "time_unit": self.source.time_unit}
        labels["across"] = settings.core == "all"
        lanes = sum(last + 1 - first for first, last in spans) / max(
            self.overview.last_cycle + 1 - (self.overview.first_cycle or 0), 1
        )
        if span == "run":
            if counter and windows:
                table = self._frequent(measure, query)
        elif spanned:
            start, end, windows = spanned[0].start, spanned[-1].end, sum(own.windows for own in spanned)
            windows += sum(later.start - own.end for own, later in pairwise(spanned)) * len(spans)
            lanes, retired = windows / (end - start), self._closed[3] - spanned[0].instructions
            if retired:
                active = stack_of(self._closed[2] - spanned[0].cycles).active
                active = self._closed[4] - spanned[0].series_cycles if self.source.series else active
                labels |= {"instructions": round(retired), "ipc": retired / (active or windows)}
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
        examiner = ranker = self._examiner(measure, charges)
        if span == "interval":
            ranker = replace(examiner, sample=self._closed_sample, start_cycle=start, end_cycle=end)
        counted = Counted(
            settings=settings,
            measure=measure,
            span=span,
            core=self.core,
            start=start,
            end=end,
            windows=windows,
            table=table,
            mined_rows=len(table),
            sought_rows=len(table),
            lanes=lanes,
            labels=labels,
            totals=totals,
            intervals=tuple(self._intervals),
            patterns=tuple(zip(self.named.patterns, tallies, strict=True)),
            pattern_rules=self.named.rules() if span == "run" else (),
            examiner=examiner,
            ranker=ranker,
            rereads=[self._backwards(own, start, end) for own in self._pages.values()] if settings.bounds else None,
            cycles=cycles,
            run_cycles=charges.stack.active if charges.stack else 0,
        )
        if not (counter and windows):
            return counted
        count_of = counter.count_of if span == "run" else None
        if count_of and table.floor > counter.search.goal(windows).least and not counter.is_bounded():
            table = table.including(self._rare_episodes(counted), count_of, subepisodes=False)
        sought_rows, lacks_parts = len(table), len(table) > counted.mined_rows or measure.count == "minepi"
        table = table.including(table.numbered(also), count_of, lacks_parts or bool(also or query.first or query.last))
        support = counter.support(table.episodes) if count_of else None
        look_up = None if support is None else lambda _: support
        return replace(counted, table=table, sought_rows=sought_rows, support=look_up)

    def _rare_episodes(self, counted: Counted) -> np.ndarray:
        """Those that the most frequent push out, though they may stand out. Ranks always rest on windows."""
        measure, table = counted.measure, self._searched[counted.measure]
        if measure not in self._rare:
            winepi, below = self.counters[measure], table.floor
            if measure.count != "winepi":
                events, ranked = counted.sampled[0], counted.ranked_measure
                winepi, below = EpisodeCounter(Search(ranked, self.settings.longest)), 2**62
                winepi.update(events.times, events.types)
                winepi.finish()
            self._rare[measure] = rare_episodes(table, winepi, counted.background, below)
        return self._rare[measure]

    def _frequent(self, measure: Measure, query: Query) -> EpisodeTable:
        """Without a threshold only the most frequent are kept, so those that `query` asks for are sought apart."""
        counter = self.counters[measure]
        if measure not in self._searched:
            self._searched[measure] = EpisodeTable.of(counter.counts(self.windows()), self.overview.names, measure.kind)
        table, totals = self._searched[measure], self.overview.totals
        ends = [(table.named(names), at_end) for names, at_end in ((query.last, True), (query.first, False)) if names]
        if not ends or table.floor <= 1 or self.settings.has_threshold:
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
        known = self.sample.frozen(), start, end, measure.window or stand_in, charges.symbols, charges.log
        return Examiner(*known, *types, self.apart == "cores", (measure.min_gap, measure.max_gap))

    def _charge(self, original: Batch, ends_cycle: bool = False) -> None:
        self.room.crew.run(self.stack.update, original, ends_cycle)
        if self._cutter and self.source.series:
            self._clocks.update(original)
        if self._cutter and original.instructions is not None:
            self._retired += float(original.instructions.sum())
        elif self._cutter and "commit" in original.names:
            self._retired += int(np.count_nonzero(original.types == original.names.index("commit")))

    def _charge_until(self, original: Batch, end: int) -> Batch:
        """Note the stack as it is at the end of an interval, once. Gives the events still to be charged."""
        if self._charged[0] == end:
            return original
        self._charge(original.between(None, end), ends_cycle=True)
        self.room.crew.wait()
        self._charged = (
            end,
            self.stack.totals(),
            self._retired,
            self._clocks.cycles - self.series_start * self._clocks.cores,
        )
        return original.between(end, None)

    def _count(self, batch: Batch) -> None:
        if not len(batch):
            return
        self.overview.add_prepared(batch)
        pcs = batch.pcs if self.settings.named else None
        parts = by_core(Batch(batch.times, batch.types, batch.names, pcs, cores=batch.cores if self.apart else None))
        if self.settings.named:
            self.room.crew.run(self.named.update, parts)
        for counter in self.counters.values():
            for track, part in [(counter.track(core), part) for core, part in parts.items()]:
                track.update(part.times, part.types)
        if self._samples_intervals:
            self._open_sample.update(batch, batch)
        for core, part in parts.items() if self.settings.bounds else ():
            page = self._spool.write({"times": part.times, "types": part.types})
            self._pages.setdefault(core, []).append((int(part.times[0]), int(part.times[-1]), page))

    def _backwards(
        self, written: list[tuple[int, int, Spooled]], start: int, end: int
    ) -> Callable[[], Iterator[Batch]]:
        """Reads a sequence's batches so far from cycle `start` up to `end`, the last first, from any thread."""
        names, pages = self.overview.names, [page for first, last, page in written if first < end and last >= start]
        return lambda: (Batch(names=names, **self._spool.read(page)).between(start, end) for page in reversed(pages))

    def _close_interval(self, start: int, end: int) -> None:
        start, names = max(start, self.extent()[0]), self.overview.names
        self.room.crew.wait()
        windows = (end - start) * sum(first < end for first, _ in self._spans())
        tables = {
            measure: EpisodeTable.of(counter.close_interval(windows), names, measure.kind)
            for measure, counter in self.counters.items()
        }
        self.named.check_rates(self._closed[1], end, windows)
        self._intervals.append(Interval(start, end, windows, tables, *self._closed))
        self._closed = self.overview.totals, self.named.tallies(), *self._charged[1:]
        assert self._cutter is not None
        cells = min(int(np.count_nonzero(self.overview.totals)) ** self.settings.longest, self.room.cells)
        self._cutter.fewest_events = max(
            FEWEST_EVENTS, cells * self.room.tracks // self.room.results // CELLS_PER_INTERVAL_EVENT
        )
        self._open_sample, self._closed_sample = (
            Sample(self.sample.shift, self.sample.limit),
            self._open_sample.frozen(),
        )
        if self._on_interval:
            self._on_interval(self)


def _since(totals: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    return totals - np.pad(earlier, (0, len(totals) - len(earlier)))
