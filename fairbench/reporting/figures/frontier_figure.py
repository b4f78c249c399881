"""The frontier of a repair: each candidate's accuracy against each attribute's impact ratio."""

import math
from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fairbench.reporting.figures.drawing import GUIDE, INK, LINE, Page, drawable, round_ticks
from fairbench.reporting.sections.repair_section import candidates_title
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultTable, grouped
from fairbench.results.metrics import FOUR_FIFTHS, IMPACT_RATIO
from fairbench.results.records import Fields

_HEIGHT, _PITCH = 2.0, 2.55  # inches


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
    panels = math.ceil(len(attributes) / across) * _PITCH
    page = Page(
        "What each ratio costs",
        candidates_title(account),
        panels + LINE * (1 + (len(by_start) + 1) // 3),
        ["Filled points meet every requirement on these rows. The dotted line is four fifths."],
    )
    for index, attribute in enumerate(attributes):
        axes = page.panel(index, across, _PITCH, 0, _HEIGHT)
        axes.axvline(FOUR_FIFTHS, **GUIDE)
        lines = list(_draw(axes, account, by_start, IMPACT_RATIO.of(attribute), cost))
        axes.set(xlim=(None, 1), xlabel=f"Impact ratio: {drawable(attribute, 30)}", ylabel=label)
        axes.yaxis.set_major_locator(round_ticks(5))
        axes.grid(axis="y")
    page.key(panels - 0.1, 3, lines)
    return page


def _draw(axes: Axes, account: Fields, by_start: list[list[Fields]], ratio: str, cost: str) -> Iterator[Line2D]:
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
