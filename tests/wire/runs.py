"""Made-up runs, and real publisher processes that send them."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from streamminer.events import COLUMNS, Batch

HERE = Path(__file__).parent
INCLUDE = HERE.parents[1] / "simulator_adapters" / "include"
TIMING_FIELDS = ("name", "machine", "progress", "events_per_second")


def looping_run(events, seed=0, types=6):
    """Three loops that take turns, with a little noise. Types first appear in the order of their numbers."""
    rng = np.random.default_rng(seed)
    step = np.cumsum(np.where(rng.random(events) < 0.002, 7, 1)) % 40 + np.arange(events) // 50_000 % 3 * 40
    body = np.random.default_rng(0)
    kinds = np.where(body.random(120) < 0.5, 0, body.integers(1, types, 120))[step]
    kinds[:types] = np.arange(types)[:events]
    times = np.cumsum(body.integers(0, 3, 120)[step])
    names = ("commit", "load", *(f"type {number}" for number in range(2, types)))
    return Batch(times, kinds, names, 0x1000 + 4 * step, np.where(kinds == 1, 0x8000 + np.arange(events) * 4, 0))


def write_rows(batch, path):
    rows = np.zeros((len(batch), 6), np.uint64)
    for number, name in enumerate(("times", "types", "pcs", "values", "cores", "sequence_numbers")):
        rows[:, number] = batch.columns().get(name, np.zeros(1)).astype(np.uint64)
    rows.tofile(path)
    return path


def assert_same(found, expected):
    """Equal events; a column that one side lacks must be all 0 on the other."""
    found = found if isinstance(found, Batch) else Batch.join([batch for batch in found if len(batch)])
    assert len(found) == len(expected)
    assert np.array_equal(np.array(found.names, object)[found.types], np.array(expected.names, object)[expected.types])
    for name in set(COLUMNS) - {"types"}:
        assert np.array_equal(found.column(name), expected.column(name)), name


def results(report):
    """A JSON report without the fields that depend on how the events arrived."""
    return {key: value for key, value in report.items() if key not in TIMING_FIELDS}


def build_c(source, program, compiler=("cc", "-std=c99")):
    flags = ["-O2", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror", f"-I{INCLUDE}"]
    subprocess.run([*compiler, *flags, source, "-o", program, "-lzmq", "-pthread"], check=True)
    return [str(program)]


def simulator_command(program, rows, pause_microseconds=0, never_wait=False, latency_seconds=0.2, hold=False):
    """`program` is None for the Python twin. With `hold`, it computes until its standard input ends."""
    settings = rows, pause_microseconds, int(never_wait), latency_seconds, int(hold)
    return [*(program or [sys.executable, str(HERE / "simulator.py")]), *map(str, settings)]


def start_simulator(program, rows, endpoint, keys="", **settings):
    environment = os.environ | {"STREAMMINER_ENDPOINT": endpoint, "STREAMMINER_KEYS": str(keys)}
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(simulator_command(program, rows, **settings), env=environment, **pipes)


def free_tcp_endpoint():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return value


def take(batches, events):
    """Batches from an iterator until they hold at least this many events."""
    taken, deadline = [], time.monotonic() + 120
    while sum(map(len, taken)) < events:
        assert time.monotonic() < deadline, "timed out"
        taken.append(next(batches))
    return taken
