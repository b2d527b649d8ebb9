"""Trains the demo's phase model in a process of its own, so that the run need not wait for it or for its kernels."""

from __future__ import annotations

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from streamminer import phases
from streamminer.cli.keeper import ending
from streamminer.errors import StreamMinerError

if TYPE_CHECKING:
    from streamminer.phases import PhaseModel

WORKLOAD, MACHINE, SCALE = "mixed", "wide", 2
TRAINING_SEED, TRAINING_ROUNDS = 1, 3


@contextmanager
def model_in_training() -> Iterator[Future[PhaseModel]]:
    """Leaving the block stops the training. It has its own process group, which Ctrl-C does not reach."""
    with tempfile.NamedTemporaryFile() as saved, ThreadPoolExecutor(1) as waiter:
        command = [sys.executable, "-P", "-m", __name__, saved.name]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0
        )

        def trained() -> PhaseModel:
            said = process.communicate()[0].decode(errors="replace").splitlines()
            if process.returncode:
                raise StreamMinerError(f"training failed: {said[-1] if said else ending(process.returncode)}")
            return phases.load_model(saved.name)

        try:
            yield waiter.submit(trained)
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def _train(path: str) -> None:
    import numpy as np

    from simulator_adapters.builtin import simulate

    os.nice(5)  # the first screen comes first
    # A toy model compiles what training and tracking share, while the watched simulator compiles its own kernels.
    # A second process then leaves the forecaster's kernels in the cache for the miner.
    toy = phases.train(np.eye(2).repeat(16, axis=0))
    compiler = multiprocessing.get_context("fork").Process(target=phases.Forecaster, args=[toy, False])
    compiler.start()
    phases.train(simulate(WORKLOAD, MACHINE, TRAINING_SEED, repeat=TRAINING_ROUNDS, scale=SCALE)).save(path)
    compiler.join()


if __name__ == "__main__":
    _train(sys.argv[1])
