"""Puts events that arrive out of order into time order. Events of one cycle keep the order they came in."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamminer.events import Batch, Stream
from streamminer.events.selection import Stop
from streamminer.events.spool import Spool

RUN_EVENTS = 1 << 21
_PAGE_EVENTS = 1 << 13
_BATCH_EVENTS = 1 << 17


class Reorderer:
    """Holds events until its user knows that no earlier ones can come.

    Attributes:
        released: the time of the last event given out; an earlier one can no longer be put in its place.
    """

    def __init__(self) -> None:
        self._held: list[Batch] = []
        self.released = int(np.iinfo(np.int64).min)

    def __len__(self) -> int:
        return sum(map(len, self._held))

    def add(self, batch: Batch) -> None:
        """Hold a batch whose times may be in any order."""
        self._held.append(batch)

    def release(self, until: int | None = None) -> Batch:
        """The events up to and including the time `until`, or all of them."""
        held = Batch.join(self._held)
        if (held.times[1:] < held.times[:-1]).any():
            held = held[np.argsort(held.times, kind="stable")]
        count = len(held) if until is None else int(np.searchsorted(held.times, until, side="right"))
        self._held = [held[count:]]
        if count:
            self.released = int(held.times[count - 1])
        return held[:count]


def sort_all(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Sort any number of events in bounded memory, by merging sorted runs kept in a temporary file.

    Until the input ends, the batches given are empty. Events of one cycle may change places.
    """
    current, runs, names = Reorderer(), list[Iterator[Batch]](), Batch.empty().names
    stop, spool = Stop(), Spool()
    for batch in stop.guard(Stream(batches), keep_failure=True):
        current.add(batch)
        names = batch.names
        if len(current) >= RUN_EVENTS:
            pages = [spool.write(page.columns()) for page in _cut(current.release(), _PAGE_EVENTS)]
            runs.append(Batch(names=(), **spool.read(page)) for page in pages)
        yield Batch.empty(names)
    runs.append(_cut(current.release(), _BATCH_EVENTS))
    yield from (replace(batch, names=names) for batch in _merge(runs))
    if stop.failure:
        raise stop.failure


def _cut(run: Batch, events: int) -> Iterator[Batch]:
    return (run[start : start + events] for start in range(0, len(run), events))


def _merge(runs: list[Iterator[Batch]]) -> Iterator[Batch]:
    held = Reorderer()
    reached = dict.fromkeys(range(len(runs)), held.released)
    pages = 0
    while reached:
        behind = min(reached, key=reached.__getitem__)
        page = next(runs[behind], None)
        if page is None:
            del reached[behind]
            continue
        held.add(page)
        reached[behind] = int(page.times[-1])
        pages += 1
        if pages % len(runs) == 0:  # about a page of each run is held, so sorting more often would be wasted
            yield held.release(min(reached.values()))
    yield held.release()
