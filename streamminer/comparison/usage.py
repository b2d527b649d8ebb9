"""Charges a run's cycles to its instructions, and sorts those cycles by what the core was doing."""

import numpy as np

from streamminer.events import Batch
from streamminer.jit import kernel

USAGE = (
    "instructions",
    "retiring_cycles",
    "short_wait_cycles",
    "execution_wait_cycles",
    "squash_wait_cycles",
    "miss_wait_cycles",
    "squashes",
    "data_misses",
)
INSTRUCTIONS, RETIRING, SHORT_WAIT, EXECUTION_WAIT, SQUASH_WAIT, MISS_WAIT, SQUASHES, DATA_MISSES = range(len(USAGE))
CYCLES = slice(RETIRING, MISS_WAIT + 1)

MAX_MARKS = 8192

_SHORTEST_STRETCH = 64
_SHORT_WAIT_CYCLES = 2
_CAUSE_CYCLES = 16
"""Older instructions still retire after a miss or a squash, so its wait may begin this much later."""
_MOST_HELD_EVENTS = 65_536
_SQUASH, _DATA_MISS, _CODE_MISS = 1, 2, 3
_ROLES = {"mispredict": _SQUASH, "load_misspeculation": _SQUASH, "l1d_miss": _DATA_MISS, "l1i_miss": _CODE_MISS}
_NEVER = -(2**62)


