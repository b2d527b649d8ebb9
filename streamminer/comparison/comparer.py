"""Compares two runs of one program, in one pass over each."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from streamminer.comparison.alignment import Alignment
from streamminer.comparison.differences import Breakdown, Spent, are_builds, by_cause, by_function, by_line
from streamminer.comparison.episode_changes import episode_changes
from streamminer.comparison.gate import pattern_rates
from streamminer.comparison.ledger import FIGURES, Ledger
from streamminer.comparison.model import Lesson, SpeedModel, lesson_of, model_of
from streamminer.comparison.options import Comparing
from streamminer.comparison.parts import Part, WarmUpEndedError
from streamminer.comparison.phasing import PhaseFinder, Phasing
from streamminer.comparison.rule_changes import RuleChanges
from streamminer.comparison.usage import cycles, even_edges
from streamminer.cycles.ranges import Point
from streamminer.cycles.stack import CoreCycles
from streamminer.cycles.summary import Summary
from streamminer.cycles.symbols import Symbols
from streamminer.episodes.blocks import limit_notes
from streamminer.episodes.blocks.rules import BlockMining, BlockRules
from streamminer.episodes.blocks.splitting import UNNUMBERED, BlockSplitter
from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import Batch, Stream
from streamminer.events.selection import one_core
from streamminer.option_kinds import keywords_of
from streamminer.options import Query, Settings
from streamminer.pipeline.miner import Miner
from streamminer.pipeline.plan import NO_ANALYSES, known_phases
from streamminer.results.blocks import spell_events
from streamminer.results.comparison import Change, Comparison, Pair

TIMELINE_POINTS = 1024
ENOUGH_EPISODES = 200


class Comparer:
    """Takes pairs of runs, and gives their comparison and what they teach about the two machines."""

    @keywords_of(Comparing)
    def __init__(self, options: Comparing) -> None:
        whole: dict[str, Any] = {"core": None, "start": None, "end": None, "max_length": options.max_length or 3}
        self._settings = options.part(Settings, rules="none", **whole, **NO_ANALYSES)
        self.block_mining = BlockMining(
            options.only_measure(), self._settings.longest, 1, options.min_confidence, options.keep, options.ignore
        )
        self._options, self._top, self._phase_model = options, options.top, known_phases(options)
        self._changes = RuleChanges(options.level_width, options.each_block_once)
        self._pairs: list[Pair] = []
        self._lessons: list[Lesson] = []

    def add(self, before: Stream, after: Stream, start: Point = None, end: Point = None) -> None:
        """Read one program's runs to their end. Raises `StreamMinerError` if they are not one program.

        `start` and `end` stand in for those of the options.
        """
        options = self._options
        start, end = start or options.start, end or options.end
        start = "0i" if start == 0 else start
        if isinstance(start, int) or isinstance(end, int):
            raise UsageError("a cycle can be found in the other run only from files: give `start` and `end` as Ni")
        parts = [Part(one_core(own, options.core), start, end) for own in (before, after)]
        while all(part.catch_up(max(own.warm_ups for own in parts)) for part in parts):
            with suppress(WarmUpEndedError):
                return self._add(parts, start, end)
        raise StreamMinerError("only one of the runs marks its warm-up: give `start`, which may be 0")

    def _add(self, parts: Sequence[Part], start: Point, end: Point) -> None:
        options, (before, after) = self._options, (part.stream for part in parts)
        alignment = Alignment(before, after, options.core, options.max_instructions, options.builds)
        sides = ((before, options.retiming), (after, False))
        miners = [Miner(**self._settings.keywords(retiming=own), source=stream.source) for stream, own in sides]
        finder, splitter, ledger = PhaseFinder(before.source, self._phase_model), BlockSplitter(), Ledger()
        for first, second in alignment:
            miners[0].sequence().stack.other = after.source
            miners[0].update(first)
            miners[1].update(second)
            if not alignment.parted:
                finder.update(first)
                ledger.update(splitter.update(first), first, second)
        for miner in miners:
            miner.finish()
        if mistakes := set(miners[0].mistakes(Query())) & set(miners[1].mistakes(Query())):
            raise StreamMinerError(min(mistakes))

        sources, builds = (before.source, after.source), alignment.parted
        is_series = any(source.series for source in sources)  # it has no order of events to mine, nor any PCs
        if is_series and start not in (None, "0i"):
            raise StreamMinerError("counts over intervals are compared from their beginning: leave out `start`")
        cores = [miner.sequence().stack.cores()[0] for miner in miners]
        totals = [float(core.marks[-1, 0]) if builds else alignment.instructions for core in cores]
        total, spent = totals[0], [cycles(core, np.array([0, own]))[0] for core, own in zip(cores, totals, strict=True)]
        modelled = ["cycles and IPC are modelled"] * any(own.modelled_time for own in sources)
        pair = Pair(
            before.source.name,
            after.source.name,
            _change("whole run", total, (total, *spent), after_instructions=round(totals[1]) if builds else None),
            before.source.machine,
            after.source.machine,
            notes=(*alignment.notes, *parts[0].regions.notes, *modelled),
            builds=builds,
            complete=before.status.complete and after.status.complete,
        )
        symbols = Symbols(max(sources, key=lambda source: (bool(source.programs), bool(source.functions))))
        if not is_series:
            each = [Symbols(source) if builds else symbols for source in sources]
            runs = [_breakdown(core, own, builds) for core, own in zip(cores, each, strict=True)]
            if builds and not options.builds and not are_builds(runs[0], runs[1], pair.before == pair.after):
                raise alignment.refusal("they have too little code in common: give `builds` if they do one job")
            pair = self._with_episodes(self._explained(pair, *runs), miners, totals)
        if builds:
            self._pairs.append(_checked_builds(pair, alignment, options.max_instructions, start, end))
            return
        phasing = finder.finish(total)
        timeline, phases = _timeline(cores, phasing, total), _by_phase(cores, phasing, total)
        pair = replace(pair, timeline=timeline, phases=phases, notes=(*pair.notes, *phasing.notes))
        if not is_series:
            ledger.update(splitter.finish(), Batch.empty(), Batch.empty())
            pair = self._with_blocks(pair, _located(ledger.finish(total), symbols), splitter, total)
        self._pairs.append(pair)
        self._lessons.append(lesson_of(sources, cores, total, miners[0].sequence().stack))

    def snapshot(self) -> Comparison:
        measure = self._settings.measures[0]
        return Comparison(tuple(self._pairs), self._changes.rows(self._top), measure, self._changes.level_width)

    def model(self) -> SpeedModel:
        """What `estimate` needs, learned from the pairs so far."""
        if any(pair.builds for pair in self._pairs):
            raise StreamMinerError("a model is learned from one build on two machines, not from two builds")
        return model_of(self._lessons)

    def _explained(self, pair: Pair, before: Breakdown, after: Breakdown) -> Pair:
        functions, names = [], before.functions | after.functions
        for name in names if any(names) else ():
            first, second = (run.functions.get(name, Spent()) for run in (before, after))
            figures = first.instructions, first.cycles.total(), second.cycles.total()
            later = second.instructions if pair.builds else None
            functions.append(_change(name or "(no symbol)", pair.overall.instructions, figures, "", later))
        return replace(
            pair,
            causes=by_cause(before, after),
            function_causes=by_function(before, after, self._top),
            line_causes=by_line(before, after, pair.builds, self._top),
            functions=tuple(sorted(functions, key=lambda own: (-own.after_cycles, own.name))[: self._top]),
        )

    def _with_episodes(self, pair: Pair, miners: Sequence[Miner], instructions: Sequence[float]) -> Pair:
        snapshots = [miner.snapshot(show="surprising", top=max(self._top or 0, ENOUGH_EPISODES)) for miner in miners]
        by_rate, by_cost, costliest = episode_changes(miners, snapshots, instructions, self._top)
        before, after = map(pattern_rates, snapshots)
        rates = {name: (before[name], after[name]) for name in before}
        return replace(pair, by_rate=by_rate, by_cost=by_cost, costliest=costliest, rates=rates)

    def _with_blocks(self, pair: Pair, places: pl.DataFrame, splitter: BlockSplitter, total: float) -> Pair:
        slowest = pl.col("after").arg_max()
        sums = places.group_by("block").agg(pl.col(FIGURES).sum(), pl.col("pc", "function").get(slowest))
        numbered = sums.filter(pl.col("block") != UNNUMBERED).sort("after", "block", descending=[True, False])
        timed = numbered.filter(pl.col("before") > 0, pl.col("after") > 0)
        rules = BlockRules(self.block_mining)
        splitter.mine(rules)
        before, after = ((timed["instructions"] / timed[side]).to_numpy() for side in ("before", "after"))
        self._changes.add(rules, (numbers := timed["block"].to_numpy()), before, after, splitter.runs[numbers])
        blocks = tuple(
            _change(f"block {number}", total, figures, _described(splitter.events(number), pc, function))
            for number, *figures, pc, function in numbered[: self._top].iter_rows()
        )
        notes = limit_notes(rules, splitter.found, is_full=len(numbered) < len(sums))
        return replace(pair, blocks=blocks, notes=pair.notes + notes)


@keywords_of(Comparing)
def compare(pairs: Iterable[tuple[Stream, Stream]], options: Comparing) -> Comparison:
    """Compare each `(before, after)`: one program on two machines, or two builds of it."""
    comparer = Comparer(**options.keywords(retiming=False))
    for before, after in pairs:
        comparer.add(before, after)
    return comparer.snapshot()


def _change(
    name: str, total: float, figures: Sequence[float], where: str = "", after_instructions: int | None = None
) -> Change:
    instructions, before, after = map(float, figures)
    later = instructions if after_instructions is None else after_instructions
    ipcs = instructions / before if before else 0.0, later / after if after else 0.0
    speedup = before / after if after else 0.0
    return Change(
        name, round(instructions), instructions / total, before, after, *ipcs, speedup, where, after_instructions
    )


def _breakdown(core: CoreCycles, symbols: Symbols, build: bool) -> Breakdown:
    """Up to the core's last commit."""
    summary = Summary([core], core.first_cycle, core.first_cycle + int(core.totals.sum()))
    return Breakdown(summary.result(symbols, [], None, None, None, True), build)


def _checked_builds(pair: Pair, alignment: Alignment, limit: int | None, *points: Point) -> Pair:
    """Only whole runs, or the stretches between functions, are the same work in two builds."""
    if limit or any(re.fullmatch(r"0*[1-9]\d*i", str(point)) for point in points):
        raise alignment.refusal("in two builds, only a function marks the same point: give one as `start` or `end`")
    if not pair.complete:
        raise alignment.refusal(f"two builds are compared whole, and one is incomplete: {'; '.join(alignment.notes)}")
    lacking = "; for lines, keep each ELF file, or give `before_elf` and `after_elf`" * (not pair.line_causes)
    note = f"these are two builds, so they are matched by function and line, on trust that they do one job{lacking}"
    return replace(pair, notes=(note, *pair.notes))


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
