"""What pairs of runs teach about two machines, and the file that keeps it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from streamminer.comparison.alignment import Alignment
from streamminer.comparison.regression import Regression, behaviours
from streamminer.comparison.usage import CYCLES, INSTRUCTIONS, USAGE, cycles, even_edges, usage
from streamminer.cycles.causes import MOST_EVENTS
from streamminer.cycles.retiming.questions import difference
from streamminer.cycles.stack import CoreCycles, CycleStack
from streamminer.errors import StreamMinerError
from streamminer.events import Source, Stream
from streamminer.files import atomic_output
from streamminer.results.result import encode

FORMAT = "streamminer speed model"
VERSION = 2
MAX_PROGRAMS = 256
MAX_ROWS = 2048
MAX_FILE_BYTES = 2**22
SHORTEST_INTERVAL = 1024
"""In instructions. Over fewer, a large core's work on one interval overlaps too much with the next."""

_ROWS_PER_PROGRAM = 64
_FINEST_CELL = 0.05

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e20)]
Row = Annotated[tuple[Amount, ...], msgspec.Meta(min_length=len(USAGE) + 1, max_length=len(USAGE) + 1)]


@dataclass(frozen=True)
class Lesson:
    """One pair of runs. A row is an interval's `USAGE` on the first machine, then its cycles on the second."""

    sources: tuple[Source, Source]
    width: float
    rows: np.ndarray
    retiming_error: float | None


@dataclass(frozen=True)
class TrainedProgram:
    """One program of a model. Its `rows` are those of a `Lesson`, with intervals that behave alike summed.

    `retiming_error` is the logarithm of its cycles on the second machine over those that re-timing gave.
    """

    name: str
    rows: Annotated[tuple[Row, ...], msgspec.Meta(min_length=1)]
    retiming_error: Annotated[float, msgspec.Meta(ge=-20, le=20)] | None = None


@dataclass(frozen=True)
class SpeedModel:
    """How programs sped up from one machine to another. `width` is the first machine's commit width."""

    before_machine: str
    after_machine: str
    width: Annotated[float, msgspec.Meta(ge=1e-6, le=1e6)]
    programs: Annotated[tuple[TrainedProgram, ...], msgspec.Meta(min_length=1, max_length=MAX_PROGRAMS)]
    after_settings: dict[str, int] = field(default_factory=dict)

    @cached_property
    def regression(self) -> Regression:
        return Regression([np.array(program.rows) for program in self.programs], self.width)

    def save(self, path: str | Path) -> None:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        with atomic_output(path) as file:
            saved = {"format": FORMAT, "version": VERSION, "columns": (*USAGE, "after_cycles"), **fields}
            file.write(encode(saved).encode() + b"\n")


