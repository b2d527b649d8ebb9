"""Basic-block vectors in SimPoint's format, as gem5 and Valgrind's exp-bbv write them."""

import glob
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from simulator_adapters.io.trace import Trace, open_file
from simulator_adapters.scanning import Spans, Vocabulary, count_before
from streamminer.events import Batch, Functions

_COLON = ord(":")
_COMPRESSIONS = ("", ".gz", ".xz", ".bz2", ".zst")
_COMPRESSED = r"\.(gz|xz|bz2|zst)$"
_MOST_IN_INTERVAL = 2**50
_LONGEST_BLOCK_BYTES = 64


def read(trace: Trace) -> Iterator[Batch]:
    path = trace.options.pc_file or _file_beside(trace.path)
    if threads := _other_threads(Path(trace.path)):
        trace.note(f"holds only the first thread; Valgrind wrote the others to {', '.join(threads[:8])}")
    if path is None:
        trace.note("blocks are known by number, which differs between runs: to compare runs, give `pc_file`")
        return _batches(trace, None)
    ids, addresses, functions = _read_addresses(path)
    trace.source.functions = trace.source.functions or functions
    return _batches(trace, (path, ids, addresses))


def _other_threads(path: Path) -> list[str]:
    """exp-bbv adds `.2` to the name for the second thread, and so on."""
    name = re.sub(_COMPRESSED, "", path.name)
    found = (own.name for own in path.parent.glob(glob.escape(name) + ".[0-9]*"))
    return sorted(own for own in found if re.sub(_COMPRESSED, "", own)[len(name) + 1 :].isdecimal())


def _file_beside(path: str) -> Path | None:
    """`run.pc` for `run.bb` and `run.bb.2`, and `pc.out.7` for `bb.out.7`, however each is compressed."""
    name = re.sub(_COMPRESSED, "", Path(path).name)
    other = re.sub(r"^bb(\.out(\.\d+)?)(\.\d+)?$", r"pc\1", re.sub(r"\.bbv?(\.\d+)?$", ".pc", name))
    candidates = (Path(path).with_name(other + suffix) for suffix in _COMPRESSIONS if other != name)
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _batches(trace: Trace, known: tuple[str | Path, np.ndarray, np.ndarray] | None) -> Iterator[Batch]:
    retired = 0
    for block in trace.lines(complete=rb"#.*"):
        lines, line_numbers = Spans.content(block)
        words, owners = lines.skip(1).split(_COLON)
        numbers, rest = words.leading_number()
        is_bad = (lines.letters() != ord("T")) | (np.bincount(owners, minlength=len(lines)) % 2 == 1)
        is_bad[owners[(rest.lengths > 0) | (numbers > _MOST_IN_INTERVAL)]] = True
        sound, cause = count_before(is_bad), "not `T:block:count :block:count ...`: mend the line"
        pairs = int(np.searchsorted(owners, sound))
        blocks, counts, owners = numbers[:pairs:2], numbers[1:pairs:2], owners[:pairs:2]
        if known:
            path, ids, addresses = known
            slots = np.minimum(np.searchsorted(ids, blocks), len(ids) - 1)
            if (unknown := ids[slots] != blocks).any():
                sound = int(owners[unknown.argmax()])
                cause = f"block {blocks[unknown.argmax()]} is not in {path}: give this run's `pc_file`"
            blocks = addresses[slots]
        ends = retired + np.cumsum(np.bincount(owners, counts, 1).astype(np.int64))
        retired = int(ends[-1])
        batch = Batch(ends[owners], np.zeros(len(owners)), ("block",), blocks, counts, None, counts)
        yield batch[: np.searchsorted(owners, sound)]
        if sound < len(lines):
            raise trace.error(cause, int(line_numbers[sound]))


def _read_addresses(path: str | Path) -> tuple[np.ndarray, np.ndarray, Functions]:
    """From lines `F:block:address:function`: the sorted block numbers, their addresses, and the functions."""
    names, parts = Vocabulary(), []
    with open_file(path) as trace:
        for block in trace.lines(complete=rb"F:\d+:\w+:.*"):
            lines = Spans.lines(block.data)
            ids, rest = lines[lines.which(b"F:") == 0].skip(2).leading_number()
            addresses, rest = rest.skip(1).leading_number(16)
            parts.append((ids, addresses, names.ids(rest.skip(1))))
    ids, addresses, name_ids = map(np.concatenate, zip(*parts, strict=True))
    if not len(ids):
        raise trace.error("no `F:block:address:function` line: give the file of exp-bbv's --pc-out-file")
    blocks = sorted(zip(addresses.tolist(), name_ids.tolist(), strict=True))
    runs = [(names.words[name], [address for address, _ in run]) for name, run in groupby(blocks, lambda pair: pair[1])]
    limits = [starts[0] for _, starts in runs[1:]] + [2**64]
    functions = [
        (starts[0], max(min(starts[-1] + _LONGEST_BLOCK_BYTES, limit) - starts[0], 1), name)
        for (name, starts), limit in zip(runs, limits, strict=True)
        if name
    ]
    order = np.argsort(ids)
    return ids[order], addresses[order], functions
