"""The command that sets many programs against many machines."""

from contextlib import closing
from typing import Any

import click

from streamminer.api import studying
from streamminer.cli.flags import command, json_flag
from streamminer.cli.terminal import print_lines, run, tell


@command(studying.StudyOptions)
@click.argument("paths", metavar="RUN_OR_FOLDER...", nargs=-1)
@json_flag
def study(paths: tuple[str, ...], as_json: bool, options: studying.StudyOptions) -> None:
    """Give each program's speed-up on each machine, and the causes behind it.

    A run's program and machine come from its recording, else from a name such as sort.wide.smr or wide/sort.smr.
    A RUN may also be the endpoint of a running simulator.

    \b
    Examples:
      streamminer study runs --baseline narrow --output study.html
      streamminer study before after --baseline before --fail-if 'speedup < 0.98'
      streamminer study --simulator 'sort.narrow=./sim narrow sort' --simulator 'sort.wide=./sim wide sort'
    """
    from streamminer.views.text.study import LiveScreen, study_lines

    with closing(LiveScreen(tell)) as screen:

        def show(result: Any) -> None:
            screen.close()
            print_lines([result.to_json()] if as_json else study_lines(result, options.top))
            tell(result.notes)

        run(studying.study, paths, options, show, on_update=screen.update)
