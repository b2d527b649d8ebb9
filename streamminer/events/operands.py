"""Executed instructions of any instruction set, and how the value of a `commit` holds one if `Source.operands` is set.

| Bits | Hold |
|---|---|
| 0 to 31 | up to four registers that it reads, a byte each. A register is any number from 1 to 255; 0 is none |
| 32 to 47 | up to two registers that it writes |
| 48 to 52 | its kind, from the list below. A conditional branch is always `NOT_TAKEN` here: its own event tells |
| 53 to 55 | for a load or store, log2 of the bytes that it moves |
| 56 to 59 | a bit for each of the four reads that its memory address needs |
| 60 to 63 | its micro-ops, less one |

The value is the same each time an instruction runs, so it costs a recording almost nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamminer.jit import allocation_free_kernel, record_type

WRITES_SHIFT, KIND_SHIFT, SIZE_SHIFT, ADDRESS_READS_SHIFT, MICRO_OPS_SHIFT = 32, 48, 53, 56, 60

PLAIN, MULTIPLY, DIVIDE, FLOAT, FLOAT_MULTIPLY, FLOAT_MULTIPLY_ADD, FLOAT_DIVIDE, FLOAT_ROOT = range(8)
SERIALIZING = 8
"""It starts once all before it have committed, and nothing after it starts until it has: a system call, a fence."""
NOT_TAKEN, JUMP, INDIRECT_JUMP, CALL, INDIRECT_CALL, RETURN, TAKEN = range(9, 16)
"""Those after the first changed the flow of control."""

INSTRUCTION = record_type(
    [
        ("pc", "i8"),
        ("target", "i8"),  # where control went, if it changed
        ("reads", "u4"),  # up to four register numbers, a byte each
        ("address_reads", "u4"),  # those of `reads` that a memory address needs
        ("writes", "u4"),
        ("accesses", "u2"),  # how many of the accesses, in order, are this instruction's
        ("kind", "u1"),
        ("more_micro_ops", "u1"),
    ]
)
ACCESS = record_type([("address", "i8"), ("bytes", "u4"), ("is_store", "u1")])
"""An access of 0 bytes has an unknown address: it always hits, and conflicts with nothing."""


def joined(records: Sequence[np.ndarray]) -> np.ndarray:
    """numpy joins records field by field, and plain bytes many times as fast."""
    return np.concatenate([own.view(np.uint8) for own in records]).view(records[0].dtype)


class Executed(NamedTuple):
    """Consecutive instructions, and their loads and stores. Addresses are 64-bit patterns held as signed numbers."""

    instructions: np.ndarray
    accesses: np.ndarray

    @staticmethod
    def blank(instructions: int, accesses: int) -> Executed:
        return Executed(np.zeros(instructions, INSTRUCTION), np.zeros(accesses, ACCESS))

    @staticmethod
    def join(pieces: Sequence[Executed]) -> Executed:
        return Executed(*map(joined, zip(Executed.blank(0, 0), *pieces, strict=True)))

    def owners(self) -> np.ndarray:
        """The row of each access's instruction."""
        return np.repeat(np.arange(len(self.instructions)), self.instructions["accesses"])

    def values(self) -> np.ndarray:
        """The value of each instruction's `commit`."""
        values = np.empty(len(self.instructions), np.int64)
        _pack(*self, values)
        return values


@allocation_free_kernel
def _pack(instructions: np.ndarray, accesses: np.ndarray, values: np.ndarray) -> None:
    accessed = 0
    for index in range(len(instructions)):
        own = instructions[index]
        reads, writes = np.int64(own.reads), np.int64(own.writes)
        value = reads | (writes & 0xFFFF) << WRITES_SHIFT | np.int64(own.more_micro_ops) << MICRO_OPS_SHIFT
        value |= np.int64(NOT_TAKEN if own.kind == TAKEN else own.kind) << KIND_SHIFT
        if own.accesses:
            size, needed = 0, np.int64(own.address_reads)
            while size < 7 and 2 << size <= accesses[accessed].bytes:
                size += 1
            value |= size << SIZE_SHIFT
            for place in range(4):
                read = reads >> 8 * place & 255
                if read and read in (needed & 255, needed >> 8 & 255, needed >> 16 & 255, needed >> 24):
                    value |= 1 << ADDRESS_READS_SHIFT + place
            accessed += own.accesses
        values[index] = value
