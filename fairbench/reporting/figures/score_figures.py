"""The figures of one audit's scores. They are narrow, so that a phone can read them."""

import math
from itertools import cycle

from matplotlib.axes import Axes

from fairbench.reporting.figures.drawing import COLOURS, GUIDE, INK, LINE, MUTED, Page, drawable
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultTable
from fairbench.results.metrics import FOUR_FIFTHS, IMPACT_RATIO

_WIDTH, _HEIGHT, _BELOW, _THICK = 4.8, 2.3, 0.5, 1.3  # inches, and points
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))


def thresholds_figure(table: ResultTable, view: View) -> Page | None:
    """Accuracy and each attribute's impact ratio across thresholds. None unless the table is one audit of scores."""
    record, *others = table.records
    curve = record.thresholds
    if others or not curve or len(curve["values"]) < 2:
        return None
    values, ratios, chosen = curve["values"], curve[IMPACT_RATIO.name], curve["chosen"]
    page, axes = _plot("Accuracy and impact ratios across thresholds", table, len(ratios) + 4)
    # An undefined figure leaves a gap in its line.
    for name, colour, dashes in zip(ratios, cycle(COLOURS), cycle(_DASHES)):
        axes.plot(values, ratios[name], color=colour, ls=dashes, lw=_THICK, label=f"Ratio by {drawable(name, 20)}")
    if any(value is not None for value in curve["acc"]):
        axes.plot(values, curve["acc"], color=INK, lw=2, label="Accuracy")
    axes.plot(values, curve["positive_rate"], color="#a9b1ba", lw=_THICK, label="Share selected")
    axes.axhline(FOUR_FIFTHS, label="Four fifths", **GUIDE)
    if chosen is not None:
        axes.axvline(chosen, color=MUTED, lw=0.8, label=f"Threshold used, {chosen:.4g}")
    side = "at most" if curve.get("lower_is_better") else "at least"
    axes.set(xlabel=f"Selected if the score is {side} this", ylim=(0, 1.02))
    page.key(_HEIGHT + _BELOW - 0.05, 2, axes.lines)
    return page


def calibration_figure(table: ResultTable, view: View) -> Page | None:
    """How often the outcome was favorable at each level of the score."""
    record, *others = table.records
    bins = record.calibration.get("bins", ())
    if others or len(bins) < 2:
        return None
    page, axes = _plot("Calibration", table, 2)
    scores, outcomes = ([each[key] for each in bins] for key in ("score", "outcome"))
    axes.plot(scores, outcomes, "o-", color=COLOURS[0], lw=_THICK, ms=4, clip_on=False, label="Observed")
    if record.calibration["error"] is not None:
        ends = [1, 0] if (record.thresholds or {}).get("lower_is_better") else [0, 1]
        axes.plot([0, 1], ends, label="Perfect calibration", **GUIDE)
    axes.set(xlabel="Score", ylabel=f"Share truly “{drawable(str(record.favorable), 24)}”", ylim=(0, 1))
    page.key(_HEIGHT + _BELOW - 0.05, 2, axes.lines)
    return page


def _plot(title: str, table: ResultTable, entries: int) -> tuple[Page, Axes]:
    """With room for a legend of so many `entries`."""
    page = Page(title, drawable(table.dataset, 60), _HEIGHT + _BELOW + LINE * math.ceil(entries / 2), width=_WIDTH)
    return page, page.plot(0.6, 0.05, _WIDTH - 0.8, _HEIGHT)
