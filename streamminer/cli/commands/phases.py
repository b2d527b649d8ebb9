"""`streamminer phases` and its commands."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamminer.api.traces import Reading
from streamminer.cli.flags import command, json_flag
from streamminer.cli.terminal import print_lines, tell
from streamminer.errors import StreamMinerError, UsageError
from streamminer.executors import open_executor
from streamminer.files import atomic_output
from streamminer.option_kinds import INPUT, OUTPUT, Kind, choice, option, several, whole
from streamminer.options import COMMON, Frozen, OneCore, PhaseLevel, Scale
from streamminer.phases.settings import METHODS, MODEL, STARTS, Intervals, Reference, Settings

if TYPE_CHECKING:
    from streamminer.events import Stream
    from streamminer.phases.collector import Run
    from streamminer.results.result import Result

_LONGEST_RANGE = 10_000
_streams: list[Stream] = []


@dataclass(frozen=True, kw_only=True)
class Runs(Reading, OneCore):
    def run(self, path: str) -> Run:
        from streamminer.events.selection import one_core

        if Path(path).suffix.lower() in (".npy", ".npz") and not self.format:
            return _open_matrix(path)
        _streams.append(stream := replace(self, progress=True).open(path))
        return one_core(stream, self.core)


def _open_matrix(path: str) -> Run:
    from tokenize import TokenError

    import numpy as np

    from streamminer.phases.vectors import Vectors

    try:
        matrix = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise StreamMinerError(f"{path}: not a .npy file of numbers ({error}): save one with numpy.save") from error
    return Vectors.of_matrix(matrix, path)


def _present(result: Result, lines: Iterable[str], as_json: bool, notes: Sequence[str] = (), **extra: Any) -> None:
    notes = [*(note for stream in _streams for note in stream.status.notes), *notes]
    complete = all(stream.status.complete for stream in _streams)
    print_lines([result.to_json(**extra, complete=complete, notes=notes)] if as_json else lines)
    tell(notes)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(Runs, PhaseLevel, Settings):
    output: str | None = option(None, OUTPUT, COMMON, "Where to write the model.")


@command(TrainOptions)
@click.argument("paths", metavar="RUN...", nargs=-1, required=True)
@json_flag
def train(paths: tuple[str, ...], as_json: bool, options: TrainOptions) -> None:
    """Learn the phases of a program from one run or several.

    \b
    Example:
      streamminer phases train first.smr --output mixed.model

    No other option is needed: the window and every size are chosen from the data.
    """
    from streamminer.phases import train
    from streamminer.views.text import phases as text

    options.check_output(options.given("output"), paths)
    model = train(map(options.run, paths), options.part(Settings))
    model.save(options.given("output"))
    summary, found = model.summary(), model.descriptions[options.level or "fine"]
    _present(found, [text.model_line(summary), "", *text.phase_lines(found)], as_json, model=summary)


@dataclass(frozen=True, kw_only=True)
class WithModel(Runs, PhaseLevel):
    model: str | None = option(None, INPUT, COMMON, "A model from `phases train`.")


@dataclass(frozen=True, kw_only=True)
class PredictOptions(Frozen, WithModel):
    output: str | None = option(None, OUTPUT, COMMON, "Write each interval's phase and forecast (.csv).")
    forecasts: str | None = option(None, OUTPUT, COMMON, "Write the shares expected in each next interval (.npy).")


@command(PredictOptions)
@click.argument("path", metavar="RUN")
@json_flag
def predict(path: str, as_json: bool, options: PredictOptions) -> None:
    """Name each interval's phase and forecast the next, from the past alone.

    \b
    Example:
      streamminer phases predict second.smr --model mixed.model --output intervals.csv
    """
    from streamminer.phases import PhaseTracker, load_model
    from streamminer.phases.forecast_files import ForecastFiles
    from streamminer.views.text import phases as text

    output, forecasts = options.output, options.forecasts
    options.check_output(forecasts, [path])
    options.check_output(output, [path, forecasts], [".csv"])
    model, run = load_model(options.given("model")).at(options.level or "fine", options.frozen), options.run(path)
    failure: Exception | None = None
    with ExitStack() as stack:
        table, matrix = (stack.enter_context(atomic_output(name)) if name else None for name in (output, forecasts))
        files = ForecastFiles(table, matrix, model.features.width)
        tracker = PhaseTracker(model, getattr(run, "source", None), bool(forecasts), files.update)
        try:
            tracker.follow(run)
        except (StreamMinerError, KeyboardInterrupt) as error:
            failure = error if isinstance(error, StreamMinerError) else click.Abort()
            if not tracker.snapshot().intervals:
                raise
        found = tracker.snapshot()
        files.finish()
    lines = [*text.phase_lines(found), "", *text.timeline_lines(found), *text.forecast_lines(found)]
    _present(found, lines, as_json, found.notes, final=not failure)
    if failure:
        raise failure


@dataclass(frozen=True, kw_only=True)
class ShowOptions(WithModel):
    output: str | None = option(None, OUTPUT, COMMON, "Also write the transition diagram for Graphviz (.dot).")


@command(ShowOptions)
@click.argument("path", metavar="[MODEL | RUN --model MODEL]", required=False)
@json_flag
def show(path: str | None, as_json: bool, options: ShowOptions) -> None:
    """Show a model's phases, transition diagram, emission table and timeline; or a run's, with hindsight.

    \b
    Example:
      streamminer phases show mixed.model --level coarse
    """
    from streamminer.phases import analyse, load_model
    from streamminer.views.text import phases as text

    if not (path or options.model):
        raise UsageError("give a model to show, as in: streamminer phases show mixed.model")
    options.check_output(options.output, [path])
    model = load_model(options.model or str(path)).at(options.level or "fine")
    analysis = analyse(options.run(path), model) if path and options.model else None
    summary, found = model.summary(), analysis.phases if analysis else model.descriptions[model.level]
    if options.output:
        with atomic_output(options.output) as file:
            file.write(text.graphviz(found).encode())
    lines = [text.model_line(summary)]
    for part in (text.phase_lines, text.diagram_lines, text.emission_lines, text.timeline_lines):
        lines += ["", *part(found)]
    _present(found, lines, as_json, found.notes, model=summary)


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(WithModel, Reference, Settings):
    pass


runs_argument = click.argument("paths", metavar="[TRAINING_RUN...] TEST_RUN", nargs=-1, required=True)


@command(EvaluateOptions)
@runs_argument
@json_flag
def evaluate(paths: tuple[str, ...], as_json: bool, options: EvaluateOptions) -> None:
    """Score every predictor on a run that none was trained on.

    \b
    Examples:
      streamminer phases evaluate first.smr second.smr
      streamminer phases evaluate second.smr --model mixed.model
    """
    from streamminer.phases import evaluate, load_model
    from streamminer.views.text import phases as text

    if options.model and (options.features or options.window):
        raise UsageError("a model has its own features and window: leave out `features`, `window` and `skip`")
    model, runs = load_model(options.model) if options.model else None, list(map(options.run, paths))
    found = evaluate(runs, model, options.part(Settings), options.part(Reference), options.level or "fine")
    _present(found, text.evaluation_lines(found), as_json, found.notes)


def _numbers(texts: Sequence[str]) -> list[int]:
    numbers: list[int] = []
    for part in (part for text in texts for part in text.split(",")):
        match = re.fullmatch(r"\s*(\d{1,18})(?:-(\d{1,18}))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 1 <= len(span) <= _LONGEST_RANGE:
            raise UsageError(f"{part!r} is no number or short range: write them as 4,8,16 or 1-5")
        numbers += span
    return numbers


def _axis(name: str) -> Sequence[int]:
    help = next(declared.help for own, declared, _ in Settings.declared() if own == name)
    return option((), Kind("N,N-N...", tuple, _numbers, repeats=True), MODEL, help)


@dataclass(frozen=True, kw_only=True)
class SweepOptions(Runs, Scale, Reference, Intervals):
    output: str | None = option(None, OUTPUT, COMMON, "The table (.csv); the rows it already has are kept.")
    kind: Sequence[str] = option(
        METHODS,
        several(replace(choice(*METHODS), parse=lambda name: name.lower().replace("-", ""))),
        MODEL,
        "The methods.",
    )
    start: str = option("random", choice(*STARTS), MODEL, "Start from a clustering, or at random.")
    window: Sequence[int] = _axis("window")  # type: ignore[assignment]
    skip: Sequence[int] = _axis("skip")
    states: Sequence[int] = _axis("states")
    clusters: Sequence[int] = _axis("clusters")
    components: Sequence[int] = _axis("components")
    mixtures: Sequence[int] = _axis("mixtures")
    seed: Sequence[int] = _axis("seed")


@command(SweepOptions)
@runs_argument
@json_flag
def sweep(paths: tuple[str, ...], as_json: bool, options: SweepOptions) -> None:
    """Train and test k-means, the VQ-HMM and the CD-HMM over a grid of settings.

    \b
    Example:
      streamminer phases sweep first.smr second.smr --states 4,8,16 --seed 1-5 --jobs 2 --output sweep.csv

    Run the same command again to resume it, or with more values to extend it.
    """
    from streamminer.phases.sweep import Grid, summarise, sweep
    from streamminer.results.evaluation import Sweep
    from streamminer.views.text import phases as text

    options.check_output(output := options.given("output"), paths, [".csv"])
    axes = {
        name: list(getattr(options, name))
        for name in ("window", "skip", "states", "clusters", "components", "mixtures", "seed")
    }
    grid = Grid(axes, options.kind, Settings(options.features, start=options.start))
    with open_executor(options.jobs, options.scheduler) as executor:
        rows = sweep(list(map(options.run, paths)), grid, output, executor, options.part(Reference), options.shards)
    means = summarise(rows)
    _present(Sweep(tuple(rows), tuple(means)), text.sweep_lines(means), as_json)


@dataclass(frozen=True, kw_only=True)
class SimPointOptions(Runs, Intervals):
    output: str | None = option(None, replace(OUTPUT, metavar="PREFIX"), COMMON, "Write PREFIX.simpoints and .weights.")
    max_points: int = option(30, whole(), COMMON, "The most intervals to pick.")


@command(SimPointOptions)
@click.argument("path", metavar="RUN")
@json_flag
def simpoints(path: str, as_json: bool, options: SimPointOptions) -> None:
    """Pick the few intervals that stand for a whole run.

    \b
    Example:
      streamminer phases simpoints first.smr --window 10000 --output mixed
    """
    from streamminer.phases.simpoints import choose_simpoints, write_simpoints
    from streamminer.views.text import phases as text

    prefix = options.output and options.output.removesuffix(".simpoints").removesuffix(".weights")
    options.check_output(prefix and f"{prefix}.simpoints", [path])
    found = choose_simpoints(options.run(path), options.window, options.max_points, options.features)
    if prefix:
        write_simpoints(found, prefix)
    notes = [] if prefix else ["give --output PREFIX to write the .simpoints and .weights files"]
    _present(found, text.simpoint_lines(found), as_json, notes)


@click.group(commands=[train, predict, show, evaluate, sweep, simpoints])
def phases() -> None:
    """Train phase models, and forecast with them.

    \b
    Example:
      streamminer simulate mixed --seed 1 --output first.smr
      streamminer simulate mixed --seed 2 --output second.smr
      streamminer phases train first.smr --output mixed.model
      streamminer phases predict second.smr --model mixed.model

    A RUN is any trace, or a .npy matrix of intervals by features.
    """
