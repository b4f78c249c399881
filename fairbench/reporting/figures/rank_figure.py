"""The critical-difference diagram (Demšar, 2006): mean ranks on a line, with bars over those not told apart."""

from collections.abc import Iterator
from functools import partial

from fairbench.reporting.figures.drawing import INK, MUTED, Page, drawable
from fairbench.reporting.sections.board_section import left_out_notes
from fairbench.reporting.sections.unequal_terms import search_warnings, trait_notes, tuning_warnings, with_traits
from fairbench.reporting.view import View
from fairbench.reporting.wording import probability
from fairbench.results.names import counted, listed
from fairbench.results.ranking import Board, Standings
from fairbench.results.statistics import FEWEST_DATASETS, RankTest

_MARGIN, _BAR, _ROW = 1.8, 0.085, 0.2  # inches
_MOST_TICKS = 20


def ranks_figure(board: Board, view: View) -> Page | None:
    """None where fewer than two methods are ranked."""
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
    axes = page.plot(depth, left=_MARGIN, right=_MARGIN)
    axes.set(xlim=(1, count), ylim=(depth, 0), xticks=range(1, count + 1, -(-count // _MOST_TICKS)), yticks=[])
    axes.spines[:].set_visible(False)
    axes.spines["top"].set_visible(True)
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
    return page.finished(_notes(standings, test))


def _notes(standings: Standings, test: RankTest) -> Iterator[str]:
    columns = standings.ranked
    # Unequal terms come first, since a long footer is cut in the middle.
    yield from tuning_warnings(columns)
    yield from search_warnings(columns, standings.board.tables)
    yield "A bar joins methods whose order could be chance, which does not show them to be equal."
    if test.datasets < FEWEST_DATASETS:
        yield f"It takes {FEWEST_DATASETS} datasets to tell any apart."
    else:
        yield f"Friedman's p: {probability(test.p_value)}."
        if test.significant:
            yield "Then Nemenyi's test, at 5%."
    yield from trait_notes(columns)
    if any(column.collapsed for column in columns):
        yield "! collapsed on some dataset."
    if any(map(standings.forfeits, columns)):
        yield "A method ranks last where it collapsed, lacks a run or is no more accurate than a constant."
    if randomised := [entrant for entrant, why in standings.unranked.items() if why == "randomised"]:
        yield f"Unranked for deciding by chance: {listed(randomised)}."
    yield from left_out_notes(standings)
