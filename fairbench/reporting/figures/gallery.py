"""Drawing a table's figures and saving them. Importing this loads matplotlib."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fairbench.errors import InputError
from fairbench.files import write_file
from fairbench.reporting.figures.bar_figures import confusion_figure, proxy_figure
from fairbench.reporting.figures.cost_figures import frontier_figure, sweep_figure
from fairbench.reporting.figures.curve_figures import calibration_figure, learning_figure, thresholds_figure
from fairbench.reporting.figures.drawing import Page, styled
from fairbench.reporting.figures.rank_figure import ranks_figure
from fairbench.reporting.figures.tradeoff_figure import proxy_tradeoff_figure, tradeoff_figure
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultTable
from fairbench.results.ranking import Board

FIGURES = {
    "confusion": confusion_figure,
    "tradeoff": tradeoff_figure,
    "proxy-tradeoff": proxy_tradeoff_figure,
    "sweep": sweep_figure,
    "proxies": proxy_figure,
    "frontier": frontier_figure,
    "thresholds": thresholds_figure,
    "calibration": calibration_figure,
    "learning": learning_figure,
}
BOARD_FIGURES = {"ranks": ranks_figure, "learning": learning_figure}
# For a reader who cannot see them.
DESCRIPTIONS = {
    "confusion": "Bars of each method's true fair, true biased, false fair and false biased rates, as in the table.",
    "tradeoff": "Each method's accuracy against its FTA, as in the table, with Fairea's regions and the Pareto front.",
    "proxy-tradeoff": "Each method's accuracy against its estimated FTA with the proxies moved, as in the table.",
    "proxies": "What each proxy reveals, the share of decisions that it changes, and its share of the gap.",
    "frontier": "Each candidate's accuracy against each attribute's impact ratio, as in the table of candidates.",
    "thresholds": "Accuracy and each attribute's impact ratio across thresholds, as in the table of thresholds.",
    "sweep": "Accuracy against fairness, with a curve for each method that ran at several weights.",
    "learning": "What each method logged as it trained, averaged over the seeds.",
    "ranks": "Each method's mean rank, as in the summary. A bar joins those that the datasets do not tell apart.",
    "calibration": "The share of favorable outcomes at each level of the score, as in the table of calibration.",
}


def draw(table: ResultTable | Board, view: View, format: str, names: list[str] | None = None) -> dict[str, bytes]:
    """Those of the named figures, or of all, that `table` has the metrics for."""
    figures: Mapping[str, Callable[..., Page | None]] = BOARD_FIGURES if isinstance(table, Board) else FIGURES
    with styled():
        return {name: page.saved(format) for name in names or figures if (page := figures[name](table, view))}


def write_figures(tables: Sequence[ResultTable | Board], view: View, path: Path, format: str) -> list[Path]:
    written = []
    for table, infix in zip(tables, _infixes(tables), strict=True):
        for name, content in draw(table, view, format).items():
            written.append(path.with_name(f"{path.stem}{infix}-{name}.{format}"))
            write_file(written[-1], content)
    if not written:
        lack = "figures need a model's accuracy and FTA, or scores. Try --format html"
        if view.across:
            lack = "a diagram of ranks needs two methods that can be ranked"
        raise InputError(f"There is nothing to draw: {lack}.")
    return written


def _infixes(tables: Sequence[ResultTable | Board]) -> list[str]:
    """A different piece of a file name for each table, with nothing in it that could leave the folder."""
    if len(tables) == 1:
        return [""]
    infixes: list[str] = []
    for table in tables:
        words = "-".join(re.findall(r"\w+", table.heading.lower())).encode()[:100].decode(errors="ignore")
        infix, copy = f"-{words}", 1
        while infix in infixes:
            copy += 1
            infix = f"-{words}-{copy}"
        infixes.append(infix)
    return infixes
