"""One program on two machines: compare the runs, and estimate the second machine's IPC for a new program."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamminer.comparison.comparer import Comparer as Comparer
    from streamminer.comparison.comparer import compare as compare
    from streamminer.comparison.estimating import estimate as estimate
    from streamminer.comparison.model import SpeedModel as SpeedModel
    from streamminer.comparison.model import learn as learn
    from streamminer.comparison.model import load_model as load_model

_MODULES = {
    "Comparer": "comparer",
    "compare": "comparer",
    "estimate": "estimating",
    "SpeedModel": "model",
    "learn": "model",
    "load_model": "model",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that an estimate does not load the miner."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
