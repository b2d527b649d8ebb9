"""`streamminer estimate`"""

from pathlib import Path

import click

from streamminer.cli.groups import json_option
from streamminer.cli.present import with_progress
from streamminer.cli.reading import Reading, trace_options
from streamminer.cli.results import check_new, tell
from streamminer.cli.some_mining import PHASE_MODEL_HELP
from streamminer.cli.stopping import stopping


@click.command()
@click.argument("trace")
@click.option(
    "--model",
    type=click.Path(path_type=Path),
    metavar="FILE",
    required=True,
    help="The speed model, from `compare --output`.",
)
@click.option("--phase-model", metavar="FILE", help=PHASE_MODEL_HELP)
@click.option("--core", type=click.IntRange(0, 65_535), metavar="N", help="Use only this core's events.")
@click.option("--output", type=click.Path(path_type=Path, dir_okay=False), help="Save the table (.csv, .tsv, .jsonl).")
@trace_options
@json_option
def command(
    trace: str,
    model: Path,
    phase_model: str | None,
    core: int | None,
    output: Path | None,
    reading: Reading,
    as_json: bool,
) -> None:
    """Predict a program's IPC on the second machine of a model, from its trace on the first.

    \b
    Example:
      streamminer estimate queens.narrow.smr --model wide.json
    """
    from streamminer import comparison, phases
    from streamminer.views.comparison_text import estimate_json, estimate_lines, write_rows
    from streamminer.views.tables import ROW_SUFFIXES

    check_new(output, [trace], ROW_SUFFIXES)
    speeds, known_phases = comparison.load_model(model), phases.load_model(phase_model) if phase_model else None
    with stopping() as stoppable:
        stream = stoppable(with_progress(reading.open(trace)))
        result = comparison.estimate(stream, speeds, phase_model=known_phases, core=core)
        click.echo(estimate_json(result) if as_json else "\n".join(estimate_lines(result)))
        tell(result.notes)
    if output:
        write_rows(result.rows(), output)
