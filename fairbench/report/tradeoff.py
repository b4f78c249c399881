"""Accuracy against FTA with Fairea's regions and the Pareto front, as the paper's Figure 3."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from fairbench.report.document import marked_mean
from fairbench.report.drawing import INK, MUTED, Page, drawable
from fairbench.report.sections import heading
from fairbench.report.view import View
from fairbench.results.comparison import Table
from fairbench.results.fairea import Fairea, fairea, pareto_front
from fairbench.results.names import listed, metric_label

_REGIONS = {
    "win-win": "#cdebc5",
    "good trade-off": "#dcecf9",
    "poor trade-off": "#fdf1cf",
    "inverted": "#e9e2f3",
    "lose-lose": "#f8dcd9",
}
_COLOURS = ("#0072b2", "#d55e00", "#00805e", "#a0458f", "#8a6d00", "#3b3fb6", "#b3261e")
_MARKERS = "os^DvP<h>p*"
_LEFT, _PLOT, _LABEL, _BELOW = 0.75, 3.9, 0.33, 0.55  # inches
_CROWDED = 0.06  # of the plot's width and height


@dataclass(frozen=True)
class _Point:
    name: str
    detail: str
    fta: float
    acc: float
    fta_std: float
    acc_std: float
    ranked: bool
    colour: str
    marker: str


def tradeoff_figure(table: Table, view: View) -> Figure | None:
    """None where no column has both accuracy and FTA."""
    regions = fairea(table, view.metric("fta"))
    points, reference, absent = _points(table, view, regions)
    if not points:
        return None
    constant = [(1.0, regions.constant_acc)] if regions else []
    limits = _limits(points, constant, 0.01)
    crowd = _crowd(points, limits)
    panels = [[point for point in points if point not in crowd], crowd] if crowd else [points]
    heights = [max(2.5 if crowd else 3.4, _LABEL * (len(named) + 1)) for named in panels]
    notes = _notes(table, points, regions, absent)
    body = sum(heights) + (_BELOW + 0.25) * len(panels) + 0.5
    page = Page("Accuracy against individual fairness", heading(table, view), body, notes)
    front = pareto_front([(point.fta, point.acc) for point in points if point.ranked])
    top, handles = 0.25, []
    for named, height in zip(panels, heights, strict=True):
        axes = page.axes(_LEFT, top, _PLOT, height)
        (x_low, x_high), (y_low, y_high) = _limits(crowd, [], 0.002) if named is crowd else limits
        axes.set(xlim=(x_low, x_high), ylim=(y_low, y_high), ylabel="Accuracy")
        axes.set_xlabel(f"{metric_label(view.metric('fta'))}: higher is fairer")
        axes.set_xticks([tick for tick in MaxNLocator(6).tick_values(x_low, x_high) if x_low <= tick <= 1 + 1e-9])
        axes.set_xlim(x_low, x_high)
        handles = _background(axes, regions, reference, front)
        _plot(axes, points)
        labels = [(point.name, point.detail, point.fta, point.acc, point.colour) for point in named]
        if named is crowd:
            axes.set_title("Close-up of the box above", loc="left", size=9, color=MUTED)
        elif crowd:
            (left, right), (bottom, upper) = _limits(crowd, [], 0.002)
            axes.add_patch(Rectangle((left, bottom), right - left, upper - bottom, fill=False, lw=0.8, ec=INK))
            labels.append((f"{len(crowd)} methods", "in the close-up below", right, (bottom + upper) / 2, INK))
        _label(axes, labels, height)
        top += height + _BELOW + 0.25
    if handles:
        page.figure.legend(handles=handles, loc="upper left", bbox_to_anchor=page.point(0.1, top - 0.25), ncols=3)
    return page.figure


def _points(table: Table, view: View, regions: Fairea | None) -> tuple[list[_Point], _Point | None, list[str]]:
    points, reference, absent = [], None, []
    for column, colour, marker in zip(table.columns, cycle(_COLOURS), cycle(_MARKERS)):
        fta, acc = column.summary(view.metric("fta")), column.summary("acc")
        if fta is None or acc is None:
            absent.append(column.label)
            continue
        is_reference = column is table.reference
        detail = f"{marked_mean(fta)}, {marked_mean(acc)}"
        if column.collapsed:
            detail, colour, marker = f"{detail}: collapsed", MUTED, "x"
        elif regions and not is_reference:
            detail += f": {regions.region(fta.mean.value, acc.mean.value)}"
        # An FTA that is only an upper bound could put a method on the front that does not belong there.
        ranked = column.sound("acc") and column.sound(view.metric("fta")) and fta.mean.low is not None
        figures = (fta.mean.value, acc.mean.value, fta.std or 0, acc.std or 0)
        points.append(
            _Point(drawable(column.label, 28), detail, *figures, ranked, INK if is_reference else colour, marker)
        )
        if is_reference:
            reference = points[-1]
    return points, reference, absent


def _notes(table: Table, points: list[_Point], regions: Fairea | None, absent: list[str]) -> list[str]:
    notes = ["Under each name: FTA, then accuracy."]
    if any(point.fta_std or point.acc_std for point in points):
        notes.append("Bars are one standard deviation over seeds.")
    if regions is None and table.reference is not None:
        notes.append(f"Fairea's regions need {table.reference.label} to be biased and to beat a constant model.")
    if not all(point.ranked for point in points):
        notes.append("The front leaves out methods with collapsed or failed runs, or with FTA only bounded above.")
    if absent:
        notes.append(f"No figures for {listed(absent)}.")
    return notes


def _limits(points: Sequence[_Point], more: list[tuple[float, float]], least: float) -> list[tuple[float, float]]:
    ends = [
        (point.fta + sign * point.fta_std, point.acc + sign * point.acc_std) for point in points for sign in (-1, 1)
    ]
    limits = []
    for values in np.clip([*ends, *more], 0, 1).T:
        margin = max(float(np.ptp(values)) * 0.1, least / 2)
        limits.append((float(values.min()) - margin, float(values.max()) + margin))
    return limits


def _crowd(points: list[_Point], limits: list[tuple[float, float]]) -> list[_Point]:
    """The points that deserve a close-up: the largest huddle, if magnifying it would help."""
    spans = np.ptp(limits, axis=1)
    places = np.array([(point.fta, point.acc) for point in points]) / spans
    near = np.abs(places[:, None] - places).max(axis=2) < _CROWDED
    huddle = (near @ near)[near.sum(axis=1).argmax()]
    crowd = [point for point, inside in zip(points, huddle, strict=True) if inside]
    return crowd if len(crowd) >= 3 and (np.ptp(_limits(crowd, [], 0.002), axis=1) / spans).min() < 0.4 else []


def _background(
    axes: Axes, regions: Fairea | None, reference: _Point | None, front: list[tuple[float, float]]
) -> list[Artist]:
    """Draw the regions and lines, and return their legend."""
    handles: list[Artist] = []
    if regions:
        x, y, constant = regions.fta, regions.acc, regions.constant_acc
        shapes = {
            "win-win": [(x, y), (1, y), (1, 1), (x, 1)],
            "good trade-off": [(x, y), (1, y), (1, constant)],
            "poor trade-off": [(x, y), (1, constant), (1, 0), (x, 0)],
            "inverted": [(0, y), (x, y), (x, 1), (0, 1)],
            "lose-lose": [(0, 0), (x, 0), (x, y), (0, y)],
        }
        for name, shape in shapes.items():
            axes.fill(*zip(*shape, strict=True), color=_REGIONS[name], linewidth=0, zorder=0)
            handles.append(Patch(color=_REGIONS[name], label=name))
        handles += axes.plot([x, 1], [y, constant], color=MUTED, lw=0.9, ls="--", label="Fairea's baseline")
        handles += axes.plot(1, constant, marker="o", ms=4, ls="", color=MUTED, label="constant model")
    if reference:
        axes.axvline(reference.fta, color=MUTED, lw=0.7, ls=":")
        axes.axhline(reference.acc, color=MUTED, lw=0.7, ls=":")
        handles.append(Line2D([], [], color=MUTED, lw=0.7, ls=":", label=f"quadrants around {reference.name}"))
    if front and len(front) + bool(regions) > 1:
        style = {"marker": "o", "ms": 12, "mfc": "none", "mew": 0.6, "lw": 1.1}
        handles += axes.plot(*zip(*front, strict=True), color=INK, label="Pareto front", **style)  # type: ignore[arg-type]
    return handles


def _plot(axes: Axes, points: list[_Point]) -> None:
    for point in points:
        errors = {"xerr": point.fta_std, "yerr": point.acc_std}
        axes.errorbar(point.fta, point.acc, fmt="none", ecolor=point.colour, elinewidth=0.7, alpha=0.6, **errors)
        # Hollow shapes stay apart even where two methods share a point.
        axes.plot(point.fta, point.acc, marker=point.marker, ms=6, mfc="none", mew=1.3, color=point.colour, zorder=4)


def _label(axes: Axes, labels: list[tuple[str, str, float, float, str]], height: float) -> None:
    """Names in a column beside the plot, each as near its point's height as the others allow."""
    labels = sorted(labels, key=lambda label: (label[3], -label[2]))
    (low, high), step = axes.get_ylim(), _LABEL / height
    places: list[float] = []
    for index, label in enumerate(labels):
        lowest = places[-1] + step if places else step / 2
        places.append(min(max((label[3] - low) / (high - low), lowest), 1 - step * (len(labels) - index - 0.5)))
    for (name, detail, fta, acc, colour), place in zip(labels, places, strict=True):
        line = {"arrowstyle": "-", "color": colour, "lw": 0.5, "alpha": 0.55, "shrinkA": 0, "shrinkB": 4}
        axes.annotate("", (fta, acc), (1.06, place), textcoords="axes fraction", arrowprops=line)
        axes.text(1.07, place, name, transform=axes.transAxes, va="bottom", color=colour)
        axes.text(1.07, place - step / 20, detail, transform=axes.transAxes, va="top", size=7.5, color=MUTED)
