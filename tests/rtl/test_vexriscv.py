import io
import signal
import subprocess
from itertools import pairwise

import numpy as np
import pytest

from replay_tools.recording import read_recording
from simulator_adapters import builtin, rtl
from simulator_adapters.builtin.program import load_program
from simulator_adapters.rtl import build
from streamminer import Miner
from streamminer.cli.main import main
from streamminer.errors import StreamMinerError
from streamminer.wire.subscriber import Subscriber
from tests.builtin.building import assemble, compile_main, count, listed, only, whole
from tests.running import last_json

ARCHITECTURAL = "commit", "load", "store", "call", "return", "branch_forward", "branch_backward", "branch_not_taken"


@pytest.fixture(scope="module")
def verilator(need):
    need("verilator"), need("/usr/include/zmq.h")


@pytest.fixture(scope="module")
def mixed(verilator):
    return whole(rtl.simulate("mixed", seed=2, repeat=1))


def assert_same_path(events, expected):
    events, expected = only(events, *ARCHITECTURAL), only(expected, *ARCHITECTURAL)
    np.testing.assert_array_equal(np.array(events.names)[events.types], np.array(expected.names)[expected.types])
    np.testing.assert_array_equal(events.pcs, expected.pcs)
    addressed = ~events.has_type("commit")  # the value of a built-in commit is its registers
    np.testing.assert_array_equal(events.values[addressed], expected.values[addressed])


@pytest.mark.parametrize("name", sorted(set(builtin.WORKLOADS) - {"mixed"}))
def test_retired_instructions_and_results_equal_the_interpreters(verilator, name):
    consoles = io.BytesIO(), io.BytesIO()
    stream = rtl.simulate(name, seed=3, repeat=1, console=consoles[0])
    expected = builtin.simulate(name, seed=3, repeat=1, console=consoles[1])
    assert_same_path(whole(stream), whole(expected))
    assert consoles[0].getvalue() == consoles[1].getvalue() != b""
    assert (stream.source.machine, stream.source.functions) == ("vexriscv", expected.source.functions)


def test_mixed_retires_the_interpreters_instructions(mixed):
    assert_same_path(mixed, whole(builtin.simulate("mixed", seed=2, repeat=1)))


