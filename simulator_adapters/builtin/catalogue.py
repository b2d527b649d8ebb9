"""The workloads and machines that ship with the simulator, and the settings that describe a machine."""

import configparser
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamminer.cycles.retiming.machines import Machine, check_caches, check_settings, machine_of
from streamminer.errors import StreamMinerError
from streamminer.option_kinds import Options, number, option, whole
from streamminer.options import COMMON
from streamminer.tables.text import decoded

FOLDER = Path(__file__).parent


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
    """Every setting. Those that a file leaves out are the narrow machine's."""
    settings = read_settings("narrow") | read_settings(machine)
    check_caches(settings, machine)
    return settings


def read_settings(machine: str | Path) -> Machine:
    """All those of a shipped machine or of gem5's config.ini, or those that a TOML file names."""
    path = machine_path(machine)
    if path.suffix.lower() != ".ini":
        return (_read(machine_path("narrow")) if machine in MACHINES else {}) | _read(path)
    from simulator_adapters.gem5.configuration import settings_of

    try:
        if settings := machine_of(settings_of(decoded(path.read_bytes()))):
            return settings
    except configparser.Error as error:
        raise StreamMinerError(f"{path}: not gem5's config.ini: {str(error).splitlines()[0]}") from error
    raise StreamMinerError(f"{path}: has no O3 or Minor core")


def _read(path: Path) -> Machine:
    try:
        document = tomllib.loads(decoded(path.read_bytes()))
    except ValueError as error:
        raise StreamMinerError(f"{path}: not a TOML file: {error}") from error
    settings: Machine = {}
    for section, table in document.items():
        inner = {f"{section}.{key}": value for key, value in table.items()} if isinstance(table, dict) else None
        settings |= {section: table} if inner is None else inner
    check_settings(settings, path)
    return settings
