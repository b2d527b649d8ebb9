"""gem5's debug log: the flags of `LOG_FLAGS`, Commit and O3PipeView, in any combination."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.recfunctions import repack_fields

from simulator_adapters.gem5.clock import CycleLength
from simulator_adapters.gem5.handover import LOG_FLAGS
from simulator_adapters.gem5.misses import Misses
from simulator_adapters.gem5.pipeview import PipeView
from simulator_adapters.gem5.predictor import Corrections, add_branches
from simulator_adapters.gem5.records import FETCHES, MARK_LINES, RECORD, LineKind, RecordParser
from simulator_adapters.gem5.stamps import Completions, with_commit_rates
from simulator_adapters.gem5.units import layout_beside
from simulator_adapters.instructions import HORIZON_CYCLES, LOAD, MAY_FAULT, RETIRED, STORE, SYSTEM_CALL, Retirement
from simulator_adapters.io.event_buffer import EventBuffer
from simulator_adapters.io.trace import Trace
from simulator_adapters.scanning import count_before
from streamminer.errors import StreamMinerError
from streamminer.events import Batch
from streamminer.events.regions import REGION_BEGIN, REGION_END, WARMUP_END

_AWAIT_NEXT_LINE = (
    LineKind.COMMIT,
    LineKind.FAULT,
    LineKind.HEADING,
    LineKind.VIOLATION,
    LineKind.FETCH,
    LineKind.COMPLETE,
)
_IN_TIME_ORDER = (LineKind.EXEC, LineKind.COMMIT, LineKind.RATE, LineKind.BRANCH)
_WIDEST_CYCLE = 256  # the records of one CPU's cycle
_FEWEST_INSTRUCTIONS = 2000  # a core that ran so many must have missed
_ADVICE = f"run gem5.opt with --debug-flags={LOG_FLAGS}"


def read(trace: Trace) -> Iterator[Batch]:
    return _DebugLog(trace).batches()


class _Cpu:
    """What one CPU's lines have shown of its model and of the flags. A core may switch between several CPUs."""

    def __init__(self, buffer: EventBuffer, model: str) -> None:
        self.seen = np.zeros(len(LineKind), bool)
        self.seen[LineKind.MINOR] = "Minor" in model
        self.corrections = Corrections(buffer)
        self.completions: dict[int, Completions] = {}
        self.most_per_tick = 0

    @property
    def has_commit_cycles(self) -> bool:
        return bool(self.seen[LineKind.COMMIT] or self.seen[LineKind.RATE])

    @property
    def is_minor(self) -> bool:
        return bool(self.seen[LineKind.MINOR]) or self.most_per_tick == 2

    @property
    def is_stamped_at_fetch(self) -> bool:
        return self.most_per_tick > 2 and not self.seen[LineKind.MINOR] and not self.has_commit_cycles

    def executed(self, records: np.ndarray) -> np.ndarray:
        """The retired micro-ops. On O3, an Exec line follows its Commit line, and precedes a CommitRate line."""
        kinds = records["kind"].copy()
        rows = np.flatnonzero(kinds <= LineKind.FAULT)
        is_heading = kinds[rows] == LineKind.HEADING
        is_heading[:-1] &= (kinds[rows[1:]] == LineKind.EXEC) & (records["pc"][rows[1:]] == records["pc"][rows[:-1]])
        rows = rows[~is_heading]
        if self.seen[LineKind.RATE] and not self.seen[LineKind.COMMIT]:
            return with_commit_rates(records.take(np.union1d(rows, np.flatnonzero(kinds == LineKind.RATE))))
        is_exec = kinds[rows] <= LineKind.HEADING
        follows = np.append(False, is_exec[1:] & ~is_exec[:-1])[: len(rows)]
        leaders = rows[np.arange(len(rows)) - follows]
        keep = ~np.append(follows[1:], False)[: len(rows)] & (kinds[leaders] != LineKind.FAULT)
        retired = records.take(rows[keep])  # many times faster than indexing, for structured arrays
        retired["tick"], retired["kind"] = records["tick"][leaders[keep]], kinds[leaders[keep]]
        if not (is_alone := retired["kind"] != LineKind.COMMIT).any():
            return retired
        retired["traits"] |= MAY_FAULT * (is_alone & (retired["traits"] & (LOAD | STORE) != 0) & (retired["pc"] != 0))
        ticks = retired["tick"][is_alone & (retired["micro"] == 0) & (retired["thread"] == retired["thread"][0])]
        self.most_per_tick = max(self.most_per_tick, np.unique(ticks, return_counts=True)[1].max(initial=0))
        # Only the Minor CPU counts a system call as an instruction.
        return retired if self.is_minor else retired.compress(~(is_alone & (retired["traits"] & SYSTEM_CALL != 0)))

    def completed(self, retired: np.ndarray, fetch_misses: np.ndarray, final: bool) -> np.ndarray:
        may_wait = self.most_per_tick == 1 and not self.is_minor and not self.has_commit_cycles
        if not (may_wait or self.completions):
            return retired
        parts = [
            self.completions.setdefault(thread, Completions()).update(
                retired.compress(retired["thread"] == thread), fetch_misses, may_wait, final
            )
            for thread in sorted({*np.unique(retired["thread"]).tolist(), *self.completions})
        ]
        return _by_tick([retired[:0], *parts])