def retiring(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the events that retire instructions, and how many each retires."""
    if batch.instructions is not None:
        rows = np.flatnonzero(batch.instructions > 0)
        return rows, batch.instructions[rows]
    rows = np.flatnonzero(batch.types == batch.names.index("commit")) if "commit" in batch.names else np.empty(0, int)
    return rows, np.ones(len(rows))


class CycleUsage:
    """The cycles a run has taken by each of its instructions.

    The instructions that retire in a cycle share it evenly, and the wait before it goes to the first of them,
    which held up the rest. In a series, they share their whole interval.

    Attributes:
        marks: (n, len(USAGE)) running totals from the start of the run, after each multiple of `stretch`
            instructions. `stretch` doubles to keep n within `MAX_MARKS`.
        width: the most instructions that retired in one cycle.
    """

    def __init__(self, series: bool = False) -> None:
        self.stretch, self.width = _SHORTEST_STRETCH, 0.0
        self.marks = np.zeros((1, len(USAGE)))
        self._series, self._held = series, Batch.empty()
        self._totals = np.zeros(len(USAGE))
        self._origin: int | None = 0 if series else None
        self._latest = np.array([0, _NEVER, _NEVER])

    def update(self, batch: Batch) -> np.ndarray:
        """(2, n): the instructions and the cycles so far, after each retiring event of the cycles now complete."""
        if len(self._held):
            batch = Batch.join(
                [self._held, Batch(batch.times, batch.types, batch.names, instructions=batch.instructions)]
            )
        done = int(np.searchsorted(batch.times, batch.times[-1])) if len(batch) else 0
        if len(batch) - done > _MOST_HELD_EVENTS:
            done = len(batch)
        held = batch[np.arange(done, len(batch))]
        self._held = Batch(held.times, held.types, held.names, instructions=held.instructions)
        return self._charge(batch[:done])

    def finish(self) -> np.ndarray:
        """The same for the last cycle. `marks` then ends with the totals of the whole run."""
        points, self._held = self._charge(self._held), Batch.empty()
        if self._totals[INSTRUCTIONS] > self.marks[-1, INSTRUCTIONS]:
            self.marks = np.vstack([self.marks, self._totals])
        return points

    def usage(self, edges: np.ndarray) -> np.ndarray:
        """(len(edges) - 1, len(USAGE)) between instruction counts. It is exact where they are marks."""
        return np.diff([np.interp(edges, self.marks[:, INSTRUCTIONS], column) for column in self.marks.T]).T

    def cycles(self, edges: np.ndarray) -> np.ndarray:
        return self.usage(edges)[:, CYCLES].sum(axis=1)

    def edges(self, instructions: float, most: int, shortest: int = 1) -> np.ndarray:
        """At most `most` equal stretches of whole marks that tile `instructions`; the last takes in the remainder."""
        length = self.stretch
        while length < shortest or instructions > most * length:
            length *= 2
        return np.append(np.arange(max(instructions // length, 1)) * length, instructions)

    def _charge(self, batch: Batch) -> np.ndarray:
        if not len(batch):
            return np.empty((2, 0))
        if self._origin is None:
            self._origin = int(batch.times[0]) - 1
        roles = np.array([_ROLES.get(name, 0) for name in batch.names], np.uint8)
        rows, steps = retiring(batch)
        points = np.empty((2, len(rows)))
        marks = np.empty((min(len(rows), int(steps.sum()) // self.stretch + 2), len(USAGE)))
        events = batch.times, batch.types, roles, rows, np.array(steps)
        state = self._origin, self._series, self.stretch, self._latest, self._totals
        marked, width = _charge(*events, *state, points, marks)
        self.width, self.marks = max(self.width, width), np.concatenate([self.marks, marks[:marked]])
        while len(self.marks) > MAX_MARKS + 1:
            self.stretch *= 2
            self.marks = self.marks[np.diff(self.marks[:, INSTRUCTIONS] // self.stretch, prepend=-1) > 0]
        return points


@kernel
def _charge(
    times: np.ndarray,
    types: np.ndarray,
    roles: np.ndarray,
    rows: np.ndarray,
    steps: np.ndarray,
    origin: int,
    series: bool,
    stretch: int,
    latest: np.ndarray,
    totals: np.ndarray,
    points: np.ndarray,
    marks: np.ndarray,
) -> tuple[int, float]:
    """Fill `points` and `marks`, and give the number of marks and the widest cycle.

    `latest` holds the cycles, counted from `origin`, of the last retirement, the last squash and the last miss.
    """
    marked = row = first = 0
    width = 0.0
    next_mark = (totals[INSTRUCTIONS] // stretch + 1) * stretch
    while first <= len(rows):
        # Only the events of earlier cycles can explain a wait.
        while row < len(times) and (first == len(rows) or times[row] < times[rows[first]]):
            role = roles[types[row]]
            if role:
                latest[1 if role == _SQUASH else 2] = times[row] - origin
                totals[SQUASHES] += role == _SQUASH
                totals[DATA_MISSES] += role == _DATA_MISS
            row += 1
        if first == len(rows):
            break
        time, stop, retired = times[rows[first]], first, 0.0
        while stop < len(rows) and times[rows[stop]] == time:
            retired += steps[stop]
            stop += 1
        gap = time - origin - latest[0]
        shared = gap if series else min(gap, 1)
        if gap - shared <= _SHORT_WAIT_CYCLES:
            cause = SHORT_WAIT
        elif latest[2] >= latest[0] - _CAUSE_CYCLES:
            cause = MISS_WAIT
        else:
            cause = SQUASH_WAIT if latest[1] >= latest[0] - _CAUSE_CYCLES else EXECUTION_WAIT
        totals[cause] += gap - shared
        latest[0], width = time - origin, max(width, retired)
        retiring_before, done = totals[RETIRING], 0.0
        for step in range(first, stop):
            done += steps[step]
            totals[INSTRUCTIONS] += steps[step]
            part = shared * (done / retired)
            totals[RETIRING] = retiring_before + part
            points[0, step], points[1, step] = totals[INSTRUCTIONS], latest[0] - shared + part
            if totals[INSTRUCTIONS] >= next_mark:
                next_mark = (totals[INSTRUCTIONS] // stretch + 1) * stretch
                for column in range(len(totals)):
                    marks[marked, column] = totals[column]
                marked += 1
        first = stop
    return marked, width
