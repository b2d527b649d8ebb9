"""Turns a stream of events into count vectors: as they come, or all at the end."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source, Stream
from streamminer.events.vocabulary import types_with
from streamminer.phases.options import MAX_INTERVALS, Training
from streamminer.phases.vectors import Features, Vectors, check_same
from streamminer.phases.vectors.cutting import IntervalCutter

Run = Stream | Vectors | np.ndarray

HEAD_EVENTS = 16_384  # what a stream offers is judged on this many events
_SHORTEST_WINDOW = 64
_SHORTEST_EPISODE_WINDOW = 512
_KEPT_INTERVALS = 4096
_KEPT_ROWS = 32_768  # a series was cut by its maker, whose intervals are worth keeping


def _offered(head: Batch, source: Source) -> tuple[list[str], list[str]]:
    """The kinds of vector and the units that a stream with these first events allows, the best first."""
    located = np.zeros(len(head), bool) if head.pcs is None else head.pcs != 0
    if source.series:
        return ["blocks", "types"] if located.any() else ["types"], ["rows"]
    needs = {"blocks": types_with("commit"), "branches": types_with("branch")}
    kinds = [kind for kind, names in needs.items() if (located & head.has_type(*names)).any()]
    return [*kinds, "types", "episodes"], ["instructions", "events"] if head.retired().any() else ["events"]


class Windows:
    """Gives the vectors of a stream a few at a time, in constant memory.

    The first `HEAD_EVENTS` events are held back until they show what the stream offers.
    """

    def __init__(self, source: Source, wanted: Features | Training) -> None:
        self._source, self._wanted = source, wanted
        self._head: list[Batch] = []
        self._head_events = 0
        self._cutter: IntervalCutter | None = None
        self._pieces: list[Vectors] = []
        self._start = self._spanned = 0  # among the held pieces: where the next window, and its span, begin

    def update(self, batch: Batch) -> Iterator[Vectors]:
        if self._cutter is None:
            if len(batch):
                self._head.append(batch[np.arange(len(batch))] if len(batch) < HEAD_EVENTS else batch)
                self._head_events += len(batch)
            if self._head_events >= HEAD_EVENTS or self._is_evident(batch):
                yield from self._begin()
        else:
            yield from map(self._windows, self._cutter.update(batch))

    def take(self) -> Iterator[Vectors]:
        """The intervals that are finished, but not yet given."""
        if self._cutter is not None:
            yield self._windows(self._cutter.take())

    def finish(self) -> Iterator[Vectors]:
        if self._cutter is None:
            yield from self._begin()
        assert self._cutter is not None
        pieces, lacking = self._cutter.finish()
        yield self._windows(pieces, lacking)

    def double(self) -> None:
        assert self._cutter is not None
        self._cutter.double()

    def _is_evident(self, batch: Batch) -> bool:
        """Whether `batch` already has all that a model needs, so that a slow simulator's phases need not wait."""
        if isinstance(self._wanted, Training) or not len(batch):
            return False
        kinds, units = _offered(batch, self._source)
        return self._wanted.kind in kinds and self._wanted.unit in units

    def _begin(self) -> Iterator[Vectors]:
        head, wanted, name = Batch.join(self._head), self._wanted, self._source.name or "the run"
        kinds, units = _offered(head[:HEAD_EVENTS], self._source)
        if isinstance(wanted, Training):
            if wanted.features not in (None, *kinds) and len(head):
                raise StreamMinerError(
                    f"{name}: its events do not give {wanted.features}: use `features={' or '.join(kinds)}`"
                )
            shortest = _SHORTEST_EPISODE_WINDOW if wanted.features == "episodes" else _SHORTEST_WINDOW
            window = wanted.window or (1 if self._source.series else shortest)
            wanted = Features(wanted.features or kinds[0], units[0], window, wanted.skip or window)
            if (wanted.kind, wanted.unit) == ("types", "rows"):
                wanted = replace(wanted, paced=bool(head[:HEAD_EVENTS].retired().any()))
        elif wanted.kind == "matrix" or (len(head) and not (wanted.kind in kinds and wanted.unit in units)):
            check_same(wanted, Features(kinds[0], units[0], 1, 1), name)
        self._cutter, self._head = IntervalCutter(wanted, self._source), []
        yield from self.update(head)

    def _windows(self, new: Vectors, lacking: float | None = None) -> Vectors:
        """Sum pieces into windows. `lacking` is given with the last pieces of the run."""
        window, skip = new.features.window, new.features.skip
        if window == skip:
            return replace(new, short_tail=2 * (lacking or 0) > window)
        stride = 2 if window % skip else 1
        size = window // skip * stride + stride - 1
        pieces = Vectors.join([*self._pieces, new])
        starts = np.arange(self._start, len(pieces) - bool(lacking) - size + 1, stride)
        stops = starts + size
        self._start += stride * len(starts)
        spanned = stops[-1] if len(stops) else self._spanned
        short = lacking is not None and spanned < len(pieces)
        if short:
            starts, stops = np.append(starts, min(self._start, len(pieces) - 1)), np.append(stops, len(pieces))
        windows = replace(pieces.summed(starts, stops, self._spanned), short_tail=bool(short))
        dropped = min(self._start, spanned)
        self._pieces = [pieces.rows(dropped, len(pieces))]
        self._start, self._spanned = self._start - dropped, spanned - dropped
        return windows


class VectorCollector:
    """Keeps the vectors of a whole run.

    Unless a window is given, memory is bounded: whenever a few thousand intervals are full, neighbours are
    joined and the window doubles. `train` and `analyse` then choose among that window and its multiples.
    """

    def __init__(self, source: Source, wanted: Features | Training | None = None) -> None:
        wanted = wanted or Training()
        self._source, self._windows = source, Windows(source, wanted)
        self._adapts = wanted.window is None
        self._parts: list[Vectors] = []
        self._intervals = 0

    def update(self, batch: Batch) -> None:
        for part in self._windows.update(batch):
            self._parts.append(part)
            self._intervals += len(part)
            if self._adapts and self._intervals == (_KEPT_ROWS if self._source.series else _KEPT_INTERVALS):
                self._parts = [Vectors.join(self._parts).resized(2 * part.features.window)]
                self._intervals //= 2
                self._windows.double()
            if self._intervals > MAX_INTERVALS:
                raise StreamMinerError(
                    f"{self._source.name}: more than {MAX_INTERVALS:,} intervals: give a longer `window` or `skip`"
                )

    def finish(self) -> Vectors:
        self._parts = [Vectors.join([*self._parts, *self._windows.finish()])]
        return self._parts[0]


def collect(run: Run, wanted: Features | Training | None = None) -> Vectors:
    """The vectors of a stream or a matrix, as a model's `Features` or a user's `Training` ask."""
    if isinstance(run, Stream):
        collector = VectorCollector(run.source, wanted)
        for batch in run:
            collector.update(batch)
        return collector.finish()
    vectors = run if isinstance(run, Vectors) else Vectors.of_matrix(run)
    if isinstance(wanted, Features):
        return vectors.matching(wanted)
    if wanted and wanted.features not in (None, vectors.features.kind):
        raise StreamMinerError(f"{vectors.source.name}: is already {vectors.features}: leave out `features`")
    return vectors.resized(wanted.window, wanted.skip) if wanted and wanted.window else vectors
