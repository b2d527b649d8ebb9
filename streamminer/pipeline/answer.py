"""Answers a query from counts: filter, rank, fold, form rules and describe."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from streamminer.episodes.bounded import BoundedRules
from streamminer.episodes.counting import count_episodes
from streamminer.episodes.detail import Examiner
from streamminer.episodes.occurrences import Tally
from streamminer.episodes.patterns import NamedPattern, episode_pattern
from streamminer.episodes.ranking import Scores, longer_counts, score
from streamminer.episodes.rules import RuleRows, find_rules
from streamminer.episodes.table import EpisodeTable
from streamminer.events import Batch
from streamminer.pipeline.intervals import Interval
from streamminer.pipeline.overview import count_types
from streamminer.pipeline.settings import Settings
from streamminer.snapshots.episodes import Detail, EpisodeRow, Measure, Mined, PatternRow, Rule, Span
from streamminer.snapshots.run import Query

COSTED_EPISODES = 200
"""Sorting by cost ranks this many of the most surprising episodes."""


@dataclass(frozen=True)
class Evidence:
    """One measure's counts from cycle `start` up to `end`. Nothing in it changes as the run goes on.

    Rows of `table` from `mined_rows` on were counted only because others need them.
    """

    settings: Settings
    measure: Measure
    span: Span
    core: int | None
    start: int
    end: int
    windows: int
    table: EpisodeTable
    mined_rows: int
    totals: np.ndarray
    intervals: tuple[Interval, ...]
    patterns: tuple[tuple[NamedPattern, Tally], ...]
    pattern_rules: tuple[Rule, ...]
    examiner: Examiner
    reread: Callable[[], Iterator[Batch]] | None
    _details: dict[int, Detail] = field(default_factory=dict)

    def answer(self, query: Query) -> Mined:
        first, last = (self.start, self.end - 1) if self.windows else (None, None)
        patterns = tuple(self._pattern_row(*named, query) for named in self.patterns)
        mined = Mined(
            self.measure, self.span, first, last, self.windows, 0, (), (), patterns, self.pattern_rules, self.core
        )
        if not len(self.table):
            return mined
        listed = self._listed()
        rows = self._sorted(np.flatnonzero(listed & self._shown(listed, query.show) & self._matching(query)), query)
        opened = self.table.rows_of([query.opened] if query.opened else [])
        rules = self._rules(np.union1d(np.flatnonzero(listed), opened) if query.opened else rows, opened, query)
        rows = np.concatenate([opened, rows[~np.isin(rows, opened)]])[: query.top]
        episodes = self.episode_rows(
            rows, len(rows) if query.sort == "cost" and query.top else max(query.details, len(opened))
        )
        return replace(mined, found=int(listed.sum()), episodes=episodes, rules=rules)

    def episode_rows(self, rows: np.ndarray, details: int) -> tuple[EpisodeRow, ...]:
        """These rows of the table, the first `details` of them described."""
        table = self.table
        counts, upper = table.counts[rows], table.upper[rows]
        trends = self._trends(rows)
        columns = (
            table.spell(rows),
            counts.tolist(),
            (counts / float(self.windows)).tolist(),
            np.where(upper > counts, upper.astype(object), np.array(None)).tolist(),
            self._scores.lift[rows].tolist(),
            self._scores.surprise[rows].tolist(),
            map(tuple, trends.tolist()),
            _changes(trends).tolist() if trends.shape[1] > 1 else [None] * len(rows),
            (
                self._detail(row) if index < details else self._details.get(row)
                for index, row in enumerate(rows.tolist())
            ),
        )
        return tuple(map(EpisodeRow, *columns))

    def _listed(self) -> np.ndarray:
        search, upper = self.settings.searches[self.measure], self.table.upper
        frequent = (upper >= (search.min_count or 1)) & (upper / float(self.windows) >= (search.min_frequency or 0))
        return frequent & (np.arange(len(upper)) < self.mined_rows)

    def _shown(self, listed: np.ndarray, show: str) -> np.ndarray:
        if show in ("all", "surprising"):
            return listed if show == "all" else self._scores.surprise >= 1
        return longer_counts(self.table, listed) < (self.table.counts if show == "closed" else 1)

    def _matching(self, query: Query) -> np.ndarray:
        table = self.table
        episodes = table.episodes
        matching = table.lengths >= query.min_length

        def among(wanted: Callable[[str], bool], types: np.ndarray) -> np.ndarray:
            return np.array([*map(wanted, table.names), False])[types].any(axis=1)

        if query.containing:
            matching &= among(lambda name: query.containing.casefold() in name.casefold(), episodes)
        for names, positions in ((query.first, np.zeros_like(table.lengths)), (query.last, table.lengths - 1)):
            if names:
                ends = np.take_along_axis(episodes, positions[:, None], axis=1) if table.kind == "serial" else episodes
                matching &= among(lambda name, names=names: name in names or name.partition("@")[0] in names, ends)  # type: ignore[misc]
        if query.distinct:
            ordered = np.sort(episodes, axis=1)
            matching &= ~((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1)
        return matching

    def _sorted(self, rows: np.ndarray, query: Query) -> np.ndarray:
        """Ties go to the more frequent, then the shorter, then by name, so the order depends on the run alone."""
        table, scores = self.table, self._scores
        rows = rows[
            np.lexsort((*table.name_ranks[table.by_name[rows]].T[::-1], table.lengths[rows], -table.counts[rows]))
        ]
        by_sort = {"count": table.counts, "lift": scores.lift, "length": table.lengths}
        keys = (
            _changes(self._trends(rows)) if query.sort == "change" else by_sort.get(query.sort, scores.surprise)[rows]
        )
        if query.sort == "cost":
            rows = rows[np.argsort(-keys, kind="stable")]
            costs = [self._detail(row).cost for row in rows[:COSTED_EPISODES].tolist()]
            keys = np.full(len(rows), np.nan)
            keys[: len(costs)] = [cost.cycles_at_stake if cost else np.nan for cost in costs]
        return rows[np.argsort(keys if query.ascending else -keys, kind="stable")]

    @cached_property
    def _scores(self) -> Scores:
        """Every counter is ranked on window frequencies; those that count otherwise take them from the sample."""
        table, window = self.table, self.examiner.cost_window
        if self.measure.count == "winepi":
            return score(table, table.counts, self.windows, self.totals / (self.end - self.start), window)
        sample = self.examiner.sample
        events = sample.events if sample.level else sample.events.between(self.start, self.end)
        cycles = (
            (self.examiner.end_cycle - self.examiner.start_cycle) / 2**sample.level
            if sample.level
            else self.end - self.start
        )
        counts = count_episodes(events.times, events.types, Measure("winepi", table.kind, window), table.episodes)
        return score(
            table, counts, cycles + window - 1, count_types(replace(events, names=table.names)) / cycles, window
        )

    def _trends(self, rows: np.ndarray) -> np.ndarray:
        """(rows, recent intervals) counts per 1,000 cycles."""
        trends = np.zeros((len(rows), len(self.intervals)))
        for column, interval in enumerate(self.intervals):
            table = interval.tables[self.measure]
            found = table.find(self.table.episodes[rows])
            trends[found >= 0, column] = table.counts[found[found >= 0]] * (1000 / (interval.end - interval.start))
        return trends

    def _detail(self, row: int) -> Detail:
        if row not in self._details:
            pattern = episode_pattern(self.table.spell(np.array([row]))[0], self.measure.kind)
            self._details[row] = self.examiner.describe(pattern, self.measure.window)
        return self._details[row]

    def _pattern_row(self, named: NamedPattern, tally: Tally, query: Query) -> PatternRow:
        count = getattr(tally, self.measure.count)
        detail = self.examiner.describe(named.pattern, self.measure.window) if query.details and count else None
        return PatternRow(named.name, named.pattern.text, count, count / max(self.windows, 1), detail)

    def _rules(self, rows: np.ndarray, opened: np.ndarray, query: Query) -> tuple[Rule, ...]:
        """The rules of `rows`, in the order of their episodes unless the query sorts by confidence."""
        if self.settings.rules == "none":
            return ()
        rules = find_rules(self.table, rows, self.settings.rules)
        if query.opened:
            rules = rules[np.isin(rules.wholes, opened) | np.isin(rules.befores, opened)]
        places = np.zeros(len(self.table), np.int64)
        places[rows] = np.arange(len(rows))
        rules = rules[np.argsort(places[rules.wholes], kind="stable")]
        by_confidence = query.sort == "confidence" or query.opened is not None
        if self.reread:
            spelled = [rule for rule in self._bounded(rules) if rule.confidence >= self.settings.min_confidence]
            confidences = np.array([rule.confidence for rule in spelled])
            return tuple(spelled[row] for row in _order(confidences, by_confidence, query))
        rules = rules[rules.confidences(self.table) >= self.settings.min_confidence]
        return tuple(
            rules[_order(rules.confidences(self.table), by_confidence, query)].spelled(self.table, self.windows)
        )

    def _bounded(self, rules: RuleRows) -> Sequence[Rule]:
        assert self.reread is not None
        sides = zip(self.table.spell(rules.befores), self.table.spell(rules.wholes), strict=True)
        wanted = [(before, whole, bounds) for before, whole in sides for bounds in self.settings.bounds]
        kind = self.measure.kind
        counter = BoundedRules(
            (episode_pattern(before, kind), episode_pattern(whole, kind), bounds) for before, whole, bounds in wanted
        )
        for batch in self.reread():
            counter.update(batch)
        return [
            Rule(before, whole, followed / occurred, followed, bounds=bounds)
            for (before, whole, bounds), (occurred, followed) in zip(wanted, counter.counts(), strict=True)
            if occurred
        ]


def _changes(trends: np.ndarray) -> np.ndarray:
    return trends[:, -1] - trends[:, :-1].mean(axis=1) if trends.shape[1] > 1 else np.zeros(len(trends))


def _order(confidences: np.ndarray, by_confidence: bool, query: Query) -> np.ndarray:
    keys = confidences if query.ascending else -confidences
    return (np.argsort(keys, kind="stable") if by_confidence else np.arange(len(keys)))[: query.top]
