"""Finds the command, runs it, and turns expected failures into one line and an exit status."""

import gc
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import click

from streamminer.errors import StreamMinerError, UsageError
from streamminer.views.safe import printable

COMMANDS = {
    "demo": "Watch a built-in simulation live; no arguments needed.",
    "watch": "Mine a running simulator.",
    "mine": "Mine a trace or a recording.",
    "browse": "Explore a finished trace in the dashboard.",
    "simulate": "Run a simulator that ships with streamminer.",
    "replay": "Publish a trace as if it were live.",
    "convert": "Turn any trace into a recording or a table.",
    "phases": "Train phase models, and forecast with them.",
    "blocks": "Split a run into program blocks and mine each.",
    "compare": "Compare one program on two machines.",
    "estimate": "Predict IPC on a second machine.",
    "report": "Write one self-contained HTML page.",
    "export": "Write a timeline that Perfetto opens.",
    "include": "Print the folder of the C header.",
    "keys": "Make CURVE keys for use across machines.",
}


class LazyCommands(click.Group):
    """Imports only the module of the command that was named, so that `--help` is instant."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"streamminer.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="streamminer")
def program() -> None:
    """Show which event patterns recur in a simulation, what they cost, and which phase comes next.

    \b
    Example:
      streamminer demo
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. The result is 0 when done, 1 for bad input or failure, 2 for bad usage."""
    try:
        return program.main(arguments, "streamminer", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except click.Abort:
        return _fail("interrupted", 1)
    except StreamMinerError as error:
        return _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except MemoryError:
        return _fail("out of memory", 1)


def _fail(message: str, status: int) -> int:
    lines = (printable(line) for line in message.split("\n"))
    click.echo("streamminer: " + "\n".join(lines), err=True)
    return status


class _Notices(logging.Handler):
    """Writes to whatever standard error is at the time, so that a progress bar or the dashboard stays whole."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"streamminer: {printable(record.getMessage())}", file=sys.stderr, flush=True)


def run() -> None:
    """The console entry point."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small, and the simulator needs the cores
    log = logging.getLogger("streamminer")
    log.setLevel(logging.INFO)
    log.addHandler(_Notices())
    gc.set_threshold(100_000)  # importing numba makes many objects and no garbage
    status = main()
    gc.freeze()  # nor need they be searched again on the way out
    sys.exit(status)
