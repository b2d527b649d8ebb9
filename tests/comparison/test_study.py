"""`study` and the gate, on small made-up runs whose cycles are known, and on live simulators."""

import csv
import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from pytest import approx

import streamminer
from replay_tools.recording import write_recording
from streamminer.api import studying
from streamminer.api.studying import study
from streamminer.cli.main import main
from streamminer.errors import GateError, UsageError
from streamminer.results.study import Cell, Curve
from streamminer.views.text.study import live_lines
from tests.comparison import runs
from tests.views.test_report import Page


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


def record(path, wait, name="", machine="", size=100, **source):
    """Each of `size` turns takes two cycles, and `wait` more for a miss in the function `second`."""
    turn = [(0, "commit", 0x100), (0, "l1d_miss", 0x140), (wait + 1, "commit", 0x140), (wait + 1, "load", 0x140)]
    events = [(number * (wait + 2) + time, kind, pc) for number in range(size) for time, kind, pc in turn]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_recording(runs.stream(events, name=name, machine=machine, **source), path)


@pytest.fixture
def sweep():
    """On `big`, a is twice as fast and b half as fast; c is missing there."""
    for program, waits in {"a": (38, 18, 8), "b": (18, 38, 18), "c": (38, None, 18)}.items():
        for machine, wait in zip(("base", "big", "huge"), waits, strict=True):
            if wait:
                record(f"runs/{program}.{machine}.smr", wait)
    return ["study", "runs", "--baseline", "base"]


def speedups(result):
    return {(cell.program, cell.machine): cell.speedup for cell in result.cells}


def test_speedups_means_and_causes(sweep):
    result = study("runs", baseline="base")
    assert [cell.speedup for cell in result.cells] == [1, 2, 4, 1, 0.5, 1, 1, None, 2]
    means = [(own.speedup, own.programs, own.common_speedup) for own in result.means]
    assert means == [approx(own) for own in ((1, 3, 1), (1, 2, 1), (2, 3, 2))]
    assert result.cell("c", "big").state == "missing" and result.groups == {"l1d_miss": ("a", "b", "c")}
    slower = result.cell("b", "big")
    assert slower.causes == streamminer.mine("runs/b.big.smr").cycles.causes
    assert [(row.cause, row.change, row.function) for row in slower.changes[:1]] == [("l1d_miss", 2000, "second")]
    assert sum(row.change for row in slower.changes) == slower.cycles - result.cell("b", "base").cycles
    assert sum(result.frame("causes").filter(program="b", machine="big")["cycles"]) == slower.cycles


