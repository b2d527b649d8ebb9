"""Parses text a column at a time: each step works on the same piece of every line of a block."""
# Within a kernel, Python's and numpy's integers are one and the same.
# mypy: disable-error-code="arg-type, assignment, call-arg, call-overload, return-value, var-annotated"

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import uint64

from simulator_adapters.io.kernel_tools import address_of, copy_bytes, eight_bytes, next_byte
from simulator_adapters.io.trace import Lines
from streamminer.jit import allocation_free_kernel, inlined_kernel, kernel

WHITESPACE = 0
"""As a separator: any run of blanks and tabs."""
_NEWLINE, _BLANK, _ZERO, _LOWER_A, _LOWER_X = b"\n 0ax"
_LOWER_CASE = 0x20
_PAGE_BYTES = 4096
_HASH_FACTOR = 0x9E3779B97F4A7C15


@dataclass(slots=True)
class Spans:
    """Pieces `data[starts[i]:ends[i]]` of one block of text. Methods give one result for each piece."""

    data: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @staticmethod
    def lines(block: bytes) -> Spans:
        """Every line of a block that ends in a newline, without the blanks around it."""
        data = np.frombuffer(block, np.uint8)
        return Spans(data, *_lines(data))

    @staticmethod
    def content(block: Lines) -> tuple[Spans, np.ndarray]:
        """The lines that are neither blank nor `#` comments, and their numbers."""
        lines = Spans.lines(block.data)
        rows = np.flatnonzero((lines.lengths > 0) & (lines.letters() != ord("#")))
        return lines[rows], block.first_line + rows

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: np.ndarray | slice) -> Spans:
        return Spans(self.data, self.starts[rows], self.ends[rows])

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    def text(self, row: int) -> str:
        return self.data[self.starts[row] : self.ends[row]].tobytes().decode(errors="backslashreplace")

    def letters(self, offset: int = 0) -> np.ndarray:
        """The byte at `offset`, or 0 where the piece is shorter."""
        return self.data.take(self.starts + offset, mode="clip") * (self.lengths > offset)

    def skip(self, count: int | np.ndarray) -> Spans:
        return Spans(self.data, np.minimum(self.starts + count, self.ends), self.ends)

    def stripped(self) -> Spans:
        """Without the blanks at its start."""
        return Spans(self.data, _after_blanks(self.data, self.starts, self.ends), self.ends)

    def which(self, *prefixes: bytes) -> np.ndarray:
        """The index of the first prefix that the piece starts with, or -1."""
        return _which(self.data, self.starts, self.ends, *packed(prefixes))

    def find(self, needle: bytes) -> np.ndarray:
        """Where in `data` the piece first holds `needle`, or the piece's end."""
        return _find(self.data, self.starts, self.ends, np.frombuffer(needle, np.uint8))

    def contains(self, needle: bytes) -> np.ndarray:
        return self.find(needle) < self.ends

    def after(self, needle: bytes) -> Spans:
        """What follows the first `needle`; nothing where there is none."""
        return Spans(self.data, self.find(needle), self.ends).skip(len(needle))

    def before(self, needle: bytes) -> Spans:
        """What precedes the first `needle`; everything where there is none."""
        return Spans(self.data, self.starts, self.find(needle))

    def leading_number(self, base: int = 10) -> tuple[np.ndarray, Spans]:
        """The uint64 that starts the piece, after any blanks, and the rest. `0x` always means base 16.

        Where there is no number, or it is too large, the value is 0 and the rest is the whole piece.
        """
        values, stops = _numbers(self.data, self.starts, self.ends, base)
        return values, Spans(self.data, stops, self.ends)

    def numbers(self, base: int = 10) -> np.ndarray:
        """`leading_number` without the rest."""
        return self.leading_number(base)[0]

    def integers(self) -> np.ndarray:
        """`numbers` as int64, for times and counts."""
        return self.numbers().view(np.int64)

    def search(self, patterns: Sequence[re.Pattern[bytes]]) -> list[np.ndarray]:
        """For each pattern, the pieces it matches in. Meant for rare matches; `^` and `$` need `re.MULTILINE`."""
        offsets = np.append(0, np.cumsum(self.lengths + 1))
        text = np.full(offsets[-1], ord("\n"), np.uint8)  # the pieces, with a newline after each
        _join(self.data, self.starts, self.ends, offsets, text)
        found = ([match.start() for match in pattern.finditer(text.data)] for pattern in patterns)
        rows = (np.unique(np.searchsorted(offsets, starts, side="right") - 1) for starts in found)
        return [each[each < len(self)] for each in rows]

    def split(self, separator: int = WHITESPACE) -> tuple[Spans, np.ndarray]:
        """Every word that is not empty, and the piece that each comes from."""
        starts, ends, owners = _split(self.data, self.starts, self.ends, separator)
        return Spans(self.data, starts, ends), owners


