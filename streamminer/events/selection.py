"""Takes part of a stream: one of its cores, or what came before it was stopped or failed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Stream

STOPPED = "stopped before the end of the run"


def cores_of(batch: Batch) -> list[int]:
    """The cores that have events here. Without a column of cores, all are on core 0."""
    if batch.cores is None or not len(batch):
        return [0][: len(batch)]
    lowest = int(batch.cores.min())
    return [lowest] if lowest == batch.cores.max() else np.flatnonzero(np.bincount(batch.cores)).tolist()


def on_core(batch: Batch, core: int) -> Batch:
    return (batch if core == 0 else batch[:0]) if batch.cores is None else batch[batch.cores == core]


def by_core(batch: Batch) -> dict[int, Batch]:
    """The events of each core that has some."""
    if len(cores := cores_of(batch)) <= 1 or batch.cores is None:
        return dict.fromkeys(cores, batch)
    ordered = batch[np.argsort(batch.cores, kind="stable")]
    edges = np.cumsum([0, *np.bincount(batch.cores)]).tolist()
    return {core: ordered[edges[core] : edges[core + 1]] for core in cores}


def no_such_core(core: int, cores: set[int]) -> str:
    return f"no event is on core {core}; the cores are {', '.join(map(str, sorted(cores)))}"


def one_core(stream: Stream, core: int | str | None, required: bool = False) -> Stream:
    """The events of `core`; it fails at the end if there were none.

    With None, all events; if a choice is `required`, it fails as soon as a second core retires instructions.
    """

    def batches() -> Iterator[Batch]:
        cores: set[int] = set()
        for batch in stream:
            if isinstance(core, int):
                cores.update(cores_of(batch))
                batch = on_core(batch, core)
            elif batch.cores is not None:
                cores.update(cores_of(batch[batch.retired() > 0]))
                if len(cores) > 1:
                    listed = ", ".join(map(str, sorted(cores)))
                    raise StreamMinerError(
                        f"{stream.source.name}: cores {listed} retire instructions: pick one with `core`"
                    )
            yield batch
        if isinstance(core, int) and cores and core not in cores:
            raise StreamMinerError(f"{stream.source.name}: {no_such_core(core, cores)}")

    return replace(stream, batches=batches()) if isinstance(core, int) or required else stream


class Stop:
    """Ends streams early and in good order, so that the events read so far still give their results.

    Attributes:
        requested: any thread, or a signal handler, may set it. Streams then end after their current batch.
        guarding: a stream has started that would notice.
        failure: the error that a stream ended with, if it was to be kept.
    """

    def __init__(self) -> None:
        self.requested = self.guarding = False
        self.failure: StreamMinerError | None = None

    def guard(self, stream: Stream, keep_failure: bool = False) -> Stream:
        """`stream`, until a stop is requested or, with `keep_failure`, it fails. It is then marked incomplete."""

        def batches() -> Iterator[Batch]:
            self.guarding = True
            try:
                for batch in stream:
                    yield batch
                    if self.requested:
                        stream.status.cut_short(STOPPED)
                        return
            except StreamMinerError as error:
                if not keep_failure:
                    raise
                self.failure = error
                stream.status.cut_short(str(error).partition("\n")[0])

        return replace(stream, batches=batches())
