"""Where an episode occurs, when, and what it costs."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamminer.episodes.occurrences import Occurrences, find_occurrences
from streamminer.episodes.patterns import Pattern
from streamminer.episodes.sample import Sampled
from streamminer.events import Batch, Source
from streamminer.results.episodes import Cost, Detail, Place
from streamminer.symbols import function_names

PLACES = 5
HISTORY_POINTS = 64


@dataclass(frozen=True)
class Examiner:
    """Describes patterns from the sample of a run that lasts from `start_cycle` up to `end_cycle`.

    `cost_window` is the measure's window, or a stand-in when it has none.
    """

    sample: Sampled
    start_cycle: int
    end_cycle: int
    cost_window: int
    source: Source

    def describe(self, pattern: Pattern, window: int | None) -> Detail:
        sample = self.sample
        found = find_occurrences(sample.events, pattern, window)
        if sample.level:
            found = found[found.starts >> sample.shift == found.ends >> sample.shift]
        return Detail(
            *self._places(found), self._cost(found.fitting(self.cost_window)), self._history(found), 0.5**sample.level
        )

    def sampled(self, start: int, end: int) -> tuple[Batch, float]:
        """The sampled events from cycle `start` up to `end`, and how many cycles they stand for.

        A range too short to have its share of stretches gets those of the whole run.
        """
        sample = self.sample
        start, end = max(start, self.start_cycle), min(end, self.end_cycle)
        if sample.level and end - start < 4 << sample.shift + sample.level:
            start, end = self.start_cycle, self.end_cycle
        return sample.between(start, end), max(end - start, 1) / 2**sample.level

    def _cost(self, found: Occurrences) -> Cost | None:
        """None unless instructions retire cycle by cycle, and some windows hold the episode and some do not."""
        sample, window = self.sample, self.cost_window
        cycles, retired = sample.retirement
        if not len(found) or not len(cycles) or self.source.series:
            return None
        # Windows are named by their first cycle: those after `lows`, up to `highs`, go with each occurrence.
        origin = cycles[0]
        cycles, highs = cycles - origin, found.starts - origin
        lows = highs - found.new_windows(window)
        # A miss can block commit for longer than a window. The windows of that silence go with what began it.
        following = np.minimum(np.searchsorted(cycles, highs + window), len(cycles) - 1)
        silent = cycles[following] - cycles[np.maximum(following - 1, 0)] > window
        if sample.level:
            silent &= (cycles[following] + origin) >> sample.shift == found.starts >> sample.shift
        highs = np.where(silent, np.maximum(highs, cycles[following] - window), highs)
        highs[:-1] = np.minimum(highs[:-1], lows[1:])
        held = np.cumsum(highs - lows)
        with_it, scale = int(held[-1]), 2**sample.level
        without_it = (self.end_cycle - self.start_cycle + window - 1) / scale - with_it
        if without_it < 1:
            return None
        corners, counts = (
            np.stack([lows, highs], axis=1).ravel(),
            np.stack([held - (highs - lows), held], axis=1).ravel(),
        )
        covering = np.interp(cycles, corners, counts) - np.interp(cycles - window, corners, counts)
        inside = float(covering @ retired) / window
        ipc_with, ipc_without = inside / with_it, max(float(retired.sum()) - inside, 0) / without_it
        return Cost(
            ipc_with, ipc_without, scale * with_it * (1 - ipc_with / ipc_without) if ipc_with < ipc_without else 0.0
        )

    def _places(self, found: Occurrences) -> tuple[tuple[Place, ...], tuple[Place, ...]]:
        pcs, counts = np.unique(found.pcs[found.pcs > 0], return_counts=True)
        names = function_names(self.source.functions, pcs)
        by_function: Counter[str] = Counter()
        for name, count in zip(names, counts.tolist(), strict=True):
            if name is not None:
                by_function[name] += count
        leading = np.argsort(-counts, kind="stable")[:PLACES]
        return (
            tuple(Place(int(pcs[row]), names[row], int(counts[row]) / len(found)) for row in leading),
            tuple(Place(None, name, count / len(found)) for name, count in by_function.most_common(PLACES)),
        )

    @cached_property
    def _bins(self) -> tuple[np.ndarray, np.ndarray]:
        """The first cycle of each point of a history, and how many sampled cycles the point rests on."""
        sample = self.sample
        if sample.level:
            stretches = sample.events.times >> sample.shift
            stretches = stretches[np.flatnonzero(np.diff(stretches, prepend=stretches[:1] - 1))]
            firsts = np.arange(0, len(stretches), max(1, -(-len(stretches) // HISTORY_POINTS)))
            starts = np.maximum(stretches[firsts] << sample.shift, self.start_cycle)
            return starts, np.diff(firsts, append=len(stretches)) * 2.0**sample.shift
        step = max(1, -(-(self.end_cycle - self.start_cycle) // HISTORY_POINTS))
        cycles = range(self.start_cycle, self.end_cycle, step)
        return np.array(cycles), np.array([float(min(step, self.end_cycle - start)) for start in cycles])

    def _history(self, found: Occurrences) -> tuple[tuple[int, float], ...]:
        starts, cycles = self._bins
        counts = np.diff(np.searchsorted(found.ends, starts), append=len(found))
        return tuple(zip(starts.tolist(), (1000 * counts / cycles).tolist(), strict=True))
