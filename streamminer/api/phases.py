"""What the `phases` commands do, as functions of the same names.

A run is a path, a stream, or a matrix of intervals by features. Only `predict` has results to give after a `stop`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from streamminer.api.traces import Reading
from streamminer.errors import UsageError
from streamminer.executors import open_executor
from streamminer.files import atomic_output
from streamminer.option_kinds import INPUT, OUTPUT, keywords_of, option
from streamminer.options import COMMON, Frozen, OneCore, OwnPredictors, PhaseLevel, Scale
from streamminer.phases.options import Grid, Intervals, Reference, SimPointChoice, Training
from streamminer.tables.writing import SUFFIXES, table_writer, write_table

if TYPE_CHECKING:
    import numpy as np
    import polars

    from streamminer.phases import PhaseModel
    from streamminer.phases.forecast import Forecasts
    from streamminer.phases.vectors import Vectors
    from streamminer.phases.vectors.collector import Run
    from streamminer.results.evaluation import Evaluation, SimPoints, Sweep
    from streamminer.results.phases import OfRuns, PhaseReport

AnyRun: TypeAlias = "str | Path | Run"
Found = TypeVar("Found", bound="OfRuns")

_FORECAST_COLUMNS = {"interval": int, "first_cycle": int, "last_cycle": int, "phase": int, "ipc": float}
_FORECAST_COLUMNS |= {"next_phase": int, "probability": float, "intervals_to_change": int, "after_change": int}
_FORECAST_COLUMNS |= {"next_ipc": float, "earliest_change": int, "latest_change": int}


@dataclass(frozen=True, kw_only=True)
class ReadingRuns(Reading, OneCore):
    def open_run(self, run: AnyRun) -> Run:
        import numpy as np

        from streamminer.events.selection import one_core
        from streamminer.phases.vectors import Vectors

        if isinstance(run, np.ndarray | Vectors):
            return run
        if isinstance(run, str | PathLike) and Path(run).suffix.lower() in (".npy", ".npz") and not self.format:
            return Vectors.of_file(run)
        return one_core(self.open(run), self.core)


@dataclass(frozen=True, kw_only=True)
class WithModel(ReadingRuns, PhaseLevel):
    model: PhaseModel | str | Path | None = option(None, INPUT, COMMON, "A model from `phases train`.")

    def open_model(self, frozen: bool = False) -> PhaseModel:
        """Where a model is given as an object, its own level and freezing are the defaults."""
        from streamminer.phases import load_model

        model = self.given("model")
        model = load_model(Path(model)) if isinstance(model, str | PathLike) else model
        return model.at(self.level or model.level, frozen or model.frozen)


def _listed(runs: Any) -> list[AnyRun]:
    is_one = isinstance(runs, str | PathLike) or hasattr(runs, "source") or hasattr(runs, "shape")
    return [runs] if is_one else list(runs)


def _with_status(found: Found, runs: Iterable[Run], notes: Iterable[str] = ()) -> Found:
    """`found` with what the readers of its runs had to say, and further `notes`."""
    statuses = [run.status for run in runs if hasattr(run, "status")]
    notes = (*(note for status in statuses for note in status.notes), *found.notes, *notes)
    return replace(found, complete=found.complete and all(status.complete for status in statuses), notes=notes)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(ReadingRuns, PhaseLevel, Training):
    output: str | Path | None = option(None, OUTPUT, COMMON, "Where to write the model.")


@keywords_of(TrainOptions)
def train(runs: AnyRun | Iterable[AnyRun], options: TrainOptions) -> PhaseReport:
    """Learn the phases of a program from one run or several, and write the model to `output`."""
    options.check_output(output := options.given("output"), runs := _listed(runs))

    from streamminer.phases import train
    from streamminer.results.phases import PhaseReport

    opened: list[Run] = []

    def in_turn() -> Iterator[Run]:
        for run in runs:
            opened.append(options.open_run(run))
            yield opened[-1]

    model = train(in_turn(), **options.keywords(Training)).at(options.level)
    model.save(output)
    return _with_status(PhaseReport(model.descriptions[model.level], model.summary()), opened)


@dataclass(frozen=True, kw_only=True)
class PredictOptions(OwnPredictors, Frozen, WithModel):
    output: str | Path | None = option(
        None, OUTPUT, COMMON, "Write each interval's phase and forecast (.csv, .tsv, .jsonl, .parquet)."
    )
    forecasts: str | Path | None = option(
        None, OUTPUT, COMMON, "Write the shares expected in each next interval (.npy)."
    )


@keywords_of(PredictOptions)
def predict(run: AnyRun, options: PredictOptions) -> PhaseReport:
    """Name each interval's phase and forecast the next, from the past alone.

    After a stop or a failure, the files and the result cover the intervals before it.
    """
    options.check_output(options.forecasts, [run])
    options.check_output(options.output, [run, options.forecasts], SUFFIXES)

    from streamminer.phases import PhaseTracker
    from streamminer.results.phases import PhaseReport

    model, run, stop = options.open_model(options.frozen), options.open_run(run), options.stopping
    with _forecast_files(options, model.features.width) as write:
        tracker = PhaseTracker(model, getattr(run, "source", None), bool(options.forecasts), write, options.predictors)
        found = tracker.follow(run, stop)
        if stop.failure and not found.intervals:
            raise stop.failure
    final = not (stop.failure or stop.requested)
    report = _with_status(PhaseReport(found, model.summary(), final, complete=final), [run], found.notes)
    if stop.failure:
        stop.failure.result = report
        raise stop.failure
    return report


def _interval_table(first: int, vectors: Vectors, phases: np.ndarray, *forecasts: np.ndarray) -> polars.DataFrame:
    """The leading `_FORECAST_COLUMNS`, as many as there are values for."""
    import numpy as np
    import polars

    edges = vectors.cycle_edges
    columns = [first + np.arange(len(vectors)), edges[:-1], np.maximum(edges[1:] - 1, edges[:-1]), phases]
    columns += [vectors.ipc(), *forecasts]
    rows = polars.DataFrame(columns, dict(list(_FORECAST_COLUMNS.items())[: len(columns)]), orient="col")
    return rows.with_columns(polars.col(polars.Float64).round_sig_figs(6).replace(0, None))  # an IPC of 0 is not known


@contextmanager
def _forecast_files(options: PredictOptions, width: int) -> Iterator[Callable[[Vectors, Forecasts], None]]:
    """Gives a function that takes the next intervals. The table is written as they come, and the matrix at the end."""
    import numpy as np

    from streamminer.results.result import to_frame

    shares, intervals = [np.empty((0, width), np.float32)], 0

    def write(vectors: Vectors, made: Forecasts) -> None:
        nonlocal intervals
        if options.forecasts:
            shares.append(made.vectors.astype(np.float32))
        if options.output:
            waits = np.vstack([made.intervals_to_change, made.wait_range.T]).astype(np.int64, order="C")
            coming = made.next, made.probabilities.max(axis=1), waits[0], made.after_change, made.ipc, *waits[1:]
            append(_interval_table(intervals, vectors, made.phases, *coming))
        intervals += len(vectors)

    with ExitStack() as stack:
        if options.output:
            append = stack.enter_context(table_writer(options.output, to_frame(_FORECAST_COLUMNS, [])))
        matrix = stack.enter_context(atomic_output(options.forecasts)) if options.forecasts else None
        yield write
        if matrix:
            np.save(matrix, np.concatenate(shares))


@dataclass(frozen=True, kw_only=True)
class ShowOptions(WithModel):
    output: str | Path | None = option(None, OUTPUT, COMMON, "Also write the transition diagram for Graphviz (.dot).")


@keywords_of(ShowOptions)
def show(subject: PhaseModel | AnyRun | None, options: ShowOptions) -> PhaseReport:
    """The phases of a model in training; or, if `model` is given too, those of the run `subject`, with hindsight."""
    if subject is None and options.model is None:
        raise UsageError("give a model to show, as in: streamminer phases show mixed.model")
    options.check_output(options.output, [subject])

    from streamminer.phases import analyse
    from streamminer.results.phases import PhaseReport
    from streamminer.views.text.phases import graphviz

    run: Any = None if options.model is None else subject
    model = options.part(WithModel, model=options.model or subject).open_model()
    runs = [] if run is None else [options.open_run(run)]
    analysis = analyse(runs[0], model) if runs else None
    found = analysis.phases if analysis else model.descriptions[model.level]
    if options.output:
        with atomic_output(options.output) as file:
            file.write(graphviz(found).encode())
    return _with_status(PhaseReport(found, model.summary()), runs, found.notes)


@dataclass(frozen=True, kw_only=True)
class ExportOptions(WithModel, Intervals):
    output: str | Path | None = option(
        None, OUTPUT, COMMON, "A table of intervals (.csv, .tsv, .jsonl, .parquet), or only their counts (.npy)."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model and (self.features or self.window):
            raise UsageError("a model has its own features and window: leave out `features` and `window`")


@keywords_of(ExportOptions)
def export(run: AnyRun, options: ExportOptions) -> PhaseReport:
    """Write each interval's vector and its phase with hindsight, by `model` or else by one trained on `run`."""
    options.check_output(output := options.given("output"), [run], [*SUFFIXES, ".npy"])

    import numpy as np

    from streamminer.phases import analyse, train
    from streamminer.phases.vectors.collector import collect
    from streamminer.results.phases import PhaseReport

    model, run = options.open_model() if options.model else None, options.open_run(run)
    vectors = collect(run, model.features if model else options.part(Training))
    model = model or train(vectors, **options.keywords(Intervals)).at(options.level)
    analysis = analyse(vectors := collect(vectors, model.features), model)
    assert analysis
    if Path(output).suffix.lower() == ".npy":
        with atomic_output(output) as file:
            np.save(file, vectors.counts)
    else:
        import polars

        names = [f"count of {label}" for label in vectors.features.column_names()]
        counts = polars.DataFrame(np.asarray(vectors.counts, np.float64), names, orient="row")
        write_table(_interval_table(0, vectors, analysis.labels).hstack(counts), output)
    return _with_status(PhaseReport(analysis.phases, model.summary()), [run], analysis.phases.notes)


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(OwnPredictors, WithModel, Reference, Training):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model and (self.features or self.window):
            raise UsageError("a model has its own features and window: leave out `features`, `window` and `skip`")


