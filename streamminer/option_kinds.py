"""How an option is declared, once, for both Python and the command line.

A set of options is a frozen dataclass whose fields come from `option`. Sets are combined by inheritance.
"""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import wraps
from numbers import Integral, Real
from typing import Any, Concatenate, ParamSpec, TypeVar

from streamminer.errors import UsageError
from streamminer.files import unwinding

Value = TypeVar("Value")
First = TypeVar("First")
Part = TypeVar("Part", bound="Options")
Fields = ParamSpec("Fields")


@dataclass(frozen=True)
class Kind:
    """The values that an option takes.

    Attributes:
        metavar: stands for the value in `--help`; empty for a switch.
        check: gives a Python caller's value in its plain form, or raises ValueError with what was wanted.
        parse: reads the command line's text, or with `repeats` a tuple of texts, for `check`.
    """

    metavar: str
    check: Callable[[Any], Any] = lambda value: value
    parse: Callable[[Any], Any] = lambda text: text
    repeats: bool = False


@dataclass(frozen=True)
class Declaration:
    kind: Kind
    heading: str
    help: str
    flags: tuple[str, ...]


ANYTHING = Kind("")


def option(default: Value, kind: Kind = ANYTHING, heading: str = "", help: str = "", *flags: str) -> Value:
    """A field of `Options`. `--help` lists it under `heading`; without one, it is for Python callers only.

    Its flag is its name, unless `flags` are given. It may be None only if its default is.
    """
    return field(default_factory=lambda: default, metadata={"option": Declaration(kind, heading, help, flags)})


class Options:
    """Checks every field, and stores it in its plain form. Subclasses extend `__post_init__` to relate fields."""

    def __post_init__(self) -> None:
        for name, declared, default in self.declared():
            value = getattr(self, name)
            try:
                if value is not None or default is not None:
                    object.__setattr__(self, name, declared.kind.check(value))
            except UsageError:
                raise
            except ValueError as wanted:
                raise UsageError(f"`{name}` must be {wanted}, not {value!r}") from None

    @classmethod
    def declared(cls) -> list[tuple[str, Declaration, Any]]:
        """The name, declaration and default of each option."""
        return [(own.name, own.metadata["option"], own.default_factory()) for own in fields(cls)]  # type: ignore

    @classmethod
    def default(cls, name: str) -> Any:
        return next(default for own, _, default in cls.declared() if own == name)

    def keywords(self, kind: type[Options] | None = None, /, **changes: Any) -> dict[str, Any]:
        """The values by name, with `changes`: all, or those that `kind` has too."""
        return {name: getattr(self, name) for name, _, _ in (kind or self).declared() if hasattr(self, name)} | changes

    def part(self, kind: type[Part], /, **changes: Any) -> Part:
        """A `kind` with the values that it shares with these options."""
        return kind(**self.keywords(kind, **changes))

    def given(self, name: str) -> Any:
        """The value of an option that has no default."""
        if getattr(self, name) is None:
            raise UsageError(f"give `{name}`")
        return getattr(self, name)

    def files(self) -> list[Any]:
        """The input files that the options name."""
        given = [(getattr(self, name), declared.kind) for name, declared, _ in self.declared()]
        return [own for value, kind in given for own in (value if kind is INPUTS else [value] * (kind is INPUT))]


def keywords_of(
    options: Callable[Fields, Part],
) -> Callable[[Callable[[First, Part], Value]], Callable[Concatenate[First, Fields], Value]]:
    """Turns `function(first, options)` into one that takes each option as a typed keyword.

    Type checkers, `help` and `inspect.signature` all see the keywords.
    """

    def decorate(function: Callable[[First, Part], Value]) -> Callable[Concatenate[First, Fields], Value]:
        first = next(iter(inspect.signature(function).parameters.values()))
        defaults = {name: default for name, _, default in options.declared()}  # type: ignore[attr-defined]

        @wraps(function)
        def call(*given: Any, **values: Any) -> Value:
            if unknown := values.keys() - defaults.keys():
                raise UsageError(f"there is no option named {min(unknown)}: choose from {', '.join(defaults)}")
            if len(given) > 1:
                raise UsageError(f"give options by name, as in count='minepi', not {given[1]!r}")
            with unwinding():
                return function(*given, options(**values))  # type: ignore[call-arg]

        named = [own.replace(default=defaults[own.name]) for own in inspect.signature(options).parameters.values()]
        call.__signature__ = inspect.signature(function).replace(  # type: ignore[attr-defined]
            parameters=[first.replace(kind=first.POSITIONAL_ONLY), *named]
        )
        return call

    return decorate


