"""`streamminer phases train`"""

import click

from streamminer.cli.groups import json_option
from streamminer.cli.phases.options import level_option, training_options
from streamminer.cli.phases.runs import Runs, run_options
from streamminer.files import check_output
from streamminer.phases.settings import Settings


@click.command("train")
@click.argument("paths", metavar="RUN...", nargs=-1, required=True)
@click.option("--output", metavar="MODEL", required=True, help="Where to write the model.")
@training_options
@level_option
@json_option
@run_options
def command(paths: tuple[str, ...], output: str, settings: Settings, level: str, as_json: bool, runs: Runs) -> None:
    """Learn the phases of a program from one run or several.

    \b
    Example:
      streamminer phases train first.smr --output mixed.model

    No option is needed: the window and every size are chosen from the data.
    """
    from streamminer.phases import train
    from streamminer.views import phases_text

    check_output(output, paths)
    model = train(map(runs.open, paths), settings)
    model.save(output)
    summary, phases = model.summary(), model.descriptions[level]
    lines = [phases_text.model_line(summary), "", *phases_text.phase_lines(phases)]
    runs.present(phases, lines, as_json, model=summary)
