"""The cycles that the intervals of a series cover. An interval's events all come at its end, on its core's clock."""

import numpy as np

from streamminer.events import Batch
from streamminer.events.selection import by_core


class SeriesClocks:
    """Follows a series, of which a part may be left out.

    Attributes:
        cycles: of the intervals kept so far, over all cores, less those counted by `idle` events.
        instructions: retired in them.
        start: the time at which the first of them began.
    """

    def __init__(self) -> None:
        self.cycles, self.instructions, self.start = 0, 0.0, 0
        self._ends: dict[int, int] = {}
        self._has_begun = False

    def update(self, kept: Batch, read: Batch | None = None) -> None:
        """Take in `kept`, which is a run of the events of `read`. Those before it tell where its intervals begin."""
        if read is not None and not self._has_begun:
            self._ends |= _ends(read.between(None, int(kept.times[0])) if len(kept) else read)
        if not len(kept) or "block" in kept.names:  # the time of basic-block vectors is no cycle
            return
        ends = _ends(kept)
        if not self._has_begun:
            self.start, self._has_begun = min(self._ends.values(), default=0), True
        self.cycles += sum(end - self._ends.get(core, 0) for core, end in ends.items())
        self.cycles -= int(np.sum(kept.column("values")[kept.has_type("idle")]))
        self.instructions += float(kept.retired().sum())
        self._ends |= ends

    @property
    def cores(self) -> int:
        return len(self._ends)

    def ipc(self) -> float | None:
        return self.instructions / self.cycles if self.instructions and self.cycles > 0 else None


def _ends(batch: Batch) -> dict[int, int]:
    return {core: int(own.times[-1]) for core, own in by_core(batch).items()}
