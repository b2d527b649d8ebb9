"""The timing model's kernels: they give each instruction its cycles of fetch, issue, completion and commit.

Instructions are scheduled one by one in program order, each against what the older ones left behind. The wrong path
after a squash costs time but is not executed. The direction predictor is McFarling's combination of a bimodal table
and gshare.
"""

import numpy as np
from numba import int64

from simulator_adapters.builtin import executed
from streamminer.jit import allocation_free_kernel, inlined_kernel, record_type

NAMES = (
    *("commit", "load", "store", "call", "return", "branch_forward", "branch_backward", "branch_not_taken"),
    *("mispredict", "squash", "load_misspeculation", "l1i_miss", "l1d_miss", "l2_miss", "stall"),
)
"""The types that this model makes. Their numbers are compiled in, so they cannot come from another file."""
# As numpy scalars: for each plain constant numba would compile `_put` again.
COMMIT, LOAD, STORE, CALL, RETURN, FORWARD, BACKWARD, NOT_TAKEN = np.arange(8)
MISPREDICT, SQUASH, MISSPECULATION, L1I_MISS, L1D_MISS, L2_MISS, STALL = np.arange(8, 15)
NO_VALUE = np.int64(0)

EVENT = record_type([("time", "i8"), ("type", "i8"), ("pc", "i8"), ("value", "i8"), ("number", "i8")])
LINE = record_type([("number", "i8"), ("arrival", "i8")])
SLOT = record_type([("cycle", "i8"), ("issued", "i4"), ("ports", "i4")])
STORE_ENTRY = record_type([("start", "i8"), ("end", "i8"), ("address_known", "i8"), ("data_known", "i8")])
CLOCKS = (
    *("fetch", "fetched", "fetch_line", "issue", "commit", "committed", "divider_free", "stores_known"),
    *("oldest", "oldest_miss", "history", "calls", "events", "early_events", "instructions"),
)

ISSUE_SLOTS = 1 << 12
STORE_ENTRIES = 1 << 10
WAIT_ENTRIES = 1 << 10
WAITS_AFTER_CONFLICT = 2
"""After a conflict with a store, a load waits for all earlier stores until it has run this often without one."""
MAX_CALL_BYTES = 16
"""A return is predicted when it lands this close after its call: not every trace gives instruction lengths."""


@inlined_kernel
def _put(events: np.ndarray, count: int, time: int, kind: np.int64, pc: int, value: np.int64) -> int:
    event = events[count]
    event.time, event.type, event.pc, event.value, event.number = time, kind, pc, value, 0
    return count + 1


@inlined_kernel
def _touch(cache: np.ndarray, number: int) -> int:
    """Make a line the first, most recently used, of its set. Gives the cycle it arrives, or -1 when it was absent."""
    row, way = number & len(cache) - 1, 0
    while way < cache.shape[1] - 1 and cache[row, way].number != number:
        way += 1
    arrival = cache[row, way].arrival if cache[row, way].number == number else -1
    for later in range(way, 0, -1):
        cache[row, later] = cache[row, later - 1]
    cache[row, 0].number, cache[row, 0].arrival = number, arrival
    return arrival


