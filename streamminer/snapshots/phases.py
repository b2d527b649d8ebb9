"""Phases and their forecast, as results."""

from dataclasses import dataclass

UNKNOWN = -1
"""The phase of code unlike anything in training."""


@dataclass(frozen=True)
class Phase:
    """One phase. `rates` are events per 1,000 instructions; `functions` come with their share of its code."""

    number: int
    share: float
    ipc: float | None = None
    mean_intervals: float | None = None
    rates: tuple[tuple[str, float], ...] = ()
    functions: tuple[tuple[str, float], ...] = ()
    episodes: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True)
class Forecast:
    """What comes after the interval just finished, judged from the past alone."""

    current: int
    next: int
    probability: float
    intervals_to_change: float | None = None
    after_change: int | None = None
    ipc: float | None = None


@dataclass(frozen=True)
class Phases:
    """A run seen through a phase model.

    Attributes:
        timeline: (first cycle, last cycle, phase) in order; short stretches are merged to bound its length.
        hit_rate: the share of next-phase forecasts that came true.
        transitions: probabilities from each phase (row) to each phase (column).
        emissions: for each phase (row), the weight of each of `emission_labels` (column).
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
