import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from replay_tools.pacing import paced
from replay_tools.recording import read_recording, write_recording
from simulator_adapters import open_trace
from streamminer.cli.main import main
from streamminer.events import Batch, Stream
from tests.running import streamminer
from tests.wire.runs import assert_same, looping_run, until

NAMES = ("commit", "two words", 'a,"b"', "-5", "é")


@pytest.fixture
def recording(tmp_path):
    """Its columns appear only in its second batch."""
    first = Batch([1, 1, 2], [0, 1, 2], NAMES)
    second = Batch([2, 1 << 60], [3, 4], NAMES, [16, (1 << 64) - 1], [0, 7], [0, 3])
    write_recording(Stream([first, second]), path := tmp_path / "run.smr")
    return Batch.join([first, second]), str(path)


@pytest.mark.parametrize("suffix", ["smr", "csv", "TSV", "txt", "jsonl", "parquet", "csv.gz", "jsonl.zst", "txt.xz"])
def test_each_output_reads_back(recording, tmp_path, suffix):
    output = f"{tmp_path}/out.{suffix}"
    assert main(["convert", recording[1], "--output", output]) == 0
    assert_same(open_trace(output), recording[0])
    magic = {".gz": b"\x1f\x8b", ".zst": b"\x28\xb5", ".xz": b"\xfd7z"}
    assert Path(output).read_bytes().startswith(magic.get(Path(output).suffix, b""))


@pytest.mark.parametrize("suffix", ["smr", "csv", "parquet"])
@pytest.mark.parametrize("events", [0, 300_000])
def test_empty_and_many_frames(tmp_path, suffix, events):
    write_recording(Stream([run := looping_run(300_000)[:events]]), path := f"{tmp_path}/run.smr")
    output = f"{tmp_path}/out.{suffix}"
    assert main(["convert", path, "--output", output]) == 0
    assert_same(open_trace(output), run)


def test_formulas_stay_text_on_standard_output(tmp_path):
    (trace := tmp_path / "trace.txt").write_text("1 =1+1\n")
    assert streamminer("convert", trace, "--output", "-").stdout == "time,type\n1,'=1+1\n"


def test_bad_trace_leaves_the_old_output(tmp_path, capsys):
    (trace := tmp_path / "trace.txt").write_text("5 a\n4 b\n")
    write_recording(Stream([]), output := tmp_path / "out.smr")
    old = output.read_bytes()
    assert main(["convert", str(trace), "--output", str(output)]) == 1
    assert (output.read_bytes(), len(list(tmp_path.iterdir()))) == (old, 2)
    assert "trace.txt:2" in capsys.readouterr().err


def test_impossible_outputs(recording):
    for output in (recording[1], "out.smr.gz", "out.xlsx"):
        assert main(["convert", recording[1], "--output", output]) == 2


def test_ctrl_c_on_a_pipe_leaves_a_valid_recording(tmp_path):
    command = ["streamminer", "convert", "-", "--output", output := tmp_path / "out.smr"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        process.stdin.write("".join(f"{cycle} a\n" for cycle in range(140_000)))
        process.stdin.flush()
        until(lambda: list(tmp_path.glob(".out.smr*")))
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    times = Batch.join(list(stream := read_recording(output))).times
    assert np.array_equal(times, np.arange(len(times)))
    assert stream.status.notes == ["stopped before the end of the run"]


def test_pacing_keeps_the_rate_without_bursts(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds + 1e-9))
    parts = []
    for part in paced(Stream([run := looping_run(1000)]), 100):
        parts.append(part)
        clock[0] += 60 * (len(parts) == 50)  # the consumer stalls once
    assert_same(parts, run)
    assert clock[0] == pytest.approx(70, abs=0.2)
