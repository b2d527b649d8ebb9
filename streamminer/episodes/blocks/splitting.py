"""Cuts a run into event sequences, and numbers the unique ones: the program blocks of Maden's thesis."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamminer.episodes.blocks.rules import BlockRules
from streamminer.events import Batch
from streamminer.jit import kernel

BOUNDARIES = ("branch_backward", "call", "return")
MAX_BLOCK_EVENTS = 256
MAX_BLOCKS = 65_535
UNNUMBERED = 0

_DEFAULT_GAP_CYCLES = 32
_NEVER = np.iinfo(np.int64).max
_SLOTS = 1 << 17


@dataclass(frozen=True)
class BlockRuns:
    """Finished runs of blocks. Run `i` is `events[ends[i - 1]:ends[i]]`, and its block is `numbers[i]`."""

    events: Batch
    ends: np.ndarray
    numbers: np.ndarray


class BlockSplitter:
    """Gives each run of a block the number of its event sequence, from 1 in order of first appearance.

    A block ends with a boundary event, after `MAX_BLOCK_EVENTS` events, or at a silence of `gap_cycles`.
    Without `gap_cycles`, a silence of 32 cycles ends blocks until the first commit or boundary, so that logs of
    other things than programs split too. Once `MAX_BLOCKS` are known, new sequences are `UNNUMBERED`.
    """

    def __init__(self, boundaries: Iterable[str] = BOUNDARIES, gap_cycles: int | None = None) -> None:
        self.boundaries = tuple(boundaries)
        self.found = 0
        self.runs = np.zeros(MAX_BLOCKS + 1, np.int64)  # by block number
        self._gap_cycles = gap_cycles or _DEFAULT_GAP_CYCLES
        self._program_gap_cycles = gap_cycles or _NEVER
        self._open = Batch.empty()
        self._slots = np.zeros(_SLOTS, np.int32)
        self._offsets = np.zeros(MAX_BLOCKS + 1, np.int64)
        self._pool = np.zeros(MAX_BLOCKS * MAX_BLOCK_EVENTS, np.uint16)  # only the pages in use take memory

    def update(self, batch: Batch) -> BlockRuns:
        """The runs that `batch` completes. The events of the unfinished one are held back."""
        return self._split(Batch.join([self._open, batch]) if len(self._open) else batch, final=False)

    def finish(self) -> BlockRuns:
        """The last run, if one is unfinished."""
        return self._split(self._open, final=True)

    def mine(self, rules: BlockRules) -> None:
        """Add to `rules` the blocks that it has not had yet."""
        rules.add(map(self._types, range(rules.mined + 1, self.found + 1)), self._open.names)

    def events(self, number: int) -> tuple[str, ...]:
        """The type names of a block's events."""
        return tuple(self._open.names[index] for index in self._types(number).tolist())

    def _types(self, number: int) -> np.ndarray:
        return self._pool[self._offsets[number - 1] : self._offsets[number]]

    def _split(self, batch: Batch, final: bool) -> BlockRuns:
        is_boundary = np.array([name in self.boundaries for name in batch.names], bool)
        is_program = is_boundary | np.array([name == "commit" for name in batch.names], bool)
        gaps = (self._gap_cycles, self._program_gap_cycles)
        ends, self._gap_cycles = _find_ends(batch.times, batch.types, is_boundary, is_program, *gaps, final)
        numbers, self.found = _number(batch.types, ends, self._slots, self._offsets, self._pool, self.found)
        np.add.at(self.runs, numbers, 1)
        done = int(ends[-1]) if len(ends) else 0
        if len(batch.names) >= len(self._open.names):  # an idle live source sends batches without names
            self._open = batch[np.arange(done, len(batch))]
        return BlockRuns(batch[:done], ends, numbers)


@kernel
def _find_ends(
    times: np.ndarray,
    types: np.ndarray,
    is_boundary: np.ndarray,
    is_program: np.ndarray,
    gap_cycles: int,
    program_gap_cycles: int,
    final: bool,
) -> tuple[np.ndarray, int]:
    """The row after each finished run, and the silence that ends blocks from the last of them on."""
    ends = np.empty(len(types), np.int64)
    runs = start = 0
    gap_at_start = gap_cycles
    last = len(types) - 1
    for row in range(len(types)):
        if is_program[types[row]]:
            gap_cycles = program_gap_cycles
        before_silence = times[row + 1] - times[row] >= gap_cycles if row < last else final
        if is_boundary[types[row]] or before_silence or row + 1 - start == MAX_BLOCK_EVENTS:
            start = ends[runs] = row + 1
            runs += 1
            gap_at_start = gap_cycles
    return ends[:runs], gap_at_start


@kernel
def _number(
    types: np.ndarray, ends: np.ndarray, slots: np.ndarray, offsets: np.ndarray, pool: np.ndarray, found: int
) -> tuple[np.ndarray, int]:
    """Look each run up in an open-addressing table, by its contents, and add the new ones."""
    numbers = np.empty(len(ends), np.int32)
    start = 0
    for run in range(len(ends)):
        length = ends[run] - start
        code = np.uint64(length)
        for row in range(start, ends[run]):
            code = (code + np.uint64(types[row])) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(code >> np.uint64(40)) % _SLOTS
        while slots[slot] != UNNUMBERED:
            offset = offsets[slots[slot] - 1]
            if offsets[slots[slot]] - offset == length:
                equal = 0
                while equal < length and pool[offset + equal] == types[start + equal]:
                    equal += 1
                if equal == length:
                    break
            slot = (slot + 1) % _SLOTS
        if slots[slot] == UNNUMBERED and found < MAX_BLOCKS:
            for position in range(length):
                pool[offsets[found] + position] = types[start + position]
            found += 1
            offsets[found] = offsets[found - 1] + length
            slots[slot] = found
        numbers[run] = slots[slot]
        start = ends[run]
    return numbers, found
