"""Expected failures. Each carries one line for the user: the place, the cause and what to do.

A message names an option by its field in backticks, as `min_count`, or with a value, as `count=minepi`.
The command line shows these as its flags.
"""

from typing import Any


class StreamMinerError(Exception):
    """Bad input, or a job that could not be finished. The command exits with status 1.

    Attributes:
        result: what was learnt before the failure, where that cannot be had by mending the input and trying again.
    """

    result: Any = None


class UsageError(StreamMinerError, ValueError):
    """Options that are impossible whatever the input. The command exits with status 2."""


class GateError(StreamMinerError):
    """A condition of `fail_if` held, or could not be tested. The command exits with status 3."""


def system_failure(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)
