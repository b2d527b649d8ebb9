"""Trains and tests the paper's methods over a grid of settings, into one table that a later call resumes."""

import csv
import io
import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import astuple, dataclass, fields, replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamminer.errors import StreamMinerError, UsageError
from streamminer.files import atomic_output
from streamminer.phases import paper
from streamminer.phases.collector import Run
from streamminer.phases.settings import METHODS, Reference, Settings, check_choice
from streamminer.phases.training import TooShortError, filled_roots
from streamminer.phases.trials import Trial, TrialReader
from streamminer.phases.vectors import Vectors, root_shares
from streamminer.results.evaluation import SweepMean, SweepRow

VERSION = 1
MAX_POINTS = 100_000
AXES = ("window", "skip", "states", "clusters", "components", "mixtures", "seed")
_UNUSED = {"kmeans": ("mixtures",), "vq": ("mixtures",), "cd": ("clusters",)}
_SAVE_SECONDS = 1.0


@dataclass(frozen=True)
class Grid:
    """Every combination of `methods` and of the `values` given for any of `AXES`; the rest is as in `base`."""

    values: Mapping[str, Sequence[int]]
    methods: Sequence[str] = METHODS
    base: Settings = Settings(start="random")  # noqa: RUF009

    def points(self) -> dict[SweepRow, Settings]:
        """Each distinct job, as a row without results. A method ignores the axes that it has no use for."""
        if strangers := self.values.keys() - set(AXES):
            raise UsageError(f"cannot sweep over {strangers.pop()}: choose from {', '.join(AXES)}")
        axes = [self.values.get(axis) or [getattr(self.base, axis)] for axis in AXES]
        if math.prod(map(len, axes)) * len(self.methods) > MAX_POINTS:
            raise UsageError(f"the sweep has over {MAX_POINTS:,} points: give fewer values")
        points = {}
        for method, *values in product(self.methods, *axes):
            check_choice("kind", method, METHODS)
            chosen: dict[str, Any] = dict(zip(AXES, values, strict=True)) | dict.fromkeys(_UNUSED[method])
            if method == "kmeans":
                chosen |= {"clusters": chosen["clusters"] or chosen["states"], "states": None}
            settings = replace(self.base, kind="cd" if method == "cd" else "vq", **chosen)
            points[SweepRow(method, settings.features, settings.start, **chosen)] = settings
        return points


def sweep(
    runs: Sequence[Run], grid: Grid, path: str | Path, executor: Executor, reference: Reference, ahead: int = 1
) -> list[SweepRow]:
    """Fill the CSV table at `path`, keeping the rows it has, and give all its rows. `ahead` jobs run at a time."""
    points, reader = grid.points(), TrialReader(reference)
    cuts = list(dict.fromkeys(_cut(settings) for settings in points.values()))
    saved, fingerprints = _read_table(Path(path))
    trials = dict(zip(cuts, map(_slimmed, reader.read(runs, cuts)), strict=True))
    fingerprint = f"x{reader.fingerprint:08x}"
    if fingerprints - {fingerprint}:
        raise StreamMinerError(f"{path}: holds a sweep of other runs or another reference: give another --output")
    rows: dict[SweepRow, SweepRow | None] = {row.settings_only(): row for row in saved}
    rows |= {point: None for point in points if point not in rows}
    waiting = iter([point for point, row in rows.items() if row is None])
    running: dict[Future, SweepRow] = {}
    saved_at = -math.inf
    try:
        while True:
            for point in islice(waiting, ahead - len(running)):
                running[executor.submit(measure, point, points[point], trials[_cut(points[point])])] = point
            if not running:
                return list(filter(None, rows.values()))
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                rows[running.pop(future)] = future.result()
            if time.monotonic() - saved_at > _SAVE_SECONDS:
                _write_table(path, list(filter(None, rows.values())), fingerprint)
                saved_at = time.monotonic()
    finally:
        _write_table(path, list(filter(None, rows.values())), fingerprint)


def measure(point: SweepRow, settings: Settings, trial: Trial) -> SweepRow:
    """Train and test one point of a grid."""
    point, roots = replace(point, intervals=len(trial.counts)), root_shares(trial.counts)
    try:
        training = filled_roots(trial.training, settings)
    except TooShortError:
        return replace(point, note="too few intervals to train on")
    decoding = paper.decode(point.method, training, roots, settings)
    error = paper.vector_error(decoding.forecast(np.concatenate(training)), roots)
    point = replace(point, vector_error=error, log_likelihood=decoding.log_likelihood)
    if trial.in_phase is None:
        return point
    found, prior = paper.detection(point.method, decoding.states, trial.in_phase), paper.prior_detection(trial.in_phase)
    return replace(point, accuracy=found.accuracy, prior_accuracy=prior.accuracy, error_reduction=found.error_reduction)


def summarise(rows: Sequence[SweepRow]) -> list[SweepMean]:
    """The rows that differ only in their seed, each as one."""
    groups: dict[SweepRow, list[SweepRow]] = {}
    for row in rows:
        groups.setdefault(replace(row.settings_only(), seed=0, note=row.note), []).append(row)

    def spread(group: list[SweepRow], name: str) -> tuple[float, float] | None:
        values = [value for row in group if (value := getattr(row, name)) is not None]
        return (float(np.mean(values)), float(np.std(values))) if values else None

    names = ("accuracy", "error_reduction", "vector_error")
    return [SweepMean(point, len(group), *(spread(group, name) for name in names)) for point, group in groups.items()]


def _cut(settings: Settings) -> Settings:
    return Settings(settings.features, settings.window, settings.skip)


def _slimmed(trial: Trial) -> Trial:
    """Only the counts travel to the workers."""
    return replace(trial, training=[Vectors.of_matrix(run.trusted_counts()) for run in trial.training])


_HEADER = [*(field.name for field in fields(SweepRow)), "inputs", "version"]


def _write_table(path: str | Path, rows: list[SweepRow], fingerprint: str) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_HEADER, *((*astuple(row), fingerprint, VERSION) for row in rows)])
    with atomic_output(path) as file:
        file.write(text.getvalue().encode())


def _read_table(path: Path) -> tuple[list[SweepRow], set[str]]:
    if not path.is_file():
        return [], set()
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            table = csv.DictReader(file)
            if table.fieldnames not in (None, _HEADER):
                raise ValueError("it has other columns")
            cells = [{name: cell for name, cell in row.items() if cell} for row in table]
        if any(row.get("version") != str(VERSION) for row in cells):
            raise ValueError(f"a row is not of version {VERSION}")
        return msgspec.convert(cells, list[SweepRow], strict=False), {row.get("inputs", "") for row in cells}
    except (ValueError, csv.Error, msgspec.MsgspecError) as error:
        raise StreamMinerError(f"{path}: is no sweep table to resume ({error}): give another --output") from error
