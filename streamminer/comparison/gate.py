"""Conditions under which a command fails, such as `speedup < 0.98`. They are parsed, and never run as code."""

from __future__ import annotations

import difflib
import logging
import operator
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from streamminer.errors import GateError, UsageError
from streamminer.option_kinds import Options, option, several, text
from streamminer.options import COMMON

if TYPE_CHECKING:
    from streamminer.events.selection import Stop
    from streamminer.results.run import Snapshot

RUN_FIGURES = ("ipc", "cycles", "instructions", "share", "mpki", "rate")
_ARGUMENTS = {"share": "CAUSE", "mpki": "CAUSE", "rate": "PATTERN"}
_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SCALES = {"": 1, "%": 0.01, "k": 1e3, "m": 1e6, "g": 1e9}
_TEST = re.compile(
    r"""\s*(\w+)\s*(?:\(((?:"[^"]*"|[^()"])*)\)\s*)?([<>]=?)\s*"""
    r"((?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)([%kmg]?)(?:\s+(and|or)\s+(?=\S)|\s*$)",
    re.IGNORECASE | re.ASCII,
)
_LONGEST_CONDITION = 1000
_SECONDS_BETWEEN_LOOKS = 0.2


@dataclass(frozen=True)
class Test:
    figure: str
    argument: str
    sign: str
    limit: float

    @property
    def name(self) -> str:
        return f"{self.figure}({self.argument})" if self.argument else self.figure


@dataclass(frozen=True)
class Clause:
    """Tests joined by `and`. A condition holds if any of its clauses does."""

    text: str
    tests: tuple[Test, ...]

    @property
    def figures(self) -> set[str]:
        return {test.figure for test in self.tests}

    @property
    def is_early(self) -> bool:
        """Whether it says how much of a run to wait for. A run starts cold, so any other waits for the end."""
        waits = any(test.figure in ("instructions", "cycles") and test.sign[0] == ">" for test in self.tests)
        return waits and self.figures <= set(RUN_FIGURES)


@dataclass(frozen=True)
class Subject:
    """What a condition is tested on.

    Attributes:
        figures: by `Test.name`; None where one is not known.
        causes: those that the run has; any other has a share of 0. None without a cycle stack.
        doubt: why the figures do not stand for the whole run.
    """

    place: str
    figures: Mapping[str, float | None] = field(default_factory=dict)
    causes: Collection[str] | None = None
    doubt: str = ""

    def value(self, test: Test) -> float | None:
        return self.figures.get(test.name, 0.0 if test.figure in ("share", "mpki") and self.causes else None)


def run_figures(causes: Mapping[str, float], events: Mapping[str, int], instructions: float) -> dict[str, float]:
    """The shares, and the events per 1,000 instructions, of a cycle stack."""
    shares = {f"share({name})": own / (sum(causes.values()) or 1) for name, own in causes.items()}
    return shares | {f"mpki({name})": 1000 * own / (instructions or 1) for name, own in events.items()}


def pattern_rates(snapshot: Snapshot) -> dict[str, float]:
    """Minimal occurrences per 1,000 cycles, over all cores."""
    rates: dict[str, float] = {}
    for mined in snapshot.results:
        for row in mined.patterns if (mined.measure, mined.span) == (snapshot.results[0].measure, "run") else ():
            cycles = (mined.last_cycle or 0) + 1 - (mined.first_cycle or 0)
            rates[row.name] = rates.get(row.name, 0) + 1000 * (row.occurrences or 0) / max(cycles, 1)
    return rates


def subject_of(snapshot: Snapshot, place: str = "") -> Subject:
    stack, first, last = snapshot.cycles, snapshot.first_cycle, snapshot.last_cycle
    figures: dict[str, float | None] = {
        "ipc": snapshot.ipc,
        "instructions": snapshot.instructions or None,
        "cycles": None if first is None or last is None else last + 1 - first,
        **(run_figures(stack.causes, stack.events, snapshot.instructions) if stack else {}),
        **{f"rate({name})": rate for name, rate in pattern_rates(snapshot).items() if snapshot.events},
    }
    doubt = "" if snapshot.complete and snapshot.final and not snapshot.lost_events else "the run is incomplete"
    place = place or " on ".join(filter(None, (snapshot.name, snapshot.machine))) or "the run"
    return Subject(place, figures, {*stack.causes, *stack.events} if stack else None, doubt)


