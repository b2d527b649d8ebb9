"""A trained phase model, and its file."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from streamminer.phases.emissions import Mixtures
from streamminer.phases.features import Features
from streamminer.phases.hmm import HiddenMarkovModel
from streamminer.phases.recognition import products
from streamminer.phases.settings import LEVELS, check_choice
from streamminer.results.phases import ModelSummary, Phases

MEMORY_INTERVALS = 4096
ROOT_SCALE = 65_535


@dataclass(frozen=True)
class Encoder:
    """Turns root shares into what the hidden Markov model sees.

    Attributes:
        mean, axes: the centre of the training vectors, and their principal axes as rows.
        components: how many of the leading axes the model uses.
        codebook: the centre of each symbol, on those axes; no rows for a model of Gaussian mixtures.
    """

    mean: np.ndarray
    axes: np.ndarray
    components: int
    codebook: np.ndarray

    def coordinates(self, roots: np.ndarray) -> np.ndarray:
        return products(roots - self.mean, self.axes)

    def observations(self, coordinates: np.ndarray) -> np.ndarray:
        points = np.ascontiguousarray(coordinates[:, : self.components])
        if not len(self.codebook):
            return points
        return ((self.codebook**2).sum(axis=1) - 2 * products(points, self.codebook)).argmin(axis=1)


@dataclass(frozen=True)
class PhaseModel:
    """Names the phases of one program. Tracking a run never changes it.

    Attributes:
        exemplars: root shares that between them explain every interval of training.
        strangeness_limit: intervals stranger than this are in no known phase.
        groups: for each level, the phase of each state.
        remembered_roots, remembered_ipc: the last intervals of training, on which a forecaster warms up.
            Roots are scaled by `ROOT_SCALE`.
        descriptions: for each level, the phases as they were in training.
        landmarks: the start address and name of the functions in which training spent most time.
        level, frozen: how runs are followed; see `at`.
    """

    features: Features
    encoder: Encoder
    hmm: HiddenMarkovModel
    exemplars: np.ndarray
    strangeness_limit: float
    groups: dict[str, np.ndarray]
    remembered_roots: np.ndarray
    remembered_ipc: np.ndarray
    descriptions: dict[str, Phases] = field(default_factory=dict)
    landmarks: tuple[tuple[int, str], ...] = ()
    trained_on: str = ""
    level: str = "fine"
    frozen: bool = False

    def at(self, level: str = "fine", frozen: bool = False) -> PhaseModel:
        """The same model, naming the phases of `level`. If `frozen`, its forecasts learn nothing from a run."""
        check_choice("level", level, LEVELS)
        return replace(self, level=level, frozen=frozen)

    @property
    def kind(self) -> str:
        return "cd" if isinstance(self.hmm.emissions, Mixtures) else "vq"

    @property
    def remembered_counts(self) -> np.ndarray:
        return (self.remembered_roots / ROOT_SCALE) ** 2

    def phase_count(self, level: str | None = None) -> int:
        return int(self.groups[level or self.level].max()) + 1

    def summary(self) -> ModelSummary:
        features = self.features
        sizes = (self.encoder.components, *map(self.phase_count, ("states", "fine", "coarse")))
        return ModelSummary(
            self.trained_on, self.kind, features.kind, features.unit, features.window, features.skip, *sizes
        )

    def save(self, path: str | Path) -> None:
        """Write the model whole or not at all."""
        from streamminer.phases.storage import write_model

        write_model(self, path)


def load_model(path: str | Path) -> PhaseModel:
    """Read and check a model. The file holds only numbers and names; nothing in it is ever run."""
    from streamminer.phases.storage import read_model

    return read_model(path)
