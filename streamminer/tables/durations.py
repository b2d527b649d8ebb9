"""Lengths of time such as `30d`, for runs whose times are dates. `time_unit` is that of their `Source`."""

import re
from fractions import Fraction

from streamminer.errors import UsageError

SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "min": 60, "m": 60, "s": 1} | {
    name: Fraction(1, 1000**power) for power, name in enumerate(("ms", "us", "ns"), 1)
}
is_duration = re.compile(rf"\s*(\d{{1,18}}(?:\.\d{{1,9}})?)\s*({'|'.join(SECONDS)})\s*").fullmatch


def steps(text: str, time_unit: float) -> int:
    """How many steps of time a duration lasts.

    >>> steps("1.5h", 1.0), steps("30d", 0.001)
    (5400, 2592000000)
    """
    if not (match := is_duration(text)):
        raise UsageError(f"{text!r} is not a length of time: write a number and one of {', '.join(SECONDS)}")
    if not time_unit:
        raise UsageError(f"{text} needs times that are dates: give a plain number, or their unit with `time_format`")
    count = Fraction(match[1]) * SECONDS[match[2]] / Fraction(str(time_unit))
    if count.denominator != 1:
        raise UsageError(f"{text} is not a multiple of {spelled(1, time_unit)}, the step of this trace's times")
    return int(count)


def spelled(steps: float, time_unit: float) -> str:
    """A length of time in the largest unit that it fills: whole if it can be, and otherwise to three digits.

    >>> spelled(86_400, 1.0), spelled(90, 1.0), spelled(250, 0.001), spelled(1_000_003, 1.0)
    ('1d', '90s', '250ms', '11.6d')
    """
    seconds = Fraction(steps) * Fraction(str(time_unit))
    counts = {name: seconds / length for name, length in SECONDS.items() if name not in ("w", "m")}
    filled = [(name, count) for name, count in counts.items() if count >= 1] or [("s", seconds)]
    name, count = next((own for own in filled if own[1].denominator == 1 and own[1] < 1000), filled[0])
    return f"{round(count):,}{name}" if count >= 100 else f"{float(count):.3g}{name}"
