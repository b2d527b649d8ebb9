"""Every predictor that `evaluate` and `sweep` score, each as a `Method` that takes a whole run at once.

The VQ-HMM, the CD-HMM and k-means are the methods of Otte and Richardson, "An HMM Applied to Semi-Online Program
Phase Analysis".
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from streamminer.errors import StreamMinerError, UsageError
from streamminer.phases.evaluation.trials import Trial
from streamminer.phases.forecast import Forecaster, Forecasts
from streamminer.phases.hmm import Filter, HiddenMarkovModel
from streamminer.phases.hmm.emissions import normalised
from streamminer.phases.labelling import Labeller
from streamminer.phases.model import PhaseModel, VectorEncoder
from streamminer.phases.options import LIMITS, Training
from streamminer.phases.predictor import Given, Predictor, ask, own_predictors
from streamminer.phases.training import filled_roots, fit, fit_hmm
from streamminer.phases.vectors import root_shares
from streamminer.results.phases import UNKNOWN

_AVERAGED_INTERVALS = 4


class Task:
    """What the predictors share. Whatever takes time is worked out only if one asks for it.

    Attributes:
        runs, test: the root shares of each training run, and of the test.
        roots: all of those in one array, whose first `trained` rows are from training.
        points: the runs and then the test, as k-means and the HMMs see them: raw counts in the paper's protocol.
    """

    def __init__(self, trial: Trial, settings: Training, model: PhaseModel | None = None, level: str = "fine") -> None:
        self.trial, self.settings, self._model, self._level = trial, settings, model, level
        self.runs = filled_roots(trial.training, settings)
        self.trained, self.roots = sum(map(len, self.runs)), np.vstack([*self.runs, root_shares(trial.counts)])
        self.test = self.roots[self.trained :]
        self.points = [*self.runs, self.test]
        if trial.paper:  # one factor for all, so that the least variance of a Gaussian keeps its meaning
            runs = [*(run.trusted_counts() for run in trial.training), trial.counts]
            self.points = [run[run.any(axis=1)] / trial.counts.sum(axis=1).mean() for run in runs]

    @cached_property
    def model(self) -> PhaseModel:
        return (self._model or fit(self.trial.training, self.settings)).at(self._level)

    @cached_property
    def phases(self) -> np.ndarray:
        """The model's phase for each of `roots`. The unknown phase has the number after the last known one."""
        parts = np.split(self.roots, [self.trained])
        return np.concatenate([Labeller(self.model).update(part).phases for part in parts])

    @cached_property
    def clusters(self) -> np.ndarray:
        """The k-means cluster of each of `roots`: the VQ-HMM's codebook, so that neither has the finer one."""
        count = self.settings.clusters or (self.settings.states and 2 * self.settings.states)
        encoder, _ = self.fitted(0, kind="vq", clusters=count, states=1 if count else None, mixtures=None)
        return encoder.observations(encoder.coordinates(np.vstack(self.points)))

    def fitted(self, iterations: int, **changes: Any) -> tuple[VectorEncoder, HiddenMarkovModel]:
        if self.trial.paper and changes["kind"] == "vq":  # it clusters the whole vectors
            changes["components"] = self.settings.components or LIMITS["components"]
        return fit_hmm(self.points[:-1], replace(self.settings, **changes), iterations)


