"""Program phases: train a hidden Markov model on one run, then name and forecast the phases of the next."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamminer.phases.analysis import analyse as analyse
    from streamminer.phases.collector import VectorCollector as VectorCollector
    from streamminer.phases.evaluation import evaluate as evaluate
    from streamminer.phases.forecaster import Forecaster as Forecaster
    from streamminer.phases.model import PhaseModel as PhaseModel
    from streamminer.phases.model import load_model as load_model
    from streamminer.phases.simpoints import choose_simpoints as choose_simpoints
    from streamminer.phases.tracker import PhaseTracker as PhaseTracker
    from streamminer.phases.training import train as train

_MODULES = {
    "Forecaster": "forecaster",
    "PhaseModel": "model",
    "PhaseTracker": "tracker",
    "VectorCollector": "collector",
    "analyse": "analysis",
    "choose_simpoints": "simpoints",
    "evaluate": "evaluation",
    "load_model": "model",
    "train": "training",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line can read `settings` without loading numba."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
