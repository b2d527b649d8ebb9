"""Options that several commands share, handed to each as one value."""

import functools
from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., Any]


def option_group(name: str, build: Command, *options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """A decorator that adds `options` to a command and passes it `name=build(**their values)`."""

    def add_options(command: Command) -> Command:
        return functools.reduce(lambda decorated, option: option(decorated), reversed(options), command)

    names = [str(option.name) for option in click.command()(add_options(lambda: None)).params]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_group(**values: Any) -> Any:
            own = {key: values.pop(key) for key in names}
            return command(**values, **{name: build(**own)})

        return add_options(with_group)

    return decorate


json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
