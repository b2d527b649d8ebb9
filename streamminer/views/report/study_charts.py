"""The charts of a study. Each gives inline SVG."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from streamminer.results.study import Curve, Study
from streamminer.safe_text import printable
from streamminer.views import wording
from streamminer.views.report.charts import LEFT, PLOT, boxes
from streamminer.views.report.drawing import FAINT, GREY, INK, axes, cause_colour, chart, colour, figure, shortened

BARS_ACROSS, MOST_NAMED = 66, 10
_HEIGHT, _LEGEND_ROW = 190, 15
_PAPER = {"facecolor": "white", "linewidth": 0, "pad": 0}


def parts(study: Study) -> list[tuple[str, ...]]:
    """The programs of each figure."""
    figures = -(-len(study.programs) // max(BARS_ACROSS // (len(study.machines) + 1), 1))
    each = -(-len(study.programs) // figures)
    return [study.programs[first : first + each] for first in range(0, len(study.programs), each)]


@chart
def speedups(study: Study, programs: Sequence[str]) -> Figure:
    """A group of bars for each program, and after the last one for the mean. A cross marks a run without a figure."""
    groups = [(name, [cell.speedup for cell in study.row(name)][1:]) for name in programs]
    if len(study.programs) > 1 and programs[-1] == study.programs[-1]:
        groups.append((_mean(study), [mean.common_speedup for mean in study.means][1:]))
    machines = study.machines[1:]
    width, colours = min(0.8 / len(machines), len(groups) / 16), list(map(colour, range(len(machines))))
    is_crowded = len(groups) > 8
    sheet, plot = _sheet(dict(zip(machines, colours, strict=True)), 70 if is_crowded else 24)
    highest = max([1.0, *(cell.speedup or 0 for cell in study.cells)])
    for place, (_, values) in enumerate(groups):
        lefts = [place + (column - len(values) / 2) * width for column in range(len(values))]
        boxes(plot, [(left, left + width, 0, own or 0) for left, own in zip(lefts, values, strict=True)], colours)
        for left, own in zip(lefts, values, strict=True):
            turn = 90 * (width * PLOT / len(groups) < 24)
            label = wording.decimal(own) if own else "\N{MULTIPLICATION SIGN}"
            plot.text(
                left + width / 2,
                (own or 0) + highest / 80,
                label,
                ha="center",
                va="bottom",
                size=8,
                rotation=turn,
                bbox=_PAPER,
            )
    plot.axhline(1, color=INK, linewidth=0.7, linestyle=(0, (4, 3)))
    plot.set(xlim=(-0.5, len(groups) - 0.5), ylim=(0, highest * 1.15))
    slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    plot.set_xticks(range(len(groups)), [_label(name, 18) for name, _ in groups], **slant)  # type: ignore[arg-type]
    plot.set_ylabel(f"speed-up over {_label(study.baseline, 20)}")
    return sheet


@chart
def stacks(study: Study, programs: Sequence[str]) -> Figure:
    """Each run's cycle stack, as a share of the baseline's cycles. Faint causes are summed."""
    cells = [cell for cell in study.cells if cell.speedup and cell.causes]
    peaks = {name: max(own.causes.get(name, 0) / (own.cycles or 1) for own in cells) for name in study.causes}
    named = [name for name in sorted(peaks, key=lambda name: -peaks[name])[:MOST_NAMED] if peaks[name] >= 0.005]
    colours = {name: cause_colour(name) for name in study.causes if name in named}
    below = 12 + 5 * min(max(map(len, study.machines)), 14)
    sheet, plot = _sheet(colours | ({"other": GREY} if len(named) < len(peaks) else {}), below + 24)
    step, ticks = len(study.machines) + 1, []
    for row, program in enumerate(programs):
        for column, cell in enumerate(study.row(program)):
            ticks.append((place := row * step + column, _label(cell.machine, 14)))
            if not (cell.speedup and cell.causes and cell.cycles):
                plot.text(place, 0.02, "\N{MULTIPLICATION SIGN}", ha="center", size=8)
                continue
            edges = [0.0]
            for name in colours:
                edges.append(edges[-1] + cell.causes.get(name, 0) / cell.cycles / cell.speedup)
            spans = zip(edges, [*edges[1:], 1 / cell.speedup], strict=True)
            boxes(plot, [(place - 0.44, place + 0.44, *span) for span in spans], [*colours.values(), GREY])
        middle, room = (row * step + step / 2 - 1, 0), max(PLOT // len(programs) // 6, 4)
        plot.annotate(_label(program, room), middle, (0, -below - 12), textcoords="offset points", ha="center")
    margin = max(16 - step * len(programs), 0) / 2
    highest = max(1 / (cell.speedup or 1) for cell in cells)
    plot.set(xlim=(-1 - margin, step * len(programs) - 1 + margin), ylim=(0, highest * 1.04))
    plot.set_xticks(*zip(*ticks, strict=True), rotation=90, size=8)
    plot.yaxis.set_major_formatter(PercentFormatter(1, 0))
    plot.set_ylabel(f"cycles, against {_label(study.baseline, 20)}")
    return sheet


@chart
def curve(study: Study, varied: Curve) -> Figure:
    """A line for each program, and a heavy one for the mean. Past `MOST_NAMED` programs the lines have no names."""
    is_named = len(study.programs) <= MOST_NAMED
    colours = {name: colour(row) if is_named else FAINT for row, name in enumerate(study.programs)}
    sheet, plot = _sheet((colours if is_named else {}) | ({_mean(study): INK} if len(colours) > 1 else {}), 40)
    for name, shade in colours.items():
        values = [study.cell(name, machine).speedup or float("nan") for machine in varied.machines]
        plot.plot(varied.values, values, color=shade, marker="o", markersize=4)
    if len(colours) > 1:
        means = {mean.machine: mean.common_speedup or float("nan") for mean in study.means}
        plot.plot(varied.values, [means[name] for name in varied.machines], color=INK, marker="s", linewidth=2)
    if 0 < 4 * varied.values[0] <= varied.values[-1]:
        plot.set_xscale("log", base=2)
    plot.minorticks_off()
    plot.set_xticks(varied.values, [_setting(value) for value in varied.values])
    plot.set(xlabel=_label(varied.setting, 80), ylabel=f"speed-up over {_label(study.baseline, 20)}")
    return sheet


def _sheet(legend: dict[str, str], below: int) -> tuple[Figure, Axes]:
    """A plot under its legend, with `below` points for its labels."""
    across = max(min(PLOT // (45 + 6 * min(max(map(len, legend), default=0), 24)), len(legend)), 1)
    top = 14 + _LEGEND_ROW * -(-len(legend) // across)
    sheet = figure(top + _HEIGHT + below)
    plot = axes(sheet, LEFT + 6, top, PLOT - 6, _HEIGHT)
    plot.tick_params(labelsize=9)
    patches, labels = [Patch(color=own) for own in legend.values()], [_label(name, 24) for name in legend]
    plot.legend(patches, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=across, fontsize=9, handlelength=1)
    return sheet, plot


def _mean(study: Study) -> str:
    common = study.means[0].common_programs
    return "geometric mean" if common == len(study.programs) else f"mean of {common}"


def _label(name: str, cells: int) -> str:
    return shortened(printable(name), cells)


def _setting(value: float) -> str:
    scale, suffix = next(
        (own for own in ((2**30, "G"), (2**20, "M"), (2**10, "k")) if value and not value % own[0]), (1, "")
    )
    return f"{value / scale:,.10g}{suffix}"
