"""Program blocks and the rules mined from them, as results."""

from dataclasses import dataclass

from streamminer.snapshots.episodes import Episode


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
        unnumbered_runs: the runs whose sequence first appeared after the table was full.
        kind: whether the rules join serial or parallel episodes.
    """

    blocks: tuple[Block, ...] = ()
    rules: tuple[BlockRule, ...] = ()
    found: int = 0
    runs: int = 0
    unnumbered_runs: int = 0
    kind: str = "serial"
