"""Drawing a chart, as SVG that goes into the page."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from dreamformer.evaluation.report.curves import Chart
from dreamformer.runtime.figures import brief

WIDTH, PLOT, TOP, BOTTOM, LEFT, KEY = 3.7, 1.6, 0.28, 0.45, 0.62, 0.17  # inches
DASHES = "-", "--", ":"  # for a run's first, second and third curve
MARKS = {"-": ".", "--": "x", ":": "+"}  # for short ones, since a lone point has no line
FEW = 15
CHANGE, GREY = "the loss gains a term", "0.4"
LONGEST_NAME = 44
LOG_SPAN = 20  # values that span more than this factor get a logarithmic axis
STYLE: Any = {"font.size": 8, "svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": ""}
STYLE |= {"lines.markersize": 4}


def caption(chart: Chart, names: Sequence[str]) -> list[str]:
    """For each run, where its main curve began and where it is now."""
    main = [curve for curve in chart.curves if curve.kind == chart.curves[0].kind]
    lines = []
    for curve in main:
        (first, began), (last, now) = curve.points[0], curve.points[-1]
        then = f"from {brief(began)} to " * (first != last)
        whose = f"{names[curve.run]}: " * (len(names) > 1)
        lines.append(f"{whose}{then}{brief(now)} at update {last:,.0f}")
    return lines


def draw(chart: Chart, names: Sequence[str]) -> Markup:
    """`names` are those of all the page's runs, so that each keeps its colour."""
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        text = io.StringIO()
        nothing = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        _figure(chart, names).savefig(text, format="svg", metadata=nothing)
    return Markup("<svg" + text.getvalue().partition("<svg")[2])


def _figure(chart: Chart, names: Sequence[str]) -> Figure:
    kinds = dict(zip(dict.fromkeys(c.kind for c in chart.curves), DASHES, strict=False))
    keys = _keys(chart, names, kinds)
    height = TOP + PLOT + BOTTOM + KEY * len(keys) + 0.1
    figure = Figure((WIDTH, height))
    box = LEFT / WIDTH, 1 - (TOP + PLOT) / height, 1 - (LEFT + 0.2) / WIDTH, PLOT / height
    axes = figure.add_axes(box, title=_short(chart.title), xlabel="update")
    for curve in chart.curves:
        for piece in curve.pieces:
            style = MARKS[kinds[curve.kind]] * (len(piece) < FEW) + kinds[curve.kind]
            axes.plot(*zip(*piece, strict=True), style, color=f"C{curve.run}", linewidth=1.1)
    for step in chart.changes:
        axes.axvline(step, color=GREY, linestyle="-.", linewidth=0.7)
    values = [value for curve in chart.curves for _, value in curve.points]
    if chart.limits:
        axes.set_ylim(chart.limits)
    elif 0 < LOG_SPAN * min(values) < max(values):
        axes.set_yscale("log")
        axes.set_title(f"{_short(chart.title)} (log scale)")
        few = max(values) < 300 * min(values)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if few else (1,)))
        axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.5g}"))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles=keys, loc="lower left", frameon=False, labelspacing=0.35)
    return figure


def _keys(chart: Chart, names: Sequence[str], kinds: dict[str, Any]) -> list[Line2D]:
    """Colours tell runs apart, and dashes a run's curves."""
    runs = dict.fromkeys(curve.run for curve in chart.curves) if names[1:] else {}
    # A name that began with "_" would be hidden.
    keys = [Line2D([], [], label=f" {_short(names[run])}", color=f"C{run}") for run in runs]
    marked = {c.kind for c in chart.curves for piece in c.pieces if len(piece) < FEW}
    for kind, dash in kinds.items():
        color, mark = GREY if runs else "C0", MARKS[dash] * (kind in marked)
        keys.append(Line2D([], [], label=f" {kind}", color=color, linestyle=dash, marker=mark))
    if chart.changes:
        keys.append(Line2D([], [], label=f" {CHANGE}", color=GREY, linestyle="-."))
    return keys


def _short(name: str) -> str:
    name = name.encode(errors="replace").decode()
    return name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}"
