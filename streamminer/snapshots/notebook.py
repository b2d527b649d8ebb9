"""Results as tables in a notebook."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars


def html_tables(frames: Mapping[str, polars.DataFrame]) -> str:
    """Each frame that has rows, under its title. By itself, polars would cut an episode at 30 letters."""
    import polars

    with polars.Config(fmt_str_lengths=200, tbl_rows=30, tbl_hide_column_data_types=True):
        return "".join(
            f"<h4>{escape(title)}</h4>{frame._repr_html_()}" for title, frame in frames.items() if len(frame)
        )
