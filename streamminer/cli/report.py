"""`streamminer report`"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamminer.cli.mine import expanded
from streamminer.cli.mining import Mining, mining_options
from streamminer.cli.present import mine_file, with_progress
from streamminer.cli.reading import Reading, trace_options
from streamminer.cli.results import check_new, tell
from streamminer.errors import StreamMinerError, UsageError
from streamminer.files import atomic_output

if TYPE_CHECKING:
    from streamminer.snapshots.comparison import Comparison
    from streamminer.snapshots.run import Snapshot

ROWS = 10
MOST_ROWS = 100


@click.command()
@click.argument("traces", metavar="TRACE...", nargs=-1, required=True)
@click.option("--output", type=click.Path(path_type=Path, dir_okay=False), required=True, help="The page (.html).")
@click.option("--bottom", type=click.IntRange(1), metavar="N", help=f"Chart the bottom N instead of the top {ROWS}.")
@click.option("--compare", is_flag=True, help="The traces are BEFORE AFTER pairs: one program on two machines.")
@mining_options
@trace_options
def command(
    traces: tuple[str, ...], output: Path, bottom: int | None, compare: bool, mining: Mining, reading: Reading
) -> None:
    """Write one HTML page that needs no network. A TRACE may also be a folder, or results saved as JSON.

    \b
    Examples:
      streamminer report run.smr --output run.html
      streamminer report narrow.smr wide.smr --compare --output both.html
    """
    from streamminer.views.json import load_snapshots
    from streamminer.views.report.selection import select

    size, from_bottom = bottom or mining.asked.top or ROWS, bool(bottom) or mining.asked.ascending
    if bottom and mining.asked.top:
        raise UsageError("give --top or --bottom, not both")
    if size > MOST_ROWS:
        raise UsageError(f"a report lists at most {MOST_ROWS} of each length: for more, use mine --output FILE.csv")
    if reading.options["follow"] and (compare or len(traces) > 1):
        raise UsageError("--follow takes one trace: leave it out for several")
    # A folder often holds the page of the last time.
    paths = [path for path in expanded(traces) if str(path) in traces or path.resolve() != output.resolve()]
    check_new(output, paths, (".html", ".htm"))
    saved = {path: _saved_kind(path) if reading.options["format"] is None else None for path in paths}
    runs, interrupted = [], False
    with atomic_output(output) as file:  # opened first, so that a wrong folder does not cost a long run
        comparisons = [_compared(paths, saved, mining, reading, size)] if compare else []
        for path in paths:
            if saved[path] == "comparison":
                comparisons.append(_load_comparison(path))
            elif saved[path]:
                runs += [select(snapshot, size, from_bottom, str(path)) for snapshot in load_snapshots(path)]
            else:
                snapshot, interrupted = _mine(path, mining, reading, size)
                runs.append(select(snapshot, size, from_bottom, str(path)))
            if interrupted:
                break
        from streamminer.views.report.page import render

        file.write(render(runs, comparisons, size, from_bottom).encode())
    tell([f"wrote {output}"])
    if interrupted:
        raise click.Abort


def _saved_kind(path: Path) -> str | None:
    """What `--json` wrote in this file: "results" or "comparison". None for a trace."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(1 << 16)
    if re.match(rb'\s*\{\s*"version"', start) and b'"final"' in start:
        return "results"
    if re.match(rb'\s*\{\s*("format":\s*"streamminer |"version":\s*\d+,\s*"(before_ipc|blocks)":)', start):
        raise StreamMinerError(f"{path}: a report takes traces, and what --json prints for mine, watch or compare")
    return "comparison" if re.match(rb'\s*\{\s*("version":\s*\d+,\s*)?"pairs":\s*\[', start) else None


def _mine(path: Path, mining: Mining, reading: Reading, size: int) -> tuple[Snapshot, bool]:
    """The run with its phases, from one pass, and whether Ctrl-C cut it short."""
    mining = replace(mining, settings=replace(mining.settings, phases=True))
    stream = reading.open(path, columns=mining.columns())
    query = replace(mining.asked, top=None, ascending=False, details=size)
    snapshot, failure = mine_file(stream, mining.miner(stream.source), query)
    if failure and not isinstance(failure, click.Abort):
        raise failure
    return snapshot, bool(failure)


def _load_comparison(path: Path) -> Comparison:
    from streamminer.views.comparison_text import load_comparison

    try:
        return load_comparison(json.loads(path.read_bytes()))
    except (ValueError, RecursionError, StreamMinerError) as error:
        raise StreamMinerError(f"{path}: {error}") from error


def _compared(
    paths: Sequence[Path], saved: dict[Path, str | None], mining: Mining, reading: Reading, size: int
) -> Comparison:
    from streamminer.comparison import compare

    if len(paths) % 2:
        raise UsageError(f"--compare takes BEFORE AFTER pairs, but there are {len(paths)} traces")
    for path in paths:
        if saved[path] or str(path) == "-" or path.is_fifo():
            raise StreamMinerError(f"{path}: --compare needs trace files; or report on what compare --json printed")
    settings = mining.settings
    if click.get_current_context().get_parameter_source("count") is click.core.ParameterSource.DEFAULT:
        settings = replace(settings, count="minepi")  # as in `compare`: the machines differ in their windows
    streams = (with_progress(reading.open(path)) for path in paths)
    return compare(zip(streams, streams, strict=True), settings, top=size, phase_model=mining.model)
