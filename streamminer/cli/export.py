"""`streamminer export`"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from streamminer.cli.mining import Mining
from streamminer.cli.present import with_progress
from streamminer.cli.reading import Reading, trace_options
from streamminer.cli.results import check_new, tell
from streamminer.cli.some_mining import SEARCH, some_mining_options
from streamminer.errors import UsageError

TRACKS = 5
MAX_TRACKS = 32

_CHOICE = ("count", "min_count", "min_frequency", "patterns", "sort", "show", "min_length", "first", "last", "distinct")
_EVENTS = ("rename", "group", "split_by_pc", "durations", "ipc_events", "ipc_classes", "ipc_max", "ipc_period")


@click.command()
@click.argument("trace")
@click.option("--output", type=click.Path(path_type=Path, dir_okay=False), required=True, help="The trace (.json).")
@click.option(
    "--top",
    "tracks",
    type=click.IntRange(1, MAX_TRACKS),
    default=TRACKS,
    metavar="N",
    help=f"Episodes that get a track ({TRACKS}).",
)
@some_mining_options(*SEARCH, *_CHOICE, *_EVENTS, "start", "end", "model")
@trace_options
def command(trace: str, output: Path, tracks: int, mining: Mining, reading: Reading) -> None:
    """Write a run's phases, IPC and episode occurrences as a trace for ui.perfetto.dev. One cycle shows as 1 us.

    \b
    Examples:
      streamminer export run.smr --output run.json
      streamminer export run.smr --pattern 'l2_miss -> stall' --from 100000 --to 200000 --output part.json
    """
    from replay_tools.recording import read_recording, write_recording
    from streamminer.pipeline.timeline import lay_out
    from streamminer.views.perfetto import origin_cycle, write_perfetto

    check_new(output, [trace])
    if reading.options["follow"]:
        raise UsageError("export needs a finished run: leave out --follow")
    query = replace(mining.query(as_json=False), top=tracks)
    if Path(trace).is_file():
        timeline = lay_out(lambda: with_progress(reading.open(trace)), mining.settings, query, mining.model)
    else:
        with TemporaryDirectory() as folder:  # a pipe cannot be read twice
            copy = Path(folder, "run.smr")
            write_recording(with_progress(reading.open(trace)), copy)
            timeline = lay_out(lambda: read_recording(copy), mining.settings, query, mining.model)
    write_perfetto(timeline, output)
    shifted = [f"time 0 is cycle {origin:,}"] if (origin := origin_cycle(timeline)) else []
    tell([*timeline.notes, *shifted, f"wrote {output}: open it at ui.perfetto.dev"])
