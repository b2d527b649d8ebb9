"""Charts over the cycles of a run. They share one axis, so a phase stands under its IPC."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

from rich.text import Text

from streamminer.results.cycles import Cycles
from streamminer.results.phases import UNKNOWN, Phases, Record
from streamminer.results.run import Snapshot
from streamminer.safe_text import printable
from streamminer.views import wording
from streamminer.views.dashboard.lines import apart

MARGIN = 7
COLOURS = ("cyan", "yellow", "magenta", "green", "blue", "red")
_LOOKS = {
    "retiring": ("░", "green"),
    "execution": ("▒", "blue"),
    "idle": ("·", "dim"),
    "mispredict": ("▓", "magenta"),
    "l2_miss": ("█", "red"),
    "l1d_miss": ("▚", "yellow"),
    "l1i_miss": ("▞", "cyan"),
}
_OTHER_LOOKS = tuple(zip("#+x=%o", COLOURS, strict=True))


def chart(history: Sequence[tuple[int, float]], run: Snapshot, width: int, height: int, style: str) -> list[Text]:
    """Bars for (cycle, value from that cycle on), each the mean over its column's cycles."""
    ends = [cycle for cycle, _ in history[1:]] + [(run.last_cycle or 0) + 1]
    stretches = [(cycle, end, value) for (cycle, value), end in zip(history, ends, strict=True)]
    means = [
        sum(value * cycles for value, cycles in column.items()) / (column.total() or 1)
        for column in _columns(stretches, run, width)
    ]
    top = max(means, default=0) or 1
    eighths = [max(round(mean / top * height * 8), mean > 0) for mean in means]
    labels = {0: "0", height - 1: wording.compact(top)}
    return [
        Text.assemble(
            (labels.get(row, "")[: MARGIN - 1].rjust(MARGIN - 1) + " ", "dim"),
            ("".join((" " + wording.BARS)[max(0, min(level - 8 * row, 8))] for level in eighths), style),
        )
        for row in reversed(range(height))
    ]


def stack_chart(cycles: Cycles, run: Snapshot, width: int, height: int) -> list[Text]:
    """A stacked bar of the causes for each column of cycles, and their key. Each has a mark, to read without colour."""
    ends = [cycle for cycle, _ in cycles.history[1:]] + [(run.last_cycle or 0) + 1]
    stretches = [(own[0], end, index) for index, (own, end) in enumerate(zip(cycles.history, ends, strict=True))]
    others = iter(_OTHER_LOOKS)
    looks = {name: _LOOKS.get(name) or next(others, ("?", "dim")) for name in sorted(cycles.causes)}
    order = sorted(looks, key=lambda name: (name != "retiring", name != "execution", name == "idle"))
    lines = [Text(" " * MARGIN) for _ in range(height)]
    for column in _columns(stretches, run, width):
        parts = [sum(cycles.history[int(own)][1].get(name, 0) * time for own, time in column.items()) for name in order]
        tops = list(accumulate(parts))
        for row, line in enumerate(reversed(lines)):
            line.append(*looks[order[bisect_left(tops, tops[-1] * (row + 0.5) / height)]] if tops[-1] else (" ",))
    key = Text(" " * (MARGIN - 2))
    for name, own in cycles.causes.items():
        entry = Text.assemble(
            "  ", looks[name], f" {wording.type_name(name, run.origins)} {wording.percent(own / cycles.total)}"
        )
        if key.cell_len + entry.cell_len >= width or own < 0.005 * cycles.total:
            break
        key.append_text(entry)
    return [*lines, key]


def phase_strip(phases: Phases, run: Snapshot, width: int, only: int | None = None) -> Text:
    """The commonest phase of each column. Each stretch with room opens with its number, to read without colour."""
    columns = _columns([(first, last + 1, phase) for first, last, phase in phases.timeline], run, width)
    line = Text.assemble(("phase ".rjust(MARGIN), "dim"))
    for phase, group in groupby(int(column.most_common(1)[0][0]) if column else None for column in columns):
        cells = len(list(group))
        if phase is None or only not in (None, phase):
            line.append((" " if phase is None else "·") * cells, "dim")
        else:
            label = "?" if phase == UNKNOWN else str(phase)
            line.append(label.ljust(cells, "━") if len(label) < cells else "•" * cells, phase_style(phase))
    return line


