"""Compares two runs of one program."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from streamminer.api.traces import Reading, Trace, is_file
from streamminer.comparison.gate import RUN_FIGURES, Gated, Subject, run_figures
from streamminer.comparison.options import Comparing
from streamminer.errors import StreamMinerError, UsageError
from streamminer.option_kinds import INPUTS, OUTPUT, keywords_of, option, several, text
from streamminer.options import COMMON, READING
from streamminer.tables.writing import SUFFIXES, write_table

if TYPE_CHECKING:
    from streamminer.results.comparison import Comparison, Pair

BRIEF_ROWS = 8


@dataclass(frozen=True, kw_only=True)
class CompareOptions(Gated, Reading, Comparing):
    FIGURES = ("speedup", *RUN_FIGURES)

    output: Sequence[str | Path] = option(
        (),
        several(OUTPUT, commas=False),
        COMMON,
        "Save the tables (.csv, .tsv, .jsonl, .parquet), or under any other name a model for `estimate`; or both.",
    )
    block_files: Sequence[str] = option(
        (),
        several(text("FILE"), commas=False, repeats=True),
        READING,
        "Maden's list of blocks, one for each pair; BEFORE and AFTER then hold `<block number> <IPC>` lines.",
        "--block-file",
    )
    before_elf: Sequence[str | Path] = option((), INPUTS, READING, "Like --elf, for BEFORE alone.")
    after_elf: Sequence[str | Path] = option((), INPUTS, READING, "Like --elf, for AFTER alone.")


def in_pairs(traces: Iterable[Trace]) -> list[tuple[Trace, Trace]]:
    traces = list(traces)
    if len(traces) % 2:
        raise UsageError(
            f"traces come in pairs, BEFORE AFTER: one program on two machines, but there are {len(traces)}"
        )
    return list(zip(traces[::2], traces[1::2], strict=True))


@keywords_of(CompareOptions)
def compare(pairs: Iterable[tuple[Trace, Trace]], options: CompareOptions) -> Comparison:
    """Compare each `(before, after)`: one program on two machines or two builds of it, and say why they differ."""
    pairs = list(pairs)
    paths = [trace for pair in pairs for trace in pair if isinstance(trace, str | PathLike)]
    models = [path for path in options.output if Path(path).suffix.lower() not in SUFFIXES]
    if paths.count("-") > 1:
        raise UsageError("only one run can come from standard input")
    if options.block_files and len(options.block_files) != len(pairs):
        raise UsageError("give one of `block_files` for each pair")
    if options.block_files and (
        models or options.max_instructions or options.phase_model or options.start or options.end
    ):
        raise UsageError("block files count no instructions: they take no range or `phase_model`, and train no model")
    for output in options.output:
        options.check_output(output, (*paths, *options.block_files))
    for path in set(paths) - {"-"}:
        Path(path).stat()  # a mistyped last name must not cost the wait for the others

    from simulator_adapters.formats.maden import read_block_runs, read_blocks
    from streamminer.comparison import Comparer
    from streamminer.comparison.rule_changes import compare_listed
    from streamminer.results.result import to_frame

    top = options.top or (BRIEF_ROWS if options.brief and len(models) == len(options.output) else None)
    comparer = Comparer(**options.keywords(Comparing, top=top, retiming=bool(models)))
    if options.block_files:
        programs = [
            (
                read_blocks(blocks),
                (str(before), *read_block_runs(str(before))),
                (str(after), *read_block_runs(str(after))),
            )
            for blocks, (before, after) in zip(options.block_files, pairs, strict=True)
        ]
        comparison = compare_listed(programs, comparer.block_mining, options.level_width, top, options.each_block_once)
    else:
        quietly = options.part(Reading, progress=False)
        for before, after in pairs:
            points = [_as_instructions(before, point, options) for point in (options.start, options.end)]
            first = options.stopping.guard(options.open(before, elf=options.before_elf or options.elf))
            comparer.add(first, quietly.open(after, elf=options.after_elf or options.elf), *points)
            if options.stopping.requested:
                return comparer.snapshot()
        comparison = comparer.snapshot()
    for output in options.output:
        if output not in models:
            write_table(to_frame(*comparison.every_table()), output)
    for output in models:
        try:
            comparer.model().save(output)
        except StreamMinerError as error:  # runs that can train no model still give their comparison
            error.result = comparison
            raise
    names = [[str(own) if is_file(own) else "" for own in pair] for pair in pairs]
    options.gate.check(comparison, (_subject(pair, *own) for pair, own in zip(comparison.pairs, names, strict=True)))
    return comparison


def _as_instructions(trace: Trace, point: int | str | None, options: CompareOptions) -> int | str | None:
    """A cycle of the first run as the instructions before it, which mark the same point in the second."""
    from streamminer.cycles.ranges import between
    from streamminer.events.selection import one_core

    if not isinstance(point, int) or not is_file(trace):
        return point
    earlier = between(one_core(options.open(trace), options.core), None, point)
    return f"{round(sum(batch.retired().sum() for batch in earlier))}i"


def _subject(pair: Pair, before: str, after: str) -> Subject:
    """All but the speed-up are figures of the second run."""
    whole = pair.overall
    instructions = whole.after_instructions or whole.instructions
    cycles = {row.cause: row.after_cycles for row in pair.causes}
    figures = {
        "speedup": whole.speedup or None,
        "ipc": whole.after_ipc,
        "cycles": whole.after_cycles or None,
        "instructions": instructions or None,
        **run_figures(cycles, {row.cause: row.after_events or 0 for row in pair.causes}, instructions),
        **{f"rate({name})": rate for name, (_, rate) in pair.rates.items()},
    }
    place = f"{after or pair.after} against {before or pair.before}"
    return Subject(place, figures, cycles or None, "" if pair.complete else "a run is incomplete")
