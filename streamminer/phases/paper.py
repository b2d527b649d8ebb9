"""The methods and the measure of Otte and Richardson, "An HMM Applied to Semi-Online Program Phase Analysis"."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamminer.phases.emissions import normalised
from streamminer.phases.hmm import Filter
from streamminer.phases.settings import Settings
from streamminer.phases.training import fit_hmm
from streamminer.results.evaluation import Detection

NAMES = {"kmeans": "k-means", "vq": "VQ-HMM", "cd": "CD-HMM"}


@dataclass(frozen=True)
class Decoding:
    """A method's view of a test run, each row from the past alone.

    Attributes:
        states: the likeliest state of each interval.
        expected: (intervals, states); the probability of each state in the next interval.
        trained: (training intervals, states); the belief at each interval of training.
        log_likelihood: for each test interval; None for k-means.
    """

    states: np.ndarray
    expected: np.ndarray
    trained: np.ndarray
    log_likelihood: float | None = None

    def forecast(self, targets: np.ndarray) -> np.ndarray:
        """The expected next row of `targets`, a table with a row for each interval of training."""
        return self.expected @ (normalised(self.trained.T, 0 * self.trained.T) @ targets)


def decode(method: str, runs: list[np.ndarray], test: np.ndarray, settings: Settings) -> Decoding:
    """Train one of `NAMES` on runs of root shares, and follow `test` with it."""
    if method == "kmeans":
        # The codebook of a VQ-HMM is the clustering, and its symbols stand for states.
        clusters = settings.clusters or settings.states
        changed = replace(settings, kind="vq", clusters=clusters, states=1 if clusters else None, mixtures=None)
        encoder, hmm = fit_hmm(runs, changed, iterations=0)
        count = len(encoder.codebook)
        states, trained = (encoder.observations(encoder.coordinates(roots)) for roots in (test, np.concatenate(runs)))
        return Decoding(states, np.eye(count)[states], np.eye(count)[trained])
    unused: dict[str, Any] = {"clusters": None} if method == "cd" else {"mixtures": None}
    encoder, hmm = fit_hmm(runs, replace(settings, kind=method, **unused))
    *observed, tested = (encoder.observations(encoder.coordinates(roots)) for roots in (*runs, test))
    beliefs, trained = Filter(hmm).update(tested), np.concatenate([Filter(hmm).update(run) for run in observed])
    return Decoding(beliefs.argmax(axis=1), beliefs @ hmm.transitions, trained, hmm.log_likelihood(tested) / len(test))


def prior_detection(in_phase: np.ndarray) -> Detection:
    """The prior model always gives the commoner label."""
    share = float(in_phase[1:].mean())
    return Detection("prior model", max(share, 1 - share), 0.0)


def detection(name: str, states: np.ndarray, in_phase: np.ndarray) -> Detection:
    """Calls an interval in phase when its state equals the one before, and scores that against `in_phase`."""
    accuracy, prior = float(((states[1:] == states[:-1]) == in_phase[1:]).mean()), prior_detection(in_phase).accuracy
    return Detection(name, accuracy, (accuracy - prior) / (1 - prior) if prior < 1 else None)


def vector_error(expected: np.ndarray, roots: np.ndarray) -> float | None:
    """The squared Hellinger error of forecasts of the next root shares, over that of repeating the last."""
    expected = expected / np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1e-300)
    last_value = (np.diff(roots, axis=0) ** 2).sum()
    return float(((expected[:-1] - roots[1:]) ** 2).sum() / last_value) if last_value > 1e-12 else None
