"""What an evaluation takes as the truth: the program's own loops and calls, or a user's label for each interval."""

import re
from itertools import takewhile
from pathlib import Path

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Batch
from streamminer.jit import Arrays, kernel
from streamminer.tables.reading import read_cells

_OTHER, _COMMIT, _BACKWARD, _NOT_TAKEN, _CALL, _RETURN = range(6)
_ROLES = {"commit": _COMMIT, "branch_backward": _BACKWARD, "branch_not_taken": _NOT_TAKEN}
_ROLES |= {"call": _CALL, "return": _RETURN}
_SLOTS = 2**16
_DEPTH = 2**16
_KEY, _TARGET, _START, _END, _REPEATS = range(5)

_HEADINGS = ("in_phase", "label", "labels", "phase", "phases")
_FLAGS = dict.fromkeys(("p", "phase", "in_phase", "1", "1.0", "true"), True)
_FLAGS |= dict.fromkeys(("t", "transition", "0", "0.0", "false"), False)


class Oracle:
    """Collects the stretches of a run in which one loop or one function repeats.

    Positions and `min_phase` are in `unit`s. Repeats less than a tenth of `min_phase` apart form one stretch.
    This is our own reading of the baseline of Nagpurkar et al.: complete loop executions, and runs of repeated or
    recursive calls, are phases if they are long enough.
    """

    def __init__(self, min_phase: int, unit: str) -> None:
        self.min_phase, self._unit = min_phase, unit
        self.has_control_flow = False
        self._position = 0.0
        self._repeats = np.zeros((_SLOTS, 5), np.int64)
        self._last_commits = np.zeros((_SLOTS, 2), np.int64)
        self._stack, self._depth = np.zeros((_DEPTH, 2), np.int64), np.zeros(1, np.int64)
        self._ended: list[np.ndarray] = []

    def update(self, batch: Batch) -> None:
        if not len(batch):
            return
        steps = batch.retired() if self._unit == "instructions" else np.ones(len(batch))
        positions = self._position + steps.cumsum()
        self._position = positions[-1]
        if batch.pcs is None:
            return
        roles = np.array([_ROLES.get(name, _OTHER) for name in batch.names], np.uint8)[batch.types]
        self.has_control_flow |= bool((((roles == _BACKWARD) | (roles == _CALL)) & (batch.pcs != 0)).any())
        pcs = batch.pcs.astype(np.int64)
        targets = np.zeros_like(pcs) if batch.values is None else batch.values.astype(np.int64)
        ended = np.empty((len(batch), 2), np.int64)
        state = (self._repeats, self._last_commits, self._stack, self._depth)
        if count := _follow((roles, pcs, targets, positions.astype(np.int64)), self.min_phase, state, ended):
            self._ended.append(ended[:count].copy())

    def phases(self) -> list[tuple[int, int]]:
        """The start and end of each phase, in order.

        Of nested stretches the inner ones count, unless they cover less than half of the outer one.
        """
        table = self._repeats
        lasting = table[(table[:, _REPEATS] > 1) & (table[:, _END] - table[:, _START] >= self.min_phase)]
        stretches = np.concatenate([*self._ended, lasting[:, [_START, _END]]]).tolist()
        phases: list[tuple[int, int]] = []
        for start, end in sorted(stretches, key=lambda stretch: (stretch[1], -stretch[0])):
            first, covered = len(phases), 0
            while first and phases[first - 1][1] > start and 2 * covered < end - start:
                first -= 1
                covered += phases[first][1] - max(phases[first][0], start)
            if 2 * covered < end - start:
                if first < len(phases) and phases[first][0] < start:
                    start, first = phases[first][1], first + 1
                phases[first:] = [(start, end)]
        return phases

    def in_phase(self, intervals: int, window: int, skip: int) -> np.ndarray:
        """For each interval, whether its middle and that of the interval before lie in one phase."""
        edges = np.searchsorted(np.ravel(self.phases()), np.arange(intervals) * skip + window / 2, side="right")
        return (edges % 2 == 1) & (np.diff(edges, prepend=-1) == 0)


