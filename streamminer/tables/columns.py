"""Which column of a table holds what."""

import re
from collections.abc import Mapping, Sequence

from streamminer.errors import StreamMinerError, UsageError

ROLES = ("time", "type", "pc", "value", "core", "end", "duration", "instructions")
POSITION = "position"
Choices = Mapping[str, str | int | None]

# For each role, groups of names from the most to the least telling.
_USUAL_NAMES = {
    "time": (
        "cycle cycles",
        "time times timestamp tick ticks",
        "starttime starttimestamp startcycle start begin eventtime datetime",
        "t ts clock clk date",
    ),
    "type": (
        "eventtype eventname",
        "type types event events",
        "name kind label alarm alarmtype alarmid eventid activity",
        "op opcode action category symbol",
    ),
    "pc": ("pc pcs programcounter",),
    "value": ("value values", "address addr", "latency"),
    "core": ("core cores coreid", "cpu cpuid hart"),
    "instructions": ("instructions",),
}


def _plain(name: str) -> str:
    """A name without its letter case, punctuation or unit in brackets."""
    return re.sub(r"[(\[\uff08].*|[\W_]", "", name.casefold())


def is_usual_name(name: str) -> bool:
    return any(_plain(name) in group.split() for role in ("time", "type") for group in _USUAL_NAMES[role])


def find_columns(names: Sequence[str], choices: Choices) -> dict[str, int]:
    """The index of the column for each of `ROLES` that the table has; there is no "time" if position serves.

    A choice is a name, a number from 1, "none", or "position" for the time. Roles without a choice are found by
    their usual names, except "end" and "duration". Without `names`, the time and the type come first.
    """
    if choices.get("end") is not None and choices.get("duration") is not None:
        raise UsageError("give --end-column or --duration-column, not both")
    chosen = {role: _chosen(names, role, str(choice)) for role, choice in choices.items() if choice is not None}
    found = {role: index for role, index in chosen.items() if index is not None}
    if len(set(found.values())) < len(found):
        raise UsageError("two --*-column options name the same column")
    for role in _USUAL_NAMES:
        if role in chosen:
            continue
        if names:
            index = _usual(names, role, set(found.values()))
        else:
            index = min(set(range(len(ROLES))) - set(found.values())) if role in ("time", "type") else None
        if index is not None:
            found[role] = index
        elif role in ("time", "type"):
            also = ", or give --time-column position to use the row number" if role == "time" else ""
            raise StreamMinerError(f"no {role} column among {_listed(names)}: pick it with --{role}-column{also}")
    return found


def _chosen(names: Sequence[str], role: str, choice: str) -> int | None:
    for spell in (str, _plain):
        matches = [index for index, name in enumerate(names) if spell(name) == spell(choice) != ""]
        if len(matches) == 1:
            return matches[0]
    if role != "type" and choice.lower() == (POSITION if role == "time" else "none"):
        return None
    if choice.isdecimal() and len(choice) < 6 and 1 <= int(choice) <= (len(names) or int(choice)):
        return int(choice) - 1
    known = f"the columns are {_listed(names)}" if names else "there is no header, so give a number from 1"
    raise StreamMinerError(f"--{role}-column {choice} does not name one column: {known}")


def _usual(names: Sequence[str], role: str, taken: set[int]) -> int | None:
    free = {index: _plain(name) for index, name in enumerate(names) if index not in taken}
    for group in _USUAL_NAMES[role]:
        matches = [index for index, name in free.items() if name in group.split()]
        if len(matches) > 1 and role in ("time", "type"):
            rivals = _listed([names[index] for index in matches])
            raise StreamMinerError(f"each of {rivals} could be the {role}: pick one with --{role}-column")
        if matches:
            return matches[0]
    return None


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")
