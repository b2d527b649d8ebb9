"""The workloads and machines that ship with the simulator."""

from pathlib import Path
from typing import NamedTuple

from streamminer.errors import StreamMinerError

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
