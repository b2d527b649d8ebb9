"""`streamminer blocks`"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamminer.cli.groups import json_option
from streamminer.cli.mining import Mining
from streamminer.cli.present import with_progress
from streamminer.cli.reading import Reading, trace_options
from streamminer.cli.some_mining import SEARCH, check_output, some_mining_options
from streamminer.errors import StreamMinerError, UsageError
from streamminer.views.safe import printable

if TYPE_CHECKING:
    from streamminer.episodes.blocks import BlockTable
    from streamminer.events import Stream
    from streamminer.pipeline.settings import Settings
    from streamminer.snapshots.blocks import Blocks


@click.command()
@click.argument("trace")
@click.option("--boundary", metavar="TYPE,...", help="A block ends with one of these (branch_backward,call,return).")
@click.option("--gap", type=int, metavar="N", help="A block also ends at a silence of N cycles.")
@click.option(
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Save every rule, block and confidence as a table (.csv, .tsv, .jsonl).",
)
@some_mining_options(*SEARCH, "count", "min_count", "min_confidence", "top", "start", "end")
@trace_options
@json_option
def command(
    trace: str,
    boundary: str | None,
    gap: int | None,
    output: Path | None,
    mining: Mining,
    reading: Reading,
    as_json: bool,
) -> None:
    """Split a run into its unique event sequences, number them, and mine each.

    A rule's confidence is 1 / (the number of blocks that hold it). The mining options apply inside each block,
    where position serves as time.

    \b
    Examples:
      streamminer blocks run.smr
      streamminer blocks alarms.csv --gap 60 --output rules.csv
    """
    import msgspec

    from streamminer.episodes.block_rules import BlockMining
    from streamminer.episodes.blocks import BlockTable, listed_blocks
    from streamminer.episodes.sequences import BOUNDARIES
    from streamminer.views import json, tables
    from streamminer.views.blocks_text import blocks_fields, blocks_lines

    settings = mining.settings
    tables.check_suffix(output, tables.ROW_SUFFIXES)
    check_output(output, [trace])
    if len(settings.searches) != 1 or settings.core == "each":
        raise UsageError("blocks take one --count, one --kind and one --core")
    (search,) = settings.searches.values()
    thresholds = settings.min_count or 1, settings.min_confidence
    in_block = BlockMining(search.measure, search.max_length, *thresholds, settings.keep, settings.ignore)
    boundaries = [name.strip() for name in (boundary or "").split(",") if name.strip()]
    stream, interrupted = reading.open(trace), False
    if _is_block_file(trace, reading):
        from simulator_adapters.maden import read_blocks

        lines = read_blocks(trace)
        snapshot = lambda top: listed_blocks(lines, in_block, top)  # noqa: E731
    else:
        table = BlockTable(in_block, boundaries or BOUNDARIES, gap)
        interrupted, snapshot = not _read_into(table, stream, settings, boundaries), table.snapshot
    if output:
        _write_rules(snapshot(settings.top), settings, output)
    blocks = snapshot(mining.query(as_json).top)
    as_line = msgspec.json.encode({"version": json.VERSION, **blocks_fields(blocks)}) if as_json else None
    click.echo(as_line or "\n".join(blocks_lines(blocks)))
    for note in stream.status.notes:
        click.echo(printable(f"streamminer: {note}"), err=True)
    if interrupted:
        raise click.Abort


def _is_block_file(trace: str, reading: Reading) -> bool:
    from simulator_adapters.formats import recognised_name

    return (reading.options["format"] or (Path(trace).is_file() and recognised_name(trace))) == "maden-blocks"


def _read_into(table: BlockTable, stream: Stream, settings: Settings, boundaries: list[str]) -> bool:
    """False if Ctrl-C stopped it. A miner that counts nothing checks the order of time, the types and the core."""
    from streamminer.pipeline.miner import Miner
    from streamminer.snapshots.run import Query

    checker = Miner(settings, source=stream.source, max_length=0)
    try:
        for batch in with_progress(stream):
            checker.update(batch)
            on_core = batch if settings.core is None or batch.cores is None else batch[batch.cores == settings.core]
            table.update(on_core.between(settings.start, settings.end))
    except KeyboardInterrupt:
        return False
    table.finish()
    if mistakes := checker.mistakes(Query(last=tuple(boundaries))):
        raise StreamMinerError(mistakes[0])
    return True


def _write_rules(blocks: Blocks, settings: Settings, path: Path) -> None:
    from streamminer.views.tables import row_writer

    spell = settings.measures[0].spell
    with row_writer(path, ["if", "then", "block", "confidence"]) as write:
        for rule in blocks.rules:
            for number in rule.blocks:
                write((spell(rule.before), spell(rule.episode), number, rule.confidence))
