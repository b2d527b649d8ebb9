"""A study of a sweep. Its runs are hard links to two real recordings, and each is read in full."""

import os
import tempfile
from pathlib import Path

from replay_tools.recording import Recording
from streamminer.api.studying import study
from tests.benchmarks.bench_comparison import MACHINES, recording
from tests.benchmarks.harness import STREAMMINER, Row, scratch, timed, timed_command


def sweep(folder, programs, machines, instructions):
    """Gives the number of events in all."""
    real, events = [recording("mixed", machine, instructions) for machine in MACHINES], 0
    for number in range(programs * machines):
        source = real[number % machines % 2]
        Path(folder, f"program{number // machines}.rob{16 << number % machines}.smr").hardlink_to(source)
        events += Recording(source).events
    return events


def rows_for(programs, machines, instructions):
    with tempfile.TemporaryDirectory(dir=scratch()) as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/.cache"
        events, runs = sweep(folder, programs, machines, instructions), programs * machines
        described, command = f"{runs} runs of {events / runs / 1e6:.2g}M events", [STREAMMINER, "study", folder]
        one = timed_command([STREAMMINER, "mine", next(Path(folder).glob("*.smr"))], events / runs)
        yield Row("study", "command", described, timed_command(command, events, repeats=1), "mine each run", one)
        again = timed_command([*command, "--output", f"{folder}/.study.html"], events, repeats=1)
        yield Row("study again, with its page", "command", described, again, "mine each run", one)
        yield Row("study again", "API", described, timed(lambda: study(folder), events), "mine each run", one)


def rows():
    yield from rows_for(6, 5, 7_000_000)
    yield from rows_for(30, 10, 70_000)
