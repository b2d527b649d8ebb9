"""Files, pipes and growing files; recognising formats; adapters of other packages."""

import bz2
import gzip
import lzma
import os
import random
import subprocess
import sys
import threading

import pytest

from replay_tools.recording import write_recording
from simulator_adapters import formats, open_trace
from simulator_adapters.io.trace import MAX_LINE_BYTES
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events.spool import zstd
from tests.readers.samples import events, gem5_o3, load, totals, until_refused
from tests.running import last_json, streamminer

LONG = "".join(f"{time} t{random.Random(time).randrange(50)}\n" for time in range(40_000)).encode()


def next_events(batches):
    """The next events, which must come within about two seconds of idle batches."""
    return next(events(batch) for _, batch in zip(range(10), batches, strict=False) if len(batch))


def test_an_empty_trace_has_no_events(saved):
    for content in (b"", b"\n\n", b"# nothing\n", gzip.compress(b""), b"time,type\n"):
        stream, batch = load(saved(content))
        assert len(batch) == 0 and stream.status.complete


def test_progress_rises_to_the_end(saved, tiny_blocks):
    tiny_blocks(50_000)
    stream = open_trace(saved(LONG))
    shares = [stream.status.progress for _ in stream]
    assert shares == sorted(shares) and shares[0] < 0.5 and shares[-1] == 1


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, zstd.compress])
def test_cut_off_compressed_data_gives_whole_lines_only(saved, compress):
    whole, packed = events(load(saved(LONG))[1]), compress(LONG)
    stream, batch = load(saved(packed[: len(packed) * 3 // 4]))
    assert len(batch) > len(whole) // 3 and events(batch) == whole[: len(batch)]
    assert not stream.status.complete and "cut off" in stream.status.notes[0]


def test_damaged_compressed_data_is_refused(saved):
    packed = bytearray(lzma.compress(LONG))
    packed[-40:-30] = bytes(10)
    assert "damaged" in until_refused(saved(bytes(packed)))[1]


def test_a_slow_pipe_shows_each_event_while_it_stays_open(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    stream = open_trace(fifo)
    batches = iter(stream)
    assert len(next(batches)) == 0 and stream.status.state == "waiting"
    with fifo.open("wb", buffering=0) as writer:
        writer.write(b"Starting the simulator\n\ncycle,event\n")
        assert len(next(batches)) == len(next(batches)) == 0
        writer.write(b"1,a\n2,")
        assert next_events(batches) == [(1, "a")]
        writer.write(b"b\n")
        assert next_events(batches) == [(2, "b")]
    assert not any(map(len, batches)) and stream.status.complete


def test_a_slow_gem5_shows_its_events_while_it_runs(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    batches = iter(open_trace(fifo))
    with fifo.open("wb", buffering=0) as writer:
        writer.write(gem5_o3(12).encode())
        assert sum(name == "commit" for _, name in next_events(batches)) >= 11 * 7
    batches.close()


def test_a_growing_file_is_followed_until_it_shrinks(saved):
    path = saved("1 a\n2 b")
    batches = iter(open_trace(path, follow=True))
    assert next_events(batches) == [(1, "a")]
    with path.open("a") as file:
        file.write("c\n")
    assert next_events(batches) == [(2, "bc")]
    path.write_text("")
    with pytest.raises(StreamMinerError, match="shrank"):
        next_events(batches)


def test_a_growing_compressed_file_shows_what_was_flushed(tmp_path):
    with gzip.open(tmp_path / "trace", "wb") as file:
        batches = iter(open_trace(tmp_path / "trace", follow=True))
        for time in (1, 2):
            file.write(b"%d a\n" % time)
            file.flush()
            assert next_events(batches) == [(time, "a")]


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, bz2.compress, zstd.compress])
def test_joined_compressed_files_in_small_chunks(saved, tiny_blocks, compress):
    whole = events(load(saved(LONG))[1])
    tiny_blocks(5000)
    stream, batch = load(saved(compress(LONG[:1001]) + compress(LONG[1001:-5]) + compress(LONG[-5:]) + bytes(8)))
    assert events(batch) == whole and stream.status.complete


def test_compressed_standard_input(saved):
    with subprocess.Popen(["cat", saved(gzip.compress(LONG))], stdout=subprocess.PIPE) as cat:
        assert last_json("mine", "-", "--max-length", 1, stdin=cat.stdout)["events"] == 40_000


def test_recordings_open_like_any_trace(saved, tmp_path):
    original, batch = load(saved(gem5_o3()))
    write_recording(open_trace(tmp_path / "trace"), tmp_path / "run.smr")
    for path in (tmp_path / "run.smr", saved(gzip.compress((tmp_path / "run.smr").read_bytes()), "packed")):
        stream, again = load(path)
        assert events(again, "pcs", "values") == events(batch, "pcs", "values")
        assert stream.source.origins == original.source.origins
    assert load(tmp_path / "run.smr", columns=())[1].pcs is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (bytes(range(256)) * 4, "unknown format: give `format`"),
        (bytes(7) + b"\1\x49" + bytes(400), "fst2vcd"),
        ('<?xml version="1.0"?>\n<log xes.version="1.0">\n<event>\n', "an XES log"),
        ("<?xml version='1.0'?>\n<rows>\n1 a\n", "XML"),
        ("    demo  4100 [001]  500.000000:     100000 cache-misses:  401000 work+0x0\n", "perf script -F"),
        (b"\x7fELF\2\1\1" + bytes(100), "a program, not a trace"),
        ("Dear reader,\nthis is prose.\n", "give `format`"),
        ("14 12 0.5\n3 12 1.5\n", "`format=maden-cycles`"),
        ('[\n {"time": 1, "type": "a"}\n]\n', "one event to a line"),
        pytest.param(b"1 a\n2 " + b"b" * (MAX_LINE_BYTES + 9), ":2: a line longer than 16 MB", id="long line"),
    ],
)
def test_what_is_no_trace_is_refused_with_the_cause(saved, content, cause):
    assert cause in until_refused(saved(content))[1]


def test_bad_paths_and_options(saved, tmp_path):
    assert "No such file" in streamminer("mine", tmp_path / "absent", status=1).stderr
    with pytest.raises(IsADirectoryError):
        open_trace(tmp_path)
    for options in ({"format": "gem6"}, {"clock_period": 0}, {"end_column": "3", "duration_column": "4"}):
        with pytest.raises(UsageError):
            load(saved("1 a 2 3\n"), **options)


def test_decimal_lines_are_a_table_and_hexadecimal_ones_are_branches(saved):
    assert formats.recognised_name(saved("400 1\n404 0\n")) == "table"
    assert formats.recognised_name(saved("400 1\n40c 0\n")) == "branches"
    for text in ("400a10,1\n400a20,0\n", "PC outcome\n0x400 T\n0x410 N\n", "pc,taken\n400,1\n380,0\n"):
        assert formats.recognised_name(saved(text)) == "branches"
    for text in ("400,1\n404,0\n", "time,type\n0x400,1\n0x40c,0\n", "0x3f0 2\n0x400 1\n0x40c 0\n"):
        assert formats.recognised_name(saved(text)) == "table"
    assert formats.recognised_name(saved("1 5 0.5\n2 6 0.25\n")) == "table"


def test_real_files_are_recognised(shared):
    expected = {
        "branch/gzip.txt.xz": "branches",
        "champsim/fork_72_byte_records.xz": "champsim",
        "champsim/standard.champsimtrace.xz": "champsim",
        "champsim/heartbeats.txt": "heartbeats",
        "gem5_exec/arm_old_many_flags.txt.xz": "gem5",
        "lackey/gzip.txt.xz": "lackey",
        "spike/commits_and_disassembly.log.xz": "spike",
    }
    assert {name: formats.recognised_name(shared / "traces" / name) for name in expected} == expected


def test_polars_is_imported_only_for_tables(saved, tmp_path):
    write_recording(open_trace(log := saved(gem5_o3())), tmp_path / "run.smr")
    script = """
import sys
from simulator_adapters import formats, open_trace
assert formats.recognised_name(sys.argv[1]) == "gem5" and "numba" not in sys.modules
import numpy, streamminer.cli.main
assert streamminer.cli.main.main(["mine", sys.argv[2]]) == 0
assert streamminer.cli.main.main(["convert", sys.argv[2], "--output", sys.argv[2] + ".smr"]) == 0
assert not {"simulator_adapters.gem5", "zmq"} & set(sys.modules)
list(open_trace(sys.argv[1]))
miner = streamminer.Miner()
miner.update(numpy.arange(9), numpy.arange(9) % 3, pc=numpy.arange(9))
miner.update([9, 10], ["a", "b"])
assert "polars" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, log, tmp_path / "run.smr"], check=True)


def test_another_package_registers_an_adapter(saved, tmp_path, monkeypatch, caplog):
    (tmp_path / "morse-1.dist-info").mkdir()
    saved("Name: morse\nVersion: 1\n", "morse-1.dist-info/METADATA")
    saved(
        "[streamminer.adapters]\nmorse = morse_adapter:ADAPTER\nbroken = absent:ADAPTER\n",
        "morse-1.dist-info/entry_points.txt",
    )
    module = """
from simulator_adapters.adapter import Adapter
from streamminer.events import Batch

def read(trace):
    signs = [int(sign == ord("-")) for block in trace.blocks() for sign in block]
    yield Batch(range(len(signs)), signs, ("dot", "dash"))

ADAPTER = Adapter("morse", read, lambda head: not head.strip(b".-"))
"""
    saved(module, "morse_adapter.py")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(formats, "adapters", formats.adapters.__wrapped__)
    assert totals(load(saved("...---..."))[1]) == {"dot": 6, "dash": 3}
    assert "left out the adapter broken" in caplog.text


def test_an_elf_names_the_functions(shared, saved):
    stream = open_trace(saved("1 a\n"), elf=shared / "traces/gem5/mixed.elf")
    assert {"alias", "chase"} <= {name for _, _, name in stream.source.functions}


def test_a_recording_that_arrives_slowly_gives_idle_batches_and_can_be_left(saved, tmp_path):
    write_recording(open_trace(saved("1 a\n2 b\n")), tmp_path / "run.smr")
    recording, threads = (tmp_path / "run.smr").read_bytes(), threading.active_count()
    batches = iter(open_trace(growing := saved(recording[:20], "growing"), follow=True))
    assert not any(len(next(batches)) for _ in range(3))
    with growing.open("ab") as file:
        file.write(recording[20:-9])
    assert next_events(batches) == [(1, "a"), (2, "b")]
    assert len(next(batches)) == 0
    batches.close()
    assert threading.active_count() == threads
