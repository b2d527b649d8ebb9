"""Cache misses, each with the instruction behind it where the log shows which that was.

Caches log physical addresses and instructions virtual ones, so only the offset in the page can be compared.
A read belongs to the first load with that offset that was in flight at the time; a write, to the latest such store;
a fetch, to the next instruction fetched, if it lies in the line. A miss on a wrong path finds none, and has no PC.
"""

import numpy as np

from simulator_adapters.gem5.records import FETCHES, RECORD, UPGRADES, WAITED, WHOLE_LINE
from simulator_adapters.gem5.units import Unit
from simulator_adapters.instructions import HORIZON_CYCLES, LOAD, RETIRED, STORE
from simulator_adapters.io.event_buffer import EventBuffer
from simulator_adapters.scanning import count_before
from streamminer.jit import kernel

_ACCESS_CYCLES = 1000  # the longest taken to lie between an access and a retirement that nothing else bounds
_SEARCHED = 2048  # instructions looked at for one miss
_PAGE_MASK, _USUAL_LINE_BYTES = 0xFFF, 64
_TAIL = np.uint64(3)
_FETCH, _DATA, _OUTER = range(3)
_LEVELS = {"l1i_miss": _FETCH, "l1d_miss": _DATA}
# The latest first-level miss to a line, and a bit for each core: it has missed; another has since missed to write.
_LINE = np.dtype([(name, "u8") for name in ("number", "pc", "core", "had", "taken")])


class Misses:
    """`cores` are those whose first-level caches have missed. Without `line_bytes`, an outer request shows them."""

    def __init__(self, buffer: EventBuffer, units: list[Unit], line_bytes: int | None) -> None:
        self._buffer, self._units, self._line_bytes = buffer, units, line_bytes
        self.cores: set[int] = set()
        self._waiting = np.empty(0, RECORD)
        self._retired: dict[int, np.ndarray] = {}
        self._lines = np.zeros(4096, _LINE)

    @property
    def settled_tick(self) -> int | None:
        return int(self._waiting["tick"].min()) if len(self._waiting) else None

    def remember(self, core: int, retired: np.ndarray) -> None:
        self._retired[core] = np.concatenate([self._retired.get(core, retired[:0]), retired])

    def update(self, records: np.ndarray, now: int, can_match: bool) -> None:
        """Add the misses that need wait no longer. `can_match` says that instructions may follow."""
        misses = np.concatenate([self._waiting, records])
        period = self._buffer.ticks_per_cycle
        levels = np.array([_LEVELS.get(unit.miss, _OUTER) for unit in self._units], np.int64)[misses["unit"]]
        levels[(levels == _DATA) & (misses["traits"] & FETCHES != 0)] = _FETCH
        sizes = misses["micro"][(levels == _OUTER) & (misses["micro"] >= 16) & (misses["micro"] <= _PAGE_MASK)]
        self._line_bytes = self._line_bytes or (int(sizes[0]) if len(sizes) else None)
        shift = np.uint64((self._line_bytes or _USUAL_LINE_BYTES).bit_length() - 1)
        pcs, settled = np.zeros(len(misses), np.uint64), np.ones(len(misses), bool)
        for core in np.unique(misses["core"][levels != _OUTER]).tolist():
            self.cores.add(core)
            rows = np.flatnonzero((misses["core"] == core) & (levels != _OUTER))
            retired = self._retired.get(core, np.empty(0, RETIRED))
            starts = np.searchsorted(np.maximum.accumulate(retired["tick"]), misses["tick"][rows])
            pcs[rows], settled[rows] = _blame(misses[rows], levels[rows], retired, starts, period, shift)
        settled |= (misses["tick"] < now - HORIZON_CYCLES * period) | (not can_match)
        count = count_before(~settled)
        misses, self._waiting = misses[:count], misses[count:]
        misses["pc"] = pcs[:count]
        levels, was_taken = levels[:count], _follow_lines(misses, levels, self._lines, shift)
        types = [
            ("l1i_miss", levels == _FETCH),
            *(
                (self._units[unit].miss, (misses["unit"] == unit) & (levels != _FETCH))
                for unit in np.unique(misses["unit"])
            ),
            ("coherence_miss", was_taken),
            ("upgrade_miss", (levels == _DATA) & (misses["traits"] & UPGRADES != 0)),
        ]
        for name, is_one in types:
            own = misses[is_one]
            self._buffer.add(name, own["tick"], pcs=own["pc"], values=own["address"], cores=own["core"])
        oldest = min(now, now if self.settled_tick is None else self.settled_tick) - _ACCESS_CYCLES * period
        self._retired = {core: rows.compress(rows["tick"] >= oldest) for core, rows in self._retired.items()}


