"""The table of rule, block and confidence, after Maden's thesis "Data Mining on Architecture Simulation"."""

import heapq
from collections.abc import Iterable, Sequence
from operator import truediv

import numpy as np

from streamminer.episodes.blocks.rules import BlockMining, BlockRules
from streamminer.episodes.blocks.splitting import (
    BOUNDARIES,
    MAX_BLOCK_EVENTS,
    MAX_BLOCKS,
    UNNUMBERED,
    BlockRuns,
    BlockSplitter,
)
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source, TypeTable
from streamminer.results.blocks import Block, BlockRule, Blocks


def check_ordered(source: Source) -> None:
    if source.series:
        raise StreamMinerError(f"{source.name}: interval counts have no order of events to split into blocks")


class BlockTable:
    """Splits a run into its unique event sequences, numbers them, and mines each.

    >>> table = BlockTable(boundaries=["end"])
    >>> table.update(Batch(np.arange(7), np.array([0, 2, 0, 1, 2, 0, 2]), ("a", "b", "end")))
    >>> [(block.number, block.events, block.runs) for block in table.snapshot().blocks]
    [(1, ('a', 'end'), 2), (2, ('a', 'b', 'end'), 1)]

    `BlockSplitter` says where blocks end. Memory is bounded, and a snapshot mines only the blocks that are new.
    """

    def __init__(
        self, mining: BlockMining | None = None, boundaries: Iterable[str] = BOUNDARIES, gap_cycles: int | None = None
    ) -> None:
        self._splitter = BlockSplitter(boundaries, gap_cycles)
        self._rules = BlockRules(mining or BlockMining())
        self._runs = self._splitter.runs
        self._instructions, self._cycles = np.zeros((2, MAX_BLOCKS + 1))
        self._last_cycle: int | None = None
        self._cut_runs = 0

    def update(self, batch: Batch) -> None:
        self._tally(self._splitter.update(batch))

    def finish(self) -> None:
        """End the run, and with it the last block."""
        self._tally(self._splitter.finish())

    def snapshot(self, top: int | None = None) -> Blocks:
        """The `top` blocks that ran most and the `top` surest rules; all of both by default."""
        splitter, runs = self._splitter, int(self._runs.sum())
        splitter.mine(self._rules)
        numbers = 1 + np.argsort(-self._runs[1 : splitter.found + 1], kind="stable")[:top]
        blocks = tuple(
            Block(number, splitter.events(number), int(self._runs[number]), self._ipc(number))
            for number in numbers.tolist()
        )
        notes = limit_notes(self._rules, splitter.found, is_full=bool(self._runs[UNNUMBERED]))
        if 2 * self._cut_runs > runs:
            notes += (
                f"most blocks were cut at {MAX_BLOCK_EVENTS} events: say where they end with --boundary or --gap",
            )
        rules = _surest(self._rules, self._runs, top)
        return Blocks(blocks, rules, splitter.found, runs, self._rules.mining.measure.kind, notes)

    def _ipc(self, number: int) -> float | None:
        instructions, cycles = self._instructions[number], self._cycles[number]
        return float(instructions / cycles) if instructions and cycles else None

    def _tally(self, runs: BlockRuns) -> None:
        if not len(runs.ends):
            return
        starts, end_cycles = np.append(0, runs.ends[:-1]), runs.events.times[runs.ends - 1]
        previous = int(runs.events.times[0]) - 1 if self._last_cycle is None else self._last_cycle
        self._last_cycle = int(end_cycles[-1])
        self._cut_runs += int(np.count_nonzero(runs.ends - starts == MAX_BLOCK_EVENTS))
        np.add.at(self._cycles, runs.numbers, np.diff(end_cycles, prepend=previous).astype(float))
        np.add.at(self._instructions, runs.numbers, np.add.reduceat(runs.events.retired(), starts))


def mine_listed(sequences: Sequence[Sequence[str]], mining: BlockMining | None = None) -> BlockRules:
    """The rules of blocks that are already split, such as the lines of a thesis block file."""
    table, rules = TypeTable(), BlockRules(mining or BlockMining())
    numbered = [table.ids(events) for events in sequences]
    rules.add(numbered, table.names)
    return rules


def listed_blocks(
    sequences: Sequence[Sequence[str]], mining: BlockMining | None = None, top: int | None = None
) -> Blocks:
    """The table of blocks that are already split. They are numbered from 1 in the order given."""
    rules, found = mine_listed(sequences, mining), len(sequences)
    blocks = tuple(Block(number, tuple(events), 1) for number, events in enumerate(sequences[:top], 1))
    surest = _surest(rules, np.ones(found + 1, int), top)
    return Blocks(blocks, surest, found, found, rules.mining.measure.kind, limit_notes(rules, found))


def limit_notes(rules: BlockRules, found: int, is_full: bool = False) -> tuple[str, ...]:
    """What the limits on blocks and rules left out."""
    notes = []
    if is_full:
        notes.append(f"the table of blocks is full: sequences that came after the first {found:,} are left out")
    if rules.mined < found:
        notes.append(f"too many rules: only the first {rules.mined:,} of {found:,} blocks were mined")
    return tuple(notes)


def _surest(rules: BlockRules, runs: np.ndarray, top: int | None) -> tuple[BlockRule, ...]:
    """The rules that the fewest blocks hold. Of those that tie, the ones whose blocks ran most come first."""
    counts = rules.block_counts
    most = max(heapq.nsmallest(top or len(counts), counts.values()), default=0)
    holders = {rule: rules.holders(rule) for rule, count in counts.items() if count <= most}
    ranked = sorted(holders, key=lambda rule: (counts[rule], -runs[holders[rule]].sum(), len(rule[1]), rule))
    return tuple(
        BlockRule(*rule, blocks, 1 / counts[rule], within, tuple(map(truediv, within, conditions)))
        for rule in ranked[:top]
        for blocks, within, conditions in [map(tuple, rules.holdings(rule).tolist())]
    )
