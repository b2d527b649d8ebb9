"""`watch` and `replay` as a user runs them."""

import errno
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from replay_tools.recording import Recording, read_recording, write_recording
from streamminer.cli.main import main
from streamminer.errors import StreamMinerError
from streamminer.events import Stream
from streamminer.events.spool import Spool
from streamminer.pipeline.miner import Miner
from streamminer.pipeline.session import Session
from tests.wire import runs
from tests.wire.runs import assert_same, looping_run, results, until

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def run_here(capfd):
    """Runs a command in this process, and gives its last JSON line and its error output."""

    def run(verb, *arguments, status=0):
        found = main([verb, "--json", *map(str, arguments)])
        output, errors = capfd.readouterr()
        assert found == status, errors
        reports = [json.loads(line) for line in output.splitlines()]
        return reports[-1] if reports else None, errors

    return run


@pytest.fixture
def watch(started):
    return lambda *arguments, **options: started(
        subprocess.Popen(["streamminer", "watch", "--json", *map(str, arguments)], **PIPES, **options)
    )


def recorded_events(path):
    try:
        return Recording(path).events
    except (StreamMinerError, FileNotFoundError):
        return 0


def alive(process_file):
    stat = Path(f"/proc/{process_file.read_text().strip()}/stat")
    return stat.exists() and ") Z " not in stat.read_text()


def slow_command(c_program, folder, run):
    """A simulator that prints, notes its process id, publishes `run`, and exits once the file `go` is there."""
    publisher = " ".join(runs.simulator_command(c_program, runs.write_rows(run, folder / "rows"), hold=True))
    wait = f"until [ -e {folder}/go ]; do sleep 0.05; done"
    return ["sh", "-c", f"echo $$ >> {folder}/process; echo my results; ({wait}) | {publisher}"]


def test_replay_through_watch_equals_mine(run_here, folder, endpoint, started):
    write_recording(Stream([run := looping_run(300_000)]), trace := folder / "trace.smr")
    options = ["--count", "winepi,minepi,nonoverlap", "--kind", "serial,parallel", "--window", 8]
    replay = started(subprocess.Popen(["streamminer", "replay", trace, "--endpoint", endpoint, "--rate", "1e6"]))
    live, _ = run_here("watch", "--endpoint", endpoint, "--record", folder / "run.smr", *options)
    assert replay.wait() == 0
    assert (live["final"], live["events"]) == (True, len(run))
    assert results(live) == results(run_here("mine", trace, *options)[0])
    assert_same(read_recording(folder / "run.smr"), run)


def test_kills_change_nothing(c_program):
    command = [sys.executable, "-m", "tests.benchmarks.kills", "3", "ipc:c", "tcp:python"]
    done = subprocess.run(command, cwd=runs.HERE.parents[1], timeout=900, **PIPES)
    assert done.stdout.count("all equal") == 2, done.stderr


def test_full_disk_stops_acknowledgements_and_loses_nothing(c_program, simulate, watch, run_here, folder, endpoint):
    simulator = simulate(c_program, run := looping_run(1_500_000))
    arguments = ["--endpoint", endpoint, "--record", recording := folder / "run.smr"]
    run_here("mine", runs.HERE.parent / "fixtures" / "recording_v1.smr")  # kernels cannot be cached on a full disk
    limited = watch(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000)))
    assert "run.smr: File too large: the simulator waits" in limited.communicate()[1]
    assert (limited.returncode, simulator.poll()) == (1, None)
    assert run_here("watch", *arguments)[0]["complete"]
    assert_same(read_recording(recording), run)


def test_ctrl_c_prints_results_and_leaves_a_recording_that_resumes(c_program, simulate, watch, run_here, folder):
    simulator = simulate(c_program, run := looping_run(1000), endpoint="", hold=True)
    first = watch("--top", 5, "--record", recording := folder / "run.smr")
    until(lambda: recorded_events(recording) == len(run))
    assert "another watch is recording" in run_here("watch", "--record", recording, status=1)[1]
    first.send_signal(signal.SIGINT)
    report = json.loads(first.communicate()[0].splitlines()[-1])
    assert (first.returncode, report["final"], report["events"], report["complete"]) == (0, True, len(run), False)
    assert Recording(recording).status.notes == [f"{recording}: the recording was stopped before the run ended"]
    simulator.stdin.close()
    assert run_here("watch", "--record", recording)[0]["complete"]
    assert (simulator.wait(), Recording(recording).status.notes) == (0, [])


