"""The model file: `MAGIC`, a version and a CRC-32 of the rest, then one msgpack map with raw little-endian arrays."""

import struct
import zlib
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import msgpack
import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.files import atomic_output
from streamminer.phases.emissions import Mixtures, Symbols
from streamminer.phases.features import NAMED_COLUMNS, UNITS, WIDTH
from streamminer.phases.model import MEMORY_INTERVALS, PhaseModel
from streamminer.phases.settings import FEATURES, LEVELS, LIMITS, MAX_COLUMNS, Settings

MAGIC = b"SMPHASES"
VERSION = 1
MAX_BYTES = 128 * 2**20
_HEADER = struct.Struct("<8sII")
_LARGEST = 1e30


def write_model(model: PhaseModel, path: str | Path) -> None:
    def plain(array: np.ndarray) -> dict[str, Any]:
        return {"type": array.dtype.str, "shape": array.shape, "data": array.tobytes()}

    body = msgpack.packb(asdict(model), default=plain, unicode_errors="replace")
    with atomic_output(path) as file:
        file.write(_HEADER.pack(MAGIC, VERSION, zlib.crc32(body)) + body)


def read_model(path: str | Path) -> PhaseModel:
    with Path(path).open("rb") as file:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(MAGIC):
            raise StreamMinerError(f"{path}: not a phase model: make one with `streamminer phases train`")
        _, version, checksum = _HEADER.unpack(header)
        if version != VERSION:
            raise StreamMinerError(
                f"{path}: a phase model of version {version}, and this streamminer reads {VERSION}: "
                "upgrade, or train it again"
            )
        body = file.read(MAX_BYTES)
    try:
        _require(zlib.crc32(body) == checksum, "its checksum")
        model = _built(PhaseModel, msgpack.unpackb(body))
        _check(model)
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        raise StreamMinerError(f"{path}: the phase model is damaged ({error}): train it again") from error
    return model


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is wrong")


def _built(kind: Any, stored: Any) -> Any:
    """`stored` as the annotated type `kind`. Only types named in the model's own annotations are ever made."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        for option in arguments[:-1]:
            try:
                return _built(option, stored)
            except ValueError:
                continue
        return _built(arguments[-1], stored)
    holder = dict if kind is np.ndarray or is_dataclass(kind) else list if origin is tuple else origin or kind
    _require(type(stored) is holder and (kind is not float or abs(stored) < _LARGEST), "a field")
    if kind is np.ndarray:
        _require(stored.get("type") in ("<f8", "<i8", "<u2"), "an array's type")
        array = np.frombuffer(stored.get("data"), stored["type"]).reshape(stored.get("shape")).copy()
        _require((np.abs(array) < _LARGEST).all(), "an array's content")
        return array
    if origin is tuple:
        kinds = [arguments[0]] * len(stored) if arguments[-1] is ... else arguments
        return tuple(_built(*pair) for pair in zip(kinds, stored, strict=True))
    if origin is dict:
        return {key: _built(arguments[1], value) for key, value in stored.items()}
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        _require(stored.keys() <= {field.name for field in fields(kind)}, "a field's name")
        return kind(**{name: _built(hints[name], value) for name, value in stored.items()})
    return stored


def _shaped(array: np.ndarray, *shape: int, dtype: str = "<f8", largest: float = 1e6) -> bool:
    return array.shape == shape and array.dtype == dtype and bool((np.abs(array) <= largest).all())


def _are_probabilities(array: np.ndarray, *shape: int) -> bool:
    return _shaped(array, *shape) and bool((array >= 0).all()) and np.allclose(array.sum(axis=-1), 1)


def _check(model: PhaseModel) -> None:
    """Kernels do not check bounds, so every shape and index is checked here."""
    features, encoder, hmm = model.features, model.encoder, model.hmm
    width, states, axes, used = features.width, len(hmm.start), len(encoder.axes), encoder.components
    Settings(window=features.window, skip=features.skip, states=states, components=axes)
    _require(features.kind in (*FEATURES, "matrix") and features.unit in UNITS, "the kind of features")
    _require(1 <= width <= MAX_COLUMNS if features.kind == "matrix" else width == WIDTH, "the width")
    named = NAMED_COLUMNS if features.kind in ("types", "episodes") else 0
    _require(len(set(features.labels)) == len(features.labels) <= named, "the list of labels")
    _require(_shaped(encoder.mean, width) and _shaped(encoder.axes, axes, width) and 1 <= used <= axes, "an axis")
    _require(_shaped(encoder.codebook, len(encoder.codebook), used), "the codebook")
    _require(_are_probabilities(hmm.start, states) and _are_probabilities(hmm.transitions, states, states), "a move")
    _check_emissions(hmm.emissions, states, len(encoder.codebook), used)
    _require(_shaped(model.centres, states, width), "a centre")
    remembered = len(model.remembered_ipc)
    _require(
        remembered <= MEMORY_INTERVALS and _shaped(model.remembered_roots, remembered, width, dtype="<u2"), "a row"
    )
    _require(_shaped(model.remembered_ipc, remembered, largest=_LARGEST), "an IPC")
    _require(model.groups.keys() == model.descriptions.keys() == set(LEVELS), "the list of levels")
    for level, groups in model.groups.items():
        described = model.descriptions[level]
        numbers = [phase.number for phase in described.phases]
        _require(_shaped(groups, states, dtype="<i8") and np.unique(groups).tolist() == numbers, "a group")
        _require(numbers == list(range(len(numbers))), "a phase's number")
        _require(_are_probabilities(np.array(described.transitions), len(numbers), len(numbers)), "a transition")
        _require(np.shape(described.emissions) == (len(numbers), len(described.emission_labels)), "an emission")
        _require(all(first <= last and phase in numbers for first, last, phase in described.timeline), "the timeline")


def _check_emissions(emissions: Symbols | Mixtures, states: int, symbols: int, axes: int) -> None:
    if isinstance(emissions, Symbols):
        fits = symbols <= LIMITS["clusters"] and _are_probabilities(emissions.probabilities, states, symbols)
        _require(fits, "a symbol's probability")
        return
    mixtures = emissions.weights.size // states
    _require(not symbols and mixtures <= LIMITS["mixtures"], "the number of Gaussians")
    _require(_are_probabilities(emissions.weights, states, mixtures), "a Gaussian's weight")
    _require(_shaped(emissions.means, states, mixtures, axes), "a Gaussian's mean")
    variances = emissions.variances
    _require(_shaped(variances, states, mixtures, axes) and variances.min() > 1e-30, "a Gaussian's variance")
