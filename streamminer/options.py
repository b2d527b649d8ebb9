"""The options of mining, each with its default, its check and its help. Commands take the sets that apply to them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamminer.errors import UsageError
from streamminer.option_kinds import (
    INPUT,
    SWITCH,
    TYPE,
    TYPES,
    Kind,
    Options,
    choice,
    mapping,
    number,
    option,
    parse_whole,
    several,
    text,
    whole,
)

if TYPE_CHECKING:
    from streamminer.episodes.occurrences import Occurrences
    from streamminer.events import Source
    from streamminer.phases import PhaseModel
    from streamminer.results.episodes import Mined

COUNTS = ("winepi", "minepi", "nonoverlap")
KINDS = ("serial", "parallel")
SORTS = ("surprise", "count", "cost", "lift", "length", "change", "confidence")
SHOWS = ("surprising", "all", "closed", "maximal")
SPANS = ("run", "recent", "interval")
LEVELS = ("fine", "coarse", "states")
DEFAULT_WINDOW, MAX_WINDOW = 32, 2**40
MAX_LENGTH = 64
MAX_JOBS = 1024
MAX_QUESTIONS = 64
CLUSTER_SHARDS = 64
BRIEF_ROWS = 15

# The headings of `--help`, in order.
HEADINGS = (
    COMMON,
    COUNTING,
    LISTING,
    RULES,
    EVENTS,
    DERIVED,
    INTERVALS,
    PHASES,
    CONNECTION,
    READING,
    TABLES,
    SCALE,
) = (
    "Common options",
    "What to count",
    "What to list",
    "Rules",
    "Which events",
    "Derived events",
    "Intervals",
    "Phases and blocks",
    "Connection",
    "Reading a trace",
    "Reading a table",
    "Several cores",
)

_WINDOW = whole(1, MAX_WINDOW, ["none"])
MAX_STEP_TYPES = 16
_GAP, _MOST_GAP = whole(1, MAX_WINDOW), whole(1, MAX_WINDOW, ["adjacent"])


def is_duration(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"\d+(\.\d+)? ?[a-z]+", value))


def _or_duration(kind: Kind) -> Kind:
    """Where times are dates, a number of cycles may be a length of time such as `30d`."""
    return replace(kind, check=lambda own: own if is_duration(own) else kind.check(own))


_POINT = Kind(
    "N|Ni|FUNCTION",
    lambda value: (
        value if isinstance(value, str) and re.fullmatch(r"\d{1,18}i|[^\d+-].*", value) else whole().check(value)
    ),
    lambda word: cycle if isinstance(cycle := parse_whole(word), int) else word,
)
_CLASSES, _HIGHEST_IPC, _PERIOD = whole(2), number(above=True), whole(1, 2**62)


@dataclass(frozen=True)
class Measure(Options):
    """One of the six counters, with its window in cycles (None for no window) and the gaps between its steps."""

    count: str = option("winepi", choice(*COUNTS))
    kind: str = option("serial", choice(*KINDS))
    window: int | None = option(DEFAULT_WINDOW, _WINDOW)
    min_gap: int = option(1, _GAP)
    max_gap: int | str | None = option(None, _MOST_GAP)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window is None and self.count == "winepi":
            raise UsageError("winepi counts windows, so it needs one: give `window`, or `count=minepi`")
        if self.has_gaps and self.kind != "serial":
            raise UsageError("`min_gap` and `max_gap` apply to serial episodes")
        if self.has_gaps and self.window is None and self.max_gap is None:
            raise UsageError("`min_gap` needs a `window` or a `max_gap`")
        if isinstance(self.max_gap, int) and self.max_gap < self.min_gap:
            raise UsageError("`max_gap` must be at least `min_gap`")

    @property
    def has_gaps(self) -> bool:
        return (self.min_gap, self.max_gap) != (1, None)

    def spell(self, episode: Sequence[str]) -> str:
        """An episode of this kind, written as a pattern."""
        return (" -> " if self.kind == "serial" else " & ").join(episode)


@dataclass(frozen=True)
class IpcClasses(Options):
    """IPC over each `period_cycles` falls in one of `classes` equal steps from 0 to `highest`, after Maden."""

    classes: int = option(8, _CLASSES)
    highest: float = option(4.0, _HIGHEST_IPC)
    period_cycles: int = option(64, _PERIOD)


def _check_bounds(value: Any) -> tuple[tuple[int, int], ...]:
    pairs: list[Any] = [] if value is None else [value] if isinstance(value, str) else list(value)
    pairs = [pairs] if len(pairs) == 2 and not hasattr(pairs[0], "__len__") else pairs
    if not all(hasattr(pair, "__len__") and len(pair) == 2 for pair in pairs):
        raise ValueError("pairs of cycles, such as 3:5 (in Python, [(3, 5)]) or, for every pair of them, 4,8,16")
    cycles = whole(1, MAX_WINDOW).check
    return tuple(dict.fromkeys((cycles(first), cycles(second)) for first, second in pairs))


def _parse_bounds(texts: Sequence[str]) -> Any:
    pairs: list[Any] = []
    for own in texts:
        cycles = [parse_whole(part) for part in own.split(":" if ":" in own else ",")]
        numbers = [cycle for cycle in cycles if isinstance(cycle, int)]
        if numbers != cycles:
            return own
        pairs += [numbers] if ":" in own else [(a, b) for a, b in product(sorted(numbers), repeat=2) if a <= b]
    return pairs


@dataclass(frozen=True, kw_only=True)
class Top(Options):
    top: int | None = option(None, whole(1), COMMON, "List the first N of each table; JSON and files list all.")


@dataclass(frozen=True, kw_only=True)
class OneCore(Options):
    core: int | str | None = option(None, whole(0, 65_535), EVENTS, "Use only this core's events.")


@dataclass(frozen=True, kw_only=True)
class Range(Options):
    start: int | str | None = option(
        None, _POINT, EVENTS, "Start at a cycle, after N instructions (Ni), or where a function first runs.", "--from"
    )
    end: int | str | None = option(None, _POINT, EVENTS, "Stop before such a point.", "--to")

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.start, int) and isinstance(self.end, int) and self.start >= self.end:
            raise UsageError("`end` must be after `start`")

    @property
    def cycle_range(self) -> tuple[int | None, int | None]:
        """`start` and `end`, where they are cycles."""
        return self.start if isinstance(self.start, int) else None, self.end if isinstance(self.end, int) else None


@dataclass(frozen=True, kw_only=True)
class Counting(OneCore):
    """Every combination of `count` and `kind` is counted, in one pass."""

    window: int | str | None = option(
        "auto",
        _or_duration(whole(1, MAX_WINDOW, ["none", "auto"])),
        COMMON,
        "The window, in cycles or such as 30d (32, unless that does not suit a log).",
    )
    max_length: int | None = option(None, whole(0, MAX_LENGTH), COMMON, "The most events in an episode (3).")
    count: Sequence[str] = option(("winepi",), several(choice(*COUNTS)), COUNTING, "What a count means.")
    kind: Sequence[str] = option(("serial",), several(choice(*KINDS)), COUNTING, "In order, or in any order.")
    min_count: int | None = option(None, whole(0), COUNTING, "Keep the episodes that count at least this.")
    keep: Sequence[str] = option((), TYPES, EVENTS, "Mine only these types.")
    ignore: Sequence[str] = option((), TYPES, EVENTS, "Mine all but these types.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.measures:
            raise UsageError("give at least one `count` and one `kind`")

    @property
    def window_cycles(self) -> int | None:
        """The default stands in for a window that the run has yet to settle."""
        return DEFAULT_WINDOW if isinstance(self.window, str) else self.window

    @property
    def gaps(self) -> tuple[int, int | str | None]:
        return 1, None

    @cached_property
    def measures(self) -> tuple[Measure, ...]:
        return tuple(Measure(*own, self.window_cycles, *self.gaps) for own in product(self.count, self.kind))

    def only_measure(self) -> Measure:
        if len(self.measures) > 1 or self.core == "each":
            raise UsageError("this takes one `count`, one `kind` and one `core`")
        return self.measures[0]


@dataclass(frozen=True, kw_only=True)
class Frequency(Options):
    min_frequency: float | None = option(None, number(0, 1), COUNTING, "Keep those in at least this share of windows.")


@dataclass(frozen=True, kw_only=True)
class Confidence(Options):
    min_confidence: float = option(0.0, number(0, 1), RULES, "List rules with at least this confidence.")


@dataclass(frozen=True, kw_only=True)
class PhaseLevel(Options):
    level: str | None = option(None, choice(*LEVELS), PHASES, "The model's fine phases (default), coarse or states.")


@dataclass(frozen=True, kw_only=True)
class OwnPredictors(Options):
    predictors: Sequence[type | str | Path] = option(
        (), several(INPUT, commas=False), PHASES, "Also score the Predictor classes in this .py file.", "--predictor"
    )


@dataclass(frozen=True, kw_only=True)
class Frozen(Options):
    frozen: bool = option(False, SWITCH, PHASES, "Forecast from training alone: learn nothing from this run.")


@dataclass(frozen=True, kw_only=True)
class KnownPhases(Options):
    phase_model: PhaseModel | str | Path | None = option(
        None, INPUT, PHASES, "Name the phases with this model, from `phases train`.", "--model", "--phase-model"
    )


@dataclass(frozen=True, kw_only=True)
class Episodes(KnownPhases, Range, Frequency, Counting, Top):
    """What to mine. With no threshold, the 30,000 most frequent episodes are kept, or `top` if that is more."""

    patterns: Sequence[str] = option(
        (),
        several(text("TEXT"), commas=False),
        COMMON,
        "Count '(a & b) -> c', and nothing else unless --max-length is given; add '> RATE' for an alert.",
        "--pattern",
    )
    min_gap: int | str = option(1, _or_duration(_GAP), COUNTING, "Steps are at least N cycles apart.")
    max_gap: int | str | None = option(
        None, _or_duration(_MOST_GAP), COUNTING, "Steps are at most N cycles apart, or have no event between them."
    )
    simultaneous: int = option(
        1, whole(1, MAX_STEP_TYPES), COUNTING, "A step may be up to N types in one cycle, as in a -> (b & c)."
    )
    rename: Mapping[str, str] = option({}, mapping("OLD=NEW", TYPE), DERIVED, "Give a type another name.")
    group: Mapping[str, Sequence[str]] = option(
        {}, mapping("NAME=TYPE,...", TYPES), DERIVED, "Mine several types as one."
    )
    split_by_pc: Sequence[str] = option((), TYPES, DERIVED, "Make a type for each PC, such as l1d_miss@0x1040c.")
    durations: Sequence[str] = option((), TYPES, DERIVED, "Turn these into TYPE_start and, their value later, _end.")
    ipc_events: IpcClasses | bool = option(False, Kind(""), DERIVED, "Add ipc_up and ipc_down as IPC changes class.")
    ipc_classes: int | None = option(None, _CLASSES, DERIVED, "How many IPC classes (8).")
    ipc_max: float | None = option(None, _HIGHEST_IPC, DERIVED, "The IPC at the top of the last class (4).")
    ipc_period: int | None = option(None, _PERIOD, DERIVED, "The cycles over which IPC is taken (64).")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_length == 0 and not self.patterns:
            raise UsageError("`max_length` must be 1 or more, unless there are `patterns`")
        if self.simultaneous > 1 and "parallel" in self.kind:
            raise UsageError("`simultaneous` applies to serial episodes")

    @property
    def gaps(self) -> tuple[int, int | str | None]:
        """The widest gaps stand in for lengths of time, until the run's unit of time is known."""
        least = 1 if isinstance(self.min_gap, str) else self.min_gap
        return least, MAX_WINDOW if is_duration(self.max_gap) else self.max_gap

    @property
    def longest(self) -> int:
        """The most events in a mined episode; 0 if only patterns are counted."""
        return (0 if self.patterns else 3) if self.max_length is None else self.max_length

    @cached_property
    def renaming(self) -> dict[str, str]:
        return {**self.rename, **{member: name for name, members in self.group.items() for member in members}}

    @cached_property
    def classes_of_ipc(self) -> IpcClasses | None:
        given = {"classes": self.ipc_classes, "highest": self.ipc_max, "period_cycles": self.ipc_period}
        changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        classes = self.ipc_events if isinstance(self.ipc_events, IpcClasses) else IpcClasses()
        return replace(classes, **changes) if self.ipc_events or changes else None


