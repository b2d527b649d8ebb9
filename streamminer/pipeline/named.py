"""Counts the patterns that the user named, and raises their alerts."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from streamminer.episodes.bounded import BoundedRules
from streamminer.episodes.occurrences import NO_OCCURRENCES, Matcher, Occurrences, Tally, matcher_of, merged
from streamminer.episodes.patterns import NamedPattern
from streamminer.events import Batch
from streamminer.results.episodes import Rule
from streamminer.results.run import Alert

ALERTS_KEPT = 1_000


class NamedCounts:
    """Sums over a few sequences. `on_occurrences(name, occurrences)` is given every minimal occurrence once.

    Those of one pattern and sequence come in order. There and in alerts, `suffix` follows the name.

    Attributes:
        clock: where many sequences lie end to end, gives the one at each time.
    """

    def __init__(
        self,
        named: Sequence[NamedPattern],
        window: int | None,
        on_occurrences: Callable[[str, Occurrences], object] | None,
        suffix: str = "",
    ) -> None:
        self.patterns = [own for own in named if own.before is None]
        self.alerts: deque[Alert] = deque(maxlen=ALERTS_KEPT)
        self.clock: Callable[[np.ndarray], np.ndarray] | None = None
        self._window, self.on_occurrences, self._suffix = window, on_occurrences, suffix
        self._bounded = [(own.before, own.pattern, own.bounds) for own in named if own.before and own.bounds]
        self._matchers: dict[int, list[Matcher]] = {}
        self._tallies: dict[int, list[Tally]] = {}
        self._rules: dict[int, BoundedRules] = {}
        self._above = [False] * len(self.patterns)

    def update(self, parts: Mapping[int, Batch]) -> None:
        """Take the next events of each sequence."""
        for sequence, batch in parts.items():
            if sequence not in self._rules:
                self._matchers[sequence] = [matcher_of(own.pattern, self._window) for own in self.patterns]
                self._tallies[sequence] = [Tally()] * len(self.patterns)
                self._rules[sequence] = BoundedRules(self._bounded)
            self._rules[sequence].update(batch)
        for index in range(len(self.patterns)):
            self._take(index, {own: self._matchers[own][index].update(batch) for own, batch in parts.items()})

    def finish(self) -> None:
        for index in range(len(self.patterns)):
            self._take(index, {own: matchers[index].pending() for own, matchers in self._matchers.items()})
        self._matchers = {}

    def tallies(self) -> tuple[Tally, ...]:
        """The counts so far, the last cycle included."""
        sums = [Tally()] * len(self.patterns)
        for sequence, tallies in self._tallies.items():
            for index, tally in enumerate(tallies):
                pending = self._matchers[sequence][index].pending() if self._matchers else NO_OCCURRENCES
                sums[index] += tally.after(pending, self._window, self.clock)
        return tuple(sums)

    def rules(self) -> tuple[Rule, ...]:
        """Those of the named rules whose condition has occurred."""
        sums = np.zeros((len(self._bounded), 2), np.int64)
        for own in self._rules.values() if self._bounded else ():
            sums += own.counts()
        return tuple(
            Rule((before.bare,), (whole.bare,), followed / occurred, followed, bounds=bounds)
            for (before, whole, bounds), (occurred, followed) in zip(self._bounded, sums.tolist(), strict=True)
            if occurred
        )

    def check_rates(self, earlier: Sequence[Tally], end: int, cycles: int) -> None:
        """Alert on each pattern whose rate in the interval just ended is above its limit, unless it already was."""
        for index, (own, before, now) in enumerate(zip(self.patterns, earlier, self.tallies(), strict=True)):
            if own.limit is not None:
                rate = 1000 * (now.minepi - before.minepi) / cycles
                if rate > own.limit and not self._above[index]:
                    self.alerts.append(Alert(own.name + self._suffix, end - 1, rate, own.limit))
                self._above[index] = rate > own.limit

    def _take(self, index: int, found: Mapping[int, Occurrences]) -> None:
        for sequence, own in found.items():
            self._tallies[sequence][index] = self._tallies[sequence][index].after(own, self._window, self.clock)
        if self.on_occurrences and any(map(len, found.values())):
            self.on_occurrences(self.patterns[index].name + self._suffix, merged(found))
