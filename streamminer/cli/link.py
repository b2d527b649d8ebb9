"""The options that say where a publisher and its miner meet."""

import click

endpoint_option = click.option(
    "--endpoint",
    metavar="E",
    help="ipc://PATH or tcp://HOST:PORT ($STREAMMINER_ENDPOINT, else a socket that only you can reach).",
)
keys_option = click.option(
    "--keys", metavar="FOLDER", help="CURVE keys from `streamminer keys`; needed beyond this machine."
)
