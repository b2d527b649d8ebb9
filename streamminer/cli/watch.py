"""`streamminer watch`: mines a running simulator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamminer.cli.groups import json_option
from streamminer.cli.link import endpoint_option, keys_option
from streamminer.cli.mining import Mining, mining_options
from streamminer.cli.present import present_live
from streamminer.cli.reading import Reading, trace_options
from streamminer.cli.signals import quitting_on_signals
from streamminer.errors import StreamMinerError, UsageError

if TYPE_CHECKING:
    from replay_tools.journal import Journal
    from streamminer.events import Stream


class _SplitAtDashes(click.Command):
    """click drops the `--` that tells a simulator's command from a trace."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:cut])
        ctx.params["simulator"] = args[cut + 1 :] if cut < len(args) else None
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", "[TRACE | -- COMMAND...]"]


@click.command(cls=_SplitAtDashes)
@click.argument("trace", required=False)
@endpoint_option
@click.option("--record", metavar="FILE", help="Keep the run in a recording. After a crash, the same command resumes.")
@click.option("--viewer", is_flag=True, help="Only look on beside another miner; the simulator never waits for this.")
@click.option(
    "--on-quit",
    type=click.Choice(["auto", "stop", "keep"]),
    default="auto",
    help="Stop COMMAND, or keep it waiting for the next watch (auto: keep it once it has run for 5 minutes).",
)
@keys_option
@json_option
@mining_options
@trace_options
def command(
    trace: str | None,
    simulator: list[str] | None,
    endpoint: str | None,
    record: str | None,
    viewer: bool,
    on_quit: str,
    keys: str | None,
    as_json: bool,
    mining: Mining,
    reading: Reading,
) -> None:
    """Mine a simulator as it runs: one started here, one that publishes on an endpoint, or a TRACE being written.

    \b
    Example:
      streamminer watch -- streamminer simulate sort
      streamminer watch --record run.smr -- gem5.opt config.py
      streamminer watch --endpoint tcp://127.0.0.1:5555
      streamminer watch --follow sim.log
    """
    if simulator == []:
        raise UsageError("give the simulator's command after --")
    if trace and (simulator or endpoint or viewer or keys):
        raise UsageError(f"{trace}: a trace is watched alone, without --endpoint, --viewer, --keys or -- COMMAND")
    if viewer and simulator:
        raise UsageError("--viewer looks on at a run that another watch started: give its --endpoint, not a command")
    functions = []
    if elf := reading.options["elf"]:
        from streamminer.symbols import read_functions

        functions = read_functions(elf)
    live: AbstractContextManager[Stream]
    if simulator:
        live = launched(simulator, record, endpoint, keys, on_quit, reading.options, show_output=True)
    else:
        live = _traced(reading.open(trace), record) if trace else _attached(endpoint, record, viewer, keys)
    with quitting_on_signals(), live as stream:
        stream.source.functions = functions or stream.source.functions
        present_live(stream, mining, as_json)


@contextmanager
def launched(
    command: Sequence[str],
    record: str | Path | None = None,
    endpoint: str | None = None,
    keys: str | None = None,
    on_quit: str = "stop",
    options: dict[str, Any] | None = None,
    show_output: bool = False,
) -> Iterator[Stream]:
    """The live stream of `command`, which is started unless an earlier watch left it running.

    The stream fails, with the end of its error output, if the command does. `options` are those of `open_trace`.
    """
    from streamminer.cli.launching import Simulator
    from streamminer.wire.subscriber import Subscriber

    with ExitStack() as stack:
        simulator, journal = Simulator(command, record, endpoint), None
        stack.callback(
            lambda: simulator.leave("keep" if spared or (journal and journal.failed) else on_quit, show_output)
        )
        spared = simulator.running()  # a mistake in this command must not end a run that an earlier one kept
        journal = stack.enter_context(_journal(record))
        if not spared and not (journal and journal.resumed):
            simulator.start(on_quit, keys, options or {})
        elif not spared and journal and not journal.finished:
            raise StreamMinerError(
                f"{record}: holds part of a run that this command is not running: record to another file"
            )
        subscriber = Subscriber(simulator.endpoint, keys=keys, journal=journal, exited=lambda: not simulator.running())
        stack.enter_context(subscriber)
        spared = False
        yield simulator.checked(subscriber.stream)


@contextmanager
def _attached(endpoint: str | None, record: str | None, viewer: bool, keys: str | None) -> Iterator[Stream]:
    from streamminer.wire.subscriber import Subscriber

    with _journal(record) as journal, Subscriber(endpoint, viewer=viewer, keys=keys, journal=journal) as subscriber:
        subscriber.stream.source.name = subscriber.stream.source.name or subscriber.endpoint
        yield subscriber.stream


def _traced(stream: Stream, record: str | None) -> AbstractContextManager[Stream]:
    from replay_tools.journal import recorded

    return recorded(stream, record) if record else nullcontext(stream)


def _journal(record: str | Path | None) -> AbstractContextManager[Journal | None]:
    from replay_tools.journal import Journal

    return Journal(record) if record else nullcontext()
