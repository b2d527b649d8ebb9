"""Reads the run of a simulator that asks for advice, and answers it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from streamminer.wire.advice import ASK, SKIP, Advice

if TYPE_CHECKING:
    from streamminer.events import Batch, Stream
    from streamminer.phases import PhaseModel

NEVER_ASKED = "`sample` had no effect, since the simulator never asked for advice: see docs/live.md"


def steered(
    stream: Stream,
    share: float | None = None,
    model: PhaseModel | None = None,
    advise: Callable[[Advice], object] | None = None,
) -> Stream:
    """`stream` with its skipped intervals rebuilt. Any other run passes through untouched."""

    def batches() -> Iterator[Batch]:
        for batch in (rest := iter(stream)):
            if ASK in batch.names or SKIP in batch.names:
                from streamminer.phases.sampling.sampler import sampled

                yield from sampled(stream, chain([batch], rest), share, model, advise)
                return
            yield batch
        if share:
            stream.status.notes.append(NEVER_ASKED)

    return replace(stream, batches=batches())