class Method(ABC):
    """Each answer has a row for each test interval, and may rest only on training and on the test up to there.

    Attributes:
        name, title: for `kind` and the sweep's table, and for people.
        sizes: the sizes among the options of `Training` that it depends on. A sweep does not vary the others.
        states: the state of each test interval, if it has any. It is then scored on telling phase from transition.
        log_likelihood: of the test, for each interval, if it is a model of the data.
        forecasts: if it also states probabilities and waits.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    sizes: ClassVar[tuple[str, ...]] = ()
    states: np.ndarray | None = None
    log_likelihood: float | None = None
    forecasts: Forecasts | None = None

    def __init__(self, task: Task) -> None:
        self.task = task

    @abstractmethod
    def next_phases(self) -> np.ndarray: ...

    @abstractmethod
    def next_roots(self) -> np.ndarray | None: ...

    def next_ipc(self) -> np.ndarray | None:
        return None

    def waits(self) -> np.ndarray | None:
        """The intervals until the next change."""
        return None

    def followers(self) -> np.ndarray:
        """The phase after the next change; the present one if it expects none."""
        return self.next_phases()


class LastValue(Method):
    """Expects the same again, and that a phase will last as long again."""

    name, title = "last", "last value"

    def next_phases(self) -> np.ndarray:
        return self.task.phases[self.task.trained :]

    def next_roots(self) -> np.ndarray:
        return self.task.test

    def next_ipc(self) -> np.ndarray:
        return self.task.trial.ipc

    def waits(self) -> np.ndarray:
        steps = np.arange(len(self.task.test))
        return 1 + steps - np.maximum.accumulate(steps * (np.diff(self.next_phases(), prepend=0) != 0))


class MovingAverage(Method):
    """The mean of the last four intervals, and their commonest phase."""

    name, title = "average", "moving average"

    def next_phases(self) -> np.ndarray:
        marks = np.eye(self.task.phases.max() + 1)[self.task.phases[self.task.trained :]]
        return (self._averaged(marks) + 0.01 * marks).argmax(axis=1)

    def next_roots(self) -> np.ndarray:
        return self._averaged(self.task.test)

    def next_ipc(self) -> np.ndarray:
        return self._averaged(self.task.trial.ipc)

    @staticmethod
    def _averaged(rows: np.ndarray) -> np.ndarray:
        steps = np.arange(len(rows))
        return sum(rows[np.maximum(steps - lag, 0)] for lag in range(_AVERAGED_INTERVALS)) / _AVERAGED_INTERVALS  # type: ignore[return-value]


class Prior(Method):
    """Always expects what was usual in training."""

    name, title = "prior", "prior model"

    def next_phases(self) -> np.ndarray:
        return np.full(len(self.task.test), np.bincount(self.task.phases[: self.task.trained]).argmax())

    def next_roots(self) -> np.ndarray:
        return np.tile(self.task.roots[: self.task.trained].mean(axis=0), (len(self.task.test), 1))


class _Table(Method):
    """Learns as it goes, and repeats the last value when it has no entry. Its symbols are phases, or else clusters."""

    sizes = ("clusters", "components")

    @staticmethod
    @abstractmethod
    def precedents(symbols: np.ndarray) -> np.ndarray:
        """For every step, the earlier step that the next one is expected to be like."""

    def next_phases(self) -> np.ndarray:
        return self.task.phases[self.precedents(self.task.phases)[self.task.trained :]]

    def next_roots(self) -> np.ndarray:
        return self.task.roots[self.precedents(self.task.clusters)[self.task.trained :]]


class HistoryTable(_Table):
    """Duesterwald, Cascaval and Dwarkadas: expect what last followed the last four symbols."""

    name, title = "history", "history table"

    @staticmethod
    def precedents(symbols: np.ndarray) -> np.ndarray:
        table: dict[tuple[int, ...], int] = {}
        history: tuple[int, ...] = ()
        expected = []
        for step, symbol in enumerate(symbols.tolist()):
            table[history] = step
            history = (*history, symbol)[-4:]
            expected.append(table.get(history, step))
        return np.array(expected, np.int64)


class RunLengthMarkov(_Table):
    """Sherwood, Sair and Calder: expect the change that last ended a run of this symbol and length."""

    name, title = "markov", "run-length Markov"

    @staticmethod
    def precedents(symbols: np.ndarray) -> np.ndarray:
        table: dict[tuple[int | None, int], int] = {}
        last, length, expected = None, 0, []
        for step, symbol in enumerate(symbols.tolist()):
            if symbol == last:
                table.pop((last, length), None)
                length += 1
            else:
                table[last, length] = step
                last, length = symbol, 1
            expected.append(table.get((last, length), step))
        return np.array(expected, np.int64)


class _ByState(Method):
    """Expects what the next state stood for in training.

    Attributes:
        trained: (training intervals, states); the belief at each interval of training.
        expected: (test intervals, states); the probability of each state in the next interval.
    """

    trained: np.ndarray
    expected: np.ndarray

    def next_phases(self) -> np.ndarray:
        return self._expect(np.eye(self.task.phases.max() + 1)[self.task.phases]).argmax(axis=1)

    def next_roots(self) -> np.ndarray:
        return self._expect(self.task.roots)

    def _expect(self, rows: np.ndarray) -> np.ndarray:
        return self.expected @ (normalised(self.trained.T, 0 * self.trained.T) @ rows[: self.task.trained])


class KMeans(_ByState):
    name, title, sizes = "kmeans", "k-means", ("clusters", "components")

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.states = task.clusters[task.trained :]
        self.trained, self.expected = np.split(np.eye(task.clusters.max() + 1)[task.clusters], [task.trained])


class VqHmm(_ByState):
    name, title, sizes = "vq", "VQ-HMM", ("states", "clusters", "components")
    changes: ClassVar[dict[str, Any]] = {"kind": "vq", "mixtures": None}

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        encoder, hmm = task.fitted(30, **self.changes)
        *runs, test = (encoder.observations(encoder.coordinates(own)) for own in task.points)
        beliefs, log_likelihood = Filter(hmm).weigh(test)
        self.states = hmm.viterbi(test) if task.trial.paper else beliefs.argmax(axis=1)
        self.log_likelihood = log_likelihood / len(test)
        self.trained = np.concatenate([Filter(hmm).update(run) for run in runs])
        self.expected = beliefs @ hmm.transitions


class CdHmm(VqHmm):
    name, title, sizes = "cd", "CD-HMM", ("states", "components", "mixtures")
    changes: ClassVar[dict[str, Any]] = {"kind": "cd", "clusters": None}


class Ours(Method):
    name, title, sizes = "streamminer", "streamminer", CdHmm.sizes
    frozen = False
    forecasts: Forecasts

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        forecaster = Forecaster(replace(task.model, frozen=self.frozen))
        self.forecasts = forecaster.update(task.trial.counts, task.trial.ipc)
        self.states = None if self.frozen else task.phases[task.trained :]  # the same either way

    def next_phases(self) -> np.ndarray:
        return self.forecasts.probabilities.argmax(axis=1)

    def next_roots(self) -> np.ndarray:
        return np.sqrt(self.forecasts.vectors)

    def next_ipc(self) -> np.ndarray:
        return self.forecasts.ipc

    def waits(self) -> np.ndarray:
        return self.forecasts.intervals_to_change

    def followers(self) -> np.ndarray:
        return self.forecasts.after_change % (self.task.model.phase_count() + 1)


class OursFrozen(Ours):
    name, title, frozen = "frozen", "streamminer, frozen", True


class Own(Method):
    """A user's predictor, which is given one interval at a time."""

    kind: ClassVar[type[Predictor]]

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        predictor, known = self.kind(), task.model.phase_count()
        self._phases, self._shares, self._waits = [], [], []
        for step, phase in enumerate(np.where(task.phases == known, UNKNOWN, task.phases).tolist()):
            expected = ask(predictor, phase, task.roots[step], known)
            if step >= task.trained:
                self._phases.append(expected % (known + 1))
                self._shares.append(copy(predictor.next_shares()))
                self._waits.append(predictor.wait())

    def next_phases(self) -> np.ndarray:
        return np.array(self._phases)

    def next_roots(self) -> np.ndarray | None:
        shares = self._answers("next_shares", self._shares, self.task.test.shape[1:])
        return None if shares is None else np.sqrt(shares)

    def waits(self) -> np.ndarray | None:
        return self._answers("wait", self._waits, ())

    def _answers(self, query: str, answers: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray | None:
        if all(answer is None for answer in answers):
            return None
        if any(answer is None or np.shape(answer) != shape or not np.min(answer) >= 0 for answer in answers):
            wanted = f"{shape[0]} numbers" if shape else "a number"
            raise StreamMinerError(f"{self.name}.{query} must give {wanted}, from 0 up, after every interval")
        return np.array(answers, np.float64)


def methods(given: Iterable[Given] = ()) -> list[type[Method]]:
    """Ours and the baselines, and then the user's own predictors."""
    kinds: list[type[Method]] = [LastValue, MovingAverage, Prior, HistoryTable, RunLengthMarkov, KMeans, VqHmm, CdHmm]
    kinds += [OursFrozen, Ours]
    for own in own_predictors(given):
        if any(_is_named(kind, own.__name__) for kind in kinds):
            raise UsageError(f"there is already a predictor named {own.__name__}: rename the class")
        kinds.append(type(own.__name__, (Own,), {"kind": own, "name": own.__name__, "title": own.__name__}))
    return kinds


def method_named(name: str, kinds: Sequence[type[Method]]) -> type[Method]:
    for kind in kinds:
        if _is_named(kind, name):
            return kind
    raise UsageError(f"`kind` must be one of {', '.join(kind.name for kind in kinds)}, not {name!r}")


def _is_named(kind: type[Method], name: str) -> bool:
    """By its name or its title, whatever the letter case and punctuation."""
    return _plain(name) in (_plain(kind.name), _plain(kind.title))


def _plain(name: str) -> str:
    return re.sub(r"\W", "", name.lower())
