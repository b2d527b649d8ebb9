"""Where a log's reader puts events as it finds them, to take them out in cycle order."""

from dataclasses import replace

import numpy as np

from simulator_adapters.io.trace import Trace
from streamminer.events import MAX_TYPES, Batch, TypeTable
from streamminer.events.ordering import Reorderer
from streamminer.events.stalls import StallFinder
from streamminer.events.vocabulary import types_with

INSTRUCTION_TYPES = types_with("commit", "access", "branch")


class EventBuffer:
    """Events of one cycle come out in an order that does not depend on how the log was cut into blocks.

    Attributes:
        ticks_per_cycle: divides every time that is given.
        events: how many have been added.
        finds_stalls: False where the commits' cycles are not the true ones.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._held = Reorderer()
        self._known = TypeTable(INSTRUCTION_TYPES)
        self._seen = TypeTable()  # only types that have occurred, since counters size their tables by them
        self._late_events = 0
        self._late_note = -1
        self._has_cores = False
        self.ticks_per_cycle = 1
        self.events = 0
        self.finds_stalls = True
        self._stalls = StallFinder()

    def add(
        self, kind: str | np.ndarray, ticks: np.ndarray, *, inferred: bool = False, **columns: np.ndarray | int
    ) -> None:
        """Add events of one type, or with indexes into `INSTRUCTION_TYPES`. `columns` are any of a `Batch`'s."""
        if not len(ticks):
            return
        if inferred and isinstance(kind, str):
            self.mark_inferred(kind)
        types = self._known.ids([kind]) if isinstance(kind, str) else kind
        cycles = ticks // self.ticks_per_cycle
        if late := int(np.count_nonzero(cycles < self._held.released)):
            self._note_late(late)
            cycles = np.maximum(cycles, self._held.released)
        given: dict[str, np.ndarray | int] = {"types": types, "pcs": 0, "values": 0, "cores": 0, **columns}
        full = {name: np.broadcast_to(column, len(ticks)) for name, column in given.items()}
        self._has_cores |= bool(full["cores"].any())
        self._held.add(Batch(cycles, names=(), **full))
        self.events += len(ticks)

    def mark_inferred(self, *names: str) -> None:
        self._trace.source.origins.update(dict.fromkeys(names, "inferred"))

    def release(self, before_tick: int | None = None) -> Batch:
        """The events of the cycles before the one that holds this tick, or all of them; with their stalls."""
        batch = self._stalls.update(self._ordered(before_tick), final=before_tick is None, seeks=self.finds_stalls)
        if self._stalls.found:
            self.mark_inferred("stall")
        return batch

    def _ordered(self, before_tick: int | None) -> Batch:
        batch = self._held.release(None if before_tick is None else before_tick // self.ticks_per_cycle - 1)
        if not len(batch):
            return Batch.empty(self._seen.names)
        assert batch.cores is not None
        alphabetical = np.argsort(np.argsort(self._known.names)) + 1
        alphabetical[: len(INSTRUCTION_TYPES)] = 0
        cycle_numbers = np.cumsum(np.diff(batch.times, prepend=batch.times[0]) != 0)
        batch = batch[np.argsort((cycle_numbers << 16 | batch.cores) << 16 | alphabetical[batch.types], kind="stable")]
        used = np.flatnonzero(np.bincount(batch.types)).tolist()
        if any(self._known.names[kind] not in self._seen.names for kind in used):
            used.sort(key=lambda kind: np.argmax(batch.types == kind))
        ids = np.zeros(MAX_TYPES, np.uint16)
        ids[used] = self._seen.ids(self._known.names[kind] for kind in used)
        cores = batch.cores if self._has_cores else None
        return replace(batch, types=ids[batch.types], names=self._seen.names, cores=cores)

    def _note_late(self, count: int) -> None:
        notes = self._trace.status.notes
        if not self._late_events:
            self._late_note = len(notes)
            notes.append("")
        self._late_events += count
        notes[self._late_note] = (
            f"{self._trace.name}: {self._late_events:,} events came too late to be put in order, "
            "and are counted at the cycle the log had reached"
        )
