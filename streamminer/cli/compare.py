"""`streamminer compare`"""

from pathlib import Path

import click

from streamminer.cli.groups import json_option
from streamminer.cli.mining import Mining
from streamminer.cli.phases.runs import check_output
from streamminer.cli.present import with_progress
from streamminer.cli.reading import Reading, trace_options
from streamminer.cli.some_mining import SEARCH, phase_model_option, some_mining_options
from streamminer.cli.stopping import STOPPED, stopping
from streamminer.errors import UsageError
from streamminer.views.safe import printable

TEXT_ROWS = 8


@click.command()
@click.argument("traces", metavar="BEFORE AFTER [BEFORE AFTER]...", nargs=-1, required=True)
@click.option("--output", type=click.Path(dir_okay=False), help="Save a model for `estimate`.")
@click.option("--top", "rows", type=int, metavar="N", help=f"Rows in each table ({TEXT_ROWS}; in JSON, all).")
@click.option("--level-width", type=float, metavar="IPC", help="Give IPC changes in levels, not as up, down or same.")
@click.option("--instructions", type=int, metavar="N", help="Compare only the first N instructions.")
@click.option(
    "--block-file",
    "block_files",
    metavar="FILE",
    multiple=True,
    help="Maden's list of blocks, one for each pair; BEFORE and AFTER then hold `<block number> <IPC>` lines.",
)
@phase_model_option
@some_mining_options(*SEARCH, "count", "min_count", "min_frequency", "min_confidence", count="minepi")
@trace_options
@json_option
def command(
    traces: tuple[str, ...],
    output: str | None,
    rows: int | None,
    level_width: float | None,
    instructions: int | None,
    block_files: tuple[str, ...],
    phase_model: str | None,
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
    if len(traces) % 2:
        raise UsageError("traces come in pairs, BEFORE AFTER: one program on two machines")
    if traces.count("-") > 1:
        raise UsageError("only one run can come from standard input")
    pairs = list(zip(traces[::2], traces[1::2], strict=True))
    if block_files and (len(block_files) != len(pairs) or output or instructions or phase_model):
        raise UsageError("give one --block-file for each pair, and no --output, --instructions or --phase-model")
    check_output(output, filter(None, (*traces, phase_model, reading.options["elf"])))
    for path in traces:
        if path != "-":
            Path(path).stat()  # a mistyped last name must not cost the wait for the others

    from simulator_adapters.maden import read_block_runs, read_blocks
    from streamminer.comparison.comparer import Comparer
    from streamminer.comparison.rule_changes import compare_listed
    from streamminer.phases import load_model
    from streamminer.views.comparison_text import comparison_json, comparison_lines

    top = TEXT_ROWS if rows is None and not as_json else rows
    comparer = Comparer(
        mining.settings,
        top=top,
        level_width=level_width,
        phase_model=load_model(phase_model) if phase_model else None,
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
                comparer.add(stoppable(with_progress(first)), reading.open(after))
                if STOPPED in first.status.notes:
                    break
            comparison = comparer.snapshot()
        click.echo(comparison_json(comparison) if as_json else "\n".join(comparison_lines(comparison)))
        for pair in comparison.pairs:
            for note in pair.notes:
                click.echo(printable(f"streamminer: {pair.before}: {note}"), err=True)
    if output:
        comparer.model().save(output)
