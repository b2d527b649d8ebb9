"""gem5's debug log: the Exec, Cache, Commit, Branch and O3PipeView flags, in any combination."""

import configparser
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import repack_fields

from simulator_adapters.gem5 import DEBUG_FLAGS
from simulator_adapters.gem5.misses import Misses
from simulator_adapters.gem5.pipeview import PipeView
from simulator_adapters.gem5.predictor import Corrections, add_branches
from simulator_adapters.gem5.records import RECORD, LineKind, RecordParser
from simulator_adapters.instructions import HORIZON_CYCLES, LOAD, MAY_FAULT, RETIRED, STORE, SYSTEM_CALL, Retirement
from simulator_adapters.io.event_buffer import EventBuffer
from simulator_adapters.io.trace import Trace
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Batch

_AWAIT_NEXT_LINE = (
    LineKind.COMMIT,
    LineKind.FAULT,
    LineKind.HEADING,
    LineKind.VIOLATION,
    LineKind.FETCH,
    LineKind.COMPLETE,
)
_ADVICE = f"run gem5.opt with --debug-flags={DEBUG_FLAGS}"
_ENOUGH_TICKS = 32
_MOST_RECORDS = 1 << 16
_CHECKED_RECORDS = 256


def read(trace: Trace) -> Iterator[Batch]:
    return _DebugLog(trace).batches()


