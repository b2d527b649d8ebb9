"""What a state emits: a symbol, or a point from a mixture of Gaussians."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from streamminer.jit import kernel, kernel_with


def normalised(counts: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """`counts` scaled to sum to 1 along the last axis, with the row of `fallback` wherever there are none."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.divide(counts, totals, out=np.array(fallback, np.float64, order="C"), where=totals > 1e-100)


@dataclass(frozen=True)
class Likelihoods:
    """`by_state[step, state]` is P(observation | state), with each step divided by a factor of its own.

    Attributes:
        log_factor: the logarithm of the product of those factors.
        parts: at `[step, state * mixtures + mixture]`, what each Gaussian adds to its state's likelihood.
    """

    by_state: np.ndarray
    log_factor: float
    parts: np.ndarray


class Emissions(ABC):
    """All that the recursions and Baum-Welch need to know of what states emit."""

    @abstractmethod
    def likelihoods(self, observations: np.ndarray) -> Likelihoods: ...

    def likelihoods_of_one(self, observation: Any) -> np.ndarray:
        """The likelihoods of one observation, of shape (1, states), not to be changed."""
        return self.likelihoods(np.asarray(observation)[None]).by_state

    @abstractmethod
    def refitted(self, observations: np.ndarray, found: Likelihoods, posteriors: np.ndarray, prior: float) -> Emissions:
        """The M step. `posteriors[step, state]` is P(state | the whole run). `found` is used up."""

    @abstractmethod
    def of_states(self, states: np.ndarray) -> Emissions:
        """The same for only these states, in this order."""

    @abstractmethod
    def sample(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray: ...


@dataclass(frozen=True)
class SymbolEmissions(Emissions):
    """`probabilities[state, symbol]`. A symbol outside the table says nothing about the state."""

    probabilities: np.ndarray

    @cached_property
    def _by_symbol(self) -> np.ndarray:
        table = np.ones((self.probabilities.shape[1] + 1, len(self.probabilities)))
        table[:-1] = self.probabilities.T
        return table

    def likelihoods(self, observations: np.ndarray) -> Likelihoods:
        rows = np.minimum(observations.astype(np.uint64), self.probabilities.shape[1])
        return Likelihoods(self._by_symbol.take(rows, axis=0), 0.0, np.empty((0, 0)))

    def likelihoods_of_one(self, observation: Any) -> np.ndarray:
        table = self._by_symbol
        return table[observation : observation + 1] if 0 <= observation < len(table) else table[-1:]

    def refitted(
        self, observations: np.ndarray, found: Likelihoods, posteriors: np.ndarray, prior: float
    ) -> SymbolEmissions:
        counts = np.full(self.probabilities.T.shape, prior, np.float64)
        _tally(observations.astype(np.int64, copy=False), posteriors, counts)
        return SymbolEmissions(normalised(counts.T, self.probabilities))

    def of_states(self, states: np.ndarray) -> SymbolEmissions:
        return SymbolEmissions(self.probabilities[states])

    def sample(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return _draw(self.probabilities[states], random)


@dataclass(frozen=True)
class Mixtures(Emissions):
    """Gaussians with diagonal covariance: `weights[state, mixture]`, `means` and `variances[state, mixture, axis]`.

    No variance is refitted below `least_variance`, so constant features do no harm.
    """

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    least_variance: float = 1e-9

    @cached_property
    def _terms(self) -> np.ndarray:
        """A column for each Gaussian: its log density at its mean, then each axis's -mean and -precision / 2."""
        constants = np.log(np.maximum(self.weights, 1e-300)) - 0.5 * np.log(2 * np.pi * self.variances).sum(axis=2)
        terms = np.empty((1 + 2 * self.means.shape[2], constants.size))
        terms[0], terms[1::2] = constants.ravel(), -self.means.reshape(constants.size, -1).T
        terms[2::2] = -0.5 / self.variances.reshape(constants.size, -1).T
        return terms

    def likelihoods(self, observations: np.ndarray) -> Likelihoods:
        points = np.ascontiguousarray(observations, np.float64)
        by_state, parts = np.empty((len(points), len(self.weights))), np.empty((len(points), self.weights.size))
        return Likelihoods(by_state, _densities(points, self._terms, by_state, parts), parts)

    def refitted(self, observations: np.ndarray, found: Likelihoods, posteriors: np.ndarray, prior: float) -> Mixtures:
        shares, counts = found.parts, np.zeros(self.weights.shape)
        _share_out(posteriors, found.by_state, found.parts, counts)
        used = counts[:, :, None] > 1e-9
        divisors = np.where(used, counts[:, :, None], 1.0)
        means = (shares.T @ observations).reshape(self.means.shape) / divisors
        variances = (shares.T @ observations**2).reshape(self.means.shape) / divisors - means**2
        return Mixtures(
            normalised(counts + prior, self.weights),
            np.where(used, means, self.means),
            np.where(used, np.maximum(variances, self.least_variance), self.variances),
            self.least_variance,
        )

    def of_states(self, states: np.ndarray) -> Mixtures:
        return Mixtures(self.weights[states], self.means[states], self.variances[states], self.least_variance)

    def sample(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
        chosen = _draw(self.weights[states], random)
        return random.normal(self.means[states, chosen], np.sqrt(self.variances[states, chosen]))


def _draw(probabilities: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One column for each row."""
    return (random.random((len(probabilities), 1)) >= probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)


@kernel
def _tally(symbols: np.ndarray, posteriors: np.ndarray, counts: np.ndarray) -> None:
    for step in range(len(symbols)):
        symbol = symbols[step]
        if 0 <= symbol < len(counts):
            for state in range(counts.shape[1]):
                counts[symbol, state] += posteriors[step, state]


@kernel
def _share_out(posteriors: np.ndarray, likelihoods: np.ndarray, parts: np.ndarray, counts: np.ndarray) -> None:
    """Scale each state's `parts` to sum to its posterior, and total them in `counts[state, mixture]`."""
    states, mixtures = counts.shape
    for step in range(len(parts)):
        for state in range(states):
            factor = posteriors[step, state] / (likelihoods[step, state] + 1e-300)
            for mixture in range(mixtures):
                parts[step, np.uint64(state * mixtures + mixture)] *= factor
                counts[state, mixture] += parts[step, np.uint64(state * mixtures + mixture)]


@kernel_with(fastmath={"contract"}, forceinline=True)
def _exp(power: float) -> float:
    """`exp` to 12 digits from -200 to 0, and 0 below. Unlike the C library's, it runs on vector instructions."""
    small, value = max(power, -200.0) / 1024, 1.0
    for term in range(11, 0, -1):
        value = 1.0 + value * (small * (1.0 / term))
    for _ in range(10):
        value *= value
    return value if power > -200.0 else 0.0


@kernel_with(fastmath={"contract"})
def _densities(points: np.ndarray, terms: np.ndarray, by_state: np.ndarray, parts: np.ndarray) -> float:
    """Each row's result depends on that row alone, to the last bit, which a matrix product would not promise."""
    states, gaussians = by_state.shape[1], terms.shape[1]
    mixtures, log_factor = gaussians // states, 0.0
    for step in range(len(points)):
        for gaussian in range(gaussians):
            parts[step, gaussian] = terms[0, gaussian]
        for axis in range(points.shape[1]):
            point, means, precisions = points[step, axis], np.uint64(2 * axis + 1), np.uint64(2 * axis + 2)
            for gaussian in range(gaussians):
                offset = point + terms[means, gaussian]
                parts[step, gaussian] += offset * offset * terms[precisions, gaussian]
        highest = -1e300
        for gaussian in range(gaussians):
            highest = max(highest, parts[step, gaussian])
        log_factor += highest
        for gaussian in range(gaussians):
            parts[step, gaussian] = _exp(parts[step, gaussian] - highest)
        for state in range(states):
            total, own = 0.0, range(np.uint64(state * mixtures), np.uint64((state + 1) * mixtures))
            for at in own:
                total += parts[step, at]
            by_state[step, state] = total
    return log_factor