class Gate:
    """Conditions over these `figures` and named `patterns`."""

    def __init__(self, conditions: Sequence[str], figures: Sequence[str], patterns: Sequence[str] = ()) -> None:
        self.clauses = [clause for condition in conditions for clause in _parsed(condition)]
        self._tests = [test for clause in self.clauses for test in clause.tests]
        self.stopped_by: list[str] = []
        for test in self._tests:
            if test.figure not in figures or bool(test.argument) != (test.figure in _ARGUMENTS):
                known = [f"{name}({_ARGUMENTS[name]})" if name in _ARGUMENTS else name for name in figures]
                raise UsageError(f"`fail_if`: there is no figure {test.name} here: choose from {', '.join(known)}")
            if test.figure == "share" and test.limit > 1:
                raise UsageError(f"`fail_if`: a share is at most 1: write {test.limit:g}% or {test.limit / 100:g}")
            if test.figure == "rate":
                from streamminer.episodes.patterns import parse_named

                if test.argument not in [own.name for own in map(parse_named, patterns) if own.before is None]:
                    raise UsageError(f"`fail_if`: {test.name} needs `patterns` with that name, as in 'NAME: a -> b'")

    def check(self, result: Any, subjects: Iterable[Subject]) -> None:
        """Raises `GateError`, with `result`, if a condition holds or cannot be told not to."""
        if not self.clauses:
            return
        subjects = list(subjects)
        judged = [own for own in subjects if not (self.stopped_by and own.doubt)]  # it was this gate that cut it short
        lines = self.stopped_by + [line for subject in judged for line in _verdicts(self.clauses, subject)]
        mistake = self._unknown_cause(subjects)
        if mistake or lines:
            error = UsageError(mistake) if mistake else GateError("\n".join(dict.fromkeys(lines)))
            error.result = result
            raise error

    def check_run(self, snapshot: Snapshot, place: str = "") -> None:
        if self.clauses:
            self.check(snapshot, [subject_of(snapshot, place)])

    @contextmanager
    def watching(self, latest: Callable[[], Snapshot], stop: Stop) -> Iterator[None]:
        """Inside the block, request `stop` once an early clause holds for the run so far."""
        early, done = [clause for clause in self.clauses if clause.is_early], threading.Event()
        if self.clauses and not early:
            logging.getLogger("streamminer").info(
                "`fail_if` is tested when the run ends; to stop it early, add a test such as 'and instructions > 10M'"
            )

        def look() -> None:
            while early and not self.stopped_by and not done.wait(_SECONDS_BETWEEN_LOOKS):
                if not (snapshot := latest()).final:
                    subject = subject_of(snapshot)
                    held = [_held(clause, subject) for clause in early if not self._unknown_cause([subject], clause)]
                    self.stopped_by = [f"{line}, so the run was stopped" for line in held if line]
            stop.requested |= bool(self.stopped_by)

        (looker := threading.Thread(target=look, name="gate", daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            looker.join()

    def _unknown_cause(self, subjects: Sequence[Subject], clause: Clause | None = None) -> str | None:
        """A type of the user's own is known only once a run has had it."""
        from streamminer.events.vocabulary import STANDARD_TYPES, is_cause
        from streamminer.results.cycles import NO_CAUSE

        seen = {name for subject in subjects for name in subject.causes or ()}
        for test in (clause.tests if clause else self._tests) if seen else ():
            known = sorted({*NO_CAUSE, *filter(is_cause, STANDARD_TYPES), *seen})
            known = [name for name in known if test.figure == "share" or name not in NO_CAUSE]
            if test.figure in ("share", "mpki") and test.argument not in known:
                near = difflib.get_close_matches(test.argument, known) or known[:15]
                return f"`fail_if`: {test.name} names no cause: choose from {', '.join(near)}"
        return None


def _verdicts(clauses: Sequence[Clause], subject: Subject) -> Iterator[str]:
    """A machine's mean answers the clauses about means, and a run the others."""
    for clause in clauses:
        if ("mean_speedup" in clause.figures) != ("mean_speedup" in subject.figures):
            continue
        if clause.figures & {"speedup"} and "speedup" not in subject.figures:  # the baseline itself
            continue
        unknown = [test.name for test in clause.tests if subject.value(test) is None]
        if doubt := subject.doubt or (unknown and f"it has no {unknown[0]}"):
            yield f"{subject.place}: cannot test '{clause.text}': {doubt}"
        elif line := _held(clause, subject):
            yield line


def _held(clause: Clause, subject: Subject) -> str | None:
    said = {}
    for test in clause.tests:
        if (value := subject.value(test)) is None or not _OPERATORS[test.sign](value, test.limit):
            return None
        digits = next((count for count in range(3, 17) if float(f"{value:.{count}g}") != test.limit), 3)
        said[test.name] = f"{value:,.0f}" if value >= 1000 else f"{value:.{digits}g}"
    return f"{subject.place}: '{clause.text}' holds: {', '.join(f'{name} is {own}' for name, own in said.items())}"


def _parsed(condition: str) -> Iterator[Clause]:
    if len(condition) > _LONGEST_CONDITION:
        raise UsageError(f"`fail_if`: a condition has at most {_LONGEST_CONDITION:,} characters")
    start, position, tests = 0, 0, list[Test]()
    while found := _TEST.match(condition, position):
        figure, argument, sign, number, scale, joiner = found.groups("")
        tests.append(Test(figure.lower(), argument.strip().strip('"'), sign, float(number) * _SCALES[scale.lower()]))
        position = found.end()
        if joiner.lower() != "and":
            clause = Clause(condition[start : found.end(5)].strip(), tuple(tests))
            if "mean_speedup" in clause.figures and len(clause.figures) > 1:
                raise UsageError("`fail_if`: mean_speedup is a machine's, so `and` cannot join it to a run's figure")
            yield clause
            start, tests = position, []
        if not joiner:
            return
    raise UsageError(
        f"`fail_if`: cannot read {condition[position:]!r}: "
        "write a figure, one of < <= > >=, and a number, as in 'ipc < 0.5 or share(l2_miss) > 30%'"
    )


@dataclass(frozen=True, kw_only=True)
class Gated(Options):
    FIGURES: ClassVar[Sequence[str]] = RUN_FIGURES

    fail_if: Sequence[str] = option(
        (),
        several(text("CONDITION"), commas=False),
        COMMON,
        "Exit with status 3 if this holds, as in 'ipc < 0.5 or share(l2_miss) > 30%'.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.gate  # noqa: B018 (a mistake is refused before any work)

    @cached_property
    def gate(self) -> Gate:
        return Gate(self.fail_if, self.FIGURES, getattr(self, "patterns", ()))
