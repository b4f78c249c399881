"""Drawing a table's figures and saving them. Importing this loads matplotlib."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fairbench.errors import InputError
from fairbench.files import write_file
from fairbench.reporting.figures.bar_figures import confusion_figure, proxy_figure
from fairbench.reporting.figures.curve_figures import (
    calibration_figure,
    estimates_figure,
    learning_figure,
    thresholds_figure,
)
from fairbench.reporting.figures.drawing import Page, styled
from fairbench.reporting.figures.ranking_figures import ranks_figure, regret_figure
from fairbench.reporting.figures.tradeoff_figures import (
    frontier_figure,
    proxy_tradeoff_figure,
    sweep_figure,
    tradeoff_figure,
)
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultTable
from fairbench.results.ranking import Board
from fairbench.results.regret import Regrets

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
BOARD_FIGURES = {"ranks": ranks_figure, "sweep": sweep_figure, "learning": learning_figure}


def draw(table: ResultTable | Board, view: View, format: str, names: list[str] | None = None) -> dict[str, bytes]:
    """Those of the named figures, or of all, that `table` has the metrics for."""
    figures: Mapping[str, Callable[..., Page | None]] = BOARD_FIGURES if isinstance(table, Board) else FIGURES
    if isinstance(table, Regrets):
        figures = {"regret": regret_figure}
    with styled():
        pages = {name: figures[name](table, view) for name in names or figures}
        if names is None and isinstance(table, ResultTable) and len(table.records) == 1:
            plotted = [each for each in table.first.tables if each.get("plot")]
            pages |= {f"table-{place}": estimates_figure(each, each["title"]) for place, each in enumerate(plotted, 1)}
        return {name: page.saved(format) for name, page in pages.items() if page}


def write_figures(tables: Sequence[ResultTable | Board], view: View, path: Path, format: str) -> list[Path]:
    """Each of several tables adds its own piece to the files' names, with nothing in it that could leave the folder."""
    written, stems = [], set()
    for table in tables:
        words = "-".join(re.findall(r"\w+", table.heading.lower())).encode()[:100].decode(errors="ignore")
        stem, copy = f"{path.stem}-{words}" if len(tables) > 1 else path.stem, 1
        while stem in stems:
            copy += 1
            stem = f"{path.stem}-{words}-{copy}"
        stems.add(stem)
        for name, content in draw(table, view, format).items():
            written.append(path.with_name(f"{stem}-{name}.{format}"))
            write_file(written[-1], content)
    if not written:
        lack = "figures need a model's accuracy and FTA, or scores. Try --format html"
        if view.across:
            lack = "a diagram of ranks needs two methods that can be ranked"
        raise InputError(f"There is nothing to draw: {lack}.")
    return written
