"""What the commands that work on finished runs do alike with their outputs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from streamminer.files import check_output
from streamminer.views.safe import printable

_FILE_OPTIONS = ("elf", "machine", "pc_file", "model", "phase_model")


def check_new(output: Path | None, traces: Iterable[str | Path], suffixes: Sequence[str] = ()) -> None:
    """`check_output`, where the files that the command's options name are inputs too."""
    options = click.get_current_context().params
    check_output(output, [*traces, *map(options.get, _FILE_OPTIONS)], suffixes)


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"streamminer: {printable(note)}", err=True)
