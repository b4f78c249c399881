"""The figures of curves: along a score's thresholds, along a numeric attribute, and along training."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fairbench.reporting.figures.drawing import GUIDE, MUTED, Page, drawable, line_style, percent_tick
from fairbench.reporting.sections.audit_grids import evenly, threshold_series
from fairbench.reporting.view import View
from fairbench.reporting.wording import joined
from fairbench.results.comparison import ResultTable
from fairbench.results.metrics import FOUR_FIFTHS
from fairbench.results.names import counted, listed
from fairbench.results.ranking import Board
from fairbench.results.records import Fields

# In inches. A figure of one audit is narrow, so that a phone can read it.
_NARROW, _HEIGHT = 4.8, 2.3
_MOST_DOTS, _MOST_PANELS, _MOST_POINTS, _MOST_BANDS = 12, 12, 200, 4


def _curves(page: Page, values: list[float], series: Fields, **settings: Any) -> Axes:
    """A plot with a line along `values` for each of the named `series`. An undefined figure leaves a gap."""
    axes, dot = page.plot(_HEIGHT, **settings), "o" if len(values) <= _MOST_DOTS else ""
    for index, (name, figures) in enumerate(series.items()):
        axes.plot(values, figures, marker=dot, clip_on=False, label=drawable(name, 32), **line_style(index))
    return axes


def thresholds_figure(table: ResultTable, view: View) -> Page | None:
    """Accuracy and each attribute's impact ratio across thresholds. None unless the table is one audit of scores."""
    curve = table.first.thresholds
    if len(table.records) > 1 or not curve or len(curve["values"]) < 2:
        return None
    chosen, side = curve["chosen"], "at most" if curve.get("lower_is_better") else "at least"
    page = Page("Accuracy and impact ratios across thresholds", table.dataset, _NARROW)
    label = f"Selected if the score is {side} this"
    axes = _curves(page, curve["values"], threshold_series(curve), xlabel=label, ylim=(0, 1.02))
    axes.axhline(FOUR_FIFTHS, label="Four fifths", **GUIDE)
    if chosen is not None:
        axes.axvline(chosen, color=MUTED, lw=0.8, label=f"Threshold used, {chosen:.4g}")
    return page.finished()


def calibration_figure(table: ResultTable, view: View) -> Page | None:
    """How often the outcome was favorable at each level of the score."""
    record, *others = table.records
    bins = record.calibration.get("bins", ())
    if others or len(bins) < 2:
        return None
    page = Page("Calibration", table.dataset, _NARROW)
    scores, outcomes = ([each[key] for each in bins] for key in ("score", "outcome"))
    label = drawable(f"Share truly “{record.favorable}”", 38)
    axes = _curves(page, scores, {"Observed": outcomes}, xlabel="Score", ylabel=label, ylim=(0, 1))
    if record.calibration["error"] is not None:
        ends = [1, 0] if (record.thresholds or {}).get("lower_is_better") else [0, 1]
        axes.plot([0, 1], ends, label="Perfect calibration", **GUIDE)
    return page.finished()


def rate_figure(curve: Fields) -> Page:
    """`curve` has the `attribute`, its `kind`, its coded `values`, and the `rates` of each class to draw."""
    rates, values = curve["rates"], curve["values"]
    page = Page("", "", _NARROW)
    # From zero, so that a small effect looks small.
    top = min(1, 1.15 * max(map(max, rates.values()))) or 1
    axes = _curves(page, values, rates, xlabel=drawable(curve["attribute"], 50), xmargin=0, ylim=(0, top))
    if curve["kind"] == "date":
        dates = {values[place]: curve["labels"][place][:10] for place in evenly(len(values), 4)}
        axes.set_xticks(list(dates), dates.values(), size=8)
    else:
        axes.locator_params("x", integer=all(value % 1 == 0 for value in values))
    axes.yaxis.set_major_formatter(percent_tick)
    axes.grid(axis="y")
    return page.finished()


