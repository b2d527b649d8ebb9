"""Rewrites RISC-V's 16-bit instructions as the 32-bit ones they stand for, as far as timing needs: no immediates."""

import numpy as np

from simulator_adapters.builtin import riscv

STACK_POINTER, LINK = 2, 1
_known = np.full(2 << 16, -1, np.int32)


def expand(halves: np.ndarray, is_64_bit: np.ndarray) -> np.ndarray:
    """The equivalent of each instruction, with the two lowest bits clear."""
    keys = halves & 0xFFFF | is_64_bit << 16
    for key in np.unique(keys[_known[keys] < 0]).tolist():
        opcode, writes, first, second, function = _fields(key & 0xFFFF, bool(key >> 16))
        _known[key] = second << 20 | first << 15 | function << 12 | writes << 7 | opcode << 2
    return _known[keys]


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
            return riscv.LOAD + is_float, high if quadrant else short_low, base, 0, size
        return riscv.STORE + is_float, 0, base, low if quadrant else short_low, size
    match quadrant, function:
        case 0, 0:
            return riscv.IMMEDIATE, short_low, STACK_POINTER, 0, 0
        case 0, 4:  # Zcb's loads and stores of bytes and halves
            return (riscv.STORE if half & 0x800 else riscv.LOAD), short_low, short_high, short_low, half >> 10 & 1
        case 1, 1 if not is_64_bit:
            return riscv.JAL, LINK, 0, 0, 0
        case 1, 2 | 3 if function == 2 or high != STACK_POINTER:
            return riscv.LUI, high, 0, 0, 0
        case 1, 4:
            return (riscv.REGISTER if half >> 10 & 3 == 3 else riscv.IMMEDIATE), short_high, short_high, short_low, 0
        case 1, 5:
            return riscv.JAL, 0, 0, 0, 0
        case 1, 6 | 7:
            return riscv.BRANCH, 0, short_high, 0, 0
        case 2, 4 if low:
            return riscv.REGISTER, high, high if half & 0x1000 else 0, low, 0
        case 2, 4 if high:
            return riscv.JALR, LINK if half & 0x1000 else 0, high, 0, 0
    return riscv.IMMEDIATE, high, high, 0, 0
