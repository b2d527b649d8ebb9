"""The cause events of a run with what each cost, and so what any set of them would save."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamminer.cycles.charging import NEVER
from streamminer.cycles.retiming.questions import Question
from streamminer.cycles.retiming.retimer import Retimer, removable
from streamminer.events.operands import joined
from streamminer.events.sampling import is_sampled

MOST_EVENTS = 1 << 16
"""Of each type. Beyond that, it keeps those in an evenly spread sample of the run's stretches."""
_ROOMY_TYPES, _FEWER_EVENTS = 24, 32
NO_TYPE = -1

COSTED = np.dtype(
    [
        *((name, "i8") for name in ("time", "commit", "inner_time", "cost")),
        *((name, "u8") for name in ("pc", "value", "address")),
        ("inner_type", "i4"),
        ("type", "u2"),
        ("core", "u2"),
    ]
)
"""`commit` is the cycle in which its instruction retired, and `address` the one that it used, where they are known.
`inner_time` and `inner_type` are those of the first-level miss behind an outer one."""


Slots = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the times and cores of events, the occurrence that holds each, or -1."""


def costed(events: np.ndarray, core: int) -> np.ndarray:
    """The kernel's events as `COSTED`."""
    kept = np.empty(len(events), COSTED)
    for name in COSTED.names[:-1]:  # type: ignore[index]
        kept[name] = events[name]
    kept["core"], kept["inner_type"] = core, np.where(events["inner_time"] == NEVER, NO_TYPE, kept["inner_type"])
    return kept


@dataclass
class CauseLog:
    """What is kept depends only on the run. Stretches are `2 ** shift` cycles long.

    Attributes:
        names: the stream's type table.
        levels: a type keeps one stretch in `2 ** level`.
        costs, counts: exact totals, for each (type, inner type).
        retimer: where the run can be re-timed. `questions` are those that the user has for it.
    """

    shift: int
    names: tuple[str, ...] = ()
    levels: Counter[int] = field(default_factory=Counter)
    costs: Counter[tuple[int, int]] = field(default_factory=Counter)
    counts: Counter[tuple[int, int]] = field(default_factory=Counter)
    most_events: int = MOST_EVENTS
    retimer: Retimer | None = None
    questions: Sequence[Question] = ()
    _pieces: dict[int, list[np.ndarray]] = field(default_factory=dict)
    _sorted: dict[tuple[int, int], np.ndarray] = field(default_factory=dict)

    def update(self, events: np.ndarray) -> None:
        keys = events["type"].astype(np.int64) << 32 | events["inner_type"] + 1
        order = np.argsort(keys, kind="stable")
        events, (keys, firsts, sizes) = events.take(order), np.unique(keys.take(order), True, return_counts=True)
        for key, first, size in zip(keys.tolist(), firsts.tolist(), sizes.tolist(), strict=True):
            own, kind = events[first : first + size], key >> 32
            self.costs[kind, (key & 0xFFFFFFFF) - 1] += int(own["cost"].sum())
            self.counts[kind, (key & 0xFFFFFFFF) - 1] += size
            pieces = self._pieces.setdefault(kind, [])
            if len(own := own.compress(is_sampled(own["time"] >> self.shift, self.levels[kind]))):
                pieces.append(own)
            while (
                sum(map(len, pieces)) > self.most_events // (1 if kind < _ROOMY_TYPES else _FEWER_EVENTS)
                and self.levels[kind] < 63
            ):
                self.levels[kind] += 1
                pieces[:] = [self._thinned(joined(pieces), self.levels[kind])]
            pieces[:] = pieces if len(pieces) < 32 else [joined(pieces)]

    def including(self, recent: Iterable[np.ndarray]) -> CauseLog:
        """A copy, which later updates leave alone, with these events too."""
        pieces = {kind: list(own) for kind, own in self._pieces.items()}
        copy = replace(self, levels=self.levels.copy(), costs=self.costs.copy(), counts=self.counts.copy())
        copy._pieces, copy._sorted = pieces, {}
        for events in recent:
            copy.update(events)
        return copy

    def count(self, kind: int) -> int:
        return sum(count for (own, _), count in self.counts.items() if own == kind)

    def events(self, kind: int, level: int = 0) -> np.ndarray:
        """Those of one type in time order, in one stretch of `2 ** level` if that is fewer than it keeps."""
        if (kind, level) not in self._sorted:
            events = self._thinned(joined([np.empty(0, COSTED), *self._pieces.get(kind, ())]), level)
            self._sorted[kind, level] = events.take(np.lexsort((events["core"], events["time"])))
        return self._sorted[kind, level]

    def level(self, kinds: Iterable[int]) -> int:
        """That of the sample in which all these types, and the outer misses they lead to, are whole."""
        kinds = set(kinds)
        return max((self.levels[own] for own, inner in self.counts if own in kinds or inner in kinds), default=0)

    def at_stake(
        self,
        members: Mapping[int, Sequence[int] | None],
        starts: np.ndarray,
        ends: np.ndarray,
        level: int,
        slots_of: Slots,
    ) -> tuple[float, np.ndarray]:
        """The cycles of the events that lie in some occurrences, each counted once; and those events.

        `members` gives the types that count, each with its PCs or None. The occurrences are those of the sample at
        `level`. The share of each type's sampled cycles that they hold is applied to its exact total.
        """
        cycles, held = 0.0, [np.empty(0, COSTED)]
        # An occurrence that crosses the edge of a stretch is not seen, so the others of its length stand in for it.
        weights = 1 / (1 - np.minimum((ends - starts) / 2.0**self.shift, 0.9)) if level else np.ones(len(starts))
        for (kind, inner), total in self.costs.items():
            if not len(starts) or not (kind in members or inner in members):
                continue
            events = self.events(kind, level)
            events, inside = events.compress(events["inner_type"] == inner), np.zeros(1)
            for own, times in ((kind, events["time"]), (inner, events["inner_time"])):
                if own in members:
                    slots = slots_of(times, events["core"])
                    chosen = True if (pcs := members[own]) is None else np.isin(events["pc"], np.array(pcs, np.uint64))
                    inside = np.maximum(inside, weights[slots] * ((slots >= 0) & chosen))
            if sampled := int(events["cost"].sum()):
                cycles += total * min(float(events["cost"] @ inside) / sampled, 1)
            elif len(events):
                cycles += total * min(float(inside.mean()), 1)
            held.append(events.compress(inside > 0) if len(events) else events)
        return cycles, joined(held)

    def retimed(self, cycles: float, held: np.ndarray, level: int) -> float | None:
        """What `at_stake` gave, by re-timing; None where it cannot. Events unknown to it keep their charge."""
        is_known = np.array([bool(removable(name)) for name in self.names], bool)[held["type"]]
        if not (is_known.any() and self.retimer and self.retimer.fits):
            return None
        rest = held["cost"][~is_known & (held["inner_type"] == NO_TYPE)].sum() / max(held["cost"].sum(), 1)
        return self.retimer.at_stake(held, level) + cycles * rest

    def _thinned(self, events: np.ndarray, level: int) -> np.ndarray:
        return events.compress(is_sampled(events["time"] >> self.shift, level)) if level else events
