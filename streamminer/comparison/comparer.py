"""Compares runs of one program on two machines, in one pass over each."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from streamminer.comparison.alignment import Alignment
from streamminer.comparison.episode_changes import episode_changes
from streamminer.comparison.ledger import FIGURES, Ledger
from streamminer.comparison.model import Lesson, SpeedModel, lesson_of, model_of
from streamminer.comparison.phasing import PhaseFinder, Phasing
from streamminer.comparison.rule_changes import RuleChanges
from streamminer.comparison.usage import cycles, even_edges
from streamminer.cycles.stack import CoreCycles
from streamminer.cycles.summary import by_function
from streamminer.cycles.symbols import Symbols
from streamminer.episodes.blocks import limit_notes
from streamminer.episodes.blocks.rules import BlockMining, BlockRules
from streamminer.episodes.blocks.splitting import UNNUMBERED, BlockSplitter
from streamminer.errors import StreamMinerError
from streamminer.events import Batch, Stream
from streamminer.option_kinds import keywords_of
from streamminer.options import Comparing, Query, Settings
from streamminer.pipeline.miner import Miner
from streamminer.pipeline.plan import NO_ANALYSES, known_phases
from streamminer.results.blocks import spell_events
from streamminer.results.comparison import Change, Comparison, Pair

TIMELINE_POINTS = 1024


class Comparer:
    """Takes pairs of runs, and gives their comparison and what they teach about the two machines."""

    @keywords_of(Comparing)
    def __init__(self, options: Comparing) -> None:
        self._settings = options.part(Settings, core=None, rules="none", **NO_ANALYSES)
        self.block_mining = BlockMining(
            options.only_measure(), self._settings.longest, 1, options.min_confidence, options.keep, options.ignore
        )
        self._core, self._top, self._phase_model = options.core, options.top, known_phases(options)
        self._max_instructions = options.max_instructions
        self._changes = RuleChanges(options.level_width)
        self._pairs: list[Pair] = []
        self._lessons: list[Lesson] = []

    def add(self, before: Stream, after: Stream) -> None:
        """Read one program's runs to their end. Raises `StreamMinerError` if they are not one program."""
        alignment = Alignment(before, after, self._core, self._max_instructions)
        miners = [Miner(**self._settings.keywords(), source=stream.source) for stream in (before, after)]
        finder, splitter, ledger = PhaseFinder(before.source, self._phase_model), BlockSplitter(), Ledger()
        for first, second in alignment:
            miners[0].update(first)
            miners[1].update(second)
            finder.update(first)
            ledger.update(splitter.update(first), first, second)
        ledger.update(splitter.finish(), Batch.empty(), Batch.empty())
        for miner in miners:
            miner.finish()
        if mistakes := set(miners[0].mistakes(Query())) & set(miners[1].mistakes(Query())):
            raise StreamMinerError(min(mistakes))

        total = alignment.instructions
        symbols = Symbols(before.source if before.source.functions else after.source)
        cores, phasing = [miner.sequence().stack.cores()[0] for miner in miners], finder.finish(total)
        whole = np.array([0, total])
        pair = Pair(
            before.source.name,
            after.source.name,
            _change("whole run", total, (total, *(cycles(core, whole)[0] for core in cores))),
            before.source.machine,
            after.source.machine,
            _timeline(cores, phasing, total),
            _by_phase(cores, phasing, total),
            self._by_function(cores, symbols, total),
            notes=(*alignment.notes, *phasing.notes),
        )
        if not (before.source.series or after.source.series):  # a series has no order of events to mine
            pair = self._with_blocks(pair, _located(ledger.finish(total), symbols), splitter, total)
            by_rate, by_cost, costliest = episode_changes(miners[0], miners[1], total, self._top)
            pair = replace(pair, by_rate=by_rate, by_cost=by_cost, costliest=costliest)
        if before.source.modelled_time or after.source.modelled_time:
            pair = replace(pair, notes=(*pair.notes, "cycles and IPC are modelled"))
        self._pairs.append(pair)
        self._lessons.append(lesson_of((before.source, after.source), cores, total))

    def snapshot(self) -> Comparison:
        measure = self._settings.measures[0]
        return Comparison(tuple(self._pairs), self._changes.rows(self._top), measure, self._changes.level_width)

    def model(self) -> SpeedModel:
        """What `estimate` needs, learned from the pairs so far."""
        return model_of(self._lessons)

    def _by_function(self, cores: Sequence[CoreCycles], symbols: Symbols, total: float) -> tuple[Change, ...]:
        figures: dict[str, list[int]] = {}
        for side, core in enumerate(cores):
            for row in by_function(core, symbols):
                own = figures.setdefault(row.function or "(no symbol)", [0, 0, 0])
                own[0], own[1 + side] = own[0] + row.instructions * (side == 0), own[1 + side] + row.cycles
        ranked = sorted(figures, key=lambda name: (-figures[name][2], name))[: self._top]
        return tuple(_change(name, total, figures[name]) for name in ranked) if figures.keys() - {"(no symbol)"} else ()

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


@keywords_of(Comparing)
def compare(pairs: Iterable[tuple[Stream, Stream]], options: Comparing) -> Comparison:
    """Compare each `(before, after)`: one program on two machines."""
    comparer = Comparer(**options.keywords())
    for before, after in pairs:
        comparer.add(before, after)
    return comparer.snapshot()


def _change(name: str, total: float, figures: Sequence[float], where: str = "") -> Change:
    instructions, before, after = map(float, figures)
    before_ipc, after_ipc = (instructions / own if own else 0.0 for own in (before, after))
    speedup = before / after if after else 0.0
    return Change(name, round(instructions), instructions / total, before, after, before_ipc, after_ipc, speedup, where)


def _located(places: pl.DataFrame, symbols: Symbols) -> pl.DataFrame:
    pcs, slots = np.unique(places["pc"].to_numpy(), return_inverse=True)
    return places.with_columns(function=pl.Series(symbols.functions.of(pcs), dtype=pl.String).gather(slots))


def _described(events: Sequence[str], pc: int, function: str | None) -> str:
    """The place of a block's slowest instruction, and its events other than commits."""
    spelled = spell_events((name for name in events if name != "commit"), 60)
    return ": ".join(filter(None, [function or (f"{pc:#x}" if pc else ""), spelled]))


def _timeline(cores: Sequence[CoreCycles], phasing: Phasing, total: float) -> tuple[tuple[int, float, float, int], ...]:
    edges = even_edges(max(cores, key=lambda core: core.stretch), total, TIMELINE_POINTS)
    before, after = ((np.diff(edges) / np.maximum(cycles(core, edges), 1e-9)).tolist() for core in cores)
    phases = phasing.at((edges[:-1] + edges[1:]) / 2).tolist()
    return tuple(zip(map(int, edges[:-1]), before, after, phases, strict=True))


def _by_phase(cores: Sequence[CoreCycles], phasing: Phasing, total: float) -> tuple[Change, ...]:
    figures = np.column_stack([np.diff(phasing.edges), *(cycles(core, phasing.edges) for core in cores)])
    return tuple(
        _change(name, total, figures[phasing.labels == number].sum(axis=0), functions)
        for number, name, functions in phasing.phases
    )
