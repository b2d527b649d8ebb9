"""Describes executed RISC-V instructions for the timing model."""

import numpy as np

from simulator_adapters.builtin import executed
from simulator_adapters.lean import lean_kernel

# Major opcodes: bits 2 to 6 of an instruction.
LOAD, LOAD_FLOAT, IMMEDIATE, IMMEDIATE_WORD, STORE, STORE_FLOAT, ATOMIC = 0, 1, 4, 6, 8, 9, 11
AUIPC, REGISTER, LUI, REGISTER_WORD, FUSED, FLOAT, BRANCH, JALR, JAL, SYSTEM = 5, 12, 13, 14, 16, 20, 24, 25, 27, 28
FLOAT_REGISTERS = 32
"""Added to the number of a floating-point register."""


@lean_kernel
def describe(rows: np.ndarray, instructions: np.ndarray, accesses: np.ndarray) -> int:
    """Fill `instructions` and `accesses` from rows of (pc, instruction, address, next pc); gives the accesses' count.

    A compressed instruction comes as its 32-bit equivalent with the two lowest bits clear. An address of 0 is unknown.
    Calls and returns follow the specification's hints: the link register is x1 or x5.
    """
    accessed = 0
    for index in range(len(rows)):
        pc, bits, address, following = rows[index, 0], rows[index, 1], rows[index, 2], rows[index, 3]
        opcode, function, upper = bits >> 2 & 31, bits >> 12 & 7, bits >> 25 & 127
        writes, first, second = bits >> 7 & 31, bits >> 15 & 31, bits >> 20 & 31
        kind, reads, loads, stores = executed.PLAIN, first, False, False
        if opcode in (REGISTER, REGISTER_WORD):
            reads |= second << 8
            if upper == 1:
                kind = executed.MULTIPLY if function < 4 else executed.DIVIDE
        elif opcode <= LOAD_FLOAT:
            loads = True
            writes += FLOAT_REGISTERS * opcode
        elif opcode in (STORE, STORE_FLOAT):
            stores, writes = True, 0
            reads |= second + FLOAT_REGISTERS * (opcode - STORE) << 8
        elif opcode == BRANCH:
            kind = executed.NOT_TAKEN if following == pc + (4 if bits & 3 else 2) else executed.TAKEN
            reads, writes = first | second << 8, 0
        elif opcode == JAL:
            kind, reads = executed.CALL if writes | 4 == 5 else executed.JUMP, 0
        elif opcode == JALR:
            kind = (
                executed.INDIRECT_CALL
                if writes | 4 == 5
                else executed.RETURN
                if first | 4 == 5
                else executed.INDIRECT_JUMP
            )
        elif opcode in (LUI, AUIPC):
            reads = 0
        elif opcode == ATOMIC:  # all but load-reserved and store-conditional do both
            loads, stores = upper >> 2 != 3, upper >> 2 != 2
            reads |= second << 8
        elif FUSED <= opcode <= FLOAT:  # timed as integer multiplications and divisions
            operation = upper >> 2 if opcode == FLOAT else 0
            kind = executed.DIVIDE if operation & ~8 == 3 else executed.MULTIPLY
            reads += FLOAT_REGISTERS * (operation & ~4 != 26)
            reads |= (second + FLOAT_REGISTERS << 8) * (operation < 8 or operation == 20)
            reads |= ((upper >> 2) + FLOAT_REGISTERS << 16) * (opcode != FLOAT)
            writes += FLOAT_REGISTERS * (operation != 20 and operation & ~4 != 24)
        for is_store in range(1 - loads, 1 + stores):
            access = accesses[accessed]
            access.address, access.bytes, access.is_store = address, (address != 0) << (function & 3), is_store
            accessed += 1
        instruction = instructions[index]
        instruction.pc, instruction.target, instruction.kind = pc, following, kind
        instruction.reads, instruction.address_reads, instruction.writes = reads, first, writes
        instruction.accesses = loads + stores
    return accessed
