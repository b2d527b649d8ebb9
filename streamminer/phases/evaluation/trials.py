"""Reads runs once, for any number of windows, into a part to train on and a part to test on."""

import math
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

_TRACE_UNITS = {"instructions", "events"}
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
        paper: whether to follow Otte and Richardson's protocol.
    """

    training: list[Vectors]
    counts: np.ndarray
    ipc: np.ndarray
    in_phase: np.ndarray | None = None
    labels: np.ndarray | None = None
    basis: str = ""
    paper: bool = False


class TrialReader:
    """The last run is the test, and those before it are for training, unless there is a model or a split.

    Under the paper's protocol, one run without a split is both.

    Attributes:
        fingerprints: at None, a checksum of everything read so far. Version 1 of sweep tables had the minimum
            phase length in it too, so there is one for each of those.
    """

    def __init__(self, reference: Reference, min_phases: Sequence[int | None] = ()) -> None:
        self._reference, self._min_phases = reference, min_phases or [reference.min_phase]
        rules = reference.split, *["paper"] * reference.paper
        self.fingerprints = {own: zlib.crc32(repr((own, *rules)).encode()) for own in (None, *self._min_phases)}
        if reference.within != Reference.default("within"):
            self._note(np.array(reference.within))

    def read(
        self, runs: Sequence[Run], cuts: Sequence[Training], model: PhaseModel | None = None
    ) -> dict[tuple[Training, int | None], Trial]:
        """A trial for each of `cuts` and each minimum phase length."""
        split, paper = self._reference.split, self._reference.paper
        alone = split is not None or (paper and len(runs) == 1)
        if paper and model is not None:
            raise UsageError("`paper` trains on raw counts, which a `model` has not kept: give the training run")
        if (len(runs) == 1) != (model is not None or alone) or (model is not None and alone):
            raise UsageError(
                "give a run to train on and a second to test on; or one run, with either a `model` or a `split`"
            )
        wanted: Sequence[Features | Training] = cuts
        if model is not None:
            training, wanted = [[Vectors.of_matrix(model.remembered_counts)]], [model.features]
        elif not alone:
            collected = zip(*(self._collect(run, cuts) for run in runs[:-1]), strict=True)
            training = [training_vectors(vectors, cut) for vectors, cut in zip(collected, cuts, strict=True)]
            wanted = [vectors[0].features for vectors in training]
        longest = max(_MIN_PHASE, *(_MIN_PHASE_WINDOWS * (cut.window or 0) for cut in wanted))
        units = {getattr(cut, "unit", unit) for cut in wanted for unit in _TRACE_UNITS} & _TRACE_UNITS
        oracles = {(own, unit): Oracle(own or longest, unit) for own in self._min_phases for unit in units}
        if paper and split:  # windows may overlap, and a symbol goes to one side only, so their pieces are split
            wanted = [Training(cut.features, cut.window and math.gcd(cut.window, cut.skip or 0)) for cut in cuts]
        tests = self._collect(runs[-1], wanted, [oracle.update for oracle in oracles.values()])
        if model is not None:
            check_program(model, tests[0].source)
        if alone:
            training, tests = map(list, zip(*map(self._from_one_run, tests, cuts), strict=True))
        return {
            (cut, own): self._trial(vectors, test, oracles.get((own, test.features.unit)))
            for cut, vectors, test in zip(cuts, training, tests, strict=True)
            for own in self._min_phases
        }

    def _from_one_run(self, run: Vectors, cut: Training) -> tuple[list[Vectors], Vectors]:
        """The training and the test. The paper's split gives each counted symbol to one of them at random."""
        if not (self._reference.paper and self._reference.split):
            run = training_vectors([run], cut)[0]
            return [run], run
        if (run.counts % 1).any() or run.counts.max(initial=0) >= 2**53:
            raise StreamMinerError(f"{run.source.name}: `paper` splits symbols, so it needs whole counts, not shares")
        features = training_vectors([run], cut)[0].features
        trained = np.random.default_rng(0).binomial(run.counts.astype(np.int64), self._reference.split)
        training, test = (replace(run, counts=own).matching(features) for own in (trained, run.counts - trained))
        return [training], test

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
        data = np.ascontiguousarray(array).data
        self.fingerprints = {own: zlib.crc32(data, checksum) for own, checksum in self.fingerprints.items()}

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
        if reference.split is not None and not reference.paper:
            trained = np.random.default_rng(0).random(len(rows)) < reference.split
            training = [replace(Vectors.of_matrix(test.counts[rows[trained]]), source=test.source)]
            rows, ipc = rows[~trained], 0 * ipc
        if len(rows) < MIN_INTERVALS // 2:
            raise StreamMinerError(
                f"{test.source.name}: too short to test on, with {len(rows)} intervals of {test.features.window:,} "
                f"{test.features.unit}: give a longer run, or a shorter `window`"
            )
        marks = [None if column is None else column[rows] for column in (in_phase, labels)]
        return Trial(training, test.counts[rows], ipc[rows], marks[0], marks[1], basis, reference.paper)
