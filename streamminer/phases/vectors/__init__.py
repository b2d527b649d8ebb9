"""The count vectors of a run's intervals: what their columns mean, where each lies, and what happened in it."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tokenize import TokenError

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Source
from streamminer.phases.options import MAX_COLUMNS

WIDTH = 256
NAMED_COLUMNS = 192
UNITS = ("instructions", "events", "rows")


SNIPPET_EVENTS = 256
ROW_FIELDS = ("counts", "pcs", "type_counts", "snippet_cycles", "snippet_types")


@dataclass(frozen=True)
class Features:
    """How a run becomes vectors. Interval `i` counts from `i * skip` to `i * skip + window`, in `unit`s.

    Attributes:
        kind: one of `options.FEATURES`, or "matrix" for vectors that the user made.
        labels: the names of the leading columns, for types and episodes.
        paced: the last column also counts cycles. A series has few types, so its speed may be all that changes.
    """

    kind: str
    unit: str
    window: int
    skip: int
    width: int = WIDTH
    labels: tuple[str, ...] = ()
    paced: bool = False

    @property
    def by_address(self) -> bool:
        return self.kind in ("blocks", "branches")

    def column_names(self) -> list[str]:
        """A column without a label goes by its number."""
        names = [*self.labels, *(f"column {column}" for column in range(len(self.labels), self.width))]
        return [*names[:-1], "cycles"] if self.paced and "cycles" not in names else names

    def __str__(self) -> str:
        if self.kind == "matrix":
            return f"a matrix of {self.width} columns"
        over = "the rows of a series" if self.unit == "rows" else self.unit
        return f"{self.kind}{' and cycles' * self.paced} counted over {over}"


class Columns:
    """Gives each name a column. After the first `NAMED_COLUMNS` names, the others share the rest by hash."""

    def __init__(self, labels: Iterable[str] = ()) -> None:
        self._columns = {label: column for column, label in enumerate(labels)}

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self._columns)

    def of(self, names: Iterable[str]) -> np.ndarray:
        return np.array([self._column(name) for name in names], np.uint8)

    def _column(self, name: str) -> int:
        if name in self._columns or len(self._columns) < NAMED_COLUMNS:
            return self._columns.setdefault(name, len(self._columns))
        return NAMED_COLUMNS + zlib.crc32(name.encode(errors="replace")) % (WIDTH - NAMED_COLUMNS)


def check_same(model: Features, run: Features, name: str) -> None:
    """Refuse a run whose vectors mean something else than the model's."""
    if (model.kind, model.unit, model.width, model.paced) != (run.kind, run.unit, run.width, run.paced):
        raise StreamMinerError(
            f"{name or 'the run'}: gives {run}, but the model was made for other features ({model}): "
            "train on a run of the same kind"
        )