@dataclass(frozen=True, kw_only=True)
class Settings(OwnPredictors, Frozen, PhaseLevel, Confidence, Episodes):
    """Everything that a `Miner` must know before the first event."""

    core: int | str | None = option(
        None,
        whole(0, 65_535, ["each", "all"]),
        EVENTS,
        "One core, each with its own results, or all mixed (default: summed).",
    )
    rules: str = option("default", choice("default", "prefix", "all", "none"), RULES, "Which parts are conditions.")
    bounds: Sequence[tuple[int, int]] = option(
        (),
        Kind("W1:W2", _check_bounds, _parse_bounds, repeats=True),
        RULES,
        "MINEPI rules b[W1] => a[W2]; 4,8,16 gives every pair.",
    )
    interval: int | str | None = option(
        None, _or_duration(whole(1, 2**62, ["auto"])), INTERVALS, "Also report on every N cycles."
    )
    recent: int = option(8, whole(1, 1_000_000), INTERVALS, "How many intervals are recent.")
    what_if: Sequence[str] = option(
        (),
        several(text("CHANGE"), commas=False),
        COMMON,
        "Re-time the run with a change: 'no mispredict', 'no l2_miss at x.c:9', 'memory.cycles=40 and window=2x'.",
    )
    retiming: bool = option(True)
    phases: bool = option(False, SWITCH, PHASES, "Without a model, find phases in the run itself when it ends.")
    blocks: bool = option(False, SWITCH, PHASES, "Also split the run into program blocks and mine each.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.phase_model is None and (self.level or self.frozen or self.predictors):
            raise UsageError("`level`, `frozen` and `predictors` apply to a phase model: give `phase_model`")
        if len(self.what_if) > MAX_QUESTIONS:
            raise UsageError(f"`what_if` takes up to {MAX_QUESTIONS} questions at once")

    @property
    def reports_intervals(self) -> bool:
        """Whether the user gave their length."""
        return self.interval not in (None, "auto")


@dataclass(frozen=True, kw_only=True)
class Listing(Top):
    """Which episodes to list, and in what order. `show` is "all" by default, but "surprising" in a brief list."""

    last: Sequence[str] = option((), TYPES, COMMON, "List only episodes that end with one of these.")
    first: Sequence[str] = option((), TYPES, LISTING, "List only episodes that start with one of these.")
    sort: str = option("default", choice("default", *SORTS), LISTING, "By cost where there are commits, else surprise.")
    show: str = option("default", choice("default", *SHOWS), LISTING, "Which to list (surprising; in JSON, all).")
    min_length: int = option(1, whole(0), LISTING, "List only episodes of N events or more.")
    distinct: bool = option(False, SWITCH, LISTING, "List only episodes in which no type repeats.")


@dataclass(frozen=True, kw_only=True)
class Query(Listing):
    """What a snapshot answers.

    Attributes:
        measure: None for every measure being counted.
        containing: keep episodes in which some type name contains this text.
        details: how many of the leading episodes get their `Detail`.
        opened: the rules are then those that it takes part in.
        examples: how many of the leading episodes get their costliest occurrences.
        or_frequent: if no episode is surprising, list the most frequent instead.
    """

    ascending: bool = option(False, SWITCH, LISTING, "Smallest first.")
    span: str = option("run", choice(*SPANS), INTERVALS, "The whole run, the recent intervals or the last one.")
    measure: Measure | None = option(None)
    containing: str = option("")
    details: int = option(0, whole(0))
    opened: Sequence[str] | None = option(
        None,
        Kind(
            "EPISODE",
            several(TYPE, repeats=True).check,
            lambda text: re.split(r"\s*(?:->|&(?![^()]*\)))\s*", text.strip()),
        ),
        COMMON,
        "List this episode first, and draw its costliest occurrences.",
        "--open",
    )
    cause: str | None = option(None, text("CAUSE"), LISTING, "Rank the functions and lines by this cause's cycles.")
    function: str | None = option(None, text("NAME"), LISTING, "List only the lines of this function.")
    examples: int = option(0, whole(0))
    or_frequent: bool = option(False)


@dataclass(frozen=True, kw_only=True)
class Callbacks(Options):
    """
    Attributes:
        on_interval: is given the result of each measure as each report interval ends.
        on_occurrences: is given the name of a named pattern and its next minimal occurrences.
    """

    on_interval: Callable[[Mined], object] | None = option(None)
    on_occurrences: Callable[[str, Occurrences], object] | None = option(None)


@dataclass(frozen=True, kw_only=True)
class MinerOptions(Callbacks, Settings):
    """
    Attributes:
        source: what is known of the run, such as its functions; a `Stream` has one.
        interval_query: the episodes and rules that `on_interval` gets.
    """

    source: Source | None = option(None)
    interval_query: Query | None = option(None)


@dataclass(frozen=True, kw_only=True)
class Scale(Options):
    jobs: int = option(1, whole(1, MAX_JOBS), SCALE, "Use N cores; on a cluster, split a recording into N parts.")
    scheduler: str | None = option(None, text("ADDRESS"), SCALE, "Run on the Dask cluster with this scheduler.")

    @property
    def shards(self) -> int:
        """How many parts to split one recording into; 1 means do not split it."""
        return CLUSTER_SHARDS if self.scheduler and self.jobs == 1 else self.jobs


@dataclass(frozen=True, kw_only=True)
class Connection(Options):
    """Where a publisher and its miner meet."""

    endpoint: str | None = option(
        None,
        text("E"),
        CONNECTION,
        "ipc://PATH or tcp://HOST:PORT ($STREAMMINER_ENDPOINT, else a socket for you alone).",
    )
    keys: str | None = option(
        None, Kind("FOLDER", str), CONNECTION, "CURVE keys from `streamminer keys`; needed beyond this machine."
    )
