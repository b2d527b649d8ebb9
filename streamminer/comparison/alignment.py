"""Reads two runs of one program side by side, aligned by retired instructions."""

import filecmp
from collections.abc import Iterator

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source, Stream
from streamminer.events.selection import STOPPED, one_core

TOLERANCE = 0.01
"""The share by which the instructions of one program's runs may differ; without PCs, also their loads or stores."""

MAX_SHIFTS = 16
"""A loader may move the stack, the heap or a library by any amount, and paging moves whole pages. So the addresses
of one program's runs differ within their page by a few fixed shifts, and those of another input by many."""
_PAGE_BYTES = 4096

_PROGRAM_TYPES = ("load", "store", "call", "return")


def retiring(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the events that retire instructions, and how many each retires."""
    if batch.instructions is not None:
        rows = np.flatnonzero(batch.instructions > 0)
        return rows, batch.instructions[rows]
    rows = np.flatnonzero(batch.types == batch.names.index("commit")) if "commit" in batch.names else np.empty(0, int)
    return rows, np.ones(len(rows))


def countable(stream: Stream, core: int | str | None) -> Iterator[Batch]:
    """The batches of one core, in a run whose instructions and cycles can be counted."""
    name = stream.source.name or "the run"
    for batch in one_core(stream, core, required=True):
        if stream.status.lost_events:
            raise StreamMinerError(f"{name}: events were lost, so its instructions cannot be counted")
        if stream.source.series and "block" in batch.names:
            raise StreamMinerError(f"{name}: basic-block vectors have no cycles: give a trace from a timing simulator")
        if len(batch):
            yield batch


def no_instructions(name: str, stream: Stream, core: int | str | None) -> StreamMinerError:
    place = "" if core is None else f" on core {core}"
    damage = "" if stream.status.complete else "; ".join(stream.status.notes)
    return StreamMinerError(
        f"{name}: no instruction retires{place}: {damage or 'the trace needs commit events or instruction counts'}"
    )


def _names(before: Source, after: Source) -> tuple[str, str]:
    """Names that tell the runs apart. Both are often named after their program."""
    first, second = (" on ".join(filter(None, (own.name, own.machine))) for own in (before, after))
    if before.name and after.name and first != second:
        return first, second
    return (
        f"the first run ({first})" if first else "the first run",
        f"the second run ({second})" if second else "the second run",
    )


def _accessed(batch: Batch, commits: np.ndarray) -> np.ndarray | None:
    """The address that each of these commits loads or stores; 0 where the event after it does not tell."""
    if batch.values is None or batch.pcs is None:
        return None
    own = batch.has_type("load", "store")
    own[1:] &= (batch.pcs[1:] == batch.pcs[:-1]) & (batch.times[1:] == batch.times[:-1])
    return np.append(batch.values * own, np.uint64(0))[commits + 1]


class _Side:
    """One run's place in the alignment. `ends` are the instructions retired with each of the waiting `rows`."""

    def __init__(self, stream: Stream, core: int | str | None, name: str) -> None:
        self.name, self.stream, self._batches = name, stream, countable(stream, core)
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

    def take(self, instructions: float) -> tuple[Batch, np.ndarray]:
        """The waiting events up to the one that would pass `instructions`, and the rows of those that retire."""
        steps = int(np.searchsorted(self.ends, instructions, side="right"))
        cut = int(self.rows[steps]) if steps < len(self.rows) else len(self.waiting)
        taken, self.waiting = self.waiting[:cut], self.waiting[cut:]
        rows, self.rows, self.ends = self.rows[:steps], self.rows[steps:] - cut, self.ends[steps:]
        if not self.stream.source.series:
            for name in self.totals.keys() & taken.names:
                self.totals[name] += int(np.count_nonzero(taken.types == taken.names.index(name)))
        return taken, rows

    def goes_on(self, instructions: float) -> bool:
        """Whether the run retires more than `instructions`."""
        while self.read <= instructions:
            self.take(np.inf)
            if not self.refill():
                return False
        return True


class Alignment:
    """Yields pairs of batches that cover the same instructions, and holds one batch of each run at most.

    Runs are one program if they commit the same PCs in the same order, on the same addresses, and end within
    `TOLERANCE` of each other. Without PCs they must agree that closely in their loads, stores, calls and returns.
    A run that was stopped may end early. Runs of different binaries, or any with `builds`, need not agree: from
    where they part, their batches only come side by side.

    Attributes:
        instructions: how many both runs have retired so far.
        parted: they turned out not to retire the same instructions.
        notes: what the user must know of the result, once the runs have been read.
    """

    def __init__(
        self,
        before: Stream,
        after: Stream,
        core: int | str | None = None,
        max_instructions: int | None = None,
        builds: bool = False,
    ) -> None:
        names = _names(before.source, after.source)
        self._sides = _Side(before, core, names[0]), _Side(after, core, names[1])
        self._core, self._limit = core, max_instructions or np.inf
        self._matched_pcs, self._builds, self.parted = 0, builds, False
        self._shifts = np.zeros(_PAGE_BYTES, bool)
        self.instructions = 0.0
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[tuple[Batch, Batch]]:
        before, after = self._sides
        while all([before.refill(), after.refill()]):
            end = min(before.read, after.read)
            limited = end > self._limit
            # A run reported in long steps is read one step past the limit, so that its cycles there are known.
            reach = [self._reach(side) if limited else end for side in self._sides]
            (first, first_rows), (second, second_rows) = before.take(reach[0]), after.take(reach[1])
            one_by_one = first.instructions is None and second.instructions is None
            if one_by_one and first.pcs is not None and second.pcs is not None and not self.parted:
                try:
                    self._match_pcs(first.pcs[first_rows], second.pcs[second_rows])
                    self._match_addresses(_accessed(first, first_rows), _accessed(second, second_rows))
                except StreamMinerError:
                    self.parted = self._may_differ()
                    if not self.parted:
                        raise
            self.instructions = min(end, self._limit)
            yield first, second
            if limited:
                break
        else:
            to_the_end = self._may_differ()
            for index, side in enumerate(self._sides):
                while len(side.waiting):
                    last = self._reach(side) if side.longest_step > 1 else self.instructions
                    rest = side.take(np.inf if to_the_end else last)[0]
                    yield (Batch.empty(), rest) if index else (rest, Batch.empty())
                    if not (to_the_end and side.refill()):
                        break
            self.parted |= to_the_end and before.read != after.read
        self._conclude()

    def _may_differ(self) -> bool:
        """Whether the runs are of two binaries: by their functions or, where both are still there, their files."""
        sources = [side.stream.source for side in self._sides]
        first, second = ({own[1:] for own in source.functions} for source in sources)
        files = zip(*(source.programs for source in sources), strict=False)
        return (
            self._builds
            or bool(first and second and first != second)
            or not all(filecmp.cmp(one, other, shallow=False) for (one, _), (other, _) in files)
        )

    def _reach(self, side: _Side) -> float:
        """Where the step ends that holds the last instruction to be compared."""
        last = min(self._sides[0].read, self._sides[1].read, self._limit)
        return float(np.append(side.ends, last)[np.searchsorted(side.ends, last)]) if side.longest_step > 1 else last

    def _match_pcs(self, first: np.ndarray, second: np.ndarray) -> None:
        known = (first != 0) & (second != 0)
        differing = known & (first != second)
        if differing.any():
            index = int(differing.argmax())
            same = int(self.instructions) + index
            way_out = f"; `max_instructions={same}` takes what comes before" if same >= 1000 else ""
            raise self.refusal(
                f"instruction {same + 1:,} is at {first[index]:#x} in one and {second[index]:#x} in the other: "
                f"use the same input, or give `builds` if they are two builds{way_out}"
            )
        self._matched_pcs += int(np.count_nonzero(known))

    def _match_addresses(self, first: np.ndarray | None, second: np.ndarray | None) -> None:
        if first is None or second is None:
            return
        moved = np.flatnonzero((first != second) & (first != 0) & (second != 0))
        self._shifts[(first[moved] - second[moved]) % _PAGE_BYTES] = True
        if np.count_nonzero(self._shifts) > MAX_SHIFTS:
            index = int(moved[-1])
            raise self.refusal(
                f"they run the same code on other data, as instruction {int(self.instructions) + index + 1:,} uses "
                f"address {first[index]:#x} in one and {second[index]:#x} in the other: "
                "use the same input and seed, or give `builds` if they are two builds"
            )

    def _conclude(self) -> None:
        for side in self._sides:
            if not side.goes_on(0):
                raise no_instructions(side.name, side.stream, self._core)
            self.notes += side.stream.status.notes
        if self.parted:
            return
        if self._matched_pcs < self.instructions / 2:
            self._check_totals()
            self.notes.append("the runs have no PCs to match, so only their totals show that they are one program")
        if self.instructions < self._limit and STOPPED not in self.notes:
            self._check_ends()

    def _check_totals(self) -> None:
        before, after = self._sides
        for name, first in before.totals.items():
            second = after.totals[name]
            if first and second and abs(first - second) > TOLERANCE * max(first, second) + 1:
                raise self.refusal(f"the same instructions hold {first:,} and {second:,} {name} events")

    def _check_ends(self) -> None:
        # Simulators overshoot a limit on instructions, and the last interval of a series is often left unreported.
        slack = TOLERANCE * self.instructions + max(side.longest_step for side in self._sides)
        for side, other in (self._sides, self._sides[::-1]):
            if side.goes_on(self.instructions + slack):
                raise self.refusal(
                    f"{other.name} ends after {self.instructions:,.0f} instructions and the other goes on; "
                    f"if it was only cut short, `max_instructions={int(self.instructions)}` takes what both hold"
                )
            if side.goes_on(self.instructions):
                self.notes.append(f"{other.name} ends first: its {self.instructions:,.0f} instructions are compared")

    def refusal(self, reason: str) -> StreamMinerError:
        return StreamMinerError(f"{self._sides[0].name} and {self._sides[1].name} are not the same program: {reason}")
