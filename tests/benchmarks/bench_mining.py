"""What surrounds the counters: start-up, the pipeline, rules, ranking, named patterns and small batches."""

import sys

import numpy as np

from replay_tools.recording import read_recording, write_recording
from simulator_adapters.builtin import simulate
from streamminer import Batch, IpcClasses, Miner, mine
from streamminer.episodes.counting import EpisodeCounter, Search
from streamminer.events import Stream
from streamminer.options import Measure
from tests.benchmarks.harness import STREAMMINER, Row, scratch, timed, timed_command
from tests.streams import MANNILA, write_trace, zipf_noise

PATTERN = "(l1d_miss & load) -> stall"


def recorded(name, make):
    path = scratch() / f"mining-{name}.smr"
    if not path.exists():
        write_recording(make(), path)
    return path, sum(map(len, read_recording(path, ())))


def count_only(path):
    counter = EpisodeCounter(Search(Measure(), 3, top=1))
    for batch in read_recording(path, ()):
        counter.update(batch.times, batch.types)
    counter.finish()
    return counter.counts(1)


def pattern_in_python(batch):
    """Minimal occurrences of PATTERN within 32 cycles, one event at a time."""
    names = [batch.names[kind] for kind in batch.types.tolist()]
    latest, ready, cycle, start, found = {"l1d_miss": -1, "load": -1}, -1, -1, -1, 0
    for time, name in zip(batch.times.tolist(), names, strict=True):
        if time != cycle:
            cycle, ready = time, min(latest.values())
        if name in latest:
            latest[name] = time
        elif name == "stall" and ready > start:
            start, found = ready, found + (time - ready < 32)
    return found


def start_up():
    trace = write_trace(scratch() / "mannila.txt", MANNILA)
    numba = timed_command([sys.executable, "-c", "import numba"], 1, repeats=5)
    for feature, command, target in (("small `mine`", ["mine", trace], 0.25), ("`--help`", ["mine", "--help"], 1)):
        ours = timed_command([STREAMMINER, *command], 1, repeats=5)
        yield Row(feature, "command", "25 events", ours, "`import numba`", numba, target, "runs")


def answers(path, events, label):
    def api(**options):
        return timed(lambda: mine(read_recording(path, ("pcs",)), **options), events, repeats=2)

    bare = timed(lambda: count_only(path), events, repeats=2)
    yield Row("pipeline: totals, IPC, sample, ranking", "API", label, api(top=15), "the bare counter", bare)
    yield Row("the same, with places and costs", "API", label, api(top=15, details=15), "the bare counter", bare)
    yield Row("every episode and subepisode rule", "API", label, api(rules="all"), "the bare counter", bare)
    yield Row("report intervals", "API", label, api(top=15, interval="auto"), "the bare counter", bare)
    yield Row(
        "IPC events, commits dropped",
        "API",
        label,
        api(top=15, ipc_events=IpcClasses(), ignore="commit"),
        "the bare counter",
        bare,
    )
    program = f"from tests.benchmarks.bench_mining import count_only; count_only({str(path)!r})"
    bare = timed_command([sys.executable, "-c", program], events)
    default = timed_command([STREAMMINER, "mine", path], events)
    yield Row(
        "default `mine`: ranked, located, costed", "command", label, default, "a bare counter's process", bare, 0.5
    )


def patterns(path, events, label):
    head = Batch.join(list(read_recording(path)))[:1_000_000]
    python = timed(lambda: pattern_in_python(head), len(head), repeats=1)
    assert mine(Stream([head]), patterns=PATTERN, count="minepi").results[0].patterns[0].count == pattern_in_python(
        head
    )
    ours = timed(lambda: mine(read_recording(path, ()), patterns=PATTERN, count="minepi"), events)
    yield Row("named partial order", "API", label, ours, "a Python loop for that pattern", python)
    plain, bounded = (
        timed(lambda own=own: mine(Stream([head]), count="minepi", max_length=2, bounds=own), len(head), 2)
        for own in ([], [(4, 8), (4, 32)])
    )
    yield Row("all MINEPI rules of length 2, two bounds", "API", "1M of its events", bounded, "plain rules", plain)


def batches():
    whole = Batch(*zipf_noise(1, 1_000_000, 8, 1), tuple("abcdefgh"))

    def feed(size, events):
        pieces = [whole[start : start + size] for start in range(0, events, size)]

        def job():
            miner = Miner()
            for piece in pieces:
                miner.update(piece)
            miner.finish()

        return timed(job, events, repeats=2)

    largest = feed(65_536, len(whole))
    for size in (1, 16, 256, 4_096):
        yield Row(
            f"batches of {size:,}",
            "API",
            "noise, 8 types",
            feed(size, min(len(whole), size * 30_000)),
            "batches of 65,536",
            largest,
        )


def many_types():
    def noise(size):
        times, types = zipf_noise(2, size, 500, 1)
        return Stream([Batch(times, types, tuple(map(str, np.arange(500))))])

    timings = []
    for size in (40_000, 400_000):
        path, events = recorded(f"noise-{size}", lambda size=size: noise(size))
        timings.append(timed_command([STREAMMINER, "mine", path, "--max-length", "6"], events, repeats=1))
    yield Row(
        "length 6, no threshold",
        "command",
        "400k events, 500 types",
        timings[1],
        "a tenth of the events",
        timings[0],
        1,
    )


def rows():
    yield from start_up()
    for repeat in (2, 20):
        path, events = recorded(
            f"mixed-{repeat}", lambda repeat=repeat: simulate("mixed", "narrow", seed=7, repeat=repeat)
        )
        yield from answers(path, events, f"mixed on narrow, {events / 1e6:.0f}M")
        if repeat == 2:
            yield from patterns(path, events, f"mixed on narrow, {events / 1e6:.0f}M")
    yield from batches()
    yield from many_types()
