"""Live episode mining and phase prediction for architecture simulators.

Names are imported on first use, so that the command line starts without numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamminer.episodes.derived import IpcClasses
    from streamminer.episodes.occurrences import find_occurrences
    from streamminer.errors import StreamMinerError
    from streamminer.events import Batch
    from streamminer.pipeline.miner import Miner
    from streamminer.pipeline.whole import mine
    from streamminer.snapshots.episodes import Measure
    from streamminer.snapshots.run import Query, Snapshot

__all__ = [
    "Batch",
    "IpcClasses",
    "Measure",
    "Miner",
    "Query",
    "Snapshot",
    "StreamMinerError",
    "find_occurrences",
    "mine",
]

_HOMES = {
    "Batch": "events",
    "IpcClasses": "episodes.derived",
    "Measure": "snapshots.episodes",
    "Miner": "pipeline.miner",
    "Query": "snapshots.run",
    "Snapshot": "snapshots.run",
    "StreamMinerError": "errors",
    "find_occurrences": "episodes.occurrences",
    "mine": "pipeline.whole",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamminer' has no attribute {name!r}")
    return getattr(import_module(f"streamminer.{_HOMES[name]}"), name)
