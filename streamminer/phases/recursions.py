"""The recursions of a hidden Markov model, with Rabiner's scaling.

They see `likelihoods` of shape (steps, states) and know nothing of its origin. Each row may carry any positive factor.
"""

import numpy as np

from streamminer.jit import kernel, kernel_with

# Products of smaller numbers are denormal, and processors take a hundred times as long over those.
_NEGLIGIBLE = 1e-140
_summing_kernel = kernel_with(fastmath={"reassoc", "contract"})


@kernel_with(fastmath={"reassoc", "contract"}, forceinline=True)
def _four_sums(matrix: np.ndarray, block: int, rows: np.ndarray, row: np.uint64) -> tuple[tuple[np.uint64, float], ...]:
    """Four entries of `matrix @ rows[row]` with their places, since one short sum leaves the processor idle.

    Past the end of the matrix, the last entry is repeated.
    """
    first, last, one = np.uint64(4 * block), np.uint64(len(matrix) - 1), np.uint64(1)
    second = min(first + one, last)
    third = min(second + one, last)
    fourth = min(third + one, last)
    a = b = c = d = 0.0
    for column in range(len(matrix)):
        value = rows[row, column]
        a += value * matrix[first, column]
        b += value * matrix[second, column]
        c += value * matrix[third, column]
        d += value * matrix[fourth, column]
    return (first, a), (second, b), (third, c), (fourth, d)


@kernel_with(forceinline=True)
def _bounded(weight: float) -> float:
    return min(weight, 1.0 / _NEGLIGIBLE) if weight > _NEGLIGIBLE else 0.0


@_summing_kernel
def forward(
    likelihoods: np.ndarray, arrivals: np.ndarray, predicted: np.ndarray, filtered: np.ndarray, scales: np.ndarray
) -> None:
    """Fill `filtered` with P(state | steps so far) and `scales` with P(step | earlier steps).

    `arrivals` is the transposed transition matrix. `predicted` is the belief before the first step, and
    becomes the belief before the step after the last. A step that no state explains leaves the belief alone.
    """
    steps, states = likelihoods.shape
    for step in range(steps):
        total = 0.0
        for state in range(states):
            weight = predicted[state] * likelihoods[step, state]
            filtered[step, state] = weight if weight > _NEGLIGIBLE * _NEGLIGIBLE else 0.0
            total += weight
        scales[step] = max(total, _NEGLIGIBLE)
        if total <= _NEGLIGIBLE:
            total = 1.0
            for state in range(states):
                filtered[step, state] = predicted[state]
        inverse = 1.0 / total  # applied last, so that the sums need not wait for the division
        for block in range((states + 3) // 4):
            (i, a), (j, b), (k, c), (m, d) = _four_sums(arrivals, block, filtered, np.uint64(step))
            predicted[i], predicted[j], predicted[k], predicted[m] = a * inverse, b * inverse, c * inverse, d * inverse
        for state in range(states):
            filtered[step, state] *= inverse


@_summing_kernel
def backward(
    likelihoods: np.ndarray, transitions: np.ndarray, filtered: np.ndarray, scales: np.ndarray, posteriors: np.ndarray
) -> None:
    """Fill `posteriors` with P(state | all steps), and multiply `likelihoods` by the scaled P(later steps | state).

    Then `transitions * (filtered[:-1].T @ likelihoods[1:])` holds the expected transition counts.
    """
    steps, states = likelihoods.shape
    for back in range(steps):
        step = np.uint64(steps - 1 - back)
        inverse = 1.0 / scales[step]
        if scales[step] <= _NEGLIGIBLE:
            inverse = 1.0
            for state in range(states):
                likelihoods[step, state] = 1.0
        for block in range((states + 3) // 4):
            later = step + np.uint64(back > 0)
            (i, a), (j, b), (k, c), (m, d) = _four_sums(transitions, block, likelihoods, later)
            if not back:  # nothing follows the last step
                a = b = c = d = 1.0
            posteriors[step, i], posteriors[step, j] = a * filtered[step, i], b * filtered[step, j]
            posteriors[step, k], posteriors[step, m] = c * filtered[step, k], d * filtered[step, m]
            a, b = a * likelihoods[step, i] * inverse, b * likelihoods[step, j] * inverse
            c, d = c * likelihoods[step, k] * inverse, d * likelihoods[step, m] * inverse
            likelihoods[step, i], likelihoods[step, j] = _bounded(a), _bounded(b)
            likelihoods[step, k], likelihoods[step, m] = _bounded(c), _bounded(d)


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
