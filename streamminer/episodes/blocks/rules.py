"""Mines each program block on its own, and records which blocks hold each rule."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from streamminer.episodes.counting import Counts, Search, mine_arrays
from streamminer.episodes.rules import find_rules
from streamminer.episodes.table import EpisodeTable, row_keys
from streamminer.options import Measure
from streamminer.results.episodes import Episode

MAX_HOLDINGS = 20_000_000  # of 12 bytes each
MAX_RULES = 500_000
_BLOCKS_AT_ONCE = 256

RuleKey = tuple[Episode, Episode]


@dataclass(frozen=True)
class BlockMining:
    """How each block is mined. Position serves as time, so the measure's window is in events.

    A block holds a rule whose episode counts `min_count` there, with at least `min_confidence` there.
    `keep` and `ignore` choose the types in rules. Commits tell blocks apart, but every block has them,
    so they are left out unless kept.
    """

    measure: Measure = field(default_factory=Measure)
    max_length: int = 3
    min_count: int = 1
    min_confidence: float = 0.0
    keep: Sequence[str] = ()
    ignore: Sequence[str] = ()

    def mines(self, name: str) -> bool:
        return (name in self.keep if self.keep else name != "commit") and name not in self.ignore


class BlockRules:
    """The blocks that hold each rule. Blocks are numbered from 1 as they are added.

    `mined` stops growing after `MAX_RULES` rules, or `MAX_HOLDINGS` pairs of rule and block.
    """

    def __init__(self, mining: BlockMining) -> None:
        self.mining = mining
        self.mined = 0
        self.block_counts: Counter[RuleKey] = Counter()
        self._holders: dict[RuleKey, list[np.ndarray]] = {}
        self._holdings = 0

    def add(self, blocks: Iterable[np.ndarray], names: tuple[str, ...]) -> None:
        """Mine the next blocks, each given as indexes into `names`."""
        is_mined, remaining = np.array([self.mining.mines(name) for name in names], bool), iter(blocks)
        known: dict[bytes, Counts] = {}
        while not self._is_full() and (some := list(islice(remaining, _BLOCKS_AT_ONCE))):
            counted = [self._count(types[is_mined[types]], known) for types in some]
            for rule, held in self._rules(counted, names):
                held[0] += self.mined + 1
                self._holders.setdefault(rule, []).append(held)
                self.block_counts[rule] += held.shape[1]
                self._holdings += held.shape[1]
            self.mined += len(some)

    def holders(self, rule: RuleKey) -> np.ndarray:
        """The numbers of the blocks that hold a rule, in order."""
        return np.concatenate([held[0] for held in self._holders[rule]])

    def holdings(self, rule: RuleKey) -> np.ndarray:
        """Three rows: those numbers, and the count in each block of the rule's episode and of its condition."""
        return np.hstack(self._holders[rule])

    def _is_full(self) -> bool:
        return self._holdings > MAX_HOLDINGS or len(self._holders) > MAX_RULES

    def _count(self, types: np.ndarray, known: dict[bytes, Counts]) -> Counts:
        key = types.tobytes()
        if key not in known:
            # Under minepi a condition can be rarer than its rule's episode, so `min_count` is applied later.
            search = Search(self.mining.measure, self.mining.max_length)
            known[key] = mine_arrays(np.arange(len(types)), types, search, len(types))
        return known[key]

    def _rules(self, counted: Sequence[Counts], names: tuple[str, ...]) -> Iterator[tuple[RuleKey, np.ndarray]]:
        """Each rule with its `holdings`, by index into `counted`. Rules are formed once, for all the blocks."""
        episodes = np.concatenate([found.episodes for found in counted])
        _, firsts, rows = np.unique(row_keys(episodes, len(names)), return_index=True, return_inverse=True)
        order = np.argsort(rows, kind="stable")
        edges = np.searchsorted(rows[order], np.arange(len(firsts) + 1))
        blocks = np.repeat(np.arange(len(counted), dtype=np.int32), [len(found) for found in counted])[order]
        counts = np.concatenate([found.counts for found in counted])[order]
        width = np.int32 if counts.max(initial=0) < 2**31 else np.int64
        table = EpisodeTable(names, self.mining.measure.kind, episodes[firsts], np.diff(edges), np.diff(edges))
        rules = find_rules(table, np.arange(len(table)))
        spelled = table.spell(np.arange(len(table)))
        for before, whole in zip(rules.befores.tolist(), rules.wholes.tolist(), strict=True):
            own, conditions = slice(edges[whole], edges[whole + 1]), slice(edges[before], edges[before + 1])
            given = counts[conditions][np.searchsorted(blocks[conditions], blocks[own])]
            held = np.array([blocks[own], counts[own], given], width)
            if self.mining.min_count > 1 or self.mining.min_confidence:
                held = held[:, (held[1] >= self.mining.min_count) & (held[1] / given >= self.mining.min_confidence)]
            if held.size:
                yield (spelled[before], spelled[whole]), held
