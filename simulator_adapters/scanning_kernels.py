"""The byte loops behind `scanning`. `data` is a block of text; `starts` and `ends` bound pieces of it.

Indexes are cast to unsigned, which spares numba a test for negative ones at every byte. The loops of tables
and of gem5's log are here too, because kernels that call each other must share a file.
"""
# Within a kernel, Python's and numpy's integers are one and the same.
# mypy: disable-error-code="arg-type, assignment, call-arg, call-overload, return-value, var-annotated"

from typing import Any

import numpy as np
from numba import types, uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from streamminer.jit import kernel, kernel_with

_NEWLINE, _BLANK, _QUOTE, _HASH, _COLON, _OPEN, _CLOSE, _ZERO, _NINE, _LOWER_A, _LOWER_X = b'\n "#:[]09ax'
_TAB, _RETURN = b"\t\r"
_LOWER_CASE = 0x20
_PAGE_BYTES = 4096
_HASH_FACTOR = 0x9E3779B97F4A7C15
_memchr = types.ExternalFunction("memchr", types.uintp(types.uintp, types.intc, types.uintp))
_memcpy = types.ExternalFunction("memcpy", types.uintp(types.uintp, types.uintp, types.uintp))
_inlined = kernel_with(inline="always")


@_inlined
def _at(data: np.ndarray, position: int) -> int:
    return data.ctypes.data + uint64(position)


@_inlined
def _next(data: np.ndarray, start: int, end: int, letter: int) -> int:
    """Where `letter` next occurs, or `end`. The C library looks at many bytes at once."""
    found = _memchr(_at(data, start), letter, uint64(end - start))
    return np.int64(found - data.ctypes.data) if found else end


