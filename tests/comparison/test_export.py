import json
from collections import defaultdict

import numpy as np
import pytest

from replay_tools.recording import write_recording
from streamminer import mine
from streamminer.cli.main import main
from streamminer.episodes.occurrences import Occurrences
from streamminer.pipeline.timeline import Slices
from tests import naive
from tests.comparison import runs
from tests.running import streamminer
from tests.streams import random_events, write_trace


def exported(tmp_path, trace, *options):
    assert main(["export", str(trace), "--output", str(tmp_path / "out.json"), *options]) == 0
    return json.loads((tmp_path / "out.json").read_text())


def occurrences(document):
    """{name: [(first cycle, last cycle)]}, from the begin and end events that share an id."""
    origin, begun, found = document["otherData"]["origin_cycle"], {}, defaultdict(list)
    for event in document["traceEvents"]:
        assert 0 <= event.get("ts", 0) * 1000 < 2**63
        if event["ph"] == "b":
            assert begun.setdefault(event["id2"]["local"], event) is event
        elif event["ph"] == "e":
            found[event["name"]].append((begun[event["id2"]["local"]]["ts"] + origin, event["ts"] - 1 + origin))
    return found


@pytest.mark.parametrize("start", [0, -500, 2**60])
def test_slices_are_the_minimal_occurrences(tmp_path, start):
    events = random_events(1, 200)
    events = [(time - events[0][0] + start, name) for time, name in events]
    options = [
        "--window",
        "9",
        "--sort",
        "count",
        "--min-length",
        "2",
        "--max-length",
        "3",
        "--top",
        "2",
        "--pattern",
        "own: a & c",
    ]
    found = occurrences(exported(tmp_path, write_trace(tmp_path / "run.txt", events), *options))
    assert found.pop("own") == naive.minimal_occurrences("ac", "parallel", events, 9)
    assert len(found) == 2
    for name, spans in found.items():
        assert spans == naive.minimal_occurrences(name.split(" -> "), "serial", events, 9)


def test_phases_tile_the_run_and_ipc_adds_up(tmp_path):
    write_recording(runs.short("mixed", "narrow", max_instructions=600_000), tmp_path / "run.smr")
    document = exported(tmp_path, tmp_path / "run.smr")
    phases = [event for event in document["traceEvents"] if event["ph"] == "X"]
    counter, stack = (
        [own for own in document["traceEvents"] if own["name"] == name] for name in ("IPC", "share of cycles")
    )
    assert [sum(point["args"].values()) for point in stack] == pytest.approx([1] * (len(stack) - 1) + [0], abs=0.01)
    assert any("multiply" in phase["name"] for phase in phases)
    assert [phase["ts"] + phase["dur"] for phase in phases] == [
        *(phase["ts"] for phase in phases[1:]),
        counter[-1]["ts"],
    ]
    retired = np.diff([point["ts"] for point in counter]) @ [point["args"]["value"] for point in counter[:-1]]
    assert retired == pytest.approx(600_000)
    listed = mine(tmp_path / "run.smr", brief=True, top=5).episodes
    assert list(occurrences(document)) == [" -> ".join(row.episode) for row in listed] != []


@pytest.mark.parametrize("size", [1, 70, 5000])
def test_merged_slices_lose_no_occurrence(size):
    starts, slices = np.arange(0, 3000, 3), Slices(limit=100)
    found = Occurrences(starts, starts + 5, np.zeros(len(starts)))
    for first in range(0, len(found), size):
        slices.update(found[first : first + size])
    track = slices.track("own")
    groups = [starts[starts // 32 == stretch] for stretch in range(94)]
    assert (track.merged_cycles, track.slices) == (32, tuple((own[0], own[-1] + 5, len(own)) for own in groups))


def test_a_pipe_gives_what_a_file_does(tmp_path):
    trace = write_trace(tmp_path / "run.txt", random_events(2))
    streamminer("export", "-", "--pattern", "a -> b", "--output", tmp_path / "piped.json", input=trace.read_text())
    piped = occurrences(json.loads((tmp_path / "piped.json").read_text()))
    assert piped and piped == occurrences(exported(tmp_path, trace, "--pattern", "a -> b"))


def test_an_empty_trace_gives_an_empty_timeline(tmp_path):
    assert {event["ph"] for event in exported(tmp_path, write_trace(tmp_path / "run.txt", []))["traceEvents"]} == {"M"}


def test_a_series_gives_ipc_without_episodes(tmp_path):
    write_recording(runs.series([(1000, 500), (2000, 2000)]), tmp_path / "run.smr")
    document = exported(tmp_path, tmp_path / "run.smr")
    ipcs = [event["args"]["value"] for event in document["traceEvents"] if event["name"] == "IPC"]
    assert ipcs == pytest.approx([0.5, 2, 0], rel=0.01)
    assert not occurrences(document)


def test_the_trace_is_never_overwritten(tmp_path):
    trace = write_trace(tmp_path / "run.txt", [(1, "a")])
    assert main(["export", str(trace), "--output", str(trace)]) == 2
    assert trace.read_text() == "1 a\n"
