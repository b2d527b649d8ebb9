"""gem5's stats.txt as a series with one interval for each dump."""

import math
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from simulator_adapters.gem5.units import Units
from simulator_adapters.io.trace import Trace
from simulator_adapters.scanning import Spans, TextClassifier
from streamminer.events import Batch, TypeTable

# What follows an object's name, in camelCase from 20.2 on. Where an object has several, the first here is used.
_ROWS = {
    "commit": r"commitStats\d+\.numInsts|(exec_context\.)?thread_\d+\.numInsts|committedInsts(::total)?",
    "load": r"commitStats\d+\.numLoadInsts|commit\.loads|exec_context\.thread_\d+\.numLoadInsts|num_load_insts",
    "store": r"commitStats\d+\.numStoreInsts|exec_context\.thread_\d+\.numStoreInsts|num_store_insts",
    "call": r"commitStats\d+\.committedControl::IsCall|commit\.function_?[cC]alls",
    "return": r"commitStats\d+\.committedControl::IsReturn",
    "mispredict": r"commit\.branchMispredicts|branchPred\.mispredicted_\d+::total|branchPred\.condIncorrect",
    "miss": r"demand_?[mM]isses::total",
    "cycles": r"numCycles",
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


def _classify(name: str) -> int:
    if name.startswith("---"):
        return _DASHES
    if name in _RUN_ROWS:
        return _RUN
    return next((index for index, (_, pattern) in enumerate(_PATTERNS) if pattern.fullmatch(name)), _OTHER)


def read(trace: Trace) -> Iterator[Batch]:
    classify, series = TextClassifier(_classify), _Series(trace)
    dump: dict[tuple[int, str], float] | None = None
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
                try:
                    number = int(value) if value.isdecimal() and len(value) < 19 else float(value)
                    dump[int(kinds[row]), name] = number if 0 <= number < 2**62 else 0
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
        self._units, self._table = Units(), TypeTable()
        self._period = trace.options.clock_period
        self._reset_tick, self._ticks_since_reset, self._ticks = -1.0, 0.0, 0.0
        self._counted: Counter[tuple[str, int]] = Counter()
        self._events: list[tuple[int, str, int, int]] = []
        self.cycle = 0

    def add(self, dump: dict[tuple[int, str], float], line: int) -> None:
        """Rows count from the last reset, which gem5 may or may not have made since the previous dump."""
        run = {_RUN_ROWS[name]: value for (kind, name), value in dump.items() if kind == _RUN}
        if not run.keys() >= {"ticks", "final"}:
            raise self._trace.error("this dump lacks simTicks or finalTick: give gem5's stats.txt unfiltered", line)
        if run["final"] - run["ticks"] != self._reset_tick or run["ticks"] < self._ticks_since_reset:
            self._reset_tick, self._ticks_since_reset, self._counted = run["final"] - run["ticks"], 0, Counter()
        rows = _by_object(dump)
        self._period = self._period or _period(rows, run["ticks"])
        ticks = self._ticks + run["ticks"] - self._ticks_since_reset
        if not self._period or (cycle := int(min(ticks // self._period, 2**62))) <= self.cycle:
            return
        totals: Counter[tuple[str, int]] = Counter({("commit", 0): 0})
        for (meaning, name), value in rows.items():
            if meaning not in ("cycles", "clock"):
                unit = self._units.describe(name)
                totals[unit.miss if meaning == "miss" else meaning, unit.core] += int(value)
        is_one_core = not any(core for kind, core in totals if kind == "commit")
        if is_one_core and run["ticks"] == run["final"] and "instructions" in run:
            totals["commit", 0] = int(run["instructions"])  # the simple CPUs' own row also counts what faulted
        for (kind, core), total in totals.items():
            if (count := max(total - self._counted[kind, core], 0)) or kind == "commit":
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


def _by_object(dump: dict[tuple[int, str], float]) -> dict[tuple[str, str], float]:
    """The value of each (meaning, object), from its preferred spelling, added up over threads."""
    spellings: dict[tuple[str, str], int] = {}
    values: dict[tuple[str, str], float] = {}
    for (kind, name), value in sorted(dump.items()):
        if kind >= 0 and (match := _PATTERNS[kind][1].fullmatch(name)):
            key = _PATTERNS[kind][0], match[1]
            if spellings.setdefault(key, kind) == kind:
                values[key] = values.get(key, 0) + value
    return values


def _period(rows: dict[tuple[str, str], float], ticks: float) -> float | None:
    """Of the clocks listed, the nearest to the ticks that the busiest CPU spent on a cycle."""
    cycles = max((value for (meaning, _), value in rows.items() if meaning == "cycles"), default=0)
    clocks = [value for (meaning, _), value in rows.items() if meaning == "clock" and value]
    if not cycles or not ticks:
        return min(clocks, default=None)
    return min(clocks, key=lambda clock: abs(math.log(clock * cycles / ticks)), default=round(ticks / cycles))
