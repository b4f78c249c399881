"""What a ranking supports and what limits it, in a few lines however many records there are."""

import re
from collections.abc import Iterable

from fairbench.reporting.document import number, probability
from fairbench.reporting.sections.unequal_terms import search_warnings, sweep_warnings, tuning_notes, tuning_warnings
from fairbench.results.comparison import ResultColumn, grouped, reasons
from fairbench.results.constant import merit_metric
from fairbench.results.friedman import FEWEST_DATASETS
from fairbench.results.names import BASE_METHOD, counted, direction, listed, method_label, metric_label
from fairbench.results.ranking import Board, Entrant
from fairbench.results.records import Record
from fairbench.results.standings import MISSING, NO_VALUE, Standings

_MOST_KINDS = 5
_PARTICULARS = re.compile(r"(?<!\w)'[^']*'|“[^”]*”|\d[\d,.]*")


def _labels(entrants: Iterable[Entrant]) -> str:
    return listed((entrant.label for entrant in entrants), 20)


def board_findings(standings: Standings) -> list[str]:
    """The first stands alone, so it holds both the leader and how little that may mean."""
    name, means, test = metric_label(standings.metric), standings.mean_ranks, standings.test
    if test is None:
        lack = "there is only one method to rank" if means else f"no dataset has a usable {name}"
        return [f"Nothing is compared: {lack}."]
    top = min(means.values())
    leaders = [entrant for entrant, mean in means.items() if mean == top]
    lead = f"{_labels(leaders)} {'has' if len(leaders) == 1 else 'share'} the best mean rank on {name}"
    lead += f", {top:.2f} among {counted(len(means), 'method')} on {counted(test.datasets, 'dataset')}."
    friedman = f"Friedman's p {'' if test.p_value < 0.001 else '= '}{probability(test.p_value)}"
    level = [entrant for entrant, mean in means.items() if mean != top and not test.separates(top, mean)]
    if test.datasets < FEWEST_DATASETS:
        found = [f"{lead} That is no evidence of an order: it takes {FEWEST_DATASETS} datasets to show one."]
    elif not test.significant:
        found = [f"{lead} The order could be chance ({friedman})."]
    else:
        doubt = f"The lead over {_labels(level)} could be chance." if level else "The lead is too large to be chance."
        found = [
            f"{lead} {doubt}",
            f"The methods differ ({friedman}), and two are told apart when their mean ranks are more than "
            f"{test.critical_difference:.2f} apart (Nemenyi's test, at 5%). {_against(standings)}".strip(),
        ]
    if merit_metric(standings.metric) != standings.metric:
        found.append(f"A rank on {name} alone does not count what a method loses in accuracy.")
    elif constant := standings.constant_mean:
        figures = [mean.value for entrant in means if (mean := standings.mean(entrant))]
        if below := sum(direction(standings.metric) * (constant.value - each) >= 0 for each in figures):
            found.append(
                f"Giving everyone the commonest class has a mean {name} of {number(constant.value)}, which "
                f"{below} of the {len(means)} ranked methods {'does' if below == 1 else 'do'} not beat."
            )
    for leader in leaders[:3]:
        columns = {table: column for table, column in leader.columns.items() if table in standings.entries}
        if weak := {table.dataset: None for table, column in columns.items() if column.dominated(standings.metric)}:
            found[0] += f" On {listed(weak)}, {leader.label} does no better than giving everyone the commonest class."
    return found


def _against(standings: Standings) -> str:
    means, test, reference = standings.mean_ranks, standings.test, standings.board.reference
    if test is None or reference is None or reference not in means:
        return ""
    apart = [entrant for entrant, mean in means.items() if test.separates(mean, means[reference])]
    above, below = ([each for each in apart if (means[each] < means[reference]) == side] for side in (True, False))
    text = f"Shown to rank above {reference.label}: {_labels(above) or 'none'}."
    return text + (f" Below it: {_labels(below)}." if below else "")


