"""ChampSim's output, as a series of retired instructions over the part of the run that ChampSim itself measures."""

import re
from collections.abc import Iterator

from simulator_adapters.formats.intervals import Intervals
from simulator_adapters.io.trace import Lines, Trace
from streamminer.events import Batch, then_flush

_LINE = re.compile(
    rb"(?P<kind>Heartbeat|Warmup complete|Finished|Simulation finished) CPU"
    rb"(?:\s+(\d{1,4})\s+instructions:\s*(\d{1,15})\s+cycles:\s*(\d{1,15})\b)?|Number of CPUs:\s*(\d{1,4})"
)
_OVERSHOOT = 100
"""A phase ends a few instructions past its length, so a line may follow another too closely to end an interval."""


def read(trace: Trace) -> Iterator[Batch]:
    run = _Run(trace)
    yield from then_flush(map(run.update, trace.lines(complete=rb".*(IPC.*|sec\))")), run.finish)
    if not run.intervals.clocks:
        raise trace.error("no `Heartbeat CPU` line: run ChampSim for longer, and without --hide-heartbeat")


class _Run:
    """Heartbeats give totals since the start, and the last line of a core gives them since its warm-up."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self.intervals = trace, Intervals()
        self._cores = 0
        self._totals: dict[int, tuple[int, int]] = {}  # instructions and cycles, as of the last interval
        self._warm: dict[int, tuple[int, int]] = {}
        self._finished: set[int] = set()
        self._early: list[tuple[int, int, int]] = []  # intervals that the end of a warm-up would cancel

    def update(self, block: Lines) -> Batch:
        for match in _LINE.finditer(block.data):
            if not match["kind"]:
                self._cores = int(match[5])
            elif not match[2]:
                raise self._trace.error("a garbled line: remove it", block.line_at(match.start()))
            elif not self._take(match["kind"], *map(int, match.group(2, 3, 4))):
                raise self._trace.error("the totals go back: give one run to a file", block.line_at(match.start()))
        if self._trace.is_live and not self._cores:  # only the heartbeats are piped, so no warm-up will be told
            self._keep_early()
        clocks = self.intervals.clocks
        running = [clocks.get(core, 0) for core in {*clocks, *range(self._cores)} - self._finished]
        return self.intervals.release(min(running, default=None) if self._trace.is_live else 0)

    def finish(self) -> Batch:
        if self._early and re.search(rb"Warmup Instructions: [1-9]", self._trace.head):
            self._trace.note("the run ended in its warm-up, so its IPC is not that of the machine")
        self._keep_early()
        return self.intervals.release()

    def _take(self, kind: bytes, core: int, instructions: int, cycles: int) -> bool:
        """False if the totals go back."""
        start, before = self._warm.get(core, (0, 0)), self._totals.get(core, (0, 0))
        is_last = kind.lower().endswith(b"finished")
        if is_last:
            instructions, cycles = instructions + start[0], cycles + start[1]
        if instructions < before[0] or cycles < before[1]:
            return False
        if kind == b"Warmup complete" and core not in self.intervals.clocks:
            self._warm[core] = self._totals[core] = instructions, cycles
            self._early = [own for own in self._early if own[0] != core]
            if instructions > _OVERSHOOT:
                self._trace.note("the warm-up is left out, and each core's cycles count from its end")
        elif instructions - before[0] >= _OVERSHOOT and cycles > before[1]:
            self._totals[core] = instructions, cycles
            if core in self._finished:
                self._trace.note("what a core ran after it had finished is left out, as in ChampSim's statistics")
            elif core in self._warm:
                self.intervals.add(core, cycles - start[1], "commit", instructions - before[0], True)
            else:
                self._early.append((core, cycles, instructions - before[0]))
        self._finished |= {core} if is_last else set()
        return True

    def _keep_early(self) -> None:
        for core, cycles, instructions in self._early:
            self.intervals.add(core, cycles, "commit", instructions, True)
        self._early = []
