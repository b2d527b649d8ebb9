"""Turns the stream of a simulator that asks for advice into its advice, its estimate and a whole run's events."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Source, Stream
from streamminer.events.regions import MARKS, Regions
from streamminer.phases.sampling.choosing import Chooser
from streamminer.phases.sampling.estimating import Totals, likeness
from streamminer.phases.sampling.rebuilding import WIDTH, Rebuilder, Samples, Splicer
from streamminer.results.sampling import Sampling
from streamminer.wire.advice import ASK, SKIP, SKIP_BYTES, Advice

if TYPE_CHECKING:
    from streamminer.phases import PhaseModel

WARM_UP_INSTRUCTIONS = 500
"""After the fast mode, these fill the pipeline and are not measured. No sample is shorter either."""
_MOST_HELD_EVENTS = 1 << 23
_ESTIMATING_SHARE = 0.05


def counted(pcs: np.ndarray, instructions: np.ndarray | None = None) -> np.ndarray:
    """Instructions by column. Neighbouring code gets different columns."""
    places = pcs // np.uint64(SKIP_BYTES)
    columns = (places + places // np.uint64(WIDTH) * np.uint64(97)) % np.uint64(WIDTH)
    return np.bincount(columns.astype(np.intp), instructions, WIDTH).astype(np.float32)


class Sampler:
    """Until the first skip, events pass unchanged. Neither batch boundaries nor estimates change any result.

    Args:
        share: of the instructions to run in detail; None for all.
        model: names and forecasts the phases in the advice. Without one, they are found as the run goes.
    """

    def __init__(self, share: float | None = None, model: PhaseModel | None = None, source: Source | None = None):
        self.started = self.skips = False
        self._chooser, self._samples = Chooser(share, WIDTH), Samples()
        self._rebuilder = Rebuilder(self._samples)
        self._follower = _Follower(model, source) if model else None
        self._held: list[Batch] = []
        self._names: tuple[str, ...] = ()
        self._fast, self._totals = np.zeros(WIDTH, np.float32), Totals()
        self._last_commit: int | None = None
        self._cold = False
        self._spare: tuple[Batch, np.ndarray] | None = None
        self._regions, self._is_inside = Regions(), True
        self.cores: set[int] = set()

    def update(self, batch: Batch) -> Iterator[Batch]:
        """The next events of the rebuilt run."""
        self._names = max(self._names, batch.names, key=len)
        ask, skip = (batch.names.index(name) if name in batch.names else -1 for name in (ASK, SKIP))
        marks = np.flatnonzero((batch.types == ask) | (batch.types == skip))
        # Each run of marks, or each question in it, ends a part.
        ends = marks[(np.diff(marks, append=-1) != 1) | (batch.types[marks] == ask)] + 1
        for start, end in zip([0, *ends.tolist()], [*ends.tolist(), len(batch)], strict=True):
            first = marks[np.searchsorted(marks, start)] if len(marks) and marks[-1] >= start else end
            if first > start:
                self._held += [batch[start:first]] if self.started else []
                if not self.skips:
                    yield self._rebuilder.splicer.passed(batch[start:first])
            asks = first < end and bool(batch.types[end - 1] == ask)
            if first < end - asks:
                self._fast += counted(*(batch.column(name)[first : end - asks] for name in ("pcs", "values")))
            self.started |= bool(first < end)
            if asks or sum(map(len, self._held)) > _MOST_HELD_EVENTS:
                self._close_interval()

    def rebuilt(self, final: bool = False) -> Iterator[Batch]:
        """Those that had to wait for samples. Ask for advice first, since the simulator waits for that."""
        if final:
            self._close_interval()
        while (batch := self._rebuilder.take(self._names, final)) is not None:
            yield batch

    def advice(self) -> Advice:
        advice = self._chooser.advice()
        advice = self._follower.amended(advice) if self._follower else advice
        return advice._replace(detail=True) if len(self.cores) > 1 else advice

    def estimate(self) -> Sampling | None:
        """For the intervals that have ended."""
        return self._totals.estimate(self._samples.counts, self._samples.cycles)

    def _close_interval(self) -> None:
        events, fast = replace(Batch.join(self._held), names=self._names), self._fast
        self._held, self._fast = [], np.zeros(WIDTH, np.float32)
        passed, is_mark = not self.skips, events.has_type(*MARKS)
        marks, events = (events[is_mark], events[~is_mark]) if is_mark.any() else (None, events)
        if fast.any() or events.has_type("commit").any():
            self._take(events, fast, passed)
        if marks:  # of warm-up and regions: they count from the end of their interval, and no sample repeats them
            if not passed:
                self._rebuilder.add(Batch(np.zeros(len(marks)), marks.types, marks.names))
            types = np.array([*(MARKS.index(marks.names[own]) for own in marks.types), len(MARKS)])
            restarts, kept = self._regions.update(Batch(0 * types, types, (*MARKS, "after")))
            self._totals, self._is_inside = Totals() if restarts else self._totals, bool(kept.has_type("after").any())

    def _take(self, events: Batch, fast: np.ndarray, passed: bool) -> None:
        commits = np.flatnonzero(events.has_type("commit"))
        whole = unmeasured = fast + counted(events.column("pcs")[commits])
        sample, cycles, cpi = None, 0, 0.0
        if len(commits):
            self.cores.update(np.unique(events.column("cores")[commits]).tolist())
            sample = self._measured(events, commits, not passed and (self._cold or bool(fast.any())))
            self._last_commit = int(events.times[commits[-1]])
        if sample is not None:
            measured = counted(sample.column("pcs")[sample.has_type("commit")])
            if measured.sum() >= WARM_UP_INSTRUCTIONS and sample.times[-1]:
                cpi, self._spare = float(sample.times[-1] / measured.sum()), (sample, measured)
            if cpi or passed:
                unmeasured, cycles = np.maximum(whole - measured, 0), int(sample.times[-1])
        self._cold = bool(fast.any())
        self.skips |= self._cold
        if self._spare and self.skips:  # a run that skips nothing need keep nothing
            self._samples.add(*self._spare)
            self._spare = None
        if unmeasured.any():
            self._rebuilder.add(unmeasured)
        if cpi and not passed:
            self._rebuilder.add(len(self._samples) - 1)
        if self._is_inside:
            self._totals.add(int(whole.sum()), len(commits), cycles, unmeasured)
        self._chooser.update(whole, len(commits), cpi)
        if self._follower:
            self._follower.update(sample if cpi or passed else None, whole, self._samples, self._names)

    def _measured(self, events: Batch, commits: np.ndarray, is_cold: bool) -> Batch | None:
        """The events from after the warm-up to the last commit, with cycles and numbers that start afresh."""
        times, numbers = events.times, events.column("sequence_numbers")
        start = int(times[0]) - 1 if self._last_commit is None else self._last_commit
        if is_cold:
            start = int(times[commits[:WARM_UP_INSTRUCTIONS][-1]])
            if not len(commits := commits[times[commits] > start]):
                return None
            # A miss comes before its own commit, and so may lie in the warm-up.
            keeps = np.where((numbers > 0) & (numbers[commits[0]] > 0), numbers >= numbers[commits[0]], times > start)
            keeps[commits] = True
            events = events[keeps]
        end = int(times[commits[-1]])
        events = replace(events, times=np.clip(events.times, start, end) - start)
        if (own := events.sequence_numbers) is not None and own.any():
            events = replace(events, sequence_numbers=(own - own[own > 0].min() + np.uint64(1)) * (own > 0))
        return events


class _Follower:
    """Forecasts with a trained model, which needs events: the nearest sample stands in for a skipped interval."""

    def __init__(self, model: PhaseModel, source: Source | None) -> None:
        from streamminer.phases.tracker import PhaseTracker

        self._tracker, self._splicer, self._features = PhaseTracker(model, source), Splicer(), model.features
        self._owed = 0.0

    def update(self, events: Batch | None, counts: np.ndarray, samples: Samples, names: tuple[str, ...]) -> None:
        self._owed += counts.sum()
        if events is None and len(samples):
            events = samples.events(int(likeness(counts[None], samples.counts).argmax()))
        while events and self._owed > 0:
            placed = self._splicer.placed(events, names)
            self._tracker.update(placed)
            self._owed -= placed.retired().sum()

    def amended(self, advice: Advice) -> Advice:
        if (forecast := self._tracker.snapshot().forecast) is None:
            return Advice(advice.instructions, detail=advice.detail)
        wait = (forecast.intervals_to_change or 0) * self._features.skip * (self._features.unit == "instructions")
        own = int(min(wait, 2**62)), forecast.probability, forecast.current, forecast.next
        return Advice(advice.instructions, *own, advice.detail)


def sampled(
    stream: Stream,
    batches: Iterator[Batch],
    share: float | None = None,
    model: PhaseModel | None = None,
    advise: Callable[[Advice], object] | None = None,
) -> Iterator[Batch]:
    """The rest of a stream's `batches` as a whole run. Its status holds the estimate; `advise` is given each answer."""
    sampler, status, due = Sampler(share, model if advise else None, stream.source), stream.status, 0.0
    estimate: Sampling | None = None

    def describe(now: bool) -> None:
        nonlocal estimate, due
        if (sampler.skips or share) and (now or time.monotonic() > due):
            started, earlier, estimate = time.monotonic(), str(estimate), sampler.estimate()
            status.notes[:] = [own for own in status.notes if own != earlier] + [str(estimate)] * bool(estimate)
            due = started + max(0.5, (time.monotonic() - started) / _ESTIMATING_SHARE)
        status.sampling = estimate

    failure = None
    try:
        for batch in batches:
            ready = list(sampler.update(batch))
            if advise and len(batch) and batch.names[batch.types[-1]] == ASK:
                advise(sampler.advice())
            describe(False)
            yield from ready or [batch[:0]]
            yield from sampler.rebuilt()
    except StreamMinerError as error:
        failure = error
    yield from sampler.rebuilt(final=True)
    describe(True)
    if sampler.skips and not estimate:
        status.cut_short("no interval ran in detail for long enough to estimate the others")
    if share and len(sampler.cores) > 1:
        status.notes.append("several cores retire instructions, so from then on all ran in detail")
    if failure:
        raise failure