class _DebugLog:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._layout = layout = layout_beside(trace)
        self._records = RecordParser(trace, layout)
        self._buffer = buffer = EventBuffer(trace)
        self._misses = Misses(buffer, self._records.units, layout.line_bytes if layout.objects else None)
        self._pipeview = PipeView(trace, buffer)
        self._cpus: dict[int, _Cpu] = {}
        self._threads: dict[tuple[int, int], Retirement] = {}
        self._first_ticks: dict[int, int] = {}
        self._last_ticks: dict[int, int] = {}
        self._instructions: dict[int, int] = {}
        self._seen = np.zeros(len(LineKind), bool)
        self._first_pipeview_tick: int | None = None
        self._cycle_length = CycleLength(trace, layout.periods)
        self._has_warmed = self._has_dumped = False

    def batches(self) -> Iterator[Batch]:
        held, now, failure = np.empty(0, RECORD), 0, None
        try:
            for records, now in self._records:
                sound = self._in_order(records)
                held = np.concatenate([held, records[:sound]]) if len(held) else records[:sound]
                if sound < len(records):
                    raise self._trace.error(
                        f"time goes back to tick {records['tick'][sound]}, so this log holds a second run, joined on "
                        "or forked: give each run a --debug-file of its own, and a relative one if gem5 forks"
                    )
                if count := self._usable(held):
                    taken, held = held[:count], held[count:]
                    self._take(taken, now)
                yield self._buffer.release(self._settled_tick(min([now, *held["tick"][:1].tolist()])))
        except StreamMinerError as error:
            failure = error
        self._take(held, now, final=True)
        yield self._buffer.release()
        if failure:
            raise failure
        if not self._buffer.events:
            raise self._trace.error(f"no line of this gem5 log gives an event: {_ADVICE}")
        self._note_silences()

    def _in_order(self, records: np.ndarray) -> int:
        """How many records come before one whose object and thread have been at a later tick."""
        rows = np.flatnonzero(np.isin(records["kind"], _IN_TIME_ORDER))
        keys = records["unit"][rows].astype(np.int64) << 16 | records["thread"][rows].view(np.uint16)
        sound = len(records)
        for key in np.unique(keys).tolist():
            own = rows[keys == key]
            ticks = records["tick"][own]
            first = count_before(np.diff(ticks, prepend=self._last_ticks.get(key, 0)) < 0)
            sound, self._last_ticks[key] = min([sound, *own[first : first + 1].tolist()]), int(ticks[-1])
        return sound

    def _usable(self, records: np.ndarray) -> int:
        """How many records can be taken now: none before the clock is known, nor any that a later line completes."""
        if not self._cycle_length.can_settle(records):
            return 0
        count, kinds = len(records), records["kind"]
        if len(rates := np.flatnonzero(kinds[-_WIDEST_CYCLE:] == LineKind.RATE)):
            return count - len(kinds[-_WIDEST_CYCLE:]) + int(rates[-1]) + 1
        if self._seen[LineKind.RATE] and count < _WIDEST_CYCLE:
            return 0
        while count > max(0, len(records) - 2) and kinds[count - 1] in _AWAIT_NEXT_LINE:
            count -= 1
        return count

    def _take(self, records: np.ndarray, now: int, final: bool = False) -> None:
        self._buffer.ticks_per_cycle = self._cycle_length.period(records)
        kinds = records["kind"].copy()
        seen = self._seen
        seen |= np.bincount(kinds, minlength=len(LineKind)) > 0
        misses = records[kinds == LineKind.MISS]
        uses_pipeview = seen[LineKind.FETCH] and not seen[LineKind.COMMIT] and not seen[LineKind.RATE]
        retired = self._from_cpus(records, kinds, misses, now, final, uses_pipeview)
        if uses_pipeview:
            stages = records.compress((kinds >= LineKind.FETCH) & (kinds <= LineKind.RETIRE))
            retired = self._from_pipeview(stages, retired, final)
        elif any(cpu.is_stamped_at_fetch for cpu in self._cpus.values()):
            self._buffer.finds_stalls = False
            self._trace.note(f"this looks like the O3 CPU, whose Exec lines carry the cycle of fetch: {_ADVICE}")
        if np.count_nonzero((retired["pc"] == 0) & (retired["micro"] == 0)) > 1:
            self._trace.note("symbols stand in for PCs, so branches are unknown: add the debug flag -ExecSymbol")
        self._retire(retired, final)
        for core, first in zip(*np.unique(misses["core"], return_index=True), strict=True):
            self._first_ticks.setdefault(int(core), int(misses["tick"][first]))
        can_match = bool(seen[[LineKind.EXEC, LineKind.FETCH]].any() and not final)
        self._misses.update(misses, self._reached_tick(now), can_match)
        self._add_squashes(records, kinds)
        self._add_marks(records[kinds == LineKind.MARK])
        if not seen[LineKind.EXEC] and not uses_pipeview:
            add_branches(self._buffer, records[kinds == LineKind.BRANCH])

    def _from_cpus(
        self, records: np.ndarray, kinds: np.ndarray, misses: np.ndarray, now: int, final: bool, uses_pipeview: bool
    ) -> np.ndarray:
        """The micro-ops that the CPUs have retired. Adds the mispredictions of those without Commit lines."""
        is_own = (
            (kinds <= LineKind.CORRECTION) & (kinds != LineKind.MISS)
            | (kinds == LineKind.MINOR)
            | (kinds == LineKind.RATE)
        )
        is_fetch = np.array([unit.miss == "l1i_miss" for unit in self._records.units], bool)[misses["unit"]]
        fetches, parts, numbers = (
            misses[is_fetch | (misses["traits"] & FETCHES != 0)],
            [records[:0]],
            records["cpu"].copy(),
        )
        for number in sorted({*np.flatnonzero(np.bincount(numbers[is_own])).tolist(), *self._cpus}):
            own = records.compress(is_own & (numbers == number))
            if number not in self._cpus:
                model = self._layout.objects.get(list(self._records.cpus)[number], {}).get("type", "")
                self._cpus[number] = _Cpu(self._buffer, model)
            cpu = self._cpus[number]
            cpu.seen |= np.bincount(own["kind"], minlength=len(LineKind)) > 0
            core = next(unit.core for unit in self._records.units if self._records.cpus[unit.cpu] == number)
            retired = cpu.executed(own)
            parts.append(
                retired if uses_pipeview else cpu.completed(retired, fetches["tick"][fetches["core"] == core], final)
            )
            if not cpu.seen[LineKind.COMMIT]:
                cpu.corrections.update(own[np.isin(own["kind"], (LineKind.BRANCH, LineKind.CORRECTION))], now)
        return _by_tick(parts)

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
            own = retired if len(distinct) == 1 else retired[keys == key]
            self._threads.setdefault(divmod(key, 1 << 16), Retirement(self._buffer, key >> 16)).update(own)
        for core in {key >> 16 for key in distinct}:
            own = retired if len(distinct) == 1 else retired[records["core"] == core]
            self._misses.remember(core, own)
            self._instructions[core] = self._instructions.get(core, 0) + len(own)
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

    def _add_marks(self, marks: np.ndarray) -> None:
        """A reset ends the warm-up, unless the statistics since an earlier one were dumped."""
        for row, line in enumerate(MARK_LINES[number] for number in marks["micro"].tolist()):
            ticks = marks["tick"][row : row + 1]
            if line == b"dump":
                self._has_dumped = self._has_warmed
            elif line != b"resetstats":
                self._buffer.add(REGION_BEGIN if line == b"workbegin" else REGION_END, ticks)
            elif not self._has_dumped:
                self._has_warmed = True
                self._buffer.add(WARMUP_END, ticks)

    def _note_silences(self) -> None:
        busy = {core for core, count in self._instructions.items() if count >= _FEWEST_INSTRUCTIONS}
        if (silent := sorted(busy - self._misses.cores)) and (self._layout.caches or not self._layout.objects):
            self._trace.note(
                f"no cache of {_cores(silent)} logged a miss: classic caches need the debug flag Cache, and Ruby's "
                "ProtocolTrace; under CHI only `watch` can see them"
            )
        if busy and (silent := sorted(self._misses.cores - self._instructions.keys())):
            self._trace.note(f"{_cores(silent)} missed in its caches but logged no instruction: {_ADVICE}")
        if (
            any(
                cpu.seen[LineKind.RATE] and not cpu.seen[[LineKind.COMMIT, LineKind.BRANCH]].any()
                for cpu in self._cpus.values()
            )
            and busy
        ):
            self._trace.note("mispredictions need the debug flag Commit or, from gem5 23.1 on, Branch")

    def _reached_tick(self, now: int) -> int:
        """O3PipeView records that wait for their turn lag behind the rest of the log."""
        fetched = self._pipeview.settled_tick
        return now if fetched is None else fetched

    def _settled_tick(self, now: int) -> int:
        """No line still to come gives an event before this tick, unless it is later than the horizon allows."""
        ticks = [self._misses.settled_tick, *(thread.settled_tick for thread in self._threads.values())]
        for cpu in self._cpus.values():
            ticks += [cpu.corrections.settled_tick, *(own.settled_tick for own in cpu.completions.values())]
        if self._seen[LineKind.EXEC]:  # a core that has only missed so far may be about to log an earlier instruction
            ticks += [tick for core, tick in self._first_ticks.items() if core not in self._instructions]
        now = self._reached_tick(now)
        oldest = now - HORIZON_CYCLES * self._buffer.ticks_per_cycle
        return max(oldest, min([now, *(tick for tick in ticks if tick is not None)]))


def _by_tick(parts: list[np.ndarray]) -> np.ndarray:
    """Several lists of records as one, each keeping its own order."""
    if len(filled := [part for part in parts if len(part)]) <= 1:
        return filled[0] if filled else parts[0]
    ticks = np.concatenate([np.maximum.accumulate(part["tick"]) for part in filled])
    return np.concatenate(filled).take(np.argsort(ticks, kind="stable"))


def _cores(numbers: list[int]) -> str:
    return f"core{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
