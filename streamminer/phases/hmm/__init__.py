"""A hidden Markov model with either kind of emission: training, decoding, sampling and a causal filter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from streamminer.phases.hmm import recursions
from streamminer.phases.hmm.emissions import Emissions, normalised


@dataclass(frozen=True)
class HiddenMarkovModel:
    """`start[state]` and `transitions[from, to]`. A run is (steps,) symbols or (steps, axes) points."""

    start: np.ndarray
    transitions: np.ndarray
    emissions: Emissions

    def log_likelihood(self, run: np.ndarray) -> float:
        return Filter(self).weigh(run)[1]

    def viterbi(self, run: np.ndarray) -> np.ndarray:
        """The likeliest sequence of states, given the whole run."""
        path = np.empty(len(run), np.int64)
        if len(run):
            scores = _log(self.emissions.likelihoods(run).by_state)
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
        self._arrivals, self._predicted = model.transitions.T.copy(), np.array(model.start, np.float64)
        self._row, self._scale = np.empty((1, len(model.start))), np.empty(1)
        self._belief = self._row[0]

    def step(self, observation: Any) -> np.ndarray:
        """The belief after one more symbol or point."""
        likelihoods = self._emissions.likelihoods_of_one(observation)
        recursions.forward(likelihoods, self._arrivals, self._predicted, self._row, self._scale)
        return self._belief.copy()

    def update(self, observations: np.ndarray) -> np.ndarray:
        """The belief after each observation, of shape (steps, states)."""
        return self.weigh(observations)[0]

    def weigh(self, observations: np.ndarray) -> tuple[np.ndarray, float]:
        """The same, and the log likelihood of these observations given the earlier ones."""
        found = self._emissions.likelihoods(observations)
        filtered, scales = np.empty_like(found.by_state), np.empty(len(observations))
        logarithm = recursions.forward(found.by_state, self._arrivals, self._predicted, filtered, scales)
        return filtered, logarithm + found.log_factor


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
    (posteriors, filtered, ahead), scales = np.empty((3, steps, states)), np.empty(steps)
    history: list[float] = []
    for _ in range(iterations):
        found, arrivals = model.emissions.likelihoods(observations), model.transitions.T.copy()
        starts, moves, logarithm = np.zeros(states), np.zeros((states, states)), found.log_factor
        for span in spans:
            likelihoods, own = found.by_state[span], (filtered[span], scales[span])
            logarithm += recursions.forward(likelihoods, arrivals, np.array(model.start, np.float64), *own)
            recursions.backward(likelihoods, model.transitions, own, (posteriors[span], ahead[span]))
            starts += posteriors[span.start]
            moves += filtered[span][:-1].T @ ahead[span][1:]
        history.append(logarithm)
        model = HiddenMarkovModel(
            normalised(starts + prior, model.start),
            normalised(moves * model.transitions + prior, model.transitions),
            model.emissions.refitted(observations, found, posteriors, prior),
        )
        if len(history) > 1 and history[-1] - history[-2] < tolerance * steps:
            break
    return model, history


def move_counts(paths: list[np.ndarray], states: int) -> np.ndarray:
    """How often each state (row) is followed by each state (column)."""
    moves = np.concatenate([path[:-1] * states + path[1:] for path in paths])
    return np.bincount(moves, minlength=states * states).reshape(states, states).astype(np.float64)
