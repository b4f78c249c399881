"""The frontier of a repair: each candidate's accuracy against each attribute's impact ratio."""

from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fairbench.reporting.figures.drawing import INK, LINE, MUTED, WIDTH, Page, drawable
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultTable
from fairbench.results.names import counted, metric_label

_HEIGHT, _MARGIN, _BELOW = 2.0, 0.7, 0.55  # inches


def frontier_figure(table: ResultTable, view: View) -> Figure | None:
    """One panel an attribute. Where no row has a label, the selection rate stands in for accuracy."""
    record = next((run for column in table.columns for run in column.ok if run.repair), None)
    if record is None:
        return None
    account, attributes = record.repair, record.sensitive
    cost = "positive_rate" if account["candidates"][0]["metrics"]["acc"] is None else "acc"
    starts = list(dict.fromkeys(candidate["start"] for candidate in account["candidates"]))
    across = min(len(attributes), 2)
    panels = -(-len(attributes) // across) * (_HEIGHT + _BELOW)
    page = Page(
        "What each ratio costs",
        f"Every candidate, on {counted(account['validation_rows'], 'validation row')}",
        panels + LINE * (1 + (len(starts) + 1) // 3),
        ["Filled points meet every requirement on these rows. The dotted line is four fifths."],
    )
    for index, attribute in enumerate(attributes):
        row, place = divmod(index, across)
        width = WIDTH / across
        axes = page.axes(place * width + _MARGIN, row * (_HEIGHT + _BELOW), width - _MARGIN - 0.15, _HEIGHT)
        _draw(axes, account, starts, f"impact_ratio[{attribute}]", cost)
        axes.set(
            xlabel=f"Impact ratio: {drawable(attribute, 30)}", ylabel=metric_label(cost).replace("ACC", "Accuracy")
        )
    page.figure.legend(
        *axes.get_legend_handles_labels(),
        loc="upper center",
        bbox_to_anchor=page.point(WIDTH / 2, panels - 0.1),
        ncols=3,
    )
    return page.figure


def _draw(axes: Axes, account: dict[str, Any], starts: list[str], ratio: str, cost: str) -> None:
    def points(candidates: list[dict[str, Any]]) -> list[list[float]]:
        known = [each["metrics"] for each in candidates if each["metrics"][ratio] is not None]
        return [[metrics[name] for metrics in known] for name in (ratio, cost)]

    axes.axvline(0.8, color=MUTED, linewidth=0.8, linestyle=":")
    for index, start in enumerate(starts):
        own = [each for each in account["candidates"] if each["start"] == start]
        style: dict[str, Any] = {"color": colormaps["tab10"](index), "marker": "osD^v<"[index], "markersize": 4}
        axes.plot(*points(own), linewidth=1, markerfacecolor="white", label=drawable(f"From {start}", 44), **style)
        axes.plot(*points([each for each in own if each["meets"]]), linestyle="", **style)
    chosen, name = account["candidates"][account["chosen"]], "Chosen" if account["found"] else "Nearest"
    axes.plot(*points([chosen]), "o", markersize=11, markerfacecolor="none", color=INK, label=name)
    axes.set_xlim(right=1)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", color="#d8dee4", linewidth=0.5)
    axes.spines[["top", "right"]].set_visible(False)
