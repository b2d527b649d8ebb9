"""Logs of the Spike RISC-V simulator (`--log-commits`, `-l` or both), timed by the built-in model.

Rocket, BOOM and CVA6 can write the same commits, without `core N:` before them.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from simulator_adapters.builtin import riscv
from simulator_adapters.builtin.riscv import expand
from simulator_adapters.builtin.timing import CoreModels
from simulator_adapters.io.trace import Lines, Trace
from simulator_adapters.scanning import Spans, count_before
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, operands
from streamminer.events.operands import Executed

# The columns of a row. Up to NEXT_PC they are those that `riscv.describe` takes.
PC, BITS, ADDRESS, NEXT_PC, FORM, ACCESSES, CORE = range(7)
# The forms of a line: logged before it is executed, logged once retired, and an exception or interrupt.
FETCHED, COMMITTED, TRAP = range(3)
MAX_CORES = 256
MAX_ACCESSES = 1 << 15
"""Of one instruction."""
NO_OPERATION = 0x13
# Zcmp and Zcmt reuse the encodings of `c.fsdsp`. By bits 8 to 12, a 32-bit instruction that acts much the same:
# sw ra, 0(sp) for a push, lw sp, 0(sp) for a pop, and ret for one that returns.
_STAND_INS = {0b11000: 0x00112023, 0b11010: 0x00012103, 0b11100: 0x00008067, 0b11110: 0x00008067}
_BARE_STARTS = tuple(b"%d%c0x" % (mode, blank) for mode in range(4) for blank in b" \t")
_TABLE_JUMP, _TABLE_CALL = 0x00000067, 0x000000E7
COMPLETE_LINE = b"|".join(
    rb"(core +\d+: )?[\d ]+0x\w{%d} \(\w+\)( mem 0x\w{%d}( 0x(\w\w)+)?| [xfc] ?\w+ +0x(\w{%d}|\w{16}))*"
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
        self._waiting: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._has_addresses = self._has_accesses = False
        self._retired_form = FETCHED

    def blocks(self) -> Iterator[Iterator[tuple[int, Executed]]]:
        for block in self._trace.lines(COMPLETE_LINE):
            rows, accesses, fault = _parse(self._trace, block)
            yield self._turns(rows, accesses)
            if fault:
                yield self._last_instructions()
                raise fault
        if not self._waiting:
            raise self._trace.error("no instructions: run spike with --log-commits")
        yield self._last_instructions()
        if self._has_accesses and not self._has_addresses:
            advice = ": add --log-commits" * (self._retired_form == FETCHED)
            self._trace.note(f"has no addresses, so every load and store is modelled as a hit{advice}")

    def _turns(self, rows: np.ndarray, accesses: np.ndarray) -> Iterator[tuple[int, Executed]]:
        if (rows[:, FORM] == COMMITTED).any():
            self._retired_form = COMMITTED
        edges = np.append(0, np.cumsum(rows[:, ACCESSES]))
        for start, end in pairwise(np.flatnonzero(np.diff(rows[:, CORE], prepend=-1, append=-1))):
            core = int(rows[start, CORE])
            waiting = self._waiting.get(core, (rows[:0], accesses[:0]))
            turn = np.concatenate([waiting[0], rows[start:end]])
            logged = np.concatenate([waiting[1], accesses[edges[start] : edges[end]]])
            settled = len(logged) - turn[-1, ACCESSES]
            self._waiting[core] = turn[-1:].copy(), logged[settled:].copy()
            turn[:-1, NEXT_PC] = turn[1:, PC]
            trapped = (turn[:-1, FORM] == FETCHED) & (turn[1:, FORM] == TRAP) & (turn[:-1, PC] == turn[1:, PC])
            yield core, self._described(turn[:-1], logged[:settled], ~trapped)

    def _last_instructions(self) -> Iterator[tuple[int, Executed]]:
        for core, (row, logged) in self._waiting.items():
            if row[0, BITS] >> 2 & 31 in (riscv.BRANCH, riscv.JAL, riscv.JALR):
                row[0, BITS] = NO_OPERATION  # where it went is unknown
            yield core, self._described(row, logged, np.True_)

    def _described(self, rows: np.ndarray, logged: np.ndarray, wanted: np.ndarray | np.bool_) -> Executed:
        """Where a line lists accesses, they replace those that its instruction's encoding implies."""
        rows = rows.compress(wanted & (rows[:, FORM] == self._retired_form), axis=0)
        instructions, accesses = Executed.blank(len(rows), 2 * len(rows))
        described = Executed(instructions, accesses[: riscv.describe(rows, instructions, accesses)])
        self._has_addresses |= bool(len(logged))
        self._has_accesses |= bool(len(described.accesses))
        counts, implied = rows[:, ACCESSES], instructions["accesses"].copy()
        if np.array_equal(counts, implied) or not len(logged):
            return described
        owners = described.owners()
        logged["bytes"] = np.repeat(1 << (rows[:, BITS] >> 12 & 3), counts)
        instructions["accesses"] = np.where(counts, counts, implied)
        order = np.append(np.repeat(np.arange(len(rows)), counts), owners[counts[owners] == 0]).argsort(kind="stable")
        return Executed(instructions, np.concatenate([logged, described.accesses[counts[owners] == 0]])[order])


