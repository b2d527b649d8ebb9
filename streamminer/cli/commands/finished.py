"""The commands on finished traces."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from streamminer.api import comparing, mining, pages, traces
from streamminer.api.outputs import Output
from streamminer.cli.flags import command, json_flag
from streamminer.cli.terminal import print_interval, print_lines, print_snapshot, run, tell

trace_argument = click.argument("trace")
traces_argument = click.argument("paths", metavar="TRACE...", nargs=-1, required=True)


@command(mining.MineOptions)
@traces_argument
@json_flag
def mine(paths: tuple[str, ...], as_json: bool, options: mining.MineOptions) -> None:
    """Mine a trace, a recording, each trace in a folder, or - for standard input.

    \b
    Examples:
      streamminer mine run.smr
      streamminer mine run.smr --last mispredict
      streamminer mine run.smr --pattern '(l1d_miss & mispredict) -> stall'
    """
    if len(paths) > 1 or Path(paths[0]).is_dir():
        for snapshot in mining.mine_each(paths, **options.keywords(brief=not as_json)):
            print_snapshot(snapshot, as_json)
            click.echo(nl=not as_json)
        return
    as_they_end = options.reports_intervals and not (as_json or options.output or options.rules_output)
    on_interval = partial(print_interval, as_json=False, query=options.query(brief=True)) if as_they_end else None
    kept = Output() if as_json and options.reports_intervals else None
    show = partial(print_snapshot, as_json=as_json, intervals=kept)
    run(mining.mine, paths[0], options, show, brief=not as_json, on_interval=kept.add if kept else on_interval)


@command(mining.BlockOptions)
@trace_argument
@json_flag
def blocks(trace: str, as_json: bool, options: mining.BlockOptions) -> None:
    """Split a run into its unique event sequences, number them, and mine each.

    A rule's confidence is 1 / (the number of blocks that hold it). The mining options apply inside each block,
    where position serves as time.

    \b
    Examples:
      streamminer blocks run.smr
      streamminer blocks alarms.csv --gap 60 --output rules.csv
    """
    from streamminer.views.text.mining import blocks_lines

    def show(result: Any) -> None:
        print_lines([result.to_json()] if as_json else blocks_lines(result))

    run(mining.blocks, trace, options, show, brief=not as_json)


@command(comparing.CompareOptions)
@click.argument("paths", metavar="BEFORE AFTER [BEFORE AFTER]...", nargs=-1, required=True)
@json_flag
def compare(paths: tuple[str, ...], as_json: bool, options: comparing.CompareOptions) -> None:
    """Say why two runs differ: one program on two machines, or two builds of it. For more runs, see `study`.

    \b
    Examples:
      streamminer compare sort.narrow.smr sort.wide.smr
      streamminer compare slow.smr fixed.smr --from kernel --fail-if 'speedup < 1.1'
      streamminer compare sort.narrow.smr sort.wide.smr hash.narrow.smr hash.wide.smr --output wide.json
    """
    from streamminer.views.text.comparison import comparison_lines

    def show(result: Any) -> None:
        print_lines([result.to_json()] if as_json else comparison_lines(result, options.top or comparing.BRIEF_ROWS))
        for before, pair in zip(paths[::2], result.pairs, strict=False):
            tell(f"{before}: " * (len(paths) > 2) + note for note in pair.notes)
        if len(paths) > 2 and not (options.output or options.block_files):
            tell([f"these are {len(paths) // 2} separate pairs; `study` sets every run against one baseline"])

    run(comparing.compare, comparing.in_pairs(paths), options, show, brief=not as_json)


@command(pages.ReportOptions)
@traces_argument
def report(paths: tuple[str, ...], options: pages.ReportOptions) -> None:
    """Write one HTML page that needs no network. A TRACE may also be a folder, or results saved as JSON.

    \b
    Examples:
      streamminer report run.smr --output run.html
      streamminer report narrow.smr wide.smr --compare --output both.html
    """
    run(pages.report, paths, options)


@command(pages.ExportOptions)
@trace_argument
def export(trace: str, options: pages.ExportOptions) -> None:
    """Write a run's phases, IPC and episode occurrences as a trace for ui.perfetto.dev. One cycle shows as 1 us.

    \b
    Examples:
      streamminer export run.smr --output run.json
      streamminer export run.smr --pattern 'l2_miss -> stall' --from 100000 --to 200000 --output part.json
    """
    run(pages.export, trace, options)


@command(traces.Converting)
@trace_argument
def convert(trace: str, options: traces.Converting) -> None:
    """Turn any trace into a recording, which is small and the fastest to read, or into a table.

    \b
    Examples:
      streamminer convert gem5.log.gz --output run.smr
      streamminer convert run.smr --output run.csv

    Names that end in .csv, .tsv, .txt, .jsonl or .parquet give tables; add .gz, .xz, .bz2 or .zst to compress
    one. From a pipe or with --follow, Ctrl-C ends the output where it is.
    """
    run(traces.convert, trace, options, stopping_fails=False)
