"""What the columns of a count vector mean, and which kind of vector suits a stream."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source

WIDTH = 256
NAMED_COLUMNS = 192
UNITS = ("instructions", "events", "rows")
TAKEN = ("branch_forward", "branch_backward", "call", "return")
NOT_TAKEN = ("branch_not_taken",)
HEAD_EVENTS = 16_384  # what a stream offers is judged on this many events


@dataclass(frozen=True)
class Features:
    """How a run becomes vectors. Interval `i` counts from `i * skip` to `i * skip + window`, in `unit`s.

    Attributes:
        kind: one of `settings.FEATURES`, or "matrix" for vectors that the user made.
        labels: the names of the leading columns, for types and episodes.
    """

    kind: str
    unit: str
    window: int
    skip: int
    width: int = WIDTH
    labels: tuple[str, ...] = ()

    @property
    def by_address(self) -> bool:
        return self.kind in ("blocks", "branches")

    def __str__(self) -> str:
        if self.kind == "matrix":
            return f"a matrix of {self.width} columns"
        return f"{self.kind} counted over {'the rows of a series' if self.unit == 'rows' else self.unit}"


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


def offered(head: Batch, source: Source) -> tuple[list[str], list[str]]:
    """The kinds of vector and the units that a stream with these first events allows, the best first."""
    located = np.zeros(len(head), bool) if head.pcs is None else head.pcs != 0
    if source.series:
        return ["blocks", "types"] if located.any() else ["types"], ["rows"]
    needs = {"blocks": ("commit",), "branches": TAKEN + NOT_TAKEN}
    kinds = [kind for kind, names in needs.items() if (located & head.has_type(*names)).any()]
    return [*kinds, "types", "episodes"], ["instructions", "events"] if head.retired().any() else ["events"]


def check_same(model: Features, run: Features, name: str) -> None:
    """Refuse a run whose vectors mean something else than the model's."""
    if (model.kind, model.unit, model.width) != (run.kind, run.unit, run.width):
        raise StreamMinerError(
            f"{name or 'the run'}: gives {run}, but the model was made for other features ({model}): "
            "train on a run of the same kind"
        )
