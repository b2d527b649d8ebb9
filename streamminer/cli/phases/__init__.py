"""`streamminer phases`: one module for each of its commands."""

import click

from streamminer.cli.phases import evaluate, predict, show, simpoints, sweep, train


@click.group(commands=[module.command for module in (train, predict, show, evaluate, sweep, simpoints)])
def command() -> None:
    """Train phase models, and forecast with them.

    \b
    Example:
      streamminer simulate mixed --seed 1 --output first.smr
      streamminer simulate mixed --seed 2 --output second.smr
      streamminer phases train first.smr --output mixed.model
      streamminer phases predict second.smr --model mixed.model

    A RUN is any trace, or a .npy matrix of intervals by features.
    """
