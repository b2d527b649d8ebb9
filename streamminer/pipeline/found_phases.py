"""Phases of a run that has no model: they are learnt from the run itself, once it has ended."""

from streamminer.events import Batch, Source
from streamminer.phases import VectorCollector, analyse
from streamminer.snapshots.phases import Phases


class FoundPhases:
    def __init__(self, source: Source) -> None:
        self._collector = VectorCollector(source)
        self._phases: Phases | None = None

    def update(self, batch: Batch) -> None:
        self._collector.update(batch)

    def finish(self) -> None:
        analysis = analyse(self._collector.finish())
        self._phases = None if analysis is None else analysis.phases

    def snapshot(self) -> Phases | None:
        """None before the end, and for a run too short to have phases."""
        return self._phases
