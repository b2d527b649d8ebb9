"""Reads a user's label for each interval: one a line, all on one line, or a table's last or named column."""

import csv
import re
from itertools import takewhile
from pathlib import Path

import numpy as np

from streamminer.errors import StreamMinerError

MAX_BYTES = 64 * 2**20
_SEPARATORS = "\t;|,"  # the comma comes last, since it may be a decimal mark
_HEADINGS = ("in_phase", "label", "labels", "phase", "phases")
_FLAGS = dict.fromkeys(("p", "phase", "in_phase", "1", "1.0", "true"), True)
_FLAGS |= dict.fromkeys(("t", "transition", "0", "0.0", "false"), False)


def read_in_phase(path: str | Path, intervals: int, spare: bool = False) -> np.ndarray:
    """Whether each interval is in phase: `P` or `1`, against `T` or `0`. With `spare`, one more label is allowed."""
    words = [(line, label.rpartition(" ")[2]) for line, label in _words(path)]
    while words and (words[0][1] not in _FLAGS or _is_heading(words)):
        words.pop(0)
    for line, word in words:
        if word not in _FLAGS:
            raise StreamMinerError(
                f"{path}:{line}: {word[:40]!r} is neither P (in phase) nor T (in transition): "
                "give the names of phases with --labels"
            )
    return np.array([_FLAGS[word] for word in _fitted(path, words, intervals, spare)], bool)


def read_phase_names(path: str | Path, intervals: int, spare: bool = False) -> np.ndarray:
    """The phase of each interval, as numbers from 0."""
    words = _words(path)
    numbered = all(_is_number(word) for _, word in words[2:])
    for _ in range(2):  # a title, and a header
        if words and (_is_heading(words) or (numbered and not _is_number(words[0][1]))):
            words.pop(0)
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(word, len(numbers)) for word in _fitted(path, words, intervals, spare)])


def _is_heading(words: list[tuple[int, str]]) -> bool:
    first = words[0][1]
    return first in _HEADINGS and all(word != first for _, word in words[1:])


def _words(path: str | Path) -> list[tuple[int, str]]:
    """Each label in lower case, with its line."""
    with Path(path).open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise StreamMinerError(f"{path}: over {MAX_BYTES >> 20} MB, so it is no list of labels")
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.lower().splitlines())
    filled = {number: line for number, line in enumerate(lines, start=1) if line.strip(_SEPARATORS)}
    if len(filled) == 1:
        return [(number, word) for number, line in filled.items() for word in re.findall(r"[^\s,;|\"']+", line)]
    body = list(filled.values())[2:] or list(filled.values())  # below any title and header
    separator = next((mark for mark in _SEPARATORS if all(mark in line for line in body)), " ")
    try:
        rows = {number: _cells(line, separator) for number, line in filled.items()}
    except csv.Error as error:
        raise StreamMinerError(f"{path}: not a list of labels ({error})") from error
    return _label_column(rows, by_heading=separator != " ")


def _label_column(rows: dict[int, list[str]], by_heading: bool) -> list[tuple[int, str]]:
    """Where rows open with numbers, the title and header are left out."""
    top = list(rows)[:2]
    if len(rows) > 2 and all(_is_number(cells[0]) for cells in list(rows.values())[2:]):
        headings = [rows.pop(number) for number in top if not _is_number(rows[number][0])]
    else:
        headings = [rows[number] for number in top]
    names = [name for name in _HEADINGS if name not in list(rows.values())[-1]] if rows else []
    named = [cells.index(name) for cells in headings for name in names if name in cells]
    column = named[0] if named and by_heading else None
    return [(number, cells[-1 if column is None else min(column, len(cells) - 1)]) for number, cells in rows.items()]


def _cells(line: str, separator: str) -> list[str]:
    """Spaces part only the numbers that open a line from the rest, since a name may hold spaces."""
    if separator == " ":
        words = [word.strip("\"'") for word in line.split()]
        numbers = list(takewhile(_is_number, words[:-1]))
        return [*numbers, " ".join(words[len(numbers) :])]
    cells = next(csv.reader([line.rstrip(separator)], delimiter=separator, skipinitialspace=True))
    return [cell.strip(" '") for cell in cells]


def _is_number(word: str) -> bool:
    return bool(re.fullmatch(r"-?(0x[\da-f]+|\d[\d.e+-]*)", word))


def _fitted(path: str | Path, words: list[tuple[int, str]], intervals: int, spare: bool) -> list[str]:
    if not intervals <= len(words) <= intervals + spare:
        raise StreamMinerError(
            f"{path}: has {len(words):,} labels for {intervals:,} intervals: give one for each, and the --window "
            "that they were made with"
        )
    return [word for _, word in words[:intervals]]
