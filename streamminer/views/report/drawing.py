"""Turns a matplotlib figure into inline SVG whose labels are text."""

import functools
import io
import re
import warnings
import zlib
from collections.abc import Callable
from typing import ParamSpec

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from rich.cells import cell_len, set_cell_size

from streamminer.results.phases import UNKNOWN

WIDTH = 780
"""Of every figure, in points."""

INK, FAINT, GREY, ACCENT = "#1f2933", "#e1e5ea", "#8793a1", "#2f6db5"
COLOURS = (
    *("#6f9fd8", "#f2a65a", "#7cbf84", "#e5807d", "#b196d1", "#74c4c4", "#e3c85b", "#e9a3c9", "#b8977e", "#a9b4c0"),
    *("#bcd4f0", "#fad7b0", "#bfe3c3", "#f5c0be", "#dccdec", "#bce5e5", "#f3e7ae", "#f7d6e8", "#dfcdbf", "#d5dbe1"),
)
_CAUSE_COLOURS = {"idle": FAINT} | dict(
    zip(
        ("execution", "l1d_miss", "retiring", "l2_miss", "mispredict", "l1i_miss", "load_misspeculation"),
        COLOURS,
        strict=False,
    )
)
STYLE = {
    "svg.fonttype": "none",  # the browser sets the text, in any script, and it can be searched and copied
    "svg.hashsalt": "streamminer",
    "text.parse_math": False,  # a type may be called $x$
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
}

Arguments = ParamSpec("Arguments")


def chart(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Markup]:
    """Makes a function that draws a figure give its SVG, whatever the user's own matplotlib settings."""

    @functools.wraps(draw)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> Markup:
        with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            text = io.StringIO()
            nothing = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            FigureCanvasSVG(draw(*arguments, **options)).print_svg(text, metadata=nothing)
        svg = text.getvalue()
        return Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :]))  # each figure repeats these ids

    return drawn


def figure(height: float) -> Figure:
    return Figure((WIDTH / 72, height / 72), dpi=72, frameon=False)


def axes(sheet: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Axes placed in points from the top left. An automatic layout would draw everything twice."""
    whole = sheet.get_figheight() * 72
    return sheet.add_axes((left / WIDTH, 1 - (top + height) / whole, width / WIDTH, height / whole))


def shortened(label: str, cells: int) -> str:
    return label if cell_len(label) <= cells else set_cell_size(label, cells - 1) + "…"


def colour(number: int) -> str:
    """Of a phase, or of a rank from 0."""
    return FAINT if number == UNKNOWN else COLOURS[number % len(COLOURS)]


def cause_colour(name: str) -> str:
    """The same in every chart and every report."""
    return _CAUSE_COLOURS.get(name) or COLOURS[10 + zlib.crc32(name.encode(errors="replace")) % 10]
