import json
import math
import random
from functools import cache, partial
from pathlib import Path
from statistics import fmean

import pytest
from pytest import approx

from replay_tools.recording import write_recording
from simulator_adapters.builtin import WORKLOADS, simulate
from streamminer import StreamMinerError
from streamminer.cli.main import main
from streamminer.comparison import estimate, learn, load_model
from streamminer.events import Stream
from tests.comparison import runs, validation

FIXTURE = Path(__file__).parents[1] / "fixtures" / "speed_model_1.json"
MACHINES = ("narrow", "wide")


def steady(gap, size=5000, **source):
    return runs.stream([(gap * turn, "commit", 0x100) for turn in range(size)], **source)


def assert_half_the_error(programs, open_run, least_held):
    cases = [(guess.overall, constant, truth) for guess, constant, truth in validation.left_out(programs, open_run)]
    ours, constant, held = validation.errors(cases)
    assert fmean(ours) <= fmean(constant) / 2
    assert held >= least_held


def test_built_in_programs_left_out_have_half_the_error_of_a_constant():
    assert_half_the_error(list(WORKLOADS), partial(simulate, seed=2, max_instructions=1_000_000), 11)


def test_gem5_programs_left_out_have_half_the_error_of_a_constant(shared):
    @cache
    def read(program, machine):
        stream = validation.gem5_run(shared, program, machine)
        return list(stream), stream.source

    assert_half_the_error(validation.GEM5_PROGRAMS, lambda *run: Stream(*read(*run)), 3)


def test_known_behaviour_is_recalled_and_other_behaviour_is_flagged():
    model = learn([(steady(2), steady(1)), (steady(1), steady(1))])
    known, strange = estimate(steady(2), model), estimate(steady(40), model)
    assert (known.overall.ipc, known.overall.unfamiliar_share) == (approx(1, rel=0.01), 0)
    assert strange.overall.unfamiliar_share == 1
    assert any("outside what the model was trained on" in note for note in strange.notes)
    assert strange.overall.high / strange.overall.ipc > 1.5 * known.overall.high / known.overall.ipc


def test_phases_add_up_to_the_whole_run():
    found = estimate(runs.short("mixed", "narrow", max_instructions=900_000), load_model(FIXTURE))
    assert len(found.phases) > 2
    assert sum(phase.share / phase.ipc for phase in found.phases) == approx(1 / found.overall.ipc)
    assert all(phase.low < phase.ipc < phase.high for phase in found.phases)
    assert found.frame()["ipc"][0] == found.overall.ipc


def test_a_model_is_of_two_machines():
    with pytest.raises(StreamMinerError, match="first runs of the pairs are on a"):
        learn([(steady(2, machine=first), steady(1, machine=second)) for first, second in ("ab", "ba")])
    with pytest.raises(StreamMinerError, match="ran on wide, but the model starts from narrow"):
        estimate(runs.short("sort", "wide"), load_model(FIXTURE))


def test_a_trace_unlike_the_training_traces_is_noted():
    wide = runs.stream([(turn // 4, "commit", 0x100) for turn in range(5000)])
    notes = " ".join(estimate(wide, load_model(FIXTURE)).notes)
    assert "another machine" in notes and "mispredict events" in notes


def test_series_and_empty_runs_are_refused():
    with pytest.raises(StreamMinerError, match="cycle of each commit"):
        estimate(runs.series([(100, 50), (200, 70)]), load_model(FIXTURE))
    with pytest.raises(StreamMinerError, match="cycle of each commit"):
        learn([(runs.series([(100, 50)]), runs.series([(70, 50)]))])
    with pytest.raises(StreamMinerError, match="no instruction retires"):
        estimate(runs.stream([]), load_model(FIXTURE))


def test_the_commands_save_and_use_a_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = [f"{workload}.{machine}.smr" for workload in ("matmul", "crc") for machine in MACHINES]
    for name in names:
        write_recording(runs.short(*name.split(".")[:2]), name)
    assert main(["compare", *names, "--output", "model.json", "--json"]) == 0
    truth = json.loads(capsys.readouterr().out)["pairs"][0]["overall"]["after_ipc"]
    assert load_model("model.json") == learn(
        [runs.short(own, machine) for machine in MACHINES] for own in ("matmul", "crc")
    )
    assert main(["estimate", names[0], "--model", "model.json", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["ipc"] == approx(truth, rel=0.03)
    assert main(["estimate", names[0], "--model", "model.json"]) == 0
    assert "90% interval" in capsys.readouterr().out


def test_a_version_1_file_opens_and_saves_as_the_same_model(tmp_path):
    model = load_model(FIXTURE)
    assert (model.before_machine, model.after_machine, model.width) == ("narrow", "wide", 2)
    model.save(tmp_path / "copy.json")
    assert load_model(tmp_path / "copy.json") == model
    old = json.loads(FIXTURE.read_text())["programs"]
    assert [[sum(row) for row in own.rows] for own in model.programs] == [
        pytest.approx([sum(row) for row in own["rows"]]) for own in old
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "not a sound speed model"),
        (b"PK\x03\x04\xff", "not a sound speed model"),
        (b'{"a":' * 100_000, "not a sound speed model"),
        (b'{"version": 1}', "not a speed model"),
        (b'{"format": "streamminer speed model", "version": 3}', "version 3"),
    ],
    ids=["empty", "zip", "deep", "other", "newer"],
)
def test_other_files_are_refused(tmp_path, content, words):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(StreamMinerError, match=words):
        load_model(tmp_path / "model")


def test_a_damaged_file_is_refused_or_gives_finite_numbers(tmp_path):
    rng, opened = random.Random(1), 0
    for turn in range(600):
        if turn % 2:
            data = bytearray(FIXTURE.read_bytes())
            for _ in range(rng.randint(1, 3)):
                place = rng.randrange(len(data))
                data[place : place + rng.choice([0, 1, 9])] = rng.choice([b"", b"0", b"-", b"e9", b"]", b"\xff", b","])
        else:
            saved = json.loads(FIXTURE.read_text())
            rows = rng.choice(saved["programs"])["rows"]
            for _ in range(rng.randint(1, 6)):
                rng.choice(rows)[rng.randrange(9)] = rng.choice([0, 1e-300, 1e-3, 1e20, 1e20, 1e300, -1, None])
            data = json.dumps(saved | {"width": rng.choice([2, 2, 1e-6, 1e6, 0])}).encode()
        (tmp_path / "model").write_bytes(data)
        try:
            model = load_model(tmp_path / "model")
        except StreamMinerError:
            continue
        opened += 1
        found = estimate(steady(3, 20), model).overall
        assert 0 < found.low <= found.ipc <= found.high < math.inf
    assert opened > 50
