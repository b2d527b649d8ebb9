"""The recursions of a hidden Markov model, with Rabiner's scaling.

They see `likelihoods` of shape (steps, states) and know nothing of its origin. Each row may carry any positive factor.
"""

import numpy as np

from streamminer.jit import Arrays, kernel, kernel_with

# Products of smaller numbers are denormal, and processors take a hundred times as long over those.
_NEGLIGIBLE = 1e-140

_summing_kernel = kernel_with(fastmath={"reassoc", "contract"})


@_summing_kernel
def forward(
    likelihoods: np.ndarray, arrivals: np.ndarray, predicted: np.ndarray, filtered: np.ndarray, scales: np.ndarray
) -> float:
    """Fill `filtered` with P(state | steps so far) and `scales` with P(step | earlier steps). Gives log P(steps).

    `arrivals` is the transposed transition matrix. `predicted` is the belief before the first step, and becomes the
    belief before the step after the last. A step that no state explains leaves the belief alone.
    """
    steps, states = likelihoods.shape
    logarithm, product = 0.0, 1.0
    for step in range(steps):
        scale = 0.0
        for state in range(states):
            weight = predicted[state] * likelihoods[step, state]
            filtered[step, state] = weight if weight > _NEGLIGIBLE * _NEGLIGIBLE else 0.0
            scale += weight
        scales[step] = max(scale, _NEGLIGIBLE)
        product *= scales[step]
        if not _NEGLIGIBLE < product < 1.0 / _NEGLIGIBLE:
            logarithm, product = logarithm + np.log(product), 1.0
        if scale <= _NEGLIGIBLE:
            scale = 1.0
            for state in range(states):
                filtered[step, state] = predicted[state]
        inverse = 1.0 / scale  # applied last, so that the sums need not wait for the division
        for state in range(states):
            total = 0.0
            for before in range(states):
                total += filtered[step, before] * arrivals[state, before]
            predicted[state] = total * inverse
        for state in range(states):
            filtered[step, state] *= inverse
    return logarithm + np.log(product)


@_summing_kernel
def backward(likelihoods: np.ndarray, transitions: np.ndarray, forwards: Arrays, outputs: Arrays) -> None:
    """Fill `posteriors` with P(state | all steps), and `ahead` with the scaled P(this and later steps | state).

    Then `transitions * (filtered[:-1].T @ ahead[1:])` holds the expected transition counts.
    """
    (filtered, scales), (posteriors, ahead) = forwards, outputs
    steps, states = likelihoods.shape
    for step in range(steps - 1, -1, -1):
        explained, inverse = scales[step] > _NEGLIGIBLE, 1.0 / scales[step]
        for state in range(states):
            later = 0.0 if step < steps - 1 else 1.0
            for after in range(states if step < steps - 1 else 0):
                later += transitions[state, after] * ahead[step + 1, after]
            posteriors[step, state] = later * filtered[step, state]
            weight = later * (likelihoods[step, state] * inverse) if explained else later
            ahead[step, state] = min(weight, 1.0 / _NEGLIGIBLE) if weight > _NEGLIGIBLE else 0.0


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
