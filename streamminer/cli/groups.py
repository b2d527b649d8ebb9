"""Options that several commands share, handed to each as one value."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., Any]


def option_group(name: str, build: Command, *options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """A decorator that adds `options` to a command and passes it `name=build(**their values)`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_group(**values: Any) -> Any:
            own = {key: values.pop(key) for key in inspect.signature(build).parameters}
            return command(**values, **{name: build(**own)})

        decorated: Command = with_group
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
