"""Many programs on many machines, and groups of runs, as results."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from streamminer.results.comparison import Difference
from streamminer.results.result import Result, Table

State = Literal["complete", "incomplete", "failed", "missing", "queued", "running"]


@dataclass(frozen=True)
class Cell:
    """One program on one machine.

    Attributes:
        run: its file, endpoint or command.
        problem: why it has no speed-up.
        speedup: the baseline's cycles over its own.
        causes: its cycle stack, which sums to `cycles`. With several cores it is their mean.
        changes: the difference from the baseline by cause, the largest first. `function` holds most of each, if any.
        functions: the cycle stack of each function that holds a thousandth of the run.
        rates: each named pattern's minimal occurrences per 1,000 cycles.
        settings: the machine's.
        progress, phase: while it runs, the share that is done, and where it is now.
    """

    program: str = ""
    machine: str = ""
    run: str = ""
    state: State = "missing"
    problem: str = ""
    instructions: int | None = None
    cycles: int | None = None
    ipc: float | None = None
    speedup: float | None = None
    causes: dict[str, int] = field(default_factory=dict)
    events: dict[str, int] = field(default_factory=dict)
    changes: tuple[Difference, ...] = ()
    functions: dict[str, dict[str, int]] = field(default_factory=dict)
    rates: dict[str, float] = field(default_factory=dict)
    settings: dict[str, float | str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    progress: float | None = None
    phase: str = ""

    @property
    def title(self) -> str:
        return f"{self.program} on {self.machine}" if self.machine else self.run


@dataclass(frozen=True)
class Mean:
    """A machine's geometric mean over the `programs` that have a speed-up on it, and over those common to all."""

    machine: str
    speedup: float | None
    programs: int
    common_speedup: float | None
    common_programs: int


@dataclass(frozen=True)
class Curve:
    """Machines that differ in one setting only, in its order."""

    setting: str
    machines: tuple[str, ...]
    values: tuple[float, ...]


@dataclass(frozen=True)
class Group:
    """Runs, by position, and what they have in common: each item with the number of them that have it."""

    runs: tuple[int, ...]
    common: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Grouping:
    """By "causes", "episodes" or "rules". For the last two, `shared` counts the items that each two runs share."""

    by: str
    groups: tuple[Group, ...]
    shared: tuple[tuple[int, ...], ...] = ()


@dataclass(frozen=True)
class Study(Result):
    """`cells` has every program on every machine, a program at a time. The baseline is the first machine.

    Attributes:
        groups: the programs that each cause holds back most on the baseline.
    """

    baseline: str
    programs: tuple[str, ...]
    machines: tuple[str, ...]
    cells: tuple[Cell, ...]
    means: tuple[Mean, ...]
    curves: tuple[Curve, ...] = ()
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    TABLES = ("runs", "means", "causes")

    def row(self, program: str) -> tuple[Cell, ...]:
        first = self.programs.index(program) * len(self.machines)
        return self.cells[first : first + len(self.machines)]

    def cell(self, program: str, machine: str) -> Cell:
        return self.row(program)[self.machines.index(machine)]

    @cached_property
    def causes(self) -> tuple[str, ...]:
        """Those of any run, in the order in which they are stacked."""
        names = dict.fromkeys(name for cell in self.cells for name in cell.causes)
        return tuple(sorted(names, key=lambda name: (name != "retiring", name != "execution", name == "idle", name)))

    def json_fields(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if name != "causes"}

    def table(self, name: str) -> Table:
        """Only a complete run has figures here, so that no part of one enters a mean taken later."""
        if name == "means":
            return None, self.means
        if name == "causes":
            columns = {"program": str, "machine": str, "cause": str, "cycles": int, "share": float, "events": int}
            return columns | {"change": int}, self._cause_rows()
        texts = dict.fromkeys(("program", "machine", "state", "run", "problem"), str)
        figures = {"speedup": float, "ipc": float, "cycles": int, "instructions": int}
        patterns = list(dict.fromkeys(name for cell in self.cells for name in cell.rates))
        more = {f"{own}_cycles": int for own in self.causes} | {f"{own}_rate": float for own in patterns}
        named = [pair for cell in self.cells for pair in cell.settings.items() if pair[0] not in texts | figures | more]
        settings: dict[str, type] = {name: float for name, _ in named}
        settings |= {name: str for name, value in named if isinstance(value, str)}

        def row(cell: Cell) -> tuple[Any, ...]:
            numbers = [getattr(cell, name) for name in figures]
            numbers += [cell.causes.get(own, 0) if cell.causes else None for own in self.causes]
            numbers += map(cell.rates.get, patterns)
            return (
                *(getattr(cell, name) or None for name in texts),
                *(own if cell.state == "complete" else None for own in numbers),
                *(kind(cell.settings[name]) if name in cell.settings else None for name, kind in settings.items()),
            )

        return texts | figures | more | settings, map(row, self.cells)

    def _cause_rows(self) -> Iterator[tuple[Any, ...]]:
        for cell in (cell for cell in self.cells if cell.state == "complete" and cell.causes):
            changes = {row.cause: row.change for row in cell.changes}
            for cause in self.causes:
                own, change = cell.causes.get(cause, 0), changes.get(cause, 0) if cell.speedup else None
                yield cell.program, cell.machine, cause, own, own / (cell.cycles or 1), cell.events.get(cause), change