@kernel
def _has_offset(address: np.uint64, offset: np.uint64, shift: np.uint64) -> bool:
    """An address of 0 is unknown."""
    return address != 0 and (address & np.uint64(_PAGE_MASK)) >> shift == offset >> shift


@kernel
def _blame(
    misses: np.ndarray, levels: np.ndarray, retired: np.ndarray, starts: np.ndarray, period: int, line: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    """Each miss's PC or 0, and whether later instructions can no longer change that."""
    pcs, settled = np.zeros(len(misses), np.uint64), np.zeros(len(misses), np.bool_)
    for row in range(len(misses)):
        tick, offset = misses[row]["tick"], misses[row]["address"] & np.uint64(_PAGE_MASK)
        at, shift = starts[row], line if misses[row]["traits"] & WHOLE_LINE else np.uint64(0)
        if levels[row] == _DATA and misses[row]["traits"] & STORE:
            if at < len(retired) and retired[at]["traits"] & WAITED and retired[at]["stamp"] <= tick:
                at += retired[at]["tick"] == tick and at + 1 < len(retired) and retired[at + 1]["stamp"] == tick
                pcs[row], settled[row] = retired[at]["pc"], True
                continue
            while at < len(retired) and retired[at]["tick"] <= tick:
                at += 1
            settled[row] = at < len(retired)
            for earlier in range(at - 1, max(at - _SEARCHED, 0) - 1, -1):
                store = retired[earlier]
                if store["tick"] < tick - _ACCESS_CYCLES * period:
                    break
                if store["traits"] & STORE and _has_offset(store["address"], offset, shift):
                    pcs[row] = store["pc"]
                    break
            continue
        while at < len(retired) and not settled[row]:
            later = retired[at]
            at += 1
            began = later["stamp"]
            if later["tick"] > tick + HORIZON_CYCLES * period or at - starts[row] > _SEARCHED:
                settled[row] = True
            elif levels[row] == _FETCH:
                settled[row] = began > tick
                pc = later["pc"]  # its last bytes may lie in the next line
                if settled[row] and pc and (_has_offset(pc, offset, line) or _has_offset(pc + _TAIL, offset, line)):
                    pcs[row] = pc
            elif (began - _ACCESS_CYCLES * period if began == later["tick"] else began) > tick:
                settled[row] = True
            elif later["traits"] & LOAD and _has_offset(later["address"], offset, shift):
                pcs[row], settled[row] = later["pc"], True
    return pcs, settled


@kernel
def _follow_lines(misses: np.ndarray, levels: np.ndarray, lines: np.ndarray, shift: np.uint64) -> np.ndarray:
    """Give each outer miss the PC and core of the first-level miss that asked for its line.

    Gives the first-level misses on a line that their core had, until another took it to write.
    """
    was_taken = np.zeros(len(misses), np.bool_)
    for row in range(len(misses)):
        miss, number = misses[row], misses[row]["address"] >> shift
        line, own = lines[number % np.uint64(len(lines))], np.uint64(1) << np.uint64(miss["core"] % 64)
        if levels[row] != _OUTER:
            if line["number"] != number:
                line["number"], line["had"], line["taken"] = number, 0, 0
            was_taken[row] = line["had"] & line["taken"] & own != 0
            line["pc"], line["core"], line["had"] = miss["pc"], miss["core"], line["had"] | own
            line["taken"] = (~np.uint64(0) if miss["traits"] & STORE else line["taken"]) & ~own
        elif line["number"] == number:
            miss["pc"], miss["core"] = line["pc"], line["core"]
    return was_taken
