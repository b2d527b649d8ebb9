"""A bounded, evenly spread sample of a run, in stretches of whole cycles."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from streamminer.events import Batch

SAMPLE_EVENTS = 1_000_000

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Sampled:
    """One stretch in `2 ** level`, where a stretch is `2 ** shift` cycles. Level 0 is the whole run.

    Attributes:
        prepared: pieces of the events being mined.
        original: pieces of the same stretches before any type was dropped or renamed.
    """

    shift: int
    level: int = 0
    prepared: tuple[Batch, ...] = ()
    original: tuple[Batch, ...] = ()

    @cached_property
    def events(self) -> Batch:
        return Batch.join(self.prepared)

    def between(self, start: int, end: int) -> Batch:
        """The events from cycle `start` up to `end`."""
        return Batch.join(
            [piece.between(start, end) for piece in self.prepared if start <= piece.times[-1] and piece.times[0] < end]
        )


def is_sampled(stretches: np.ndarray, level: int) -> np.ndarray:
    """A mask of the one stretch in `2 ** level`. Multiples of the golden ratio spread evenly, yet follow no loop."""
    if not level:
        return np.ones(len(stretches), bool)
    return (stretches.view(np.uint64) * _GOLDEN) >> np.uint64(64 - level) == 0


@dataclass
class Sample:
    """Keeps about `limit` events. Which ones depends only on the run, not on its batches or shards."""

    shift: int
    limit: int = SAMPLE_EVENTS
    _level: int = 0
    _size: int = 0
    _prepared: list[Batch] = field(default_factory=list)
    _original: list[Batch] = field(default_factory=list)
    _frozen: Sampled | None = None

    @staticmethod
    def for_window(window: int | None) -> Sample:
        """Stretches are 16 to 128 windows long: their edges cut few occurrences, yet the sample holds many."""
        bits = 5 if window is None else (window - 1).bit_length()
        return Sample(min(max(12, bits + 4), bits + 7))

    def update(self, original: Batch, prepared: Batch) -> None:
        kept = self._thinned(original)
        self._add(kept, kept if prepared is original else self._thinned(prepared))

    def extend(self, later: Sample) -> None:
        """Take in the sample of the next shard of the same run."""
        self._raise_level(max(self._level, later._level))
        self.update(Batch.join(later._original), Batch.join(later._prepared))

    def frozen(self) -> Sampled:
        if self._frozen is None:
            self._frozen = Sampled(self.shift, self._level, tuple(self._prepared), tuple(self._original))
        return self._frozen

    def _add(self, original: Batch, prepared: Batch) -> None:
        for pieces, piece in ((self._original, original), (self._prepared, prepared)):
            if len(piece):
                pieces.append(piece)
                self._frozen = None
        self._size += len(original)
        while self._size > self.limit:
            self._raise_level(self._level + 1)

    def _raise_level(self, level: int) -> None:
        self._level, self._frozen = level, None
        thinned = {id(piece): self._thinned(piece) for piece in (*self._original, *self._prepared)}
        self._original, self._prepared = (
            [thinned[id(piece)] for piece in pieces if len(thinned[id(piece)])]
            for pieces in (self._original, self._prepared)
        )
        self._size = sum(map(len, self._original))

    def _thinned(self, batch: Batch) -> Batch:
        """A copy of the events in the stretches that this level keeps."""
        if not len(batch) or self._level > 63:
            return Batch.empty(batch.names)
        slim = Batch(batch.times, batch.types, batch.names, batch.pcs, cores=batch.cores)
        first, last = (int(time) >> self.shift for time in batch.times[[0, -1]])
        if last - first > len(batch):
            return slim[is_sampled(batch.times >> self.shift, self._level)]
        stretches = np.arange(first, last + 1)
        starts = stretches[is_sampled(stretches, self._level)] << self.shift
        lows = np.searchsorted(batch.times, starts)
        sizes = np.searchsorted(batch.times, starts + ((1 << self.shift) - 1), side="right") - lows
        return slim[np.arange(sizes.sum()) + np.repeat(lows - np.cumsum(sizes) + sizes, sizes)]
