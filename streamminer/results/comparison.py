"""Two runs of one program, as results."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from streamminer.options import Measure
from streamminer.results.episodes import Episode, sides
from streamminer.results.result import Result, Table

OTHER_ROWS = "(other)"
"""The cause of the row that sums the differences which are not listed."""


@dataclass(frozen=True)
class Change:
    """The same instructions on both machines: a whole run, a phase, a function or a program block.

    Attributes:
        share: of the run's instructions.
        speedup: before_cycles / after_cycles; 0 where either is 0.
        where: the main functions of a phase; the place and the events of a block.
        after_instructions: those of the second run, if it is of another build.
    """

    name: str
    instructions: int
    share: float
    before_cycles: float
    after_cycles: float
    before_ipc: float
    after_ipc: float
    speedup: float
    where: str = ""
    after_instructions: int | None = None


@dataclass(frozen=True)
class Difference:
    """The cycles of one cause in both runs: in all, in one function, or on one line or else at one PC.

    Attributes:
        change: after_cycles - before_cycles.
        before_events, after_events: how many there were; for `retiring` and `execution`, the instructions.
        before_wait, after_wait: the cycles for each of those.
        line, before_line: in two builds, its place in the second and in the first; None where that has no such line.
    """

    cause: str
    change: int
    before_cycles: int
    after_cycles: int
    before_events: int | None = None
    after_events: int | None = None
    before_wait: float | None = None
    after_wait: float | None = None
    function: str | None = None
    line: str | None = None
    pc: int | None = None
    before_line: str | None = None


@dataclass(frozen=True)
class EpisodeChange:
    """One episode on both machines.

    Rates are counts per 1,000 instructions, and costs are cycles at stake.
    `function` (or a PC) is where most of its occurrences end on the second machine; `function_share` is how many.
    """

    episode: Episode
    before_rate: float
    after_rate: float
    before_cost: float | None = None
    after_cost: float | None = None
    function: str | None = None
    function_share: float | None = None


@dataclass(frozen=True)
class RuleChange:
    """`(before => episode) => change`: how the IPC of the blocks that hold a rule changed.

    Attributes:
        change: "up", "down" or "same"; or a signed level such as "+2".
        frequency: the runs of blocks with this rule and this change; with `each_block_once`, the blocks.
        confidence: frequency / the same for this rule and any change.
    """

    before: Episode
    episode: Episode
    change: str
    frequency: int
    confidence: float


@dataclass(frozen=True)
class Pair:
    """One program on two machines, or in two builds. Functions and blocks come costliest in the second run first.

    Attributes:
        before, after: the names of the two runs.
        timeline: (first instruction, IPC before, IPC after, phase) of at most 1,024 equal stretches.
        by_rate, by_cost: the episodes whose rate, or cost, changed most.
        costliest: the episodes with the most cycles at stake on the second machine.
        causes, function_causes, line_causes: three splits of the change in cycles, the largest part first.
        rates: each named pattern's minimal occurrences per 1,000 cycles, before and after.
        complete: neither run is known to lack a part of what was to be compared.
    """

    before: str
    after: str
    overall: Change
    before_machine: str = ""
    after_machine: str = ""
    timeline: tuple[tuple[int, float, float, int], ...] = ()
    phases: tuple[Change, ...] = ()
    functions: tuple[Change, ...] = ()
    blocks: tuple[Change, ...] = ()
    by_rate: tuple[EpisodeChange, ...] = ()
    by_cost: tuple[EpisodeChange, ...] = ()
    costliest: tuple[EpisodeChange, ...] = ()
    notes: tuple[str, ...] = ()
    causes: tuple[Difference, ...] = ()
    function_causes: tuple[Difference, ...] = ()
    line_causes: tuple[Difference, ...] = ()
    rates: dict[str, tuple[float, float]] = field(default_factory=dict)
    builds: bool = False
    complete: bool = True


@dataclass(frozen=True)
class Comparison(Result):
    """Every pair, and the `rule => change` table over the blocks of them all.

    `measure` counted the episodes. `level_width` is the IPC step of a level; None for up, down and same.
    """

    pairs: tuple[Pair, ...] = ()
    rules: tuple[RuleChange, ...] = ()
    measure: Measure = field(default_factory=Measure)
    level_width: float | None = None

    TABLES = (
        *("phases", "overall", "causes", "function_causes", "line_causes"),
        *("functions", "blocks", "costliest", "by_cost", "by_rate", "rules"),
    )

    def table(self, name: str) -> Table:
        return None, self._rows(name)

    def every_table(self) -> Table:
        """One table with the columns of all, and a column "table"."""
        return None, (
            {"table": name, **row} for name in ("overall", "phases", *self.TABLES[2:]) for row in self._rows(name)
        )

    def json_fields(self) -> dict[str, Any]:
        return vars(self) | {"rules": list(map(sides, self.rules))}

    def _rows(self, table: str) -> Iterator[dict[str, Any]]:
        """Over every pair; "run" is the name of a pair's first run."""
        spell = self.measure.spell
        if table == "rules":
            yield from (sides(rule) | {"if": spell(rule.before), "then": spell(rule.episode)} for rule in self.rules)
            return
        for pair in self.pairs:
            for row in [pair.overall] if table == "overall" else getattr(pair, table):
                spelled = {"episode": spell(row.episode)} if isinstance(row, EpisodeChange) else {}
                yield {"run": pair.before, **vars(row), **spelled}
