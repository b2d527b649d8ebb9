"""Numbers and names in words, the same in every view. Names come out `printable`; what is not known is a dash."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from streamminer.options import Measure
from streamminer.results.cycles import Charged, Place, Stack
from streamminer.results.episodes import Detail, Episode, EpisodeRow, Mined, PatternRow, Rule
from streamminer.results.phases import UNKNOWN, Forecast, Phase
from streamminer.results.run import Alert, Snapshot
from streamminer.safe_text import printable
from streamminer.tables.durations import spelled

_LONGEST_NAME = 48
MISSING = "-"
BARS = "▁▂▃▄▅▆▇█"
MARKS = {"modelled": "*", "inferred": "?"}
SPANS = {"run": "whole run", "recent": "recent intervals", "interval": "last interval"}
TERMS = {
    "a -> b": "a, then b in a later cycle, within the window",
    "a & b": "both within the window, in any order",
    "10..14": "bounds on a count that is not known exactly",
    "lift": "how many times more often it occurs than its parts predict",
    "at stake": "the cycles that the run would save without its cause events; rows may overlap",
    "confidence": "how often the left side of a rule goes on to the whole episode",
}


def compact(number: float | None) -> str:
    """Three significant digits and a suffix, such as `12.3M`. Whole numbers below 10,000 stay exact."""
    if number is None:
        return MISSING
    if abs(number) < 10_000:
        return f"{number:,.0f}" if abs(number) >= 100 or number == int(number) else f"{number:.3g}"
    for size, suffix in ((1e3, "k"), (1e6, "M"), (1e9, "G"), (1e12, "T")):
        if abs(number) < 999.5 * size:
            return f"{number / size:#.3g}".rstrip(".") + suffix
    return f"{number:.2e}"


def decimal(number: float | None, places: int = 2) -> str:
    return MISSING if number is None else f"{number:,.{places}f}"


def percent(share: float | None) -> str:
    """A share, never rounded to 0% or 100% unless it is that."""
    if share is None:
        return MISSING
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < abs(share) < 0.0995 or 0.995 <= share < 1 else f"{share:.0%}"


def times(ratio: float | None) -> str:
    """A lift or a speed-up, such as `3.2x`."""
    if ratio is None:
        return MISSING
    return (compact(ratio) if ratio >= 99.5 else f"{ratio:.1f}" if ratio >= 9.95 else f"{ratio:.2f}") + "x"


def speedup(ratio: float | None) -> str:
    if ratio is None:
        return "too short to compare"
    return "about as fast" if abs(ratio - 1) < 0.02 else f"{times(ratio)} as fast"


def cycles(number: float | None) -> str:
    return compact(None if number is None else round(number))


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def count(row: EpisodeRow, short: bool = False) -> str:
    """An exact count, or its bounds as `lower..upper`."""
    numbers = (row.count,) if row.upper is None else (row.count, row.upper)
    return "..".join(compact(number) if short else f"{number:,}" for number in numbers)


def frequency(row: EpisodeRow) -> str:
    """The share of windows, marked as a lower bound where the count is one."""
    return percent(row.frequency) if row.upper is None else f"≥{math.floor(row.frequency * 1000) / 10:g}%"


def sparkline(values: Sequence[float], width: int, low: float = 0.0) -> str:
    """At most `width` bars, from `low` to the largest value. Longer series are averaged down."""
    points = resampled(values, min(width, len(values)))
    height = max(points, default=low) - low
    scale = (len(BARS) - 1) / height if height > 0 else 0
    return "".join(BARS[max(0, round((point - low) * scale))] for point in points)


def resampled(values: Sequence[float], width: int) -> list[float]:
    """`width` means of equal stretches of `values`."""
    edges = [(len(values) * column // width, len(values) * (column + 1) // width) for column in range(width)]
    return [sum(part := values[start : max(end, start + 1)]) / len(part) for start, end in edges if values]


def type_name(name: str, origins: Mapping[str, str]) -> str:
    """A type, marked if it was modelled or inferred rather than observed. `legend` explains the marks."""
    return printable(name) + MARKS.get(origins.get(name.partition("@")[0], ""), "")


def episode(names: Episode, measure: Measure, origins: Mapping[str, str]) -> str:
    return measure.spell(tuple(type_name(name, origins) for name in names))


def rule(row: Rule, measure: Measure, origins: Mapping[str, str], short: bool = False) -> str:
    """`before => episode`, each side with any time bound. If `short`, `…` stands for `before` on the right."""
    whole = row.episode
    if short and (measure.kind == "parallel" or whole[: len(row.before)] == row.before):
        added = Counter(whole) - Counter(row.before)
        whole = ("…", *(added.elements() if measure.kind == "parallel" else whole[len(row.before) :]))
    sides = [episode(side, measure, origins) for side in (row.before, whole)]
    if row.bounds:
        sides = [f"({side})[{bound}]" for side, bound in zip(sides, row.bounds, strict=True)]
    return " => ".join(sides)


def named_rule(row: Rule) -> str:
    """A rule between two patterns that the user wrote."""
    return rule(row, Measure(), {})


def pattern(row: PatternRow) -> str:
    return printable(row.pattern if row.name == row.pattern else f"{row.name}: {row.pattern}")


def legend(snapshot: Snapshot, short: bool = False) -> str:
    """What the marks on type names mean, and whether the cycles are modelled; empty if all was observed."""
    parts = [f"{mark} {origin}" for origin, mark in MARKS.items() if origin in snapshot.origins.values()]
    return ", ".join(parts + ["modelled cycles" if short else "cycles and IPC are modelled"] * snapshot.modelled_time)


def duration(steps: int, time_unit: float) -> str:
    return spelled(steps, time_unit) if time_unit else f"{steps:,}"


def moment(time: int, time_unit: float) -> str:
    """A cycle or, where times are dates, the date; times of day have none."""
    if not time_unit or not 0 <= time * time_unit < 2e11:
        return f"{time:,}"
    date = datetime.fromtimestamp(time * time_unit, UTC)
    return date.strftime("%H:%M:%S" if time * time_unit < 86_400 else "%Y-%m-%d %H:%M:%S")


def period(first: int, last: int, time_unit: float) -> str:
    return f"{'' if time_unit else 'cycles '}{moment(first, time_unit)} to {moment(last, time_unit)}"


def measure(counted: Measure, time_unit: float = 0) -> str:
    parts = [f"{counted.kind} {counted.count}"]
    parts.append("no window" if counted.window is None else f"window {duration(counted.window, time_unit)}")
    parts += [f"gaps from {duration(counted.min_gap, time_unit)}"] * (counted.min_gap > 1)
    if isinstance(counted.max_gap, int):
        parts.append(f"gaps up to {duration(counted.max_gap, time_unit)}")
    return ", ".join(parts + ["adjacent steps"] * (counted.max_gap == "adjacent"))


def result(mined: Mined) -> str:
    parts = [f"core {mined.core}"] * (mined.core is not None) + [measure(mined.measure, mined.time_unit)]
    parts += [f"summed over {mined.sequences:,} sequences"] * (mined.sequences > 1)
    return ", ".join(parts + ["across all cores and sequences"] * mined.across)


def function(name: str | None) -> str:
    return (
        "(no function)"
        if name is None
        else printable(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…")
    )


def place(where: Place | Charged) -> str:
    """A line or else a PC, with its function; or whichever of them is known."""
    address = printable(where.line) if where.line else "" if where.pc is None else f"{where.pc:#x}"
    return " in ".join(filter(None, [address, where.function and function(where.function)])) or "unknown"


def shared_place(where: Place | None) -> str:
    return f"{place(where)} {percent(where.share)}" if where else ""


def leading_place(detail: Detail | None) -> Place | None:
    """Results saved by 0.1.0, which counted no `occurrences`, did not choose one."""
    if detail is None or detail.occurrences is not None:
        return detail.place if detail else None
    return next(iter(detail.functions or detail.pcs), None)


def remarks(row: Charged) -> list[str]:
    """What more is known of a line: where it was inlined, and what its misses are."""
    inlined = [f"inlined: {', in '.join(row.inlined)}"] if row.inlined else []
    misses = "; ".join(filter(None, [row.data and f"misses in {row.data}", row.remark]))
    return [printable(text) for text in (*inlined, misses) if text]


def causes(part: Stack | Charged, origins: Mapping[str, str], most: int = 3) -> str:
    """Its leading causes, each with its share of it."""
    total = sum(part.causes.values())
    leading = [(name, own / total) for name, own in list(part.causes.items())[:most]]
    return ", ".join(f"{type_name(name, origins)} {percent(share)}" for name, share in leading if share >= 0.05)


def occurrences(detail: Detail | None) -> str:
    """Marked where it rests on a sample."""
    if detail is None or detail.occurrences is None:
        return ""
    return "~" * (detail.sampled_share < 1) + compact(detail.occurrences)


def stake(detail: Detail | None, total: int | None) -> str:
    """Cycles at stake, with their share of the run's `total`."""
    if detail is None or detail.cost is None:
        return ""
    share = f" ({percent(detail.cost.cycles_at_stake / total)})" if total and detail.cost.cycles_at_stake else ""
    return cycles(detail.cost.cycles_at_stake) + share


