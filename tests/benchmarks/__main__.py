"""Prints the benchmark tables as Markdown: `python -m tests.benchmarks [GROUP...]`.

Each group is a module `bench_GROUP.py` whose `rows()` yields its rows, and runs in a process of its own.
"""

import multiprocessing
import os
import sys
from importlib import import_module
from pathlib import Path


def rounded(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def rate(timing):
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if timing.rate >= size:
            return rounded(timing.rate / size) + suffix
    return rounded(timing.rate)


def print_group(group):
    print(f"\n### {group.replace('_', ' ').capitalize()}\n")
    print("| Feature | Through | Input | Per second | Peak MB | Baseline | Per second | Ratio | Target |")
    print("|---|---|---|--:|--:|---|--:|--:|--:|")
    for row in import_module(f"tests.benchmarks.bench_{group}").rows():
        ratio = row.ours.rate / row.baseline.rate
        target = "" if row.target is None else rounded(row.target) + ("" if ratio >= row.target else " (missed)")
        cells = [row.feature, row.interface, row.input, f"{rate(row.ours)} {row.unit}"]
        cells += [f"{row.ours.peak_megabytes:.0f}", row.baseline_name, rate(row.baseline), rounded(ratio), target]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
    every = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    failed = False
    for name in sys.argv[1:] or every:
        process = multiprocessing.get_context("fork").Process(target=print_group, args=(name,))
        process.start()
        process.join()
        failed |= bool(process.exitcode)
    sys.exit(failed)
