"""Merges the intervals of a series whose cores each have a clock of their own."""

import heapq

import numpy as np

from streamminer.events import Batch, TypeTable


class Intervals:
    def __init__(self) -> None:
        self.clocks: dict[int, int] = {}
        self._held: list[tuple[int, int, int, int, int]] = []
        self._types, self._released = TypeTable(), 0
        self._has_instructions = False

    def add(self, core: int, time: int, name: str, count: int, is_retired: bool) -> None:
        """`count` events in the interval that ends at `time`. One of a core that shows up late may be moved later."""
        self.clocks[core] = time
        self._has_instructions |= is_retired
        kind = int(self._types.ids([name])[0])
        heapq.heappush(self._held, (max(time, self._released), core, kind, count, count * is_retired))

    def release(self, until: int | None = None) -> Batch:
        """The intervals that end by `until`, or all."""
        rows = []
        while self._held and (until is None or self._held[0][0] <= until):
            rows.append(heapq.heappop(self._held))
            self._released = rows[-1][0]
        times, cores, types, counts, retired = np.array(rows, np.int64).reshape(-1, 5).T
        optional = cores if any(self.clocks) else None, retired if self._has_instructions else None
        return Batch(times, types, self._types.names, None, counts, *optional)
