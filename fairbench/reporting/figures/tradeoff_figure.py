"""Accuracy against FTA with Fairea's regions and the Pareto front, as the paper's Figure 3."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, product

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, Bbox
from rich.cells import cell_len

from fairbench.reporting.document import marked_mean
from fairbench.reporting.figures.drawing import COLOURS, INK, MUTED, Page, drawable
from fairbench.reporting.sections.assembly import heading
from fairbench.reporting.sections.overview import guarantee_notes
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultTable
from fairbench.results.evidence import DOMINATED
from fairbench.results.fairea import Line, fairea, pareto_front, region_names
from fairbench.results.names import PROXY_ASSUMPTIONS, listed, metric_label

_REGIONS = {
    "win-win": "#cdebc5",
    "good trade-off": "#dcecf9",
    "poor trade-off": "#fdf1cf",
    "inverted": "#e9e2f3",
    "lose-lose": "#f8dcd9",
}
_MARKERS = "os^DvP<h>p*"
_LEFT, _PLOT, _LABEL, _BELOW = 0.75, 3.9, 0.33, 0.7  # inches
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


def tradeoff_figure(table: ResultTable, view: View) -> Figure | None:
    """None where no column has both accuracy and FTA."""
    regions = fairea(table, view.metric("fta"))
    points, reference, absent = _points(table, view)
    if not points:
        return None
    summary = table.constant and table.constant.summary("acc")
    constant = [(1.0, summary.mean.value)] if summary else []
    limits = _limits(points, constant, 0.01)
    crowd = _crowd(points, limits)
    panels = [[point for point in points if point not in crowd], crowd] if crowd else [points]
    heights = [max(2.5 if crowd else 3.4, _LABEL * len(named)) for named in panels]
    notes = _notes(table, points, regions, absent) + [PROXY_ASSUMPTIONS] * view.proxies_moved
    body = sum(heights) + _BELOW * len(panels) + (0.65 if regions else 0.35)
    page = Page("Accuracy against individual fairness", heading(table, view), body, notes)
    front = pareto_front([(point.fta, point.acc) for point in points if point.ranked])
    top, handles = 0.1, []
    for named, height in zip(panels, heights, strict=True):
        axes = page.axes(_LEFT, top, _PLOT, height)
        (x_low, x_high), y_limits = _limits(crowd, [], 0.002) if named is crowd else limits
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(x_low, x_high)
        axes.set_xticks([tick for tick in ticks if tick <= 1 + 1e-9])
        axes.set(xlim=(x_low, x_high), ylim=y_limits, ylabel="Accuracy")
        axes.set_xlabel(f"{metric_label(view.metric('fta'))}: higher is fairer")
        handles = _background(axes, regions, reference, front, constant)
        _plot(axes, points)
        if named is crowd:
            axes.set_title("Close-up of the box above", loc="left", size=9, color=MUTED)
        elif crowd:
            (left, right), (bottom, upper) = _limits(crowd, [], 0.002)
            axes.add_patch(Rectangle((left, bottom), right - left, upper - bottom, fill=False, lw=0.8, ec=INK))
        _name_in_place(axes, named, points, height)
        _key(axes, named, height)
        top += height + _BELOW
    if handles:
        page.figure.legend(handles=handles, loc="upper left", bbox_to_anchor=page.point(0.05, top - 0.2), ncols=3)
    return page.figure


def _points(table: ResultTable, view: View) -> tuple[list[_Point], _Point | None, list[str]]:
    points, reference, absent, regions = [], None, [], region_names(table, view.metric("fta"))
    for column, colour, marker in zip(table.columns, cycle(COLOURS), cycle(_MARKERS)):
        fta, acc = column.summary(view.metric("fta")), column.summary("acc")
        if fta is None or acc is None:
            absent.append(column.label)
            continue
        is_reference = column is table.reference
        detail = f"{marked_mean(fta)}, {marked_mean(acc)}"
        if column.collapsed:
            detail, colour, marker = f"{detail}: collapsed", MUTED, "x"
        elif column.dominated():
            detail += f": {DOMINATED}"
        elif column in regions:
            detail += f": {regions[column]}"
        # An FTA that is only an upper bound could put a method on the front that does not belong there.
        ranked = column.sound("acc") and column.sound(view.metric("fta")) and fta.mean.low is not None
        ranked = ranked and not column.dominated()
        figures = (fta.mean.value, acc.mean.value, fta.std or 0, acc.std or 0)
        points.append(
            _Point(drawable(column.label, 26), detail, *figures, ranked, INK if is_reference else colour, marker)
        )
        if is_reference:
            reference = points[-1]
    return points, reference, absent


def _notes(table: ResultTable, points: list[_Point], regions: Line | None, absent: list[str]) -> list[str]:
    notes = ["The key gives FTA, then accuracy.", *guarantee_notes(table.columns)]
    if any(point.fta_std or point.acc_std for point in points):
        notes.append("Bars are one standard deviation over seeds.")
    if regions:
        notes.append("A method takes a region's name only if the seeds show that it lies there.")
    if regions is None and table.reference is not None:
        notes.append(f"Fairea's regions need {table.reference.label} to be biased and to beat a constant model.")
    if not all(point.ranked for point in points):
        notes.append(
            "The front leaves out methods that are dominated (no more accurate than the constant model), that have "
            "collapsed or failed runs, or whose FTA is only bounded above."
        )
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
    axes: Axes,
    regions: Line | None,
    reference: _Point | None,
    front: list[tuple[float, float]],
    constants: list[tuple[float, float]],
) -> list[Artist]:
    """Draw the regions and lines, and return their legend."""
    handles: list[Artist] = []
    if regions:
        (x, y), (_, constant) = regions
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
    for place in constants:
        handles += axes.plot(*place, marker="o", ms=4, ls="", color=MUTED, label="constant model")
    if reference:
        axes.axvline(reference.fta, color=MUTED, lw=0.7, ls=":")
        axes.axhline(reference.acc, color=MUTED, lw=0.7, ls=":")
        handles.append(Line2D([], [], color=MUTED, lw=0.7, ls=":", label=f"quadrants around {reference.name}"))
    if len(front) > 1:
        handles += axes.plot(*zip(*front, strict=True), color=INK, lw=1.1, label="Pareto front")
    return handles


def _plot(axes: Axes, points: list[_Point]) -> None:
    for point in points:
        axes.errorbar(point.fta, point.acc, point.acc_std, point.fta_std, "none", ecolor=point.colour, elinewidth=0.6)
        _mark(axes, point, point.fta, point.acc)


def _mark(axes: Axes, point: _Point, x: float, y: float) -> Line2D:
    # Hollow shapes stay apart even where two methods share a point.
    return axes.plot(x, y, marker=point.marker, ms=7, mfc="none", mew=1.1, color=point.colour, zorder=4)[0]


def _name_in_place(axes: Axes, named: list[_Point], points: list[_Point], height: float) -> None:
    """Write each name at a free corner of its point. One with no room is left to the key."""
    inches = axes.transLimits + Affine2D().scale(_PLOT, height)
    places = {point: inches.transform((point.fta, point.acc)) for point in points}
    taken = [Bbox.from_bounds(x - 0.05, y - 0.05, 0.1, 0.1) for x, y in places.values()]
    for point in named:
        (x, y), width = places[point], 0.066 * cell_len(point.name)
        for left, bottom in product((0.06, -0.06 - width), (0.06, -0.18)):
            box = Bbox.from_bounds(x + left, y + bottom, width, 0.12)
            if box.x0 > 0 and box.x1 < _PLOT and box.y0 > 0 and box.y1 < height and not box.count_overlaps(taken):
                edge, side = (box.x0, "left") if left > 0 else (box.x1, "right")
                place = (edge / _PLOT, box.y0 / height)
                axes.text(
                    *place, point.name, transform=axes.transAxes, ha=side, va="bottom", size=8, color=point.colour
                )
                taken.append(box)
                break


def _key(axes: Axes, points: list[_Point], height: float) -> None:
    """Each method's marker, name and figures beside the plot, the most accurate first."""
    step = _LABEL / height
    for index, point in enumerate(sorted(points, key=lambda point: -point.acc)):
        place = 1 - step * (index + 0.45)
        _mark(axes, point, 1.04, place + step / 5).set(transform=axes.transAxes, clip_on=False)
        axes.text(1.07, place, point.name, transform=axes.transAxes, va="bottom", color=point.colour)
        axes.text(1.07, place - step / 20, point.detail, transform=axes.transAxes, va="top", size=7, color=MUTED)
