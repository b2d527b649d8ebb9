"""Kills `watch --record` at random moments: `python -m tests.benchmarks.kills [KILLS [TRANSPORT:LANGUAGE...]]`.

After each SIGKILL the same command runs again. Each run's results, phases and recording must equal an undisturbed
run's. Every watch is forked from this process with its libraries loaded, so that the kills land in its work.
"""

import json
import os
import random
import signal
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from replay_tools.recording import read_recording, write_recording
from streamminer.cli.main import main
from streamminer.events import Stream
from tests.wire import runs

EVENTS = 1_500_000
KILLS_PER_RUN = 10


def watch(arguments, output, kill_after_seconds=None):
    """The final report of one watch, or None if it was killed first."""
    output.write_text("")
    if not (process := os.fork()):
        try:
            with output.open("w") as file, redirect_stdout(file):
                os._exit(main(["watch", "--json", *map(str, arguments)]))
        finally:
            os._exit(9)
    if kill_after_seconds is not None:
        time.sleep(kill_after_seconds)
        os.kill(process, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]) in (0, -signal.SIGKILL)
    reports = [json.loads(line) for line in output.read_text().splitlines(keepends=True) if line.endswith("\n")]
    return runs.results(reports[-1]) if reports and reports[-1]["final"] else None


def campaign(folder, transport, program, kills, run, rng):
    """The number of runs it took, and of kills that left part of a recording behind."""

    def one_run(most_kills):
        endpoint = f"ipc://{folder}/run" if transport == "ipc" else runs.free_tcp_endpoint()
        (recording := folder / "run.smr").unlink(missing_ok=True)
        arguments = ["--endpoint", endpoint, "--record", recording, "--model", folder / "model"]
        made = midway = 0
        with runs.start_simulator(program, folder / "rows", endpoint, pause_microseconds=8000) as simulator:
            try:
                while True:
                    delay = rng.uniform(0, 1) if made < most_kills else None
                    if report := watch(arguments, folder / "output", delay):
                        break
                    made, midway = made + 1, midway + (recording.exists() and recording.stat().st_size > 0)
                assert simulator.wait(60) == 0
            finally:
                simulator.kill()
        runs.assert_same(stream := read_recording(recording), run)
        assert (stream.status.complete, stream.status.notes) == (True, [])
        return report, made, midway

    undisturbed, _, _ = one_run(0)
    assert (undisturbed["events"], undisturbed["complete"]) == (len(run), True)
    assert undisturbed["episodes"]
    assert undisturbed["phases"]
    disturbed = resumed = 0
    while kills:
        report, made, midway = one_run(min(kills, KILLS_PER_RUN))
        assert report == undisturbed, [key for key in report if report[key] != undisturbed[key]]
        kills, disturbed, resumed = kills - made, disturbed + 1, resumed + midway
    return disturbed, resumed


def run_all(kills=50, *cases):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder, run = Path(name), runs.looping_run(EVENTS)
        runs.write_rows(run, folder / "rows")
        write_recording(Stream([runs.looping_run(600_000, seed=1)]), training := f"{folder}/training.smr")
        with (folder / "output").open("w") as file, redirect_stdout(file):
            assert not main(["phases", "train", training, "--window", "4000", "--output", f"{folder}/model"])
            assert not main(["mine", training, "--json", "--model", f"{folder}/model"])
        for case in cases or ("ipc:python", "ipc:c", "tcp:python", "tcp:c"):
            transport, language = case.split(":")
            program = runs.build_c(runs.HERE / "simulator.c", folder / "simulator") if language == "c" else None
            disturbed, resumed = campaign(folder, transport, program, int(kills), run, random.Random(case))
            print(f"{case}: {kills} kills in {disturbed} runs, {resumed} with a recording begun; all equal", flush=True)


if __name__ == "__main__":
    run_all(*sys.argv[1:])
