"""Compares runs of one program on two machines, in one pass over each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from streamminer.comparison.alignment import Alignment
from streamminer.comparison.clock import Clock
from streamminer.comparison.episode_changes import episode_changes
from streamminer.comparison.ledger import FIGURES, Ledger
from streamminer.comparison.model import Lesson, SpeedModel, lesson_of, model_of
from streamminer.comparison.phasing import PhaseFinder, Phasing
from streamminer.comparison.rule_changes import RuleChanges
from streamminer.episodes.block_rules import BlockMining, BlockRules
from streamminer.episodes.blocks import limit_notes
from streamminer.episodes.sequences import UNNUMBERED, BlockSplitter
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Functions, Stream
from streamminer.phases import PhaseModel
from streamminer.pipeline.miner import Miner
from streamminer.pipeline.settings import Settings
from streamminer.snapshots.blocks import spell_events
from streamminer.snapshots.comparison import Change, Comparison, Pair
from streamminer.snapshots.run import Query
from streamminer.symbols import function_names

TIMELINE_POINTS = 1024


class Comparer:
    """Takes pairs of runs, and gives their comparison and what they teach about the two machines.

    Args:
        settings: how episodes and blocks are mined, and the core. The default counts minepi, since the number
            of windows differs between machines and the number of instructions does not.
        top: the most rows in each table; None for all.
        level_width: the IPC step of the levels in `rule => change`; None for up, down and same.
        phase_model: names the phases; without one, each pair's are found in its first run.
        max_instructions: compare only this many.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        top: int | None = 10,
        level_width: float | None = None,
        phase_model: PhaseModel | None = None,
        max_instructions: int | None = None,
    ) -> None:
        settings = settings or Settings(count="minepi")
        if not settings.searches:
            raise UsageError("a comparison mines episodes: give a --max-length of 1 or more")
        if len(settings.searches) > 1 or settings.core == "each":
            raise UsageError("a comparison takes one --count, one --kind and one --core")
        if settings.start is not None or settings.end is not None:
            raise UsageError("a comparison takes no --from or --to: a cycle is another instruction on each machine")
        if max_instructions is not None and max_instructions < 1:
            raise UsageError(f"--instructions must be at least 1, not {max_instructions}")
        self._core = settings.core if isinstance(settings.core, int) else None
        self._settings, self._top = (
            replace(settings, core=None, rules="none", phases=False, blocks=False),
            Query(top=top).top,
        )
        (search,) = settings.searches.values()
        choices = {name: getattr(settings, name) for name in ("min_confidence", "keep", "ignore")}
        self.block_mining = BlockMining(search.measure, search.max_length, **choices)
        self._phase_model, self._max_instructions = phase_model, max_instructions
        self._changes = RuleChanges(level_width)
        self._pairs: list[Pair] = []
        self._lessons: list[Lesson] = []

    def add(self, before: Stream, after: Stream, stopped: Callable[[], bool] = bool) -> None:
        """Read one program's runs to their end. Raises `StreamMinerError` if they are not one program.

        A run that ends early is refused too, unless `stopped` then says that the caller ended it.
        """
        alignment = Alignment(before, after, self._core, self._max_instructions, stopped)
        clocks = [Clock(stream.source.series) for stream in (before, after)]
        miners = [Miner(self._settings, source=stream.source) for stream in (before, after)]
        finder, splitter, ledger = PhaseFinder(before.source, self._phase_model), BlockSplitter(), Ledger()
        for first, second in alignment:
            miners[0].update(first)
            miners[1].update(second)
            finder.update(first)
            ledger.update(splitter.update(first), clocks[0].update(first), clocks[1].update(second))
        ledger.update(splitter.finish(), clocks[0].finish(), clocks[1].finish())
        for miner in miners:
            miner.finish()
        if mistakes := set(miners[0].mistakes(Query())) & set(miners[1].mistakes(Query())):
            raise StreamMinerError(min(mistakes))

        total = alignment.instructions
        phasing, places = (
            finder.finish(total),
            _located(ledger.finish(total), before.source.functions or after.source.functions),
        )
        whole = np.array([0, total])
        pair = Pair(
            before.source.name,
            after.source.name,
            _change("whole run", total, (total, *(clock.cycles(whole)[0] for clock in clocks))),
            before.source.machine,
            after.source.machine,
            _timeline(clocks, phasing, total),
            _by_phase(clocks, phasing, total),
            self._by_function(places, total),
            notes=(*alignment.notes, *phasing.notes),
        )
        if not (before.source.series or after.source.series):  # a series has no order of events to mine
            pair = self._with_blocks(pair, places, splitter, total)
            by_rate, by_cost, costliest = episode_changes(miners[0], miners[1], total, self._top)
            pair = replace(pair, by_rate=by_rate, by_cost=by_cost, costliest=costliest)
        if before.source.modelled_time or after.source.modelled_time:
            pair = replace(pair, notes=(*pair.notes, "cycles and IPC are modelled"))
        self._pairs.append(pair)
        self._lessons.append(lesson_of((before.source, after.source), clocks, total))

    def snapshot(self) -> Comparison:
        measure = self._settings.measures[0]
        return Comparison(tuple(self._pairs), self._changes.rows(self._top), measure, self._changes.level_width)

    def model(self) -> SpeedModel:
        """What `estimate` needs, learned from the pairs so far."""
        return model_of(self._lessons)

    def _by_function(self, places: pl.DataFrame, total: float) -> tuple[Change, ...]:
        if places["function"].null_count() == len(places):
            return ()
        sums = places.group_by(pl.col("function").fill_null("(no symbol)")).agg(pl.col(FIGURES).sum())
        ranked = sums.sort("after", "function", descending=[True, False])[: self._top]
        return tuple(_change(name, total, figures) for name, *figures in ranked.iter_rows())

    def _with_blocks(self, pair: Pair, places: pl.DataFrame, splitter: BlockSplitter, total: float) -> Pair:
        slowest = pl.col("after").arg_max()
        sums = places.group_by("block").agg(pl.col(FIGURES).sum(), pl.col("pc", "function").get(slowest))
        numbered = sums.filter(pl.col("block") != UNNUMBERED).sort("after", "block", descending=[True, False])
        timed = numbered.filter(pl.col("before") > 0, pl.col("after") > 0)
        rules = BlockRules(self.block_mining)
        splitter.mine(rules)
        ipcs = ((timed["instructions"] / timed[side]).to_numpy() for side in ("before", "after"))
        self._changes.add(rules, timed["block"].to_numpy(), *ipcs)
        blocks = tuple(
            _change(f"block {number}", total, figures, _described(splitter.events(number), pc, function))
            for number, *figures, pc, function in numbered[: self._top].iter_rows()
        )
        notes = limit_notes(rules, splitter.found, is_full=len(numbered) < len(sums))
        return replace(pair, blocks=blocks, notes=pair.notes + notes)


