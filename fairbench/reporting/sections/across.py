"""The tables across datasets: for each model a summary in rank order, then methods by datasets for each metric."""

from collections.abc import Iterator

from fairbench.reporting.document import ReportSection, Row, TextCell, TextGrid
from fairbench.reporting.sections.across_findings import (
    board_findings,
    board_notes,
    board_warnings,
    left_out_notes,
    shortened,
)
from fairbench.reporting.sections.against_reference import seeds_had_and_needed
from fairbench.reporting.sections.metric_grid import mark_legend
from fairbench.reporting.sections.unequal_terms import trait_marks, trait_notes
from fairbench.reporting.view import View, mean_of
from fairbench.reporting.wording import UNDEFINED, marked, number
from fairbench.results.comparison import ResultTable, grouped
from fairbench.results.constant import CONSTANT
from fairbench.results.evidence import BETTER, DOMINATED, WORSE
from fairbench.results.names import counted, direction, listed, metric_label, metric_of
from fairbench.results.ranking import Board, Entrant
from fairbench.results.readings import Reading
from fairbench.results.standings import COLLAPSED, INCOMPLETE, NO_VALUE, Standings

_MOST_WITH_SPREAD = 5  # columns; more leave no room for ±
_TEST_MARKS = {BETTER: "+", WORSE: "−"}
_FORFEITS = {
    COLLAPSED: ("!", "marks a figure that includes a collapse to nearly one decision for everyone."),
    DOMINATED: ("c", "marks a figure that includes a dataset where the constant model is as accurate."),
    INCOMPLETE: ("?", "marks a mean that lacks some runs."),
}


def board_sections(boards: list[Board], view: View) -> Iterator[ReportSection]:
    """A section for each model. A legend or a warning that an earlier section has is not given again."""
    explained: set[str] = set()
    warned: set[str] = set()
    for board in boards:
        primary, standings = view.standings(board)
        grids = [_summary(primary, list(standings.values()))]
        grids += [_by_dataset(standings[metric], primary.order) for metric in view.chosen if standings[metric].entries]
        for grid in grids:
            legend = grid.repeated
            grid.notes += [note for note in legend if note not in explained]
            grid.repeated = [note for note in legend if note in explained]
            explained.update(legend)
        warnings = [*board_warnings(primary), *shortened(board, warned)]
        yield ReportSection(view.heading(board), board_findings(primary), grids, warnings, board)


def _name(entrant: Entrant) -> str:
    return entrant.label + trait_marks(entrant.whole)


def _figure(reading: Reading | None, metric: str) -> str:
    # Every figure of a proxy metric is an estimate, which the legend says once.
    return number(reading.value) if reading and metric_of(metric).needs == "proxies" else marked(reading)


def _forfeit_mark(*causes: str | None) -> str:
    return next((mark for cause, (mark, _) in _FORFEITS.items() if cause in causes), "")


def _rank_cells(standings: Standings, entrant: Entrant) -> Row:
    rank, rate = standings.mean_ranks.get(entrant), standings.win_rate(entrant)
    return ["unranked" if rank is None else f"{rank:.2f}", "" if rate is None else f"{rate:.0%}"]


def _constant_rows(means: list[Reading | None], *blanks: str) -> list[Row]:
    return [[CONSTANT, *blanks, *(number(mean.value) if mean else "" for mean in means)]] if any(means) else []


def _summary(primary: Standings, shown: list[Standings]) -> TextGrid:
    board = primary.board
    against = f"Against {board.reference.label}" if board.reference else None
    rows: list[Row] = []
    for entrant in primary.order:
        tested = any(primary.contrast(entrant, table) for table in board.tables)
        tally = "+{} −{}".format(*primary.tally(entrant)) if tested else ""
        count = len(primary.forfeits(entrant))
        forfeits = TextCell(str(count) if entrant in primary.mean_ranks else "", alert=count > 0)
        means = [_mean_cell(each, entrant) for each in shown]
        rows.append([_name(entrant), *_rank_cells(primary, entrant), tally, forfeits, *means])
    rows += _constant_rows([each.constant_mean for each in shown], "", "", "", "")
    header = ["Method", "Mean rank", "Win rate", against, "Forfeits", *(metric_label(each.metric) for each in shown)]
    notes = [*board_notes(primary), *left_out_notes(primary), _unlike_means(shown), _too_few_seeds(primary)]
    grid = TextGrid(f"Ranked by {metric_label(primary.metric)}", header, rows, notes, stacked=True, whole=True)
    grid.repeated = [
        "Rank 1 is the best, and each dataset counts once. The win rate is the share of the other methods that one "
        "beats on a dataset, with a tie as half. A metric's mean is over the datasets, and n/a if one is lacking.",
        "A method forfeits a dataset, and shares the last places there, if a run collapsed, failed or is missing, or "
        "if it is no more accurate than the constant model.",
        *([f"{against} counts the datasets where it is shown better (+) and worse (−)."] if against else []),
        *_legend(grid, board, [each.metric for each in shown]),
    ]
    return grid


