"""The lines of a gem5 debug log that matter, as records of numbers."""
# Within a kernel, Python's and numpy's integers are one and the same.
# mypy: disable-error-code="arg-type, assignment, call-arg, call-overload, return-value, var-annotated"

import time
from collections.abc import Callable, Iterator
from enum import IntEnum

import numpy as np
from numba import uint64

from simulator_adapters import instructions
from simulator_adapters.gem5.layout import Layout
from simulator_adapters.gem5.units import Unit, Units
from simulator_adapters.instructions import CONDITIONAL, ENCODING, RETIRED, traits_of_disassembly
from simulator_adapters.io.chunks import IDLE_SECONDS
from simulator_adapters.io.kernel_tools import address_of, copy_bytes, next_byte
from simulator_adapters.io.trace import Trace
from simulator_adapters.scanning import Spans, TextClassifier, Vocabulary, packed
from streamminer.errors import StreamMinerError
from streamminer.jit import allocation_free_kernel, inlined_kernel

MAX_OBJECTS = 20_000
_ROUND_BYTES = 1 << 22
_SHORTEST_LINE = 3
_NEWLINE, _BLANK, _HASH, _COLON, _OPEN, _CLOSE, _SEMICOLON, _ZERO, _NINE, _LOWER_A = b"\n #:[];09a"


class LineKind(IntEnum):
    EXEC = 0
    HEADING = 1  # the Exec line of a macro-op, above those of its micro-ops
    COMMIT = 2
    FAULT = 3
    MISPREDICT = 4
    VIOLATION = 5
    REDIRECT = 6
    MISS = 7
    BRANCH = 8
    CORRECTION = 9
    FETCH = 10
    COMPLETE = 11
    RETIRE = 12
    MINOR = 13  # only the Minor CPU writes it
    RATE = 14
    TRANSITION = 15  # of a Ruby controller; it becomes a miss, or is ignored
    MARK = 16
    IGNORED = 17


RECORD = np.dtype([*RETIRED.descr, *((name, "i2") for name in ("kind", "unit", "core", "thread", "cpu"))], align=True)
"""`micro` also holds the bytes that a miss asks for, a cycle's commits, and which of `MARK_LINES` a mark is."""
TAKEN, WAITED, FETCHES, UPGRADES, WHOLE_LINE = (1 << bit for bit in range(20, 25))
"""Further traits: of a branch, of an access that its CPU waited for, and three of misses."""
MARK_LINES = (b"workbegin", b"workend", b"resetstats", b"dump")

_MESSAGES = dict(
    sorted(
        {
            b"T#": LineKind.EXEC,
            b"A#": LineKind.EXEC,
            b"Committing instruction with PC": LineKind.COMMIT,
            b"Committing instruction with fault": LineKind.FAULT,
            b"Squashing due to branch mispred": LineKind.MISPREDICT,
            b"Squashing due to order violation": LineKind.VIOLATION,
            b"Redirecting to PC": LineKind.REDIRECT,
            b"access for $ miss": LineKind.MISS,
            b"access for *) writable: # readable: 0": LineKind.MISS,  # the cache calls these hits, its statistics not
            b"access for Write*) writable: 0": LineKind.MISS,
            b"access for ReadEx*) writable: 0": LineKind.MISS,
            **dict.fromkeys((b"Load ", b"Store ", b"Ifetch ", b"L1_GET"), LineKind.TRANSITION),
            **{b"pseudo_inst::" + name: LineKind.MARK for name in MARK_LINES},
            **{b"%d" % digit: LineKind.RATE for digit in range(10)},
            b"Commit branch:": LineKind.BRANCH,
            b"Mispredicted:": LineKind.CORRECTION,
            b"O3PipeView:fetch:": LineKind.FETCH,
            b"O3PipeView:complete:": LineKind.COMPLETE,
            b"O3PipeView:retire:": LineKind.RETIRE,
            b"Unpredicted branch seen": LineKind.MINOR,
        }.items()
    )
)
_KINDS = np.array(list(_MESSAGES.values()))
_FIRST_WITH = np.searchsorted([prefix[0] for prefix in _MESSAGES], np.arange(256))
_READS = (b"ReadReq ", b"ReadSharedReq ", b"ReadCleanReq ")
_WRITES = (b"WriteReq ", b"WriteLineReq ", b"ReadExReq ")  # with the reads, what gem5 counts as demand accesses
_STABLE_STATES = ("M", "E", "S", "O", "MM", "M_W", "MM_W")
_ABSENT_STATES = ("NP", "I", "MT", "IS", "ISS", "ILS", "ILX", "ILO", "ILOS", "ILOSX")  # a shared cache lacks the data
_FLAGS = {
    "IsLoad": instructions.LOAD,
    "IsAtomic": instructions.LOAD,
    "IsStore": instructions.STORE,
    "IsCall": instructions.CALL,
    "IsReturn": instructions.RETURN,
    "IsControl": instructions.JUMP,
    "IsCondControl": CONDITIONAL,
    "IsSyscall": instructions.SYSTEM_CALL,
}
_BRANCH_TYPES = {
    b"Return": instructions.RETURN,
    b"Call": instructions.CALL,
    b"DirectCond": CONDITIONAL,
    b"IndirectCond": CONDITIONAL,
    b"NoBranch": 0,
    b"": instructions.JUMP,
}


