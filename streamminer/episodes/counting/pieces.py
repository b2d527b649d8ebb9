"""Cuts a stream into pieces that can be counted one at a time.

What an episode gains at a cycle depends only on the events of the window that ends there. So a piece that starts
with the end of the one before it needs nothing else, except where each non-overlapped count last ended.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamminer.jit import kernel
from streamminer.options import Measure

PIECE_EVENTS = 1 << 17
THINNED_CONTEXT_EVENTS = 1 << 14
NO_WINDOW = np.iinfo(np.int64).max
NEVER = np.iinfo(np.int64).min
"""The end of the last counted occurrence of an episode that has none."""

Events = tuple[np.ndarray, np.ndarray]
NO_EVENTS: Events = (np.empty(0, np.int64), np.empty(0, np.uint16))


@dataclass(frozen=True)
class RunPiece:
    """Whole cycles that stand for one stretch of a run.

    Attributes:
        times: int64[n], never decreasing.
        types: uint16[n].
        lead: the first `lead` events are the context: what came just before the stretch.
        events: the number of events in the stretch.
        repeats: int32[n], how often the stretch holds the window that ends at each event's cycle.
            Without it, every cycle after the context counts once.
    """

    times: np.ndarray
    types: np.ndarray
    lead: int
    events: int
    repeats: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.times)

    def weights(self) -> np.ndarray:
        """How often each event's cycle counts."""
        if self.repeats is not None:
            return self.repeats
        weights = np.ones(len(self), np.int32)
        weights[: self.lead] = 0
        return weights

    def with_context_counted(self) -> RunPiece:
        """The piece as a trace of its own. Only then does a rare episode rule out those that extend it."""
        weights = self.weights().copy()
        weights[: self.lead] = 1
        return replace(self, lead=0, repeats=weights)

    def only(self, kept: np.ndarray) -> RunPiece:
        """The piece without the events whose place in the mask `kept` is False."""
        repeats = None if self.repeats is None else self.repeats[kept]
        return RunPiece(
            self.times[kept], self.types[kept], int(np.count_nonzero(kept[: self.lead])), self.events, repeats
        )


def join(pieces: Sequence[RunPiece], measure: Measure) -> RunPiece:
    """Consecutive pieces as one."""
    if len(pieces) <= 1:
        return pieces[0] if pieces else RunPiece(*NO_EVENTS, 0, 0)
    lead, events = pieces[0].lead, sum(piece.events for piece in pieces)
    if all(piece.repeats is None for piece in pieces):
        times = np.concatenate([pieces[0].times[:lead], *(piece.times[piece.lead :] for piece in pieces)])
        types = np.concatenate([pieces[0].types[:lead], *(piece.types[piece.lead :] for piece in pieces)])
        return RunPiece(times, types, lead, events)
    return side_by_side(pieces, measure.window or NO_WINDOW)


def side_by_side(pieces: Sequence[RunPiece], window: int) -> RunPiece:
    """Pieces as one, a whole window apart on a clock of their own."""
    gaps, first = np.full(sum(map(len, pieces)), window, np.int64), 0
    for piece in pieces:
        np.subtract(piece.times[1:], piece.times[:-1], out=gaps[first + 1 : first + len(piece)])
        first += len(piece)
    np.minimum(gaps.view(np.uint64), window, out=gaps.view(np.uint64))
    return RunPiece(
        np.cumsum(gaps, out=gaps),
        np.concatenate([piece.types for piece in pieces]),
        pieces[0].lead,
        sum(piece.events for piece in pieces),
        np.concatenate([piece.weights() for piece in pieces]),
    )


def context_after(events: Events, measure: Measure, max_length: int) -> Events:
    """Those of `events` that an occurrence ending in a later cycle can still use."""
    times, types = events
    reach = measure.window or (isinstance(measure.max_gap, int) and measure.max_gap * (max_length - 1) + 1)
    if reach and len(times):
        first = np.searchsorted(times, max(int(times[-1]) - reach + 1, NEVER), "right")
        times, types = times[first:], types[first:]
    elif measure.max_gap == "adjacent" and len(times):
        first = np.searchsorted(times, np.unique(times)[-max_length:][0])
        times, types = times[first:], types[first:]
    if not measure.has_gaps and (len(times) > THINNED_CONTEXT_EVENTS or (measure.window is None and len(times))):
        kept = _latest_occurrences(times.copy(), types.copy(), max_length, measure.kind == "parallel")
        return times[kept], types[kept]
    return times.copy(), types.copy()


