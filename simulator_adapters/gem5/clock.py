"""How many of a log's ticks make a cycle."""

import numpy as np

from simulator_adapters.gem5.records import LineKind
from simulator_adapters.io.trace import Trace
from streamminer.errors import UsageError

_ENOUGH_TICKS = 32
_MOST_RECORDS = 1 << 16
_CHECKED_RECORDS = 256


class CycleLength:
    """Takes `clock_period`, or else the greatest common divisor of the steps between the fastest core's first ticks.

    That is a multiple of the period if no step is a single cycle, which the run's `config.ini` can show.
    """

    def __init__(self, trace: Trace, stated_periods: list[int]) -> None:
        given = trace.options.clock_period
        if given is not None and given != int(given):
            raise UsageError(f"`clock_period={given}`: gem5's is a whole number of ticks, such as 500")
        self._trace, self._stated = trace, stated_periods
        self._period = int(given or 0)
        self._edge = 0

    def can_settle(self, records: np.ndarray) -> bool:
        if self._period or len(records) >= _MOST_RECORDS:
            return True
        ticks = _cpu_ticks(records)
        return len(ticks) >= _ENOUGH_TICKS or (not len(ticks) and len(np.unique(records["tick"])) >= 8 * _ENOUGH_TICKS)

    def period(self, records: np.ndarray) -> int:
        """Ticks per cycle, settled by the first records given. The user is told if later ones disagree."""
        if self._trace.options.clock_period:
            return self._period
        if self._period:
            is_doubtful = bool((_cpu_ticks(records[-_CHECKED_RECORDS:]) % self._period != self._edge).any())
        else:
            ticks = _cpu_ticks(records[:_MOST_RECORDS])
            is_doubtful = len(ticks) < _ENOUGH_TICKS and len(records) > 0
            step = _common_step(records[:_MOST_RECORDS]) or _usual_divisor(records["tick"][: 8 * _ENOUGH_TICKS])
            stated = [period for period in self._stated if step % period == 0]
            self._period = max(stated, default=step)
            is_doubtful = (is_doubtful and not stated) or bool((np.diff(ticks) % self._period).any())
            self._edge = int(ticks[0]) % self._period if len(ticks) else 0
        if is_doubtful:
            self._trace.note(f"a cycle was taken to be {self._period} ticks; if it is not, give `clock_period`")
        return self._period


def _common_step(records: np.ndarray) -> int:
    """Cores on different clocks have no common step, so each that has logged enough is judged alone."""
    ticks = [_cpu_ticks(records[records["core"] == core]) for core in np.unique(records["core"])]
    ticks = [own for own in ticks if len(own) >= _ENOUGH_TICKS] or [_cpu_ticks(records)]
    return min(int(np.gcd.reduce(np.diff(own))) for own in ticks)


def _usual_divisor(ticks: np.ndarray) -> int:
    """For a log of caches alone, which now and then act between the clock's edges."""
    ticks = np.unique(ticks[ticks != 0])
    divisors = np.unique(np.gcd(ticks[1:], ticks[:-1])).tolist()
    return max((divisor for divisor in divisors if np.mean(ticks % divisor == 0) >= 0.9), default=1)


def _cpu_ticks(records: np.ndarray) -> np.ndarray:
    is_other = (records["kind"] == LineKind.MISS) | (records["kind"] >= LineKind.MARK)
    return np.unique(records["tick"][~is_other & (records["tick"] != 0)])
