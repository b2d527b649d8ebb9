"""Finds the past moments whose recent history is most like the present: Lorenz's method of analogues."""

from dataclasses import dataclass

import numpy as np

from streamminer.jit import Arrays, kernel_with
from streamminer.phases.clustering import products
from streamminer.phases.model import MEMORY_INTERVALS, VectorEncoder

VOTERS = 16
_BLOCK = 32
_FAR = 1e30


@dataclass(frozen=True)
class Matches:
    """The analogues of some intervals. Slots are places in a memory of `MEMORY_INTERVALS`.

    Attributes:
        points: the intervals, on the axes that were searched.
        own: the slot of each interval; -1 if it was not stored.
        slots: (intervals, decays, neighbours); what followed each analogue, nearest first; -1 where there are too few.
        distances: squared, from each analogue's history to the present one.
        pulls: weights that fall with distance and sum to 1 over the `VOTERS` nearest.
    """

    points: np.ndarray
    own: np.ndarray
    slots: np.ndarray
    distances: np.ndarray
    pulls: np.ndarray


class Analogues:
    """Searches the intervals that were pinned and the latest ones, on a multiple of four axes, at a bounded cost."""

    def __init__(self, encoder: VectorEncoder, axes: int, neighbours: int, decays: tuple[float, ...]) -> None:
        """Each of `decays` is one search: how much of the distance one step back still counts."""
        leading = encoder.axes[: axes * 2 // 3]
        # Code that training never saw lies off the principal axes, so the rest is searched too, in a random sketch.
        sketch = np.random.RandomState(0).normal(size=(axes - len(leading), len(encoder.mean)))
        self._directions = np.vstack([leading, (sketch - sketch @ leading.T @ leading) / np.sqrt(len(sketch))])
        self.decays = np.array(decays, np.float32)
        self._neighbours = neighbours
        self._points = np.zeros((axes, MEMORY_INTERVALS), np.float32)
        self._histories = np.zeros((2, len(self.decays), MEMORY_INTERVALS), np.float32)
        self._clock = np.zeros(4, np.int64)  # the next slot; and the intervals held, seen and pinned

    def pin(self) -> None:
        """Keep the intervals so far for good, since they are the training run's. Another run begins."""
        self._clock[2:] = 0, self._clock[1]
        self._histories[:] = 1.0

    def update(self, roots: np.ndarray, learn: bool) -> Matches:
        points = products(roots, self._directions).astype(np.float32)
        shape = (len(points), len(self.decays), self._neighbours)
        slots, distances = np.full(shape, -1, np.int64), np.full(shape, _FAR, np.float32)
        own = np.full(len(points), -1)
        state = self.decays, self._points, self._histories, self._clock, np.empty(MEMORY_INTERVALS, np.float32)
        _search(points, learn, state, (own, slots, distances))
        closeness, pulls = (distances[:, :, :VOTERS].astype(np.float64) + 1e-6) ** -2, np.zeros(shape)
        pulls[:, :, :VOTERS] = closeness / closeness.sum(axis=2, keepdims=True)
        return Matches(points, own, slots, distances, pulls)


@kernel_with(fastmath={"contract", "nnan", "nsz"})
def _search(points: np.ndarray, learn: bool, state: Arrays, outputs: Arrays) -> None:
    """The distance between two histories is that of their last intervals plus a part of the distance one step back."""
    decays, memory, histories, clock, gaps = state
    (own, slots, distances), size, pinned = outputs, memory.shape[1], clock[3]
    for step in range(len(points)):
        if learn:
            for axis in range(len(memory)):
                memory[axis, clock[0]] = points[step, axis]
            own[step], clock[0], clock[1] = (
                clock[0],
                clock[0] + 1 if clock[0] + 1 < size else pinned,
                min(clock[1] + 1, size),
            )
        filled, newest = clock[1], own[step] if learn else clock[1] - 1
        for slot in range(filled):
            gaps[slot] = 0.0
        for axis in range(0, len(memory), 4):
            a, b, c, d = points[step, axis], points[step, axis + 1], points[step, axis + 2], points[step, axis + 3]
            row_a, row_b, row_c, row_d = memory[axis], memory[axis + 1], memory[axis + 2], memory[axis + 3]
            for slot in range(filled):
                e, f, g, h = row_a[slot] - a, row_b[slot] - b, row_c[slot] - c, row_d[slot] - d
                gaps[slot] += e * e + f * f + g * g + h * h
        for kind in range(len(decays)):
            old, new = histories[clock[2] % 2, kind], histories[1 - clock[2] % 2, kind]
            decay, rest = decays[kind], np.float32(1.0) - decays[kind]
            new[0] = rest * gaps[0] + decay * np.float32(1.0 if clock[2] else 0.0)
            for slot in range(filled - 1):
                new[slot + 1] = rest * gaps[slot + 1] + decay * old[slot] + np.float32(1e-12)
            found, nearest = slots[step, kind], distances[step, kind]
            limit = nearest[-1]
            blocks = -(-filled // _BLOCK)
            for back in range(blocks):  # recent moments are often near, which soon tightens the limit
                start, nearer = (newest // _BLOCK - back) % blocks * _BLOCK, 0
                for offset in range(_BLOCK):
                    nearer += new[np.uint64(start + offset)] < limit
                for slot in range(min(start + _BLOCK, filled) - 1 if nearer else -1, start - 1, -1):
                    if new[slot] < limit and slot != newest and slot + 1 != pinned and slot + 1 != size:
                        rank = len(found) - 1
                        while rank and nearest[rank - 1] > new[slot]:
                            found[rank], nearest[rank] = found[rank - 1], nearest[rank - 1]
                            rank -= 1
                        found[rank], nearest[rank] = slot + 1, new[slot]
                        limit = nearest[-1]
        clock[2] += 1
