"""The logs of RISC-V cores in RTL simulation that give the cycle in which each instruction retired."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from simulator_adapters.builtin import riscv
from simulator_adapters.builtin.catalogue import load_machine
from simulator_adapters.instructions import HORIZON_CYCLES
from simulator_adapters.io.event_buffer import INSTRUCTION_TYPES, EventBuffer
from simulator_adapters.io.trace import Lines, Trace
from simulator_adapters.scanning import Spans, count_before
from streamminer.events import Batch, operands, then_flush
from streamminer.events.operands import Executed

# The columns of a row. Up to NEXT_PC they are those that `riscv.describe` takes.
PC, BITS, ADDRESS, NEXT_PC, CYCLE, CORE, IS_64_BIT, MISPREDICTED = range(8)
MAX_CORES = 1024
_PERHAPS = 2
_WRAP = 1 << 32  # the tracers' counters have 32 bits
_COMMIT, _LOAD, _STORE = map(INSTRUCTION_TYPES.index, ("commit", "load", "store"))
_TRACERS_OWN = (b"Time", b"Exception", b"tval")
_TIME_UNITS = tuple(blank + unit for unit in (b"ns", b"ps", b"fs", b"us") for blank in (b"", b" "))
# For a compressed load or store, by (based on the stack pointer, is a store, moves 8 bytes): the bit of its offset
# that each of the instruction's bits 2 to 12 holds, or a dash.
_OFFSET_BITS = {
    (0, 0, 0): "---62---345",
    (0, 0, 1): "---67---345",
    (0, 1, 0): "---62---345",
    (0, 1, 1): "---67---345",
    (1, 0, 0): "67234-----5",
    (1, 0, 1): "67834-----5",
    (1, 1, 0): "-----672345",
    (1, 1, 1): "-----678345",
}


class _Fields:
    """Takes numbers off the front of lines, one after another, and marks the lines that lack one."""

    def __init__(self, lines: Spans) -> None:
        self.lines = self.rest = lines
        self.rows, self.is_bad = np.zeros((len(lines), MISPREDICTED + 1), np.int64), np.zeros(len(lines), bool)

    def number(self, base: int = 10, after: bytes = b"", before: bytes = b" \t\0") -> np.ndarray:
        start = self.rest.after(after) if after else self.rest
        values, self.rest = start.leading_number(base)
        self.is_bad |= (self.rest.starts == start.starts) | ~np.isin(self.rest.letters(), list(before), kind="table")
        return values.view(np.int64)

    def pc(self, after: bytes = b"", before: bytes = b" \t") -> None:
        start = (self.rest.after(after) if after else self.rest.stripped()).starts
        self.rows[:, PC] = self.number(16, after, before)
        self.rows[:, IS_64_BIT] = self.rest.starts - start > 8


def _starting_with_digit(lines: Spans) -> Spans:
    return lines[lines.letters() - ord("0") < 10]


def _timed_lines(lines: Spans, is_cva6: bool) -> _Fields:
    """Ibex's `TIME CYCLE PC WORD text`, and CVA6's `TIMEns CYCLE MODE PC MISPREDICTED WORD text`."""
    fields = _Fields(_starting_with_digit(lines))
    rest = fields.rest.leading_number()[1]
    if (is_fraction := rest.letters() == ord(".")).any():
        rest.starts[is_fraction] = rest[is_fraction].skip(1).leading_number()[1].starts
    fields.rest = rest.skip(np.array([*map(len, _TIME_UNITS), 0])[rest.which(*_TIME_UNITS)])
    fields.rows[:, CYCLE] = fields.number()
    fields.rest = fields.rest.stripped().skip(int(is_cva6))
    fields.pc()
    fields.rows[:, MISPREDICTED] = fields.number() if is_cva6 else 0
    fields.rows[:, BITS] = fields.number(16)
    fields.rows[:, ADDRESS] = fields.rest.after(b"VA:" if is_cva6 else b"PA:").numbers(16)
    return fields


def _cva6_dasm_lines(lines: Spans) -> _Fields:
    """`CYCLE 0xPC MODE (0xWORD) DASM(WORD)`, or the disassembly that `spike-dasm` puts in the last place."""
    lines = _starting_with_digit(lines)
    fields = _Fields(lines[~lines.contains(b"Exception Cause")])
    fields.rows[:, CYCLE] = fields.number()
    fields.pc()
    fields.rows[:, BITS], fields.rows[:, IS_64_BIT] = fields.number(16, b"(", b")"), _PERHAPS
    return fields


def _rocket_lines(lines: Spans) -> _Fields:
    """`CCORE: CYCLE [RETIRED] pc=[PC] W[...] R[rN=VALUE] R[...] inst=[WORD]`. The program's output may precede it."""
    lines = lines[lines.contains(b"] pc=[")]
    lines = lines[~lines.contains(b"[0] pc=[")]
    heads = lines.before(b"] pc=[")
    for row in np.flatnonzero((heads.letters() != ord("C")) | (heads.letters(1) > ord("9"))).tolist():
        lines.starts[row] += max(heads.data[heads.starts[row] : heads.ends[row]].tobytes().rfind(b"C"), 0)
    fields = _Fields(lines)
    fields.rows[:, CORE], fields.rows[:, CYCLE] = fields.number(10, b"C", b":"), fields.number(10, b":")
    fields.pc(b"pc=[", b"]")
    bases = fields.rest.after(b"R[").after(b"=").numbers(16).view(np.int64)
    fields.rows[:, BITS] = fields.number(16, b"inst=[", b"]")
    fields.rows[:, ADDRESS] = (bases + _offsets(fields.rows[:, BITS], fields.rows[:, IS_64_BIT])) * (bases != 0)
    return fields


