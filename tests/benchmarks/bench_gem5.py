"""What attaching costs a real RISC-V gem5, in its own CPU seconds, and what sampling saves. It needs `gem5.opt`."""

import json
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.benchmarks.harness import SHARED, STREAMMINER, Row, Timing
from tests.gem5.programs import MACHINE, compiled

TIMER = (
    "import os, subprocess, sys; os.sched_setaffinity(0, [max(os.sched_getaffinity(0))]);"
    "*_, used = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0);"
    "print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, file=open('used', 'w'))"
)


def run(folder, script, *options):
    """gem5's CPU seconds and peak memory, and the result if `options` are those of a watch."""
    watch = [STREAMMINER, "watch", "--json", *options, "--"] if options else []
    command = [*watch, sys.executable, "-S", "-c", TIMER, "gem5.opt", *map(str, script)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    result = json.loads(done.stdout.splitlines()[-1]) if options else None
    return *map(float, Path(folder, "used").read_text().split()), result


def attached(folder, title, script, method="plugin"):
    """The two runs take turns on one core, so a host whose speed drifts slows both alike."""
    with tempfile.TemporaryDirectory() as other, ThreadPoolExecutor() as threads:
        beside = threads.submit(run, other, script)
        ours, alone = run(folder, script, "--gem5-method", method), beside.result()
    count, target = ours[2]["instructions"], None if method == "log" else 1 / 1.1
    timings = Timing(count, *ours[:2]), "gem5 alone", Timing(count, *alone[:2])
    return Row(
        f"gem5, through the {method.replace('plugin', 'plug-in')}", "live", title, *timings, target, "instructions"
    )


def sampled(folder, title, script):
    whole, ours = run(folder, script, "--top", "1"), run(folder, script, "--sample", "0.02")
    count, error = whole[2]["instructions"], ours[2]["sampling"]["ipc"] / whole[2]["ipc"] - 1
    timings = Timing(count, *ours[:2]), "all in detail", Timing(count, *whole[:2])
    return Row("gem5, 2% in detail", "live", f"{title}; IPC off by {error:+.1%}", *timings, 3, "instructions")


def rows():
    if not shutil.which("gem5.opt"):
        return
    with tempfile.TemporaryDirectory() as folder:

        def program(rounds):
            return compiled(Path(folder, f"{rounds}.elf"), f"-DROUNDS={rounds}")

        run(folder, [MACHINE, program(1)], "--top", "1")  # compiles the plug-in
        for cpu, rounds in (("O3CPU", 16), ("MinorCPU", 24), ("TimingSimpleCPU", 50), ("AtomicSimpleCPU", 100)):
            yield attached(folder, cpu, [MACHINE, program(rounds), "--cpu", cpu])
        if (board := SHARED / "gem5/board.py").exists():
            yield attached(folder, "O3CPU, Ruby", [board, program(12), "--ruby"])
        yield attached(folder, "O3CPU", [MACHINE, program(4)], "log")
        yield sampled(folder, "O3CPU, 4M instructions", [MACHINE, program(110)])
