import inspect
import json

import pytest

from replay_tools.recording import write_recording
from streamminer import mine
from streamminer.api import phases
from streamminer.cli.main import main
from streamminer.errors import StreamMinerError, UsageError
from streamminer.phases import Predictor, predictor, register
from tests.benchmarks.harness import STREAMMINER
from tests.phases.programs import cycle, cyclic_model, matrix, simulated, simulated_model


class FortyBack(Predictor):
    def __init__(self):
        self.past = []

    def update(self, phase, shares):
        self.past = [*self.past[-39:], (phase, shares)]
        return self.past[0][0]

    def next_shares(self):
        return self.past[0][1]


class Again(Predictor):
    def update(self, phase, shares):
        return phase

    def wait(self):
        return 8


def run(seed=1):
    return matrix(cycle([12, 20, 8], 5), seed)


def test_one_class_is_scored_alike_by_evaluate_sweep_and_predict(tmp_path):
    scores = phases.evaluate([run(0), run()], predictors=[Again, FortyBack]).scores
    assert [(own.predictor, own.relative_error) for own in scores[-2:]] == [("Again", 1), ("FortyBack", 0)]
    assert (scores[-2].vector_error, scores[-2].close_waits) == (None, 48 / 192)
    assert scores[-1].vector_error < 0.05
    row = phases.sweep([run(0), run()], predictors=FortyBack, kind="last", output=tmp_path / "table.csv").rows[-1]
    assert (row.method, row.relative_error, row.vector_error) == ("FortyBack", 0, scores[-1].vector_error)
    records = phases.predict(run(), model=cyclic_model(), predictors=[Again, FortyBack]).phases.records
    assert [(own.predictor, own.caught, own.wrong) for own in records[1:]] == [("Again", 0, 14), ("FortyBack", 14, 0)]


def test_a_registered_class_needs_no_option(monkeypatch):
    monkeypatch.setattr(predictor, "_REGISTERED", {})
    register(Again)
    assert phases.evaluate(run(), model=cyclic_model()).scores[-1].predictor == "Again"
    assert mine(simulated(seed=2), phase_model=simulated_model(), max_length=1).phases.records[1].predictor == "Again"


def test_a_file_of_predictors_is_watched(tmp_path, capsys):
    (tmp_path / "own.py").write_text("from streamminer.phases import Predictor\n" + inspect.getsource(Again))
    simulated_model().save(tmp_path / "model")
    write_recording(simulated(seed=2), tmp_path / "run.smr")
    options = ["--json", "--max-length", 1, "--model", tmp_path / "model", "--predictor", tmp_path / "own.py"]
    assert main(list(map(str, ["watch", *options, "--", STREAMMINER, "replay", tmp_path / "run.smr"]))) == 0
    ours, own = json.loads(capsys.readouterr().out.splitlines()[-1])["phases"]["records"]
    assert own == ours | {"predictor": "Again", "caught": 0, "false_alarms": 0}
    assert own["changes"] > 5


@pytest.mark.parametrize(
    ("name", "methods", "error", "message"),
    [
        ("Odd", {"update": lambda *_: 3}, StreamMinerError, "Odd.update gave 3: return a phase from -1 to 2"),
        ("Odd", {"update": lambda *_: None}, StreamMinerError, "Odd.update gave None"),
        ("Odd", {"next_shares": lambda _: [1, 2]}, StreamMinerError, "Odd.next_shares must give 64 numbers"),
        ("Odd", {"wait": lambda _: float("nan")}, StreamMinerError, "Odd.wait must give a number"),
        ("Odd", {"update": Predictor.update}, UsageError, "is no predictor"),
        ("Prior", {}, UsageError, "already a predictor named Prior"),
    ],
)
def test_a_faulty_predictor_is_named(name, methods, error, message):
    with pytest.raises(error, match=message):
        phases.evaluate(run(), model=cyclic_model(), predictors=type(name, (Again,), methods))
