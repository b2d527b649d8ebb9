"""A whole run at one moment, and the questions a view may ask of it."""

from dataclasses import dataclass, field
from typing import Protocol

from streamminer.snapshots.episodes import Episode, Measure, Mined, Span
from streamminer.snapshots.phases import Phases

SORTS = ("surprise", "count", "cost", "lift", "length", "change")


@dataclass(frozen=True)
class Alert:
    """A named pattern crossed its limit. Rates are occurrences per 1,000 cycles."""

    name: str
    cycle: int
    rate: float
    limit: float


@dataclass(frozen=True)
class Snapshot:
    """Everything known of a run at one moment. See `Source` and `Status` for the fields they share with it.

    Attributes:
        final: no more events will come.
        ipc_history: (cycle, IPC from that cycle on), at most 1,024 points over the whole run.
        results: one for each measure asked for.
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


@dataclass(frozen=True)
class Query:
    """Which episodes and rules a snapshot lists, and in what order.

    Attributes:
        measure: None for every measure being counted.
        span: the whole run, the recent intervals, or the last finished interval.
        sort: one of `SORTS`; the largest comes first unless `ascending`.
        top: the most episodes, and the most rules, to list; None for all.
        show: "all", "surprising" (fold away what parts or a longer episode explain), "closed" or "maximal".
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


class Feed(Protocol):
    """A run being mined in the background. Neither method blocks, so a view never holds up the miner."""

    query: Query

    def latest(self) -> Snapshot:
        """The newest snapshot; the same object until there is a newer one."""

    def ask(self, query: Query) -> None:
        """Make later snapshots answer `query`. A measure not yet counted is started."""
