"""A whole run at one moment, and the feed of such snapshots that a view reads."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from streamminer.options import Query
from streamminer.results.blocks import Blocks
from streamminer.results.cycles import Cycles
from streamminer.results.episodes import EpisodeRow, Mined, Rule, table_of
from streamminer.results.phases import Phases
from streamminer.results.result import Result, Table
from streamminer.results.sampling import Sampling


@dataclass(frozen=True)
class Alert:
    """A named pattern crossed its limit. Rates are occurrences per 1,000 cycles."""

    name: str
    cycle: int
    rate: float
    limit: float


@dataclass(frozen=True)
class Snapshot(Result):
    """Everything known of a run at one moment. See `Source` and `Status` for the fields they share with it.

    Attributes:
        final: no more events will come.
        ipc_history: (cycle, IPC from that cycle on), at most 1,024 points over the whole run.
        events: all that were read in the chosen cycles and core; `totals` counts the types that were mined.
        results: one for each measure asked for, and each core mined apart.
        series: an event stands for a type in one interval, so `totals` counts intervals. `sums` adds up their values.
        cycles: the cycle stack, where the trace has commits.
        sampling: where only part of the run was simulated in detail, so that all else is an estimate.
        intervals: the result of each report interval, where they were kept.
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
    intervals: tuple[Mined, ...] = ()
    cycles: Cycles | None = None
    time_unit: float = 0.0
    sums: dict[str, int] = field(default_factory=dict)
    sampling: Sampling | None = None

    @property
    def episodes(self) -> tuple[EpisodeRow, ...]:
        """The episodes of the first result."""
        return self.results[0].episodes if self.results else ()

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The rules of the first result."""
        return self.results[0].rules if self.results else ()

    TABLES = (*Mined.TABLES, "causes", "gains", "functions", "lines", "instructions")

    def table(self, name: str) -> Table:
        if name in Mined.TABLES:
            return table_of(self.results + self.intervals, name)
        return (self.cycles or Cycles(0, {})).table(name)

    def json_fields(self) -> dict[str, Any]:
        """The first result's fields stand at the top; if there are several, `results` lists them all."""
        own = {name: value for name, value in vars(self).items() if name not in ("results", "query", "intervals")}
        results = [mined.json_fields() for mined in self.results]
        first = {name: value for name, value in results[0].items() if name not in own} if results else {}
        is_listed = len(results) > 1 or any(mined.span != "run" for mined in self.results)
        intervals = {"intervals": [mined.json_fields() for mined in self.intervals]} if self.intervals else {}
        return own | first | ({"results": results} if is_listed else {}) | intervals


class Feed(Protocol):
    """A run being mined in the background. Neither method blocks, so a view never holds up the miner."""

    query: Query

    @property
    def stopped(self) -> bool:
        """Whether the view should close."""

    def latest(self) -> Snapshot:
        """The newest snapshot; the same object until there is a newer one."""

    def ask(self, query: Query) -> None:
        """Make later snapshots answer `query`. A measure not yet counted is started."""
