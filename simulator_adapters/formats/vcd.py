"""Value change dumps, sampled at a clock's edge as a flip-flop would: with the values from just before it.

The user's signal map says what events the samples hold.
"""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numba import uint64

from simulator_adapters.formats.signal_maps import Signal, SignalMap
from simulator_adapters.io.kernel_tools import real_at
from simulator_adapters.io.trace import Lines, Trace
from streamminer.events import Batch, TypeTable
from streamminer.jit import allocation_free_kernel
from streamminer.tables.text import decoded

MAX_HEADER_BYTES = 1 << 28
_DECLARATION = re.compile(rb"\$(scope|upscope|var|comment)\s(.*?)\$end", re.DOTALL)
_BLANK, _HASH, _DOLLAR, _ZERO = b" #$0"
_COMMENT, _END, _DUMP_OFF = (int.from_bytes(word) for word in (b"$comment", b"$end", b"$dumpoff"))
_VALUE, _KNOWN = range(2)
_TIME, _FRACTION, _IN_COMMENT, _IN_DUMP, _AWAITS_CODE, _PENDING_VALUE, _PENDING_KNOWN, _SAMPLED = range(8)
# The edges so far and the time of the last; the clock's period if dumping is off; the times of its last three changes.
_CYCLES, _EDGE, _PERIOD, _GAPS, _CHANGES = range(8, 13)
_BITS = np.full(256, 2, np.uint8)
"""What a letter means: low, high or unknown. VHDL has weak levels too."""
_BITS[list(b"0lL")], _BITS[list(b"1hH")] = 0, 1


def read(trace: Trace) -> Iterator[Batch]:
    blocks = trace.lines(complete=rb"#\d+|\$end|[01xzXZHL]\S+|[bBr]\S+ \S+")
    header: list[bytes] = []
    for block in blocks:
        end = block.data.find(b"$enddefinitions")
        end = block.data.find(b"\n$dumpvars") if end < 0 else end  # Migen once left the former out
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


def _declared(header: bytes) -> dict[str, Signal]:
    declared, scopes = {}, []
    for match in _DECLARATION.finditer(header, 0, header.rfind(b"$end") + 4):
        words = match[2].split()
        if match[1] == b"scope":
            scopes.append(words[-1] if words else b"")
        elif match[1] == b"upscope":
            scopes = scopes[:-1]
        elif match[1] == b"var" and len(words) >= 4 and words[1].isdigit() and len(words[1]) < 10:
            name = re.sub(rb"\[-?\d+:-?\d+\]$", b"", b"".join(words[3:]))
            full = decoded(b".".join([*scopes[:64], name])).replace("\\", "")
            declared[full] = Signal(words[2], int(words[1]), decoded(words[0]))
    return declared


