"""The signal map, which says what events a waveform holds."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamminer.errors import StreamMinerError, UsageError

MAX_SIGNAL_BITS = 64
_TERM = re.compile(r"([!~]?)\s*([^\s!~=]+)\s*(?:(==|!=)\s*(0x[0-9a-fA-F]{1,16}|0b[01]{1,64}|\d{1,19}))?")
_CLOCK = re.compile(r"(?:.*\.)?(?:i_)?(?:clk|clock)(?:_i)?", re.IGNORECASE)
_EXAMPLE = "--signal clock=clk --signal 'load=mem_valid & mem_ready & mem_wstrb==0 @ mem_addr'"

Declared = dict[str, tuple[bytes, int]]
"""The code and the width in bits of each signal of a waveform, by its full name."""


@dataclass(frozen=True)
class _Term:
    signal: int
    value: int
    equal: bool


@dataclass(frozen=True)
class Condition:
    """An event type. It occurs in a cycle when all the terms of any one alternative hold."""

    name: str
    alternatives: list[list[_Term]]
    value_signal: int | None

    def holds(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Both arrays are cycles by signals. A term on a signal with an x or z bit is false."""

        def term_holds(term: _Term) -> np.ndarray:
            return known[:, term.signal] & ((values[:, term.signal] == term.value) == term.equal)

        return np.any([np.all([*map(term_holds, terms)], axis=0) for terms in self.alternatives], axis=0)


class SignalMap:
    """The entries of a map, bound to the signals of one waveform.

    Attributes:
        codes: the signals to sample; the clock is the first.
        active_level: the clock's value after its sampling edge.
    """

    def __init__(self, entries: Sequence[str], declared: Declared) -> None:
        self._declared = declared
        self.codes: list[bytes] = []
        pairs = [pair for entry in entries for pair in _pairs(entry)]
        special = {name.lower(): text for name, text in pairs if name.lower() in ("clock", "pc")}
        if len(special) == len(pairs):
            single = [name for name, (_, bits) in declared.items() if bits == 1]
            raise StreamMinerError(
                f"a waveform needs a signal map, such as {_EXAMPLE}; "
                f"its {len(single)} one-bit signals include {', '.join(single[:8])}"
            )
        clock = special.get("clock") or self._usual_clock()
        self.active_level = int(not clock.startswith(("!", "~")))
        self._index(clock.lstrip("!~ "))
        self.pc_signal = self._index(special["pc"]) if "pc" in special else None
        self.conditions = [self._condition(name, text) for name, text in pairs if name.lower() not in special]

    def _usual_clock(self) -> str:
        clocks = {code: name for name, (code, bits) in self._declared.items() if bits == 1 and _CLOCK.fullmatch(name)}
        if len(clocks) != 1:
            raise StreamMinerError("which signal is the clock? Give --signal clock=SIGNAL")
        return clocks.popitem()[1]

    def _condition(self, name: str, text: str) -> Condition:
        test, _, value = text.partition("@")
        alternatives = [[*map(self._term, re.split(r"&&?", part))] for part in re.split(r"\|\|?", test)]
        return Condition(name, alternatives, self._index(value.strip()) if value else None)

    def _term(self, text: str) -> _Term:
        match = _TERM.fullmatch(text.strip())
        if not match or (match[1] and match[3]):
            raise UsageError(f"--signal: {text.strip()!r} is not SIGNAL, !SIGNAL, SIGNAL==NUMBER or SIGNAL!=NUMBER")
        negated, name, comparison, number = match.groups()
        value = 0 if number is None else int(number) if number.isdecimal() else int(number, 0)
        return _Term(self._index(name), value, comparison == "==" or bool(negated))

    def _index(self, name: str) -> int:
        """Where a signal is among `codes`. The end of its full name is enough, if only one signal ends so."""
        names = [name] if name in self._declared else [full for full in self._declared if full.endswith("." + name)]
        if not names:
            near = difflib.get_close_matches(name, {full.rpartition(".")[2] for full in self._declared})
            raise StreamMinerError(f"no signal is named {name!r}" + (f": try {', '.join(near)}" if near else ""))
        if len({self._declared[full][0] for full in names}) > 1:
            raise StreamMinerError(f"several signals are named {name!r}: write one of {', '.join(names[:6])}")
        code, bits = self._declared[names[0]]
        if bits > MAX_SIGNAL_BITS or len(code) > 8:
            raise StreamMinerError(f"{names[0]} has over {MAX_SIGNAL_BITS} bits or too long a code: pick another")
        if code not in self.codes:
            self.codes.append(code)
        return self.codes.index(code)


def _pairs(entry: str) -> list[tuple[str, str]]:
    lines = [entry] if "=" in entry else Path(entry).read_text("utf-8-sig", "replace").splitlines()
    pairs = []
    for line in lines:
        if line.strip() and not line.lstrip().startswith("#"):
            name, _, text = (part.strip() for part in line.partition("="))
            if not name or not text:
                raise UsageError(f"--signal: {line.strip()[:80]!r} is not NAME=SIGNAL, as in {_EXAMPLE}")
            pairs.append((name, text))
    return pairs
