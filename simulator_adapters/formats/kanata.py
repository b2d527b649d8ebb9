"""Kanata 0004, the pipeline log that the Konata viewer reads."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from simulator_adapters.instructions import HORIZON_CYCLES, RETIRED, Retirement, traits_of_disassembly
from simulator_adapters.io.event_buffer import EventBuffer
from simulator_adapters.io.trace import Lines, Trace
from simulator_adapters.scanning import Spans, TextClassifier, count_before
from streamminer.errors import UsageError
from streamminer.events import Batch, then_flush
from streamminer.jit import allocation_free_kernel

RSD_LABELS = ("l1i_miss=i-cache-miss", r"l1d_miss=D\$-miss", "mispredict=Br-pred-miss")
LABEL_WAIT_CYCLES = 2000
"""How long an event waits for the labels that give its instruction's PC and kind."""

_REMEMBERED = 1 << 18  # instructions; far more than a pipeline or a block holds
_TITLE_BYTES = 64
_PC_WORDS = (b"PC", b"pc")
_COMMIT, _SQUASH = -1, -2  # other events are numbered by their label's pattern
_EVENT = np.dtype([("cycle", "i8"), ("id", "i8"), ("kind", "i8")])
_COMMANDS = (b"S", b"E", b"L", b"C=", b"C", b"I", b"R", b"W", b"Kanata", b"#")
_, _, _LABEL, _SET, _ADVANCE, _BEGIN, _RETIRE = range(7)


def read(trace: Trace) -> Iterator[Batch]:
    return _Pipeline(trace, *_patterns(trace.options.labels or RSD_LABELS)).batches()


def _patterns(labels: Sequence[str]) -> tuple[list[str], list[re.Pattern[bytes]]]:
    names, patterns = [], []
    for label in labels:
        name, _, pattern = label.partition("=")
        if not name or not pattern:
            raise UsageError(f"`labels={label}`: write TYPE=REGEX, such as l2_miss=L2-miss")
        try:
            patterns.append(re.compile(pattern.encode(), re.MULTILINE))
        except re.error as error:
            raise UsageError(f"`labels={label}`: {error}") from None
        names.append(name)
    return names, patterns


