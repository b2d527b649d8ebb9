"""`streamminer demo`"""

import sys
from dataclasses import replace
from typing import Any

import click

from streamminer.cli.groups import json_option
from streamminer.cli.mining import Mining, mining_options
from streamminer.cli.present import present_live

WORKLOAD, MACHINE, SCALE = "mixed", "wide", 2
TRAINING_SEED, TRAINING_ROUNDS = 1, 3
WATCHABLE_RATE = 400_000
"""Instructions per second at which a phase lasts a second or two."""


@click.command()
@click.option("--seed", default=2, show_default=True, help=f"The input to watch; the model trains on {TRAINING_SEED}.")
@click.option("--repeat", default=20, show_default=True, help="Rounds of the program's five phases.")
@click.option("--rate", type=float, help="Instructions per second.  [default: watchable; flat out when piped]")
@mining_options
@json_option
def command(seed: int, repeat: int, rate: float | None, mining: Mining, as_json: bool) -> None:
    """Train a phase model on one input of a built-in program, then watch it run on another.

    \b
    Example:
      streamminer demo
    """
    from simulator_adapters.builtin import simulate
    from streamminer.cli.watch import launched
    from streamminer.phases import train
    from streamminer.views import dashboard

    if mining.model is None:
        click.echo(f"streamminer: training on {WORKLOAD}, seed {TRAINING_SEED}", err=True)
        mining = replace(
            mining, model=train(simulate(WORKLOAD, MACHINE, TRAINING_SEED, repeat=TRAINING_ROUNDS, scale=SCALE))
        )
    if rate is None and dashboard.available() and not as_json:
        rate = WATCHABLE_RATE
    options: dict[str, Any] = {"machine": MACHINE, "seed": seed, "repeat": repeat, "scale": SCALE, "rate": rate}
    arguments = [f"--{name}={value}" for name, value in options.items() if value is not None]
    with launched([sys.executable, "-m", "streamminer", "simulate", WORKLOAD, *arguments]) as stream:
        present_live(stream, mining, as_json)
