"""Which column of a table holds what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from streamminer.errors import StreamMinerError, UsageError
from streamminer.events import COLUMNS

BATCH_COLUMNS = {column.heading: name for name, column in COLUMNS.items()}
"""The column of a `Batch` that each role fills."""
ROLES = (*BATCH_COLUMNS, "end", "duration")
TIMES = ("time", "end", "duration")
DATE_PARTS = ("year", "month", "date", "day", "hour", "minute")
"""The roles of columns that hold the start of the time, in the order in which they are joined to it."""
POSITION = "position"

# For each role, groups of names from the most to the least telling.
_USUAL_NAMES: dict[str, tuple[str, ...]] = {role: (role.replace("_", ""),) for role in BATCH_COLUMNS} | {
    "time": (
        "cycle cycles",
        "time times timestamp tick ticks timetimestamp oceltimestamp",
        "starttime starttimestamp startcycle start begin eventtime eventtimestamp datetime",
        "completetimestamp completetime",
        "t ts clock clk date",
    ),
    "type": (
        "conceptname ocelactivity",
        "eventtype eventname activity activityname",
        "type types event events",
        "name kind label alarm alarmtype alarmid eventid",
        "op opcode action category symbol",
    ),
    "pc": ("pc pcs programcounter",),
    "value": ("value values", "address addr", "latency"),
    "core": ("core cores coreid", "cpu cpuid hart"),
    "sequence": ("caseconceptname", "caseid case"),
}
_TIMES_AND_TYPES = frozenset(" ".join(_USUAL_NAMES["time"] + _USUAL_NAMES["type"]).split())


@dataclass(frozen=True)
class Choices:
    """What the user said of a table.

    Attributes:
        columns: for any of `ROLES`, a column's name, its number from 1, "none", or "position" for the time.
            The time may also be several columns with commas between, which hold the parts of a date.
        clock_period: the length of a cycle in the time column's unit, which is the second for dates.
        time_format: how dates are spelled, as for `strptime`; or the unit of plain numbers, such as "ms".
        thousands: the mark between thousands.
        hexadecimal: the roles whose numbers are in base 16 even without `0x`.
        is_live: the last row may be long in coming, so nothing is sorted unasked.
        option_suffix: follows a role in the name of the option that picks its column.
    """

    columns: Mapping[str, str | int | None]
    clock_period: float | None = None
    sort_by_time: bool = False
    time_format: str | None = None
    thousands: str | None = None
    hexadecimal: Sequence[str] = ()
    is_live: bool = False
    option_suffix: str = ""

    def has(self, role: str) -> bool:
        return self.columns.get(role) is not None

    def option(self, role: str, value: str = "") -> str:
        """The option as a message names it."""
        return f"`{role}{self.option_suffix}{value and '='}{value}`"


@lru_cache(maxsize=1024)
def _plain(name: str) -> str:
    """A name without its letter case, punctuation or unit in brackets."""
    return re.sub(r"[(\[\uff08].*|[\W_]", "", name[:200].casefold())


def is_usual_name(name: str) -> bool:
    """Whether a column of this name would be taken for the time or the type."""
    return _plain(name) in _TIMES_AND_TYPES


def find_columns(names: Sequence[str], choices: Choices) -> dict[str, int]:
    """The index of the column for each of `ROLES` that the table has; there is no "time" if position serves.

    Roles without a choice are found by their usual names, except "end" and "duration".
    Without `names`, the time and the type come first.
    """
    if choices.has("end") and choices.has("duration"):
        raise UsageError(f"give {choices.option('end')} or {choices.option('duration')}, not both")
    chosen = {role: _chosen(names, role, choices) for role in choices.columns if choices.has(role)}
    found = {role: indexes[-1] for role, indexes in chosen.items() if indexes}
    found |= zip(DATE_PARTS, chosen.get("time", [])[:-1], strict=False)
    if len(set(found.values())) < len(found):
        raise UsageError(f"two of {', '.join(map(choices.option, chosen))} name the same column")
    for role in (role for role in _USUAL_NAMES if role not in chosen):
        is_needed = role in ("time", "type")
        free = [index for index in range(len(names) or len(found) + 1) if index not in found.values()]
        matches = _usual(names, role, free) if names else free[:is_needed]
        if is_needed and names and len({names[index] for index in matches}) > 1:  # exports repeat a column
            rivals = _listed([names[index] for index in matches])
            raise StreamMinerError(f"each of {rivals} could be the {role}: pick one with {choices.option(role)}")
        if is_needed and not matches:
            also = f", or give {choices.option(role, POSITION)} to use the row number" * (role == "time")
            raise StreamMinerError(
                f"no {role} column among {_listed(names)}: pick it with {choices.option(role)}{also}"
            )
        if matches:
            found[role] = matches[0]
    if names and "time" not in chosen and _plain(names[found["time"]]) in ("time", "timestamp"):
        free_names = {_plain(name): index for index, name in enumerate(names) if index not in found.values()}
        found |= {part: free_names[part] for part in DATE_PARTS[:4] if part in free_names}
    return found


def _chosen(names: Sequence[str], role: str, choices: Choices) -> list[int]:
    choice = str(choices.columns[role])
    if (index := _index(names, choice)) is not None:
        return [index]
    if role != "type" and choice.lower() == (POSITION if role == "time" else "none"):
        return []
    parts = [_index(names, part.strip()) for part in choice.split(",")]
    if role == "time" and None not in parts and len(parts) <= len(DATE_PARTS) + 1:
        return [part or 0 for part in parts]
    known = f"the columns are {_listed(names)}" if names else "there is no header, so give a number from 1"
    raise StreamMinerError(f"{choices.option(role, choice)} does not name one column: {known}")


def _index(names: Sequence[str], choice: str) -> int | None:
    for spell in (str, _plain) if "," not in choice else (str,):
        matches = [index for index, name in enumerate(names) if spell(name) == spell(choice) != ""]
        if len(matches) == 1:
            return matches[0]
    is_place = choice.isdecimal() and len(choice) < 6 and 1 <= int(choice) <= (len(names) or int(choice))
    return int(choice) - 1 if is_place else None


def _usual(names: Sequence[str], role: str, free: list[int]) -> list[int]:
    """The free columns that have the most telling of a role's usual names."""
    for group in _USUAL_NAMES[role]:
        if matches := [index for index in free if _plain(names[index]) in group.split()]:
            # Beside an `EventId`, which may as well number the rows, a `Type` may as well be a broad class.
            rivals = [index for index in free if _plain(names[index]) == "eventid" and group.startswith("type")]
            return matches + rivals
    return []


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")
