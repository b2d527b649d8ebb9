"""Gives each instruction its cycles of fetch, dispatch, issue, completion and commit.

Instructions are scheduled one by one in program order, each against what the older ones left behind, as in Fields's
dependence graph. Which of them miss or are mispredicted is given: by a model when simulating, and as observed when
re-timing. The wrong path after a squash takes time and room, but is not executed.
"""

from typing import Any

import numpy as np
from numba import int64

from streamminer.cycles.retiming.machines import RANGES, Machine
from streamminer.cycles.retiming.outcomes import (
    FORESEEN,
    IN_MEMORY,
    INSTANT,
    LEVEL,
    MERGED,
    MISPREDICTED,
    NO_LINE,
    PREFETCHED,
    REPLAYED,
    Outcomes,
)
from streamminer.events import operands
from streamminer.events.operands import Executed
from streamminer.jit import allocation_free_kernel, inlined_kernel, record_type

EVENT = record_type([("time", "i8"), ("type", "i8"), ("pc", "i8"), ("value", "i8"), ("number", "i8")])
EVENT_TYPES = ("mispredict", "squash", "load_misspeculation", "l1i_miss", "l1d_miss", "l2_miss")
"""What happens to an instruction before it commits. `number` counts instructions from 1."""
MOST_EVENTS_EACH = 4
"""What one instruction or one access can add to the list of events."""
NO_EVENTS = np.empty(0, EVENT)
# As numpy scalars: for each plain constant numba would compile `_put` again.
_MISPREDICT, _SQUASH, _MISSPECULATION, _L1I_MISS, _L1D_MISS, _L2_MISS = np.arange(len(EVENT_TYPES))
_NO_VALUE = np.int64(0)

_CLOCKS = (
    *("fetch", "fetched", "fetch_line", "dispatch", "dispatched", "issue", "commit", "committed", "stores_known"),
    *("written", "oldest", "oldest_load", "oldest_store", "queued", "queue_cycle", "events", "instructions"),
    "line_shift",
)
_STATE = record_type([(name.replace(".", "_"), "i8") for name in (*RANGES, *_CLOCKS)])
_SLOT = record_type([("cycle", "i8"), ("ports", "i4"), ("issued", "u1"), ("multiplies", "u1")])
_POOL_CYCLES = 1 << 14
_POOL = record_type(
    [*((name, "i8") for name in ("units", "horizon", "full_from", "full_until")), ("busy", f"({_POOL_CYCLES},)u2")]
)
"""Dividers or miss registers: how many are `busy` in each cycle up to the `horizon`, and a stretch when all are."""
_STORE = record_type([(name, "i8") for name in ("start", "end", "pc", "address_known", "data_known", "written")])
_LINE = record_type([("number", "i8"), ("arrival", "i8")])
_SLOTS, _QUEUE_CYCLES, _STORES, _LINES, _WAITERS, _DISPATCHES = 1 << 12, 1 << 14, 1 << 10, 1 << 12, 1 << 10, 1 << 11
_BLOCK_SHIFT = 4
_WAITS_AFTER_CONFLICT = 2
"""After a conflict with a store, a load waits for all earlier stores until it has run this often without one."""


class Scheduler:
    """One core. How the instructions are split into pieces changes no cycle.

    Attributes:
        state: the machine's settings and the core's clocks, such as the latest `fetch` and `commit`.
    """

    def __init__(self, machine: Machine) -> None:
        self._state = np.array([(*(machine[name] for name in RANGES), *(0 for _ in _CLOCKS))], _STATE)
        self.state = self._state[0]
        self.state["line_shift"], self.state["fetch_line"] = machine["memory.line_bytes"].bit_length() - 1, NO_LINE
        latencies = np.ones(operands.TAKEN + 1, np.int64)
        for name in ("multiply", "divide", "float", "float_multiply", "float_divide", "float_root"):
            latencies[getattr(operands, name.upper())] = machine[f"core.{name}_cycles"]
        latencies[operands.FLOAT_MULTIPLY_ADD] = latencies[operands.FLOAT_MULTIPLY] + 1
        freed = ("core.reorder_buffer", "core.load_queue", "core.store_queue")
        sizes = (256, *(machine[name] for name in freed), _QUEUE_CYCLES, _DISPATCHES, _WAITERS, _WAITERS + 1)
        tables = (latencies, *(np.zeros(size, np.int64) for size in sizes))
        pools = np.zeros(3, _POOL)
        pools["units"] = machine["core.dividers"], machine["core.dividers"], machine["l1d.misses_in_flight"]
        self._parts: Any = (
            np.zeros(_SLOTS, _SLOT),
            np.zeros(2 * _STORES, _STORE),
            np.zeros(_LINES, _LINE),
            pools,
            tables,
        )

    def update(self, executed: Executed, outcomes: Outcomes, events: np.ndarray = NO_EVENTS) -> np.ndarray:
        """The cycle of each commit. If there is a list of `events`, it is added to from row `state["events"]` on."""
        commits = np.empty(len(executed.instructions), np.int64)
        _schedule(*executed, *outcomes, commits, events, self._state, *self._parts)
        return commits


