"""The recursions of a hidden Markov model, with Rabiner's scaling (Proceedings of the IEEE, 1989).

They see `likelihoods` of shape (steps, states) and know nothing of its origin. Each row may carry any positive factor.
"""

import numpy as np

from streamminer.jit import kernel, kernel_with

# Products of smaller numbers are denormal, and processors take a hundred times as long over those.
_NEGLIGIBLE = 1e-140
_summing_kernel = kernel_with(fastmath={"reassoc", "contract"})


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
            total += predicted[state] * likelihoods[step, state]
        scales[step] = max(total, _NEGLIGIBLE)
        if total > _NEGLIGIBLE:
            inverse = 1.0 / total
            for state in range(states):
                belief = predicted[state] * likelihoods[step, state] * inverse
                filtered[step, state] = belief if belief > _NEGLIGIBLE else 0.0
        else:
            for state in range(states):
                filtered[step, state] = predicted[state]
        for state in range(states):
            total = 0.0
            for before in range(states):
                total += filtered[step, before] * arrivals[state, before]
            predicted[state] = total


@_summing_kernel
def backward(likelihoods: np.ndarray, transitions: np.ndarray, scales: np.ndarray, later: np.ndarray) -> None:
    """Fill `later` with the scaled P(later steps | state), and multiply `likelihoods` by it and by 1 / `scales`.

    Then `filtered * later` is the posterior, and `transitions * (filtered[:-1].T @ likelihoods[1:])` holds the
    expected transition counts.
    """
    steps, states = likelihoods.shape
    for state in range(states):
        later[steps - 1, state] = 1.0
    for step in range(steps - 1, 0, -1):
        inverse = 1.0 / scales[step]
        if scales[step] > _NEGLIGIBLE:
            for state in range(states):
                weight = min(likelihoods[step, state] * later[step, state] * inverse, 1.0 / _NEGLIGIBLE)
                likelihoods[step, state] = weight if weight > _NEGLIGIBLE else 0.0
        else:
            for state in range(states):
                likelihoods[step, state] = later[step, state]
        for before in range(states):
            total = 0.0
            for state in range(states):
                total += transitions[before, state] * likelihoods[step, state]
            later[step - 1, before] = total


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
