"""`streamminer blocks`"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamminer.cli.groups import json_option
from streamminer.cli.mining import Mining
from streamminer.cli.present import with_progress
from streamminer.cli.reading import Reading, trace_options
from streamminer.cli.results import check_new, tell
from streamminer.cli.some_mining import SEARCH, some_mining_options
from streamminer.cli.stopping import stopping
from streamminer.errors import StreamMinerError, UsageError
from streamminer.snapshots.blocks import COLUMNS, Blocks

if TYPE_CHECKING:
    from streamminer.episodes.blocks import BlockTable
    from streamminer.events import Batch, Stream
    from streamminer.pipeline.settings import Settings


@click.command()
@click.argument("trace")
@click.option("--boundary", metavar="TYPE,...", help="A block ends with one of these (branch_backward,call,return).")
@click.option("--gap", type=int, metavar="N", help="A block also ends at a silence of N cycles.")
@click.option(
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Save each rule with its blocks and confidence (.csv, .tsv, .jsonl).",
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
    from simulator_adapters.maden import read_blocks
    from streamminer.episodes.block_rules import BlockMining
    from streamminer.episodes.blocks import BlockTable, listed_blocks
    from streamminer.episodes.sequences import BOUNDARIES
    from streamminer.views import tables
    from streamminer.views.blocks_text import blocks_json, blocks_lines

    settings = mining.settings
    check_new(output, [trace], tables.ROW_SUFFIXES)
    if len(settings.searches) != 1 or settings.core == "each":
        raise UsageError("blocks take one --count, one --kind and one --core")
    (search,) = settings.searches.values()
    thresholds = settings.min_count or 1, settings.min_confidence
    in_block = BlockMining(search.measure, search.max_length, *thresholds, settings.keep, settings.ignore)
    boundaries = [name.strip() for name in (boundary or "").split(",") if name.strip()]
    with stopping() as stoppable:
        stream = stoppable(with_progress(reading.open(trace)))
        if _is_block_file(trace, reading):
            snapshot: Callable[[int | None], Blocks] = partial(listed_blocks, read_blocks(trace), in_block)
        else:
            table = BlockTable(in_block, boundaries or BOUNDARIES, gap)
            _read_into(table, stream, settings, boundaries)
            snapshot = table.snapshot
        blocks = snapshot(mining.query(as_json).top)
        click.echo(blocks_json(blocks) if as_json else "\n".join(blocks_lines(blocks)))
        tell(stream.status.notes)
    if output:
        with tables.row_writer(output, list(COLUMNS)) as write:
            for row in snapshot(settings.top).rows():
                write(row)


def _is_block_file(trace: str, reading: Reading) -> bool:
    from simulator_adapters.formats import recognised_name

    return (reading.options["format"] or (Path(trace).is_file() and recognised_name(trace))) == "maden-blocks"


def _read_into(table: BlockTable, stream: Stream, settings: Settings, boundaries: list[str]) -> None:
    """A miner of single events runs alongside, to check the types and the core that the options name."""
    from streamminer.comparison.cores import one_core
    from streamminer.episodes.blocks import check_ordered
    from streamminer.pipeline.miner import Miner
    from streamminer.snapshots.run import Query

    checker = Miner(settings, source=stream.source, max_length=1)

    def checked() -> Iterator[Batch]:
        for batch in stream:
            check_ordered(stream.source)
            checker.update(batch)
            yield batch.between(settings.start, settings.end)

    for batch in one_core(checked(), stream.source.name, settings.core if isinstance(settings.core, int) else None):
        table.update(batch)
    table.finish()
    if mistakes := checker.mistakes(Query(last=tuple(boundaries))):
        raise StreamMinerError(mistakes[0])
