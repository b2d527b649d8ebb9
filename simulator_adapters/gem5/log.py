"""gem5's debug log: the Exec, Cache, Commit, Branch and O3PipeView flags, in any combination."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.lib.recfunctions import repack_fields

from simulator_adapters.gem5.clock import Clock
from simulator_adapters.gem5.launch import DEBUG_FLAGS
from simulator_adapters.gem5.misses import Misses
from simulator_adapters.gem5.pipeview import PipeView
from simulator_adapters.gem5.predictor import Corrections, add_branches
from simulator_adapters.gem5.records import RECORD, Kind, Records
from simulator_adapters.instructions import HORIZON_CYCLES, LOAD, MAY_FAULT, RETIRED, STORE, SYSTEM_CALL, Retirement
from simulator_adapters.outlet import Outlet
from simulator_adapters.trace import Trace
from streamminer.errors import StreamMinerError
from streamminer.events import Batch

_AWAIT_NEXT_LINE = (Kind.COMMIT, Kind.FAULT, Kind.HEADING, Kind.VIOLATION, Kind.FETCH, Kind.COMPLETE)
_ADVICE = f"run gem5.opt with --debug-flags={DEBUG_FLAGS}"


def read(trace: Trace) -> Iterator[Batch]:
    return _Log(trace).batches()


class _Log:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._records = Records(trace)
        self._outlet = outlet = Outlet(trace)
        self._misses = Misses(outlet, self._records.units)
        self._pipeview = PipeView(trace, outlet)
        self._corrections: dict[int, Corrections] = defaultdict(lambda: Corrections(outlet))
        self._threads: dict[tuple[int, int], Retirement] = {}
        self._first_ticks: dict[int, int] = {}
        self._seen = np.zeros(len(Kind), bool)
        self._first_pipeview_tick: int | None = None
        self._clock = Clock(trace)
        self._most_per_tick = 0

    def batches(self) -> Iterator[Batch]:
        held, now, failure = np.empty(0, RECORD), 0, None
        try:
            for records, now in self._records:
                held = np.concatenate([held, records]) if len(held) else records
                count = self._usable(held)
                if count:
                    taken, held = held[:count], held[count:]
                    self._take(taken, now)
                yield self._outlet.release(self._settled_tick(min([now, *held["tick"][:1].tolist()])))
            self._take(held, now, final=True)
        except StreamMinerError as error:
            failure = error
            self._take(held, now, final=True)
        yield self._outlet.release()
        if failure:
            raise failure
        if not self._outlet.events:
            raise self._trace.error(f"no line of this gem5 log gives an event: {_ADVICE}")

    def _usable(self, records: np.ndarray) -> int:
        """How many records can be taken now: none before the clock is known, nor any that the next line completes."""
        if not self._clock.can_settle(records):
            return 0
        count = len(records)
        while count > max(0, len(records) - 2) and records["kind"][count - 1] in _AWAIT_NEXT_LINE:
            count -= 1
        return count

    def _take(self, records: np.ndarray, now: int, final: bool = False) -> None:
        self._outlet.ticks_per_cycle = self._clock.period(records)
        kinds = records["kind"].copy()
        seen = self._seen
        seen |= np.bincount(kinds, minlength=len(Kind)) > 0
        retired = self._executed(records, kinds)
        if seen[Kind.FETCH] and not seen[Kind.COMMIT]:
            retired = self._from_pipeview(
                records.compress((kinds >= Kind.FETCH) & (kinds <= Kind.RETIRE)), retired, final
            )
        self._retire(retired, final)
        misses = records[kinds == Kind.MISS]
        for core, first in zip(*np.unique(misses["core"], return_index=True), strict=True):
            self._first_ticks.setdefault(int(core), int(misses["tick"][first]))
        can_match = bool(seen[[Kind.EXEC, Kind.FETCH]].any() and not final)
        self._misses.update(misses, self._reached_tick(now), can_match)
        self._add_squashes(records, kinds)
        if not seen[Kind.EXEC] and not (seen[Kind.FETCH] and not seen[Kind.COMMIT]):
            add_branches(self._outlet, records[kinds == Kind.BRANCH])
        predictions = records[(kinds == Kind.BRANCH) | (kinds == Kind.CORRECTION)]
        for core in {*np.unique(predictions["core"]).tolist(), *self._corrections}:
            if seen[Kind.COMMIT]:
                self._corrections.clear()
            else:
                self._corrections[core].update(predictions[predictions["core"] == core], now)

    def _executed(self, records: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Micro-ops retired according to Commit and Exec lines. On O3, an Exec line follows its Commit line."""
        rows = np.flatnonzero(kinds <= Kind.FAULT)
        is_heading = kinds[rows] == Kind.HEADING
        is_heading[:-1] &= (kinds[rows[1:]] == Kind.EXEC) & (records["pc"][rows[1:]] == records["pc"][rows[:-1]])
        rows = rows[~is_heading]
        is_exec = kinds[rows] <= Kind.HEADING
        follows = np.append(False, is_exec[1:] & ~is_exec[:-1] & (np.diff(records["core"][rows]) == 0))[: len(rows)]
        leaders = rows[np.arange(len(rows)) - follows]
        keep = ~np.append(follows[1:], False)[: len(rows)] & (kinds[leaders] != Kind.FAULT)
        retired = records.take(rows[keep])  # many times faster than indexing, for structured arrays
        retired["tick"], retired["kind"] = records["tick"][leaders[keep]], kinds[leaders[keep]]
        is_alone = retired["kind"] != Kind.COMMIT
        retired["traits"] |= MAY_FAULT * (is_alone & (retired["traits"] & (LOAD | STORE) != 0) & (retired["pc"] != 0))
        return retired.compress(~(is_alone & self._faulted(retired, is_alone))) if is_alone.any() else retired

    def _faulted(self, retired: np.ndarray, is_alone: np.ndarray) -> np.ndarray:
        """System calls, which only the Minor CPU counts as instructions. Notes what else the CPU's habits show."""
        own = retired.compress(is_alone & (retired["core"] == retired["core"][0]) & (retired["micro"] == 0))
        self._most_per_tick = max(self._most_per_tick, np.unique(own["tick"], return_counts=True)[1].max(initial=0))
        if self._is_stamped_at_fetch():
            self._trace.note(f"this looks like the O3 CPU, whose Exec lines carry the cycle of fetch: {_ADVICE}")
        if (own["pc"] == 0).sum() > 1:
            self._trace.note("symbols stand in for PCs, so branches are unknown: add the debug flag -ExecSymbol")
        is_minor = self._seen[Kind.MINOR] or self._most_per_tick == 2
        return (retired["traits"] & SYSTEM_CALL != 0) & (not is_minor)

    def _is_stamped_at_fetch(self) -> bool:
        return self._most_per_tick > 2 and not self._seen[[Kind.MINOR, Kind.FETCH]].any()

    def _from_pipeview(self, records: np.ndarray, executed: np.ndarray, final: bool) -> np.ndarray:
        """O3PipeView has the true tick of retirement, so it replaces Exec lines from its first fetch on."""
        if self._first_pipeview_tick is None:
            self._first_pipeview_tick = int(records["stamp"][records["kind"] == Kind.FETCH].min())
        self._pipeview.infers_mispredictions = not self._seen[[Kind.BRANCH, Kind.CORRECTION]].any()
        earlier = executed[executed["stamp"] < self._first_pipeview_tick]
        return np.concatenate([earlier, self._pipeview.update(records, final)])

    def _retire(self, records: np.ndarray, final: bool) -> None:
        keys = records["core"].astype(np.int64) << 16 | records["thread"].view(np.uint16)
        retired = repack_fields(records[list(RETIRED.names or ())])
        distinct = np.unique(keys).tolist() if keys.any() else [0][: len(keys)]
        for key in distinct:
            core, thread = divmod(key, 1 << 16)
            own = retired if len(distinct) == 1 else retired[keys == key]
            retirement = self._threads.setdefault((core, thread), Retirement(self._outlet, core))
            retirement.finds_stalls = not self._is_stamped_at_fetch()
            retirement.update(own)
            if thread == 0:
                self._misses.remember(core, own)
        for retirement in self._threads.values() if final else ():
            retirement.update(retired[:0], final=True)

    def _add_squashes(self, records: np.ndarray, kinds: np.ndarray) -> None:
        for kind, name in ((Kind.MISPREDICT, "mispredict"), (Kind.VIOLATION, "load_misspeculation")):
            rows = np.flatnonzero(kinds == kind)
            pcs = records["pc"][rows]
            if kind == Kind.VIOLATION:  # the next line restarts the pipeline at the load that ran too early
                following = np.minimum(rows + 1, len(records) - 1)
                pcs = records["pc"][following] * (kinds[following] == Kind.REDIRECT)
            for event in (name, "squash"):
                self._outlet.add(event, records["tick"][rows], pcs, 0, records["core"][rows])

    def _reached_tick(self, now: int) -> int:
        """O3PipeView records that wait for their turn lag behind the rest of the log."""
        fetched = self._pipeview.settled_tick
        return now if fetched is None else fetched

    def _settled_tick(self, now: int) -> int:
        """No line still to come gives an event before this tick, unless it is later than the horizon allows."""
        ticks = [self._misses.settled_tick, *(thread.settled_tick for thread in self._threads.values())]
        ticks += [corrections.settled_tick for corrections in self._corrections.values()]
        if self._seen[Kind.EXEC]:  # a core that has only missed so far may be about to log an earlier instruction
            ticks += [tick for core, tick in self._first_ticks.items() if (core, 0) not in self._threads]
        now = self._reached_tick(now)
        oldest = now - HORIZON_CYCLES * self._outlet.ticks_per_cycle
        return max(oldest, min([now, *(tick for tick in ticks if tick is not None)]))
