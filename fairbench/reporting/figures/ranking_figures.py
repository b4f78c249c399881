"""The figures of rankings: mean ranks across datasets, and regret on planted bias."""

from collections.abc import Iterator
from functools import partial

from matplotlib import colormaps

from fairbench.reporting.figures.drawing import INK, MUTED, Page, drawable
from fairbench.reporting.sections.board_section import board_findings, left_out_notes
from fairbench.reporting.sections.planted_section import planted_section
from fairbench.reporting.sections.unequal_terms import contest_warnings, trait_notes, with_traits
from fairbench.reporting.view import View
from fairbench.results.names import counted
from fairbench.results.ranking import Board, Standings
from fairbench.results.regret import Regrets

_MARGIN, _BAR, _ROW = 1.8, 0.085, 0.2  # inches
_MOST_TICKS = 20


def ranks_figure(board: Board, view: View) -> Page | None:
    """The critical-difference diagram (Demšar, 2006): mean ranks on a line, with bars over those not told apart.

    None where fewer than two methods are ranked.
    """
    standings = Standings(board, view.tested)
    if (test := standings.test) is None:
        return None
    means = list(standings.mean_ranks.values())
    count, cliques, half = len(means), test.cliques(means), (len(means) + 1) // 2
    title = f"Mean rank on {drawable(standings.label, 50)}"
    page = Page(title, f"{board.model} on {counted(test.datasets, 'dataset')}; 1 is the best")
    page.level -= 0.4  # for the critical difference, above the axis
    # Across, the plot is in ranks. Downwards it is in inches: first the bars, then a row for each pair of names.
    first_row = _BAR * len(cliques) + 0.25
    depth = first_row + _ROW * (half - 1)
    axes = page.plot(depth, left=_MARGIN, right=_MARGIN, xlim=(1, count), ylim=(depth, 0), yticks=[], frame_on=False)
    axes.locator_params("x", nbins=_MOST_TICKS, integer=True)
    axes.axhline(color=MUTED)
    axes.xaxis.tick_top()
    line = partial(axes.plot, clip_on=False)
    if test.significant and test.critical_difference <= count - 1:
        line([1, 1 + test.critical_difference], [-0.38] * 2, "|-", color=INK)
        axes.text(1, -0.44, f"Critical difference {test.critical_difference:.2f}", va="bottom", size=8)
    for index, (entrant, mean) in enumerate(standings.mean_ranks.items()):
        name = drawable(with_traits(entrant), 16) + (" !" if entrant.collapsed else "")
        row, edge, text, side = index, 1, f"{name}  {mean:.2f}  ", "right"
        if index >= half:
            row, edge, text, side = count - 1 - index, count, f"  {mean:.2f}  {name}", "left"
        level = first_row + _ROW * row
        line([mean, mean, edge], [0, level, level], color=MUTED, linewidth=0.6)
        axes.text(edge, level, text, ha=side, va="center", size=8.5)
    for index, (first, last) in enumerate(cliques):
        line([means[first], means[last]], [0.1 + _BAR * index] * 2, color="C0", linewidth=2.8)
    return page.finished(_notes(standings))


def _notes(standings: Standings) -> Iterator[str]:
    # Unequal terms come first, since a long footer is cut in the middle.
    yield from contest_warnings(standings.board)
    yield "A bar joins methods whose order could be chance, which does not show them to be equal."
    yield from board_findings(standings)[:2]
    if any(column.collapsed for column in standings.ranked):
        yield "! collapsed on some dataset."
    if any(map(standings.forfeits, standings.ranked)):
        yield "A method ranks last where it collapsed, lacks a run or is no more accurate than a constant."
    yield from left_out_notes(standings)
    yield from trait_notes(standings.board.entrants)


def regret_figure(board: Regrets, view: View) -> Page | None:
    """The grid of regret by mechanism, as a heat map. None where no method has every run."""
    if not board.complete:
        return None
    _, grid, _ = planted_section(board, view).grids
    page = Page("Regret in points: lower is better", board.heading)
    axes = page.rows([row[0].text for row in grid.rows], _ROW, frame_on=False)
    axes.set_xticks(range(1, len(grid.header)), [drawable(name, 10) for name in grid.header[1:]], size=7.5)
    axes.xaxis.tick_top()
    for row, (_, *cells) in enumerate(grid.rows):
        for column, cell in enumerate(cells, 1):
            axes.barh(row, 0.96, 0.94, column - 0.48, color=colormaps["Oranges"](0.5 * cell.shade))
            axes.text(column, row, cell.text, ha="center", va="center", size=8)
    unranked = [f"{each} is not ranked: {why}." for each, why in board.unranked.items()]
    return page.finished([*grid.notes, *contest_warnings(board), *unranked, *trait_notes(board.entrants)])
