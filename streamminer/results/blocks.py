"""Program blocks and the rules mined from them, as results."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Any

from streamminer.options import Measure
from streamminer.results.episodes import Episode, sides
from streamminer.results.result import Result, Table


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
    """`before => episode` holds in `blocks`, and points to each with `confidence` 1 / len(blocks).

    Within each of those blocks, the episode has one of `counts` and the rule one of `confidences`.
    """

    before: Episode
    episode: Episode
    blocks: tuple[int, ...]
    confidence: float
    counts: tuple[int, ...] = ()
    confidences: tuple[float, ...] = ()


@dataclass(frozen=True)
class Blocks(Result):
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

    TABLES = ("rules", "blocks")

    def table(self, name: str) -> Table:
        """Rules have a row for each of their blocks."""
        if name == "blocks":
            rows = ((block.number, block.runs, block.ipc, " ".join(block.events)) for block in self.blocks)
            return {"block": int, "runs": int, "ipc": float, "events": str}, rows
        spell = Measure(kind=self.kind).spell
        schema = {"if": str, "then": str, "block": int, "confidence": float}
        return schema | {"count_in_block": int, "confidence_in_block": float}, (
            (spell(rule.before), spell(rule.episode), number, rule.confidence, *within)
            for rule in self.rules
            for number, *within in zip_longest(rule.blocks, rule.counts, rule.confidences)
        )

    def json_fields(self) -> dict[str, Any]:
        return vars(self) | {"rules": list(map(sides, self.rules))}


def spell_events(events: Iterable[str], longest: int = 100) -> str:
    """A block's events in at most `longest` characters, with repeats as `load*3`."""
    repeats = ((name, len(list(same))) for name, same in groupby(events))
    text = " ".join(name if count == 1 else f"{name}*{count}" for name, count in repeats)
    return text if len(text) <= longest else text[: longest - 1] + "…"
