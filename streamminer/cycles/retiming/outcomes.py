"""Models caches and predictors: which instructions miss, and which are mispredicted. It knows nothing of time.

Caches are LRU, and are updated in program order. The direction predictor is McFarling's combination of a bimodal
table and gshare.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from streamminer.cycles.retiming.machines import CACHES, Machine
from streamminer.events import operands
from streamminer.events.operands import Executed
from streamminer.jit import allocation_free_kernel, inlined_kernel

HIT, IN_L2, IN_MEMORY, BEYOND_L2 = range(4)
"""The level that served a fetch or an access. The last is a memory that takes no time."""
LEVEL, MERGED, PREFETCHED = 3, 4, 8
"""The bits of an access's outcome. A merged miss was observed while another had already asked for its line.
A prefetched one no longer misses, and neither do those that were merged with it."""
MISPREDICTED, REPLAYED, FORESEEN, INSTANT = 4, 8, 16, 32
"""The bits of an instruction's outcome, above the level of its fetch. A replayed load overtook a store to its bytes;
a foreseen one never does. An instant instruction takes one cycle, whatever its kind."""

NO_LINE = 1 << 62
MAX_CALL_BYTES = 16
"""A return is predicted when it lands this close after its call: not every trace gives instruction lengths."""


class Outcomes(NamedTuple):
    """A byte for each instruction and each access of an `Executed`."""

    instructions: np.ndarray
    accesses: np.ndarray

    @staticmethod
    def blank(executed: Executed) -> "Outcomes":
        return Outcomes(*(np.zeros(len(part), np.uint8) for part in executed))


class OutcomeModel:
    """One core's caches and predictors."""

    def __init__(self, machine: Machine) -> None:
        line_bytes = machine["memory.line_bytes"]
        shapes = [(machine[f"{cache}.bytes"] // line_bytes, machine[f"{cache}.ways"]) for cache in CACHES]
        self._caches = tuple(np.full((max(lines // ways, 1), ways), NO_LINE) for lines, ways in shapes)
        self._shapes = line_bytes.bit_length() - 1, (1 << machine["predictor.history_bits"]) - 1
        self._tables = (
            np.array([NO_LINE, 0, 0]),  # the line being fetched, the branch history and the depth of calls
            np.ones(3 * machine["predictor.counters"], np.int64),  # bimodal, gshare and chooser, interleaved
            np.zeros(machine["predictor.targets"], np.int64),
            np.zeros(machine["predictor.return_stack"], np.int64),
        )

    def update(self, executed: Executed) -> Outcomes:
        outcomes = Outcomes.blank(executed)
        _predict(*executed, *outcomes, *self._shapes, self._caches, self._tables)
        return outcomes


@inlined_kernel
def _misses(cache: np.ndarray, line: int) -> bool:
    """Make a line the first, most recently used, of its set, and say whether it was absent."""
    sets, way = len(cache), 0
    row = line % sets if sets & sets - 1 else line & sets - 1
    while way < cache.shape[1] - 1 and cache[row, way] != line:
        way += 1
    is_absent = cache[row, way] != line
    for later in range(way, 0, -1):
        cache[row, later] = cache[row, later - 1]
    cache[row, 0] = line
    return is_absent


@allocation_free_kernel
def _predict(
    instructions: np.ndarray,
    accesses: np.ndarray,
    outcomes: np.ndarray,
    levels: np.ndarray,
    line_shift: int,
    history_mask: int,
    caches: tuple[np.ndarray, ...],
    tables: tuple[np.ndarray, ...],
) -> None:
    (l1i, l1d, l2), (state, counters, targets, returns) = caches, tables
    fetch_line, history, calls, accessed, mask = state[0], state[1], state[2], 0, len(counters) // 3 - 1
    for index in range(len(instructions)):
        instruction = instructions[index]
        pc, kind, target = instruction.pc, instruction.kind, instruction.target
        if pc >> line_shift != fetch_line:
            fetch_line = pc >> line_shift
            if _misses(l1i, fetch_line):
                outcomes[index] = IN_L2 + _misses(l2, fetch_line)
        first_access, accessed = accessed, accessed + int64(instruction.accesses)
        for position in range(first_access, accessed):
            line = accesses[position].address >> line_shift
            if accesses[position].bytes and _misses(l1d, line):
                levels[position] = IN_L2 + _misses(l2, line)
        if kind < operands.NOT_TAKEN:
            continue
        site, wrong = pc >> 2 ^ (pc & 3) << 7, False
        if kind == operands.NOT_TAKEN or kind == operands.TAKEN:
            taken = kind == operands.TAKEN
            local, shared = 3 * (site & mask), 3 * ((site ^ history) & mask) + 1
            local_right, shared_right = (counters[local] > 1) == taken, (counters[shared] > 1) == taken
            wrong = not (shared_right if counters[local + 2] > 1 else local_right)
            counters[local] = min(max(counters[local] + 2 * taken - 1, 0), 3)
            counters[shared] = min(max(counters[shared] + 2 * taken - 1, 0), 3)
            counters[local + 2] = min(max(counters[local + 2] + shared_right - local_right, 0), 3)
            history = (history << 1 | taken) & history_mask
        elif kind == operands.INDIRECT_JUMP or kind == operands.INDIRECT_CALL:
            wrong = targets[site & len(targets) - 1] != target
            targets[site & len(targets) - 1] = target
        elif kind == operands.RETURN:
            wrong = not 0 < target - returns[calls & len(returns) - 1] <= MAX_CALL_BYTES
            calls -= 1
        if kind == operands.CALL or kind == operands.INDIRECT_CALL:
            calls += 1
            returns[calls & len(returns) - 1] = pc
        outcomes[index] |= MISPREDICTED * wrong
    state[0], state[1], state[2] = fetch_line, history, calls
