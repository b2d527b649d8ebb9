"""The plain recurrence for serial winepi, as a command: `recurrence.py RUN.smr WINDOW LENGTH COUNTS.npy`.

It is what anyone would write with numba in an hour, and so the fair baseline. Each episode keeps the latest cycle from
which it has occurred. An event of its last type offers it its prefix's cycle from before the event's.
"""

import sys

import numba
import numpy as np

from replay_tools.recording import read_recording

LONG_AGO = -(2**62)


@numba.njit(cache=True)
def count(times, types, kinds, window, longest):
    """The episodes of each length lie together, ordered by their last type, so that the inner loop is vectorised."""
    firsts = np.cumsum(np.array([0] + [kinds**length for length in range(longest + 1)]))
    starts, counts = np.full(firsts[-1], LONG_AGO), np.zeros(firsts[-1], np.int64)
    before = starts[: firsts[-2]].copy()
    for row in range(len(times)):
        time = times[row]
        if row == 0 or time != times[row - 1]:
            for prefix in range(len(before)):
                before[prefix] = starts[prefix]
            before[0] = time
        for length in range(longest):
            offers = before[firsts[length] : firsts[length + 1]]
            first = firsts[length + 1] + types[row] * len(offers)
            own_starts, own_counts = starts[first:], counts[first:]
            for prefix in range(len(offers)):
                own_counts[prefix] += max(offers[prefix] - max(own_starts[prefix], time - window), 0)
                own_starts[prefix] = offers[prefix]
    return counts[1:]


if __name__ == "__main__":
    path, window, longest, output = sys.argv[1:]
    batches = list(read_recording(path, ()))
    times, types = (np.concatenate([getattr(batch, name) for batch in batches]) for name in ("times", "types"))
    present = np.bincount(types) > 0
    np.save(output, count(times, (np.cumsum(present) - 1)[types], int(present.sum()), int(window), int(longest)))
