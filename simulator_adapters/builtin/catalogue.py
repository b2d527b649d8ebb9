"""The workloads and machines that ship with the simulator, and the settings that describe a machine."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamminer.errors import StreamMinerError
from streamminer.option_kinds import Options, number, option, whole
from streamminer.options import COMMON

FOLDER = Path(__file__).parent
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


class Workload(NamedTuple):
    """`rounds` is the default `repeat`, which gives a few million instructions."""

    description: str
    rounds: int = 12


WORKLOADS = {
    "alias": Workload("loads that now and then overtake a store to the same address"),
    "chase": Workload("a pointer chase through memory; width does not help"),
    "compress": Workload("phases: write a text, pack it, unpack it"),
    "crc": Workload("one tight loop of dependent table look-ups"),
    "graph": Workload("phases: wire a graph, search it, rank its vertices"),
    "hash": Workload("phases: clear a hash table, insert, look up"),
    "interpret": Workload("a bytecode interpreter; indirect jumps"),
    "matmul": Workload("matrix products; high IPC"),
    "mixed": Workload("phases: sort, matmul, chase, queens and alias in turn", rounds=4),
    "primes": Workload("phases: trial division, then Euclid's algorithm"),
    "queens": Workload("recursive backtracking; calls and returns"),
    "sort": Workload("quicksort; mispredicted branches"),
    "stencil": Workload("an image blur; high IPC"),
    "stream": Workload("a sweep over large arrays; misses that overlap"),
}

MACHINES = ("narrow", "wide", "inorder")


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """How a program is run, on any machine."""

    seed: int = option(1, whole(0, 2**32 - 1), COMMON, "Chooses the workload's input.")
    repeat: int | None = option(
        None, whole(1, 2**32 - 1), COMMON, "Rounds to run (enough for a few million instructions)."
    )
    scale: int = option(1, whole(1, 10_000), COMMON, "Multiplies the work in each round.")
    max_instructions: int | None = option(None, whole(1), COMMON, "End the run after this many instructions.")
    rate: float | None = option(None, number(metavar="N", above=True), COMMON, "At most N instructions a second.")


def workload_path(workload: str | Path) -> Path:
    """The ELF file of a shipped workload, or the user's own."""
    if workload in WORKLOADS:
        return FOLDER / "workloads" / "elf" / f"{workload}.elf"
    if not Path(workload).exists():
        raise StreamMinerError(
            f"{workload}: no such workload or file: give an ELF file or one of {', '.join(WORKLOADS)}"
        )
    return Path(workload)


def machine_path(machine: str | Path) -> Path:
    """The TOML file of a shipped machine, or the user's own."""
    if machine in MACHINES:
        return FOLDER / "machines" / f"{machine}.toml"
    if not Path(machine).exists():
        raise StreamMinerError(f"{machine}: no such machine or file: give a TOML file or one of {', '.join(MACHINES)}")
    return Path(machine)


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
