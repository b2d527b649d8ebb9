"""Value change dumps, sampled at a clock's edge as a flip-flop would: with the values from just before it."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numba import uint64

from simulator_adapters.signals import Declared, SignalMap
from simulator_adapters.trace import Lines, Trace
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Batch, TypeTable
from streamminer.jit import kernel

MAX_HEADER_BYTES = 1 << 28
_DECLARATION = re.compile(rb"\$(scope|upscope|var|comment)\s(.*?)\$end", re.DOTALL)
_BLANK, _HASH, _DOLLAR, _ZERO, _ONE = b" #$01"
_VALUE, _KNOWN = range(2)
_TIME, _IN_COMMENT, _AWAITS_CODE, _PENDING_VALUE, _PENDING_KNOWN, _SAMPLED = range(6)


def read(trace: Trace) -> Iterator[Batch]:
    blocks = trace.lines(whole=rb"#\d+|\$end|[01xzXZ]\S+|[bB]\w+ \S+")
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
    try:
        signals = SignalMap(trace.options.signals, _declared(b"".join(header)))
    except UsageError:
        raise
    except StreamMinerError as error:
        raise trace.error(str(error)) from None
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
        raise trace.error("the clock has no edge: give another with --signal clock=SIGNAL")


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
