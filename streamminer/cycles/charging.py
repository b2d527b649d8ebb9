"""The kernels that charge each cycle of one core to an instruction and a cause. docs/cycles.md gives the method.

An instruction's *gap* is the time since the commit before it. Each PC learns its usual gap away from events. What an
instruction takes beyond that goes to the event that is tied to it, or else to the one that it runs in the shadow of.
"""

from typing import Any

import numpy as np

from streamminer.events.vocabulary import ASLEEP_CYCLES
from streamminer.jit import allocation_free_kernel, kernel_with, record_type

RETIRING, EXECUTION, IDLE, FIRST_CAUSE = range(4)
"""The columns of the totals. Those from `FIRST_CAUSE` on belong to event types."""
IGNORED, ACCESS, COMMIT, STALL, SLEEP, FETCH_MISS, DATA_MISS, OUTER_MISS, FLUSH, OWN = range(10)
"""What a type is to the kernels. Those from `FETCH_MISS` on are causes."""

SITE = record_type(
    [
        ("pc", "u8"),
        ("count", "i8"),  # executions, or events
        ("cycles", "i8"),
        ("retiring", "i8"),
        ("usual", "f4"),  # its gap; in the row of a cause, the shortfall that later excess is set against
        ("weight", "f4"),  # how many gaps `usual` rests on
        ("column", "i8"),  # 0 in a free slot, `EXECUTION` in an instruction's own row, else a cause
    ]
)
CAUSE = record_type(
    [
        *((name, "i8") for name in ("time", "commit", "inner_time", "outer_time", "cost", "born", "slot")),
        ("instruction", "i8"),  # how many retired before its own; -1 until it is tied; or `LATE`
        *((name, "u8") for name in ("pc", "value", "address", "sequence")),
        ("outer", "i8"),  # how far on in the list the miss at its next level is; 0 for none
        *((name, "u2") for name in ("type", "inner_type", "outer_type", "column")),
        ("role", "u1"),
        ("waits", "u1"),  # for its instruction to commit
    ]
)
STATE = record_type(
    [
        *((name, "i8") for name in ("cycle", "commits", "events", "oldest", "owner", "shadow", "sites", "marks")),
        *((name, "i8") for name in ("asleep_from", "asleep_until", "stalled", "flushed", "cycle_commits", "width")),
        *((name, "f8") for name in ("instructions", "next_mark", "stretch")),
        *((name, "u8") for name in ("pc", "sequence")),
    ]
)
NEVER = -(2**62)
LATE = -2
"""The event came after its instruction had committed."""
WAITING_SLOTS = 4096
LIVE_EVENTS = 256
"""Only this many of the latest events can still be charged."""
MAX_SLOTS = 1 << 22


_SHADOW, _MISS_SHADOW = 64, 48
"""The instructions after a flush, and after a miss, whose times it may have changed."""
_WEIGHTS = np.array([1, *(0.02 * (1 - np.arange(_SHADOW) / _SHADOW) ** 4)], np.float32)
"""What a gap teaches about its PC, by how much of a shadow is left: little, and less the nearer the event."""
_PRIOR_WEIGHT = 0.1
"""The same for the assumption that a new PC retires at the core's full width."""
_MOST_REFUND = 64.0
_SHORT_GAP = 3
_MOST_WEIGHT = 256.0
_IN_FLIGHT = 1024
"""An event whose instruction has not committed after this many others was on a wrong path."""
_NEARBY_EVENTS = 32
_UNKNOWN_LATENCY = 300
_LINE_SHIFT, _LINES_IN_PAGE, _PAGE_BYTES = np.uint64(6), np.uint64(63), np.uint64(4095)

int64: Any = np.int64  # mypy does not know that numba's are plain numbers
float32: Any = np.float32
_inner_kernel = kernel_with(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)


