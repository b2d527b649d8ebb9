"""The formats of Maden's thesis, "Data Mining on Architecture Simulation". Its `<time> <type>` lines are a table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from simulator_adapters.io.trace import Trace, open_file
from simulator_adapters.scanning import Spans, Vocabulary, count_before
from streamminer.events import MAX_TYPES, Batch, TypeTable
from streamminer.tables.dates import MISSING

CONTROL_FLOW = np.dtype(
    [("code", "u1"), ("cycle", "<u4"), ("pc", "<u4"), ("target", "<u4"), ("cycles", "<i2"), ("instructions", "<i2")],
    align=True,
)
_CODES = {"C": "call", "R": "return", "F": "branch_forward", "B": "branch_backward"}
_WRAP = 1 << 32


def _ipc(word: str) -> float:
    """NaN for a word that is no number. A missing one is 0."""
    try:
        return 0.0 if word.lower() in MISSING else float(word.replace(",", "."))
    except ValueError:
        return np.nan


def _cycle_lines(trace: Trace, types: Vocabulary) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """For each block: its types, the line each is on (from 0), each line's IPC, and each line's number."""
    for block in trace.lines(complete=rb"(.*\s)?\d*\.\d+|(.*\s)?\d"):
        lines, numbers = Spans.content(block)
        words, owners = lines.split()
        is_last = np.diff(owners, append=len(lines)) > 0
        spellings = Vocabulary()
        spelled = spellings.ids(words[is_last])
        ipcs = np.array(list(map(_ipc, spellings.words)), float)
        unreadable = ~(np.isfinite(ipcs) & (ipcs >= 0))
        ids, owners = types.ids(words[~is_last]), owners[~is_last]
        is_bad = unreadable[spelled]
        is_bad[owners[ids >= MAX_TYPES]] = True
        sound = count_before(is_bad)
        count = np.searchsorted(owners, sound)
        yield ids[:count], owners[:count], ipcs[spelled[:sound]], numbers
        if sound < len(lines):
            cause = "the line does not end in an IPC" if unreadable[spelled[sound]] else f"over {MAX_TYPES:,} types"
            raise trace.error(f"{cause}: write a cycle's types, then its IPC, as in `14 12 0.5`", int(numbers[sound]))


def read_cycles(trace: Trace) -> Iterator[Batch]:
    """One cycle to a line: its types, then its IPC. The instructions of cycles without events go to the next event."""
    types = Vocabulary()
    cycle, owed = 0, 0.0
    held = Batch.empty()  # the last event, which takes the instructions of any eventless cycles at the end
    try:
        for ids, owners, ipcs, _ in _cycle_lines(trace, types):
            totals = owed + np.cumsum(ipcs)
            retired = np.diff(totals[owners], prepend=0.0)
            owed = float(totals[-1] - (totals[owners[-1]] if len(ids) else 0)) if len(totals) else owed
            names = tuple(types.words[: max(len(held.names), ids.max(initial=-1) + 1)])
            batch = Batch.join([held, Batch(cycle + owners, ids, names, instructions=retired)])
            cycle, held = cycle + len(ipcs), batch[-1:]
            yield batch[:-1]
    except Exception:
        yield held
        raise
    yield Batch(held.times, held.types, held.names, instructions=held.retired() + owed)


def read_block_runs(path: str | Path) -> tuple[np.ndarray, np.ndarray]:
    """The block number (int64) and IPC (float64) on each `<block number> <IPC>` line."""
    types, blocks, rates = Vocabulary(), [], []
    with open_file(path) as trace:
        for ids, owners, ipcs, numbers in _cycle_lines(trace, types):
            values = np.array([int(word) if word.isdecimal() and len(word) < 19 else -1 for word in types.words], int)
            is_bad = np.bincount(owners, minlength=len(ipcs)) != 1
            is_bad[owners[values[ids] < 0]] = True
            if is_bad.any():
                raise trace.error("not `<block number> <IPC>`: mend the line", int(numbers[is_bad.argmax()]))
            blocks.append(values[ids])
            rates.append(ipcs)
    return np.concatenate(blocks), np.concatenate(rates)


def _block_lines(trace: Trace) -> Iterator[Spans]:
    for block in trace.lines(complete=rb".*"):
        lines, numbers = Spans.content(block)
        words, owners = lines.split()
        is_bad = np.bincount(owners, minlength=len(lines)) > 1
        for row in np.searchsorted(lines.ends, np.flatnonzero(lines.data > ord("~"))[:1000]).tolist():
            is_bad[row : row + 1] |= row < len(lines) and not lines.text(row).isascii()
        sound = count_before(is_bad)
        yield words[:sound]
        if sound < len(lines):
            raise trace.error("not a block: write one character for each event, as in `556622`", int(numbers[sound]))


def read_blocks(path: str | Path) -> list[str]:
    """Each line of a block file: one character for each event."""
    with open_file(path) as trace:
        return [lines.text(row) for lines in _block_lines(trace) for row in range(len(lines))]


def read_block_events(trace: Trace) -> Iterator[Batch]:
    """The blocks end to end: the time is the position, and the value is the block's number, from 1."""
    trace.note("the blocks are mined end to end; `streamminer blocks` mines each by itself")
    table = TypeTable()
    position = blocks = 0
    for lines in _block_lines(trace):
        owners = np.repeat(np.arange(len(lines)), lines.lengths)
        offsets = np.arange(len(owners))
        letters = lines.data[offsets + (lines.ends - np.cumsum(lines.lengths))[owners]]
        used = np.flatnonzero(np.bincount(letters))
        ids = np.zeros(256, np.uint16)
        ids[used] = table.ids(map(chr, used))
        yield Batch(position + offsets, ids[letters], table.names, values=blocks + 1 + owners)
        position, blocks = position + len(owners), blocks + len(lines)


def read_control_flow(trace: Trace) -> Iterator[Batch]:
    """Binary records of calls, returns and branches. Each gives the IPC since the one before.

    As in Maden's converter, a record with any other code is an event too.
    """
    ids, names = np.full(256, len(_CODES)), tuple(_CODES.values())
    ids[list(map(ord, _CODES))] = range(len(_CODES))
    latest, done = None, 0
    for records in trace.records(CONTROL_FLOW):
        if latest is None and len(records):
            latest = int(records["cycle"][0]) - max(int(records["cycles"][0]), 0)
        start = latest or 0
        steps = np.mod(np.diff(records["cycle"].astype(np.int64), prepend=start), _WRAP)  # the counter has 32 bits
        types, cycles = ids[records["code"]], records["cycles"]
        is_bad = (steps >= _WRAP // 2) | (cycles < 0) | (records["instructions"] < 0)
        ipcs = np.where(cycles > 0, records["instructions"] / np.maximum(cycles, 1), 0)
        times = start + np.cumsum(steps)
        sound = count_before(is_bad)
        if (types[:sound] == len(_CODES)).any():
            names = (*_CODES.values(), "other")
            trace.note("records whose code is not C, R, F or B have the type other")
        yield Batch(times, types, names, records["pc"], records["target"], None, ipcs * steps)[:sound]
        if sound < len(records):
            cause = "time goes back" if steps[sound] >= _WRAP // 2 else "a count is negative"
            raise trace.error(f"record {done + sound + 1}: {cause}: check that records are 20 bytes, little-endian")
        latest, done = int(times[-1]) if len(times) else latest, done + len(records)
