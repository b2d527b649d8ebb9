"""One setting changed at a time, to show any cliff: window, alphabet, events per cycle and batch size."""

from streamminer.episodes.counting import EpisodeCounter, Search
from streamminer.options import Measure
from tests.benchmarks.counting import against_textbook, load, noise, simulated, timed_mining
from tests.benchmarks.harness import Row, timed


def windows():
    path = simulated("mixed", "narrow", repeat=1)
    for window in (3, 10, 100, 1000, 10_000):
        yield against_textbook("narrow core", path, Measure("winepi", "serial", window), 4)
        yield against_textbook("narrow core", path, Measure("winepi", "parallel", window), 4)
    for count, kind in (("minepi", "serial"), ("nonoverlap", "serial"), ("minepi", "parallel")):
        yield against_textbook("narrow core", path, Measure(count, kind, None), 3)


def alphabets():
    for type_count in (4, 8, 32, 64):
        for kind in ("serial", "parallel"):
            yield against_textbook("Zipf noise", noise(type_count, 400_000), Measure("winepi", kind), 3)
    # Past this the textbook takes too long, so each row stands beside the one before it. A table holds 255 types.
    search, before = Search(Measure(), 3, top=1), 64
    baseline = timed_mining(noise(before, 400_000), search)
    for type_count in (65, 128, 255, 256, 500, 2000):
        ours = timed_mining(noise(type_count, 400_000), search)
        described = f"Zipf noise, {type_count:,} types, {ours.items:,} events"
        yield Row("serial winepi, length 3, top 30,000", "API", described, ours, f"{before} types", baseline)
        before, baseline = type_count, ours


def densities():
    for per_cycle in (0.001, 0.05, 4, 50):
        for kind in ("serial", "parallel"):
            path = noise(16, 400_000, per_cycle)
            yield against_textbook(f"Zipf noise at {per_cycle} per cycle", path, Measure("winepi", kind), 3)


def batches():
    all_times, all_types = load(simulated("mixed", "narrow", repeat=1))

    def timed_batches(size):
        times, types = all_times[: 100_000 * size], all_types[: 100_000 * size]

        def job():
            counter = EpisodeCounter(Search(Measure(), 3))
            for first in range(0, len(times), size):
                counter.update(times[first : first + size], types[first : first + size])
            counter.counts(1)

        return timed(job, len(times))

    baseline = timed_batches(65_536)
    for size in (1, 16, 256, 4096):
        feature = f"serial winepi, length 3, batches of {size:,}"
        yield Row(feature, "API", "narrow core, in memory", timed_batches(size), "batches of 65,536", baseline)


def rows():
    for group in (windows, alphabets, densities, batches):
        yield from group()
