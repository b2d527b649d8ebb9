"""The report's charts. Each gives inline SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch
from matplotlib.ticker import MaxNLocator

from streamminer.results.comparison import Change, Pair
from streamminer.results.phases import UNKNOWN
from streamminer.results.run import Snapshot
from streamminer.safe_text import printable
from streamminer.views import wording
from streamminer.views.report.drawing import (
    ACCENT,
    GREY,
    INK,
    WIDTH,
    axes,
    cause_colour,
    chart,
    colour,
    figure,
    shortened,
)

LEFT, RIGHT = 52, 24
PLOT = WIDTH - LEFT - RIGHT
ROUND = (1, 2, 5, 10)

Steps = Sequence[tuple[int, float]]


@dataclass(frozen=True)
class Bar:
    """`length` sizes the bar and `weight` the slice; `figure` is written at the bar's end."""

    label: str
    figure: str
    length: float
    weight: float


@chart
def bars_and_pie(bars: Sequence[Bar], pie_title: str) -> Figure:
    """Each label stands above its bar, where there is room for a long episode."""
    height = max(27 * len(bars), 170)
    sheet = figure(height + 8)
    colours = [colour(rank) for rank in range(len(bars))]
    plot = axes(sheet, 2, 4, 550, height)
    longest = max(bar.length for bar in bars) or 1
    _bars(plot, [(rank + 0.55, bar.length) for rank, bar in enumerate(bars)], 0.33, colours)
    for rank, bar in enumerate(bars):
        plot.text(0, rank + 0.43, f"#{rank + 1}  {shortened(bar.label, 88)}", size=9.5)
        plot.text(bar.length + longest / 100, rank + 0.85, bar.figure, size=8.5)
    plot.set(xlim=(0, longest * 1.3), ylim=(height / 27, 0))
    plot.set_axis_off()
    if whole := sum(bar.weight for bar in bars):
        size = min(height - 20, 210)
        pie = axes(sheet, 675 - size / 2, 22, size, size)
        pie.pie(
            [bar.weight for bar in bars],
            labels=[f"#{rank + 1}" if bar.weight > whole / 25 else "" for rank, bar in enumerate(bars)],
            colors=colours,
            startangle=90,
            counterclock=False,
            labeldistance=0.78,
            wedgeprops={"edgecolor": "white"},
            textprops={"horizontalalignment": "center", "size": 9},
        )
        pie.text(0, 1.25, pie_title, ha="center", size=9)
    return sheet


