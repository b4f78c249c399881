"""What a method's fairness weight buys: a curve of accuracy against fairness for each swept method."""

from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fairbench.reporting.figures.drawing import COLOURS, INK, LINE, MUTED, WIDTH, Page, drawable
from fairbench.reporting.sections.assembly import heading
from fairbench.reporting.sections.overview import guarantee_notes
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultColumn, ResultTable
from fairbench.results.names import PROXY_ASSUMPTIONS, metric_label
from fairbench.results.sweeps import sweeps

_HEIGHT, _MARGIN, _BELOW = 2.5, 0.7, 0.6  # inches
_MARKERS = "s^DvP<h>p*"
Series = tuple[list[ResultColumn], dict[str, Any]]  # the columns of one curve or lone point, and its style


def sweep_figure(table: ResultTable, view: View) -> Figure | None:
    """A panel for each kind of fairness that the runs define. None where no method was swept."""
    found = sweeps(table)
    on_curves = [column for sweep in found for column in sweep.columns.values()]
    kinds = dict.fromkeys([view.metric("fta"), "fta_proxy", "impact_ratio"])
    metrics = [name for name in kinds if any(_place(column, name) for column in on_curves)]
    if not metrics:
        return None
    series: list[Series] = []
    for sweep, colour in zip(found, cycle(COLOURS)):
        values = list(sweep.columns)
        label = drawable(f"{sweep.label}: {sweep.option} {values[0]:g} to {values[-1]:g}", 48)
        series.append((list(sweep.columns.values()), {"color": colour, "marker": "o", "label": label}))
    lone = [column for column in table.columns if column.ok and column not in on_curves]
    for column, marker in zip(lone, cycle(_MARKERS)):
        series.append(([column], {"color": INK, "marker": marker, "ls": "", "label": drawable(column.label, 48)}))

    notes = ["A point is the mean over seeds, on test rows, so do not choose a weight from it: use --tune."]
    notes += ["A curve's filled point is its largest value. A cross marks a point with a collapsed or failed run."]
    notes += guarantee_notes(table.columns) + [PROXY_ASSUMPTIONS] * ("fta_proxy" in metrics)
    across = min(len(metrics), 2)
    panels, width = -(-len(metrics) // across) * (_HEIGHT + _BELOW), WIDTH / across
    page = Page("What each weight buys", heading(table, view), panels + LINE * (len(series) // 2 + 1.5), notes)
    constant = table.constant and table.constant.summary("acc")
    for index, metric in enumerate(metrics):
        row, place = divmod(index, across)
        axes = page.axes(place * width + _MARGIN, row * (_HEIGHT + _BELOW) + 0.1, width - _MARGIN - 0.15, _HEIGHT)
        for columns, style in series:
            _draw(axes, columns, metric, style)
        if constant:
            axes.axhline(constant.mean.value, color=MUTED, linewidth=0.8, linestyle=":")
        axes.set(xlabel=f"{metric_label(metric)}: higher is fairer", ylabel="Accuracy")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.spines[["top", "right"]].set_visible(False)
    handles = [Line2D([], [], markerfacecolor="none", markersize=5, linewidth=1, **style) for _, style in series]
    handles += [Line2D([], [], color=MUTED, linewidth=0.8, linestyle=":", label="constant model")] * bool(constant)
    page.figure.legend(handles=handles, loc="upper center", bbox_to_anchor=page.point(WIDTH / 2, panels), ncols=2)
    return page.figure


def _place(column: ResultColumn, metric: str) -> tuple[float, float] | None:
    fairness, accuracy = column.summary(metric), column.summary("acc")
    return (fairness.mean.value, accuracy.mean.value) if fairness and accuracy else None


def _draw(axes: Axes, columns: list[ResultColumn], metric: str, style: dict[str, Any]) -> None:
    places = {column: place for column in columns if (place := _place(column, metric))}
    if not places:
        return
    axes.plot(*zip(*places.values(), strict=True), markerfacecolor="none", markersize=5, linewidth=1, **style)
    if len(columns) > 1 and columns[-1] in places:
        axes.plot(*places[columns[-1]], "o", markersize=5, color=style["color"])
    for column, place in places.items():
        if not column.sound("acc"):
            axes.plot(*place, "x", markersize=9, color=style["color"])