def phase(number: int) -> str:
    return "unknown phase" if number == UNKNOWN else f"phase {number}"


def phase_share(described: Phase, unit: str = "") -> str:
    """Of the cycles where they are known. Intervals are seldom cut by cycles, so a slow phase has fewer of those."""
    if described.cycle_share is not None:
        return f"{percent(described.cycle_share)} of the cycles"
    return f"{percent(described.share)} of the {printable(unit) or 'intervals'}"


def phase_summary(described: Phase, unit: str = "") -> str:
    parts = [phase_share(described, unit)]
    if described.ipc is not None:
        parts.append(f"IPC {decimal(described.ipc)}")
    if described.cycles:
        parts.append(causes(described.cycles, {}, 1))
    if described.mean_intervals is not None:
        parts.append(f"a visit lasts {decimal(described.mean_intervals, 1)} intervals")
    return ", ".join(parts)


def phase_episode(names: Episode, origins: Mapping[str, str]) -> str:
    """The episodes that set a phase apart are serial."""
    return episode(names, Measure(), origins)


def rates(described: Phase, origins: Mapping[str, str]) -> str:
    return ", ".join(f"{type_name(name, origins)} {rate:,.1f}" for name, rate in described.rates if rate >= 0.05)


def rate_unit(snapshot: Snapshot) -> str:
    """Of a phase's rates."""
    return "per 1,000 instructions" if snapshot.instructions else "per 1,000 events"


def forecast(coming: Forecast) -> str:
    return f"now {phase(coming.current)}, next {phase(coming.next)} ({percent(coming.probability)})"


def alert(raised: Alert) -> str:
    return (
        f"{printable(raised.name)} reached {compact(raised.rate)} per 1,000 cycles "
        f"(limit {compact(raised.limit)}) at cycle {raised.cycle:,}"
    )


def notes(snapshot: Snapshot) -> tuple[str, ...]:
    """The notes on the phases, then those on the run, each once."""
    return tuple(dict.fromkeys((*(snapshot.phases.notes if snapshot.phases else ()), *snapshot.notes)))


def title(snapshot: Snapshot) -> str:
    """The run's name, with its machine where that is known."""
    return printable(" on ".join(filter(None, (snapshot.name, snapshot.machine))))
