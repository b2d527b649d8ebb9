"""`streamminer phases sweep`"""

import re

import click

from streamminer.cli.groups import Command, json_option
from streamminer.cli.phases.options import SIZES, choice, features_option, reference_options
from streamminer.cli.phases.runs import Runs, run_options
from streamminer.cli.scaling import Scale, scale_options
from streamminer.files import check_output
from streamminer.phases.settings import METHODS, STARTS, Reference, Settings

_LONGEST_RANGE = 10_000


def _numbers(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[int]:
    numbers: list[int] = []
    for part in (part for text in texts for part in text.split(",")):
        match = re.fullmatch(r"\s*(\d{1,18})(?:-(\d{1,18}))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 1 <= len(span) <= _LONGEST_RANGE:
            raise click.BadParameter(f"{part!r} is no number or short range: write them as 4,8,16 or 1-5")
        numbers += span
    return numbers


def _axis_options(command: Command) -> Command:
    for name, text in reversed((SIZES | {"seed": "Seeds for the random start."}).items()):
        command = click.option(f"--{name}", metavar="N,N...", multiple=True, callback=_numbers, help=text)(command)
    return command


@click.command("sweep")
@click.argument("paths", metavar="[TRAINING_RUN...] TEST_RUN", nargs=-1, required=True)
@click.option("--output", metavar="FILE.csv", required=True, help="The table; the rows it already has are kept.")
@click.option(
    "--kind", "methods", metavar="NAME,...", default=",".join(METHODS), show_default=True, help="The methods."
)
@_axis_options
@features_option
@click.option("--start", type=choice(STARTS), default="random", help="At random (the default), or from a clustering.")
@reference_options
@scale_options
@json_option
@run_options
def command(
    paths: tuple[str, ...],
    output: str,
    methods: str,
    features: str | None,
    start: str,
    reference: Reference,
    scale: Scale,
    as_json: bool,
    runs: Runs,
    **axes: list[int],
) -> None:
    """Train and test k-means, the VQ-HMM and the CD-HMM over a grid of settings.

    \b
    Example:
      streamminer phases sweep first.smr second.smr --states 4,8,16 --seed 1-5 --jobs 2 --output sweep.csv

    Run the same command again to resume it, or with more values to extend it.
    """
    from streamminer.phases.sweep import Grid, summarise, sweep
    from streamminer.views import phases_text

    check_output(output, [*paths, reference.in_phase, reference.phase_names], [".csv"])
    grid = Grid(axes, methods.lower().replace("-", "").split(","), Settings(features, start=start))
    with scale.executor() as executor:
        rows = sweep([runs.open(path) for path in paths], grid, output, executor, reference, scale.shards)
    means = summarise(rows)
    runs.present({"rows": rows, "means": means}, phases_text.sweep_lines(means), as_json)
