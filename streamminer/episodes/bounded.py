"""MINEPI rules with two time bounds (Mannila, Toivonen and Verkamo, 1997)."""

from collections.abc import Iterable, Sequence

import numpy as np

from streamminer.episodes.occurrences import NO_OCCURRENCES, Matcher, Occurrences
from streamminer.episodes.patterns import Pattern
from streamminer.events import Batch

BoundedRule = tuple[Pattern, Pattern, tuple[int, int]]
"""`(b, a, (w1, w2))` stands for `b[w1] => a[w2]`."""


class BoundedRules:
    """Counts, for each rule, the minimal occurrences of `b` that fit `w1`, and those followed by `a` within `w2`."""

    def __init__(self, rules: Iterable[BoundedRule]) -> None:
        self.rules = list(rules)
        widest = max((max(bounds) for _, _, bounds in self.rules), default=1)
        self._matchers = {pattern: Matcher(pattern, widest) for rule in self.rules for pattern in rule[:2]}
        self._open = dict.fromkeys(self._matchers, NO_OCCURRENCES)
        self._widest = widest
        self._settled = np.zeros((len(self.rules), 2), np.int64)

    def update(self, batch: Batch) -> None:
        if not len(batch):
            return
        found = {pattern: self._open[pattern] + matcher.update(batch) for pattern, matcher in self._matchers.items()}
        # An occurrence that starts by this cycle has all of its widest bound behind it.
        settled_cycle = int(batch.times[-1]) - self._widest
        splits = {pattern: int((own.starts <= settled_cycle).sum()) for pattern, own in found.items()}
        self._settled += self._count({pattern: own[: splits[pattern]] for pattern, own in found.items()}, found)
        self._open = {pattern: NO_OCCURRENCES + own[splits[pattern] :] for pattern, own in found.items()}

    def counts(self) -> Sequence[tuple[int, int]]:
        """For each rule, (occurrences of `b`, those that `a` followed), as if the stream ended here."""
        rest = {pattern: self._open[pattern] + matcher.pending() for pattern, matcher in self._matchers.items()}
        return (self._settled + self._count(rest, rest)).tolist()

    def _count(self, befores: dict[Pattern, Occurrences], wholes: dict[Pattern, Occurrences]) -> np.ndarray:
        counts = np.zeros_like(self._settled)
        for row, (before, whole, (first_bound, second_bound)) in enumerate(self.rules):
            starts, candidates = befores[before].fitting(first_bound).starts, wholes[whole]
            following = np.searchsorted(candidates.starts, starts)
            exists = following < len(candidates)
            counts[row] = len(starts), (candidates.ends[following[exists]] - starts[exists] < second_bound).sum()
        return counts
