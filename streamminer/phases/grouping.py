"""Merges the states of a hidden Markov model into phases.

A model gives several states to one behaviour, such as the steps of a loop or the edge between two phases.
Those are the states that run the same code, or that never last.
"""

import numpy as np

from streamminer.phases.clustering import renumbered

# For each level: the shortest mean stay of a phase, in intervals, and the squared distance, as a share of
# the run's variance, below which two groups run the same code.
_LEVELS = {"fine": (3.0, 0.1), "coarse": (16.0, 1.0)}


def move_counts(paths: list[np.ndarray], states: int) -> np.ndarray:
    """How often each state (row) is followed by each state (column)."""
    moves = np.concatenate([path[:-1] * states + path[1:] for path in paths])
    return np.bincount(moves, minlength=states * states).reshape(states, states).astype(np.float64)


def group_states(moves: np.ndarray, sizes: np.ndarray, centres: np.ndarray) -> dict[str, np.ndarray]:
    """For each level, the phase of each state, given its intervals (`sizes`) and its mean point.

    Each coarse phase is a union of fine ones, and two fine phases or more leave at least two coarse ones.
    """
    variance = np.average(((centres - np.average(centres, 0, sizes)) ** 2).sum(axis=1), weights=sizes)
    groups = np.arange(len(sizes))
    levels = {"states": groups}
    for fewest, (level, (shortest_stay, sameness)) in enumerate(_LEVELS.items(), start=1):
        while groups.max() >= fewest:
            members = np.eye(groups.max() + 1)[groups]
            size, between = sizes @ members, members.T @ moves @ members
            means = (members.T * sizes) @ centres / size[:, None]
            lengths = (means**2).sum(axis=1)
            distances = np.maximum(lengths[:, None] + lengths - 2 * means @ means.T, 1e-12)
            np.fill_diagonal(distances, np.inf)
            stays = size / (size - between.diagonal())
            if stays.min() < shortest_stay:
                merged = stays.argmin()
                kept = ((between[merged] + between[:, merged] + 1e-6) / distances[merged] ** 2).argmax()
            elif distances.min() < sameness * variance:
                kept, merged = np.unravel_index(distances.argmin(), distances.shape)
            else:
                break
            groups = renumbered(np.where(groups == merged, kept, groups))
        levels[level] = groups
    return levels
