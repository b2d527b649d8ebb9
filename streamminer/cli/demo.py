"""`streamminer demo`"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import click

from streamminer.cli.demo_training import MACHINE, SCALE, TRAINING_SEED, WORKLOAD, model_in_training
from streamminer.cli.groups import json_option
from streamminer.cli.mining import Mining, mining_options
from streamminer.cli.present import present_live
from streamminer.cli.signals import quitting_on_signals

if TYPE_CHECKING:
    from streamminer.events import Batch, Source, Stream
    from streamminer.phases import PendingTracker
    from streamminer.pipeline.miner import Miner

WATCHABLE_RATE = 400_000
"""Instructions per second at which a phase lasts a second or two."""
MOST_HELD_EVENTS = 6_000_000
"""Once this many events wait for the model, so does the simulator."""


@click.command()
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=2,
    show_default=True,
    help=f"The input to watch; the model trains on {TRAINING_SEED}.",
)
@click.option(
    "--repeat",
    type=click.IntRange(1, 2**32 - 1),
    default=20,
    show_default=True,
    help="Rounds of the program's five phases.",
)
@click.option(
    "--rate", type=click.FloatRange(1), help="Instructions per second.  [default: watchable; flat out when piped]"
)
@mining_options
@json_option
def command(seed: int, repeat: int, rate: float | None, mining: Mining, as_json: bool) -> None:
    """Watch a built-in program run, with a phase model trained on another of its inputs.

    \b
    Example:
      streamminer demo
    """
    from streamminer.cli.watch import launched
    from streamminer.phases import PendingTracker
    from streamminer.views import dashboard

    if rate is None and dashboard.available() and not as_json:
        rate = WATCHABLE_RATE
    options: dict[str, Any] = {"machine": MACHINE, "seed": seed, "repeat": repeat, "scale": SCALE, "rate": rate}
    arguments = [f"--{name}={value}" for name, value in options.items() if value is not None]
    with quitting_on_signals(), ExitStack() as stack:
        stream = stack.enter_context(launched([sys.executable, "-m", "streamminer", "simulate", WORKLOAD, *arguments]))
        stream.source.name, stream.source.machine = WORKLOAD, MACHINE
        stream = replace(stream, batches=_after_rehearsal(stream, mining))
        if mining.model is None:
            tracker = PendingTracker(stack.enter_context(model_in_training()), stream.source)
            stream = replace(stream, batches=_in_step_with(tracker, stream))
            mining = _MiningWithTracker(**vars(mining), tracker=tracker)
        present_live(stream, mining, as_json)


@dataclass(frozen=True, kw_only=True)
class _MiningWithTracker(Mining):
    tracker: PendingTracker

    def miner(self, source: Source, live: bool = False, **arguments: Any) -> Miner:
        return super().miner(source, live, phase_tracker=self.tracker, **arguments)


def _after_rehearsal(stream: Stream, mining: Mining) -> Iterator[Batch]:
    """Mine made-up events and drop the result, so that the miner's kernels compile while the simulator's do."""
    import numpy as np

    from streamminer.events import STANDARD_TYPES, Batch, Source

    cycles = np.arange(20_000)
    miner = replace(mining, model=None).miner(Source(), live=True)
    miner.update(Batch(cycles, cycles % 4, tuple(STANDARD_TYPES), pcs=cycles))
    miner.snapshot(details=0)
    yield from stream


def _in_step_with(tracker: PendingTracker, stream: Stream) -> Iterator[Batch]:
    """A run neither gets far ahead of its model nor ends before it. Empty batches let the user stop the wait."""
    from streamminer.events import Batch

    def waiting() -> Iterator[Batch]:
        while not wait([tracker.model], 0.1).done:
            yield Batch.empty()

    for batch in stream:
        yield batch
        if tracker.held_events > MOST_HELD_EVENTS:
            yield from waiting()
    yield from waiting()
