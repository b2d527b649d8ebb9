import pytest

from simulator_adapters.gem5 import records
from simulator_adapters.io import chunks


@pytest.fixture
def saved(tmp_path):
    """`saved(text or bytes)` gives the path of a file that holds it."""

    def save(content, name="trace"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def tiny_blocks(monkeypatch):
    """`tiny_blocks(size)` makes readers see a trace `size` bytes at a time, its head included."""
    from simulator_adapters.io.trace import Trace

    whole_blocks = Trace.blocks

    def shrink(size):
        def blocks(trace):
            for block in whole_blocks(trace):
                yield from (block[start : start + size] for start in range(0, len(block) or 1, size))

        monkeypatch.setattr(Trace, "blocks", blocks)
        monkeypatch.setattr(chunks, "CHUNK_BYTES", max(size, 4096))
        monkeypatch.setattr(records, "_ROUND_BYTES", 1)

    return shrink
