"""What every reader promises, whatever its format."""

import bz2
import codecs
import gzip
import lzma
import random

import pytest

from simulator_adapters import open_trace
from streamminer.errors import StreamMinerError
from streamminer.events.spool import zstd
from tests.readers.samples import EVERY_FORMAT, events, load

TEXT_FORMATS = [name for name, (content, _) in EVERY_FORMAT.items() if isinstance(content, str)]
COMPRESSORS = [gzip.compress, lzma.compress, bz2.compress, zstd.compress]
SPLINTERS = [b"\n", b"\0", b'"', b"-", b"9" * 25, b"0x", b":", b" ", b"\t", b"#", b"\xff", b"[", b".", b"e99", b"$"]


def as_bytes(name):
    content, options = EVERY_FORMAT[name]
    return content.encode() if isinstance(content, str) else content, options


def everything(path, options):
    stream, batch = load(path, **options)
    columns = [
        name for name in ("pcs", "values", "cores", "instructions", "sequences") if getattr(batch, name) is not None
    ]
    assert stream.status.complete and len(batch)
    return sorted(events(batch, *columns)), stream.source.origins


@pytest.mark.parametrize("size", [1, 37, 400])
@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_block_boundaries_change_nothing(saved, tiny_blocks, name, size):
    content, options = as_bytes(name)
    expected = everything(saved(content), options)
    tiny_blocks(size if len(content) < 5000 else size + 60)
    assert everything(saved(content), options) == expected


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_compression_is_told_from_the_content(saved, name):
    content, options = as_bytes(name)
    expected = everything(saved(content), options)
    for compress in COMPRESSORS:
        assert everything(saved(compress(content)), options) == expected


@pytest.mark.parametrize("name", [name for name in TEXT_FORMATS if name != "csv"])
def test_line_ends_and_a_byte_order_mark_change_nothing(saved, name):
    content, options = as_bytes(name)
    expected = everything(saved(content), options)
    for variant in (content.replace(b"\n", b"\r\n"), content.replace(b"\n", b"\r"), content + b"\n \n"):
        assert everything(saved(variant), options) == expected
    assert everything(saved(codecs.BOM_UTF8 + content), options) == expected
    assert everything(saved(content.decode().encode("utf-16")), options) == expected


@pytest.mark.parametrize(
    ("name", "cut_bytes"),
    [
        ("jsonl", 9),
        ("gem5", 30),
        ("pipeview", 40),
        ("statistics", 99),
        ("kanata", 30),
        ("heartbeats", 80),
        ("ibex", 60),
        ("rocket", 30),
        ("bbv", 2),
        ("binary", 7),
    ],
)
def test_a_cut_off_trace_gives_what_came_before_and_says_so(saved, name, cut_bytes):
    content, options = as_bytes(name)
    whole = events(load(saved(content), **options)[1])
    stream, batch = load(saved(content[:-cut_bytes]), **options)
    assert not stream.status.complete
    assert any("cut off" in note for note in stream.status.notes)
    assert events(batch)[:2] == whole[:2] and len(whole) - 6 <= len(batch) <= len(whole)


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_damaged_traces_are_read_in_order_or_refused_in_one_line(saved, name):
    content, options = as_bytes(name)
    rng = random.Random(name)
    for _ in range(120):
        damaged = bytearray(content)
        for _ in range(rng.choice([1, 1, 2, 8])):
            start, other = rng.randrange(len(damaged) + 1), rng.randrange(len(content))
            filling = rng.choice([b"", rng.choice(SPLINTERS), rng.randbytes(2), content[other : other + 40]])
            damaged[start : start + rng.choice([0, 1, 1, 5, 60, len(content) // 2])] = filling
        latest = -(2**63)
        try:
            for batch in open_trace(saved(bytes(damaged)), **options):
                times = [latest, *batch.times.tolist()]
                assert times == sorted(times) and (batch.types < len(batch.names)).all()
                latest = times[-1]
        except StreamMinerError as error:
            assert "\n" not in str(error) and "trace" in str(error)
