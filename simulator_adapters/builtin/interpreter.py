"""Executes RV32IM programs, as the RISC-V unprivileged specification defines them. It knows nothing of time."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from numba import int64

from simulator_adapters.builtin.program import LoadedProgram
from simulator_adapters.builtin.riscv import describe
from streamminer.errors import StreamMinerError
from streamminer.events.operands import Executed
from streamminer.jit import allocation_free_kernel

CHUNK_INSTRUCTIONS = 32_768
WRITE, EXIT = 64, 93  # Linux's numbers for the two system calls
NOT_IMPLEMENTED = -38
A0, A1, A2, A7, SP = 10, 11, 12, 17, 2
WORD = 0xFFFF_FFFF
SIGN = 0x8000_0000

RUNNING, SYSTEM_CALL, HALTED, BAD_FETCH, BAD_INSTRUCTION, BAD_ACCESS = range(6)


class Interpreter:
    """Runs one program. What it writes to any file descriptor goes to `console`."""

    def __init__(self, program: LoadedProgram, console: BinaryIO | None) -> None:
        self._program = program
        self._console = console
        self._memory = program.memory
        self._registers = np.zeros(32, np.int64)
        self._registers[[A0, A1, A2, SP]] = (*program.arguments, program.stack)

    def run(self) -> Iterator[Executed]:
        """The retired instructions, until the program exits or jumps to itself. Each piece overwrites the last."""
        rows = np.empty((CHUNK_INSTRUCTIONS, 4), np.int64)
        instructions, accesses = Executed.blank(len(rows), len(rows))
        words, base, pc = self._memory.view(np.uint32), self._program.base, self._program.entry
        left = self._program.max_instructions
        while left:
            count, pc, reason, detail = execute(words, base, self._registers, pc, rows[: min(left, len(rows))])
            left -= count
            yield Executed(instructions[:count], accesses[: describe(rows[:count], instructions, accesses)])
            if reason == HALTED or (reason == SYSTEM_CALL and self._system_call(pc)):
                return
            if reason == SYSTEM_CALL:
                pc += 4
            elif reason != RUNNING:
                raise self._fault(pc, reason, detail)

    def _system_call(self, pc: int) -> bool:
        """Serve an `ecall`; True when it ends the program."""
        first, address, length, number = self._registers[[A0, A1, A2, A7]].tolist()
        if number == EXIT:
            if first:
                raise StreamMinerError(f"{self._program.name}: the program exited with status {(first ^ SIGN) - SIGN}")
            return True
        if number == WRITE and length:
            start = address - self._program.base
            if start < 0 or start + length > len(self._memory):
                raise self._fault(pc, BAD_ACCESS, address)
            if self._console:
                self._console.write(self._memory[start : start + length].tobytes())
                self._console.flush()
        self._registers[A0] = length if number == WRITE else NOT_IMPLEMENTED & WORD
        return False

    def _fault(self, pc: int, reason: int, detail: int) -> StreamMinerError:
        base = self._program.base
        outside = f"is misaligned or outside memory ({base:#x} to {base + len(self._memory):#x})"
        causes = {
            BAD_FETCH: f"this address {outside}: end the program with the exit system call",
            BAD_INSTRUCTION: f"{detail:#010x} is not an RV32IM instruction that runs without an operating system",
            BAD_ACCESS: f"the address {detail:#x} {outside}",
        }
        return StreamMinerError(f"{self._program.name}: pc {pc:#x}: {causes[reason]}")


@allocation_free_kernel
def execute(words: np.ndarray, base: int, registers: np.ndarray, pc: int, rows: np.ndarray) -> tuple[int, ...]:
    """Run until `rows` is full of (pc, instruction, address, next pc) or something needs the caller.

    Registers hold unsigned 32-bit values. Gives the rows filled, the next pc, the reason to stop and its detail.
    """
    memory_bytes = 4 * len(words)
    for count in range(len(rows)):
        if pc & 3 or not 0 <= pc - base < memory_bytes:
            return count, pc, BAD_FETCH, 0
        bits = (int64(words[(pc - base) >> 2]) ^ SIGN) - SIGN  # signed, so that immediates extend themselves
        opcode, function, upper = bits & 127, bits >> 12 & 7, bits >> 25 & 127
        destination = bits >> 7 & 31
        first, second = registers[bits >> 15 & 31], registers[bits >> 20 & 31]
        if opcode == 0x13:
            second = bits >> 20 & WORD
            if function & 3 != 1:  # only a shift's immediate leaves room for the upper function bits
                upper = 0
        signed_first, signed_second = (first ^ SIGN) - SIGN, (second ^ SIGN) - SIGN
        following, address, result = pc + 4, 0, 0
        if opcode == 0x33 and upper == 1:
            if function == 0:
                result = signed_first * signed_second
            elif function < 4:
                result = (first if function == 3 else signed_first) * (signed_second if function == 1 else second) >> 32
            elif second == 0:
                result = WORD if function < 6 else first
            else:
                dividend, divisor = (first, second) if function & 1 else (signed_first, signed_second)
                quotient = abs(dividend) // abs(divisor) * (-1 if dividend ^ divisor < 0 else 1)
                result = quotient if function < 6 else dividend - quotient * divisor
        elif opcode | 0x20 == 0x33 and (upper == 0 or (upper == 32 and (function == 0 or function == 5))):
            if function == 0:
                result = first - second if upper else first + second
            elif function == 1:
                result = first << (second & 31)
            elif function < 4:
                result = int64(signed_first < signed_second if function == 2 else first < second)
            elif function == 5:
                result = (signed_first if upper else first) >> (second & 31)
            else:
                result = first ^ second if function == 4 else first | second if function == 6 else first & second
        elif (opcode == 0x03 and function < 6 and function != 3) or (opcode == 0x23 and function < 3):
            address = first + (bits >> 20 if opcode == 0x03 else bits >> 20 & ~31 | destination) & WORD
            if address & (1 << (function & 3)) - 1 or not 0 <= address - base < memory_bytes:
                return count, pc, BAD_ACCESS, address
            slot, shift, mask = (address - base) >> 2, 8 * (address & 3), (1 << (8 << (function & 3))) - 1
            word = int64(words[slot])
            if opcode == 0x03:
                sign = 0 if function & 4 else (mask + 1) >> 1
                result = (word >> shift & mask ^ sign) - sign
            else:
                words[slot] = word & ~(mask << shift) | (second & mask) << shift
                destination = 0
        elif opcode == 0x63 and function >> 1 != 1:
            holds = (
                first == second if function < 2 else signed_first < signed_second if function < 6 else first < second
            )
            if holds != function & 1:
                following = pc + (bits >> 19 & ~4095 | bits << 4 & 2048 | bits >> 20 & 2016 | bits >> 7 & 30) & WORD
            destination = 0
        elif opcode | 0x20 == 0x37:
            result = (bits & ~4095) + (0 if opcode == 0x37 else pc)
        elif opcode == 0x6F:
            if bits == 0x6F:  # `j .`: without interrupts nothing can follow
                return count, pc, HALTED, 0
            result = following
            following = pc + (bits >> 11 & ~0xFFFFF | bits & 0xFF000 | bits >> 9 & 2048 | bits >> 20 & 2046) & WORD
        elif opcode == 0x67 and function == 0:
            result, following = following, first + (bits >> 20) & WORD - 1
        elif opcode == 0x0F:  # a fence has nothing to order here
            destination = 0
        else:
            return count, pc, SYSTEM_CALL if bits == 0x73 else BAD_INSTRUCTION, bits & WORD
        registers[destination] = result & WORD
        registers[0] = 0
        rows[count, 0] = pc
        rows[count, 1] = bits
        rows[count, 2] = address
        rows[count, 3] = pc = following
    return len(rows), pc, RUNNING, 0
