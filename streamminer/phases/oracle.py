"""A reference for which intervals are in phase, from the program's own loops and calls.

This is our own reading of the baseline of Nagpurkar et al.:
complete loop executions, and runs of repeated or recursive calls, are phases if they are long enough.
"""

import numpy as np

from streamminer.events import Batch
from streamminer.jit import kernel

_OTHER, _COMMIT, _BACKWARD, _NOT_TAKEN, _CALL, _RETURN = range(6)
_ROLES = {"commit": _COMMIT, "branch_backward": _BACKWARD, "branch_not_taken": _NOT_TAKEN}
_ROLES |= {"call": _CALL, "return": _RETURN}
_SLOTS = 2**16
_DEPTH = 2**16
_KEY, _TARGET, _START, _END, _REPEATS = range(5)


class Oracle:
    """Collects the stretches of a run in which one loop or one function repeats.

    Positions and `min_phase` are in `unit`s. Repeats less than a tenth of `min_phase` apart form one stretch.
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
        if count := _follow(roles, pcs, targets, positions.astype(np.int64), self.min_phase, *state, ended):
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
def _follow(
    roles: np.ndarray,
    pcs: np.ndarray,
    targets: np.ndarray,
    positions: np.ndarray,
    min_phase: int,
    repeats: np.ndarray,
    last_commits: np.ndarray,
    stack: np.ndarray,
    depth: np.ndarray,
    ended: np.ndarray,
) -> int:
    """Each finished iteration or call extends the stretch of its branch or function, or ends it and starts another."""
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
