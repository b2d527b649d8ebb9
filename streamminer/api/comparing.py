"""Compares one program on two machines."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from streamminer.api.estimating import estimate as estimate
from streamminer.api.traces import Reading, Trace
from streamminer.errors import StreamMinerError, UsageError
from streamminer.option_kinds import OUTPUT, keywords_of, option, several, text
from streamminer.options import COMMON, READING, Comparing
from streamminer.tables.writing import SUFFIXES, write_table

if TYPE_CHECKING:
    from streamminer.results.comparison import Comparison

BRIEF_ROWS = 8


@dataclass(frozen=True, kw_only=True)
class CompareOptions(Reading, Comparing):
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


def in_pairs(traces: Iterable[Trace]) -> list[tuple[Trace, Trace]]:
    traces = list(traces)
    if len(traces) % 2:
        raise UsageError(
            f"traces come in pairs, BEFORE AFTER: one program on two machines, but there are {len(traces)}"
        )
    return list(zip(traces[::2], traces[1::2], strict=True))


@keywords_of(CompareOptions)
def compare(pairs: Iterable[tuple[Trace, Trace]], options: CompareOptions) -> Comparison:
    """Compare each `(before, after)`: one program on two machines, aligned by retired instructions."""
    pairs = list(pairs)
    paths = [trace for pair in pairs for trace in pair if isinstance(trace, str | PathLike)]
    models = [path for path in options.output if Path(path).suffix.lower() not in SUFFIXES]
    if paths.count("-") > 1:
        raise UsageError("only one run can come from standard input")
    if options.block_files and len(options.block_files) != len(pairs):
        raise UsageError("give one of `block_files` for each pair")
    if options.block_files and (models or options.max_instructions or options.phase_model):
        raise UsageError(
            "block files count no instructions: they take no `max_instructions` or `phase_model`, and train no model"
        )
    for output in options.output:
        options.check_output(output, (*paths, *options.block_files))
    for path in set(paths) - {"-"}:
        Path(path).stat()  # a mistyped last name must not cost the wait for the others

    from simulator_adapters.formats.maden import read_block_runs, read_blocks
    from streamminer.comparison import Comparer
    from streamminer.comparison.rule_changes import compare_listed
    from streamminer.results.result import to_frame

    top = options.top or (BRIEF_ROWS if options.brief and len(models) == len(options.output) else None)
    comparer = Comparer(**options.keywords(Comparing, top=top))
    if options.block_files:
        programs = [
            (
                read_blocks(blocks),
                (str(before), *read_block_runs(str(before))),
                (str(after), *read_block_runs(str(after))),
            )
            for blocks, (before, after) in zip(options.block_files, pairs, strict=True)
        ]
        comparison = compare_listed(programs, comparer.block_mining, options.level_width, top)
    else:
        quietly = options.part(Reading, progress=False)
        for before, after in pairs:
            comparer.add(options.stopping.guard(options.open(before)), quietly.open(after))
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
    return comparison
