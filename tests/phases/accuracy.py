"""Prints the accuracy tables of docs/phases.md: `python -m tests.phases.accuracy TABLE...`.

`paper` and `workloads` run the built-in simulator. `recorded` reads ../shared/phases. `valgrind` records five more
programs, and needs valgrind, awk, sed, git, gcc and binutils.
"""

import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

from simulator_adapters import open_trace
from simulator_adapters.builtin import WORKLOADS, simulate
from streamminer.api.phases import sweep
from streamminer.phases import choose_simpoints, evaluate
from streamminer.phases.options import Training
from tests.benchmarks.harness import SHARED

PHASED = ("mixed", "compress", "graph", "hash", "primes", "stencil", "sort")
WORDS = "{for (i = 1; i <= NF; i++) n[$i]++; l[NR] = $0} END {for (w in n) gsub(/[aeiou]/, x, w); for (i in l) print split(toupper(l[i]), p, /[^A-Z]+/)}"  # noqa: E501
PROGRAMS = {
    "as": "as {0}.s -o {0}.o",
    "awk": "awk -f words.awk {0}.txt",
    "git": "git diff --no-index --patience --word-diff {0}.txt {0}.edited",
    "objdump": "objdump -d -Wl {0}.o",
    "sed": r"sed -E 's/([a-z]+)_([a-z]+)/\2_\1/g' {0}.txt",
}
FUNCTIONS = {
    "train": "int f@(int *a, int n) {int s = @; while (n--) {s += a[n] * @; if (s > @) s ^= a[s];} return s;}\n",
    "test": "double g@(double *a, char *c) {double s = 0; while (*c) switch (*c++) {case 1: s += a[@]; break;"
    " case 7: s *= a[*c]; break; default: a += @;} return s;}\n",
}


def table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def paper(folder):
    def runs(workload):
        return [simulate(workload, seed=seed) for seed in (1, 2)]

    def row(workload):
        grid = {"window": 4096, "states": [2, 4, 8], "seed": range(10), "kind": ("vq", "cd", "kmeans")}
        found = sweep(runs(workload), output=folder / f"{workload}.csv", **grid)
        best = {mean.point.method: mean for mean in sorted(found.means, key=lambda mean: mean.accuracy)}
        cells = ["{:.1%}; {:+.0%} ± {:.0%}".format(best[m].accuracy[0], *best[m].reduction) for m in grid["kind"]]
        ours = evaluate(runs(workload), settings=Training(window=4096)).detections[-1]
        prior = found.rows[0].prior_accuracy
        return [workload, f"{prior:.1%}", *cells, f"{ours.accuracy:.1%}; {ours.error_reduction:+.0%}"]

    table(["Workload", "Prior model", "VQ-HMM", "CD-HMM", "k-means", "Our phases"], map(row, PHASED))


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


def predictors(evaluations):
    def mean(scores, name):
        return f"{np.mean([value for score in scores if (value := getattr(score, name)) is not None]):.1%}"

    def row(scores):
        errors = [score.vector_error for score in scores]
        figures = [f"{error:.2f}" for error in errors] + [f"**{np.exp(np.log(errors).mean()):.3f}**"]
        rates = [mean(scores, name) for name in ("accuracy", "change_accuracy", "false_alarms")]
        return [scores[0].predictor, *figures, *rates]

    by_predictor = list(zip(*(found.scores for found in evaluations.values()), strict=True))
    table(["Predictor", *evaluations, "Mean", "Next phase", "On changes", "False alarms"], map(row, by_predictor))
    print(f"\nCalibration error: at most {max(score.calibration_error for score in by_predictor[-1]):.1%}")


def recorded(folder):
    runs = {path.stem: np.load(path) for path in sorted((SHARED / "phases").glob("*.npz"))}
    predictors({name: evaluate([pair["train"], pair["test"]]) for name, pair in runs.items()})


def valgrind(folder):
    (folder / "words.awk").write_text(WORDS)
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    for part, (name, function) in enumerate(FUNCTIONS.items()):
        text = b"".join(path.read_bytes() for path in sources[part::2])[:800_000]
        (folder / f"{name}.txt").write_bytes(text)
        (folder / f"{name}.edited").write_bytes(text.replace(b"the ", b"a ").replace(b"if ", b""))
        (folder / f"{name}.c").write_text("".join(function.replace("@", str(number)) for number in range(500)))
        subprocess.run(["gcc", "-O1", "-g", "-S", f"{name}.c"], cwd=folder, check=True)
        for program, line in PROGRAMS.items():
            files = f"--bb-out-file={program}.{name}.bb --pc-out-file={program}.{name}.pc"
            command = f"valgrind -q --tool=exp-bbv --interval-size=100000 {files} {line.format(name)}"
            subprocess.run(command, shell=True, cwd=folder, capture_output=True, check=program != "git")
    predictors({each: evaluate([open_trace(folder / f"{each}.{name}.bb") for name in FUNCTIONS]) for each in PROGRAMS})


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            {"paper": paper, "workloads": workloads, "recorded": recorded, "valgrind": valgrind}[wanted](Path(scratch))
