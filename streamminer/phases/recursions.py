"""The recursions of a hidden Markov model, with Rabiner's scaling.

They see `likelihoods` of shape (steps, states) and know nothing of its origin. Each row may carry any positive factor.
The other tables of `forward` and `backward` come from `rows_for` or `padded`.
"""

from typing import Any

import numpy as np

from streamminer.jit import kernel, kernel_with
from streamminer.phases.octets import OCTET, above, at_most, load, load_within, repeat, store, total

# Products of smaller numbers are denormal, and processors take a hundred times as long over those.
_NEGLIGIBLE = 1e-140


def rows_for(count: int, states: int) -> np.ndarray:
    """A table of zeros whose rows are whole octets."""
    return np.zeros((count, states + -states % OCTET))


def padded(matrix: np.ndarray) -> np.ndarray:
    """A square matrix with zeros added, up to whole octets."""
    result = rows_for(len(matrix) + -len(matrix) % OCTET, len(matrix))
    result[: len(matrix), : len(matrix)] = matrix
    return result


@kernel_with(forceinline=True)
def _product(rows: np.ndarray, row: np.uint64, matrix: np.ndarray, states: int, column: int) -> Any:
    """One octet of `rows[row] @ matrix`. Four terms are taken at a time, so that few additions wait for another."""
    sums = repeat(-0.0)
    for four in range((states + 3) // 4):
        first, at = 4 * four, np.uint64(4 * four)
        a = repeat(rows[row, at]) * load(matrix, first, column)
        b = repeat(rows[row, at + np.uint64(1)]) * load(matrix, first + 1, column)
        c = repeat(rows[row, at + np.uint64(2)]) * load(matrix, first + 2, column)
        d = repeat(rows[row, at + np.uint64(3)]) * load(matrix, first + 3, column)
        sums = sums + ((a + b) + (c + d))
    return sums


@kernel
def forward(
    likelihoods: np.ndarray, transitions: np.ndarray, predicted: np.ndarray, filtered: np.ndarray, scales: np.ndarray
) -> float:
    """Fill `filtered` with P(state | steps so far) and `scales` with P(step | earlier steps). Gives log P(steps).

    `predicted[0]` is the belief before the first step, and becomes the belief before the step after the last.
    A step that no state explains leaves the belief alone.
    """
    steps, states = likelihoods.shape
    columns = range(0, states, OCTET)
    logarithm, product = 0.0, 1.0
    for step in range(steps):
        sums = repeat(-0.0)
        for column in columns:
            weights = load(predicted, 0, column) * load_within(likelihoods, step, column)
            store(filtered, step, column, above(weights, _NEGLIGIBLE * _NEGLIGIBLE))
            sums = sums + weights
        scale = total(sums)
        scales[step] = max(scale, _NEGLIGIBLE)
        product *= scales[step]
        if not _NEGLIGIBLE < product < 1.0 / _NEGLIGIBLE:
            logarithm, product = logarithm + np.log(product), 1.0
        if scale <= _NEGLIGIBLE:
            scale = 1.0
            for column in columns:
                store(filtered, step, column, load(predicted, 0, column))
        inverse = repeat(1.0 / scale)  # applied last, so that the products need not wait for the division
        for column in columns:
            store(predicted, 0, column, _product(filtered, np.uint64(step), transitions, states, column) * inverse)
        for column in columns:
            store(filtered, step, column, load(filtered, step, column) * inverse)
    return logarithm + np.log(product)


@kernel
def backward(
    likelihoods: np.ndarray,
    arrivals: np.ndarray,
    filtered: np.ndarray,
    scales: np.ndarray,
    posteriors: np.ndarray,
    ahead: np.ndarray,
) -> None:
    """Fill `posteriors` with P(state | all steps), and `ahead` with the scaled P(this and later steps | state).

    `arrivals` is the transposed transition matrix. Then `transitions * (filtered[:-1].T @ ahead[1:])` holds the
    expected transition counts.
    """
    steps, states = likelihoods.shape
    for step in range(steps - 1, -1, -1):
        explained, inverse = scales[step] > _NEGLIGIBLE, repeat(1.0 / scales[step])
        for column in range(0, states, OCTET):
            later = _product(ahead, np.uint64(step + 1), arrivals, states, column) if step < steps - 1 else repeat(1.0)
            store(posteriors, step, column, later * load(filtered, step, column))
            weights = later * (load_within(likelihoods, step, column) * inverse) if explained else later
            store(ahead, step, column, at_most(above(weights, _NEGLIGIBLE), 1.0 / _NEGLIGIBLE))


@kernel
def viterbi(scores: np.ndarray, log_arrivals: np.ndarray, origins: np.ndarray, path: np.ndarray) -> None:
    """Fill `path` with the likeliest states. `scores` holds log likelihoods, the first row with the start added."""
    steps, states = scores.shape
    for step in range(1, steps):
        for state in range(states):
            best, origin = -np.inf, 0
            for before in range(states):
                score = scores[step - 1, before] + log_arrivals[state, before]
                if score > best:
                    best, origin = score, before
            scores[step, state] += best
            origins[step, state] = origin
    last = 0
    for state in range(states):
        if scores[steps - 1, state] > scores[steps - 1, last]:
            last = state
    for step in range(steps - 1, -1, -1):
        path[step] = last
        last = origins[step, last]


@kernel
def walk(cumulative: np.ndarray, draws: np.ndarray, path: np.ndarray) -> None:
    """Fill `path` with a random walk. `cumulative` has a row for each state, then one for the start."""
    states = cumulative.shape[1]
    row = states
    for step in range(len(draws)):
        state = 0
        while state < states - 1 and draws[step] >= cumulative[row, state]:
            state += 1
        path[step] = row = state
