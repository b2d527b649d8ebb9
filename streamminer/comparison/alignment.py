"""Reads two runs of one program side by side, aligned by retired instructions."""

from collections.abc import Iterator

import numpy as np

from streamminer.comparison.clock import retiring
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Stream

TOLERANCE = 0.01
"""Without PCs, the share by which the instructions, loads or stores of one program's runs may differ."""

_PROGRAM_TYPES = ("load", "store", "call", "return")


def one_core(stream: Stream, core: int | None) -> Iterator[Batch]:
    """The events of `core`; without one, all the events of a run in which a single core retires instructions."""
    name, seen = stream.source.name or "the run", set[int]()
    for batch in stream:
        if stream.status.lost_events:
            raise StreamMinerError(f"{name}: events were lost, so its instructions cannot be counted")
        if stream.source.series and "block" in batch.names:
            raise StreamMinerError(f"{name}: basic-block vectors have no cycles: give a trace from a timing simulator")
        if core is not None:
            batch = batch[: len(batch) * (core == 0)] if batch.cores is None else batch[batch.cores == core]
        elif batch.cores is not None:
            seen.update(np.flatnonzero(np.bincount(batch.cores, batch.retired())).tolist())
            if len(seen) > 1:
                cores = ", ".join(map(str, sorted(seen)))
                raise StreamMinerError(f"{name}: cores {cores} retire instructions: pick one with --core")
        if len(batch):
            yield batch


def no_instructions(name: str, core: int | None) -> StreamMinerError:
    place = "" if core is None else f" on core {core}"
    return StreamMinerError(
        f"{name}: no instruction retires{place}: the trace needs commit events or instruction counts"
    )


class _Side:
    """One run's place in the alignment. `ends` are the instructions retired with each of the waiting `rows`."""

    def __init__(self, stream: Stream, core: int | None, name: str) -> None:
        self.name, self.stream, self._batches = stream.source.name or name, stream, one_core(stream, core)
        self.waiting, self.rows, self.ends = Batch.empty(), np.empty(0, np.int64), np.empty(0)
        self.read = self.longest_step = 0.0
        self.totals = dict.fromkeys(_PROGRAM_TYPES, 0)

    def refill(self) -> bool:
        """Read on if nothing waits. False at the end of the run."""
        if not len(self.waiting):
            self.waiting = next(self._batches, self.waiting)
            self.rows, steps = retiring(self.waiting)
            self.ends = self.read + np.cumsum(steps)
            if len(steps):
                self.read, self.longest_step = float(self.ends[-1]), max(self.longest_step, float(steps.max()))
        return len(self.waiting) > 0

    def take(self, instructions: float) -> tuple[Batch, np.ndarray | None]:
        """The waiting events up to the one that would pass `instructions`, and the PCs of the commits among them."""
        steps = int(np.searchsorted(self.ends, instructions, side="right"))
        cut = int(self.rows[steps]) if steps < len(self.rows) else len(self.waiting)
        taken, self.waiting = self.waiting[:cut], self.waiting[cut:]
        pcs = taken.pcs[self.rows[:steps]] if taken.pcs is not None and taken.instructions is None else None
        self.rows, self.ends = self.rows[steps:] - cut, self.ends[steps:]
        if not self.stream.source.series:
            for name in self.totals.keys() & taken.names:
                self.totals[name] += int(np.count_nonzero(taken.types == taken.names.index(name)))
        return taken, pcs

    def goes_on(self, instructions: float) -> bool:
        """Whether the run retires more than `instructions`."""
        while self.read <= instructions:
            self.take(np.inf)
            if not self.refill():
                return False
        return True


class Alignment:
    """Yields pairs of batches that cover the same instructions, and holds one batch of each run at most.

    Runs are one program if they commit the same PCs in the same order; the shorter then sets the end.
    Without PCs they must agree, within `TOLERANCE`, in their instructions, loads, stores, calls and returns.

    Attributes:
        instructions: how many both runs have retired so far.
        notes: what the user must know of the result, once the runs have been read.
    """

    def __init__(
        self, before: Stream, after: Stream, core: int | None = None, max_instructions: int | None = None
    ) -> None:
        self._sides = _Side(before, core, "the first run"), _Side(after, core, "the second run")
        self._core, self._limit = core, max_instructions or np.inf
        self._matched_pcs = 0
        self.instructions = 0.0
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[tuple[Batch, Batch]]:
        before, after = self._sides
        while all([before.refill(), after.refill()]):
            end = min(before.read, after.read)
            limited = end > self._limit
            # A run reported in long steps is read one step past the limit, so that its cycles there are known.
            reach = [self._reach(side) if limited else end for side in self._sides]
            (first, first_pcs), (second, second_pcs) = before.take(reach[0]), after.take(reach[1])
            if first_pcs is not None and second_pcs is not None:
                self._match(first_pcs, second_pcs)
            self.instructions = min(end, self._limit)
            yield first, second
            if limited:
                break
        else:
            for index, side in enumerate(self._sides):
                if len(side.waiting):
                    rest = side.take(self._reach(side) if side.longest_step > 1 else self.instructions)[0]
                    yield (Batch.empty(), rest) if index else (rest, Batch.empty())
        self._conclude()

    def _reach(self, side: _Side) -> float:
        """Where the step ends that holds the last instruction to be compared."""
        last = min(self._sides[0].read, self._sides[1].read, self._limit)
        return float(np.append(side.ends, last)[np.searchsorted(side.ends, last)]) if side.longest_step > 1 else last

    def _match(self, first: np.ndarray, second: np.ndarray) -> None:
        known = (first != 0) & (second != 0)
        differing = known & (first != second)
        if differing.any():
            index = int(differing.argmax())
            same = int(self.instructions) + index
            way_out = f"; --instructions {same} compares what comes before" if same >= 1000 else ""
            raise self._refusal(
                f"instruction {same + 1:,} is at {first[index]:#x} in one and {second[index]:#x} in the other: "
                f"use the same binary and input{way_out}"
            )
        self._matched_pcs += int(np.count_nonzero(known))

    def _conclude(self) -> None:
        before, after = self._sides
        for side in self._sides:
            if not side.goes_on(0):
                raise no_instructions(side.name, self._core)
            self.notes += side.stream.status.notes
        if self._matched_pcs < self.instructions / 2:
            self._check_totals()
            self.notes.append("the runs have no PCs to match, so only their totals show that they are one program")
        elif self.instructions < self._limit:
            for side, other in ((before, after), (after, before)):
                if side.goes_on(self.instructions):
                    self.notes.append(
                        f"{other.name} ends first: its {self.instructions:,.0f} instructions are compared"
                    )

    def _check_totals(self) -> None:
        before, after = self._sides
        for name, first in before.totals.items():
            second = after.totals[name]
            if first and second and abs(first - second) > TOLERANCE * max(first, second) + 1:
                raise self._refusal(f"the same instructions hold {first:,} and {second:,} {name} events")
        # The last interval of a series is often left unreported.
        slack = TOLERANCE * self.instructions + max(before.longest_step, after.longest_step)
        for side, other in ((before, after), (after, before)):
            if self.instructions < self._limit and side.goes_on(self.instructions + slack):
                raise self._refusal(
                    f"{other.name} ends after {self.instructions:,.0f} instructions and the other goes on; "
                    f"if it was only cut short, give --instructions {int(self.instructions)}"
                )

    def _refusal(self, reason: str) -> StreamMinerError:
        return StreamMinerError(f"{self._sides[0].name} and {self._sides[1].name} are not the same program: {reason}")
