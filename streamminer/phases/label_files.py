"""Reads a user's label for each interval: one a line, the last column of a table, or all on one line."""

import re
from pathlib import Path

import numpy as np

from streamminer.errors import StreamMinerError

MAX_BYTES = 64 * 2**20
_FLAGS = dict.fromkeys(("p", "phase", "in_phase", "1", "1.0", "true"), True)
_FLAGS |= dict.fromkeys(("t", "transition", "0", "0.0", "false"), False)


def read_in_phase(path: str | Path, intervals: int, spare: bool = False) -> np.ndarray:
    """Whether each interval is in phase: `P` or `1`, against `T` or `0`. With `spare`, one more label is allowed."""
    words = _words(path)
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
    numbered = all(word.lstrip("-").isdigit() for _, word in words[2:])
    for _ in range(2):  # a title, and a header
        if words and (_is_heading(words) or (numbered and not words[0][1].lstrip("-").isdigit())):
            words.pop(0)
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(word, len(numbers)) for word in _fitted(path, words, intervals, spare)])


def _is_heading(words: list[tuple[int, str]]) -> bool:
    first = words[0][1]
    return first in ("phase", "phases", "in_phase", "label", "labels") and all(word != first for _, word in words[1:])


def _words(path: str | Path) -> list[tuple[int, str]]:
    """Each label in lower case, with its line."""
    with Path(path).open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise StreamMinerError(f"{path}: over {MAX_BYTES >> 20} MB, so it is no list of labels")
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    lines = enumerate(text.lower().splitlines(), start=1)
    rows = [(number, cells) for number, line in lines if (cells := re.findall(r"[^\s,;|\"']+", line.split("#")[0]))]
    if len(rows) == 1:
        return [(rows[0][0], cell) for cell in rows[0][1]]
    return [(number, cells[-1]) for number, cells in rows]


def _fitted(path: str | Path, words: list[tuple[int, str]], intervals: int, spare: bool) -> list[str]:
    if not intervals <= len(words) <= intervals + spare:
        raise StreamMinerError(
            f"{path}: has {len(words):,} labels for {intervals:,} intervals: give one for each, and the --window "
            "that they were made with"
        )
    return [word for _, word in words[:intervals]]
