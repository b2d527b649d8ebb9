"""`streamminer estimate`"""

from pathlib import Path

import click

from streamminer.cli.groups import json_option
from streamminer.cli.present import with_progress
from streamminer.cli.reading import Reading, trace_options
from streamminer.cli.some_mining import phase_model_option
from streamminer.cli.stopping import stopping
from streamminer.views.safe import printable


@click.command()
@click.argument("trace")
@click.option(
    "--model", type=click.Path(path_type=Path), metavar="FILE", required=True, help="From `compare --output`."
)
@phase_model_option
@click.option("--core", type=click.IntRange(0, 65_535), metavar="N", help="The core to follow, if there are several.")
@trace_options
@json_option
def command(
    trace: str, model: Path, phase_model: str | None, core: int | None, reading: Reading, as_json: bool
) -> None:
    """Predict a program's IPC on the second machine of a model, from its trace on the first.

    \b
    Example:
      streamminer estimate queens.narrow.smr --model wide.json
    """
    from streamminer import comparison, phases
    from streamminer.views.comparison_text import estimate_json, estimate_lines

    speeds, known_phases = comparison.load_model(model), phases.load_model(phase_model) if phase_model else None
    with stopping() as stoppable:
        stream = stoppable(with_progress(reading.open(trace)))
        result = comparison.estimate(stream, speeds, phase_model=known_phases, core=core)
        click.echo(estimate_json(result) if as_json else "\n".join(estimate_lines(result)))
        for note in result.notes:
            click.echo(printable(f"streamminer: {note}"), err=True)
