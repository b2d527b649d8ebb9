"""Puts events that arrive out of order into time order. Events of one cycle keep the order they came in."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Batch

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
    current, runs, names = Reorderer(), [], Batch.empty().names
    failure = None
    with tempfile.TemporaryFile(prefix="streamminer-") as file:
        try:
            for batch in batches:
                current.add(batch)
                names = batch.names
                if len(current) >= RUN_EVENTS:
                    runs.append(_stored(file, current.release()))
                yield Batch.empty(names)
        except StreamMinerError as error:
            failure = error
        last = current.release()
        runs.append(last[start : start + _BATCH_EVENTS] for start in range(0, len(last), _BATCH_EVENTS))
        yield from (replace(batch, names=names) for batch in _merge(runs))
    if failure:
        raise failure


def _stored(file: BinaryIO, run: Batch) -> Iterator[Batch]:
    """Write a run now, and give an iterator that reads it back a page at a time."""
    columns = run.columns()
    layout, offset, count = np.dtype([(name, column.dtype) for name, column in columns.items()]), file.tell(), len(run)
    file.write(np.rec.fromarrays(list(columns.values()), layout).data)

    def pages() -> Iterator[Batch]:
        for start in range(0, count, _PAGE_EVENTS):
            file.seek(offset + start * layout.itemsize)
            page = np.frombuffer(file.read(min(_PAGE_EVENTS, count - start) * layout.itemsize), layout)
            yield Batch(names=(), **{name: page[name] for name in layout.names or ()})

    return pages()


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