@inlined_kernel
def _put(events: np.ndarray, state: np.ndarray, time: int, kind: np.int64, pc: int, value: np.int64) -> None:
    if len(events):
        event = events[state[0].events]
        event.time, event.type, event.pc, event.value, event.number = time, kind, pc, value, state[0].instructions
        state[0].events += 1


@inlined_kernel
def _slot(slots: np.ndarray, cycle: int) -> np.record:
    slot = slots[np.uint64(cycle & _SLOTS - 1)]
    if slot.cycle != cycle:
        slot.cycle, slot.ports, slot.issued, slot.multiplies = cycle, 0, 0, 0
    return slot


@inlined_kernel
def _book(pool: Any, start: int, cycles: int) -> int:
    """Take one of a pool's units for `cycles`, from the first cycle in which one is free, and give that cycle.

    It may be before the turn of an older instruction that is not ready. Where the two then overlap, the time that is
    missing is taken from those that follow, so no work is lost.
    """
    if not pool.full_from <= start <= pool.full_until:
        pool.full_from = pool.full_until = start
    cycle, busy = pool.full_until, pool.busy
    while cycle < pool.horizon and busy[np.uint64(cycle & _POOL_CYCLES - 1)] >= pool.units:
        cycle += 1
    start = pool.full_until = cycle
    while cycles and cycle < pool.horizon:
        is_free = busy[np.uint64(cycle & _POOL_CYCLES - 1)] < pool.units
        busy[np.uint64(cycle & _POOL_CYCLES - 1)] += is_free
        cycle, cycles = cycle + 1, cycles - is_free
    for new in range(max(pool.horizon, cycle + cycles - _POOL_CYCLES), cycle + cycles):
        busy[np.uint64(new & _POOL_CYCLES - 1)] = new >= cycle
    pool.horizon = max(pool.horizon, cycle + cycles)
    return start


@inlined_kernel
def _beyond_l1(core: Any, outcome: int) -> int:
    level = outcome & LEVEL
    return core.l2_cycles + core.l2_fill_cycles * (level >= IN_MEMORY) + core.memory_cycles * (level == IN_MEMORY)


@inlined_kernel
def _arrival(
    state: np.ndarray,
    events: np.ndarray,
    lines: np.ndarray,
    registers: Any,
    outcome: int,
    start: int,
    pc: int,
    address: np.int64,
) -> int:
    """When the line of an access that starts now is there, or 0 if it long has been."""
    core = state[0]
    number = address >> core.line_shift
    line = lines[np.uint64((number ^ number >> 12) & _LINES - 1)]
    if outcome & PREFETCHED:
        line.number, line.arrival = number, 1
    coming = line.arrival if line.number == number else 0
    if not outcome & LEVEL or (outcome & MERGED and coming):
        return coming
    below = _beyond_l1(core, outcome)
    start = _book(registers, start, core.l1d_cycles + below) + core.l1d_cycles
    _put(events, state, start - 1, _L1D_MISS, pc, address)
    if outcome & LEVEL == IN_MEMORY:
        _put(events, state, start + core.l2_cycles, _L2_MISS, pc, address)
    line.number, line.arrival = number, start + below if outcome & LEVEL == IN_MEMORY else max(start + below, coming)
    return line.arrival


