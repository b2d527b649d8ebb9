"""The six counters against their textbook forms, on simulated, RTL and real traces and on noise."""

from streamminer.options import COUNTS, KINDS, Measure
from tests.benchmarks.counting import against_textbook, alarms, noise, real, simulated, vexriscv


def rows():
    inputs = [
        ("in-order core", simulated("mixed", "inorder"), 1000),
        ("VexRiscv", vexriscv(), 1000),
        ("out-of-order core", simulated("mixed", "wide"), 300),
        ("gem5 O3", real("gem5/mixed.wide.log.xz"), 300),
        ("Zipf noise", noise(16), 100),
    ]
    for label, path, target in inputs:
        yield against_textbook(label, path, Measure(), 4, target)
        yield against_textbook(label, path, Measure(), 3)
    for label, path, window in [
        (*inputs[0][:2], 32),
        (*inputs[3][:2], 32),
        (*inputs[4][:2], 32),
        ("alarms", alarms(), 600),
    ]:
        for measure in (Measure(count, kind, window) for kind in KINDS for count in COUNTS):
            if measure != Measure():
                yield against_textbook(label, path, measure, 4)
