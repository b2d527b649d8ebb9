"""Lays sequences end to end on one clock, so far apart that no window holds events of two."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Batch
from streamminer.events.spool import Spool, Spooled

RUN_EVENTS, PAGE_EVENTS = 1 << 20, 1 << 13
_NEVER, _ALWAYS = np.iinfo(np.int64).min, np.iinfo(np.int64).max


class Extents:
    """The first and last time of each sequence. One that has had no event ends before it starts."""

    def __init__(self) -> None:
        self.firsts, self.lasts = np.empty((2, 0), np.int64)

    def update(self, times: np.ndarray, sequences: np.ndarray) -> None:
        if len(times) and (missing := int(sequences.max()) + 1 - len(self.firsts)) > 0:
            more = max(missing, len(self.firsts) // 2)
            self.firsts = np.append(self.firsts, np.full(more, _ALWAYS))
            self.lasts = np.append(self.lasts, np.full(more, _NEVER))
        np.minimum.at(self.firsts, sequences, times)
        np.maximum.at(self.lasts, sequences, times)

    def clock(self, gap: int) -> Clock:
        return Clock(self.firsts.copy(), self.lasts.copy(), gap)


@dataclass(frozen=True)
class Clock:
    """On it, each sequence starts `gap` after the last event of the one before."""

    firsts: np.ndarray
    lasts: np.ndarray
    gap: int

    @cached_property
    def spans(self) -> np.ndarray:
        """The cycles of each sequence, as floats; 0 for those without events."""
        return np.where(self.lasts >= self.firsts, (self.lasts - self.firsts).view(np.uint64) + 1.0, 0)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.spans))

    @cached_property
    def _starts(self) -> np.ndarray:
        if self.spans.sum() + float(self.gap) * self.count >= 2**62:
            raise StreamMinerError("the sequences have over 2^62 windows in all: give a shorter `window`")
        return np.cumsum(np.append(0, np.where(self.spans > 0, self.lasts - self.firsts + self.gap, 0)))

    def windows(self, window: int) -> int:
        return int(self._starts[-1]) + self.count * (window - self.gap)

    def laid(self, batch: Batch) -> Batch:
        """Events in the order of their sequences, on this clock."""
        sequences = batch.column("sequences")
        return Batch(
            batch.times - self.firsts[sequences] + self._starts[sequences], batch.types, batch.names, batch.pcs
        )

    def sequence_at(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._starts, times, side="right") - 1

    def real(self, times: np.ndarray) -> np.ndarray:
        sequences = self.sequence_at(times)
        return times - self._starts[sequences] + self.firsts[sequences]


def end_to_end(batch: Batch, sequences: np.ndarray | None, gap: int) -> Batch:
    """Events in memory, sequence after sequence."""
    if sequences is None or not len(batch) or sequences.min() == sequences.max():
        return batch
    extents = Extents()
    extents.update(batch.times, sequences)
    return extents.clock(gap).laid(replace(batch, sequences=sequences)[np.argsort(sequences, kind="stable")])


class SequenceSorter:
    """Gives events back sequence by sequence, in bounded memory: sorted runs wait in a temporary file."""

    def __init__(self) -> None:
        self._spool, self._held = Spool(), list[Batch]()
        self._pages: list[tuple[int, int, Spooled]] = []
        self._sizes = np.zeros(0, np.int64)

    def update(self, batch: Batch) -> None:
        batch = Batch(batch.times, batch.types, batch.names, batch.pcs, sequences=batch.column("sequences"))
        self._held.append(batch[np.arange(len(batch))])
        if len(self._held) > 1024:
            self._held = [Batch.join(self._held)]
        if sum(map(len, self._held)) >= RUN_EVENTS:
            run, self._held = _by_sequence(self._held), []
            self._sizes = _with_sizes(self._sizes, run)
            for page in (run[first : first + PAGE_EVENTS] for first in range(0, len(run), PAGE_EVENTS)):
                low, high = page.column("sequences")[[0, -1]].tolist()
                self._pages.append((low, high, self._spool.write(page.columns())))

    def frozen(self, names: tuple[str, ...]) -> SortedEvents:
        held = replace(_by_sequence(self._held), names=names)
        return SortedEvents(self._spool, tuple(self._pages), held, _with_sizes(self._sizes, held))


@dataclass(frozen=True)
class SortedEvents:
    """Any thread may read them, any number of times."""

    spool: Spool
    pages: tuple[tuple[int, int, Spooled], ...]
    held: Batch
    sizes: np.ndarray

    def __iter__(self) -> Iterator[Batch]:
        before, low = np.cumsum(np.append(0, self.sizes)), 0
        while low < len(self.sizes):
            high = max(int(np.searchsorted(before, before[low] + RUN_EVENTS, side="right")) - 1, low + 1)
            pieces = self._pieces(low, high)
            yield from filter(len, pieces if high == low + 1 else [_by_sequence(list(pieces))])
            low = high

    def _pieces(self, low: int, high: int) -> Iterator[Batch]:
        pages = (page for first, last, page in self.pages if first < high and last >= low)
        for own in (*pages, None):
            batch = self.held if own is None else Batch(names=self.held.names, **self.spool.read(own))
            yield batch[slice(*np.searchsorted(batch.column("sequences"), np.array([low, high], np.uint32)))]


def _by_sequence(batches: list[Batch]) -> Batch:
    sequences = (joined := Batch.join(batches)).column("sequences")
    if (sequences[1:] >= sequences[:-1]).all():
        return joined
    return joined[np.sort(sequences.astype(np.int64) << 30 | np.arange(len(joined))) & (1 << 30) - 1]


def _with_sizes(sizes: np.ndarray, batch: Batch) -> np.ndarray:
    more = np.bincount(batch.column("sequences"), minlength=len(sizes))
    return more + np.pad(sizes, (0, len(more) - len(sizes)))
