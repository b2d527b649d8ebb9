"""The most frequent episodes that start or end with given types, however rare those are among the rest."""

from collections.abc import Callable

import numpy as np

from streamminer.episodes.counting import Counts
from streamminer.episodes.counting.rows import distinct
from streamminer.episodes.table import EpisodeTable

FEWEST_EPISODES, MOST_EPISODES = 15, 1_000
CANDIDATES_PER_LENGTH = 500_000


def anchored_episodes(
    table: EpisodeTable, totals: np.ndarray, anchors: np.ndarray, at_end: bool, count_of: Callable[[np.ndarray], Counts]
) -> np.ndarray:
    """The leading episodes that end (or start) with a type in the mask `anchors`; none if `table` has enough.

    They grow away from the anchor, one event and one pass at a time, and only the leaders so far grow on.
    That misses none, since growing raises no count but a parallel minepi one. Fewer are kept when types are many.
    """
    types, width = np.flatnonzero(totals).astype(np.int32), table.episodes.shape[1]
    wanted = min(max(CANDIDATES_PER_LENGTH // max(len(types), 1), FEWEST_EPISODES), MOST_EPISODES)
    episodes, counts = table.episodes[:0], np.empty(0, np.int64)
    if np.count_nonzero(table.anchored(anchors, at_end)) >= wanted:
        return episodes
    grown = types[anchors[types], None]
    for length in range(1, width + 1):
        if not len(grown):
            break
        candidates = np.pad(grown, ((0, 0), (0, width - length)), constant_values=-1)
        episodes, counts = np.concatenate([episodes, candidates]), np.append(counts, count_of(candidates).counts)
        # Ties are broken by name, so that the result does not depend on how the types were numbered.
        occurred = np.flatnonzero(counts)
        ranks = table.name_ranks[episodes[occurred]]
        ranks = ranks if table.kind == "serial" else np.sort(ranks, axis=1)
        lengths = (episodes[occurred] >= 0).sum(axis=1)
        order = np.lexsort((*ranks.T[::-1], lengths, -counts[occurred]))[:wanted]
        episodes, counts = episodes[occurred[order]], counts[occurred[order]]
        grown = _grown(episodes[lengths[order] == length, :length], types, table.kind, at_end)
    return episodes


def _grown(episodes: np.ndarray, types: np.ndarray, kind: str, at_end: bool) -> np.ndarray:
    parts = np.tile(types, len(episodes))[:, None], np.repeat(episodes, len(types), axis=0)
    grown = np.hstack(parts if at_end else parts[::-1])
    return grown if kind == "serial" else distinct(np.sort(grown, axis=1))[0]
