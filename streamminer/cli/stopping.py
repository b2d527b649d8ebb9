"""Lets Ctrl-C end the input rather than the command, so that the results so far can be shown."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from streamminer.events import Batch, Stream

STOPPED = "stopped by Ctrl-C: the results cover what had been read"


def was_stopped(stream: "Stream") -> bool:
    return STOPPED in stream.status.notes


@contextmanager
def first_ctrl_c() -> Iterator[Callable[[], bool]]:
    """Gives a function that tells whether Ctrl-C has come. A second Ctrl-C stops at once."""
    pressed = False

    def press(*_: object) -> None:
        nonlocal pressed
        pressed = True
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, press)
    try:
        yield lambda: pressed
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def stopping() -> Iterator[Callable[["Stream"], "Stream"]]:
    """Gives a wrapper whose streams end at the first Ctrl-C. The block then runs to its end, and the command fails."""

    def until_stopped(stream: "Stream") -> Iterator["Batch"]:
        for batch in stream:
            yield batch
            if stopped():
                stream.status.complete = False
                stream.status.notes.append(STOPPED)
                return

    with first_ctrl_c() as stopped:
        yield lambda stream: replace(stream, batches=until_stopped(stream))
    if stopped():
        raise click.Abort
