"""Exact episode counts: winepi, minepi and nonoverlap, serial and parallel. docs/counting.md gives the method."""

from streamminer.episodes.counting.counter import EpisodeCounter, count_episodes, mine_arrays
from streamminer.episodes.counting.search import Counts, Search

__all__ = ["Counts", "EpisodeCounter", "Search", "count_episodes", "mine_arrays"]
