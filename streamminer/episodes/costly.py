"""Chooses the episodes that tell more about where the cycles go than the cycle stack does."""

from dataclasses import dataclass

import numpy as np

from streamminer.episodes.detail import Examiner
from streamminer.episodes.ranking import Scores
from streamminer.episodes.table import EpisodeTable

LEAST_SHARE = 0.005
"""Of the run's cycles, for an episode to be worth a row."""
LEAST_COMPANY = 0.05
"""Causes come together if this share of the rarest one's events do."""
_FOLDING_SHARE = 0.8
_MOST_CANDIDATES = 60


@dataclass(frozen=True)
class Costly:
    """Rows of a table. `together` are those whose causes come together more than by chance, in their usual order."""

    together: np.ndarray
    stakes: dict[int, float]


def costly_episodes(table: EpisodeTable, scores: Scores, examiner: Examiner, window: int | None, cycles: int) -> Costly:
    """Single causes, and causes that come together. `stakes` has those that earn a row.

    The program's own events and effects such as `stall` add nothing to a cause, nor does a cause to itself.
    """
    assert examiner.log is not None
    is_cause = np.array([*map(examiner.is_cause, table.names), True])
    rows = np.flatnonzero(
        is_cause[table.episodes].all(axis=1) & table.distinct & ((scores.surprise > 0) | (table.lengths == 1))
    )
    excess = table.counts[rows] * (1 - 1 / np.maximum(scores.lift[rows], 1))
    rows = rows[np.lexsort((*table.name_ranks[table.by_name[rows]].T[::-1], -table.counts[rows], -excess))]
    usual: dict[frozenset[str], tuple[int, tuple[str, ...]]] = {}
    for row, episode in zip(rows.tolist(), table.spell(rows), strict=True):
        usual.setdefault(frozenset(episode), (row, episode))
    singles = sorted((own for own in usual if len(own) == 1), key=lambda own: -examiner.cost_of(min(own)))
    chosen = singles[:_MOST_CANDIDATES] + [own for own in usual if len(own) > 1][:_MOST_CANDIDATES]
    stakes = {types: examiner.stake(examiner.pattern(usual[types][1], table.kind), window) for types in chosen}
    stakes = {
        types: own
        for types, own in stakes.items()
        if own.cycles >= max(LEAST_SHARE * cycles, 1)
        and own.occurrences >= LEAST_COMPANY * min(map(examiner.totals.__getitem__, types))
    }

    def is_told(types: frozenset[str]) -> bool:
        longer = (own.occurrences for others, own in stakes.items() if others > types)
        return examiner.is_one_miss(types) or max(longer, default=0) >= _FOLDING_SHARE * stakes[types].occurrences

    costs = {
        usual[types][0]: examiner.cost(own) for types, own in stakes.items() if len(types) == 1 or not is_told(types)
    }
    earning = {row: cost.cycles_at_stake for row, cost in costs.items() if cost}
    return Costly(np.array([usual[types][0] for types in stakes if len(types) > 1], np.int64), earning)
