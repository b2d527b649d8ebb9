"""Where a run's cycles went, as results. Every `causes` maps a cause to its cycles, the costliest first."""

from dataclasses import dataclass, field

from streamminer.results.result import Table

NO_CAUSE = ("retiring", "execution", "idle")
"""What cycles are charged to when no event explains them."""
IDLE_ROW = "(idle)"
"""The function of the row that holds the idle cycles, which belong to no instruction."""


@dataclass(frozen=True)
class Place:
    """A PC, a line or a function, with its share of some cycles or occurrences."""

    pc: int | None
    function: str | None
    share: float
    line: str | None = None


@dataclass(frozen=True)
class Stack:
    """Cycles by cause. The parts sum to the total, which counts each core's cycles."""

    total: int
    causes: dict[str, int]

    @property
    def active(self) -> int:
        return self.total - self.causes.get("idle", 0)

    @property
    def main_cause(self) -> str:
        return next((name for name in self.causes if name != "idle"), "idle")


@dataclass(frozen=True, slots=True)
class Charged:
    """The cycles of a function, of a line, or of one instruction. For a line, `pc` is its costliest instruction.

    Attributes:
        instructions: how many retired there.
        events: how many cause events it had of each type.
        text: the disassembled instruction.
        inlined: the calls through which the line was inlined, innermost first, such as "fold at chase.c:29".
        data: the symbol that most of its misses are in.
        remark: what the addresses of its misses show.
    """

    function: str | None
    cycles: int
    causes: dict[str, int]
    instructions: int = 0
    events: dict[str, int] = field(default_factory=dict)
    pc: int | None = None
    line: str | None = None
    text: str | None = None
    inlined: tuple[str, ...] = ()
    data: str | None = None
    remark: str | None = None


@dataclass(frozen=True)
class Gain:
    """The cycles that a change would save, most likely between `low` and `high`. A loss is negative.

    Attributes:
        modelled: it rests on the built-in caches or predictor, not only on the misses and mispredictions observed.
        alone: what each of several changes would save by itself.
        remark: why there is no answer.
    """

    question: str
    cycles: int
    low: int
    high: int
    speedup: float
    modelled: bool = False
    alone: tuple[int, ...] = ()
    remark: str | None = None


@dataclass(frozen=True)
class WhatIf:
    """What re-timing says.

    Attributes:
        misfit: the share of the observed cycles by which the model is off when it changes nothing.
        sampled_share: of the run, that was re-timed.
        declined: why there are no answers.
    """

    misfit: float | None
    sampled_share: float = 0.0
    gains: tuple[Gain, ...] = ()
    declined: str | None = None


@dataclass(frozen=True)
class Cycles(Stack):
    """The cycle stack of a run. Rows are costliest first.

    Attributes:
        events: how many there were of each cause.
        places: for each cause, the line or else the function that holds a real share of it.
        cores: the stack of each core, where there are several.
        history: (cycle, the share of each cause from that cycle on).
    """

    events: dict[str, int] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    functions: tuple[Charged, ...] = ()
    lines: tuple[Charged, ...] = ()
    instructions: tuple[Charged, ...] = ()
    cores: dict[int, Stack] = field(default_factory=dict)
    history: tuple[tuple[int, dict[str, float]], ...] = ()
    what_if: WhatIf | None = None

    def table(self, name: str) -> Table:
        """ "causes" or "gains"; or "functions", "lines" or "instructions", with a column of cycles for each cause."""
        if name == "gains":
            types = {"question": str, "cycles": int, "low": int, "high": int, "speedup": float, "modelled": bool}
            return types, (tuple(getattr(row, key) for key in types) for row in (self.what_if or WhatIf(None)).gains)
        if name == "causes":
            parts = ((cause, own, own / self.total, self.events.get(cause)) for cause, own in self.causes.items())
            return {"cause": str, "cycles": int, "share": float, "events": int}, parts
        columns = {"function": str, "cycles": int, "instructions": int}
        columns |= {} if name == "functions" else {"pc": str, "line": str, "text": str, "data": str, "remark": str}
        rows = (
            (
                *(f"{row.pc:#x}" if key == "pc" and row.pc else getattr(row, key) or None for key in columns),
                *(row.causes.get(cause, 0) for cause in self.causes),
            )
            for row in getattr(self, name)
        )
        return columns | {f"{cause}_cycles": int for cause in self.causes}, rows


@dataclass(frozen=True)
class Step:
    """One instruction of an `Example`. It was the oldest from cycle `oldest_from` until it retired in `commit`.

    `events` are the (type, cycle, cycles charged) of its cause events. `skipped` instructions come before it.
    """

    pc: int
    oldest_from: int
    commit: int
    events: tuple[tuple[str, int, int], ...] = ()
    line: str | None = None
    text: str | None = None
    skipped: int = 0


@dataclass(frozen=True)
class Example:
    """One real occurrence of an episode, with the instructions around it."""

    first_cycle: int
    last_cycle: int
    cycles_at_stake: int
    function: str | None
    steps: tuple[Step, ...]
