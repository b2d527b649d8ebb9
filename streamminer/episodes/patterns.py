"""The language of named patterns: `slow: (l1d_miss & mispredict) -> stall`.

`&` binds tighter than `->`. A name with spaces or punctuation goes in double quotes.
`b[3] => a[5]` is a MINEPI rule, and a closing `> 2.5` is an alert's limit.
"""

import re
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NoReturn

from streamminer.errors import UsageError
from streamminer.events.together import step_name
from streamminer.options import MAX_WINDOW
from streamminer.results.episodes import Episode

MAX_PATTERN_EVENTS = 1_000
MAX_NESTING = 50

Gaps = tuple[int, int | str | None]
"""The least and the greatest gap, as in a `Measure`."""
NO_GAPS: Gaps = (1, None)

_TOKEN = re.compile(
    r'\s*(?:(->|=>|[&()\[\]>]|:(?=[\s(]))|"([^"]+)"|((?:[^\s&()\[\]>":=-]|[-=](?!>)|:(?![\s(]))+)|(\S))'
)


@dataclass(frozen=True)
class Pattern:
    """A partial order of events. Event `i` has type `types[i]` and comes strictly after each event in `after[i]`.

    Events are numbered so that each comes after its predecessors. Only a serial pattern has gaps.
    """

    text: str
    types: tuple[str, ...]
    after: tuple[frozenset[int], ...]
    gaps: Gaps = NO_GAPS

    @property
    def bare(self) -> str:
        """The text without brackets around the whole of it."""
        depths = list(accumulate((mark == "(") - (mark == ")") for mark in re.sub(r'"[^"]*"', "x", self.text)))
        return self.text[1:-1].strip() if depths[0] and 0 not in depths[:-1] else self.text


@dataclass(frozen=True)
class NamedPattern:
    """A pattern to count. With `before`, it is the rule `before[bounds[0]] => pattern[bounds[1]]`.

    `limit` is the rate that raises an alert, in occurrences per 1,000 cycles.
    """

    name: str
    pattern: Pattern
    before: Pattern | None = None
    bounds: tuple[int, int] | None = None
    limit: float | None = None


def episode_pattern(episode: Episode, kind: str, gaps: Gaps = NO_GAPS) -> Pattern:
    """A serial or parallel episode as a pattern."""
    serial = kind == "serial"
    after = tuple(frozenset([index - 1] if serial and index else []) for index in range(len(episode)))
    return Pattern((" -> " if serial else " & ").join(episode), tuple(episode), after, gaps)


def in_steps(pattern: Pattern, most: int, gaps: Gaps) -> Pattern:
    """The pattern as a serial one with these gaps, in which `&` joins up to `most` types that share a cycle."""
    if (most, gaps) == (1, NO_GAPS):
        return pattern
    steps: dict[frozenset[int], list[int]] = {}
    for event, after in enumerate(pattern.after):
        steps.setdefault(after, []).append(event)
    names = [[pattern.types[event] for event in step] for step in steps.values()]
    if list(steps)[1:] != list(map(frozenset, steps.values()))[:-1] or any(len(set(own)) < len(own) for own in names):
        raise UsageError(f"{pattern.text}: with gaps or `simultaneous`, write steps of different types: a -> (b & c)")
    if (widest := max(map(len, names))) > most:
        raise UsageError(
            f"{pattern.text}: here `&` joins types that share a cycle, which needs `simultaneous={widest}`"
        )
    return replace(episode_pattern(tuple(map(step_name, names)), "serial", gaps), text=pattern.text)


def parse_pattern(text: str) -> Pattern:
    """Read a bare pattern. A mistake raises `UsageError`, pointing at the character."""
    parser = _Parser(text)
    pattern = parser.pattern()
    parser.expect("end", "'->', '&' or the end")
    return pattern


def parse_named(text: str) -> NamedPattern:
    """Read a pattern with its optional name, rule bounds and alert limit."""
    parser = _Parser(text)
    name = ""
    if [token.kind for token in parser.tokens[:2]] == ["name", ":"]:
        name = parser.expect("name", "a name")
        parser.accept(":")
    pattern, before, bounds, limit = parser.pattern(), None, None, None
    if parser.next.kind == "[":
        before, first_bound = pattern, parser.bound()
        parser.expect("=>", "'=>'")
        pattern = parser.pattern()
        bounds = first_bound, parser.bound()
    elif parser.accept(">"):
        limit = float(parser.number(r"\d+\.?\d*|\.\d+", "a rate per 1,000 cycles"))
    parser.expect("end", "'->', '&' or the end")
    return NamedPattern(name or pattern.text, pattern, before, bounds, limit)


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    start: int
    end: int


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = []
        for match in _TOKEN.finditer(text):
            mark, quoted, word, _ = match.groups()
            kind = mark or ("name" if quoted or word else "stray")
            start = match.end() - len(match[0].lstrip())
            self.tokens.append(_Token(kind, quoted or word or "", start, match.end()))
        self.tokens.append(_Token("end", "", len(text.rstrip()), len(text)))
        self.position = 0
        self.types: list[str] = []
        self.after: list[frozenset[int]] = []

    @property
    def next(self) -> _Token:
        return self.tokens[min(self.position, len(self.tokens) - 1)]

    def fail(self, problem: str) -> NoReturn:
        column = self.next.start
        shown = re.sub(r"\s", " ", self.text)
        raise UsageError(f"pattern, character {column + 1}: {problem}\n  {shown}\n  {' ' * column}^")

    def accept(self, kind: str) -> bool:
        found = self.next.kind == kind
        self.position += found
        return found

    def expect(self, kind: str, wanted: str) -> str:
        token = self.next
        if not self.accept(kind):
            self.fail(f"expected {wanted}")
        return token.text

    def number(self, form: str, wanted: str) -> str:
        if not re.fullmatch(form, self.next.text, re.ASCII):
            self.fail(f"expected {wanted}")
        return self.expect("name", wanted)

    def bound(self) -> int:
        self.expect("[", "a time bound such as [5]")
        cycles = int(self.number(rf"[1-9]\d{{0,{len(str(MAX_WINDOW)) - 2}}}", "a number of cycles"))
        self.expect("]", "']'")
        return cycles

    def pattern(self) -> Pattern:
        self.types, self.after = [], []
        start = self.next.start
        self.sequence(frozenset(), 0)
        return Pattern(self.text[start : self.tokens[self.position - 1].end], tuple(self.types), tuple(self.after))

    def sequence(self, earlier: frozenset[int], depth: int) -> frozenset[int]:
        """Read steps that follow the events `earlier`, and give the events of the last step."""
        while True:
            last = self.item(earlier, depth)
            while self.accept("&"):
                last |= self.item(earlier, depth)
            if not self.accept("->"):
                return last
            earlier = last

    def item(self, earlier: frozenset[int], depth: int) -> frozenset[int]:
        if depth > MAX_NESTING or len(self.types) == MAX_PATTERN_EVENTS:
            self.fail(f"a pattern has at most {MAX_PATTERN_EVENTS:,} events and {MAX_NESTING} levels of brackets")
        if self.accept("("):
            last = self.sequence(earlier, depth + 1)
            self.expect(")", "')'")
            return last
        self.types.append(self.expect("name", "an event type or '('"))
        self.after.append(earlier)
        return frozenset([len(self.types) - 1])
