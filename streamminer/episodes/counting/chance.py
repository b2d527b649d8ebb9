"""A quick test of which episodes are too frequent for chance, for when there are too many to score them all."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from streamminer.jit import allocation_free_kernel

MOST_SHORT, MOST_LONG = 200_000, 20_000
"""Of each length up to `SHORT`, and of each greater one, this many of the least likely pass."""
SHORT = 3


@dataclass(frozen=True)
class Chance:
    """The least winepi count of an episode if types came independently: `scales[length]` times their `presence`.

    Attributes:
        presence: the share of windows that hold each type.
        bar: the evidence that an episode needs, in windows.
        below: episodes that count this much are known already.
        events: those of the run that `scales` are for.
        searched: a search tries every episode of up to this length.
    """

    presence: np.ndarray
    scales: np.ndarray
    bar: float
    below: int
    events: int
    searched: int

    def within(self, events: int) -> Chance:
        """For a part of the run. What passes in the whole has its share of the evidence in some part."""
        share = events / max(self.events, events, 1)
        return replace(self, scales=self.scales * share, bar=self.bar * share, events=events)

    def passing(self, counts: np.ndarray, products: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """The places and the evidence of those that pass, among episodes of one length. It overwrites `products`."""
        _weigh(counts, products, float(self.scales[length]), self.bar, self.below)
        places = np.flatnonzero(products > 0)
        places = places[_best(products[places], length)]
        return places, products[places]

    def among(self, batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
        """Those that pass, of batches of episodes of one length with their counts: an array for each length."""
        kept: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        presence = self.presence.astype(np.float32)
        for episodes, counts in batches:
            length = episodes.shape[1]
            products = math.prod(presence.take(column) for column in episodes.T)
            places, evidence = self.passing(np.ascontiguousarray(counts), np.asarray(products), length)
            if len(places):
                before = kept.get(length, (episodes[:0], evidence[:0]))
                episodes, evidence = np.concatenate([before[0], episodes[places]]), np.append(before[1], evidence)
                best = _best(evidence, length)
                kept[length] = episodes[best], evidence[best]
        return [episodes for episodes, _ in kept.values()]


def _best(evidence: np.ndarray, length: int) -> np.ndarray | slice:
    most = MOST_SHORT if length <= SHORT else MOST_LONG
    return slice(None) if len(evidence) <= most else np.argpartition(-evidence, most)[:most]


@allocation_free_kernel
def _weigh(counts: np.ndarray, products: np.ndarray, scale: float, bar: float, below: int) -> None:
    """Replace each product by the Poisson log-likelihood ratio, or by 0 if that is under `bar`."""
    for place in range(len(counts)):
        count, expected, evidence = counts[place], max(products[place] * scale, 1e-300), 0.0
        excess = max(count - expected, 0.0)
        if excess * excess > 2 * bar * expected and count < below:  # a bound that needs no logarithm
            evidence = count * math.log(count / expected) - excess
        products[place] = evidence if evidence > bar else 0.0
