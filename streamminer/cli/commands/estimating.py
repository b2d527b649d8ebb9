"""The command that predicts another machine."""

from typing import Any

import click

from streamminer.api import estimating
from streamminer.cli.flags import command, json_flag
from streamminer.cli.terminal import print_lines, run, tell


@command(estimating.EstimateOptions)
@click.argument("trace")
@json_flag
def estimate(trace: str, as_json: bool, options: estimating.EstimateOptions) -> None:
    """Predict a program's IPC on a second machine, from its trace on the first.

    \b
    Examples:
      streamminer estimate queens.narrow.smr --target wide
      streamminer estimate run.smr --target m5out.wide/config.ini
      streamminer estimate queens.narrow.smr --model wide.json
    """
    from streamminer.views.text.estimate import estimate_lines

    def show(result: Any) -> None:
        print_lines([result.to_json()] if as_json else estimate_lines(result))
        tell(result.notes)

    run(estimating.estimate, trace, options, show)
