"""Trains and tests predictors over a grid of settings, into one table that a later call resumes."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import asdict, fields, replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamminer.errors import StreamMinerError, UsageError
from streamminer.phases.evaluation import detection, prior_accuracy, vector_error
from streamminer.phases.evaluation.predictors import PREDICTORS, Task, predictor_named
from streamminer.phases.evaluation.trials import Trial, TrialReader
from streamminer.phases.options import Grid, Reference, Training
from streamminer.phases.training import TooShortError
from streamminer.phases.vectors import Vectors
from streamminer.phases.vectors.collector import Run
from streamminer.results.evaluation import Sweep, SweepMean, SweepRow
from streamminer.results.result import to_frame
from streamminer.tables.reading import read_cells
from streamminer.tables.writing import write_table

VERSION = 1
MAX_POINTS = 100_000
_SAVE_SECONDS = 1.0
_HEADER = [*(field.name for field in fields(SweepRow)), "inputs", "version"]


def sweep(
    runs: Sequence[Run], grid: Grid, path: str | Path, executor: Executor, reference: Reference, ahead: int = 1
) -> Sweep:
    """Fill the CSV table at `path`, keeping the rows it has, and give all its rows. `ahead` jobs run at a time."""
    points, reader = _points(grid), TrialReader(reference)
    cuts = list(dict.fromkeys(_cut(settings) for settings in points.values()))
    saved, fingerprints = _read_table(Path(path))
    trials = dict(zip(cuts, map(_slimmed, reader.read(runs, cuts)), strict=True))
    fingerprint = f"x{reader.fingerprint:08x}"
    if fingerprints - {fingerprint}:
        raise StreamMinerError(f"{path}: holds a sweep of other runs or another reference: give another `output`")
    rows: dict[SweepRow, SweepRow | None] = {row.settings_only(): row for row in saved}
    rows |= {point: None for point in points if point not in rows}
    waiting = iter([point for point, row in rows.items() if row is None])
    running: dict[Future, SweepRow] = {}
    saved_at = -math.inf
    try:
        while True:
            for point in islice(waiting, ahead - len(running)):
                running[executor.submit(_measure, point, points[point], trials[_cut(points[point])])] = point
            if not running:
                return _with_means(list(filter(None, rows.values())))
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                rows[running.pop(future)] = future.result()
            if time.monotonic() - saved_at > _SAVE_SECONDS:
                _write_table(path, list(filter(None, rows.values())), fingerprint)
                saved_at = time.monotonic()
    finally:
        _write_table(path, list(filter(None, rows.values())), fingerprint)


def _points(grid: Grid) -> dict[SweepRow, Training]:
    """Each distinct job, as a row without results. A predictor ignores the sizes that it has no use for."""
    axes, sizes = grid.axes(), {size for kind in PREDICTORS for size in kind.sizes}
    if math.prod(map(len, axes.values())) * len(grid.kind) > MAX_POINTS:
        raise UsageError(f"the sweep has over {MAX_POINTS:,} points: give fewer values")
    points = {}
    for kind, values in product(map(predictor_named, grid.kind), product(*axes.values())):
        chosen: dict[str, Any] = dict(zip(axes, values, strict=True))
        if "states" not in kind.sizes:  # its clusters stand for states
            chosen["clusters"] = chosen["clusters"] or chosen["states"]
        chosen |= dict.fromkeys(sizes - set(kind.sizes)) | {"features": grid.features, "start": grid.start}
        points[SweepRow(kind.name, **chosen)] = Training(kind="vq" if chosen["clusters"] else "cd", **chosen)
    return points


def _measure(point: SweepRow, settings: Training, trial: Trial) -> SweepRow:
    """Train and test one point of a grid."""
    point = replace(point, intervals=len(trial.counts))
    try:
        task = Task(trial, settings)
    except TooShortError:
        return replace(point, note="too few intervals to train on")
    predictor = predictor_named(point.method)(task)
    error = vector_error(predictor.next_roots(), task.test)
    point = replace(point, vector_error=error, log_likelihood=predictor.log_likelihood)
    if trial.in_phase is None or predictor.states is None:
        return point
    found, prior = detection(point.method, predictor.states, trial.in_phase), prior_accuracy(trial.in_phase)
    return replace(point, accuracy=found.accuracy, prior_accuracy=prior, error_reduction=found.error_reduction)


def _with_means(rows: Sequence[SweepRow]) -> Sweep:
    """Rows that differ only in their seed share a mean."""
    groups: dict[SweepRow, list[SweepRow]] = {}
    for row in rows:
        groups.setdefault(replace(row.settings_only(), seed=0, note=row.note), []).append(row)

    def spread(group: list[SweepRow], name: str) -> tuple[float, float] | None:
        values = [value for row in group if (value := getattr(row, name)) is not None]
        return (float(np.mean(values)), float(np.std(values))) if values else None

    names = ("accuracy", "error_reduction", "vector_error")
    means = [SweepMean(point, len(group), *(spread(group, name) for name in names)) for point, group in groups.items()]
    return Sweep(tuple(rows), tuple(means))


def _cut(settings: Training) -> Training:
    return Training(settings.features, settings.window, settings.skip)


def _slimmed(trial: Trial) -> Trial:
    """Only the counts travel to the workers."""
    runs = [replace(Vectors.of_matrix(run.trusted_counts()), features=run.features) for run in trial.training]
    return replace(trial, training=runs)


def _write_table(path: str | Path, rows: list[SweepRow], fingerprint: str) -> None:
    cells = [asdict(row) | {"note": row.note or None, "inputs": fingerprint, "version": VERSION} for row in rows]
    write_table(to_frame(None, cells) if rows else to_frame(dict.fromkeys(_HEADER, str), []), path)


def _read_table(path: Path) -> tuple[list[SweepRow], set[str]]:
    header, *rows = (read_cells(path) if path.is_file() else []) or [_HEADER]
    try:
        if header != _HEADER:
            raise ValueError("it has other columns")
        cells = [{name: cell for name, cell in zip(header, row, strict=False) if cell} for row in rows]
        if any(row.get("version") != str(VERSION) for row in cells):
            raise ValueError(f"a row is not of version {VERSION}")
        return msgspec.convert(cells, list[SweepRow], strict=False), {row.get("inputs", "") for row in cells}
    except (ValueError, msgspec.MsgspecError) as error:
        raise StreamMinerError(f"{path}: is no sweep table to resume ({error}): give another `output`") from error
