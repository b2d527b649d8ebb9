"""`streamminer phases evaluate`"""

import click

from streamminer.cli.groups import json_option
from streamminer.cli.phases.options import level_option, reference_options, training_options
from streamminer.cli.phases.runs import Runs, run_options
from streamminer.errors import UsageError
from streamminer.phases.settings import Reference, Settings


@click.command("evaluate")
@click.argument("paths", metavar="[TRAINING_RUN...] TEST_RUN", nargs=-1, required=True)
@click.option("--model", "model_path", metavar="MODEL", help="Use this model in place of training runs.")
@reference_options
@training_options
@level_option
@json_option
@run_options
def command(
    paths: tuple[str, ...],
    model_path: str | None,
    reference: Reference,
    settings: Settings,
    level: str,
    as_json: bool,
    runs: Runs,
) -> None:
    """Score every predictor on a run that none was trained on.

    \b
    Examples:
      streamminer phases evaluate first.smr second.smr
      streamminer phases evaluate second.smr --model mixed.model
    """
    from streamminer.phases import evaluate, load_model
    from streamminer.views import phases_text

    if model_path and (settings.features or settings.window):
        raise UsageError("a model has its own features and window: leave out --features, --window and --skip")
    model = load_model(model_path) if model_path else None
    found = evaluate([runs.open(path) for path in paths], model, settings, reference, level)
    runs.present(found, phases_text.evaluation_lines(found), as_json, found.notes)
