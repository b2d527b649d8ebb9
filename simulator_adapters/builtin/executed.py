"""What the timing model is fed: executed instructions, of any instruction set, in program order."""

from typing import NamedTuple

import numpy as np

from streamminer.jit import record_type

# Kinds of instruction. Those from NOT_TAKEN on may change the flow of control; those from TAKEN on did.
PLAIN, MULTIPLY, DIVIDE, NOT_TAKEN, TAKEN, JUMP, INDIRECT_JUMP, CALL, INDIRECT_CALL, RETURN = range(10)

INSTRUCTION = record_type(
    [
        ("pc", "i8"),
        ("target", "i8"),  # where control went, for kinds from TAKEN on
        ("reads", "u4"),  # up to four register numbers, a byte each; 0 is none
        ("address_reads", "u4"),  # those of `reads` that a memory address needs
        ("writes", "u4"),
        ("accesses", "u2"),  # how many of the accesses, in order, are this instruction's
        ("kind", "u1"),
    ]
)
ACCESS = record_type([("address", "i8"), ("bytes", "u4"), ("is_store", "u1")])
"""An access of 0 bytes has an unknown address: it always hits, and conflicts with nothing."""


class Executed(NamedTuple):
    """Consecutive instructions, and their loads and stores. Addresses are 64-bit patterns held as signed numbers."""

    instructions: np.ndarray
    accesses: np.ndarray

    @staticmethod
    def blank(instructions: int, accesses: int) -> "Executed":
        return Executed(np.zeros(instructions, INSTRUCTION), np.zeros(accesses, ACCESS))
