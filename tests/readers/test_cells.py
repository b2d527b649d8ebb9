"""Small tables as rows of cells."""

import pytest

from streamminer.errors import StreamMinerError
from streamminer.tables import reading
from streamminer.tables.reading import read_cells


@pytest.mark.parametrize(
    "content",
    [
        'n,phase\n0,"warm up"\n1,main\n',
        "n;phase;\r\n;;\r\n0; warm up;\r\n\r\n1;main",
        "# a remark\nn\tphase\n0\twarm up # another\n1\tmain\n",
        '  n   phase\n  0\t"warm up"\n  1 main  \n',
        "n|phase\n0|warm up\n1|main\n".encode("utf-16"),
        "n,phase\r0,warm up\r1,main\r".encode("utf-8-sig"),
    ],
)
def test_any_usual_spelling_gives_the_same_cells(saved, content):
    assert read_cells(saved(content)) == [["n", "phase"], ["0", "warm up"], ["1", "main"]]


def test_titles_single_columns_and_single_rows(saved):
    assert read_cells(saved("My run\nipc;phase\n0,5;a\n")) == [["My run"], ["ipc", "phase"], ["0,5", "a"]]
    assert read_cells(saved("a\nb\n")) == [["a"], ["b"]]
    assert read_cells(saved("a, b, a")) == [["a", "b", "a"]]
    assert read_cells(saved("\n")) == []


def test_a_large_file_is_refused(saved, monkeypatch):
    monkeypatch.setattr(reading, "MAX_SMALL_TABLE_BYTES", 3)
    with pytest.raises(StreamMinerError, match="too large"):
        read_cells(saved("a\nb\n"))
