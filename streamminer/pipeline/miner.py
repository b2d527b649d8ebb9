"""The miner that the Python API, `mine` and `watch` all use."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from streamminer.cycles.ranges import RangeCutter
from streamminer.cycles.summary import Summary
from streamminer.cycles.symbols import demangled
from streamminer.episodes.counting import Room
from streamminer.episodes.counting.rows import MAX_EPISODES
from streamminer.episodes.counting.table import SMALL_CELLS
from streamminer.episodes.windows import HEAD_EVENTS, chosen_window
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Batch, Source, Status, TypeTable
from streamminer.events.regions import Regions
from streamminer.events.selection import by_core, cores_of, no_such_core, on_core
from streamminer.events.series import SeriesClocks
from streamminer.events.stalls import StallFinder
from streamminer.events.vocabulary import STANDARD_TYPES, is_cause
from streamminer.executors import Crew
from streamminer.option_kinds import keywords_of
from streamminer.options import DEFAULT_WINDOW, Measure, MinerOptions, Query
from streamminer.pipeline.cases import CaseMiner
from streamminer.pipeline.overview import Overview
from streamminer.pipeline.plan import Plan, known_phases
from streamminer.pipeline.sequence import SequenceMiner
from streamminer.results.cycles import NO_CAUSE
from streamminer.results.episodes import Episode, EpisodeRow, Mined
from streamminer.results.run import Snapshot
from streamminer.tables.codes import Numbering
from streamminer.tables.durations import spelled

if TYPE_CHECKING:
    from streamminer.episodes.blocks import BlockTable
    from streamminer.pipeline.phases import PhaseFollower

_KEYWORDS = (
    *("time", "type", "pc", "value", "core", "sequence", "instructions", "end", "duration"),
    *("sort_by_time", "clock_period", "time_format"),
)

_FEWEST_EVENTS = 8192
"""Smaller batches wait for others, since each costs the same Python calls."""
_LONG_INTERVAL_CYCLES = 100_000
"""Shorter intervals close too often to read a large table each time."""


class Miner:
    """Counts episodes in a stream of events, and answers for what it has seen at any moment.

    >>> miner = Miner(count="minepi", window=5, max_length=2, min_count=2)
    >>> miner.update([1, 2, 7, 9], ["miss", "stall", "miss", "stall"])
    >>> [(row.episode, row.count) for row in miner.snapshot(min_length=2).episodes]
    [(('miss', 'stall'), 2)]
    """

    @keywords_of(MinerOptions)
    def __init__(self, options: MinerOptions) -> None:
        self.settings = options.part(Plan, phase_model=known_phases(options))
        self.source = options.source or Source()
        self.finished = False
        self._on_interval, self._on_occurrences = options.on_interval, options.on_occurrences
        self._interval_query = replace(options.interval_query or Query(), span="interval")
        self._table, self._waiting, self._waiting_events = TypeTable(), list[Batch](), 0
        self._names: tuple[str, ...] = ()
        self._rows, self._last_cycle = 0, -(2**63)
        self._cores: set[int] = set()
        self.crew, self._chooses_window, self._by_column = Crew(), False, False
        self._head: list[Batch] | None = None
        self._regions, self._series, self._numbering = Regions(), SeriesClocks(), Numbering()
        self._range = RangeCutter(self.settings.start, self.settings.end, self.source)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._sequences: dict[int | None, SequenceMiner] = {}
        self._phases: PhaseFollower | None = None
        self._blocks: BlockTable | None = None
        self._stalls: StallFinder | None = None
        self._room = Room()
        self._events = 0

    def update(self, events: Any, types: Any = None, **columns: Any) -> None:
        """Take in the next events: a `Batch`, a data frame, arrays of times and types, or one of each.

        Times never decrease, but a cycle may continue in the next call. With arrays, keywords add
        the columns `pc`, `value` and `core`; with a frame, they name columns, as in `time="cycle"`.
        """
        if self.finished:
            raise UsageError("this miner has finished: make another for more events")
        for batch in [events] if isinstance(events, Batch) else self._converted(events, types, columns):
            self._waiting.append(batch)
            self._waiting_events += len(batch)
            if (
                self._waiting_events >= (_FEWEST_EVENTS if self._rows else HEAD_EVENTS)
                or len(self._waiting) >= HEAD_EVENTS
            ):
                self._flush()

    def finish(self) -> None:
        """End the run. The last interval closes, and every count becomes exact."""
        if not self.finished:
            self._flush()
            self._choose_window(final=True)
            self._mine(Batch.empty(), final=True)
            self.finished = True
            for part in (*self._sequences.values(), self._phases, self._blocks):
                if part is not None:
                    part.finish()

    @keywords_of(Query)
    def snapshot(self, query: Query) -> Snapshot:
        """The results so far."""
        return self.freeze(query)()

    def freeze(self, query: Query, status: Status | None = None) -> Callable[[], Snapshot]:
        """Take what `query` needs now. The rest of the work is in the result, which any thread may call."""
        self._flush()
        settings, source = self.settings, self.source
        status = status or Status("finished" if self.finished else "running")
        if query.measure not in (None, *settings.measures):
            raise UsageError(f"{query.measure} is not being counted")
        if settings.interval is None and (query.span != "run" or query.sort == "change"):
            raise UsageError("recent results and changes need report intervals: give `interval`")
        sequences = [self._sequences[core] for core in sorted(self._sequences, key=lambda core: core or 0)] or [
            SequenceMiner(settings, source)
        ]
        measures = [query.measure] if query.measure else settings.measures
        opened, charges = [tuple(query.opened)] if query.opened else [], [own.charged() for own in sequences]
        pairs = list(zip(sequences, charges, strict=True))
        counted = [sequence.counted(measure, query, own, opened) for measure in measures for sequence, own in pairs]
        overview = Overview(source.series)
        for sequence in sequences:
            overview.extend(sequence.overview)
        extent, cores = (
            (overview.first_cycle or 0, overview.last_cycle + 1),
            [core for own in charges for core in own.cores],
        )
        summary = Summary(cores, *extent) if cores else None
        followed = next(
            (own.cores for sequence, own in pairs if sequence is next(iter(self._sequences.values()), None)), []
        )
        phases = self._phases.snapshot(Summary(followed, *extent) if followed else None) if self._phases else None
        own_ipc = self._series.ipc() if source.series else overview.ipc()
        ipc = overview.instructions / max(summary.stack.active, 1) if summary else own_ipc
        snapshot = Snapshot(
            name=source.name,
            machine=source.machine,
            state=status.state,
            final=self.finished,
            complete=status.complete,
            sampling=status.sampling,
            progress=status.progress,
            events=self._events or overview.events,
            first_cycle=overview.first_cycle,
            last_cycle=None if overview.first_cycle is None else overview.last_cycle,
            lag_events=status.lag_events,
            lost_events=status.lost_events,
            totals={
                name: total
                for name, total in sorted(zip(overview.names, overview.totals.tolist(), strict=True))
                if total
            },
            origins=source.origins | ({"stall": "inferred"} if self._stalls and self._stalls.found else {}),
            modelled_time=source.modelled_time,
            instructions=round(overview.instructions),
            ipc=status.sampling.ipc if status.sampling else ipc,
            ipc_history=overview.ipc_history(max(len(cores), self._series.cores, 1), self._series.start),
            phases=phases,
            blocks=self._blocks.snapshot(top=query.top) if self._blocks else None,
            alerts=tuple(alert for sequence in sequences for alert in sequence.named.alerts),
            notes=(*status.notes, *self._regions.notes),
            query=query,
            series=source.series,
            sums=dict(sorted((+overview.sums).items())),
            time_unit=source.time_unit,
        )

        def answer() -> Snapshot:
            logs, listing = (
                [own.log for own in charges if own.log],
                (query.top, query.cause, query.function, snapshot.final),
            )
            cycles = summary.result(charges[0].symbols, logs, *listing) if summary else None
            results = tuple(own.answer(query) for own in counted)
            notes = dict.fromkeys(note for mined in results for note in self._notes(mined, snapshot.final))
            return replace(snapshot, results=results, cycles=cycles, notes=(*snapshot.notes, *notes))

        return answer

    def _notes(self, mined: Mined, final: bool) -> Iterator[str]:
        window, unit = mined.measure.window, self.source.time_unit
        if self._chooses_window and window and window != DEFAULT_WINDOW:
            length = spelled(window, unit) if unit else f"{window:,}"
            yield f"the window of {length} was chosen from the data: `window` sets another"
        if final and mined.span == "run" and self.settings.has_threshold and not mined.exhaustive:
            yield (
                f"over {MAX_EPISODES:,} episodes meet the threshold, so only the most frequent were kept: "
                "raise `min_count` or `min_frequency`, or lower `max_length` or `window`"
            )

    def examine(self, episodes: Sequence[Episode], measure: Measure | None = None) -> tuple[EpisodeRow, ...]:
        """The count and `Detail` of each of these episodes whose types have all occurred, frequent or not."""
        self._flush()
        measure = measure or self.settings.measures[0]
        counted = [
            sequence.counted(measure, Query(), sequence.charged(), episodes) for sequence in self._sequences.values()
        ]
        return tuple(row for own in counted for row in own.episode_rows(own.table.rows_of(episodes), len(episodes)))

    def mistakes(self, query: Query) -> list[str]:
        """A line for each type or core that the settings or `query` name, but the run has not had."""
        self._flush()
        seen = set(self._names).union(
            *(sequence.seen_names + sequence.overview.names for sequence in self._sequences.values())
        )
        known = seen | set(self.settings.renaming.values())
        lines = []
        for name in dict.fromkeys([*self.settings.type_names(), *query.first, *query.last, *(query.opened or ())]):
            if seen and name not in known and name not in STANDARD_TYPES:
                by_case = {own.casefold(): own for own in sorted(known)}
                near = [by_case[own] for own in difflib.get_close_matches(name.casefold(), by_case, 5, 0.5)]
                choices = (
                    f"near names: {', '.join(near)}" if near else f"types include: {', '.join(sorted(known)[:12])}"
                )
                lines.append(f"no event has the type {name!r}; {choices}")
        if isinstance(self.settings.core, int) and self._cores and self.settings.core not in self._cores:
            lines.append(no_such_core(self.settings.core, self._cores))
        if query.cause and seen and query.cause not in (*NO_CAUSE, *filter(is_cause, (*seen, *STANDARD_TYPES))):
            lines.append(
                f"`cause={query.cause}`: the causes are {', '.join([*NO_CAUSE, *sorted(filter(is_cause, seen))][:15])}"
            )
        if query.function and all(demangled(name) != query.function for _, _, name in self.source.functions):
            lines.append(f"`function={query.function}`: no function has that name: write it as the results do")
        lines += filter(None, [self._range.mistake() if self._rows else None])
        return lines

    def settle(self, run: Iterable[Batch]) -> None:
        """Settle the window from the start of a run that others will count."""
        for batch in run:
            self.update(batch[:HEAD_EVENTS])
            if self._rows >= HEAD_EVENTS:
                break
        self._flush()
        self._choose_window(final=True)
        self._start_afresh()

    def sequence(self, core: int | None = None) -> SequenceMiner:
        """The sequence of one core, or the only one. It starts on first use, when a live source is known."""
        if core not in self._sequences:
            on_interval = self._report_interval if self._on_interval else None
            kind, interval = CaseMiner if self._by_column else SequenceMiner, self.settings.interval
            self._room.crew = self.crew
            if isinstance(interval, int) and interval < _LONG_INTERVAL_CYCLES:
                self._room.cells = SMALL_CELLS
            self._sequences[core] = kind(
                self.settings, self.source, core, self._room, on_interval, self._on_occurrences
            )
            self._sequences[core].series_start = self._series.start
            if len(self._sequences) == 1:
                self._start_analyses()
        return self._sequences[core]

    def _start_analyses(self) -> None:
        """These follow the first core, when cores are mined apart."""
        settings, model = self.settings, known_phases(self.settings)
        if model or settings.phases:
            from streamminer.pipeline.phases import PhaseFollower

            model = model and model.at(settings.level or model.level, settings.frozen or model.frozen)
            self._phases = PhaseFollower(model, self.source, settings.predictors)
        if self.settings.blocks:
            from streamminer.episodes.blocks import BlockTable, check_ordered

            check_ordered(self.source)
            self._blocks = BlockTable()

    def _converted(self, events: Any, types: Any, columns: dict[str, Any]) -> Iterable[Batch]:
        from streamminer.tables.frames import batches_from_frame

        if unknown := columns.keys() - _KEYWORDS:
            raise UsageError(f"update takes the keywords {', '.join(_KEYWORDS)}, not {min(unknown)}")
        if types is not None:
            given = {"time": events, "type": types, **columns}
            events = {role: [own] if np.isscalar(own) else own for role, own in given.items() if own is not None}
            columns = {}
        columns |= {"source": self.source, "sequences": self._numbering, "first_row": self._rows + self._waiting_events}
        batches = list(batches_from_frame(events, self._table, **columns))
        last_cycle = next((int(batch.times[-1]) for batch in reversed(self._waiting) if len(batch)), self._last_cycle)
        if batches and len(batches[0]):
            self._check_order(batches[0].times[:1], last_cycle, self._rows + self._waiting_events)
        # The caller may reuse its arrays while a small batch waits.
        return [batch[np.arange(len(batch))] if len(batch) < _FEWEST_EVENTS else batch for batch in batches]

    def _check_order(self, times: np.ndarray, last_cycle: int, rows_before: int) -> None:
        if times[0] < last_cycle or (times[1:] < times[:-1]).any():
            earlier = np.append(last_cycle, times[:-1])
            row = int(np.argmax(times < earlier))
            place = f"{self.source.name}: event" if self.source.name else "event"
            raise StreamMinerError(
                f"{place} {rows_before + row + 1:,}: time goes back from {earlier[row]} to {times[row]}"
            )

    def _flush(self) -> None:
        batch, self._waiting, self._waiting_events = Batch.join(self._waiting), [], 0
        if not len(batch):
            return
        self._check_order(batch.times, self._last_cycle, self._rows)
        if batch.types.max() >= len(batch.names) or batch.names[: len(self._names)] != self._names:
            raise StreamMinerError("a batch's types must index its names, and later batches may only add names")
        if not self._rows:
            self._settle(batch)
        self._rows, self._last_cycle, self._names = self._rows + len(batch), int(batch.times[-1]), batch.names
        if (self.settings.start, self.settings.end) == (None, None):
            was_warm_up, batch = self._regions.update(batch)
            if was_warm_up:
                self._head = None
                self._start_afresh()
        wanted = self.settings.core
        if isinstance(wanted, int):
            self._cores.update(cores_of(batch))
            batch = on_core(batch, wanted)
        read, batch = batch, self._range.update(batch)
        if self.source.series:
            self._series.update(batch, read)
        self._events += len(batch)
        if self._head is not None:
            self._head.append(batch[np.arange(len(batch))] if len(batch) < HEAD_EVENTS else batch)
        if not self._choose_window(final=bool(self._on_interval or self._on_occurrences)):
            self._mine(batch)

    def _settle(self, first: Batch) -> None:
        """Only with its first events is a run's unit of time known, and whether its times are a processor's cycles."""
        source, settings = self.source, self.settings
        self.settings = settings.in_steps_of(source.time_unit)
        self._by_column = settings.core != "all" and bool(source.sequence_column or first.sequences is not None)
        if settings.window == "auto":
            has_cycles = "commit" in first.names or first.instructions is not None or first.pcs is not None
            # Thresholds, patterns and the like were meant for the default window, unless the times are dates.
            is_plain = not (settings.has_threshold or settings.patterns or settings.bounds) and settings.gaps == (
                1,
                None,
            )
            is_free = is_plain and settings.longest > 1 and not isinstance(settings.interval, int)
            is_log = not (has_cycles or source.series or source.machine)
            self._chooses_window = is_log and bool(is_free or source.time_unit or self._by_column)
            if not self._chooses_window and self._by_column:
                self.settings = replace(self.settings, window=DEFAULT_WINDOW)
            self._head = [] if self._chooses_window and not self._by_column else None

    def _choose_window(self, final: bool) -> bool:
        """Once enough events have come, choose the window and mine them all afresh. Gives whether it did."""
        if self._head is None or not (final or self._events >= HEAD_EVENTS):
            return False
        events, self._head, settings = Batch.join(self._head), None, self.settings
        head = (
            relabeller.update(events[:HEAD_EVENTS]) if (relabeller := settings.relabeller()) else events[:HEAD_EVENTS]
        )
        window = chosen_window(head, None if settings.core == "all" else head.cores, self.source.time_unit)
        self.settings = replace(settings, window=window)
        self._start_afresh()
        self._events = len(events)
        self._mine(events)
        return True

    def _mine(self, batch: Batch, final: bool = False) -> None:
        """A simulator need not publish its stalls."""
        if self._stalls or (self.source.find_stalls and "commit" in batch.names and "stall" not in batch.names):
            self._stalls = self._stalls or StallFinder()
            batch = self._stalls.update(batch, final)
        wanted = self.settings.core
        parts: Mapping[Any, Batch] = (
            by_core(batch) if wanted == "each" else {None if wanted == "all" else wanted: batch}
        )
        self._room.results = max(len(parts.keys() | self._sequences.keys()), 1)
        for core, part in parts.items():
            if len(part):
                self.sequence(core).update(part)
                for analysis in (self._phases, self._blocks):
                    if analysis is not None and core == next(iter(self._sequences)):
                        analysis.update(part)

    def _report_interval(self, sequence: SequenceMiner) -> None:
        assert self._on_interval is not None
        for measure in self.settings.measures:
            self._on_interval(sequence.counted(measure, self._interval_query).answer(self._interval_query))
