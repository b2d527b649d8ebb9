"""Program blocks and the rules mined from them, as results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from streamminer.errors import UsageError
from streamminer.snapshots.episodes import Episode, Measure
from streamminer.snapshots.notebook import html_tables

if TYPE_CHECKING:
    import polars

COLUMNS = {"if": str, "then": str, "block": int, "confidence": float}


@dataclass(frozen=True, slots=True)
class Block:
    """One unique event sequence. Blocks are numbered from 1, in order of first appearance.

    Attributes:
        runs: how often it ran.
        ipc: over all its runs; None where the trace does not tell.
    """

    number: int
    events: tuple[str, ...]
    runs: int
    ipc: float | None = None


@dataclass(frozen=True, slots=True)
class BlockRule:
    """`before => episode` holds in `blocks`, and points to each with `confidence` 1 / len(blocks)."""

    before: Episode
    episode: Episode
    blocks: tuple[int, ...]
    confidence: float


@dataclass(frozen=True)
class Blocks:
    """A run as program blocks. The blocks that ran most, and the surest rules, come first.

    Attributes:
        found: the number of blocks, before `top`.
        kind: whether the rules join serial or parallel episodes.
    """

    blocks: tuple[Block, ...] = ()
    rules: tuple[BlockRule, ...] = ()
    found: int = 0
    runs: int = 0
    kind: str = "serial"
    notes: tuple[str, ...] = ()

    def rows(self) -> Iterator[tuple[str, str, int, float]]:
        """One row of `COLUMNS` for each rule in each block."""
        spell = Measure(kind=self.kind).spell
        for rule in self.rules:
            sides = spell(rule.before), spell(rule.episode)
            yield from ((*sides, number, rule.confidence) for number in rule.blocks)

    def frame(self, table: str = "rules") -> polars.DataFrame:
        """The "rules" or the "blocks" as a polars data frame."""
        import polars

        if table == "rules":
            return polars.DataFrame(list(self.rows()), schema=COLUMNS, orient="row")
        if table != "blocks":
            raise UsageError(f"the table must be one of rules, blocks, not {table!r}")
        rows = [(block.number, block.runs, block.ipc, " ".join(block.events)) for block in self.blocks]
        return polars.DataFrame(rows, schema={"block": int, "runs": int, "ipc": float, "events": str}, orient="row")

    def _repr_html_(self) -> str:
        return html_tables({table: self.frame(table) for table in ("blocks", "rules")})


def spell_events(events: Iterable[str], longest: int = 100) -> str:
    """A block's events in at most `longest` characters, with repeats as `load*3`."""
    repeats = ((name, len(list(same))) for name, same in groupby(events))
    text = " ".join(name if count == 1 else f"{name}*{count}" for name, count in repeats)
    return text if len(text) <= longest else text[: longest - 1] + "…"
