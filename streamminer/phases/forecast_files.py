"""Writes the forecast made at each interval: a CSV table as the run goes, and a matrix of next vectors at its end."""

from typing import BinaryIO

import numpy as np

from streamminer.phases.forecaster import Forecasts
from streamminer.phases.vectors import Vectors

_HEADER = (
    b"interval,first_cycle,last_cycle,phase,ipc,next_phase,probability,intervals_to_change,after_change,next_ipc\n"
)


class ForecastFiles:
    """Either file may be None. IPC is left blank where it is not known."""

    def __init__(self, table: BinaryIO | None, matrix: BinaryIO | None, width: int) -> None:
        self._table, self._matrix = table, matrix
        self._vectors = [np.empty((0, width), np.float32)]
        self._intervals = 0
        if table:
            table.write(_HEADER)

    def update(self, vectors: Vectors, made: Forecasts) -> None:
        if self._matrix:
            self._vectors.append(made.vectors.astype(np.float32))
        if self._table:
            edges = vectors.cycle_edges
            columns = [self._intervals + np.arange(len(vectors)), edges[:-1], np.maximum(edges[1:] - 1, edges[:-1])]
            columns += [made.phases, _figures(vectors.ipc()), made.next, _figures(made.probabilities.max(axis=1))]
            columns += [made.intervals_to_change.astype(np.int64), made.after_change, _figures(made.ipc)]
            rows = zip(*(column.tolist() for column in columns), strict=True)
            self._table.write("".join(",".join(map(str, row)) + "\n" for row in rows).encode())
        self._intervals += len(vectors)

    def finish(self) -> None:
        if self._matrix:
            np.save(self._matrix, np.concatenate(self._vectors))


def _figures(values: np.ndarray) -> np.ndarray:
    return np.array([f"{value:.4g}" if value else "" for value in values.tolist()])
