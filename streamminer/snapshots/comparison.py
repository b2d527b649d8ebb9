"""One program on two machines, and the estimate for a new program, as results."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from streamminer.errors import UsageError
from streamminer.snapshots.episodes import Episode, Measure
from streamminer.snapshots.notebook import html_tables

if TYPE_CHECKING:
    import polars

TABLES = ("overall", "phases", "functions", "blocks", "costliest", "by_cost", "by_rate", "rules")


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
class Comparison:
    """Every pair, and the `rule => change` table over the blocks of them all.

    `measure` counted the episodes. `level_width` is the IPC step of a level; None for up, down and same.
    """

    pairs: tuple[Pair, ...] = ()
    rules: tuple[RuleChange, ...] = ()
    measure: Measure = field(default_factory=Measure)
    level_width: float | None = None

    def rows(self, *tables: str) -> Iterator[dict[str, Any]]:
        """The flat rows of these `TABLES`, or of all, over every pair. "run" is the name of a pair's first run."""
        spell = self.measure.spell
        for table in tables or TABLES:
            if table not in TABLES:
                raise UsageError(f"the table must be one of {', '.join(TABLES)}, not {table!r}")
            if table == "rules":
                for rule in self.rules:
                    sides = {"if": spell(rule.before), "then": spell(rule.episode)}
                    figures = {name: getattr(rule, name) for name in ("change", "frequency", "confidence")}
                    yield {"table": table, **sides, **figures}
                continue
            for pair in self.pairs:
                for row in [pair.overall] if table == "overall" else getattr(pair, table):
                    spelled = {"episode": spell(row.episode)} if isinstance(row, EpisodeChange) else {}
                    yield {"table": table, "run": pair.before, **vars(row), **spelled}

    def frame(self, table: str = "phases") -> polars.DataFrame:
        """One of `TABLES` as a polars data frame."""
        import polars

        return polars.DataFrame(list(self.rows(table)), infer_schema_length=None).drop("table", strict=False)

    def _repr_html_(self) -> str:
        return html_tables({table: self.frame(table) for table in TABLES})


@dataclass(frozen=True)
class Estimated:
    """The IPC expected on the second machine for a whole run or one phase.

    Attributes:
        share: of the run's instructions.
        low, high: the interval around `ipc`.
        unfamiliar_share: the share of its cycles spent in behaviour unlike anything in training.
    """

    name: str
    share: float
    before_ipc: float
    ipc: float
    low: float
    high: float
    unfamiliar_share: float
    where: str = ""


@dataclass(frozen=True)
class Estimate:
    """A new program's IPC on the second machine. Intervals aim to hold with probability `level`."""

    name: str
    overall: Estimated
    level: float
    before_machine: str = ""
    after_machine: str = ""
    trained_on: tuple[str, ...] = ()
    phases: tuple[Estimated, ...] = ()
    notes: tuple[str, ...] = ()

    def rows(self) -> Iterator[dict[str, Any]]:
        """The whole run, then each phase."""
        return ({"run": self.name, **vars(part)} for part in (self.overall, *self.phases))

    def frame(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(list(self.rows()))

    def _repr_html_(self) -> str:
        return html_tables({f"estimated IPC, with a {self.level:.0%} interval": self.frame()})
