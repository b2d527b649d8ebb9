"""Events made from other events: changes of IPC class, and the two ends of things that last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Batch, TypeTable
from streamminer.snapshots.arguments import convert_fields, number, whole


@dataclass(frozen=True)
class IpcClasses:
    """IPC over each `period_cycles` falls in one of `classes` equal steps from 0 to `highest`, after Maden."""

    classes: int = 8
    highest: float = 4.0
    period_cycles: int = 64

    def __post_init__(self) -> None:
        convert_fields(self, whole, "classes", "period_cycles")
        convert_fields(self, number, "highest")
        if self.classes < 2 or not self.highest > 0 or not 1 <= self.period_cycles < 2**62:
            raise UsageError("IPC events need --ipc-classes of 2 or more, and a positive --ipc-max and --ipc-period")


class IpcChanges:
    """Finds where the IPC class changes. A period is judged in its last cycle; in a series, each interval is one."""

    def __init__(self, classes: IpcClasses, series: bool) -> None:
        self._classes, self._series = classes, series
        self._period_cycles = 1 if series else classes.period_cycles
        self._open_period, self._open_retired = np.empty(0, np.int64), np.empty(0)
        self._last_class = np.empty(0)
        self._last_end = 0

    def update(self, batch: Batch, final: bool) -> tuple[np.ndarray, np.ndarray]:
        """The cycle of each change that is now certain, and whether IPC rose."""
        periods = np.append(self._open_period, batch.times // self._period_cycles)
        firsts = np.flatnonzero(np.diff(periods, prepend=periods[:1] - 1))
        periods, retired = periods[firsts], np.append(self._open_retired, batch.retired())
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

    A lasting event starts at its time and ends `value` cycles later.
    """

    def __init__(self, ipc: IpcClasses | None, lasting: Sequence[str], series: bool) -> None:
        self._changes = None if ipc is None else IpcChanges(ipc, series)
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
        if self._changes:
            times, rose = self._changes.update(batch, final)
            parts.append(Batch(times, rose, names))
        parts.append(Batch(batch.times, self._starts[batch.types], names, batch.pcs))
        if len(lasting := batch[batch.has_type(*self._lasting)]):
            if lasting.values is None:
                raise StreamMinerError(
                    "--durations needs each event's length as its value, and this trace has no values"
                )
            ends = lasting.times + lasting.values.astype(np.int64)
            if (ends < lasting.times).any():
                raise StreamMinerError(
                    f"--durations: the value at cycle {lasting.times[ends < lasting.times][0]} is no length"
                )
            parts.append(Batch(ends, self._ends[lasting.types], names, lasting.pcs))
        joined = replace(Batch.join(parts), names=names)
        ordered = joined[np.argsort(joined.times, kind="stable")]
        due = len(ordered) if final else np.searchsorted(ordered.times, batch.times[-1], side="right")
        self._future = ordered[due:]
        return ordered[:due]