@kernel
def _follow(events: Arrays, min_phase: int, state: Arrays, ended: np.ndarray) -> int:
    """Each finished iteration or call extends the stretch of its branch or function, or ends it and starts another."""
    roles, pcs, targets, positions = events
    repeats, last_commits, stack, depth = state
    count = 0
    for event in range(len(roles)):
        role, key, target, now = roles[event], pcs[event], targets[event], positions[event]
        start = now
        if role == _COMMIT:
            last_commits[(key >> 1) % _SLOTS, 0], last_commits[(key >> 1) % _SLOTS, 1] = key, now - 1
        elif role == _CALL:
            stack[depth[0] % _DEPTH, 0], stack[depth[0] % _DEPTH, 1] = ~(target if target else key), now
            depth[0] += 1
        elif role == _RETURN and depth[0]:
            depth[0] -= 1
            key, start = stack[depth[0] % _DEPTH, 0], stack[depth[0] % _DEPTH, 1]
        elif role == _RETURN:
            continue
        if role in (_OTHER, _COMMIT, _CALL):
            continue
        repeat = repeats[(key >> 1) % _SLOTS]
        if role == _NOT_TAKEN:  # the last iteration of a loop, if this branch has been seen to close one
            if repeat[_KEY] != key:
                continue
            target = repeat[_TARGET]
        if role != _RETURN and target and last_commits[(target >> 1) % _SLOTS, 0] == target:
            start = last_commits[(target >> 1) % _SLOTS, 1]
        if repeat[_KEY] == key and start - repeat[_END] <= min_phase // 10:
            repeat[_START], repeat[_REPEATS] = min(start, repeat[_START]), repeat[_REPEATS] + 1
        else:
            if repeat[_REPEATS] > 1 and repeat[_END] - repeat[_START] >= min_phase:
                ended[count, 0], ended[count, 1] = repeat[_START], repeat[_END]
                count += 1
            repeat[_KEY], repeat[_START], repeat[_REPEATS] = key, start, 1
        repeat[_TARGET], repeat[_END] = target, now
    return count


def read_in_phase(path: str | Path, intervals: int, spare: bool = False) -> np.ndarray:
    """Whether each interval is in phase: `P` or `1`, against `T` or `0`. With `spare`, one more label is allowed."""
    words = [label.rpartition(" ")[2] for label in _labels(path)]
    while words and (words[0] not in _FLAGS or _is_heading(words)):
        words.pop(0)
    for number, word in enumerate(words, start=1):
        if word not in _FLAGS:
            raise StreamMinerError(
                f"{path}: label {number:,}: {word[:40]!r} is neither P (in phase) nor T (in transition): "
                "give the names of phases with `phase_names`"
            )
    return np.array([_FLAGS[word] for word in _fitted(path, words, intervals, spare)], bool)


def read_phase_names(path: str | Path, intervals: int, spare: bool = False) -> np.ndarray:
    """The phase of each interval, as numbers from 0."""
    words = _labels(path)
    numbered = all(map(_is_number, words[2:]))
    for _ in range(2):  # a title, and a header
        if words and (_is_heading(words) or (numbered and not _is_number(words[0]))):
            words.pop(0)
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(word, len(numbers)) for word in _fitted(path, words, intervals, spare)])


def _is_heading(words: list[str]) -> bool:
    return words[0] in _HEADINGS and words[0] not in words[1:]


def _labels(path: str | Path) -> list[str]:
    """Each label in lower case: one a line, all on one line, or a table's last or named column."""
    rows = _with_names_joined(path, read_cells(path))
    rows = [[" ".join(cell.lower().split()).strip("'") for cell in row] for row in rows]
    if len(rows) <= 1:
        return [word for row in rows for cell in row for word in cell.split()]
    headings = rows[:2]
    if len(rows) > 2 and all(_is_number(row[0]) for row in rows[2:]):  # so a title and a header stand out
        headings = [row for row in headings if not _is_number(row[0])]
        rows = [row for row in rows if _is_number(row[0])]
    headings = [row for row in headings if len(row) >= len(rows[-1])]
    named = [row.index(name) for row in headings for name in _HEADINGS if name in row and name not in rows[-1]]
    return [row[min(named[0], len(row) - 1) if named else -1] for row in rows]


def _with_names_joined(path: str | Path, rows: list[list[str]]) -> list[list[str]]:
    """Blanks part only the numbers that open a line from the rest, since a name such as `quick sort` may hold them.

    The cells do not tell what stood between them, so the file is asked.
    """
    numbers = [len(list(takewhile(_is_number, row[:-1]))) for row in rows]
    names = [" ".join(row[count:]) for row, count in zip(rows, numbers, strict=True)]
    header = int(bool(rows) and len(rows[0]) == len(rows[-1]))  # unlike a title, it names each column
    parted = [name for row, name in zip(rows[header:], names[header:], strict=True) if name != row[-1]]
    if not parted:
        return rows
    if not Path(path).is_file():
        raise StreamMinerError(f"{path}: {parted[-1][:40]!r} may be one name or several columns: save it as a file")
    data = Path(path).read_bytes()
    if not any(parted[-1].encode(encoding) in data for encoding in ("utf-8", "utf-16-le", "utf-16-be")):
        return rows
    return [[*row[:count], name] for row, count, name in zip(rows, numbers, names, strict=True)]


def _is_number(word: str) -> bool:
    return bool(re.fullmatch(r"-?(0x[\da-f]+|\d[\d.e+-]*)", word.lower()))


def _fitted(path: str | Path, words: list[str], intervals: int, spare: bool) -> list[str]:
    if not intervals <= len(words) <= intervals + spare:
        raise StreamMinerError(
            f"{path}: has {len(words):,} labels for {intervals:,} intervals: give one for each, and the `window` "
            "that they were made with"
        )
    return words[:intervals]
