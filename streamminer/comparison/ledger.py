"""The cycles that each instruction address of each program block takes on both machines."""

import numpy as np
import polars as pl

from streamminer.comparison.alignment import retiring
from streamminer.episodes.blocks.splitting import BlockRuns
from streamminer.events import Batch

FIGURES = ("instructions", "before", "after")

_FEWEST_ROWS = 100_000


class Ledger:
    """Joins the first run's blocks and PCs with both runs' commits. Each comes at its own pace, so each waits."""

    def __init__(self) -> None:
        self._points = [np.zeros((2, 1)), np.zeros((2, 1))]
        self._ends, self._blocks, self._pcs = np.zeros(1), np.empty(0, np.int32), np.empty(0, np.uint64)
        self._origins: dict[int, int] = {}
        self._parts: list[pl.DataFrame] = []
        self._rows = self._merged_rows = 0

    def update(self, runs: BlockRuns, before: Batch, after: Batch) -> None:
        """Take in the next runs of blocks, and the next events of both runs."""
        rows, steps = retiring(runs.events)
        pcs = np.zeros(len(rows), np.uint64) if runs.events.pcs is None else runs.events.pcs[rows]
        self._ends = np.concatenate([self._ends, self._ends[-1] + np.cumsum(steps)])
        self._blocks = np.concatenate([self._blocks, np.repeat(runs.numbers, np.diff(runs.ends, prepend=0))[rows]])
        self._pcs = np.concatenate([self._pcs, pcs])
        self._points = [self._extended(side, batch) for side, batch in enumerate((before, after))]
        known = min(points[0, -1] for points in self._points)
        self._settle(int(np.searchsorted(self._ends[1:], known, side="right")), np.inf)

    def finish(self, instructions: float) -> pl.DataFrame:
        """The `FIGURES` of each "block" and "pc", over the first `instructions`."""
        self._settle(len(self._blocks), instructions)
        return _summed(pl.concat(self._parts)).filter(pl.col("instructions") > 0).sort("block", "pc")

    def _extended(self, side: int, batch: Batch) -> np.ndarray:
        """(2, n): the instructions and the cycles of one run so far, at each of its commits that is still needed."""
        if not len(batch):
            return self._points[side]
        (rows, steps), origin = retiring(batch), self._origins.setdefault(side, int(batch.times[0]) - 1)
        return np.hstack(
            [self._points[side], [self._points[side][0, -1] + np.cumsum(steps), batch.times[rows] - origin]]
        )

    def _settle(self, steps: int, limit: float) -> None:
        edges = np.minimum(self._ends[: steps + 1], limit)
        before, after = (np.diff(np.interp(edges, *points)) for points in self._points)
        keys = {"block": self._blocks[:steps], "pc": self._pcs[:steps]}
        self._parts.append(
            _summed(pl.DataFrame(keys | dict(zip(FIGURES, (np.diff(edges), before, after), strict=True))))
        )
        self._ends, self._blocks, self._pcs = self._ends[steps:], self._blocks[steps:], self._pcs[steps:]
        self._points = [points[:, np.searchsorted(points[0], edges[-1], side="right") - 1 :] for points in self._points]
        self._rows += len(self._parts[-1]) + 100  # an empty frame takes memory too
        if self._rows > max(2 * self._merged_rows, _FEWEST_ROWS):
            self._parts = [_summed(pl.concat(self._parts))]
            self._rows = self._merged_rows = len(self._parts[0])


def _summed(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by("block", "pc").sum()
