"""Where an episode occurs, when, and what it costs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from streamminer.cycles.causes import CauseLog
from streamminer.cycles.examples import costliest_examples
from streamminer.cycles.summary import leading_place, places
from streamminer.cycles.symbols import Symbols
from streamminer.episodes.occurrences import Occurrences, find_occurrences, merged
from streamminer.episodes.patterns import NO_GAPS, Gaps, Pattern, episode_pattern
from streamminer.events import Batch
from streamminer.events.sampling import Sampled, is_sampled
from streamminer.events.selection import by_core
from streamminer.events.together import members_of
from streamminer.events.vocabulary import is_cause
from streamminer.results.episodes import Cost, Detail

PLACES = 5
HISTORY_POINTS = 64


@dataclass(frozen=True)
class Stake:
    """An episode's occurrences in a sample of one stretch in `2 ** level`, and the cause events in them."""

    found: Occurrences
    level: int
    occurrences: int
    cycles: float
    events: np.ndarray


@dataclass(frozen=True)
class Examiner:
    """Describes patterns from the samples of a run that lasts from `start_cycle` up to `end_cycle`.

    Attributes:
        cost_window: the measure's window, or a stand-in when it has none.
        log: the run's cause events, where it has a cycle stack.
        renaming: from the types as they were read to the types that are mined.
        totals: the events of each type that is mined.
        apart: no occurrence spans two cores.
    """

    sample: Sampled
    start_cycle: int
    end_cycle: int
    cost_window: int
    symbols: Symbols
    log: CauseLog | None = None
    renaming: Mapping[str, str] = field(default_factory=dict)
    totals: Mapping[str, int] = field(default_factory=dict)
    apart: bool = False
    gaps: Gaps = NO_GAPS
    has_history: bool = True

    def pattern(self, episode: tuple[str, ...], kind: str) -> Pattern:
        return episode_pattern(episode, kind, self.gaps)

    def describe(self, pattern: Pattern, window: int | None, examples: bool = False) -> Detail:
        """Where it has cycles at stake, its places are those of the cycles; otherwise where its occurrences end."""
        sampled = self._occurrences(self._sampled, pattern, window, self.sample.level)
        stake = self.stake(pattern, window, sampled)
        is_costly = len(stake.events) and stake.events["cost"].any()
        pcs, weights = (
            (stake.events["pc"], stake.events["cost"]) if is_costly else (stake.found.pcs, np.ones(len(stake.found)))
        )
        by_pc, by_function = places(pcs, weights, self.symbols, PLACES)
        shown = stake.found.starts, stake.found.ends, stake.events
        return Detail(
            tuple(by_pc),
            tuple(by_function),
            self.cost(stake),
            self._history(sampled) if self.has_history else (),
            0.5**stake.level,
            stake.occurrences,
            leading_place(pcs, weights, self.symbols),
            costliest_examples(*shown, self.log.names, self.sample, self.symbols, stake.found.slots)
            if examples and is_costly and self.log
            else (),
        )

    def cost(self, stake: Stake) -> Cost | None:
        if self.log is None:
            return None
        retimed = self.log.retimed(stake.cycles, stake.events, stake.level)
        return (
            Cost(round(stake.cycles), method="charged") if retimed is None else Cost(round(retimed), method="re-timed")
        )

    def stake(self, pattern: Pattern, window: int | None, sampled: Occurrences | None = None) -> Stake:
        """Cause events are few, so a pattern of causes alone is sought among them, in a much larger sample."""
        log, by_name = self.log or CauseLog(self.sample.shift), {name: self._members(name) for name in pattern.types}
        members: dict[int, list[int] | None] = {}
        for kind, pc in (member for own in by_name.values() for member in own):
            members[kind] = None if pc is None or members.get(kind, []) is None else [*(members.get(kind) or []), pc]
        level = log.level(members)
        if pattern.gaps[1] != "adjacent" and all(self._is_logged(log, name, own) for name, own in by_name.items()):
            events = self._logged(log, by_name, level)
            found = self._occurrences(self._parts(events), pattern, window, level)
            # Its rarest type says best what share of the run the sample holds.
            rarest = min(by_name, key=self.totals.__getitem__)
            scale = self.totals[rarest] / max(int(np.count_nonzero(events.has_type(rarest))), 1)
        else:
            found = self._occurrences(self._sampled, pattern, window, self.sample.level) if sampled is None else sampled
            level = max(level, self.sample.level)
            found, scale = self._within_stretches(found, level), 2.0**level
        return Stake(
            found,
            level,
            round(len(found) * scale),
            *log.at_stake(members, found.starts, found.ends, level, found.slots),
        )

    def sampled(self, start: int, end: int) -> tuple[Batch, float]:
        """The sampled events from cycle `start` up to `end`, and how many cycles they stand for.

        A range too short to have its share of stretches gets those of the whole run.
        """
        sample = self.sample
        start, end = max(start, self.start_cycle), min(end, self.end_cycle)
        if sample.level and end - start < 4 << sample.shift + sample.level:
            start, end = self.start_cycle, self.end_cycle
        return sample.between(start, end), max(end - start, 1) / 2**sample.level

    def is_cause(self, name: str) -> bool:
        return bool(self._members(name)) and members_of(name) == [name]

    def cost_of(self, name: str) -> int:
        """The cycles of a type, whatever its PCs, with those of the outer misses that it leads to."""
        kinds = {kind for kind, _ in self._members(name)}
        return sum(cost for pair, cost in self.log.costs.items() if kinds & set(pair)) if self.log else 0

    def is_one_miss(self, names: Iterable[str]) -> bool:
        """Whether these are the levels of one miss, and the outer ones hardly ever come of another kind."""
        kinds, costs = {kind for name in names for kind, _ in self._members(name)}, self.log.costs if self.log else {}
        outer = {kind for kind, inner in costs if kind in kinds and inner in kinds}
        led_to = [(inner in kinds, cost) for (kind, inner), cost in costs.items() if kind in outer]
        return len(kinds - outer) == 1 and sum(cost for _, cost in led_to) * 0.9 <= sum(
            cost for own, cost in led_to if own
        )

    def _members(self, name: str) -> list[tuple[int, int | None]]:
        """The cause types that were read, each with a PC or None, behind a type that is mined."""
        if len(step := members_of(name)) > 1:
            return [member for own in step for member in self._members(own)]
        whole, is_split, pc = name.rpartition("@0x")
        if (
            name in self._originals
            or not is_split
            or whole not in self._originals
            or pc.strip("0123456789abcdef")
            or not pc
        ):
            return [(kind, None) for kind in self._originals.get(name, ())]
        return [(kind, int(pc, 16)) for kind in self._originals[whole]]

    @cached_property
    def _originals(self) -> dict[str, list[int]]:
        originals: dict[str, list[int]] = {}
        for kind, name in enumerate(self.log.names if self.log else ()):
            if is_cause(name):
                originals.setdefault(self.renaming.get(name, name), []).append(kind)
        return originals

    def _is_logged(self, log: CauseLog, name: str, members: list[tuple[int, int | None]]) -> bool:
        """Whether the log has seen all the events of a type, but for those of a cycle that is still open."""
        total = self.totals.get(name, 0)
        return total > 0 and self.is_cause(name) and sum(log.count(kind) for kind, _ in members) >= 0.99 * total

    def _logged(self, log: CauseLog, by_name: Mapping[str, list[tuple[int, int | None]]], level: int) -> Batch:
        parts = []
        for number, members in enumerate(by_name.values()):
            for kind, pc in members:
                own = log.events(kind, level)
                own = own if pc is None else own[own["pc"] == pc]
                parts.append(
                    Batch(own["time"], np.full(len(own), number), tuple(by_name), own["pc"], cores=own["core"])
                )
        joined = Batch.join(parts)
        return joined[np.argsort(joined.times, kind="stable")]

    def _parts(self, events: Batch) -> dict[int, Batch]:
        return by_core(events) if self.apart else {0: events}

    @cached_property
    def _sampled(self) -> dict[int, Batch]:
        return self._parts(self.sample.events)

    def _occurrences(self, parts: Mapping[int, Batch], pattern: Pattern, window: int | None, level: int) -> Occurrences:
        found = {core: find_occurrences(events, pattern, window) for core, events in parts.items()}
        return self._within_stretches(merged(found) if self.apart else found[0], level)

    def _within_stretches(self, found: Occurrences, level: int) -> Occurrences:
        stretches = found.starts >> self.sample.shift
        return found[(stretches == found.ends >> self.sample.shift) & is_sampled(stretches, level)] if level else found

    @cached_property
    def _bins(self) -> tuple[np.ndarray, np.ndarray]:
        """The first cycle of each point of a history, and how many sampled cycles the point rests on."""
        sample = self.sample
        if sample.level:
            stretches = sample.events.times >> sample.shift
            stretches = stretches[np.flatnonzero(np.diff(stretches, prepend=stretches[:1] - 1))]
            firsts = np.arange(0, len(stretches), max(1, -(-len(stretches) // HISTORY_POINTS)))
            starts = np.maximum(stretches[firsts] << sample.shift, self.start_cycle)
            return starts, np.diff(firsts, append=len(stretches)) * 2.0**sample.shift
        step = max(1, -(-(self.end_cycle - self.start_cycle) // HISTORY_POINTS))
        cycles = range(self.start_cycle, self.end_cycle, step)
        return np.array(cycles), np.array([float(min(step, self.end_cycle - start)) for start in cycles])

    def _history(self, found: Occurrences) -> tuple[tuple[int, float], ...]:
        starts, cycles = self._bins
        counts = np.diff(np.searchsorted(np.sort(found.ends, kind="stable"), starts), append=len(found))
        return tuple(zip(starts.tolist(), (1000 * counts / cycles).tolist(), strict=True))
