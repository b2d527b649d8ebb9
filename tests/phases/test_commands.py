import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars
import pytest

from replay_tools.recording import write_recording
from streamminer.api import phases as api
from streamminer.cli.main import main
from streamminer.errors import StreamMinerError
from streamminer.events import Stream
from streamminer.events.selection import STOPPED, Stop
from tests.phases.programs import cycle, cyclic_model, matrix, simulated, simulated_model, stream_of


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for seed in (1, 2):
        write_recording(simulated(seed=seed), folder / f"{seed}.smr")
    simulated_model().save(folder / "hash.model")
    cyclic_model().save(folder / "cyclic.model")
    np.save(folder / "cyclic.npy", matrix(cycle([12, 20, 8], 3)).astype(np.uint16))
    np.save(folder / "objects.npy", np.array([{}]))
    np.save(folder / "flat.npy", np.arange(50))
    np.save(folder / "narrow.npy", np.ones((50, 3)))
    np.save(folder / "none.npy", np.ones((0, 64)))
    np.savez(folder / "two.npz", a=np.ones((50, 3)))
    (folder / "cut.npy").write_bytes((folder / "cyclic.npy").read_bytes()[:500])
    (folder / "empty.txt").touch()
    return folder


@pytest.fixture
def phases(inputs, tmp_path, monkeypatch, capsys):
    for path in inputs.iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(["phases", *line.split()]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out) if "--json" in line else printed.out

    return run


def test_train_predict_and_show(phases):
    assert phases("train 1.smr --output m --json")["model"]["fine_phases"] == 3
    result = phases("predict 2.smr --model m --output rows.csv --json")
    rows = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
    assert len(rows) == result["intervals"]
    assert int(rows[-1]["next_phase"]) == result["forecast"]["next"]
    assert 'where "the same again" has' in phases("predict 2.smr --model m --frozen --level coarse")
    shown = phases("show m --output m.dot")
    assert all(part in shown for part in ("─▶ (phase 1 insert_keys)", "Emissions", "Timeline", "episodes"))
    assert "0 -> 1" in Path("m.dot").read_text()
    assert phases("show 2.smr --model m --json")["intervals"] == result["intervals"]