@intrinsic
def _eight_bytes(context: Any, address: Any) -> Any:
    """The unaligned, little-endian uint64 at an address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], context.get_value_type(types.CPointer(types.uint64)))
        return builder.load(pointer, align=1, typ=context.get_value_type(types.uint64))

    return types.uint64(types.uintp), generate


@kernel
def _word(address: int, length: int) -> int:
    """The first eight of `length` bytes, which is at least 1, padded with zeros.

    Whole words spare a mispredicted loop for each piece. No load crosses into a page that the piece is not on.
    """
    if length >= 8:
        return _eight_bytes(address)
    spare_bits = uint64(64 - 8 * length)
    if address & uint64(_PAGE_BYTES - 1) > uint64(_PAGE_BYTES - 8):
        return _eight_bytes(address + uint64(length) - uint64(8)) >> spare_bits
    return _eight_bytes(address) & ~uint64(0) >> spare_bits


@kernel
def _equal(one: int, other: int, length: int) -> bool:
    for done in range(0, length, 8):
        if _word(one + uint64(done), length - done) != _word(other + uint64(done), length - done):
            return False
    return True


@_inlined
def _past_plain_text(data: np.ndarray, position: int, separator: int) -> int:
    """Skips, eight bytes at a time, to the next separator, blank or control byte, or to near the end."""
    ones = uint64(0x0101010101010101)
    while position + 8 <= len(data):
        word = _eight_bytes(_at(data, position))
        other = word ^ ones * uint64(separator)
        stops = ((word - ones * uint64(_BLANK + 1)) & ~word | (other - ones) & ~other) & ones * uint64(0x80)
        if stops:
            return position + np.int64(trailing_zeros(stops) >> uint64(3))
        position += 8
    return position


@kernel
def lines(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = 0
    for position in range(len(data)):
        count += data[position] == _NEWLINE
    starts, ends = np.empty(count, np.int64), np.empty(count, np.int64)
    position = 0
    for line in range(count):
        start, end = position, _next(data, position, len(data), _NEWLINE)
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
                _at(data, starts[row]), _at(letters, edges[prefix]), length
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
            position = _next(data, position + anchor, limit + anchor, needle[anchor]) - anchor
            if position < limit and _equal(_at(data, position), _at(needle, 0), len(needle)):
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


@kernel
def join(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, offsets: np.ndarray, text: np.ndarray) -> None:
    for row in range(len(starts)):
        source = _at(data, starts[row])
        _memcpy(_at(text, offsets[row]), source, uint64(ends[row] - starts[row]))


@kernel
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
            code = (code ^ _word(_at(data, start + done), length - done)) * uint64(_HASH_FACTOR)
            code ^= code >> uint64(32)
        slot = (code * uint64(_HASH_FACTOR)) >> uint64(36) & mask
        word = slots[slot]
        while word >= 0:
            first = edges[uint64(word)]
            if edges[uint64(word + 1)] - first == length and _equal(_at(data, start), _at(letters, first), length):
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


@_inlined
def _is_padding(letter: int) -> bool:
    return letter <= _BLANK and (letter == _BLANK or letter == _TAB or letter == _RETURN)  # noqa: SIM109


@_inlined
def _starts_comment(data: np.ndarray, position: int, field: int, separator: int, time_is_first: bool) -> bool:
    """Whether a `#` can be neither the start of a type's name nor a spreadsheet's error, such as `#N/A`."""
    stands_alone = data[position + 1] == _BLANK or data[position + 1] == _NEWLINE
    if not separator:
        return stands_alone or (field == 0 and time_is_first)
    end = _next(data, position, len(data), _NEWLINE)
    return field == 0 and (stands_alone or (time_is_first and _next(data, position, end, separator) == end))


@kernel
def table_fields(
    data: np.ndarray, separator: int, places: np.ndarray, starts: np.ndarray, ends: np.ndarray, rows: np.ndarray
) -> tuple[int, int]:
    """Split delimited text that ends in a newline; a `separator` of 0 is any run of blanks.

    Field `f` of row `r` goes to `starts[places[f], r]` and `ends[places[f], r]`, without its quotes and
    padding; place 0 is the time's, and fields past `places` go where its last does.
    `rows[:, r]` gets the row's offset and its number of
    fields up to the last that is not empty. Blank rows and `#` comments are skipped.
    Gives the number of rows and of bytes used, which stops short at a quote that is still open.
    """
    count = position = 0
    last_place = len(places) - 1
    while position < len(data):
        row_start, field, filled = position, 0, 0
        while True:
            letter = data[uint64(position)]
            while _is_padding(letter) and letter != separator:
                position += 1
                letter = data[uint64(position)]
            if letter == _HASH and _starts_comment(data, position, field, separator, places[0] == 0):
                position = _next(data, position, len(data), _NEWLINE)
                break
            start = position
            closing = -1
            if letter == _QUOTE:
                closing = _next(data, position + 1, len(data), _QUOTE)
                while closing < len(data) and data[closing + 1] == _QUOTE:
                    closing = _next(data, closing + 2, len(data), _QUOTE)
                if closing == len(data):
                    return count, row_start
                position = closing
            position = _past_plain_text(data, position, separator)
            letter = data[uint64(position)]
            if separator:
                while letter != separator and letter != _NEWLINE:
                    position += 1
                    letter = data[uint64(position)]
            else:
                while letter > _BLANK or not (letter == _NEWLINE or _is_padding(letter)):
                    position += 1
                    letter = data[uint64(position)]
            end = position
            while end > start and _is_padding(data[uint64(end - 1)]):
                end -= 1
            if closing == end - 1 and closing >= 0:
                start, end = start + 1, end - 1
            place = uint64(places[uint64(min(field, last_place))])
            starts[place, uint64(count)], ends[place, uint64(count)] = start, end
            field += 1
            if end > start:
                filled = field
            if letter == _NEWLINE:
                break
            position += 1
        position += 1
        if filled:
            for missing in range(field, last_place):
                starts[places[missing], count] = ends[places[missing], count] = position - 1
            rows[0, uint64(count)], rows[1, uint64(count)] = row_start, filled
            count += 1
    return count, position


@kernel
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
        end = _next(data, position, len(data), _NEWLINE)
        start, position = position, end + 1
        while start < end and data[uint64(start)] == _BLANK:
            start += 1
        at = start
        while _ZERO <= data[uint64(at)] <= _NINE:
            at += 1
        name = name_end = message = start
        if at > start and data[uint64(at)] == _COLON and at + 2 < end and at - start < 19:
            latest, name = start, at + 2
            name_end = _next(data, name, end, _COLON)
            is_capital = data[uint64(name)] < _LOWER_A and name_end + 2 < end
            if is_capital and _next(data, name, name_end, ord(".")) == name_end:  # a flag's name
                name = name_end + 2
                name_end = _next(data, name, end, _COLON)
            message = min(name_end + 2, end)
            if data[uint64(name_end - 1)] == _BLANK:  # up to 20.1, no colon follows the CPU of an Exec line
                name_end = _next(data, name, end, _BLANK)
                message = min(name_end + 1, end)
        at = message
        while data[uint64(at)] == _OPEN:
            at = min(_next(data, at, end, _CLOSE) + 2, end)
        while end > at and data[uint64(end - 1)] <= _BLANK:
            end -= 1
        prefix = first_with[data[uint64(at)]]
        while prefix < len(edges) - 1 and letters[uint64(edges[uint64(prefix)])] == data[uint64(at)]:
            if _fits(data, at, end, letters, edges[uint64(prefix)], edges[uint64(prefix + 1)]):
                _memcpy(_at(text, used), _at(data, name), uint64(end - name))
                found[count, 0], found[count, 1] = prefix, _tick(data, start)
                found[count, 2], found[count, 3] = used, used + name_end - name
                found[count, 4], found[count, 5] = used + message - name, used + end - name
                used += end - name
                count += 1
                break
            prefix += 1
    return count, -1 if latest < 0 else _tick(data, latest)


@_inlined
def _fits(data: np.ndarray, at: int, end: int, letters: np.ndarray, first: int, last: int) -> bool:
    while first < last and at < end:
        wanted, letter = letters[uint64(first)], data[uint64(at)]
        if wanted == ord("$"):
            at = max(at, end - (last - first - 1)) - 1
        elif wanted != letter and not (wanted == _HASH and _ZERO <= letter <= _NINE):
            break
        first, at = first + 1, at + 1
    return first == last


@_inlined
def _tick(data: np.ndarray, at: int) -> int:
    tick = 0
    while _ZERO <= data[uint64(at)] <= _NINE:
        tick = tick * 10 + (data[uint64(at)] - _ZERO)
        at += 1
    return tick
