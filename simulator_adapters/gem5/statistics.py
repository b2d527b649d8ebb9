"""gem5's stats.txt as a series with one interval for each dump."""

import math
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from simulator_adapters.gem5.units import Units, layout_beside
from simulator_adapters.io.trace import Trace
from simulator_adapters.scanning import Spans, TextClassifier
from streamminer.events import Batch, TypeTable

# What follows an object's name, in camelCase from 20.2 on. Where an object has several, the first here is used.
_ROWS = {
    "commit": r"commitStats\d+\.numInsts|(exec_context\.)?thread_\d+\.numInsts|committedInsts(::total)?",
    "load": r"commitStats\d+\.numLoadInsts|commit\.loads|exec_context\.thread_\d+\.numLoadInsts|num_load_insts"
    r"|commitStats\d+\.committedInstType::\w*MemRead|op_class(_\d+)?::\w*MemRead",
    "store": r"commitStats\d+\.numStoreInsts|exec_context\.thread_\d+\.numStoreInsts|num_store_insts"
    r"|commitStats\d+\.committedInstType::\w*MemWrite|op_class(_\d+)?::\w*MemWrite",
    "call": r"commitStats\d+\.committedControl::IsCall|commit\.function_?[cC]alls",
    "return": r"commitStats\d+\.committedControl::IsReturn",
    "mispredict": r"commit\.branchMispredicts|branchPred\.mispredicted_\d+::total|branchPred\.condIncorrect",
    "miss": r"demand_?[mM]isses::total|(m_)?demand_misses",
    # A Ruby protocol's transitions, with a column for each core.
    "coherence_miss": r"L[01]Cache_Controller\.I\.(?:Load)?(?:Store)?",
    "upgrade_miss": r"L[01]Cache_Controller\.[SO]\.Store",
    "absent": r"L[01]Cache_Controller\.NP\.Ifetch",
    "cycles": r"numCycles",
    "asleep": r"quiesceCycles",
    "clock": r"clock",
}
_PATTERNS = [
    (meaning, re.compile(rf"(.+?)(?<!\.commit)\.(?:{spelling})"))
    for meaning, spellings in _ROWS.items()
    for spelling in spellings.split("|")
]
_RUN_ROWS = {
    **dict.fromkeys(("simTicks", "sim_ticks"), "ticks"),
    **dict.fromkeys(("finalTick", "final_tick"), "final"),
    **dict.fromkeys(("simInsts", "sim_insts"), "instructions"),
}
_DASHES, _RUN, _OTHER = -1, -2, -3
_IDLE_SHARE = 0.2  # less may be a stall that goes on at the dump, which O3 counts only once it ends
_TRANSITIONS = ("coherence_miss", "upgrade_miss", "absent")
_Dump = dict[tuple[int, str, int], float]
"""The value of each (spelling, name, column)."""


def _classify(name: str) -> int:
    if name.startswith("---"):
        return _DASHES
    if name in _RUN_ROWS:
        return _RUN
    return next((index for index, (_, pattern) in enumerate(_PATTERNS) if pattern.fullmatch(name)), _OTHER)


def read(trace: Trace) -> Iterator[Batch]:
    classify, series = TextClassifier(_classify), _Series(trace)
    dump: _Dump | None = None
    for block in trace.lines(complete=rb"-+ End Simulation Statistics.*"):
        lines = Spans.lines(block.data)
        kinds = classify(lines.before(b" "))
        for row in np.flatnonzero(kinds != _OTHER).tolist():
            name, value, *_ = [*lines.text(row).split(maxsplit=2), "nan"]
            if kinds[row] == _DASHES:
                if value == "End" and dump is not None:
                    series.add(dump, block.first_line + row)
                dump = {} if value == "Begin" else None
            elif dump is not None:
                columns = re.findall(r"\| +(\S+)", lines.text(row).partition("#")[0]) if value == "|" else [value]
                try:
                    for column, value in enumerate(columns):
                        number = int(value) if value.isdecimal() and len(value) < 19 else float(value)
                        dump[int(kinds[row]), name, column] = number if 0 <= number < 2**62 else 0
                except ValueError:
                    yield series.take()
                    raise trace.error(
                        f"{value[:40]!r} is not a number: mend the line", block.first_line + row
                    ) from None
        yield series.take()
    if dump is not None:
        trace.note_cut("its last dump")
    elif not series.cycle:
        raise trace.error("no statistics cover any time: call m5.stats.periodicStatDump(TICKS) in the gem5 script")


