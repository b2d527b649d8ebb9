"""Whatever is in `COLUMNS` is carried by everything that carries events."""

import numpy as np
import pytest

from replay_tools.conversion import write_events
from replay_tools.recording import read_recording, write_recording
from simulator_adapters import open_trace
from simulator_adapters.io.event_buffer import EventBuffer
from simulator_adapters.io.trace import open_file
from streamminer.events import COLUMNS, Batch, Stream
from streamminer.wire.publisher import publish
from tests.wire.runs import assert_same
from tests.wire.test_python_publisher import received


@pytest.fixture
def run():
    rng = np.random.default_rng(1)
    optional = {
        name: rng.integers(0, 9, 500) / 4
        if own.dtype.kind == "f"
        else rng.integers(0, np.iinfo(own.dtype).max, 500, own.dtype)
        for name, own in COLUMNS.items()
        if name not in ("times", "types")
    }
    optional["sequences"] = np.arange(500) % 300  # a table numbers them as they first appear
    return Batch(np.arange(500), np.zeros(500), ("miss",), **optional)


def test_the_wire(run, endpoint):
    assert_same(received(endpoint, lambda: publish(Stream([run]), endpoint))[0], run)


def test_recordings(run, tmp_path):
    write_recording(Stream([run]), tmp_path / "run.smr")
    assert_same(read_recording(tmp_path / "run.smr"), run)


@pytest.mark.parametrize("suffix", ["csv", "txt", "jsonl", "parquet"])
def test_tables(run, tmp_path, suffix):
    write_events(Stream([run]), path := tmp_path / f"run.{suffix}")
    assert_same(open_trace(path), run)


def test_the_event_buffer_of_log_readers(run):
    with open_file(__file__) as trace:
        buffer = EventBuffer(trace)
        buffer.add(
            "miss", run.times, **{name: own for name, own in run.columns().items() if name not in ("times", "types")}
        )
        assert_same([buffer.release()], run)
