"""Every predictor that `evaluate` and `sweep` score. To add one, write its class here and put it in `PREDICTORS`.

The VQ-HMM, the CD-HMM and k-means are the methods of Otte and Richardson, "An HMM Applied to Semi-Online Program
Phase Analysis".
"""

import re
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from streamminer.errors import UsageError
from streamminer.phases.evaluation.trials import Trial
from streamminer.phases.forecast import Forecaster, Forecasts
from streamminer.phases.hmm import Filter
from streamminer.phases.hmm.emissions import normalised
from streamminer.phases.labelling import Labeller
from streamminer.phases.model import PhaseModel
from streamminer.phases.options import Training
from streamminer.phases.training import filled_roots, fit, fit_hmm
from streamminer.phases.vectors import root_shares


class Task:
    """What the predictors share. Whatever takes time is worked out only if one asks for it.

    Attributes:
        runs, test: the root shares of each training run, and of the test.
        roots: all of those in one array, whose first `trained` rows are from training.
    """

    def __init__(self, trial: Trial, settings: Training, model: PhaseModel | None = None, level: str = "fine") -> None:
        self.trial, self.settings, self._model, self._level = trial, settings, model, level
        self.runs = filled_roots(trial.training, settings)
        self.trained, self.roots = sum(map(len, self.runs)), np.vstack([*self.runs, root_shares(trial.counts)])
        self.test = self.roots[self.trained :]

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
        """The k-means cluster of each of `roots`. The codebook of a VQ-HMM is that clustering."""
        count = self.settings.clusters or self.settings.states
        settings = replace(self.settings, kind="vq", clusters=count, states=1 if count else None, mixtures=None)
        encoder, _ = fit_hmm(self.runs, settings, iterations=0)
        return encoder.observations(encoder.coordinates(self.roots))


class Predictor(ABC):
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
    def next_roots(self) -> np.ndarray: ...

    def next_ipc(self) -> np.ndarray | None:
        return None


class LastValue(Predictor):
    name, title = "last", "last value"

    def next_phases(self) -> np.ndarray:
        return self.task.phases[self.task.trained :]

    def next_roots(self) -> np.ndarray:
        return self.task.test

    def next_ipc(self) -> np.ndarray:
        return self.task.trial.ipc


class Prior(Predictor):
    """Always expects what was usual in training."""

    name, title = "prior", "prior model"

    def next_phases(self) -> np.ndarray:
        return np.full(len(self.task.test), np.bincount(self.task.phases[: self.task.trained]).argmax())

    def next_roots(self) -> np.ndarray:
        return np.tile(self.task.roots[: self.task.trained].mean(axis=0), (len(self.task.test), 1))


class _Table(Predictor):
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


class _ByState(Predictor):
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
        encoder, hmm = fit_hmm(task.runs, replace(task.settings, **self.changes))
        *runs, test = (encoder.observations(encoder.coordinates(own)) for own in (*task.runs, task.test))
        beliefs, log_likelihood = Filter(hmm).weigh(test)
        self.states, self.log_likelihood = beliefs.argmax(axis=1), log_likelihood / len(test)
        self.trained = np.concatenate([Filter(hmm).update(run) for run in runs])
        self.expected = beliefs @ hmm.transitions


class CdHmm(VqHmm):
    name, title, sizes = "cd", "CD-HMM", ("states", "components", "mixtures")
    changes: ClassVar[dict[str, Any]] = {"kind": "cd", "clusters": None}


class Ours(Predictor):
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


class OursFrozen(Ours):
    name, title, frozen = "frozen", "streamminer, frozen", True


PREDICTORS: list[type[Predictor]] = [LastValue, Prior, HistoryTable, RunLengthMarkov, KMeans, VqHmm, CdHmm]
PREDICTORS += [OursFrozen, Ours]


def predictor_named(name: str) -> type[Predictor]:
    """By its name or its title, whatever the letter case and punctuation."""
    for kind in PREDICTORS:
        if _plain(name) in (_plain(kind.name), _plain(kind.title)):
            return kind
    raise UsageError(f"`kind` must be one of {', '.join(kind.name for kind in PREDICTORS)}, not {name!r}")


def _plain(name: str) -> str:
    return re.sub(r"\W", "", name.lower())
