"""The `rule => change` tables of Maden's thesis: what became of the IPC of the blocks that hold each rule."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamminer.episodes.blocks import limit_notes, mine_listed
from streamminer.episodes.blocks.rules import BlockMining, BlockRules, RuleKey
from streamminer.errors import StreamMinerError
from streamminer.results.comparison import Change, Comparison, Pair, RuleChange

SAME_WITHIN = 0.05
"""An IPC that changes by less than this share counts as the same."""

_DIRECTIONS = {1: "up", 0: "same", -1: "down"}


class RuleChanges:
    """Counts the runs of blocks by rule and change, over any number of programs; with `once`, the blocks.

    With `level_width`, level n is a change in IPC of at least n widths and less than n + 1, signed.
    """

    def __init__(self, level_width: float | None = None, once: bool = False) -> None:
        self.level_width, self._once = level_width, once
        self._frequencies: Counter[tuple[RuleKey, int]] = Counter()
        self._blocks: Counter[RuleKey] = Counter()

    def add(
        self, rules: BlockRules, numbers: np.ndarray, before_ipc: np.ndarray, after_ipc: np.ndarray, runs: np.ndarray
    ) -> None:
        """Take in one program: its rules, and that block `numbers[i]` had `runs[i]` runs at these IPCs."""
        levels, columns = np.unique(self._levels(before_ipc, after_ipc), return_inverse=True)
        cells, slots = np.unique(numbers.astype(np.int64) * len(levels) + columns, return_inverse=True)
        counts = np.bincount(slots, None if self._once else runs)
        firsts = np.searchsorted(cells, np.arange(rules.mined + 2) * len(levels))  # each block's cells are adjacent
        for rule in rules.block_counts:
            starts, sizes = firsts[holders := rules.holders(rule)], firsts[holders + 1] - firsts[holders]
            held = np.repeat(starts + sizes - sizes.cumsum(), sizes) + np.arange(sizes.sum())
            totals = np.bincount(cells[held] % len(levels), counts[held])
            for column in np.flatnonzero(totals):
                self._frequencies[rule, int(levels[column])] += int(totals[column])
                self._blocks[rule] += int(totals[column])

    def rows(self, top: int | None = None) -> tuple[RuleChange, ...]:
        """The best-founded rows first: by the lower end of Wilson's interval for their confidence."""

        def order(key: tuple[RuleKey, int]) -> tuple[float, int, tuple[RuleKey, int]]:
            return -_at_least(self._frequencies[key], self._blocks[key[0]]), len(key[0][1]), key

        return tuple(
            RuleChange(
                *rule, self._name(level), (blocks := self._frequencies[rule, level]), blocks / self._blocks[rule]
            )
            for rule, level in sorted(self._frequencies, key=order)[:top]
        )

    def _levels(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        # Rounding keeps a change of exactly one width, such as 0.3 - 0.2, from falling short of it.
        if self.level_width is not None:
            return np.trunc(np.round((after - before) / self.level_width, 6))
        return np.sign(after - before) * (np.round(np.abs(after - before) - SAME_WITHIN * before, 9) >= 0)

    def _name(self, level: int) -> str:
        return _DIRECTIONS[level] if self.level_width is None else f"{level:+d}" if level else "0"


def _at_least(hits: int, trials: int, z: float = 2.0) -> float:
    return (hits + z * z / 2 - z * math.sqrt(hits * (trials - hits) / trials + z * z / 4)) / (trials + z * z)


BlockIpcs = tuple[str, np.ndarray, np.ndarray]
"""A file of block runs: its name, and the block number and IPC of each run."""


def compare_listed(
    programs: Sequence[tuple[Sequence[Sequence[str]], BlockIpcs, BlockIpcs]],
    mining: BlockMining | None = None,
    level_width: float | None = None,
    top: int | None = 10,
    once: bool = False,
) -> Comparison:
    """Compare from the thesis's files. Each program is its blocks, and their runs on the two machines.

    Blocks are numbered from 1, or from 0 if a block 0 runs. Each run has a change of its own; with `once`, each block
    has that of its mean IPC.
    """
    mining, changes, pairs = mining or BlockMining(), RuleChanges(level_width, once), []
    for sequences, before, after in programs:
        numbers, slots, runs = _common_blocks(len(sequences), before, after)
        before_ipc, after_ipc = (np.bincount(slots, side[2]) / runs for side in (before, after))
        from_one, rules = numbers + (numbers[0] == 0), mine_listed(sequences, mining)
        if once:
            changes.add(rules, from_one, before_ipc, after_ipc, runs)
        else:
            changes.add(rules, from_one[slots], before[2], after[2], np.ones(len(slots)))
        blocks = tuple(
            _mean_change(
                f"block {numbers[row]}",
                runs[row] / len(slots),
                before_ipc[row],
                after_ipc[row],
                "".join(sequences[from_one[row] - 1]),
            )
            for row in np.argsort(-runs, kind="stable")[:top]
        )
        overall = _mean_change("whole run", 1.0, before[2].mean(), after[2].mean())
        notes = ("block files count no instructions: IPC is the mean of the runs, and shares are of runs",)
        pairs.append(
            Pair(before[0], after[0], overall, blocks=blocks, notes=notes + limit_notes(rules, len(sequences)))
        )
    return Comparison(tuple(pairs), changes.rows(top), mining.measure, level_width)


def _common_blocks(listed: int, before: BlockIpcs, after: BlockIpcs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers of the blocks that ran, the index among them of each run, and how often each ran."""
    refusal = f"{before[0]} and {after[0]} are not the same program"
    if len(before[1]) != len(after[1]):
        raise StreamMinerError(f"{refusal}: they hold {len(before[1]):,} and {len(after[1]):,} runs of blocks")
    if not len(before[1]):
        raise StreamMinerError(f"{before[0]}: no block runs: each line needs a block number and an IPC")
    if (differing := before[1] != after[1]).any():
        run = int(differing.argmax())
        raise StreamMinerError(
            f"{refusal}: run {run + 1:,} is of block {before[1][run]} in one and {after[1][run]} in the other"
        )
    numbers, slots, runs = np.unique(before[1], return_inverse=True, return_counts=True)
    if numbers[0] < 0 or numbers[-1] + (numbers[0] == 0) > listed:
        stray = numbers[0] if numbers[0] < 0 else numbers[-1]
        raise StreamMinerError(f"{before[0]}: block {stray} runs, but the block file lists {listed:,} blocks")
    return numbers, slots, runs


def _mean_change(name: str, share: float, before: float, after: float, where: str = "") -> Change:
    speedup = float(after / before) if before else 0.0
    return Change(name, 0, float(share), 0.0, 0.0, float(before), float(after), speedup, where)