def _traits_of_flags(text: str) -> int:
    return sum({_FLAGS.get(flag, 0) for flag in text.rstrip(")").split("|")})


def _traits_of_transition(text: str) -> int:
    """`EVENT FROM>TO`; 0 unless it is a miss."""
    event, before, after, *_ = [*text.replace(">", " ").split(), "", ""]
    access = instructions.STORE if event in ("Store", "L1_GETX") else instructions.LOAD
    if event.startswith("L1_"):
        return (access | WHOLE_LINE) * (before in _ABSENT_STATES)
    upgrades = UPGRADES * (event == "Store" and before in ("S", "O"))
    return (access | WHOLE_LINE | upgrades | FETCHES * (event == "Ifetch")) * (after not in (before, *_STABLE_STATES))


class RecordParser:
    """Iterates over (records, the last tick the log has reached).

    Attributes:
        units, cpus: what `unit` and `cpu` in a record refer to.
    """

    def __init__(self, trace: Trace, layout: Layout) -> None:
        self._trace = trace
        self._names, self._namer = Vocabulary(), Units(layout)
        self._by_transition = TextClassifier(_traits_of_transition)
        self._by_flags, self._by_disassembly = TextClassifier(_traits_of_flags), TextClassifier(traits_of_disassembly)
        self.units: list[Unit] = []
        self.cpus: dict[str, int] = {}

    def __iter__(self) -> Iterator[tuple[np.ndarray, int]]:
        # Most of a log is skipped, so the lines of several blocks are gathered before numpy sees them.
        text, found = np.empty(0, np.uint8), np.empty((0, 6), np.int64)
        gathered: list[np.ndarray] = []
        used, now, due = 0, 0, 0.0
        try:
            for block in self._trace.lines(complete=rb".*(flags=\(.*\)|\d\)| miss|:store:0)"):
                data = np.frombuffer(block.data, np.uint8)
                if used + len(data) > len(text):
                    text = np.concatenate([text[:used], np.empty(_ROUND_BYTES + 2 * len(data), np.uint8)])
                if len(data) > _SHORTEST_LINE * len(found):
                    found = np.empty((len(data), 6), np.int64)
                count, latest = _pick_lines(data, *packed(tuple(_MESSAGES)), _FIRST_WITH, text[used:], found)
                now = max(now, latest)
                if count:
                    gathered.append(found[:count] + used * (np.arange(6) >= 2))
                    used = int(gathered[-1][-1, -1])
                if used >= _ROUND_BYTES or (self._trace.is_live and time.monotonic() >= due):
                    yield self._parse(text[:used], gathered), now
                    gathered, used, due = [], 0, time.monotonic() + IDLE_SECONDS / 2
        except StreamMinerError:
            yield self._parse(text[:used], gathered), now
            raise
        yield self._parse(text[:used], gathered), now

    def _parse(self, text: np.ndarray, gathered: list[np.ndarray]) -> np.ndarray:
        if not gathered:
            return np.empty(0, RECORD)
        text.flags.writeable = False
        prefixes, ticks, *bounds = np.concatenate(gathered).T.copy()
        records = np.zeros(len(ticks), RECORD)
        kinds = _KINDS[prefixes]
        units = self._names.ids(Spans(text, bounds[0], bounds[1]))
        if len(self._names.words) > MAX_OBJECTS:
            raise self._trace.error(f"more than {MAX_OBJECTS:,} simulated objects: check the format")
        self.units += self._namer.describe(self._names.words[len(self.units) :])
        records["kind"], records["unit"] = kinds, units
        records["tick"] = records["stamp"] = ticks
        records["core"] = np.array([unit.core for unit in self.units])[units]
        records["cpu"] = np.array([self.cpus.setdefault(unit.cpu, len(self.cpus)) for unit in self.units])[units]
        records["sequence"] = ticks * (units == (self._names.words.index("") if "" in self._names.words else -1))
        messages = Spans(text, bounds[2], bounds[3])
        parsers: dict[int, Callable[[Spans], dict[str, np.ndarray]]] = {
            LineKind.EXEC: self._exec,
            LineKind.COMMIT: _commit,
            LineKind.MISPREDICT: lambda lines: {"pc": lines.after(b"PC:").numbers(16)},
            LineKind.REDIRECT: lambda lines: {"pc": lines.after(b"PC (").numbers(16)},
            LineKind.MISS: _miss,
            LineKind.TRANSITION: self._transition,
            LineKind.RATE: lambda lines: {"micro": lines.numbers(), "traits": lines.leading_number()[1].lengths},
            LineKind.MARK: lambda lines: {"micro": lines.after(b"::").which(*MARK_LINES)},
            LineKind.BRANCH: _branch,
            LineKind.CORRECTION: _sequence_and_pc,
            LineKind.FETCH: self._fetch,
            LineKind.COMPLETE: _stage,
            LineKind.RETIRE: _stage,
        }
        for kind in parsers.keys() & np.flatnonzero(np.bincount(kinds)).tolist():
            rows = np.flatnonzero(kinds == kind)
            for field, column in parsers[kind](messages[rows]).items():
                records[field][rows] = column
        # These two have no telling words, so the object must be the right one too.
        is_ruby = np.array([unit.is_ruby for unit in self.units])[units]
        is_stage = np.array([name.endswith(".commit") for name in self._names.words])[units]
        is_other = (kinds == LineKind.TRANSITION) & ~is_ruby
        is_other |= (kinds == LineKind.RATE) & ~(is_stage & (records["traits"] == 0))
        records["kind"][is_other] = LineKind.IGNORED
        return records

    def _transition(self, lines: Spans) -> dict[str, np.ndarray]:
        """`EVENT FROM>TO [0xADDRESS, line 0xLINE] COMMENT`"""
        traits = self._by_transition(lines.before(b" [")) * ~lines.contains(b" Stall")
        kinds = np.where(traits, LineKind.MISS, LineKind.IGNORED)
        return {"kind": kinds, "traits": traits, "address": lines.after(b"[").numbers(16)}

    def _exec(self, lines: Spans) -> dict[str, np.ndarray]:
        """`[A0 ]T0 : 0xPC @symbol[. 1] : disassembly : OpClass : D=.. A=0x.. flags=(..)`"""
        threads, rest = lines.after(b"T").leading_number()
        rest = rest.skip(3)
        place = rest.before(b" : ")
        pcs = place.numbers(16) * (place.letters() == ord("0"))
        # A micro-op's place ends in its number, in two places or more; any other ends in blanks.
        micro_number = Spans(place.data, np.maximum(place.ends - 2, place.starts), place.ends)
        body = Spans(rest.data, place.ends, rest.ends).skip(3)
        results = body.after(b" :")
        flags = results.after(b"flags=(")
        has_flags = flags.lengths > 0
        traits = self._by_flags(flags)
        words = body.skip(2 * (body.letters() == ord(" ")))
        rows = np.flatnonzero(~has_flags | (traits & CONDITIONAL != 0) | (words.letters() == ord("J")))
        described = self._by_disassembly(words[rows].before(b" D=").before(b" A=").before(b" FetchSeq="))
        traits[rows] |= np.where(has_flags[rows], described & ENCODING, described)
        accesses = np.flatnonzero(traits & (instructions.LOAD | instructions.STORE))
        addresses = np.zeros(len(lines), np.uint64)
        addresses[accesses] = results[accesses].after(b" A=").numbers(16)
        kinds = np.where(results.lengths > 0, LineKind.EXEC, LineKind.HEADING)
        has_three_digits = place.data[np.maximum(place.ends - 3, 0)] - np.uint8(_ZERO) <= 9
        micro = micro_number.numbers() + 100 * (has_three_digits & (micro_number.letters() == ord("0")))
        return {"kind": kinds, "thread": threads, "pc": pcs, "micro": micro, "traits": traits, "address": addresses}

    def _fetch(self, lines: Spans) -> dict[str, np.ndarray]:
        """`O3PipeView:fetch:TICK:0xPC:MICRO:SEQUENCE:disassembly`"""
        columns, rest = {}, lines.skip(len(b"O3PipeView:fetch"))
        for field in ("stamp", "pc", "micro", "sequence"):
            columns[field], rest = rest.skip(1).leading_number()
        return columns | {"tick": columns["stamp"], "traits": self._by_disassembly(rest.skip(1))}


