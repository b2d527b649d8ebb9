"""`streamminer phases predict`"""

from contextlib import ExitStack

import click

from streamminer.cli.groups import json_option
from streamminer.cli.phases.options import frozen_option, level_option
from streamminer.cli.phases.runs import Runs, run_options
from streamminer.errors import StreamMinerError
from streamminer.files import atomic_output, check_output


@click.command("predict")
@click.argument("path", metavar="RUN")
@click.option("--model", "model_path", metavar="MODEL", required=True, help="From `phases train`.")
@click.option(
    "--forecasts", metavar="F.npy", help="Write a matrix whose row t is the shares expected in interval t + 1."
)
@click.option("--output", metavar="FILE.csv", help="Write each interval's phase, and the forecast made at its end.")
@frozen_option
@level_option
@json_option
@run_options
def command(
    path: str,
    model_path: str,
    forecasts: str | None,
    output: str | None,
    frozen: bool,
    level: str,
    as_json: bool,
    runs: Runs,
) -> None:
    """Name each interval's phase and forecast the next, from the past alone.

    \b
    Example:
      streamminer phases predict second.smr --model mixed.model --output intervals.csv
    """
    from streamminer.phases import PhaseTracker, load_model
    from streamminer.phases.forecast_files import ForecastFiles
    from streamminer.views import phases_text

    check_output(forecasts, [path, model_path])
    check_output(output, [path, model_path, forecasts], [".csv"])
    model, run = load_model(model_path).at(level, frozen), runs.open(path)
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
        phases = tracker.snapshot()
        files.finish()
    lines = [*phases_text.phase_lines(phases), "", *phases_text.timeline_lines(phases)]
    runs.present(phases, [*lines, *phases_text.forecast_lines(phases)], as_json, phases.notes, final=not failure)
    if failure:
        raise failure
