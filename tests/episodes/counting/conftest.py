import pytest

from streamminer.episodes.counting import counter, distinct_windows, parts, pieces, shards, table


@pytest.fixture(params=["table", "search", "outgrown table"])
def engine(request, monkeypatch):
    """Shrinks every buffer, so that a hundred events take the paths of a long run, on each engine in turn."""
    monkeypatch.setattr(table, "MAX_TYPES", {"table": 127, "search": 0, "outgrown table": 3}[request.param])
    monkeypatch.setattr(pieces, "PIECE_EVENTS", 12)
    monkeypatch.setattr(pieces, "THINNED_CONTEXT_EVENTS", 10)
    monkeypatch.setattr(distinct_windows, "MIN_PIECE_EVENTS", 3)
    monkeypatch.setattr(distinct_windows, "MAX_EVENTS_HELD", 40)
    monkeypatch.setattr(parts, "MEMORY_EVENTS", 50)
    monkeypatch.setattr(shards, "MEMORY_EVENTS", 120)
    monkeypatch.setattr(shards, "FIRST_MENDING_EVENTS", 2)
    monkeypatch.setattr(counter, "SEARCHED_AGAIN_EVENTS", 20)
    monkeypatch.setattr(parts, "ADMITTED_PER_STRETCH", 8)
    monkeypatch.setattr(parts, "TRACKED", 14)
    return request.param
