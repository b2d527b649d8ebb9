"""MINEPI rules with two time bounds (Mannila, Toivonen and Verkamo, 1997)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from streamminer.episodes.counting.distinct_windows import DistinctWindows
from streamminer.episodes.counting.pieces import PieceCutter, RunPiece
from streamminer.episodes.occurrences import NO_OCCURRENCES, Occurrences, find_occurrences, matcher_of
from streamminer.episodes.patterns import Pattern
from streamminer.events import Batch
from streamminer.options import Measure

BoundedRule = tuple[Pattern, Pattern, tuple[int, int]]
"""`(b, a, (w1, w2))` stands for `b[w1] => a[w2]`."""


class BoundedRules:
    """Counts, for each rule, the minimal occurrences of `b` that fit `w1`, and those followed by `a` within `w2`."""

    def __init__(self, rules: Iterable[BoundedRule]) -> None:
        self.rules = list(rules)
        widest = max((max(bounds) for _, _, bounds in self.rules), default=1)
        self._matchers = {pattern: matcher_of(pattern, widest) for rule in self.rules for pattern in rule[:2]}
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

    def _count(self, befores: dict[Pattern, Occurrences], episodes: dict[Pattern, Occurrences]) -> np.ndarray:
        counts = np.zeros_like(self._settled)
        for row, (before, episode, bounds) in enumerate(self.rules):
            counts[row] = _tally(befores[before], episodes[episode], [bounds], np.ones(len(befores[before]), np.int64))[
                0
            ]
        return counts


def count_bounded(
    sides: Sequence[tuple[Pattern, Pattern]], bounds: Sequence[tuple[int, int]], backwards: Iterable[Batch], kind: str
) -> np.ndarray:
    """(sides, bounds, 2) counts as `BoundedRules` gives them, for many episodes of one `kind` in a stored run.

    `backwards` gives the run's batches, the last first. What a rule gains at a cycle depends only on the window that
    starts there, so each distinct window is looked at once.
    """
    counts = np.zeros((len(sides), len(bounds), 2), np.int64)
    if not sides:
        return counts
    measure = Measure("minepi", kind, max(map(max, bounds)), *sides[0][1].gaps)
    for batch, repeats in _distinct_windows(backwards, measure, max(len(episode.types) for _, episode in sides)):
        found: Callable[[Pattern], Occurrences] = lru_cache(32)(partial(find_occurrences, batch, window=measure.window))
        for row, (before, episode) in enumerate(sides):
            weights = repeats[np.searchsorted(batch.times, found(before).starts)]
            counts[row] += _tally(found(before), found(episode), bounds, weights)
    return counts


def _distinct_windows(backwards: Iterable[Batch], measure: Measure, longest: int) -> Iterator[tuple[Batch, np.ndarray]]:
    """Stretches, with how often the run holds the window that starts at each event's cycle.

    `DistinctWindows` knows windows by their ends, so time runs backwards for it.
    """
    cutter, windows = PieceCutter(measure, longest), DistinctWindows(measure)
    names: tuple[str, ...] = ()

    def forwards(pieces: Iterable[RunPiece]) -> Iterator[tuple[Batch, np.ndarray]]:
        for piece in pieces:
            yield Batch(~piece.times[::-1], piece.types[::-1], names), piece.weights()[::-1].astype(np.int64)

    for batch in backwards:
        names = batch.names
        for piece in cutter.add(~batch.times[::-1], batch.types[::-1]):
            yield from forwards(windows.add(piece))
    for piece in cutter.cut(cycle_ended=True):
        yield from forwards(windows.add(piece))
    yield from forwards(windows.drain())


def _tally(
    befores: Occurrences, episodes: Occurrences, bounds: Sequence[tuple[int, int]], weights: np.ndarray
) -> list[tuple[int, int]]:
    """For each pair of bounds, the weight of the `befores` that fit, and of those that one of `episodes` follows."""
    following = np.searchsorted(episodes.starts, befores.starts)
    followed = int(np.searchsorted(following, len(episodes)))
    spans = befores.ends - befores.starts
    reaches = (episodes.ends[following[:followed]] - befores.starts[:followed]).view(np.uint64)
    fitting = {first: weights * (spans < first) for first, _ in bounds}
    return [(fitting[first].sum(), fitting[first][:followed] @ (reaches < second)) for first, second in bounds]
