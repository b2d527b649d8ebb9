"""Turns what a Python caller gives, such as numpy numbers or one name for a list, into plain values."""

from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any

from streamminer.errors import UsageError


def convert_fields(record: object, convert: Callable[[Any, str], Any], *fields: str) -> None:
    """Replace these fields of a frozen dataclass by `convert(value, field)`."""
    for field in fields:
        object.__setattr__(record, field, convert(getattr(record, field), field))


def number(value: Any, field: str) -> float:
    if not isinstance(value, Real):
        raise UsageError(f"{field} must be a number, not {value!r}")
    return float(value)


def whole(value: Any, field: str) -> int:
    if not isinstance(value, Integral) and not number(value, field).is_integer():
        raise UsageError(f"{field} must be a whole number, not {value!r}")
    return int(value)


def names(value: Any, field: str) -> tuple[str, ...]:
    """One name or several. A type given as an integer is named by its digits."""
    given = value if isinstance(value, Iterable) and not isinstance(value, str) else [] if value is None else [value]
    return tuple(name(own, field) for own in given)


def name(value: Any, field: str) -> str:
    if not isinstance(value, str | Integral):
        raise UsageError(f"{field} takes names, not {value!r}")
    return str(value)


def unless(convert: Callable[[Any, str], Any], *kept: str) -> Callable[[Any, str], Any]:
    """Like `convert`, but None and the words in `kept` stay as they are."""
    return lambda value, field: (
        value if value is None or (isinstance(value, str) and value in kept) else convert(value, field)
    )
