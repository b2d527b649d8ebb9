"""Value change dumps, sampled at a clock's edge as a flip-flop would: with the values from just before it.

The user's signal map says what events the samples hold.
"""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from numba import uint64

from simulator_adapters.io.trace import Lines, Trace
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Batch, TypeTable
from streamminer.jit import kernel

MAX_SIGNAL_BITS = 64
_TERM = re.compile(r"([!~]?)\s*([^\s!~=]+)\s*(?:(==|!=)\s*(0x[0-9a-fA-F]{1,16}|0b[01]{1,64}|\d{1,19}))?")
_CLOCK = re.compile(r"(?:.*\.)?(?:i_)?(?:clk|clock)(?:_i)?", re.IGNORECASE)
_EXAMPLE = "`signals=clock=clk` `signals='load=mem_valid & mem_ready & mem_wstrb==0 @ mem_addr'`"

Declared = dict[str, tuple[bytes, int]]
"""The code and the width in bits of each signal of a waveform, by its full name."""
MAX_HEADER_BYTES = 1 << 28
_DECLARATION = re.compile(rb"\$(scope|upscope|var|comment)\s(.*?)\$end", re.DOTALL)
_BLANK, _HASH, _DOLLAR, _ZERO, _ONE = b" #$01"
_VALUE, _KNOWN = range(2)
_TIME, _IN_COMMENT, _AWAITS_CODE, _PENDING_VALUE, _PENDING_KNOWN, _SAMPLED = range(6)


@dataclass(frozen=True)
class _Term:
    signal: int
    value: int
    equal: bool


