"""The built-in simulator: an RV32IM interpreter that feeds an out-of-order timing model."""

from typing import TYPE_CHECKING, Any

from simulator_adapters.builtin.catalogue import MACHINES, WORKLOADS

if TYPE_CHECKING:
    from simulator_adapters.builtin.simulation import simulate

__all__ = ["MACHINES", "WORKLOADS", "simulate"]


def __getattr__(name: str) -> Any:
    """Imports numba only for those who simulate."""
    if name != "simulate":
        raise AttributeError(name)
    from simulator_adapters.builtin.simulation import simulate

    return simulate
