"""What every result can do: become JSON, a data frame, a table file, or tables in a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from streamminer.errors import UsageError

if TYPE_CHECKING:
    import polars

VERSION = 1

Table = tuple[Mapping[str, type] | None, Iterable[Any]]
"""The type of each column and the rows as tuples; or None, and the rows as dicts or dataclasses."""


def encode(value: Any) -> str:
    """JSON on one line, of plain values and dataclasses."""
    return msgspec.json.encode(value).decode()


def to_frame(columns: Mapping[str, type] | None, rows: Iterable[Any]) -> polars.DataFrame:
    import polars

    if columns is None:
        return polars.DataFrame(list(rows), infer_schema_length=None)
    return polars.DataFrame(list(rows), schema=columns, orient="row")


class Result:
    """The base of the dataclasses that commands print. `TABLES` names its tables, the main one first."""

    TABLES: ClassVar[Sequence[str]] = ()

    def table(self, name: str) -> Table:
        """By default, a table is the field of that name."""
        return None, getattr(self, name)

    def json_fields(self) -> dict[str, Any]:
        return dict(vars(self))

    def to_json(self, **extra: Any) -> str:
        """What `--json` prints: one line."""
        return encode({"version": VERSION, **self.json_fields(), **extra})

    def frame(self, table: str | None = None) -> polars.DataFrame:
        """One of `TABLES` as a polars data frame."""
        if table not in (None, *self.TABLES):
            raise UsageError(f"the table must be one of {', '.join(self.TABLES)}, not {table!r}")
        return to_frame(*self.table(table or self.TABLES[0]))

    def _repr_html_(self) -> str:
        import polars

        frames = {name: self.frame(name) for name in self.TABLES}
        with polars.Config(fmt_str_lengths=200, tbl_rows=30, tbl_hide_column_data_types=True):  # else cut at 30 letters
            return "".join(f"<h4>{escape(name)}</h4>{own._repr_html_()}" for name, own in frames.items() if len(own))
