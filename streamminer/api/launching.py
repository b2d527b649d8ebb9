"""The runs of a command that `watch` starts."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from replay_tools.journal import Journal, next_journal
from simulator_adapters.launch.simulator import Simulator
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Batch, Stream
from streamminer.events.vocabulary import STANDARD_TYPES
from streamminer.pipeline.miner import Miner
from streamminer.wire.subscriber import Subscriber

if TYPE_CHECKING:
    from streamminer.api.watching import Watching


class Launch:
    """Starts `command`, unless an earlier watch left it running, and settles its fate on leaving the `with` block.

    A block that fails leaves the simulator waiting: no fault of the miner's may end a simulation.
    """

    def __init__(self, command: Sequence[str | Path], options: Watching) -> None:
        if not command:
            raise UsageError("the simulator's command is empty")
        if options.viewer:
            raise UsageError(
                "a `viewer` looks on at a run that another watch started: give its `endpoint`, not a command"
            )
        self._options, self._run = options, ExitStack()
        self._simulator = Simulator(list(map(str, command)), options.record, options.endpoint)
        self._journal: Journal | None = None
        self._subscriber: Subscriber | None = None
        self._spared = self._simulator.running()  # a mistake in this command must not end a run that was kept

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        options = self._options
        on_quit = "stop" if options.gate.stopped_by and options.on_quit == "auto" else options.on_quit
        try:
            self._run.close()
        finally:
            failed = kind is not None and issubclass(kind, Exception) and kind is not BrokenPipeError
            resumable = on_quit == "auto" or options.record
            keeps = self._spared or (self._journal and self._journal.failed) or (failed and resumable)
            self._simulator.leave("keep" if keeps else on_quit, options.show_output)

    def is_followed(self) -> bool:
        """Once a run's stream has ended: whether the command has begun another."""
        return bool(self._subscriber and self._subscriber.is_followed())

    def next_run(self) -> Stream:
        options, simulator, first = self._options, self._simulator, self._subscriber is None
        self._run.close()
        starts, journal = first and not self._spared, None
        if options.record:
            journal = Journal(options.record) if starts else next_journal(options.record, resume=first)
            self._journal = self._run.enter_context(journal)
        if starts and not (journal and journal.resumed):
            simulator.start(options.on_quit, options.keys, options)
        elif starts and journal and not journal.finished:
            raise StreamMinerError(
                f"{options.record}: holds part of a run that this command is not running: record to another file"
            )
        subscriber = Subscriber(
            simulator.endpoint, keys=options.keys, journal=journal, exited=lambda: not simulator.running()
        )
        self._subscriber, self._spared = self._run.enter_context(subscriber), False
        checked = simulator.checked(replace(subscriber.stream, batches=self._lingering(subscriber)))
        return options.advising(replace(checked, batches=self._until_followed(checked)), subscriber)

    def _lingering(self, subscriber: Subscriber) -> Iterator[Batch]:
        """After a crash, the command may yet begin another run."""
        try:
            yield from subscriber.stream
        except StreamMinerError:
            while subscriber.vanished and self._simulator.running() and not self.is_followed():
                time.sleep(0.1)
                yield Batch.empty()
            raise

    def _until_followed(self, stream: Stream) -> Iterator[Batch]:
        _rehearse()
        for batch in stream:
            yield batch
            if stream.status.state == "finished" and self.is_followed():
                return


def _rehearse() -> None:
    """Mine made-up events and drop the result, so that the kernels load while the simulator starts."""
    cycles, miner = np.arange(20_000), Miner(interval="auto")
    miner.update(Batch(cycles, cycles % 4, tuple(STANDARD_TYPES), pcs=cycles))
    miner.snapshot()