def _commit(lines: Spans) -> dict[str, np.ndarray]:
    """`[tid:0] [sn:7] Committing instruction with PC (0xPC=>0xNEXT).(MICRO=>NEXT)`"""
    pcs, rest = lines.after(b"(").leading_number(16)
    return {"thread": lines.skip(len(b"[tid:")).numbers(), "pc": pcs, "micro": rest.after(b"(").numbers()}


def _miss(lines: Spans) -> dict[str, np.ndarray]:
    """`access for COMMAND [first:last] ... miss`, or `... hit state: 4 (S) writable: 0 readable: 1 ...`"""
    command = lines.skip(len(b"access for ")).which(*_READS, *_WRITES)
    first, rest = lines.after(b"[").leading_number(16)
    accesses = np.where(command < len(_READS), instructions.LOAD, instructions.STORE)
    return {
        "kind": np.where(command < 0, LineKind.IGNORED, LineKind.MISS),
        "traits": accesses | UPGRADES * rest.contains(b"readable: 1"),
        "address": first,
        "micro": (rest.skip(1).numbers(16) - first + 1).view(np.int64),
    }


def _sequence_and_pc(lines: Spans) -> dict[str, np.ndarray]:
    return {"sequence": lines.after(b"sn:").numbers(), "pc": lines.after(b"PC:").numbers(16)}


