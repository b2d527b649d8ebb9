"""Inputs and rows that the counting benchmarks share. Every input is a recording, and reading it is timed."""

from dataclasses import replace

import numpy as np

from replay_tools.recording import Recording, read_recording, write_recording
from streamminer.episodes.counting import EpisodeCounter, Search, mine_arrays
from streamminer.events import Batch, Stream
from tests.benchmarks.harness import SHARED, Row, scratch, timed
from tests.benchmarks.textbook import Textbook

TEXTBOOK_SECONDS = 0.25
TEXTBOOK_STRETCHES = 8


def recorded(name, make_stream):
    path = scratch() / f"counting_{name}.smr"
    if not path.exists():
        write_recording(make_stream(), path)
    return path


def noise(type_count, events=1_000_000, per_cycle=1.0, skew=1.0):
    """Independent events, whose types follow Zipf's law with exponent `skew`."""

    def make():
        random, shares = np.random.default_rng(type_count), np.arange(1, type_count + 1) ** -float(skew)
        times = np.cumsum(random.exponential(1 / per_cycle, events)) if per_cycle != 1 else np.arange(events)
        types = random.choice(type_count, events, p=shares / shares.sum())
        return Stream([Batch(times, types, tuple(f"t{number}" for number in range(type_count)))])

    return recorded(f"noise_{type_count}_{events}_{per_cycle}_{skew}", make)


def simulated(workload, machine, repeat=None):
    from simulator_adapters.builtin import simulate

    return recorded(f"{workload}_{machine}_{repeat}", lambda: simulate(workload, machine, repeat=repeat))


def vexriscv():
    from simulator_adapters.rtl import simulate

    return recorded("vexriscv", lambda: simulate("mixed", repeat=4))


def real(relative, **options):
    from simulator_adapters import open_trace

    return recorded(relative.replace("/", "_"), lambda: open_trace(SHARED / "traces" / relative, **options))


def alarms():
    return real("tables/telecom_alarms.csv", time_column="start_timestamp", type_column="alarm_id")


def load(path):
    """A recording's times, and its types numbered without gaps."""
    batch = Batch.join(list(read_recording(path, ())))
    present = np.bincount(batch.types) > 0
    return batch.times.copy(), (np.cumsum(present) - 1).astype(np.uint16)[batch.types]


def mine(path, search):
    counter, recording = EpisodeCounter(search), Recording(path)
    for batch in read_recording(path, ()):
        counter.update(batch.times, batch.types)
    counter.finish()
    return counter.counts(recording.last_cycle - recording.first_cycle + (search.measure.window or 1))


def timed_mining(path, search):
    mine_arrays(*(column[:5000] for column in load(path)), search, 10**9)  # loads the kernels
    return timed(lambda: mine(path, search), Recording(path).events, repeats=2)


def timed_textbook(path, measure, max_length):
    """The textbook's rate on stretches spread over the input, where its counts must equal ours, and the types."""
    times, types = load(path)
    textbook = Textbook(measure, int(types.max()) + 1, max_length)
    rate = timed(lambda: textbook.count(times[:200].copy(), types[:200].copy()), 200, repeats=2).rate
    size = int(min(max(rate * TEXTBOOK_SECONDS, 400), len(times)) // TEXTBOOK_STRETCHES)
    picks = np.linspace(0, len(times) - size, TEXTBOOK_STRETCHES).astype(int)[:, None] + np.arange(size)
    times, types, counts = times[picks.ravel()], types[picks.ravel()], []
    timing = timed(lambda: counts.append(textbook.count(times, types)), len(times), repeats=2)
    reading = timed(lambda: sum(map(len, read_recording(path, ()))), Recording(path).events, repeats=1)
    timing = replace(timing, seconds=timing.seconds + len(times) / reading.rate)
    found = mine_arrays(times, types, Search(measure, max_length), 0)
    assert np.array_equal(found.episodes, textbook.episodes[counts[0] > 0])
    assert np.array_equal(found.counts, counts[0][counts[0] > 0])
    return timing, textbook


def against_textbook(label, path, measure, max_length, target=None):
    """A row in which every episode is counted. The usual target depends on how many there can be."""
    ours = timed_mining(path, Search(measure, max_length))
    baseline, textbook = timed_textbook(path, measure, max_length)
    if target is None:
        target = 1 if len(textbook.episodes) <= 1000 or not measure.window else 50 if measure.kind == "serial" else 10
    feature = f"{measure.kind} {measure.count}, length {max_length}, window {measure.window or 'none'}"
    described = f"{label}, {textbook.type_count} types, {ours.items:,} events"
    return Row(feature, "API", described, ours, "compiled automata", baseline, target)
