"""Rebuilds a whole run from its samples, so that everything that reads events can read a sampled run."""

from collections import deque
from dataclasses import replace
from functools import lru_cache

import numpy as np

from streamminer.events import Batch
from streamminer.events.spool import Spool, Spooled
from streamminer.phases.sampling.estimating import likeness

WIDTH = 256
_LAG = 256
"""A skipped interval waits for this many more, since the first sample of new code comes after that code began."""
_PIECES_AT_ONCE = 32


class Samples:
    """The intervals that were measured. Their events start at cycle 0 and end with a commit."""

    def __init__(self) -> None:
        self.counts, self.cycles = np.empty((0, WIDTH), np.float32), np.empty(0)
        self._spool, self._pages = Spool(), list[Spooled]()
        self.events = lru_cache(32)(lambda number: Batch(names=(), **self._spool.read(self._pages[number])))

    def __len__(self) -> int:
        return len(self.cycles)

    def add(self, events: Batch, counts: np.ndarray) -> None:
        self._pages.append(self._spool.write(events.columns()))
        self.counts, self.cycles = np.vstack([self.counts, counts]), np.append(self.cycles, events.times[-1])


class Splicer:
    """Puts stretches of events end to end, in their cycles and their sequence numbers."""

    def __init__(self) -> None:
        self._cycle = self._number = 0

    def passed(self, events: Batch) -> Batch:
        """`events` as they are."""
        if len(events):
            self._cycle = int(events.times[-1])
            self._number = max(self._number, int(events.column("sequence_numbers").max()))
        return events

    def placed(self, events: Batch, names: tuple[str, ...]) -> Batch:
        """`events`, whose numbers start at 1, after all before."""
        numbers = events.sequence_numbers
        numbers = None if numbers is None else (numbers + np.uint64(self._number)) * (numbers > 0)
        return self.passed(replace(events, times=events.times + self._cycle, names=names, sequence_numbers=numbers))


class Rebuilder:
    """Puts samples in the place of skipped intervals, each as often as the estimate counts it."""

    def __init__(self, samples: Samples) -> None:
        self.splicer, self._samples = Splicer(), samples
        self._waiting: deque[np.ndarray | int | Batch] = deque()
        self._credits = np.empty(0)

    def add(self, piece: np.ndarray | int | Batch) -> None:
        """The counts of a skipped interval, the number of a sample, or events to pass on."""
        self._waiting.append(piece)

    def take(self, names: tuple[str, ...], final: bool = False) -> Batch | None:
        """The next events, if enough are ready."""
        samples, waiting = self._samples, self._waiting
        if not len(samples) or len(waiting) < (1 if final else _LAG + _PIECES_AT_ONCE):
            return None
        sizes = samples.counts.sum(axis=1, dtype=np.float64)
        count = min(len(waiting), max(1, _PIECES_AT_ONCE * 5000 // int(sizes[-1])), _PIECES_AT_ONCE)
        pieces = [waiting.popleft() for _ in range(count)]
        skipped = np.reshape([own for own in pieces if isinstance(own, np.ndarray)], (-1, WIDTH))
        gains = iter(likeness(skipped, samples.counts) * skipped.sum(axis=1, keepdims=True))
        credits = self._credits = np.pad(self._credits, (0, len(samples) - len(self._credits)))
        parts = []
        for piece in pieces:
            if not isinstance(piece, np.ndarray):
                parts.append(samples.events(piece) if isinstance(piece, int) else piece)
                continue
            credits += next(gains)
            while credits.sum() >= sizes[best := int(credits.argmax())]:
                credits[best] -= sizes[best]
                parts.append(samples.events(best))
        while final and not waiting and (left := round(credits.sum())) > 0:
            events = replace(samples.events(best := int(credits.argmax())), names=names)
            commits = np.flatnonzero(events.has_type("commit"))[:left]
            credits[best] -= len(commits)
            parts.append(events[: commits[-1] + 1])
        return Batch.join([self.splicer.placed(part, names) for part in parts] or [Batch.empty(names)])
