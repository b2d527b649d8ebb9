"""Mining with pruning, against SPMF's MINEPI (equal counts) and Desbordante's AFEM (a similar number of results)."""

import re
import tempfile
from dataclasses import replace
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import numpy as np

from streamminer.episodes.counting import Search, mine_arrays
from streamminer.options import Measure
from tests.benchmarks.counting import alarms, load, mine, noise, simulated, timed_mining
from tests.benchmarks.harness import Row, timed, timed_command
from tests.episodes.counting.cases import as_dict

LONGEST = 16
"""Neither peer limits the length. No result may be this long, so that both sides search the same space."""


def write_cycles(times, types, path):
    with path.open("w") as file:
        for time, events in groupby(zip(times.tolist(), types.tolist(), strict=True), lambda event: event[0]):
            print(*sorted({kind + 1 for _, kind in events}), end=f"|{time - times[0] + 1}\n", file=file)


def run_spmf(times, types, window, least):
    """SPMF's time, less that of starting Java on one event, and its counts."""
    jar = Path(find_spec("spmf").origin).parent / "binaries" / "spmf.jar"
    with tempfile.TemporaryDirectory() as folder:
        given, found, timings = Path(folder, "in.txt"), Path(folder, "out.txt"), []
        for stop in (1, len(times)):
            write_cycles(times[:stop], types[:stop], given)
            command = ["java", "-XX:+UseSerialGC", "-jar", jar, "run", "MINEPI", given, found, least, window, "false"]
            timings.append(timed_command(command, stop, repeats=1))
        lines = [
            [int(number) for number in re.findall(r"(?<!-)\b\d+", line)] for line in found.read_text().splitlines()
        ]
    counts = {tuple(kind - 1 for kind in line[:-1]): line[-1] for line in lines if line}
    return replace(timings[1], seconds=timings[1].seconds - timings[0].seconds), counts


def against_spmf(label, path, window, least, target, peer_events=None):
    """With `peer_events`, SPMF gets only that many, from the middle, since it would take minutes for all."""
    search = Search(Measure("minepi", "serial", window), min(window, LONGEST), least)
    ours, (times, types) = timed_mining(path, search), load(path)
    if peer_events:
        times, types = (column[len(column) // 2 :][:peer_events] for column in (times, types))
    baseline, counts = run_spmf(times, types, window, least)
    # SPMF leaves out some episodes of four or more events. Each one it lists must have our count.
    found = as_dict(mine_arrays(times, types, search, 0))
    assert counts and counts.items() <= found.items()
    described = f"{label}, {ours.items:,} events, {len(mine(path, search)):,} results"
    name = f"SPMF MINEPI, listing {len(counts):,} of {len(found):,}" + f" in {len(times):,} events" * bool(peer_events)
    return Row(f"serial minepi, window {window}, count {least:,}", "API", described, ours, name, baseline, target)


def against_afem(label, path, window, least):
    """AFEM counts another measure, so our threshold is set to give at least as many results as it does."""
    import desbordante

    times, types = load(path)
    with tempfile.TemporaryDirectory() as folder:
        write_cycles(times, types, given := Path(folder, "in.txt"))
        miners = []

        def run():
            miners.append(desbordante.fem.AFEM())
            miners[-1].load_data(sequence=str(given))
            miners[-1].execute(minsup=least, window_size=window, threads=1)

        baseline = timed(run, len(times), repeats=2)
    results = len(miners[-1].get_frequent_episodes())
    search = Search(Measure("minepi", "serial", window), min(window, LONGEST), top=results)
    search = replace(search, min_count=int(np.sort(mine(path, search).counts)[-results]))
    described = f"{label}, {len(times):,} events, {len(mine(path, search)):,} results"
    feature, name = (
        f"serial minepi, window {window}, count {search.min_count:,}",
        f"Desbordante AFEM, {results:,} results",
    )
    return Row(feature, "API", described, timed_mining(path, search), name, baseline, 10)


def rows():
    yield against_spmf("in-order core", simulated("mixed", "inorder"), 6, 1, 1000, peer_events=40_000)
    yield against_spmf("alarm log", alarms(), 8, 5, 100)
    yield against_spmf("alarm log", alarms(), 60, 50, 100)
    for label, path in (
        ("even noise, 20 types", noise(20, 100_000, skew=0)),
        ("Zipf noise, 20 types", noise(20, 100_000)),
    ):
        yield against_spmf(label, path, 8, 100, 100)
        yield against_afem(label, path, 8, 100)
    yield against_afem("even noise, 20 types", noise(20, 1_000_000, skew=0), 8, 10_000)
    yield against_afem("alarm log", alarms(), 60, 50)
