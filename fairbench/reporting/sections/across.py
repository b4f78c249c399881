"""The tables across datasets: for each model a summary in rank order, then methods by datasets for each metric."""

from collections.abc import Sequence
from dataclasses import replace

from fairbench.reporting.document import BOUND_NOTES, UNDEFINED, ReportSection, TextCell, TextGrid, marked, number
from fairbench.reporting.sections.across_findings import (
    board_findings,
    board_notes,
    board_warnings,
    left_out_notes,
    shortened,
)
from fairbench.reporting.sections.traits import trait_marks, trait_notes
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultTable, grouped
from fairbench.results.constant import CONSTANT
from fairbench.results.evidence import BETTER, DOMINATED, WORSE
from fairbench.results.metrics import PROXY_METRICS
from fairbench.results.names import CORNERS, counted, direction, listed, metric_label, split_attribute
from fairbench.results.ranking import Board, Entrant
from fairbench.results.readings import Reading
from fairbench.results.standings import COLLAPSED, INCOMPLETE, NO_VALUE, Standings
from fairbench.results.statistics import seeds_needed

_MOST_WITH_SPREAD = 5  # columns; more leave no room for ±
_TEST_MARKS = {BETTER: "+", WORSE: "−"}
_FORFEITS = {
    COLLAPSED: ("!", "marks a figure that includes a collapse to nearly one decision for everyone."),
    DOMINATED: ("c", "marks a figure that includes a dataset where the constant model is as accurate."),
    INCOMPLETE: ("?", "marks a mean that lacks some runs."),
}


def board_sections(boards: Sequence[Board], view: View) -> list[ReportSection]:
    sections, explained, warned = [], set[str](), set[str]()
    for board in boards:
        standings = {metric: Standings(board, metric) for metric in summary_metrics(view)}
        primary = standings[view.chosen[0]]
        grids = [_summary(primary, list(standings.values()))]
        grids += [_by_dataset(standings[metric], primary.order) for metric in view.chosen if standings[metric].entries]
        for index, grid in enumerate(grids):
            fresh = [note for note in grid.repeated if note not in explained]
            old = [note for note in grid.repeated if note in explained]
            grids[index] = replace(grid, notes=[*grid.notes, *fresh], repeated=old)
            explained.update(fresh)
        heading = board.heading + ", two-corner check" * view.corners
        warnings = [*board_warnings(primary), *shortened(board, warned)]
        sections.append(ReportSection(heading, board, board_findings(primary), grids, warnings))
    return sections


def summary_metrics(view: View) -> list[str]:
    """The metrics whose means the summary gives, in its order. The primary one is always among them."""
    asked = list(dict.fromkeys(map(view.metric, view.metrics or ("acc", "fta"))))
    return asked if view.chosen[0] in asked else [view.chosen[0], *asked]


def _name(entrant: Entrant) -> TextCell:
    return TextCell(entrant.label + trait_marks(entrant.whole))


def _figure(reading: Reading | None, metric: str) -> str:
    if reading is None:
        return UNDEFINED
    # Every figure of a proxy metric is an estimate, which the legend says once.
    return number(reading.value) if split_attribute(metric)[0] in PROXY_METRICS else marked(reading)


def _rank_cells(standings: Standings, entrant: Entrant) -> list[TextCell]:
    rank, rate = standings.mean_ranks.get(entrant), standings.win_rate(entrant)
    return [TextCell("unranked" if rank is None else f"{rank:.2f}"), TextCell("" if rate is None else f"{rate:.0%}")]


def _summary(primary: Standings, shown: list[Standings]) -> TextGrid:
    board, rows = primary.board, []
    reference = board.reference
    for entrant in primary.order:
        row = [_name(entrant), *_rank_cells(primary, entrant)]
        if reference:
            tested = any(primary.contrast(entrant, table) for table in board.tables)
            row.append(TextCell("+{} −{}".format(*primary.tally(entrant)) if tested else ""))
        forfeits = len(primary.forfeits(entrant))
        row.append(TextCell(str(forfeits) if entrant in primary.mean_ranks else "", alert=forfeits > 0))
        rows.append([*row, *(_mean_cell(each, entrant) for each in shown)])
    header = ["Method", "Mean rank", "Win rate", *([f"Against {reference.label}"] if reference else []), "Forfeits"]
    if any(means := [each.constant_mean for each in shown]):
        figures = [TextCell(number(mean.value) if mean else "") for mean in means]
        rows.append([TextCell(CONSTANT), *[TextCell("")] * (len(header) - 1), *figures])
    legend = [
        "Rank 1 is the best, and each dataset counts once. The win rate is the share of the other methods that one "
        "beats on a dataset, with a tie as half. A metric's mean is over the datasets, and n/a if one is lacking.",
        "A method forfeits a dataset, and shares the last places there, if a run collapsed, failed or is missing, or "
        "if it is no more accurate than the constant model.",
    ]
    if reference:
        legend.append(f"Against {reference.label} counts the datasets where it is shown better (+) and worse (−).")
    legend += _legend(rows, shown)
    notes = [*board_notes(primary), *left_out_notes(primary), *_unlike_means(shown), *_too_few_seeds(primary)]
    header += [metric_label(each.metric) for each in shown]
    title = f"Ranked by {metric_label(primary.metric)}"
    return TextGrid(title, header, rows, notes, stacked=True, whole=True, repeated=legend)


