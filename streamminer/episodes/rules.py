"""Rules `b => a`, which join an episode to one of its subepisodes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from streamminer.episodes.table import EpisodeTable
from streamminer.errors import StreamMinerError
from streamminer.results.episodes import Rule

MAX_RULES = 20_000_000
MAX_LISTED_RULES = 5_000_000


@dataclass(frozen=True)
class RuleRows:
    """Rules as rows of a table: the condition, the whole episode, and what the whole adds (-1 if not counted)."""

    befores: np.ndarray
    wholes: np.ndarray
    rests: np.ndarray

    def __getitem__(self, rows: slice | np.ndarray) -> RuleRows:
        return RuleRows(self.befores[rows], self.wholes[rows], self.rests[rows])

    def confidences(self, table: EpisodeTable) -> np.ndarray:
        return table.counts[self.wholes] / table.counts[self.befores]

    def spelled(self, table: EpisodeTable, window_shares: np.ndarray) -> list[Rule]:
        """Lift is the confidence over the share of windows that hold what the whole adds; a share of 0 is unknown."""
        if len(self.wholes) > MAX_LISTED_RULES:
            raise StreamMinerError(
                f"more than {MAX_LISTED_RULES:,} rules to list: give `top`, `min_confidence` or `rules=prefix`"
            )
        confidences = self.confidences(table).tolist()
        shares = np.where((self.rests >= 0) & (table.counts == table.upper)[self.rests], window_shares[self.rests], 0)
        lifts = [own / share if share else None for own, share in zip(confidences, shares.tolist(), strict=True)]
        columns = table.spell(self.befores), table.spell(self.wholes), confidences
        return list(map(Rule, *columns, table.counts[self.wholes].tolist(), lifts))


def find_rules(table: EpisodeTable, rows: np.ndarray, conditions: str = "default") -> RuleRows:
    """The rules of the episodes in `rows`, each once. A rule needs both of its counts exact.

    `conditions` is "prefix", "all" (every subepisode), or "default": prefixes if serial, else all.
    """
    prefixes_only = conditions == "prefix" or (conditions == "default" and table.kind == "serial")
    lengths = table.lengths[rows]
    if not prefixes_only and np.exp2(lengths).sum() > MAX_RULES:
        raise StreamMinerError(f"more than {MAX_RULES:,} rules: give `rules=prefix`, or lower `max_length`")
    found = [np.empty((3, 0), np.int64)]
    for length in np.unique(lengths).tolist():
        wholes = rows[lengths == length]
        for kept in _conditions(length, prefixes_only):
            rest = [position for position in range(length) if position not in kept]
            found.append(
                np.stack([table.find(table.parts(wholes, kept)), wholes, table.find(table.parts(wholes, rest))])
            )
    befores, wholes, rests = np.concatenate(found, axis=1)
    usable = (table.counts == table.upper) & (table.counts > 0)
    rules = RuleRows(befores, wholes, rests)[(befores >= 0) & usable[befores] & usable[wholes]]
    return rules[np.sort(np.unique(rules.wholes * len(table) + rules.befores, return_index=True)[1])]


def _conditions(length: int, prefixes_only: bool) -> Iterator[tuple[int, ...]]:
    for size in range(length - 1, 0, -1):
        yield from [tuple(range(size))] if prefixes_only else combinations(range(length), size)
