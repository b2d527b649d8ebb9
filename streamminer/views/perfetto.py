"""A timeline in the Chrome JSON trace format, which Perfetto opens. One cycle shows as one microsecond."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from streamminer.errors import StreamMinerError
from streamminer.files import atomic_output
from streamminer.results.result import encode
from streamminer.results.timeline import Timeline

MAX_MICROSECONDS = 2**53
"""Perfetto keeps signed 64-bit nanoseconds, and drops events before time 0."""

_PROCESS = {"pid": 1, "tid": 1}


def origin_cycle(timeline: Timeline) -> int:
    """The cycle shown as time 0: cycle 0 wherever Perfetto can hold the run's own cycles."""
    if timeline.last_cycle - timeline.first_cycle >= MAX_MICROSECONDS:
        raise StreamMinerError(f"{timeline.name}: too long for Perfetto: give `clock_period`, or `start` and `end`")
    return 0 if timeline.first_cycle >= 0 and timeline.last_cycle < MAX_MICROSECONDS else timeline.first_cycle


def write_perfetto(timeline: Timeline, path: str | Path) -> None:
    origin = origin_cycle(timeline)
    about = {"time": "one microsecond is one cycle", "origin_cycle": origin, "notes": timeline.notes}
    with atomic_output(path) as file:
        file.write(encode({"traceEvents": list(_events(timeline, origin)), "otherData": about}).encode())


def _events(timeline: Timeline, origin: int) -> Iterator[dict[str, Any]]:
    yield {"ph": "M", "name": "process_name", "args": {"name": timeline.name or "run"}, **_PROCESS}
    yield {"ph": "M", "name": "thread_name", "args": {"name": "phases"}, **_PROCESS}
    for first, last, name in timeline.phases:
        yield {"ph": "X", "cat": "phase", "name": name, "ts": first - origin, "dur": last + 1 - first, **_PROCESS}
    # A counter holds its value for ever, so a last point ends it.
    for cycle, ipc in (*timeline.ipc, (timeline.last_cycle + 1, 0.0)) if timeline.ipc else ():
        yield {"ph": "C", "name": "IPC", "ts": cycle - origin, "args": {"value": ipc}, **_PROCESS}
    causes = dict.fromkeys((name for _, shares in timeline.causes for name in shares), 0.0)
    for cycle, shares in (*timeline.causes, (timeline.last_cycle + 1, {})) if causes else ():
        yield {"ph": "C", "name": "share of cycles", "ts": cycle - origin, "args": causes | shares, **_PROCESS}
    # Minimal occurrences may overlap without nesting, which only asynchronous slices can do.
    numbers = count(1)
    for track in timeline.tracks:
        for first, last, occurrences in track.slices:
            own = {"cat": "episode", "name": track.name, "id2": {"local": hex(next(numbers))}, **_PROCESS}
            yield {"ph": "b", "ts": first - origin, "args": {"occurrences": occurrences}, **own}
            yield {"ph": "e", "ts": last + 1 - origin, **own}