def test_other_files_and_runs_are_never_overwritten(c_program, simulate, run_here, folder, endpoint):
    arguments = ["--endpoint", endpoint, "--record", recording := folder / "run.smr"]
    first = simulate(c_program, looping_run(1000))
    run_here("watch", *arguments)
    first.wait()
    finished = recording.read_bytes()
    simulate(c_program, new := looping_run(500, seed=1))
    until((folder / "run").exists)
    for content, cause in [(finished, "an earlier run"), (finished[:-9], "another run"), (b"notes", "not a recording")]:
        recording.write_bytes(content)
        assert cause in run_here("watch", *arguments, status=1)[1]
        assert recording.read_bytes() == content
    recording.write_bytes(finished[:-9])
    assert "is not running" in run_here("watch", "--record", recording, "--", "true", status=1)[1]
    assert run_here("watch", "--endpoint", endpoint)[0]["events"] == len(new)


def test_launched_simulator_gets_the_endpoint_and_its_output_stays_apart(c_program, run_here, folder):
    (folder / "go").touch()
    report, errors = run_here("watch", "--", *slow_command(c_program, folder, looping_run(1000)))
    assert (report["events"], report["complete"], report["name"]) == (1000, True, "rows")
    assert "my results" in errors
    assert not list((folder / f"streamminer-{os.getuid()}").iterdir())


def test_long_output_is_kept(c_program, run_here, folder):
    publisher = " ".join(runs.simulator_command(c_program, runs.write_rows(looping_run(10), folder / "rows")))
    _, errors = run_here("watch", "--", "sh", "-c", f"seq 100000; {publisher}")
    assert len(Path(re.search("output is in (.*)", errors)[1]).read_text().splitlines()) == 100_000


@pytest.mark.parametrize(
    ("script", "events", "cause"),
    [
        ("echo bad config >&2; exit 3", 0, "sh exited with status 3; its error output ends:\n  bad config"),
        ("true", 0, "ended without publishing"),
        ("PUBLISH; echo late >&2; kill -SEGV $$", 10, "killed by signal 11"),
    ],
)
def test_launched_simulator_that_fails(c_program, run_here, folder, script, events, cause):
    publisher = " ".join(runs.simulator_command(c_program, runs.write_rows(looping_run(10), folder / "rows")))
    report, errors = run_here("watch", "--", "sh", "-c", script.replace("PUBLISH", publisher), status=1)
    assert (report["events"], report["complete"]) == (events, False)
    assert cause in errors


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_young_simulator_ends_with_its_watch(c_program, watch, folder, how):
    process = watch("--", *slow_command(c_program, folder, looping_run(1000)))
    until(lambda: json.loads(process.stdout.readline())["events"])
    process.send_signal(how)
    process.communicate()
    until(lambda: not alive(folder / "process"))


@pytest.mark.parametrize(("how", "options"), [(signal.SIGKILL, []), (signal.SIGINT, ["--on-quit", "keep"])])
def test_kept_simulator_is_found_again(c_program, watch, run_here, folder, how, options):
    run, recording = looping_run(1000), folder / "run.smr"
    arguments = ["--record", recording, *options, "--", *slow_command(c_program, folder, run)]
    first = watch(*arguments)
    try:
        until(lambda: recorded_events(recording) == len(run))
        first.send_signal(how)
        assert ("the simulator is kept" in first.communicate()[1]) == (how == signal.SIGINT)
        assert alive(folder / "process")
    finally:
        (folder / "go").touch()
    report, errors = run_here("watch", *arguments)
    assert (report["events"], report["complete"], "my results" in errors) == (len(run), True, True)
    assert len((folder / "process").read_text().splitlines()) == 1
    assert_same(read_recording(recording), run)


def test_fifo_is_watched_and_recorded(run_here, folder, started):
    os.mkfifo(fifo := folder / "fifo")
    started(subprocess.Popen(["sh", "-c", f"(echo 1 a; echo 2 b; sleep 0.5; echo 4 a) > {fifo}"]))
    report, _ = run_here("watch", fifo, "--record", folder / "run.smr")
    assert report["totals"] == {"a": 2, "b": 1}
    assert (recorded_events(folder / "run.smr"), Recording(folder / "run.smr").status.complete) == (3, True)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--"], 2, "command after --"),
        (["trace", "--viewer"], 2, "watched alone"),
        (["--viewer", "--", "true"], 2, "--viewer"),
        (["--endpoint", "tcp://*:5555"], 2, "needs CURVE keys"),
        (["--keys", "nowhere"], 1, "nowhere/miner.key"),
        (["--record", "nowhere/run.smr"], 1, "nowhere/run.smr"),
        (["--", "no-such-simulator"], 1, "no such program"),
    ],
)
def test_mistakes_get_one_line(run_here, arguments, status, cause):
    report, errors = run_here("watch", *arguments, status=status)
    assert (report, errors.count("\n")) == (None, 1)
    assert cause in errors


