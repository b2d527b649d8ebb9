"""The kernel that picks the few lines of a debug log that matter."""
# Within a kernel, Python's and numpy's integers are one and the same.
# mypy: disable-error-code="arg-type, assignment, call-arg, call-overload, return-value, var-annotated"

import numpy as np
from numba import uint64

from simulator_adapters.byte_access import address_of, copy_bytes, next_byte
from simulator_adapters.lean import inner_kernel, lean_kernel

_NEWLINE, _BLANK, _HASH, _COLON, _OPEN, _CLOSE, _ZERO, _NINE, _LOWER_A = b"\n #:[]09a"


@lean_kernel
def debug_lines(
    data: np.ndarray,
    letters: np.ndarray,
    edges: np.ndarray,
    first_with: np.ndarray,
    text: np.ndarray,
    found: np.ndarray,
) -> tuple[int, int]:
    """Pick the lines `TICK: [FLAG: ]OBJECT: [tags] MESSAGE` whose message starts with one of the packed prefixes.

    Lines without a tick are matched from their start. The prefixes are sorted, and `first_with` gives the first
    that starts with each byte; a `#` in one stands for any digit, and a `$` ends the prefix and starts a suffix.
    Picked lines are copied to `text`. Each row of `found` gets the prefix, the tick, the bounds in `text` of the
    object, and those of the tags and message. Gives the number of lines picked, and the last tick seen.
    """
    count = used = position = 0
    latest = -1
    while position < len(data):
        end = next_byte(data, position, len(data), _NEWLINE)
        start, position = position, end + 1
        while start < end and data[uint64(start)] == _BLANK:
            start += 1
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


@inner_kernel
def _fits(data: np.ndarray, at: int, end: int, letters: np.ndarray, first: int, last: int) -> bool:
    while first < last and at < end:
        wanted, letter = letters[uint64(first)], data[uint64(at)]
        if wanted == ord("$"):
            at = max(at, end - (last - first - 1)) - 1
        elif wanted != letter and not (wanted == _HASH and _ZERO <= letter <= _NINE):
            break
        first, at = first + 1, at + 1
    return first == last


@inner_kernel
def _tick(data: np.ndarray, at: int) -> int:
    tick = 0
    while _ZERO <= data[uint64(at)] <= _NINE:
        tick = tick * 10 + (data[uint64(at)] - _ZERO)
        at += 1
    return tick