def estimates_figure(table: Fields, title: str = "") -> Page:
    """The estimates in one of a record's `tables`, each as a dot on its 95% interval. See `add_exhibit`."""
    plot, rows, page = table["plot"], table["rows"], Page(drawable(title), "")
    estimated = dict.fromkeys(name for row in rows for name, cell in row.items() if isinstance(cell, list))
    columns, along = plot.get("columns", estimated), plot.get("along")
    names, label = [str(next(iter(row.values()))) for row in rows], drawable(plot["label"], 60)
    if along:
        axes, ticks = page.plot(_HEIGHT, ylabel=label), evenly(len(rows), 6)
        axes.set_xticks(ticks, [drawable(names[place], 30) for place in ticks])
        axes.axhline(plot["guide"], **GUIDE)
    else:
        axes = page.rows(names, 0.15 + 0.1 * len(columns), xlabel=label)
        axes.axvline(plot["guide"], **GUIDE)
    for index, column in enumerate(columns):
        cells = [row[column] if isinstance(row.get(column), list) else [None] * 3 for row in rows]
        values, *ends = np.array(cells, float).T.clip(max=plot.get("most", np.inf))
        places, reach = np.arange(len(rows)) + 0.2 * (index - (len(columns) - 1) / 2), abs(ends - values)
        drawn: Any = (places, values, reach, None, "o-") if along else (values, places, None, reach, "o")
        axes.errorbar(*drawn, label=drawable(column, 30))
    return page.finished()


def learning_figure(shown: ResultTable | Board, view: View) -> Page | None:
    """A panel for each name under which something was logged, and on a board for each dataset. None if nothing was."""
    # The tables, each with the name that a panel's title gives it.
    places = {table: shown.name(table) for table in shown.tables} if isinstance(shown, Board) else {shown: ""}
    panels: dict[str, dict[str, np.ndarray]] = defaultdict(dict)  # by title and then method: [seeds, points]
    for table, place in places.items():
        for column in table.working:
            for name in dict.fromkeys(name for run in column.ok for name in run.curves):
                if curves := [run.curves[name] for run in column.ok if len(run.curves.get(name, ())) > 1]:
                    panels[joined(place, name.replace("_", " "), by=": ")][column.label] = aligned(curves)
    if not panels:
        return None
    titles = sorted(panels, key=lambda title: -len(panels[title]))[:_MOST_PANELS]  # those that most methods have
    drawn = list(dict.fromkeys(label for title in titles for label in panels[title]))
    bands = len(drawn) <= _MOST_BANDS
    notes = [
        "A line is the mean over the seeds" + (", and its band their range." if bands else "."),
        "Methods may log different things under one name, and a lower loss says nothing of fairness.",
    ]
    if silent := [column for column in shown.working if column.label not in drawn]:
        notes.append(f"No curve for {listed(silent)}.")
    if len(panels) > _MOST_PANELS:
        notes.append(f"The records hold {counted(len(panels) - _MOST_PANELS, 'more curve')}.")
    across, height = (1, 2.4) if len(titles) == 1 else (2, 1.6) if len(titles) <= 4 else (3, 1.1)
    page = Page("Learning curves", view.heading(shown))
    for title in titles:
        axes = page.plot(height, across, title=drawable(title, 90 // across), xlabel="Share of training", xmargin=0)
        for label, points in panels[title].items():
            shares, style = np.linspace(0, 1, points.shape[1]), line_style(drawn.index(label))
            axes.plot(shares, points.mean(0), label=drawable(label, 16), **style)
            if bands:
                axes.fill_between(shares, points.min(0), points.max(0), alpha=0.12, color=style["color"])
        axes.set_xticks((0, 0.5, 1), ("0%", "50%", "100%"))
        axes.grid(axis="y")
    return page.finished(notes)


def aligned(curves: Sequence[Sequence[float | None]]) -> np.ndarray:
    """[seeds, points], evenly from the start of each curve to its end. A point that was not finite is NaN."""
    shares = np.linspace(0, 1, min(max(map(len, curves)), _MOST_POINTS))
    return np.array([np.interp(shares, np.linspace(0, 1, len(curve)), np.array(curve, float)) for curve in curves])