def test_damaged_runs_and_other_work_enter_no_mean(sweep, capsys):
    Path("runs/a.big.smr").write_bytes(Path("runs/a.big.smr").read_bytes()[:-9])
    Path("runs/a.huge.smr").write_bytes(b"\x89SMR")
    record("runs/b.huge.smr", 18, size=50)
    assert main([*sweep, "--output", "all.csv"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[2:6] == [
        *("a 1.00x incomplete failed", "b 1.00x 0.50x other work", "c 1.00x missing 2.00x"),
        "geometric mean 1.00x 0.50x (1 of 3) 2.00x (1 of 3)",
    ]
    rows = list(csv.DictReader(Path("all.csv").read_text().splitlines()))
    assert [row["ipc"] for row in rows if row["state"] != "complete"] == ["", "", ""]
    assert study("runs", baseline="base", builds=True).cell("b", "huge").speedup == 2
    assert study("runs", baseline="base", end="80i").cell("b", "huge").speedup == 1


@pytest.mark.parametrize(
    ("form", "program"),
    [
        ("{program}.{machine}.smr", "{}"),
        ("401.{program}.{machine}.smr", "401.{}"),
        ("{program}.{machine}.stats.smr", "{}"),
        ("{machine}.{program}.smr", "{}"),
        ("{machine}/{program}.smr", "{}"),
        ("{program}/{machine}.smr", "{}"),
        ("{machine}/{program}/run.smr", "{}"),
    ],
)
@pytest.mark.parametrize("recorded", [("log", ""), ("sim", "o3")])
def test_labels_come_from_paths_where_recordings_do_not_tell(form, program, recorded):
    for name in "ab":
        for machine, wait in (("old", 18), ("new", 8)):
            record("runs/" + form.format(program=name, machine=machine), wait, *recorded)
    expected = {(program.format(name), machine): own for name in "ab" for machine, own in (("old", 1), ("new", 2))}
    assert speedups(study("runs", baseline="old")) == expected


def test_recordings_come_before_names_and_an_unreadable_file_joins_its_row():
    record("x.1.smr", 18, "sort.elf", "narrow")
    record("x.2.smr", 8, "sort.elf", "wide")
    record("y.1.smr", 8, "hash", "narrow")
    Path("y.2.smr").touch()
    assert [cell.title + f": {cell.state}" for cell in study(".", baseline="narrow").cells] == [
        *("hash on narrow: complete", "hash on wide: failed", "sort on narrow: complete", "sort on wide: complete")
    ]


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
def test_a_table_names_the_runs_and_gives_a_curve(separator):
    for number, wait in enumerate((38, 18, 8)):
        record(f"runs/{number}.smr", wait, "x", "y")
    rows = ["File,Program,Machine,L2", "0.smr,p,s,512k", "1.smr,p,m,1M", "", "2.smr,p,l,2MB", "3.smr,q,l,2MB"]
    Path("runs/list.csv").write_text("\ufeffMy sweep\r\n" + "\r\n".join(rows).replace(",", separator))
    result = study([], table="runs/list.csv")
    assert [speedups(result)["p", name] for name in "sml"] == [1, 2, 4] and result.cell("q", "l").state == "missing"
    assert result.curves == (Curve("l2", ("s", "m", "l"), (2**19, 2**20, 2**21)),)


def test_a_table_of_settings_keeps_words_and_refuses_an_unclear_number():
    for size in (1, 2, 3):
        record(f"p.m{size}.smr", 8)
    Path("t.csv").write_text("machine,ghz,predictor\nm1,1e0,tage\nm2,2,tage\nm3,3,gshare\n")
    assert study(".", table="t.csv").frame().select("ghz", "predictor").row(2) == (3, "gshare")
    assert [own.setting for own in study(".", table="t.csv").curves] == []
    Path("t.csv").write_text("machine;bytes\nm1;262,144\n")
    with pytest.raises(streamminer.StreamMinerError, match=r"row 1 .* '262,144'"):
        study(".", table="t.csv")


def test_a_curve_needs_machines_that_differ_in_one_setting():
    for size in (128, 16, 64):
        record(f"named/p.rob{size}.smr", 8)
        record(f"set/p.m{-size}x{size}.smr", 8, machine_settings={"rob": size, "width": 2})
    record("set/p.other.smr", 8, machine_settings={"rob": 32, "width": 4})
    assert study("named").curves == (Curve("robN", ("rob16", "rob64", "rob128"), (16, 64, 128)),)
    assert [(own.setting, own.values) for own in study("set").curves] == [("rob", (16, 64, 128))]


def test_only_what_changed_is_read_again(sweep, monkeypatch):
    first, read, measure = study("runs", baseline="base", jobs=2), [], studying.measure
    monkeypatch.setattr(studying, "measure", lambda path, *rest: read.append(path) or measure(path, *rest))
    assert study("runs", baseline="base") == first and read == []
    record("runs/a.big.smr", 78)
    assert study("runs", baseline="base").cell("a", "big").speedup == 0.5 and read == ["runs/a.big.smr"]
    for path in Path(".cache").rglob("*/studies/*"):
        path.write_text("[")
    for options in ({}, {"end": "50i"}, {"fresh": True}):
        read.clear()
        study("runs", **options)
        assert len(read) == 8


def test_a_cluster_gives_the_same_study(sweep):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", dashboard_address=None) as cluster:
        assert study("runs", scheduler=cluster.scheduler_address) == study("runs", fresh=True)


def test_the_page_has_its_charts_and_names_stay_text(capsys):
    for size, wait in ((1, 38), (2, 18), (4, 8)):
        record(f"{size}.smr", wait, "<b>$x$\x1b", f"=w{size}")
    assert main(["study", ".", "--json", "--output", "a.html", "--output", "a.json", "--output", "a.csv"]) == 0
    assert json.loads(capsys.readouterr().out) == json.loads(Path("a.json").read_text())
    page = Page(Path("a.html").read_text())
    bars, curve, stacks = map(set, page.charts)
    assert {"2.00", "4.00", r"<b>$x$\x1b"} <= bars and "=wN" in curve and {"l1d_miss", "retiring"} <= stacks
    assert not {"b", "script"} & page.tags and all(own.startswith("data:") for own in page.addresses)
    assert "'=w1" in Path("a.csv").read_text()
    assert streamminer.load_results("a.json") == [study(".")]


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--baseline", "bas"], 2, "choose from base, big, huge"),
        (["--from", "100"], 2, "as Ni or a function"),
        (["--pattern", "a -> ("], 2, "a -> ("),
        (["nowhere"], 1, "no such file"),
        (["--output", "a.txt"], 2, "must end in"),
        (["--table", "runs/a.base.smr"], 1, "runs/a.base.smr"),
        (["--simulator", "a.b='x"], 2, "cannot split"),
        (["--fail-if", "speedup < 0.4"], 3, "c on big: cannot test 'speedup < 0.4': the run is missing"),
        (["--fail-if", "speedup < 0.98"], 3, "b on big: 'speedup < 0.98' holds: speedup is 0.5"),
        (["--fail-if", "mean_speedup < 3"], 3, "huge: 'mean_speedup < 3' holds: mean_speedup is 2"),
        (["--fail-if", "sped < 1"], 2, "choose from speedup"),
        (["--fail-if", "share(l1d_mis) > 5%"], 2, "choose from l1d_miss"),
    ],
)
def test_refusals_and_verdicts(sweep, capsys, arguments, status, said):
    assert main([*sweep, *arguments]) == status
    assert said in capsys.readouterr().err


