"""The waits that users meet, as whole commands: long episodes, many types or sequences, two jobs and the first run."""

import os
import tempfile
import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from replay_tools.recording import Recording, read_recording
from streamminer import watch
from streamminer.events import Batch, Source, Stream
from tests.benchmarks.counting import noise, recorded, simulated
from tests.benchmarks.harness import SHARED, STREAMMINER, Row, Timing, timed, timed_command


def mine(path, *options, repeats=1, wall=False):
    return timed_command([STREAMMINER, "mine", path, *options], Recording(path).events, repeats, wall)


def cores(count, events=6_400_000):
    """Half of each core's events are commits, and the rest have 99 other types."""

    def make():
        types = np.maximum(np.random.default_rng(count).integers(-99, 100, events), 0)
        names = ("commit", *(f"t{number}" for number in range(99)))
        return Stream([Batch(np.arange(events) // count, types, names, cores=np.arange(events) % count)])

    return recorded(f"cores_{count}_{events}", make)


def side_by_side(path, count):
    """One run on each of several cores."""

    def batches():
        for batch in read_recording(path):
            rows = np.repeat(np.arange(len(batch)), count)
            yield replace(batch[rows], cores=np.arange(len(rows)) % count)

    return recorded(f"{path.stem}_on_{count}", lambda: Stream(batches(), Recording(path).source))


def cases(count):
    """Interleaved cases of five steps."""

    def make():
        random = np.random.default_rng(count)
        times = np.sort(random.integers(0, 30 * count, count))[:, None] + random.integers(1, 5000, (count, 5)).cumsum(1)
        types, order = 4 * np.arange(5) + random.integers(0, 4, (count, 5)), np.argsort(times.ravel(), kind="stable")
        batch = Batch(times.ravel(), types.ravel(), tuple("abcdefghijklmnopqrst"), sequences=np.arange(5 * count) // 5)
        return Stream([batch[order]], Source(time_unit=1.0, sequence_column="case"))

    return recorded(f"cases_{count}", make)


def watching(path):
    """In wall time: the stream, and the wait from its end to the result."""
    ended = []
    watch(Stream([next(iter(read_recording(path)))]), brief=True)  # loads the kernels

    def batches():
        yield from read_recording(path)
        ended.append(time.perf_counter())

    whole = timed(lambda: watch(Stream(batches()), brief=True), Recording(path).events, 1, time.perf_counter)
    wait = time.perf_counter() - ended[0]
    described, stream = (
        f"200 even types, {whole.items:,} events",
        Timing(whole.items, whole.seconds - wait, whole.peak_megabytes),
    )
    mining = mine(path, wall=True)
    yield Row("`watch`", "live", described, stream, "`mine`", mining)
    last, again = Timing(1, wait, whole.peak_megabytes), replace(mining, items=1)
    yield Row("`watch`, final result", "live", described, last, "`mine`", again, unit="results")


def first_run(log):
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
        first, later = (timed_command([STREAMMINER, "mine", log], 1, repeats=1, wall=True) for _ in range(2))
    return Row("first `mine` after installing", "command", "a gem5 log", first, "the second", later, unit="runs")


def rows():
    few, many, wide = noise(20, 6_000_000, skew=0), noise(200, 6_000_000, skew=0), simulated("mixed", "wide")
    yield Row("200 even types", "command", "6M events", mine(many, repeats=2), "20 types", mine(few, repeats=2), 1 / 3)
    yield from watching(noise(200, 10_000_000, skew=0))
    five = mine(wide, "--max-length", 5, repeats=2)
    yield Row(
        "length 6", "command", "out-of-order core, 8M events", mine(wide, "--max-length", 6), "length 5", five, 1 / 6
    )
    long = simulated("mixed", "wide", 50)
    for path, options in (
        (long, ()),
        (long, ("--pattern", "l1d_miss -> stall", "--max-length", 3, "--interval", 10_000_000)),
        (side_by_side(wide, 4), ()),
    ):
        ours, one = (mine(path, *options, "--jobs", jobs, wall=True) for jobs in (2, 1))
        described = f"{'out-of-order core' if path == long else '4 cores'}, {one.items:,} events"
        yield Row(
            f"`{' '.join(map(str, options))} --jobs 2`".replace("` ", "`"),
            "command",
            described,
            ours,
            "1 job",
            one,
            1.7,
        )
    each = mine(cores(64), "--core", "each")
    yield Row("`--core each`", "command", "64 cores, 100 types, 6.4M events", each, "summed", mine(cores(64)))
    yield Row(
        "1,000,000 cases", "command", "5M events", mine(cases(1_000_000)), "100,000 cases", mine(cases(100_000)), 1
    )
    yield first_run(SHARED / "traces/gem5/mixed.wide.log.xz")