def cycle_axis(run: Snapshot, width: int) -> Text:
    first, last = (wording.compact(cycle) for cycle in (run.first_cycle, run.last_cycle))
    return apart(Text.assemble(("cycle ".rjust(MARGIN) + first, "dim")), Text.assemble((last + " ", "dim")), width)


def phase_style(phase: int) -> str:
    return "bold" if phase == UNKNOWN else COLOURS[phase % len(COLOURS)]


def phase_key(phases: Phases, width: int) -> Text:
    """What the numbers of the strip stand for: as many as fit, the longest there first."""
    line = Text(" " * (MARGIN - 2))
    cycles: Counter[int] = Counter()
    for first, last, number in phases.timeline:
        cycles[number] += last + 1 - first
    for phase in sorted((own for own in phases.phases if cycles[own.number]), key=lambda own: -cycles[own.number]):
        label = "?" if phase.number == UNKNOWN else str(phase.number)
        meaning = printable(phase.name) or wording.percent(phase.share)
        entry = Text.assemble("  ", (label, phase_style(phase.number)), (" " + meaning, "dim"))
        if line.cell_len + entry.cell_len > width - 3:
            return Text.assemble(line, (" …", "dim"))
        line.append_text(entry)
    return line


def forecast_line(phases: Phases, width: int) -> Text:
    coming = phases.forecast
    if coming is None:
        return Text.assemble((" " * MARGIN + "no forecast until the first interval ends", "dim"))
    now, extras = wording.forecast(coming).removeprefix("now "), _expectations(phases)
    hits = f"  {_brief(phases.records[0], width)} " if phases.records else ""
    room = width - MARGIN - len(hits)
    if coming.next == coming.current and len(" · ".join([now, *extras[:1]])) > room:
        now = wording.phase(coming.current)  # that it goes on says less than when it will end
    while extras and len(" · ".join([now, *extras])) > room:
        extras.pop()
    line = Text("now ".rjust(MARGIN) + " · ".join([now, *extras]))
    return apart(line, Text(hits), width)


def record_lines(phases: Phases) -> list[Text]:
    """With predictors of the user's own, the record of each."""
    records = phases.records if len(phases.records) > 1 else ()
    return [Text(f"{' ' * MARGIN}{printable(record.predictor)} {record}") for record in records]


def _brief(record: Record, width: int) -> str:
    caught, changes, false = map(wording.compact, (record.caught, record.changes, record.false_alarms))
    return f"caught {caught}/{changes}, {false} false" + f" (same again: 0/{changes})" * (width >= 120)


def outlook(phases: Phases) -> list[str]:
    return [*_expectations(phases), *map(str, phases.records[:1])]


def _expectations(phases: Phases) -> list[str]:
    """The rest of the forecast, most telling first."""
    coming, parts = phases.forecast, []
    if coming and coming.intervals_to_change is not None:
        change = "change" if coming.after_change is None else wording.phase(coming.after_change)
        wait = wording.plural(max(1, round(coming.intervals_to_change)), "interval")
        if coming.cycles_to_change is not None:
            wait = f"{wording.cycles(coming.cycles_to_change)} cycles"
        parts.append(f"{change} in ~{wait}")
        if coming.wait_range:
            each = (coming.cycles_to_change or 0) / coming.intervals_to_change or 1
            parts.append("likely " + " to ".join(wording.compact(round(each * end)) for end in coming.wait_range))
    if phases.awaited:
        share = wording.percent(sum(share for _, share in phases.awaited))
        parts.append(f"{wording.plural(len(phases.awaited), 'phase')} to come, {share} of training")
    if coming and coming.ipc is not None:
        parts.append(f"next IPC {wording.decimal(coming.ipc)}")
    if phases.cycles_since_new_behaviour is not None:
        parts.append(f"nothing new for {wording.compact(phases.cycles_since_new_behaviour)} cycles")
    return parts


def _columns(stretches: Sequence[tuple[int, int, float]], run: Snapshot, width: int) -> list[Counter[float]]:
    """For each column, how long each value of the (first cycle, end, value) stretches lasts in it."""
    count, first = max(width - MARGIN - 1, 1), run.first_cycle or 0
    cycles = (run.last_cycle or 0) + 1 - first
    columns: list[Counter[float]] = [Counter() for _ in range(count)]
    for start, end, value in stretches:
        start, end = max(start - first, 0) * count, min(end - first, cycles) * count  # a column is now `cycles` wide
        if start < end:
            for left, right in pairwise([start, *range((start // cycles + 1) * cycles, end, cycles), end]):
                columns[left // cycles][value] += right - left
    return columns
