"""The figures of one audit's scores. They are narrow, so that a phone can read them."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairbench.reporting.figures.drawing import COLOURS, INK, LINE, MUTED, Page, drawable
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultTable
from fairbench.results.metrics import FOUR_FIFTHS
from fairbench.results.records import Record

_WIDTH, _HEIGHT, _BELOW = 4.8, 2.3, 0.5  # inches
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))


def thresholds_figure(table: ResultTable, view: View) -> Figure | None:
    """Accuracy and each attribute's impact ratio across thresholds. None unless the table is one audit of scores."""
    record = _only_record(table)
    if not record or len((curve := record.thresholds or {}).get("values", ())) < 2:
        return None
    ratios = curve["impact_ratio"]
    page, axes = _plot("Accuracy and impact ratios across thresholds", record, len(ratios) + 4)
    values, lines = curve["values"], {}
    for (attribute, figures), colour, dashes in zip(ratios.items(), cycle(COLOURS), cycle(_DASHES)):
        lines[f"Ratio by {drawable(attribute, 20)}"] = _line(axes, values, figures, color=colour, linestyle=dashes)
    if any(value is not None for value in curve["acc"]):
        lines["Accuracy"] = _line(axes, values, curve["acc"], color=INK, linewidth=2)
    lines["Share selected"] = _line(axes, values, curve["positive_rate"], color="#a9b1ba")
    lines["Four fifths"] = axes.axhline(FOUR_FIFTHS, color=MUTED, linewidth=0.8, linestyle=":")
    if curve["chosen"] is not None:
        lines[f"Threshold used, {curve['chosen']:.4g}"] = axes.axvline(curve["chosen"], color=MUTED, linewidth=0.8)
    side = "at most" if curve.get("lower_is_better") else "at least"
    axes.set(xlabel=f"Selected if the score is {side} this", ylim=(0, 1.02))
    return _with_legend(page, lines)


def calibration_figure(table: ResultTable, view: View) -> Figure | None:
    """How often the outcome was favorable at each level of the score."""
    record = _only_record(table)
    if not record or len(bins := (record.calibration or {}).get("bins", ())) < 2:
        return None
    page, axes = _plot("Calibration", record, 2)
    scores, outcomes = ([each[key] for each in bins] for key in ("score", "outcome"))
    lines = {"Observed": _line(axes, scores, outcomes, color=COLOURS[0], marker="o", markersize=4, clip_on=False)}
    if record.calibration["error"] is not None:
        ends = [1, 0] if (record.thresholds or {}).get("lower_is_better") else [0, 1]
        lines["Perfect calibration"] = _line(axes, [0, 1], ends, color=MUTED, linewidth=0.8, linestyle=":")
    axes.set(xlabel="Score", ylabel=f"Share truly “{drawable(str(record.favorable), 24)}”", ylim=(0, 1))
    return _with_legend(page, lines)


def _only_record(table: ResultTable) -> Record | None:
    return table.records[0] if len(table.records) == 1 else None


def _plot(title: str, record: Record, entries: int) -> tuple[Page, Axes]:
    page = Page(title, drawable(record.dataset, 60), _HEIGHT + _BELOW + LINE * -(-entries // 2), [], _WIDTH)
    axes = page.axes(0.6, 0.05, _WIDTH - 0.8, _HEIGHT)
    axes.spines[["top", "right"]].set_visible(False)
    return page, axes


def _line(axes: Axes, across: Sequence[float], up: Sequence[float | None], **style: object) -> Line2D:
    """An undefined figure leaves a gap in the line."""
    return axes.plot(across, np.array(up, dtype=float), **{"linewidth": 1.3} | style)[0]  # type: ignore[arg-type]


def _with_legend(page: Page, lines: Mapping[str, Line2D]) -> Figure:
    place = page.point(_WIDTH / 2, _HEIGHT + _BELOW - 0.05)
    page.figure.legend(lines.values(), lines.keys(), loc="upper center", bbox_to_anchor=place, ncols=2)
    return page.figure
