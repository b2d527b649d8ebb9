"""The error of `watch --sample 0.02` beside periodic samples and SimPoint, at the same budget.

    python -m tests.benchmarks.sampling [WORKLOAD...]

Each run has 32M instructions, and takes about ten seconds. SimPoint 3.2 is run if `simpoint` is on the PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from simulator_adapters.builtin.catalogue import MACHINES, WORKLOADS, RunOptions
from simulator_adapters.builtin.simulation import publish_steered, simulate
from streamminer.api.steering import steered
from streamminer.options import Connection
from streamminer.wire.advice import STEERED_VARIABLE
from streamminer.wire.subscriber import Subscriber

SHARE, INSTRUCTIONS, PERIODIC_INTERVAL, SIMPOINT_INTERVAL = 0.02, 32_000_000, 5_000, 20_000
RUN = {"seed": 7, "repeat": 100_000, "scale": 3, "max_instructions": INSTRUCTIONS}
DESIGNED_ON = ("alias", "compress", "hash", "mixed", "queens", "sort", "stream")
"""With another seed and scale. The other workloads played no part."""


def in_detail(workload, machine):
    """The cycles of each short interval, and the instructions at each address in each long one."""
    edges, vectors, done = [0], np.zeros((INSTRUCTIONS // SIMPOINT_INTERVAL, 1024), np.int64), 0
    for batch in simulate(workload, machine, **RUN):
        commits = batch.has_type("commit")
        times, pcs = batch.times[commits], batch.pcs[commits].astype(np.int64)
        edges += times[(-done - 1) % PERIODIC_INTERVAL :: PERIODIC_INTERVAL].tolist()
        np.add.at(vectors.ravel(), (done + np.arange(len(pcs))) // SIMPOINT_INTERVAL * 1024 + pcs // 4 % 1024, 1)
        done += len(pcs)
    return np.diff(edges), vectors


def by_steering(workload, machine, folder):
    endpoint = f"ipc://{folder}/run"
    with ThreadPoolExecutor(1) as pool, Subscriber(endpoint) as miner:
        running = pool.submit(
            publish_steered, workload, machine, RunOptions(**RUN), Connection(endpoint=endpoint), None
        )
        for _ in steered(miner.stream, SHARE, advise=miner.advise):
            pass
        running.result()
    return miner.stream.status.sampling


def by_simpoint(cycles, vectors, folder):
    """With as many points as the budget allows."""
    if not shutil.which("simpoint"):
        return np.nan
    lines = ("T" + " ".join(f":{column + 1}:{row[column]}" for column in np.flatnonzero(row)) for row in vectors)
    Path(folder, "bb").write_text("\n".join(lines) + "\n")
    options = f"-loadFVFile bb -k {round(SHARE * len(vectors))} -saveSimpoints points -saveSimpointWeights weights"
    subprocess.run(["simpoint", *options.split()], cwd=folder, check=True, capture_output=True)
    points, weights = (np.loadtxt(Path(folder, name), ndmin=2)[:, 0] for name in ("points", "weights"))
    return SIMPOINT_INTERVAL / (weights @ cycles.reshape(len(vectors), -1).sum(axis=1)[points.astype(int)])


def measure(workload, machine):
    cycles, vectors = in_detail(workload, machine)
    true, period = INSTRUCTIONS / cycles.sum(), round(1 / SHARE)
    periodic = np.mean([abs(cycles.mean() / cycles[start::period].mean() - 1) for start in range(period)])
    with tempfile.TemporaryDirectory() as folder:
        found, simpoint = by_steering(workload, machine, folder), by_simpoint(cycles, vectors, folder)
    bounds = (found.high - found.low) / 2 / true, found.low <= true <= found.high
    return abs(found.ipc / true - 1), periodic, abs(simpoint / true - 1), *bounds, found.detailed_share


def show(name, rows):
    print(f"| {name} | {' | '.join(f'{own:.2%}' for own in np.mean(rows, axis=0))} | {np.max(rows, axis=0)[0]:.2%} |")


if __name__ == "__main__":
    os.environ[STEERED_VARIABLE] = "1"
    print("| Workload | Steered | Periodic | SimPoint | Bounds, ± | They held | In detail | Steered, at worst |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    groups = {"used in the design": [], "held out": []}
    for workload in sys.argv[1:] or WORKLOADS:
        show(workload, rows := [measure(workload, machine) for machine in MACHINES])
        groups["used in the design" if workload in DESIGNED_ON else "held out"] += rows
    for name, rows in groups.items():
        if rows:
            show(f"{len(rows)} runs {name}", rows)
