"""Chooses a window for a trace whose times are no processor's cycles."""

import numpy as np

from streamminer.episodes.counting import Search, mine_arrays
from streamminer.episodes.ranking import Background, by_chance, score
from streamminer.episodes.table import EpisodeTable
from streamminer.events import Batch
from streamminer.events.sequences import end_to_end
from streamminer.options import DEFAULT_WINDOW, MAX_WINDOW, Measure

HEAD_EVENTS = 1 << 14
"""The choice rests on this many of the first events."""
FEW_TYPES = 12
FULLEST_EVENTS, USUAL_EVENTS = 64, 8
NEARLY_BEST, CLEARLY = 2 / 3, 1.5
_DAY = 86_400
_SECONDS = (1, 2, 5, 15, 60, 300, 900, 3600, 3 * 3600, 8 * 3600, *(_DAY * days for days in (1, 3, 7, 14, 30, 90, 365)))


def round_windows(time_unit: float) -> list[int]:
    """Powers of two or, for dates, round lengths of time."""
    if not time_unit:
        return [1 << bits for bits in range(1, 41)]
    seconds = [*(10.0**power for power in range(-5, 0)), *_SECONDS, *(_SECONDS[-1] << bits for bits in range(1, 8))]
    return [steps for own in seconds if 2 <= (steps := round(own / time_unit)) <= MAX_WINDOW]


def chosen_window(head: Batch, sequences: np.ndarray | None, time_unit: float) -> int:
    """The default if something stands out in it, and else the widest in which something stands out nearly most.

    Where nothing does, dates get a window that holds a few events.
    """
    if len(head) < 2 or _leading_surprise(head, sequences, DEFAULT_WINDOW, 1):
        return DEFAULT_WINDOW
    laid = end_to_end(head, sequences, 1)
    span = float(laid.times[-1]) - float(laid.times[0]) + 1
    step, windows = span / len(head), round_windows(time_unit)
    # Events may come in bursts, so the shortest gaps say where to start, and the mean gap where to stop.
    gaps = np.diff(laid.times).view(np.uint64)
    shortest = np.quantile(gaps[gaps > 0], 0.05) if gaps.any() else 1
    tried = [own for own in windows if shortest < own <= min(FULLEST_EVENTS * step, span / 4) and own != DEFAULT_WINDOW]
    surprises = {window: _leading_surprise(head, sequences, window, CLEARLY) for window in tried}
    if best := max(surprises.values(), default=0):
        return max(window for window, own in surprises.items() if own >= NEARLY_BEST * best)
    return (
        next((own for own in windows if own >= min(USUAL_EVENTS * step, span)), windows[-1])
        if time_unit
        else DEFAULT_WINDOW
    )


def _leading_surprise(head: Batch, sequences: np.ndarray | None, window: int, margin: float) -> float:
    """That of the first episode, if it is `margin` times what chance would give."""
    events = end_to_end(head, sequences, window)
    totals, cycles = (
        np.bincount(events.types, minlength=len(head.names)),
        int(events.times[-1]) - int(events.times[0]) + 1,
    )
    search = Search(Measure(window=window), 3 if np.count_nonzero(totals) <= FEW_TYPES else 2, min_count=2 * window)
    table = EpisodeTable.of(mine_arrays(events.times, events.types, search, 0), head.names, "serial")
    background = Background(float(cycles + window - 1), totals / float(cycles), window)
    surprise = score(table, table.counts / background.windows, background).surprise
    return float(surprise[surprise > margin * by_chance(table.lengths, background.rates)].max(initial=0))
