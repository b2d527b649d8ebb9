"""Trains and tests predictors over a grid of settings, into one table that a later call resumes."""

import math
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import asdict, fields, replace
from itertools import islice, product, starmap
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamminer.errors import StreamMinerError, UsageError
from streamminer.phases.evaluation.predictors import Method, Ours, Own, Task, method_named, methods
from streamminer.phases.evaluation.scoring import Judge, detection, prior_accuracy
from streamminer.phases.evaluation.trials import Trial, TrialReader
from streamminer.phases.model import PhaseModel
from streamminer.phases.options import Grid, Reference, Training
from streamminer.phases.predictor import Given
from streamminer.phases.training import TooShortError, fit
from streamminer.phases.vectors import Vectors
from streamminer.phases.vectors.collector import Run
from streamminer.results.evaluation import Sweep, SweepMean, SweepRow
from streamminer.results.result import to_frame
from streamminer.tables.reading import read_cells
from streamminer.tables.writing import write_table

VERSION = 2
MAX_POINTS = 100_000
_SAVE_SECONDS = 1.0
_AVERAGED = ("accuracy", "error_reduction", "vector_error", "relative_error")
_HEADER = [*(field.name for field in fields(SweepRow)), "inputs", "version"]
_FIRST_HEADER = [*_HEADER[: _HEADER.index("note") + 1], *_HEADER[-2:]]


def sweep(
    runs: Sequence[Run],
    grid: Grid,
    path: str | Path,
    executor: Executor,
    reference: Reference,
    ahead: int = 1,
    predictors: Iterable[Given] = (),
) -> Sweep:
    """Fill the CSV table at `path`, keeping the rows it has, and give all its rows. `ahead` jobs run at a time."""
    grid = replace(grid, min_phase=grid.min_phase or reference.min_phase or ())  # type: ignore[arg-type]
    points = _points(grid, methods(predictors))
    reader = TrialReader(reference, grid.min_phase)
    saved = _read_table(Path(path))
    trials = reader.read(runs, list(dict.fromkeys(_cut(settings) for _, settings in points.values())))
    marks = {f"x{checksum:08x}": min_phase for min_phase, checksum in reader.fingerprints.items()}
    fingerprint = next(iter(marks))
    if any(mark not in marks for _, mark in saved):
        raise StreamMinerError(f"{path}: holds a sweep of other runs or another reference: give another `output`")
    kept = [replace(row, min_phase=row.min_phase or marks[mark]) for row, mark in saved]
    models: dict[Training, PhaseModel | None] = {}

    def job(point: SweepRow) -> Future:
        kind, settings = points[point]
        trial = _slimmed(trials[cut := _cut(settings), point.min_phase])
        if cut not in models:
            models[cut] = _default_model(trial, cut)
        return executor.submit(_measure, point, kind, (trial, settings, models[cut]), reference.within)

    rows: dict[SweepRow, SweepRow | None] = {row.settings_only(): row for row in kept}
    rows |= {point: None for point in points if point not in rows}
    waiting = iter([point for point, row in rows.items() if row is None])
    running: dict[Future, SweepRow] = {}
    saved_at = -math.inf
    try:
        while True:
            for point in islice(waiting, ahead - len(running)):
                running[job(point)] = point
            if not running:
                return _with_means(list(filter(None, rows.values())))
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                rows[running.pop(future)] = future.result()
            if time.monotonic() - saved_at > _SAVE_SECONDS:
                _write_table(path, list(filter(None, rows.values())), fingerprint)
                saved_at = time.monotonic()
    finally:
        _write_table(path, list(filter(None, rows.values())), fingerprint)


