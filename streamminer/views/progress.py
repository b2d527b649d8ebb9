"""A progress bar on standard error, if that is a terminal."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from streamminer.safe_text import printable
from streamminer.views import wording

if TYPE_CHECKING:
    from streamminer.events import Batch, Stream

QUIET_SECONDS = 1.0
"""A job shorter than this shows no bar."""


def with_progress(stream: Stream) -> Stream:
    """The same stream, with a bar while it is being read."""

    def batches() -> Iterator[Batch]:
        events = 0
        with progress_bar(lambda: (f"{stream.source.name}: {wording.compact(events)} events", stream.status.progress)):
            for batch in stream:
                events += len(batch)
                yield batch

    return replace(stream, batches=batches())


@contextmanager
def progress_bar(state: Callable[[], tuple[str, float | None]], shown: bool = True) -> Iterator[None]:
    """`state` gives the title, and the share that is done if it is known."""
    done = threading.Event()

    def draw() -> None:
        if not (shown and sys.stderr.isatty()) or done.wait(QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

        parts = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
        with Progress(*parts, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
            task = bar.add_task("", total=None)
            while not done.wait(0.2):
                title, share = state()
                bar.update(task, description=printable(title), completed=share or 0, total=None if share is None else 1)

    painter = threading.Thread(target=draw, name="progress", daemon=True)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()