def board_notes(standings: Standings) -> list[str]:
    """Who takes no part, and every collapse and failure, whichever metrics are shown."""
    board = standings.board
    counts = sorted({len(column.records) for table in board.tables for column in table.columns if column.ok})
    notes = [f"Seeds for each dataset: {listed(map(str, counts))}."] if counts else []
    notes += tuning_notes([entrant.whole for entrant in board.entrants])
    if board.declined:
        first, everyone = board.declined[0], _labels(board.declined)
        why = reasons(first.whole.records[:1])
        notes.append(f"Left out for declining {board.model} everywhere: {everyone}. {first.label}'s reason: {why}.")
    if board.untrained:
        notes.append("Mitigated models, outside models and decisions are not ranked.")
    if collapsed := [_where(each, each.whole.collapsed) for each in board.entrants if each.whole.collapsed]:
        notes.append(f"Collapsed to nearly one decision, which looks fair and is of no use: {'; '.join(collapsed)}.")
    for entrant in board.entrants:
        for runs in grouped(entrant.whole.broken, lambda record: record.status):
            notes.append(f"{runs[0].status.capitalize()}: {_where(entrant, runs)}: {reasons(runs[:1])}.")
    return notes


def _where(entrant: Entrant, runs: list[Record]) -> str:
    return f"{entrant.label} on {_datasets(runs)} ({counted(len(runs), 'run')})"


def _datasets(runs: Iterable[Record]) -> str:
    names = list(dict.fromkeys(run.dataset for run in runs))
    return listed(names) if len(names) <= 3 else counted(len(names), "dataset")


def left_out_notes(standings: Standings) -> list[str]:
    """The datasets and methods that have no rank on this metric."""
    board, name, notes = standings.board, metric_label(standings.metric), []
    if undefined := [board.name(table) for table in board.tables if table not in standings.entries]:
        notes.append(f"No method has {name} on {listed(undefined)}, so that is left out.")
    hopeless = [board.name(table) for table in standings.entries if table not in standings.places]
    if hopeless and direction(standings.metric):
        notes.append(f"Every method forfeits {listed(hopeless)}, so that is left out of the ranks.")
    if lacking := [entrant for entrant, why in standings.unranked.items() if why == NO_VALUE]:
        notes.append(f"Unranked for having no {name} on any dataset: {_labels(lacking)}.")
    return notes


def board_warnings(standings: Standings) -> list[str]:
    """What makes the contest unequal."""
    board, name = standings.board, metric_label(standings.metric)
    unequal = _tuning(board) + search_warnings([each.whole for each in board.entrants]) + sweep_warnings(board.tables)
    found = _seeds(board)
    for entrant in standings.ranked:
        absent = [board.name(table) for table, row in standings.entries.items() if row[entrant].forfeit == MISSING]
        if absent:
            found.append(f"{entrant.label} was not run on {listed(absent, 4)}, and ranks last there.")
    if len(found) > _MOST_KINDS + 2:
        found[_MOST_KINDS + 1 :] = [f"{len(found) - _MOST_KINDS - 1} more methods lack a dataset, and rank last there."]
    if twins := list(dict.fromkeys(table.dataset for table in board.tables if table.variant)):
        found.append(
            f"The runs on {listed(twins)} differ in their training, rows or audit, and only like runs are compared. "
            "Run every method with the same settings, in a results folder of their own."
        )
    if board.reference is None and len(board.entrants) > 1:
        wanted = method_label((board.tables[0].against or BASE_METHOD).lower())
        found.append(f"{wanted} has no result here, so nothing is tested against it. Name another with --against.")
    elif board.reference in standings.unranked and standings.ranked:
        found.append(f"The method that the others are tested against has no {name}. Name another with --against.")
    sign = direction(standings.metric)
    if sampled := {
        entrant: None
        for entries in standings.entries.values()
        for entrant, entry in entries.items()
        if entry.summary and entry.summary.mean.side(-sign) is None
    }:
        found.append(f"Counterparts were only sampled for {_labels(sampled)}, so {name} and its ranks may flatter.")
    return unequal + found + _versions(board)


