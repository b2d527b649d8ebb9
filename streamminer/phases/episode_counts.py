"""Episodes in the service of phases: as the columns of a vector, and as what sets one phase apart."""

from collections.abc import Iterable

import numpy as np

from streamminer.episodes.counting import Search, count_episodes, mine_arrays
from streamminer.events import Batch
from streamminer.options import Measure
from streamminer.phases.clustering import spread_rows
from streamminer.phases.features import WIDTH, Columns
from streamminer.phases.vectors import Vectors
from streamminer.results.episodes import Episode

_PAIRS = Search(Measure("minepi", "serial", 32), max_length=2, min_count=1)
_EVENTS_AT_ONCE = 8192
_SNIPPETS = 48
_COMMON_TYPES = 12
_LISTED = 3
_LEAST_LIFT = 1.5


class EpisodeColumns:
    """Counts the minimal occurrences of every type, and every serial pair of types, in one interval after another."""

    def __init__(self, labels: Iterable[str]) -> None:
        self.columns = Columns(labels)
        self._counts = np.zeros(WIDTH)
        self._held: list[Batch] = []
        self._held_events = 0

    def update(self, batch: Batch) -> None:
        self._held.append(Batch(batch.times.copy(), batch.types.copy(), batch.names))
        self._held_events += len(batch)
        while self._held_events > _EVENTS_AT_ONCE:
            self._count_held()

    def take(self) -> np.ndarray:
        """The counts since the last call."""
        if self._held_events:
            self._count_held()
        counts, self._counts = self._counts, np.zeros(WIDTH)
        return counts

    def _count_held(self) -> None:
        held = Batch.join(self._held)
        found = mine_arrays(held.times[:_EVENTS_AT_ONCE], held.types[:_EVENTS_AT_ONCE], _PAIRS, 1)
        names = [" -> ".join(_spelled(row, held.names)) for row in found.episodes.tolist()]
        order = sorted(range(len(names)), key=names.__getitem__)
        np.add.at(self._counts, self.columns.of(names[row] for row in order), found.counts[order])
        self._held = [held[_EVENTS_AT_ONCE:]]
        self._held_events = len(self._held[0])


def distinguishing_episodes(vectors: Vectors, labels: np.ndarray, phase: int) -> tuple[Episode, ...]:
    """A few serial episodes that fill many of this phase's windows and few of the others', judged on snippets."""
    inside, outside = (np.flatnonzero(rows) for rows in (labels == phase, labels != phase))
    if not len(outside):
        return ()
    gaps = np.diff(vectors.snippet_cycles[spread_rows(len(vectors), _SNIPPETS)].astype(np.int64))
    measure = Measure("winepi", "serial", max(16, 4 * int(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 0))
    times, types, windows = _joined_snippets(vectors, inside, measure)
    common = np.isin(types, np.argsort(-np.bincount(types), kind="stable")[:_COMMON_TYPES])
    found = mine_arrays(times[common], types[common], Search(measure, 3, min_count=max(windows // 50, 1)), windows)
    found = found[found.episodes[:, 1] >= 0]
    if not len(found):
        return ()
    other_times, other_types, other_windows = _joined_snippets(vectors, outside, measure)
    here = found.counts / windows
    lifts = (here + 0.01) / (count_episodes(other_times, other_types, measure, found.episodes) / other_windows + 0.01)
    scores = here * np.log(lifts) * np.where(found.episodes[:, 2] < 0, 1.0, 0.8)  # a third event must earn its place
    chosen: list[Episode] = []
    for row in np.lexsort((*found.episodes.T, -scores)):
        episode = _spelled(found.episodes[row].tolist(), vectors.type_labels)
        if lifts[row] >= _LEAST_LIFT and not set(episode) <= set().union(*chosen):
            chosen.append(episode)
        if len(chosen) == _LISTED:
            break
    return tuple(chosen)


def _joined_snippets(vectors: Vectors, rows: np.ndarray, measure: Measure) -> tuple[np.ndarray, np.ndarray, int]:
    """The snippets of some of `rows` as one trace, with a window's silence between them, and its windows."""
    rows = rows[spread_rows(len(rows), _SNIPPETS)]
    cycles, types = vectors.snippet_cycles[rows].astype(np.int64), vectors.snippet_types[rows]
    lengths = cycles.max(axis=1) + (measure.window or 0)
    telling = np.array([name != "commit" for name in vectors.type_labels] + [False] * WIDTH)
    kept = (cycles > 0) & telling[types]
    return (cycles + (lengths.cumsum() - lengths)[:, None])[kept], types[kept].astype(np.uint16), int(lengths.sum())


def _spelled(row: list[int], names: tuple[str, ...]) -> Episode:
    return tuple(names[element] for element in row if element >= 0)
