"""Scores episodes by how far their window frequency exceeds what their own parts explain.

Windows overlap and loops break independence, so a score ranks; it is no p-value.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from streamminer.episodes.table import EpisodeTable

LEAST_LIFT = 1.1
LEAST_EXCESS_RATIO = 1.5
"""An episode's excess over independence must be this many times what its parts pass on to it."""
FOLDING_SHARE = 0.5
"""A longer surprising episode explains a shorter one when it holds this share of the shorter one's excess."""

_LONGEST_FULLY_SPLIT = 6
_CHUNK_ROWS = 20_000


@dataclass(frozen=True)
class Scores:
    """For each row, observed / expected and the score.

    The score is 0 if the episode's parts explain it, and below 1 if another episode does. The rest stand out.
    """

    lift: np.ndarray
    surprise: np.ndarray


@dataclass(frozen=True)
class Background:
    """What chance has to work with: the number of `windows`, and each type's events per cycle.

    Attributes:
        gap_cycles: where there is a greatest gap, the number of cycles in which a next step may come.
    """

    windows: float
    rates: np.ndarray
    window: int
    min_gap: int = 1
    gap_cycles: float | None = None


def by_chance(lengths: np.ndarray | int, rates: np.ndarray) -> Any:
    """The best of many candidates looks surprising by luck alone: this allows for how many there were."""
    return lengths * math.log(max(int(np.count_nonzero(rates)), 2)) + 3


def evidence_of(observed: np.ndarray, expected: np.ndarray, background: Background) -> np.ndarray:
    lift = np.divide(observed, expected, out=np.ones(len(observed)), where=expected > 0)
    return background.windows / background.window * (observed * np.log(np.maximum(lift, 1)) - observed + expected)


def score(table: EpisodeTable, observed: np.ndarray, background: Background) -> Scores:
    """Score each row, given the share of windows that hold it.

    The expectation is the frequency under independence plus the most that any split in two passes on:
    the excess of one part, times the chance that the other falls beside it by accident. The score is
    the Poisson log-likelihood ratio of observed to expected, with `window` windows as one observation.
    """
    independent, rates = independent_frequencies(table, background), background.rates
    has_parts = table.lengths > 1
    for rows, narrower, dropped in table.narrowed(np.arange(len(table))):  # a type may join a step by accident
        joined = 1 - (1 - np.minimum(observed[narrower], 1)) ** np.minimum(rates[dropped], 1)
        independent[rows], has_parts[rows] = np.maximum(independent[rows] * has_parts[rows], joined), True
    excess = np.maximum(observed - independent, 0)
    by_accident = (
        _beside(np.maximum(observed, independent)) if table.kind == "serial" else np.maximum(observed, independent)
    )
    passed_on = np.zeros(len(table))
    for length, rows in table.levels():
        for kept, rest in _splits(length):
            one, other = table.find(table.parts(rows, kept)), table.find(table.parts(rows, rest))
            passed = np.maximum(excess[one] * by_accident[other], excess[other] * by_accident[one])
            passed_on[rows] = np.maximum(passed_on[rows], np.where((one >= 0) & (other >= 0), passed, 0))
    expected = np.where(has_parts, np.maximum(independent + passed_on, 1e-300), observed)
    lift = np.divide(observed, expected, out=np.ones(len(table)), where=expected > 0)
    evidence = evidence_of(observed, expected, background)
    surprising = (lift >= LEAST_LIFT) & (excess >= LEAST_EXCESS_RATIO * passed_on)
    surprising &= evidence > by_chance(np.maximum(table.lengths, 2), rates)
    covered, folded = surprising.copy(), np.zeros(len(table), bool)
    for longer, shorter in table.children():
        explained = shorter[covered[longer] & (excess[longer] >= FOLDING_SHARE * excess[shorter])]
        covered[explained] = folded[explained] = True
    surprise = np.where(surprising, evidence, 0)
    novel = _novel(table, np.flatnonzero(surprising & ~folded), surprise)
    return Scores(lift, np.where(novel, surprise, surprise / (1 + surprise)))