def _offsets(bits: np.ndarray, is_64_bit: np.ndarray) -> np.ndarray:
    """What each instruction adds to its first register, if it is a load or a store."""
    opcodes, signed = bits >> 2 & 31, bits.astype(np.int32) >> 20
    offsets = np.where(opcodes | 1 == riscv.STORE_FLOAT, signed & ~31 | bits >> 7 & 31, signed) * (
        opcodes < riscv.ATOMIC
    )
    short = np.flatnonzero(bits & 3 != 3)
    halves, sizes = bits[short], bits[short] >> 13 & 3
    forms = 4 * (halves >> 1 & 1) + 2 * (halves >> 15 & 1) + ((sizes == 1) | (sizes == 3) & (is_64_bit[short] > 0))
    worth = np.array([[0 if bit == "-" else 1 << int(bit) for bit in own] for own in _OFFSET_BITS.values()])
    offsets[short] = ((halves[:, None] >> np.arange(2, 13) & 1) * worth[forms]).sum(axis=1)
    return offsets


class _CommitLog:
    """The last instruction of each core waits for the next, which tells where it went."""

    def __init__(self, trace: Trace, parse: Callable[[Spans], _Fields]) -> None:
        self._trace, self._parse, self._buffer = trace, parse, EventBuffer(trace)
        self._waiting: dict[int, np.ndarray] = {}
        self._retired = 0
        trace.source.operands = True
        if machine := trace.options.machine:
            trace.source.machine_settings = {name: int(value) for name, value in load_machine(machine).items()}

    def batches(self) -> Iterator[Batch]:
        complete = rb".*(DASM\(\w+\)|[:=]0x\w{8}|PA: \w{9,}|:\w{16})"
        yield from then_flush(map(self._update, self._trace.lines(complete)), self._finish)
        if not self._retired:
            raise self._trace.error("no instruction retires: check that the core's tracer is on")

    def _update(self, block: Lines) -> Batch:
        fields = self._parse(lines := Spans.lines(block.data))
        if len(fields.lines) < len(lines) and self._parse is not _rocket_lines:  # Rocket shares standard error
            others = lines[(lines.lengths > 0) & (lines.letters() - ord("0") > 9)]
            if (others.which(*_TRACERS_OWN) < 0).any():
                self._trace.note("skipped lines that are not the tracer's: an instruction on such a line is lost")
        rows = fields.rows
        is_bad = fields.is_bad | (rows[:, CORE].view(np.uint64) >= MAX_CORES) | (rows[:, CYCLE] >> 56 != 0)
        sound, cause = count_before(is_bad), "not a whole line of this log: keep other output out of it"
        turns = {core: np.flatnonzero(rows[:sound, CORE] == core) for core in np.unique(rows[:sound, CORE]).tolist()}
        for core, own in turns.items():
            latest = self._waiting.get(core, rows[own[:1]])[0, CYCLE]
            steps = np.diff(rows[own, CYCLE], prepend=latest)
            steps = np.where((steps < 0) & (steps % _WRAP < _WRAP // 256), steps % _WRAP, steps)
            rows[own, CYCLE] = latest + np.cumsum(steps)
            if len(back := own[steps < 0]) and back[0] < sound:
                sound, cause = int(back[0]), "the cycle goes back, as after a reset: give one run to a file"
        for core, own in turns.items():
            if len(turn := np.concatenate([self._waiting.get(core, rows[:0]), rows[own[own < sound]]])):
                turn[:-1, NEXT_PC], self._waiting[core] = turn[1:, PC], turn[-1:].copy()
                self._retire(turn[:-1], core)
        if sound < len(rows):
            raise self._trace.error(cause, block.line_at(fields.lines.starts[sound]))
        cycles = [int(row[0, CYCLE]) for row in self._waiting.values()] or [0]
        return self._buffer.release(max(min(cycles), max(cycles) - HORIZON_CYCLES))

    def _finish(self) -> Batch:
        for core, row in self._waiting.items():
            self._retire(row, core)
        return self._buffer.release()

    def _retire(self, rows: np.ndarray, core: int) -> None:
        bits, steps = rows[:, BITS], rows[:, NEXT_PC] - rows[:, PC]
        short = np.flatnonzero(bits & 3 != 3)
        # Of the encodings that depend on the width, only RV32's `c.jal` matters, and it shows by jumping.
        jumps = (bits[short] & 0xE003 == 0x2001) & (steps[short] != 2) & (rows[short, NEXT_PC] != 0)
        bits[short] = riscv.expand(bits[short], rows[short, IS_64_BIT] > jumps * (rows[short, IS_64_BIT] & _PERHAPS))
        bits[steps == 2] &= ~3  # some tracers print a compressed instruction as the one that it stands for
        instructions, accesses = Executed.blank(len(rows), 2 * len(rows))
        executed = Executed(instructions, accesses[: riscv.describe(rows, instructions, accesses)])

        kinds, owners = instructions["kind"], executed.owners()
        control = np.flatnonzero((kinds >= operands.NOT_TAKEN) & (rows[:, NEXT_PC] != 0))
        cases = {
            "branch_not_taken": kinds[control] == operands.NOT_TAKEN,
            "call": np.isin(kinds[control], (operands.CALL, operands.INDIRECT_CALL)),
            "return": kinds[control] == operands.RETURN,
            "branch_forward": steps[control] > 0,
            "branch_backward": steps[control] <= 0,
        }
        flows = np.select(list(cases.values()), list(map(INSTRUCTION_TYPES.index, cases)))
        types = [np.full(len(rows), _COMMIT), np.where(executed.accesses["is_store"], _STORE, _LOAD), flows]
        values = [executed.values(), executed.accesses["address"], rows[control, NEXT_PC] * ~cases["branch_not_taken"]]
        owners = np.concatenate([np.arange(len(rows)), owners, control])
        order = np.argsort(owners, kind="stable")
        self._add(np.concatenate(types)[order], rows, owners[order], core, values=np.concatenate(values)[order])
        # CVA6 repeats the flag on the instructions that follow a branch.
        self._add("mispredict", rows, control[rows[control, MISPREDICTED] > 0], core)
        self._retired += len(rows)

    def _add(self, kind: str | np.ndarray, rows: np.ndarray, which: np.ndarray, core: int, **more: np.ndarray) -> None:
        self._buffer.add(kind, rows[which, CYCLE], inferred=False, pcs=rows[which, PC], cores=core, **more)


def read_ibex(trace: Trace) -> Iterator[Batch]:
    return _CommitLog(trace, partial(_timed_lines, is_cva6=False)).batches()


def read_cva6(trace: Trace) -> Iterator[Batch]:
    return _CommitLog(
        trace, _cva6_dasm_lines if b" (0x" in trace.head else partial(_timed_lines, is_cva6=True)
    ).batches()


def read_rocket(trace: Trace) -> Iterator[Batch]:
    return _CommitLog(trace, _rocket_lines).batches()
