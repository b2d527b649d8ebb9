"""The model file: `MAGIC`, a version and a CRC-32 of the rest, then one msgpack map with raw little-endian arrays."""

import struct
import zlib
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.files import atomic_output
from streamminer.phases.emissions import Emissions, Mixtures, Symbols
from streamminer.phases.features import NAMED_COLUMNS, UNITS, WIDTH
from streamminer.phases.model import MEMORY_INTERVALS, PhaseModel
from streamminer.phases.settings import FEATURES, LEVELS, LIMITS, MAX_COLUMNS, Settings

MAGIC = b"SMPHASES"
VERSION = 1
MAX_BYTES = 128 * 2**20
_HEADER = struct.Struct("<8sII")
_LARGEST = 1e30


def write_model(model: PhaseModel, path: str | Path) -> None:
    body = msgspec.msgpack.encode(model, enc_hook=lambda array: (array.dtype.str, array.shape, array.tobytes()))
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
        model = msgspec.msgpack.decode(body, type=PhaseModel, dec_hook=_decoded)
        _check(model)
    except (ValueError, TypeError, OverflowError, RecursionError, msgspec.MsgspecError) as error:
        raise StreamMinerError(f"{path}: the phase model is damaged ({error}): train it again") from error
    return model


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is wrong")


def _decoded(kind: type, stored: Any) -> Any:
    if kind is Emissions:
        return msgspec.convert(stored, Symbols if "probabilities" in stored else Mixtures, dec_hook=_decoded)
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
    Settings(window=features.window, skip=features.skip, states=states, components=axes)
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
        remembered <= MEMORY_INTERVALS and _shaped(model.remembered_roots, remembered, width, dtype="<u2"), "a row"
    )
    _require(_shaped(model.remembered_ipc, remembered, largest=_LARGEST), "an IPC")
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
    if isinstance(emissions, Symbols):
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
