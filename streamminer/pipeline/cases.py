"""Mines a run whose sequences come from a column, such as cases or devices. There may be millions of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streamminer.episodes.counting import Room, count_support
from streamminer.episodes.occurrences import Occurrences
from streamminer.episodes.windows import HEAD_EVENTS, chosen_window, round_windows
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Batch
from streamminer.events.sequences import Clock, SequenceSorter, SortedEvents
from streamminer.options import MAX_WINDOW, Measure, Query
from streamminer.pipeline.answer import Counted
from streamminer.pipeline.plan import Plan
from streamminer.pipeline.sequence import Charges, SequenceMiner
from streamminer.results.episodes import Episode

SHORT_CASE_EVENTS, WINDOW_PER_CASE = 32, 8
"""Short sequences get a window so wide that most windows with a part of one hold all of it."""


class CaseMiner(SequenceMiner):
    """Keeps the prepared events, and at each look lays the sequences end to end and mines them as one."""

    apart = "sequences"

    def __init__(self, settings: Plan, *arguments: Any) -> None:
        if isinstance(settings.interval, int) or settings.classes_of_ipc or any(own.limit for own in settings.named):
            raise UsageError(
                "intervals, alerts and IPC events follow cores, not a column of sequences: give `core=all`"
            )
        self._whole = replace(settings, interval=None)
        super().__init__(self._whole, *arguments)
        self._sorter, self._on_found = SequenceSorter(), self.named.on_occurrences
        self._laid: _EndToEnd | None = None

    def update(self, original: Batch, final: bool = False) -> None:
        self._laid = None if len(original) or final else self._laid
        super().update(original, final)

    def finish(self) -> None:
        super().finish()
        self._laid = self._lay_out(final=True)

    def counted(
        self, measure: Measure, query: Query, charges: Charges | None = None, also: Sequence[Episode] = ()
    ) -> Counted:
        if query.span != "run" or query.sort == "change":
            raise UsageError("recent results and changes follow cores, not a column of sequences: give `core=all`")
        laid = self._laid = self._laid or self._lay_out(final=False)
        own = replace(measure, window=laid.settings.window_cycles)
        counted, (start, end) = laid.counted(own, query, None, also), self.extent()
        labels = {"measure": own if measure.window else measure, "sequences": laid.clock.count, "across": False}
        return replace(
            counted,
            support=partial(laid.support, own),
            by_support=self.overview.events <= SHORT_CASE_EVENTS * laid.clock.count,
            examiner=replace(counted.examiner, has_history=False),
            labels=counted.labels | labels | ({"first_cycle": start, "last_cycle": end - 1} if end > start else {}),
        )

    def _count(self, batch: Batch) -> None:
        self.overview.add_prepared(batch)
        self._sorter.update(batch)

    def _lay_out(self, final: bool) -> _EndToEnd:
        settings, events = self._whole, self._sorter.frozen(self.overview.names)
        spans = self.extents.clock(1).spans
        longest = int(spans.max(initial=1))
        if settings.window is None and longest > MAX_WINDOW:
            raise StreamMinerError("a sequence lasts over 2^40 steps of time: give a `window`")
        window = settings.window_cycles or longest
        if settings.window == "auto" and self.overview.events <= SHORT_CASE_EVENTS * np.count_nonzero(spans):
            window = next(
                (own for own in round_windows(self.source.time_unit) if own >= WINDOW_PER_CASE * longest), MAX_WINDOW
            )
        elif settings.window == "auto":
            head = next(iter(events), Batch.empty())[:HEAD_EVENTS]
            window = chosen_window(head, head.sequences, self.source.time_unit)
        bounds = [*settings.bounds, *(own.bounds for own in settings.named if own.bounds)]
        clock = self.extents.clock(max([window, *map(max, bounds)]))
        plain = replace(settings, window=window, core="all", start=None, end=None)

        def report(name: str, found: Occurrences) -> None:
            assert self._on_found is not None
            real = clock.real(found.starts), clock.real(found.ends), found.pcs, clock.sequence_at(found.starts)
            self._on_found(name, Occurrences(*real))

        room = Room(crew=self.room.crew)
        laid = _EndToEnd(plain, self.source, self.core, room, None, report if final and self._on_found else None)
        laid.mine(events, clock, clock.windows(window if settings.window else 1))
        return laid


class _EndToEnd(SequenceMiner):
    def mine(self, events: SortedEvents, clock: Clock, windows: int) -> None:
        self._events, self.clock, self._windows, self.named.clock = events, clock, windows, clock.sequence_at
        self.overview.add_names(events.held.names)
        self.overview.cover(0, max(clock.windows(clock.gap) - clock.gap, 0))
        for batch in map(clock.laid, events):
            self.sample.update(batch, batch)
            self._count(batch)
        self.finish()

    def windows(self) -> int:
        return self._windows

    def support(self, measure: Measure, episodes: np.ndarray) -> np.ndarray:
        return count_support(map(self.clock.laid, self._events), measure, episodes, self.clock.sequence_at)
