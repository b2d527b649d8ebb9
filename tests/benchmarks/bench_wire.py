"""Recordings, the two publishers, and live mining against mining the same file. Live rows are in wall time."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import msgpack
import polars as pl
import zmq

from replay_tools.journal import Journal
from replay_tools.recording import Recording, read_recording, write_recording
from simulator_adapters.builtin import simulate
from streamminer import Miner
from streamminer.events import Batch, Stream
from streamminer.wire.endpoints import is_listening
from streamminer.wire.publisher import Publisher
from streamminer.wire.subscriber import Subscriber
from tests.benchmarks.harness import STREAMMINER, Row, scratch, timed, timed_command
from tests.wire.runs import assert_same, build_c, free_tcp_endpoint, until

DRAIN = "from streamminer.wire.subscriber import *; s = Subscriber(); print(sum(map(len, s.stream))); s.close()"


def recorded(workload, repeat):
    path = scratch() / f"wire-{workload}-{repeat}.smr"
    if not path.exists():
        write_recording(simulate(workload, repeat=repeat), path)
    events = Recording(path).events
    return path, events, f"`{workload}`, {events / 1e6:.0f}M events"


def recordings(folder, path, events, label):
    run = Batch.join(list(read_recording(path)))
    table, parquet, copy = pl.DataFrame(run.columns()), folder / "run.parquet", folder / "run.smr"
    ours = timed(lambda: write_recording(Stream([run]), copy), events, 2)
    theirs = timed(lambda: table.write_parquet(parquet), events, 1)
    assert_same(read_recording(copy), run)
    sizes = [f"{file.stat().st_size / events:.2f} bytes/event" for file in (copy, parquet)]
    yield Row(f"write a recording ({sizes[0]})", "API", label, ours, f"polars Parquet ({sizes[1]})", theirs)
    for feature, columns in (("times and types", ["times", "types"]), ("all columns", None)):
        ours = timed(lambda columns=columns: sum(map(len, read_recording(path, columns))), events)
        theirs = timed(lambda columns=columns: pl.read_parquet(parquet, columns=columns), events)
        yield Row(f"read a recording, {feature}", "API", label, ours, "polars Parquet", theirs)
    ours = timed_command([STREAMMINER, "convert", path, "--output", folder / "run.csv"], events, 1)
    program = f"import polars; polars.scan_parquet('{parquet}').sink_csv('{folder}/run.csv')"
    theirs = timed_command([sys.executable, "-c", program], events, 1)
    yield Row("`convert` to CSV", "command", label, ours, "polars, from Parquet", theirs)


@contextmanager
def drained(events):
    """A miner in another process that only counts what comes to the default endpoint."""
    with subprocess.Popen([sys.executable, "-c", DRAIN], stdout=subprocess.PIPE) as miner:
        yield
        assert int(miner.stdout.read()) == events


def message_per_event(folder, events):
    with zmq.Context() as context, context.socket(zmq.PUSH) as push, context.socket(zmq.PULL) as pull:
        push.bind(endpoint := f"ipc://{folder}/each")
        pull.connect(endpoint)
        (reader := threading.Thread(target=lambda: [pull.recv() and None for _ in range(events)])).start()

        def send():
            for cycle in range(events):
                push.send(msgpack.packb((cycle, "commit", 0x1000, 0)))

        timing = timed(send, events, 1, time.thread_time)
        reader.join()
    return timing


def publishers(folder, path):
    (program,) = build_c(Path(__file__).with_name("emit.c"), folder / "emit")
    printed = timed_command([program, 5_000_000, os.devnull], 5_000_000)
    for events in (20_000_000, 200_000_000):
        with drained(events):
            ours = timed_command([program, events], events, 1)
        yield Row("C `emit`, sending included", "live", f"{events / 1e6:.0f}M events", ours, "`fprintf`", printed)

    def in_python(events, send):
        with drained(events), Publisher() as publisher:
            return timed(lambda: send(publisher), events, 1)

    def emit(publisher):
        for cycle in range(2_000_000):
            publisher.emit(cycle, "commit", 0x1000)

    each, run = message_per_event(folder, 200_000), Batch.join(list(read_recording(path)))
    yield Row("Python `emit`", "live", "2M events", in_python(2_000_000, emit), "a message per event", each)
    for size in (1, 256, 65_536):
        parts = [run[start : start + size] for start in range(0, min(len(run), 20_000 * size), size)]
        ours = in_python(sum(map(len, parts)), lambda publisher, parts=parts: list(map(publisher.publish, parts)))
        yield Row("Python `publish`", "live", f"batches of {size:,}", ours, "a message per event", each)


def mined(stream):
    miner = Miner(max_length=4, window=32, source=stream.source)
    for batch in stream:
        miner.update(batch)
    miner.finish()
    return miner


def live(folder, path, events, label, ways):
    miners = []
    file = timed(lambda: miners.append(mined(read_recording(path, ["pcs"]))), events, 2, time.perf_counter)
    for way in ways:
        endpoint, timings = free_tcp_endpoint() if way == "tcp" else f"ipc://{folder}/live", []

        def watch(endpoint=endpoint, way=way):
            (folder / "live.smr").unlink(missing_ok=True)
            keeping = Journal(folder / "live.smr") if "recorded" in way else nullcontext()
            with keeping as journal, Subscriber(endpoint, journal=journal) as subscriber:
                miners.append(mined(subscriber.stream))

        for _ in range(2):
            with subprocess.Popen([STREAMMINER, "replay", path, "--endpoint", endpoint], stderr=subprocess.DEVNULL):
                until(lambda endpoint=endpoint: is_listening(endpoint))
                time.sleep(0.7)  # start-up is left out: the replay loads its kernels
                timings.append(timed(watch, events, 1, time.perf_counter))
        assert miners[-1].snapshot(top=50).results == miners[0].snapshot(top=50).results
        best, target = min(timings, key=lambda timing: timing.seconds), 0.5 if way == "ipc" else None
        yield Row(f"serial WINEPI, length 4, over {way}", "live", label, best, "the same from the file", file, target)


def commands(path, events, label):
    ours = timed_command([STREAMMINER, "watch", "--", STREAMMINER, "replay", path], events, 1, wall=True)
    theirs = timed_command([STREAMMINER, "mine", path], events, 1, wall=True)
    yield Row("`watch -- streamminer replay`", "command", label, ours, "`mine`", theirs)


def rows():
    small, large, irregular = recorded("crc", 10), recorded("crc", 100), recorded("mixed", None)
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        os.environ["STREAMMINER_ENDPOINT"] = f"ipc://{folder}/events"
        yield from live(folder, *small, ["ipc"])
        yield from live(folder, *large, ["ipc", "tcp", "ipc, recorded"])
        yield from live(folder, *irregular, ["ipc"])
        yield from commands(*large)
        yield from publishers(folder, small[0])
        yield from recordings(folder, *small)
        yield from recordings(folder, *irregular)
