"""Episodes, rules and named patterns, as results."""

from dataclasses import dataclass, replace
from typing import Literal

from streamminer.errors import UsageError
from streamminer.snapshots.arguments import convert_fields, unless, whole

COUNTS = ("winepi", "minepi", "nonoverlap")
KINDS = ("serial", "parallel")
MAX_WINDOW = 2**40

Episode = tuple[str, ...]
Span = Literal["run", "recent", "interval"]


@dataclass(frozen=True)
class Measure:
    """One of the six counters, with its window in cycles (None for no window)."""

    count: str = "winepi"
    kind: str = "serial"
    window: int | None = 32

    def __post_init__(self) -> None:
        convert_fields(self, unless(whole), "window")
        if self.count not in COUNTS:
            raise UsageError(f"--count must be one of {', '.join(COUNTS)}, not {self.count!r}")
        if self.kind not in KINDS:
            raise UsageError(f"--kind must be one of {', '.join(KINDS)}, not {self.kind!r}")
        if self.window is None and self.count == "winepi":
            raise UsageError("winepi counts windows, so it needs one: give --window N, or --count minepi")
        if self.window is not None and not 1 <= self.window <= MAX_WINDOW:
            raise UsageError(f"--window must be from 1 to {MAX_WINDOW:,} cycles, not {self.window}")

    def spell(self, episode: Episode) -> str:
        """An episode of this kind, written as a pattern."""
        return (" -> " if self.kind == "serial" else " & ").join(episode)


@dataclass(frozen=True)
class Place:
    """A PC or a function, with the share of an episode's occurrences that end there."""

    pc: int | None
    function: str | None
    share: float


@dataclass(frozen=True)
class Cost:
    """IPC in windows with and without an episode. This is association, not cause.

    Windows in which nothing retires go with the episode that came just before them. `cycles_at_stake` is
    what the run would save if the windows with it ran at the IPC of those without; 0 if they are faster.
    """

    ipc_with: float
    ipc_without: float
    cycles_at_stake: float


@dataclass(frozen=True)
class Detail:
    """Where and when an episode occurs, and what it costs.

    Attributes:
        sampled_share: the share of the run's events that these figures rest on; 1 when they are exact.
        history: (cycle, minimal occurrences per 1,000 cycles from that cycle on) over the whole run.
    """

    pcs: tuple[Place, ...] = ()
    functions: tuple[Place, ...] = ()
    cost: Cost | None = None
    history: tuple[tuple[int, float], ...] = ()
    sampled_share: float = 1.0


@dataclass(frozen=True, slots=True)
class EpisodeRow:
    """One episode and its count.

    Attributes:
        count: exact when `upper` is None, else a lower bound, which must be shown as `count..upper`.
        frequency: count / windows.
        lift: observed / expected, where the expectation is the best that its parts give; None with bounds.
        surprise: the ranking score: 0 when its parts explain it, below 1 when another episode does.
        trend: count per 1,000 cycles in each of the recent intervals, oldest first. With many types it is 0 where
            the episode was too rare to be kept.
        change: count per 1,000 cycles in the last interval, minus that in the recent ones before it;
            the least such change, where some of them are not known.
    """

    episode: Episode
    count: int
    frequency: float
    upper: int | None = None
    lift: float | None = None
    surprise: float | None = None
    trend: tuple[float, ...] = ()
    change: float | None = None
    detail: Detail | None = None

    @property
    def stands_out(self) -> bool:
        return (self.surprise or 0) >= 1


@dataclass(frozen=True, slots=True)
class Rule:
    """`before => episode`. `bounds` holds the two time bounds of a MINEPI rule, in cycles."""

    before: Episode
    episode: Episode
    confidence: float
    count: int
    lift: float | None = None
    bounds: tuple[int, int] | None = None


@dataclass(frozen=True)
class PatternRow:
    """The exact count of a pattern that the user named."""

    name: str
    pattern: str
    count: int
    frequency: float
    detail: Detail | None = None


@dataclass(frozen=True)
class Mined:
    """What one measure found in one span of the run, from `first_cycle` to `last_cycle` inclusive.

    `found` is the number of episodes that met the thresholds, before folding and `top`; unless `exhaustive`,
    they are only the most frequent of those that do. `matching` of them are in the set asked for and pass its filters.
    `core` is set when each core is mined apart. `pattern_rules` are the rules that the user named.
    """

    measure: Measure
    span: Span = "run"
    first_cycle: int | None = None
    last_cycle: int | None = None
    windows: int = 0
    found: int = 0
    episodes: tuple[EpisodeRow, ...] = ()
    rules: tuple[Rule, ...] = ()
    patterns: tuple[PatternRow, ...] = ()
    pattern_rules: tuple[Rule, ...] = ()
    core: int | None = None
    matching: int = 0
    exhaustive: bool = True

    def without_trends(self) -> "Mined":
        return replace(self, episodes=tuple(replace(row, trend=(), change=None) for row in self.episodes))
