"""The options of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamminer.option_kinds import SWITCH, choice, number, option, several, text, whole
from streamminer.options import (
    COMMON,
    COUNTING,
    COUNTS,
    EVENTS,
    RULES,
    Confidence,
    Counting,
    Frequency,
    KnownPhases,
    Range,
    Top,
)


@dataclass(frozen=True, kw_only=True)
class Contrasting(Range):
    """What `compare` and `study` have in common."""

    builds: bool = option(False, SWITCH, COMMON, "The runs do one job with other instructions: compare their cycles.")
    patterns: Sequence[str] = option(
        (), several(text("TEXT"), commas=False), COUNTING, "Also give the rate of 'NAME: a -> b'.", "--pattern"
    )


@dataclass(frozen=True, kw_only=True)
class Comparing(Contrasting, KnownPhases, Confidence, Frequency, Counting, Top):
    """It counts minepi by default: the number of windows differs between machines, and that of instructions not.

    Attributes:
        retiming: a model learned from these pairs also corrects re-timed estimates. That takes longer.
    """

    retiming: bool = option(True)
    count: Sequence[str] = option(("minepi",), several(choice(*COUNTS)), COUNTING, "What a count means.")
    level_width: float | None = option(
        None, number(1e-6, metavar="IPC"), RULES, "Give IPC changes in levels, not as up, down or same."
    )
    each_block_once: bool = option(False, SWITCH, RULES, "Count a rule's blocks, not their runs.")
    max_instructions: int | None = option(
        None, whole(1), EVENTS, "Compare only the first N instructions.", "--instructions"
    )
