"""Puts every predictor side by side on a run that none was trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamminer.phases.evaluation.predictors import PREDICTORS, Predictor, Task
from streamminer.phases.evaluation.trials import TrialReader
from streamminer.phases.model import PhaseModel
from streamminer.phases.options import Reference, Training
from streamminer.phases.vectors.collector import Run
from streamminer.results.evaluation import Detection, Evaluation, Score

_CALIBRATION_BINS = 10


def evaluate(
    runs: Sequence[Run],
    model: PhaseModel | None = None,
    settings: Training | None = None,
    reference: Reference | None = None,
    level: str = "fine",
) -> Evaluation:
    """Test on the last of `runs`, after training on the others, on a `reference.split` of it, or with `model`.

    Every predictor sees the same past and is scored against the same labels: the user's, or else the phases that the
    model gives, which no predictor can change.
    """
    settings, reference = settings or Training(), reference or Reference()
    trial = TrialReader(reference).read(runs, [settings], model)[0]
    task, scores, detections = Task(trial, settings, model, level), [], []
    judge = _Judge(task)
    for predictor in (kind(task) for kind in PREDICTORS):
        scores.append(judge.score(predictor))
        if trial.in_phase is not None and predictor.states is not None:
            detections.append(detection(predictor.title, predictor.states, trial.in_phase))
    if trial.in_phase is not None:
        detections.insert(0, Detection("prior model", prior_accuracy(trial.in_phase), 0.0))
    notes = ("a split tests on neighbours of the training intervals: a second run is the sounder test",)
    known = task.model.phase_count()
    sizes = len(task.test), known, int(judge.changes.sum()), float((judge.phases == known).mean())
    return Evaluation(*sizes, tuple(scores), trial.basis, tuple(detections), notes=notes * bool(reference.split))


def prior_accuracy(in_phase: np.ndarray) -> float:
    """The prior model always gives the commoner label."""
    share = float(in_phase[1:].mean())
    return max(share, 1 - share)


def detection(name: str, states: np.ndarray, in_phase: np.ndarray) -> Detection:
    """Otte and Richardson's measure: an interval is called in phase when its state equals the one before."""
    accuracy, prior = float(((states[1:] == states[:-1]) == in_phase[1:]).mean()), prior_accuracy(in_phase)
    return Detection(name, accuracy, (accuracy - prior) / (1 - prior) if prior < 1 else None)


def vector_error(expected: np.ndarray, roots: np.ndarray) -> float | None:
    """The squared Hellinger error of forecasts of the next root shares, over that of repeating the last."""
    expected = expected / np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1e-300)
    last_value = (np.diff(roots, axis=0) ** 2).sum()
    return float(((expected[:-1] - roots[1:]) ** 2).sum() / last_value) if last_value > 1e-12 else None


class _Judge:
    """Scores forecasts in the model's phases. Each phase stands for the user's label that it most often has."""

    def __init__(self, task: Task) -> None:
        self._roots, self._ipc, self.phases = task.test, task.trial.ipc, task.phases[task.trained :]
        self._labels, self._meaning = self.phases, np.arange(task.model.phase_count() + 1)
        if (labels := task.trial.labels) is not None:
            meanings = [np.bincount(labels[self.phases == phase], minlength=1).argmax() for phase in self._meaning]
            self._labels, self._meaning = labels, np.array(meanings)
        self.changes = self._labels[1:] != self._labels[:-1]

    def score(self, predictor: Predictor) -> Score:
        expected, ipc, timed = predictor.next_phases()[:-1], predictor.next_ipc(), self._ipc[1:] > 0
        right = self._meaning[expected] == self._labels[1:]
        score = Score(
            predictor.title,
            float(right.mean()),
            _mean(right[self.changes]),
            _mean(~right[~self.changes]),
            vector_error(predictor.next_roots(), self._roots),
            None if ipc is None else _mean(np.abs(ipc[:-1][timed] / self._ipc[1:][timed] - 1)),
        )
        if (made := predictor.forecasts) is None:
            return score
        confidence = made.probabilities.max(axis=1)[:-1]
        bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int64)
        excess = np.bincount(bins, confidence - (expected == self.phases[1:]))
        starts = np.flatnonzero(np.diff(self.phases)) + 1
        steps = np.arange(starts[-1] if len(starts) else 0)
        waits = starts[np.searchsorted(starts, steps, side="right")] - steps
        return replace(
            score,
            calibration_error=float(np.abs(excess).sum() / len(confidence)),
            wait_error=float(np.median(np.abs(made.intervals_to_change[steps] - waits))) if len(steps) else None,
        )


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