def _tuning(board: Board) -> list[str]:
    """The first table's warning, and how many datasets have one."""
    found = {}
    for table in board.tables:
        columns = [
            ResultColumn(each.label, each.columns[table].records) for each in board.entrants if table in each.columns
        ]
        if warnings := tuning_warnings(columns):
            found[table] = warnings[0]
    if not found:
        return []
    first, everywhere = next(iter(found)), len(found) == len(board.tables) and len(set(found.values())) == 1
    where = f" That is on {board.name(first)}; it was unequal in {len(found)} of {len(board.tables)} columns."
    return [found[first] + where * (not everywhere)]


def _seeds(board: Board) -> list[str]:
    found = []
    if runs := board.unshared:
        faulty = [run for run in runs if run.status != "ok" or run.collapsed]
        owners = listed(dict.fromkeys(method_label(run.method) for run in faulty))
        found.append(
            f"Some methods have fewer seeds than others on {_datasets(runs)}. Only the seeds that all share are used, "
            f"which leaves out {counted(len(runs), 'run')}."
            + f" Of those, {len(faulty)} failed or collapsed ({owners})."
            * bool(faulty)
        )
    apart = [
        table.records[0]
        for table in board.tables
        if len({frozenset(run.seed for run in column.records) for column in table.columns if column.ok}) > 1
    ]
    if apart:
        found.append(f"The methods share no seed on {_datasets(apart)}, so their ranks compare different splits.")
    return found


def _versions(board: Board) -> list[str]:
    found = []
    if mixed := [
        entrant
        for entrant in board.entrants
        if any(len({run.fingerprint for run in column.ok} - {""}) > 1 for column in entrant.columns.values())
    ]:
        found.append(f"Runs from different versions of the code are mixed in {_labels(mixed)}. Train them again.")
    if len(releases := {run.versions.get("fairbench", "") for run in board.records} - {""}) > 1:
        found.append(f"The runs come from several releases of fairbench: {listed(sorted(releases))}.")
    return found


def record_warnings(board: Board) -> dict[str, list[Record]]:
    """Every warning that the records hold, with the runs that hold it."""
    pairs = [(warning, record) for record in board.records for warning in record.warnings]
    return {same[0][0]: [record for _, record in same] for same in grouped(pairs, lambda pair: pair[0])}


def shortened(board: Board, said: set[str]) -> list[str]:
    """An example of each kind of the records' warnings, but for those `said` already, to which it adds.

    Those that only some methods have come first: they can change the order, where the others bear on all alike.
    """
    held = {warning: runs for warning, runs in record_warnings(board).items() if warning not in said}
    said.update(held)
    everyone = {run.method for run in board.records if run.status == "ok"}
    lines = []
    for same in grouped(held, lambda warning: tuple(_PARTICULARS.sub("", warning).split()[:5])):
        runs, example = [run for warning in same for run in held[warning]], held[same[0]]
        methods = dict.fromkeys(run.method for run in runs)
        general = methods.keys() >= everyone
        who = "On" if general else f"{listed(map(method_label, methods), 4)}, on"
        where = _datasets(runs)
        origin = f", from {_datasets(example)}" * (_datasets(example) != where)
        like = f" (One of {len(same)} like it{origin}.)" * (len(same) > 1)
        lines.append((general, -len(runs), f"{who} {where}: {same[0]}{like}"))
    found = [text for *_, text in sorted(lines)]
    if len(found) > _MOST_KINDS:
        more = counted(len(found) - _MOST_KINDS, "more kind")
        found[_MOST_KINDS:] = [f"The records hold {more} of warning. --format json lists them all."]
    return found
