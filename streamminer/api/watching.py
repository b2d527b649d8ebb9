"""Mines a simulator while it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulator_adapters.gem5.launch import Gem5Options
from streamminer.api.mining import Mining
from streamminer.api.steering import steered
from streamminer.api.traces import Trace, is_file, log
from streamminer.comparison.gate import Gated, subject_of
from streamminer.errors import StreamMinerError, UsageError
from streamminer.option_kinds import OUTPUT, SWITCH, choice, keywords_of, number, option
from streamminer.options import COMMON, CONNECTION, Connection

if TYPE_CHECKING:
    from streamminer.events import Stream
    from streamminer.pipeline.session import Session
    from streamminer.results.run import Snapshot
    from streamminer.wire.subscriber import Subscriber

SECONDS_BETWEEN_UPDATES = 0.5


@dataclass(frozen=True, kw_only=True)
class Watching(Gem5Options, Gated, Connection, Mining):
    """
    Attributes:
        on_update: is given a snapshot about twice a second, while there is news.
        on_run: is given the results of each run of a command that goes on to another.
        dashboard: show the dashboard in the terminal, until the user quits it.
        name: the run's title, until the simulator gives one.
        show_output: print the end of a launched simulator's output on standard error.
    """

    record: str | Path | None = option(
        None, OUTPUT, COMMON, "Keep the run in a recording. After a crash, the same command resumes."
    )
    sample: float | None = option(
        None,
        number(0, 1, "SHARE", above=True),
        COMMON,
        "Steer the simulator to run this share in detail, such as 0.02.",
    )
    on_quit: str = option(
        "auto",
        choice("auto", "stop", "keep"),
        CONNECTION,
        "Stop the simulator, or keep it waiting for the next watch; auto keeps one that has run for 5 minutes.",
    )
    viewer: bool = option(False, SWITCH, CONNECTION, "Only look on beside another miner; nothing waits for a viewer.")
    on_update: Callable[[Snapshot], object] | None = option(None)
    on_run: Callable[[Snapshot], object] | None = option(None)
    dashboard: bool = option(False)
    name: str = option("")
    show_output: bool = option(True)

    def advising(self, stream: Stream, subscriber: Subscriber) -> Stream:
        from streamminer.pipeline.plan import known_phases

        if self.viewer and self.sample:
            raise UsageError("a `viewer` cannot steer: give `sample` to the miner")
        model = known_phases(self)
        model = model and model.at(self.level or model.level, self.frozen or model.frozen)
        return steered(stream, self.sample, model, None if self.viewer else subscriber.advise)


@keywords_of(Watching)
def watch(simulator: Trace | Sequence[str | Path] | None, options: Watching) -> Snapshot:
    """Mine a run as it goes, and give its results once it has ended or was stopped.

    `simulator` is a command to start, as a list of words; a trace that is being written, or a stream; or None, to
    attach to the publisher on `endpoint`. If the run fails, the error's `result` covers what was received.
    Of a command with several runs it gives the last, and `on_run` gets the others.
    """
    from streamminer.events import Source
    from streamminer.pipeline.plan import known_phases

    options = replace(options, progress=False, phase_model=known_phases(options))
    options.miner(Source())  # bad options are refused before any simulator starts
    reopen = (lambda: options.open(str(simulator))) if is_file(simulator) and not options.follow else None
    snapshots, failures = list["Snapshot"](), list[str]()
    with _live_runs(simulator, options) as (next_run, is_followed):
        while True:
            snapshot, failure = _mined(next_run(), options, reopen, is_followed)
            snapshots.append(snapshot)
            failures += [str(failure)] if failure else []
            if options.stopping.requested or not is_followed():
                break
            if options.on_run:
                options.on_run(snapshot)
            else:
                log.warning("the command has begun another run: give `on_run` to get the results of each")
        if failure:
            raise _with_result(StreamMinerError("\n".join(failures)) if failures[1:] else failure, snapshot)
    if failures:  # outside the block, since this is no reason to keep the simulator
        raise _with_result(StreamMinerError("\n".join(failures)), snapshot)
    options.gate.check(snapshot, map(subject_of, snapshots))
    return snapshot


def _mined(
    stream: Stream, options: Watching, reopen: Callable[[], Stream] | None, is_followed: Callable[[], bool]
) -> tuple[Snapshot, StreamMinerError | None]:
    from streamminer.pipeline.session import Session
    from streamminer.views import dashboard
    from streamminer.views.progress import progress_bar

    query, reports = options.query(), options.on_interval if options.reports_intervals else None
    miner = options.miner(stream.source, interval=options.interval or "auto", on_interval=reports)  # for trends
    interim = replace(query, or_frequent=False, details=query.details if options.dashboard else 0)
    session = Session(stream, miner, interim, reopen, options.stopping, is_followed)
    try:
        with session, options.gate.watching(session.latest, options.stopping):
            if options.dashboard:
                dashboard.show(session)
            else:
                _attend(session, options)
        failure = session.worker.failure(query)
        with progress_bar(lambda: ("searching", None), options.dashboard):
            snapshot = session.result(query)
    except (Exception, KeyboardInterrupt) as error:
        latest = session.latest()
        notes = (*latest.notes, "the run got no closing search: these are the results of the last update")
        _with_result(error, replace(latest, state="disconnected", final=True, complete=False, notes=notes))
        raise
    if options.interval is None and query.span == "run" and query.sort != "change":  # as `mine` gives it
        snapshot = replace(snapshot, results=tuple(mined.without_trends() for mined in snapshot.results))
    return snapshot, failure


def _with_result(error: Any, snapshot: Snapshot) -> BaseException:
    error.result = snapshot
    return error


def _attend(session: Session, options: Watching) -> None:
    shown, pause = (0, "running"), 0.0
    # A wait without a timeout would miss a signal that came just before it, or to another thread.
    while not session.worker.done.wait(pause) and not session.stopped:
        snapshot, pause = session.latest(), 0.05
        news = snapshot.events, snapshot.state
        if options.on_update and snapshot.results and not snapshot.final and news != shown:
            shown, pause = news, SECONDS_BETWEEN_UPDATES
            options.on_update(snapshot)


@contextmanager
def _live_runs(
    simulator: Trace | Sequence[str | Path] | None, options: Watching
) -> Iterator[tuple[Callable[[], Stream], Callable[[], bool]]]:
    """Gives a function that opens the next run, and one that says whether another follows the run that has ended."""
    from replay_tools.journal import Journal, recorded
    from simulator_adapters.programs import with_programs
    from streamminer.api.launching import Launch
    from streamminer.events import Stream
    from streamminer.events.spool import SPARE_FOLDERS
    from streamminer.wire.subscriber import Subscriber

    def next_run() -> Stream:
        if isinstance(simulator, str | PathLike | Stream):
            if options.endpoint or options.viewer or options.keys or options.sample:
                raise UsageError("a trace is watched alone, without `endpoint`, `viewer`, `keys` or `sample`")
            stream = options.open(simulator)
            stream = stack.enter_context(recorded(stream, options.record)) if options.record else stream
        elif launch:
            stream = launch.next_run()
        else:
            journal = stack.enter_context(Journal(options.record)) if options.record else None
            subscriber = Subscriber(options.endpoint, viewer=options.viewer, keys=options.keys, journal=journal)
            stream = options.advising(stack.enter_context(subscriber).stream, subscriber)
            stream.source.name = stream.source.name or subscriber.endpoint
        stream.source.name = options.name or stream.source.name
        return stream if isinstance(simulator, str | PathLike) else with_programs(stream, options.elf)

    with_programs(Stream([]), options.elf)  # an unreadable file is refused before any simulator starts
    with ExitStack() as stack:
        if options.record:
            SPARE_FOLDERS.append(folder := str(Path(options.record).resolve().parent))
            stack.callback(SPARE_FOLDERS.remove, folder)
        launch = None
        if simulator is not None and not isinstance(simulator, str | PathLike | Stream):
            launch = stack.enter_context(Launch(simulator, options))
        yield next_run, launch.is_followed if launch else lambda: False
