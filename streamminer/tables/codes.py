"""Numbers the distinct cells of a column, in order of first appearance: a few types, or millions of sequences."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from streamminer.jit import allocation_free_kernel
from streamminer.tables.cells import as_array, as_column, is_polars, text_of

if TYPE_CHECKING:
    import polars

_FEW_CELLS, _SMALL_NUMBERS = 256, 1 << 16


class Numbering:
    """Numbers 64-bit keys in under 64 bytes each. Text is told apart by its hash, and is not kept."""

    def __init__(self) -> None:
        self.count = 0
        self._keys, self._slots = np.empty(0, np.uint64), np.zeros(1, np.uint32)

    def __call__(self, keys: np.ndarray) -> np.ndarray:
        keys, numbers = np.ascontiguousarray(keys).view(np.uint64), np.empty(len(keys), np.uint32)
        keys.flags.writeable, done = False, 0
        while True:
            done, self.count = _number(keys, done, numbers, self._keys, self.count, self._slots)
            if done == len(keys):
                return numbers
            known, self._keys = self._keys, np.empty(max(2 * self.count, 1 << 13), np.uint64)
            known.flags.writeable, self._slots = False, np.zeros(4 * len(self._keys), np.uint32)
            _number(known, 0, np.empty(self.count, np.uint32), self._keys, 0, self._slots)


@allocation_free_kernel
def _number(
    keys: np.ndarray, first: int, numbers: np.ndarray, known: np.ndarray, count: int, slots: np.ndarray
) -> tuple[int, int]:
    """Open addressing; a slot holds a number plus one. Gives (rows done, keys known), stopping once `known` is full."""
    mask = np.uint64(len(slots) - 1)
    for row in range(first, len(keys)):
        key = keys[row]
        slot = (key ^ key >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32) & mask
        while slots[slot] and known[slots[slot] - np.uint32(1)] != key:
            slot = slot + np.uint64(1) & mask
        if not slots[slot]:
            if count == len(known):
                return row, count
            known[count] = key
            count += 1
            slots[slot] = count
        numbers[row] = slots[slot] - np.uint32(1)
    return len(keys), count


def sequence_keys(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """A key for the name in each cell, and a mask of the cells that have none."""
    if not is_polars(column := as_column(column)):
        if column.dtype.kind != "f":
            return column.astype(np.int64), column != column
        is_whole = np.abs(column) < 2**63
        is_whole[is_whole] = column[is_whole] % 1 == 0  # pandas makes floats of whole numbers at the least excuse
        bits = column.astype(np.float64).view(np.int64)
        return np.where(is_whole, np.where(is_whole, column, 0).astype(np.int64), bits), column != column
    if column.dtype.is_integer():
        return column.fill_null(0).to_numpy().astype(np.int64), column.is_null().to_numpy()
    names = column.str.strip_chars()
    return names.hash().to_numpy(), (names == "").fill_null(True).to_numpy()


class TypeCodes:
    """Numbers the cells of a column that comes as polars series, or all at once in any other form.

    Attributes:
        texts: the cell behind each code.
    """

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._codes: dict[str, int] = {}
        self._hashes, self._codes_of_hashes = Numbering(), np.empty(0, np.uint32)

    def __call__(self, column: Any) -> np.ndarray:
        if is_polars(column):
            return self._of_series(column)
        if hasattr(column, "factorize"):
            codes, cells = column.factorize(use_na_sentinel=False)
        elif (values := as_array(column)).dtype.kind in "iu" and _are_small(values):
            present = np.bincount(codes := values.astype(np.int64, copy=False)) > 0
            codes, cells = codes if present.all() else (np.cumsum(present) - 1).take(codes), np.flatnonzero(present)
        elif values.dtype.kind in "biuf":
            cells, codes = np.unique(values, return_inverse=True)
        else:
            listed = values.tolist() if values.dtype.kind == "U" else list(map(text_of, values.tolist()))
            numbering = {text: code for code, text in enumerate(dict.fromkeys(listed))}
            codes, cells = np.fromiter(map(numbering.__getitem__, listed), np.int64, len(listed)), numbering
        self.texts = list(map(text_of, cells))
        return codes

    def _of_series(self, column: polars.Series) -> np.ndarray:
        if len(column) < _FEW_CELLS:
            return self._coded(column)
        numbers, known = self._hashes(column.hash().to_numpy()), len(self._codes_of_hashes)
        if self._hashes.count > known:
            firsts = _first_rows(numbers, known, self._hashes.count)
            self._codes_of_hashes = np.append(self._codes_of_hashes, self._coded(column.gather(firsts)))
        is_same = np.array_equal(self._codes_of_hashes, np.arange(self._hashes.count))
        return numbers if is_same else self._codes_of_hashes.take(numbers)

    def _coded(self, column: polars.Series) -> np.ndarray:
        codes = [self._codes.setdefault(text_of(cell), len(self._codes)) for cell in column.to_list()]
        self.texts += islice(self._codes, len(self.texts), None) if len(self._codes) > len(self.texts) else ()
        return np.array(codes, np.uint32)


def distinct(column: polars.Series) -> tuple[polars.Series, np.ndarray | None]:
    """The different cells, and the place of each row's among them; or all cells and None, if few repeat."""
    if len(column) < 16 * _FEW_CELLS or column.head(4 * _FEW_CELLS).n_unique() == 4 * _FEW_CELLS:
        return column, None
    numbers = (numbering := Numbering())(column.hash().to_numpy())
    return column.gather(_first_rows(numbers, 0, numbering.count)), numbers


def _first_rows(numbers: np.ndarray, start: int, end: int) -> np.ndarray:
    return np.searchsorted(np.maximum.accumulate(numbers), np.arange(start, end, dtype=numbers.dtype))


def _are_small(values: np.ndarray) -> bool:
    return bool(len(values) and 0 <= values.min() <= values.max() < _SMALL_NUMBERS)
