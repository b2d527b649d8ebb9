"""How stretches of a run's instructions spent their cycles, from its cycle stack."""

import numpy as np

from streamminer.cycles.stack import CoreCycles
from streamminer.events.vocabulary import role

USAGE = (
    "instructions",
    "retiring_cycles",
    "execution_cycles",
    "flush_cycles",
    "miss_cycles",
    "squashes",
    "data_misses",
)
INSTRUCTIONS, RETIRING, EXECUTION, FLUSH, MISS, SQUASHES, DATA_MISSES = range(len(USAGE))
CYCLES = slice(RETIRING, MISS + 1)


def usage(core: CoreCycles, edges: np.ndarray) -> np.ndarray:
    """(len(edges) - 1, len(USAGE)) between counts of instructions. Idle cycles are left out."""
    rows = np.zeros((len(edges) - 1, len(USAGE)))
    rows[:, INSTRUCTIONS], (own_cycles, events) = np.diff(edges), core.by_instructions(edges)
    for column, cause in enumerate(core.causes):
        if cause != "idle":
            kind = MISS if role(cause).endswith("miss") else FLUSH if role(cause) == "flush" else EXECUTION
            rows[:, RETIRING if cause == "retiring" else kind] += own_cycles[:, column]
        if role(cause) in ("flush", "data miss"):
            rows[:, SQUASHES if role(cause) == "flush" else DATA_MISSES] += events[:, column]
    return rows


def cycles(core: CoreCycles, edges: np.ndarray) -> np.ndarray:
    return usage(core, edges)[:, CYCLES].sum(axis=1)


def even_edges(core: CoreCycles, instructions: float, most: int, shortest: int = 1) -> np.ndarray:
    """At most `most` equal stretches of whole marks that tile `instructions`; the last takes in the remainder."""
    length = core.stretch
    while length < shortest or instructions > most * length:
        length *= 2
    return np.append(np.arange(max(instructions // length, 1)) * length, instructions)
