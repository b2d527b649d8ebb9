"""The plain figures of a run: its extent, the totals of its types, and its IPC over time."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from streamminer.events import Batch
from streamminer.jit import kernel

HISTORY_POINTS = 1024


@dataclass
class Overview:
    """Retired instructions are kept in `HISTORY_POINTS` bins of `2 ** shift` cycles, which widen with the run.

    In a series, `sums` has the values of each type as it was read.
    """

    series: bool = False
    events: int = 0
    first_cycle: int | None = None
    last_cycle: int = 0
    names: tuple[str, ...] = ()
    totals: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    sums: Counter[str] = field(default_factory=Counter)
    _shift: int = 0
    _retired: np.ndarray = field(default_factory=lambda: np.zeros(HISTORY_POINTS))

    def add_prepared(self, batch: Batch) -> None:
        """Take in events as they are mined."""
        self.add_names(batch.names)
        self.totals = self.totals + count_types(batch)

    def add_names(self, names: tuple[str, ...]) -> None:
        """Follow a type table that has grown."""
        if len(names) > len(self.names):
            self.names, self.totals = names, np.pad(self.totals, (0, len(names) - len(self.totals)))

    def add_original(self, original: Batch) -> None:
        """Take in events as they were read."""
        if not len(original):
            return
        self.events += len(original)
        self.cover(int(original.times[0]), int(original.times[-1]))
        assert self.first_cycle is not None
        first_bin = self.first_cycle >> self._shift
        if self.series:
            sums = np.bincount(original.types, original.column("values"), len(original.names))
            self.sums.update(dict(zip(original.names, map(int, sums.tolist()), strict=True)))
        if original.instructions is not None:
            self._retired += np.bincount(
                (original.times >> self._shift) - first_bin, original.instructions, HISTORY_POINTS
            )
        elif "commit" in original.names:
            low, high = (int(time) >> self._shift for time in original.times[[0, -1]])
            edges = np.append(
                np.searchsorted(original.times, (np.arange(high - low) + low + 1) << self._shift), len(original)
            )
            _count_between(original.types, original.names.index("commit"), edges, self._retired[low - first_bin :])

    def extend(self, other: Overview) -> None:
        """Take in another shard or core of the same run."""
        slots = {name: slot for slot, name in enumerate(dict.fromkeys(self.names + other.names))}
        self.add_names(tuple(slots))
        self.totals[[slots[name] for name in other.names]] += other.totals
        if other.first_cycle is not None:
            self.events += other.events
            self.sums.update(other.sums)
            self.cover(other.first_cycle, other.last_cycle)
            self._retired += self._rebinned(other.first_cycle, other._shift, other._retired)

    def cover(self, first_cycle: int, last_cycle: int) -> None:
        """Widen the run to include these cycles."""
        if self.first_cycle is None:
            self.first_cycle, self.last_cycle = first_cycle, last_cycle
        old_first, old_shift = self.first_cycle, self._shift
        self.first_cycle, self.last_cycle = min(self.first_cycle, first_cycle), max(self.last_cycle, last_cycle)
        while (self.last_cycle >> self._shift) - (self.first_cycle >> self._shift) >= HISTORY_POINTS:
            self._shift += 1
        if (old_first, old_shift) != (self.first_cycle, self._shift):
            self._retired = self._rebinned(old_first, old_shift, self._retired)

    @property
    def instructions(self) -> float:
        return float(self._retired.sum())

    def ipc(self) -> float | None:
        """None without instructions, and for basic-block vectors, whose time is no cycle."""
        if self.first_cycle is None or not self.instructions or (self.series and "block" in self.names):
            return None
        return self.instructions / max(self.last_cycle + 1 - (1 if self.series else self.first_cycle), 1)

    def ipc_history(self, cores: int = 1, series_start: int = 0) -> tuple[tuple[int, float], ...]:
        """In a series, instructions are reported at the end of their interval, so they are spread back over it."""
        if self.first_cycle is None or self.ipc() is None:
            return ()
        history, start = [], series_start if self.series else self.first_cycle
        for index, own_bin in enumerate(range(self.first_cycle >> self._shift, (self.last_cycle >> self._shift) + 1)):
            end = min((own_bin + 1) << self._shift, self.last_cycle + 1)
            if self._retired[index] or not self.series:
                history.append((start, float(self._retired[index]) / max(end - start, 1) / cores))
                start = end
        return tuple(history)

    def _rebinned(self, first_cycle: int, shift: int, retired: np.ndarray) -> np.ndarray:
        assert self.first_cycle is not None
        used = np.flatnonzero(retired)
        bins = ((used + (first_cycle >> shift)) >> (self._shift - shift)) - (self.first_cycle >> self._shift)
        return np.bincount(bins, retired[used], HISTORY_POINTS).astype(float)


def count_types(batch: Batch) -> np.ndarray:
    """How many events of `batch` have each of its `names`."""
    counts = np.zeros((4, len(batch.names)), np.int64)
    _count_types(batch.types, counts)
    return counts.sum(axis=0)


@kernel
def _count_types(types: np.ndarray, counts: np.ndarray) -> None:
    # Four tallies, so that a run of one type does not wait on one memory cell.
    for row in range(len(types)):
        counts[row & 3, types[row]] += 1


@kernel
def _count_between(types: np.ndarray, wanted: int, edges: np.ndarray, counts: np.ndarray) -> None:
    start = 0
    for index in range(len(edges)):
        piece, found = types[start : edges[index]], 0
        for row in range(len(piece)):
            found += piece[row] == np.uint16(wanted)
        counts[index] += found
        start = edges[index]