def test_row_t_of_the_forecasts_is_for_interval_t_plus_1(phases):
    phases("predict cyclic.npy --model cyclic.model --forecasts f.npy")
    forecasts = np.load("f.npy")
    assert forecasts.shape == (120, 64)
    assert (forecasts >= 0).all()
    assert (forecasts.argmax(axis=1)[:-1] // 4).tolist() == cycle([12, 20, 8], 3)[1:].tolist()


def test_an_empty_run_gives_an_empty_result(phases):
    assert phases("predict empty.txt --model hash.model --json")["intervals"] == 0
    assert "0 intervals" in phases("predict none.npy --model cyclic.model --forecasts f.npy")
    assert np.load("f.npy").shape == (0, 64)
    assert "0 intervals" in phases("show none.npy --model cyclic.model")


def test_evaluate_sweep_and_simpoints(phases):
    assert "run-length Markov" in phases("evaluate 2.smr --model hash.model")
    assert len(phases("evaluate cyclic.npy --split 0.5 --json")["scores"]) == 10
    line = "sweep 1.smr 2.smr --window 8000 --skip 8000,4000 --states 3 --seed 1-2 --kind vq,k-means --output s.csv"
    assert len(phases(f"{line} --jobs 2 --json")["rows"]) == 8
    assert "±" in phases(line)
    assert phases("simpoints 1.smr --window 5000 --output points --json")["error"] < 0.05
    assert "Weighted IPC" in phases("simpoints 1.smr")
    assert sum(np.loadtxt("points.weights")[:, 0]) == pytest.approx(1)


def test_exported_intervals_serve_as_a_run_and_as_labels(phases):
    labels, counts = cycle([12, 20, 8], 3), np.load("cyclic.npy")
    phases("export cyclic.npy --model cyclic.model --output rows.csv")
    table = polars.read_csv("rows.csv")
    assert table["phase"].to_list() == labels.tolist()
    assert table.select("^count of .*$").to_numpy().tolist() == counts.tolist()
    assert phases("evaluate cyclic.npy --model cyclic.model --labels rows.csv --json")["scores"][-1]["accuracy"] == 1
    assert phases("export cyclic.npy --window 2 --output pairs.npy --json")["intervals"] == 60
    assert np.load("pairs.npy").tolist() == (counts[::2] + counts[1::2]).tolist()


def test_names_from_a_trace_stay_text(phases):
    names = ["\x1b[31mred", 'a"];b']
    events = [(time, "commit", 0x100 << time // 2000 % 2) for time in range(8000)]
    write_recording(stream_of(events, functions=[(0x100, 4, names[0]), (0x200, 4, names[1])]), "odd.smr")
    phases("train odd.smr --output m")
    assert "\\x1b[31mred" in phases("show m --output m.dot")
    assert 'a\\"];b' in Path("m.dot").read_text()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("train missing.npy --output m", 1, "No such file"),
        ("train objects.npy --output m", 1, "not a .npy file of numbers"),
        ("train two.npz --output m", 1, "not a .npy file of numbers"),
        ("train cut.npy --output m", 1, "not a .npy file of numbers"),
        ("train flat.npy --output m", 1, "intervals by"),
        ("train empty.txt --output m", 1, "too short"),
        ("train 1.smr --core 3 --output m", 1, "no event is on core 3"),
        ("train 1.smr cyclic.npy --output m", 1, "other features"),
        ("train cyclic.npy --features types --output m", 1, "leave out --features"),
        ("train cyclic.npy --output nowhere/m", 1, "folder does not exist"),
        ("train cyclic.npy --output cyclic.npy", 2, "also an input"),
        ("train cyclic.npy --output .", 1, "is a folder"),
        ("train cyclic.npy --states 0 --output m", 2, "--states must be"),
        ("predict narrow.npy --model cyclic.model --forecasts m", 1, "a matrix of 64 columns"),
        ("predict 1.smr --model cyclic.model --output m.csv", 1, "other features"),
        ("predict 1.smr --model hash.model --output m.xlsx", 2, "must end in .csv"),
        ("predict 1.smr --model 2.smr", 1, "not a phase model"),
        ("evaluate 1.smr", 2, "a second to test on"),
        ("evaluate cyclic.npy none.npy", 1, "too short to test"),
        ("sweep 1.smr 2.smr --states 4,x --output m", 2, "4,8,16"),
        ("sweep 1.smr 2.smr --kind hmm --output m.csv", 2, "--kind must be"),
        ("sweep 1.smr 2.smr --kind , --output m.csv", 2, "at least one --kind"),
        ("train 1.smr --clusters 4 --output m", 2, "add --kind vq"),
        ("evaluate cyclic.npy --split 0.5 --labels empty.txt", 1, "0 labels for 120 intervals"),
        ("evaluate cyclic.npy --split 0.5 --reference empty.txt", 1, "0 labels for 120 intervals"),
        ("simpoints 1.smr --max-points 0", 2, "--max-points must be"),
        ("simpoints empty.txt", 1, "no intervals"),
        ("export cyclic.npy --output m.xlsx", 2, "must end in"),
        ("export empty.txt --output m.csv", 1, "too short"),
        ("evaluate 1.smr --model hash.model --paper", 2, "give the training run"),
        ("evaluate 1.smr 2.smr --predictor missing.py", 1, "No such file"),
        ("evaluate 1.smr 2.smr --predictor empty.txt", 2, "takes a .py file"),
        ("show", 2, "give a model"),
    ],
)
def test_bad_input_gets_one_line(phases, line, status, message):
    error = phases(line, status)
    assert message in error
    assert error.count("\n") == 1
    assert not list(Path().glob("m*"))


def test_the_library_does_what_the_commands_do(phases):
    calls = {
        "train cyclic.npy --output m --states 3": lambda: api.train(Path("cyclic.npy"), output="m", states=3),
        "predict 2.smr --model hash.model": lambda: api.predict(simulated(seed=2), model=simulated_model()),
        "show hash.model --level coarse": lambda: api.show(simulated_model().at("coarse")),
        "show cyclic.npy --model m": lambda: api.show(np.load("cyclic.npy"), model="m"),
        "evaluate cyclic.npy --split 0.5": lambda: api.evaluate("cyclic.npy", split=0.5),
        "sweep cyclic.npy --split 0.5 --seed 1-2 --output s.csv": lambda: api.sweep(
            "cyclic.npy", split=0.5, seed=range(1, 3), output="other.csv"
        ),
        "simpoints 1.smr --max-points 4 --output p": lambda: api.simpoints("1.smr", max_points=4, output=Path("p")),
    }
    for line, call in calls.items():
        assert phases(f"{line} --json") == json.loads(call().to_json()), line


@pytest.mark.parametrize("fails", [False, True])
def test_a_run_that_ends_early_keeps_its_forecasts(tmp_path, fails):
    run, stop = simulated(seed=2), Stop()

    def batches():
        yield from list(run)[:3]
        if fails:
            raise StreamMinerError("broken")
        stop.requested = True
        yield from list(run)[3:]

    files = {"output": tmp_path / "rows.parquet", "forecasts": tmp_path / "shares.npy"}
    try:
        found = api.predict(Stream(batches(), run.source), model=simulated_model(), stop=stop, **files)
    except StreamMinerError as error:
        found = error.result
    assert (found.final, found.complete, found.notes) == (False, False, ("broken" if fails else STOPPED,))
    assert 0 < found.phases.intervals == len(polars.read_parquet(files["output"])) == len(np.load(files["forecasts"]))
    assert found.phases.intervals < api.predict(run, model=simulated_model()).phases.intervals


def test_help_needs_no_heavy_library():
    program = "import sys, streamminer.cli.commands.phases; assert not {'numpy', 'numba'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", program], check=True)
