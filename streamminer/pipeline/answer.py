"""Answers a query from counts: filter, rank, fold, form rules and describe."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamminer.episodes.bounded import count_bounded
from streamminer.episodes.costly import Costly, costly_episodes
from streamminer.episodes.counting import count_episodes
from streamminer.episodes.detail import Examiner
from streamminer.episodes.occurrences import Tally
from streamminer.episodes.patterns import NamedPattern
from streamminer.episodes.ranking import Background, Scores, longer_counts, score
from streamminer.episodes.rules import RuleRows, find_rules
from streamminer.episodes.table import EpisodeTable
from streamminer.events import Batch
from streamminer.events.sequences import end_to_end
from streamminer.options import Measure, Query
from streamminer.pipeline.intervals import Interval
from streamminer.pipeline.overview import count_types
from streamminer.pipeline.plan import Plan
from streamminer.results.cycles import Stack
from streamminer.results.episodes import Detail, EpisodeRow, Mined, PatternRow, Rule

COSTED_EPISODES = 200
"""Asked to sort by cost, it costs this many of the most surprising episodes beside those made only of causes."""


@dataclass(frozen=True)
class Counted:
    """One measure's counts from cycle `start` up to `end`. Nothing in it changes as the run goes on.

    Rows of `table` from `mined_rows` up to `sought_rows` are rare, and listed only if they may matter. Later ones were
    counted only because others need them. `rereads` give each sequence's batches, the last first, where rules have
    time bounds. `ranker` has the sample that stands for these cycles. `cycles` is their stack, and `run_cycles` the
    active cycles of the whole run. `lanes` is how many sequences run at a time, and `labels` are fields of the result.
    """

    settings: Plan
    measure: Measure
    span: str
    core: int | None
    start: int
    end: int
    windows: int
    table: EpisodeTable
    mined_rows: int
    sought_rows: int
    lanes: float
    labels: dict[str, Any]
    totals: np.ndarray
    intervals: tuple[Interval, ...]
    patterns: tuple[tuple[NamedPattern, Tally], ...]
    pattern_rules: tuple[Rule, ...]
    examiner: Examiner
    ranker: Examiner
    rereads: Sequence[Callable[[], Iterator[Batch]]] | None
    cycles: Stack | None
    run_cycles: int
    support: Callable[[np.ndarray], np.ndarray] | None = None
    by_support: bool = False
    _details: dict[tuple[int, bool], Detail] = field(default_factory=dict)

    def answer(self, query: Query) -> Mined:
        first, last = (self.start, self.end - 1) if self.windows else (None, None)
        patterns = tuple(self._pattern_row(*named, query) for named in self.patterns)
        mined = Mined(
            self.measure, self.span, first, last, self.windows, 0, (), (), patterns, self.pattern_rules, self.core
        )
        mined = replace(mined, cycles=self.cycles, **self.labels)
        if not len(self.table):
            return mined
        by_default = query.sort == "default"
        if by_default or query.sort == "cost":
            query = replace(query, sort="cost" if self._costly.stakes else "surprise")
        listed, search = self._listed(), self.settings.searches[self.measure]
        passing = listed & self._matching(query)
        rows = np.flatnonzero(passing & self._shown(listed, query))
        exhaustive = self.table.floor <= search.goal(self.windows).least
        mined = replace(mined, found=int(listed.sum()), matching=len(rows), exhaustive=exhaustive, order=query.sort)
        if query.or_frequent and not len(rows):  # single events are in the totals already
            longer = passing & (self.table.lengths > 1)
            rows = np.flatnonzero(longer if longer.any() else passing)
            query = query if self.by_support else replace(query, sort="count")
        rows = self._sorted(rows, query, by_default)
        costed = np.isin(rows, list(self._costly.stakes)).sum() if by_default else min(len(rows), COSTED_EPISODES)
        mined = replace(mined, costed=int(costed) if query.sort == "cost" else 0)
        opened = self.table.rows_of([tuple(query.opened)] if query.opened else [])
        ruled = np.union1d(np.flatnonzero(listed), opened) if query.opened else rows
        if (query.sort, query.show, query.opened) == ("cost", "surprising", None):
            ruled = self._costly.together[passing[self._costly.together]]
        rules = self._rules(ruled, opened, query)
        rows = np.concatenate([opened, rows[~np.isin(rows, opened)]])[: query.top]
        details = len(rows) if query.sort == "cost" and query.top and not by_default else query.details
        episodes = self.episode_rows(rows, max(details, len(opened)), max(query.examples, len(opened)))
        return replace(mined, episodes=episodes, rules=rules)

    def episode_rows(self, rows: np.ndarray, details: int, examples: int = 0) -> tuple[EpisodeRow, ...]:
        """These rows of the table, the first `details` of them described, and the first `examples` with examples."""
        table = self.table
        counts, upper = table.counts[rows], table.upper[rows]
        trends, changes = self._trends(rows)
        columns = (
            table.spell(rows),
            counts.tolist(),
            (counts / float(self.windows)).tolist(),
            np.where(upper > counts, upper.astype(object), np.array(None)).tolist(),
            np.where(upper > counts, np.array(None), self._scores.lift[rows]).tolist(),
            self._scores.surprise[rows].tolist(),
            map(tuple, trends.tolist()),
            changes.tolist() if trends.shape[1] > 1 else [None] * len(rows),
            (
                self._detail(row, index < examples) if index < details else self._details.get((row, False))
                for index, row in enumerate(rows.tolist())
            ),
            self._supports[rows].tolist() if self.support else [None] * len(rows),
        )
        return tuple(map(EpisodeRow, *columns))

    def _listed(self) -> np.ndarray:
        search, upper = self.settings.searches[self.measure], self.table.upper
        frequent = (upper >= (search.min_count or 1)) & (upper / float(self.windows) >= (search.min_frequency or 0))
        rare = slice(self.mined_rows, self.sought_rows)
        frequent[rare] &= (self._scores.surprise[rare] > 0) | (self.table.lengths[rare] == 1)
        return frequent & (np.arange(len(upper)) < self.sought_rows)

    def _shown(self, listed: np.ndarray, query: Query) -> np.ndarray:
        if (show := query.show) == "surprising" and query.sort == "cost":
            return np.isin(np.arange(len(listed)), list(self._costly.stakes))
        if show in ("default", "all", "surprising"):
            return self._scores.surprise >= 1 if show == "surprising" else listed
        return longer_counts(self.table, listed) < (self.table.counts if show == "closed" else 1)

    def _matching(self, query: Query) -> np.ndarray:
        table = self.table
        episodes = table.episodes
        matching = table.lengths >= query.min_length
        if query.containing:
            wanted = [query.containing.casefold() in name.casefold() for name in table.names]
            matching &= np.array([*wanted, False])[episodes].any(axis=1)
        for names, at_end in ((query.first, False), (query.last, True)):
            if names:
                matching &= table.anchored(table.named(names), at_end)
        if query.distinct:
            matching &= table.distinct
        return matching

    def _sorted(self, rows: np.ndarray, query: Query, by_default: bool) -> np.ndarray:
        """Ties go to the more frequent, then the shorter, then by name, so the order depends on the run alone."""
        table, scores = self.table, self._scores
        ties = [*table.name_ranks[table.by_name[rows]].T[::-1], table.lengths[rows], -table.counts[rows]]
        if self.by_support:  # in cases, the longest episode that as many of them hold tells the most
            ties += [-table.lengths[rows], -self._supports[rows]]
        rows = rows[np.lexsort(ties)]
        by_sort = {"count": table.counts, "lift": scores.lift, "length": table.lengths}
        keys = self._trends(rows)[1] if query.sort == "change" else by_sort.get(query.sort, scores.surprise)[rows]
        if query.sort == "cost":
            rows = rows[np.argsort(-keys, kind="stable")]
            keys = np.array([self._costly.stakes.get(row, np.nan) for row in rows.tolist()])
            for index in np.flatnonzero(np.isnan(keys))[: 0 if by_default else COSTED_EPISODES].tolist():
                cost = self._detail(int(rows[index])).cost
                keys[index] = cost.cycles_at_stake if cost else np.nan
        return rows[np.argsort(keys if query.ascending else -keys, kind="stable")]

    @cached_property
    def _supports(self) -> np.ndarray:
        assert self.support is not None
        return self.support(self.table.episodes)

    @property
    def ranked_measure(self) -> Measure:
        """Counters that do not count windows are ranked by the windows of the sample."""
        return replace(self.measure, count="winepi", window=self.ranker.cost_window)

    @cached_property
    def sampled(self) -> tuple[Batch, float]:
        """The sampled events, sequence after sequence, and the cycles that they stand for."""
        events, cycles = self.ranker.sampled(self.start, self.end)
        events = end_to_end(events, events.cores if self.ranker.apart else None, self.ranker.cost_window)
        return replace(events, names=self.table.names), cycles * self.lanes

    @cached_property
    def background(self) -> Background:
        examiner, window, (least, most) = self.ranker, self.ranker.cost_window, self.ranker.gaps
        cycles = max(min(self.end, examiner.end_cycle) - max(self.start, examiner.start_cycle), 1) * self.lanes
        totals, padding = self.totals, (window - 1) * max(self.labels["sequences"] * examiner.apart, 1)
        if self.measure.count != "winepi":
            totals, cycles = count_types(self.sampled[0]), self.sampled[1]
        elif self.span != "run":
            padding = 0
        reach: float | None = most - least + 1 if isinstance(most, int) else None
        if most == "adjacent":  # the cycles from one with events to the next
            times = self.sampled[0].times
            reach = cycles / max(totals.sum(), 1) * len(times) / (np.count_nonzero(np.diff(times)) + 1)
        return Background(cycles + padding, totals / cycles, window, least, reach)

    @cached_property
    def _in_windows(self) -> np.ndarray:
        """The share of windows that hold each row."""
        counts = self.table.counts
        if self.measure.count != "winepi":
            events = self.sampled[0]
            counts = count_episodes(events.times, events.types, self.ranked_measure, self.table.episodes)
        return counts / self.background.windows

    @cached_property
    def _scores(self) -> Scores:
        return score(self.table, self._in_windows, self.background)

    def _trends(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(rows, recent intervals) counts per 1,000 cycles, and each row's change.

        An episode that an interval did not keep may still have occurred in it, so only a certain change counts.
        """
        lowest, highest = np.zeros((2, len(rows), len(self.intervals)))
        for column, interval in enumerate(self.intervals):
            table, scale = interval.tables[self.measure], 1000 / interval.windows
            found = table.find(self.table.episodes[rows])
            lowest[:, column] = np.append(table.counts, 0)[found] * scale
            highest[:, column] = np.append(table.counts, table.floor - 1)[found] * scale
        if len(self.intervals) < 2:
            return lowest, np.zeros(len(rows))
        least, most = lowest[:, -1] - highest[:, :-1].mean(axis=1), highest[:, -1] - lowest[:, :-1].mean(axis=1)
        return lowest, np.clip(0, least, most)

    @cached_property
    def _costly(self) -> Costly:
        if self.examiner.log is None:
            return Costly(np.empty(0, np.int64), {})
        return costly_episodes(self.table, self._scores, self.examiner, self.measure.window, self.run_cycles)

    def _detail(self, row: int, examples: bool = False) -> Detail:
        if (row, examples) not in self._details:
            pattern = self.examiner.pattern(self.table.spell(np.array([row]))[0], self.measure.kind)
            self._details[row, examples] = self.examiner.describe(pattern, self.measure.window, examples)
        return self._details[row, examples]

    def _pattern_row(self, named: NamedPattern, tally: Tally, query: Query) -> PatternRow:
        count = getattr(tally, self.measure.count)
        detail = (
            self.examiner.describe(named.pattern, self.measure.window, query.examples > 0)
            if query.details and count
            else None
        )
        support = tally.support if self.span == "run" and self.labels["sequences"] > 1 else None
        return PatternRow(
            named.name, named.pattern.text, count, count / max(self.windows, 1), detail, tally.minepi, support
        )

    def _rules(self, rows: np.ndarray, opened: np.ndarray, query: Query) -> tuple[Rule, ...]:
        """The rules of `rows`, in the order of their episodes unless the query sorts by confidence."""
        if self.settings.rules == "none":
            return ()
        rules = find_rules(self.table, rows, self.settings.rules)
        if query.opened:
            rules = rules[np.isin(rules.wholes, opened) | np.isin(rules.befores, opened)]
        if (query.sort, query.show) == ("cost", "surprising"):  # those that predict a cause
            is_cause = np.array([*map(self.examiner.is_cause, self.table.names), True])
            added = self.table.episodes[rules.rests]
            rules = rules[(rules.rests >= 0) & is_cause[added].all(axis=1)]
        places = np.zeros(len(self.table), np.int64)
        places[rows] = np.arange(len(rows))
        rules = rules[np.argsort(places[rules.wholes], kind="stable")]
        by_confidence = query.sort == "confidence" or query.opened is not None
        if self.rereads is not None:
            return self._bounded_rules(rules, by_confidence, query)
        rules = rules[rules.confidences(self.table) >= self.settings.min_confidence]
        if self.measure.count == "winepi":
            shares = self.table.counts / float(self.windows)
        else:
            shares = self._in_windows if self.measure.window else np.zeros(len(self.table))
        return tuple(rules[_order(rules.confidences(self.table), by_confidence, query)].spelled(self.table, shares))

    def _bounded_rules(self, rules: RuleRows, by_confidence: bool, query: Query) -> tuple[Rule, ...]:
        """Each costs a search of the run, so no more are counted than the query needs."""
        assert self.rereads is not None
        kind, bounds = self.measure.kind, self.settings.bounds
        sides = list(zip(self.table.spell(rules.befores), self.table.spell(rules.wholes), strict=True))
        wanted = len(sides) * len(bounds) if by_confidence or query.top is None else query.top
        found: list[Rule] = []
        size = wanted
        while sides and len(found) < wanted:
            some, sides, size = sides[:size], sides[size:], 8 * size
            patterns = [
                (self.examiner.pattern(before, kind), self.examiner.pattern(whole, kind)) for before, whole in some
            ]
            sums = np.zeros((len(some), len(bounds), 2), np.int64)
            for reread in self.rereads:
                sums += count_bounded(patterns, bounds, reread(), kind)
            found += [
                Rule(before, whole, followed / occurred, followed, bounds=pair)
                for (before, whole), counts in zip(some, sums.tolist(), strict=True)
                for pair, (occurred, followed) in zip(bounds, counts, strict=True)
                if occurred and followed / occurred >= self.settings.min_confidence
            ]
        return tuple(found[row] for row in _order(np.array([rule.confidence for rule in found]), by_confidence, query))


def _order(confidences: np.ndarray, by_confidence: bool, query: Query) -> np.ndarray:
    keys = confidences if query.ascending else -confidences
    return (np.argsort(keys, kind="stable") if by_confidence else np.arange(len(keys)))[: query.top]
