import pytest

from streamminer.episodes.counting import distinct_windows, parts, pieces, shards, table, track


@pytest.fixture(params=["table", "search", "outgrown table", "pivots", "recounted"])
def engine(request, monkeypatch):
    """Shrinks every buffer, so that a hundred events take the paths of a long run, on each engine in turn."""
    monkeypatch.setattr(table, "MAX_TYPES", {"search": 0, "outgrown table": 3}.get(request.param, 255))
    counter = request.node.callspec.params.get("count"), request.node.callspec.params.get("kind")
    if request.param in ("pivots", "recounted") and counter not in (("winepi", "serial"), ("minepi", "serial")):
        pytest.skip("this engine serves serial winepi and minepi")
    if request.param == "pivots":
        monkeypatch.setattr(table, "PIVOTED_TYPES", 1)
        monkeypatch.setattr(table, "PIVOTED_NOVEL_SHARE", 0)
    if request.param == "recounted":
        monkeypatch.setattr(track, "MAX_CELLS", 0)
    monkeypatch.setattr(pieces, "PIECE_EVENTS", 12)
    monkeypatch.setattr(pieces, "THINNED_CONTEXT_EVENTS", 10)
    monkeypatch.setattr(distinct_windows, "MIN_PIECE_EVENTS", 3)
    monkeypatch.setattr(distinct_windows, "MAX_EVENTS_HELD", 40)
    monkeypatch.setattr(parts, "MEMORY_EVENTS", 50)
    monkeypatch.setattr(shards, "MEMORY_EVENTS", 120)
    monkeypatch.setattr(shards, "FIRST_MENDING_EVENTS", 2)
    monkeypatch.setattr(track, "SEARCHED_AGAIN_EVENTS", 20)
    monkeypatch.setattr(parts, "ADMITTED_PER_STRETCH", 8)
    monkeypatch.setattr(parts, "TRACKED", 14)
    return {"pivots": "table", "recounted": "search"}.get(request.param, request.param)