class _Pipeline:
    def __init__(self, trace: Trace, names: list[str], patterns: list[re.Pattern[bytes]]) -> None:
        self._trace, self._names, self._patterns = trace, names, patterns
        self._buffer = EventBuffer(trace)
        self._classify = TextClassifier(traits_of_disassembly)
        self._threads: dict[int, Retirement] = {}
        self._cycle = 0
        self._has_begun = False
        self._waiting = np.empty(0, _EVENT)
        self._given: set[tuple[int, int, int]] = set()
        # Indexed by an instruction's id modulo their length.
        self._labelled = np.full(_REMEMBERED, -1, np.int64)
        self._titles, self._lengths = np.zeros((_REMEMBERED, _TITLE_BYTES), np.uint8), np.zeros(_REMEMBERED, np.int64)
        self._owners = np.zeros(_REMEMBERED, np.uint16)

    def batches(self) -> Iterator[Batch]:
        yield from then_flush(map(self._update, self._trace.lines(complete=rb"R(\s+\d+){3}|[SEW]\s.*")), self._finish)
        if not self._buffer.events:
            raise self._trace.error("no instruction retires, and no label matches: log for longer, or give `labels`")

    def _update(self, block: Lines) -> Batch:
        self._parse(block)
        self._emit(final=False)
        ticks = [thread.settled_tick for thread in self._threads.values()]
        held = [self._cycle, *self._waiting["cycle"][:1].tolist(), *(at for at in ticks if at is not None)]
        return self._buffer.release(max(min(held), self._cycle - HORIZON_CYCLES))

    def _finish(self) -> Batch:
        self._emit(final=True)
        return self._buffer.release()

    def _parse(self, block: Lines) -> None:
        lines = Spans.lines(block.data)
        commands = lines.which(*_COMMANDS)
        rows = np.flatnonzero((commands >= _LABEL) & (commands <= _RETIRE))
        faults = [(row, "not a Kanata command") for row in np.flatnonzero((commands < 0) & (lines.lengths > 0))[:1]]
        commands, rest = commands[rows], lines[rows].skip(1)
        is_set = commands == _SET
        rest = rest.skip(is_set.astype(np.int64))
        signs = np.ones(len(rows), np.int64)
        for row in np.flatnonzero(is_set).tolist():
            if (minus := rest.text(row).find("-")) >= 0:
                signs[row], rest.starts[row] = -1, rest.starts[row] + minus + 1
        fields, counts = [], np.zeros(len(rows), np.int64)
        for _ in range(3):
            values, after = rest.leading_number()
            counts += (after.starts > rest.starts) & (after.letters() <= ord(" ")) & (values < 1 << 62)
            fields.append(values.view(np.int64))
            if len(fields) == 2:
                texts = after.skip(1)
            rest = after
        needed = np.select([commands == _LABEL, commands >= _BEGIN], [2, 3], 1)
        faults += [(rows[row], "a number is missing") for row in np.flatnonzero(counts < needed)[:1]]
        cycles = self._cycles(commands, fields[0] * signs)
        has_begun = self._has_begun | np.maximum.accumulate(commands == _BEGIN)
        went_back = (np.diff(cycles, prepend=self._cycle) < 0) & has_begun
        faults += [(rows[row], "time goes back") for row in np.flatnonzero(went_back)[:1]]
        line, cause = min(faults, default=(len(lines), ""))
        count = int(np.searchsorted(rows, line))
        if count:
            self._cycle, self._has_begun = int(cycles[count - 1]), bool(has_begun[count - 1])
            self._take(commands[:count], cycles, fields, texts)
        if cause:
            raise self._trace.error(f"{cause}: mend or remove the line", block.first_line + int(line))

    def _cycles(self, commands: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The cycle at each command."""
        advanced = np.cumsum(numbers * (commands == _ADVANCE))
        is_set = commands == _SET
        return advanced + np.append(self._cycle, (numbers - advanced)[is_set])[np.cumsum(is_set)]

    def _take(self, commands: np.ndarray, cycles: np.ndarray, fields: list[np.ndarray], texts: Spans) -> None:
        ids, second, third = fields
        begun, labels, retired = (np.flatnonzero(commands == command) for command in (_BEGIN, _LABEL, _RETIRE))
        self._owners[ids[begun] % _REMEMBERED] = third[begun]
        titles = labels[second[labels] == 0]
        _append(
            ids[titles],
            texts.data,
            texts.starts[titles],
            texts.ends[titles],
            self._labelled,
            self._titles,
            self._lengths,
        )
        marked = [labels[rows] for rows in texts[labels].search(self._patterns)]
        rows = np.concatenate([retired, *marked])
        events = np.empty(len(rows), _EVENT)
        events["cycle"], events["id"] = cycles[rows], ids[rows]
        kinds = [np.full(len(each), self._names.index(name)) for name, each in zip(self._names, marked, strict=True)]
        events["kind"] = np.concatenate([np.where(third[retired] == 0, _COMMIT, _SQUASH), *kinds])
        self._waiting = np.concatenate([self._waiting, events[np.argsort(rows, kind="stable")]])

    def _described(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The PC and traits of instructions. By convention a title is `[PC[:=]] ADDRESS[:] disassembly`.

        A short word of hexadecimal letters is a mnemonic.
        """
        slots = ids % _REMEMBERED
        letters, starts = self._titles.reshape(-1), slots * _TITLE_BYTES
        letters.flags.writeable = False
        titles = Spans(letters, starts, starts + self._lengths[slots] * (self._labelled[slots] == ids)).stripped()
        is_named = titles.which(*_PC_WORDS) >= 0
        numbered = titles.skip(is_named * (2 + np.isin(titles.letters(2), list(b":="))))
        pcs, rest = numbered.leading_number(16)
        has_pc = (rest.starts - numbered.starts > 3 * ~is_named) & np.isin(rest.letters(), [0, *b": \t,"])
        return pcs * has_pc, self._classify(titles.skip((rest.starts + 1 - titles.starts) * has_pc))

    def _emit(self, final: bool) -> None:
        must_wait = (self._waiting["cycle"] > self._cycle - LABEL_WAIT_CYCLES) & (not final)
        must_wait[: max(0, len(must_wait) - _REMEMBERED // 4)] = False
        count = count_before(must_wait)
        events, self._waiting = self._waiting[:count], self._waiting[count:]
        (pcs, traits), owners = self._described(events["id"]), self._owners[events["id"] % _REMEMBERED]
        retired = np.zeros(count, RETIRED)
        retired["tick"], retired["pc"], retired["traits"] = events["cycle"], pcs, traits
        retired["sequence"], is_commit = events["id"] + 1, events["kind"] == _COMMIT
        for thread in {*np.unique(owners[is_commit]).tolist(), *self._threads}:
            retirement = self._threads.setdefault(thread, Retirement(self._buffer, thread))
            retirement.update(retired[is_commit & (owners == thread)], final)
        for kind in np.unique(events["kind"][~is_commit]).tolist():
            rows = np.flatnonzero(events["kind"] == kind)
            rows = rows[self._firsts(kind, events["cycle"][rows], (owners if kind == _SQUASH else events["id"])[rows])]
            name = "squash" if kind == _SQUASH else self._names[kind]
            self._buffer.add(
                name,
                events["cycle"][rows],
                pcs=pcs[rows],
                cores=owners[rows],
                sequence_numbers=retired["sequence"][rows],
            )
        if count:
            self._given = {key for key in self._given if key[1] == events["cycle"][-1]}

    def _firsts(self, kind: int, cycles: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        """A label is repeated for each pane of the viewer, and a squash for each instruction: keep one a cycle."""
        order = np.lexsort((subjects, cycles))
        is_new = np.append(True, (np.diff(cycles[order]) != 0) | (np.diff(subjects[order].astype(np.int64)) != 0))
        rows = np.sort(order[is_new])
        seen = [row for row in rows[cycles[rows] == cycles[0]] if (kind, cycles[0], subjects[row]) in self._given]
        self._given |= {(kind, int(cycles[-1]), subject) for subject in subjects[cycles == cycles[-1]].tolist()}
        return np.setdiff1d(rows, seen).astype(np.int64)


@allocation_free_kernel
def _append(
    ids: np.ndarray,
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    labelled: np.ndarray,
    titles: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Add each text to its instruction's title, with any blank that ends its line, as far as there is room."""
    for row in range(len(ids)):
        slot = ids[row] % _REMEMBERED
        length = lengths[slot] if labelled[slot] == ids[row] else 0
        count = min(ends[row] - starts[row] + (data[ends[row]] == ord(" ")), _TITLE_BYTES - length)
        for offset in range(count):
            titles[slot, length + offset] = data[starts[row] + offset]
        labelled[slot], lengths[slot] = ids[row], length + count
