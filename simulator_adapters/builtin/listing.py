"""The kernel that lists the events of scheduled instructions, in time order."""

import numpy as np

from streamminer.events import operands
from streamminer.jit import allocation_free_kernel, inlined_kernel

NAMES = (
    *("commit", "load", "store", "call", "return", "branch_forward", "branch_backward", "branch_not_taken"),
    *("mispredict", "squash", "load_misspeculation", "l1i_miss", "l1d_miss", "l2_miss", "stall"),
)
"""The types that the timing model makes. Their numbers are compiled in, so they cannot come from another file."""
# As numpy scalars: for each plain constant numba would compile `_put` again.
COMMIT, LOAD, STORE, CALL, RETURN, FORWARD, BACKWARD, NOT_TAKEN, FIRST_EARLY = np.arange(9)
STALL, NO_VALUE = np.int64(NAMES.index("stall")), np.int64(0)


@inlined_kernel
def _put(events: np.ndarray, count: int, time: int, kind: np.int64, pc: int, value: np.int64) -> int:
    event = events[count]
    event.time, event.type, event.pc, event.value, event.number = time, kind, pc, value, 0
    return count + 1


@allocation_free_kernel
def list_commits(
    instructions: np.ndarray,
    accesses: np.ndarray,
    values: np.ndarray,
    commits: np.ndarray,
    early: np.ndarray,
    before: int,
    commit: int,
    stall_cycles: int,
    events: np.ndarray,
    count: int,
) -> int:
    """Add what happens at each commit to `events`, and give their new count.

    `early` are the scheduler's events of these instructions, which follow `before` others that ended in `commit`.
    """
    accessed = taken = 0
    for index in range(len(instructions)):
        instruction = instructions[index]
        pc, kind, target = instruction.pc, instruction.kind, instruction.target
        if commits[index] - commit > stall_cycles:
            count = _put(events, count, commit + 1, STALL, pc, commits[index] - commit - 1)
        commit = commits[index]
        count = _put(events, count, commit, COMMIT, pc, values[index])
        while taken < len(early) and early[taken].number == before + index + 1:  # no other needs a number
            events[count - 1].number = early[taken].number
            taken += 1
        for _ in range(instruction.accesses):
            count = _put(events, count, commit, LOAD + accesses[accessed].is_store, pc, accesses[accessed].address)
            accessed += 1
        if kind == operands.NOT_TAKEN:
            count = _put(events, count, commit, NOT_TAKEN, pc, NO_VALUE)
        elif operands.CALL <= kind <= operands.RETURN:
            count = _put(events, count, commit, RETURN if kind == operands.RETURN else CALL, pc, target)
        elif kind > operands.NOT_TAKEN:
            count = _put(events, count, commit, FORWARD if target - pc > 0 else BACKWARD, pc, target)
    return count


@allocation_free_kernel
def merge(
    events: np.ndarray,
    early: np.ndarray,
    times: np.ndarray,
    types: np.ndarray,
    pcs: np.ndarray,
    values: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """Merge two sorted lists of events into columns. At equal times `events` come first."""
    taken = 0
    for index in range(len(times)):
        if taken < len(early) and (index - taken == len(events) or early[taken].time < events[index - taken].time):
            event, types[index] = early[taken], FIRST_EARLY + early[taken].type
            taken += 1
        else:
            event, types[index] = events[index - taken], events[index - taken].type
        times[index], pcs[index], values[index], numbers[index] = event.time, event.pc, event.value, event.number
