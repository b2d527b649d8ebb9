"""Chooses, renames and splits event types before they are mined."""

from collections.abc import Collection, Mapping

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import MAX_TYPES, Batch, TypeTable


class Relabeller:
    """Renames types, then keeps or ignores them, then splits some by PC into types such as `l1d_miss@0x1040c`.

    `keep`, `ignore` and `split` know a renamed type by either name. Unless types are split,
    their numbers depend only on the stream's type table, so that shards of a run agree.
    """

    def __init__(
        self, rename: Mapping[str, str], keep: Collection[str], ignore: Collection[str], split: Collection[str]
    ) -> None:
        self._rename, self._keep, self._ignore, self._split = rename, set(keep), set(ignore), set(split)
        self._table = TypeTable()
        self._ids = np.empty(0, np.uint16)
        self._kept = self._is_split = np.empty(0, bool)

    def update(self, batch: Batch) -> Batch:
        if len(batch.names) > len(self._ids):
            self._learn(batch.names[len(self._ids) :])
        rows = slice(None) if self._kept.all() else np.flatnonzero(self._kept.take(batch.types))
        types = self._ids.take(batch.types[rows])
        pcs = None if batch.pcs is None else batch.pcs[rows]
        if self._split and pcs is not None:
            chosen = np.flatnonzero(self._is_split.take(batch.types[rows]) & (pcs > 0))
            places, place_of = np.unique(pcs[chosen], return_inverse=True)
            pairs, pair_of = np.unique(place_of << 16 | types[chosen], return_inverse=True)
            names = self._table.names
            try:
                ids = self._table.ids(f"{names[pair & 0xFFFF]}@{int(places[pair >> 16]):#x}" for pair in pairs.tolist())
            except StreamMinerError:
                raise StreamMinerError(
                    f"--split-by-pc makes over {MAX_TYPES:,} types: split fewer, or mine less with --from and --to"
                ) from None
            types[chosen] = ids[pair_of]
        return Batch(batch.times[rows], types, self._table.names, pcs)

    def _learn(self, names: tuple[str, ...]) -> None:
        renamed = [self._rename.get(name, name) for name in names]
        both = [set(pair) for pair in zip(names, renamed, strict=True)]
        kept = np.array([bool(own & self._keep or not self._keep) and not own & self._ignore for own in both])
        ids = np.zeros(len(names), np.uint16)
        ids[kept] = self._table.ids(name for name, wanted in zip(renamed, kept, strict=True) if wanted)
        self._ids, self._kept = np.append(self._ids, ids), np.append(self._kept, kept)
        self._is_split = np.append(self._is_split, [bool(own & self._split) for own in both])
