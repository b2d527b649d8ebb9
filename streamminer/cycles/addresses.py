"""What the addresses of an instruction's misses show: their data symbol, crowded cache sets, or a bouncing line."""

from collections.abc import Sequence

import numpy as np

from streamminer.cycles.causes import COSTED, CauseLog
from streamminer.cycles.symbols import Symbols
from streamminer.events.vocabulary import role

LINE_BYTES, SETS = 64, 64
"""The cache is not known. These are of the usual first level, whose sets repeat every 4 KiB."""
_FEWEST_MISSES = 32
_RUN = 32
"""Crowding is judged over this many misses in a row, since a walk down a matrix's columns moves from set to set."""


class MissAddresses:
    def __init__(self, logs: Sequence[CauseLog], symbols: Symbols) -> None:
        kinds = [(log, kind) for log in logs for kind, name in enumerate(log.names) if role(name) == "data miss"]
        level = max((log.levels[kind] for log, kind in kinds), default=0)
        misses = np.concatenate([np.empty(0, COSTED), *(log.events(kind, level) for log, kind in kinds)])
        misses = misses[np.flatnonzero(misses["value"])]
        self._misses, self._symbols = misses[np.argsort(misses["time"], kind="stable")], symbols
        self._functions = symbols.functions.slots(self._misses["pc"])

    def of(self, pcs: list[int]) -> tuple[str | None, str | None]:
        """The data symbol and the remark for the misses of these instructions, which are of one function."""
        rows = np.flatnonzero(np.isin(self._misses["pc"], np.array(pcs, np.uint64)))
        if not len(rows):
            return None, None
        own, function = self._misses[rows], self._functions[rows[0]]
        return self._symbol(own), self._bouncing(own) or _crowding(own, self._misses[self._functions == function])

    def _symbol(self, own: np.ndarray) -> str | None:
        """A cache's own addresses may be physical, so only those that the instruction used will do."""
        slots = self._symbols.data.slots(own["address"][own["address"] > 0])
        counts = np.bincount(slots + 1, minlength=1)
        return self._symbols.data.name(int(counts.argmax()) - 1) if 2 * counts.max() > len(slots) else None

    def _bouncing(self, own: np.ndarray) -> str | None:
        lines, counts = np.unique(own["value"] // LINE_BYTES, return_counts=True)
        same = self._misses[self._misses["value"] // LINE_BYTES == lines[counts.argmax()]]
        moves = np.count_nonzero(np.diff(same["core"]))
        if moves < _FEWEST_MISSES or 4 * counts.max() < len(own):
            return None
        cores = np.unique(same["core"]).tolist()
        addresses = np.where(same["address"] > 0, same["address"], same["value"]) % LINE_BYTES
        offsets = {int(np.bincount(addresses[same["core"] == core].astype(int)).argmax()) for core in cores}
        kind = "false sharing" if len(offsets) > 1 else "sharing"
        return f"{kind}: one line bounces between cores {', '.join(map(str, cores))}"


def _crowding(own: np.ndarray, of_function: np.ndarray) -> str | None:
    """Whether the misses come back to many lines of a few sets. The lines may be those of its neighbours."""
    lines = of_function["value"][of_function["core"] == own["core"][0]] // LINE_BYTES
    if len(lines) < 2 * _FEWEST_MISSES or 2 * len(np.unique(lines)) > len(lines):
        return None
    runs = lines[: len(lines) // _RUN * _RUN].reshape(-1, _RUN)
    sets, distinct = (np.median(1 + np.count_nonzero(np.diff(np.sort(part)), axis=1)) for part in (runs % SETS, runs))
    if sets > 4 or distinct < max(3 * sets, 5):
        return None
    return f"conflict misses: they crowd into {sets:.0f} of {SETS} cache sets at a time"
