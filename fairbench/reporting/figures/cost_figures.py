"""What fairness costs: accuracy against fairness, along a method's weights or among a repair's candidates."""

from itertools import cycle
from typing import Any

from matplotlib.axes import Axes

from fairbench.reporting.figures.drawing import COLOURS, GUIDE, INK, Page, Style, drawable
from fairbench.reporting.sections.repair_section import candidates_title
from fairbench.reporting.sections.unequal_terms import guarantee_notes, sweeps
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultColumn, ResultTable, constant_mean, grouped
from fairbench.results.metrics import FOUR_FIFTHS, IMPACT_RATIO
from fairbench.results.names import PROXY_ASSUMPTIONS, metric_label
from fairbench.results.records import Fields

_MARKERS = "s^DvP<h>p*"


def sweep_figure(table: ResultTable, view: View) -> Page | None:
    """A panel for each kind of fairness that the runs define. None where no method was swept."""
    series: list[tuple[list[ResultColumn], Style]] = []  # the columns of each curve or lone point
    for (method, option, by_value), colour in zip(sweeps(table), cycle(COLOURS)):
        label = drawable(f"{method}: {option} {min(by_value):g} to {max(by_value):g}", 48)
        series.append((list(by_value.values()), {"color": colour, "marker": "o", "label": label}))
    on_curves = [column for columns, _ in series for column in columns]
    kinds = dict.fromkeys([view.fta, "fta_proxy", IMPACT_RATIO.name])
    metrics = [name for name in kinds if any(_place(column, name) for column in on_curves)]
    if not metrics:
        return None
    lone = [column for column in table.working if column not in on_curves]
    for column, marker in zip(lone, cycle(_MARKERS)):
        series.append(([column], {"color": INK, "marker": marker, "ls": "", "label": drawable(column.label, 48)}))
    notes = [
        "A point is the mean over seeds, on test rows, so do not choose a weight from it: use --tune.",
        "A curve's filled point is its largest value. A cross marks a point with a collapsed or failed run.",
        *guarantee_notes(table),
    ]
    if "fta_proxy" in metrics:
        notes.append(PROXY_ASSUMPTIONS)
    page = Page("What each weight buys", view.heading(table))
    for metric in metrics:
        axes = page.plot(2.5, min(len(metrics), 2))
        for columns, style in series:
            places = {column: place for column in columns if (place := _place(column, metric))}
            axes.plot(*zip(*places.values(), strict=True), markerfacecolor="none", **style)
            if len(columns) > 1 and columns[-1] in places:
                axes.plot(*places[columns[-1]], "o", color=style["color"])
            for column, place in places.items():
                if not column.sound("acc"):
                    axes.plot(*place, "x", ms=9, color=style["color"])
        if constant := constant_mean(table, "acc"):
            axes.axhline(constant.value, label="constant model", **GUIDE)
        axes.set(xlabel=f"{metric_label(metric)}: higher is fairer", ylabel="Accuracy")
    return page.finished(notes, key_columns=2)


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
    page = Page("What each ratio costs", candidates_title(account))
    for attribute in attributes:
        axes = page.plot(2, min(len(attributes), 2))
        axes.axvline(FOUR_FIFTHS, **GUIDE)
        _draw_candidates(axes, account, IMPACT_RATIO.of(attribute), cost)
        axes.set(xlim=(None, 1), xlabel=f"Impact ratio: {drawable(attribute, 30)}", ylabel=label)
        axes.grid(axis="y")
    return page.finished(
        ["Filled points meet every requirement on these rows. The dotted line is four fifths."], key_columns=3
    )


def _draw_candidates(axes: Axes, account: Fields, ratio: str, cost: str) -> None:
    def plot(candidates: list[Fields], *shape: str, **style: Any) -> None:
        known = [each["metrics"] for each in candidates if each["metrics"][ratio] is not None]
        axes.plot([each[ratio] for each in known], [each[cost] for each in known], *shape, **style)

    for index, own in enumerate(grouped(account["candidates"], lambda candidate: candidate["start"])):
        shape = f"C{index}{_MARKERS[index]}"
        plot(own, f"{shape}-", markerfacecolor="white", label=drawable(f"From {own[0]['start']}", 44))
        plot([each for each in own if each["meets"]], shape)
    chosen, name = account["candidates"][account["chosen"]], "Chosen" if account["found"] else "Nearest"
    plot([chosen], "o", markersize=11, markerfacecolor="none", color=INK, label=name)