def _novel(table: EpisodeTable, rows: np.ndarray, surprise: np.ndarray) -> np.ndarray:
    """Marks those of `rows` that are no variation on a better one: each brings a new type, or only new pairs.

    A loop makes every rotation and repetition of its events surprising, and one of them tells the story.
    """
    rows = rows[np.lexsort((*table.name_ranks[table.by_name[rows]].T[::-1], -surprise[rows]))]
    novel = np.zeros(len(table), bool)
    told_types: set[int] = set()
    told_pairs: set[tuple[int, ...]] = set()
    for row, episode in zip(rows.tolist(), table.episodes[rows].tolist(), strict=True):
        types = sorted({member for kind in episode if kind >= 0 for member in table.members[kind]})
        pairs = set(combinations(types, 2))
        if not told_types.issuperset(types) or (pairs and told_pairs.isdisjoint(pairs)):
            novel[row] = True
            told_types.update(types)
        told_pairs |= pairs
    return novel


def independent_frequencies(table: EpisodeTable, background: Background) -> np.ndarray:
    """The share of windows that would hold each episode if every type came independently at its rate.

    With a greatest gap it is an estimate from above: each step must come within reach of the rarest.
    """
    rates, window, reach = background.rates, background.window, background.gap_cycles
    chances = np.minimum(rates, 1)
    if table.kind == "serial":
        frequencies = np.empty(len(table))
        for length, rows in table.levels(shortest=1):
            for chunk in np.array_split(rows, len(rows) // _CHUNK_ROWS + 1):
                own, room = chances[table.episodes[chunk, :length]], window - (length - 1) * (background.min_gap - 1)
                frequencies[chunk] = _in_order(own, max(room, 0))
                if reach is not None:
                    own = np.sort(own, axis=1)
                    starts = own[:, 0] * np.minimum(own[:, 1:] * reach, 1).prod(axis=1)
                    frequencies[chunk] = np.minimum(frequencies[chunk], 1 - (1 - starts) ** max(room - length + 1, 0))
        return frequencies
    longest = int(table.lengths.max(initial=1))
    at_least = np.ones((len(rates) + 1, longest + 1))
    for needed in range(1, longest + 1):
        # Events may come one to a cycle or share cycles: take whichever explains more.
        fewer = sum((rates * window) ** seen / math.factorial(seen) for seen in range(needed)) * np.exp(-rates * window)
        at_least[:-1, needed] = np.maximum(_in_order(np.repeat(chances[:, None], needed, axis=1), window), 1 - fewer)
    frequencies, repeats = np.ones(len(table)), np.zeros(len(table), int)
    for position in range(longest):
        types = table.episodes[:, position]
        repeats += 1
        ends_run = types != table.episodes[:, position + 1] if position + 1 < longest else np.ones(len(table), bool)
        frequencies[ends_run] *= at_least[types[ends_run], repeats[ends_run]]
        repeats[ends_run] = 0
    return frequencies


def longer_counts(table: EpisodeTable, listed: np.ndarray) -> np.ndarray:
    """For each row, the highest count among the `listed` longer episodes that contain it; 0 if there is none."""
    highest = np.zeros(len(table), np.int64)
    own = np.where(listed, np.maximum(table.counts, 1), 0)
    for longer, shorter in table.children():
        np.maximum.at(highest, shorter, np.maximum(highest[longer], own[longer]))
    return highest


def _in_order(chances: np.ndarray, window: int) -> np.ndarray:
    """The chance that `window` cycles hold all steps in order, given (episodes, steps) chances per cycle."""
    episodes, length = chances.shape
    steps = np.arange(length)
    one_cycle = np.zeros((episodes, length + 1, length + 1))
    one_cycle[:, steps, steps], one_cycle[:, steps, steps + 1], one_cycle[:, length, length] = 1 - chances, chances, 1
    return np.linalg.matrix_power(one_cycle, window)[:, 0, length]


def _beside(frequencies: np.ndarray) -> np.ndarray:
    """The chance of falling on a given side of a point placed at random in the window."""
    clipped = np.clip(frequencies, 1e-9, 1 - 1e-15)
    return 1 + clipped / np.log1p(-clipped)


def _splits(length: int) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Ways to share positions between two parts: all of them, or for long episodes each cut and each single event."""
    positions = range(length)
    if length <= _LONGEST_FULLY_SPLIT:
        rests = [rest for size in range(1, length) for rest in combinations(positions[1:], size)]
    else:
        rests = [(position,) for position in positions[1:-1]] + [tuple(positions[cut:]) for cut in positions[1:]]
    for rest in rests:
        yield tuple(position for position in positions if position not in rest), rest