@allocation_free_kernel
def _schedule(
    instructions: np.ndarray,
    accesses: np.ndarray,
    outcomes: np.ndarray,
    levels: np.ndarray,
    commits: np.ndarray,
    events: np.ndarray,
    state: np.ndarray,
    slots: np.ndarray,
    stores: np.ndarray,
    lines: np.ndarray,
    pools: np.ndarray,
    tables: tuple[np.ndarray, ...],
) -> None:
    """`ready` is the cycle of each register; `entries`, `loads` and `writes` that in which each place of
    the reorder buffer, load queue and store queue is free; `leaving` counts the instructions that
    leave the issue queue in each cycle. `stores` has the latest to each word, and then to each block."""
    core = state[0]
    latencies, ready, entries, loads, writes, leaving, dispatches, waits, set_stores = tables
    dividers, registers = pools[0], pools[2]
    width, front_end, accessed = core.core_width, core.core_front_end_cycles, 0
    has_queue = core.core_issue_queue < len(entries)
    fetch, fetched, dispatch, dispatched = core.fetch, core.fetched, core.dispatch, core.dispatched
    commit, committed, oldest = core.commit, core.committed, np.uint64(core.oldest)
    for index in range(len(instructions)):
        instruction, outcome = instructions[index], outcomes[index]
        pc, kind = instruction.pc, instruction.kind
        first_access, accessed = accessed, accessed + int64(instruction.accesses)
        core.instructions += 1

        # The cycle from which every queue has room for it.
        room = entries[oldest]
        for position in range(first_access, accessed):
            room = max(room, writes[core.oldest_store] if accesses[position].is_store else loads[core.oldest_load])
        if has_queue:
            while core.queued >= core.core_issue_queue:
                core.queue_cycle += 1
                core.queued -= leaving[core.queue_cycle & _QUEUE_CYCLES - 1]
                leaving[core.queue_cycle & _QUEUE_CYCLES - 1] = 0
            room = max(room, core.queue_cycle)

        # Fetch, as far ahead of dispatch as its queue allows.
        ahead = dispatches[core.instructions - core.core_fetch_queue & _DISPATCHES - 1]
        earliest = max(fetch + (fetched >= width), (ahead if core.core_fetch_queue else room) - front_end)
        if pc >> core.line_shift != core.fetch_line:
            core.fetch_line = pc >> core.line_shift
            if core.l1i_cycles:
                earliest = max(earliest, fetch + (fetched > 0) + core.l1i_cycles)
        if outcome & LEVEL:
            _put(events, state, earliest, _L1I_MISS, pc, pc)
            if outcome & LEVEL == IN_MEMORY:
                _put(events, state, earliest + core.l2_cycles, _L2_MISS, pc, pc)
            earliest += _beyond_l1(core, outcome)
        fetch, fetched = earliest, 1 if earliest > fetch else fetched + 1
        earliest = max(fetch + front_end, room, dispatch + (dispatched >= width))
        if kind == operands.SERIALIZING:
            earliest = max(earliest, commit)
        dispatch, dispatched = earliest, 1 if earliest > dispatch else dispatched + 1

        # Issue, once the operands that it needs first are ready and a slot is free.
        reads = instruction.reads
        known = max(ready[reads & 255], ready[reads >> 8 & 255], ready[reads >> 16 & 255], ready[reads >> 24])
        issue = known = max(known, dispatch + 1)
        is_whole = core.core_in_order or (
            core.core_late_stores and instruction.accesses and accesses[first_access].is_store
        )
        if instruction.accesses and not is_whole:
            issue = dispatch + 1
            for shift in range(0, 32, 8):
                issue = max(issue, ready[instruction.address_reads >> shift & 255])
        issue, is_forwarded = max(issue, core.issue * core.core_in_order), False
        for position in range(first_access, accessed):
            access = accesses[position]
            if core.core_store_sets:  # `waits` holds each PC's set: it follows the latest store of that set
                own_set = waits[pc >> 2 & _WAITERS - 1] * (not outcome & FORESEEN)
                issue = max(issue, set_stores[own_set] * (own_set > 0))
            if access.is_store:
                continue
            store, waiter = stores[access.address >> 2 & _STORES - 1], (pc >> 2 ^ (pc & 3) << 7) & _WAITERS - 1
            overlaps = store.start < access.address + access.bytes and access.address < store.end
            replays = conflicts = overlaps and store.address_known > issue
            culprit = store
            if not core.core_load_speculation:
                issue, replays = max(issue, core.stores_known), False
            elif outcome & FORESEEN:
                issue, replays = max(issue, store.address_known * overlaps), False
            elif core.core_store_sets:  # they compare whole blocks
                culprit = stores[_STORES + (access.address >> _BLOCK_SHIFT & _STORES - 1)]
                is_near = culprit.start >> _BLOCK_SHIFT == access.address >> _BLOCK_SHIFT
                replays = is_near and (culprit.address_known > issue or outcome & REPLAYED > 0)
            elif waits[waiter]:
                issue, replays = max(issue, core.stores_known), False
            if replays:  # the store finds that this load has already read, and it is fetched again
                found = max(culprit.address_known, issue)
                _put(events, state, found, _MISSPECULATION, pc, access.address)
                _put(events, state, found + 1, _SQUASH, pc, _NO_VALUE)
                fetch, fetched, dispatch, dispatched = found + 1, 1, found + 1 + front_end, 1
                issue = dispatch + 1
            if not core.core_store_sets:
                waits[waiter] = _WAITS_AFTER_CONFLICT if conflicts else max(waits[waiter] - 1, 0)
            elif replays:
                loading, storing = pc >> 2 & _WAITERS - 1, culprit.pc >> 2 & _WAITERS - 1
                own_set, other_set = waits[loading] or waits[storing] or loading + 1, waits[storing] or _WAITERS
                waits[loading] = waits[storing] = min(own_set, other_set)
            known = max(known, (store.data_known + core.l1d_cycles - 1) * overlaps)
            is_forwarded = overlaps and store.written > issue
        cycles, multiplies = 1 if outcome & INSTANT else latencies[kind], kind == operands.MULTIPLY
        if kind == operands.DIVIDE or operands.FLOAT_DIVIDE <= kind <= operands.FLOAT_ROOT:
            issue = _book(pools[int64(kind != operands.DIVIDE)], issue, cycles)
        slot = _slot(slots, issue)
        while (
            slot.issued >= width
            or (instruction.accesses and slot.ports >= core.core_memory_ports)
            or (
                multiplies
                and slot.multiplies + (issue < dividers.horizon) * dividers.busy[issue & _POOL_CYCLES - 1]
                >= core.core_multipliers
            )
        ):
            issue += 1
            slot = _slot(slots, issue)
        slot.issued += 1
        slot.ports += instruction.accesses
        slot.multiplies += multiplies
        core.issue = issue

        # Execute. Only a load waits for its line, unless a store that is still in its queue has the bytes.
        done = max(issue, known) + 1
        for position in range(first_access, accessed):
            access = accesses[position]
            if not (access.is_store and core.core_late_stores):
                arrival = _arrival(state, events, lines, registers, levels[position], issue, pc, access.address)
                if not access.is_store:
                    done = max(done, issue + core.l1d_cycles, arrival * (not is_forwarded))
                elif levels[position] & LEVEL:
                    done = max(done, arrival - _beyond_l1(core, levels[position]))
            if access.is_store:
                store = stores[access.address >> 2 & _STORES - 1]
                store.start, store.end = access.address, access.address + access.bytes
                store.address_known, store.data_known, store.pc = issue, max(issue, known), pc
                if core.core_store_sets:
                    set_stores[waits[pc >> 2 & _WAITERS - 1]] = issue + 1
                    stores[_STORES + (access.address >> _BLOCK_SHIFT & _STORES - 1)] = store
                core.stores_known = max(core.stores_known, issue)
        done += cycles - 1
        written = instruction.writes
        ready[written & 255] = ready[written >> 8 & 255] = ready[written >> 16 & 255] = ready[written >> 24] = done
        ready[0] = 0
        if has_queue:
            left = max(done if instruction.accesses else issue, core.queue_cycle) + core.core_commit_cycles + 1
            leaving[left & _QUEUE_CYCLES - 1] += 1
            core.queued += 1

        # Commit, in order.
        earliest = max(done + 1, commit + (committed >= width))
        commit, committed = earliest, 1 if earliest > commit else committed + 1
        commits[index], dispatches[core.instructions & _DISPATCHES - 1] = commit, dispatch
        freed, held = commit + core.core_commit_cycles, 1 + int64(instruction.more_micro_ops)
        dispatched, committed = dispatched + held - 1, committed + held - 1
        for position in range(first_access, accessed):
            if not accesses[position].is_store:
                loads[core.oldest_load] = freed
                core.oldest_load = core.oldest_load + 1 if core.oldest_load + 1 < len(loads) else 0
                continue
            core.written = max(core.written, freed)
            if core.core_late_stores:
                address = accesses[position].address
                start = max(commit, (core.written - core.core_commit_cycles) * core.core_ordered_stores)
                arrival = _arrival(state, events, lines, registers, levels[position], start, pc, address)
                core.written = max(core.written, max(arrival, start + core.l1d_cycles) + core.core_commit_cycles)
                stores[address >> 2 & _STORES - 1].written = core.written
            writes[core.oldest_store] = core.written
            core.oldest_store = core.oldest_store + 1 if core.oldest_store + 1 < len(writes) else 0
        if outcome & MISPREDICTED:
            _put(events, state, done, _MISPREDICT, pc, _NO_VALUE)
            _put(events, state, done + 1, _SQUASH, pc, _NO_VALUE)
            if core.core_squash_width:  # the wrong path holds entries until the branch commits, and is squashed slowly
                most, dead = min((done - dispatch + 2) * width // 3, len(entries) - held, core.core_issue_queue), 0
                while dead < most and entries[(int64(oldest) + held + dead) % len(entries)] <= done:
                    dead += 1
                held += dead
                done += dead // core.core_squash_width
                core.fetch_line = NO_LINE
            fetch, fetched = max(done + 1, fetch), 0
        elif kind > operands.NOT_TAKEN:
            fetched = width
        elif kind == operands.SERIALIZING:
            dispatch = commit
        for _ in range(held):
            entries[oldest] = freed
            oldest = oldest + np.uint64(1) if oldest + np.uint64(1) < len(entries) else np.uint64(0)
    core.fetch, core.fetched, core.dispatch, core.dispatched = fetch, fetched, dispatch, dispatched
    core.commit, core.committed, core.oldest = commit, committed, oldest
