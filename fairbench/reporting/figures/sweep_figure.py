"""What a method's fairness weight buys: a curve of accuracy against fairness for each swept method."""

import math
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fairbench.reporting.figures.drawing import COLOURS, GUIDE, INK, LINE, Page, Style, drawable, round_ticks
from fairbench.reporting.sections.unequal_terms import guarantee_notes
from fairbench.reporting.view import View, mean_of
from fairbench.results.comparison import ResultColumn, ResultTable
from fairbench.results.metrics import IMPACT_RATIO
from fairbench.results.names import PROXY_ASSUMPTIONS, metric_label
from fairbench.results.sweeps import sweeps

_HEIGHT, _PITCH = 2.5, 3.1  # inches
_MARKERS = "s^DvP<h>p*"
_HOLLOW: Style = {"markerfacecolor": "none", "markersize": 5, "linewidth": 1}


def sweep_figure(table: ResultTable, view: View) -> Page | None:
    """A panel for each kind of fairness that the runs define. None where no method was swept."""
    series: list[tuple[list[ResultColumn], Style]] = []  # the columns of each curve or lone point
    for sweep, colour in zip(sweeps(table), cycle(COLOURS)):
        label = drawable(f"{sweep.label}: {sweep.option} {min(sweep.columns):g} to {max(sweep.columns):g}", 48)
        series.append((list(sweep.columns.values()), {"color": colour, "marker": "o", "label": label}))
    on_curves = [column for columns, _ in series for column in columns]
    kinds = dict.fromkeys([view.metric("fta"), "fta_proxy", IMPACT_RATIO.name])
    metrics = [name for name in kinds if any(_place(column, name) for column in on_curves)]
    if not metrics:
        return None
    lone = [column for column in table.columns if column.ok and column not in on_curves]
    for column, marker in zip(lone, cycle(_MARKERS)):
        series.append(([column], {"color": INK, "marker": marker, "ls": "", "label": drawable(column.label, 48)}))
    notes = [
        "A point is the mean over seeds, on test rows, so do not choose a weight from it: use --tune.",
        "A curve's filled point is its largest value. A cross marks a point with a collapsed or failed run.",
        *guarantee_notes(table),
    ]
    if "fta_proxy" in metrics:
        notes.append(PROXY_ASSUMPTIONS)
    across = min(len(metrics), 2)
    panels = math.ceil(len(metrics) / across) * _PITCH
    page = Page("What each weight buys", view.heading(table), panels + LINE * (len(series) // 2 + 1.5), notes)
    constant = mean_of(table.constant, "acc")
    for index, metric in enumerate(metrics):
        axes = page.panel(index, across, _PITCH, 0.1, _HEIGHT)
        for columns, style in series:
            _draw(axes, columns, metric, style)
        guides = [axes.axhline(constant.value, label="constant model", **GUIDE)] if constant else []
        axes.set(xlabel=f"{metric_label(metric)}: higher is fairer", ylabel="Accuracy")
        axes.xaxis.set_major_locator(round_ticks(5))
    page.key(panels, 2, [Line2D([], [], **_HOLLOW, **style) for _, style in series] + guides)
    return page


def _place(column: ResultColumn, metric: str) -> tuple[float, float] | None:
    fairness, accuracy = mean_of(column, metric), mean_of(column, "acc")
    return (fairness.value, accuracy.value) if fairness and accuracy else None


def _draw(axes: Axes, columns: list[ResultColumn], metric: str, style: Style) -> None:
    places = {column: place for column in columns if (place := _place(column, metric))}
    axes.plot(*zip(*places.values(), strict=True), **_HOLLOW, **style)
    if len(columns) > 1 and columns[-1] in places:
        axes.plot(*places[columns[-1]], "o", markersize=5, color=style["color"])
    for column, place in places.items():
        if not column.sound("acc"):
            axes.plot(*place, "x", markersize=9, color=style["color"])