@keywords_of(EvaluateOptions)
def evaluate(runs: AnyRun | Iterable[AnyRun], options: EvaluateOptions) -> Evaluation:
    """Score every predictor on the last of `runs`, after training on the others, on a `split`, or with `model`."""
    from streamminer.phases import evaluate

    model, opened = options.open_model() if options.model else None, list(map(options.open_run, _listed(runs)))
    level = model.level if model else options.level or "fine"
    found = evaluate(opened, model, options.part(Training), options.part(Reference), level, options.predictors)
    return _with_status(found, opened)


@dataclass(frozen=True, kw_only=True)
class SweepOptions(OwnPredictors, ReadingRuns, Scale, Grid, Reference):
    output: str | Path | None = option(None, OUTPUT, COMMON, "The table (.csv); the rows it already has are kept.")


@keywords_of(SweepOptions)
def sweep(runs: AnyRun | Iterable[AnyRun], options: SweepOptions) -> Sweep:
    """Train and test predictors over a grid of settings, into the table `output`. Call it again to resume or extend."""
    options.check_output(output := options.given("output"), runs := _listed(runs), [".csv"])

    from streamminer.phases.evaluation.sweep import sweep

    with open_executor(options.jobs, options.scheduler) as executor:
        opened, reference = list(map(options.open_run, runs)), options.part(Reference, min_phase=None)
        found = sweep(opened, options.part(Grid), output, executor, reference, options.shards, options.predictors)
    return _with_status(found, opened)


@dataclass(frozen=True, kw_only=True)
class SimPointOptions(ReadingRuns, SimPointChoice):
    output: str | Path | None = option(
        None, replace(OUTPUT, metavar="PREFIX"), COMMON, "Write PREFIX.simpoints and .weights."
    )


@keywords_of(SimPointOptions)
def simpoints(run: AnyRun, options: SimPointOptions) -> SimPoints:
    """Pick the few intervals that stand for a whole run, and write them for gem5."""
    prefix = str(options.output or "").removesuffix(".simpoints").removesuffix(".weights")
    options.check_output(f"{prefix}.simpoints" if prefix else None, [run])

    from streamminer.phases.simpoints import choose_simpoints, write_simpoints

    found = choose_simpoints(run := options.open_run(run), **options.keywords(SimPointChoice))
    if prefix:
        write_simpoints(found, prefix)
    return _with_status(
        found, [run], [] if prefix else ["give `output=PREFIX` to write the .simpoints and .weights files"]
    )
