"""A hidden Markov model with either kind of emission: training, decoding, sampling and a causal filter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from streamminer.phases import recursions
from streamminer.phases.emissions import Emissions, normalised


@dataclass(frozen=True)
class HiddenMarkovModel:
    """`start[state]` and `transitions[from, to]`. A run is (steps,) symbols or (steps, axes) points."""

    start: np.ndarray
    transitions: np.ndarray
    emissions: Emissions

    def log_likelihood(self, run: np.ndarray) -> float:
        evidence = self.emissions.evidence(run)
        _, scales = Filter(self).weigh(evidence.likelihoods)
        return float(np.log(scales).sum() + evidence.log_factors.sum())

    def viterbi(self, run: np.ndarray) -> np.ndarray:
        """The likeliest sequence of states, given the whole run."""
        path = np.empty(len(run), np.int64)
        if len(run):
            scores = _log(self.emissions.evidence(run).likelihoods)
            scores[0] += _log(self.start)
            recursions.viterbi(scores, _log(self.transitions).T.copy(), np.zeros(scores.shape, np.int16), path)
        return path

    def sample(self, steps: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """A random run, and the states that emitted it."""
        random, states = np.random.default_rng(seed), np.empty(steps, np.int64)
        recursions.walk(np.vstack([self.transitions, self.start]).cumsum(axis=1), random.random(steps), states)
        return self.emissions.sample(states, random), states


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, 1e-300))


class Filter:
    """P(state | observations so far), a few steps at a time. How the steps are batched changes nothing.

    Attributes:
        predicted: the probability of each state at the next step.
    """

    def __init__(self, model: HiddenMarkovModel) -> None:
        self._emissions = model.emissions
        self._arrivals = model.transitions.T.copy()
        self.predicted = model.start.copy()
        self._belief, self._scale = np.empty((1, len(model.start))), np.empty(1)

    def step(self, observation: Any) -> np.ndarray:
        """The belief after one more symbol or point."""
        likelihoods = self._emissions.likelihoods(observation)
        recursions.forward(likelihoods, self._arrivals, self.predicted, self._belief, self._scale)
        return self._belief[0].copy()

    def update(self, observations: np.ndarray) -> np.ndarray:
        """The belief after each observation, of shape (steps, states)."""
        return self.weigh(self._emissions.evidence(observations).likelihoods)[0]

    def weigh(self, likelihoods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The belief after each row of `likelihoods`, and that row's probability given the earlier ones."""
        filtered, scales = np.empty_like(likelihoods), np.empty(len(likelihoods))
        recursions.forward(likelihoods, self._arrivals, self.predicted, filtered, scales)
        return filtered, scales


def baum_welch(
    model: HiddenMarkovModel,
    runs: Sequence[np.ndarray],
    iterations: int = 30,
    tolerance: float = 1e-3,
    prior: float = 0.01,
) -> tuple[HiddenMarkovModel, list[float]]:
    """The refitted model, and the log likelihood of the runs before each iteration.

    Stops once an iteration gains less than `tolerance` for each step. `prior` is added to every count, so that
    nothing unseen becomes impossible. A state that is never visited keeps its parameters.
    """
    observations = np.concatenate(runs)
    spans = [slice(*edges) for edges in pairwise(np.cumsum([0, *(len(run) for run in runs if len(run))]))]
    posteriors, beliefs = np.empty((2, len(observations), len(model.start)))
    scales = np.empty(len(observations))
    history: list[float] = []
    for _ in range(iterations):
        evidence = model.emissions.evidence(observations)
        moves, arrivals = np.zeros_like(model.transitions), model.transitions.T.copy()
        for span in spans:
            weights, filtered = evidence.likelihoods[span], beliefs[span]
            recursions.forward(weights, arrivals, model.start.copy(), filtered, scales[span])
            recursions.backward(weights, model.transitions, filtered, scales[span], posteriors[span])
            moves += filtered[:-1].T @ weights[1:]
        history.append(float(np.log(scales).sum() + evidence.log_factors.sum()))
        model = HiddenMarkovModel(
            normalised(posteriors[[span.start for span in spans]].sum(axis=0) + prior, model.start),
            normalised(moves * model.transitions + prior, model.transitions),
            model.emissions.refitted(observations, evidence, posteriors, prior),
        )
        if len(history) > 1 and history[-1] - history[-2] < tolerance * len(observations):
            break
    return model, history
