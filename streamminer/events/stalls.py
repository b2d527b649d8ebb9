"""Makes `stall` events from commits, for every source that has none of its own."""

from dataclasses import replace

import numpy as np

from streamminer.events import Batch, TypeTable
from streamminer.events.vocabulary import ASLEEP_CYCLES, STALL_CYCLES
from streamminer.jit import allocation_free_kernel

_NEVER = -(2**62)
_MOST_HELD_EVENTS = 1 << 20


class StallFinder:
    """Adds a stall on the first cycle of each gap of `STALL_CYCLES` or more between one core's commits.

    It is on the instruction that waited, and its value is the gap's length. So the events of a gap are held back until
    it ends. A gap in which the core slept, by its length or by an `idle` event, is no stall.
    """

    def __init__(self) -> None:
        self.found = 0
        self._table, self._ids = TypeTable(), np.empty(0, np.uint16)
        self._commits = np.full(1, _NEVER)
        self._held = Batch.empty()

    def update(self, batch: Batch, final: bool = False, seeks: bool = True) -> Batch:
        """The events that no stall can now precede. A source that names `stall` after all gets no more."""
        if len(batch.names) > len(self._ids):
            self._ids = self._table.ids(batch.names)
        seeks &= "stall" not in batch.names
        stalls, final = self._stalls(batch) if seeks and "commit" in batch.names else [], final or not seeks
        if not np.array_equal(self._ids, np.arange(len(self._ids))):
            batch = replace(batch, types=self._ids[batch.types])
        batch = replace(Batch.join([own for own in (self._held, batch) if len(own)]), names=self._table.names)
        for own in stalls:
            rows, columns = np.searchsorted(batch.times, own.times), batch.columns().keys() | own.columns().keys()
            batch = Batch(
                names=batch.names, **{name: np.insert(batch.column(name), rows, own.column(name)) for name in columns}
            )
        awake = self._commits[self._commits >= batch.times[-1] - ASLEEP_CYCLES] if len(batch) and not final else ()
        done = int(np.searchsorted(batch.times, np.min(awake), side="right")) if len(awake) else len(batch)
        done = len(batch) if len(batch) - done > _MOST_HELD_EVENTS else done
        self._held = batch[np.arange(done, len(batch))]
        if done and len(awake):
            self._commits[self._commits < batch.times[done - 1]] = _NEVER
        return batch[:done]

    def _stalls(self, batch: Batch) -> list[Batch]:
        cores = _NO_CORES if batch.cores is None else batch.cores
        if (new := int(cores.max(initial=0)) + 1 - len(self._commits)) > 0:
            self._commits = np.append(self._commits, np.full(new, _NEVER))
        rows, gaps = np.empty((2, len(batch)), np.int64)
        kinds = batch.names.index("commit"), batch.names.index("idle") if "idle" in batch.names else -1
        found = _find(batch.times, batch.types, cores, *kinds, self._commits, rows, gaps)
        if not found:
            return []
        self.found += found
        order = np.argsort(batch.times[rows[:found]] - gaps[:found], kind="stable")
        waiting, gaps, types = batch[rows[order]], gaps[order], self._table.ids(["stall"]).repeat(found)
        return [Batch(waiting.times - gaps, types, (), waiting.pcs, gaps, waiting.cores)]


_NO_CORES = Batch(np.empty(0), np.empty(0), ()).types


@allocation_free_kernel
def _find(
    times: np.ndarray,
    types: np.ndarray,
    cores: np.ndarray,
    commit: int,
    idle: int,
    commits: np.ndarray,
    rows: np.ndarray,
    gaps: np.ndarray,
) -> int:
    """Fill in the row of each commit that ends a stall, and its gap. `commits` holds each core's latest."""
    found = 0
    for row in range(len(times)):
        core = cores[row] if len(cores) else np.uint16(0)
        if types[row] == commit:
            gap = times[row] - commits[core] - 1
            if STALL_CYCLES <= gap < ASLEEP_CYCLES:
                rows[found], gaps[found] = row, gap
                found += 1
            commits[core] = times[row]
        elif types[row] == idle:
            commits[core] = _NEVER
    return found
