import io
import os
import pickle
import random
import struct
import threading
import zlib
from itertools import pairwise
from pathlib import Path

import msgpack
import numpy as np
import pytest

from replay_tools.journal import Journal
from replay_tools.recording import Recording, read_recording, write_recording
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source, Status, Stream
from streamminer.events.spool import zstd
from tests.wire.runs import assert_same, looping_run

FIXTURE = Path(__file__).parents[1] / "fixtures" / "recording_v1.smr"
HEADER = struct.Struct("<8sHHIQqqIII")


@pytest.fixture
def small(tmp_path, monkeypatch):
    """A run of 1,000 events, and its recording in frames of 100."""
    monkeypatch.setattr("replay_tools.recording.FRAME_EVENTS", 100)
    write_recording(Stream([run := looping_run(1000)], Source("small", "id")), path := tmp_path / "small.smr")
    return run, path


def frames_of(data):
    """(start, end, header fields) of each frame, by the manual."""
    start = 0
    while start < len(data):
        header = HEADER.unpack_from(data, start)
        yield start, (start := start + HEADER.size + header[7]), header


def naive_rows(data):
    """Each event as (time, name, pc, value), decoded by the manual."""
    unpack = zstd.decompress
    for start, end, (_, _, kind, events, _, time, *_) in frames_of(data):
        if kind == 2:
            parts = {key: unpack(part) for key, part in msgpack.unpackb(data[start + HEADER.size : end]).items()}
            names, latest = msgpack.unpackb(parts.pop("names")), {}
            widths = {key: len(part) // events for key, part in parts.items()}
            for row in range(events):
                cell = {key: int.from_bytes(parts[key][row * size :][:size], "little") for key, size in widths.items()}
                time, slot = time + cell["times"], (31 * cell["pcs"] + cell["types"]) % 16384
                latest[slot] = (latest.get(slot, 0) + cell["values"]) % 256 ** widths["values"]
                yield time, names[cell["types"]], cell["pcs"], latest[slot]


def test_the_manual_describes_the_format(small):
    run, path = small
    names = [run.names[kind] for kind in run.types]
    assert list(naive_rows(path.read_bytes())) == list(zip(run.times, names, run.pcs, run.values, strict=True))


def test_columns_of_a_later_release_are_ignored(small):
    data, later = small[1].read_bytes(), b""
    for start, end, header in frames_of(data):
        payload = data[start + HEADER.size : end]
        if header[2] == 2:
            payload = msgpack.packb(msgpack.unpackb(payload) | {"later": zstd.compress(b"any")})
        later += reframed(header, payload)
    assert_same(read_recording(io.BytesIO(later)), small[0])


def test_version_1_still_opens():
    stream = read_recording(FIXTURE)
    first = Batch([-3, 0, 0, 700], [0, 1, 0, 1], ("commit", "load"), [16, 20, 16, 20], [0, 4096, 0, 4088])
    second = Batch([1 << 40], [2], ("commit", "load", "é"), None, [(1 << 64) - 1], [300], [2.5])
    assert_same(stream, Batch.join([first, second]))
    assert stream.source == Source("fixture", "run 1", "narrow", {"load": "inferred"}, True, False, [(16, 8, "main")])
    assert stream.status == Status("finished", 1.0, 0, 2, False, ["a note"])


@pytest.mark.parametrize("seed", range(20))
def test_any_columns_widths_and_boundaries_come_back(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("replay_tools.recording.FRAME_EVENTS", int(rng.integers(5, 400)))

    def numbers(most_bits):
        return rng.integers(0, 1 << int(rng.integers(1, most_bits + 1)), 500, np.uint64)

    times = np.sort(numbers(63).astype(np.int64) * rng.choice([-1, 1], 500))
    optional = {"pcs": numbers(64), "values": numbers(64), "cores": numbers(16), "instructions": rng.random(500)}
    chosen = {name: column for name, column in optional.items() if rng.random() < 0.6}
    run = Batch(times, numbers(9), tuple(map(str, range(512))), **chosen)
    edges = [0, *np.sort(rng.integers(0, 500, 9)), 500]
    path = tmp_path / "run.smr"
    assert write_recording(Stream([run[a:b] for a, b in pairwise(edges)]), path) == 500
    assert_same(read_recording(path), run)
    only_values = Batch.join(list(read_recording(path, ["values"])))
    assert_same(only_values, Batch(run.times, run.types, run.names, values=run.values))

    recording = pickle.loads(pickle.dumps(Recording(path)))
    assert (recording.events, recording.first_cycle, recording.last_cycle) == (500, times[0], times[-1])
    for start, end in np.sort(rng.choice(times, (5, 2)) + rng.integers(-1, 2, (5, 2))).tolist():
        assert_same(recording.read(start, end), run[(start <= times) & (times < end)])
    shards = [Batch.join(list(recording.read(*span))) for span in pairwise(recording.split(4))]
    assert_same(shards, run)


def test_split_is_even(small):
    recording = Recording(small[1])
    assert np.allclose(np.searchsorted(small[0].times, recording.split(4)), range(0, 1001, 250), atol=8)


def test_empty_recording(tmp_path):
    write_recording(Stream([Batch.empty()]), path := tmp_path / "empty.smr")
    recording = Recording(path)
    assert (recording.events, recording.first_cycle, recording.split(2), list(recording.read())) == (0, None, [], [])
    assert list(stream := read_recording(path)) == []
    assert stream.status.complete


def test_series_keeps_its_counts_and_late_facts_arrive(tmp_path):
    def batches():
        yield Batch([1], [0], ("a",), values=[9])
        source.origins["a"] = "inferred"

    write_recording(Stream(batches(), source := Source(series=True)), path := tmp_path / "series.smr")
    stream = read_recording(path, ())
    assert [batch.values.tolist() for batch in stream] == [[9]]
    assert stream.source.origins == {"a": "inferred"}


def test_reads_from_a_pipe(small, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    threading.Thread(target=fifo.write_bytes, args=(small[1].read_bytes(),)).start()
    assert_same(read_recording(fifo), small[0])


def test_cut_at_any_byte_gives_the_whole_frames_before_it(small):
    run, path = small
    frames = list(frames_of(data := path.read_bytes()))
    for size in range(frames[0][1], len(data), 7):
        stream = read_recording(io.BytesIO(data[:size]))
        assert_same(stream, run[: sum(header[3] for _, end, header in frames if end <= size)])
        assert not stream.status.complete
        assert "cut off" in stream.status.notes[-1]


def test_a_changed_byte_costs_only_its_frame_and_is_named(small):
    run, path = small
    data = path.read_bytes()
    for start, end, (_, _, _, events, position, *_) in frames_of(data):
        for offset in (*range(start, start + HEADER.size, 3), end - 1):
            path.write_bytes(data[:offset] + bytes([data[offset] ^ 0x10]) + data[offset + 1 :])
            stream, recording = read_recording(path), Recording(path)
            for found in (stream, recording.read()):
                assert_same(found, run[np.r_[:position, position + events : len(run)]])
            assert stream.status.lost_events == events
            assert stream.status.complete == (start == 0)
            assert stream.status.notes == recording.status.notes
            assert any(f"bytes {start:,} to {end:,}" in note for note in stream.status.notes)
            assert stream.source.name == "small"


def reframed(header, payload):
    """A frame whose checksums are right, whatever it holds."""
    head = HEADER.pack(*header[:7], len(payload), zlib.crc32(payload), 0)[:-4]
    return head + zlib.crc32(head).to_bytes(4, "little") + payload


def test_fuzzed_frames_with_right_checksums_never_crash(small):
    rng, compress = random.Random(1), zstd.compress
    frames = list(frames_of(data := small[1].read_bytes()))
    strange = [None, 1, "x", b"", [], {}, compress(bytes(1 << 20)), compress(b"\x91\x01"), compress(b"\x80")]
    strange += [compress(rng.randbytes(100 * width)) for width in (0, 1, 2, 3, 4, 8)]
    for _ in range(1000):
        start, end, header = rng.choice(frames)
        header, payload = list(header), bytearray(data[start + HEADER.size : end])
        if (way := rng.randrange(3)) == 0:
            header[rng.randrange(2, 7)] = rng.choice([0, 1, 2, 3, 50, 65_535])
        elif way == 1 and header[2] == 2:
            key = rng.choice(["names", "times", "types", "pcs", "values", "cores", "instructions"])
            payload = msgpack.packb(msgpack.unpackb(payload) | {key: rng.choice(strange)})
        else:
            payload[rng.randrange(len(payload))] = rng.randrange(256)
        try:
            batches = list(read_recording(io.BytesIO(data[:start] + reframed(header, bytes(payload)) + data[end:])))
        except StreamMinerError:
            continue
        assert all(batch.types.max() < len(batch.names) for batch in batches)
        assert (np.diff(Batch.join(batches).times) >= 0).all()


def test_other_files_are_refused(small):
    data = small[1].read_bytes()
    _, end, header = next(frames_of(data))
    newer = reframed((header[0], 2, *header[2:]), data[HEADER.size : end])
    for content, cause in [(b"", "not a rec"), (b"1 a\n", "not a rec"), (newer, "version 2"), (data * 2, "a second")]:
        with pytest.raises(StreamMinerError, match=cause):
            list(read_recording(io.BytesIO(content)))


def test_failed_write_leaves_nothing_and_a_live_run_is_not_replaced(small, tmp_path):
    with pytest.raises(StreamMinerError, match="time goes backwards"):
        write_recording(Stream([Batch([2, 1], [0, 0], ("a",))]), tmp_path / "bad.smr")
    with pytest.raises(StreamMinerError, match="recording of another run"):
        write_recording(Stream([]), small[1])
    assert list(tmp_path.iterdir()) == [small[1]]
    assert_same(read_recording(small[1]), small[0])


def test_journal_resumes_from_any_cut(small):
    run, path = small
    data = path.read_bytes()
    for size in range(0, len(data), 101):
        path.write_bytes(data[:size])
        with Journal(path) as journal:
            kept = sum(map(len, journal.replay()))
            assert path.read_bytes() == data[:size]
            journal.append(run[kept:], kept)
            journal.finish(len(run), Status())
        assert journal.status.notes == []
        assert_same(stream := read_recording(path), run)
        assert (stream.status.complete, stream.status.notes) == (True, [])
