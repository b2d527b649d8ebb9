"""The error of `watch --sample 0.02` beside periodic samples and SimPoint, at the same budget.

    python -m tests.benchmarks.sampling [WORKLOAD...]

Each run has 32M instructions, and takes about ten seconds. SimPoint 3.2 is run if `simpoint` is on the PATH.
"""

import shutil
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from simulator_adapters.builtin.catalogue import MACHINES, WORKLOADS, RunOptions
from simulator_adapters.builtin.listing import NAMES
from simulator_adapters.builtin.simulation import publish_steered, simulate
from streamminer.events import Batch
from streamminer.options import Connection
from streamminer.phases.sampling.sampler import Sampler
from streamminer.wire.advice import ASK, SKIP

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


class Direct(AbstractContextManager):
    """A publisher and its miner in one. The advice depends on the events alone, so the sockets can be left out."""

    def __init__(self):
        self.sampler, self._names, self._skipped = Sampler(SHARE), (*NAMES, ASK, SKIP), []

    def __exit__(self, *_):
        self.advise()

    def publish(self, batch):
        list(self.sampler.update(replace(batch, names=self._names)))

    def skip(self, pcs):
        self._skipped.append(pcs.copy())

    def advise(self):
        pcs = np.concatenate([*self._skipped, [0]])
        self._skipped, types = [], np.full(len(pcs), len(NAMES) + 1)
        types[-1] -= 1
        self.publish(Batch(0 * types, types, (), pcs, np.ones(len(pcs))))
        return self.sampler.advice()


def by_steering(workload, machine):
    with mock.patch("streamminer.wire.publisher.Publisher", return_value=(miner := Direct())):
        publish_steered(workload, machine, RunOptions(**RUN), Connection(), None)
    return miner.sampler.estimate()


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
        found, simpoint = by_steering(workload, machine), by_simpoint(cycles, vectors, folder)
    bounds = (found.high - found.low) / 2 / true, found.low <= true <= found.high
    return abs(found.ipc / true - 1), periodic, abs(simpoint / true - 1), *bounds, found.detailed_share


def show(name, rows):
    print(f"| {name} | {' | '.join(f'{own:.2%}' for own in np.mean(rows, axis=0))} | {np.max(rows, axis=0)[0]:.2%} |")


if __name__ == "__main__":
    print("| Workload | Steered | Periodic | SimPoint | Bounds, ± | They held | In detail | Steered, at worst |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    groups = {"used in the design": [], "held out": []}
    for workload in sys.argv[1:] or WORKLOADS:
        show(workload, rows := [measure(workload, machine) for machine in MACHINES])
        groups["used in the design" if workload in DESIGNED_ON else "held out"] += rows
    for name, rows in groups.items():
        if rows:
            show(f"{len(rows)} runs {name}", rows)
