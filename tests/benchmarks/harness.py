"""Times a job, and pairs it with its baseline as one row of the table."""

import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SHARED = Path(__file__).resolve().parents[3] / "shared"
STREAMMINER = str(Path(sys.executable).with_name("streamminer"))


@dataclass(frozen=True)
class Timing:
    items: float
    seconds: float
    peak_megabytes: float

    @property
    def rate(self):
        return self.items / self.seconds


@dataclass(frozen=True)
class Row:
    """`interface` is "API", "command" or "live". `target` is the least wanted ratio to the baseline."""

    feature: str
    interface: str
    input: str
    ours: Timing
    baseline_name: str
    baseline: Timing
    target: float | None = None
    unit: str = "events"


def timed(job, items, repeats=3, clock=time.process_time):
    """The best of `repeats` calls of `job()`, in CPU seconds, so the first may load or compile kernels."""
    Path("/proc/self/clear_refs").write_text("5")  # restart the peak memory
    seconds = []
    for _ in range(repeats):
        start = clock()
        job()
        seconds.append(clock() - start)
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])
    return Timing(items, min(seconds), peak / 1024)


def timed_command(command, items, repeats=2, wall=False):
    """The best of `repeats` runs of a command, start-up included, in CPU seconds unless `wall`."""
    # A child's peak memory starts at its parent's, so a small go-between starts the command.
    between = (
        "import os, subprocess, sys, time; start = time.perf_counter();"
        "_, status, used = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0);"
        "figures = used.ru_utime + used.ru_stime, time.perf_counter() - start, used.ru_maxrss / 1024;"
        "print(*figures, file=open(sys.argv[1], 'w')); sys.exit(bool(status))"
    )
    runs = []
    for _ in range(repeats):
        with tempfile.NamedTemporaryFile("r") as figures:
            arguments = [sys.executable, "-S", "-c", between, figures.name, *map(str, command)]
            done = subprocess.run(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
            assert done.returncode == 0, done.stderr
            cpu, elapsed, peak = map(float, figures.read().split())
        runs.append(Timing(items, elapsed if wall else cpu, peak))
    return min(runs, key=lambda run: run.seconds)


def scratch():
    """A folder that keeps generated inputs between runs."""
    folder = Path(os.environ.get("BENCHMARK_INPUTS", Path(__file__).resolve().parents[2] / "build" / "benchmarks"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder
