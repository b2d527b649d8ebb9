"""Output files that appear whole or not at all, and replace only an earlier output of their own kind."""

import os
import re
import secrets
import signal
import stat
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from streamminer.errors import StreamMinerError, UsageError

RECORDING, EVENTS, OTHER = "a recording", "a table of events", "something that streamminer did not write"
_STARTS = {
    RECORDING: rb"\x89SMR",
    "a phase model": rb"SMPHASES",
    "a matrix": rb"\x93NUMPY..([^\n]*)",
    "a speed model": rb'\{"format":"streamminer ',
    "saved results": rb'\{"version":\d+,"(\w+)',
    "a timeline": rb'\{"traceEvents":\[\{"ph":"M","name":"process_name","args":',
    "a report": rb"<!DOCTYPE html>.*streamminer report</title>",
    "a diagram": rb"digraph phases",
}
"""A group holds what must agree too: a matrix's type and shape, or the first field of one command's results."""
_TIME_COLUMNS = {"time", "timestamp", "tick", "cycle", "date"}
_HEAD_BYTES, _TELLING_BYTES = 1 << 16, 256


class _Contents(NamedTuple):
    """What a file holds. Two of one kind stand for each other if they have mostly the same `marks`."""

    kind: str
    marks: frozenset[object] = frozenset()

    def gives_way_to(self, new: "_Contents") -> bool:
        return self.kind == new.kind and 2 * len(self.marks & new.marks) >= len(self.marks)


def check_output(
    output: str | Path | None,
    inputs: Iterable[str | Path | None] = (),
    suffixes: Sequence[str] = (),
    of_events: bool = False,
) -> None:
    """Refuse before the work, rather than after it, an output that cannot be written or would replace an input.

    With `suffixes`, its name must end in one of them, unless it is a pipe or a device. Unless it is `of_events`,
    it can replace no trace.
    """
    if output is None:
        return
    target = Path(output).resolve()
    streamed = Path(output).is_fifo() or Path(output).is_char_device()
    if suffixes and not streamed and Path(output).suffix.lower() not in suffixes:
        raise UsageError(f"{output}: the name must end in {', '.join(suffixes)}")
    if target in {Path(path).resolve() for path in inputs if path}:
        raise UsageError(f"{output} is also an input: write to another file")
    if target.is_dir():
        raise StreamMinerError(f"{output}: is a folder: give the name of a file")
    if not target.parent.is_dir():
        raise StreamMinerError(f"{output}: its folder does not exist")
    if (old := _contents(target)) and (old.kind == OTHER or (old.kind in (RECORDING, EVENTS) and not of_events)):
        raise _refusal(output, old)


@contextmanager
def atomic_output(path: str | Path, kind: str | None = None) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place, with its mode, only once the block has finished without error.

    If a file of another kind is there, it stays. With a `kind`, that is refused at once.
    """
    target = Path(path)
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    if kind and (old := _contents(target)) and old.kind != kind:
        raise _refusal(path, old)
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial{target.suffix}")
    try:
        with unwinding(), partial.open("xb") as file:
            with suppress(FileNotFoundError, PermissionError):
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
                os.fchown(file.fileno(), -1, target.stat().st_gid)
            yield file
            file.flush()
            os.fsync(file.fileno())
        old, new = _contents(target), _contents(partial)
        if old and not (old.gives_way_to(new) if new else old.kind == "a table"):
            partial.replace(aside := target.with_name(f"new-{secrets.token_hex(2)}-{target.name}"))
            raise _refusal(path, old, f"the output is in {aside}")
        partial.replace(target)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def _refusal(path: str | Path, old: _Contents, remedy: str = "remove it, or choose another name") -> UsageError:
    return UsageError(f"{path}: already holds {old.kind}, which this output may not replace: {remedy}")


def _contents(path: Path) -> _Contents | None:
    """None for a file that is absent or empty. A trace could be the user's own, so only the same run replaces it."""
    if not path.is_file() or not path.stat().st_size:
        return None
    from xopen import xopen

    with path.open("rb") as raw:
        try:
            head = xopen(raw, "rb", threads=0).read(_HEAD_BYTES)
        except Exception:  # each decompressor has errors of its own
            return _Contents(OTHER, frozenset([path]))
    if not head:
        return None
    for kind, start in _STARTS.items():
        if found := re.match(start, head, re.DOTALL):
            return _Contents(kind, frozenset(found.groups()))
    if path.suffix in (".simpoints", ".weights") and re.match(rb"[\d.]+ \d+\n", head):
        return _Contents("simulation points")
    line = head.partition(b"\n")[0].decode("latin-1")
    names = re.findall(r'"(\w+)":', line) if line.startswith("{") else re.split("[,\t ]", line)
    if head.startswith(b"PAR1"):
        import polars

        with suppress(polars.exceptions.PolarsError):
            rows = polars.scan_parquet(path, glob=False).head(16).collect()
            names, head = rows.columns, str(rows.rows()).encode()
    if len(names) < 2 or not all(re.fullmatch(r"[a-z][^\s,]*", name) for name in names[:2]):
        return _Contents(OTHER, frozenset([head[:_TELLING_BYTES]]))
    if names[0] in _TIME_COLUMNS or {"time", "type"} <= set(names):
        return _Contents(EVENTS, frozenset([head[:_TELLING_BYTES]]))
    return _Contents("a table", frozenset(names))


@contextmanager
def unwinding() -> Iterator[None]:
    """Inside the block, a SIGTERM that would end Python on the spot lets it remove its temporary files first."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def private_folder() -> Path:
    """This user's folder for sockets and the like, made on first use."""
    folder = Path(os.environ.get("TMPDIR") or "/tmp").absolute() / f"streamminer-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise StreamMinerError(f"{folder}: not a folder that only you can use: remove it, or set TMPDIR")
    return folder
