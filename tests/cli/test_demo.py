import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import Future
from pathlib import Path

import msgspec
import pytest

from simulator_adapters.builtin import simulate
from streamminer import mine
from streamminer.cli import demo, demo_training
from streamminer.cli.main import main
from streamminer.events import Batch, Stream
from streamminer.phases import PendingTracker, PhaseTracker, train
from tests.running import last_json
from tests.views.terminal import terminal


def watched():
    return simulate("mixed", "wide", 2, repeat=1, scale=2)


def trainers(parent):
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    return [child for child in children if b"demo_training" in Path(f"/proc/{child}/cmdline").read_bytes()]


def test_a_run_that_ends_before_training_still_has_all_its_phases():
    result, run = last_json("demo", "--repeat", 1, "--top", 5), watched()
    model = train(simulate("mixed", "wide", 1, repeat=3, scale=2))
    expected = PhaseTracker(model, run.source).follow(run)
    assert result["final"] and result["complete"]
    assert result["totals"] == mine(watched(), max_length=1).totals
    assert result["phases"] == json.loads(msgspec.json.encode(expected))
    assert {"quicksort", "walk_list", "place_queens"} <= {phase.name for phase in expected.phases}


def test_a_given_model_is_used_in_place_of_training(tmp_path):
    train(watched(), states=2).save(tmp_path / "model")
    result = last_json("demo", "--repeat", 1, "--top", 5, "--model", tmp_path / "model", "--level", "states")
    assert [phase["number"] for phase in result["phases"]["phases"]] == [0, 1]


def test_the_dashboard_shows_episodes_then_phases_and_restores_the_terminal(need):
    need("tmux")
    with terminal("streamminer", "demo") as screen:
        assert "mixed on wide" in screen.wait_for("q quit", seconds=120)
        screen.wait_for(" -> ", "hit rate", seconds=300)
        screen.press("q")
        screen.wait_for("status 0", "restored")


def test_the_simulator_waits_once_too_many_events_are_held(monkeypatch):
    monkeypatch.setattr(demo, "MOST_HELD_EVENTS", 3)
    tracker, batch = PendingTracker(Future(), watched().source), Batch([1, 2], [0, 0], ("commit",))
    batches, sizes = demo._in_step_with(tracker, Stream([batch] * 3, watched().source)), []
    for _ in range(4):
        tracker.update(given := next(batches))
        sizes.append(len(given))
    tracker.model.set_result(None)
    assert [*sizes, *map(len, batches)] == [2, 2, 0, 0, 2]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_the_demo_stops_its_training(number):
    with subprocess.Popen(["streamminer", "demo"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        while not (found := trainers(run.pid)):
            assert run.poll() is None
            time.sleep(0.01)
        os.kill(int(found[0]), signal.SIGSTOP)  # the episodes must come without it
        assert any(" -> " in line for line in run.stdout)
        run.send_signal(number)
        results, errors = run.communicate(timeout=120)
    assert (run.returncode, "Traceback" in errors, " -> " in results) == (0, False, True)
    assert not Path(f"/proc/{found[0]}").exists()


@pytest.mark.parametrize("option", ["--repeat=0", "--seed=-1", "--rate=0"])
def test_an_impossible_option_is_refused_before_anything_starts(option, capsys):
    assert main(["demo", option]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)


def test_a_failed_training_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr(demo_training, "__name__", "no_such_module")
    assert main(["demo", "--repeat", "1"]) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert last == f"streamminer: training failed: {sys.executable}: No module named no_such_module"
