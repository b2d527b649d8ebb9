"""Logs of the Spike RISC-V simulator (`--log-commits`, `-l` or both), timed by the built-in model."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from simulator_adapters.builtin import riscv
from simulator_adapters.builtin.riscv import expand
from simulator_adapters.builtin.timing import CoreModels
from simulator_adapters.io.trace import Lines, Trace
from simulator_adapters.scanning import Spans
from streamminer.errors import StreamMinerError
from streamminer.events import Batch
from streamminer.events.operands import Executed

# The columns of a row. Up to NEXT_PC they are those that `riscv.describe` takes.
PC, BITS, ADDRESS, NEXT_PC, FORM, CORE = range(6)
# The forms of a line: logged before it is executed, logged once retired, and an exception or interrupt.
FETCHED, COMMITTED, TRAP = range(3)
MAX_CORES = 256
NO_OPERATION = 0x13
COMPLETE_LINE = b"|".join(
    rb"core +\d+: [\d ]+0x\w{%d} \(\w+\)( mem 0x\w{%d}( 0x(\w\w)+)?| [xfc]\w+ +0x(\w{%d}|\w{16}))*"
    % (digits, digits, digits)
    for digits in (8, 16)
)
"""A commit whose numbers all have their full width."""


def read(trace: Trace) -> Iterator[Batch]:
    return CoreModels(trace).run(_CommitLog(trace).blocks())


class _CommitLog:
    """Pairs each instruction with the next of its core, which tells where it went."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._waiting: dict[int, np.ndarray] = {}
        self._retired_form = FETCHED

    def blocks(self) -> Iterator[Iterator[tuple[int, Executed]]]:
        for block in self._trace.lines(COMPLETE_LINE):
            rows, fault = _parse(self._trace, block)
            yield self._turns(rows)
            if fault:
                yield self._last_instructions()
                raise fault
        if not self._waiting:
            raise self._trace.error("no instructions: run spike with --log-commits")
        yield self._last_instructions()
        if self._retired_form == FETCHED:
            self._trace.note("has no addresses, so every load and store is modelled as a hit: add --log-commits")

    def _turns(self, rows: np.ndarray) -> Iterator[tuple[int, Executed]]:
        if (rows[:, FORM] == COMMITTED).any():
            self._retired_form = COMMITTED
        for start, end in pairwise(np.flatnonzero(np.diff(rows[:, CORE], prepend=-1, append=-1))):
            core = int(rows[start, CORE])
            turn = np.concatenate([self._waiting.get(core, rows[:0]), rows[start:end]])
            self._waiting[core] = turn[-1:].copy()
            turn[:-1, NEXT_PC] = turn[1:, PC]
            trapped = (turn[:-1, FORM] == FETCHED) & (turn[1:, FORM] == TRAP) & (turn[:-1, PC] == turn[1:, PC])
            yield core, self._described(turn[:-1], ~trapped)

    def _last_instructions(self) -> Iterator[tuple[int, Executed]]:
        for core, row in self._waiting.items():
            if row[0, BITS] >> 2 & 31 in (riscv.BRANCH, riscv.JAL, riscv.JALR):
                row[0, BITS] = NO_OPERATION  # where it went is unknown
            yield core, self._described(row, np.True_)

    def _described(self, rows: np.ndarray, wanted: np.ndarray | np.bool_) -> Executed:
        rows = rows.compress(wanted & (rows[:, FORM] == self._retired_form), axis=0)
        instructions, accesses = Executed.blank(len(rows), 2 * len(rows))
        return Executed(instructions, accesses[: riscv.describe(rows, instructions, accesses)])


def _parse(trace: Trace, block: Lines) -> tuple[np.ndarray, StreamMinerError | None]:
    """A row for each instruction and trap before the first damaged line, and the error for that line."""
    numbered = Spans.lines(block.data).after(b"core")
    cores, rest = numbered.leading_number()
    is_logged = (rest.starts > numbered.starts) & (rest.letters() == ord(":"))
    cores, messages = cores[is_logged], rest[is_logged].skip(1)
    first = messages.leading_number()[1]
    at_pc = Spans(messages.data, messages.find(b"0x"), messages.ends)
    pcs, after_pc = at_pc.leading_number()
    bits, after_bits = after_pc.skip(2).leading_number()
    is_numeric = first.starts > messages.starts
    forms = np.where(is_numeric, np.where(first.starts <= at_pc.starts, COMMITTED, FETCHED), -1)
    if not is_numeric.all():
        forms[messages.which(b" exception") == 0] = TRAP
    damaged = (after_pc.which(b" (0x", b"\t(0x") < 0) | (after_bits.letters() != ord(")")) | (cores >= MAX_CORES)
    damaged &= is_numeric

    rows = np.zeros((len(messages), CORE + 1), np.int64)
    rows[:, PC], rows[:, BITS], rows[:, FORM], rows[:, CORE] = pcs, bits, forms, cores
    committed = np.flatnonzero(forms == COMMITTED)
    rows[committed, ADDRESS] = after_bits[committed].after(b"mem").numbers()
    short = np.flatnonzero(is_numeric & (bits & 3 != 3))
    pc_digits = after_pc.starts[short] - at_pc.starts[short] - len("0x")
    rows[short, BITS] = expand(rows[short, BITS], pc_digits > 8)

    wanted, fault = (forms >= 0) & (cores < MAX_CORES), None
    if damaged.any():
        row = damaged.argmax()
        wanted[row:] = False
        cause = f"over {MAX_CORES} cores" if cores[row] >= MAX_CORES else "no `0xPC (0xINSTRUCTION)`"
        advice = "give spike --log=FILE, which keeps other output out of the log"
        fault = trace.error(f"{cause}: {advice}", block.line_at(messages.starts[row]))
    return rows if wanted.all() else rows.compress(wanted, axis=0), fault
