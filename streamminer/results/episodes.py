"""Episodes, rules and named patterns, as results."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from streamminer.options import Measure
from streamminer.results.cycles import Example, Place, Stack
from streamminer.results.result import Result, Table

Episode = tuple[str, ...]


@dataclass(frozen=True)
class Cost:
    """What the run would save without the cause events in an episode's minimal occurrences.

    `method` is "re-timed", or "charged" where it is the cycles that the stack charged to those events.
    Only results saved by 0.1.0 have `ipc_with` and `ipc_without`: the IPC in windows with and without the episode.
    """

    cycles_at_stake: float
    ipc_with: float | None = None
    ipc_without: float | None = None
    method: str | None = None


@dataclass(frozen=True)
class Detail:
    """Where and when an episode occurs, and what it costs.

    Attributes:
        pcs, functions: where its cycles at stake lie; if it has none, where its occurrences end.
        history: (cycle, minimal occurrences per 1,000 cycles from that cycle on) over the whole run.
        sampled_share: the share of the run that the places, occurrences and cost rest on; 1 when they are exact.
        occurrences: the minimal ones.
        place: the line, or else the function, that holds a real share.
        examples: its costliest occurrences, if they were asked for.
    """

    pcs: tuple[Place, ...] = ()
    functions: tuple[Place, ...] = ()
    cost: Cost | None = None
    history: tuple[tuple[int, float], ...] = ()
    sampled_share: float = 1.0
    occurrences: int | None = None
    place: Place | None = None
    examples: tuple[Example, ...] = ()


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
        support: in a run of several sequences, how many hold it.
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
    support: int | None = None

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
    """The exact count of a pattern that the user named, and of its minimal `occurrences`."""

    name: str
    pattern: str
    count: int
    frequency: float
    detail: Detail | None = None
    occurrences: int | None = None
    support: int | None = None


@dataclass(frozen=True)
class Mined(Result):
    """What one measure found in one span of the run, from `first_cycle` to `last_cycle` inclusive.

    `found` is the number of episodes that met the thresholds, before folding and `top`; unless `exhaustive`,
    they are only the most frequent of those that do. `matching` of them are in the set asked for and pass its filters.
    `core` is set when each core is mined apart. `pattern_rules` are the rules that the user named.
    `order` is what the episodes are sorted by. If that is cost, it ranks the first `costed`, and surprise the rest.
    `cycles` is the stack of this span and core, and a span shorter than the run has its `instructions` and `ipc`.
    Counts are sums over `sequences`, unless those were mixed and mined `across`. `time_unit` is that of the `Source`.
    """

    measure: Measure
    span: str = "run"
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
    order: str = "surprise"
    costed: int = 0
    cycles: Stack | None = None
    sequences: int = 1
    across: bool = False
    time_unit: float = 0.0
    instructions: int | None = None
    ipc: float | None = None

    def without_trends(self) -> "Mined":
        return replace(self, episodes=tuple(replace(row, trend=(), change=None) for row in self.episodes))

    TABLES = ("episodes", "rules", "patterns")

    def table(self, name: str) -> Table:
        return table_of([self], name)

    def json_fields(self) -> dict[str, Any]:
        measure = {name: own for name, own in vars(self.measure).items() if "gap" not in name or self.measure.has_gaps}
        return vars(self) | {
            "measure": measure,
            "episodes": list(map(_episode_fields, self.episodes)),
            "rules": list(map(_rule_fields, self.rules)),
            "pattern_rules": list(map(_rule_fields, self.pattern_rules)),
        }


_RESULT = {"counter": str, "kind": str, "window": int, "core": int, "first_cycle": int, "last_cycle": int}
_DETAIL = {"occurrences": int, "cycles_at_stake": float, "pc": str, "function": str, "line": str}
_COUNT = {"count": int, "frequency": float}
_RANK = {"at_least": int, "at_most": int, "lift": float, "surprise": float, "change": float}
_COLUMNS: dict[str, dict[str, type]] = {
    "episodes": {"episode": str, "length": int, **_COUNT, **_RANK, **_DETAIL, **_RESULT, "support": int},
    "rules": {
        "if": str,
        "then": str,
        "confidence": float,
        "count": int,
        "lift": float,
        "if_bound": int,
        "then_bound": int,
        **_RESULT,
    },
    "patterns": {"name": str, "pattern": str, **_COUNT, **_DETAIL, **_RESULT, "support": int},
}


def table_of(results: Iterable[Mined], name: str) -> Table:
    return _COLUMNS[name], _rows(results, name)


def _rows(results: Iterable[Mined], table: str) -> Iterator[tuple[Any, ...]]:
    """A count that is not exact is None, and has bounds instead."""
    for mined in results:
        measure = mined.measure
        result = measure.count, measure.kind, measure.window, mined.core, mined.first_cycle, mined.last_cycle
        if table == "episodes":
            for row in mined.episodes:
                counts = (
                    (row.count, row.frequency, None, None) if row.upper is None else (None, None, row.count, row.upper)
                )
                rank = row.lift, row.surprise, row.change
                yield (
                    measure.spell(row.episode),
                    len(row.episode),
                    *counts,
                    *rank,
                    *_detail(row.detail),
                    *result,
                    row.support,
                )
        elif table == "rules":
            for rule in mined.pattern_rules + mined.rules:
                sides = measure.spell(rule.before), measure.spell(rule.episode)
                yield *sides, rule.confidence, rule.count, rule.lift, *(rule.bounds or (None, None)), *result
        else:
            for named in mined.patterns:
                yield (
                    named.name,
                    named.pattern,
                    named.count,
                    named.frequency,
                    *_detail(named.detail),
                    *result,
                    named.support,
                )


def _detail(detail: Detail | None) -> tuple[Any, ...]:
    detail = detail or Detail()
    return (
        detail.occurrences,
        detail.cost.cycles_at_stake if detail.cost else None,
        f"{detail.pcs[0].pc:#x}" if detail.pcs else None,
        detail.functions[0].function if detail.functions else None,
        detail.place.line if detail.place else None,
    )


def _episode_fields(row: EpisodeRow) -> dict[str, Any]:
    fields = {
        "episode": row.episode,
        "count": row.count,
        "frequency": row.frequency,
        "lift": row.lift,
        "surprise": row.surprise,
    }
    if row.upper is not None:
        highest = row.frequency * row.upper / row.count if row.count else None
        fields |= {
            "count": None,
            "frequency": None,
            "count_bounds": (row.count, row.upper),
            "frequency_bounds": (row.frequency, highest),
        }
    if row.support is not None:
        fields["support"] = row.support
    if row.trend:
        fields |= {"trend": row.trend, "change": row.change}
    if row.detail:
        fields["detail"] = row.detail
    return fields


def _rule_fields(rule: Rule) -> dict[str, Any]:
    fields = {"if": rule.before, "then": rule.episode, "confidence": rule.confidence, "count": rule.count}
    return fields | ({"bounds": rule.bounds} if rule.bounds else {"lift": rule.lift})


def sides(rule: Any) -> dict[str, Any]:
    """Any kind of rule for JSON, where its sides are `if` and `then`."""
    others = (name for name in rule.__dataclass_fields__ if name not in ("before", "episode"))
    return {"if": rule.before, "then": rule.episode, **{name: getattr(rule, name) for name in others}}
