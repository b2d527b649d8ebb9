"""The library does what the commands do."""

import inspect
import json
import sys
import threading
from pathlib import Path

import pytest

import streamminer
from replay_tools.recording import write_recording
from simulator_adapters.builtin import simulate
from streamminer import StreamMinerError
from streamminer.cli.main import COMMANDS, main
from streamminer.options import HEADINGS
from tests.running import last_json

SIMULATOR = [sys.executable, "-m", "streamminer", "simulate", "sort", "--max-instructions=50000"]


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for machine in ("narrow", "wide"):
        write_recording(simulate("sort", machine, max_instructions=50_000), f"{machine}.smr")


@pytest.mark.parametrize("jobs", [1, 2])
def test_mine_gives_what_the_command_prints(jobs):
    result = streamminer.mine(Path("narrow.smr"), jobs=jobs, top=5, last="mispredict")
    assert json.loads(result.to_json()) == last_json("mine", "narrow.smr", "--top", 5, "--last", "mispredict")


def test_watch_launches_and_records():
    expected = streamminer.mine("narrow.smr", top=5).results
    assert streamminer.watch(SIMULATOR, record="live.smr", top=5).results == expected
    assert streamminer.mine("live.smr", top=5).results == expected


def test_watch_attaches_stops_and_resumes(tmp_path):
    endpoint, stop, seen = f"ipc://{tmp_path}/s", streamminer.Stop(), []
    replay = threading.Thread(target=lambda: streamminer.replay("narrow.smr", endpoint=endpoint, rate=20_000))
    replay.start()

    def on_update(snapshot):
        seen.append(snapshot.events)
        stop.requested = snapshot.events > 0

    first = streamminer.watch(None, endpoint=endpoint, record="live.smr", stop=stop, on_update=on_update)
    rest = streamminer.watch(None, endpoint=endpoint, record="live.smr")
    replay.join()
    assert 0 < seen[-1] <= first.events < rest.events == streamminer.mine("narrow.smr").events
    assert (first.complete, rest.complete) == (False, True)


def test_a_failed_run_keeps_its_result():
    with pytest.raises(StreamMinerError, match="status 3") as failure:
        streamminer.watch(["sh", "-c", f"{' '.join(SIMULATOR)}; exit 3"])
    assert (failure.value.result.instructions, failure.value.result.complete) == (50_000, False)


def test_pages_are_written_from_paths_streams_and_results():
    comparison = streamminer.compare([("narrow.smr", "wide.smr")], output="model.json")
    streamminer.report([streamminer.mine("wide.smr"), comparison, "narrow.smr"], output="page.html")
    assert all(title in Path("page.html").read_text() for title in ("sort on wide", "sort on narrow", "against wide"))
    streamminer.export(simulate("sort", max_instructions=50_000), output="stream.json")
    streamminer.export("narrow.smr", output="path.json")
    assert Path("stream.json").read_text() == Path("path.json").read_text()
    ipc = streamminer.estimate("narrow.smr", model="model.json").overall.ipc
    assert ipc == pytest.approx(comparison.pairs[0].overall.after_ipc, rel=0.05)


def test_errors_name_fields_and_the_command_names_flags(capsys):
    with pytest.raises(StreamMinerError, match="`end` must be after `start`"):
        streamminer.mine("narrow.smr", start=5, end=5)
    with pytest.raises(StreamMinerError, match="no option named widow"):
        streamminer.mine("narrow.smr", widow=5)
    assert main(["mine", "narrow.smr", "--from=5", "--to=5"]) == 2
    assert capsys.readouterr().err == "streamminer: --to must be after --from\n"


def test_parameters_are_named_and_typed():
    window = inspect.signature(streamminer.watch).parameters["window"]
    assert (window.default, window.annotation) == ("auto", "int | str | None")


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"phases"}))
def test_help_lists_common_options_first(name, capsys):
    assert main([name, "--help"]) == 0
    headings = [line[:-1] for line in capsys.readouterr().out.splitlines() if line[:-1] in HEADINGS]
    assert headings[0] == "Common options" and headings == sorted(headings, key=HEADINGS.index)
