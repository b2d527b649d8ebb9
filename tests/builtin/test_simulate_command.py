import signal
import subprocess
import sys
import time

import pytest

from replay_tools.recording import read_recording
from simulator_adapters.builtin import simulate
from streamminer.cli.main import main
from streamminer.wire.subscriber import Subscriber
from tests.builtin.building import assemble, assert_same, count, whole


def test_a_recording_holds_the_run_and_the_program_prints_its_result(tmp_path, capfd):
    path = tmp_path / "run.smr"
    assert main(["simulate", "crc", "--machine", "wide", "--seed", "5", "--repeat", "1", "--output", str(path)]) == 0
    assert capfd.readouterr().out.startswith("checksum ")
    recorded, expected = read_recording(path), simulate("crc", "wide", 5, repeat=1)
    assert_same(whole(recorded), whole(expected))
    assert (recorded.source.machine, recorded.source.functions) == ("wide", expected.source.functions)


def test_a_run_may_replace_only_its_own_recording(tmp_path):
    command = ["simulate", "crc", "--max-instructions", "100", "--output", str(tmp_path / "run.smr")]
    changes = [], [], ["--seed", "2"], ["--machine", "wide"]
    assert [main([*command, *change]) for change in changes] == [0, 0, 1, 1]


def test_a_paced_run_goes_to_the_endpoint_in_the_environment_unchanged(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMMINER_ENDPOINT", f"ipc://{tmp_path}/events")
    command = ["streamminer", "simulate", "sort", "--max-instructions", "40000", "--rate", "200000"]
    with subprocess.Popen(command) as process, Subscriber(exited=lambda: process.poll() is not None) as miner:
        assert_same(whole(miner.stream), whole(simulate("sort", max_instructions=40_000)))
    assert process.returncode == 0


def test_a_fault_keeps_the_events_before_it(need, tmp_path, capfd):
    program, path = assemble(need, tmp_path, "nop; nop; ebreak"), tmp_path / "run.smr"
    assert main(["simulate", str(program), "--output", str(path)]) == 1
    assert "not an RV32IM instruction" in capfd.readouterr().err
    recorded = read_recording(path)
    assert (count(whole(recorded), "commit"), recorded.status.complete) == (2, False)


def test_ctrl_c_leaves_a_valid_recording(tmp_path):
    command = ["streamminer", "simulate", "mixed", "--repeat", "100000", "--output", tmp_path / "run.smr"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(path.stat().st_size > 10_000 for path in tmp_path.iterdir()):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.stderr.read()
    recorded = read_recording(tmp_path / "run.smr")
    assert sum(map(len, recorded)) > 0
    assert (process.returncode, recorded.status.complete) == (1, False)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("sort --endpoint ipc://a --output b", 2, "not both"),
        ("sort --rate 0", 2, "--rate"),
        ("sort --rate nan", 2, "--rate"),
        ("sort --rate 5 --machine vexriscv", 2, "--rate"),
        ("sort --repeat 0", 2, "--repeat"),
        ("sort --machine huge", 1, "narrow, wide"),
        ("srot", 1, "no such workload"),
        (f"{__file__}", 1, "not a readable ELF file"),
    ],
)
def test_bad_settings_get_one_line(arguments, status, message, capfd):
    assert main(["simulate", *arguments.split()]) == status
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line


def test_help_lists_the_workloads_without_importing_numpy():
    script = (
        "import sys; from streamminer.cli.main import main; main(['simulate', '-h']); assert 'numpy' not in sys.modules"
    )
    assert "pointer chase" in subprocess.check_output([sys.executable, "-c", script], text=True)
