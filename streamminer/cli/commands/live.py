"""The commands of the miner's side of a live run."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import click

from streamminer.api import watching
from streamminer.api.mining import Mining
from streamminer.cli.flags import Command, command, json_flag
from streamminer.cli.terminal import print_interval, print_lines, print_snapshot, run
from streamminer.errors import UsageError
from streamminer.option_kinds import number, option, whole
from streamminer.options import COMMON

if TYPE_CHECKING:
    from streamminer.results.run import Snapshot

WATCHABLE_RATE = 400_000
"""Instructions per second at which a phase of the demo lasts a second or two."""
DEMO_PROGRAM = ("simulate", "mixed", "--machine=wide", "--scale=2")
"""`phases train` made demo.model from a run of this with `--seed=1 --repeat=3`."""


class _SplitAtDashes(Command):
    """click drops the `--` that tells a simulator's command from a trace."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:cut])
        ctx.params["simulator"] = args[cut + 1 :] if cut < len(args) else None
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", "[TRACE | -- COMMAND...]"]


@command(watching.Watching, cls=_SplitAtDashes)
@click.argument("trace", required=False)
@json_flag
def watch(trace: str | None, simulator: list[str] | None, as_json: bool, options: watching.Watching) -> None:
    """Mine a simulator as it runs: one started here, one that publishes on an endpoint, or a TRACE being written.

    \b
    Examples:
      streamminer watch -- streamminer simulate sort
      streamminer watch --record run.smr -- gem5.opt config.py
      streamminer watch --endpoint tcp://127.0.0.1:5555
      streamminer watch --follow sim.log
    """
    if simulator == []:
        raise UsageError("give the simulator's command after --")
    if trace and simulator:
        raise UsageError(f"{trace}: a trace is watched alone, without -- COMMAND")
    _present(trace or simulator, options, as_json)


@command(Mining)
@click.argument("trace")
def browse(trace: str, options: Mining) -> None:
    """Explore a recording, or any other trace, in the dashboard. Press ? there for the keys.

    \b
    Example:
      streamminer browse run.smr
    """
    from streamminer.views import dashboard

    if trace == "-" or not dashboard.available():
        raise UsageError("browse needs a terminal to itself, for keys and screen: in a pipe or a script, use mine")
    _present(trace, options.part(watching.Watching, phases=True), as_json=False)


@dataclass(frozen=True, kw_only=True)
class DemoOptions(Mining):
    seed: int = option(2, whole(0, 2**32 - 1), COMMON, "The input to watch; the model was trained on 1.")
    repeat: int = option(20, whole(1, 2**32 - 1), COMMON, "Rounds of the program's five phases.")
    rate: float | None = option(
        None, number(1, metavar="N"), COMMON, "Instructions per second (watchable; flat out in a pipe)."
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "phase_model", self.phase_model or str(files(__package__) / "demo.model"))
        super().__post_init__()


@command(DemoOptions)
@json_flag
def demo(as_json: bool, options: DemoOptions) -> None:
    """Watch a built-in program run, with a phase model trained on another of its inputs.

    \b
    Example:
      streamminer demo
    """
    from streamminer.views import dashboard

    rate = options.rate or (WATCHABLE_RATE if dashboard.available() and not as_json else None)
    given = {"seed": options.seed, "repeat": options.repeat, "rate": rate}
    words = [*DEMO_PROGRAM, *(f"--{name}={value}" for name, value in given.items() if value is not None)]
    quiet = options.part(watching.Watching, on_quit="stop", show_output=False, name="mixed on wide")
    _present([sys.executable, "-m", "streamminer", *words], quiet, as_json)


def _present(simulator: Any, options: watching.Watching, as_json: bool) -> None:
    """The dashboard on a terminal, else a line for each update; then the results. Stopping is no failure."""
    from streamminer.views import dashboard, wording
    from streamminer.views.text.mining import status_line

    on_screen, alerts = not as_json and dashboard.available(), set[object]()

    def print_update(snapshot: Snapshot) -> None:
        new = [f"alert: {wording.alert(alert)}" for alert in snapshot.alerts if alert not in alerts]
        alerts.update(snapshot.alerts)
        print_lines([snapshot.to_json()] if as_json else [status_line(snapshot), *new])

    on_interval = partial(print_interval, as_json=as_json, query=options.query(brief=not as_json))
    live = {"dashboard": True} if on_screen else {"on_update": print_update, "on_interval": on_interval}
    show = partial(print_snapshot, as_json=as_json)
    run(watching.watch, simulator, options, show, False, brief=not as_json, on_run=show, **live)