def load_model(path: str | Path) -> SpeedModel:
    """Read what `SpeedModel.save` wrote."""
    wanted = "make one with `streamminer compare --output`; a phase model goes to `phase_model`"
    with Path(path).open("rb") as file:
        data = file.read(MAX_FILE_BYTES)
    try:
        saved = msgspec.json.decode(data, type=dict)
        if saved.get("format") != FORMAT:
            raise StreamMinerError(f"{path}: not a speed model: {wanted}")
        if saved.get("version") == 1:
            saved = _from_version_1(saved)
        elif saved.get("version") != VERSION:
            raise StreamMinerError(
                f"{path}: a speed model of version {saved.get('version')}; this release reads up to {VERSION}"
            )
        model = msgspec.convert(saved, SpeedModel)
    except (msgspec.MsgspecError, ValueError, TypeError, LookupError, RecursionError) as error:
        raise StreamMinerError(f"{path}: not a sound speed model ({error}): {wanted}") from error
    rows = np.array([row for program in model.programs for row in program.rows])
    if len(rows) > MAX_ROWS or not _timed(rows).all():
        raise StreamMinerError(f"{path}: not a sound speed model (rows without cycles, or too many): {wanted}")
    return model


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Its rows told short waits from long ones."""
    for program in saved["programs"]:
        program["rows"] = [
            [instructions, retiring, short + long, *rest]
            for instructions, retiring, short, long, *rest in program["rows"]
        ]
    return saved


def learn(pairs: Iterable[tuple[Stream, Stream]], core: int | str | None = None) -> SpeedModel:
    """The model of each `(before, after)`, without the mining that a comparison does."""
    return model_of([read_lesson(before, after, core) for before, after in pairs])


def retiming_stack(source: Source, other: Source) -> CycleStack:
    """With a larger sample than mining keeps, so that each phase has its share."""
    stack = CycleStack(series=source.series, source=source, most_events=4 * MOST_EVENTS)
    stack.other = other
    return stack


def read_lesson(before: Stream, after: Stream, core: int | str | None = None) -> Lesson:
    alignment = Alignment(before, after, core)
    stacks = CycleStack(series=before.source.series, source=before.source), CycleStack(series=after.source.series)
    stacks[0].other = after.source
    for batches in alignment:
        for stack, batch in zip(stacks, batches, strict=True):
            stack.update(batch)
    cores = [stack.finish()[0] for stack in stacks]
    return lesson_of((before.source, after.source), cores, alignment.instructions, stacks[0])


def lesson_of(
    sources: tuple[Source, Source], cores: Sequence[CoreCycles], instructions: float, stack: CycleStack | None = None
) -> Lesson:
    """`stack` is the first run's, with the second as its `other`."""
    edges, error = even_edges(cores[0], instructions, MAX_ROWS, SHORTEST_INTERVAL), None
    rows = np.column_stack([usage(cores[0], edges), cycles(cores[1], edges)])
    if stack and sources[1].machine_settings and (retimer := stack.log().retimer) and retimer.fits:
        kept = 1 - retimer.ask(difference(retimer.machine, sources[1].machine_settings)).saved_share
        error = round(float(np.log(max(rows[:, -1].sum(), 1) / max(kept * rows[:, CYCLES].sum(), 1))), 4)
    return Lesson(sources, cores[0].width, rows[_timed(rows)], error)


def model_of(lessons: Sequence[Lesson]) -> SpeedModel:
    """Raises `StreamMinerError` unless every lesson is of the same two machines, in the same order."""
    if not 1 <= len(lessons) <= MAX_PROGRAMS:
        raise StreamMinerError(f"a speed model takes from 1 to {MAX_PROGRAMS} pairs of runs, not {len(lessons):,}")
    for lesson in lessons:
        check_detail(lesson.sources[0], len(lesson.rows))
    machines = [
        _machine([lesson.sources[side] for lesson in lessons], role) for side, role in enumerate(("first", "second"))
    ]
    width, most = max(lesson.width for lesson in lessons), min(_ROWS_PER_PROGRAM, MAX_ROWS // len(lessons))
    programs = tuple(
        TrainedProgram(own.sources[0].name, _condensed(own.rows, width, most), own.retiming_error) for own in lessons
    )
    settings = [lesson.sources[1].machine_settings for lesson in lessons]
    return SpeedModel(
        machines[0], machines[1], width, programs, settings[0] if settings.count(settings[0]) == len(settings) else {}
    )


def check_detail(source: Source, timed_intervals: int) -> None:
    """Estimates rest on the waits between commits, which not every trace shows."""
    if source.series or not timed_intervals:
        raise StreamMinerError(f"{source.name}: estimates need the cycle of each commit, and this trace lacks them")


def _machine(sources: Sequence[Source], role: str) -> str:
    named = {source.machine: source.name for source in sources if source.machine}
    if len(named) > 1:
        found = " and ".join(f"{machine} ({run})" for machine, run in named.items())
        raise StreamMinerError(f"a model is of two machines, but the {role} runs of the pairs are on {found}")
    return next(iter(named), "")


def _timed(rows: np.ndarray) -> np.ndarray:
    return np.minimum.reduce([rows[:, INSTRUCTIONS], rows[:, CYCLES].sum(axis=1), rows[:, -1]]) >= 1e-3


def _condensed(rows: np.ndarray, width: float, most: int) -> tuple[tuple[float, ...], ...]:
    """Sum the rows that share a cell of the finest grid of behaviours that has at most `most` cells in use."""
    places, cell = behaviours(rows, width), _FINEST_CELL
    while (cells := np.unique(places // cell, axis=0, return_inverse=True)[1].ravel()).max() >= most:
        cell *= 1.25
    sums = np.column_stack([np.bincount(cells, column) for column in rows.T])
    return tuple(map(tuple, sums.round(3).tolist()))
