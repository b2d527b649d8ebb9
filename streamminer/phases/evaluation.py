"""Puts every predictor side by side on a run that none was trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamminer.phases import paper
from streamminer.phases.baselines import history_table, run_length_markov
from streamminer.phases.collector import Run
from streamminer.phases.forecaster import Forecaster, Forecasts
from streamminer.phases.labelling import Labeller
from streamminer.phases.model import PhaseModel
from streamminer.phases.settings import Reference, Settings
from streamminer.phases.training import filled_roots, fit
from streamminer.phases.trials import Trial, TrialReader
from streamminer.phases.vectors import root_shares
from streamminer.results.evaluation import Evaluation, Score

_CALIBRATION_BINS = 10


def evaluate(
    runs: Sequence[Run],
    model: PhaseModel | None = None,
    settings: Settings | None = None,
    reference: Reference | None = None,
    level: str = "fine",
) -> Evaluation:
    """Test on the last of `runs`, after training on the others, on a `reference.split` of it, or with `model`.

    Every predictor sees the same past and is scored against the same labels: the user's, or else the phases that the
    model gives, which no predictor can change.
    """
    settings, reference = settings or Settings(), reference or Reference()
    trial = TrialReader(reference).read(runs, [settings], model)[0]
    model = (model or fit(trial.training, settings)).at(level)
    training, roots = filled_roots(trial.training, settings), root_shares(trial.counts)
    past, count = np.concatenate(training), model.phase_count() + 1
    past_phases, phases = (Labeller(model).update(rows).phases for rows in (past, roots))
    judge = _Judge(trial, roots, phases, count)
    decodings = {name: paper.decode(method, training, roots, settings) for method, name in paper.NAMES.items()}
    scores = [
        judge.score("last value", phases, roots, trial.ipc),
        judge.score(
            "prior model", np.full(len(roots), np.bincount(past_phases).argmax()), past.mean(axis=0) + 0 * roots
        ),
    ]
    every_phase, every_root = np.append(past_phases, phases), np.vstack([past, roots])
    clusters = np.append(decodings["k-means"].trained.argmax(axis=1), decodings["k-means"].states)
    for name, table in (("history table", history_table), ("run-length Markov", run_length_markov)):
        by_phase, by_cluster = (table(symbols)[len(past) :] for symbols in (every_phase, clusters))
        scores.append(judge.score(name, every_phase[by_phase], every_root[by_cluster]))
    for name, decoding in decodings.items():
        expected = decoding.forecast(np.eye(count)[past_phases]).argmax(axis=1)
        scores.append(judge.score(name, expected, decoding.forecast(past)))
    for name, frozen in (("streamminer, frozen", True), ("streamminer", False)):
        scores.append(judge.score_forecasts(name, Forecaster(model.at(level, frozen)).update(trial.counts, trial.ipc)))
    detections = []
    if trial.in_phase is not None:
        views = {name: decoding.states for name, decoding in decodings.items()} | {"streamminer": phases}
        detections = [paper.detection(name, states, trial.in_phase) for name, states in views.items()]
        detections.insert(0, paper.prior_detection(trial.in_phase))
    notes = ["a split tests on neighbours of the training intervals: a second run is the sounder test"]
    return Evaluation(
        len(roots),
        count - 1,
        int(judge.changes.sum()),
        float((phases == count - 1).mean()),
        tuple(scores),
        trial.basis,
        tuple(detections),
        tuple(notes * (reference.split is not None)),
    )


class _Judge:
    """Scores forecasts in the model's phases. Each phase stands for the user's label that it most often has."""

    def __init__(self, trial: Trial, roots: np.ndarray, phases: np.ndarray, count: int) -> None:
        self._roots, self._ipc, self._phases = roots, trial.ipc, phases
        self._labels = phases if trial.labels is None else trial.labels
        self._meaning = np.arange(count)
        if trial.labels is not None:
            self._meaning = np.array(
                [np.bincount(self._labels[phases == at], minlength=1).argmax() for at in range(count)]
            )
        self.changes = self._labels[1:] != self._labels[:-1]

    def score(self, name: str, phases: np.ndarray, roots: np.ndarray, ipc: np.ndarray | None = None) -> Score:
        expected, timed = self._meaning[phases[:-1]], self._ipc[1:] > 0
        right = expected == self._labels[1:]
        return Score(
            name,
            float(right.mean()),
            _mean(right[self.changes]),
            _mean(~right[~self.changes]),
            paper.vector_error(roots, self._roots),
            None if ipc is None else _mean(np.abs(ipc[:-1][timed] / self._ipc[1:][timed] - 1)),
        )

    def score_forecasts(self, name: str, made: Forecasts) -> Score:
        expected, confidence = made.probabilities.argmax(axis=1), made.probabilities.max(axis=1)[:-1]
        bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int64)
        excess = np.bincount(bins, confidence - (expected[:-1] == self._phases[1:]))
        starts = np.flatnonzero(np.diff(self._phases)) + 1
        steps = np.arange(starts[-1] if len(starts) else 0)
        waits = starts[np.searchsorted(starts, steps, side="right")] - steps
        return replace(
            self.score(name, expected, np.sqrt(made.vectors), made.ipc),
            calibration_error=float(np.abs(excess).sum() / len(confidence)),
            wait_error=float(np.median(np.abs(made.intervals_to_change[steps] - waits))) if len(steps) else None,
        )


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
