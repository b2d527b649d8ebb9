"""What follows from the settings: the searches to run, the patterns to match, and the types to prepare."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamminer.cycles.retiming.questions import Question, parse_question
from streamminer.episodes.counting import Search
from streamminer.episodes.patterns import NamedPattern, in_steps, parse_named
from streamminer.events.derived import Relabeller
from streamminer.events.together import members_of
from streamminer.options import KnownPhases, Measure, Settings, is_duration
from streamminer.tables.durations import steps

if TYPE_CHECKING:
    from streamminer.phases import PhaseModel

NO_ANALYSES: dict[str, Any] = {
    "blocks": False,
    "phases": False,
    "phase_model": None,
    "predictors": (),
    "level": None,
    "frozen": False,
    "retiming": False,
}
"""The settings of a second miner on the same run, which only counts."""


@dataclass(frozen=True, kw_only=True)
class Plan(Settings):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.questions  # noqa: B018  (a bad one is refused at once)
        if any(named.limit is not None for named in self.named) and self.interval is None:
            object.__setattr__(self, "interval", "auto")  # alerts are raised as intervals end

    @cached_property
    def questions(self) -> tuple[Question, ...]:
        return tuple(map(parse_question, self.what_if))

    @cached_property
    def named(self) -> tuple[NamedPattern, ...]:
        stepped = partial(in_steps, most=self.simultaneous, gaps=self.gaps)
        return tuple(
            replace(own, pattern=stepped(own.pattern), before=own.before and stepped(own.before))
            for own in map(parse_named, self.patterns)
        )

    @property
    def has_threshold(self) -> bool:
        return (self.min_count, self.min_frequency) != (None, None)

    def in_steps_of(self, time_unit: float) -> Plan:
        """With each length of time, such as `30d`, as a number."""
        given = {name: getattr(self, name) for name in ("window", "min_gap", "max_gap", "interval")}
        changes: dict[str, Any] = {name: steps(own, time_unit) for name, own in given.items() if is_duration(own)}
        return replace(self, **changes) if changes else self

    @cached_property
    def searches(self) -> dict[Measure, Search]:
        thresholds = self.min_count, self.min_frequency, self.top or 1
        return {measure: Search(measure, self.longest, *thresholds) for measure in self.measures if self.longest}

    def relabeller(self) -> Relabeller | None:
        wanted = self.renaming, self.keep, self.ignore, self.split_by_pc
        return Relabeller(*wanted) if any(wanted) else None

    def type_names(self) -> list[str]:
        """Every type that the settings name."""
        patterns = [pattern for named in self.named for pattern in (named.pattern, named.before) if pattern]
        in_patterns = [own for pattern in patterns for step in pattern.types for own in members_of(step)]
        return [*self.keep, *self.ignore, *self.renaming, *self.split_by_pc, *self.durations, *in_patterns]


def known_phases(options: KnownPhases) -> PhaseModel | None:
    """The phase model, read from its file if that is what was given."""
    if not isinstance(options.phase_model, str | Path):
        return options.phase_model
    from streamminer.phases import load_model

    return load_model(options.phase_model)