def _unlike_means(shown: list[Standings]) -> list[str]:
    """A note, if the summary's means are not all over the same datasets."""
    kinds = grouped((each for each in shown if each.entries), lambda each: frozenset(each.entries))
    parts = [
        f"{counted(len({table.dataset for table in same[0].entries}), 'dataset')} for "
        + listed(metric_label(each.metric) for each in same)
        for same in kinds
    ]
    return [f"The means cover different datasets: {'; '.join(parts)}."] if len(kinds) > 1 else []


def _mean_cell(standings: Standings, entrant: Entrant) -> TextCell:
    mean = standings.mean(entrant)
    causes = {entries[entrant].forfeit for entries in standings.entries.values()} if mean else set()
    mark = next((mark for cause, (mark, _) in _FORFEITS.items() if cause in causes), "")
    return TextCell(_figure(mean, standings.metric), mark=mark)


def _by_dataset(standings: Standings, order: list[Entrant]) -> TextGrid:
    board, tables, ranked = standings.board, list(standings.entries), bool(direction(standings.metric))
    rows = [
        [_name(entrant), *(_cell(standings, entrant, table) for table in tables)]
        + (_rank_cells(standings, entrant) if ranked else [])
        for entrant in order
    ]
    if any(constants := list(map(standings.constant, tables))):
        figures = [TextCell(number(each.mean.value) if each else "") for each in constants]
        rows.append([TextCell(CONSTANT), *figures, *[TextCell("")] * (2 * ranked)])
    cells = [cell for row in rows for cell in row]
    spread = " ± the sample standard deviation" * any("±" in cell.text for cell in cells)
    legend = [f"A cell is the mean{spread} over seeds.", *_legend(rows, [standings])]
    if board.reference and any(cell.mark in _TEST_MARKS.values() for cell in cells):
        legend.append(
            f"+ and − mark better and worse than {board.reference.label}: paired by seed, at 5% after Holm's "
            "correction over the methods of that column, and not over datasets or metrics."
        )
    header = ["Method", *map(board.name, tables), *(["Mean rank", "Win rate"] if ranked else [])]
    title = metric_label(standings.metric) + " (lower is better)" * (direction(standings.metric) < 0)
    best = "marks the first place, which alone is no evidence." if any(cell.best for cell in cells) else ""
    notes = left_out_notes(standings)
    return TextGrid(title, header, rows, notes, best, stacked=True, whole=True, repeated=legend)


def _cell(standings: Standings, entrant: Entrant, table: ResultTable) -> TextCell:
    entry = standings.entries[table].get(entrant)
    if entry is None or entry.summary is None:
        cause = entry.forfeit if entry else None
        mark = _FORFEITS[cause][0] if cause in _FORFEITS else ""
        text = UNDEFINED if mark or cause in (None, NO_VALUE) else str(cause)
        return TextCell(text, alert=entry is not None, mark=mark)
    text = _figure(entry.summary.mean, standings.metric)
    if entry.summary.std is not None and len(standings.entries) <= _MOST_WITH_SPREAD:
        text += f"±{number(entry.summary.std)}"
    if entry.forfeit:
        return TextCell(text, alert=True, mark=_FORFEITS[entry.forfeit][0])
    places, test = standings.places.get(table, {}), standings.contrast(entrant, table)
    best = len(set(places.values())) > 1 and places[entrant] == min(places.values())
    # As in one dataset's table, nothing is praised that the constant model matches, or that only a bound puts first.
    best = best and not entrant.columns[table].dominated(standings.metric)
    best = best and entry.summary.mean.side(-direction(standings.metric)) is not None
    return TextCell(text, best, mark=_TEST_MARKS.get(test.outcome, "") if test else "")


def _legend(rows: list[list[TextCell]], shown: list[Standings]) -> list[str]:
    cells = [cell for row in rows for cell in row[1:]]
    legend = [f"{mark} {text}" for mark, text in _FORFEITS.values() if any(cell.mark == mark for cell in cells)]
    legend += [text for mark, text in BOUND_NOTES.items() if any(cell.text.startswith(mark) for cell in cells)]
    if any(split_attribute(each.metric)[0] in PROXY_METRICS for each in shown):
        legend.append("Figures marked (proxy) are estimates, from counterparts that were learned from each table.")
    if any(each.metric.startswith(CORNERS) for each in shown):
        legend.append("Figures marked (corners) try only two counterparts a row, as the paper's code does.")
    if rows and rows[-1][0].text == CONSTANT:
        legend.append(f"{CONSTANT} gives everyone the commonest class.")
    return legend + trait_notes([entrant.whole for entrant in shown[0].board.entrants])


def _too_few_seeds(standings: Standings) -> list[str]:
    """A note, if no table could have earned a mark. The lack of marks must not read as a lack of differences."""
    needs = []
    for table in standings.entries:
        tests = [test for entrant in standings.ranked if (test := standings.contrast(entrant, table))]
        if tests:
            needs.append((max(test.difference.n for test in tests), seeds_needed(len(tests), 2)))
            if any(test.outcome in _TEST_MARKS for test in tests):
                return []
    if not needs or any(seeds >= needed for seeds, needed in needs):
        return []
    fewest = min(needed for _, needed in needs)
    return [f"With so few seeds, no difference on one dataset is significant; for these methods it takes {fewest}."]
