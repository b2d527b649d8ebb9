"""A whole run at one moment, and the questions a view may ask of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from streamminer.errors import UsageError
from streamminer.snapshots.arguments import convert_fields, names, unless, whole
from streamminer.snapshots.blocks import Blocks
from streamminer.snapshots.episodes import Episode, EpisodeRow, Measure, Mined, Rule, Span
from streamminer.snapshots.notebook import html_tables
from streamminer.snapshots.phases import Phases
from streamminer.snapshots.records import COLUMNS, frame

if TYPE_CHECKING:
    import polars

SORTS = ("surprise", "count", "cost", "lift", "length", "change", "confidence")
SHOWS = ("surprising", "all", "closed", "maximal")
SPANS = ("run", "recent", "interval")


@dataclass(frozen=True)
class Alert:
    """A named pattern crossed its limit. Rates are occurrences per 1,000 cycles."""

    name: str
    cycle: int
    rate: float
    limit: float


@dataclass(frozen=True)
class Query:
    """Which episodes and rules a snapshot lists, and in what order.

    Attributes:
        measure: None for every measure being counted.
        span: the whole run, the recent intervals, or the last finished interval.
        sort: one of `SORTS`; the largest comes first unless `ascending`.
        top: the most episodes, and the most rules, to list; None for all.
        show: "all", "surprising" (fold away what parts or a longer episode explain), "closed" or "maximal".
        or_frequent: if no episode is surprising, list the most frequent instead.
        containing: keep episodes in which some type name contains this text.
        first, last: keep episodes that start, or end, with one of these types.
        distinct: keep episodes in which no type repeats.
        details: how many of the leading episodes get their `Detail`.
        opened: an episode to list first, with its `Detail`; the rules are then those it takes part in.
    """

    measure: Measure | None = None
    span: Span = "run"
    sort: str = "surprise"
    ascending: bool = False
    top: int | None = None
    show: str = "all"
    containing: str = ""
    first: tuple[str, ...] = ()
    last: tuple[str, ...] = ()
    min_length: int = 1
    distinct: bool = False
    details: int = 0
    opened: Episode | None = None
    or_frequent: bool = False

    def __post_init__(self) -> None:
        convert_fields(self, names, "first", "last")
        convert_fields(self, unless(names), "opened")
        convert_fields(self, whole, "min_length", "details")
        convert_fields(self, unless(whole), "top")
        for option, value, choices in (
            ("sort", self.sort, SORTS),
            ("show", self.show, SHOWS),
            ("span", self.span, SPANS),
        ):
            if value not in choices:
                raise UsageError(f"--{option} must be one of {', '.join(choices)}, not {value!r}")
        if self.top is not None and self.top < 1:
            raise UsageError(f"--top must be at least 1, not {self.top}")


@dataclass(frozen=True)
class Snapshot:
    """Everything known of a run at one moment. See `Source` and `Status` for the fields they share with it.

    Attributes:
        final: no more events will come.
        ipc_history: (cycle, IPC from that cycle on), at most 1,024 points over the whole run.
        events: all that were read in the chosen cycles and core; `totals` counts the types that were mined.
        results: one for each measure asked for, and each core mined apart.
        series: an event stands for a type in one interval, so `totals` counts intervals.
        query: the question that `results` answer.
    """

    name: str = ""
    machine: str = ""
    state: str = "waiting"
    final: bool = False
    complete: bool = True
    progress: float | None = None
    events: int = 0
    first_cycle: int | None = None
    last_cycle: int | None = None
    events_per_second: float = 0.0
    lag_events: int = 0
    lost_events: int = 0
    totals: dict[str, int] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    modelled_time: bool = False
    instructions: int = 0
    ipc: float | None = None
    ipc_history: tuple[tuple[int, float], ...] = ()
    results: tuple[Mined, ...] = ()
    phases: Phases | None = None
    alerts: tuple[Alert, ...] = ()
    notes: tuple[str, ...] = ()
    blocks: Blocks | None = None
    query: Query | None = None
    series: bool = False

    @property
    def episodes(self) -> tuple[EpisodeRow, ...]:
        """The episodes of the first result."""
        return self.results[0].episodes if self.results else ()

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The rules of the first result."""
        return self.results[0].rules if self.results else ()

    def frame(self, table: str = "episodes") -> polars.DataFrame:
        """The "episodes", "rules" or "patterns" of every result as a polars data frame."""
        return frame(self.results, table)

    def _repr_html_(self) -> str:
        return html_tables({table: self.frame(table) for table in COLUMNS})


class Feed(Protocol):
    """A run being mined in the background. Neither method blocks, so a view never holds up the miner."""

    query: Query

    def latest(self) -> Snapshot:
        """The newest snapshot; the same object until there is a newer one."""

    def ask(self, query: Query) -> None:
        """Make later snapshots answer `query`. A measure not yet counted is started."""
