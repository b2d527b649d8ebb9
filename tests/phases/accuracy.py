"""Prints the accuracy tables of docs/phases.md: `python -m tests.phases.accuracy TABLE...`.

`paper` and `workloads` run the built-in simulator. `recorded` reads ../shared/phases. `design` and `held_out` record
the programs of `recording.py`, and need those, valgrind and gcc.
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from simulator_adapters.builtin import WORKLOADS, simulate
from streamminer.api.phases import sweep
from streamminer.phases import Forecaster, choose_simpoints, evaluate, train
from tests.benchmarks.harness import SHARED
from tests.phases import recording

PHASED = ("mixed", "compress", "graph", "hash", "primes", "stencil", "sort")
METHODS = ("vq", "kmeans", "cd")
GRID = {"window": 4096, "states": [2, 4, 8], "clusters": [2, 4, 8, 16], "seed": range(5), "min_phase": 10_000}
CHANCES = (0.0003, 0.003, 0.03, 0.3, 0.7)


def table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def mean(scores, name, form):
    values = [value for score in scores if (value := getattr(score, name)) is not None]
    return format(np.mean(values), form) if values else "-"


def paper(folder):
    def swept(workload, name, seeds, **options):
        runs, output = [simulate(workload, seed=seed) for seed in seeds], folder / f"{workload} {name}.csv"
        return sweep(runs, output=output, paper=True, features="branches", **GRID, **options).means

    def cell(sweeps, method):
        own = [[at for at in means if at.point.method == method] for means in sweeps]
        best = np.mean([max(at.best_reduction for at in means) for means in own])
        return f"{best:.0%} ({np.mean([max(at.reduction[0] for at in means) for means in own]):.0%})"

    def row(name, seeds, **options):
        sweeps = [swept(workload, name, seeds, **options) for workload in PHASED]
        return [name, *(cell(sweeps, method) for method in METHODS)]

    rows = [row("the full trace", [1]), row("split symbols", [1], split=0.5), row("a second run", [1, 2])]
    table(["Tested on", "VQ-HMM", "k-means", "CD-HMM"], rows)


def workloads(folder):
    def row(workload):
        points = [choose_simpoints(simulate(workload, machine)) for machine in ("narrow", "wide")]
        found = evaluate([simulate(workload, seed=seed) for seed in (1, 2)])
        last, ours = found.scores[0], found.scores[-1]
        errors = [f"{each.error:.2%}" for each in points]
        forecast = [f"{last.ipc_error:.1%}", f"{ours.ipc_error:.1%}"]
        return [workload, str(found.phases), *forecast, f"{len(points[0].points)} of {points[0].intervals}", *errors]

    header = ["Workload", "Phases", "Next IPC, last value", "Next IPC, ours", "SimPoints", "Narrow", "Wide"]
    table(header, map(row, WORKLOADS))


def programs(runs):
    """A program with no change of phase scores 1 on the next phase, and is left out of the other phase figures."""

    def figures(scores):
        wrong = np.mean([1 if score.relative_error is None else score.relative_error for score in scores])
        shares = (mean(scores, name, ".0%") for name in ("precision", "recall", "close_waits", "waits_in_range"))
        return [f"{wrong:.2f}", *shares, f"{np.exp(np.log([score.vector_error for score in scores]).mean()):.3f}"]

    found = {name: evaluate(pair) for name, pair in runs.items()}
    header = ["Wrong", "Precision", "Recall", "Close waits", "In range", "Vector error"]
    rows = ([name, str(own.changes), *figures(own.scores[-1:])] for name, own in found.items())
    table(["Program", "Changes", *header], rows)
    by_predictor = zip(*(own.scores for own in found.values()), strict=True)
    table(["Predictor", *header], ([scores[0].predictor, *figures(scores)] for scores in by_predictor))
    made = {kind: [] for kind in ("cd", "vq")}
    for kind, (training, test) in product(made, runs.values()):
        made[kind].append(Forecaster(train(training, kind=kind), vectors=False).update(test))
    table(["Model", "Wrong"], ([kind, f"{np.mean(list(map(relative_error, own))):.2f}"] for kind, own in made.items()))
    stated = np.concatenate([1 - own.probabilities[np.arange(len(own.phases)), own.phases][:-1] for own in made["cd"]])
    changed, bins = np.concatenate([np.diff(own.phases) != 0 for own in made["cd"]]), np.digitize(stated, CHANCES)
    rows = (
        [f"{stated[at].mean():.3%}", f"{changed[at].mean():.3%}", f"{at.sum():,}"]
        for at in bins == np.unique(bins)[:, None]
    )
    table(["Chance of a change", "Came true", "Intervals"], rows)


def relative_error(made):
    changes = np.count_nonzero(np.diff(made.phases))
    return (made.next[:-1] != made.phases[1:]).sum() / changes if changes else 1


def recorded(folder):
    runs = {path.stem: np.load(path) for path in sorted((SHARED / "phases").rglob("*.npz"))}
    programs({name: [pair["train"], pair["test"]] for name, pair in runs.items()})


def design(folder, names=recording.DESIGN):
    recording.write_inputs(folder)
    programs({name: recording.record(folder, name) for name in names})


def held_out(folder):
    design(folder, recording.HELD_OUT)


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            {own.__name__: own for own in (paper, workloads, recorded, design, held_out)}[wanted](Path(scratch))
