"""A run laid out in time, for a trace viewer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Track:
    """The minimal occurrences of one episode, as (first cycle, last cycle, occurrences) in order.

    With `merged_cycles` above 1, those that start in the same stretch of that many cycles are one slice.
    """

    name: str
    slices: tuple[tuple[int, int, int], ...]
    merged_cycles: int = 1


@dataclass(frozen=True)
class Timeline:
    """`ipc` and `causes` hold (cycle, their value from that cycle on), and `phases` (first cycle, last cycle, name)."""

    name: str
    first_cycle: int
    last_cycle: int
    ipc: tuple[tuple[int, float], ...] = ()
    phases: tuple[tuple[int, int, str], ...] = ()
    tracks: tuple[Track, ...] = ()
    notes: tuple[str, ...] = ()
    causes: tuple[tuple[int, dict[str, float]], ...] = ()
