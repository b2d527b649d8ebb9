"""Answers for a kept stretch from a table that is made for each question, where that is quicker than a search."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from streamminer.episodes.counting.chance import Chance
from streamminer.episodes.counting.parts import Candidates, Part, StoredPart, Tally
from streamminer.episodes.counting.pieces import RunPiece
from streamminer.episodes.counting.rows import Counts, Goal, longest, padded
from streamminer.episodes.counting.table import CountTable, TablePart, fits

CELLS_PER_EVENT, SHALLOW_CELLS_PER_EVENT = 1024, 4
FIRST_LENGTH = 3
CELLS_PER_WANTED_EPISODE = 128


def recounted(stored: StoredPart, types: np.ndarray) -> Part:
    """`stored`, which has no other `types`, with the quickest way to answer."""
    if fits(len(types), stored.measure, stored.max_length, CELLS_PER_EVENT * stored.size):
        return Recounted(stored, types)
    shallow = _Shallow(stored, len(types))
    return shallow if stored.measure.kind == "serial" and shallow.fits(FIRST_LENGTH) else stored


def _counted(stored: StoredPart, piece: RunPiece, length: int) -> TablePart:
    table = CountTable(stored.measure, length)
    table.admit(piece)
    table.add(piece)
    return table.so_far([])


@dataclass(frozen=True)
class Recounted:
    """Every episode of its `types` fits a table."""

    stored: StoredPart
    types: np.ndarray

    @property
    def events(self) -> int:
        return self.stored.events

    def found(self, goal: Goal) -> Counts | None:
        return self.table().found(goal)

    def candidates(self, goal: Goal) -> Candidates:
        return self.table().candidates(goal)

    def tally(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        return self.table().tally(episodes, ends)

    def unlikely(self, chance: Chance) -> list[np.ndarray]:
        return self.table().unlikely(chance)

    def table(self) -> TablePart:
        return _counted(self.stored, self.stored.load(), self.stored.max_length)


@dataclass(frozen=True)
class _Shallow:
    """Only short episodes fit a table. That is enough if none of its longest is frequent, as no longer one is then."""

    stored: StoredPart
    types: int

    @property
    def events(self) -> int:
        return self.stored.events

    def fits(self, length: int) -> bool:
        cells = SHALLOW_CELLS_PER_EVENT * self.stored.size
        return length < self.stored.max_length and fits(self.types, self.stored.measure, length, cells)

    def found(self, goal: Goal) -> Counts | None:
        if (piece := self.stored.load()).lead:
            return None
        return self.stored.found(goal) if (found := self._found(piece, goal)) is None else found

    def candidates(self, goal: Goal) -> Candidates:
        piece = self.stored.load()
        found = self._found(replace(piece, lead=0) if piece.repeats is None else piece.with_context_counted(), goal)
        return self.stored.candidates(goal) if found is None else (found.episodes, found.floor)

    def tally(self, episodes: np.ndarray, ends: np.ndarray) -> Tally:
        length = max(longest(episodes), 1)
        if not self.fits(length) or self.types**length > CELLS_PER_WANTED_EPISODE * len(episodes):
            return self.stored.tally(episodes, ends)
        return _counted(self.stored, self.stored.load(), length).tally(episodes[:, :length], ends)

    def unlikely(self, chance: Chance) -> list[np.ndarray]:
        return _counted(self.stored, self.stored.load(), FIRST_LENGTH).unlikely(chance)

    def _found(self, piece: RunPiece, goal: Goal) -> Counts | None:
        """The fall of the highest count from one length to the next says how long the table must be."""
        length = FIRST_LENGTH
        while self.fits(length):
            table = _counted(self.stored, piece, length)
            firsts, least = table.layout.firsts, goal.threshold(table.counts)
            shorter, highest = (
                float(table.counts[firsts[own] : firsts[own + 1]].max()) for own in (length - 1, length)
            )
            if highest < least:
                found = table.found(goal)
                return replace(found, episodes=padded(found.episodes, self.stored.max_length))
            fall = highest / shorter
            while highest >= least and self.fits(length):
                length, highest = length + 1, highest * fall
        return None
