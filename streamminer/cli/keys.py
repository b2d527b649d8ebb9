"""`streamminer keys`: CURVE keys for a simulator and a miner on different machines."""

import click


@click.command()
@click.argument("folder", type=click.Path(file_okay=False))
def command(folder: str) -> None:
    """Make the CURVE keys that an endpoint beyond this machine needs.

    \b
    Example:
      streamminer keys ~/keys
      STREAMMINER_KEYS=~/keys STREAMMINER_ENDPOINT='tcp://*:5555' ./simulator
      streamminer watch --keys ~/keys --endpoint tcp://node7:5555

    The simulator's machine needs only FOLDER/publisher.key, and the miner's only FOLDER/miner.key.
    """
    from streamminer.wire.keys import make_keys

    for path in make_keys(folder):
        click.echo(path)
