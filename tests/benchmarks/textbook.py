"""The six counters in their textbook forms, compiled: one automaton per episode, indexed by the type it awaits.

Serial episodes follow Mannila, Toivonen and Verkamo (1997): an automaton keeps the start of each of its prefixes.
Parallel winepi is their algorithm of counters, which touches an episode only when the window gains or loses an event
that it needs. The other parallel counts take the oldest of the events that an episode needs.
"""

import numpy as np

from streamminer.jit import kernel
from streamminer.options import COUNTS
from tests import naive

LONG_AGO = -(2**61)


class Textbook:
    """Counts every episode of `type_count` types. Building the index is not part of the timing."""

    def __init__(self, measure, type_count, max_length):
        self.measure, self.type_count = measure, type_count
        every = naive.every_episode(measure.kind, range(type_count), max_length)
        self.episodes = np.array([(*episode, *[-1] * (max_length - len(episode))) for episode in every], np.int32)
        owners, places = np.nonzero(self.episodes >= 0)
        types = self.episodes[owners, places].astype(np.int64)
        self.lengths = np.bincount(owners)
        ranks = np.stack([(self.episodes[:, : n + 1] == self.episodes[:, [n]]).sum(1) for n in range(max_length)], 1)
        self.needs = np.where(self.episodes >= 0, (ranks - 1) * type_count + self.episodes, -1).astype(np.int32)
        if measure.kind == "serial":
            keys = places * type_count + types
        elif measure.count == "winepi":
            keys = self.needs[owners, places]
        else:
            first = ranks[owners, places] == 1
            owners, keys = owners[first], types[first]
        order = np.argsort(keys, kind="stable")
        self.waits = np.searchsorted(keys[order], np.arange(max_length * type_count + 1)), owners[order]

    def count(self, times, types):
        count, window = COUNTS.index(self.measure.count), self.measure.window or 2**60
        if self.measure.kind == "serial":
            return _serial(times, types, count, window, self.type_count, self.lengths, *self.waits)
        if self.measure.count == "winepi":
            return _parallel_windows(times, types, window, self.type_count, self.lengths, *self.waits)
        return _parallel_occurrences(
            times, types, count, window, self.type_count, self.lengths, self.needs, *self.waits
        )


@kernel
def _serial(times, types, count, window, type_count, lengths, firsts, waiting):
    starts = np.full((lengths.max(), len(lengths)), LONG_AGO)
    counts, ends = np.zeros(len(lengths), np.int64), np.full(len(lengths), LONG_AGO)
    first = 0
    while first < len(times):
        time, stop = times[first], first
        while stop < len(times) and times[stop] == time:
            stop += 1
        for place in range(len(starts) - 1, -1, -1):  # backwards, so that an event moves an automaton only one step
            for event in range(first, stop):
                key = place * type_count + types[event]
                for episode in waiting[firsts[key] : firsts[key + 1]]:
                    start, old = starts[place - 1, episode] if place else time, starts[place, episode]
                    starts[place, episode] = start
                    if lengths[episode] == place + 1 and start > old and time - start < window:
                        if count == 0:
                            counts[episode] += start - max(old, time - window)
                        elif count == 1 or start > ends[episode]:
                            counts[episode] += 1
                            ends[episode] = time
        first = stop
    return counts


@kernel
def _parallel_windows(times, types, window, type_count, lengths, firsts, waiting):
    missing, since, counts = lengths.copy(), np.zeros(len(lengths), np.int64), np.zeros(len(lengths), np.int64)
    inside, longest = np.zeros(type_count, np.int64), lengths.max()
    entering = 0
    for leaving in range(len(times)):
        while entering < len(times) and times[entering] < times[leaving] + window:
            kind = types[entering]
            if inside[kind] < longest:
                key = inside[kind] * type_count + kind
                for episode in waiting[firsts[key] : firsts[key + 1]]:
                    missing[episode] -= 1
                    if missing[episode] == 0:
                        since[episode] = times[entering]
            inside[kind] += 1
            entering += 1
        kind = types[leaving]
        inside[kind] -= 1
        if inside[kind] < longest:
            key = inside[kind] * type_count + kind
            for episode in waiting[firsts[key] : firsts[key + 1]]:
                if missing[episode] == 0:
                    counts[episode] += times[leaving] + window - since[episode]
                missing[episode] += 1
    return counts


@kernel
def _parallel_occurrences(times, types, count, window, type_count, lengths, needs, firsts, waiting):
    latest = np.full(needs.shape[1] * type_count, LONG_AGO)
    counts, passed = np.zeros(len(lengths), np.int64), np.full(len(lengths), LONG_AGO)
    first = 0
    while first < len(times):
        time, stop = times[first], first
        while stop < len(times) and times[stop] == time:
            for rank in range(needs.shape[1] - 1, 0, -1):
                latest[rank * type_count + types[stop]] = latest[(rank - 1) * type_count + types[stop]]
            latest[types[stop]] = time
            stop += 1
        for kind in types[first:stop]:
            for episode in waiting[firsts[kind] : firsts[kind + 1]]:
                start = time
                for place in range(lengths[episode]):
                    start = min(start, latest[needs[episode, place]])
                if start > passed[episode] and time - start < window:
                    counts[episode] += 1
                    passed[episode] = start if count == 1 else time
        first = stop
    return counts
