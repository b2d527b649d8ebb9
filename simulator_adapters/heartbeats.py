"""The heartbeat lines of ChampSim's output, as a series of retired instructions."""

import re
from collections.abc import Iterator

import numpy as np

from simulator_adapters.trace import Trace
from streamminer.events import Batch

_HEARTBEAT = re.compile(rb"Heartbeat CPU +(\d{1,4}) +instructions: +(\d{1,18}) +cycles: +(\d{1,18})\s")


def read(trace: Trace) -> Iterator[Batch]:
    """The IPC that ChampSim prints restarts after warm-up, so only its running totals are used."""
    totals: dict[int, int] = {}
    latest = 0
    for block in trace.lines(whole=rb".*(IPC.*|sec\))"):
        rows, failure = [], None
        for match in _HEARTBEAT.finditer(block.data):
            core, total, cycle = map(int, match.groups())
            if cycle < latest or total < totals.get(core, 0):
                failure = trace.error("the totals go back: keep each run in its own file", block.line_at(match.start()))
                break
            rows.append((cycle, total - totals.get(core, 0), core))
            totals[core], latest = total, cycle
        cycles, counts, cores = np.array(rows, np.int64).reshape(-1, 3).T
        yield Batch(cycles, np.zeros(len(rows)), ("commit",), None, counts, cores if any(totals) else None, counts)
        if failure:
            raise failure
    if not totals:
        raise trace.error("no `Heartbeat CPU` line: run ChampSim for longer, and without --hide-heartbeat")
