"""The user's map from the signals of a waveform to event types."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamminer.errors import StreamMinerError, UsageError
from streamminer.tables.text import decoded

MAX_SIGNAL_BITS = 64
_NUMBER = r"0x[0-9a-fA-F]{1,16}|0b[01]{1,64}|-?\d{1,19}(?:\.\d+)?"
_TERM = re.compile(rf"([!~]?)\s*([^\s!~=]+)\s*(?:(==|!=)\s*({_NUMBER}))?")
_ODD_NAME = re.compile(
    r'"[^"]+"|[^\s&|!~@=\\"]*\\\S+'
)  # in quotes, or escaped as in Verilog: from a backslash to a blank
_CLOCK = re.compile(r"(?:.*\.)?(?:i_)?(?:clk|clock)(?:_i)?", re.IGNORECASE)
_EXAMPLE = "`signals=clock=clk` `signals='load=mem_valid & mem_ready & mem_wstrb==0 @ mem_addr'`"


class Signal(NamedTuple):
    """`kind` is the word that declares it, such as "wire", "event" or "real"."""

    code: bytes
    bits: int
    kind: str

    @property
    def is_real(self) -> bool:
        return "real" in self.kind


@dataclass(frozen=True)
class _Term:
    signal: int
    value: float
    equal: bool
    is_real: bool


@dataclass(frozen=True)
class Condition:
    """An event type. It occurs in a cycle when all the terms of any one alternative hold."""

    name: str
    alternatives: list[list[_Term]]
    value_signal: int | None

    def holds(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Both arrays are cycles by signals. A term on a signal with an x or z bit is false."""

        def term_holds(term: _Term) -> np.ndarray:
            own = values[:, term.signal].view(np.float64 if term.is_real else np.uint64)
            return known[:, term.signal] & ((own == term.value) == term.equal)

        return np.any([np.all([*map(term_holds, terms)], axis=0) for terms in self.alternatives], axis=0)


class SignalMap:
    """The entries of a map, bound to the signals of one waveform.

    Attributes:
        sampled: the signals to sample; the clock is the first.
        active_level: the clock's value after its sampling edge.
    """

    def __init__(self, entries: Sequence[str], declared: dict[str, Signal]) -> None:
        """`declared` has each signal by its full name, without backslashes."""
        self._declared = declared
        self.sampled: list[Signal] = []
        self._odd_names: list[str] = []
        pairs = [pair for entry in entries for pair in _pairs(entry)]
        special = {name.lower(): text for name, text in pairs if name.lower() in ("clock", "pc")}
        if len(special) == len(pairs):
            single = [name for name, own in declared.items() if own.bits == 1]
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
        clocks = {own.code: name for name, own in self._declared.items() if own.bits == 1 and _CLOCK.fullmatch(name)}
        if len(clocks) != 1:
            raise StreamMinerError("which signal is the clock? Give `signals=clock=SIGNAL`")
        return clocks.popitem()[1]

    def _condition(self, name: str, text: str) -> Condition:
        def set_aside(match: re.Match[str]) -> str:
            self._odd_names.append(match[0])
            return f"\0{len(self._odd_names) - 1}"

        test, _, value = re.sub(".+" if self._matches(text) else _ODD_NAME, set_aside, text).partition("@")
        alternatives = [[*map(self._term, re.split(r"&&?", part))] for part in re.split(r"\|\|?", test)]
        return Condition(name, alternatives, self._index(value.strip()) if value else None)

    def _term(self, text: str) -> _Term:
        match = _TERM.fullmatch(text.strip())
        if not match or (match[1] and match[3]):
            raise UsageError(f"`signals`: {text.strip()!r} is not SIGNAL, !SIGNAL, SIGNAL==NUMBER or SIGNAL!=NUMBER")
        negated, name, comparison, number = match.groups()
        number, index = number or "0", self._index(name)
        is_real, bits = self.sampled[index].is_real, self.sampled[index].bits
        value = float(number) if "." in number else int(number, 0 if number[1:2].isalpha() else 10)
        value += (1 << bits) * (value < 0 and not is_real)
        return _Term(index, value, comparison == "==" or bool(negated), is_real)

    def _matches(self, name: str) -> list[str]:
        """The end of a full name is enough."""
        name = name.strip('"').replace("\\", "")
        return [name] if name in self._declared else [full for full in self._declared if full.endswith("." + name)]

    def _index(self, name: str) -> int:
        """Where a signal is among `sampled`."""
        name = self._odd_names[int(name[1:])] if re.fullmatch(r"\0\d+", name) and self._odd_names else name
        if not (names := self._matches(name)):
            near = difflib.get_close_matches(name, {full.rpartition(".")[2] for full in self._declared})
            raise StreamMinerError(f"no signal is named {name!r}" + (f": try {', '.join(near)}" if near else ""))
        if len({self._declared[full].code for full in names}) > 1:
            raise StreamMinerError(f"several signals are named {name!r}: write one of {', '.join(names[:6])}")
        signal = self._declared[names[0]]
        if signal.bits > MAX_SIGNAL_BITS or len(signal.code) > 8:
            raise StreamMinerError(f"{names[0]} has over {MAX_SIGNAL_BITS} bits or too long a code: pick another")
        if signal.code not in (codes := [own.code for own in self.sampled]):
            self.sampled.append(signal)
        return [*codes, signal.code].index(signal.code)


def _pairs(entry: str) -> list[tuple[str, str]]:
    lines = [entry] if "=" in entry else decoded(Path(entry).read_bytes()).splitlines()
    pairs = []
    for line in lines:
        if line.strip() and not line.lstrip().startswith("#"):
            name, _, text = (part.strip() for part in line.partition("="))
            if not name or not text:
                raise UsageError(f"`signals`: {line.strip()[:80]!r} is not NAME=SIGNAL, as in {_EXAMPLE}")
            pairs.append((name, text))
    return pairs
