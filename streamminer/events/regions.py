"""Leaves out what a simulator marks as warm-up, and what lies between its regions of interest."""

from dataclasses import replace

import numpy as np

from streamminer.events import Batch, TypeTable
from streamminer.events.selection import cores_of

MARKS = WARMUP_END, REGION_BEGIN, REGION_END = "warmup_end", "region_begin", "region_end"


class Regions:
    """All that comes before a `warmup_end`, or before the first `region_begin`, is warm-up.

    A live run shows that only afterwards, so `update` may tell its caller to forget what it has had.
    Regions may overlap. While none is open, the cores are idle.
    """

    def __init__(self) -> None:
        self._table, self._ids = TypeTable(), np.empty(0, np.uint16)
        self._cores: set[int] = set()
        self._open, self._regions = 0, 0
        self._start: int | None = None
        self._closed: int | None = None

    @property
    def notes(self) -> list[str]:
        left_out = [] if self._start is None else [f"the warm-up before cycle {self._start:,}"]
        left_out += [f"the time between {self._regions:,} regions"] * (self._regions > 1)
        left_out += [] if self._closed is None else [f"all after the region's end in cycle {self._closed:,}"]
        return [f"left out {' and '.join(left_out)}: `start=0` keeps the whole run"] if left_out else []

    def update(self, batch: Batch) -> tuple[bool, Batch]:
        """Whether all earlier events were warm-up, and the events to keep of these."""
        if not any(name in batch.names for name in MARKS):
            return False, batch
        if len(batch.names) > len(self._ids):
            self._ids = self._table.ids([*batch.names, "idle"])[:-1]
        batch = replace(batch, types=self._ids[batch.types], names=self._table.names)
        restarts, kept, first = False, [], 0
        for row in [*np.flatnonzero(batch.has_type(*MARKS)).tolist(), len(batch)]:
            if self._closed is None:
                kept.append(batch[first:row])
                self._cores.update(cores_of(kept[-1]))
            if row == len(batch):
                break
            first, name, cycle = row + 1, batch.names[batch.types[row]], int(batch.times[row])
            if (name == WARMUP_END and self._closed is None) or (name == REGION_BEGIN and not self._regions):
                restarts, kept, self._start, self._regions = True, [], cycle, min(self._regions, 1)
                self._cores.clear()
            if name == REGION_BEGIN:
                kept += [] if self._closed is None else [self._idle(self._closed, cycle)]
                self._regions, self._open, self._closed = self._regions + (not self._open), self._open + 1, None
            elif name == REGION_END and self._closed is None:  # a run from a checkpoint may start within a region
                self._regions, self._open = max(self._regions, 1), max(self._open - 1, 0)
                self._closed = None if self._open else cycle
        return restarts, Batch.join(kept or [batch[:0]])

    def _idle(self, start: int, end: int) -> Batch:
        cores = np.array(sorted(self._cores))
        times, types, lengths = (np.full(len(cores), own) for own in (start, *self._table.ids(["idle"]), end - start))
        return Batch(times, types, self._table.names, values=lengths, cores=cores if cores.any() else None)
