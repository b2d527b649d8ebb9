"""`streamminer phases show`"""

import click

from streamminer.cli.groups import json_option
from streamminer.cli.phases.options import level_option
from streamminer.cli.phases.runs import Runs, run_options
from streamminer.errors import UsageError
from streamminer.files import atomic_output, check_output


@click.command("show")
@click.argument("path", metavar="[MODEL | RUN --model MODEL]", required=False)
@click.option("--model", "model_path", metavar="MODEL", help="Show RUN through this model, with hindsight.")
@click.option("--output", metavar="FILE.dot", help="Also write the transition diagram for Graphviz.")
@level_option
@json_option
@run_options
def command(
    path: str | None, model_path: str | None, output: str | None, level: str, as_json: bool, runs: Runs
) -> None:
    """Show a model's phases, transition diagram, emission table and timeline.

    \b
    Example:
      streamminer phases show mixed.model --level coarse
    """
    from streamminer.phases import analyse, load_model
    from streamminer.views import phases_text

    if not (path or model_path):
        raise UsageError("give a model to show, as in: streamminer phases show mixed.model")
    check_output(output, [path, model_path])
    model = load_model(model_path or str(path)).at(level)
    analysis = analyse(runs.open(path), model) if path and model_path else None
    summary, phases = model.summary(), analysis.phases if analysis else model.descriptions[level]
    if output:
        with atomic_output(output) as file:
            file.write(phases_text.graphviz(phases).encode())
    lines = [phases_text.model_line(summary)]
    for part in (phases_text.phase_lines, phases_text.diagram_lines, phases_text.emission_lines):
        lines += ["", *part(phases)]
    runs.present(phases, [*lines, "", *phases_text.timeline_lines(phases)], as_json, phases.notes, model=summary)
