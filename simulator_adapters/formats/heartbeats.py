"""The heartbeat lines of ChampSim's output, as a series of retired instructions."""

from collections.abc import Iterator

import numpy as np

from simulator_adapters.io.trace import Trace
from simulator_adapters.scanning import Spans, count_before
from streamminer.events import Batch

_CORES = 1 << 16


def read(trace: Trace) -> Iterator[Batch]:
    """The IPC that ChampSim prints restarts after warm-up, so only its running totals are used."""
    totals: dict[int, int] = {}
    latest = 0
    for block in trace.lines(complete=rb".*(IPC.*|sec\))"):
        lines = Spans.lines(block.data).after(b"Heartbeat CPU")
        rows = np.flatnonzero(lines.lengths > 0)
        lines = lines[rows]
        cores, retired, cycles = (lines.after(label).integers() for label in (b" ", b"instructions:", b"cycles:"))
        counts = np.empty_like(retired)
        for core in np.unique(cores).tolist():
            own = retired[cores == core]
            counts[cores == core], totals[core] = np.diff(own, prepend=totals.get(core, 0)), own[-1]
        is_garbled = ~lines.contains(b"cycles:") | (cores < 0) | (cores >= _CORES)
        sound = count_before(is_garbled | (counts < 0) | (np.diff(cycles, prepend=latest) < 0))
        batch = Batch(cycles, np.zeros(len(rows)), ("commit",), None, counts, cores if any(totals) else None, counts)
        yield batch[:sound]
        if sound < len(rows):
            cause = (
                "a garbled heartbeat: remove it" if is_garbled[sound] else "the totals go back: give one run to a file"
            )
            raise trace.error(cause, block.first_line + int(rows[sound]))
        latest = cycles.max(initial=latest)
    if not totals:
        raise trace.error("no `Heartbeat CPU` line: run ChampSim for longer, and without --hide-heartbeat")
