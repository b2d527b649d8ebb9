"""Stalls made from commits."""

import random

import pytest

from streamminer.events import Batch
from streamminer.events.stalls import StallFinder


@pytest.mark.parametrize(("seed", "size"), [(1, 1), (2, 7), (3, 10_000)])
def test_each_gap_gives_one_stall_on_its_first_cycle(seed, size):
    chance, rows, cycle = random.Random(seed), [], 0
    for _ in range(1500):
        cycle += chance.choice([0, 1, 2, 5] * 50 + [9_990, 20_000])
        rows.append((cycle, chance.randrange(2), chance.randrange(1, 99), chance.randrange(3)))
    times, types, pcs, cores = zip(*rows, strict=True)
    batch, finder = Batch(times, types, ("commit", "x"), pcs, cores=cores), StallFinder()
    parts = [finder.update(batch[start : start + size]) for start in range(0, len(batch), size)]
    found = Batch.join([*parts, finder.update(Batch.empty(), final=True)])
    expected, last = [], {}
    for time, _, pc, core in (row for row in rows if row[1] == 0):
        if 8 <= (gap := time - last.get(core, time) - 1) < 10_000:
            expected.append((time - gap, pc, gap, core))
        last[core] = time
    stalls, others = found[found.has_type("stall")], found[~found.has_type("stall")]
    assert sorted(zip(stalls.times, stalls.pcs, stalls.values, stalls.cores, strict=True)) == sorted(expected)
    assert list(zip(others.times, others.types, others.pcs, others.cores, strict=True)) == rows
    assert found.times.tolist() == sorted(found.times)