def whole(least: int = -(2**63), most: int = 2**63 - 1, words: Sequence[str] = ()) -> Kind:
    """A whole number, or one of `words`. The word "none" is None in Python."""
    limits = "" if least == -(2**63) else f" from {least:,}" + ("" if most == 2**63 - 1 else f" to {most:,}")
    wanted = " or ".join([f"a whole number{limits or ' of at most 64 bits'}", *words])

    def check(value: Any) -> Any:
        if (value is None and "none" in words) or (isinstance(value, str) and value in words):
            return None if value == "none" else value
        is_whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
        if not is_whole or not least <= int(value) <= most:
            raise ValueError(wanted)
        return int(value)

    return Kind("|".join(["N", *words]), check, parse_whole)


def parse_whole(text: str) -> int | str:
    return int(text) if re.fullmatch(r"\s*[-+]?[0-9]{1,30}\s*", text) else text.lower()


def number(least: float = 0, most: float = float("inf"), metavar: str = "F", above: bool = False) -> Kind:
    """A finite number from `least`, or with `above` beyond it, up to `most`."""
    wanted = f"a number {'above' if above else 'from'} {least:g}" + (f" to {most:g}" if most < float("inf") else "")

    def check(value: Any) -> float:
        is_finite = isinstance(value, Real) and abs(float(value)) < float("inf")
        if not is_finite or not least <= float(value) <= most or (above and value == least):
            raise ValueError(wanted)
        return float(value)

    def parse(text: str) -> float | str:
        try:
            return float(text)
        except ValueError:
            return text

    return Kind(metavar, check, parse)


def choice(*choices: str) -> Kind:
    def check(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return value

    return Kind("|".join(own for own in choices if own != "default"), check, str.lower)


def text(metavar: str) -> Kind:
    """Any text. A number stands for its digits, so that it can name a type or a column."""

    def check(value: Any) -> str:
        if not isinstance(value, str | Integral):
            raise ValueError("text")
        return str(value)

    return Kind(metavar, check)


def several(each: Kind, commas: bool = True, repeats: bool = False) -> Kind:
    """A tuple, of different values unless it `repeats`; one value will do. With `commas`, the flag takes a list."""

    def check(value: Any) -> tuple[Any, ...]:
        is_one = isinstance(value, str) or not isinstance(value, Iterable)
        values = tuple(map(each.check, () if value is None else [value] if is_one else value))
        return values if repeats else tuple(dict.fromkeys(values))

    def parse(texts: Sequence[str]) -> list[Any]:
        return [each.parse(part) for own in texts for part in (split_commas(own) if commas else [own])]

    return Kind(each.metavar + ",..." * commas, check, parse, repeats=True)


def split_commas(listed: str) -> list[str]:
    return [part.strip() for part in listed.split(",") if part.strip()]


def mapping(metavar: str, each: Kind) -> Kind:
    """A dict from names; on the command line, `NAME=VALUE` as often as needed."""

    def check(value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping | None):
            raise ValueError(f"pairs of the form {metavar} (in Python, a dict)")
        return {TYPE.check(name): each.check(own) for name, own in (value or {}).items()}

    def parse(texts: Sequence[str]) -> Any:
        pairs: dict[str, list[str]] = {}
        for own in texts:
            name, _, value = (part.strip() for part in own.partition("="))
            if not name or not value:
                return own
            pairs.setdefault(name, []).append(value)
        return {name: each.parse(values if each.repeats else values[-1]) for name, values in pairs.items()}

    return Kind(metavar, check, parse, repeats=True)


def _path(value: Any) -> Any:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("a path")
    return value


SWITCH = Kind("", bool)
TYPE = text("TYPE")
TYPES = several(TYPE)
INPUT = Kind("FILE")
"""A file that is read, or the object that it would hold. No output may replace it."""
OUTPUT = Kind("FILE", _path)
INPUTS = several(OUTPUT, commas=False)