def test_include_and_keys(capsys, folder):
    assert main(["include"]) == main(["keys", str(folder / "keys")]) == 0
    include, *keys = map(Path, capsys.readouterr().out.splitlines())
    assert [path.is_file() for path in (include / "streamminer.h", *keys)] == [True] * 3


@pytest.mark.parametrize("first", ["PUBLISH", "mkfifo FIFO; timeout -s KILL 2 HOLD <> FIFO; sleep 2.5"])
def test_each_run_of_a_command_is_mined_and_recorded(c_program, capfd, folder, first):
    rows = [runs.write_rows(looping_run(events), folder / str(events)) for events in (100, 200)]
    a, b = (" ".join(runs.simulator_command(c_program, own)) for own in rows)
    script = first.replace("PUBLISH", a).replace("HOLD", a[:-1] + "1").replace("FIFO", f"{folder}/fifo")
    status = main(["watch", "--json", "--record", f"{folder}/run.smr", "--", "sh", "-c", f"{script}; {b}"])
    reports = [json.loads(line) for line in capfd.readouterr().out.splitlines()]
    whole = first == "PUBLISH"
    assert [(own["events"], own["complete"]) for own in reports if own["final"]] == [(100, whole), (200, True)]
    assert (status, [recorded_events(folder / name) for name in ("run.smr", "run.2.smr")]) == (1 - whole, [100, 200])


def test_a_fault_of_the_miner_keeps_the_simulator_and_the_same_command_resumes(c_program, run_here, folder):
    arguments = ["--record", folder / "run.smr", "--", *slow_command(c_program, folder, run := looping_run(1000))]
    update = Miner.update

    def failing(miner, batch):
        if len(batch) and batch.names == run.names:
            raise OSError(errno.ENOSPC, "No space left on device", "somewhere")
        update(miner, batch)

    try:
        with mock.patch.object(Miner, "update", failing):
            report, errors = run_here("watch", *arguments, status=1)
        assert (report["final"], report["complete"], report["failure"][:9]) == (True, False, "somewhere")
        assert "the simulator is kept" in errors
    finally:
        (folder / "go").touch()
    report, _ = run_here("watch", *arguments)
    assert (report["events"], report["complete"], "failure" in report) == (len(run), True, False)


@pytest.mark.parametrize(
    ("signals", "status"), [([signal.SIGTERM], 0), ([signal.SIGTERM] * 2, 0), ([signal.SIGINT] * 2, 1)]
)
def test_signals_during_the_closing_search_leave_a_result(run_here, folder, monkeypatch, signals, status):
    write_recording(Stream([looping_run(1000)]), trace := folder / "trace.smr")
    result = Session.result

    def signalled(session, query):
        for number in signals if threading.current_thread() is threading.main_thread() else ():
            signal.raise_signal(number)
        return result(session, query)

    monkeypatch.setattr(Session, "result", signalled)
    report, _ = run_here("watch", trace, status=status)
    assert (report["final"], report["complete"]) == (True, not status)
    assert report["failure"] == "interrupted" if status else report["events"] == 1000


def test_the_spool_goes_on_in_a_spare_folder_once_the_temporary_one_is_full(folder, monkeypatch):
    spool, full, usage = Spool(), set(), shutil.disk_usage
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage(path)._replace(free=0 if path in full else 1 << 40))
    monkeypatch.setattr("streamminer.events.spool.SPARE_FOLDERS", [spare := f"{folder}/."])
    pages = []
    for number, place in enumerate([str(folder), spare, "."]):
        pages.append(spool.write({"times": np.arange(5) + number}))
        full.add(place)
    with pytest.raises(StreamMinerError, match="set TMPDIR"):
        spool.write({"times": np.arange(5)})
    assert [(spool.read(page)["times"][0], page.offset) for page in pages] == [(0, 0), (1, 0), (2, 0)]
