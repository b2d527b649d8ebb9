"""Whole-run figures of a live run that is too long to search again at every look.

Each new stretch is searched once. Whatever was ever frequent in one keeps being counted, and what an episode may have
gained before it was admitted is the gap between its bounds (as in Manku and Motwani's lossy counting).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from streamminer.episodes.counting.parts import Part
from streamminer.episodes.counting.pieces import NEVER
from streamminer.episodes.counting.rows import distinct, look_up
from streamminer.episodes.counting.search import Counts, Goal

ADMITTED_PER_STRETCH = 10_000
TRACKED = 50_000


@dataclass(frozen=True)
class Bounds:
    """Tracked episodes with their lower and upper bounds, and `others`, which no other episode's count exceeds.

    For non-overlapped counts, `ends` says where each episode's last counted occurrence ended.
    """

    episodes: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    ends: np.ndarray
    others: int = 0

    @staticmethod
    def empty(max_length: int) -> Bounds:
        return Bounds(np.empty((0, max_length), np.int32), *(np.empty(0, np.int64),) * 3)

    def after(self, part: Part, least: int, overlaps_matter: bool) -> Bounds:
        """The bounds once `part` is added, in which episodes that count `least` are admitted."""
        admitted, complete_from = part.candidates(Goal(least, pool=ADMITTED_PER_STRETCH))
        episodes = distinct(np.concatenate([self.episodes, admitted]))[0]
        places = look_up(self.episodes, np.arange(len(self.episodes)), episodes, -1)
        # The first occurrence of a late non-overlapped episode may overlap one that went uncounted.
        doubt = int(overlaps_matter and self.others > 0)
        gains, ends = part.tally(episodes, np.append(self.ends, NEVER)[places])
        lower = np.append(self.lower, -doubt)[places] + gains
        upper = np.append(self.upper, self.others)[places] + gains
        cut = Goal(pool=TRACKED).threshold(upper)
        kept = upper >= cut
        others = max(self.others + complete_from - 1, cut - 1)
        return Bounds(episodes[kept], lower[kept], upper[kept], ends[kept], others)

    def counts(self) -> Counts:
        return replace(_bounded(self.episodes, self.lower, self.upper), floor=self.others + 1)

    def count_of(self, episodes: np.ndarray) -> Counts:
        lower = look_up(self.episodes, self.lower, episodes, 0)
        return _bounded(episodes, lower, look_up(self.episodes, self.upper, episodes, self.others))


def _bounded(episodes: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Counts:
    lower = np.maximum(lower, 0)
    return Counts(episodes, lower, None if np.array_equal(lower, upper) else upper)