@kernel
def _latest_occurrences(times: np.ndarray, types: np.ndarray, max_length: int, parallel: bool) -> np.ndarray:
    """A mask of the events that are part of the latest occurrence of some episode."""
    kept = np.empty(len(times), np.bool_)
    seen = np.zeros(1 << 16, np.int64)
    next_time = np.empty(1 << 16, np.int64)
    # earliest[d]: the earliest later cycle at which the latest occurrence of an episode of up to d events starts.
    earliest = np.full(max_length + 1, NO_WINDOW)
    cycle_depth = max_length + 1
    for event in range(len(times) - 1, -1, -1):
        if event + 1 < len(times) and times[event] != times[event + 1]:
            for depth in range(cycle_depth, max_length + 1):
                earliest[depth] = times[event + 1]
            cycle_depth = max_length + 1
        kind = types[event]
        depth = 1
        while seen[kind] and depth <= max_length and earliest[depth - 1] > next_time[kind]:
            depth += 1
        kept[event] = seen[kind] < max_length if parallel else depth <= max_length
        cycle_depth = min(cycle_depth, depth)
        seen[kind] += 1
        next_time[kind] = times[event]
    return kept


class PieceCutter:
    """Gathers batches of any size into pieces of whole cycles. `context` is what precedes the next piece."""

    sharers = 1
    """Where there are many cutters, each makes smaller pieces."""

    def __init__(self, measure: Measure, max_length: int, context: Events = NO_EVENTS) -> None:
        self._measure, self._max_length = measure, max_length
        self._start(context, NO_EVENTS)

    def add(self, times: np.ndarray, types: np.ndarray) -> Iterator[RunPiece]:
        """Take a batch, and yield the pieces it completes."""
        while len(times) > (room := len(self._times) - self._used):
            self._append(times[:room], types[:room])
            times, types = times[room:], types[room:]
            yield from self.cut(cycle_ended=False)
        self._append(times, types)

    def cut(self, cycle_ended: bool) -> Iterator[RunPiece]:
        """Yield what has been gathered: all of it if `cycle_ended`, else without the last cycle."""
        times, types, lead = self._times[: self._used], self._types[: self._used], len(self.context[0])
        if len(times) == lead:
            return
        end = len(times) if cycle_ended else int(np.searchsorted(times, times[-1]))
        rest = times[end:], types[end:]
        if len(times) - end > PIECE_EVENTS // 2:  # no episode can use more than max_length equal events
            present, numbers = np.unique(rest[1], return_counts=True)
            usable = np.repeat(present, np.minimum(numbers, self._max_length))
            rest = rest[0][: len(usable)], usable
        if end == lead:
            self._start(self.context, rest)
            return
        self._start(context_after((times[:end], types[:end]), self._measure, self._max_length), rest)
        yield RunPiece(times[:end], types[:end], lead, end - lead)

    def pending(self) -> list[RunPiece]:
        """What has been gathered, as no piece or one, without giving it up."""
        lead = len(self.context[0])
        piece = RunPiece(self._times[: self._used], self._types[: self._used], lead, self._used - lead)
        return [piece] if piece.events else []

    def _start(self, context: Events, rest: Events) -> None:
        self.context = context
        held = len(context[0]) + len(rest[0])
        size = held + max(PIECE_EVENTS // max(min(self.sharers // 4, 16), 1), 2 * held)
        self._times, self._types, self._used = np.empty(size, np.int64), np.empty(size, np.uint16), 0
        self._append(*context)
        self._append(*rest)

    def _append(self, times: np.ndarray, types: np.ndarray) -> None:
        start, self._used = self._used, self._used + len(times)
        self._times[start : self._used] = times
        self._types[start : self._used] = types
