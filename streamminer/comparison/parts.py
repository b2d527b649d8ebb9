"""The part of a run that is compared: a range, or else what its simulator marks as being of interest."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamminer.cycles.ranges import Point, between
from streamminer.events import Batch, Stream
from streamminer.events.regions import MARKS, Regions


class WarmUpEndedError(Exception):
    """All that a `Part` has given so far was warm-up."""


def ranged(stream: Stream, start: Point, end: Point) -> Stream:
    """`between`, without the marks by which a miner would leave out more."""
    if start is None and end is None:
        return stream
    batches = between(stream, start, end)
    return replace(stream, batches=(own[~own.has_type(*MARKS)] if _is_marked(own) else own for own in batches))


class Part:
    """Batches that raise `WarmUpEndedError` where a warm-up ends. Iterating again goes on from there."""

    def __init__(self, stream: Stream, start: Point, end: Point) -> None:
        self.stream, self.warm_ups, self.regions = replace(stream, batches=self), 0, Regions()
        self._batches, self._pieces = iter(ranged(stream, start, end)), deque[Batch]()

    def __iter__(self) -> Iterator[Batch]:
        return self

    def __next__(self) -> Batch:
        if not self._pieces:
            batch = next(self._batches)
            cuts = (np.flatnonzero(batch.has_type(*MARKS)) + 1).tolist() if _is_marked(batch) else []
            self._pieces += [batch[first:last] for first, last in zip([0, *cuts], [*cuts, None], strict=True)]
        was_warm_up, kept = self.regions.update(self._pieces.popleft())
        if was_warm_up:
            self.warm_ups += 1
            raise WarmUpEndedError
        return kept

    def catch_up(self, warm_ups: int) -> bool:
        """Skip to the end of that many warm-ups. False if the run has fewer."""
        while self.warm_ups < warm_ups:
            try:
                next(self)
            except WarmUpEndedError:
                continue
            except StopIteration:
                return False
        return True


def _is_marked(batch: Batch) -> bool:
    return any(name in batch.names for name in MARKS)
