"""The episodes that are too rare to be among the most frequent, yet may stand out."""

import math

import numpy as np

from streamminer.episodes.counting import Counter
from streamminer.episodes.counting.chance import SHORT, Chance
from streamminer.episodes.counting.rows import distinct, sorted_rows
from streamminer.episodes.ranking import LEAST_LIFT, Background, by_chance, evidence_of, independent_frequencies
from streamminer.episodes.table import EpisodeTable

KEPT_PER_LENGTH = 1_000
CROWDED_WINDOW_EVENTS = 128
"""In fuller windows than this, a search tries every pair but not every triple."""
GROWN_EPISODES, GROWN_CANDIDATES = 50, 200_000


def rare_episodes(table: EpisodeTable, winepi: Counter, background: Background, below: int) -> np.ndarray:
    """Every single type, and the episodes outside `table` whose counts in `winepi` are least likely by chance.

    Those that count `below` or more are known to be in `table`.
    No episode is expected less often than independence says, so none that fails against that can stand out.
    A search is complete only up to `SHORT` events. From there on, the least likely episodes grow by one at a time.
    """
    rates, window, width = background.rates, background.window, table.episodes.shape[1]
    types = np.flatnonzero(rates).astype(np.int32)
    lengths = range(width + 1)
    orders = np.array(
        [math.comb(window, own) / window**own if table.kind == "serial" else 1 / math.factorial(own) for own in lengths]
    )
    if (gap := background.gap_cycles) is not None:
        orders = np.minimum(orders, [min(gap / window, 1) ** max(own - 1, 0) for own in lengths])
    chance = Chance(
        presence=np.append(-np.expm1(-rates * window), 0),
        scales=orders * background.windows,
        bar=by_chance(2, rates) * window,
        below=below,
        events=winepi.run().events,
        searched=SHORT if rates.sum() * window <= CROWDED_WINDOW_EVENTS else 2,
    )
    candidates = winepi.unlikely(chance)
    found, unlikely = [np.pad(types[:, None], ((0, 0), (0, width - 1)), constant_values=-1)], candidates[:0]
    for length in range(2, width + 1):
        own = candidates[(candidates >= 0).sum(axis=1) == length]
        if winepi.searches and length > chance.searched:
            seeds = unlikely[: min(GROWN_EPISODES, GROWN_CANDIDATES // (length * len(types)) + 1)]
            own = distinct(np.concatenate([own, _grown(seeds, types, length, table.kind)]))[0]
        found.append(unlikely := _least_likely(table, own[table.find(own) < 0], winepi, background))
    return np.concatenate(found)


def _least_likely(table: EpisodeTable, episodes: np.ndarray, winepi: Counter, background: Background) -> np.ndarray:
    if not len(episodes):
        return episodes
    own = EpisodeTable.of(winepi.count_of(episodes), table.names, table.kind)
    observed, expected = own.counts / background.windows, np.maximum(independent_frequencies(own, background), 1e-300)
    evidence = evidence_of(observed, expected, background) * (observed >= LEAST_LIFT * expected)
    rows = np.flatnonzero(evidence > by_chance(own.lengths, background.rates))
    return episodes[rows[np.argsort(-evidence[rows], kind="stable")[:KEPT_PER_LENGTH]]]


def _grown(seeds: np.ndarray, types: np.ndarray, length: int, kind: str) -> np.ndarray:
    """Each of `seeds` with each type put in at each place."""
    repeated, added = np.repeat(seeds[:, :-1], len(types), axis=0), np.tile(types, len(seeds))
    grown = np.concatenate([np.insert(repeated, place, added, axis=1) for place in range(length)])
    return grown if kind == "serial" else sorted_rows(grown)
