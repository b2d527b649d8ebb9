"""Expected failures. Each carries one line for the user: the place, the cause and what to do."""


class StreamMinerError(Exception):
    """Bad input, or a job that could not be finished. The command exits with status 1."""


class UsageError(StreamMinerError, ValueError):
    """Settings that are impossible whatever the input. The command exits with status 2."""
