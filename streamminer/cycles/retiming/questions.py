"""Questions of the form "what if?", as users write them.

>>> [str(change) for change in parse_question("No mispredict in sort AND window = 2x")]
['no mispredict in sort', 'window=2x']
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from streamminer.cycles.retiming.machines import RANGES, Machine, check_settings, machine_of
from streamminer.errors import StreamMinerError, UsageError

REMOVABLE = ("mispredict", "load_misspeculation", "l1i_miss", "l1d_miss", "l2_miss", "execution")
"""Without `execution`, a multiplication, division or floating-point operation takes one cycle."""
GROUPS = {
    "window": ("core.reorder_buffer", "core.issue_queue", "core.load_queue", "core.store_queue"),
    "width": ("core.width", "core.memory_ports"),
}


@dataclass(frozen=True)
class Without:
    """A cause is gone: everywhere, `in` a function, or `at` a line or a PC."""

    cause: str
    preposition: str = ""
    place: str = ""

    def __str__(self) -> str:
        return f"no {self.cause} {self.preposition} {self.place}".strip()


@dataclass(frozen=True)
class Setting:
    """A setting or one of `GROUPS` has another value, or is multiplied by a float."""

    name: str
    value: float

    def __str__(self) -> str:
        return f"{self.name}={self.value:g}x" if isinstance(self.value, float) else f"{self.name}={self.value}".lower()


Question = tuple[Without | Setting, ...]


def parse_question(text: str) -> Question:
    return tuple(dict.fromkeys(map(_parse_change, re.split(r"(?i)\s+and\s+", text.strip()))))


def _parse_change(text: str) -> Without | Setting:
    place = "`what_if`"
    if found := re.fullmatch(r"(?i)no\s+(\S+)(?:\s+(at|in)\s+(.+))?", text):
        if found[1] not in REMOVABLE:
            raise UsageError(f"{place}: re-timing cannot remove {found[1]}, only {', '.join(REMOVABLE)}")
        return Without(found[1], (found[2] or "").lower(), found[3] or "")
    if not (found := re.fullmatch(r"([\w.]+)\s*=\s*(?:(\d{1,4}(?:\.\d+)?)x|(\d{1,12})|(true|false))", text.lower())):
        raise UsageError(
            f"{place}: {text!r} is not like 'no mispredict', 'no l2_miss at chase.c:29', 'no l1d_miss in sort', "
            "'memory.cycles=40' or 'window=2x'; join changes with 'and'"
        )
    name, value = found[1], float(found[2]) if found[2] else int(found[3]) if found[3] else found[4] == "true"
    if name in GROUPS and not found[2]:
        raise UsageError(f"{place}: {name} takes a factor, such as 2x; a number goes to {GROUPS[name][0]}")
    try:
        check_settings({} if name in GROUPS or (found[2] and name in RANGES) else {name: value}, place)
    except StreamMinerError as error:
        raise UsageError(str(error)) from None
    return Setting(name, value)


def changed(machine: Machine, question: Iterable[Without | Setting]) -> Machine:
    settings = dict(machine)
    for change in question:
        if isinstance(change, Setting):
            for name in GROUPS.get(change.name, (change.name,)):
                settings[name] = round(
                    settings[name] * change.value if isinstance(change.value, float) else change.value
                )
    return machine_of(settings) or machine


def difference(machine: Machine, settings: Mapping[str, int]) -> Question:
    """The question whose answer is a machine with these settings."""
    return tuple(Setting(name, int(own)) for name, own in sorted(settings.items()) if machine.get(name, own) != own)
