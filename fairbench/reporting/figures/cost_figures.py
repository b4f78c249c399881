"""What fairness costs: accuracy against fairness, along a method's weights or among a repair's candidates."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fairbench.reporting.figures.drawing import COLOURS, GUIDE, INK, LINE, Page, Style, drawable, round_ticks
from fairbench.reporting.sections.repair_section import candidates_title
from fairbench.reporting.sections.unequal_terms import guarantee_notes
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultColumn, ResultTable, constant_mean, grouped
from fairbench.results.metrics import FOUR_FIFTHS, IMPACT_RATIO
from fairbench.results.names import PROXY_ASSUMPTIONS, metric_label
from fairbench.results.records import Fields
from fairbench.results.sweeps import sweeps

# In inches: the height of a panel, and from its top to that of the next row.
_SWEEP_HEIGHT, _SWEEP_PITCH = 2.5, 3.1
_FRONTIER_HEIGHT, _FRONTIER_PITCH = 2.0, 2.55
_MARKERS = "s^DvP<h>p*"
_HOLLOW: Style = {"markerfacecolor": "none", "markersize": 5, "linewidth": 1}


def sweep_figure(table: ResultTable, view: View) -> Page | None:
    """A panel for each kind of fairness that the runs define. None where no method was swept."""
    series: list[tuple[list[ResultColumn], Style]] = []  # the columns of each curve or lone point
    for sweep, colour in zip(sweeps(table), cycle(COLOURS)):
        label = drawable(f"{sweep.label}: {sweep.option} {min(sweep.columns):g} to {max(sweep.columns):g}", 48)
        series.append((list(sweep.columns.values()), {"color": colour, "marker": "o", "label": label}))
    on_curves = [column for columns, _ in series for column in columns]
    kinds = dict.fromkeys([view.fta, "fta_proxy", IMPACT_RATIO.name])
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
    panels = math.ceil(len(metrics) / across) * _SWEEP_PITCH
    page = Page("What each weight buys", view.heading(table), panels + LINE * (len(series) // 2 + 1.5), notes)
    constant = constant_mean(table, "acc")
    for index, metric in enumerate(metrics):
        axes = page.panel(index, across, _SWEEP_PITCH, 0.1, _SWEEP_HEIGHT)
        for columns, style in series:
            places = {column: place for column in columns if (place := _place(column, metric))}
            axes.plot(*zip(*places.values(), strict=True), **_HOLLOW, **style)
            if len(columns) > 1 and columns[-1] in places:
                axes.plot(*places[columns[-1]], "o", ms=5, color=style["color"])
            for column, place in places.items():
                if not column.sound("acc"):
                    axes.plot(*place, "x", ms=9, color=style["color"])
        guides = [axes.axhline(constant.value, label="constant model", **GUIDE)] if constant else []
        axes.set(xlabel=f"{metric_label(metric)}: higher is fairer", ylabel="Accuracy")
        axes.xaxis.set_major_locator(round_ticks(5))
    page.key(panels, 2, [Line2D([], [], **_HOLLOW, **style) for _, style in series] + guides)
    return page


def _place(column: ResultColumn, metric: str) -> tuple[float, float] | None:
    fairness, accuracy = column.mean(metric), column.mean("acc")
    return (fairness.value, accuracy.value) if fairness and accuracy else None


def frontier_figure(table: ResultTable, view: View) -> Page | None:
    """One panel an attribute. Where no row has a label, the selection rate stands in for accuracy."""
    record = next((run for run in table.records if run.repair), None)
    if record is None:
        return None
    account, attributes = record.repair, record.sensitive
    unlabelled = account["candidates"][0]["metrics"]["acc"] is None
    cost, label = ("positive_rate", "Positive rate") if unlabelled else ("acc", "Accuracy")
    by_start = grouped(account["candidates"], lambda candidate: candidate["start"])
    across = min(len(attributes), 2)
    panels = math.ceil(len(attributes) / across) * _FRONTIER_PITCH
    page = Page(
        "What each ratio costs",
        candidates_title(account),
        panels + LINE * (1 + (len(by_start) + 1) // 3),
        ["Filled points meet every requirement on these rows. The dotted line is four fifths."],
    )
    for index, attribute in enumerate(attributes):
        axes = page.panel(index, across, _FRONTIER_PITCH, 0, _FRONTIER_HEIGHT)
        axes.axvline(FOUR_FIFTHS, **GUIDE)
        lines = list(_candidates(axes, account, by_start, IMPACT_RATIO.of(attribute), cost))
        axes.set(xlim=(None, 1), xlabel=f"Impact ratio: {drawable(attribute, 30)}", ylabel=label)
        axes.yaxis.set_major_locator(round_ticks(5))
        axes.grid(axis="y")
    page.key(panels - 0.1, 3, lines)
    return page


def _candidates(axes: Axes, account: Fields, by_start: list[list[Fields]], ratio: str, cost: str) -> Iterator[Line2D]:
    """Draw the candidates, and give their legend."""

    def points(*candidates: Fields) -> list[list[float]]:
        known = [each["metrics"] for each in candidates if each["metrics"][ratio] is not None]
        return [[metrics[name] for metrics in known] for name in (ratio, cost)]

    for index, own in enumerate(by_start):
        plot = partial(axes.plot, color=f"C{index}", marker="osD^v<"[index], markersize=4)
        label = drawable(f"From {own[0]['start']}", 44)
        yield from plot(*points(*own), linewidth=1, markerfacecolor="white", label=label)
        plot(*points(*(each for each in own if each["meets"])), linestyle="")
    chosen, name = account["candidates"][account["chosen"]], "Chosen" if account["found"] else "Nearest"
    yield from axes.plot(*points(chosen), "o", markersize=11, markerfacecolor="none", color=INK, label=name)
