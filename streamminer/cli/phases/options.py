"""The options that the `phases` commands share."""

import click

from streamminer.cli.groups import option_group
from streamminer.phases.settings import FEATURES, KINDS, LEVELS, STARTS, Reference, Settings

SIZES = {
    "window": "The length of an interval: instructions, else events, or rows of a series or matrix.",
    "skip": "From the start of one interval to the start of the next; by default the window.",
    "states": "Hidden states, before they are merged into phases.",
    "clusters": "Symbols in the k-means codebook (vq).",
    "components": "Principal components to keep.",
    "mixtures": "Gaussians in each state (cd).",
}


def choice(names: tuple[str, ...]) -> click.Choice:
    return click.Choice(names, case_sensitive=False)


features_option = click.option(
    "--features", type=choice(FEATURES), help="What a vector counts; by default the first of these that the run gives."
)
level_option = click.option(
    "--level", type=choice(LEVELS), default="fine", help="Fine phases (the default), coarse ones, or unmerged states."
)
frozen_option = click.option(
    "--frozen", is_flag=True, help="Forecast from training alone: learn nothing from this run."
)
training_options = option_group(
    "settings",
    Settings,
    features_option,
    click.option("--kind", type=choice(KINDS), default="cd", help="Gaussian mixtures (the default), or symbols."),
    *(click.option(f"--{name}", type=int, metavar="N", help=text) for name, text in SIZES.items()),
    click.option(
        "--start", type=choice(STARTS), default="ward", help="Start from a clustering (default) or at random."
    ),
    click.option("--seed", type=int, default=0, metavar="N", help="For --start random."),
)
reference_options = option_group(
    "reference",
    Reference,
    click.option("--reference", "in_phase", metavar="FILE", help="P (in phase) or T (transition) for each interval."),
    click.option("--labels", "phase_names", metavar="FILE", help="The name of each test interval's phase."),
    click.option(
        "--min-phase", type=int, metavar="N", help="The shortest loop or run of calls that counts as a phase."
    ),
    click.option("--split", type=float, metavar="SHARE", help="Train on this share of one run, picked at random."),
)
