"""A publisher written from the manual alone, and the ways in which it can go wrong."""

import random
import struct
import subprocess
import sys
from contextlib import contextmanager, suppress

import msgpack
import pytest
import zmq

from streamminer.errors import StreamMinerError
from streamminer.events import Batch
from streamminer.wire.subscriber import Subscriber
from tests.wire.runs import assert_same

HEAD = {"version": 1, "run": "r"}
GREETING = HEAD | {"kind": "greeting", "names": ["a", "b"], "source": {"functions": [[1, 2, "f"]], "origins": {}}}
FIRST = HEAD | {
    "kind": "batch",
    "position": 0,
    "events": 2,
    "named": 2,
    "cycle": 10,
    "times": b"\0\3",
    "types": b"\0\1",
}
SECOND = FIRST | {"position": 2, "cycle": 20, "pcs": bytes(4), "instructions": struct.pack("<2d", 1, 0)}
END = HEAD | {"kind": "end", "position": 4, "notes": [], "lost": 0}


@contextmanager
def mock_publisher(endpoint):
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger = 0
        socket.bind(endpoint)

        def serve(frames):
            """The batches and any error of a new miner that is sent these frames."""
            batches = []
            with Subscriber(endpoint) as miner:
                while (topic := socket.recv())[0] != 1:
                    pass
                for frame in frames:
                    parts = frame if isinstance(frame, list) else [frame]
                    parts = [part if isinstance(part, bytes) else msgpack.packb(part) for part in parts]
                    socket.send_multipart([topic[1:], *parts])
                try:
                    for number, batch in enumerate(miner.stream):
                        batches.append(batch)
                        assert number < 600, "the miner hangs"
                except StreamMinerError as error:
                    return batches, str(error)
            return batches, ""

        yield serve


def test_columns_of_a_later_release_are_ignored(endpoint):
    with mock_publisher(endpoint) as serve:
        batches, error = serve([GREETING, FIRST | {"later": bytes(6)}, END | {"position": 2}])
    assert not error and Batch.join([batch for batch in batches if len(batch)]).columns().keys() == {"times", "types"}


def test_repeated_and_overlapping_batches_count_once(endpoint):
    overlap = FIRST | {"position": 1, "events": 3, "cycle": 13, "times": b"\0\7\x0a", "types": b"\1\0\1"}
    with mock_publisher(endpoint) as serve:
        batches, error = serve([GREETING, FIRST | {"later field": 1}, FIRST, GREETING, overlap, END])
    assert not error
    assert_same(batches, Batch([10, 13, 20, 23], [0, 1, 0, 1], ("a", "b")))


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (b"\xc1", "not one msgpack value"),
        (b"\xdd\xff\xff\xff\xff", "not one msgpack value"),
        (b"\x91" * 5000, "not one msgpack value"),
        (b"\x81\x90\x01", "not one msgpack value"),
        (b"\x01", "holds int"),
        ([SECOND, SECOND], "two parts"),
        (SECOND | {"version": 2}, "version 2"),
        (SECOND | {"kind": "other"}, "kind is unknown"),
        (SECOND | {"events": 3}, "bytes for 3 events"),
        (SECOND | {"events": 1 << 40}, "must hold 1 to"),
        (SECOND | {"position": -1}, "out of range"),
        (SECOND | {"cycle": 12}, "time goes backwards"),
        (SECOND | {"cycle": (1 << 63) - 1}, "does not fit"),
        (SECOND | {"times": b"\1\0"}, "never decrease"),
        (SECOND | {"types": b"\0\2"}, "not in the table"),
        (SECOND | {"types": bytes(8)}, "8 bytes for 2 events"),
        (SECOND | {"named": 3}, "no greeting has named"),
        (SECOND | {"instructions": struct.pack("<2d", 1, float("nan"))}, "not finite"),
        (GREETING | {"names": ["b", "a"]}, "does not continue"),
        (GREETING | {"names": ["a", "b", "a"]}, "listed twice"),
        (GREETING | {"names": [str(number) for number in range(65_536)]}, "more than 65,535"),
        (GREETING | {"source": {"functions": [[1]]}}, "a function must be"),
        (END | {"position": 1}, "fewer events"),
        ("oversized", "larger than 64 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_frame_is_refused_after_all_that_came_before(endpoint, frame, cause):
    with mock_publisher(endpoint) as serve:
        batches, error = serve([GREETING, FIRST, bytes(65 << 20) if frame == "oversized" else frame, END])
    assert error.startswith(f"{endpoint}: refused a frame: ")
    assert cause in error
    assert_same(batches, Batch([10, 13], [0, 1], ("a", "b")))


def test_a_frame_that_would_unpack_to_gigabytes_is_refused_under_a_memory_cap():
    program = """
import resource
from streamminer.wire.frames import decode
resource.setrlimit(resource.RLIMIT_DATA, (800 << 20, 800 << 20))
decode(b"\\xdc\\0\\x3c" + (b"\\xdd\\0\\x10\\0\\0" + b"\\x90" * (1 << 20)) * 60)"""
    assert "too many values" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr


def test_fuzzed_frames_give_sound_batches_or_one_message(endpoint):
    rng = random.Random(1)
    strange = [None, True, -1, 0, 3, 1 << 63, (1 << 64) - 1, -(1 << 63), 0.5, "", "x", b"", b"\xff" * 16, [], [[]], {}]
    strange += [{"name": 1}, {"origins": {"a": 1}}, {"functions": [[-1, 0, ""]]}, msgpack.ExtType(1, b"")]
    refused = 0
    with mock_publisher(endpoint) as serve:
        for _ in range(400):
            frames = [GREETING, FIRST, SECOND, END]
            victim = rng.randrange(4)
            if rng.random() < 0.5:
                frames[victim] = frames[victim] | {rng.choice([*frames[victim], "failure"]): rng.choice(strange)}
            else:
                data = bytearray(msgpack.packb(frames[victim]))
                data[rng.randrange(len(data))] = rng.randrange(256)
                frames[victim] = bytes(data[: rng.choice([None, None, rng.randrange(len(data))])])
            batches, error = serve([*frames, END])
            refused += bool(error)
            with suppress(ValueError):  # nothing came
                whole = Batch.join([batch for batch in batches if len(batch)])
                assert whole.types.max() < len(whole.names)
                assert (whole.times[1:] >= whole.times[:-1]).all()
    assert 200 < refused < 400
