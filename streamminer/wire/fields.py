"""What the wire and recordings share: msgpack maps and raw columns, checked as they are read, and a count of gaps."""

from collections.abc import Sized
from typing import Any, TypeVar

import msgpack
import numpy as np

from streamminer.errors import StreamMinerError
from streamminer.events import COLUMNS, MAX_TYPES, Source, Status

MAX_NAME_BYTES = 4096
MAX_LIST_ITEMS = 1 << 20
_MOST_ITEMS = 5 * MAX_LIST_ITEMS + 4 * MAX_TYPES  # every function and every type, with its origin

Value = TypeVar("Value")


class MalformedError(StreamMinerError):
    """A frame breaks its format. Whoever knows the file or endpoint adds the place."""


def pack(value: object) -> bytes:
    # A file name that is not UTF-8 must not stop a run.
    return msgpack.packb(value, unicode_errors="backslashreplace")


def unpack(data: bytes | memoryview, kind: type[Value]) -> Value:
    """The one msgpack value in `data`, which must be a `kind`."""
    items = 0

    def counted(container: Sized) -> Sized:
        """One byte can stand for an empty list of 56, so the size of `data` is too loose a bound on memory."""
        nonlocal items
        if (items := items + 1 + len(container)) > _MOST_ITEMS:
            raise MalformedError("it holds too many values")
        return container

    try:
        limits = {"max_array_len": min(len(data), MAX_LIST_ITEMS), "max_map_len": min(len(data), MAX_TYPES)}
        value = msgpack.unpackb(
            data, list_hook=counted, object_hook=counted, unicode_errors="backslashreplace", **limits
        )
    except (ValueError, MemoryError, msgpack.UnpackException) as error:
        raise MalformedError("it is not one msgpack value") from error
    if not isinstance(value, kind):
        raise MalformedError(f"it holds {type(value).__name__} in place of {kind.__name__}")
    return value


def field(fields: dict[str, Any], key: str, kind: type[Value], default: Value | None = None) -> Value:
    """`fields[key]`, which must be a `kind`, and may be absent only if there is a default."""
    value = fields.get(key, default)
    if type(value) is not kind:
        raise MalformedError(f'"{key}" is missing or is not {kind.__name__}')
    return value


def count(fields: dict[str, Any], key: str, default: int | None = None) -> int:
    """A field that is a whole number below 2**63."""
    value = field(fields, key, int, default)
    if not 0 <= value < 1 << 63:
        raise MalformedError(f'"{key}" is out of range')
    return value


def texts(values: list[Any], what: str) -> list[str]:
    if not all(type(value) is str for value in values):
        raise MalformedError(f"{what} must be strings")
    return values


def checked_names(names: list[Any]) -> tuple[str, ...]:
    """A whole type table."""
    if len(names) > MAX_TYPES:
        raise MalformedError(f"more than {MAX_TYPES:,} event types")
    if len(set(texts(names, "type names"))) < len(names):
        raise MalformedError("a type name is listed twice")
    if any(len(name.encode(errors="backslashreplace")) > MAX_NAME_BYTES for name in names):
        raise MalformedError(f"a type name is longer than {MAX_NAME_BYTES:,} bytes")
    return tuple(names)


def narrowest(column: np.ndarray) -> np.dtype:
    """The smallest little-endian unsigned type that holds all of a column. Floats stay as they are."""
    return column.dtype if column.dtype.kind == "f" else np.min_scalar_type(column.max()).newbyteorder("<")


def raw_column(name: str, data: bytes, events: int) -> np.ndarray:
    """A column as it was sent or stored, whose width follows from its length."""
    full, (width, rest) = COLUMNS[name].dtype, divmod(len(data), events)
    is_float = full.kind == "f"
    if rest or width not in ((full.itemsize,) if is_float else (1, 2, 4, 8)) or width > full.itemsize:
        raise MalformedError(f'"{name}" has {len(data):,} bytes for {events:,} events')
    column = np.frombuffer(data, full if is_float else f"<u{width}")
    if is_float and not 0 <= column.min() <= column.max() < 2.0**63:
        raise MalformedError(f'"{name}" holds a negative number, or one that is not finite')
    return column


