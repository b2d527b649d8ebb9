"""`streamminer phases` and its commands."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import click

from streamminer.api import phases as api
from streamminer.cli.flags import command, json_flag
from streamminer.cli.terminal import print_lines, run, tell

runs_argument = click.argument("paths", metavar="[TRAINING_RUN...] TEST_RUN", nargs=-1, required=True)


def _present(lines: Callable[[Any], Iterable[str]], as_json: bool, result: Any) -> None:
    print_lines([result.to_json()] if as_json else lines(result))
    tell(result.notes)


@command(api.TrainOptions)
@click.argument("paths", metavar="RUN...", nargs=-1, required=True)
@json_flag
def train(paths: tuple[str, ...], as_json: bool, options: api.TrainOptions) -> None:
    """Learn the phases of a program from one run or several.

    \b
    Example:
      streamminer phases train first.smr --output mixed.model

    No other option is needed: the window and every size are chosen from the data.
    """
    from streamminer.views.text.phases import training_lines

    run(api.train, paths, options, partial(_present, training_lines, as_json))


@command(api.PredictOptions)
@click.argument("path", metavar="RUN")
@json_flag
def predict(path: str, as_json: bool, options: api.PredictOptions) -> None:
    """Name each interval's phase and forecast the next, from the past alone.

    \b
    Example:
      streamminer phases predict second.smr --model mixed.model --output intervals.csv
    """
    from streamminer.views.text.phases import prediction_lines

    run(api.predict, path, options, partial(_present, prediction_lines, as_json))


@command(api.ShowOptions)
@click.argument("path", metavar="[MODEL | RUN --model MODEL]", required=False)
@json_flag
def show(path: str | None, as_json: bool, options: api.ShowOptions) -> None:
    """Show a model's phases, transition diagram, emission table and timeline; or a run's, with hindsight.

    \b
    Example:
      streamminer phases show mixed.model --level coarse
    """
    from streamminer.views.text.phases import overview_lines

    run(api.show, path, options, partial(_present, overview_lines, as_json))


@command(api.ExportOptions)
@click.argument("path", metavar="RUN")
@json_flag
def export(path: str, as_json: bool, options: api.ExportOptions) -> None:
    """Write each interval's vector and phase, for experiments of your own.

    \b
    Example:
      streamminer phases export second.smr --model mixed.model --output intervals.parquet
    """
    from streamminer.views.text.phases import training_lines

    run(api.export, path, options, partial(_present, training_lines, as_json))


@command(api.EvaluateOptions)
@runs_argument
@json_flag
def evaluate(paths: tuple[str, ...], as_json: bool, options: api.EvaluateOptions) -> None:
    """Score every predictor on a run that none was trained on.

    \b
    Examples:
      streamminer phases evaluate first.smr second.smr
      streamminer phases evaluate second.smr --model mixed.model --predictor mine.py
    """
    from streamminer.views.text.phases import evaluation_lines

    run(api.evaluate, paths, options, partial(_present, evaluation_lines, as_json))


@command(api.SweepOptions)
@runs_argument
@json_flag
def sweep(paths: tuple[str, ...], as_json: bool, options: api.SweepOptions) -> None:
    """Train and test predictors over a grid of settings.

    \b
    Example:
      streamminer phases sweep first.smr second.smr --states 4,8,16 --seed 1-5 --jobs 2 --output sweep.csv

    Run the same command again to resume it, or with more values to extend it.
    """
    from streamminer.views.text.phases import sweep_lines

    run(api.sweep, paths, options, partial(_present, sweep_lines, as_json))


@command(api.SimPointOptions)
@click.argument("path", metavar="RUN")
@json_flag
def simpoints(path: str, as_json: bool, options: api.SimPointOptions) -> None:
    """Pick the few intervals that stand for a whole run.

    \b
    Example:
      streamminer phases simpoints first.smr --window 10000 --output mixed
    """
    from streamminer.views.text.phases import simpoint_lines

    run(api.simpoints, path, options, partial(_present, simpoint_lines, as_json))


@click.group(commands=[train, predict, show, export, evaluate, sweep, simpoints])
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