def _parse(trace: Trace, block: Lines) -> tuple[np.ndarray, np.ndarray, StreamMinerError | None]:
    """A row for each instruction and trap before the first damaged line, their accesses, and that line's error."""
    lines = Spans.lines(block.data)
    numbered = lines.after(b"core")
    cores, rest = numbered.leading_number()
    is_logged = (rest.starts > numbered.starts) & (rest.letters() == ord(":"))
    is_bare = np.zeros(len(lines), bool) if is_logged.all() else lines.which(*_BARE_STARTS) >= 0
    messages = Spans(lines.data, np.where(is_bare, lines.starts, rest.skip(1).starts), lines.ends)[is_logged | is_bare]
    cores, is_bare = (cores * ~is_bare)[is_logged | is_bare], is_bare[is_logged | is_bare]
    first = messages.leading_number()[1]
    at_pc = Spans(messages.data, messages.find(b"0x"), messages.ends)
    pcs, after_pc = at_pc.leading_number()
    bits, after_bits = after_pc.skip(2).leading_number()
    is_numeric = first.starts > messages.starts
    forms = np.where(is_numeric, np.where(first.starts <= at_pc.starts, COMMITTED, FETCHED), -1)
    if not is_numeric.all():
        forms[messages.which(b" exception") == 0] = TRAP
    damaged = (after_pc.which(b" (0x", b"\t(0x") < 0) | (after_bits.letters() != ord(")")) | (cores >= MAX_CORES)
    sound = count_before(damaged & is_numeric)

    rows = np.zeros((len(messages), CORE + 1), np.int64)
    rows[:, PC], rows[:, BITS], rows[:, FORM], rows[:, CORE] = pcs, bits, forms, cores
    committed = np.flatnonzero(forms[:sound] == COMMITTED)
    owners, accesses = _accesses(after_bits[committed])
    rows[committed, ACCESSES] = np.bincount(owners, minlength=len(committed))
    accessing = np.flatnonzero(counts := rows[:, ACCESSES])
    rows[accessing, ADDRESS] = accesses["address"][np.cumsum(counts[accessing]) - counts[accessing]]
    short = np.flatnonzero(is_numeric & (bits & 3 != 3))
    is_64_bit = after_pc.starts[short] - at_pc.starts[short] > len("0x") + 8
    halves, rows[short, BITS] = rows[short, BITS], expand(rows[short, BITS], is_64_bit)
    for place in np.flatnonzero(halves & 0xE003 == 0xA002).tolist():
        row, text = short[place], after_bits.text(short[place])
        has_no_store = forms[row] == COMMITTED and not is_bare[row] and not counts[row]
        if " x" in text or "cm." in text or has_no_store:
            rows[row, BITS] = _stand_in(int(halves[place]), bool(is_64_bit[place]))

    wanted, fault = (forms >= 0) & (cores < MAX_CORES), None
    if sound < len(rows):
        wanted[sound:] = False
        cause = f"over {MAX_CORES} cores" if cores[sound] >= MAX_CORES else "no `0xPC (0xINSTRUCTION)`"
        advice = "give spike --log=FILE, which keeps other output out of the log"
        fault = trace.error(f"{cause}: {advice}", block.line_at(messages.starts[sound]))
    return rows if wanted.all() else rows.compress(wanted, axis=0), accesses, fault


def _accesses(texts: Spans) -> tuple[np.ndarray, np.ndarray]:
    """The text that each `mem ADDRESS` is in, and the accesses in order. A value after the address marks a store."""
    owners, found = np.arange(len(texts)), [(np.empty(0, np.int64), np.empty(0, operands.ACCESS))]
    while len(owners) and len(found) <= MAX_ACCESSES:
        texts = texts.after(b"mem")
        owners, texts = owners[texts.lengths > 0], texts[texts.lengths > 0]
        accesses = np.zeros(len(owners), operands.ACCESS)
        accesses["address"], texts = texts.leading_number()
        accesses["is_store"] = texts.which(b" 0x", b"\t0x") >= 0
        found.append((owners, accesses))
    owners, accesses = map(np.concatenate, zip(*found, strict=True))
    return owners, accesses.take(owners.argsort(kind="stable"))


def _stand_in(half: int, is_64_bit: bool) -> int:
    """With its two lowest bits clear, as `expand` gives it."""
    if half >> 10 & 7 == 0:
        return (_TABLE_JUMP if half >> 2 & 255 < 32 else _TABLE_CALL) & ~3
    return (_STAND_INS.get(half >> 8 & 31, NO_OPERATION) | (2 + is_64_bit) << 12) & ~3
