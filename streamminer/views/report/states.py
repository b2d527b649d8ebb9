"""The state diagram of a phase model."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch

from streamminer.results.phases import Phases
from streamminer.safe_text import printable
from streamminer.views import wording
from streamminer.views.report.drawing import WIDTH, axes, chart, colour, figure, shortened

LEAST_DEPARTURES = 0.15
"""An arrow is drawn when it carries this share of the changes out of its phase."""

BEND = 0.14
BACKING = {"color": "white", "pad": 1}

Point = tuple[float, float]


@chart
def state_diagram(phases: Phases) -> Figure:
    """Phases on a ring, sized by their share of the run, with the likely changes between them."""
    count = len(phases.transitions)
    height = 150 if count <= 2 else min(200 + 32 * count, 700)
    sheet = figure(height)
    plot = axes(sheet, 0, 0, WIDTH, height)
    plot.set(xlim=(-WIDTH / 2, WIDTH / 2), ylim=(-height / 2, height / 2))
    plot.set_axis_off()
    shares = {phase.number: phase.share for phase in phases.phases}
    names = {phase.number: phase.name for phase in phases.phases}
    largest = min(30, 560 / count)
    radii = [largest * (0.55 + 0.45 * math.sqrt(shares.get(number, 0))) for number in range(count)]
    angles = [math.pi - 2 * math.pi * number / count for number in range(count)]
    across = min(100 + 25 * count, 270) * (count > 1)
    centres = [(across * math.cos(angle), (height / 2 - 62) * math.sin(angle)) for angle in angles]
    taken = list(centres)
    for number, ((x, y), radius, angle) in enumerate(zip(centres, radii, angles, strict=True)):
        row = phases.transitions[number]
        plot.add_artist(Circle((x, y), radius, color=colour(number), zorder=3))
        plot.text(x, y, str(number), ha="center", va="center", weight="bold", size=11)
        outside = (x + (radius + 50) * math.cos(angle), y + (radius + 18) * math.sin(angle))
        label = f"{shortened(printable(names.get(number, '')), 16)}\nstays {wording.percent(row[number])}".strip()
        plot.text(*outside, label, ha="center", va="center", size=8.5)
        leaving = sum(row) - row[number]
        likeliest = max((to for to in range(count) if to != number), key=row.__getitem__, default=None)
        for to, probability in enumerate(row):
            if to != number and probability > 0 and (to == likeliest or probability >= LEAST_DEPARTURES * leaving):
                ends = centres[number], centres[to]
                _arrow(plot, ends, (radius, radii[to]), probability / leaving, colour(number))
                taken.append(_label_spot(ends, taken))
                plot.text(*taken[-1], wording.percent(probability), ha="center", va="center", size=8.5, bbox=BACKING)
    return sheet


def _arrow(plot: Axes, ends: Sequence[Point], radii: Sequence[float], weight: float, shade: str) -> None:
    look: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 13, "color": shade, "linewidth": 1 + 1.8 * weight}
    plot.add_artist(
        FancyArrowPatch(*ends, connectionstyle=f"arc3,rad={BEND}", shrinkA=radii[0], shrinkB=radii[1] + 2, **look)
    )


def _label_spot(ends: Sequence[Point], taken: Sequence[Point]) -> Point:
    """The point of an arrow nearest its middle that is clear of what is `taken`, or else the clearest."""
    (x0, y0), (x1, y1) = ends
    spots = []
    for along in (0.45, 0.55, 0.35, 0.65, 0.25, 0.75):
        aside = 2 * along * (1 - along) * BEND
        spots.append((x0 + along * (x1 - x0) + aside * (y1 - y0), y0 + along * (y1 - y0) - aside * (x1 - x0)))
    return max(spots, key=lambda spot: min(45, *(math.dist(spot, other) for other in taken)))
