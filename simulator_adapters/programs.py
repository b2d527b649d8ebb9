"""Finds the ELF files of a run, and where they were loaded."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from simulator_adapters.builtin.catalogue import WORKLOADS, workload_path
from streamminer.cycles.symbols import Names, Program, moved, read_program
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Functions, Source, Stream

_PAGE_BYTES, _FAR_BYTES = 4096, 1 << 20
_FEWEST_CALLS = 3
_MOST_TARGETS, _MOST_TRIED = 20_000, 16
_SAMPLE_STEP, _MOST_SAMPLED = 61, 50_000
_NOTED_SHARE = 0.05


def with_programs(stream: Stream, elves: Sequence[str | Path] | str | Path) -> Stream:
    """`stream`, with the functions and `programs` of these files, each perhaps as `FILE@0xADDRESS`.

    Without any, a run keeps the programs that it names if they are still the same files. One that names programs but no
    functions, as gem5 does, gets those that the files have now.
    """
    placer = _Placer([elves] if isinstance(elves, str | Path) else elves, stream.source) if elves else None

    checked: list[list[tuple[str, int]]] = []

    def check() -> None:
        """A source may name its programs again, at any time."""
        if stream.source.programs not in checked:
            stream.source.functions = stream.source.functions or _functions(stream.source.programs)
            checked[:] = stream.source.programs, _still_valid(stream)
        stream.source.programs = checked[1]

    def batches() -> Iterator[Batch]:
        for batch in stream:
            if placer:
                placer.update(batch)
            elif len(batch):
                check()
            yield batch
        if placer:
            stream.status.notes += placer.finish()
        else:
            check()

    return replace(stream, batches=batches())


def _functions(programs: list[tuple[str, int]]) -> Functions:
    functions = []
    for path, offset in programs:
        with suppress(OSError, StreamMinerError):
            functions += moved(read_program(path).functions, offset) if Path(path).is_file() else []
    return functions


def _still_valid(stream: Stream) -> list[tuple[str, int]]:
    source, known = stream.source, set(stream.source.functions)
    shipped = [(str(workload_path(source.name)), 0)] if source.name in WORKLOADS and known else []

    def is_same(path: str, offset: int) -> bool:
        with suppress(OSError, StreamMinerError):
            return Path(path).is_file() and known.issuperset(moved(read_program(path).functions, offset))
        return False

    valid = [own for own in source.programs if is_same(*own)] or [own for own in shipped if is_same(*own)]
    if source.programs and not valid and not shipped:
        note = f"{source.programs[0][0]} is gone or has changed, so there are no source lines: give that build as `elf`"
        stream.status.notes += [note] * (note not in stream.status.notes)
    return valid


class _Placer:
    """Calls land on the starts of functions, which shows how far a file was moved, and whether it is the right one."""

    def __init__(self, elves: Sequence[str | Path], source: Source) -> None:
        given = [re.fullmatch(r"(?s)(.*?)(?:@(0x[0-9a-fA-F]{1,16}))?", str(own)) for own in elves]
        self._programs = [(read_program(own[1]), int(own[2], 16) if own[2] else None) for own in given if own]
        self._source, self._targets, self._judged = source, np.empty(0, np.uint64), 0
        self._pcs: list[np.ndarray] = []
        self._step, self._events = _SAMPLE_STEP, 0
        self._place()

    def update(self, batch: Batch) -> None:
        if batch.values is not None and "call" in batch.names and len(self._targets) < _MOST_TARGETS:
            targets = batch.values[batch.types == batch.names.index("call")]
            if batch.pcs is not None and any(program.is_movable for program, _ in self._programs):
                jumps = batch[batch.has_type("branch_forward", "branch_backward")]  # a stub's, into a library
                is_far = np.abs((jumps.column("values") - jumps.column("pcs")).view(np.int64)) > _FAR_BYTES
                targets = np.append(targets, jumps.column("values")[is_far])
            self._targets = np.union1d(self._targets, targets)
        if batch.pcs is not None:
            self._pcs.append(batch.pcs[-self._events % self._step :: self._step].copy())
            if sum(map(len, self._pcs)) + len(self._pcs) > _MOST_SAMPLED:
                self._pcs, self._step = [np.concatenate(self._pcs)[::2]], 2 * self._step
        self._events += len(batch)
        if len(self._targets) > 1.25 * self._judged:
            self._place()
        self._source.functions, self._source.programs = self._functions, self._paths  # a live source may send its own

    def finish(self) -> list[str]:
        """What the user must know of files that do not fit."""
        self._place()
        pcs = np.concatenate([np.empty(0, np.uint64), *self._pcs])
        outside, notes = np.ones(np.count_nonzero(pcs), bool), []
        for (program, _), offset in zip(self._programs, self._offsets, strict=True):
            inside = np.zeros(len(outside), bool)
            for start, _, size in program.code if offset is not None else ():
                inside |= pcs[pcs > 0] - np.uint64(start + (offset or 0)) < size
            outside &= ~inside
            if len(outside) and not inside.any() and (offset is None or len(self._programs) == 1):
                remedy = (
                    f"if it was moved, give it as {program.path}@0xADDRESS"
                    if program.is_movable
                    else "is it that build?"
                )
                notes.append(f"{program.path}: its addresses do not match the run's: {remedy}")
        if not notes and len(outside) and outside.mean() >= _NOTED_SHARE:
            notes.append(
                f"{outside.mean():.0%} of the run lies outside the program: give its shared libraries as `elf` too"
            )
        return notes

    def _place(self) -> None:
        self._judged = len(self._targets)
        self._offsets = [
            _offset(program, self._targets) if given is None else given for program, given in self._programs
        ]
        placed = [
            (program, own) for (program, _), own in zip(self._programs, self._offsets, strict=True) if own is not None
        ]
        self._functions = self._source.functions = [
            own for program, offset in placed for own in moved(program.functions, offset)
        ]
        self._paths = self._source.programs = [(str(program.path.resolve()), offset) for program, offset in placed]


def _offset(program: Program, targets: np.ndarray) -> int | None:
    """Where the calls put a program: 0 unless they show otherwise, and None if they show that it is another."""
    names, starts = Names(program.functions), program.entries

    def fit(offset: int) -> tuple[int, int]:
        """The calls that land on a start, and those that land inside a function."""
        is_hit = np.isin(addresses := targets - np.uint64(offset), starts)
        return int(is_hit.sum()), int(np.count_nonzero(names.slots(addresses[~is_hit]) >= 0))

    offsets = [0]
    if program.is_movable:  # by whole pages
        votes = [
            target - starts[(starts % _PAGE_BYTES == target % _PAGE_BYTES) & (starts <= target)]
            for target in targets[-2048:]
        ]
        tried, counts = np.unique(np.concatenate([starts[:0], *votes]), return_counts=True)
        offsets += tried[np.argsort(-counts, kind="stable")[:_MOST_TRIED]].tolist()
    fits = {offset: fit(offset) for offset in offsets}
    best = max(offsets, key=lambda offset: fits[offset][0] - 3 * fits[offset][1])
    if fits[best][0] >= max(_FEWEST_CALLS, 3 * fits[best][1]):
        return best
    return None if fits[0][1] >= max(_FEWEST_CALLS, fits[0][0]) else 0
