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


def waveform(declarations, changes):
    declared = "".join(f"$var {own} $end\n" for own in ("reg 1 ! clk", *declarations))
    return (
        f"$scope module top $end\n{declared}$upscope $end\n$enddefinitions $end\n" + changes.replace(";", "\n") + "\n"
    )


def test_an_event_counts_once_and_weak_levels_and_reals_are_values(saved):
    text = waveform(
        ["event 1 e miss", "real 1 r volts", "wire 1 h high", "wire 2 v pair"],
        "#0 $dumpvars 0! 1e r1.5 r Hh bHL v $end;#5 1!;#10 0!;#15 1e 1! Lh r7e2 r;#20 0!;#25 1!;#30 0! r0 r;#35 1!",
    )
    signals = ["miss=miss", "both=high & pair==2 & volts==1.5", "on=volts & !high @ volts"]
    assert events(load(saved(text), signals=signals)[1], "values") == [
        (0, "both", 0),
        (1, "both", 0),
        (2, "miss", 0),
        (2, "on", 700),
    ]


def test_the_cycles_go_on_while_dumping_is_off(saved):
    changes = "#0 0! 1a;#5 1!;#10 0!;#11 $dumpoff x! xa $end;#1000 $dumpon 0! 1a $end;#1005 1!;#1010 0!;#1015 1!"
    stream, batch = load(saved(waveform(["wire 1 a go"], changes)), signals=["a=go"])
    assert batch.times.tolist() == [0, 100, 101] and "dumping was off" in stream.status.notes[0]


@pytest.mark.parametrize("name", ["alu|carry~0", '"alu|carry~0" & !clk', r"top.\alu|carry~0\ & !clk"])
def test_any_name_can_be_given_in_a_windows_file_and_pymtl_s_prefix_is_skipped(saved, name):
    path = saved(waveform([r"reg 1 a \alu|carry~0" "\\"], "b0b0 !;b0b1 a;#50;b0b1 !;#100;b0b0 !;#150;b0b1 !"))
    signals = [str(saved(f"é = {name}\r\n".encode("utf-16"), "map"))]
    assert events(load(path, signals=signals)[1]) == [(0, "é"), (1, "é")]


def test_migen_s_fractional_times_and_short_header(saved):
    text = "$var wire 1 ! clk $end\n$var wire 1 a go $end\n$dumpvars\n$end\n#0\n0!\n#1.25\n1a\n#1.5\n1!\n#2\n0!\n"
    assert events(load(saved(text), signals=["a=go"])[1]) == [(0, "a")]
    assert ":13: not a value change" in until_refused(saved(text + "#3x\n"), signals=["a=go"])[1]
