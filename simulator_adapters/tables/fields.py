"""The kernel that finds the fields of a text table."""
# Within a kernel, Python's and numpy's integers are one and the same.
# mypy: disable-error-code="arg-type, assignment, call-arg, call-overload, return-value, var-annotated"

import numpy as np
from numba import uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from simulator_adapters.io.kernel_tools import (
    address_of,
    allocation_free_kernel,
    eight_bytes,
    inlined_kernel,
    next_byte,
)

_NEWLINE, _RETURN, _TAB, _BLANK, _QUOTE, _HASH = b'\n\r\t "#'


@inlined_kernel
def _past_plain_text(data: np.ndarray, position: int, separator: int) -> int:
    """Skips, eight bytes at a time, to the next separator, blank or control byte, or to near the end."""
    ones = uint64(0x0101010101010101)
    while position + 8 <= len(data):
        word = eight_bytes(address_of(data, position))
        other = word ^ ones * uint64(separator)
        stops = ((word - ones * uint64(_BLANK + 1)) & ~word | (other - ones) & ~other) & ones * uint64(0x80)
        if stops:
            return position + np.int64(trailing_zeros(stops) >> uint64(3))
        position += 8
    return position


@inlined_kernel
def _is_padding(letter: int) -> bool:
    return letter <= _BLANK and (letter == _BLANK or letter == _TAB or letter == _RETURN)  # noqa: SIM109


@inlined_kernel
def _starts_comment(data: np.ndarray, position: int, field: int, separator: int, time_is_first: bool) -> bool:
    """Whether a `#` can be neither the start of a type's name nor a spreadsheet's error, such as `#N/A`."""
    stands_alone = data[position + 1] == _BLANK or data[position + 1] == _NEWLINE
    if not separator:
        return stands_alone or (field == 0 and time_is_first)
    end = next_byte(data, position, len(data), _NEWLINE)
    return field == 0 and (stands_alone or (time_is_first and next_byte(data, position, end, separator) == end))


@allocation_free_kernel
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
                position = next_byte(data, position, len(data), _NEWLINE)
                break
            start = position
            closing = -1
            if letter == _QUOTE:
                closing = next_byte(data, position + 1, len(data), _QUOTE)
                while closing < len(data) and data[closing + 1] == _QUOTE:
                    closing = next_byte(data, closing + 2, len(data), _QUOTE)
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
