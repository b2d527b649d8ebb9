"""Where an episode occurs, when, and what it costs."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamminer.episodes.occurrences import Occurrences, find_occurrences
from streamminer.episodes.patterns import Pattern
from streamminer.episodes.sample import Sampled
from streamminer.events import Functions
from streamminer.snapshots.episodes import Cost, Detail, Place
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
    functions: Functions

    def describe(self, pattern: Pattern, window: int | None) -> Detail:
        sample = self.sample
        found = find_occurrences(sample.events, pattern, window)
        if sample.level:
            found = found[found.starts >> sample.shift == found.ends >> sample.shift]
        windows = self.end_cycle - self.start_cycle + self.cost_window - 1
        cost = cost_of(found.fitting(self.cost_window), *sample.retirement, self.cost_window, windows, 2**sample.level)
        return Detail(*self._places(found), cost, self._history(found), 0.5**sample.level)

    def _places(self, found: Occurrences) -> tuple[tuple[Place, ...], tuple[Place, ...]]:
        pcs, counts = np.unique(found.pcs[found.pcs > 0], return_counts=True)
        names = function_names(self.functions, pcs)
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


def cost_of(
    found: Occurrences, cycles: np.ndarray, retired: np.ndarray, window: int, windows: int, scale: int = 1
) -> Cost | None:
    """IPC in the windows that hold one of `found` and in the others; None unless both kinds exist.

    `retired` instructions retire in each of `cycles`. They and `found` are one `scale`-th of a run that has
    `windows` windows.
    """
    if not len(found) or not len(cycles):
        return None
    gains = found.new_windows(window)
    with_it = int(gains.sum())
    without_it = windows / scale - with_it
    if without_it < 1:
        return None
    # Windows are named by their first cycle. `held` of those up to each corner hold the episode.
    origin = cycles[0]
    corners = np.stack([found.starts - origin - gains, found.starts - origin], axis=1).ravel()
    held = np.stack([np.cumsum(gains) - gains, np.cumsum(gains)], axis=1).ravel()
    covering = np.interp(cycles - origin, corners, held) - np.interp(cycles - origin - window, corners, held)
    inside = float(covering @ retired) / window
    ipc_with, ipc_without = inside / with_it, max(float(retired.sum()) - inside, 0) / without_it
    at_stake = scale * with_it * (1 - ipc_with / ipc_without) if ipc_without > 1e-9 else 0.0
    return Cost(ipc_with, ipc_without, at_stake)