def source_fields(source: Source) -> dict[str, Any]:
    """A copy of `source` as a map, without its run id and without what is unknown."""
    fields = {
        "name": source.name,
        "machine": source.machine,
        "origins": dict(source.origins),
        "modelled_time": source.modelled_time,
        "series": source.series,
        "find_stalls": source.find_stalls,
        "operands": source.operands,
        "functions": list(source.functions),
        "programs": list(source.programs),
        "machine_settings": {name: int(value) for name, value in source.machine_settings.items()},
        "time_unit": float(source.time_unit),
        "sequence_column": source.sequence_column,
    }
    return {key: value for key, value in fields.items() if value}


def update_source(source: Source, fields: dict[str, Any]) -> None:
    """Take over what a map from `source_fields` says."""
    origins = field(fields, "origins", dict, {})
    texts([*origins, *origins.values()], "origins")
    functions = field(fields, "functions", list, [])
    for entry in functions:
        if type(entry) is not list or list(map(type, entry)) != [int, int, str] or min(entry[:2]) < 0:
            raise MalformedError("a function must be [address, size, name]")
    programs = field(fields, "programs", list, [])
    if any(type(own) is not list or list(map(type, own)) != [str, int] or own[1] < 0 for own in programs):
        raise MalformedError("a program must be [path, offset]")
    settings = field(fields, "machine_settings", dict, {})
    if any(type(name) is not str or type(value) is not int for name, value in settings.items()):
        raise MalformedError("a machine setting must be a name and a whole number")
    if not 0 <= (time_unit := field(fields, "time_unit", float, 0.0)) < float("inf"):
        raise MalformedError('"time_unit" is out of range')
    source.time_unit = time_unit or source.time_unit
    source.sequence_column = field(fields, "sequence_column", str, "") or source.sequence_column
    source.machine_settings = {**source.machine_settings, **settings}
    source.programs = [tuple(own) for own in programs] or source.programs
    source.name = field(fields, "name", str, "") or source.name
    source.machine = field(fields, "machine", str, "") or source.machine
    source.modelled_time = field(fields, "modelled_time", bool, False)
    source.series = field(fields, "series", bool, False)
    source.find_stalls = field(fields, "find_stalls", bool, False)
    source.operands = field(fields, "operands", bool, False)
    source.origins = {**source.origins, **origins}
    source.functions = [tuple(entry) for entry in functions] or source.functions


def status_fields(status: Status) -> dict[str, Any]:
    """What a stream's last frame says of it; empty when nothing is missing or to be noted."""
    fields = {"incomplete": not status.complete, "lost": int(status.lost_events), "notes": list(status.notes)}
    return {key: value for key, value in fields.items() if value}


def update_status(status: Status, fields: dict[str, Any]) -> None:
    """Add what a map from `status_fields` says."""
    notes = texts(field(fields, "notes", list, []), "notes")
    status.complete &= not field(fields, "incomplete", bool, False)
    status.lost_events += count(fields, "lost", 0)
    status.notes[:] = dict.fromkeys([*status.notes, *notes])


class Coverage:
    """Keeps `status` true to the gaps between the batches it is told of.

    Attributes:
        position: the number of the next event expected.
    """

    def __init__(self, status: Status) -> None:
        self.position = 0
        self.last_cycle = -(1 << 63)
        self._status = status
        self._started = False
        self._gaps = self._gap_events = 0
        self._first_gap = self._note = ""

    def advance(self, position: int, events: int, first_cycle: int, last_cycle: int) -> None:
        """Account for a batch whose first event has number `position`."""
        if position > self.position and self._started:
            self._gap(position, f"between cycles {self.last_cycle:,} and {first_cycle:,}")
        elif position > self.position:
            self._lose(position)
            self._status.notes.append(
                f"covers the run from cycle {first_cycle:,} on: its first {position:,} events are missing"
            )
        self._started = True
        self.position, self.last_cycle = position + events, last_cycle

    def end(self, position: int) -> None:
        """Account for the end of a run that had `position` events."""
        if position > self.position:
            self._gap(position, f"after cycle {self.last_cycle:,}" if self._started else "at the start")

    def _lose(self, position: int) -> None:
        self._status.lost_events += position - self.position
        self._status.complete = False
        self.position = position

    def _gap(self, position: int, place: str) -> None:
        self._gaps += 1
        self._gap_events += position - self.position
        self._first_gap = self._first_gap or place
        self._lose(position)
        where = self._first_gap if self._gaps == 1 else f"in {self._gaps:,} gaps, the first {self._first_gap}"
        earlier, self._note = self._note, f"{self._gap_events:,} events are missing {where}"
        self._status.notes[:] = [*(note for note in self._status.notes if note != earlier), self._note]
