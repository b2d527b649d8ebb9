"""Parses text a column at a time: each step works on the same piece of every line of a block."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from simulator_adapters import scanning_kernels as kernels

WHITESPACE = 0
"""As a separator: any run of blanks and tabs."""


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
        return Spans(data, *kernels.lines(data))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: np.ndarray | slice) -> Spans:
        return Spans(self.data, self.starts[rows], self.ends[rows])

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    def text(self, row: int) -> str:
        return self.data[self.starts[row] : self.ends[row]].tobytes().decode(errors="backslashreplace")

    def texts(self) -> list[str]:
        """The `text` of every piece."""
        *texts, _ = self._joined()[0].tobytes().decode(errors="backslashreplace").split("\n")
        return texts if len(texts) == len(self) else list(map(self.text, range(len(self))))

    def _joined(self) -> tuple[np.ndarray, np.ndarray]:
        """The pieces with a newline after each, and where each starts."""
        offsets = np.append(0, np.cumsum(self.lengths + 1))
        text = np.full(offsets[-1], ord("\n"), np.uint8)
        kernels.join(self.data, self.starts, self.ends, offsets, text)
        return text, offsets

    def letters(self, offset: int = 0) -> np.ndarray:
        """The byte at `offset`, or 0 where the piece is shorter."""
        return self.data.take(self.starts + offset, mode="clip") * (self.lengths > offset)

    def skip(self, count: int | np.ndarray) -> Spans:
        return Spans(self.data, np.minimum(self.starts + count, self.ends), self.ends)

    def which(self, *prefixes: bytes) -> np.ndarray:
        """The index of the first prefix that the piece starts with, or -1."""
        return kernels.which(self.data, self.starts, self.ends, *packed(prefixes))

    def find(self, needle: bytes) -> np.ndarray:
        """Where in `data` the piece first holds `needle`, or the piece's end."""
        return kernels.find(self.data, self.starts, self.ends, np.frombuffer(needle, np.uint8))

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
        values, stops = kernels.numbers(self.data, self.starts, self.ends, base)
        return values, Spans(self.data, stops, self.ends)

    def numbers(self, base: int = 10) -> np.ndarray:
        """`leading_number` without the rest."""
        return self.leading_number(base)[0]

    def integers(self) -> np.ndarray:
        """`numbers` as int64, for times and counts."""
        return self.numbers().view(np.int64)

    def search(self, patterns: Sequence[re.Pattern[bytes]]) -> list[np.ndarray]:
        """For each pattern, the pieces it matches in. Meant for rare matches; `^` and `$` need `re.MULTILINE`."""
        text, offsets = self._joined()
        found = ([match.start() for match in pattern.finditer(text.data)] for pattern in patterns)
        rows = (np.unique(np.searchsorted(offsets, starts, side="right") - 1) for starts in found)
        return [each[each < len(self)] for each in rows]

    def split(self, separator: int = WHITESPACE) -> tuple[Spans, np.ndarray]:
        """Every word that is not empty, and the piece that each comes from."""
        starts, ends, owners = kernels.split(self.data, self.starts, self.ends, separator)
        return Spans(self.data, starts, ends), owners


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
            done, count = kernels.intern(spans.data, spans.starts, spans.ends, done, ids, count, *tables)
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
        kernels.intern(letters, edges[:count], edges[1 : count + 1], 0, np.empty(count, np.int32), 0, *tables)
