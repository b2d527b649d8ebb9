"""The byte loops behind `scanning`. `data` is a block of text; `starts` and `ends` bound pieces of it."""
# Within a kernel, Python's and numpy's integers are one and the same.
# mypy: disable-error-code="arg-type, assignment, call-arg, call-overload, return-value, var-annotated"

import numpy as np
from numba import uint64

from simulator_adapters.byte_access import address_of, copy_bytes, eight_bytes, next_byte
from simulator_adapters.lean import inner_kernel, lean_kernel
from streamminer.jit import kernel

_NEWLINE, _BLANK, _ZERO, _LOWER_A, _LOWER_X = b"\n 0ax"
_LOWER_CASE = 0x20
_PAGE_BYTES = 4096
_HASH_FACTOR = 0x9E3779B97F4A7C15


@inner_kernel
def _word(address: int, length: int) -> int:
    """The first eight of `length` bytes, which is at least 1, padded with zeros.

    Whole words spare a mispredicted loop for each piece. No load crosses into a page that the piece is not on.
    """
    if length >= 8:
        return eight_bytes(address)
    spare_bits = uint64(64 - 8 * length)
    if address & uint64(_PAGE_BYTES - 1) > uint64(_PAGE_BYTES - 8):
        return eight_bytes(address + uint64(length) - uint64(8)) >> spare_bits
    return eight_bytes(address) & ~uint64(0) >> spare_bits


@inner_kernel
def _equal(one: int, other: int, length: int) -> bool:
    for done in range(0, length, 8):
        if _word(one + uint64(done), length - done) != _word(other + uint64(done), length - done):
            return False
    return True


@kernel
def lines(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = 0
    for position in range(len(data)):
        count += data[position] == _NEWLINE
    starts, ends = np.empty(count, np.int64), np.empty(count, np.int64)
    position = 0
    for line in range(count):
        start, end = position, next_byte(data, position, len(data), _NEWLINE)
        position = end + 1
        while start < end and data[uint64(start)] <= _BLANK:
            start += 1
        while start < end and data[uint64(end - 1)] <= _BLANK:
            end -= 1
        starts[line], ends[line] = start, end
    return starts, ends


@kernel
def which(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, letters: np.ndarray, edges: np.ndarray) -> np.ndarray:
    found = np.empty(len(starts), np.int64)
    for row in range(len(starts)):
        found[row] = -1
        for prefix in range(len(edges) - 1):
            length = edges[prefix + 1] - edges[prefix]
            if length <= ends[row] - starts[row] and _equal(
                address_of(data, starts[row]), address_of(letters, edges[prefix]), length
            ):
                found[row] = prefix
                break
    return found


@kernel
def find(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, needle: np.ndarray) -> np.ndarray:
    anchor = 0  # a letter to search for; blanks are too common
    while anchor < len(needle) - 1 and needle[anchor] == _BLANK:
        anchor += 1
    found = np.empty(len(starts), np.int64)
    for row in range(len(starts)):
        position, limit = starts[row], ends[row] - len(needle) + 1
        found[row] = ends[row]
        while position < limit:
            position = next_byte(data, position + anchor, limit + anchor, needle[anchor]) - anchor
            if position < limit and _equal(address_of(data, position), address_of(needle, 0), len(needle)):
                found[row] = position
                break
            position += 1
    return found


@kernel
def numbers(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, base: int) -> tuple[np.ndarray, np.ndarray]:
    values, stops = np.empty(len(starts), np.uint64), np.empty(len(starts), np.int64)
    for row in range(len(starts)):
        position, end = starts[row], ends[row]
        while position < end and data[uint64(position)] <= _BLANK:
            position += 1
        is_hexadecimal = base == 16
        if position + 2 < end and data[uint64(position + 1)] | _LOWER_CASE == _LOWER_X and data[position] == _ZERO:
            position += 2
            is_hexadecimal = True
        first, value, fits = position, uint64(0), True
        if is_hexadecimal:
            while position < end:
                digit = uint64(data[uint64(position)]) - uint64(_ZERO)
                if digit > uint64(9):
                    digit = uint64(data[uint64(position)] | _LOWER_CASE) - uint64(_LOWER_A)
                    if digit > uint64(5):
                        break
                    digit += uint64(10)
                fits &= value < uint64(1 << 60)
                value = value * uint64(16) + digit
                position += 1
        else:
            while position < end:
                digit = uint64(data[uint64(position)]) - uint64(_ZERO)
                if digit > uint64(9):
                    break
                value = value * uint64(10) + digit
                position += 1
            fits = position - first < 20
        if fits and position > first:
            values[row], stops[row] = value, position
        else:
            values[row], stops[row] = 0, starts[row]
    return values, stops


@kernel
def split(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, separator: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    most = 0
    for row in range(len(starts)):
        most += (ends[row] - starts[row] + 1) // 2
    word_starts, word_ends, owners = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.int64)
    count = 0
    for row in range(len(starts)):
        position, end = starts[row], ends[row]
        while position < end:
            first = position
            while position < end and data[uint64(position)] > _BLANK and data[uint64(position)] != separator:
                position += 1
            if position > first:
                word_starts[count], word_ends[count], owners[count] = first, position, row
                count += 1
            position += 1
    return word_starts[:count], word_ends[:count], owners[:count]


@lean_kernel
def join(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, offsets: np.ndarray, text: np.ndarray) -> None:
    for row in range(len(starts)):
        source = address_of(data, starts[row])
        copy_bytes(address_of(text, offsets[row]), source, uint64(ends[row] - starts[row]))


@lean_kernel
def intern(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    first_row: int,
    ids: np.ndarray,
    count: int,
    letters: np.ndarray,
    edges: np.ndarray,
    slots: np.ndarray,
) -> tuple[int, int]:
    """Look pieces up in an open-addressing table, adding new ones. Gives (rows done, words); stops when full."""
    mask = uint64(len(slots) - 1)
    for row in range(first_row, len(starts)):
        start, length = starts[row], ends[row] - starts[row]
        code = uint64(length)
        for done in range(0, length, 8):
            code = (code ^ _word(address_of(data, start + done), length - done)) * uint64(_HASH_FACTOR)
            code ^= code >> uint64(32)
        slot = (code * uint64(_HASH_FACTOR)) >> uint64(36) & mask
        word = slots[slot]
        while word >= 0:
            first = edges[uint64(word)]
            if edges[uint64(word + 1)] - first == length and _equal(
                address_of(data, start), address_of(letters, first), length
            ):
                break
            slot = (slot + uint64(1)) & mask
            word = slots[slot]
        if word < 0:
            if count + 1 == len(edges) or edges[count] + length > len(letters):
                return row, count
            for offset in range(length):
                letters[edges[count] + offset] = data[start + offset]
            edges[count + 1] = edges[count] + length
            word = slots[slot] = count
            count += 1
        ids[row] = word
    return len(starts), count
