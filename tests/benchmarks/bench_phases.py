"""Baum-Welch and the filter against hmmlearn; the demo, training and forecasting against stated baselines."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from replay_tools.recording import read_recording, write_recording
from simulator_adapters.builtin import simulate
from streamminer.events import Stream
from streamminer.phases import Forecaster, PhaseTracker, choose_simpoints, evaluate, train
from streamminer.phases.hmm import Filter, baum_welch
from streamminer.phases.model import MEMORY_INTERVALS
from streamminer.phases.options import Training
from streamminer.phases.vectors.collector import collect
from tests.benchmarks.harness import STREAMMINER, Row, Timing, scratch, timed, timed_command
from tests.phases.test_hmm import peer, random_model

ITERATIONS = 5
WINDOW = 4096


def hmm_rows(kind, states, steps):
    sizes = {"states": states, "symbols": 32, "mixtures": 3, "axes": 8}
    model, (run, _) = random_model(kind, 1, **sizes), random_model(kind, 2, **sizes).sample(steps)
    column, found = run.reshape(steps, -1), {}
    ours = timed(lambda: found.update(ours=baum_welch(model, [run], ITERATIONS, -np.inf, 0)[1]), steps * ITERATIONS)
    theirs = timed(lambda: found.update(theirs=peer(model, ITERATIONS).fit(column)), steps * ITERATIONS, repeats=1)
    same = ITERATIONS if kind == "symbols" else 1  # hmmlearn centres variances on the old means
    np.testing.assert_allclose(found["ours"][:same], list(found["theirs"].monitor_.history)[:same], rtol=1e-9)
    name = f"{steps:,} steps, {states} states"
    yield Row(f"Baum-Welch, {kind}", "API", name, ours, "hmmlearn, scaling", theirs, 1, "steps")
    if steps > 10_000:
        other, singles = peer(model), list(run[:2000])
        theirs = timed(lambda: [other.predict_proba(row.reshape(1, -1)) for row in singles[:200]], 200)
        np.testing.assert_allclose(
            Filter(model).update(run[:1]), other.predict_proba(column[:1]), rtol=1e-9, atol=1e-60
        )
        running = Filter(model)
        for how, ours in (
            ("a step a call", timed(lambda: list(map(running.step, singles)), len(singles))),
            ("in batches", timed(lambda: running.update(run), steps)),
        ):
            yield Row(f"filter, {kind}, {how}", "API", name, ours, "hmmlearn, one sample", theirs, 100, "steps")


def numpy_vectors(batches):
    """The baseline: only the histogram of PCs in each window, with numpy."""
    pcs = np.concatenate([batch.pcs[batch.has_type("commit")] for batch in batches])
    return np.bincount(np.arange(len(pcs)) // WINDOW * 256 + (pcs >> 2).astype(np.int64) % 256)


def recording(workload, seed, repeat):
    path = scratch() / f"phases-{workload}-{seed}-{repeat}.smr"
    if not path.exists():
        write_recording(simulate(workload, seed=seed, repeat=repeat), path)
    return path


def stream_rows(workload, repeat):
    paths = [recording(workload, seed, repeat) for seed in (1, 2)]
    source, batches = read_recording(paths[1]).source, list(read_recording(paths[1]))
    events, model = sum(map(len, batches)), train(read_recording(paths[0]))
    name, baseline = f"{workload}, {events / 1e6:.1f}M events", timed(lambda: numpy_vectors(batches), events)
    for feature, job in {
        "count vectors": lambda run: collect(run, Training(window=WINDOW)),
        "train": train,
        f"track, window {model.features.window:,}": lambda run: PhaseTracker(model, source).follow(run),
        "simpoints": choose_simpoints,
        "evaluate": lambda run: evaluate([run], model),
    }.items():
        ours = timed(lambda job=job: job(Stream(batches, source)), events, repeats=2)
        yield Row(feature, "API", name, ours, "numpy, count vectors alone", baseline)
    saved, replay = scratch() / "phases.model", [STREAMMINER, "replay", paths[1]]
    baseline = timed_command([sys.executable, "-c", "import numba"], events)
    for verb, options in (("train", [paths[0], "--output", saved]), ("predict", [paths[1], "--model", saved])):
        ours = timed_command([STREAMMINER, "phases", verb, *options], events)
        yield Row(verb, "command", name, ours, "importing numba", baseline)
    ours, baseline = (
        timed_command([STREAMMINER, "watch", "--json", "--top", 5, *options, "--", *replay], events, 1, wall=True)
        for options in (["--model", saved], [])
    )
    yield Row("watch --model", "live", name, ours, "watch without phases", baseline)


def forecast_rows():
    model = train(read_recording(recording("compress", 1, 3)), window=1024)
    counts = collect(read_recording(recording("compress", 2, 30)), model.features).counts
    for feature, vectors in (("forecast phase and IPC", False), ("forecast the vector too", True)):
        forecaster = Forecaster(model, vectors=vectors)
        forecaster.update(counts[:MEMORY_INTERVALS])  # its memory is now full

        def stretch(forecaster=forecaster):
            forecaster.update(counts[:1500])

        early = timed(stretch, 1500, repeats=2)
        for _ in range(2 if vectors else 12):
            forecaster.update(counts)
        name = f"after {(2 if vectors else 12) * len(counts):,} more intervals"
        yield Row(feature, "API", name, timed(stretch, 1500, repeats=2), "early in the run", early, unit="intervals")


def demo_waits(cache):
    """The wall time until the demo shows episodes, and until it shows a forecast."""
    command, waits = [STREAMMINER, "demo", "--json", "--top", "5", "--rate", "400000"], {}
    start, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as demo:
        for result in map(json.loads, demo.stdout):
            for name, shown in (("episodes", result["episodes"]), ("forecast", result["phases"]["forecast"])):
                if shown and name not in waits:
                    peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{demo.pid}/status").read_text())[1])
                    waits[name] = Timing(1, time.perf_counter() - start, peak / 1024)
            if len(waits) == 2:
                break
        demo.terminate()
        demo.communicate()
    return waits


def demo_rows():
    baseline = timed_command([sys.executable, "-c", "import numba"], 1, wall=True)
    with tempfile.TemporaryDirectory() as cache:
        for state in ("first run", "later run"):
            for name, ours in demo_waits(cache).items():
                yield Row(f"demo, first {name}", "live", state, ours, "importing numba", baseline, unit="starts")


def rows():
    yield from demo_rows()
    for states, steps in ((8, 4000), (8, 40_000), (32, 4000)):
        yield from hmm_rows("symbols", states, steps)
        yield from hmm_rows("mixtures", states, steps)
    yield from forecast_rows()
    yield from stream_rows("graph", 3)
    yield from stream_rows("graph", 30)
