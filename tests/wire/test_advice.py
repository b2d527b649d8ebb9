"""The way back, with both publishers as real processes."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from streamminer.cli.main import main
from streamminer.events import Batch
from streamminer.wire.advice import ASK, SKIP, Advice
from streamminer.wire.subscriber import Subscriber
from tests.wire import runs

NO_ADVICE = "1 -1 -1 0.000 0 10000"


@pytest.fixture(scope="session")
def c_steered(need, tmp_path_factory):
    need("cc"), need("/usr/include/zmq.h")
    return runs.build_c(runs.HERE / "steered.c", tmp_path_factory.mktemp("c") / "steered")


@pytest.fixture(params=["python", "c"])
def steered(request):
    return request.getfixturevalue("c_steered") if request.param == "c" else [sys.executable, runs.HERE / "steered.py"]


@pytest.fixture
def start(started, endpoint):
    def run(command, instructions, **variables):
        environment = os.environ | {"STREAMMINER_ENDPOINT": endpoint, **variables}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return started(subprocess.Popen([*command, str(instructions)], env=environment, **pipes))

    return run


def test_advice_arrives_and_skips_are_counted(steered, start, endpoint):
    simulator, batches = start(steered, 240_000, STREAMMINER_STEERED="1"), []
    assert "waiting for a miner" in simulator.stderr.readline()
    with Subscriber(endpoint) as miner:
        for batch in filter(len, miner.stream):
            batches.append(batch)
            if batch.has_type(ASK)[-1]:
                assert miner.stream.status.notes == ["two loops"]
                miner.advise(Advice(80_000, 7, 0.25, 2, 3, detail=False))
    assert simulator.communicate()[0].splitlines() == ["0 2 3 0.250 7 80000"] * 3
    run = Batch.join(batches)
    skips = run[run.has_type(SKIP)]
    totals = {int(pc): int(skips.values[skips.pcs == pc].sum()) for pc in np.unique(skips.pcs)}
    assert totals == {0x1000: 100_000, 0x1010: 100_000, 0x21000: 20_000, 0x21010: 20_000}


def test_with_no_miner_or_one_that_never_advises_the_answer_is_detail(steered, start, endpoint):
    simulator = start(steered, 30_000)
    assert "waiting for a miner" in simulator.stderr.readline()  # to close
    for again in (False, True):
        simulator = start(steered, 30_000, STREAMMINER_STEERED="1") if again else simulator
        with Subscriber(endpoint) as miner:
            assert sum(batch.has_type("commit").sum() for batch in miner.stream) == 30_000
        assert simulator.communicate()[0].splitlines() == [NO_ADVICE] * 3


def test_the_miner_finds_stalls_and_charges_numbered_misses(steered, start, endpoint, capsys):
    start(steered, 208_000)
    assert main(["watch", "--json", "--endpoint", endpoint]) == 0
    report = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (report["totals"]["stall"], report["origins"]) == (1000, {"stall": "inferred"})
    assert report["cycles"]["causes"]["l1d_miss"] == pytest.approx(24_000, rel=0.01)
    assert [row["pc"] for row in report["cycles"]["instructions"] if row["causes"].get("l1d_miss")] == [0x21000]
