"""Marked warm-up, and the time between regions, are left out."""

import random

import numpy as np
import pytest

from streamminer import Miner
from streamminer.events import Batch, Source, TypeTable


def mined(names, piece=1 << 20, **options):
    """One event a cycle."""
    miner, table = Miner(source=Source(), max_length=1, **options), TypeTable()
    for start in range(0, len(names), piece):
        own = names[start : start + piece]
        miner.update(Batch(start + np.arange(len(own)), table.ids(own), table.names))
        miner.snapshot()
    miner.finish()
    return miner.snapshot()


def kept(names):
    """The commits that count, found with the whole run in hand."""
    counted, depth, is_closed, has_begun = 0, 0, False, False
    for name in names:
        if name == "commit":
            counted += not is_closed
        elif name == "region_begin":
            counted, depth, is_closed, has_begun = counted * has_begun, depth + 1, False, True
        elif name == "region_end":
            depth = max(depth - 1, 0)
            is_closed, has_begun = not depth, True
        elif not is_closed:
            counted = 0
    return counted


@pytest.mark.parametrize("seed", range(12))
def test_the_commits_kept_do_not_depend_on_the_batches(seed):
    names = random.Random(seed).choices(["commit", "warmup_end", "region_begin", "region_end"], [60, 1, 3, 3], k=120)
    assert [mined(names, piece).instructions for piece in (17, 200)] == [kept(names)] * 2


def test_the_time_between_regions_is_idle_and_said_to_be_left_out():
    region = ["region_begin", *["commit"] * 100, "region_end"]
    names = ["l1d_miss"] * 50 + region + ["commit"] * 500 + region + ["commit"] * 30
    result = mined(names)
    assert (result.instructions, result.ipc) == (200, pytest.approx(1, rel=0.02)) and "l1d_miss" not in result.totals
    assert "the warm-up before cycle 50 and the time between 2 regions and all after" in result.notes[0]
    assert mined(names, start=0).instructions == 730
