"""`streamminer phases simpoints`"""

import click

from streamminer.cli.groups import json_option
from streamminer.cli.phases.options import SIZES, features_option
from streamminer.cli.phases.runs import Runs, run_options
from streamminer.files import check_output


@click.command("simpoints")
@click.argument("path", metavar="RUN")
@click.option("--output", metavar="PREFIX", help="Write PREFIX.simpoints and PREFIX.weights, as gem5 reads them.")
@click.option("--window", type=int, metavar="N", help=SIZES["window"])
@click.option("--max-points", type=int, default=30, show_default=True, metavar="N", help="The most intervals to pick.")
@features_option
@json_option
@run_options
def command(
    path: str, output: str | None, window: int | None, max_points: int, features: str | None, as_json: bool, runs: Runs
) -> None:
    """Pick the few intervals that stand for a whole run.

    \b
    Example:
      streamminer phases simpoints first.smr --window 10000 --output mixed
    """
    from streamminer.phases.simpoints import choose_simpoints, write_simpoints
    from streamminer.views import phases_text

    prefix = output and output.removesuffix(".simpoints").removesuffix(".weights")
    check_output(prefix and f"{prefix}.simpoints", [path])
    found = choose_simpoints(runs.open(path), window, max_points, features)
    if prefix:
        write_simpoints(found, prefix)
    notes = [] if prefix else ["give --output PREFIX to write the .simpoints and .weights files"]
    runs.present(found, phases_text.simpoint_lines(found), as_json, notes)
