"""The part of a run between two points, each a cycle, a count of instructions such as "5000i", or a function."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamminer.cycles.symbols import Names, demangled
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source, Stream

Point = int | str | None


class RangeCutter:
    """Gives the events from `start` up to `end`. A function stands for its first commit; as an end, after `start`."""

    def __init__(self, start: Point, end: Point, source: Source) -> None:
        self._start, self._end, self._source = start, end, source
        self._instructions, self._started, self.ended = 0.0, start is None, False
        self._counts = any(isinstance(point, str) for point in (start, end))

    def update(self, batch: Batch) -> Batch:
        if self.ended or not len(batch):
            return batch[:0]
        retired = batch.retired() if self._counts else np.empty(0)
        before, self._instructions = self._instructions, self._instructions + float(retired.sum())
        first = 0 if self._started else self._row(self._start, batch, retired, before, 0)
        skipped = int(not self._started and isinstance(self._start, str))
        self._started |= first < len(batch)
        last = self._row(self._end, batch, retired, before, first + skipped) if self._started else first
        self.ended = self._started and last < len(batch)
        return batch if last - first == len(batch) else batch[first:last]

    def mistake(self) -> str | None:
        """Once the run has ended: a point that it does not have."""
        for field, point, reached in (("start", self._start, self._started), ("end", self._end, self.ended)):
            if not isinstance(point, str) or reached:
                continue
            if _instruction_count(point) is None and not self._named(point).symbols:
                return f"`{field}={point}`: no function has that name{'' if self._source.functions else ': give `elf`'}"
            if field == "start":
                return f"`start={point}` is never reached: the run retires {self._instructions:,.0f} instructions"
        return None

    def _row(self, point: Point, batch: Batch, retired: np.ndarray, before: float, first: int) -> int:
        if not isinstance(point, str):
            return len(batch) if point is None else max(int(np.searchsorted(batch.times, point)), 0)
        if (count := _instruction_count(point)) is not None:
            return int(np.searchsorted(before + np.cumsum(retired), count, side="right"))
        inside = np.zeros(len(batch), bool) if batch.pcs is None else self._named(point).slots(batch.pcs) >= 0
        rows = np.flatnonzero((inside & (retired > 0))[first:])
        return first + int(rows[0]) if len(rows) else len(batch)

    def _named(self, name: str) -> Names:
        """The function, its overloads, and the copies that a compiler made, such as `name.constprop.0`."""
        word = re.split(r"[:(]", name.partition("(")[0])[-1]
        spelled = re.compile(re.escape(name) + r"($|[.(])")
        return Names([own for own in self._source.functions if word in own[2] and spelled.match(demangled(own[2]))])


def _instruction_count(point: str) -> int | None:
    return int(point[:-1]) if re.fullmatch(r"\d+i", point) else None


def between(stream: Stream, start: Point, end: Point) -> Stream:
    """A file is read no further than `end`. A pipe is drained, so that its writer can finish."""
    is_live, cutter = stream.status.state == "waiting", RangeCutter(start, end, stream.source)

    def batches() -> Iterator[Batch]:
        for batch in stream:
            yield cutter.update(batch)
            if cutter.ended and not is_live:
                stream.status.progress = 1.0
                return
        if mistake := cutter.mistake():
            raise StreamMinerError(mistake)

    return stream if start is None and end is None else replace(stream, batches=batches())
