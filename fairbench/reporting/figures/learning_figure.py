"""Learning curves: what each method logged as it trained."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fairbench.reporting.figures.drawing import COLOURS, DASHES, LINE, WIDTH, Page, Style, drawable, percent_tick
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultColumn, ResultTable
from fairbench.results.names import counted, listed
from fairbench.results.ranking import Board

Panel = tuple[str, dict[str, np.ndarray]]  # a title, and each method's curves [seeds, points]
_MOST_PANELS, _MOST_POINTS, _MOST_BANDS, _LEGEND_COLUMNS = 12, 200, 4, 5


def learning_figure(shown: ResultTable | Board, view: View) -> Page | None:
    """A panel for each name under which something was logged, and on a board for each dataset. None if nothing was."""
    if isinstance(shown, ResultTable):
        return _figure(_panels(shown.columns), shown.columns, view.heading(shown))
    panels = [each for table in shown.tables for each in _panels(table.columns, f"{shown.name(table)}: ")]
    panels.sort(key=lambda panel: -len(panel[1]))
    return _figure(panels, shown.entrants, shown.heading)


def _panels(columns: list[ResultColumn], prefix: str = "") -> list[Panel]:
    found: dict[str, dict[str, np.ndarray]] = {}
    for column in columns:
        for name in dict.fromkeys(name for run in column.ok for name in run.curves):
            if curves := [run.curves[name] for run in column.ok if len(run.curves.get(name, ())) > 1]:
                found.setdefault(prefix + name.replace("_", " "), {})[column.label] = aligned(curves)
    return list(found.items())


def aligned(curves: Sequence[Sequence[float | None]]) -> np.ndarray:
    """[seeds, points], evenly from the start of each curve to its end. A point that was not finite is NaN."""
    shares = np.linspace(0, 1, min(max(map(len, curves)), _MOST_POINTS))
    return np.array([np.interp(shares, np.linspace(0, 1, len(curve)), np.array(curve, float)) for curve in curves])


def _figure(panels: list[Panel], columns: list[ResultColumn], subtitle: str) -> Page | None:
    if not panels:
        return None
    shown, rest = panels[:_MOST_PANELS], panels[_MOST_PANELS:]
    drawn = [column.label for column in columns if any(column.label in curves for _, curves in shown)]
    styles: dict[str, Style] = {
        label: {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index // len(COLOURS) % len(DASHES)]}
        for index, label in enumerate(drawn)
    }
    bands = len(drawn) <= _MOST_BANDS
    notes = [
        "A line is the mean over the seeds" + (", and its band their range." if bands else "."),
        "Methods may log different things under one name, and a lower loss says nothing of fairness.",
    ]
    if silent := [column.label for column in columns if column.ok and column.label not in drawn]:
        notes.append(f"No curve for {listed(silent)}.")
    if rest:
        notes.append(f"The records hold {counted(len(rest), 'more curve')}.")
    across, height = (1, 3.2) if len(shown) == 1 else (2, 2.4) if len(shown) <= 4 else (3, 1.9)
    width, body = (WIDTH - 0.1) / across, height * math.ceil(len(shown) / across)
    page = Page("Learning curves", subtitle, body + LINE * math.ceil(len(drawn) / _LEGEND_COLUMNS) + 0.2, notes)
    for index, (title, curves) in enumerate(shown):
        row, place = divmod(index, across)
        axes = page.plot(width * place + 0.6, height * row + 0.3, width - 0.75, height - 0.8)
        for label, points in curves.items():
            shares = np.linspace(0, 1, points.shape[1])
            axes.plot(shares, points.mean(0), linewidth=1.1, **styles[label])
            if bands:
                axes.fill_between(shares, points.min(0), points.max(0), color=styles[label]["color"], alpha=0.12, lw=0)
        xlabel = "Share of training" if index + across >= len(shown) else ""
        axes.set(title=drawable(title, 90 // across), xlim=(0, 1), xticks=(0, 0.5, 1), xlabel=xlabel)
        axes.xaxis.set_major_formatter(percent_tick)
        axes.yaxis.set_major_locator(MaxNLocator(5))
        axes.tick_params(labelsize=8)
        axes.grid(axis="y")
    lines = [Line2D([], [], label=drawable(label, 16), **styles[label]) for label in drawn]
    page.key(body - 0.03, _LEGEND_COLUMNS, lines)
    return page
