"""Whole commands beside every peer, start-up included, each on the same events as its peer."""

import json
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import numpy as np

from streamminer.events.together import step_name
from tests.benchmarks.counting import alarms, load, noise, real, simulated
from tests.benchmarks.harness import STREAMMINER, Row, timed_command

LONGEST = 16
"""SPMF and Desbordante do not limit the length. No result may be this long, so that both sides search alike."""
AFEM = """
import sys, desbordante
miner = desbordante.fem.AFEM()
miner.load_data(sequence=sys.argv[1])
miner.execute(minsup=int(sys.argv[2]), window_size=int(sys.argv[3]), threads=1)
open(sys.argv[4], "w").writelines(f"{episode}\\n" for episode in miner.get_frequent_episodes())
"""


def as_text(path, folder):
    """The events in the peers' text format and as our table, with the types numbered from 1, and their number."""
    times, types = load(path)
    times, types = (times - times[0] + 1).tolist(), (types + 1).tolist()
    with (folder / "peer.txt").open("w") as file:
        for time, events in groupby(zip(times, types, strict=True), lambda event: event[0]):
            print(*sorted({kind for _, kind in events}), end=f"|{time}\n", file=file)
    (folder / "ours.txt").write_text("".join(f"{time} {kind}\n" for time, kind in zip(times, types, strict=True)))
    return folder / "peer.txt", folder / "ours.txt", len(times)


def mine(trace, events, *options):
    """The time of listing every episode, and their counts."""
    command = [STREAMMINER, "mine", trace, "--json", "--rules", "none", *map(str, options)]
    listed = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["episodes"]
    return timed_command(command, events, repeats=3), {tuple(row["episode"]): row["count"] for row in listed}


def minepi(window):
    return "--count", "minepi", "--window", window, "--max-length", min(window, LONGEST)


def against_spmf(label, path, window, least):
    jar = Path(find_spec("spmf").origin).parent / "binaries" / "spmf.jar"
    with tempfile.TemporaryDirectory() as folder:
        theirs, table, events = as_text(path, Path(folder))
        ours, counts = mine(table, events, *minepi(window), "--min-count", least)
        found = Path(folder, "found.txt")
        command = ["java", "-XX:+UseSerialGC", "-Xmx16g", "-jar", jar, "run", "MINEPI", theirs, found, least, window]
        peer = timed_command([*command, "false"], events, repeats=1)
        lines = [re.findall(r"(?<!-)\b\d+", line) for line in found.read_text().splitlines()]
    listed = {tuple(line[:-1]): int(line[-1]) for line in lines if line}
    # SPMF leaves out some episodes of four or more events. Each one it lists must have our count.
    assert listed and listed.items() <= counts.items()
    name = f"SPMF MINEPI, listing {len(listed):,} of {len(counts):,}"
    return Row(f"serial minepi, window {window}", "command", f"{label}, {events:,} events", ours, name, peer, 1000)


def against_spmf_with_ties(path, window, least):
    """SPMF's MINEPI has one item to a step, so each set of simultaneous types is given to it as an item: its bits."""
    jar = Path(find_spec("spmf").origin).parent / "binaries" / "spmf.jar"
    with tempfile.TemporaryDirectory() as folder:
        theirs, table, events = as_text(path, Path(folder))
        ours, counts = mine(table, events, *minepi(window), "--min-count", least, "--simultaneous", 8)
        cycles = [line.split("|") for line in theirs.read_text().splitlines()]
        with theirs.open("w") as file:
            for types, time in cycles:
                bits = sum(1 << int(own) for own in types.split())
                print(*(own for own in range(1, bits + 1) if own & bits == own), end=f"|{time}\n", file=file)
        found = Path(folder, "found.txt")
        peer = timed_command(["java", "-jar", jar, "run", "MINEPI", theirs, found, least, window, "false"], events, 1)
        lines = [[*map(int, re.findall(r"(?<!-)\b\d+", line))] for line in found.read_text().splitlines() if line]
    name = {bits: step_name(str(own) for own in range(8) if bits >> own & 1) for bits in range(1, 256)}
    listed = {tuple(map(name.get, line[:-1])): line[-1] for line in lines}
    assert any("&" in "".join(episode[1:]) for episode in listed) and listed.items() <= counts.items()
    label = f"SPMF MINEPI, listing {len(listed):,} of {len(counts):,}"
    return Row(f"simultaneous steps, window {window}", "command", f"noise, {events:,} events", ours, label, peer)


def against_afem(label, path, window, least):
    """AFEM counts another measure, so our threshold is set to give as many results as it does."""
    with tempfile.TemporaryDirectory() as folder:
        theirs, table, events = as_text(path, Path(folder))
        found = Path(folder, "found.txt")
        peer = timed_command([sys.executable, "-c", AFEM, theirs, least, window, found], events)
        results = len(found.read_text().splitlines())
        threshold = min(mine(table, events, *minepi(window), "--sort", "count", "--top", results)[1].values())
        ours, counts = mine(table, events, *minepi(window), "--min-count", threshold)
    described, name = f"{label}, {events:,} events, {len(counts):,} results", f"Desbordante AFEM, {results:,} results"
    return Row(f"serial minepi, window {window}", "command", described, ours, name, peer, 20)


def against_recurrence(label, path, longest):
    events = len(load(path)[0])
    ours, counts = mine(path, events, "--max-length", longest, "--min-count", 1)
    with tempfile.NamedTemporaryFile(suffix=".npy") as found:
        script = Path(__file__).with_name("recurrence.py")
        peer = timed_command([sys.executable, "-P", script, path, 32, longest, found.name], events)
        theirs = np.load(found.name)
    assert sorted(counts.values()) == sorted(theirs[theirs > 0].tolist())
    feature = f"serial winepi, length {longest}, window 32"
    return Row(feature, "command", f"{label}, {events:,} events", ours, "the plain recurrence", peer, 20)


def rows():
    for label, path in (
        ("in-order core", simulated("mixed", "inorder")),
        ("out-of-order core", simulated("mixed", "wide")),
        ("gem5 O3", real("gem5/mixed.wide.log.xz")),
        ("Zipf noise, 16 types", noise(16)),
    ):
        yield against_recurrence(label, path, 4)
    yield against_recurrence("out-of-order core", simulated("mixed", "wide", 50), 3)
    yield against_spmf("alarm log", alarms(), 60, 50)
    yield against_spmf("even noise, 20 types", noise(20, 100_000, skew=0), 8, 100)
    yield against_spmf("in-order core", simulated("sort", "inorder", 1), 6, 1)
    yield against_spmf_with_ties(noise(6, 20_000, per_cycle=1.5), 3, 20)
    yield against_afem("alarm log", alarms(), 60, 50)
    yield against_afem("even noise, 20 types", noise(20, 1_000_000, skew=0), 8, 1_000)
    yield against_afem("even noise, 20 types", noise(20, 10_000_000, skew=0), 8, 100_000)
