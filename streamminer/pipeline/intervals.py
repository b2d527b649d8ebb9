"""Where report intervals end, and what is kept of each."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamminer.episodes.occurrences import Tally
from streamminer.episodes.table import EpisodeTable
from streamminer.events import Batch
from streamminer.options import Measure

FEWEST_EVENTS, MOST_EVENTS = 2**14, 2**22


@dataclass(frozen=True)
class Interval:
    """Cycles from `start` up to `end`. An occurrence belongs to the interval in which it ends.

    `totals`, `tallies` (of named patterns) `cycles` (by cause), `instructions` and `series_cycles` are those of the
    run before the interval. `windows` sums over its sequences.
    """

    start: int
    end: int
    windows: int
    tables: dict[Measure, EpisodeTable]
    totals: np.ndarray
    tallies: tuple[Tally, ...]
    cycles: Counter[str]
    instructions: float
    series_cycles: int


class ReportIntervals:
    """Cuts a stream at whole cycles, whatever its batches. An interval without events is skipped.

    Intervals are `cycles` long, counted from cycle 0. With None they hold an eighth as many events
    as the run so far, within limits, which suits any unit of time and any speed of simulator.
    """

    def __init__(self, cycles: int | None) -> None:
        self._cycles = cycles
        self._events = 0
        self._due = self.fewest_events = FEWEST_EVENTS
        self.start: int | None = None
        self.end: int | None = None

    def cut(self, batch: Batch) -> Iterator[Batch | tuple[int, int]]:
        """Pieces of `batch` and, between them, the (start, end) of each interval that they finish."""
        while len(batch):
            if self.start is None:
                first = int(batch.times[0])
                self.start = first - first % self._cycles if self._cycles else first
                self.end = self.start + self._cycles if self._cycles else None
            if self.end is None and self._events + len(batch) >= self._due:
                self.end = int(batch.times[max(self._due - self._events - 1, 0)]) + 1
            if self.end is None or int(batch.times[-1]) < self.end:
                self._events += len(batch)
                yield batch
                return
            inside = int(np.searchsorted(batch.times, self.end))
            self._events += inside
            yield batch[:inside]
            yield self.start, self.end
            self._due = self._events + min(max(self._events // 8, self.fewest_events), MOST_EVENTS)
            self.start, self.end = None if self._cycles else self.end, None
            batch = batch[inside:]
