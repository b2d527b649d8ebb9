"""`streamminer include`: where the C header is."""

from importlib.resources import files

import click


@click.command()
def command() -> None:
    """Print the folder that holds streamminer.h, the publisher for C and C++ simulators.

    \b
    Example:
      cc -O2 -I"$(streamminer include)" simulator.c -lzmq -pthread
    """
    click.echo(files("simulator_adapters") / "include")
