import signal
import subprocess
from importlib.resources import files

import pytest

from simulator_adapters.builtin import simulate
from streamminer import mine
from streamminer.cli.main import main
from streamminer.phases import PhaseTracker, load_model, train
from tests.running import last_json
from tests.views.terminal import terminal


def watched():
    return simulate("mixed", "wide", 2, repeat=1, scale=2)


def test_the_shipped_model_names_the_phases_of_the_demo():
    result, run = last_json("demo", "--repeat", 1, "--top", 5), watched()
    expected = PhaseTracker(load_model(files("streamminer.cli.commands") / "demo.model"), run.source).follow(run)
    assert expected.unknown_share < 0.02
    assert result["final"] and result["complete"]
    assert result["totals"] == mine(watched(), max_length=1).totals
    assert result["phases"]["timeline"] == list(map(list, expected.timeline))
    slowest = max(result["phases"]["phases"], key=lambda phase: phase["cycle_share"] or 0)
    assert (slowest["name"], next(iter(slowest["cycles"]["causes"]))) == ("walk_list", "l2_miss")
    assert {"quicksort", "walk_list", "place_queens"} <= {phase.name for phase in expected.phases}


def test_a_given_model_is_used_in_place_of_the_shipped_one(tmp_path):
    train(watched(), states=2).save(tmp_path / "model")
    result = last_json("demo", "--repeat", 1, "--top", 5, "--model", tmp_path / "model", "--level", "states")
    assert [phase["number"] for phase in result["phases"]["phases"]] == [0, 1]


def test_the_dashboard_shows_episodes_then_phases_and_restores_the_terminal(need):
    need("tmux")
    with terminal("streamminer", "demo") as screen:
        assert "mixed on wide" in screen.wait_for("q quit", seconds=120)
        screen.wait_for("chase.c:29", "caught", seconds=300)
        screen.press("w")
        screen.wait_for("Causes", "▸ l2_miss")
        screen.press("Enter")
        screen.wait_for("Functions by l2_miss", "▸ walk_list")
        screen.press("Enter")
        screen.wait_for("Lines of walk_list", "lw a2", "misses in nodes")
        screen.press("q")
        screen.wait_for("status 0", "restored")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_the_demo_prints_its_results(number):
    with subprocess.Popen(["streamminer", "demo"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        assert any("retiring" in line for line in run.stdout)
        run.send_signal(number)
        results, errors = run.communicate(timeout=120)
    assert (run.returncode, "Traceback" in errors, "Costliest lines" in results) == (0, False, True)


@pytest.mark.parametrize("option", ["--repeat=0", "--seed=-1", "--rate=0"])
def test_an_impossible_option_is_refused_before_anything_starts(option, capsys):
    assert main(["demo", option]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