@allocation_free_kernel
def schedule(
    instructions: np.ndarray,
    accesses: np.ndarray,
    events: np.ndarray,
    early: np.ndarray,
    state: np.ndarray,
    l1i: np.ndarray,
    l1d: np.ndarray,
    l2: np.ndarray,
    slots: np.ndarray,
    stores: np.ndarray,
    tables: tuple[np.ndarray, ...],
) -> None:
    """Append what happens at commit to `events`, in time order, and what happens before it to `early`, in any order.

    `state` is one record of the machine's settings and `CLOCKS`. The rest is what `TimingModel` makes.
    """
    core = state[0]
    ready, commits, misses, counters, targets, returns, waits = tables
    count, early_count, accessed = core.events, core.early_events, 0
    fetch, fetched, commit, committed = core.fetch, core.fetched, core.commit, core.committed
    for index in range(len(instructions)):
        instruction = instructions[index]
        pc, kind, target = instruction.pc, instruction.kind, instruction.target
        first_access, accessed = accessed, accessed + int64(instruction.accesses)
        first_early = early_count
        site = pc >> 2 ^ (pc & 3) << 7

        # Fetch, held back by the width, by a full reorder buffer and by the instruction cache.
        earliest = max(fetch + (fetched >= core.core_width), commits[core.oldest] - core.core_front_end_cycles)
        if pc >> core.line_shift != core.fetch_line:
            number = core.fetch_line = pc >> core.line_shift
            if _touch(l1i, number) < 0:
                early_count = _put(early, early_count, earliest, L1I_MISS, pc, pc)
                earliest += core.l2_cycles
                if _touch(l2, number) < 0:
                    early_count = _put(early, early_count, earliest, L2_MISS, pc, pc)
                    earliest += core.memory_cycles
                    l2[number & len(l2) - 1, 0].arrival = earliest
                l1i[number & len(l1i) - 1, 0].arrival = earliest
        fetched = 1 if earliest > fetch else fetched + 1
        fetch = earliest

        # Issue, once the operands that it needs first are ready and a slot is free.
        issue = operands = fetch + core.core_front_end_cycles + 1
        for shift in range(0, 32, 8):
            issue = max(issue, ready[instruction.address_reads >> shift & 255])
            operands = max(operands, ready[instruction.reads >> shift & 255])
        if core.core_in_order or not instruction.accesses:
            issue = max(operands, core.issue * core.core_in_order, core.divider_free * (kind == executed.DIVIDE))
        for position in range(first_access, accessed):
            access = accesses[position]
            if access.is_store:
                continue
            store, waiter = stores[access.address >> 2 & STORE_ENTRIES - 1], site & WAIT_ENTRIES - 1
            overlaps = store.start < access.address + access.bytes and access.address < store.end
            conflicts = overlaps and store.address_known > issue
            if waits[waiter] or not core.core_load_speculation:
                issue = max(issue, core.stores_known)
            elif conflicts:  # the store finds that this load has already read, and it is fetched again
                found = store.address_known
                early_count = _put(early, early_count, found, MISSPECULATION, pc, access.address)
                early_count = _put(early, early_count, found + 1, SQUASH, pc, NO_VALUE)
                fetch, fetched = found + 1, 1
                issue = fetch + core.core_front_end_cycles + 1
            waits[waiter] = WAITS_AFTER_CONFLICT if conflicts else max(waits[waiter] - 1, 0)
            operands = max(operands, (store.data_known + core.l1d_cycles - 1) * overlaps)
        while True:
            slot = slots[issue & ISSUE_SLOTS - 1]
            if slot.cycle != issue:
                slot.cycle, slot.issued, slot.ports = issue, 0, 0
            if slot.issued < core.core_width and (slot.ports < core.core_memory_ports or not instruction.accesses):
                slot.issued += 1
                slot.ports += instruction.accesses
                break
            issue += 1
        core.issue = issue

        # Execute. A store asks for its line at once, but only a load waits for it.
        done = max(issue, operands) + 1
        for position in range(first_access, accessed):
            access = accesses[position]
            address, number = access.address, access.address >> core.line_shift
            arrival = _touch(l1d, number) if access.bytes else 0
            if arrival < 0:
                start = max(issue, misses[core.oldest_miss]) + core.l1d_cycles
                early_count = _put(early, early_count, start - 1, L1D_MISS, pc, address)
                done, arrival, below = max(done, start), start + core.l2_cycles, _touch(l2, number)
                if below < 0:
                    early_count = _put(early, early_count, arrival, L2_MISS, pc, address)
                    below = l2[number & len(l2) - 1, 0].arrival = arrival + core.memory_cycles
                arrival = l1d[number & len(l1d) - 1, 0].arrival = misses[core.oldest_miss] = max(arrival, below)
                core.oldest_miss = (core.oldest_miss + 1) % len(misses)
            if access.is_store:
                store = stores[address >> 2 & STORE_ENTRIES - 1]
                store.start, store.end = address, address + access.bytes
                store.address_known, store.data_known = issue, max(issue, operands)
                core.stores_known = max(core.stores_known, issue)
            else:
                done = max(done, issue + core.l1d_cycles, arrival)
        if kind == executed.MULTIPLY:
            done += core.core_multiply_cycles - 1
        elif kind == executed.DIVIDE:
            done = core.divider_free = done + core.core_divide_cycles - 1
        for shift in range(0, 32, 8):
            ready[instruction.writes >> shift & 255] = done
        ready[0] = 0

        # Check the prediction.
        wrong = False
        if kind == executed.NOT_TAKEN or kind == executed.TAKEN:
            taken, mask = kind == executed.TAKEN, core.predictor_counters - 1
            local, shared = 3 * (site & mask), 3 * ((site ^ core.history) & mask) + 1
            local_right, shared_right = (counters[local] > 1) == taken, (counters[shared] > 1) == taken
            wrong = not (shared_right if counters[local + 2] > 1 else local_right)
            counters[local] = min(max(counters[local] + 2 * taken - 1, 0), 3)
            counters[shared] = min(max(counters[shared] + 2 * taken - 1, 0), 3)
            counters[local + 2] = min(max(counters[local + 2] + shared_right - local_right, 0), 3)
            core.history = (core.history << 1 | taken) & (1 << core.predictor_history_bits) - 1
        elif kind == executed.INDIRECT_JUMP or kind == executed.INDIRECT_CALL:
            wrong = targets[site & len(targets) - 1] != target
            targets[site & len(targets) - 1] = target
        elif kind == executed.RETURN:
            wrong = not 0 < target - returns[core.calls & len(returns) - 1] <= MAX_CALL_BYTES
            core.calls -= 1
        if kind == executed.CALL or kind == executed.INDIRECT_CALL:
            core.calls += 1
            returns[core.calls & len(returns) - 1] = pc
        if wrong:
            early_count = _put(early, early_count, done, MISPREDICT, pc, NO_VALUE)
            early_count = _put(early, early_count, done + 1, SQUASH, pc, NO_VALUE)
            fetch, fetched = done + 1, 0
        elif kind >= executed.TAKEN:
            fetched = core.core_width

        # Commit, in order.
        earliest = max(done + 1, commit + (committed >= core.core_width))
        if earliest - commit > core.core_stall_cycles:
            count = _put(events, count, commit + 1, STALL, pc, earliest - commit - 1)
        committed = 1 if earliest > commit else committed + 1
        commit = earliest
        commits[core.oldest] = commit
        core.oldest = core.oldest + 1 if core.oldest + 1 < len(commits) else 0
        count = _put(events, count, commit, COMMIT, pc, NO_VALUE)
        for own in range(first_early, early_count):  # only an instruction with events needs a number
            early[own].number = events[count - 1].number = core.instructions + index + 1
        for position in range(first_access, accessed):
            access = accesses[position]
            count = _put(events, count, commit, LOAD + access.is_store, pc, access.address)
        if kind >= executed.NOT_TAKEN:
            if kind >= executed.CALL:
                name = RETURN if kind == executed.RETURN else CALL
            else:
                name = NOT_TAKEN if kind == executed.NOT_TAKEN else FORWARD if target - pc > 0 else BACKWARD
            count = _put(events, count, commit, name, pc, target * (kind != executed.NOT_TAKEN))
    core.fetch, core.fetched, core.commit, core.committed = fetch, fetched, commit, committed
    core.events, core.early_events = count, early_count
    core.instructions += len(instructions)


@allocation_free_kernel
def merge(
    events: np.ndarray,
    early: np.ndarray,
    times: np.ndarray,
    types: np.ndarray,
    pcs: np.ndarray,
    values: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """Merge two sorted lists of events into columns. At equal times `events` come first."""
    taken = 0
    for index in range(len(times)):
        if taken < len(early) and (index - taken == len(events) or early[taken].time < events[index - taken].time):
            event = early[taken]
            taken += 1
        else:
            event = events[index - taken]
        times[index], types[index], pcs[index], values[index] = event.time, event.type, event.pc, event.value
        numbers[index] = event.number