def _events(trace: Trace, signals: SignalMap, blocks: Iterator[Lines]) -> Iterator[Batch]:
    table = TypeTable()
    ids = table.ids(condition.name for condition in signals.conditions)
    codes = np.array([(int.from_bytes(own.code), own.kind == "event") for own in signals.sampled], np.uint64)
    reals = [index for index, own in enumerate(signals.sampled) if own.is_real]
    current, before = np.zeros((2, 2, len(codes)), np.uint64)
    current[_KNOWN] = before[_KNOWN] = codes[:, 1]
    state = np.zeros(_CHANGES + 3, np.uint64)
    samples = np.empty((max(1024, (1 << 19) // len(codes)), 2, len(codes)), np.uint64)
    edges = np.empty(len(samples), np.int64)
    for block in blocks:
        data, position = np.frombuffer(block.data, np.uint8), 0
        while True:
            count, position, is_bad = _sample(
                data,
                position,
                codes,
                signals.active_level,
                current,
                before,
                state,
                state.view(np.float64),
                samples,
                edges,
            )
            known = samples[:count, _KNOWN] != 0
            values = samples[:count, _VALUE] * known
            cycles, kinds = np.nonzero(np.stack([each.holds(values, known) for each in signals.conditions], axis=1))
            values[:, reals] = np.nan_to_num(values[:, reals].view(np.float64)).clip(0, 2**63).round()
            pcs = None if signals.pc_signal is None else values[cycles, signals.pc_signal]
            sources = np.array([-1 if each.value_signal is None else each.value_signal for each in signals.conditions])
            carried = values[cycles, sources[kinds]] * (sources[kinds] >= 0) if sources.max() >= 0 else None
            yield Batch(edges[cycles], ids[kinds], table.names, pcs, carried)
            if state[_GAPS]:
                trace.note("the cycles for which dumping was off are reckoned from the clock's last period")
            if is_bad and block.unfinished:
                trace.note_cut(f"line {block.first_line}")
            elif is_bad:
                cause = "time goes back" if data[position] == _HASH else "not a value change"
                raise trace.error(f"{cause}: mend or remove the line", block.line_at(position))
            if is_bad or position == len(data):
                break
    if not state[_CYCLES]:
        raise trace.error("the clock has no edge: give another with `signals=clock=SIGNAL`")


@allocation_free_kernel
def _sample(
    data: np.ndarray,
    position: int,
    codes: np.ndarray,
    active_level: int,
    current: np.ndarray,
    before: np.ndarray,
    state: np.ndarray,
    state_as_reals: np.ndarray,
    samples: np.ndarray,
    edges: np.ndarray,
) -> tuple[int, int, bool]:
    """Apply value changes until the text ends or `samples` is full. Gives (samples, position, stopped at a fault).

    `current` and `before` hold each signal's value and whether it is known, now and before the present time.
    A row of `codes` also says whether its signal is an event, which is high at the first edge after it fires.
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
            state[_IN_COMMENT] = word != uint64(_END)
            continue
        if state[_AWAITS_CODE]:
            state[_AWAITS_CODE] = 0
            value, known = state[_PENDING_VALUE], state[_PENDING_KNOWN]
        elif first == _HASH:
            time, at = uint64(0), start + 1
            while at < position and _ZERO <= data[at] <= ord("9"):
                time, at = time * uint64(10) + uint64(data[at] - _ZERO), at + 1
            fraction = real_at(data, at) if data[at] == ord(".") else 0.0  # Migen writes these
            if at < position and data[at] != ord("."):
                return count, at, True
            if time < state[_TIME] or (time == state[_TIME] and fraction < state_as_reals[_FRACTION]):
                return count, start, True
            if time > state[_TIME] or fraction > state_as_reals[_FRACTION]:
                state[_TIME], state_as_reals[_FRACTION], state[_SAMPLED] = time, fraction, 0
                for signal in range(len(codes)):
                    before[_VALUE, signal], before[_KNOWN, signal] = current[_VALUE, signal], current[_KNOWN, signal]
            continue
        elif first == _DOLLAR:
            state[_IN_COMMENT] = word == uint64(_COMMENT)
            state[_IN_DUMP] = length > len("$end") and not state[_IN_COMMENT]
            if word == uint64(_DUMP_OFF) and state[_CYCLES] and not state[_PERIOD]:
                state[_PERIOD] = max(state[_CHANGES] - state[_CHANGES + 2], uint64(1))
            continue
        elif letter == ord("b") or letter == ord("r") or letter == ord("s"):
            value, levels = uint64(0), uint64(0)
            for at in range(start + (3 if length > 3 and data[start + 2] == ord("b") else 1), position):  # PyMTL's b0b1
                value = value << uint64(1) | uint64(_BITS[data[uint64(at)]] & 1)
                levels |= uint64(_BITS[data[uint64(at)]])
            state[_AWAITS_CODE], state[_PENDING_VALUE] = 1, value
            state[_PENDING_KNOWN] = letter == ord("b") and levels <= uint64(1)
            if letter == ord("r") and length > 1:
                state_as_reals[_PENDING_VALUE] = real = real_at(data, start + 1)
                state[_PENDING_KNOWN] = real == real
            continue
        elif length > 1 and (_BITS[first] < 2 or first == ord("-") or letter >= ord("u")):
            length -= 1
            word &= ~uint64(0) >> uint64(64 - 8 * min(length, 8))
            value, known = uint64(_BITS[first] & 1), uint64(_BITS[first] < 2)
        else:
            return count, start, True
        if length > 8:
            continue
        if word == codes[0, 0] and known and value != current[_VALUE, 0]:
            state[_CHANGES + 2], state[_CHANGES + 1] = state[_CHANGES + 1], state[_CHANGES]
            state[_CHANGES] = state[_TIME]
        for signal in range(len(codes)):
            if codes[signal, 0] == word and not codes[signal, 1]:
                current[_VALUE, signal], current[_KNOWN, signal] = value, known
            elif codes[signal, 0] == word and not state[_IN_DUMP]:  # a dump of all values lists events too
                current[_VALUE, signal] += value
        was_idle = before[_KNOWN, 0] and before[_VALUE, 0] != active_level and not state[_SAMPLED]
        if word == codes[0, 0] and was_idle and current[_KNOWN, 0] and current[_VALUE, 0] == active_level:
            for signal in range(len(codes)):
                samples[count, _VALUE, signal] = before[_VALUE, signal]
                samples[count, _KNOWN, signal] = before[_KNOWN, signal]
                if codes[signal, 1]:
                    samples[count, _VALUE, signal] = before[_VALUE, signal] > 0
                    current[_VALUE, signal] -= before[_VALUE, signal]
            if state[_PERIOD]:
                missed = min((state[_TIME] - state[_EDGE]) // state[_PERIOD], uint64(1 << 48))
                state[_CYCLES] += max(missed, uint64(1)) - uint64(1)
                state[_PERIOD], state[_GAPS] = 0, 1
            edges[count], state[_EDGE], state[_SAMPLED] = state[_CYCLES], state[_TIME], 1
            state[_CYCLES] += uint64(1)
            count += 1
    return count, position, False
