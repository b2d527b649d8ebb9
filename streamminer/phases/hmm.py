"""A hidden Markov model with either kind of emission: training, decoding, sampling and a causal filter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from streamminer.phases import recursions
from streamminer.phases.emissions import Emissions, Evidence, normalised
from streamminer.phases.recursions import padded, rows_for


@dataclass(frozen=True)
class HiddenMarkovModel:
    """`start[state]` and `transitions[from, to]`. A run is (steps,) symbols or (steps, axes) points."""

    start: np.ndarray
    transitions: np.ndarray
    emissions: Emissions

    def log_likelihood(self, run: np.ndarray) -> float:
        return Filter(self).weigh(self.emissions.evidence(run))[1]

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
    """P(state | observations so far), a few steps at a time. How the steps are batched changes nothing."""

    def __init__(self, model: HiddenMarkovModel) -> None:
        self._emissions = model.emissions
        self._transitions, self._states = padded(model.transitions), len(model.start)
        self._predicted = rows_for(1, self._states)
        self._predicted[0, : self._states] = model.start
        self._row, self._scale = rows_for(1, self._states), np.empty(1)
        self._belief = self._row[0, : self._states]

    def step(self, observation: Any) -> np.ndarray:
        """The belief after one more symbol or point."""
        likelihoods = self._emissions.likelihoods(observation)
        recursions.forward(likelihoods, self._transitions, self._predicted, self._row, self._scale)
        return self._belief.copy()

    def update(self, observations: np.ndarray) -> np.ndarray:
        """The belief after each observation, of shape (steps, states)."""
        return self.weigh(self._emissions.evidence(observations))[0]

    def weigh(self, evidence: Evidence) -> tuple[np.ndarray, float]:
        """The belief after each step of `evidence`, and the log likelihood of those steps given the earlier ones."""
        filtered, scales = rows_for(len(evidence.likelihoods), self._states), np.empty(len(evidence.likelihoods))
        logarithm = recursions.forward(evidence.likelihoods, self._transitions, self._predicted, filtered, scales)
        return filtered[:, : self._states], logarithm + float(evidence.log_factors.sum())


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
    steps, states = len(observations), len(model.start)
    posteriors, filtered, ahead = rows_for(3 * steps, states).reshape(3, steps, -1)
    predicted, scales = rows_for(1, states), np.empty(steps)
    history: list[float] = []
    for _ in range(iterations):
        evidence = model.emissions.evidence(observations)
        transitions = padded(model.transitions)
        arrivals = transitions.T.copy()
        starts, moves, logarithm = np.zeros(states), np.zeros((states, states)), float(evidence.log_factors.sum())
        for span in spans:
            likelihoods, own = evidence.likelihoods[span], (filtered[span], scales[span])
            predicted[0, :states] = model.start
            logarithm += recursions.forward(likelihoods, transitions, predicted, *own)
            recursions.backward(likelihoods, arrivals, *own, posteriors[span], ahead[span])
            starts += posteriors[span.start, :states]
            moves += (filtered[span][:-1].T @ ahead[span][1:])[:states, :states]
        history.append(logarithm)
        model = HiddenMarkovModel(
            normalised(starts + prior, model.start),
            normalised(moves * model.transitions + prior, model.transitions),
            model.emissions.refitted(observations, evidence, posteriors, prior),
        )
        if len(history) > 1 and history[-1] - history[-2] < tolerance * steps:
            break
    return model, history
