"""Signals that should end a live command in good order."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quitting_on_signals() -> Iterator[None]:
    """`kill` and a closed terminal act as Ctrl-C does, unless they are ignored, as under nohup."""
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
