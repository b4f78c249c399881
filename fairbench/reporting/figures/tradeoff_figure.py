"""Accuracy against FTA with Fairea's regions and the Pareto front, as the paper's Figure 3."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, cycle, product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox
from rich.cells import cell_len

from fairbench.reporting.figures.drawing import COLOURS, INK, MUTED, Page, drawable
from fairbench.reporting.sections.unequal_terms import absence_notes, guarantee_notes
from fairbench.reporting.view import View
from fairbench.reporting.wording import joined, marked
from fairbench.results.comparison import ResultColumn, ResultTable, constant_mean
from fairbench.results.evidence import DOMINATED
from fairbench.results.fairea import Line, Point, fairea, pareto_front, region_names
from fairbench.results.names import PROXY_ASSUMPTIONS, metric_label

_MARKERS = "os^DvP<h>p*"
_KEY, _LABEL = 2.6, 0.33  # inches: the width of the key beside a plot, and the height of an entry
_CROWDED = 0.06  # of the plot's width and height


@dataclass(frozen=True)
class _Marker:
    name: str
    detail: str
    place: Point
    spread: Point
    ranked: bool
    colour: str
    marker: str


def tradeoff_figure(table: ResultTable, view: View, metric: str = "fta") -> Page | None:
    """None where no column has both accuracy and that `metric` of fairness."""
    fairness = view.metric(metric)
    by_column = _points(table, fairness)
    if not by_column:
        return None
    points, constant = list(by_column.values()), constant_mean(table, "acc")
    constants = [(1.0, constant.value)] if constant else []
    regions, limits = fairea(table, fairness), _limits(points, 0.01, *constants)
    crowd = _crowd(points, limits)
    panels = [[point for point in points if point not in crowd], crowd] if crowd else [points]
    page = Page("Accuracy against individual fairness", view.heading(table))
    reference = by_column.get(table.reference) if table.reference else None
    front = pareto_front([point.place for point in points if point.ranked])
    for named in panels:
        axes = page.plot(max(2.5 if crowd else 3.4, _LABEL * len(named)), left=0.8, right=_KEY)
        axes.spines[:].set_visible(True)
        across, up = _limits(crowd) if named is crowd else limits
        axes.set(xlim=across, ylim=up, xlabel=f"{metric_label(fairness)}: higher is fairer", ylabel="Accuracy")
        axes.set_xticks([tick for tick in axes.get_xticks() if across[0] <= tick <= min(across[1], 1 + 1e-9)])
        _draw_background(axes, regions, reference, front, constants)
        _draw_points(axes, named, points)
        if named is crowd:
            axes.set_title("Close-up of the box above", color=MUTED)
        elif crowd:
            (left, right), (bottom, top) = _limits(crowd)
            axes.fill([left, right, right, left], [bottom, bottom, top, top], fill=False, lw=0.8, ec=INK)
        _name_in_place(page, axes, named, points)
    return page.finished(_notes(table, fairness, by_column, regions), key_columns=3)


def _points(table: ResultTable, fairness: str) -> dict[ResultColumn, _Marker]:
    points, regions = {}, region_names(table, fairness)
    for column, colour, marker in zip(table.columns, cycle(COLOURS), cycle(_MARKERS)):
        fta, acc = column.mean(fairness), column.mean("acc")
        if fta is None or acc is None:
            continue
        remark = DOMINATED if column.dominated() else regions.get(column)
        if column.collapsed:
            remark, colour, marker = "collapsed", MUTED, "x"
        points[column] = _Marker(
            drawable(column.label, 26),
            joined(f"{marked(fta)}, {marked(acc)}", remark, by=": "),
            (fta.value, acc.value),
            (fta.std or 0, acc.std or 0),
            # An FTA that is only an upper bound could put a method on the front that does not belong there.
            column.sound("acc") and column.sound(fairness) and fta.low is not None and not column.dominated(),
            INK if column is table.reference else colour,
            marker,
        )
    return points


def _notes(
    table: ResultTable, fairness: str, points: dict[ResultColumn, _Marker], regions: Line | None
) -> Iterator[str]:
    yield "The key gives FTA, then accuracy."
    yield from guarantee_notes(table)
    if any(any(point.spread) for point in points.values()):
        yield "Bars are one standard deviation over seeds."
    if regions:
        yield "A method takes a region's name only if the seeds show that it lies there."
    elif table.reference:
        yield f"Fairea's regions need {table.reference.label} to be biased and to beat a constant model."
    if not all(point.ranked for point in points.values()):
        yield (
            "The front leaves out methods that are dominated (no more accurate than the constant model), that have "
            "collapsed or failed runs, or whose FTA is only bounded above."
        )
    yield from absence_notes(table, points)
    if fairness == "fta_proxy":
        yield PROXY_ASSUMPTIONS


def _limits(points: list[_Marker], least: float = 0.002, *more: Point) -> np.ndarray:
    """[axis, end]: a range, at `least` so wide, that holds the points, their bars and any `more` places."""
    ends = [point.place + sign * np.array(point.spread) for point in points for sign in (-1, 1)]
    places = np.clip([*ends, *more], 0, 1)
    low, high = places.min(axis=0), places.max(axis=0)
    margin = np.maximum((high - low) * 0.1, least / 2)
    return np.column_stack([low - margin, high + margin])


def _crowd(points: list[_Marker], limits: np.ndarray) -> list[_Marker]:
    """The points that deserve a close-up: the largest huddle, if magnifying it would help."""
    spans = np.ptp(limits, axis=1)
    places = [point.place for point in points] / spans
    near = np.abs(places[:, None] - places).max(axis=2) < _CROWDED
    crowd = list(compress(points, (near @ near)[near.sum(axis=1).argmax()]))
    return crowd if len(crowd) >= 3 and (np.ptp(_limits(crowd), axis=1) / spans).min() < 0.4 else []


def _draw_background(
    axes: Axes, regions: Line | None, reference: _Marker | None, front: list[Point], constants: list[Point]
) -> None:
    if regions:
        (x, y), (_, constant) = regions
        for name, colour, across, up in (
            ("win-win", "#cdebc5", [x, 1, 1, x], [y, y, 1, 1]),
            ("good trade-off", "#dcecf9", [x, 1, 1], [y, y, constant]),
            ("poor trade-off", "#fdf1cf", [x, 1, 1, x], [y, constant, 0, 0]),
            ("inverted", "#e9e2f3", [0, x, x, 0], [y, y, 1, 1]),
            ("lose-lose", "#f8dcd9", [0, x, x, 0], [0, 0, y, y]),
        ):
            axes.fill(across, up, color=colour, linewidth=0, zorder=0, label=name)
        axes.plot([x, 1], [y, constant], color=MUTED, lw=0.9, ls="--", label="Fairea's baseline")
    for place in constants:
        axes.plot(*place, "o", color=MUTED, label="constant model")
    if reference:
        x, y = reference.place
        axes.axvline(x, color=MUTED, lw=0.7, ls=":", label=f"quadrants around {reference.name}")
        axes.axhline(y, color=MUTED, lw=0.7, ls=":")
    if len(front) > 1:
        axes.plot(*np.transpose(front), color=INK, label="Pareto front")


def _draw_points(axes: Axes, named: list[_Marker], points: list[_Marker]) -> None:
    """A key beside the plot gives the `named` ones' figures, the most accurate first."""
    marks = {}
    for point in points:
        axes.errorbar(*point.place, *point.spread[::-1], "none", ecolor=point.colour, elinewidth=0.6)
        # Hollow shapes stay apart even where two methods share a point.
        (marks[point],) = axes.plot(*point.place, point.marker, ms=7, mfc="none", color=point.colour, zorder=4)
    ordered = sorted(named, key=lambda point: -point.place[1])
    labels = [f"{point.name}\n{point.detail}" for point in ordered]
    handles = [marks[point] for point in ordered]
    axes.legend(
        handles, labels, loc="upper left", bbox_to_anchor=(1, 1), labelcolor="linecolor", handlelength=0.5, fontsize=7.5
    )


def _name_in_place(page: Page, axes: Axes, named: list[_Marker], points: list[_Marker]) -> None:
    """Write each name at a free corner of its point. One with no room is left to the key."""
    inches, frame = axes.transData - page.transFigure, axes.get_position()
    places = {point: inches.transform(point.place) for point in points}
    taken = [Bbox.from_bounds(x - 0.05, y - 0.05, 0.1, 0.1) for x, y in places.values()]
    for point in named:
        (x, y), width = places[point], 0.066 * cell_len(point.name)
        for left, bottom in product((0.06, -0.06 - width), (0.06, -0.18)):
            box = Bbox.from_bounds(x + left, y + bottom, width, 0.12)
            if frame.contains(*box.min) and frame.contains(*box.max) and not box.count_overlaps(taken):
                edge, side = (box.x0, "left") if left > 0 else (box.x1, "right")
                page.text(edge, box.y0, point.name, ha=side, va="bottom", size=8, color=point.colour)
                taken.append(box)
                break


def proxy_tradeoff_figure(table: ResultTable, view: View) -> Page | None:
    """Accuracy against FTA with the proxies moved; None where no column has that."""
    return tradeoff_figure(table, view.replaced(corners=False), "fta_proxy")
