"""Reads runs once, for any number of windows, into a part to train on and a part to test on."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Batch, Stream
from streamminer.phases.evaluation.references import Oracle, read_in_phase, read_phase_names
from streamminer.phases.mismatch import check_program
from streamminer.phases.model import PhaseModel
from streamminer.phases.options import MIN_INTERVALS, Reference, Training
from streamminer.phases.training import training_vectors
from streamminer.phases.vectors import Features, Vectors
from streamminer.phases.vectors.collector import Run, VectorCollector, collect

_MIN_PHASE = 10_000
_MIN_PHASE_WINDOWS = 4


@dataclass(frozen=True)
class Trial:
    """What a predictor may learn from, and what it is judged on. No test interval is empty.

    Attributes:
        counts, ipc: of the test intervals.
        in_phase: the reference, for each test interval; None where there is none.
        labels: the user's phase for each test interval, if given.
        basis: where `in_phase` came from, in words.
    """

    training: list[Vectors]
    counts: np.ndarray
    ipc: np.ndarray
    in_phase: np.ndarray | None = None
    labels: np.ndarray | None = None
    basis: str = ""


class TrialReader:
    """The last run is the test, and those before it are for training, unless there is a model or a split.

    Attributes:
        fingerprint: a checksum of everything read so far.
    """

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self.fingerprint = zlib.crc32(repr((reference.min_phase, reference.split)).encode())

    def read(self, runs: Sequence[Run], cuts: Sequence[Training], model: PhaseModel | None = None) -> list[Trial]:
        """A trial for each of `cuts`."""
        split = self._reference.split
        if (len(runs) == 1) != (model is not None or split is not None) or (model is not None and split is not None):
            raise UsageError(
                "give a run to train on and a second to test on; or one run, with either a `model` or a `split`"
            )
        wanted: Sequence[Features | Training] = cuts
        if model is not None:
            training, wanted = [[Vectors.of_matrix(model.remembered_counts)]], [model.features]
        elif split is None:
            collected = zip(*(self._collect(run, cuts) for run in runs[:-1]), strict=True)
            training = [training_vectors(vectors, cut) for vectors, cut in zip(collected, cuts, strict=True)]
            wanted = [vectors[0].features for vectors in training]
        longest = max(_MIN_PHASE, *(_MIN_PHASE_WINDOWS * (cut.window or 0) for cut in wanted))
        oracles = {unit: Oracle(self._reference.min_phase or longest, unit) for unit in ("instructions", "events")}
        units = {getattr(cut, "unit", unit) for cut in wanted for unit in oracles} & oracles.keys()
        tests = self._collect(runs[-1], wanted, [oracles[unit].update for unit in units])
        if model is not None:
            check_program(model, tests[0].source)
        if split is not None:
            tests = [training_vectors([test], cut)[0] for test, cut in zip(tests, cuts, strict=True)]
            training = [[] for _ in tests]
        pairs = zip(training, tests, strict=True)
        return [self._trial(vectors, test, oracles.get(test.features.unit)) for vectors, test in pairs]

    def _collect(
        self, run: Run, wanted: Sequence[Features | Training], others: Iterable[Callable[[Batch], None]] = ()
    ) -> list[Vectors]:
        if not isinstance(run, Stream):
            run = collect(run)
            self._note(run.counts)
            return [collect(run, cut) for cut in wanted]
        collectors, sums = [VectorCollector(run.source, cut) for cut in wanted], dict[str, int]()
        for batch in run:
            sums |= {name: zlib.crc32(column.data, sums.get(name, 0)) for name, column in batch.columns().items()}
            for update in (*others, *(collector.update for collector in collectors)):
                update(batch)
        self._note(np.array([sums.get(name, 0) for name in ("times", "types", "pcs", "values")]))
        return [collector.finish() for collector in collectors]

    def _note(self, array: np.ndarray) -> None:
        self.fingerprint = zlib.crc32(np.ascontiguousarray(array).data, self.fingerprint)

    def _trial(self, training: list[Vectors], test: Vectors, oracle: Oracle | None) -> Trial:
        reference, intervals = self._reference, len(test) - test.short_tail
        in_phase, labels, basis = None, None, str(reference.in_phase or reference.phase_names or "")
        if reference.phase_names:
            labels = read_phase_names(reference.phase_names, intervals, test.short_tail)
            in_phase = np.array([False, *(one == other for one, other in pairwise(labels))])
            self._note(labels)
        if reference.in_phase:
            in_phase = read_in_phase(reference.in_phase, intervals, test.short_tail)
            self._note(in_phase)
        if in_phase is None and oracle and oracle.has_control_flow:
            in_phase = oracle.in_phase(intervals, test.features.window, test.features.skip)
            basis = f"loops and calls of at least {oracle.min_phase:,} {test.features.unit}"
        rows, ipc = np.flatnonzero(test.trusted_counts().any(axis=1)), test.ipc()
        if reference.split is not None:
            trained = np.random.default_rng(0).random(len(rows)) < reference.split
            training = [replace(Vectors.of_matrix(test.counts[rows[trained]]), source=test.source)]
            rows, ipc = rows[~trained], 0 * ipc
        if len(rows) < MIN_INTERVALS // 2:
            raise StreamMinerError(
                f"{test.source.name}: too short to test on, with {len(rows)} intervals of {test.features.window:,} "
                f"{test.features.unit}: give a longer run, or a shorter `window`"
            )
        marks = [None if column is None else column[rows] for column in (in_phase, labels)]
        return Trial(training, test.counts[rows], ipc[rows], marks[0], marks[1], basis)
