"""Output files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from streamminer.errors import StreamMinerError, UsageError


def check_output(
    output: str | Path | None, inputs: Iterable[str | Path | None] = (), suffixes: Sequence[str] = ()
) -> None:
    """Refuse before the work, rather than after it, an output that cannot be written or would replace an input.

    With `suffixes`, its name must end in one of them, unless it is a pipe or a device.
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


@contextmanager
def atomic_output(path: str | Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once the block has finished without error."""
    target = Path(path)
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
