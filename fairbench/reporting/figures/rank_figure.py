"""The critical-difference diagram (Demšar, 2006): mean ranks on a line, with bars over those not told apart."""

from collections.abc import Iterator
from functools import partial

from fairbench.reporting.figures.drawing import COLOURS, INK, MUTED, WIDTH, Page, drawable
from fairbench.reporting.sections.board_section import left_out_notes
from fairbench.reporting.sections.unequal_terms import search_warnings, trait_marks, trait_notes, tuning_warnings
from fairbench.reporting.view import View
from fairbench.reporting.wording import probability
from fairbench.results.names import counted, listed, metric_label
from fairbench.results.ranking import Board
from fairbench.results.standings import Standings
from fairbench.results.statistics import FEWEST_DATASETS, RankTest

_MARGIN, _AXIS, _BAR, _ROW = 1.85, 0.62, 0.085, 0.2  # inches
_MOST_TICKS = 20


def ranks_figure(board: Board, view: View) -> Page | None:
    """None where fewer than two methods are ranked."""
    standings = Standings(board, view.chosen[0])
    if (test := standings.test) is None:
        return None
    means = list(standings.mean_ranks.values())
    count, cliques, half = len(means), test.cliques(means), (len(means) + 1) // 2
    first_row = _AXIS + _BAR * len(cliques) + 0.25
    height = first_row + _ROW * half
    subtitle = f"{board.model} on {counted(test.datasets, 'dataset')}; 1 is the best"
    title = f"Mean rank on {drawable(metric_label(standings.metric), 50)}"
    page = Page(title, subtitle, height, _notes(standings, test))
    axes = page.plot(0, 0, WIDTH, height)
    axes.set(xlim=(0, WIDTH), ylim=(height, 0))
    axes.set_axis_off()

    def along(rank: float) -> float:
        return _MARGIN + (WIDTH - 2 * _MARGIN) * (rank - 1) / (count - 1)

    rule = partial(axes.plot, color=INK, linewidth=0.8)
    rule([along(1), along(count)], [_AXIS] * 2)
    for rank in range(1, count + 1, -(-count // _MOST_TICKS)):
        rule([along(rank)] * 2, [_AXIS - 0.05, _AXIS])
        axes.text(along(rank), _AXIS - 0.08, str(rank), ha="center", va="bottom", size=8)
    if test.significant and test.critical_difference <= count - 1:
        ends = [along(1), along(1 + test.critical_difference)]
        rule(ends, [0.24] * 2, marker="|", markersize=5)
        axes.text(ends[0], 0.18, f"Critical difference {test.critical_difference:.2f}", va="bottom", size=8)
    for index, (entrant, mean) in enumerate(standings.mean_ranks.items()):
        left = index < half
        level = first_row + _ROW * (index if left else count - 1 - index)
        edge = _MARGIN - 0.1 if left else WIDTH - _MARGIN + 0.1
        axes.plot([along(mean), along(mean), edge], [_AXIS, level, level], color=MUTED, linewidth=0.6)
        name = drawable(entrant.label, 16) + trait_marks(entrant) + (" !" if entrant.collapsed else "")
        text, side = (f"{name}  {mean:.2f} ", "right") if left else (f" {mean:.2f}  {name}", "left")
        axes.text(edge, level, text, ha=side, va="center", size=8.5)
    for index, (first, last) in enumerate(cliques):
        ends = [along(means[first]) - 0.02, along(means[last]) + 0.02]
        axes.plot(ends, [_AXIS + 0.1 + _BAR * index] * 2, color=COLOURS[0], linewidth=2.8, solid_capstyle="round")
    return page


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
    if any(map(standings.forfeits, standings.ranked)):
        yield "A method ranks last where it collapsed, lacks a run or is no more accurate than a constant."
    if randomised := [entrant.label for entrant, why in standings.unranked.items() if why == "randomised"]:
        yield f"Unranked for deciding by chance: {listed(randomised)}."
    yield from left_out_notes(standings)
