"""A long run through `watch` with phases on: `python -m tests.benchmarks.soak [MILLIONS_OF_EVENTS]` (1,000).

Prints the miner's memory and rate for each tenth of the run. Fails if memory grows or the rate falls.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median

from simulator_adapters.builtin import simulate
from streamminer.events import Batch
from streamminer.phases import train
from streamminer.wire.publisher import Publisher
from tests.benchmarks.harness import STREAMMINER

MOST_GROWTH = 1.1
LEAST_RATE = 0.85


def megabytes(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def soak(folder, events):
    """(events per second, megabytes) of each tenth. Runs on three inputs follow each other without end."""
    train([simulate("mixed", seed=1)]).save(model := folder / "model")
    streams = [simulate("mixed", seed=seed) for seed in (2, 3, 4)]
    runs = [Batch.join(list(stream)) for stream in streams]
    command = [STREAMMINER, "watch", "--json", "--top", "10", "--model", model, "--endpoint", f"ipc://{folder}/run"]
    tenths, cycle, turn = [], 0, 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watch, ThreadPoolExecutor(1) as pool:
        lines = pool.submit(list, watch.stdout)
        with Publisher(command[-1], source=streams[0].source) as publisher:
            for tenth in range(1, 11):
                start, left = time.perf_counter(), events // 10
                while left:
                    run = runs[turn % len(runs)][:left]
                    publisher.publish(replace(run, times=run.times + cycle))
                    cycle, turn, left = cycle + int(run.times[-1]) + 1, turn + 1, left - len(run)
                tenths.append((events / 10 / (time.perf_counter() - start), megabytes(watch)))
                print(
                    f"| {tenth * events / 1e7:,.0f}M | {tenths[-1][0] / 1e6:.1f}M | {tenths[-1][1]:.0f} |", flush=True
                )
        report = json.loads(lines.result()[-1])
    assert (watch.returncode, report["events"], report["complete"]) == (0, events, True)
    assert report["phases"]
    return tenths


if __name__ == "__main__":
    print("| Events | Per second | Resident MB |\n|--:|--:|--:|")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        rates, memory = zip(*soak(Path(name), int((sys.argv[1:] or [1000])[0]) * 10**6), strict=True)
    # The first tenth holds the start-up.
    growth, kept = max(memory[-3:]) / max(memory[1:4]), median(rates[-3:]) / median(rates[1:4])
    print(f"\nThe end has {growth:.2f} times the memory and {kept:.2f} times the rate of the start.")
    sys.exit(growth > MOST_GROWTH or kept < LEAST_RATE)
