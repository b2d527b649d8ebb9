import gzip

import pytest

from streamminer.errors import UsageError
from tests.readers import naive
from tests.readers.samples import KANATA, events, load, totals, until_refused


def test_labels_count_once_and_may_come_before_or_after_their_pc(saved):
    assert events(load(saved(KANATA))[1], "pcs") == [
        (0, "l1i_miss", 0x1000),
        (5, "commit", 0x1000),
        (5, "load", 0x1000),
        (5, "mispredict", 0x1004),
        (6, "commit", 0x1004),
        (6, "branch_forward", 0x1004),
        (6, "squash", 0x1008),
        (9, "commit", 0x1014),
    ]


def test_own_patterns_replace_the_usual_ones(saved):
    found = totals(load(saved(KANATA), labels=["trouble=^(i-cache|Br)", "never=^L"])[1])
    assert found["trouble"] == 2 and not found.keys() & {"never", "l1i_miss"}
    for label in ("trouble", "trouble=("):
        with pytest.raises(UsageError, match="`labels="):
            load(saved(KANATA), labels=[label])


@pytest.mark.parametrize(
    ("line", "cause"), [("C\tsoon", "a number"), ("C=\t2", "time goes back"), ("X\t1", "not a Kanata")]
)
def test_bad_lines_are_refused_after_the_sound_ones(saved, line, cause):
    before, error = until_refused(saved(f"{KANATA}{line}\n"))
    assert len(before) == 8 and f":{KANATA.count(chr(10)) + 1}: {cause}" in error


def test_real_logs(shared, tiny_blocks):
    path = shared / "traces/kanata/rsd_dhrystone.log.gz"
    with gzip.open(path, "rt") as lines:
        expected = naive.kanata(lines)
    tiny_blocks(50_000)
    batch = load(path)[1]
    assert sorted(events(batch[batch.has_type("commit", "l1i_miss", "l1d_miss", "mispredict")], "pcs")) == sorted(
        expected
    )
    tiny = load(shared / "traces/kanata/tiny.log")[1]
    assert events(tiny, "pcs") == [(218, "commit", 0x12000D918), (219, "squash", 0x12000D91C)]


@pytest.mark.parametrize(
    "parts", [["PC 80000000 lw a0"], ["pc=0x80000000: lw a0"], ["80000000: ", "lw a0"], ["8000", "0000 ", "l", "w a0"]]
)
def test_a_title_may_name_its_pc_and_come_in_parts(saved, tiny_blocks, parts):
    labels = [f"L\t0\t0\t{part}\nC\t1\n" for part in parts]
    tiny_blocks(9)
    batch = load(saved("".join(["Kanata\t0004\nI\t0\t0\t0\n", labels[0], "R\t0\t0\t0\n", *labels[1:]])))[1]
    assert events(batch, "pcs") == [(1, "commit", 0x8000_0000), (1, "load", 0x8000_0000)]
