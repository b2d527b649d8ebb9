"""Describes executed RISC-V instructions for the timing model."""

import numpy as np

from simulator_adapters.builtin import trace
from streamminer.jit import kernel

# Major opcodes: bits 2 to 6 of an instruction.
LOAD, LOAD_FLOAT, IMMEDIATE, IMMEDIATE_WORD, STORE, STORE_FLOAT, ATOMIC = 0, 1, 4, 6, 8, 9, 11
AUIPC, REGISTER, LUI, REGISTER_WORD, FUSED, FLOAT, BRANCH, JALR, JAL, SYSTEM = 5, 12, 13, 14, 16, 20, 24, 25, 27, 28
FLOAT_REGISTERS = 32
"""Added to the number of a floating-point register."""


@kernel
def describe(rows: np.ndarray, instructions: np.ndarray, accesses: np.ndarray) -> int:
    """Fill `instructions` and `accesses` from rows of (pc, instruction, address, next pc); gives the accesses' count.

    A compressed instruction comes as its 32-bit equivalent with the two lowest bits clear. An address of -1 is unknown.
    Calls and returns follow the specification's hints: the link register is x1 or x5.
    """
    accessed = 0
    for index in range(len(rows)):
        pc, bits, address, following = rows[index, 0], rows[index, 1], rows[index, 2], rows[index, 3]
        opcode, function, upper = bits >> 2 & 31, bits >> 12 & 7, bits >> 25 & 127
        writes, first, second = bits >> 7 & 31, bits >> 15 & 31, bits >> 20 & 31
        kind, reads, touches_memory, is_store = trace.PLAIN, first, False, False
        if opcode == REGISTER or opcode == REGISTER_WORD:
            reads |= second << 8
            if upper == 1:
                kind = trace.MULTIPLY if function < 4 else trace.DIVIDE
        elif opcode <= LOAD_FLOAT:
            touches_memory = True
            writes += FLOAT_REGISTERS * opcode
        elif opcode == STORE or opcode == STORE_FLOAT:
            touches_memory, is_store, writes = True, True, 0
            reads |= second + FLOAT_REGISTERS * (opcode - STORE) << 8
        elif opcode == BRANCH:
            kind = trace.NOT_TAKEN if following == pc + (4 if bits & 3 else 2) else trace.TAKEN
            reads, writes = first | second << 8, 0
        elif opcode == JAL:
            kind, reads = trace.CALL if writes | 4 == 5 else trace.JUMP, 0
        elif opcode == JALR:
            kind = trace.INDIRECT_CALL if writes | 4 == 5 else trace.RETURN if first | 4 == 5 else trace.INDIRECT_JUMP
        elif opcode == LUI or opcode == AUIPC:
            reads = 0
        elif opcode == ATOMIC:  # a store-conditional stores; the others wait for the value they load
            touches_memory, is_store = True, upper >> 2 == 3
            reads |= second << 8
        elif FUSED <= opcode <= FLOAT:  # timed as integer multiplications and divisions
            operation = upper >> 2 if opcode == FLOAT else 0
            kind = trace.DIVIDE if operation & ~8 == 3 else trace.MULTIPLY
            reads += FLOAT_REGISTERS * (operation & ~4 != 26)
            reads |= (second + FLOAT_REGISTERS << 8) * (operation < 8 or operation == 20)
            reads |= ((upper >> 2) + FLOAT_REGISTERS << 16) * (opcode != FLOAT)
            writes += FLOAT_REGISTERS * (operation != 20 and operation & ~4 != 24)
        touches_memory &= address != -1
        if touches_memory:
            access = accesses[accessed]
            access.address, access.bytes, access.is_store = address, 1 << (function & 3), is_store
            accessed += 1
        instruction = instructions[index]
        instruction.pc, instruction.target, instruction.kind = pc, following, kind
        instruction.reads, instruction.address_reads, instruction.writes = reads, first, writes
        instruction.accesses = touches_memory
    return accessed