def _branch(lines: Spans) -> dict[str, np.ndarray]:
    """`Commit branch: sn:7, PC:0xPC TYPE, pred:0, taken:1, target:0xTARGET`"""
    traits = np.array(list(_BRANCH_TYPES.values()))[lines.after(b"PC:").after(b" ").which(*_BRANCH_TYPES)]
    traits |= TAKEN * (lines.after(b"taken:").numbers() != 0)
    return _sequence_and_pc(lines) | {"traits": traits, "address": lines.after(b"target:").numbers(16)}


def _stage(lines: Spans) -> dict[str, np.ndarray]:
    return {"tick": lines.after(b":").after(b":").numbers()}


@allocation_free_kernel
def _pick_lines(
    data: np.ndarray,
    letters: np.ndarray,
    edges: np.ndarray,
    first_with: np.ndarray,
    text: np.ndarray,
    found: np.ndarray,
) -> tuple[int, int]:
    """Pick the lines `TICK: [FLAG: ]OBJECT: [tags] MESSAGE` whose message starts with one of the packed prefixes.

    Ruby's are `TICK NUMBER CONTROLLER MESSAGE`, and BOOM's `SEQUENCE; MESSAGE`. Others are matched from their start.
    The prefixes are sorted, and `first_with` gives the first that starts with each byte. In a prefix, `#` stands for
    any digit, `*` for all up to the next letter's first occurrence, and `$` for all up to a suffix.
    Picked lines are copied to `text`. Each row of `found` gets the prefix, the tick, the bounds in `text` of the
    object, and those of the tags and message. Gives the number of lines picked, and the last tick seen.
    """
    count = used = position = 0
    latest = -1
    while position < len(data):
        end = next_byte(data, position, len(data), _NEWLINE)
        start, position = _after_blanks(data, position, end), end + 1
        at = start
        while _ZERO <= data[uint64(at)] <= _NINE:
            at += 1
        name = name_end = message = start
        if at > start and data[uint64(at)] == _COLON and at + 2 < end and at - start < 19:
            latest, name = start, at + 2
            name_end = next_byte(data, name, end, _COLON)
            is_capital = data[uint64(name)] < _LOWER_A and name_end + 2 < end
            if is_capital and next_byte(data, name, name_end, ord(".")) == name_end:  # a flag's name
                name = name_end + 2
                name_end = next_byte(data, name, end, _COLON)
            message = min(name_end + 2, end)
            if data[uint64(name_end - 1)] == _BLANK:  # up to 20.1, no colon follows the CPU of an Exec line
                name_end = next_byte(data, name, end, _BLANK)
                message = min(name_end + 1, end)
        elif at > start and data[uint64(at)] == _SEMICOLON:
            message = min(at + 2, end)
        elif at > start and data[uint64(at)] == _BLANK and at - start < 19:
            name = _after_blanks(data, at, end)
            name_end = next_byte(data, _after_blanks(data, next_byte(data, name, end, _BLANK), end), end, _BLANK)
            message = _after_blanks(data, name_end, end)
            if data[uint64(message)] >= _LOWER_A or data[uint64(message)] <= _NINE:
                continue
            latest = start
        elif at > start:
            continue
        at = message
        while data[uint64(at)] == _OPEN:
            at = min(next_byte(data, at, end, _CLOSE) + 2, end)
        while end > at and data[uint64(end - 1)] <= _BLANK:
            end -= 1
        prefix = first_with[data[uint64(at)]]
        while prefix < len(edges) - 1 and letters[uint64(edges[uint64(prefix)])] == data[uint64(at)]:
            if _fits(data, at, end, letters, edges[uint64(prefix)], edges[uint64(prefix + 1)]):
                copy_bytes(address_of(text, used), address_of(data, name), uint64(end - name))
                found[count, 0], found[count, 1] = prefix, _tick(data, start)
                found[count, 2], found[count, 3] = used, used + name_end - name
                found[count, 4], found[count, 5] = used + message - name, used + end - name
                used += end - name
                count += 1
                break
            prefix += 1
    return count, -1 if latest < 0 else _tick(data, latest)


@inlined_kernel
def _fits(data: np.ndarray, at: int, end: int, letters: np.ndarray, first: int, last: int) -> bool:
    while first < last and at < end:
        wanted, letter = letters[uint64(first)], data[uint64(at)]
        if wanted == ord("$"):
            at = max(at, end - (last - first - 1)) - 1
        elif wanted == ord("*"):
            at = next_byte(data, at, end, letters[uint64(first + 1)]) - 1
        elif wanted != letter and not (wanted == _HASH and _ZERO <= letter <= _NINE):
            break
        first, at = first + 1, at + 1
    return first == last


@inlined_kernel
def _after_blanks(data: np.ndarray, at: int, end: int) -> int:
    while at < end and data[uint64(at)] == _BLANK:
        at += 1
    return at


@inlined_kernel
def _tick(data: np.ndarray, at: int) -> int:
    tick = 0
    while _ZERO <= data[uint64(at)] <= _NINE:
        tick = tick * 10 + np.int64(data[uint64(at)] - _ZERO)
        at += 1
    return tick