def _points(grid: Grid, known: Sequence[type[Method]]) -> dict[SweepRow, tuple[type[Method], Training]]:
    """Each distinct job, as a row without results. A predictor ignores the sizes that it has no use for."""
    axes, sizes = grid.axes(), {size for kind in known for size in kind.sizes}
    kinds = [*(method_named(name, known) for name in grid.kind), *(kind for kind in known if issubclass(kind, Own))]
    if math.prod(map(len, axes.values())) * len(kinds) > MAX_POINTS:
        raise UsageError(f"the sweep has over {MAX_POINTS:,} points: give fewer values")
    points = {}
    for kind, values in product(kinds, product(*axes.values())):
        chosen: dict[str, Any] = dict(zip(axes, values, strict=True))
        if "states" not in kind.sizes:  # as many as the VQ-HMM has
            chosen["clusters"] = chosen["clusters"] or (chosen["states"] and 2 * chosen["states"])
        chosen |= dict.fromkeys(sizes - set(kind.sizes)) | {"features": grid.features, "start": grid.start}
        point = SweepRow(kind.name, **chosen)
        del chosen["min_phase"]
        points[point] = kind, Training(kind="vq" if chosen["clusters"] else "cd", **chosen)
    return points


def _default_model(trial: Trial, cut: Training) -> PhaseModel | None:
    try:
        return fit(trial.training, cut)
    except TooShortError:
        return None


def _measure(
    point: SweepRow, kind: type[Method], given: tuple[Trial, Training, PhaseModel | None], within: int
) -> SweepRow:
    """Train and test one point of a grid. All forecast the default model's phases, but ours forecasts its own."""
    trial, settings, model = given
    point = replace(point, intervals=len(trial.counts))
    try:
        task = Task(trial, settings, None if issubclass(kind, Ours) else model)
    except TooShortError:
        return replace(point, note="too few intervals to train on")
    method = kind(task)
    score = Judge(task, within).score(method)
    figures = {name: getattr(score, name) for name in ("vector_error", "relative_error", "precision", "recall")}
    point = replace(point, log_likelihood=method.log_likelihood, **figures)
    if trial.in_phase is None or method.states is None:
        return point
    found, prior = detection(point.method, method.states, trial.in_phase), prior_accuracy(trial.in_phase)
    return replace(point, accuracy=found.accuracy, prior_accuracy=prior, error_reduction=found.error_reduction)


def _with_means(rows: Sequence[SweepRow]) -> Sweep:
    """Rows that differ only in their seed share a mean."""
    groups: dict[SweepRow, list[SweepRow]] = {}
    for row in rows:
        groups.setdefault(replace(row.settings_only(), seed=0, note=row.note), []).append(row)

    def spread(group: list[SweepRow], name: str) -> tuple[float, float] | None:
        values = [value for row in group if (value := getattr(row, name)) is not None]
        return (float(np.mean(values)), float(np.std(values))) if values else None

    def mean(point: SweepRow, group: list[SweepRow]) -> SweepMean:
        accuracy, reduction, *errors = (spread(group, name) for name in _AVERAGED)
        best = max((row.error_reduction for row in group if row.error_reduction is not None), default=None)
        return SweepMean(point, len(group), accuracy, reduction, errors[0], errors[1], best)

    return Sweep(tuple(rows), tuple(starmap(mean, groups.items())))


def _cut(settings: Training) -> Training:
    return Training(settings.features, settings.window, settings.skip)


def _slimmed(trial: Trial) -> Trial:
    """Only the counts travel to the workers."""
    runs = [replace(Vectors.of_matrix(run.trusted_counts()), features=run.features) for run in trial.training]
    return replace(trial, training=runs)


def _write_table(path: str | Path, rows: list[SweepRow], fingerprint: str) -> None:
    cells = [asdict(row) | {"note": row.note or None, "inputs": fingerprint, "version": VERSION} for row in rows]
    write_table(to_frame(None, cells) if rows else to_frame(dict.fromkeys(_HEADER, str), []), path)


def _read_table(path: Path) -> list[tuple[SweepRow, str]]:
    """Each row, with the fingerprint of its inputs."""
    header, *rows = (read_cells(path) if path.is_file() else []) or [_HEADER]
    try:
        if header not in (_FIRST_HEADER, _HEADER):
            raise ValueError("it has other columns")
        cells = [{name: cell for name, cell in zip(header, row, strict=False) if cell} for row in rows]
        if any(row.get("version") != str(VERSION if header == _HEADER else 1) for row in cells):
            raise ValueError("a row is of another version")
        return [(msgspec.convert(row, SweepRow, strict=False), row.get("inputs", "")) for row in cells]
    except (ValueError, msgspec.MsgspecError) as error:
        raise StreamMinerError(f"{path}: is no sweep table to resume ({error}): give another `output`") from error
