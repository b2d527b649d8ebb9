"""Describes executed RISC-V instructions for the timing model."""

import numpy as np

from streamminer.events import operands
from streamminer.jit import allocation_free_kernel

# Major opcodes: bits 2 to 6 of an instruction.
LOAD, LOAD_FLOAT, IMMEDIATE, IMMEDIATE_WORD, STORE, STORE_FLOAT, ATOMIC = 0, 1, 4, 6, 8, 9, 11
AUIPC, REGISTER, LUI, REGISTER_WORD, FUSED, FLOAT, BRANCH, JALR, JAL, SYSTEM = 5, 12, 13, 14, 16, 20, 24, 25, 27, 28
FLOAT_REGISTERS = 32
"""Added to the number of a floating-point register."""
STACK_POINTER, LINK_REGISTER = 2, 1
_expanded = np.full(2 << 16, -1, np.int32)


@allocation_free_kernel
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
        kind, reads, loads, stores = operands.PLAIN, first, False, False
        if opcode in (REGISTER, REGISTER_WORD):
            reads |= second << 8
            if upper == 1:
                kind = operands.MULTIPLY if function < 4 else operands.DIVIDE
        elif opcode <= LOAD_FLOAT:
            loads = True
            writes += FLOAT_REGISTERS * opcode
        elif opcode in (STORE, STORE_FLOAT):
            stores, writes = True, 0
            reads |= second + FLOAT_REGISTERS * (opcode - STORE) << 8
        elif opcode == BRANCH:
            kind = operands.NOT_TAKEN if following == pc + (4 if bits & 3 else 2) else operands.TAKEN
            reads, writes = first | second << 8, 0
        elif opcode == JAL:
            kind, reads = operands.CALL if writes | 4 == 5 else operands.JUMP, 0
        elif opcode == JALR:
            kind = (
                operands.INDIRECT_CALL
                if writes | 4 == 5
                else operands.RETURN
                if first | 4 == 5
                else operands.INDIRECT_JUMP
            )
        elif opcode in (LUI, AUIPC):
            reads = 0
        elif opcode == ATOMIC:  # all but load-reserved and store-conditional do both
            loads, stores = upper >> 2 != 3, upper >> 2 != 2
            reads |= second << 8
        elif FUSED <= opcode <= FLOAT:  # timed as integer multiplications and divisions
            operation = upper >> 2 if opcode == FLOAT else 0
            kind = operands.DIVIDE if operation & ~8 == 3 else operands.MULTIPLY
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
        instruction.accesses = np.int64(loads) + stores
    return accessed


def expand(halves: np.ndarray, is_64_bit: np.ndarray) -> np.ndarray:
    """The 32-bit instruction that each 16-bit one stands for, without immediates and with the two lowest bits clear."""
    keys = halves & 0xFFFF | is_64_bit << 16
    for key in np.unique(keys[_expanded[keys] < 0]).tolist():
        opcode, writes, first, second, function = _fields(key & 0xFFFF, bool(key >> 16))
        _expanded[key] = second << 20 | first << 15 | function << 12 | writes << 7 | opcode << 2
    return _expanded[keys]


def _fields(half: int, is_64_bit: bool) -> tuple[int, int, int, int, int]:
    """The opcode, the register written, the two registers read and the function bits."""
    quadrant, function = half & 3, half >> 13
    high, low = half >> 7 & 31, half >> 2 & 31
    short_high, short_low = 8 + (high & 7), 8 + (low & 7)
    if quadrant != 1 and function & 3:
        is_float = function & 3 == 1 or (function & 3 == 3 and not is_64_bit)
        size = 3 if function & 3 == 1 or (function & 3 == 3 and is_64_bit) else 2
        base = STACK_POINTER if quadrant else short_high
        if function < 4:
            return LOAD + is_float, high if quadrant else short_low, base, 0, size
        return STORE + is_float, 0, base, low if quadrant else short_low, size
    match quadrant, function:
        case 0, 0:
            return IMMEDIATE, short_low, STACK_POINTER, 0, 0
        case 0, 4:  # Zcb's loads and stores of bytes and halves
            return (STORE if half & 0x800 else LOAD), short_low, short_high, short_low, half >> 10 & 1
        case 1, 1 if not is_64_bit:
            return JAL, LINK_REGISTER, 0, 0, 0
        case 1, 2 | 3 if function == 2 or high != STACK_POINTER:
            return LUI, high, 0, 0, 0
        case 1, 4:
            return (REGISTER if half >> 10 & 3 == 3 else IMMEDIATE), short_high, short_high, short_low, 0
        case 1, 5:
            return JAL, 0, 0, 0, 0
        case 1, 6 | 7:
            return BRANCH, 0, short_high, 0, 0
        case 2, 4 if low:
            return REGISTER, high, high if half & 0x1000 else 0, low, 0
        case 2, 4 if high:
            return JALR, LINK_REGISTER if half & 0x1000 else 0, high, 0, 0
    return IMMEDIATE, high, high, 0, 0
