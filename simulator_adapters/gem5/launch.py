"""Makes an unpatched gem5 write its debug log into a FIFO that is read as it runs."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from simulator_adapters.adapter import ReadOptions
from simulator_adapters.gem5 import DEBUG_FLAGS
from streamminer.errors import UsageError

if TYPE_CHECKING:
    from streamminer.events import Batch, Stream

_BINARY = re.compile(r"gem5([-_.][\w.-]*)?")


def _binary_index(command: Sequence[str]) -> int | None:
    """Where gem5 stands in a command, perhaps after a wrapper such as `nice` or `taskset`."""
    for index, word in enumerate(command):
        name = Path(word).name
        is_built = name.endswith((".opt", ".debug", ".fast", ".prof", ".perf"))
        if _BINARY.fullmatch(name) and (is_built or (index == 0 and "." not in name)):
            return index
    return None


def is_gem5(command: Sequence[str]) -> bool:
    return _binary_index(command) is not None


@dataclass(frozen=True)
class Gem5Log:
    """`command` is the one to start; it logs into `fifo`, and writes its other files to `folder`."""

    command: list[str]
    fifo: Path
    folder: Path
    title: str
    options: ReadOptions

    def stream(self, finished: Callable[[], bool]) -> Stream:
        """The events, until `finished()` says that gem5 has exited and the FIFO is drained."""
        from simulator_adapters.formats import stream_of
        from simulator_adapters.io.trace import Trace

        trace = Trace(self.fifo, replace(self.options, format="gem5"), finished)
        trace.name, trace.source.name, trace.folder = "gem5's log", self.title, self.folder
        stream = stream_of(trace)

        def batches(events: Iterator[Batch]) -> Iterator[Batch]:
            yield from events
            if not trace.head:
                raise trace.error("it is empty: check that the script starts a simulation, and any --debug-start")

        stream.batches = batches(iter(stream))
        return stream


@contextmanager
def gem5_log(command: Sequence[str], options: ReadOptions | None = None) -> Iterator[Gem5Log]:
    """A private FIFO for the block's duration."""
    index = _binary_index(command)
    if index is None:
        raise UsageError(f"{command[0]} is not gem5")
    if command[index].endswith((".fast", ".prof", ".perf")):
        raise UsageError(f"{command[index]} is built without tracing: use gem5.opt")
    script = next((at for at in range(index, len(command)) if command[at].endswith(".py")), len(command))
    if any(word.startswith("--debug-file") for word in command[index:script]):
        raise UsageError("leave out gem5's --debug-file: its log goes to streamminer, and `record` keeps the events")
    chosen = re.findall(r"\0(?:--outdir[=\0]|-d\0?)([^\0]+)", "\0".join(command[index:script]))
    outdir = Path(chosen[-1] if chosen else "m5out")
    with tempfile.TemporaryDirectory(prefix="streamminer-") as folder:
        fifo = Path(folder, "gem5.log").absolute()
        os.mkfifo(fifo, 0o600)
        # gem5 takes its own options before the script, and adds up repeated --debug-flags.
        added = [f"--debug-flags={DEBUG_FLAGS}", f"--debug-file={fifo}"]
        title = " ".join(Path(word).name for word in (command[index], *command[script : script + 1]))
        yield Gem5Log(
            [*command[: index + 1], *added, *command[index + 1 :]], fifo, outdir, title, options or ReadOptions()
        )
