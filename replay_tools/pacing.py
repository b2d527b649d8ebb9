"""Slows a stream down to a chosen rate."""

import time
from collections.abc import Iterator
from dataclasses import replace

from streamminer.events import Batch, Stream

_STEP_SECONDS = 0.05


def paced(stream: Stream, per_second: float, instructions: bool = False) -> Stream:
    """The same events in small batches, at a rate of events or of `instructions`.

    Time lost to a slow consumer is not made up in a burst.
    """
    step = max(1, int(min(per_second * _STEP_SECONDS, 1 << 30)))

    def batches() -> Iterator[Batch]:
        due = time.monotonic()
        for batch in stream:
            for start in range(0, len(batch), step):
                part = batch[start : start + step]
                while (early := due - time.monotonic()) > 0:
                    time.sleep(min(early, 1))
                count = part.retired().sum() if instructions else len(part)
                due = max(due, time.monotonic() - _STEP_SECONDS) + count / per_second
                yield part

    return replace(stream, batches=batches())