def _unlike_means(shown: list[Standings]) -> str:
    """A note, if the summary's means are not all over the same datasets."""
    parts = []
    for same in grouped((each for each in shown if each.entries), lambda each: frozenset(each.entries)):
        datasets = counted(len({table.dataset for table in same[0].entries}), "dataset")
        parts.append(f"{datasets} for {listed(metric_label(each.metric) for each in same)}")
    return f"The means cover different datasets: {'; '.join(parts)}." if len(parts) > 1 else ""


def _mean_cell(standings: Standings, entrant: Entrant) -> TextCell:
    mean = standings.mean(entrant)
    causes = [entries[entrant] for entries in standings.entries.values() if mean]
    return TextCell(_figure(mean, standings.metric), mark=_forfeit_mark(*causes))


def _by_dataset(standings: Standings, order: list[Entrant]) -> TextGrid:
    board, metric, tables = standings.board, standings.metric, standings.entries
    rows: list[Row] = [
        [_name(entrant), *(_cell(standings, entrant, table) for table in tables), *_rank_cells(standings, entrant)]
        for entrant in order
    ]
    rows += _constant_rows([mean_of(table.constant, metric) for table in tables])
    header = ["Method", *map(board.name, tables), *(["Mean rank", "Win rate"] if direction(metric) else [])]
    title = metric_label(metric) + (" (lower is better)" if direction(metric) < 0 else "")
    grid = TextGrid(title, header, rows, list(left_out_notes(standings)), "the first place", stacked=True, whole=True)
    spread = " ± the sample standard deviation" if any("±" in cell.text for cell in grid.cells) else ""
    grid.repeated = legend = [f"A cell is the mean{spread} over seeds.", *_legend(grid, board, [metric])]
    if board.reference and any(cell.mark in _TEST_MARKS.values() for cell in grid.cells):
        legend.append(
            f"+ and − mark better and worse than {board.reference.label}: paired by seed, at 5% after Holm's "
            "correction over the methods of that column, and not over datasets or metrics."
        )
    return grid


def _cell(standings: Standings, entrant: Entrant, table: ResultTable) -> TextCell:
    if entrant in standings.unranked:
        return TextCell(UNDEFINED)
    forfeit, metric = standings.entries[table][entrant], standings.metric
    summary, mark = standings.summary(entrant, table), _forfeit_mark(forfeit)
    if summary is None:
        return TextCell(UNDEFINED if mark or forfeit == NO_VALUE else str(forfeit), alert=True, mark=mark)
    text = _figure(summary.mean, metric)
    if summary.std is not None and len(standings.entries) <= _MOST_WITH_SPREAD:
        text += f"±{number(summary.std)}"
    if mark:
        return TextCell(text, alert=True, mark=mark)
    places, test = standings.places.get(table, {}), standings.contrast(entrant, table)
    first = len(set(places.values())) > 1 and places[entrant] == min(places.values())
    # As in one dataset's table, nothing is praised that the constant model matches, or that only a bound puts first.
    sound = not entrant.columns[table].dominated(metric) and summary.mean.side(-direction(metric)) is not None
    return TextCell(text, first and sound, mark=_TEST_MARKS.get(test.outcome, "") if test else "")


def _legend(grid: TextGrid, board: Board, metrics: list[str]) -> Iterator[str]:
    marks = {cell.mark for cell in grid.cells}
    yield from (f"{mark} {text}" for mark, text in _FORFEITS.values() if mark in marks)
    yield from mark_legend(grid, metrics, "Figures", "each table")
    if len(grid.rows) > len(board.entrants):
        yield f"{CONSTANT} gives everyone the commonest class."
    yield from trait_notes([entrant.whole for entrant in board.entrants])


def _too_few_seeds(standings: Standings) -> str:
    """A note, if no table could have earned a mark. The lack of marks must not read as a lack of differences."""
    needs = []
    for table in standings.entries:
        if tests := [test for entrant in standings.ranked if (test := standings.contrast(entrant, table))]:
            seeds, needed = seeds_had_and_needed(tests)
            if seeds >= needed or any(test.outcome in _TEST_MARKS for test in tests):
                return ""
            needs.append(needed)
    if not needs:
        return ""
    return f"With so few seeds, no difference on one dataset is significant; for these methods it takes {min(needs)}."
