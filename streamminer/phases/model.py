"""A trained phase model, and its file.

The file is `MAGIC`, a version and a CRC-32 of the rest, then one msgpack map with raw little-endian arrays.
The names of the fields are its keys, so they must not change. Version 1 kept only the last intervals of
training, so it has no `course` and no `remembered_rows`.
"""

from __future__ import annotations

import struct
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.files import atomic_output
from streamminer.options import LEVELS, PhaseLevel
from streamminer.phases.clustering import products
from streamminer.phases.hmm import HiddenMarkovModel
from streamminer.phases.hmm.emissions import Emissions, Mixtures, SymbolEmissions
from streamminer.phases.options import FEATURES, LIMITS, MAX_COLUMNS, Training
from streamminer.phases.vectors import NAMED_COLUMNS, UNITS, WIDTH, Features
from streamminer.results.phases import ModelSummary, Phases

REMEMBERED_INTERVALS = 4096
MEMORY_INTERVALS = 6144
ROOT_SCALE = 65_535

MAGIC = b"SMPHASES"
VERSION = 2
MAX_BYTES = 128 * 2**20
_HEADER = struct.Struct("<8sII")
_LARGEST = 1e30


@dataclass(frozen=True)
class VectorEncoder:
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
        remembered_roots, remembered_ipc: intervals of training, on which a forecaster warms up.
            Roots are scaled by `ROOT_SCALE`.
        course, remembered_rows: the state of every interval of training, and which of them are the remembered ones.
        descriptions: for each level, the phases as they were in training.
        landmarks: the start address and name of the functions in which training spent most time.
        level, frozen: how runs are followed; see `at`.
    """

    features: Features
    encoder: VectorEncoder
    hmm: HiddenMarkovModel
    exemplars: np.ndarray
    strangeness_limit: float
    groups: dict[str, np.ndarray]
    remembered_roots: np.ndarray
    remembered_ipc: np.ndarray
    course: np.ndarray = field(default_factory=lambda: np.empty(0))
    remembered_rows: np.ndarray = field(default_factory=lambda: np.empty(0))
    descriptions: dict[str, Phases] = field(default_factory=dict)
    landmarks: tuple[tuple[int, str], ...] = ()
    trained_on: str = ""
    level: str = "fine"
    frozen: bool = False

    def at(self, level: str | None = "fine", frozen: bool = False) -> PhaseModel:
        """The same model, naming the phases of `level`. If `frozen`, its forecasts learn nothing from a run."""
        return replace(self, level=PhaseLevel(level=level).level or "fine", frozen=frozen)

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
        body = msgspec.msgpack.encode(self, enc_hook=lambda array: (array.dtype.str, array.shape, array.tobytes()))
        with atomic_output(path) as file:
            file.write(_HEADER.pack(MAGIC, VERSION, zlib.crc32(body)) + body)


def load_model(path: str | Path) -> PhaseModel:
    """Read and check a model. The file holds only numbers and names; nothing in it is ever run."""
    with Path(path).open("rb") as file:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(MAGIC):
            raise StreamMinerError(f"{path}: not a phase model: make one with `streamminer phases train`")
        _, version, checksum = _HEADER.unpack(header)
        if not 1 <= version <= VERSION:
            raise StreamMinerError(
                f"{path}: a phase model of version {version}, and this streamminer reads up to {VERSION}: "
                "upgrade, or train it again"
            )
        body = file.read(MAX_BYTES)
    try:
        _require(zlib.crc32(body) == checksum, "its checksum")
        model = msgspec.msgpack.decode(body, type=PhaseModel, dec_hook=_decoded)
        if version == 1:  # its course is as long as what it remembers, and the states of those rows are never read
            rows = np.arange(min(model.remembered_ipc.size, REMEMBERED_INTERVALS))
            model = replace(model, course=np.zeros(len(rows), np.uint16), remembered_rows=rows)
        _check(model)
    except (ValueError, TypeError, OverflowError, RecursionError, msgspec.MsgspecError) as error:
        raise StreamMinerError(f"{path}: the phase model is damaged ({error}): train it again") from error
    return model


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is wrong")


def _decoded(kind: type, stored: Any) -> Any:
    if kind is Emissions:
        return msgspec.convert(stored, SymbolEmissions if "probabilities" in stored else Mixtures, dec_hook=_decoded)
    dtype, shape, data = msgspec.convert(stored, tuple[Literal["<f8", "<i8", "<u2"], list[int], bytes])
    return np.frombuffer(data, dtype).reshape(shape).copy()


def _all_finite(plain: Any) -> bool:
    if isinstance(plain, dict | list | tuple):
        return all(map(_all_finite, plain.values() if isinstance(plain, dict) else plain))
    return not isinstance(plain, float) or abs(plain) < _LARGEST


def _shaped(array: np.ndarray, *shape: int, dtype: str = "<f8", largest: float = 1e6) -> bool:
    return array.shape == shape and array.dtype == dtype and bool((np.abs(array) <= largest).all())


def _are_probabilities(array: np.ndarray, *shape: int) -> bool:
    return _shaped(array, *shape) and bool((array >= 0).all()) and np.allclose(array.sum(axis=-1), 1)


def _check(model: PhaseModel) -> None:
    """Kernels do not check bounds, so every shape and index is checked here."""
    features, encoder, hmm = model.features, model.encoder, model.hmm
    width, states, axes, used = features.width, len(hmm.start), len(encoder.axes), encoder.components
    Training(window=features.window, skip=features.skip, states=states, components=axes)
    _require(features.kind in (*FEATURES, "matrix") and features.unit in UNITS, "the kind of features")
    _require(1 <= width <= MAX_COLUMNS if features.kind == "matrix" else width == WIDTH, "the width")
    named = NAMED_COLUMNS if features.kind in ("types", "episodes") else 0
    _require(len(set(features.labels)) == len(features.labels) <= named, "the list of labels")
    _require(_shaped(encoder.mean, width) and _shaped(encoder.axes, axes, width) and 1 <= used <= axes, "an axis")
    _require(_shaped(encoder.codebook, len(encoder.codebook), used), "the codebook")
    _require(_are_probabilities(hmm.start, states) and _are_probabilities(hmm.transitions, states, states), "a move")
    _check_emissions(hmm.emissions, states, len(encoder.codebook), used)
    exemplars = len(model.exemplars)
    _require(1 <= exemplars <= 2 * LIMITS["states"] and _shaped(model.exemplars, exemplars, width), "an exemplar")
    _require(0 <= model.strangeness_limit <= 1, "the limit of strangeness")
    remembered = len(model.remembered_ipc)
    _require(
        remembered <= REMEMBERED_INTERVALS and _shaped(model.remembered_roots, remembered, width, dtype="<u2"), "a row"
    )
    _require(_shaped(model.remembered_ipc, remembered, largest=_LARGEST), "an IPC")
    intervals, rows = len(model.course), model.remembered_rows
    _require(_shaped(model.course, intervals, dtype="<u2", largest=states - 1), "the course of training")
    in_order = _shaped(rows, remembered, dtype="<i8", largest=intervals - 1) and (np.diff(rows, prepend=-1) > 0).all()
    _require(in_order, "the place of a row")
    _require(model.groups.keys() == model.descriptions.keys() == set(LEVELS), "the list of levels")
    _require(model.level in LEVELS, "the level")
    for level, groups in model.groups.items():
        described = model.descriptions[level]
        _require(_all_finite(msgspec.to_builtins(described)), "a phase's description")
        numbers = [phase.number for phase in described.phases]
        _require(_shaped(groups, states, dtype="<i8") and np.unique(groups).tolist() == numbers, "a group")
        _require(numbers == list(range(len(numbers))), "a phase's number")
        _require(_are_probabilities(np.array(described.transitions), len(numbers), len(numbers)), "a transition")
        _require(np.shape(described.emissions) == (len(numbers), len(described.emission_labels)), "an emission")
        _require(all(first <= last and phase in numbers for first, last, phase in described.timeline), "the timeline")


def _check_emissions(emissions: Emissions, states: int, symbols: int, axes: int) -> None:
    if isinstance(emissions, SymbolEmissions):
        fits = symbols <= LIMITS["clusters"] and _are_probabilities(emissions.probabilities, states, symbols)
        _require(fits, "a symbol's probability")
        return
    assert isinstance(emissions, Mixtures)
    mixtures = emissions.weights.size // states
    _require(not symbols and mixtures <= LIMITS["mixtures"], "the number of Gaussians")
    _require(_are_probabilities(emissions.weights, states, mixtures), "a Gaussian's weight")
    _require(_shaped(emissions.means, states, mixtures, axes), "a Gaussian's mean")
    variances = emissions.variances
    _require(_shaped(variances, states, mixtures, axes) and variances.min() > 1e-30, "a Gaussian's variance")