@chart
def over_time(run: Snapshot, rates: Sequence[tuple[str, Steps]]) -> Figure:
    """Episode rates and IPC, each on its own scale, above the phases."""
    rows = [(label, history, ACCENT) for label, history in rates]
    rows += [("IPC", run.ipc_history, INK)] * bool(run.ipc_history)
    timeline = run.phases.timeline if run.phases else ()
    first, end = run.first_cycle or 0, (run.last_cycle or 0) + 1
    sheet = figure(74 * len(rows) + 42 * bool(timeline) + 40)
    plots = []
    for number, (label, history, shade) in enumerate(rows):
        plots.append(plot := axes(sheet, LEFT, 74 * number + 22, PLOT, 50))
        _steps(plot, history, end, shade, filled=True)
        _value_axis(plot, max(value for _, value in history), shortened(label, 115))
    if timeline:
        plots.append(axes(sheet, LEFT, 74 * len(rows) + 22, PLOT, 20))
        _phase_strip(plots[-1], [(start, last + 1, phase) for start, last, phase in timeline])
    _time_axis(plots, first, end, "cycle")
    if run.time_unit:
        ticks = [first + (end - first) * eighths // 8 for eighths in (1, 3, 5, 7)]
        plots[-1].set_xticks(ticks, [wording.moment(tick, run.time_unit) for tick in ticks], size=8.5)
        plots[-1].set_xlabel("")
    return sheet


@chart
def stack_over_time(run: Snapshot) -> Figure:
    """The shares of the leading causes, stacked."""
    assert run.cycles is not None
    history, end = run.cycles.history, (run.last_cycle or 0) + 1
    names = sorted(
        list(run.cycles.causes)[:12], key=lambda name: (name != "retiring", name != "execution", name == "idle")
    )
    sheet = figure(190)
    plot = axes(sheet, LEFT, 8, PLOT, 140)
    shares = [[own.get(name, 0) for _, own in (*history, history[-1])] for name in names]
    plot.stackplot(
        [float(cycle) for cycle, _ in history] + [float(end)],
        shares,
        colors=list(map(cause_colour, names)),
        step="post",
        linewidth=0,
    )
    plot.set_yticks([0, 0.5, 1], ["0", "50%", "100%"], size=8.5)
    plot.set_ylim(0, 1)
    _time_axis([plot], run.first_cycle or 0, end, "cycle")
    return sheet


@chart
def both_machines(pair: Pair, names: tuple[str, str]) -> Figure:
    """IPC on both machines over the instructions they share, above the phases."""
    sheet = figure(244)
    plot, strip = axes(sheet, LEFT, 24, PLOT, 140), axes(sheet, LEFT, 186, PLOT, 20)
    starts = [start for start, *_ in pair.timeline]
    end = max(pair.overall.instructions, starts[-1] + 1)
    lines = [
        _steps(plot, [(point[0], point[column]) for point in pair.timeline], end, shade, filled=column == 1)
        for column, shade in ((1, GREY), (2, ACCENT))
    ]
    _value_axis(plot, max(max(before, after) for _, before, after, _ in pair.timeline), "IPC", steps=7)
    plot.legend(lines, [shortened(name, 45) for name in names], loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2)
    _phase_strip(strip, list(zip(starts, [*starts[1:], end], (point[3] for point in pair.timeline), strict=True)))
    _time_axis([plot, strip], starts[0], end, "retired instructions")
    return sheet


@chart
def cycles_by_part(parts: Sequence[Change], names: tuple[str, str]) -> Figure:
    """The cycles that each function or phase takes on both machines."""
    sheet = figure(42 * len(parts) + 4)
    plot = axes(sheet, 2, 2, WIDTH - 4, 42 * len(parts))
    longest = max(max(part.before_cycles, part.after_cycles) for part in parts) or 1
    _bars(plot, [(row + 0.38, part.before_cycles) for row, part in enumerate(parts)], 0.22, [GREY])
    _bars(plot, [(row + 0.63, part.after_cycles) for row, part in enumerate(parts)], 0.22, [ACCENT])
    for row, part in enumerate(parts):
        plot.text(0, row + 0.29, f"{shortened(printable(part.name), 90)}: {wording.speedup(part.speedup)}", size=9.5)
        for drop, cycles, name in ((0.57, part.before_cycles, names[0]), (0.82, part.after_cycles, names[1])):
            label = wording.cycles(cycles) + (f" cycles on {shortened(name, 22)}" if row == 0 else "")
            plot.text(cycles + longest / 150, row + drop, label, size=8.5)
    plot.set(xlim=(0, longest * 1.35), ylim=(len(parts), 0))
    plot.set_axis_off()
    return sheet


def boxes(plot: Axes, edges: Sequence[tuple[float, float, float, float]], colours: Sequence[str]) -> None:
    """(left, right, top, bottom) boxes as one artist, which costs far less than a patch each."""
    corners = [((left, top), (right, top), (right, bottom), (left, bottom)) for left, right, top, bottom in edges]
    plot.add_collection(PolyCollection(corners, facecolors=colours, linewidths=0), autolim=False)


def _bars(plot: Axes, bars: Sequence[tuple[float, float]], thickness: float, colours: Sequence[str]) -> None:
    boxes(plot, [(0, length, top, top + thickness) for top, length in bars], colours)


def _steps(plot: Axes, history: Steps, end: int, shade: str, filled: bool) -> StepPatch:
    edges = [float(start) for start, _ in history] + [float(end)]
    look = (
        {"facecolor": (shade, 0.3), "baseline": 0, "linewidth": 0.6} if filled else {"baseline": None, "linewidth": 1.3}
    )
    line = StepPatch([value for _, value in history], edges, fill=filled, edgecolor=shade, **look)
    plot.add_artist(line)  # `stairs` would walk every segment to find limits that are already known
    return line


def _value_axis(plot: Axes, highest: float, title: str, steps: int = 3) -> None:
    ticks = [
        tick
        for tick in MaxNLocator(steps, steps=ROUND).tick_values(0, highest or 1)
        if 0 <= tick <= (highest or 1) * 1.05
    ]
    plot.set_yticks(ticks, [wording.compact(tick) for tick in ticks], size=8.5)
    plot.set_ylim(0, (highest or 1) * 1.05)
    plot.annotate(title, (0, 1), (0, 4), xycoords="axes fraction", textcoords="offset points", size=9.5)


def _time_axis(plots: Sequence[Axes], first: int, end: int, title: str) -> None:
    """Labels below the last plot only. Where times are too close to tell apart, they count from the first."""
    offset = first if first > 20 * (end - first) else 0
    for plot in plots:
        plot.set_xlim(first, max(end, math.nextafter(first, math.inf)))
        plot.xaxis.set_visible(plot is plots[-1])
    ticks = MaxNLocator(9, steps=ROUND, integer=True).tick_values(first - offset, end - offset)
    ticks = [tick for tick in ticks if first <= tick + offset <= end]
    plots[-1].set_xticks([tick + offset for tick in ticks], [wording.compact(tick) for tick in ticks], size=8.5)
    plots[-1].set_xlabel(title + (f", counted from {offset:,}" if offset else ""), size=9.5)


def _phase_strip(plot: Axes, stretches: Sequence[tuple[int, int, int]]) -> None:
    joined: list[tuple[int, int, int]] = []
    for start, end, phase in stretches:
        joined.append((joined.pop()[0] if joined and joined[-1][2] == phase else start, end, phase))
    boxes(plot, [(start, end, 0, 1) for start, end, _ in joined], [colour(phase) for *_, phase in joined])
    for start, end, phase in joined:
        if (end - start) * PLOT > 13 * (joined[-1][1] - joined[0][0]):
            plot.text(
                (start + end) / 2, 0.45, "?" if phase == UNKNOWN else str(phase), ha="center", va="center", size=8.5
            )
    plot.annotate("Phase", (0, 1), (0, 4), xycoords="axes fraction", textcoords="offset points", size=9.5)
    plot.yaxis.set_visible(False)
    plot.spines["left"].set_visible(False)
