"""How a researcher's own predictor joins the forecasts: in `predict`, `evaluate`, `sweep`, `mine` and `watch`."""

import inspect
import runpy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path

import numpy as np

from streamminer.errors import StreamMinerError, UsageError
from streamminer.results.phases import UNKNOWN


class Predictor(ABC):
    """Is given the intervals of training and then those of the run, one by one, so it cannot see the future.

    It is made without arguments, and goes by its class's name.
    """

    @abstractmethod
    def update(self, phase: int, shares: np.ndarray) -> int:
        """Take the phase and the vector of the interval just ended, and give the next phase. -1 is the unknown one."""

    def next_shares(self) -> np.ndarray | None:
        """The vector expected next, if it forecasts vectors."""
        return None

    def wait(self) -> float | None:
        """The intervals until another phase begins, if it forecasts that: 1 if the next interval is its first."""
        return None


Given = type | str | Path
_REGISTERED: dict[str, type[Predictor]] = {}


def register(kind: type[Predictor]) -> type[Predictor]:
    """A class decorator: the predictor then takes part in every forecast and evaluation of this process."""
    _REGISTERED[kind.__name__] = _checked(kind)
    return kind


def own_predictors(given: Iterable[Given] = ()) -> list[type[Predictor]]:
    """Those registered and those `given`. A Python file is run, and gives every predictor that it defines."""
    kinds = [kind for own in given for kind in (_defined_in(own) if isinstance(own, str | Path) else [_checked(own)])]
    return list((_REGISTERED | {kind.__name__: kind for kind in kinds}).values())


def ask(predictor: Predictor, phase: int, roots: np.ndarray, known: int) -> int:
    """The next phase, checked, of a model with `known` phases."""
    answer = predictor.update(phase, roots**2)
    if not isinstance(answer, Integral) or not UNKNOWN <= int(answer) < known:
        raise StreamMinerError(
            f"{type(predictor).__name__}.update gave {answer!r:.40}: return a phase from {UNKNOWN} to {known - 1}"
        )
    return int(answer)


def _is_predictor(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, Predictor) and not inspect.isabstract(kind)


def _checked(kind: type[Predictor]) -> type[Predictor]:
    if not _is_predictor(kind):
        raise UsageError(f"{kind!r} is no predictor: give a subclass of streamminer.phases.Predictor that has update")
    return kind


def _defined_in(path: str | Path) -> list[type[Predictor]]:
    if Path(path).suffix != ".py":
        raise UsageError(f"{path}: `predictors` takes a .py file that defines a subclass of Predictor")
    if kinds := list(filter(_is_predictor, runpy.run_path(str(path)).values())):
        return kinds
    raise StreamMinerError(f"{path}: defines no subclass of streamminer.phases.Predictor that has update")
