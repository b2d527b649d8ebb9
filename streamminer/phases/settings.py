"""What a user may choose about vectors and models. Whatever is left as None is chosen from the data."""

from dataclasses import dataclass
from pathlib import Path

from streamminer.errors import UsageError

FEATURES = ("blocks", "branches", "types", "episodes")
KINDS = ("cd", "vq")
METHODS = ("kmeans", "vq", "cd")
LEVELS = ("fine", "coarse", "states")
STARTS = ("ward", "random")

MIN_INTERVALS = 16
MAX_INTERVALS = 250_000
MAX_COLUMNS = 4096
MAX_OVERLAP = 1024
LIMITS = {"window": 2**48, "skip": 2**48, "states": 256, "clusters": 1024, "components": 256, "mixtures": 32}


def check_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"--{option} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True)
class Settings:
    """How to train.

    Attributes:
        features: what a vector counts; one of `FEATURES`.
        window: the length of an interval: instructions, or events where there are none, or rows of a series.
        skip: from the start of one interval to the start of the next; `window` by default.
        kind: "cd" for Gaussian mixtures on principal components, "vq" for symbols from a k-means codebook.
        clusters: the size of the codebook.
        components: the principal components that are kept.
        mixtures: Gaussians in each state.
        start: "ward" starts Baum-Welch from a clustering, "random" from `seed`.
    """

    features: str | None = None
    window: int | None = None
    skip: int | None = None
    kind: str = "cd"
    states: int | None = None
    clusters: int | None = None
    components: int | None = None
    mixtures: int | None = None
    start: str = "ward"
    seed: int = 0

    def __post_init__(self) -> None:
        if self.features is not None:
            check_choice("features", self.features, FEATURES)
        check_choice("kind", self.kind, KINDS)
        check_choice("start", self.start, STARTS)
        for name, limit in LIMITS.items():
            value = getattr(self, name)
            if value is not None and not 1 <= value <= limit:
                raise UsageError(f"--{name} must be from 1 to {limit:,}, not {value}")
        if self.seed < 0:
            raise UsageError(f"--seed must not be negative, not {self.seed}")
        if self.skip is not None and self.window is None:
            raise UsageError("--skip needs --window")
        if self.skip and self.window and self.window > MAX_OVERLAP * self.skip:
            raise UsageError(f"--window may be at most {MAX_OVERLAP:,} times --skip")
        if self.kind == "cd" and self.clusters is not None:
            raise UsageError("--clusters sets the size of a codebook: add --kind vq")
        if self.kind == "vq" and self.mixtures is not None:
            raise UsageError("--mixtures belongs to --kind cd")


@dataclass(frozen=True)
class Reference:
    """What an evaluation is scored against, and how one run is split.

    Attributes:
        in_phase: a file with P (in phase) or T (in transition) for each test interval.
        phase_names: a file with the name of a phase for each test interval.
        min_phase: without either file, the shortest loop or run of calls that the oracle takes for a phase.
        split: the chance that each interval of a single run goes to training rather than to the test.
    """

    in_phase: str | Path | None = None
    phase_names: str | Path | None = None
    min_phase: int | None = None
    split: float | None = None

    def __post_init__(self) -> None:
        if self.min_phase is not None and not 1 <= self.min_phase <= LIMITS["window"]:
            raise UsageError(f"--min-phase must be from 1 to {LIMITS['window']:,}, not {self.min_phase}")
        if self.split is not None and not 0 < self.split < 1:
            raise UsageError(f"--split must be between 0 and 1, not {self.split}")
