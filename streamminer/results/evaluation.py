"""How well phases were detected and forecast, and the intervals that stand for a run."""

from __future__ import annotations

from dataclasses import dataclass, replace

from streamminer.results.phases import OfRuns

STEPS_AHEAD = (2, 4, 8, 16)


@dataclass(frozen=True)
class Score:
    """One predictor on one run. A figure is None where the run or the predictor does not give it.

    Attributes:
        accuracy: the share of intervals whose phase was forecast.
        change_accuracy: the same, among intervals whose phase differs from the one before.
        false_alarms: the share of the other intervals for which another phase was forecast.
        vector_error: the squared Hellinger error of the next vector, over that of repeating the last.
        ipc_error: the mean relative error of the next IPC.
        calibration_error: the mean gap between stated probability and hit rate, over ten bins.
        wait_error: the median error of the time until the next change, in intervals.
        relative_error: wrong forecasts of the next phase, over those of "the same again". Ranges are 95% intervals.
        precision, recall: the share of announced changes, and of true ones, that are paired: they lead to the same
            phase, and lie within the tolerance of each other.
        lead: for how many intervals before a change, on average, its phase and time were foreseen without a break.
        errors_ahead: `relative_error` for the first change, or none, within each of `STEPS_AHEAD` intervals.
        close_waits, waits_in_range: the share of waits within a quarter of the truth, and of ranges that held it.
    """

    predictor: str
    accuracy: float
    change_accuracy: float | None
    false_alarms: float | None
    vector_error: float | None
    ipc_error: float | None = None
    calibration_error: float | None = None
    wait_error: float | None = None
    relative_error: float | None = None
    relative_error_range: tuple[float, float] | None = None
    precision: float | None = None
    precision_range: tuple[float, float] | None = None
    recall: float | None = None
    recall_range: tuple[float, float] | None = None
    lead: float | None = None
    errors_ahead: tuple[float, ...] = ()
    close_waits: float | None = None
    waits_in_range: float | None = None


@dataclass(frozen=True)
class Detection:
    """How often a method told "in phase" from "in transition", and the share of the prior model's errors it avoids."""

    method: str
    accuracy: float
    error_reduction: float | None


@dataclass(frozen=True)
class Evaluation(OfRuns):
    """`reference` says what `detections` were scored against. `within` is the tolerance for changes, in intervals."""

    intervals: int
    phases: int
    changes: int
    unknown_share: float
    scores: tuple[Score, ...]
    reference: str = ""
    detections: tuple[Detection, ...] = ()
    within: int = 0

    TABLES = ("scores", "detections")


@dataclass(frozen=True)
class SweepRow:
    """One point of a sweep, then its results. A setting that is None was chosen from the data, or has no use."""

    method: str
    features: str | None = None
    start: str = "random"
    window: int | None = None
    skip: int | None = None
    states: int | None = None
    clusters: int | None = None
    components: int | None = None
    mixtures: int | None = None
    seed: int = 0
    intervals: int | None = None
    accuracy: float | None = None
    prior_accuracy: float | None = None
    error_reduction: float | None = None
    vector_error: float | None = None
    log_likelihood: float | None = None
    note: str = ""
    min_phase: int | None = None
    relative_error: float | None = None
    precision: float | None = None
    recall: float | None = None

    def settings_only(self) -> SweepRow:
        scores = ["intervals", "accuracy", "prior_accuracy", "error_reduction", "vector_error", "log_likelihood"]
        scores += ["relative_error", "precision", "recall"]
        return replace(self, note="", **dict.fromkeys(scores))  # type: ignore[arg-type]


@dataclass(frozen=True)
class SweepMean:
    """The mean and standard deviation of each result, over the seeds of one point; and the best seed's reduction."""

    point: SweepRow
    seeds: int
    accuracy: tuple[float, float] | None
    reduction: tuple[float, float] | None
    vector_error: tuple[float, float] | None
    relative_error: tuple[float, float] | None = None
    best_reduction: float | None = None


@dataclass(frozen=True)
class Sweep(OfRuns):
    rows: tuple[SweepRow, ...]
    means: tuple[SweepMean, ...]

    TABLES = ("rows",)


@dataclass(frozen=True)
class SimPoint:
    """An interval, numbered from 0, and the share of the run that it stands for."""

    interval: int
    cluster: int
    weight: float


@dataclass(frozen=True)
class SimPoints(OfRuns):
    """`ipc` is the whole run's, `weighted_ipc` the estimate from `points`, and `error` their relative difference.

    Attributes:
        instructions: the median length of an interval, where the run tells.
        vector_error: the share of the run's mean vector that the weighted points put in the wrong columns.
    """

    points: tuple[SimPoint, ...]
    intervals: int
    window: int
    unit: str
    ipc: float | None = None
    weighted_ipc: float | None = None
    error: float | None = None
    instructions: int | None = None
    vector_error: float = 0.0

    TABLES = ("points",)
