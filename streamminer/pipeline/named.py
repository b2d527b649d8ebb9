"""Counts the patterns that the user named, and raises their alerts."""

from collections import deque
from collections.abc import Callable, Sequence

from streamminer.episodes.bounded import BoundedRules
from streamminer.episodes.occurrences import NO_OCCURRENCES, Matcher, Occurrences, Tally
from streamminer.episodes.patterns import NamedPattern
from streamminer.events import Batch
from streamminer.results.episodes import Rule
from streamminer.results.run import Alert

ALERTS_KEPT = 1_000


class NamedCounts:
    """`on_occurrences(name, occurrences)` is given every minimal occurrence once, in order for each pattern.

    There and in alerts, `suffix` follows the name.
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
        self._window, self._on_occurrences, self._suffix = window, on_occurrences, suffix
        self._matchers = [Matcher(own.pattern, window) for own in self.patterns]
        self._tallies = [Tally() for _ in self.patterns]
        self._above = [False] * len(self.patterns)
        self._rules = BoundedRules((own.before, own.pattern, own.bounds) for own in named if own.before and own.bounds)

    def update(self, batch: Batch) -> None:
        self._rules.update(batch)
        for index, matcher in enumerate(self._matchers):
            self._take(index, matcher.update(batch))

    def finish(self) -> None:
        for index, matcher in enumerate(self._matchers):
            self._take(index, matcher.pending())
        self._matchers = []

    def tallies(self) -> tuple[Tally, ...]:
        """The counts so far, the last cycle included."""
        pending = [matcher.pending() for matcher in self._matchers] or [NO_OCCURRENCES] * len(self.patterns)
        return tuple(tally.after(last, self._window) for tally, last in zip(self._tallies, pending, strict=True))

    def rules(self) -> tuple[Rule, ...]:
        """Those of the named rules whose condition has occurred."""
        return tuple(
            Rule((before.bare,), (whole.bare,), followed / occurred, followed, bounds=bounds)
            for (before, whole, bounds), (occurred, followed) in zip(
                self._rules.rules, self._rules.counts(), strict=True
            )
            if occurred
        )

    def check_rates(self, earlier: Sequence[Tally], start: int, end: int) -> None:
        """Alert on each pattern whose rate in the interval just ended is above its limit, unless it already was."""
        for index, (own, before, now) in enumerate(zip(self.patterns, earlier, self.tallies(), strict=True)):
            if own.limit is not None:
                rate = 1000 * (now.minepi - before.minepi) / (end - start)
                if rate > own.limit and not self._above[index]:
                    self.alerts.append(Alert(own.name + self._suffix, end - 1, rate, own.limit))
                self._above[index] = rate > own.limit

    def _take(self, index: int, found: Occurrences) -> None:
        self._tallies[index] = self._tallies[index].after(found, self._window)
        if self._on_occurrences and len(found):
            self._on_occurrences(self.patterns[index].name + self._suffix, found)