class _Series:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._units, self._table = Units(layout_beside(trace)), TypeTable()
        self._period = trace.options.clock_period
        self._reset_tick, self._ticks_since_reset, self._ticks = -1.0, 0.0, 0.0
        self._counted: Counter[tuple[str, int]] = Counter()
        self._events: list[tuple[int, str, int, int]] = []
        self.cycle = 0

    def add(self, dump: _Dump, line: int) -> None:
        """Rows count from the last reset, which gem5 may or may not have made since the previous dump."""
        run = {_RUN_ROWS[name]: value for (kind, name, _), value in dump.items() if kind == _RUN}
        if not run.keys() >= {"ticks", "final"}:
            raise self._trace.error("this dump lacks simTicks or finalTick: give gem5's stats.txt unfiltered", line)
        if run["final"] - run["ticks"] != self._reset_tick or run["ticks"] < self._ticks_since_reset:
            self._reset_tick, self._ticks_since_reset, self._counted = run["final"] - run["ticks"], 0, Counter()
        rows = _by_object(dump)
        self._period = self._period or _period(rows, run["ticks"], self._units.layout.periods)
        ticks = self._ticks + run["ticks"] - self._ticks_since_reset
        if not self._period or (cycle := int(min(ticks // self._period, 2**62))) <= self.cycle:
            return
        totals: Counter[tuple[str, int]] = Counter({("commit", 0): 0})
        names = list(dict.fromkeys(name for meaning, name, _ in rows if meaning != "clock"))
        units = dict(zip(names, self._units.describe(names), strict=True))
        for (meaning, name, column), value in rows.items():
            if meaning in _TRANSITIONS:
                totals[meaning, column] += int(value)
            elif meaning not in ("clock", "asleep"):
                totals[units[name].miss if meaning == "miss" else meaning, units[name].core] += int(value)
        # Only where a line that was never there has a state of its own is an invalid one the work of another core.
        unused = {"absent", "cycles"} | ({"coherence_miss"} if all(kind != "absent" for kind, _ in totals) else set())
        for kind, core in list(totals):
            if kind == "cycles":  # gem5 does not count those in which a CPU sleeps
                idle = cycle - self.cycle - (totals[kind, core] - self._counted[kind, core])
                if idle > _IDLE_SHARE * (cycle - self.cycle):
                    self._events.append((cycle, "idle", core, idle))
        is_one_core = not any(core for kind, core in totals if kind == "commit")
        if is_one_core and run["ticks"] == run["final"] and "instructions" in run:
            totals["commit", 0] = int(run["instructions"])  # the simple CPUs' own row also counts what faulted
        for (kind, core), total in totals.items():
            if kind not in unused and ((count := max(total - self._counted[kind, core], 0)) or kind == "commit"):
                self._events.append((cycle, kind, core, min(count, 2**62)))
        self.cycle, self._ticks, self._ticks_since_reset, self._counted = cycle, ticks, run["ticks"], totals

    def take(self) -> Batch:
        events, self._events = self._events, []
        if not events:
            return Batch.empty(self._table.names)
        cycles, kinds, cores, counts = map(np.array, zip(*events, strict=True))
        types = self._table.ids(kinds.tolist())
        retired = counts * (kinds == "commit")
        return Batch(cycles, types, self._table.names, None, counts, cores if cores.any() else None, retired)


def _by_object(dump: _Dump) -> dict[tuple[str, str, int], float]:
    """The value of each (meaning, object, column), added up over threads, in the first spelling that is not 0."""
    spellings: dict[tuple[str, str, int], int] = {}
    values: dict[tuple[str, str, int], float] = {}
    for (kind, name, column), value in sorted(dump.items()):
        if kind >= 0 and (match := _PATTERNS[kind][1].fullmatch(name)):
            key = _PATTERNS[kind][0], match[1], column
            is_used = spellings.setdefault(key, kind) == kind if value else False
            values[key] = values.get(key, 0) + value * is_used
    return values


def _period(rows: dict[tuple[str, str, int], float], ticks: float, stated: list[int]) -> float | None:
    """The CPUs' clock; or else, of those listed, the nearest to the ticks that the busiest CPU spent on a cycle."""
    cycles = max(
        (value + rows.get(("asleep", *key[1:]), 0) for key, value in rows.items() if key[0] == "cycles"), default=0
    )
    listed = {name: value for (meaning, name, _), value in rows.items() if meaning == "clock" and value}
    clocks = (
        [*map(float, stated)]
        or [value for name, value in listed.items() if "cpu" in name.lower()]
        or list(listed.values())
    )
    if not cycles or not ticks or stated:
        return min(clocks, default=None)
    return min(clocks, key=lambda clock: abs(math.log(clock * cycles / ticks)), default=round(ticks / cycles))
