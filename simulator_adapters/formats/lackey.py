"""Memory traces of Valgrind's lackey tool, timed by the built-in model."""

from collections.abc import Iterator

import numpy as np

from simulator_adapters.builtin.timing import model_for
from simulator_adapters.io.trace import Lines, Trace
from simulator_adapters.scanning import Spans
from streamminer.events import Batch, operands
from streamminer.events.operands import Executed
from streamminer.jit import allocation_free_kernel

FETCH, LOAD, STORE, MODIFY = range(4)
PREFIXES = (b"I ", b"L ", b"S ", b"M ", b"I\t", b"L\t", b"S\t", b"M\t")
VALGRINDS_OWN = (b"==", b"--", b"**", b"SB ")
INFERRED = ("call", "return", "branch_forward", "branch_backward", "branch_not_taken")
COMPLETE_LINE = rb"==.*|[ILSM]\s+[0-9a-fA-F]+,\d+"
MAX_ACCESSES = 4096
"""Of one instruction."""
MAX_ACCESS_BYTES = 1 << 20
BRANCH_ENTRIES = 1 << 18
CALL_ENTRIES = 1 << 12
SKIPPED_FRAMES = 16
"""How many calls a return may skip, as after `longjmp`."""
INDIRECT = -1


def read(trace: Trace) -> Iterator[Batch]:
    trace.note("names no registers, so the modelled cycles leave out dependencies between instructions")
    return model_for(trace, INFERRED).run(_instructions(trace))


def _instructions(trace: Trace) -> Iterator[Executed]:
    branches, returns = np.zeros((BRANCH_ENTRIES, 2), np.int64), np.zeros(CALL_ENTRIES + 1, np.int64)

    def described(rows: np.ndarray, count: int) -> Executed:
        instructions, accesses = Executed.blank(count, 2 * (len(rows) - count))
        return Executed(instructions, accesses[: _describe(rows, branches, returns, instructions, accesses)])

    last = np.empty((0, 3), np.int64)  # the latest instruction and its accesses; the next tells where it went
    is_x86 = False  # no other of Valgrind's machines has instructions of odd length
    for block in trace.lines(COMPLETE_LINE):
        rows = np.concatenate([last, _parse(trace, block)])
        fetches = np.flatnonzero(rows[:, 0] == FETCH)
        if not len(fetches):
            yield Executed.blank(0, 0)
            continue
        if fetches[0]:
            trace.note("starts in the middle of an instruction, which was left out")
        if np.diff(fetches, append=len(rows)).max() > MAX_ACCESSES + 1:
            raise trace.error(f"an instruction has over {MAX_ACCESSES:,} accesses: keep the `I` lines in the log")
        last, is_x86 = rows[fetches[-1] :], is_x86 or bool((rows[fetches, 2] & 1).any())
        yield described(rows[fetches[0] :], len(fetches) - 1)
    if not len(last):
        raise trace.error("no instructions: run valgrind with --tool=lackey --trace-mem=yes")
    if not is_x86:
        trace.note("calls and returns are unknown, and count as branches: only on x86 do their accesses show them")
    yield described(last, 1)


def _parse(trace: Trace, block: Lines) -> np.ndarray:
    """Rows of (FETCH, LOAD, STORE or MODIFY; address; bytes)."""
    lines = Spans.lines(block.data)
    kinds = lines.which(*PREFIXES)
    fields = lines.skip(2)
    addresses, rest = fields.leading_number(16)
    sizes, end = rest.skip(1).leading_number()
    sound = (kinds >= 0) & (rest.starts > fields.starts) & (rest.letters() == ord(",")) & (rest.lengths > 1)
    sound &= (end.lengths == 0) & (sizes <= MAX_ACCESS_BYTES)
    rows = np.stack([kinds & 3, addresses.view(np.int64), sizes.view(np.int64)], axis=1)
    if sound.all():
        return rows
    others = lines[~sound & (lines.lengths > 0)]
    others = others[others.which(*VALGRINDS_OWN) < 0]
    if len(others) and not any("not lackey's" in note for note in trace.status.notes):
        line = block.line_at(others.starts[0])
        trace.note(
            f"skipped lines that are not lackey's, first line {line}: --log-file keeps the program's output apart"
        )
    return rows.compress(sound, axis=0)


@allocation_free_kernel
def _describe(
    rows: np.ndarray, branches: np.ndarray, returns: np.ndarray, instructions: np.ndarray, accesses: np.ndarray
) -> int:
    """Fill `instructions` and `accesses` from rows that start with a fetch; gives the accesses' count.

    An instruction that the next does not follow in memory jumped: a call if it stored, a return if it loaded and went
    to just after a call. One that jumped earlier and now does not is an untaken branch. `branches` keeps the PC and
    target of jumps, and `returns` a ring of return addresses, with its depth last.
    """
    row = accessed = 0
    for index in range(len(instructions)):
        pc, after = rows[row, 1], rows[row, 1] + rows[row, 2]
        first_access, loads, stores = accessed, False, False
        row += 1
        while row < len(rows) and rows[row, 0] != FETCH:
            loads, stores = loads or rows[row, 0] != STORE, stores or rows[row, 0] != LOAD
            for is_store in range(np.int64(rows[row, 0] == STORE), 1 + (rows[row, 0] != LOAD)):
                access = accesses[accessed]
                access.address, access.bytes, access.is_store = rows[row, 1], rows[row, 2], is_store
                accessed += 1
            row += 1
        target, slot = rows[row, 1] if row < len(rows) else after, (pc ^ pc >> 18) & BRANCH_ENTRIES - 1
        is_known = branches[slot, 0] == pc
        if target == after:
            kind = operands.NOT_TAKEN if is_known and row < len(rows) else operands.PLAIN
        elif target == pc:  # a repeated string instruction
            kind, branches[slot, 0], branches[slot, 1] = operands.TAKEN, pc, target
        else:
            is_indirect = loads or (is_known and branches[slot, 1] != target)
            branches[slot, 0], branches[slot, 1] = pc, INDIRECT if is_indirect else target
            kind = operands.INDIRECT_JUMP if is_indirect else operands.TAKEN
            if stores:
                kind = operands.INDIRECT_CALL if is_indirect else operands.CALL
                returns[CALL_ENTRIES] += 1
                returns[returns[CALL_ENTRIES] & CALL_ENTRIES - 1] = after
            elif loads:
                depth = returns[CALL_ENTRIES]
                for level in range(depth, max(depth - SKIPPED_FRAMES, 0), -1):
                    if returns[level & CALL_ENTRIES - 1] == target:
                        kind, returns[CALL_ENTRIES] = operands.RETURN, level - 1
                        break
        instruction = instructions[index]
        instruction.pc, instruction.target, instruction.kind = pc, target, kind
        instruction.accesses = accessed - first_access
    return accessed