class _DebugLog:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._records = RecordParser(trace)
        self._buffer = buffer = EventBuffer(trace)
        self._misses = Misses(buffer, self._records.units)
        self._pipeview = PipeView(trace, buffer)
        self._corrections: dict[int, Corrections] = defaultdict(lambda: Corrections(buffer))
        self._threads: dict[tuple[int, int], Retirement] = {}
        self._first_ticks: dict[int, int] = {}
        self._seen = np.zeros(len(LineKind), bool)
        self._first_pipeview_tick: int | None = None
        self._cycle_length = CycleLength(trace)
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
                yield self._buffer.release(self._settled_tick(min([now, *held["tick"][:1].tolist()])))
            self._take(held, now, final=True)
        except StreamMinerError as error:
            failure = error
            self._take(held, now, final=True)
        yield self._buffer.release()
        if failure:
            raise failure
        if not self._buffer.events:
            raise self._trace.error(f"no line of this gem5 log gives an event: {_ADVICE}")

    def _usable(self, records: np.ndarray) -> int:
        """How many records can be taken now: none before the clock is known, nor any that the next line completes."""
        if not self._cycle_length.can_settle(records):
            return 0
        count = len(records)
        while count > max(0, len(records) - 2) and records["kind"][count - 1] in _AWAIT_NEXT_LINE:
            count -= 1
        return count

    def _take(self, records: np.ndarray, now: int, final: bool = False) -> None:
        self._buffer.ticks_per_cycle = self._cycle_length.period(records)
        kinds = records["kind"].copy()
        seen = self._seen
        seen |= np.bincount(kinds, minlength=len(LineKind)) > 0
        retired = self._executed(records, kinds)
        if seen[LineKind.FETCH] and not seen[LineKind.COMMIT]:
            retired = self._from_pipeview(
                records.compress((kinds >= LineKind.FETCH) & (kinds <= LineKind.RETIRE)), retired, final
            )
        self._retire(retired, final)
        misses = records[kinds == LineKind.MISS]
        for core, first in zip(*np.unique(misses["core"], return_index=True), strict=True):
            self._first_ticks.setdefault(int(core), int(misses["tick"][first]))
        can_match = bool(seen[[LineKind.EXEC, LineKind.FETCH]].any() and not final)
        self._misses.update(misses, self._reached_tick(now), can_match)
        self._add_squashes(records, kinds)
        if not seen[LineKind.EXEC] and not (seen[LineKind.FETCH] and not seen[LineKind.COMMIT]):
            add_branches(self._buffer, records[kinds == LineKind.BRANCH])
        predictions = records[(kinds == LineKind.BRANCH) | (kinds == LineKind.CORRECTION)]
        for core in {*np.unique(predictions["core"]).tolist(), *self._corrections}:
            if seen[LineKind.COMMIT]:
                self._corrections.clear()
            else:
                self._corrections[core].update(predictions[predictions["core"] == core], now)

    def _executed(self, records: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Micro-ops retired according to Commit and Exec lines. On O3, an Exec line follows its Commit line."""
        rows = np.flatnonzero(kinds <= LineKind.FAULT)
        is_heading = kinds[rows] == LineKind.HEADING
        is_heading[:-1] &= (kinds[rows[1:]] == LineKind.EXEC) & (records["pc"][rows[1:]] == records["pc"][rows[:-1]])
        rows = rows[~is_heading]
        is_exec = kinds[rows] <= LineKind.HEADING
        follows = np.append(False, is_exec[1:] & ~is_exec[:-1] & (np.diff(records["core"][rows]) == 0))[: len(rows)]
        leaders = rows[np.arange(len(rows)) - follows]
        keep = ~np.append(follows[1:], False)[: len(rows)] & (kinds[leaders] != LineKind.FAULT)
        retired = records.take(rows[keep])  # many times faster than indexing, for structured arrays
        retired["tick"], retired["kind"] = records["tick"][leaders[keep]], kinds[leaders[keep]]
        is_alone = retired["kind"] != LineKind.COMMIT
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
        is_minor = self._seen[LineKind.MINOR] or self._most_per_tick == 2
        return (retired["traits"] & SYSTEM_CALL != 0) & (not is_minor)

    def _is_stamped_at_fetch(self) -> bool:
        return self._most_per_tick > 2 and not self._seen[[LineKind.MINOR, LineKind.FETCH]].any()

    def _from_pipeview(self, records: np.ndarray, executed: np.ndarray, final: bool) -> np.ndarray:
        """O3PipeView has the true tick of retirement, so it replaces Exec lines from its first fetch on."""
        if self._first_pipeview_tick is None:
            self._first_pipeview_tick = int(records["stamp"][records["kind"] == LineKind.FETCH].min())
        self._pipeview.infers_mispredictions = not self._seen[[LineKind.BRANCH, LineKind.CORRECTION]].any()
        earlier = executed[executed["stamp"] < self._first_pipeview_tick]
        return np.concatenate([earlier, self._pipeview.update(records, final)])

    def _retire(self, records: np.ndarray, final: bool) -> None:
        keys = records["core"].astype(np.int64) << 16 | records["thread"].view(np.uint16)
        retired = repack_fields(records[list(RETIRED.names or ())])
        distinct = np.unique(keys).tolist() if keys.any() else [0][: len(keys)]
        for key in distinct:
            core, thread = divmod(key, 1 << 16)
            own = retired if len(distinct) == 1 else retired[keys == key]
            retirement = self._threads.setdefault((core, thread), Retirement(self._buffer, core))
            self._buffer.finds_stalls = not self._is_stamped_at_fetch()
            retirement.update(own)
            if thread == 0:
                self._misses.remember(core, own)
        for retirement in self._threads.values() if final else ():
            retirement.update(retired[:0], final=True)

    def _add_squashes(self, records: np.ndarray, kinds: np.ndarray) -> None:
        for kind, name in ((LineKind.MISPREDICT, "mispredict"), (LineKind.VIOLATION, "load_misspeculation")):
            rows = np.flatnonzero(kinds == kind)
            pcs = records["pc"][rows]
            if kind == LineKind.VIOLATION:  # the next line restarts the pipeline at the load that ran too early
                following = np.minimum(rows + 1, len(records) - 1)
                pcs = records["pc"][following] * (kinds[following] == LineKind.REDIRECT)
            for event in (name, "squash"):
                self._buffer.add(event, records["tick"][rows], pcs=pcs, cores=records["core"][rows])

    def _reached_tick(self, now: int) -> int:
        """O3PipeView records that wait for their turn lag behind the rest of the log."""
        fetched = self._pipeview.settled_tick
        return now if fetched is None else fetched

    def _settled_tick(self, now: int) -> int:
        """No line still to come gives an event before this tick, unless it is later than the horizon allows."""
        ticks = [self._misses.settled_tick, *(thread.settled_tick for thread in self._threads.values())]
        ticks += [corrections.settled_tick for corrections in self._corrections.values()]
        if self._seen[LineKind.EXEC]:  # a core that has only missed so far may be about to log an earlier instruction
            ticks += [tick for core, tick in self._first_ticks.items() if (core, 0) not in self._threads]
        now = self._reached_tick(now)
        oldest = now - HORIZON_CYCLES * self._buffer.ticks_per_cycle
        return max(oldest, min([now, *(tick for tick in ticks if tick is not None)]))


class CycleLength:
    """Takes `clock_period`, or else the greatest common divisor of the steps between the fastest core's first ticks.

    That is a multiple of the period if no step is a single cycle, which the run's `config.ini` can show.
    """

    def __init__(self, trace: Trace) -> None:
        given = trace.options.clock_period
        if given is not None and given != int(given):
            raise UsageError(f"`clock_period={given}`: gem5's is a whole number of ticks, such as 500")
        self._trace = trace
        self._period = int(given or 0)
        self._edge = 0

    def can_settle(self, records: np.ndarray) -> bool:
        if self._period or len(records) >= _MOST_RECORDS:
            return True
        ticks = _cpu_ticks(records)
        return len(ticks) >= _ENOUGH_TICKS or (not len(ticks) and len(np.unique(records["tick"])) >= 8 * _ENOUGH_TICKS)

    def period(self, records: np.ndarray) -> int:
        """Ticks per cycle, settled by the first records given. The user is told if later ones disagree."""
        if self._trace.options.clock_period:
            return self._period
        if self._period:
            is_doubtful = bool((_cpu_ticks(records[-_CHECKED_RECORDS:]) % self._period != self._edge).any())
        else:
            ticks = _cpu_ticks(records[:_MOST_RECORDS])
            is_doubtful = len(ticks) < _ENOUGH_TICKS and len(records) > 0
            step = _common_step(records[:_MOST_RECORDS]) or _usual_divisor(records["tick"][: 8 * _ENOUGH_TICKS])
            stated = [period for period in _stated_periods(self._trace) if step % period == 0]
            self._period = max(stated, default=step)
            is_doubtful = (is_doubtful and not stated) or bool((np.diff(ticks) % self._period).any())
            self._edge = int(ticks[0]) % self._period if len(ticks) else 0
        if is_doubtful:
            self._trace.note(f"a cycle was taken to be {self._period} ticks; if it is not, give `clock_period`")
        return self._period


def _common_step(records: np.ndarray) -> int:
    """Cores on different clocks have no common step, so each that has logged enough is judged alone."""
    ticks = [_cpu_ticks(records[records["core"] == core]) for core in np.unique(records["core"])]
    ticks = [own for own in ticks if len(own) >= _ENOUGH_TICKS] or [_cpu_ticks(records)]
    return min(int(np.gcd.reduce(np.diff(own))) for own in ticks)


def _stated_periods(trace: Trace) -> list[int]:
    """The CPUs' clocks in `config.ini`. gem5 writes it first, so one newer than the log is from a later run."""
    path, config = trace.folder / "config.ini", configparser.ConfigParser(interpolation=None, strict=False)
    try:
        if trace.path == "-" or (not trace.is_live and path.stat().st_mtime > Path(trace.path).stat().st_mtime):
            return []
        config.read(path, "latin-1")
        domains = [config[cpu["clk_domain"]] for cpu in config.values() if "numThreads" in cpu]
        return [period for domain in domains for period in map(int, domain["clock"].split()) if period > 0]
    except (OSError, ValueError, KeyError, configparser.Error):
        return []


def _usual_divisor(ticks: np.ndarray) -> int:
    """For a log of caches alone, which now and then act between the clock's edges."""
    ticks = np.unique(ticks[ticks != 0])
    divisors = np.unique(np.gcd(ticks[1:], ticks[:-1])).tolist()
    return max((divisor for divisor in divisors if np.mean(ticks % divisor == 0) >= 0.9), default=1)


def _cpu_ticks(records: np.ndarray) -> np.ndarray:
    is_cache = (records["kind"] == LineKind.MISS) | (records["kind"] == LineKind.IGNORED)
    return np.unique(records["tick"][~is_cache & (records["tick"] != 0)])
