"""What both publishers promise, with real processes and sockets."""

import os
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq

from streamminer.errors import StreamMinerError
from streamminer.events import Batch
from streamminer.wire.endpoints import make_keys
from streamminer.wire.subscriber import Subscriber
from tests.wire import runs
from tests.wire.runs import assert_same, looping_run, take, until


def raw_frames(endpoint):
    """A miner written from the manual alone. The run id, which is random, is blanked."""
    topic, frames = b"miner:0123456789abcdef", []
    with zmq.Context() as context, context.socket(zmq.XSUB) as miner:
        miner.rcvtimeo = 60_000
        miner.connect(endpoint)
        miner.send(b"\1" + topic)
        while True:
            _, frame = miner.recv_multipart()
            fields = msgpack.unpackb(frame)
            frames.append(frame.replace(fields["run"].encode(), b"-" * 32))
            if fields["kind"] == "end":
                miner.send(b"D" + fields["position"].to_bytes(8, "little") + topic + fields["run"].encode())
                return frames


def awkward_run(first_cycle, events):
    """Every column crosses every width, and a column and many types first appear late."""
    rng, row = np.random.default_rng(events), np.arange(events)
    bits = np.array([7, 15, 31, 64], np.uint64)[row // 65536 % 4]
    numbers = rng.integers(0, 1 << 64, (2, events), np.uint64) >> (np.uint64(64) - bits)
    steps = rng.integers(0, 2, events) * np.array([0, 1, 300, 1 << 30])[row // 65536 % 4]
    types = np.minimum(row // 400, rng.integers(0, 1000, events) * (row % 400 > 0) + 9999 * (row % 400 == 0))
    names = ("commit", "load", *(f"type {number}" for number in range(2, types.max() + 1)))
    cores = np.where(row > 140_000, row // 300, 0)
    numbered = np.where((row > 80_000) & (row % 3 > 0), row << 14, 0)
    columns = numbers[0], numbers[1] * (row > 70_000), cores
    return Batch(first_cycle + np.cumsum(steps), types, names, *columns, sequence_numbers=numbered)


@pytest.mark.parametrize(
    ("first_cycle", "events"), [(0, 270_000), (-20, 1), (-129, 100), (-(1 << 40), 65536), (1 << 62, 300)]
)
def test_c_equals_python_frame_for_frame(c_program, simulate, endpoint, first_cycle, events):
    run, sent = awkward_run(first_cycle, events), []
    for program in (None, c_program):
        simulator = simulate(program, run, latency_seconds=1000)
        frames = raw_frames(endpoint)
        assert simulator.wait() == 0
        # How many greetings come before the last depends on when the miner attaches.
        greetings = [frame for frame in frames if msgpack.unpackb(frame)["kind"] == "greeting"]
        sent.append([greetings[-1], *(frame for frame in frames if frame not in greetings)])
    assert len(sent[0]) == 2 + -(-events // 65536)
    assert sent[0] == sent[1]


def test_every_width_and_late_types_arrive(program, simulate, endpoint):
    simulate(program, run := awkward_run(-5, 270_000))
    with Subscriber(endpoint) as miner:
        assert_same(miner.stream, run)
    source = miner.stream.source
    assert (source.name, source.machine, source.functions) == ("rows", "test bench", [(0x1000, 0x100, "inner")])
    assert (source.operands, source.machine_settings) == (True, {"core.width": 4})
    assert source.programs == [(str(Path.cwd() / "rows.elf"), 0x400)]


def test_header_builds_as_cpp(need, folder):
    need("/usr/include/zmq.h")
    runs.build_c(runs.HERE / "simulator.c", folder / "simulator", (need("c++"), "-std=c++11", "-x", "c++"))


def test_waits_for_a_late_miner_and_says_so(program, simulate, endpoint, long_run):
    simulator = simulate(program, long_run)
    assert f"waiting for a miner: streamminer watch --endpoint {endpoint}" in simulator.stderr.readline()
    with Subscriber(endpoint) as miner:
        batches = iter(miner.stream)
        first = take(batches, 1)
        assert "waiting for the miner to catch up" in simulator.stderr.readline()
        assert miner.stream.status.state == "running"
        assert_same([*first, *batches], long_run)
    assert (simulator.wait(), miner.stream.status.complete, miner.stream.status.state) == (0, True, "finished")


def test_miner_may_start_first_on_the_default_endpoint(program, simulate, folder):
    with Subscriber() as miner:
        batches = iter(miner.stream)
        assert (len(next(batches)), miner.stream.status.state) == (0, "waiting")
        simulate(program, run := looping_run(1000), endpoint="")
        assert_same(batches, run)
    assert stat.S_IMODE((folder / f"streamminer-{os.getuid()}").stat().st_mode) == 0o700


def test_one_event_shows_while_the_simulator_computes_and_a_pause_is_waiting(program, simulate, endpoint):
    simulator = simulate(program, looping_run(1), hold=True)
    with Subscriber(endpoint) as miner:
        batches = iter(miner.stream)
        take(batches, 1)
        simulator.send_signal(signal.SIGSTOP)
        past_any_grace = time.monotonic() + 2.5
        until(lambda: not next(batches) and time.monotonic() > past_any_grace)
        assert miner.stream.status.state == "waiting"
        simulator.send_signal(signal.SIGCONT)
        simulator.stdin.close()
        assert not any(batches)
    assert miner.stream.status.complete


@pytest.mark.parametrize("transport", ["ipc", "tcp"])
def test_dead_simulator_gives_all_it_sent_then_fails(c_program, simulate, endpoint, transport):
    endpoint = endpoint if transport == "ipc" else runs.free_tcp_endpoint()
    simulator = simulate(c_program, run := looping_run(50_000), endpoint, hold=True)
    with Subscriber(endpoint) as miner:
        assert_same(take(batches := iter(miner.stream), len(run)), run)
        simulator.kill()
        with pytest.raises(StreamMinerError, match="went away after 50,000 events"):
            list(batches)
    assert not miner.stream.status.complete


def test_new_run_is_not_merged_and_loses_nothing(program, simulate, endpoint):
    old, new = looping_run(1000), looping_run(500, seed=1)
    simulator = simulate(program, old, hold=True)
    with Subscriber(endpoint) as miner:
        take(batches := iter(miner.stream), len(old))
        simulator.kill()
        simulator.wait()
        assert "waiting for a miner" in simulate(program, new).stderr.readline()
        with pytest.raises(StreamMinerError, match="a new run began"):
            any(batches)
    with Subscriber(endpoint) as miner:
        assert_same(miner.stream, new)


def test_restarted_miner_says_what_it_covers(c_program, simulate, endpoint, long_run):
    simulate(c_program, long_run)
    with Subscriber(endpoint) as miner:
        take(iter(miner.stream), 800_000)
    with Subscriber(endpoint) as miner:
        rest = Batch.join(list(miner.stream))
    status = miner.stream.status
    assert_same(rest, long_run[status.lost_events :])
    assert not status.complete
    assert status.notes == [
        f"covers the run from cycle {rest.times[0]:,} on: its first {status.lost_events:,} events are missing"
    ]


def test_second_miner_is_refused_and_viewers_disturb_nothing(program, simulate, endpoint, long_run):
    with Subscriber(endpoint) as miner, Subscriber(endpoint, viewer=True):  # this viewer never reads
        simulator = simulate(program, long_run, hold=True)
        first = take(batches := iter(miner.stream), 1)
        with Subscriber(endpoint, viewer=True) as viewer:
            with Subscriber(endpoint) as second, pytest.raises(StreamMinerError, match="another miner is attached"):
                list(second.stream)
            first += take(batches, len(long_run) - sum(map(len, first)))
            simulator.stdin.close()
            seen = Batch.join(list(viewer.stream))
        assert_same([*first, *batches], long_run)
    assert miner.stream.status.complete
    assert 0 < len(seen) == len(long_run) - viewer.stream.status.lost_events
    assert_same(seen, long_run[-len(seen) :])


def test_never_waiting_publisher_has_every_lost_event_counted(program, simulate, endpoint, long_run):
    with Subscriber(endpoint) as miner:
        simulator = simulate(program, long_run, never_wait=True, pause_microseconds=500, latency_seconds=1000)
        assert simulator.wait() == 0
        received = Batch.join(list(miner.stream))
    status = miner.stream.status
    assert (status.state, status.complete) == ("finished", False)
    assert 0 < status.lost_events == len(long_run) - len(received)
    assert any("missing" in note for note in status.notes)
    assert simulate(program, looping_run(10), never_wait=True).wait() == 0  # nor does it wait for an absent miner


def test_time_going_backwards_ends_the_run_after_all_that_was_sound(program, simulate, endpoint):
    with Subscriber(endpoint) as miner:
        simulator = simulate(program, Batch([1, 5, 4, 6], [0, 1, 0, 0], ("commit", "load")), hold=True)
        assert_same(take(batches := iter(miner.stream), 2), Batch([1, 5], [0, 1], ("commit", "load")))
        with pytest.raises(StreamMinerError, match="failed: time goes backwards, from cycle 5 to 4"):
            list(batches)
    simulator.stdin.close()
    assert simulator.wait() == 1


def refusal(simulator):
    assert simulator.wait() == 1
    return simulator.stderr.read()


def test_ipc_replaces_only_a_dead_socket_and_is_private(program, simulate, folder):
    run, path = looping_run(10), folder / "run"
    path.write_text("a week of results")
    assert "a file is there" in refusal(simulate(program, run))
    assert path.read_text() == "a week of results"
    path.unlink()
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(path))
        other.listen()
        assert "another program is listening" in refusal(simulate(program, run))
    simulator = simulate(program, run, hold=True)
    with Subscriber(f"ipc://{path}") as miner:
        take(batches := iter(miner.stream), 10)
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        simulator.stdin.close()
        list(batches)
    assert simulator.wait() == 0
    assert not path.exists()


@pytest.mark.parametrize(
    ("endpoint", "cause"),
    [
        ("tcp://*:5555", "needs CURVE keys"),
        ("tcp://0.0.0.0:5555", "needs CURVE keys"),
        ("ipc://@shared", "open to every user"),
        ("ipc:///" + "a" * 107, "choose a shorter one"),
        ("127.0.0.1:5555", "not an endpoint"),
        ("tcp://127.0.0.1:99999", "not an endpoint"),
    ],
)
def test_unsafe_endpoints_are_refused(program, simulate, endpoint, cause):
    assert cause in refusal(simulate(program, looping_run(10), endpoint))


def test_default_folder_must_be_private(program, simulate, folder):
    (shared := folder / f"streamminer-{os.getuid()}").mkdir()
    shared.chmod(0o755)
    assert "only you can use" in refusal(simulate(program, looping_run(10), ""))


def test_curve_admits_only_known_miners(program, simulate, folder):
    endpoint, run = runs.free_tcp_endpoint(), looping_run(1000)
    paths = make_keys(folder / "ours")
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o600, 0o600]
    _, stranger = make_keys(folder / "theirs")
    make_keys(folder / "elsewhere")
    # The stranger knows the publisher's public key, so only the authenticator can turn it away.
    stranger.write_text("\n".join([*stranger.read_text().splitlines()[:2], paths[1].read_text().splitlines()[2]]))
    simulate(program, run, endpoint, keys=folder / "ours")
    for keys in (folder / "theirs", folder / "elsewhere", None):
        with Subscriber(endpoint, keys=keys) as miner, pytest.raises(StreamMinerError, match="handshake was refused"):
            take(iter(miner.stream), 1)
    with Subscriber(endpoint, keys=folder / "ours") as miner:
        assert_same(miner.stream, run)
    with pytest.raises(StreamMinerError, match="already holds keys"):
        make_keys(folder / "ours")


def test_header_is_clean_under_valgrind(c_program, simulate, endpoint, need):
    checked = [need("valgrind"), "-q", "--error-exitcode=9", "--leak-check=full", *c_program]
    simulator = simulate(checked, run := awkward_run(0, 70_001))
    with Subscriber(endpoint) as miner:
        assert_same(miner.stream, run)
    assert simulator.wait() == 0, simulator.stderr.read()


def test_header_survives_a_failed_open_and_a_fork(c_program, folder, endpoint, started):
    (folder / "fork.c").write_text("""#include "streamminer.h"
        #include <sys/wait.h>
        int main(void) {
            int status;
            streamminer_emit(NULL, 1, 0, 0, 0);
            streamminer *miner = streamminer_open(NULL);
            streamminer_emit(miner, 1, streamminer_type(miner, "a"), 0, 0);
            if (!fork()) _exit(streamminer_close(miner) == -1 ? 0 : 1);
            wait(&status);
            return status || streamminer_close(miner) || streamminer_close(NULL) != -1;
        }""")
    command = runs.build_c(folder / "fork.c", folder / "fork")
    environment = os.environ | {"STREAMMINER_ENDPOINT": endpoint}
    simulator = started(subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True))
    with Subscriber(endpoint) as miner:
        assert_same(miner.stream, Batch([1], [0], ("a",)))
    assert simulator.wait() == 0
    assert "forked child" in simulator.stderr.read()
