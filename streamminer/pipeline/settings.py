"""What to mine. Each field is the command line's option of the same name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from streamminer.episodes.counting import Search
from streamminer.episodes.derived import IpcClasses
from streamminer.episodes.patterns import NamedPattern, parse_named
from streamminer.episodes.relabel import Relabeller
from streamminer.errors import UsageError
from streamminer.snapshots.arguments import convert_fields, name, names, number, unless, whole
from streamminer.snapshots.episodes import MAX_WINDOW, Measure

DEFAULT_WINDOW = 32


@dataclass(frozen=True)
class Settings:
    """Where a field takes several values, one string will do.

    Attributes:
        count, kind: every combination of these is counted, in one pass.
        max_length: 0 counts only `patterns`. The default is 3, or 0 when there are patterns.
        min_count, min_frequency: with neither, the 30,000 most frequent episodes are found, or `top` if that is more.
        rules: the conditions of rules: "default", "prefix", "all" or "none".
        bounds: pairs of time bounds; rules are then MINEPI rules `b[w1] => a[w2]`.
        start, end: mine cycles from `start` up to, not including, `end`.
        core: a core's number, "each" to mine them apart, or None to mine across them.
        interval: report intervals of this many cycles, "auto" for ones that grow with the run, or None.
        recent: how many intervals the recent view spans.
        phases: without a model, find phases in the run itself when it ends.
    """

    count: Sequence[str] = ("winepi",)
    kind: Sequence[str] = ("serial",)
    window: int | None = DEFAULT_WINDOW
    max_length: int | None = None
    min_count: int | None = None
    min_frequency: float | None = None
    top: int | None = None
    min_confidence: float = 0.0
    rules: str = "default"
    bounds: Sequence[tuple[int, int]] = ()
    patterns: Sequence[str] = ()
    keep: Sequence[str] = ()
    ignore: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    split_by_pc: Sequence[str] = ()
    durations: Sequence[str] = ()
    ipc_events: IpcClasses | None = None
    start: int | None = None
    end: int | None = None
    core: int | str | None = None
    interval: int | str | None = None
    recent: int = 8
    blocks: bool = False
    phases: bool = False

    def __post_init__(self) -> None:
        convert_fields(self, _each_once, "count", "kind", "patterns", "keep", "ignore", "split_by_pc", "durations")
        convert_fields(self, unless(whole), "window", "max_length", "min_count", "top", "start", "end")
        convert_fields(self, unless(number), "min_frequency")
        convert_fields(self, number, "min_confidence")
        convert_fields(self, whole, "recent")
        convert_fields(self, unless(whole, "auto"), "interval")
        convert_fields(self, unless(whole, "each", "all"), "core")
        convert_fields(self, _pairs, "bounds")
        convert_fields(self, _renaming, "rename")
        if self.core == "all":
            object.__setattr__(self, "core", None)
        if not isinstance(self.ipc_events, IpcClasses):
            object.__setattr__(self, "ipc_events", IpcClasses() if self.ipc_events else None)
        alerts = any(named.limit is not None for named in self.named)
        if alerts and self.interval is None:
            object.__setattr__(self, "interval", "auto")
        ends = [cycle for cycle in (self.start, self.end) if cycle is not None]
        for sound, problem in (
            (self.searches or self.measures, "give at least one --count and one --kind"),
            (self.max_length != 0 or self.patterns, "--max-length must be 1 or more, unless there is a --pattern"),
            (0 <= self.min_confidence <= 1, "--min-confidence must be from 0 to 1"),
            (self.rules in ("default", "prefix", "all", "none"), "--rules must be prefix, all or none"),
            (
                all(1 <= bound <= MAX_WINDOW for pair in self.bounds for bound in pair),
                f"--bounds must be from 1 to {MAX_WINDOW:,} cycles",
            ),
            (all(-(2**63) <= cycle < 2**63 for cycle in ends), "--from and --to must fit in 64 bits"),
            (len(ends) < 2 or ends[0] < ends[1], "--to must be after --from"),
            (
                not isinstance(self.interval, int) or 1 <= self.interval < 2**62,
                "--interval must be from 1 to 2^62 cycles",
            ),
            (1 <= self.recent <= 1_000_000, "--recent must be from 1 to 1,000,000 intervals"),
        ):
            if not sound:
                raise UsageError(problem)

    @cached_property
    def measures(self) -> tuple[Measure, ...]:
        return tuple(Measure(count, kind, self.window) for count, kind in product(self.count, self.kind))

    @cached_property
    def named(self) -> tuple[NamedPattern, ...]:
        return tuple(map(parse_named, self.patterns))

    @cached_property
    def searches(self) -> dict[Measure, Search]:
        length = (0 if self.patterns else 3) if self.max_length is None else self.max_length
        thresholds = self.min_count, self.min_frequency, self.top or 1
        return {measure: Search(measure, length, *thresholds) for measure in self.measures if length}

    def relabeller(self) -> Relabeller | None:
        wanted = self.rename, self.keep, self.ignore, self.split_by_pc
        return Relabeller(*wanted) if any(wanted) else None

    def type_names(self) -> list[str]:
        """Every type that these settings name."""
        patterns = [pattern for named in self.named for pattern in (named.pattern, named.before) if pattern]
        in_patterns = [own for pattern in patterns for own in pattern.types]
        return [*self.keep, *self.ignore, *self.rename, *self.split_by_pc, *self.durations, *in_patterns]


def _each_once(value: Any, option: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names(value, option)))


def _pairs(value: Any, option: str) -> tuple[tuple[int, int], ...]:
    given = np.array(() if value is None else value, object)
    if given.size and given.shape[-1:] != (2,):
        raise UsageError(f"{option} must be pairs of cycles, such as [(3, 5)], not {value!r}")
    return tuple(dict.fromkeys((whole(first, option), whole(second, option)) for first, second in given.reshape(-1, 2)))


def _renaming(value: Any, option: str) -> dict[str, str]:
    if not isinstance(value, Mapping | None):
        raise UsageError(f"{option} must be a dict from old names to new, not {value!r}")
    return {name(old, option): name(new, option) for old, new in (value or {}).items()}
