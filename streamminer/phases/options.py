"""What a user may choose about vectors, models and experiments. Whatever is left as None is chosen from the data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streamminer.errors import UsageError
from streamminer.option_kinds import INPUT, SWITCH, Options, choice, number, option, several, text, whole
from streamminer.options import COMMON

FEATURES = ("blocks", "branches", "types", "episodes")
KINDS = ("cd", "vq")
STARTS = ("ward", "random")

MIN_INTERVALS = 16
MAX_INTERVALS = 250_000
MAX_COLUMNS = 4096
MAX_OVERLAP = 1024
MAX_SIMPOINTS = 1024
LONGEST_RANGE = 10_000
LIMITS = {"window": 2**48, "skip": 2**48, "states": 256, "clusters": 1024, "components": 256, "mixtures": 32}


MODEL, REFERENCE = "The model", "What to score against"


def _size(name: str, help: str) -> int | None:
    return option(None, whole(1, LIMITS[name]), MODEL, help)


@dataclass(frozen=True)
class Intervals(Options):
    """How a run becomes vectors."""

    features: str | None = option(None, choice(*FEATURES), MODEL, "What a vector counts; the first that the run gives.")
    window: int | None = _size("window", "The length of an interval: instructions, else events, or rows of a series.")


@dataclass(frozen=True)
class Training(Intervals):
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
            raise UsageError("`skip` needs `window`")
        if self.skip and self.window and self.window > MAX_OVERLAP * self.skip:
            raise UsageError(f"`window` may be at most {MAX_OVERLAP:,} times `skip`")
        if self.kind == "cd" and self.clusters is not None:
            raise UsageError("`clusters` sets the size of a codebook: add `kind=vq`")
        if self.kind == "vq" and self.mixtures is not None:
            raise UsageError("`mixtures` belongs to `kind=cd`")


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
    within: int = option(2, whole(0, 10**6), REFERENCE, "A change counts as foreseen this many intervals off.")
    paper: bool = option(
        False, SWITCH, REFERENCE, "Otte and Richardson's protocol: raw counts, Viterbi, and a --split of symbols."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.split == 1:
            raise UsageError("`split` must be between 0 and 1, not 1")


@dataclass(frozen=True)
class SimPointChoice(Intervals):
    max_points: int = option(30, whole(1, MAX_SIMPOINTS), COMMON, "The most intervals to pick.")


def _numbers(texts: Sequence[str]) -> list[int]:
    numbers: list[int] = []
    for part in (part for own in texts for part in own.split(",")):
        match = re.fullmatch(r"\s*(\d{1,18})(?:-(\d{1,18}))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 1 <= len(span) <= LONGEST_RANGE:
            raise UsageError(f"{part!r} is no number or short range: write them as 4,8,16 or 1-5")
        numbers += span
    return numbers


def _axis(name: str) -> Sequence[int]:
    """Any number of values for an option of `Training` or `Reference`."""
    one = next(declared for own, declared, _ in (*Training.declared(), *Reference.declared()) if own == name)
    return option((), replace(several(one.kind), metavar="N,N-N...", parse=_numbers), one.heading, one.help)


@dataclass(frozen=True, kw_only=True)
class Grid(Intervals):
    """A sweep tries every combination of the predictors in `kind` and the values on each axis."""

    kind: Sequence[str] = option(
        ("kmeans", "vq", "cd"), several(text("NAME")), MODEL, "Any of the predictors that `phases evaluate` lists."
    )
    start: str = option("random", choice(*STARTS), MODEL, "Start from a clustering, or at random.")
    window: Sequence[int] = _axis("window")  # type: ignore[assignment]
    skip: Sequence[int] = _axis("skip")
    states: Sequence[int] = _axis("states")
    clusters: Sequence[int] = _axis("clusters")
    components: Sequence[int] = _axis("components")
    mixtures: Sequence[int] = _axis("mixtures")
    seed: Sequence[int] = _axis("seed")
    min_phase: Sequence[int] = _axis("min_phase")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.kind:
            raise UsageError("give at least one `kind`")

    def axes(self) -> dict[str, Sequence[int | None]]:
        """The values on each axis. One that was given none has the default of `Training`, or None."""
        names = [name for name, declared, _ in self.declared() if declared.kind.parse is _numbers]
        return {name: getattr(self, name) or [getattr(Training(), name, None)] for name in names}
