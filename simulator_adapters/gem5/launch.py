"""Makes any gem5 that a command starts publish its run. The command itself is left as it is."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from simulator_adapters.adapter import ReadOptions
from simulator_adapters.gem5.handover import FOLDER_VARIABLE, MULTISIM, Log, variable
from streamminer.errors import UsageError
from streamminer.option_kinds import Kind, Options, choice, option, several

if TYPE_CHECKING:
    from streamminer.events import Batch, Stream

GEM5 = "gem5"
SITE = Path(__file__).resolve().parent / "site"
_BINARY = re.compile(r"(?:^|[\s/])gem5[\w.-]*\.(?:opt|debug|fast)(?:\s|$)")
_ELSEWHERE = ("docker", "podman", "kubectl", "ssh", "srun", "sbatch", "qsub", "bsub", "sudo")


@dataclass(frozen=True, kw_only=True)
class Gem5Options(Options):
    gem5_source: str | Path | None = option(
        None, Kind("FOLDER", os.fspath), GEM5, "The source tree or build folder, if the binary was moved out of it."
    )
    gem5_events: Sequence[str] = option(
        (), several(choice("tlb", "dram")), GEM5, "Also send the misses of TLBs, or of DRAM rows."
    )
    gem5_method: str = option(
        "plugin",
        choice("plugin", "log", "none"),
        GEM5,
        "How events leave gem5; none is for a gem5 that was patched to publish by itself.",
    )


def environment(command: Sequence[str], options: Gem5Options, folder: Path) -> dict[str, str]:
    """The variables to add for `command`. One whose gem5 they cannot reach is refused."""
    if options.gem5_method == "none":
        return {}
    if _BINARY.search(" ".join(command)):
        if (wrapper := Path(command[0]).name) in _ELSEWHERE:
            raise UsageError(
                f"a gem5 that {wrapper} starts is out of reach: run this watch there, or set PYTHONPATH={SITE} and "
                "STREAMMINER_ENDPOINT for it there, and attach with `endpoint`"
            )
        if "gem5.utils.multisim" in command:
            raise UsageError(MULTISIM)
    if options.gem5_source and not Path(options.gem5_source).is_dir():
        raise UsageError(f"`gem5_source={options.gem5_source}`: no such folder")
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(SITE), os.environ.get("PYTHONPATH")])),
        FOLDER_VARIABLE: str(folder),
        variable("gem5_method"): options.gem5_method,
        variable("gem5_events"): ",".join(options.gem5_events),
        variable("gem5_source"): str(Path(options.gem5_source).resolve()) if options.gem5_source else "",
    }


def log_stream(log: Log, options: ReadOptions, finished: Callable[[], bool]) -> Stream:
    """The events of the log, until `finished()` says that gem5 has exited and all of it is read."""
    from simulator_adapters.formats import stream_of
    from simulator_adapters.io.trace import Trace

    trace = Trace(log.path, replace(options, format="gem5"), finished)
    trace.name, trace.folder = "gem5's log", Path(log.folder)
    trace.source.name, trace.source.machine = log.name, log.machine
    trace.source.programs = [(path, 0) for path in log.programs]
    trace.status.notes += log.notes
    stream = stream_of(trace)

    def batches(events: Iterator[Batch]) -> Iterator[Batch]:
        yield from events
        if not trace.head:
            raise trace.error("it is empty: check any --debug-start")

    stream.batches = batches(iter(stream))
    return stream
