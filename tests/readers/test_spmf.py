import pytest

from tests.readers.samples import events, load, until_refused


def test_a_line_holds_the_items_of_one_time(saved):
    assert events(load(saved("5|1\n6|2\n5|4\n"))[1]) == [(1, "5"), (2, "6"), (4, "5")]
    named = "@CONVERTED_FROM_TEXT\n@ITEM=5=cache miss\n5 6|2\n6|4"
    assert events(load(saved(named))[1]) == [(2, "cache miss"), (2, "6"), (4, "6")]
    assert events(load(saved("5 6\n6\n"), format="spmf")[1]) == [(1, "5"), (1, "6"), (2, "6")]
    assert events(load(saved("1|6\n2|5\n"))[1]) == [(1, "6"), (2, "5")]  # a table, by the order of its columns


def test_a_database_has_a_sequence_on_each_line(saved):
    batch = load(saved("1 2 -1 3 -1 -2\n<4> 3 -1 <9> 1 -1 -2\n2 -1 2 -1 -2\n"))[1]
    expected = [(0, "1", 0), (0, "2", 0), (1, "3", 0), (4, "3", 1), (9, "1", 1), (0, "2", 2), (1, "2", 2)]
    assert sorted(events(batch, "sequences")) == sorted(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("5|3\n6|2\n", "time goes back"),
        ("5|3\n6\n", "not `ITEM"),
        ("5|3\nx|4\n", "not `ITEM"),
        ("5 -1 -2\n6 -1\n", "not"),
    ],
)
def test_a_bad_line_is_refused_after_the_sound_ones(saved, text, cause):
    before, error = until_refused(saved(text), format="spmf")
    assert len(before) == 1 and f":2: {cause}" in error
