"""The costliest real occurrences of an episode, each with the instructions around it."""

import numpy as np

from streamminer.cycles.causes import Slots
from streamminer.cycles.charging import NEVER
from streamminer.cycles.symbols import Symbols
from streamminer.events import Batch
from streamminer.events.sampling import Sampled, is_sampled
from streamminer.events.selection import on_core
from streamminer.results.cycles import Example, Step

EXAMPLES = 3
_NEIGHBOURS = 2
_MOST_EVENTS = 6
_REACH_CYCLES = 256


def costliest_examples(
    starts: np.ndarray,
    ends: np.ndarray,
    events: np.ndarray,
    names: tuple[str, ...],
    sample: Sampled,
    symbols: Symbols,
    slots_of: Slots,
) -> tuple[Example, ...]:
    """`events` are the cause events in these occurrences. Only those that the sample holds can be shown."""
    times = np.where(events["inner_time"] == NEVER, events["time"], events["inner_time"])
    # An outer miss counts if the occurrence holds it, or the miss that led to it.
    slots = np.where((slots := slots_of(times, events["core"])) >= 0, slots, slots_of(events["time"], events["core"]))
    costs = np.bincount(slots, events["cost"], len(starts)) * is_sampled(starts >> sample.shift, sample.level)
    examples = []
    for slot in np.argsort(-costs, kind="stable")[: min(EXAMPLES, np.count_nonzero(costs))].tolist():
        own = np.sort(events[slots == slot], order="cost")[-_MOST_EVENTS:]
        first, last = int(own["time"].min()), int(max(own["time"].max(), own["commit"].max()))
        nearby = [
            piece.between(first - _REACH_CYCLES, last + int(costs[slot]) + _REACH_CYCLES) for piece in sample.original
        ]
        around = on_core(Batch.join([piece for piece in nearby if len(piece)]), int(own["core"][-1]))
        if steps := _steps(around[around.has_type("commit")], np.sort(own, order="time"), names, symbols):
            function = symbols.functions.of(own["pc"][-1:])[0]
            examples.append(Example(int(starts[slot]), int(ends[slot]), int(costs[slot]), function, steps))
    return tuple(examples)


def _steps(commits: Batch, events: np.ndarray, names: tuple[str, ...], symbols: Symbols) -> tuple[Step, ...]:
    """An event that is tied to no instruction is shown on the one that was waiting when it came."""
    if not len(commits):
        return ()
    pcs = np.zeros(len(commits), np.uint64) if commits.pcs is None else commits.pcs
    tied = {(int(own["type"]), int(own["time"])): int(own["commit"]) for own in events}
    marked: dict[int, list[tuple[str, int, int]]] = {}
    for event in events:
        cycle = tied.get((int(event["inner_type"]), int(event["inner_time"])), int(event["commit"]))
        rows = np.flatnonzero((commits.times == cycle) & (pcs == event["pc"]))
        row = rows[0] if len(rows) else min(np.searchsorted(commits.times, max(cycle, event["time"])), len(commits) - 1)
        marked.setdefault(int(row), []).append((names[event["type"]], int(event["time"]), int(event["cost"])))
    shown = sorted(
        {row + near for row in marked for near in range(-_NEIGHBOURS, _NEIGHBOURS + 2)} & set(range(len(commits)))
    )
    return tuple(
        Step(
            int(pcs[row]),
            min(int(commits.times[max(row - 1, 0)]) + 1, int(commits.times[row])),
            int(commits.times[row]),
            tuple(marked.get(row, ())),
            symbols.location(int(pcs[row])).line,
            symbols.instruction(int(pcs[row])),
            row - before - 1,
        )
        for before, row in zip([shown[0] - 1, *shown], shown, strict=False)
    )
