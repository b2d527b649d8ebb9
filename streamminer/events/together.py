"""Makes an event of each set of types that share a cycle, so that such a set can be one step of an episode."""

from collections.abc import Iterable

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import MAX_TYPES, Batch, TypeTable

_TOO_MANY = f"`simultaneous` makes over {MAX_TYPES:,} kinds of step: lower it, or mine fewer types with `keep`"
_MOST_SETS = 1 << 21


def step_name(members: Iterable[str]) -> str:
    """The type of a step, such as `(load & stall)`."""
    names = sorted(members)
    return names[0] if len(names) == 1 else f"({' & '.join(names)})"


def members_of(name: str) -> list[str]:
    return name[1:-1].split(" & ") if name.startswith("(") and name.endswith(")") and " & " in name else [name]


class Together:
    """A set of up to `most` different types comes with its last event. `apart` names the column of sequences."""

    def __init__(self, most: int, apart: str | None) -> None:
        self._most, self._apart = most, apart
        self._table, self._ids = TypeTable(), np.empty(0, np.uint16)
        self._grown: dict[int, int] = {}
        self._open = Batch.empty()

    def update(self, batch: Batch) -> Batch:
        if len(batch.names) > len(self._ids):
            self._ids = self._table.ids(batch.names)
        own = batch.columns() | {"types": self._ids[batch.types]}
        known, events = len(self._open), Batch.join([self._open, Batch(names=(), **own)])
        sequences = events.column(self._apart) if self._apart else np.zeros(len(events), np.uint8)
        cycles = np.cumsum(np.diff(events.times, prepend=events.times[:1]) != 0) << 32 | sequences
        groups = np.unique(cycles, return_inverse=True)[1] if sequences.any() else cycles >> 32
        # The first event of each type in each cycle, cycle by cycle and in the order they came.
        firsts = np.sort(np.unique(groups << 16 | events.types, return_index=True)[1])
        self._open = events[firsts[events.times[firsts] == events.times[-1:]]]
        firsts = firsts[np.argsort(groups[firsts], kind="stable")]
        earlier = np.arange(len(firsts)) - np.searchsorted(groups[firsts], groups[firsts])
        rows, types = [np.arange(known, len(events))], [events.types[known:]]
        places = np.flatnonzero(firsts >= known)
        self._grow(
            events.types[firsts], earlier, (places, firsts[places], events.types[firsts[places]]), 2, rows, types
        )
        order = np.argsort(every := np.concatenate(rows), kind="stable")
        columns = events[every[order]].columns() | {"types": np.concatenate(types)[order]}
        return Batch(names=self._table.names, **columns)

    def _grow(
        self, kinds: np.ndarray, earlier: np.ndarray, sets: tuple[np.ndarray, ...], size: int, rows: list, types: list
    ) -> None:
        """Add each earlier type of its cycle to each of `sets`: its earliest member's place, its row and its type."""
        more = earlier[sets[0]]
        if size > self._most or not more.any():
            return
        if more.sum() > _MOST_SETS and len(more) > 1:  # in halves, so that too many kinds show before memory ends
            for half in np.array_split(np.arange(len(more)), 2):
                self._grow(kinds, earlier, tuple(own[half] for own in sets), size, rows, types)
            return
        places, own_rows, smaller = (np.repeat(own, more) for own in sets)
        places -= np.arange(len(places)) - np.repeat(np.cumsum(more) - more, more) + 1
        keys, slots = np.unique(smaller.astype(np.int64) << 16 | kinds[places], return_inverse=True)
        new, names = [key for key in keys.tolist() if key not in self._grown], self._table.names
        try:
            ids = self._table.ids([step_name([*members_of(names[key >> 16]), names[key & 0xFFFF]]) for key in new])
        except StreamMinerError:
            raise StreamMinerError(_TOO_MANY) from None
        self._grown.update(zip(new, ids.tolist(), strict=True))
        rows.append(own_rows)
        types.append(np.array([self._grown[key] for key in keys.tolist()], np.uint16)[slots])
        self._grow(kinds, earlier, (places, own_rows, types[-1]), size + 1, rows, types)
