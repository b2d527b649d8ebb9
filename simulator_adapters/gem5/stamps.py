"""Puts Exec lines at the cycle in which their instructions retire. gem5 stamps them with that of their start."""

import numpy as np

from simulator_adapters.gem5.records import RECORD, WAITED, LineKind
from simulator_adapters.instructions import LOAD, STORE


def with_commit_rates(records: np.ndarray) -> np.ndarray:
    """One O3 CPU's `EXEC` records, each as a `COMMIT` at the tick of the `RATE` record that follows it.

    An instruction that faults is alone in a cycle whose rate is 0, and is left out.
    """
    is_rate = records["kind"] == LineKind.RATE
    rates, executed = records.compress(is_rate), records.compress(~is_rate)
    cycles = np.cumsum(is_rate)[~is_rate]
    is_retired = np.append(rates["micro"], 0)[cycles] > 0
    retired = executed.compress(is_retired)
    retired["tick"], retired["kind"] = rates["tick"][cycles[is_retired]], LineKind.COMMIT
    return retired


class Completions:
    """One thread of a CPU that waits for each load and store, as TimingSimpleCPU does.

    The wait ends when the next fetch starts: at its miss, or else the time of a hit before the next instruction.
    """

    def __init__(self) -> None:
        self._held = np.empty(0, RECORD)
        self._fetch_misses = np.empty(0, np.int64)
        self._fetch_ticks = np.iinfo(np.int64).max
        self._surplus = 0

    @property
    def settled_tick(self) -> int | None:
        return int(self._held["tick"][0]) if len(self._held) else None

    def update(self, retired: np.ndarray, fetch_misses: np.ndarray, may_wait: bool, final: bool) -> np.ndarray:
        """`fetch_misses` are ticks. Lines that come after their waits, as on Minor, keep their ticks."""
        rows = np.concatenate([self._held, retired])
        misses = np.sort(np.concatenate([self._fetch_misses, fetch_misses]))
        count = len(rows) if final or not may_wait else max(len(rows) - 1, 0)
        self._held, self._fetch_misses = rows[count:].copy(), misses[:0]
        if not may_wait or not len(rows):
            return rows
        self._fetch_misses = misses[misses >= rows["tick"][-1]]
        starts, ends = rows["tick"][:-1].copy(), rows["tick"][1:].copy()
        accesses, fetches = rows["traits"] & (LOAD | STORE) != 0, rows["micro"][1:] == 0
        next_miss = np.append(misses, np.iinfo(np.int64).max)[np.searchsorted(misses, starts)]
        steps = (ends - starts) * (next_miss >= ends)
        self._fetch_ticks = steps[fetches & (steps > 0)].min(initial=self._fetch_ticks)
        self._surplus += int(steps[accesses[:-1]].sum()) - int(steps[accesses[1:]].sum())
        if self._surplus >= 0:
            done = np.where(next_miss < ends, next_miss, np.maximum(ends - self._fetch_ticks * fetches, starts))
            rows["tick"][:-1] = np.where(accesses[:-1], done, starts)
            rows["traits"] |= WAITED * accesses
        return rows[:count]
