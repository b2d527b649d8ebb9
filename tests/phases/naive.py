"""Slow, obvious references that share no code with the product."""

import math
from collections import Counter
from itertools import pairwise, product


def path_probabilities(start, transitions, likelihoods):
    """P(path, observations) for every path of states."""
    return {
        path: start[path[0]]
        * math.prod(transitions[before][after] for before, after in pairwise(path))
        * math.prod(row[state] for row, state in zip(likelihoods, path, strict=True))
        for path in product(range(len(start)), repeat=len(likelihoods))
    }


def posterior(paths, step, states):
    return [sum(p for path, p in paths.items() if path[step] == state) / sum(paths.values()) for state in range(states)]


def mixture_density(point, weights, means, variances):
    def normal(x, mean, variance):
        return math.exp(-((x - mean) ** 2) / (2 * variance)) / math.sqrt(2 * math.pi * variance)

    parts = zip(weights, means, variances, strict=True)
    return sum(weight * math.prod(map(normal, point, mean, variance)) for weight, mean, variance in parts)


def window_counts(events, kind, window, skip):
    """A Counter for each whole window of instructions. Events are (time, type, pc), and the first is a commit."""
    keyed, retired, block, last_pc = [], -1, 0, 0
    for _, name, pc in events:
        if name == "commit":
            retired, block, last_pc = retired + 1, block if 0 <= pc - last_pc <= 15 else pc, pc
        is_branch = name.startswith("branch") or name in ("call", "return")
        keys = {"types": name, "blocks": name == "commit" and block, "branches": is_branch and (pc, "not" in name)}
        keyed.append((retired, keys[kind]))
    starts = range(0, retired + 2 - window, skip)
    return [Counter(key for at, key in keyed if key and start <= at < start + window) for start in starts]


def most_pairs(said, true, within):
    """Tries every way to pair announced and true changes, each an (interval, phase)."""
    if not said:
        return 0
    (time, phase), rest = said[0], said[1:]
    fits = [one for one in true if one[1] == phase and abs(one[0] - time) <= within]
    paired = (1 + most_pairs(rest, [other for other in true if other != one], within) for one in fits)
    return max([most_pairs(rest, true, within), *paired])
