"""Running totals of each phase, and its timeline, in constant memory."""

from collections import deque
from dataclasses import replace

import numpy as np

from streamminer.events import Functions
from streamminer.phases.vectors import Vectors
from streamminer.results.phases import UNKNOWN, Phase, Phases

_SLOTS = 2048
_RECENT_INTERVALS = 256
_LISTED_FUNCTIONS = 5
_LISTED_RATES = 24


class Timeline:
    """The commonest phase in each of at most `_SLOTS` equal stretches of intervals."""

    def __init__(self, rows: int) -> None:
        self._votes = np.zeros((_SLOTS, rows), np.int64)
        self._edges = np.zeros(_SLOTS + 1, np.int64)
        self._slot_intervals, self._intervals = 1, 0

    def update(self, labels: np.ndarray, cycle_edges: np.ndarray) -> None:
        while self._intervals + len(labels) > _SLOTS * self._slot_intervals:
            self._votes[: _SLOTS // 2] = self._votes[::2] + self._votes[1::2]
            self._votes[_SLOTS // 2 :] = 0
            self._edges[: _SLOTS // 2 + 1] = self._edges[::2]
            self._slot_intervals *= 2
        slots, offsets = np.divmod(self._intervals + np.arange(len(labels)), self._slot_intervals)
        np.add.at(self._votes, (slots, labels), 1)
        self._edges[slots[offsets == 0]] = cycle_edges[:-1][offsets == 0]
        self._edges[slots[-1] + 1] = cycle_edges[-1]
        self._intervals += len(labels)

    def stretches(self) -> tuple[tuple[int, int, int], ...]:
        slots = -(-self._intervals // self._slot_intervals)
        labels = self._votes[:slots].argmax(axis=1)
        labels[labels == self._votes.shape[1] - 1] = UNKNOWN
        starts = np.flatnonzero(np.diff(labels, prepend=UNKNOWN - 1))
        firsts = self._edges[starts]
        lasts = np.maximum(self._edges[np.append(starts, slots)[1:]] - 1, firsts)
        return tuple(zip(firsts.tolist(), lasts.tolist(), labels[starts].tolist(), strict=True))


class Profile:
    """Describes the phases from labelled intervals. The last row of each table is the unknown phase's."""

    def __init__(self, phases: int) -> None:
        rows = phases + 1
        self.sizes = np.zeros(rows, np.int64)
        self.functions: Functions = []
        self.function_counts = np.zeros((rows, 1))  # the last column is code outside any function
        self._function_starts = self._function_ends = np.empty(0, np.uint64)
        self._visits, self._cycles, self._instructions = np.zeros((3, rows))
        self._type_counts = np.zeros((rows, 0))
        self._type_labels: tuple[str, ...] = ()
        self._timed = False
        self._timeline = Timeline(rows)
        self._recent: deque[int] = deque(maxlen=_RECENT_INTERVALS)

    def update(self, vectors: Vectors, labels: np.ndarray) -> None:
        if not len(labels):
            return
        self._timed, self._type_labels = vectors.timed, vectors.type_labels
        self._timeline.update(labels, vectors.cycle_edges)
        np.add.at(self.sizes, labels, 1)
        before = self._recent[-1] if self._recent else UNKNOWN - 1
        np.add.at(self._visits, labels[np.diff(labels, prepend=before) != 0], 1)
        self._recent.extend(labels[-_RECENT_INTERVALS:].tolist())
        np.add.at(self._cycles, labels, np.diff(vectors.cycle_edges))
        np.add.at(self._instructions, labels, np.diff(vectors.instruction_edges))
        named = len(self._type_labels)
        if named > self._type_counts.shape[1]:
            self._type_counts = np.pad(self._type_counts, ((0, 0), (0, named - self._type_counts.shape[1])))
        np.add.at(self._type_counts[:, :named], labels, vectors.type_counts[:, :named])
        if vectors.pcs.size and vectors.source.functions:
            self._count_functions(vectors, labels)

    def cycles_an_interval(self, phase: int) -> float:
        return float(self._cycles[phase] / max(self.sizes[phase], 1))

    def snapshot(self, trained: Phases) -> Phases:
        """The run so far. What it has not shown yet is as in `trained`."""
        rows = [*trained.phases, *[Phase(UNKNOWN, 0.0, name="unknown")] * bool(self.sizes[UNKNOWN])]
        intervals = int(self.sizes.sum())
        return replace(
            trained,
            phases=tuple(self._phase(phase) for phase in rows),
            intervals=intervals,
            timeline=self._timeline.stretches(),
            recent=tuple(self._recent),
            unknown_share=float(self.sizes[UNKNOWN] / max(intervals, 1)),
        )

    def _count_functions(self, vectors: Vectors, labels: np.ndarray) -> None:
        if not self.functions:
            self.functions = sorted(vectors.source.functions)
            self._function_starts = np.array([start for start, _, _ in self.functions], np.uint64)
            self._function_ends = self._function_starts + np.array([size for _, size, _ in self.functions], np.uint64)
            self.function_counts = np.zeros((len(self.sizes), len(self.functions) + 1))
        cells = np.flatnonzero(vectors.counts != 0)
        pcs = vectors.pcs.ravel()[cells]
        slots = np.searchsorted(self._function_starts, pcs, side="right") - 1
        slots[pcs >= self._function_ends[slots]] = -1
        np.add.at(self.function_counts, (labels[cells // vectors.features.width], slots), vectors.counts.ravel()[cells])

    def _phase(self, trained: Phase) -> Phase:
        row = trained.number
        if not self.sizes[row]:
            return replace(trained, share=0.0)
        counts, code = self._type_counts[row], self.function_counts[row]
        thousands = max(self._instructions[row] or counts.sum(), 1e-9) / 1000
        # Misses are rare and matter most, so they are listed before any frequent type.
        columns = sorted(np.flatnonzero(counts), key=lambda at: ("mis" not in self._type_labels[at], -counts[at]))
        rates = [(self._type_labels[column], float(counts[column] / thousands)) for column in columns]
        busy = np.flatnonzero(code[:-1] > 0.01 * code.sum())
        busy = busy[np.argsort(-code[busy], kind="stable")[:_LISTED_FUNCTIONS]]
        functions = tuple((self.functions[slot][2], float(code[slot] / code.sum())) for slot in busy)
        timed = self._timed and self._instructions[row] and self._cycles[row]
        return replace(
            trained,
            share=float(self.sizes[row] / self.sizes.sum()),
            ipc=float(self._instructions[row] / self._cycles[row]) if timed else None,
            mean_intervals=float(self.sizes[row] / self._visits[row]),
            rates=tuple(rate for rate in rates if rate[0] not in ("commit", "block"))[:_LISTED_RATES],
            functions=functions or trained.functions,
            name=trained.name or (functions[0][0] if functions else ""),
        )
