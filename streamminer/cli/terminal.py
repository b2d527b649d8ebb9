"""What the commands do with the terminal: results on standard output, notes on standard error, and signals."""

from __future__ import annotations

import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from streamminer.cli.flags import with_flags
from streamminer.option_kinds import Options
from streamminer.safe_text import printable

if TYPE_CHECKING:
    from streamminer.api.outputs import Output
    from streamminer.events.selection import Stop
    from streamminer.results.episodes import Mined
    from streamminer.results.run import Snapshot

Outcome = TypeVar("Outcome")

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_WRITING = threading.Lock()


@contextmanager
def on_signals(handler: Callable[..., object]) -> Iterator[None]:
    """Ctrl-C, `kill` and a closed terminal all go to `handler`, unless they are ignored, as under nohup."""
    before = {number: signal.getsignal(number) for number in ENDING_SIGNALS}
    before = {number: own for number, own in before.items() if own != signal.SIG_IGN}
    for number in before:
        signal.signal(number, handler)
    try:
        yield
    finally:
        for number, own in before.items():
            signal.signal(number, own)


@contextmanager
def stopping(fails: bool = True) -> Iterator[Stop]:
    """The first signal ends the input rather than the command, where there are results so far; a second ends both."""
    from streamminer.events.selection import Stop

    stop, signals = Stop(), list[float]()

    def handle(number: int, _: object) -> None:
        signals.append(time.monotonic())
        echoed = number != signal.SIGINT and signals[-1] - signals[0] < 1  # `timeout` and a closed terminal send two
        if (signals[1:] and not echoed) or not stop.guarding:
            raise KeyboardInterrupt
        stop.requested = True

    with on_signals(handle):
        yield stop
    if signals and fails:
        raise click.Abort


def run(
    function: Callable[..., Outcome],
    subject: Any,
    options: Options,
    show: Callable[[Outcome], object] = id,
    stopping_fails: bool = True,
    **changes: Any,
) -> None:
    """Call a function of the library, and `show` its result, or what there is of it after a failure."""
    _failure.clear()
    with stopping(stopping_fails) as stop:
        try:
            result = function(subject, **options.keywords(stop=stop, progress=True, **changes))
        except (Exception, KeyboardInterrupt) as error:
            if (partial := getattr(error, "result", None)) is not None and not isinstance(error, BrokenPipeError):
                _failure[:] = ["interrupted" if isinstance(error, KeyboardInterrupt) else str(error) or repr(error)]
                show(partial)
            raise
        show(result)


_failure: list[str] = []


def print_snapshot(snapshot: Snapshot, as_json: bool, intervals: Output | None = None) -> None:
    from streamminer.views import wording
    from streamminer.views.text.mining import result_lines

    failure = {"failure": with_flags(_failure[0])} if _failure else {}
    if intervals:
        intervals.write_json(snapshot, sys.stdout.buffer, **failure)
    else:
        print_lines([snapshot.to_json(**failure)] if as_json else result_lines(snapshot, width()))
    tell(note for note in wording.notes(snapshot) if note != str(snapshot.sampling))


def print_interval(mined: Mined, as_json: bool, query: Any) -> None:
    from streamminer.views.text.mining import mined_lines

    print_lines([mined.to_json(final=False)] if as_json else [*mined_lines(mined, {}, query, width()), ""])


def tell(notes: Iterable[str]) -> None:
    """Notes go to standard error, but for the one that the command's failure is about to repeat."""
    for note in notes:
        if not any(failure.startswith(note) for failure in _failure):
            click.echo(f"streamminer: {printable(with_flags(note))}", err=True)


def width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_lines(lines: Iterable[str]) -> None:
    """Whole lines only: those of two threads do not mix, and a signal cuts none short while a pipe is full."""
    text = "".join(f"{line}\n" for line in lines)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
        with _WRITING:
            click.echo(text, nl=False)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
