"""Mines a simulator while it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from simulator_adapters.adapter import ReadOptions
from streamminer.api.mining import Mining
from streamminer.api.traces import Trace, is_file
from streamminer.comparison.gate import Gated
from streamminer.errors import StreamMinerError, UsageError
from streamminer.option_kinds import OUTPUT, SWITCH, choice, keywords_of, option
from streamminer.options import COMMON, CONNECTION, Connection

if TYPE_CHECKING:
    from streamminer.events import Batch, Stream
    from streamminer.pipeline.session import Session
    from streamminer.results.run import Snapshot

SECONDS_BETWEEN_UPDATES = 0.5


@dataclass(frozen=True, kw_only=True)
class Watching(Gated, Connection, Mining):
    """
    Attributes:
        on_update: is given a snapshot about twice a second, while there is news.
        dashboard: show the dashboard in the terminal, until the user quits it.
        name: the run's title, until the simulator gives one.
        show_output: print the end of a launched simulator's output on standard error.
    """

    record: str | Path | None = option(
        None, OUTPUT, COMMON, "Keep the run in a recording. After a crash, the same command resumes."
    )
    on_quit: str = option(
        "auto",
        choice("auto", "stop", "keep"),
        CONNECTION,
        "Stop the simulator, or keep it waiting for the next watch; auto keeps one that has run for 5 minutes.",
    )
    viewer: bool = option(False, SWITCH, CONNECTION, "Only look on beside another miner; nothing waits for a viewer.")
    on_update: Callable[[Snapshot], object] | None = option(None)
    dashboard: bool = option(False)
    name: str = option("")
    show_output: bool = option(True)


@keywords_of(Watching)
def watch(simulator: Trace | Sequence[str | Path] | None, options: Watching) -> Snapshot:
    """Mine a run as it goes, and give its results once it has ended or was stopped.

    `simulator` is a command to start, as a list of words; a trace that is being written, or a stream; or None, to
    attach to the publisher on `endpoint`. If the run fails, the error's `result` covers what was received.
    """
    from streamminer.events import Source
    from streamminer.pipeline.plan import known_phases
    from streamminer.pipeline.session import Session
    from streamminer.views import dashboard
    from streamminer.views.progress import progress_bar

    options = replace(options, progress=False, phase_model=known_phases(options))
    query = options.query()
    options.miner(Source())  # bad options are refused before any simulator starts
    with live_stream(simulator, options) as stream:
        reports = options.on_interval if isinstance(options.interval, int) else None
        miner = options.miner(stream.source, interval=options.interval or "auto", on_interval=reports)  # for trends
        interim = replace(query, or_frequent=False, details=query.details if options.dashboard else 0)
        reopen = (lambda: options.open(str(simulator))) if is_file(simulator) and not options.follow else None
        with (
            Session(stream, miner, interim, reopen, options.stopping) as session,
            options.gate.watching(session.latest, options.stopping),
        ):
            if options.dashboard:
                dashboard.show(session)
            else:
                _attend(session, options)
        failure = session.worker.failure(query)
        with progress_bar(lambda: ("searching", None), options.dashboard):
            snapshot = session.result(query)
        if options.interval is None and query.span == "run" and query.sort != "change":  # as `mine` gives it
            snapshot = replace(snapshot, results=tuple(mined.without_trends() for mined in snapshot.results))
        if failure:
            failure.result = snapshot
            raise failure
    options.gate.check_run(snapshot)
    return snapshot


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
def live_stream(simulator: Trace | Sequence[str | Path] | None, options: Watching) -> Iterator[Stream]:
    from replay_tools.journal import Journal, recorded
    from simulator_adapters.programs import with_programs
    from streamminer.events import Stream
    from streamminer.wire.subscriber import Subscriber

    with_programs(Stream([]), options.elf)  # an unreadable file is refused before any simulator starts
    with ExitStack() as stack:
        if isinstance(simulator, str | PathLike | Stream):
            if options.endpoint or options.viewer or options.keys:
                raise UsageError("a trace is watched alone, without `endpoint`, `viewer` or `keys`")
            stream = options.open(simulator)
            stream = stack.enter_context(recorded(stream, options.record)) if options.record else stream
        elif simulator is None:
            journal = stack.enter_context(Journal(options.record)) if options.record else None
            subscriber = Subscriber(options.endpoint, viewer=options.viewer, keys=options.keys, journal=journal)
            stream = stack.enter_context(subscriber).stream
            stream.source.name = stream.source.name or subscriber.endpoint
        else:
            stream = stack.enter_context(_launched(simulator, options))
        stream.source.name = options.name or stream.source.name
        yield stream if isinstance(simulator, str | PathLike) else with_programs(stream, options.elf)


@contextmanager
def _launched(command: Sequence[str | Path], options: Watching) -> Iterator[Stream]:
    """The live stream of `command`, which is started unless an earlier watch left it running."""
    from replay_tools.journal import Journal
    from simulator_adapters.launch.simulator import Simulator
    from streamminer.wire.subscriber import Subscriber

    if not command:
        raise UsageError("the simulator's command is empty")
    if options.viewer:
        raise UsageError("a `viewer` looks on at a run that another watch started: give its `endpoint`, not a command")
    with ExitStack() as stack:
        simulator, journal = Simulator(list(map(str, command)), options.record, options.endpoint), None

        def leave() -> None:
            on_quit = "stop" if options.gate.stopped_by and options.on_quit == "auto" else options.on_quit
            simulator.leave("keep" if spared or (journal and journal.failed) else on_quit, options.show_output)

        spared = simulator.running()  # a mistake in this command must not end a run that an earlier one kept
        stack.callback(leave)
        journal = stack.enter_context(Journal(options.record)) if options.record else None
        if not spared and not (journal and journal.resumed):
            simulator.start(options.on_quit, options.keys, options.keywords(ReadOptions))
        elif not spared and journal and not journal.finished:
            raise StreamMinerError(
                f"{options.record}: holds part of a run that this command is not running: record to another file"
            )
        exited = lambda: not simulator.running()  # noqa: E731
        subscriber = stack.enter_context(
            Subscriber(simulator.endpoint, keys=options.keys, journal=journal, exited=exited)
        )
        stream = simulator.checked(subscriber.stream)
        spared = False
        yield replace(stream, batches=_after_rehearsal(stream))


def _after_rehearsal(stream: Stream) -> Iterator[Batch]:
    """Mine made-up events and drop the result, so that the kernels load while the simulator starts."""
    import numpy as np

    from streamminer.events import Batch
    from streamminer.events.vocabulary import STANDARD_TYPES
    from streamminer.pipeline.miner import Miner

    cycles, miner = np.arange(20_000), Miner(interval="auto")
    miner.update(Batch(cycles, cycles % 4, tuple(STANDARD_TYPES), pcs=cycles))
    miner.snapshot()
    yield from stream
