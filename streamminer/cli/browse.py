"""`streamminer browse`"""

from dataclasses import replace
from pathlib import Path

import click

from streamminer.cli.mining import Mining, mining_options
from streamminer.cli.present import present_live
from streamminer.cli.reading import Reading, trace_options
from streamminer.errors import UsageError
from streamminer.views import dashboard


@click.command()
@click.argument("trace")
@mining_options
@trace_options
def command(trace: str, mining: Mining, reading: Reading) -> None:
    """Explore a recording, or any other trace, in the dashboard. Press ? there for the keys.

    \b
    Example:
      streamminer browse run.smr
    """
    if trace == "-" or not dashboard.available():
        raise UsageError("browse needs a terminal to itself, for keys and screen: in a pipe or a script, use mine")
    mining = replace(mining, settings=replace(mining.settings, phases=True))
    reopen = (lambda: reading.open(trace)) if Path(trace).is_file() else None
    present_live(reading.open(trace), mining, as_json=False, reopen=reopen)
