import copy
import pickle
import random
import struct
import zlib
from pathlib import Path

import msgpack
import numpy as np
import pytest

from streamminer.errors import StreamMinerError
from streamminer.options import LEVELS
from streamminer.phases import PhaseTracker, analyse, load_model
from streamminer.views.text import phases as phases_text
from tests.phases.programs import cycle, cyclic_model, matrix, simulated, simulated_model, stream_of

FIXTURES = Path(__file__).parents[1] / "fixtures"
ODD_VALUES = [None, True, -1, 0, 1, 3, 2**63, float("nan"), float("inf"), -1e300, "", "x", b"", [], [[]], [0], {}]


def fixture_run():
    """Two loops in turn. The fixtures were trained on this, with a window of 50."""
    pcs = [(0x1000, 0x5000)[time // 500 % 2] + 4 * (time % 5) for time in range(2000)]
    return stream_of(
        [(time, "commit", pc) for time, pc in enumerate(pcs)], functions=[(0x1000, 20, "f"), (0x5000, 20, "g")]
    )


@pytest.mark.parametrize("kind", ["cd", "vq"])
@pytest.mark.parametrize("version", [1, 2])
def test_stored_models_still_open_and_work(kind, version, tmp_path):
    load_model(FIXTURES / f"phases_{kind}_v{version}.model").save(tmp_path / "again")
    model = load_model(tmp_path / "again")
    phases = PhaseTracker(model, fixture_run().source).follow(fixture_run())
    assert model.kind == kind
    assert [phase.name for phase in phases.phases] == ["f", "g"]
    assert phases.timeline == ((0, 499, 0), (500, 999, 1), (1000, 1499, 0), (1500, 1999, 1))
    assert (phases.records[0].caught, phases.records[0].wrong) == (3, 0)


@pytest.mark.parametrize("settings", [{}, {"kind": "vq", "features": "types"}], ids=str)
def test_a_loaded_model_tracks_alike(tmp_path, settings):
    model = simulated_model(**settings)
    model.save(tmp_path / "model")
    results = [PhaseTracker(each).follow(simulated(seed=2)) for each in (model, load_model(tmp_path / "model"))]
    assert results[0] == results[1]
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_other_files_are_named_for_what_they_are(tmp_path):
    sound = (FIXTURES / "phases_cd_v1.model").read_bytes()
    for data, message in [
        (b"", "not a phase model"),
        (pickle.dumps(cycle), "not a phase model"),
        (sound[:8] + b"\3" + sound[9:], "version 3"),
        (sound[:-1], "damaged"),
        (sound[:999] + bytes([sound[999] ^ 1]) + sound[1000:], "damaged"),
    ]:
        (tmp_path / "model").write_bytes(data)
        with pytest.raises(StreamMinerError, match=message):
            load_model(tmp_path / "model")


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def mutated(tree, chance, version):
    tree = copy.deepcopy(tree)
    holder, key = chance.choice(list(places(tree)))
    action = chance.random()
    if isinstance(holder[key], bytes) and len(holder[key]) >= 8 and action < 0.8:
        at, number = chance.randrange(len(holder[key]) // 8) * 8, chance.choice([np.nan, -1, 0, 1e5, 1e300, 1e-300])
        holder[key] = holder[key][:at] + struct.pack("<d", number) + holder[key][at + 8 :]
    elif action < 0.15:
        del holder[key]
    else:
        holder[key] = chance.choice(ODD_VALUES)
    body = bytearray(msgpack.packb(tree))
    if chance.random() < 0.1:
        body[chance.randrange(400)] = chance.randrange(256)
    return b"SMPHASES" + struct.pack("<II", version, zlib.crc32(body)) + body


@pytest.mark.parametrize(("kind", "version"), [("cd", 2), ("vq", 1)])
def test_a_fuzzed_model_is_refused_or_works(tmp_path, kind, version, trials=400):
    stored = (FIXTURES / f"phases_{kind}_v{version}.model").read_bytes()
    tree, chance = msgpack.unpackb(stored[16:]), random.Random(trials)
    run, outcomes = fixture_run(), set()
    for _ in range(trials):
        (tmp_path / "model").write_bytes(mutated(tree, chance, version))
        try:
            model, made = load_model(tmp_path / "model"), []
            level = chance.choice(LEVELS)
            PhaseTracker(
                model.at(level), run.source, vectors=True, on_intervals=lambda _, part, keep=made.append: keep(part)
            ).follow(run)
        except StreamMinerError as error:
            assert "\n" not in str(error)
            outcomes.add("refused")
            continue
        assert all(np.isfinite(part.vectors).all() and np.isfinite(part.probabilities).all() for part in made)
        for phases in (model.descriptions[level], analyse(run, model.at(level)).phases):
            views = ("phase_lines", "diagram_lines", "emission_lines", "timeline_lines")
            assert all(line.isprintable() for view in views for line in getattr(phases_text, view)(phases))
        outcomes.add("worked")
    assert outcomes == {"refused", "worked"}


def test_a_model_is_not_changed_by_use(tmp_path):
    cyclic_model().save(tmp_path / "before")
    PhaseTracker(cyclic_model(), vectors=True).follow(matrix(cycle([3, 4, 5, 6], 9)))
    cyclic_model().save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
