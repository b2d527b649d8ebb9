"""One program on two machines, as results."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from streamminer.options import Measure
from streamminer.results.episodes import Episode, sides
from streamminer.results.estimate import Estimate as Estimate
from streamminer.results.estimate import Estimated as Estimated
from streamminer.results.result import Result, Table


@dataclass(frozen=True)
class Change:
    """The same instructions on both machines: a whole run, a phase, a function or a program block.

    Attributes:
        share: of the run's instructions.
        speedup: after_ipc / before_ipc; 0 where either is 0.
        where: the main functions of a phase; the place and the events of a block.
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


@dataclass(frozen=True)
class EpisodeChange:
    """One episode on both machines.

    Rates are counts per 1,000 instructions, and costs are cycles at stake (association, not cause).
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
        frequency: the number of blocks with this rule and this change.
        confidence: frequency / the number of blocks with this rule.
    """

    before: Episode
    episode: Episode
    change: str
    frequency: int
    confidence: float


@dataclass(frozen=True)
class Pair:
    """One program on two machines. Functions and blocks come with the most cycles on the second machine first.

    Attributes:
        before, after: the names of the two runs.
        timeline: (first instruction, IPC before, IPC after, phase) of at most 1,024 equal stretches.
        by_rate, by_cost: the episodes whose rate, or cost, changed most.
        costliest: the episodes with the most cycles at stake on the second machine.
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


@dataclass(frozen=True)
class Comparison(Result):
    """Every pair, and the `rule => change` table over the blocks of them all.

    `measure` counted the episodes. `level_width` is the IPC step of a level; None for up, down and same.
    """

    pairs: tuple[Pair, ...] = ()
    rules: tuple[RuleChange, ...] = ()
    measure: Measure = field(default_factory=Measure)
    level_width: float | None = None

    TABLES = ("phases", "overall", "functions", "blocks", "costliest", "by_cost", "by_rate", "rules")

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
