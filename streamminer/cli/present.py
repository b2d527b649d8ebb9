"""Runs a stream through the miner and shows it: a progress bar for a file, the dashboard or lines for a live run."""

from __future__ import annotations

import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from streamminer.errors import StreamMinerError
from streamminer.views import wording
from streamminer.views.safe import printable

if TYPE_CHECKING:
    from streamminer.cli.mining import Mining
    from streamminer.events import Batch, Stream
    from streamminer.pipeline.miner import Miner
    from streamminer.pipeline.session import Session
    from streamminer.snapshots.episodes import Mined
    from streamminer.snapshots.run import Query, Snapshot

SECONDS_BETWEEN_LINES = 0.5
QUIET_SECONDS = 1.0
"""A job shorter than this shows no progress bar."""

_WRITING = threading.Lock()


def mine_file(stream: Stream, miner: Miner, query: Query) -> tuple[Snapshot, Exception | None]:
    """The results up to the end, Ctrl-C or a failure, and whichever of the last two happened."""
    from streamminer.pipeline.session import Session

    session = Session(with_progress(stream), miner, query, refresh=False)
    return _outcome(session, query, click.Abort() if _interrupted(session, _wait) else None)


def present_live(stream: Stream, mining: Mining, as_json: bool, reopen: Callable[[], Stream] | None = None) -> None:
    """Show a run as it goes, then print its results. Stopping it is no failure; a broken stream is."""
    from streamminer.pipeline.session import Session
    from streamminer.views import dashboard

    query, on_screen = mining.query(as_json), not as_json and dashboard.available()
    reports = mining.settings.interval not in (None, "auto") and not on_screen
    on_interval = (lambda mined: print_interval(mined, stream, query, as_json)) if reports else None
    miner = mining.miner(stream.source, live=True, on_interval=on_interval, interval_query=replace(query, details=0))
    interim = query if on_screen else replace(query, details=0)
    session = Session(stream, miner, interim, reopen)
    _interrupted(session, dashboard.show if on_screen else partial(_print_as_it_goes, as_json=as_json))
    snapshot, failure = _outcome(session, mining.printed(as_json), None)
    if mining.settings.interval is None:  # trends were for the live view: the result is the one `mine` gives
        snapshot = replace(snapshot, results=tuple(mined.without_trends() for mined in snapshot.results))
    print_results(snapshot, as_json, failure)
    if failure:
        raise failure


def print_results(snapshot: Snapshot, as_json: bool, failure: Exception | None = None, **extra: Any) -> None:
    """Results go to standard output, and notes other than `failure` to standard error."""
    from streamminer.views import json, text

    _print([json.dumps(snapshot, **extra)] if as_json else text.result_lines(snapshot, _width()))
    for note in text.note_lines(snapshot):
        if not (failure and printable(str(failure)).startswith(note)):
            click.echo(f"streamminer: {note}", err=True)


def print_interval(mined: Mined, stream: Stream, query: Query, as_json: bool) -> None:
    from streamminer.views import json, text

    _print(
        [json.dumps_interval(mined)]
        if as_json
        else [*text.mined_lines(mined, stream.source.origins, query, _width()), ""]
    )


def with_progress(stream: Stream) -> Stream:
    """The same stream, with a bar on a terminal while it is being read."""

    def batches() -> Iterator[Batch]:
        events = 0
        with _progress_bar(printable(stream.source.name), lambda: (stream.status.progress, events)):
            for batch in stream:
                events += len(batch)
                yield batch

    return replace(stream, batches=batches()) if sys.stderr.isatty() else stream


@contextmanager
def _progress_bar(name: str, state: Callable[[], tuple[float | None, int]]) -> Iterator[None]:
    done = threading.Event()

    def draw() -> None:
        if done.wait(QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

        parts = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
        with Progress(*parts, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
            task = bar.add_task(name, total=None)
            while not done.wait(0.2):
                share, events = state()
                title = f"{name}: {wording.compact(events)} events"
                bar.update(task, description=title, completed=share or 0, total=None if share is None else 1)

    painter = threading.Thread(target=draw, name="progress", daemon=True)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()


def _interrupted(session: Session, attend: Callable[[Session], None]) -> bool:
    """Run `session` until `attend` returns or Ctrl-C comes, which may be while its threads are still starting."""
    try:
        with session:
            attend(session)
    except KeyboardInterrupt:
        session.close()
        return True
    return False


def _wait(session: Session) -> None:
    # A wait without a timeout would miss a signal that came just before it, or to another thread.
    while not session.worker.done.wait(0.1):
        pass


def _outcome(session: Session, query: Query, interrupted: Exception | None) -> tuple[Snapshot, Exception | None]:
    failure = session.worker.error or interrupted
    if failure is None and (mistakes := session.worker.miner.mistakes(query)):
        failure = StreamMinerError(mistakes[0])
    with _progress_bar("searching", lambda: (None, session.worker.events)) if sys.stderr.isatty() else nullcontext():
        return session.result(query), failure


def _print_as_it_goes(session: Session, as_json: bool) -> None:
    """One line for each snapshot with news, and each alert once."""
    from streamminer.views import json, text

    shown, last_alerts, pause = (0, "running"), set[object](), 0.0
    while not session.worker.done.wait(pause):
        snapshot, pause = session.latest(), 0.05
        news = snapshot.events, snapshot.state
        if snapshot.results and not snapshot.final and news != shown:
            shown, pause = news, SECONDS_BETWEEN_LINES
            alerts = [f"alert: {wording.alert(alert)}" for alert in snapshot.alerts if alert not in last_alerts]
            last_alerts = set(snapshot.alerts)
            _print([json.dumps(snapshot)] if as_json else [text.status_line(snapshot), *alerts])


def _width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def _print(lines: Iterable[str]) -> None:
    """Whole lines only: those of two threads do not mix, and a signal cuts none short while a pipe is full."""
    text = "".join(f"{line}\n" for line in lines)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
        with _WRITING:
            click.echo(text, nl=False)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
