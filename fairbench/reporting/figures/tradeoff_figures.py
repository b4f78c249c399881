"""Accuracy against fairness: among methods, along their weights, or among a repair's candidates."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox
from rich.cells import cell_len

from fairbench.reporting.figures.drawing import GUIDE, INK, LETTER, MUTED, Page, drawable
from fairbench.reporting.sections.repair_section import candidates_title
from fairbench.reporting.sections.unequal_terms import absence_notes, guarantee_notes, sweeps
from fairbench.reporting.view import View
from fairbench.reporting.wording import joined, marked
from fairbench.results.comparison import ResultColumn, ResultTable, constant_mean, grouped
from fairbench.results.evidence import DOMINATED
from fairbench.results.fairea import Line, Point, fairea, pareto_front, region_names
from fairbench.results.metrics import FOUR_FIFTHS, IMPACT_RATIO
from fairbench.results.migrations import repair_account
from fairbench.results.names import PROXY_ASSUMPTIONS, metric_label
from fairbench.results.ranking import Board, Standings
from fairbench.results.readings import Reading
from fairbench.results.records import Fields

_MARKERS = "os^DvP<h>p*"
_KEY, _LABEL = 2.6, 0.33  # inches: the width of the key beside a plot, and the height of an entry
_CROWDED = 0.06  # of the plot's width and height


@dataclass(frozen=True)
class _Marker:
    column: ResultColumn
    name: str
    detail: str
    place: Point
    spread: Point
    ranked: bool
    colour: str
    marker: str


def tradeoff_figure(table: ResultTable, view: View, metric: str = "fta") -> Page | None:
    """With Fairea's regions and the Pareto front, as the paper's Figure 3.

    None where no column has both accuracy and that `metric` of fairness.
    """
    fairness = view.metric(metric)
    points = list(_points(table, fairness))
    if not points:
        return None
    constant = constant_mean(table, "acc")
    constants = [(1.0, constant.value)] if constant else []
    regions, limits = fairea(table, fairness), _limits(points, 0.01, *constants)
    crowd = _crowd(points, limits)
    front = pareto_front([point.place for point in points if point.ranked])
    page = Page("Accuracy against individual fairness", view.heading(table))

    def panel(named: list[_Marker], across: Point, up: Point) -> Axes:
        axes = page.plot(max(2.5 if crowd else 3.4, _LABEL * len(named)), left=0.8, right=_KEY)
        axes.spines[:].set_visible(True)
        axes.set(xlim=across, ylim=up, xlabel=f"{metric_label(fairness)}: higher is fairer", ylabel="Accuracy")
        axes.set_xticks([tick for tick in axes.get_xticks() if across[0] <= tick <= min(across[1], 1 + 1e-9)])
        if regions:
            _draw_regions(axes, regions)
        for place in constants:
            axes.plot(*place, "o", color=MUTED, label="constant model")
        for point in points:
            if point.column is table.reference:
                axes.axvline(point.place[0], label=f"quadrants around {point.name}", **GUIDE)
                axes.axhline(point.place[1], **GUIDE)
        if len(front) > 1:
            axes.plot(*np.transpose(front), color=INK, label="Pareto front")
        _draw_points(page, axes, named, points)
        return axes

    whole = panel([point for point in points if point not in crowd], *limits)
    if crowd:
        across, up = _limits(crowd)
        whole.fill_between(across, *up, facecolor="none", edgecolor=INK, linewidth=0.8)
        panel(crowd, across, up).set_title("Close-up of the box above", color=MUTED)
    return page.finished(_notes(table, fairness, points, regions))


def _points(table: ResultTable, fairness: str) -> Iterator[_Marker]:
    regions = region_names(table, fairness)
    for index, column in enumerate(table.columns):
        fta, acc = column.mean(fairness), column.mean("acc")
        if fta is None or acc is None:
            continue
        colour, marker = f"C{index}", _MARKERS[index % len(_MARKERS)]
        remark = DOMINATED if column.dominated() else regions.get(column)
        if column.collapsed:
            remark, colour, marker = "collapsed", MUTED, "x"
        yield _Marker(
            column,
            drawable(column.label, 26),
            joined(f"{marked(fta)}, {marked(acc)}", remark, by=": "),
            (fta.value, acc.value),
            (fta.std or 0, acc.std or 0),
            # An FTA that is only an upper bound could put a method on the front that does not belong there.
            column.sound("acc") and column.sound(fairness) and fta.low is not None and not column.dominated(),
            INK if column is table.reference else colour,
            marker,
        )


def _notes(table: ResultTable, fairness: str, points: list[_Marker], regions: Line | None) -> Iterator[str]:
    yield "The key gives FTA, then accuracy."
    yield from guarantee_notes(table)
    if any(any(point.spread) for point in points):
        yield "Bars are one standard deviation over seeds."
    if regions:
        yield "A method takes a region's name only if the seeds show that it lies there."
    elif table.reference:
        yield f"Fairea's regions need {table.reference.label} to be biased and to beat a constant model."
    if not all(point.ranked for point in points):
        yield (
            "The front leaves out methods that are dominated (no more accurate than the constant model), that have "
            "collapsed or failed runs, or whose FTA is only bounded above."
        )
    yield from absence_notes(table, [point.column for point in points])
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


def _draw_regions(axes: Axes, regions: Line) -> None:
    fairer, baseline = np.transpose(regions)
    less_fair, accuracy = [0, fairer[0]], baseline[0]
    for name, colour, *bounds in (
        ("win-win", "#cdebc5", fairer, accuracy, 1),
        ("good trade-off", "#dcecf9", fairer, baseline, accuracy),
        ("poor trade-off", "#fdf1cf", fairer, 0, baseline),
        ("inverted", "#e9e2f3", less_fair, accuracy, 1),
        ("lose-lose", "#f8dcd9", less_fair, 0, accuracy),
    ):
        axes.fill_between(*bounds, color=colour, label=name)
    axes.plot(fairer, baseline, "--", color=MUTED, lw=0.9, label="Fairea's baseline")


def _draw_points(page: Page, axes: Axes, named: list[_Marker], points: list[_Marker]) -> None:
    """The `named` ones have their figures in a key beside the plot, and their names at a free corner, if any."""
    # Hollow shapes stay apart even where two methods share a point.
    marks = {
        point: axes.errorbar(
            *point.place, *point.spread[::-1], point.marker, color=point.colour, elinewidth=0.6, ms=7, mfc="none"
        )
        for point in points
    }
    named = sorted(named, key=lambda point: -point.place[1])
    key = [marks[point][0] for point in named], [f"{point.name}\n{point.detail}" for point in named]
    axes.legend(*key, loc="upper left", bbox_to_anchor=(1, 1), labelcolor="linecolor", handlelength=0.5, fontsize=7.5)
    inches, frame = axes.transData - page.transFigure, axes.get_position()
    places = {point: inches.transform(point.place) for point in points}
    taken = [Bbox.from_bounds(x - 0.05, y - 0.05, 0.1, 0.1) for x, y in places.values()]
    for point in named:
        (x, y), width = places[point], LETTER * cell_len(point.name)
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


def sweep_figure(table: ResultTable | Board, view: View) -> Page | None:
    """A panel for each kind of fairness that the runs define. None where no method was swept.

    On a board, a point is the mean over the datasets.
    """
    series = [  # the columns of each curve or lone point, with its label, shape and colour
        (list(by_value.values()), f"{method}: {option} {min(by_value):g} to {max(by_value):g}", "o-", f"C{index}")
        for index, (method, option, by_value) in enumerate(sweeps(table))
    ]
    on_curves = [column for columns, *_ in series for column in columns]
    kinds = dict.fromkeys([view.fta, "fta_proxy", IMPACT_RATIO.name])
    metrics = [name for name in kinds if _places(table, on_curves, name)]
    if not metrics:
        return None
    lone = [column for column in table.working if column not in on_curves]
    series += [([column], column.label, marker, INK) for column, marker in zip(lone, cycle(_MARKERS[1:]))]
    notes = [
        "A point is the mean over seeds, on test rows, so do not choose a weight from it.",
        "A curve's filled point is its largest value. A cross marks a point with a collapsed or failed run.",
        *guarantee_notes(table),
    ]
    if "fta_proxy" in metrics:
        notes.append(PROXY_ASSUMPTIONS)
    page = Page("What each weight buys", view.heading(table))
    for metric in metrics:
        axes = page.plot(2.5, min(len(metrics), 2))
        for columns, label, shape, colour in series:
            places = _places(table, columns, metric)
            if places:
                axes.plot(*np.transpose([*places.values()]), shape, color=colour, mfc="none", label=drawable(label, 48))
            for column, place in places.items():
                if len(columns) > 1 and column is columns[-1]:
                    axes.plot(*place, "o", color=colour)
                if column.collapsed or column.broken:
                    axes.plot(*place, "x", ms=9, color=colour)
        if (
            constant := Standings(table, "acc").constant_mean
            if isinstance(table, Board)
            else constant_mean(table, "acc")
        ):
            axes.axhline(constant.value, label="constant model", **GUIDE)
        axes.set(xlabel=f"{metric_label(metric)}: higher is fairer", ylabel="Accuracy")
    return page.finished(notes)


def _places(table: ResultTable | Board, columns: list[Any], metric: str) -> dict[ResultColumn, Point]:
    def means(name: str) -> Iterator[Reading | None]:
        if isinstance(table, Board):
            return map(Standings(table, name).mean, columns)
        return (column.mean(name) for column in columns)

    return {
        column: (fairness.value, accuracy.value)
        for column, fairness, accuracy in zip(columns, means(metric), means("acc"), strict=True)
        if fairness and accuracy
    }


def frontier_figure(table: ResultTable, view: View) -> Page | None:
    """One panel an attribute. Where no row has a label, the selection rate stands in for AUC."""
    record = next((run for run in table.records if run.repair), None)
    if record is None or not (account := repair_account(record.repair))["needed"]:
        return None
    known = account["candidates"][0]["estimates"]
    cost = next(name for name in ("auc", "acc", "positive_rate") if known.get(name) is not None)
    page = Page("What each ratio costs", candidates_title(account))
    for attribute in record.sensitive:
        axes = page.plot(2.4, min(len(record.sensitive), 2))
        axes.axvline(FOUR_FIFTHS, **GUIDE)
        _draw_candidates(axes, account, IMPACT_RATIO.of(attribute), cost)
        axes.set(xlim=(None, 1), xlabel=f"Impact ratio: {drawable(attribute, 30)}", ylabel=metric_label(cost))
        axes.grid(axis="y")
    notes = "Filled points meet every requirement, and keep what they must.", "The dotted line is four fifths."
    return page.finished(notes)


def _draw_candidates(axes: Axes, account: Fields, ratio: str, cost: str) -> None:
    def plot(candidates: list[Fields], *shape: str, **style: Any) -> None:
        known = [each["estimates"] for each in candidates if each["estimates"][ratio] is not None]
        axes.plot([each[ratio] for each in known], [each[cost] for each in known], *shape, **style)

    for index, kind in enumerate(grouped(account["candidates"], lambda candidate: candidate["kind"])):
        shape = f"C{index}{_MARKERS[index + 1]}"
        for family in grouped(kind, lambda candidate: candidate["family"]):
            plot(
                family,
                f"{shape}-",
                markerfacecolor="white",
                linewidth=0.8,
                label=drawable(kind[0]["kind"].capitalize()),
            )
        plot([each for each in kind if each["meets"]], shape)
    chosen, name = account["candidates"][account["chosen"]], "Chosen" if account["found"] else "Nearest"
    plot([chosen], "o", markersize=11, markerfacecolor="none", color=INK, label=name)
