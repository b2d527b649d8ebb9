"""O3PipeView records, which gem5 writes when it frees an instruction, put back into program order."""

import numpy as np

from simulator_adapters.gem5.handover import LOG_FLAGS
from simulator_adapters.gem5.records import RECORD, LineKind
from simulator_adapters.instructions import CONTROL
from simulator_adapters.io.event_buffer import EventBuffer
from simulator_adapters.io.trace import Trace

WAITING_RECORDS = 16_384


class PipeView:
    """Holds each record until `WAITING_RECORDS` later ones have come.

    Attributes:
        infers_mispredictions: a retired branch followed by a squashed record is taken for a misprediction.
    """

    def __init__(self, trace: Trace, buffer: EventBuffer) -> None:
        self._trace, self._buffer = trace, buffer
        self._waiting = np.empty(0, RECORD)
        self._previous = np.empty(0, RECORD)
        self.infers_mispredictions = True
        self._is_numbered = False

    @property
    def settled_tick(self) -> int | None:
        """Later instructions were fetched no earlier than this."""
        known = self._previous if len(self._previous) else self._waiting[:1]
        return int(known["stamp"][0]) if len(known) else None

    def update(self, records: np.ndarray, final: bool) -> np.ndarray:
        """Take `FETCH`, `COMPLETE` and `RETIRE` records, and give the retired micro-ops that are now in order."""
        kinds = records["kind"]
        self._is_numbered |= bool(records["sequence"][kinds != LineKind.FETCH].any())
        if not self._is_numbered:
            records = self._numbered(records, final)
        fetched = records.compress(records["kind"] == LineKind.FETCH)
        fetched["tick"] = 0
        waiting = np.concatenate([self._waiting, fetched])
        waiting = waiting.take(np.argsort(waiting["sequence"], kind="stable"))
        for kind, field in ((LineKind.COMPLETE, "address"), (LineKind.RETIRE, "tick")) if len(waiting) else ():
            stages = records.compress(records["kind"] == kind)
            rows = np.minimum(np.searchsorted(waiting["sequence"], stages["sequence"]), len(waiting) - 1)
            is_known = waiting["sequence"][rows] == stages["sequence"]
            waiting[field][rows[is_known]] = stages["tick"][is_known]
        if (repeated := waiting["sequence"][1:][np.diff(waiting["sequence"]) == 0]).size:
            self._waiting = waiting[waiting["sequence"] < repeated[0]]
            raise self._trace.error(
                f"two O3PipeView records have the sequence number {repeated[0]}, as when several cores write them, "
                f"and they name no core: run gem5 with --debug-flags={LOG_FLAGS} instead"
            )
        count = len(waiting) if final else max(0, len(waiting) - WAITING_RECORDS)
        ready, self._waiting = waiting[:count], waiting[count:]
        self._add_squashes(np.concatenate([self._previous, ready]))
        retired = ready.compress(ready["tick"] != 0)
        retired["address"] = 0
        return retired

    def _numbered(self, records: np.ndarray, final: bool) -> np.ndarray:
        """BOOM writes each stage as it happens, with the instruction's number. gem5 writes them together, without."""
        kinds = records["kind"]
        starts = np.flatnonzero(
            (kinds[:-2] == LineKind.FETCH) & (kinds[1:-1] == LineKind.COMPLETE) & (kinds[2:] == LineKind.RETIRE)
        )
        if len(starts) * 3 < len(records):
            self._note_broken(records, starts, final)
        whole = records.take((starts[:, None] + np.arange(3)).ravel())
        whole["sequence"] = records["sequence"][starts].repeat(3)
        return whole

    def _note_broken(self, records: np.ndarray, starts: np.ndarray, final: bool) -> None:
        if final and records["kind"][-1] != LineKind.RETIRE:
            self._trace.note_cut("its last O3PipeView record")
        elif not len(starts) or len(records) - 3 * len(starts) > starts[0]:
            self._trace.note("some O3PipeView records lack lines, and were left out")
            self._trace.status.complete = False

    def _add_squashes(self, ordered: np.ndarray) -> None:
        """`address` holds the tick at which each completed, which is when a branch redirects the pipeline."""
        self._previous = ordered[-1:].copy()
        survivors = ordered[:-1][(ordered["tick"][:-1] != 0) & (ordered["tick"][1:] == 0)]
        is_branch = survivors["traits"] & CONTROL != 0
        completed = survivors["address"].astype(np.int64)
        ticks = np.where(is_branch & (completed != 0), completed, survivors["tick"])
        self._buffer.add("squash", ticks, pcs=survivors["pc"], inferred=True)
        if self.infers_mispredictions:
            self._buffer.add(
                "mispredict",
                ticks[is_branch],
                pcs=survivors["pc"][is_branch],
                sequence_numbers=survivors["sequence"][is_branch],
                inferred=True,
            )
