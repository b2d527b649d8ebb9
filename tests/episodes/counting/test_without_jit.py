"""The kernels are also plain Python, so that a debugger and coverage can see them."""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path
from random import Random

from streamminer.episodes.counting import EpisodeCounter, Search, distinct_windows, growth_kernels, pieces, table
from streamminer.options import COUNTS, KINDS, Measure
from tests import naive
from tests.episodes.counting.cases import as_dict, awkward_events, columns


def run_without_jit(module):
    command, root = [sys.executable, "-W", "error::RuntimeWarning", "-m", module], Path(__file__).parents[3]
    done = subprocess.run(command, cwd=root, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_the_counters_give_the_defined_counts_as_plain_python():
    run_without_jit("tests.episodes.counting.test_without_jit")


def check_counters():
    assert not hasattr(growth_kernels.extend, "py_func")
    pieces.PIECE_EVENTS = 40
    # Types that need all 64 bits of a mask, and more cycles than 16 bits hold.
    wide = [(2**31 + 100 * step, step * 37 % 64) for step in range(400)]
    traces = [(awkward_events(Random(seed), 20, (900, 4, 17, 65_534)), 3, 8) for seed in range(3)] + [(wide, 2, 350)]
    for (events, length, window), count, kind in product(traces, COUNTS, KINDS):
        expected = naive.frequent(count, kind, events, window, length)
        for table.MAX_TYPES, distinct_windows.MIN_PIECE_EVENTS in ((127, 1024), (127, 3), (0, 3)):
            counter = EpisodeCounter(Search(Measure(count, kind, window), length))
            counter.update(*columns(events))
            counter.finish()
            assert as_dict(counter.counts(0)) == expected, (count, kind, table.MAX_TYPES)
    table.MAX_TYPES, table.PIVOTED_TYPES, distinct_windows.MIN_PIECE_EVENTS, events = 127, 1, 1024, traces[0][0]
    for count, max_gap in product(("winepi", "minepi"), (None, 3)):
        counter = EpisodeCounter(Search(Measure(count, "serial", 8, 1, max_gap), 3))
        counter.update(*columns(events))
        for episode, number in as_dict(counter.counts(0)).items():
            assert number == naive.count(count, [[own] for own in episode], "serial", events, 8, max_gap=max_gap)


if __name__ == "__main__":
    check_counters()
