import lzma

import pytest

from tests.readers import naive
from tests.readers.samples import SIGNALS, VCD, events, load, until_refused


def test_signals_are_sampled_just_before_each_edge(saved):
    batch = load(saved(VCD), signals=SIGNALS)[1]
    assert events(batch, "values") == [(1, "request", 5), (2, "request", 5), (2, "done", 0), (3, "idle", 0)]


def test_a_map_file_and_a_falling_edge(saved):
    path = saved("# the map\nclock = !clk\npc = top.address\ncommit = core.valid\n", "signals.txt")
    assert events(load(saved(VCD), signals=[str(path)])[1], "pcs") == [(0, "commit", 5), (1, "commit", 5)]


@pytest.mark.parametrize(
    ("signals", "cause"),
    [
        ([], "needs a signal map"),
        (["a=vaild"], "try valid"),
        (["a=address"], "top.address, top.core.address"),
        (["a=valid >= 1"], "is not SIGNAL"),
        (["clock=core.address", "a=valid"], "the clock has no edge"),
    ],
)
def test_a_bad_map_is_refused(saved, signals, cause):
    assert cause in until_refused(saved(VCD), signals=signals)[1]


@pytest.mark.parametrize(("line", "cause"), [("#7", "time goes back"), ("?!", "not a value change")])
def test_bad_lines_are_refused_after_the_sound_ones(saved, line, cause):
    before, error = until_refused(saved(f"{VCD}{line}\n"), signals=SIGNALS)
    assert len(before) == 4 and f":{VCD.count(chr(10)) + 1}: {cause}" in error


def test_a_real_core(shared):
    path = shared / "traces/vcd/picorv32.vcd.xz"
    with lzma.open(path, "rt") as lines:
        samples = naive.vcd_samples(lines, "&", ["j", "k", "m", "s"])
    expected = [(cycle, "fetch", int(row[3], 2)) for cycle, row in enumerate(samples) if row[:3] == ["1"] * 3]
    batch = load(path, signals=["fetch=mem_valid & mem_ready & mem_instr @ uut.mem_addr"])[1]
    assert len(expected) > 100 and events(batch, "values") == expected
