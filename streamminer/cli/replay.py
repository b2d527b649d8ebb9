"""`streamminer replay`: a trace, published as if it were live."""

import click

from streamminer.cli.link import endpoint_option, keys_option
from streamminer.cli.reading import Reading, trace_options
from streamminer.errors import UsageError
from streamminer.views.safe import printable


@click.command()
@click.argument("trace")
@endpoint_option
@click.option("--rate", type=float, metavar="N", help="Events per second, such as 2e6 (flat out).")
@click.option("--never-wait", is_flag=True, help="Lose events rather than wait for the miner, which counts them.")
@keys_option
@trace_options
def command(
    trace: str, endpoint: str | None, rate: float | None, never_wait: bool, keys: str | None, reading: Reading
) -> None:
    """Publish a trace as if its simulator were running. It ends once a miner has every event.

    \b
    Example:
      streamminer replay run.smr --rate 1e6 &
      streamminer watch
    """
    if rate is not None and not rate > 0:
        raise UsageError(f"--rate {rate:g}: give a number above 0")
    from replay_tools.pacing import paced
    from streamminer.wire.publisher import publish

    stream = reading.open(trace)
    publish(paced(stream, rate) if rate else stream, endpoint, wait=not never_wait, keys=keys)
    for note in stream.status.notes:
        click.echo(f"streamminer: {printable(note)}", err=True)
