"""What a user may choose about vectors and models. Whatever is left as None is chosen from the data."""

from dataclasses import dataclass
from pathlib import Path

from streamminer.errors import UsageError
from streamminer.option_kinds import INPUT, Options, choice, number, option, whole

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


MODEL, REFERENCE = "The model", "What to score against"


def _size(name: str, help: str) -> int | None:
    return option(None, whole(1, LIMITS[name]), MODEL, help)


@dataclass(frozen=True)
class Intervals(Options):
    """How a run becomes vectors."""

    features: str | None = option(None, choice(*FEATURES), MODEL, "What a vector counts; the first that the run gives.")
    window: int | None = _size("window", "The length of an interval: instructions, else events, or rows of a series.")


@dataclass(frozen=True)
class Settings(Intervals):
    """How to train."""

    skip: int | None = _size("skip", "From the start of one interval to the start of the next (the window).")
    kind: str = option("cd", choice(*KINDS), MODEL, "Gaussian mixtures, or symbols from a k-means codebook.")
    states: int | None = _size("states", "Hidden states, before they are merged into phases.")
    clusters: int | None = _size("clusters", "Symbols in the k-means codebook (vq).")
    components: int | None = _size("components", "Principal components to keep.")
    mixtures: int | None = _size("mixtures", "Gaussians in each state (cd).")
    start: str = option("ward", choice(*STARTS), MODEL, "Start from a clustering, or at random.")
    seed: int = option(0, whole(0), MODEL, "For a random start.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.skip is not None and self.window is None:
            raise UsageError("--skip needs --window")
        if self.skip and self.window and self.window > MAX_OVERLAP * self.skip:
            raise UsageError(f"--window may be at most {MAX_OVERLAP:,} times --skip")
        if self.kind == "cd" and self.clusters is not None:
            raise UsageError("--clusters sets the size of a codebook: add --kind vq")
        if self.kind == "vq" and self.mixtures is not None:
            raise UsageError("--mixtures belongs to --kind cd")


@dataclass(frozen=True)
class Reference(Options):
    """What an evaluation is scored against, and how one run is split."""

    in_phase: str | Path | None = option(
        None, INPUT, REFERENCE, "P (in phase) or T (transition) for each interval.", "--reference"
    )
    phase_names: str | Path | None = option(
        None, INPUT, REFERENCE, "The name of each test interval's phase.", "--labels"
    )
    min_phase: int | None = option(
        None, whole(1, LIMITS["window"]), REFERENCE, "The shortest loop or run of calls that counts as a phase."
    )
    split: float | None = option(
        None, number(0, 1, "SHARE", above=True), REFERENCE, "Train on this share of one run, picked at random."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.split == 1:
            raise UsageError("`split` must be between 0 and 1, not 1")
