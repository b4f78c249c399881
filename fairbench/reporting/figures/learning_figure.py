"""Learning curves: what each method logged as it trained."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fairbench.reporting.figures.drawing import COLOURS, LINE, WIDTH, Page, drawable
from fairbench.reporting.sections.assembly import heading
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultColumn, ResultTable
from fairbench.results.names import counted, listed
from fairbench.results.ranking import Board

Panel = tuple[str, dict[str, np.ndarray]]  # a title, and each method's curves [seeds, points]
_MOST_PANELS, _MOST_POINTS, _MOST_BANDS, _LEGEND_COLUMNS = 12, 200, 4, 5
_DASHES = ("-", "--", ":", "-.")


def learning_figure(table: ResultTable, view: View) -> Figure | None:
    """A panel for each name under which something was logged. None where nothing was."""
    columns = {column.label: column for column in table.columns if column.ok}
    return _figure(_panels(columns, ""), list(columns), heading(table, view))


def board_learning_figure(board: Board, view: View) -> Figure | None:
    """The same, for each dataset."""
    panels = []
    for table in board.tables:
        columns = {entrant.label: entrant.columns[table] for entrant in board.entrants if table in entrant.columns}
        panels += _panels(columns, f"{board.name(table)}: ")
    panels.sort(key=lambda panel: -len(panel[1]))
    return _figure(panels, [entrant.label for entrant in board.entrants if entrant.whole.ok], board.heading)


def _panels(columns: dict[str, ResultColumn], prefix: str) -> list[Panel]:
    found: dict[str, dict[str, np.ndarray]] = {}
    for label, column in columns.items():
        for name in dict.fromkeys(name for run in column.ok for name in run.curves):
            if curves := [run.curves[name] for run in column.ok if len(run.curves.get(name, ())) > 1]:
                found.setdefault(prefix + name.replace("_", " "), {})[label] = aligned(curves)
    return list(found.items())


def aligned(curves: Sequence[Sequence[float | None]]) -> np.ndarray:
    """[seeds, points], evenly from the start of each curve to its end. A point that was not finite is NaN."""
    shares = np.linspace(0, 1, min(max(map(len, curves)), _MOST_POINTS))
    return np.array([np.interp(shares, np.linspace(0, 1, len(curve)), np.array(curve, float)) for curve in curves])


def _figure(panels: list[Panel], labels: list[str], subtitle: str) -> Figure | None:
    if not panels:
        return None
    shown = panels[:_MOST_PANELS]
    drawn = [label for label in labels if any(label in curves for _, curves in shown)]
    styles = {
        label: {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)]}
        for index, label in enumerate(drawn)
    }
    bands = len(drawn) <= _MOST_BANDS
    notes = ["A line is the mean over the seeds" + (", and its band their range." if bands else ".")]
    notes.append("Methods may log different things under one name, and a lower loss says nothing of fairness.")
    if silent := [label for label in labels if label not in drawn]:
        notes.append(f"No curve for {listed(silent)}.")
    if len(panels) > len(shown):
        notes.append(f"The records hold {counted(len(panels) - len(shown), 'more curve')}.")
    across = 1 if len(shown) == 1 else 2 if len(shown) <= 4 else 3
    width, height = (WIDTH - 0.1) / across, (3.2, 2.4, 1.9)[across - 1]
    body = height * math.ceil(len(shown) / across)
    page = Page("Learning curves", subtitle, body + LINE * math.ceil(len(drawn) / _LEGEND_COLUMNS) + 0.2, notes)
    for index, (title, curves) in enumerate(shown):
        row, place = divmod(index, across)
        axes = page.axes(width * place + 0.6, height * row + 0.3, width - 0.75, height - 0.8)
        for label, points in curves.items():
            shares = np.linspace(0, 1, points.shape[1])
            axes.plot(shares, points.mean(0), linewidth=1.1, **styles[label])  # type: ignore[arg-type]
            if bands:
                axes.fill_between(shares, points.min(0), points.max(0), color=styles[label]["color"], alpha=0.12, lw=0)
        axes.set_title(drawable(title, 90 // across), loc="left", size=9)
        axes.set(xlim=(0, 1), xticks=(0, 0.5, 1), xlabel="Share of training" * (index + across >= len(shown)))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_locator(MaxNLocator(5))
        axes.tick_params(labelsize=8)
        axes.grid(axis="y", color="#d8dee4", linewidth=0.5)
        axes.spines[["top", "right"]].set_visible(False)
    lines = [Line2D([], [], **style) for style in styles.values()]  # type: ignore[arg-type]
    names, middle = [drawable(label, 16) for label in drawn], page.point(WIDTH / 2, body - 0.03)
    page.figure.legend(lines, names, loc="upper center", bbox_to_anchor=middle, ncols=_LEGEND_COLUMNS)
    return page.figure
