"""Finds the command, runs it, and turns expected failures into one line and an exit status."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

import click

from streamminer.cli.flags import with_flags
from streamminer.cli.terminal import on_signals
from streamminer.errors import GateError, StreamMinerError, UsageError, system_failure
from streamminer.safe_text import printable

# Each command's module, and its summary.
COMMANDS = {
    "demo": ("live", "Watch a built-in simulation live; no arguments needed."),
    "watch": ("live", "Mine a running simulator."),
    "mine": ("finished", "Mine a trace or a recording."),
    "browse": ("live", "Explore a finished trace in the dashboard."),
    "simulate": ("publishing", "Run a simulator that ships with streamminer."),
    "replay": ("publishing", "Publish a trace as if it were live."),
    "convert": ("finished", "Turn any trace into a recording or a table."),
    "phases": ("phases", "Train phase models, and forecast with them."),
    "blocks": ("finished", "Split a run into program blocks and mine each."),
    "compare": ("finished", "Say why two runs of a program differ."),
    "study": ("studying", "Set many programs against many machines."),
    "estimate": ("estimating", "Predict IPC on a second machine."),
    "report": ("finished", "Write one self-contained HTML page."),
    "export": ("finished", "Write a timeline that Perfetto opens."),
    "include": ("publishing", "Print the folder of the C header."),
    "keys": ("publishing", "Make CURVE keys for use across machines."),
}


class LazyCommands(click.Group):
    """Imports only the module of the command that was named, so that `--help` is instant."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"streamminer.cli.commands.{COMMANDS[cmd_name][0]}"), cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="streamminer")
def program() -> None:
    """Show which event patterns recur in a simulation, what they cost, and which phase comes next.

    \b
    Example:
      streamminer demo
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. The result is 0 when done, 1 for bad input or failure, 2 for bad usage, 3 for a gate."""
    log = logging.getLogger("streamminer")
    log.setLevel(logging.INFO)
    log.addHandler(notices := _Notices())
    try:
        with on_signals(signal.default_int_handler):  # so that no partial or temporary file is left
            return program.main(arguments, "streamminer", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except click.Abort:
        return _fail("interrupted", 1)
    except StreamMinerError as error:
        return _fail(str(error), 3 if isinstance(error, GateError) else 2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        return _fail(system_failure(error), 1)
    except MemoryError:
        return _fail("out of memory", 1)
    finally:
        log.removeHandler(notices)


def _fail(message: str, status: int) -> int:
    lines = (printable(line) for line in with_flags(message).split("\n"))
    click.echo("streamminer: " + "\n".join(lines), err=True)
    return status


class _Notices(logging.Handler):
    """Writes to whatever standard error is at the time, so that a progress bar or the dashboard stays whole."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"streamminer: {printable(with_flags(record.getMessage()))}", file=sys.stderr, flush=True)


def run() -> None:
    """The console entry point."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small, and the simulator needs the cores
    gc.set_threshold(100_000)  # importing numba makes many objects and no garbage
    status = main()
    gc.freeze()  # nor need they be searched again on the way out
    sys.exit(status)
