"""`streamminer mine`"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamminer.cli.groups import json_option
from streamminer.cli.mining import Mining, mining_options
from streamminer.cli.present import mine_file, print_interval, print_results
from streamminer.cli.reading import Reading, trace_options
from streamminer.cli.scaling import Scale, scale_options
from streamminer.errors import StreamMinerError, UsageError
from streamminer.files import check_output

if TYPE_CHECKING:
    from streamminer.episodes.occurrences import Occurrences
    from streamminer.events import Batch, Stream
    from streamminer.snapshots.episodes import Mined
    from streamminer.snapshots.run import Snapshot

FILE = click.Path(path_type=Path, dir_okay=False)


@click.command()
@click.argument("traces", metavar="TRACE...", nargs=-1, required=True)
@mining_options
@trace_options
@scale_options
@json_option
@click.option("--output", type=FILE, help="Save all results (.json), or the episodes (.csv, .tsv, .jsonl, .parquet).")
@click.option("--rules-output", type=FILE, help="Save the rules as a table.")
@click.option("--occurrences", type=FILE, help="Save each minimal occurrence of each --pattern (.csv, .tsv, .jsonl).")
def command(
    traces: tuple[str, ...],
    mining: Mining,
    reading: Reading,
    scale: Scale,
    as_json: bool,
    output: Path | None,
    rules_output: Path | None,
    occurrences: Path | None,
) -> None:
    """Mine a trace, a recording, each trace in a folder, or - for standard input.

    \b
    Examples:
      streamminer mine run.smr
      streamminer mine run.smr --last mispredict
      streamminer mine run.smr --pattern '(l1d_miss & mispredict) -> stall'
    """
    from streamminer.views import json, tables

    check_output(output, traces, (".json", *tables.TABLE_SUFFIXES))
    check_output(rules_output, traces, tables.TABLE_SUFFIXES)
    check_output(occurrences, traces, tables.ROW_SUFFIXES)
    outputs = [path.resolve() for path in (output, rules_output, occurrences) if path]
    if occurrences and not mining.settings.patterns:
        raise UsageError("--occurrences needs a --pattern, such as --pattern 'l1d_miss -> stall'")
    if len(set(outputs)) < len(outputs):
        raise UsageError("each output needs a file of its own")
    if len(traces) > 1 or Path(traces[0]).is_dir():
        if outputs:
            raise UsageError("an output file holds one run: for several, use --json, which prints a line for each")
        _mine_each(expanded(traces), mining, reading, scale, as_json)
        return

    query = mining.printed(as_json or bool(output or rules_output))
    intervals: list[Mined] = []
    stream = _opened(traces[0], mining, reading)
    on_interval = intervals.append if as_json or output else lambda mined: print_interval(mined, stream, query, False)
    reports = isinstance(mining.settings.interval, int)
    with ExitStack() as stack:
        on_occurrences = stack.enter_context(_occurrence_writer(occurrences)) if occurrences else None
        hooks: dict[str, Any] = {"on_interval": on_interval if reports else None, "on_occurrences": on_occurrences}
        miner = mining.miner(stream.source, interval_query=replace(query, details=0, or_frequent=False), **hooks)
        if scale.shards > 1:
            from streamminer.cli.sharding import mined_in_shards

            stream = stack.enter_context(mined_in_shards(traces[0], stream, miner, scale))
        snapshot, failure = mine_file(stream, miner, query)
        if failure and not isinstance(failure, click.Abort) and not _worth_showing(snapshot, traces[0]):
            raise failure
        shown = snapshot if query == mining.printed(as_json) else miner.freeze(mining.printed(as_json), stream.status)()
    extra = {"intervals": list(map(json.mined_fields, intervals))} if reports else {}
    if output and output.suffix.lower() == ".json":
        json.save(output, snapshot, **extra)
    elif output:
        tables.write_table(
            [*snapshot.results, *intervals], "episodes" if mining.settings.searches else "patterns", output
        )
    if rules_output:
        tables.write_table([*snapshot.results, *intervals], "rules", rules_output)
    print_results(shown, as_json, failure, **extra)
    if failure:
        raise failure


def _opened(trace: str | Path, mining: Mining, reading: Reading) -> Stream:
    """A file is read only as far as `--to`. A pipe is drained, so that its writer can finish."""
    stream, end = reading.open(trace, columns=mining.columns()), mining.settings.end
    if end is None or not Path(trace).is_file():
        return stream

    def batches() -> Iterator[Batch]:
        for batch in stream:
            yield batch
            if len(batch) and batch.times[-1] >= end:
                stream.status.progress = 1.0
                return

    return replace(stream, batches=batches())


def _worth_showing(snapshot: Snapshot, trace: str) -> bool:
    """After a failure, a file can be mended and mined again; a pipe cannot, nor can a damaged recording."""
    return bool(snapshot.events) and not snapshot.complete and (not Path(trace).is_file() or trace.endswith(".smr"))


@contextmanager
def _occurrence_writer(path: Path) -> Iterator[Callable[[str, Occurrences], None]]:
    from streamminer.views.tables import row_writer

    with row_writer(path, ["pattern", "first_cycle", "last_cycle", "pc"]) as write:

        def write_all(name: str, found: Occurrences) -> None:
            pcs = (f"{pc:#x}" if pc else None for pc in found.pcs.tolist())
            for row in zip(repeat(name), found.starts.tolist(), found.ends.tolist(), pcs):
                write(row)

        yield write_all


def expanded(traces: Sequence[str]) -> list[Path]:
    """These paths, with the files of each folder in its place."""
    paths = []
    for trace in map(Path, traces):
        inside = (
            sorted(path for path in trace.iterdir() if path.is_file() and path.name[0] != ".")
            if trace.is_dir()
            else [trace]
        )
        if not inside:
            raise StreamMinerError(f"{trace}: the folder holds no trace")
        paths += inside
    return paths


def _mine_each(paths: list[Path], mining: Mining, reading: Reading, scale: Scale, as_json: bool) -> None:
    """One bad trace does not cost the others their results."""
    failures = []
    with scale.executor() as executor:
        jobs = [
            executor.submit(_mine_one, path.resolve() if scale.scheduler else path, mining, reading, as_json)
            for path in paths
        ]
        for job in jobs:
            try:
                print_results(job.result(), as_json)
                click.echo(nl=not as_json)
            except (StreamMinerError, OSError) as error:
                failures.append(str(error))
    if failures:
        raise StreamMinerError("\nstreamminer: ".join(failures))


def _mine_one(path: Path, mining: Mining, reading: Reading, as_json: bool) -> Snapshot:
    from streamminer.pipeline.whole import mine_with

    stream = _opened(path, mining, reading)
    return mine_with(mining.miner(stream.source), stream, mining.printed(as_json))
