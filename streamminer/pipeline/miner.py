"""The miner that the Python API, `mine` and `watch` all use."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from streamminer.episodes.occurrences import Occurrences
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import STANDARD_TYPES, Batch, Source, Status, TypeTable
from streamminer.pipeline.lane import Lane
from streamminer.pipeline.overview import Overview
from streamminer.pipeline.settings import Settings
from streamminer.snapshots.episodes import Episode, EpisodeRow, Measure, Mined
from streamminer.snapshots.run import Query, Snapshot

if TYPE_CHECKING:
    from streamminer.episodes.blocks import BlockTable
    from streamminer.phases import PendingTracker, PhaseModel, PhaseTracker
    from streamminer.pipeline.found_phases import FoundPhases

_KEYWORDS = ("time", "type", "pc", "value", "core", "instructions", "end", "duration", "sort_by_time", "clock_period")

_FEWEST_EVENTS = 8192
"""Smaller batches wait for others, since each costs the same Python calls."""


class Miner:
    """Counts episodes in a stream of events, and answers for what it has seen at any moment.

    >>> miner = Miner(count="minepi", window=5, max_length=2, min_count=2)
    >>> miner.update([1, 2, 7, 9], ["miss", "stall", "miss", "stall"])
    >>> [(row.episode, row.count) for row in miner.snapshot(min_length=2).episodes]
    [(('miss', 'stall'), 2)]

    Args:
        settings: or the fields of `Settings` as keywords.
        source: what is known of the run, such as its functions; a `Stream` has one.
        phase_model: track and forecast phases with it.
        phase_tracker: tracks them instead, with a model that is still being trained.
        on_interval: is given the result of each measure as each report interval ends.
        on_occurrences: is given the name of a named pattern and its next minimal occurrences.
        interval_query: the episodes and rules that `on_interval` gets.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        source: Source | None = None,
        phase_model: PhaseModel | None = None,
        phase_tracker: PendingTracker | None = None,
        on_interval: Callable[[Mined], None] | None = None,
        on_occurrences: Callable[[str, Occurrences], None] | None = None,
        interval_query: Query | None = None,
        **fields: Any,
    ) -> None:
        if not isinstance(settings, Settings | None):
            raise UsageError(f"give settings by name, as in Miner(count='minepi'), not {settings!r}")
        self.settings = replace(settings, **fields) if settings else Settings(**fields)
        self.source = Source() if source is None else source
        self.finished = False
        self.phase_model = phase_model
        self._phases: PhaseTracker | PendingTracker | FoundPhases | None = phase_tracker
        self._blocks: BlockTable | None = None
        self._on_interval, self._on_occurrences = on_interval, on_occurrences
        self._interval_query = replace(interval_query or Query(), span="interval")
        self._lanes: dict[int | None, Lane] = {}
        self._table, self._waiting, self._waiting_events = TypeTable(), list[Batch](), 0
        self._names: tuple[str, ...] = ()
        self._rows, self._last_cycle = 0, -(2**63)
        self._cores: set[int] = set()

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
            if self._waiting_events >= _FEWEST_EVENTS or len(self._waiting) >= _FEWEST_EVENTS:
                self._flush()

    def finish(self) -> None:
        """End the run. The last interval closes, and every count becomes exact."""
        if not self.finished:
            self._flush()
            self.finished = True
            for part in (*self._lanes.values(), self._phases, self._blocks):
                if part is not None:
                    part.finish()

    def snapshot(self, query: Query | None = None, **fields: Any) -> Snapshot:
        """The results so far. Give a `Query`, or its fields as keywords."""
        return self.freeze(replace(query or Query(), **fields))()

    def freeze(self, query: Query, status: Status | None = None) -> Callable[[], Snapshot]:
        """Take what `query` needs now. The rest of the work is in the result, which any thread may call."""
        self._flush()
        settings, source = self.settings, self.source
        status = status or Status("finished" if self.finished else "running")
        if query.measure not in (None, *settings.measures):
            raise UsageError(f"{query.measure} is not being counted")
        if settings.interval is None and (query.span != "run" or query.sort == "change"):
            raise UsageError("recent results and changes need report intervals: give the miner an interval")
        lanes = [self._lanes[core] for core in sorted(self._lanes, key=lambda core: core or 0)] or [
            Lane(settings, source)
        ]
        measures = [query.measure] if query.measure else settings.measures
        opened = [query.opened] if query.opened else []
        evidence = [lane.evidence(measure, query, opened) for measure in measures for lane in lanes]
        overview = Overview(source.series)
        for lane in lanes:
            overview.extend(lane.overview)
        phases = self._phases.snapshot() if self._phases else None
        snapshot = Snapshot(
            name=source.name,
            machine=source.machine,
            state=status.state,
            final=self.finished,
            complete=status.complete,
            progress=status.progress,
            events=overview.events,
            first_cycle=overview.first_cycle,
            last_cycle=None if overview.first_cycle is None else overview.last_cycle,
            lag_events=status.lag_events,
            lost_events=status.lost_events,
            totals={
                name: total
                for name, total in sorted(zip(overview.names, overview.totals.tolist(), strict=True))
                if total
            },
            origins=dict(source.origins),
            modelled_time=source.modelled_time,
            instructions=round(overview.instructions),
            ipc=overview.ipc(),
            ipc_history=overview.ipc_history(),
            phases=phases,
            blocks=self._blocks.snapshot(top=query.top) if self._blocks else None,
            alerts=tuple(alert for lane in lanes for alert in lane.named.alerts),
            notes=tuple(status.notes),
            query=query,
            series=source.series,
        )
        return lambda: replace(snapshot, results=tuple(own.answer(query) for own in evidence))

    def examine(self, episodes: Sequence[Episode], measure: Measure | None = None) -> tuple[EpisodeRow, ...]:
        """The count and `Detail` of each of these episodes whose types have all occurred, frequent or not."""
        self._flush()
        measure = measure or self.settings.measures[0]
        evidence = [lane.evidence(measure, Query(), episodes) for lane in self._lanes.values()]
        return tuple(row for own in evidence for row in own.episode_rows(own.table.rows_of(episodes), len(episodes)))

    def mistakes(self, query: Query) -> list[str]:
        """A line for each type or core that the settings or `query` name, but the run has not had."""
        self._flush()
        seen = set(self._names).union(*(lane.seen_names + lane.overview.names for lane in self._lanes.values()))
        known = seen | set(self.settings.rename.values())
        lines = []
        for name in dict.fromkeys([*self.settings.type_names(), *query.first, *query.last]):
            if seen and name not in known and name not in STANDARD_TYPES:
                by_case = {own.casefold(): own for own in sorted(known)}
                near = [by_case[own] for own in difflib.get_close_matches(name.casefold(), by_case, 5, 0.5)]
                choices = (
                    f"near names: {', '.join(near)}" if near else f"types include: {', '.join(sorted(known)[:12])}"
                )
                lines.append(f"no event has the type {name!r}; {choices}")
        if isinstance(self.settings.core, int) and self._cores and self.settings.core not in self._cores:
            lines.append(
                f"no event is on core {self.settings.core}; the cores are {', '.join(map(str, sorted(self._cores)))}"
            )
        return lines

    def lane(self, core: int | None = None) -> Lane:
        """The lane of one core, or the only one. It starts on first use, when a live source is known."""
        if core not in self._lanes:
            on_interval = self._report_interval if self._on_interval else None
            self._lanes[core] = Lane(self.settings, self.source, core, on_interval, self._on_occurrences)
            if len(self._lanes) == 1:
                self._start_analyses()
        return self._lanes[core]

    def _start_analyses(self) -> None:
        """These follow the first core, when cores are mined apart."""
        if self._phases is None and self.phase_model is not None:
            from streamminer.phases import PhaseTracker

            self._phases = PhaseTracker(self.phase_model, self.source)
        elif self._phases is None and self.settings.phases:
            from streamminer.pipeline.found_phases import FoundPhases

            self._phases = FoundPhases(self.source)
        if self.settings.blocks:
            from streamminer.episodes.blocks import BlockTable, check_ordered

            check_ordered(self.source)
            self._blocks = BlockTable()

    def _converted(self, events: Any, types: Any, columns: dict[str, Any]) -> Iterable[Batch]:
        from streamminer.frames import batches_from_frame

        if unknown := columns.keys() - _KEYWORDS:
            raise UsageError(f"update takes the keywords {', '.join(_KEYWORDS)}, not {min(unknown)}")
        if types is not None:
            given = {"time": events, "type": types, **columns}
            events = {role: [own] if np.isscalar(own) else own for role, own in given.items() if own is not None}
            columns = {}
        batches = list(batches_from_frame(events, self._table, first_row=self._rows + self._waiting_events, **columns))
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
        self._rows, self._last_cycle, self._names = self._rows + len(batch), int(batch.times[-1]), batch.names
        batch, wanted = batch.between(self.settings.start, self.settings.end), self.settings.core
        parts: dict[int | None, Batch] = {None: batch}
        if wanted is not None:
            cores = np.zeros(len(batch), np.uint16) if batch.cores is None else batch.cores
            present = np.flatnonzero(np.bincount(cores)).tolist()
            self._cores.update(present)
            parts = {core: batch[cores == core] for core in present if wanted in (core, "each")}
        for core, part in parts.items():
            if len(part):
                self.lane(core).update(part)
                for analysis in (self._phases, self._blocks):
                    if analysis is not None and core == next(iter(self._lanes)):
                        analysis.update(part)

    def _report_interval(self, lane: Lane) -> None:
        assert self._on_interval is not None
        for measure in self.settings.measures:
            self._on_interval(lane.evidence(measure, self._interval_query).answer(self._interval_query))
