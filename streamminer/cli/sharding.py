"""Spreads the mining of one trace over cores or a cluster."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from replay_tools.recording import Recording, write_recording
from streamminer.cli.present import with_progress
from streamminer.cli.scaling import Scale
from streamminer.errors import UsageError
from streamminer.events import Stream
from streamminer.pipeline.miner import Miner
from streamminer.pipeline.sharded import mine_shards, obstacles


@contextmanager
def mined_in_shards(trace: str, stream: Stream, miner: Miner, scale: Scale) -> Iterator[Stream]:
    """Finish `miner` in shards if it can be. Inside the block it can be asked; gives the stream still to be mined."""
    if options := obstacles(miner):
        click.echo(f"streamminer: mining on one core here, since {options[0]} follows the run in order", err=True)
        yield stream
        return
    with ExitStack() as stack:
        path = Path(trace).resolve()
        if path.suffix != ".smr" or not path.is_file():
            if scale.scheduler:
                raise UsageError(
                    f"workers read their shards from a recording: streamminer convert {trace} --output run.smr"
                )
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "run.smr")
            write_recording(with_progress(stream), path)
        recording = Recording(path)
        miner.source.functions = miner.source.functions or recording.source.functions
        read = partial(recording.read, columns=("pcs", "instructions"))
        mine_shards(miner, stack.enter_context(scale.executor()), read, recording.split(scale.shards))
        yield Stream([], miner.source, replace(recording.status, progress=1.0))