@dataclass(frozen=True)
class Vectors:
    """One row for each interval. A field that the run cannot fill has no columns.

    The edges tile the run: where windows overlap or leave gaps, an interval spans from the end of the
    window before it to the end of its own.

    Attributes:
        counts: (intervals, features.width), over each window.
        cycle_edges, instruction_edges: (intervals + 1,); interval `i` spans from edge `i` to before edge `i + 1`.
        pcs: one of the addresses behind each count.
        type_counts: the events of each of `type_labels`, between the edges.
        snippet_cycles, snippet_types: the first events of each interval; cycles count from 1, and 0 is no event.
        short_tail: the run ended before the last interval was half done, so that its vector is not to be trusted.
    """

    features: Features
    counts: np.ndarray
    cycle_edges: np.ndarray
    instruction_edges: np.ndarray
    pcs: np.ndarray
    type_counts: np.ndarray
    snippet_cycles: np.ndarray
    snippet_types: np.ndarray
    type_labels: tuple[str, ...] = ()
    source: Source = field(default_factory=Source)
    short_tail: bool = False

    def __len__(self) -> int:
        return len(self.counts)

    @staticmethod
    def of_matrix(matrix: np.ndarray, name: str = "the matrix") -> Vectors:
        """Intervals by features, as counts or shares. Row numbers serve as cycles."""
        matrix = np.asarray(matrix)
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not 1 <= matrix.shape[1] <= MAX_COLUMNS:
            raise StreamMinerError(
                f"{name}: has shape {matrix.shape} and type {matrix.dtype}: "
                f"give numbers, as intervals by 1 to {MAX_COLUMNS:,} features"
            )
        sound = ((matrix >= 0) & (matrix <= np.float64(1e100))).all(axis=1)
        if not sound.all():
            raise StreamMinerError(f"{name}: row {sound.argmin()}: counts must be finite and not negative")
        edges, nothing = np.arange(len(matrix) + 1), np.empty((len(matrix), 0), np.uint8)
        features = Features("matrix", "rows", 1, 1, matrix.shape[1])
        return Vectors(features, matrix, edges, 0.0 * edges, nothing, nothing, nothing, nothing, source=Source(name))

    @staticmethod
    def of_file(path: str | Path) -> Vectors:
        """The same from a .npy file, which is mapped and never unpickled."""
        try:
            matrix = np.lib.format.open_memmap(path, mode="r")
        except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
            raise StreamMinerError(f"{path}: not a .npy file of numbers ({error}): save one with numpy.save") from error
        return Vectors.of_matrix(matrix, str(path))

    @staticmethod
    def join(parts: Sequence[Vectors]) -> Vectors:
        """Consecutive parts of one run as one."""
        if len(parts) == 1:
            return parts[0]
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ROW_FIELDS}
        for name in ("cycle_edges", "instruction_edges"):
            arrays[name] = np.concatenate([getattr(parts[0], name)[:1], *(getattr(part, name)[1:] for part in parts)])
        return replace(parts[-1], **arrays)  # type: ignore[arg-type]

    def rows(self, start: int, stop: int) -> Vectors:
        return replace(
            self,
            cycle_edges=self.cycle_edges[start : stop + 1],
            instruction_edges=self.instruction_edges[start : stop + 1],
            short_tail=self.short_tail and stop >= len(self) > start,
            **{name: getattr(self, name)[start:stop] for name in ROW_FIELDS},
        )

    def trusted_counts(self) -> np.ndarray:
        """`counts`, with a short tail as an empty interval."""
        return np.vstack([self.counts[:-1], 0 * self.counts[-1:]]) if self.short_tail else self.counts

    @property
    def timed(self) -> bool:
        """Whether IPC is known. The clock of a file of basic-block vectors is its instruction count."""
        return self.features.unit == "instructions" or (self.features.unit, self.features.kind) == ("rows", "types")

    def ipc(self) -> np.ndarray:
        """The IPC of each interval; 0 where it is not known."""
        return self.timed * np.diff(self.instruction_edges) / np.maximum(np.diff(self.cycle_edges), 1)

    def summed(self, starts: np.ndarray, stops: np.ndarray, first: int = 0) -> Vectors:
        """An interval for each range of rows. The first one's span begins at row `first`."""
        edges = np.concatenate([[first], stops])
        counts = np.zeros((len(starts), self.features.width))
        pcs, heaviest = self.pcs[starts], np.zeros((len(starts), self.pcs.shape[1]))
        for offset in range((stops - starts).max(initial=0)):
            rows = np.minimum(starts + offset, stops - 1)
            part = self.counts[rows] * (starts + offset < stops)[:, None]
            counts += part
            if pcs.size:
                pcs, heaviest = np.where(part > heaviest, self.pcs[rows], pcs), np.maximum(part, heaviest)
        spanned = self.type_counts[: edges[-1]]
        return replace(
            self,
            counts=counts,
            pcs=pcs,
            type_counts=np.add.reduceat(spanned, edges[:-1]) if len(starts) else spanned[:0],
            snippet_cycles=self.snippet_cycles[edges[:-1]],
            snippet_types=self.snippet_types[edges[:-1]],
            cycle_edges=self.cycle_edges[edges],
            instruction_edges=self.instruction_edges[edges],
        )

    def resized(self, window: int, skip: int | None = None) -> Vectors:
        """The same run in longer intervals, whose window and skip are multiples of the present window."""
        old, skip = self.features, skip or window
        if (window, skip) == (old.window, old.skip):
            return self
        if old.window != old.skip or window % old.window or skip % old.window:
            raise StreamMinerError(
                f"{self.source.name}: intervals of {old.window:,} {old.unit} cannot make up windows of {window:,} "
                f"every {skip:,}: collect the vectors with that window"
            )
        size, stride = window // old.window, skip // old.window
        starts = np.arange(0, min(len(self), max(len(self) - size, 0) + stride), stride)
        stops = np.minimum(starts + size, len(self))
        short = bool(len(starts)) and 2 * (stops[-1] - starts[-1] - self.short_tail) < size
        features = replace(old, window=window, skip=skip)
        return replace(self.summed(starts, stops), features=features, short_tail=bool(short))

    def matching(self, features: Features) -> Vectors:
        """The same run with the window and the order of columns that a model expects."""
        check_same(features, self.features, self.source.name)
        resized, own = self.resized(features.window, features.skip), self.features.labels
        if own[: len(features.labels)] == features.labels:
            return resized
        columns, counts = Columns(features.labels), resized.counts.copy()
        counts[:, :NAMED_COLUMNS] = 0
        np.add.at(counts.T, columns.of(own), resized.counts.T[: len(own)])
        return replace(resized, counts=counts, features=replace(features, labels=columns.labels))


def root_shares(counts: np.ndarray) -> np.ndarray:
    """Each row as the square roots of its shares: a unit vector, or zero. Distance is then Hellinger's."""
    shares = np.array(counts, np.float64, order="C")
    totals = shares.sum(axis=1, keepdims=True)
    shares /= np.where(totals > 0, totals, 1.0)
    return np.sqrt(shares, out=shares)
