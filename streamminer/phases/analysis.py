"""The phases of a finished run, seen with hindsight."""

from dataclasses import dataclass, replace

import numpy as np

from streamminer.phases.describing import PhaseTotals
from streamminer.phases.labelling import hindsight_labels
from streamminer.phases.mismatch import check_program, strange_run_notes
from streamminer.phases.model import PhaseModel
from streamminer.phases.training import TooShortError, train
from streamminer.phases.vectors.collector import Run, collect
from streamminer.results.phases import Phases


@dataclass(frozen=True)
class Analysis:
    """Interval `i` has phase `labels[i]`, and spans from edge `i` to before edge `i + 1`."""

    model: PhaseModel
    phases: Phases
    labels: np.ndarray
    cycle_edges: np.ndarray
    instruction_edges: np.ndarray


def analyse(run: Run, model: PhaseModel | None = None) -> Analysis | None:
    """Label `run` with `model`, or else with one trained on `run` itself; None if it is too short for that.

    Vectors for a given model must have been collected with its `features`.
    """
    trained_here = model is None
    if model is None:
        run = collect(run)
        try:
            model = train(run)
        except TooShortError:
            return None
    vectors = collect(run, model.features)
    check_program(model, vectors.source)
    labels = hindsight_labels(model, vectors.trusted_counts(), known=trained_here)
    totals = PhaseTotals(model.phase_count())
    totals.update(vectors, labels)
    phases = totals.snapshot(model.descriptions[model.level])
    phases = replace(phases, notes=strange_run_notes(model, phases))
    return Analysis(model, phases, labels, vectors.cycle_edges, vectors.instruction_edges)
