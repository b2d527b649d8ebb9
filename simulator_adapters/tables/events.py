"""The last step of every table reader."""

import unicodedata
from collections.abc import Iterable, Iterator

from simulator_adapters.io.trace import Trace
from streamminer.events import Batch, TypeTable
from streamminer.tables.rows import Rows, events_of


def table_events(trace: Trace, parts: Iterable[Rows]) -> Iterator[Batch]:
    """The events of a table's rows. Types stay as they are written, but the user is told of near twins."""
    table = TypeTable()
    yield from events_of(parts, table, trace.options.sort_by_time)
    spellings: dict[str, str] = {}
    for name in table.names:
        plain = unicodedata.normalize("NFKC", name).casefold().removesuffix(".0").rstrip(".")
        if (first := spellings.setdefault(plain, name)) != name and max(len(first), len(name)) > 2:
            trace.note(f"{first!r} and {name!r} are counted as two types; --rename joins them")
            break
