import json
import subprocess
import sys

import pytest

from replay_tools.recording import write_recording
from simulator_adapters.builtin import simulate
from streamminer.cli.main import main
from streamminer.events import Batch, Stream
from tests.streams import random_events, write_trace, zipf_noise

SIX = ["--count", "winepi,minepi,nonoverlap", "--kind", "serial,parallel", "--window", "12", "--min-count", "50"]
CLUSTER = """
import sys, distributed
with distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "mixed.smr"
    write_recording(simulate("mixed", "wide", max_instructions=200_000), path)
    return path


@pytest.fixture
def mine(capsys):
    def run(*arguments):
        assert main(["mine", "--json", *map(str, arguments)]) == 0
        return json.loads(capsys.readouterr().out) | {"progress": None}

    return run


@pytest.mark.parametrize(
    "options",
    [
        SIX,
        ["--ignore", "commit", "--group", "miss=l1d_miss,l2_miss", "--from", "5000", "--to", "90000"],
        ["--pattern", "load -> store", "--max-length", "2", "--interval", "50000"],
        ["--max-length", "8", "--window", "4"],
    ],
)
def test_shards_give_the_same_json_as_one_process(mine, recording, options):
    assert mine(recording, *options, "--jobs", 3) == mine(recording, *options)


@pytest.mark.parametrize("size", [0, 500])
def test_any_trace_can_be_sharded_on_this_machine(mine, tmp_path, size):
    trace = write_trace(tmp_path / "trace.txt", random_events(1, size))
    options = "--count", "nonoverlap", "--window", "none"
    assert mine(trace, *options, "--jobs", 2) == mine(trace, *options)


def test_threads_give_the_same_json_for_many_types_on_several_cores(mine, tmp_path):
    times, types = zipf_noise(1, 600_000, 60, 1)
    batch = Batch(times, types, tuple(map(str, range(60))), cores=times % 2)
    write_recording(Stream([batch]), path := tmp_path / "noise.smr")
    assert mine(path, "--top", 300, "--jobs", 3) == mine(path, "--top", 300)


def test_a_recording_and_a_folder_on_a_cluster(mine, recording):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", CLUSTER], text=True, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        expected = mine(recording, *SIX)
        assert mine(recording, *SIX, "--scheduler", address, "--jobs", 4) == expected
        assert mine(recording.parent, *SIX, "--scheduler", address) == expected