def count_before(mask: np.ndarray) -> int:
    """How many rows come before the first that is marked; all of them if none is."""
    return int(mask.argmax()) if mask.any() else len(mask)


@cache
def packed(words: tuple[bytes, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Words as one array of bytes, and the edges between them."""
    return np.frombuffer(b"".join(words), np.uint8), np.cumsum([0, *map(len, words)])


class Vocabulary:
    """Numbers distinct pieces of text in order of first appearance, so that Python looks at each only once."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self._letters = np.empty(1 << 12, np.uint8)
        self._edges = np.zeros(1 << 8, np.int64)
        self._slots = np.full(1 << 10, -1, np.int32)

    def ids(self, spans: Spans) -> np.ndarray:
        """The index into `words` of each piece."""
        ids = np.empty(len(spans), np.int32)
        done, count = 0, len(self.words)
        while True:
            tables = self._letters, self._edges, self._slots
            done, count = _intern(spans.data, spans.starts, spans.ends, done, ids, count, *tables)
            if done == len(spans):
                break
            self._grow(count, int(spans.ends[done] - spans.starts[done]))
        stored = Spans(self._letters, self._edges[:-1], self._edges[1:])
        self.words += map(stored.text, range(len(self.words), count))
        return ids

    def _grow(self, count: int, word_bytes: int) -> None:
        if (needed := self._edges[count] + word_bytes) > len(self._letters):
            self._letters = np.resize(self._letters, 2 * needed)
            return
        letters, edges = self._letters.copy(), self._edges
        letters.flags.writeable = False
        self._edges = np.zeros(4 * len(edges), np.int64)
        self._slots = np.full(4 * len(self._edges), -1, np.int32)
        tables = self._letters, self._edges, self._slots
        _intern(letters, edges[:count], edges[1 : count + 1], 0, np.empty(count, np.int32), 0, *tables)


class TextClassifier:
    """Applies a function of text to many pieces, calling it once for each distinct one."""

    _MOST_WORDS = 200_000

    def __init__(self, classify: Callable[[str], int]) -> None:
        self._classify = classify
        self._vocabulary, self._results = Vocabulary(), np.empty(0, np.int64)

    def __call__(self, spans: Spans) -> np.ndarray:
        if len(self._results) > self._MOST_WORDS:
            self._vocabulary, self._results = Vocabulary(), np.empty(0, np.int64)
        ids = self._vocabulary.ids(spans)
        if new := self._vocabulary.words[len(self._results) :]:
            self._results = np.append(self._results, [self._classify(word) for word in new])
        return self._results[ids]


@inlined_kernel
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


@inlined_kernel
def _equal(one: int, other: int, length: int) -> bool:
    for done in range(0, length, 8):
        if _word(one + uint64(done), length - done) != _word(other + uint64(done), length - done):
            return False
    return True


@kernel
def _lines(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
def _after_blanks(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    found = np.empty(len(starts), np.int64)
    for row in range(len(starts)):
        position = starts[row]
        while position < ends[row] and data[uint64(position)] <= _BLANK:
            position += 1
        found[row] = position
    return found


@kernel
def _which(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, letters: np.ndarray, edges: np.ndarray
) -> np.ndarray:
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
def _find(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, needle: np.ndarray) -> np.ndarray:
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
def _numbers(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, base: int) -> tuple[np.ndarray, np.ndarray]:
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
def _split(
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


@allocation_free_kernel
def _join(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, offsets: np.ndarray, text: np.ndarray) -> None:
    for row in range(len(starts)):
        source = address_of(data, starts[row])
        copy_bytes(address_of(text, offsets[row]), source, uint64(ends[row] - starts[row]))


@allocation_free_kernel
def _intern(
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
