"""Opens the runs that a `phases` command names, and prints its results."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamminer.cli.groups import Command
from streamminer.cli.present import with_progress
from streamminer.cli.reading import Reading, trace_options
from streamminer.errors import StreamMinerError
from streamminer.views.safe import printable

if TYPE_CHECKING:
    from streamminer.events import Batch, Stream
    from streamminer.phases.collector import Run


class Runs:
    """Remembers the streams that it opened, so that their notes come with the results."""

    def __init__(self, reading: Reading, core: int | None) -> None:
        self.reading, self.core = reading, core
        self._streams: list[Stream] = []

    def open(self, path: str) -> Run:
        if Path(path).suffix.lower() in (".npy", ".npz") and not self.reading.options["format"]:
            return _open_matrix(path)
        stream = self.reading.open(path)
        self._streams.append(stream)
        return with_progress(stream if self.core is None else replace(stream, batches=self._one_core(stream)))

    def present(
        self, result: Any, lines: Iterable[str], as_json: bool, notes: Sequence[str] = (), **extra: Any
    ) -> None:
        """Print a dataclass as JSON or `lines` as text, and the notes on standard error."""
        import msgspec

        notes = [*(note for stream in self._streams for note in stream.status.notes), *notes]
        if as_json:
            complete = all(stream.status.complete for stream in self._streams)
            fields = {"version": 1, **msgspec.to_builtins(result), **extra, "complete": complete, "notes": notes}
            lines = [msgspec.json.encode(fields).decode()]
        click.echo("\n".join(lines))
        for note in notes:
            click.echo(f"streamminer: {printable(note)}", err=True)

    def _one_core(self, stream: Stream) -> Iterator[Batch]:
        for batch in stream:
            yield batch[: len(batch) * (self.core == 0)] if batch.cores is None else batch[batch.cores == self.core]


def _open_matrix(path: str) -> Run:
    from tokenize import TokenError

    import numpy as np

    from streamminer.phases.vectors import Vectors

    try:
        matrix = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise StreamMinerError(f"{path}: not a .npy file of numbers ({error}): save one with numpy.save") from error
    return Vectors.of_matrix(matrix, path)


def run_options(command: Command) -> Command:
    """Gives a command `runs`."""

    @trace_options
    @click.option("--core", type=click.IntRange(0, 65_535), metavar="N", help="Use only this core's events.")
    @functools.wraps(command)
    def with_runs(reading: Reading, core: int | None, **values: Any) -> Any:
        return command(**values, runs=Runs(reading, core))

    return with_runs
