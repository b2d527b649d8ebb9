"""Events made from other events: changes of IPC class, the two ends of things that last, and types under new names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import MAX_TYPES, Batch, TypeTable
from streamminer.events.selection import by_core
from streamminer.options import IpcClasses


class IpcChanges:
    """Finds where the IPC class changes. A period is judged in its last cycle; in a series, each interval is one."""

    def __init__(self, classes: IpcClasses, series: bool) -> None:
        self._classes, self._series = classes, series
        self._period_cycles = 1 if series else classes.period_cycles
        self._open_period, self._open_retired = np.empty(0, np.int64), np.empty(0)
        self._last_class = np.empty(0)
        self._last_end = 0

    def update(self, batch: Batch, now: np.ndarray, final: bool) -> tuple[np.ndarray, np.ndarray]:
        """The cycle of each change that is certain by `now`, which is one cycle or none, and whether IPC rose."""
        periods = np.append(self._open_period, np.append(batch.times, now) // self._period_cycles)
        firsts = np.flatnonzero(np.diff(periods, prepend=periods[:1] - 1))
        periods, retired = periods[firsts], np.concatenate([self._open_retired, batch.retired(), np.zeros(len(now))])
        retired = np.add.reduceat(retired, firsts) if len(firsts) else retired
        done = len(periods) if final and self._series else max(len(periods) - 1, 0)
        self._open_period, self._open_retired = periods[done:], retired[done:]
        if self._series:
            ipc = retired[:done] / np.maximum(np.diff(periods[:done], prepend=self._last_end), 1)
            periods = periods[:done]
            self._last_end = periods[-1] if done else self._last_end
        else:
            silent = np.flatnonzero(np.diff(periods) > 1)  # the first period of a silence has IPC 0
            ipc = np.insert(retired[:done] / self._period_cycles, silent + 1, 0)
            periods = np.insert(periods[:done], silent + 1, periods[silent] + 1)
        classes = np.minimum(np.floor(ipc * self._classes.classes / self._classes.highest), self._classes.classes - 1)
        steps = np.diff(classes, prepend=self._last_class if len(self._last_class) else classes[:1])
        self._last_class = classes[-1:] if len(classes) else self._last_class
        return (periods[steps != 0] + 1) * self._period_cycles - 1, steps[steps != 0] > 0


class Deriver:
    """Adds `ipc_up` and `ipc_down`, and turns each event of the `lasting` types into `TYPE_start` and `TYPE_end`.

    A lasting event starts at its time and ends `value` cycles later. Cores that are `apart` each have their own IPC.
    """

    def __init__(self, ipc: IpcClasses | None, lasting: Sequence[str], series: bool, apart: bool = False) -> None:
        self._ipc, self._series, self._apart, self._changes = ipc, series, apart and not series, dict[int, IpcChanges]()
        self._lasting = tuple(lasting)
        self._table = TypeTable(["ipc_down", "ipc_up"] if ipc else [])
        self._starts = self._ends = np.empty(0, np.uint16)
        self._future = Batch.empty()

    def update(self, batch: Batch, final: bool = False) -> Batch:
        """`batch` with the derived events up to its last cycle; with `final`, all that remain."""
        if len(batch.names) > len(self._starts):
            self._starts, self._ends = (
                self._table.ids(name + suffix if name in self._lasting else name for name in batch.names)
                for suffix in ("_start", "_end")
            )
        names = self._table.names
        parts = [self._future]
        if self._ipc:
            cores = by_core(batch) if self._apart else {0: batch}
            for core in sorted(cores.keys() | self._changes.keys()):
                changes = self._changes.setdefault(core, IpcChanges(self._ipc, self._series))
                times, rose = changes.update(cores.get(core, batch[:0]), batch.times[-1:], final)
                parts.append(Batch(times, rose, names, cores=np.full(len(times), core) if core else None))
        parts.append(_as_types(batch, self._starts[batch.types], names))
        if len(lasting := batch[batch.has_type(*self._lasting)]):
            if lasting.values is None:
                raise StreamMinerError(
                    "`durations` needs each event's length as its value, and this trace has no values"
                )
            ends = lasting.times + lasting.values.astype(np.int64)
            if (ends < lasting.times).any():
                raise StreamMinerError(
                    f"`durations`: the value at cycle {lasting.times[ends < lasting.times][0]} is no length"
                )
            parts.append(replace(_as_types(lasting, self._ends[lasting.types], names), times=ends))
        joined = replace(Batch.join(parts), names=names)
        ordered = joined[np.argsort(joined.times, kind="stable")]
        due = len(ordered) if final else np.searchsorted(ordered.times, batch.times[-1], side="right")
        self._future = ordered[due:]
        return ordered[:due]


def _as_types(batch: Batch, types: np.ndarray, names: tuple[str, ...]) -> Batch:
    """With the columns that mining needs."""
    return Batch(batch.times, types, names, batch.pcs, cores=batch.cores, sequences=batch.sequences)


class Relabeller:
    """Renames types, then keeps or ignores them, then splits some by PC into types such as `l1d_miss@0x1040c`.

    `keep`, `ignore` and `split` know a renamed type by either name. Unless types are split,
    their numbers depend only on the stream's type table, so that shards of a run agree.
    """

    def __init__(
        self, rename: Mapping[str, str], keep: Collection[str], ignore: Collection[str], split: Collection[str]
    ) -> None:
        self._rename, self._keep, self._ignore, self._split = rename, set(keep), set(ignore), set(split)
        self._table = TypeTable()
        self._ids = np.empty(0, np.uint16)
        self._kept = self._is_split = np.empty(0, bool)

    def update(self, batch: Batch) -> Batch:
        if len(batch.names) > len(self._ids):
            self._learn(batch.names[len(self._ids) :])
        rows = slice(None) if self._kept.all() else np.flatnonzero(self._kept.take(batch.types))
        kept = _as_types(batch, batch.types, batch.names)[rows]
        types, pcs = self._ids.take(kept.types), kept.pcs
        if self._split and pcs is not None:
            chosen = np.flatnonzero(self._is_split.take(kept.types) & (pcs > 0))
            places, place_of = np.unique(pcs[chosen], return_inverse=True)
            pairs, pair_of = np.unique(place_of << 16 | types[chosen], return_inverse=True)
            names = self._table.names
            try:
                ids = self._table.ids(f"{names[pair & 0xFFFF]}@{int(places[pair >> 16]):#x}" for pair in pairs.tolist())
            except StreamMinerError:
                raise StreamMinerError(
                    f"`split_by_pc` makes over {MAX_TYPES:,} types: split fewer, or mine less with `start` and `end`"
                ) from None
            types[chosen] = ids[pair_of]
        return _as_types(kept, types, self._table.names)

    def _learn(self, names: tuple[str, ...]) -> None:
        renamed = [self._rename.get(name, name) for name in names]
        both = [set(pair) for pair in zip(names, renamed, strict=True)]
        kept = np.array([bool(own & self._keep or not self._keep) and not own & self._ignore for own in both])
        ids = np.zeros(len(names), np.uint16)
        ids[kept] = self._table.ids(name for name, wanted in zip(renamed, kept, strict=True) if wanted)
        self._ids, self._kept = np.append(self._ids, ids), np.append(self._kept, kept)
        self._is_split = np.append(self._is_split, [bool(own & self._split) for own in both])
