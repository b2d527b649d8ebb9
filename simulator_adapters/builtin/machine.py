"""Reads and checks a machine's TOML file."""

import tomllib
from pathlib import Path

from simulator_adapters.builtin.catalogue import machine_path
from streamminer.errors import StreamMinerError

RANGES = {
    "core.width": (1, 64),
    "core.reorder_buffer": (1, 4096),
    "core.in_order": (False, True),
    "core.front_end_cycles": (1, 1000),
    "core.memory_ports": (1, 64),
    "core.load_speculation": (False, True),
    "core.multiply_cycles": (1, 1000),
    "core.divide_cycles": (1, 1000),
    "core.stall_cycles": (1, 1_000_000),
    "predictor.counters": (1, 1 << 24),
    "predictor.history_bits": (0, 24),
    "predictor.targets": (1, 1 << 20),
    "predictor.return_stack": (1, 1 << 16),
    "l1i.bytes": (8, 1 << 24),
    "l1i.ways": (1, 64),
    "l1d.bytes": (8, 1 << 24),
    "l1d.ways": (1, 64),
    "l1d.cycles": (1, 1000),
    "l1d.misses_in_flight": (1, 1024),
    "l2.bytes": (8, 1 << 28),
    "l2.ways": (1, 64),
    "l2.cycles": (1, 10_000),
    "memory.line_bytes": (8, 4096),
    "memory.cycles": (1, 100_000),
}
POWERS_OF_TWO = ("predictor.counters", "predictor.targets", "predictor.return_stack", "memory.line_bytes")
CACHES = ("l1i", "l1d", "l2")

Machine = dict[str, int]
"""Every setting in `RANGES`, by its name there."""


def load_machine(machine: str | Path) -> Machine:
    """The settings of a shipped machine or a TOML file. Those it leaves out are the narrow machine's."""
    path = machine_path(machine)
    settings = _read(machine_path("narrow")) | _read(path)
    for name in POWERS_OF_TWO:
        if settings[name].bit_count() != 1:
            raise StreamMinerError(f"{path}: {name} is {settings[name]}: it must be a power of two")
    for cache in CACHES:
        sets, rest = divmod(settings[f"{cache}.bytes"], settings[f"{cache}.ways"] * settings["memory.line_bytes"])
        if rest or sets.bit_count() != 1:
            raise StreamMinerError(f"{path}: {cache}.bytes must be {cache}.ways x memory.line_bytes x a power of two")
    return settings


def _read(path: Path) -> Machine:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise StreamMinerError(f"{path}: not a TOML file: {error}") from error
    settings: Machine = {}
    for section, table in document.items():
        inner = {f"{section}.{key}": value for key, value in table.items()} if isinstance(table, dict) else None
        settings |= {section: table} if inner is None else inner
    for name, value in settings.items():
        if name not in RANGES:
            raise StreamMinerError(f"{path}: unknown setting {name}: the settings are {', '.join(RANGES)}")
        least, most = RANGES[name]
        if type(value) is not type(least) or not least <= value <= most:
            wanted = "true or false" if most is True else f"a whole number from {least} to {most:,}"
            raise StreamMinerError(f"{path}: {name} is {value!r}: it must be {wanted}")
    return settings
