"""Phases and their forecast, as results."""

from dataclasses import dataclass
from typing import Any

from streamminer.results.cycles import Stack
from streamminer.results.result import Result, Table

UNKNOWN = -1
"""The phase of code unlike anything in training."""


@dataclass(frozen=True)
class Phase:
    """One phase.

    Attributes:
        rates: events per 1,000 instructions; per 1,000 events in a run without instructions.
        functions: each with its share of the phase's code.
        episodes: serial episodes that are much more frequent here than in the other phases.
        name: its main function, where known.
        cycles, cycle_share: its part of the run's cycle stack. `share` is of the intervals.
    """

    number: int
    share: float
    ipc: float | None = None
    mean_intervals: float | None = None
    rates: tuple[tuple[str, float], ...] = ()
    functions: tuple[tuple[str, float], ...] = ()
    episodes: tuple[tuple[str, ...], ...] = ()
    name: str = ""
    cycles: Stack | None = None
    cycle_share: float | None = None


@dataclass(frozen=True)
class Forecast:
    """What comes after the interval just finished, judged from the past alone.

    `wait_range` should hold the intervals until the next change four times in five.
    """

    current: int
    next: int
    probability: float
    intervals_to_change: float | None = None
    after_change: int | None = None
    ipc: float | None = None
    change_probability: float | None = None
    cycles_to_change: float | None = None
    wait_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Record:
    """How a predictor's forecasts of the next phase have fared. "The same again" is wrong at each of the `changes`.

    Attributes:
        caught: changes whose interval and new phase were both forecast.
        false_alarms: changes that were forecast where the phase went on.
    """

    predictor: str
    forecasts: int = 0
    changes: int = 0
    caught: int = 0
    false_alarms: int = 0

    @property
    def wrong(self) -> int:
        return self.changes - self.caught + self.false_alarms

    def __str__(self) -> str:
        return (
            f"caught {self.caught:,} of {self.changes:,} change{'s' * (self.changes != 1)}, with "
            f"{self.false_alarms:,} false alarm{'s' * (self.false_alarms != 1)}: "
            f'{self.wrong:,} wrong, where "the same again" has {self.changes:,}'
        )


@dataclass(frozen=True)
class Phases(Result):
    """A run seen through a phase model.

    Attributes:
        timeline: (first cycle, last cycle, phase) in order; short stretches are merged to bound its length.
        records: of our forecasts, and then of the user's own predictors.
        hit_rate: the share of our forecasts that came true. It says little, since most intervals bring no change.
        awaited: each phase of the model that has not come yet, with its share of the training run.
        transitions: probabilities from each phase (row) to each phase (column).
        emissions: for each phase (row), the weight of each of `emission_labels` (column).
        recent: the phase of each of the last few hundred intervals, oldest first.
        unknown_share: the share of intervals in no known phase. That phase is listed last, once it has occurred,
            but has no row in `transitions` or `emissions`.
        window, unit: the length of an interval.
        clock: what stands for cycles in a run that has none: "instructions" or "rows".
        notes: lines the user must see with the results.
    """

    phases: tuple[Phase, ...] = ()
    intervals: int = 0
    timeline: tuple[tuple[int, int, int], ...] = ()
    forecast: Forecast | None = None
    hit_rate: float | None = None
    cycles_since_new_behaviour: int | None = None
    transitions: tuple[tuple[float, ...], ...] = ()
    emission_labels: tuple[str, ...] = ()
    emissions: tuple[tuple[float, ...], ...] = ()
    recent: tuple[int, ...] = ()
    unknown_share: float = 0.0
    window: int | None = None
    unit: str = ""
    notes: tuple[str, ...] = ()
    clock: str = "cycles"
    records: tuple[Record, ...] = ()
    awaited: tuple[tuple[int, float], ...] = ()

    TABLES = ("phases",)

    def table(self, name: str) -> Table:
        schema = {"phase": int, "name": str, "share": float, "ipc": float, "mean_intervals": float, "episodes": str}
        rows = [
            (own.number, own.name, own.share, own.ipc, own.mean_intervals, "; ".join(map(" -> ".join, own.episodes)))
            for own in self.phases
        ]
        return schema, rows


@dataclass(frozen=True)
class ModelSummary:
    """What a model was trained on, and the sizes that training chose."""

    trained_on: str
    kind: str
    features: str
    unit: str
    window: int
    skip: int
    components: int
    states: int
    fine_phases: int
    coarse_phases: int


@dataclass(frozen=True, kw_only=True)
class OfRuns(Result):
    """`complete` is False if part of a run was missing. `notes` are lines the user must see with the results."""

    complete: bool = True
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class PhaseReport(OfRuns):
    """The phases of a run or of training, and the model that named them. `final` is False if it was cut short."""

    phases: Phases
    model: ModelSummary
    final: bool = True

    TABLES = Phases.TABLES

    def table(self, name: str) -> Table:
        return self.phases.table(name)

    def json_fields(self) -> dict[str, Any]:
        return vars(self.phases) | {name: own for name, own in vars(self).items() if name != "phases"}
