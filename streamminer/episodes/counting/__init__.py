"""Exact episode counts: winepi, minepi and nonoverlap, serial and parallel. docs/counting.md gives the method."""

from streamminer.episodes.counting.counter import (
    Counter,
    EpisodeCounter,
    Search,
    count_episodes,
    count_support,
    mine_arrays,
)
from streamminer.episodes.counting.rows import Counts
from streamminer.episodes.counting.shards import count_shards
from streamminer.episodes.counting.track import Room

__all__ = [
    "Counter",
    "Counts",
    "EpisodeCounter",
    "Room",
    "Search",
    "count_episodes",
    "count_shards",
    "count_support",
    "mine_arrays",
]