def compare(pairs: Iterable[tuple[Stream, Stream]], settings: Settings | None = None, **options: Any) -> Comparison:
    """Compare each `(before, after)`: one program on two machines. The arguments are those of `Comparer`."""
    comparer = Comparer(settings, **options)
    for before, after in pairs:
        comparer.add(before, after)
    return comparer.snapshot()


def _change(name: str, total: float, figures: Sequence[float], where: str = "") -> Change:
    instructions, before, after = map(float, figures)
    before_ipc, after_ipc = (instructions / cycles if cycles else 0.0 for cycles in (before, after))
    speedup = before / after if after else 0.0
    return Change(name, round(instructions), instructions / total, before, after, before_ipc, after_ipc, speedup, where)


def _located(places: pl.DataFrame, functions: Functions) -> pl.DataFrame:
    pcs, slots = np.unique(places["pc"].to_numpy(), return_inverse=True)
    return places.with_columns(function=pl.Series(function_names(functions, pcs), dtype=pl.String).gather(slots))


def _described(events: Sequence[str], pc: int, function: str | None) -> str:
    """The place of a block's slowest instruction, and its events other than commits."""
    spelled = spell_events((name for name in events if name != "commit"), 60)
    return ": ".join(filter(None, [function or (f"{pc:#x}" if pc else ""), spelled]))


def _timeline(clocks: Sequence[Clock], phasing: Phasing, total: float) -> tuple[tuple[int, float, float, int], ...]:
    edges = max(clocks, key=lambda clock: clock.stretch).edges(total, TIMELINE_POINTS)
    before, after = ((np.diff(edges) / np.maximum(clock.cycles(edges), 1e-9)).tolist() for clock in clocks)
    phases = phasing.at((edges[:-1] + edges[1:]) / 2).tolist()
    return tuple(zip(map(int, edges[:-1]), before, after, phases, strict=True))


def _by_phase(clocks: Sequence[Clock], phasing: Phasing, total: float) -> tuple[Change, ...]:
    figures = np.column_stack([np.diff(phasing.edges), *(clock.cycles(phasing.edges) for clock in clocks)])
    return tuple(
        _change(name, total, figures[phasing.labels == number].sum(axis=0), functions)
        for number, name, functions in phasing.phases
    )
