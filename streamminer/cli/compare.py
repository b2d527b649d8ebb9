"""`streamminer compare`"""

from functools import partial
from pathlib import Path

import click

from streamminer.cli.groups import json_option
from streamminer.cli.mining import Mining
from streamminer.cli.present import with_progress
from streamminer.cli.reading import Reading, trace_options
from streamminer.cli.results import check_new, tell
from streamminer.cli.some_mining import SEARCH, some_mining_options
from streamminer.cli.stopping import stopping, was_stopped
from streamminer.errors import UsageError

TEXT_ROWS = 8


@click.command()
@click.argument("traces", metavar="BEFORE AFTER [BEFORE AFTER]...", nargs=-1, required=True)
@click.option(
    "--output",
    "outputs",
    type=click.Path(path_type=Path, dir_okay=False),
    multiple=True,
    help="Save the tables (.csv, .tsv, .jsonl), or a model for `estimate` (any other name). Give it twice for both.",
)
@click.option("--top", "rows", type=int, metavar="N", help=f"Rows in each table ({TEXT_ROWS}; in JSON and files, all).")
@click.option("--level-width", type=float, metavar="IPC", help="Give IPC changes in levels, not as up, down or same.")
@click.option("--instructions", type=int, metavar="N", help="Compare only the first N instructions.")
@click.option(
    "--block-file",
    "block_files",
    metavar="FILE",
    multiple=True,
    help="Maden's list of blocks, one for each pair; BEFORE and AFTER then hold `<block number> <IPC>` lines.",
)
@some_mining_options(*SEARCH, "count", "min_count", "min_frequency", "min_confidence", "model", count="minepi")
@trace_options
@json_option
def command(
    traces: tuple[str, ...],
    outputs: tuple[Path, ...],
    rows: int | None,
    level_width: float | None,
    instructions: int | None,
    block_files: tuple[str, ...],
    mining: Mining,
    reading: Reading,
    as_json: bool,
) -> None:
    """Compare one program on two machines, aligned by retired instructions. Give several pairs to train a model.

    \b
    Examples:
      streamminer compare sort.narrow.smr sort.wide.smr
      streamminer compare sort.narrow.smr sort.wide.smr hash.narrow.smr hash.wide.smr --output wide.json
    """
    from streamminer.views.tables import ROW_SUFFIXES

    if len(traces) % 2:
        raise UsageError("traces come in pairs, BEFORE AFTER: one program on two machines")
    if traces.count("-") > 1:
        raise UsageError("only one run can come from standard input")
    pairs = list(zip(traces[::2], traces[1::2], strict=True))
    models = [path for path in outputs if path.suffix.lower() not in ROW_SUFFIXES]
    if block_files and len(block_files) != len(pairs):
        raise UsageError("give one --block-file for each pair")
    if block_files and (models or instructions or mining.model):
        raise UsageError(
            "block files count no instructions: they take no --instructions or --model, and train no model"
        )
    for output in outputs:
        check_new(output, (*traces, *block_files))
    for path in traces:
        if path != "-":
            Path(path).stat()  # a mistyped last name must not cost the wait for the others

    from simulator_adapters.maden import read_block_runs, read_blocks
    from streamminer.comparison.comparer import Comparer
    from streamminer.comparison.rule_changes import compare_listed
    from streamminer.views.comparison_text import comparison_json, comparison_lines, write_rows

    shown = TEXT_ROWS if rows is None and not as_json else rows
    top = shown if len(models) == len(outputs) else rows
    comparer = Comparer(
        mining.settings,
        top=top,
        level_width=level_width,
        phase_model=mining.model,
        max_instructions=instructions,
    )
    with stopping() as stoppable:
        if block_files:
            programs = [
                (read_blocks(blocks), (before, *read_block_runs(before)), (after, *read_block_runs(after)))
                for blocks, (before, after) in zip(block_files, pairs, strict=True)
            ]
            comparison = compare_listed(programs, comparer.block_mining, level_width, top)
        else:
            for before, after in pairs:
                first = reading.open(before)
                comparer.add(stoppable(with_progress(first)), reading.open(after), partial(was_stopped, first))
                if was_stopped(first):
                    break
            comparison = comparer.snapshot()
        click.echo(comparison_json(comparison) if as_json else "\n".join(comparison_lines(comparison, shown)))
        for (before, _), pair in zip(pairs, comparison.pairs, strict=False):
            tell(f"{before}: " * (len(pairs) > 1) + note for note in pair.notes)
    for output in sorted(outputs, key=models.__contains__):  # runs that can train no model still give their tables
        if output in models:
            comparer.model().save(output)
        else:
            write_rows(comparison.rows(), output)
