"""Follows the phases of the run being mined, and gives each its part of the cycle stack."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from streamminer.cycles.summary import Summary, stack_of
from streamminer.events import Batch, Source
from streamminer.phases import PhaseModel, PhaseTracker, VectorCollector, analyse
from streamminer.phases.predictor import Given
from streamminer.results.phases import Phases

_MOST_VISITS = 1 << 18
"""Past this many changes of phase, the cycles are divided by the coarser timeline."""


class PhaseFollower:
    """With a model, as the run goes. Without one, the phases are learnt from the run itself, once it has ended."""

    def __init__(self, model: PhaseModel | None, source: Source, predictors: Iterable[Given] = ()) -> None:
        self._found: Phases | None = None
        self._visits: list[tuple[int, int]] = []
        self._follower = (
            PhaseTracker(model, source, False, lambda own, made: self._visit(own.cycle_edges, made.phases), predictors)
            if model
            else VectorCollector(source)
        )

    def update(self, batch: Batch) -> None:
        self._follower.update(batch)

    def finish(self) -> None:
        if isinstance(self._follower, PhaseTracker):
            self._follower.finish()
        elif analysis := analyse(self._follower.finish()):
            self._found = analysis.phases
            self._visit(analysis.cycle_edges, analysis.labels)

    def snapshot(self, summary: Summary | None) -> Phases | None:
        """None until there are phases, and for a run too short to have any."""
        phases = self._follower.snapshot() if isinstance(self._follower, PhaseTracker) else self._found
        if phases is None or summary is None or not phases.timeline:
            return phases
        visits = self._visits if len(self._visits) < _MOST_VISITS else [(own[0], own[2]) for own in phases.timeline]
        starts, labels = np.array(visits).T
        parts = summary.by_cycles(np.append(starts, phases.timeline[-1][1] + 1))
        described = []
        for phase in phases.phases:
            stack = stack_of(
                dict(
                    zip(
                        summary.causes,
                        parts[labels == phase.number].sum(axis=0).round().astype(int).tolist(),
                        strict=True,
                    )
                )
            )
            ipc = phase.ipc and phase.ipc * stack.total / max(stack.active, 1) / len(summary.core_stacks)
            share = stack.total / max(float(parts.sum()), 1)
            described.append(replace(phase, cycles=stack, cycle_share=share, ipc=ipc) if stack.total else phase)
        return replace(phases, phases=tuple(described))

    def _visit(self, cycle_edges: np.ndarray, labels: np.ndarray) -> None:
        changes = np.flatnonzero(np.diff(labels, prepend=self._visits[-1][1] if self._visits else labels[0] - 1))
        changes = changes[: _MOST_VISITS - len(self._visits)]
        self._visits += zip(cycle_edges[changes].tolist(), labels[changes].tolist(), strict=True)
