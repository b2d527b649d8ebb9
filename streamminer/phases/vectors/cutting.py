"""Cuts a stream of events into pieces and counts each. Cuts depend on the events alone, never on the batches."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamminer.events import Batch, Source
from streamminer.events.vocabulary import types_with
from streamminer.jit import Arrays, kernel
from streamminer.options import Measure
from streamminer.phases.vectors import ROW_FIELDS, SNIPPET_EVENTS, UNITS, WIDTH, Columns, Features, Vectors

PIECES_AT_ONCE = 256
_EVENTS_AT_ONCE = 8192

_OTHER, _COMMIT, _TAKEN, _NOT_TAKEN = range(4)
_ROLES = dict.fromkeys(types_with("commit"), _COMMIT) | dict.fromkeys(types_with("branch"), _TAKEN)
_ROLES["branch_not_taken"] = _NOT_TAKEN
_INSTRUCTIONS, _EVENTS, _ROWS = range(len(UNITS))
_BLOCKS, _BRANCHES, _NO_ADDRESSES = range(3)
_LONGEST_INSTRUCTION_BYTES = 15
_PLACE = [(name, "i8") for name in ("row", "events", "cycle")] + [("pc", "u8"), ("block", "u8")]
_PLACE += [(name, "f8") for name in ("progress", "length", "next_length", "instructions")]
_ABSENT = Batch(np.empty(0), np.empty(0), (), pcs=np.empty(0), values=np.empty(0), instructions=np.empty(0))


class _EpisodeColumns:
    """Counts the minimal occurrences of every type, and every serial pair of types, in one interval after another."""

    def __init__(self, labels: Iterable[str]) -> None:
        self.columns = Columns(labels)
        self._counts = np.zeros(WIDTH)
        self._held: list[Batch] = []
        self._held_events = 0

    def update(self, batch: Batch) -> None:
        self._held.append(Batch(batch.times.copy(), batch.types.copy(), batch.names))
        self._held_events += len(batch)
        while self._held_events > _EVENTS_AT_ONCE:
            self._count_held()

    def take(self) -> np.ndarray:
        """The counts since the last call."""
        if self._held_events:
            self._count_held()
        counts, self._counts = self._counts, np.zeros(WIDTH)
        return counts

    def _count_held(self) -> None:
        from streamminer.episodes.counting import Search, mine_arrays  # the other features need no counter

        pairs, held = Search(Measure("minepi", "serial", 32), max_length=2, min_count=1), Batch.join(self._held)
        found = mine_arrays(held.times[:_EVENTS_AT_ONCE], held.types[:_EVENTS_AT_ONCE], pairs, 1)
        names = [" -> ".join(held.names[own] for own in row if own >= 0) for row in found.episodes.tolist()]
        order = sorted(range(len(names)), key=names.__getitem__)
        np.add.at(self._counts, self.columns.of(names[row] for row in order), found.counts[order])
        self._held = [held[_EVENTS_AT_ONCE:]]
        self._held_events = len(self._held[0])


class IntervalCutter:
    """Cuts wherever a window starts or ends, so that every window is a sum of whole pieces."""

    def __init__(self, features: Features, source: Source) -> None:
        self._features, self._source = features, source
        self._types = Columns(features.labels if features.kind == "types" else ())
        self._names: tuple[str, ...] = ()
        self._roles = self._columns = np.empty(0, np.uint8)
        self._place = np.zeros(1, (np.record, _PLACE))
        overhang = features.window % features.skip
        self._place["length"], self._place["next_length"] = overhang or features.skip, features.skip - overhang
        self._modes = (
            UNITS.index(features.unit),
            {"blocks": _BLOCKS, "branches": _BRANCHES}.get(features.kind, _NO_ADDRESSES),
        )
        self._tally = np.zeros((4, WIDTH), np.uint64)
        self._started = False
        rows, addresses = PIECES_AT_ONCE + 1, WIDTH * features.by_address
        snippet = 0 if source.series else SNIPPET_EVENTS
        self._open = Vectors(
            features,
            counts=np.zeros((rows, WIDTH)),
            cycle_edges=np.zeros(rows + 1, np.int64),
            instruction_edges=np.zeros(rows + 1),
            pcs=np.zeros((rows, addresses), np.uint64),
            type_counts=np.zeros((rows, WIDTH)),
            snippet_cycles=np.zeros((rows, snippet), np.uint16),
            snippet_types=np.zeros((rows, snippet), np.uint8),
        )
        self._episodes = _EpisodeColumns(features.labels) if features.kind == "episodes" else None

    def update(self, batch: Batch) -> Iterator[Vectors]:
        """Count `batch`, and give the finished pieces each time there are `PIECES_AT_ONCE`."""
        if not len(batch):
            return
        if len(batch.names) > len(self._names):
            added, self._names = batch.names[len(self._names) :], batch.names
            self._roles = np.append(self._roles, np.array([_ROLES.get(name, _OTHER) for name in added], np.uint8))
            self._columns = np.append(self._columns, self._types.of(added))
        place, into = self._place[0], self._open
        if not self._started:
            self._started, place["cycle"] = True, batch.times[0]
            into.cycle_edges[0] = min(0, batch.times[0]) if self._source.series else batch.times[0]
        optional = [
            getattr(_ABSENT if getattr(batch, name) is None else batch, name)
            for name in ("pcs", "values", "instructions")
        ]
        tables = *(getattr(into, name) for name in (*ROW_FIELDS, "cycle_edges", "instruction_edges")), self._tally
        events, done = (batch.times, batch.types, *optional, self._roles, self._columns), 0
        while done < len(batch):
            row, start = int(place["row"]), done
            done = _cut(events, self._modes, self._place, start, row + 1 if self._episodes else PIECES_AT_ONCE, tables)
            if self._episodes:
                self._episodes.update(batch[start:done])
                if place["row"] > row:
                    into.counts[row] = self._episodes.take()
            if place["row"] == PIECES_AT_ONCE:
                yield self.take()

    def take(self) -> Vectors:
        """The pieces finished since the last call."""
        rows, table = int(self._place["row"][0]), self._open
        taken = {name: getattr(table, name)[:rows].copy() for name in ROW_FIELDS}
        for name in ROW_FIELDS:
            array = getattr(table, name)
            array[0] = array[rows]
            array[1 : rows + 1] = 0
        for name in ("cycle_edges", "instruction_edges"):
            edges = getattr(table, name)
            taken[name] = edges[: rows + 1].copy()
            edges[0] = edges[rows]
        self._place["row"] = 0
        features = replace(self._features, labels=self._episodes.columns.labels if self._episodes else ())
        if features.kind == "types":
            features, taken["counts"] = replace(features, labels=self._types.labels), taken["type_counts"]
        if features.paced:
            taken["counts"] = taken["counts"].copy()
            taken["counts"][:, -1] += np.diff(taken["cycle_edges"])
        return Vectors(features, type_labels=self._types.labels, source=self._source, **taken)

    def finish(self) -> tuple[Vectors, float]:
        """The remaining pieces with the unfinished one, and how many units that one lacks."""
        place, table = self._place[0], self._open
        if not place["events"]:
            return self.take(), 0.0
        lacking = place["length"] - place["progress"]
        if self._episodes:
            table.counts[place["row"]] = self._episodes.take()
        finished = self.take()
        table.cycle_edges[1] = min(int(place["cycle"]) + (not self._source.series), 2**63 - 1)
        table.instruction_edges[1] = place["instructions"]
        place["row"], place["events"] = 1, 0
        return Vectors.join([finished, self.take()]), max(float(lacking), 0.0)

    def double(self) -> Features:
        """Make later pieces twice as long."""
        self._place["length"] *= 2
        self._place["next_length"] *= 2
        self._features = replace(self._features, window=2 * self._features.window, skip=2 * self._features.skip)
        return self._features


@kernel
def _slot(key: np.uint64) -> np.uint64:
    """The column of an address. Models are stored in these columns, so this must never change."""
    key *= np.uint64(0x9E3779B97F4A7C15)
    return ((key ^ (key >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)) >> np.uint64(56)


@kernel
def _cut(events: Arrays, modes: tuple[int, int], places: np.ndarray, start: int, last_row: int, tables: Arrays) -> int:
    """Count events from `start` on, until they run out or `last_row` opens. Gives the first event not counted.

    A full piece is closed only by the event that moves the clock again, so that an instruction keeps its events.
    """
    times, types, pcs, values, instructions, roles, columns = events
    counts, addresses, type_counts, snippet_cycles, snippet_types, cycle_edges, instruction_edges, tally = tables
    unit, kind = modes
    place = places[0]
    while start < len(times) and place.row < last_row:
        row, stop = place.row, np.uint64(start)
        progress, length, cycle, total = place.progress, place.length, place.cycle, place.instructions
        while stop < np.uint64(len(times)):
            retired = 1.0 * (roles[types[stop]] == _COMMIT)
            if len(instructions):
                retired = instructions[stop] if 0.0 < instructions[stop] < 1e18 else 0.0
            step = retired if unit == _INSTRUCTIONS else 1.0
            if unit == _ROWS:
                step, cycle = 1.0 * (times[stop] != cycle or progress == 0.0), times[stop]
            if progress >= length and step > 0.0:
                break
            progress, total, stop = progress + step, total + retired, stop + np.uint64(1)
        span, weighted = range(np.uint64(start), stop), unit == _ROWS and len(values) > 0
        for event in span:
            tally[event & np.uint64(3), columns[types[event]]] += values[event] if weighted else np.uint64(1)
        for column in range(WIDTH):
            for part in range(4):  # in four parts, so that an event need not wait for the one before it
                type_counts[row, column] += tally[part, column]
                tally[part, column] = 0
        for offset in range(min(np.int64(stop) - start, snippet_cycles.shape[1] - place.events)):
            delay = times[start + offset] - cycle_edges[row]
            if delay >= 0 and delay < 65_535:
                snippet_cycles[row, place.events + offset] = delay + 1
                snippet_types[row, place.events + offset] = columns[types[start + offset]]
        if len(pcs) and kind == _BLOCKS and unit != _ROWS:
            last_pc, block, executed = place.pc, place.block, 0
            for event in span:
                commits, pc = roles[types[event]] == _COMMIT, pcs[event]
                if commits & (pc - last_pc > np.uint64(_LONGEST_INSTRUCTION_BYTES)):
                    if executed:
                        counts[row, _slot(block)] += executed
                        addresses[row, _slot(block)] = block
                    block, executed = pc, 0
                last_pc, executed = pc if commits else last_pc, executed + commits
            if executed:
                counts[row, _slot(block)] += executed
                addresses[row, _slot(block)] = block
            place.pc, place.block = last_pc, block
        elif len(pcs) and kind != _NO_ADDRESSES:
            for event in span:
                role, pc, weight = roles[types[event]], pcs[event], float(values[event]) if weighted else 1.0
                if unit == _ROWS or role >= _TAKEN:
                    slot = _slot(~pc if role == _NOT_TAKEN else pc)
                    if unit != _ROWS or weight > counts[row, slot]:
                        addresses[row, slot] = pc
                    counts[row, slot] += weight
        if stop > start:
            place.cycle = times[np.int64(stop) - 1]
        place.events += np.int64(stop) - start
        place.progress, place.instructions, start = progress, total, np.int64(stop)  # type: ignore[assignment]
        if start < len(times):
            place.length, place.next_length = place.next_length, length
            # One event may account for many pieces' worth of instructions, and then it fills only one.
            place.progress = progress - length if progress - length < place.length else 0.0
            place.row, place.events = row + 1, 0
            cycle_edges[row + 1] = place.cycle if unit == _ROWS else times[start]
            instruction_edges[row + 1] = total
    return start
