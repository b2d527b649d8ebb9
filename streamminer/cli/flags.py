"""Turns declared options into flags, `--help` in groups, and the fields that a message names into flags."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from streamminer.option_kinds import Declaration, Options
from streamminer.options import COMMON, HEADINGS

_LONGEST_METAVAR = 24
_flags_in_use: dict[str, str] = {}


class Flag(click.Option):
    """An option that is None, or empty, unless it was given: its default stays with its declaration."""

    def __init__(self, name: str, declared: Declaration, default: Any) -> None:
        kind, text = declared.kind, declared.help
        self.heading, self.parse = declared.heading, kind.parse
        metavar = kind.metavar
        if len(metavar) > _LONGEST_METAVAR:
            choices = metavar.removesuffix(",...")
            metavar, text = metavar.replace(choices, "NAME"), f"{text} One of {choices.replace('|', ', ')}."
        if default and default != "default":
            text += f" Default: {', '.join(default) if isinstance(default, tuple) else default}."
        flags = declared.flags or [f"--{name.replace('_', '-')}"]
        spelling: dict[str, Any] = {"metavar": metavar, "multiple": kind.repeats} if metavar else {"is_flag": True}
        super().__init__([*flags, name], help=text, default=None, **spelling)


class Command(click.Command):
    """Lists its options under their headings. Those without one are common."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [own for own in self.get_params(ctx) if isinstance(own, click.Option)]
        rows = [(getattr(own, "heading", COMMON), own.get_help_record(ctx)) for own in options]
        for heading in sorted(dict(rows), key=lambda own: HEADINGS.index(own) if own in HEADINGS else 0.5):
            with formatter.section(heading):
                formatter.write_dl([row for own, row in rows if row and own == heading])


def command(
    options: type[Options] | None = None, name: str | None = None, cls: type[Command] = Command, **settings: Any
) -> Callable[[Callable[..., Any]], click.Command]:
    """Like `click.command`, with a flag for each of `options`. The function gets them, checked, as `options`."""
    flags = [Flag(*own) for own in options.declared() if own[1].heading] if options else []

    def decorate(function: Callable[..., Any]) -> click.Command:
        @wraps(function)
        def call(**values: Any) -> Any:
            _flags_in_use.update({str(flag.name): flag.opts[0] for flag in flags})
            texts = {flag: values.pop(str(flag.name)) for flag in flags}
            given = {str(flag.name): flag.parse(own) for flag, own in texts.items() if own not in (None, ())}
            return function(**values, options=options(**given)) if options else function(**values)

        made = click.command(name, cls=cls, **settings)(call)
        made.params += flags
        return made

    return decorate


json_flag = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")


def with_flags(message: str) -> str:
    """`message` with each field that the running command has, such as `start` or `count=minepi`, as its flag."""

    def spelled(named: re.Match[str]) -> str:
        return " ".join(filter(None, [_flags_in_use[named[1]], named[2]])) if named[1] in _flags_in_use else named[0]

    return re.sub(r"`(\w+)(?:=([^`]*))?`", spelled, message)
