"""Part of the mining options, for commands to which the rest do not apply."""

import functools
from collections.abc import Callable

import click

from streamminer.cli.groups import Command
from streamminer.cli.mining import mining_options

SEARCH = ("kind", "window", "max_length", "keep", "ignore", "core")
PHASE_MODEL_HELP = "Name the phases with this model, instead of finding them in the run."


def some_mining_options(*names: str, count: str = "winepi") -> Callable[[Command], Command]:
    """Like `mining_options`, but only these are offered. The others keep their defaults.

    One counter and one core are mined; `count` is the default counter.
    """
    every = click.command()(mining_options(lambda mining: None)).make_context("", []).params
    defaults = {name: value for name, value in every.items() if name not in names}

    def decorate(command: Command) -> Command:
        grouped = mining_options(command)
        offered = grouped.__click_params__  # type: ignore[attr-defined]
        offered[:] = [option for option in offered if option.name not in defaults]
        for option in offered:
            if option.name == "count":
                option.metavar, option.default, option.help = (
                    "NAME",
                    [count],
                    f"winepi, minepi or nonoverlap ({count}).",
                )
            elif option.name == "kind":
                option.metavar = "NAME"
            elif option.name == "model":
                option.help = PHASE_MODEL_HELP
            elif option.name == "max_length" and "patterns" not in names:
                option.help = "The most events in an episode (3)."
            elif option.name == "core":
                option.metavar, option.help = "N", "Use only this core's events."
        return functools.wraps(grouped)(lambda **values: grouped(**defaults, **values))

    return decorate