@_inner_kernel
def _find(sites: np.ndarray, state: np.ndarray, pc: np.uint64, column: int) -> int:
    """The slot of a row, which is made if it is new. Once the table is full, new PCs share the row of PC 0."""
    mask = len(sites) - 1
    while True:
        slot = (int64(pc >> np.uint64(1)) + 1237 * (column - EXECUTION)) & mask
        step = int64((pc * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(40)) | 1
        while sites[slot].column:
            if sites[slot].pc == pc and sites[slot].column == column:
                return slot
            slot = (slot + step) & mask
        if not pc or 4 * state[0].sites < 3 * MAX_SLOTS:
            sites[slot].pc, sites[slot].column = pc, column
            sites[slot].usual, sites[slot].weight = (column == EXECUTION) / max(state[0].width, 1), _PRIOR_WEIGHT
            state[0].sites += 1
            return slot
        pc = np.uint64(0)


@allocation_free_kernel
def rehash(old: np.ndarray, sites: np.ndarray, state: np.ndarray, events: np.ndarray) -> None:
    state[0].sites = 0
    for row in range(len(old)):
        if old[row].column:
            sites[_find(sites, state, old[row].pc, old[row].column)] = old[row]
    for row in range(state[0].events):
        own = old[events[row].slot]
        events[row].slot = _find(sites, state, own.pc, own.column)


@_inner_kernel
def _key(pc: np.uint64, sequence: np.uint64) -> int:
    return int64(sequence if sequence else pc >> np.uint64(1)) & WAITING_SLOTS - 1


@_inner_kernel
def _same_line(first: np.uint64, second: np.uint64) -> bool:
    """As far as the offsets in their pages tell: caches often give physical addresses, and cores virtual ones."""
    return (first ^ second) >> _LINE_SHIFT & _LINES_IN_PAGE == 0


@_inner_kernel
def _release(event: Any, waiting: np.ndarray) -> None:
    if event.waits:
        event.waits = 0
        waiting[_key(event.pc, event.sequence)] -= 1


@_inner_kernel
def _join_inner(events: np.ndarray, index: int) -> bool:
    """Make an outer miss the next level of the inner ones that wait for its line. False if there is none."""
    event = events[index]
    for earlier in range(index - 1, max(index - _NEARBY_EVENTS, 0) - 1, -1):
        other = events[earlier]
        if other.role > OUTER_MISS or other.outer or other.type == event.type:
            continue
        if event.value and other.value and event.value >> _LINE_SHIFT == other.value >> _LINE_SHIFT:
            is_same = event.time - other.time < _UNKNOWN_LATENCY
        elif event.sequence and other.sequence:
            is_same = event.sequence == other.sequence
        else:
            is_same = event.pc == other.pc and event.inner_time == NEVER and not (event.value and other.value)
        if is_same:
            is_first = other.inner_time == NEVER
            other.outer, other.outer_time, other.outer_type = index - earlier, event.time, event.type
            event.inner_time = other.time if is_first else other.inner_time
            event.inner_type = other.type if is_first else other.inner_type
    return event.inner_time != NEVER


@_inner_kernel
def _arrive(state: np.ndarray, events: np.ndarray, waiting: np.ndarray, latencies: np.ndarray) -> None:
    """Take in the event that was just written at the end of the list."""
    core = state[0]
    index, event = core.events, events[core.events]
    core.events += 1
    while core.oldest < index and (
        not events[core.oldest].waits
        or core.oldest <= index - LIVE_EVENTS
        or events[core.oldest].born < core.commits - _IN_FLIGHT
    ):
        _release(events[core.oldest], waiting)
        core.oldest += 1
    if event.role == OUTER_MISS:
        if _join_inner(events, index):
            return
    elif event.role <= DATA_MISS and event.value:  # its line may already be on its way
        for earlier in range(index - 1, max(index - _NEARBY_EVENTS, 0) - 1, -1):
            other = events[earlier]
            if other.role <= OUTER_MISS and other.value >> _LINE_SHIFT == event.value >> _LINE_SHIFT:
                outer = earlier + other.outer
                latency = latencies[events[outer].column] or _UNKNOWN_LATENCY
                if (
                    events[outer].role == OUTER_MISS
                    and event.time - events[outer].time < 2 * latency
                    and outer > index - LIVE_EVENTS // 2
                ):
                    event.outer, event.outer_time, event.outer_type = (
                        outer - index,
                        events[outer].time,
                        events[outer].type,
                    )
                break
    if event.role == FLUSH:
        core.owner, core.shadow, core.flushed = index, _SHADOW, event.time
    if event.pc or event.sequence:
        event.waits = 1
        waiting[_key(event.pc, event.sequence)] += 1


@_inner_kernel
def _pay(
    sites: np.ndarray,
    events: np.ndarray,
    latencies: np.ndarray,
    totals: np.ndarray,
    index: int,
    cycles: int,
    usual: float,
) -> int:
    """Charge an event with what `cycles` exceed `usual` by, and give that. A shortfall is set against later excess."""
    debtor = sites[events[index].slot]
    owed = max(debtor.usual + cycles - usual, -_MOST_REFUND)
    charge = min(max(int64(owed + 0.5), 0), cycles)
    debtor.usual, left = owed - charge, charge
    while left:
        event = events[index]
        part = left
        if event.outer:  # the levels of a miss share by their latencies
            outer = events[index + event.outer]
            lookup = outer.time - (outer.inner_time if event.inner_time == NEVER else event.time)
            latency = lookup + (latencies[outer.column] or _UNKNOWN_LATENCY / 3)
            part = int64(left * min(max(latencies[event.column], lookup) / max(latency, 1), 1 / 3) + 0.5)
        event.cost += part
        sites[event.slot].cycles += part
        totals[event.column] += part
        left, index = left - part, index + event.outer
    return charge


@_inner_kernel
def _learn_latency(events: np.ndarray, latencies: np.ndarray, index: int, end: int) -> None:
    """Follow the lower quartile of the time from a miss to its commit, which is never before the data."""
    while events[index].outer:
        index += events[index].outer
    latency, known = end - events[index].time, latencies[events[index].column]
    step = 1 + abs(latency - known) // 16 if latency > known else -3 - (known - latency) // 4
    latencies[events[index].column] = (
        max(min(known + step, max(known, latency)), min(known, latency)) if known else latency
    )


@_inner_kernel
def _unclaimed(
    state: np.ndarray,
    sites: np.ndarray,
    events: np.ndarray,
    latencies: np.ndarray,
    start: int,
    end: int,
    pc: np.uint64,
    address: np.uint64,
    accesses: bool,
) -> int:
    """The event that best explains a wait to which none is tied, or -1: one that was under way during it."""
    core, best, least = state[0], -1, 2**62
    for index in range(core.events - 1, max(core.events - _NEARBY_EVENTS, 0) - 1, -1):
        event, last = events[index], index
        while events[last].outer:
            last += events[last].outer
        finish = events[last].time + (latencies[events[last].column] or _UNKNOWN_LATENCY)
        distance = abs(finish - end)
        if event.role == OWN:
            distance = 0
            fits = event.time >= start and core.flushed < start
            if fits and event.pc and event.pc != core.pc:  # unless that PC never commits, it waits for its own
                fits = not sites[_find(sites, state, event.pc, EXECUTION)].count
        elif event.role == FETCH_MISS:
            fits = (
                event.commit == NEVER and finish > start and (_same_line(event.value, pc) or not event.value or not pc)
            )
        else:
            fits = event.role != FLUSH and event.inner_time == NEVER and (accesses or not pc) and finish > start
            distance *= not (address and _same_line(event.value, address))
        if fits and event.time < end and distance <= least and (event.role == OWN or end - start < ASLEEP_CYCLES):
            best, least = index, distance
    return best


@_inner_kernel
def _silence(events: np.ndarray, count: int, start: int) -> int:
    """The cycles from `start` until a core that slept, or was not traced, came back with an event; 0 if it did not."""
    for index in range(count - 1, -1, -1):
        is_first = not index or events[index - 1].time <= start
        if events[index].time - (start if is_first else events[index - 1].time) > ASLEEP_CYCLES:
            return 0 if index and not is_first and events[index - 1].role == OWN else events[index].time - start - 1
        if is_first:
            break
    return 0


@_inner_kernel
def _explain(
    state: np.ndarray,
    sites: np.ndarray,
    events: np.ndarray,
    waiting: np.ndarray,
    latencies: np.ndarray,
    totals: np.ndarray,
    slot: int,
    start: int,
    end: int,
    sequence: np.uint64,
    address: np.uint64,
    accesses: bool,
) -> int:
    """Charge the part of an instruction's gap that its own events explain, each from its cycle on. Gives that part,
    or -1 if it has none."""
    core, site = state[0], sites[slot]
    usual = float(site.usual)
    charged, reached, found, tied_roles = 0, start, False, 0
    index = core.oldest if waiting[_key(site.pc, np.uint64(0))] or waiting[_key(site.pc, sequence)] else core.events
    while index <= core.events:
        own, index = index, index + 1
        if own == core.events:
            if found or end - start - usual < _SHORT_GAP:
                break
            own = _unclaimed(state, sites, events, latencies, start, end, site.pc, address, accesses)
            if own < 0:
                break
            event = events[own]
            is_tied = event.role == FETCH_MISS or event.role == OWN
        else:
            event = events[own]
            if not event.waits or event.born < core.commits - _IN_FLIGHT:
                continue
            if event.sequence:
                is_tied = event.sequence == sequence
            else:  # by PC and address, and of several such events the oldest
                is_tied = event.pc == site.pc and not tied_roles >> event.role & 1
                if event.role == DATA_MISS and event.value and address:
                    is_tied &= _same_line(event.value, address)
            if not is_tied:
                continue
            tied_roles |= 1 << event.role
        if is_tied:
            _release(event, waiting)
            event.commit, event.address = end, address
            event.instruction = LATE if event.instruction == LATE else core.commits
        if event.time > reached + 1:  # until then, the instruction was held up by what came before
            cycles = min(event.time, end) - 1 - reached
            if core.shadow > 0 and core.owner > core.events - LIVE_EVENTS:
                charged += _pay(sites, events, latencies, totals, core.owner, cycles, min(usual, cycles))
            reached, usual = reached + cycles, max(usual - cycles, 0)
        if not event.pc and not sites[event.slot].pc:
            event.slot = _find(sites, state, site.pc, event.column)
        if event.role <= OUTER_MISS and is_tied and end - reached > _SHORT_GAP:
            _learn_latency(events, latencies, own, end)
        core.owner, found = own, True
        core.shadow = _SHADOW if event.role == FLUSH else 1 if event.role == OWN else _MISS_SHADOW
    if not found:
        return -1
    return charged + _pay(sites, events, latencies, totals, core.owner, end - reached, usual)


@_inner_kernel
def _retire(
    times: np.ndarray,
    types: np.ndarray,
    pcs: np.ndarray,
    sequences: np.ndarray,
    retired: np.ndarray,
    roles: np.ndarray,
    first: int,
    state: np.ndarray,
    sites: np.ndarray,
    events: np.ndarray,
    waiting: np.ndarray,
    totals: np.ndarray,
    slot: int,
    explained: int,
) -> int:
    """Commit the instruction in row `first`, whose `slot` is known and whose events have been charged `explained`
    cycles (-1 if it has none). Then go on through the instructions that need no such care, and give the row reached.

    This is the hot loop, so it works on local copies of the state.
    """
    core, zero, mask = state[0], np.uint64(0), np.uint64(len(sites) - 1)
    cycle, commits, instructions, next_mark = core.cycle, core.commits, core.instructions, core.next_mark
    cycle_commits, width, pc = core.cycle_commits, core.width, core.pc
    shadow = core.shadow * (core.owner > core.events - LIVE_EVENTS)
    payee = max(core.owner, 0)
    debtor = sites[events[payee].slot]
    while events[payee].outer:
        payee += events[payee].outer
    owed, paid, retiring, executing, row = float32(debtor.usual), 0, 0, 0, np.uint64(first)
    site, gap = sites[slot], times[row] - cycle
    while True:
        charged = max(explained, 0)
        if explained < 0:
            weight = _WEIGHTS[np.uint64(shadow)]
            if shadow:
                owed = max(owed + (float32(gap) - site.usual), float32(-_MOST_REFUND))
                charged = min(max(int64(owed + float32(0.5)), 0), gap)
                owed, paid, shadow = owed - float32(charged), paid + charged, shadow - 1
            site.weight = min(site.weight + weight, float32(_MOST_WEIGHT))
            site.usual += (float32(gap) - site.usual) * (weight / site.weight)
        own = int64(gap > charged)
        site.count += 1
        site.retiring += own
        site.cycles += gap - charged - own
        retiring, executing = retiring + own, executing + gap - charged - own
        cycle_commits = 1 + cycle_commits * (gap == 0)
        cycle, commits, width, pc, explained = times[row], commits + 1, max(width, cycle_commits), site.pc, -1
        instructions += retired[row] if len(retired) else 1.0
        last, row = row, row + np.uint64(1)
        while row < np.uint64(len(times)) and roles[types[row]] <= ACCESS and not len(retired):
            row += np.uint64(1)
        if row == np.uint64(len(times)) or roles[types[row]] != COMMIT or instructions >= next_mark or len(retired):
            break
        coming = pcs[row] if len(pcs) else zero
        site, gap = sites[coming >> np.uint64(1) & mask], times[row] - cycle
        if site.pc != coming or site.column != EXECUTION or gap > _SHORT_GAP or waiting[_key(coming, zero)]:
            break
        if len(sequences) and waiting[_key(coming, sequences[row])]:
            break
    if core.shadow and core.owner > core.events - LIVE_EVENTS:
        debtor.usual = owed
        events[payee].cost += paid
        sites[events[payee].slot].cycles += paid
        totals[events[payee].column] += paid
    totals[RETIRING] += retiring
    totals[EXECUTION] += executing
    core.cycle, core.commits, core.instructions, core.shadow = cycle, commits, instructions, shadow
    core.cycle_commits, core.width, core.pc = cycle_commits, width, pc
    core.sequence = sequences[last] if len(sequences) else zero
    return int64(row)


@allocation_free_kernel
def account(
    times: np.ndarray,
    types: np.ndarray,
    pcs: np.ndarray,
    values: np.ndarray,
    sequences: np.ndarray,
    retired: np.ndarray,
    roles: np.ndarray,
    columns: np.ndarray,
    row: int,
    state: np.ndarray,
    sites: np.ndarray,
    events: np.ndarray,
    waiting: np.ndarray,
    latencies: np.ndarray,
    totals: np.ndarray,
    counts: np.ndarray,
    marks: np.ndarray,
) -> int:
    """Charge the rows from `row` on, which end with a whole cycle. An optional column that is absent is empty.

    Gives the row at which it stopped: early, if `sites`, `events` or `marks` needs more room.
    """
    core, zero = state[0], np.uint64(0)
    while row < len(times):
        if (
            core.events == len(events)
            or core.marks == len(marks)
            or (3 * core.sites > 2 * len(sites) and len(sites) < MAX_SLOTS)
        ):
            break
        role, time, start = roles[types[row]], times[row], core.cycle
        pc, sequence = pcs[row] if len(pcs) else zero, sequences[row] if len(sequences) else zero
        if retired[row] > 0 if len(retired) else role == COMMIT:
            if core.instructions >= core.next_mark:
                marks[core.marks, 0] = core.instructions
                for column in range(len(totals)):
                    marks[core.marks, 1 + 2 * column] = totals[column]
                    marks[core.marks, 2 + 2 * column] = counts[column]
                core.marks += 1
                core.next_mark = (core.instructions // core.stretch + 1) * core.stretch
            slot, explained = _find(sites, state, pc, EXECUTION), -1
            if time - start > _SHORT_GAP or waiting[_key(pc, zero)] or waiting[_key(pc, sequence)]:
                asleep = max(min(core.asleep_until, time) - max(core.asleep_from, start + 1), 0)
                if not asleep and time - start > ASLEEP_CYCLES and core.stalled <= start and not len(retired):
                    asleep = _silence(events, core.events, start)
                accesses = row + 1 < len(times) and times[row + 1] == time and roles[types[row + 1]] == ACCESS
                address = values[row + 1] if accesses and len(values) else zero
                own = (state, sites, events, waiting, latencies, totals)
                explained = _explain(*own, slot, start + asleep, time, sequence, address, accesses)
                if (
                    explained < 0
                    and time - start - asleep > ASLEEP_CYCLES
                    and core.stalled <= start
                    and not len(retired)
                ):
                    asleep = time - start - 1
                totals[IDLE] += asleep
                core.cycle, core.asleep_until = start + asleep, NEVER
            given = (times, types, pcs, sequences, retired, roles)
            row = _retire(*given, row, state, sites, events, waiting, totals, slot, explained)
            continue
        if role >= FETCH_MISS:
            column = columns[types[row]]
            counts[column] += 1
            if role != OWN or 2 * counts[column] < core.commits + LIVE_EVENTS:  # else it sets no instruction apart
                event = events[core.events]
                event.time, event.type, event.role, event.column, event.born = (
                    time,
                    types[row],
                    role,
                    column,
                    core.commits,
                )
                event.pc, event.value, event.sequence = pc, values[row] if len(values) else zero, sequence
                event.commit = event.inner_time = event.outer_time = NEVER
                event.instruction = -1
                if role == DATA_MISS and 0 < sequence <= core.sequence:  # a store's: it holds up the next one there
                    event.instruction, event.sequence = LATE, zero
                event.cost = event.outer = event.inner_type = event.outer_type = event.waits = event.address = 0
                event.slot = _find(sites, state, pc, column)
                sites[event.slot].count += 1
                _arrive(state, events, waiting, latencies)
        elif role == STALL:
            core.stalled = time
        elif role == SLEEP:
            length = int64(values[row]) if len(values) else 0
            core.asleep_from, core.asleep_until = time, time + length if length > 0 else -NEVER
        row += 1
    return row
