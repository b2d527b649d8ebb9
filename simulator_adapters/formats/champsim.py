"""ChampSim instruction traces, standard and CloudSuite, timed by the built-in model."""

from collections.abc import Iterator

import numpy as np
from numba import int64

from simulator_adapters.builtin.timing import model_for
from simulator_adapters.io.trace import Trace
from simulator_adapters.scanning import count_before
from streamminer.events import Batch, operands
from streamminer.events.operands import Executed
from streamminer.jit import kernel

WRITTEN_BY_RECORD_BYTES = {64: 2, 96: 4}
"""How many registers, and as many addresses, a record has room to write. Either reads four of each."""
FORK_RECORD_BYTES = (72, 80, 88, 104, 112, 120, 128)
TELLING_BYTES = 4096
STACK_POINTER, FLAGS, INSTRUCTION_POINTER = 6, 25, 26
ADVICE = "record it again with ChampSim's own tracer"


def read(trace: Trace) -> Iterator[Batch]:
    return model_for(trace).run(_instructions(trace))


def _instructions(trace: Trace) -> Iterator[Executed]:
    while len(trace.head) < TELLING_BYTES and trace.extend_head():
        yield Executed.blank(0, 0)
    size = _record_bytes(trace)
    last, count = np.empty((0, size), np.uint8), 0
    for block in trace.records(np.dtype((np.uint8, size))):
        sound = _sound_records(block)
        count += sound
        records = np.concatenate([last, block[:sound]])
        last = records[-1:]  # it waits for the next record, which is its target
        yield _described(records, len(records) - len(last))
        if sound < len(block):
            yield _described(last, len(last))
            raise trace.error(f"record {count + 1} is not a {size}-byte ChampSim record: if it is damaged, {ADVICE}")
    yield _described(last, len(last))


def _record_bytes(trace: Trace) -> int:
    """The record size under which the most of the trace's start makes sense."""
    head = np.frombuffer(trace.head, np.uint8)

    def sound_bytes(size: int) -> int:
        records = head[: len(head) // size * size].reshape(-1, size)
        sound = _sound_records(records)
        return len(head) if sound == len(records) else sound * size

    size = max(WRITTEN_BY_RECORD_BYTES, key=sound_bytes)
    if sound_bytes(size) < min(len(head), 8 * size):
        fork = max(FORK_RECORD_BYTES, key=sound_bytes)
        found = f"{fork}-byte records, as a fork writes" if sound_bytes(fork) == len(head) else "another layout"
        raise trace.error(f"has {found}, but ChampSim's records have 64 bytes (CloudSuite's 96): {ADVICE}")
    return size


def _sound_records(records: np.ndarray) -> int:
    """How many records, from the first, have a PC and two truth values after it."""
    bad = (records.view("<i8")[:, 0] == 0) | (records[:, 8] | records[:, 9] > 1)
    return count_before(bad)


def _described(records: np.ndarray, count: int) -> Executed:
    written = WRITTEN_BY_RECORD_BYTES[records.shape[1]]
    instructions, accesses = Executed.blank(count, count * (4 + written))
    return Executed(instructions, accesses[: _describe(records, records.view("<i8"), written, instructions, accesses)])


@kernel
def _describe(
    records: np.ndarray, words: np.ndarray, written: int, instructions: np.ndarray, accesses: np.ndarray
) -> int:
    """Branches are told by the registers they use, as in ChampSim: tracers fill the is-branch byte unevenly."""
    first_store = 2 if written == 2 else 3
    accessed = 0
    for index in range(len(instructions)):
        first_access = accessed
        for place in range(4 + written):
            is_store = place >= 4
            address = words[index, first_store + (place - 4 if is_store else written + place)]
            if address:
                access = accesses[accessed]
                access.address, access.bytes, access.is_store = address, 1, is_store
                accessed += 1
        reads = writes = 0
        jumps = moves_stack = reads_stack = reads_pc = reads_flags = reads_other = False
        for place in range(written):
            register = int64(records[index, 10 + place])
            jumps |= register == INSTRUCTION_POINTER
            moves_stack |= register == STACK_POINTER
            # Nothing waits for the PC, nor for the stack pointer of a push or pop.
            if register != INSTRUCTION_POINTER and (register != STACK_POINTER or accessed == first_access):
                writes = writes << 8 | register
        for place in range(4):
            register = int64(records[index, 10 + written + place])
            reads = reads << 8 | register
            if register == STACK_POINTER:
                reads_stack = True
            elif register == INSTRUCTION_POINTER:
                reads_pc = True
            elif register == FLAGS:
                reads_flags = True
            elif register:
                reads_other = True
        is_last = index + 1 == len(records)
        if not jumps or is_last:
            kind = operands.PLAIN
        elif reads_stack and moves_stack:
            kind = operands.RETURN if not reads_pc else operands.INDIRECT_CALL if reads_other else operands.CALL
        elif reads_flags or (reads_pc and reads_other):
            kind = operands.TAKEN if records[index, 9] else operands.NOT_TAKEN
        else:
            kind = operands.INDIRECT_JUMP if reads_other or reads_stack else operands.JUMP
        instruction = instructions[index]
        instruction.pc, instruction.target, instruction.kind = words[index, 0], words[index + 1 - is_last, 0], kind
        instruction.reads, instruction.address_reads, instruction.writes = reads, reads, writes
        instruction.accesses = accessed - first_access
    return accessed
