"""The section of one model across datasets: a summary in rank order, then methods by datasets for each metric.

It says what the ranking supports and what limits it, in a few lines however many records there are.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from fairbench.notes import Note
from fairbench.reporting.document import ReportSection, Row, TextCell, TextGrid
from fairbench.reporting.sections.level_grid import level_grid
from fairbench.reporting.sections.table_section import mark_legend, seeds_wanted
from fairbench.reporting.sections.unequal_terms import (
    contest_warnings,
    sweeps,
    trait_notes,
    tuning_notes,
    wanted_reference,
    with_traits,
)
from fairbench.reporting.view import View
from fairbench.reporting.wording import UNDEFINED, marked, number, probability
from fairbench.results.comparison import ResultTable, constant_mean, grouped, reasons
from fairbench.results.constant import CONSTANT, merit_metric
from fairbench.results.evidence import BETTER, DOMINATED, WORSE
from fairbench.results.migrations import broad_code
from fairbench.results.names import counted, listed, method_label
from fairbench.results.ranking import COLLAPSED, INCOMPLETE, MISSING, NO_VALUE, Board, Entrant, Standings
from fairbench.results.readings import Reading
from fairbench.results.records import Record
from fairbench.results.statistics import FEWEST_DATASETS

_MOST_WITH_SPREAD = 5  # columns; more leave no room for ±
_TEST_MARKS = {BETTER: "+", WORSE: "−"}
_FORFEITS = {
    COLLAPSED: ("!", "marks a figure that includes a collapse to nearly one decision for everyone."),
    DOMINATED: ("c", "marks a figure that includes a dataset where the constant model is as accurate."),
    INCOMPLETE: ("?", "marks a mean that lacks some runs."),
}
_MOST_KINDS, _MOST_LACKS, _MOST_NAMED = 5, 6, 20


def board_sections(boards: list[Board], view: View) -> Iterator[ReportSection]:
    """A section for each model. A legend or a warning that an earlier section has is not given again."""
    said: set[str] = set()
    for board in boards:
        primary, standings = view.standings(board)
        grids = [_summary(primary, list(standings.values()))]
        if view.at or any(sweeps(board)):
            grids.append(level_grid(board, view.level))
        grids += [
            _by_dataset(standings[metric], primary.order)
            for metric in dict.fromkeys([view.tested, *view.asked])
            if standings[metric].entries
        ]
        for grid in grids:
            legend = grid.repeated
            grid.notes += [note for note in legend if note not in said]
            grid.repeated = [note for note in legend if note in said]
            said.update(legend)
        warnings = [*board_warnings(primary), *shortened_warnings(board, said)]
        yield ReportSection(view.heading(board), board_findings(primary), grids, warnings, board)


def _forfeit_mark(*causes: str | None) -> str:
    return next((mark for cause, (mark, _) in _FORFEITS.items() if cause in causes), "")


def _rank_cells(standings: Standings, entrant: Entrant) -> Row:
    rank, rate = standings.mean_ranks.get(entrant), standings.win_rate(entrant)
    return ["unranked" if rank is None else f"{rank:.2f}", "" if rate is None else f"{rate:.0%}"]


def _constant_rows(means: list[Reading | None], *blanks: str) -> list[Row]:
    return [[CONSTANT, *blanks, *(number(mean.value) if mean else "" for mean in means)]] if any(means) else []


def _summary(primary: Standings, shown: list[Standings]) -> TextGrid:
    board = primary.board
    against = f"Against {board.reference}"
    rows: list[Row] = []
    for entrant in primary.order:
        tested = any(primary.contrast(entrant, table) for table in board.tables)
        tally = "+{} −{}".format(*primary.tally(entrant)) if tested else ""
        count = primary.forfeits(entrant)
        forfeits = TextCell(str(count) if entrant in primary.mean_ranks else "", alert=count > 0)
        means = [_mean_cell(each, entrant) for each in shown]
        rows.append([with_traits(entrant), *_rank_cells(primary, entrant), tally, forfeits, *means])
    rows += _constant_rows([each.constant_mean for each in shown], "", "", "", "")
    header = ["Method", "Mean rank", "Win rate", against, "Forfeits", *(each.label for each in shown)]
    notes = list(_summary_notes(primary, shown))
    grid = TextGrid(f"Ranked by {primary.label}", header, rows, notes, stacked=True, whole=True)
    grid.repeated = [
        "Rank 1 is the best, and each dataset counts once. The win rate is the share of the other methods that one "
        "beats on a dataset, with a tie as half. A metric's mean is over the datasets, and n/a if one is lacking.",
        "A method forfeits a dataset, and shares the last places there, if a run collapsed, failed or is missing, or "
        "if it is no more accurate than the constant model.",
        *_legend(grid, board, [each.metric for each in shown]),
    ]
    if against in grid.header:
        grid.repeated.append(f"{against} counts the datasets where it is shown better (+) and worse (−).")
    return grid


def _summary_notes(primary: Standings, shown: list[Standings]) -> Iterator[str]:
    yield from board_notes(primary.board)
    yield from left_out_notes(primary)
    parts = []
    for same in grouped((each for each in shown if each.entries), lambda each: frozenset(each.entries)):
        datasets = counted(len({table.dataset for table in same[0].entries}), "dataset")
        parts.append(f"{datasets} for {listed(each.label for each in same)}")
    if len(parts) > 1:
        yield f"The means cover different datasets: {'; '.join(parts)}."
    # If no table could have earned a mark, the lack of marks must not read as a lack of differences.
    tested = ([primary.contrast(entrant, table) for entrant in primary.ranked] for table in primary.entries)
    if needed := min((seeds_wanted(list(filter(None, tests))) for tests in tested if any(tests)), default=0):
        yield f"With so few seeds, no difference on one dataset is significant; for these methods it takes {needed}."


def _mean_cell(standings: Standings, entrant: Entrant) -> TextCell:
    mean = standings.mean(entrant)
    causes = [entries[entrant] for entries in standings.entries.values() if mean]
    return TextCell(marked(mean), mark=_forfeit_mark(*causes))


def _by_dataset(standings: Standings, order: list[Entrant]) -> TextGrid:
    board, metric, tables = standings.board, standings.metric, standings.entries
    rows: list[Row] = [
        [
            with_traits(entrant),
            *(_cell(standings, entrant, table) for table in tables),
            *_rank_cells(standings, entrant),
        ]
        for entrant in order
    ]
    rows += _constant_rows([constant_mean(table, metric) for table in tables])
    header = ["Method", *map(board.name, tables), "Mean rank" if standings.sign else None, "Win rate"]
    title = standings.label + (" (lower is better)" if standings.sign < 0 else "")
    grid = TextGrid(title, header, rows, list(left_out_notes(standings)), "the first place", stacked=True, whole=True)
    grid.repeated = ["A cell is the mean over seeds.", *_legend(grid, board, [metric])]
    if any(cell.mark in _TEST_MARKS.values() for cell in grid.cells):
        grid.repeated.append(
            f"+ and − mark better and worse than {board.reference}: paired by seed, at 5% after Holm's "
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
    text = marked(summary)
    if summary.std is not None and len(standings.entries) <= _MOST_WITH_SPREAD:
        text += f"±{number(summary.std)}"
    if mark:
        return TextCell(text, alert=True, mark=mark)
    places, test = standings.places.get(table, {}), standings.contrast(entrant, table)
    first = len(set(places.values())) > 1 and places[entrant] == min(places.values())
    # As in one dataset's table, nothing is praised that the constant model matches, or that only a bound puts first.
    sound = not entrant.columns[table].dominated(metric) and summary.side(-standings.sign) is not None
    return TextCell(text, first and sound, mark=_TEST_MARKS.get(test.outcome, "") if test else "")


def _legend(grid: TextGrid, board: Board, metrics: list[str]) -> Iterator[str]:
    marks = {cell.mark for cell in grid.cells}
    yield from (f"{mark} {text}" for mark, text in _FORFEITS.values() if mark in marks)
    yield from mark_legend(grid, metrics)
    if len(grid.rows) > len(board.entrants):
        yield f"{CONSTANT} gives everyone the commonest class."
    yield from trait_notes(board.entrants)


def board_findings(standings: Standings) -> list[str]:
    """The first stands alone, so it holds both the leader and how little that may mean."""
    name, means, test = standings.label, standings.mean_ranks, standings.test
    if test is None:
        lack = "there is only one method to rank" if means else f"no dataset has a usable {name}"
        return [f"Nothing is compared: {lack}."]
    top = min(means.values())
    leaders = [entrant for entrant, mean in means.items() if mean == top]
    lead = f"{listed(leaders, _MOST_NAMED)} {'has' if len(leaders) == 1 else 'share'} the best mean rank on {name}"
    lead += f", {top:.2f} among {counted(len(means), 'method')} on {counted(test.datasets, 'dataset')}."
    friedman = f"Friedman's p {'' if test.p_value < 0.001 else '= '}{probability(test.p_value)}"
    level = [entrant for entrant, mean in means.items() if mean != top and not test.separates(top, mean)]
    if test.datasets < FEWEST_DATASETS:
        found = [f"{lead} That is no evidence of an order: it takes {FEWEST_DATASETS} datasets to show one."]
    elif not test.significant:
        found = [f"{lead} The order could be chance ({friedman})."]
    else:
        doubt = (
            f"The lead over {listed(level, _MOST_NAMED)} could be chance."
            if level
            else "The lead is too large to be chance."
        )
        apart = f"more than {test.critical_difference:.2f} apart (Nemenyi's test, at 5%)"
        evidence = f"The methods differ ({friedman}), and two are told apart when their mean ranks are {apart}."
        if (reference := standings.board.reference) in means:
            told = [entrant for entrant, mean in means.items() if test.separates(mean, means[reference])]
            above = [entrant for entrant in told if means[entrant] < means[reference]]
            evidence += f" Shown to rank above {reference.label}: {listed(above, _MOST_NAMED) or 'none'}."
            if below := told[len(above) :]:  # the best come first
                evidence += f" Below it: {listed(below, _MOST_NAMED)}."
        found = [f"{lead} {doubt}", evidence]
    if merit_metric(standings.metric) != standings.metric:
        found.append(f"A rank on {name} alone does not count what a method loses in accuracy.")
    elif constant := standings.constant_mean:
        figures = filter(None, map(standings.mean, means))
        if count := sum(standings.sign * (constant.value - each.value) >= 0 for each in figures):
            found.append(
                f"Giving everyone the commonest class has a mean {name} of {number(constant.value)}, which "
                f"{count} of the {len(means)} ranked methods {'does' if count == 1 else 'do'} not beat."
            )
    for leader in leaders[:3]:
        if weak := {
            table.dataset: None
            for table, column in leader.columns.items()
            if table in standings.entries and column.dominated(standings.metric)
        }:
            found[0] += f" On {listed(weak)}, {leader.label} does no better than giving everyone the commonest class."
    return found


def board_notes(board: Board) -> Iterator[str]:
    """Who takes no part, and every collapse and failure, whichever metrics are shown."""
    if counts := sorted({len(column.records) for table in board.tables for column in table.working}):
        yield f"Seeds for each dataset: {listed(counts)}."
    yield from tuning_notes(board.entrants)
    if board.declined:
        first, everyone = board.declined[0], listed(board.declined, _MOST_NAMED)
        why = reasons(first.records[:1])
        yield f"Left out for declining {board.model} everywhere: {everyone}. {first.label}'s reason: {why}."
    if board.untrained:
        yield "Mitigated models, outside models and decisions are not ranked."
    if collapsed := [_where(each, each.collapsed) for each in board.entrants if each.collapsed]:
        yield f"Collapsed to nearly one decision, which looks fair and is of no use: {'; '.join(collapsed)}."
    for entrant in board.entrants:
        for runs in grouped(entrant.broken, lambda record: record.status):
            yield f"{runs[0].status.capitalize()}: {_where(entrant, runs)}: {reasons(runs[:1])}."


def _where(entrant: Entrant, runs: list[Record]) -> str:
    return f"{entrant.label} on {_datasets(runs)} ({counted(len(runs), 'run')})"


def _datasets(runs: Iterable[Record]) -> str:
    names = dict.fromkeys(run.planted.get("table", run.dataset) for run in runs)
    return listed(names) if len(names) <= 3 else counted(len(names), "dataset")


def left_out_notes(standings: Standings) -> Iterator[str]:
    """The datasets and methods that have no rank on this metric."""
    board, name = standings.board, standings.label
    if undefined := [board.name(table) for table in board.tables if table not in standings.entries]:
        yield f"No method has {name} on {listed(undefined)}, so that is left out."
    hopeless = [board.name(table) for table in standings.entries if table not in standings.places]
    if hopeless and standings.sign:
        yield f"Every method forfeits {listed(hopeless)}, so that is left out of the ranks."
    if lacking := listed(map(with_traits, standings.unranked), _MOST_NAMED):
        yield f"Unranked for having no {name} on any dataset: {lacking}."


def board_warnings(standings: Standings) -> Iterator[str]:
    """What makes the contest unequal."""
    board, name = standings.board, standings.label
    yield from contest_warnings(board)
    if runs := board.unshared:
        text = (
            f"Some methods have fewer seeds than others on {_datasets(runs)}. Only the seeds that all share are used, "
            f"which leaves out {counted(len(runs), 'run')}."
        )
        if faulty := [method_label(run.method) for run in runs if run.status != "ok" or run.collapsed]:
            text += f" Of those, {len(faulty)} failed or collapsed ({listed(dict.fromkeys(faulty))})."
        yield text
    if apart := [
        table.first
        for table in board.tables
        if len({frozenset(run.seed for run in column.records) for column in table.working}) > 1
    ]:
        yield f"The methods share no seed on {_datasets(apart)}, so their ranks compare different splits."
    if lacks := [
        f"{entrant.label} was not run on {listed(absent, 4)}"
        for entrant in standings.ranked
        if (absent := [board.name(table) for table, row in standings.entries.items() if row[entrant] == MISSING])
    ]:
        yield f"{listed(lacks, _MOST_LACKS, '; ')}. A method ranks last where it was not run."
    if twins := dict.fromkeys(table.dataset for table in board.tables if table.variant):
        yield (
            f"The runs on {listed(twins)} differ in their training, rows or audit, and only like runs are "
            "compared. Run every method with the same settings, in a results folder of their own."
        )
    remedy = "Name another with --against."
    if board.reference is None and len(board.entrants) > 1:
        wanted = wanted_reference(board.tables[0])
        yield f"{wanted} has no result here, so nothing is tested against it. {remedy}"
    elif board.reference in standings.unranked and standings.ranked:
        yield f"The method that the others are tested against has no {name}. {remedy}"
    if sampled := {
        entrant: None
        for table in standings.entries
        for entrant in standings.ranked
        if (summary := standings.summary(entrant, table)) and summary.side(-standings.sign) is None
    }:
        yield f"Counterparts were only sampled for {listed(sampled, _MOST_NAMED)}, so {name} and its ranks may flatter."
    releases = {run.versions.get("fairbench", "") for run in board.records} - {""}
    if len(releases) > 1:
        yield f"The runs come from several releases of fairbench: {listed(sorted(releases))}."


def record_warnings(board: Board) -> dict[Note, list[Record]]:
    """Every warning that the records hold, with the runs that hold it."""
    holders = defaultdict(list)
    for record in board.records:
        for warning in record.warnings:
            holders[warning].append(record)
    # Thousands of runs share a few warnings, so only the first to hold each is asked for its note.
    return {runs[0].note(warning): runs for warning, runs in holders.items()}


def shortened_warnings(board: Board, said: set[str]) -> list[str]:
    """An example of each kind of the records' warnings, but for those `said` already, to which it adds.

    Those that only some methods have come first: they can change the order, where the others bear on all alike.
    """
    held = {note: runs for note, runs in record_warnings(board).items() if note not in said}
    said.update(held)
    everyone = {run.method for run in board.records if run.status == "ok"}
    lines = []
    for same in grouped(held, lambda note: broad_code(note.code)):
        example, runs = same[0], [run for note in same for run in held[note]]
        methods = dict.fromkeys(run.method for run in runs)
        general = methods.keys() >= everyone
        who = "On" if general else f"{listed(map(method_label, methods), 4)}, on"
        where, source = _datasets(runs), _datasets(held[example])
        origin = "" if source == where else f", from {source}"
        like = f" (One of {len(same)} like it{origin}.)" if len(same) > 1 else ""
        lines.append((general, -len(runs), f"{who} {where}: {example}{like}"))
    found = [text for *_, text in sorted(lines)]
    if rest := found[_MOST_KINDS:]:
        found[_MOST_KINDS:] = [
            f"The records hold {counted(len(rest), 'more kind')} of warning. --format json lists them all."
        ]
    return found
