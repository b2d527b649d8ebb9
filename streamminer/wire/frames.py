"""The messages of the wire protocol, as docs/guarantees.md specifies them and `streamminer.h` writes them too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamminer.events import COLUMNS, Batch
from streamminer.wire.fields import MalformedError, count, field, narrowest, pack, raw_column, unpack

VERSION = 1
BATCH_EVENTS = 1 << 16
RING_BATCHES = 16
# ZeroMQ learns of room in steps of half this, and that half must hold a full ring with a greeting before each batch.
HIGH_WATER_MESSAGES = 96
MAX_FRAME_BYTES = 1 << 26
MAX_BATCH_EVENTS = 1 << 20

MINER_TOPIC = b"miner:"
VIEWER_TOPIC = b"viewers"
HAVE, DONE, ADVICE = b"H", b"D", b"A"


def encode(kind: str, run_id: str, **fields: object) -> bytes:
    frame = pack({"version": VERSION, "kind": kind, "run": run_id, **fields})
    if len(frame) > MAX_FRAME_BYTES:
        raise MalformedError(f"the type names and functions take more than {MAX_FRAME_BYTES >> 20} MiB")
    return frame


def decode(frame: bytes | memoryview) -> dict[str, Any]:
    """The fields of a frame whose version, kind and run id are sound."""
    fields = unpack(frame, dict)
    if (version := field(fields, "version", int)) != VERSION:
        raise MalformedError(f"it has version {version}, and this streamminer reads version {VERSION}")
    if field(fields, "kind", str) not in ("greeting", "batch", "end", "busy"):
        raise MalformedError("its kind is unknown")
    if not 0 < len(field(fields, "run", str).encode()) <= 64:
        raise MalformedError('"run" must have 1 to 64 bytes')
    return fields


def acknowledgement(mark: bytes, position: int, topic: bytes, run_id: str) -> bytes:
    """Fixed in layout, so that a publisher needs no msgpack reader."""
    return mark + position.to_bytes(8, "little") + topic + run_id.encode()


def encode_batch(columns: dict[str, np.ndarray], named: int, run_id: str, position: int) -> bytes:
    """Times go as offsets from the first, and whole numbers in the fewest bytes that hold them all."""
    times = columns["times"].view(np.uint64)
    width = narrowest(times[-1:] - times[:1])
    offsets = times.astype(width)
    offsets -= offsets[0]
    narrow = {name: own.astype(narrowest(own), copy=False) for name, own in columns.items() if name != "times"}
    return encode(
        "batch",
        run_id,
        position=position,
        events=len(times),
        named=named,
        cycle=int(columns["times"][0]),
        **{name: column.data for name, column in ({"times": offsets} | narrow).items()},
    )


@dataclass(frozen=True, slots=True)
class Packet:
    """A checked batch frame, with its columns still narrow. `named` is the size of the type table it needs."""

    position: int
    named: int
    first_cycle: int
    last_cycle: int
    columns: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.columns["times"])

    def after(self, rows: int) -> "Packet":
        """This packet without its first `rows` events."""
        columns = {name: column[rows:] for name, column in self.columns.items()}
        skipped = columns["times"][0]
        columns["times"] = columns["times"] - skipped
        return Packet(self.position + rows, self.named, self.first_cycle + int(skipped), self.last_cycle, columns)


def decode_batch(fields: dict[str, Any]) -> Packet:
    events, named, first_cycle = count(fields, "events"), count(fields, "named"), field(fields, "cycle", int)
    if not 0 < events <= MAX_BATCH_EVENTS:
        raise MalformedError(f"a batch must hold 1 to {MAX_BATCH_EVENTS:,} events")
    present = [name for name in COLUMNS if name in fields or name in ("times", "types")]
    columns = {name: raw_column(name, field(fields, name, bytes), events) for name in present}
    offsets = columns["times"]
    if offsets[0] or (offsets[1:] < offsets[:-1]).any():
        raise MalformedError('"times" must start at 0 and never decrease')
    last_cycle, position = first_cycle + int(offsets[-1]), count(fields, "position")
    if max(last_cycle, position + events) >= 1 << 63:
        raise MalformedError("a cycle or position does not fit 63 bits")
    if columns["types"].max() >= named:
        raise MalformedError("an event has a type that is not in the table")
    return Packet(position, named, first_cycle, last_cycle, columns)


def widen(packets: Sequence[Packet], names: tuple[str, ...]) -> Batch:
    """Packets that have the same columns as one batch."""
    columns = {
        name: np.concatenate([packet.columns[name] for packet in packets], dtype=COLUMNS[name].dtype, casting="unsafe")
        for name in packets[0].columns
    }
    row = 0
    for packet in packets:
        columns["times"][row : (row := row + len(packet))] += packet.first_cycle
    return Batch(names=names, **columns)
