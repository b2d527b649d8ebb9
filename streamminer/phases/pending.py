"""Follows the phases of a run that started before its model was ready."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future
from typing import TYPE_CHECKING

from streamminer import phases
from streamminer.snapshots.phases import Phases

if TYPE_CHECKING:
    from streamminer.events import Batch, Source


class PendingTracker:
    """Holds batches until `model` arrives, then gives what a `PhaseTracker` would have from the start.

    It never waits: the caller bounds `held_events`, and a run that is finished before the model has no phases.
    """

    def __init__(self, model: Future[phases.PhaseModel], source: Source) -> None:
        self.model, self.held_events = model, 0
        self._source, self._held = source, deque["Batch"]()
        self._tracker: phases.PhaseTracker | None = None
        self._finished = False

    def update(self, batch: Batch) -> None:
        self._held.append(batch)
        self.held_events += len(batch)
        self._catch_up()

    def finish(self) -> None:
        self._finished = True
        self._catch_up()
        if self._tracker:
            self._tracker.finish()

    def snapshot(self) -> Phases | None:
        if self._tracker:
            return self._tracker.snapshot()
        return None if self._finished else Phases(notes=("training the phase model; its phases will cover the run",))

    def _catch_up(self) -> None:
        if self.model.done():
            self._tracker = self._tracker or phases.PhaseTracker(self.model.result(), self._source)
            while self._held:
                self._tracker.update(self._held.popleft())
            self.held_events = 0