def test_a_lone_baseline_passes_no_gate_on_speed():
    record("a.base.smr", 8)
    for condition in ("speedup < 0.98", "mean_speedup < 0.98"):
        with pytest.raises(GateError, match="cannot test"):
            study(".", fail_if=condition)


@pytest.mark.parametrize(
    ("condition", "status"),
    [
        ("ipc < 0.11", 3),
        ("ipc < 0.1", 0),
        ("IPC <= 0.1", 3),
        ("share(l1d_miss) > 80% and mpki(l1d_miss) >= 500", 3),
        ("share(l1d_miss) > 80% and cycles > 2k", 0),
        ("ipc > 1 and cycles > 1 or rate(slow) > 49", 3),
        ("rate(slow) > 51 or share(mispredict) > 0", 0),
        ("rate(slov) > 1", 2),
        ("share(l1d_miss) > 80", 2),
        ("ipc < 1 or", 2),
        ("__import__('os').mkdir('made') > 0", 2),
    ],
)
@pytest.mark.parametrize("command", [["mine"], ["watch"], ["compare", "a.base.smr"], ["study"]], ids=lambda own: own[0])
def test_every_command_has_the_same_gate(command, condition, status):
    record("a.base.smr", 18)
    assert main([*command, "a.base.smr", "--pattern", "slow: l1d_miss -> load", "--fail-if", condition]) == status
    assert not Path("made").exists()


def test_an_incomplete_run_does_not_pass(capsys):
    record("a.smr", 18)
    Path("b.smr").write_bytes(Path("a.smr").read_bytes()[:-9])
    for command in (["mine"], ["watch"], ["compare", "a.smr"]):
        assert main([*command, "b.smr", "--fail-if", "ipc > 100"]) == 3
        assert "incomplete" in capsys.readouterr().err
    with pytest.raises(UsageError, match="no figure speedup"):
        streamminer.mine("a.smr", fail_if="speedup < 1")


def simulator(*words):
    return [sys.executable, "-m", "streamminer", "simulate", *words]


def test_live_simulators_are_studied_and_a_doomed_one_is_stopped():
    commands = [
        " ".join(simulator("matmul", "--max-instructions=90000", f"--machine={own}")) for own in ("narrow", "wide")
    ]
    commands += ["chase.narrow=" + " ".join(simulator("chase", "--repeat=100000")), "chase.wide=false"]
    seen = []
    with pytest.raises(GateError, match=r"chase on narrow: .* so the run was stopped") as raised:
        condition = "ipc < 0.3 and instructions > 200k"
        study([], simulators=commands, baseline="narrow", fail_if=condition, record="kept", on_update=seen.append)
    result = raised.value.result
    assert [cell.state for cell in result.cells] == ["incomplete", "failed", "complete", "complete"]
    again = study(["kept/run-1.smr", "kept/run-2.smr"])
    assert result.cell("matmul", "wide").speedup == again.cell("matmul", "wide").speedup > 1.5
    assert any(cell.state == "running" for cells in seen for cell in cells)


def test_the_screen_fits_and_shows_the_running_first():
    done = Cell("a", "x", state="complete", instructions=10, cycles=20, ipc=0.5, causes={"retiring": 15, "l2_miss": 5})
    running = replace(done, program="\x1b", state="running", progress=0.4, phase="2 sort")
    lines = live_lines([done] * 30 + [running], 5)
    assert len(lines) == 5 and lines[0].startswith("30 of 31 runs have ended")
    assert lines[2].split() == [r"\x1b", "on", "x", "40%", "done", "10", "0.50", "l2_miss", "25%", "2", "sort"]
