"""Branches and mispredictions from the Branch flag, for logs that have no better source of them."""

import numpy as np

from simulator_adapters.gem5.records import RECORD, TAKEN, LineKind
from simulator_adapters.instructions import CALL, CONTROL, HORIZON_CYCLES, RETURN
from simulator_adapters.io.event_buffer import INSTRUCTION_TYPES, EventBuffer


def add_branches(buffer: EventBuffer, branches: np.ndarray) -> None:
    branches = branches[branches["traits"] & CONTROL != 0]
    traits, is_taken = branches["traits"], branches["traits"] & TAKEN != 0
    cases = {
        "branch_not_taken": ~is_taken,
        "call": traits & CALL != 0,
        "return": traits & RETURN != 0,
        "branch_forward": branches["address"] > branches["pc"],
        "branch_backward": is_taken,
    }
    kinds = np.select(list(cases.values()), [INSTRUCTION_TYPES.index(name) for name in cases])
    targets = branches["address"] * is_taken
    buffer.add(kinds, branches["tick"], pcs=branches["pc"], values=targets, cores=branches["core"])


class Corrections:
    """One core's mispredictions. The predictor is corrected on wrong paths too, so only those that commit count."""

    def __init__(self, buffer: EventBuffer) -> None:
        self._buffer = buffer
        self._waiting = np.empty(0, RECORD)

    @property
    def settled_tick(self) -> int | None:
        return int(self._waiting["tick"].min()) if len(self._waiting) else None

    def update(self, records: np.ndarray, now: int) -> None:
        """Take `BRANCH` and `CORRECTION` records, in the order of the log."""
        records = np.concatenate([self._waiting, records])
        is_branch = records["kind"] == LineKind.BRANCH
        branches, corrections = records[is_branch], records[~is_branch]
        # A correction is decided by the first later branch to commit that is not older than it.
        deciders = np.maximum(
            np.cumsum(is_branch)[~is_branch],
            np.searchsorted(np.maximum.accumulate(branches["sequence"]), corrections["sequence"]),
        )
        is_decided = deciders < len(branches)
        is_recent = corrections["tick"] >= now - HORIZON_CYCLES * self._buffer.ticks_per_cycle
        self._waiting = corrections[~is_decided & is_recent]
        corrections, deciders = corrections[is_decided], deciders[is_decided]
        commits = branches["sequence"][deciders] == corrections["sequence"]
        firsts = corrections[commits][np.sort(np.unique(deciders[commits], return_index=True)[1])]
        self._buffer.add("mispredict", firsts["tick"], pcs=firsts["pc"], cores=firsts["core"])
