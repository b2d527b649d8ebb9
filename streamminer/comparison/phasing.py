"""Sums what is known of a run's intervals by phase."""

from dataclasses import dataclass

import numpy as np

from streamminer.events import Batch, Source
from streamminer.phases import PhaseModel, VectorCollector, analyse
from streamminer.phases.mismatch import check_program
from streamminer.results.phases import UNKNOWN


@dataclass(frozen=True)
class Phasing:
    """Interval `i` has phase `labels[i]`, and spans the instructions from edge `i` to edge `i + 1`.

    `phases` holds the number, name and main functions of each phase that ran.
    """

    edges: np.ndarray
    labels: np.ndarray
    phases: tuple[tuple[int, str, str], ...] = ()
    notes: tuple[str, ...] = ()

    def at(self, instructions: np.ndarray) -> np.ndarray:
        """The phase in which each of these instructions retires."""
        return self.labels[np.searchsorted(self.edges[1:-1], instructions, side="right")]


class PhaseFinder:
    """Finds the phases of one run in bounded memory, with `model` or else with one trained on that run."""

    def __init__(self, source: Source, model: PhaseModel | None = None) -> None:
        if model is not None:
            check_program(model, source)
        self._model, self._collector = model, VectorCollector(source, model.features if model else None)

    def update(self, batch: Batch) -> None:
        self._collector.update(batch)

    def finish(self, instructions: float) -> Phasing:
        """The phases of the first `instructions`. A run too short to train on has none."""
        analysis = analyse(self._collector.finish(), self._model)
        if analysis is None:
            return Phasing(np.array([0, instructions]), np.array([UNKNOWN]), notes=("too short to find phases in",))
        edges = np.minimum(analysis.instruction_edges, instructions)
        functions = {phase.number: phase.functions for phase in analysis.phases.phases}
        phases = tuple(
            (
                number,
                "unknown phase" if number == UNKNOWN else f"phase {number}",
                ", ".join(name for name, share in functions.get(number, ())[:3] if share >= 0.1),
            )
            for number in np.unique(analysis.labels[np.diff(edges) > 0]).tolist()
        )
        return Phasing(edges, analysis.labels, phases, analysis.phases.notes)
