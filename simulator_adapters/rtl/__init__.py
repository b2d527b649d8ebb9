"""VexRiscv, a real RTL core, run under Verilator on the built-in simulator's programs."""

from simulator_adapters.rtl.runner import Core, simulate

__all__ = ["Core", "simulate"]