def test_mispredictions_equal_a_backward_taken_model(mixed):
    program = load_program("mixed")
    branches = only(mixed, "branch_forward", "branch_backward", "branch_not_taken")
    bits = program.memory.view("<u4")[(branches.pcs - program.base) // 4]
    is_conditional, points_back = bits & 127 == 0x63, bits >> 31 == 1
    wrong = is_conditional & (points_back == branches.has_type("branch_not_taken"))
    assert only(mixed, "mispredict").pcs.tolist() == branches.pcs[wrong].tolist() != []


def test_load_misses_equal_a_direct_mapped_cache_of_4_kib(mixed):
    lines, missed = {}, []
    for _, pc, address in listed(mixed, "load"):
        if lines.get(address // 32 % 128) != address // 32:
            missed.append(("l1d_miss", pc, address))
        lines[address // 32 % 128] = address // 32
    assert listed(mixed, "l1d_miss") == missed != []


def test_stalls_are_defined_as_in_the_built_in_model(mixed):
    gaps = [(a + 1, b - a - 1) for a, b in pairwise([0, *only(mixed, "commit").times.tolist()]) if b - a - 1 >= 8]
    stalls = only(mixed, "stall")
    assert list(zip(stalls.times.tolist(), stalls.values.tolist(), strict=True)) == gaps != []


def test_the_miners_totals_equal_the_harnesss_own_counters(verilator, tmp_path):
    endpoint, miner = f"ipc://{tmp_path}/events", Miner(max_length=2)
    with rtl.Core(load_program("sort", repeat=1), endpoint) as core, Subscriber(endpoint) as subscriber:
        core.start()
        for batch in subscriber.stream:
            miner.update(batch)
        assert core.process.wait() == 0
        counters = core.totals()
    miner.finish()
    del counters["cycles"]
    assert dict(miner.snapshot().totals) == counters
    assert min(counters.values()) > 0


def test_watch_and_a_recording_see_the_same_run(verilator, tmp_path):
    command = ["simulate", "queens", "--machine", "vexriscv", "--max-instructions", "30000"]
    assert main([*command, "--output", str(tmp_path / "run.smr")]) == 0
    events = whole(read_recording(tmp_path / "run.smr"))
    assert_same_path(events, whole(builtin.simulate("queens", max_instructions=30_000)))
    totals = last_json("watch", "--max-length", 1, "--", "streamminer", *command)["totals"]
    assert totals == {name: count(events, name) for name in events.names}


def test_a_users_program_may_branch_into_a_system_call_and_halt(verilator, need, tmp_path):
    text = "li a7, 214; beqz x0, 1f; nop; 1: ecall; addi a0, a0, 38; beqz a0, 2f; nop; 2: j 2b"
    program = assemble(need, tmp_path, text, "-Ttext=0x80000000")
    assert_same_path(events := whole(rtl.simulate(program)), whole(builtin.simulate(program)))
    assert count(events, "branch_forward") == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lw t0, 64(x0)", "outside memory"),
        ("lw t0, 2(sp)", "mcause 4"),
        (".word 0", "mcause 2"),
        ("li a0, 3; li a7, 93; ecall", "exited with status 3"),
    ],
)
def test_a_fault_comes_after_the_events_before_it(verilator, need, tmp_path, text, message):
    batches = []
    with pytest.raises(StreamMinerError, match=message):
        batches.extend(rtl.simulate(assemble(need, tmp_path, f"nop; nop; {text}")))
    assert count(whole(batches), "commit") >= 2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_core_ends_with_the_command_and_tells_the_miner(verilator, tmp_path, stop):
    endpoint = f"ipc://{tmp_path}/events"
    command = ["streamminer", "simulate", "crc", "--machine", "vexriscv", "--repeat", "400", "--endpoint", endpoint]
    started = False
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE) as process,
        Subscriber(endpoint, exited=lambda: process.poll() is not None and not started) as miner,
    ):
        with pytest.raises(StreamMinerError, match="interrupted"):
            for batch in miner.stream:
                if len(batch) and not started:
                    started = True
                    process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()  # the pipe ends only when the core has


def test_without_verilator_the_message_says_what_to_install(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(build, "user_cache_path", lambda name: tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["simulate", "sort", "--machine", "vexriscv"]) == 1
    assert "apt install verilator libzmq3-dev" in capfd.readouterr().err


def test_without_the_verilog_the_message_names_the_extra(monkeypatch, capfd):
    monkeypatch.setattr(build, "find_spec", lambda name: None)
    assert main(["simulate", "sort", "--machine", "vexriscv"]) == 1
    assert "pythondata-cpu-vexriscv" in capfd.readouterr().err


@pytest.mark.parametrize("machine", ["narrow", "vexriscv"])
def test_either_simulator_publishes_with_keys(verilator, tmp_path, machine):
    endpoint, keys = f"ipc://{tmp_path}/events", str(tmp_path / "keys")
    assert main(["keys", keys]) == 0
    command = ["streamminer", "simulate", "crc", "--machine", machine, "--max-instructions", "500"]
    with (
        subprocess.Popen([*command, "--endpoint", endpoint, "--keys", keys]) as process,
        Subscriber(endpoint, keys=keys, exited=lambda: process.poll() is not None) as miner,
    ):
        assert count(whole(miner.stream), "commit") == 500


def test_a_program_with_only_main_runs_alike(verilator, need, tmp_path):
    program = compile_main(need, tmp_path, 0)
    ours, theirs = whole(builtin.simulate(program, seed=10)), whole(rtl.simulate(program, seed=10))
    assert_same_path(theirs, ours)