@dataclass(frozen=True)
class Condition:
    """An event type. It occurs in a cycle when all the terms of any one alternative hold."""

    name: str
    alternatives: list[list[_Term]]
    value_signal: int | None

    def holds(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Both arrays are cycles by signals. A term on a signal with an x or z bit is false."""

        def term_holds(term: _Term) -> np.ndarray:
            return known[:, term.signal] & ((values[:, term.signal] == term.value) == term.equal)

        return np.any([np.all([*map(term_holds, terms)], axis=0) for terms in self.alternatives], axis=0)


class SignalMap:
    """The entries of a map, bound to the signals of one waveform.

    Attributes:
        codes: the signals to sample; the clock is the first.
        active_level: the clock's value after its sampling edge.
    """

    def __init__(self, entries: Sequence[str], declared: Declared) -> None:
        self._declared = declared
        self.codes: list[bytes] = []
        pairs = [pair for entry in entries for pair in _pairs(entry)]
        special = {name.lower(): text for name, text in pairs if name.lower() in ("clock", "pc")}
        if len(special) == len(pairs):
            single = [name for name, (_, bits) in declared.items() if bits == 1]
            raise StreamMinerError(
                f"a waveform needs a signal map, such as {_EXAMPLE}; "
                f"its {len(single)} one-bit signals include {', '.join(single[:8])}"
            )
        clock = special.get("clock") or self._usual_clock()
        self.active_level = int(not clock.startswith(("!", "~")))
        self._index(clock.lstrip("!~ "))
        self.pc_signal = self._index(special["pc"]) if "pc" in special else None
        self.conditions = [self._condition(name, text) for name, text in pairs if name.lower() not in special]

    def _usual_clock(self) -> str:
        clocks = {code: name for name, (code, bits) in self._declared.items() if bits == 1 and _CLOCK.fullmatch(name)}
        if len(clocks) != 1:
            raise StreamMinerError("which signal is the clock? Give `signals=clock=SIGNAL`")
        return clocks.popitem()[1]

    def _condition(self, name: str, text: str) -> Condition:
        test, _, value = text.partition("@")
        alternatives = [[*map(self._term, re.split(r"&&?", part))] for part in re.split(r"\|\|?", test)]
        return Condition(name, alternatives, self._index(value.strip()) if value else None)

    def _term(self, text: str) -> _Term:
        match = _TERM.fullmatch(text.strip())
        if not match or (match[1] and match[3]):
            raise UsageError(f"`signals`: {text.strip()!r} is not SIGNAL, !SIGNAL, SIGNAL==NUMBER or SIGNAL!=NUMBER")
        negated, name, comparison, number = match.groups()
        value = 0 if number is None else int(number) if number.isdecimal() else int(number, 0)
        return _Term(self._index(name), value, comparison == "==" or bool(negated))

    def _index(self, name: str) -> int:
        """Where a signal is among `codes`. The end of its full name is enough, if only one signal ends so."""
        names = [name] if name in self._declared else [full for full in self._declared if full.endswith("." + name)]
        if not names:
            near = difflib.get_close_matches(name, {full.rpartition(".")[2] for full in self._declared})
            raise StreamMinerError(f"no signal is named {name!r}" + (f": try {', '.join(near)}" if near else ""))
        if len({self._declared[full][0] for full in names}) > 1:
            raise StreamMinerError(f"several signals are named {name!r}: write one of {', '.join(names[:6])}")
        code, bits = self._declared[names[0]]
        if bits > MAX_SIGNAL_BITS or len(code) > 8:
            raise StreamMinerError(f"{names[0]} has over {MAX_SIGNAL_BITS} bits or too long a code: pick another")
        if code not in self.codes:
            self.codes.append(code)
        return self.codes.index(code)


def _pairs(entry: str) -> list[tuple[str, str]]:
    lines = [entry] if "=" in entry else Path(entry).read_text("utf-8-sig", "replace").splitlines()
    pairs = []
    for line in lines:
        if line.strip() and not line.lstrip().startswith("#"):
            name, _, text = (part.strip() for part in line.partition("="))
            if not name or not text:
                raise UsageError(f"`signals`: {line.strip()[:80]!r} is not NAME=SIGNAL, as in {_EXAMPLE}")
            pairs.append((name, text))
    return pairs


def read(trace: Trace) -> Iterator[Batch]:
    blocks = trace.lines(complete=rb"#\d+|\$end|[01xzXZ]\S+|[bB]\w+ \S+")
    header: list[bytes] = []
    for block in blocks:
        end = block.data.find(b"$enddefinitions")
        header.append(block.data if end < 0 else block.data[:end])
        if end >= 0:
            break
        if sum(map(len, header)) > MAX_HEADER_BYTES:
            raise trace.error(f"declarations longer than {MAX_HEADER_BYTES >> 20} MB: dump fewer signals")
        yield Batch.empty()
    else:
        raise trace.error("it ends before $enddefinitions: the waveform holds no values")
    with trace.naming_errors():
        signals = SignalMap(trace.options.signals, _declared(b"".join(header)))
    del header
    yield from _events(trace, signals, chain([Lines(block.data[end:], block.line_at(end), block.unfinished)], blocks))


def _declared(header: bytes) -> Declared:
    declared, scopes = {}, []
    for match in _DECLARATION.finditer(header, 0, header.rfind(b"$end") + 4):
        words = match[2].split()
        if match[1] == b"scope":
            scopes.append(words[-1] if words else b"")
        elif match[1] == b"upscope":
            scopes = scopes[:-1]
        elif match[1] == b"var" and len(words) >= 4 and words[1].isdigit() and len(words[1]) < 10:
            name = re.sub(rb"\[-?\d+:-?\d+\]$", b"", b"".join(words[3:]))
            declared[b".".join([*scopes[:64], name]).decode(errors="backslashreplace")] = words[2], int(words[1])
    return declared


def _events(trace: Trace, signals: SignalMap, blocks: Iterator[Lines]) -> Iterator[Batch]:
    table = TypeTable()
    ids = table.ids(condition.name for condition in signals.conditions)
    codes = np.array([int.from_bytes(code) for code in signals.codes], np.uint64)
    current, before = np.zeros((2, 2, len(codes)), np.uint64)
    state = np.zeros(6, np.uint64)
    samples = np.empty((max(1024, (1 << 19) // len(codes)), 2, len(codes)), np.uint64)
    cycle = 0
    for block in blocks:
        data, position = np.frombuffer(block.data, np.uint8), 0
        while True:
            count, position, is_bad = _sample(
                data, position, codes, signals.active_level, current, before, state, samples
            )
            known = samples[:count, _KNOWN] != 0
            values = samples[:count, _VALUE] * known
            cycles, kinds = np.nonzero(np.stack([each.holds(values, known) for each in signals.conditions], axis=1))
            pcs = None if signals.pc_signal is None else values[cycles, signals.pc_signal]
            sources = np.array([-1 if each.value_signal is None else each.value_signal for each in signals.conditions])
            carried = values[cycles, sources[kinds]] * (sources[kinds] >= 0) if sources.max() >= 0 else None
            yield Batch(cycle + cycles, ids[kinds], table.names, pcs, carried)
            cycle += count
            if is_bad and block.unfinished:
                trace.note_cut(f"line {block.first_line}")
            elif is_bad:
                cause = "time goes back" if data[position] == _HASH else "not a value change"
                raise trace.error(f"{cause}: mend or remove the line", block.line_at(position))
            if is_bad or position == len(data):
                break
    if not cycle:
        raise trace.error("the clock has no edge: give another with `signals=clock=SIGNAL`")


@kernel
def _sample(
    data: np.ndarray,
    position: int,
    codes: np.ndarray,
    active_level: int,
    current: np.ndarray,
    before: np.ndarray,
    state: np.ndarray,
    samples: np.ndarray,
) -> tuple[int, int, bool]:
    """Apply value changes until the text ends or `samples` is full. Gives (samples, position, stopped at a fault).

    `current` and `before` hold each signal's value and whether it is known, now and before the present time.
    """
    count = 0
    while position < len(data) and count < len(samples):
        first = data[uint64(position)]
        if first <= _BLANK:
            position += 1
            continue
        start, word = position, uint64(0)  # `word` is the last eight bytes, which is a whole code
        while data[uint64(position)] > _BLANK:
            word = word << uint64(8) | data[uint64(position)]
            position += 1
        length, letter = position - start, first | 0x20
        if state[_IN_COMMENT]:
            state[_IN_COMMENT] = word != uint64(0x24656E64)  # $end
            continue
        if state[_AWAITS_CODE]:
            state[_AWAITS_CODE] = 0
            value, known = state[_PENDING_VALUE], state[_PENDING_KNOWN]
        elif first == _HASH:
            time = uint64(0)
            for at in range(start + 1, position):
                time = time * uint64(10) + uint64(data[at] - _ZERO)
            if time < state[_TIME]:
                return count, start, True
            if time > state[_TIME]:
                state[_TIME], state[_SAMPLED] = time, 0
                for signal in range(len(codes)):
                    before[_VALUE, signal], before[_KNOWN, signal] = current[_VALUE, signal], current[_KNOWN, signal]
            continue
        elif first == _DOLLAR:
            state[_IN_COMMENT] = word == uint64(0x24636F6D6D656E74)  # $comment
            continue
        elif letter == ord("b") or letter == ord("r") or letter == ord("s"):
            value, digits = uint64(0), uint64(0)
            for at in range(start + 1, position):
                value = value << uint64(1) | uint64(data[uint64(at)] & 1)
                digits |= uint64(data[uint64(at)] ^ _ZERO)
            state[_AWAITS_CODE], state[_PENDING_VALUE] = 1, value
            state[_PENDING_KNOWN] = letter == ord("b") and digits <= uint64(1)
            continue
        elif length > 1 and (_ZERO <= first <= _ONE or first == ord("-") or letter >= ord("h")):
            length -= 1
            word &= ~uint64(0) >> uint64(64 - 8 * min(length, 8))
            value, known = uint64(first == _ONE), uint64(_ZERO <= first <= _ONE)
        else:
            return count, start, True
        for signal in range(len(codes) if length <= 8 else 0):
            if codes[signal] == word:
                current[_VALUE, signal], current[_KNOWN, signal] = value, known
        was_idle = before[_KNOWN, 0] and before[_VALUE, 0] != active_level and not state[_SAMPLED]
        if word == codes[0] and was_idle and current[_KNOWN, 0] and current[_VALUE, 0] == active_level:
            for signal in range(len(codes)):
                samples[count, _VALUE, signal] = before[_VALUE, signal]
                samples[count, _KNOWN, signal] = before[_KNOWN, signal]
            state[_SAMPLED] = 1
            count += 1
    return count, position, False
