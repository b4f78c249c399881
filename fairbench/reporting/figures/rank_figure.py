"""The critical-difference diagram (Demšar, 2006): mean ranks on a line, with bars over those not told apart."""

from matplotlib.figure import Figure

from fairbench.reporting.document import probability
from fairbench.reporting.figures.drawing import COLOURS, INK, MUTED, WIDTH, Page, drawable
from fairbench.reporting.sections.across_findings import left_out_notes
from fairbench.reporting.sections.traits import trait_marks, trait_notes
from fairbench.reporting.sections.unequal_terms import search_warnings, sweep_warnings, tuning_warnings
from fairbench.reporting.view import View
from fairbench.results.friedman import FEWEST_DATASETS
from fairbench.results.names import counted, listed, metric_label
from fairbench.results.ranking import Board
from fairbench.results.standings import Standings

_MARGIN, _AXIS, _BAR, _ROW = 1.85, 0.62, 0.085, 0.2  # inches
_MOST_TICKS = 20


def ranks_figure(board: Board, view: View) -> Figure | None:
    """None where fewer than two methods are ranked."""
    standings = Standings(board, view.chosen[0])
    if (test := standings.test) is None:
        return None
    entrants, means = list(standings.mean_ranks), list(standings.mean_ranks.values())
    count, cliques, half = len(means), test.cliques(means), (len(means) + 1) // 2
    first_row = _AXIS + _BAR * len(cliques) + 0.25
    height = first_row + _ROW * half
    subtitle = f"{board.model} on {counted(test.datasets, 'dataset')}; 1 is the best"
    page = Page(f"Mean rank on {drawable(metric_label(standings.metric), 50)}", subtitle, height, _notes(standings))
    axes = page.axes(0, 0, WIDTH, height)
    axes.set(xlim=(0, WIDTH), ylim=(height, 0))
    axes.set_axis_off()

    def along(rank: float) -> float:
        return _MARGIN + (WIDTH - 2 * _MARGIN) * (rank - 1) / (count - 1)

    axes.plot([along(1), along(count)], [_AXIS] * 2, color=INK, linewidth=0.8)
    for rank in range(1, count + 1, -(-count // _MOST_TICKS)):
        axes.plot([along(rank)] * 2, [_AXIS - 0.05, _AXIS], color=INK, linewidth=0.8)
        axes.text(along(rank), _AXIS - 0.08, str(rank), ha="center", va="bottom", size=8)
    if test.significant and test.critical_difference <= count - 1:
        ends = [along(1), along(1 + test.critical_difference)]
        axes.plot(ends, [0.24] * 2, color=INK, linewidth=0.8, marker="|", markersize=5)
        axes.text(ends[0], 0.18, f"Critical difference {test.critical_difference:.2f}", va="bottom", size=8)
    for index, (entrant, mean) in enumerate(zip(entrants, means, strict=True)):
        left = index < half
        level = first_row + _ROW * (index if left else count - 1 - index)
        edge = _MARGIN - 0.1 if left else WIDTH - _MARGIN + 0.1
        axes.plot([along(mean), along(mean), edge], [_AXIS, level, level], color=MUTED, linewidth=0.6)
        name = drawable(entrant.label, 16) + trait_marks(entrant.whole) + " !" * bool(entrant.whole.collapsed)
        text, side = (f"{name}  {mean:.2f} ", "right") if left else (f" {mean:.2f}  {name}", "left")
        axes.text(edge, level, text, ha=side, va="center", size=8.5)
    for index, (first, last) in enumerate(cliques):
        ends = [along(means[first]) - 0.02, along(means[last]) + 0.02]
        axes.plot(ends, [_AXIS + 0.1 + _BAR * index] * 2, color=COLOURS[0], linewidth=2.8, solid_capstyle="round")
    return page.figure


def _notes(standings: Standings) -> list[str]:
    test, columns = standings.test, [entrant.whole for entrant in standings.ranked]
    assert test is not None
    notes = ["A bar joins methods whose order could be chance, which does not show them to be equal."]
    if test.datasets < FEWEST_DATASETS:
        notes.append(f"It takes {FEWEST_DATASETS} datasets to tell any apart.")
    else:
        notes.append(f"Friedman's p: {probability(test.p_value)}." + " Then Nemenyi's test, at 5%." * test.significant)
    unequal = tuning_warnings(columns) + search_warnings(columns) + sweep_warnings(standings.board.tables)
    notes = [*unequal, *notes, *trait_notes(columns)]  # first, since a long footer is cut in the middle
    if any(column.collapsed for column in columns):
        notes.append("! collapsed on some dataset.")
    if any(map(standings.forfeits, standings.ranked)):
        notes.append("A method ranks last where it collapsed, lacks a run or is no more accurate than a constant.")
    if randomised := [entrant.label for entrant, why in standings.unranked.items() if why == "randomised"]:
        notes.append(f"Unranked for deciding by chance: {listed(randomised)}.")
    return notes + left_out_notes(standings)
