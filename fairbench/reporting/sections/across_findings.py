"""What a ranking supports and what limits it, in a few lines however many records there are."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from fairbench.notes import Note
from fairbench.reporting.sections.unequal_terms import mixes_versions, search_warnings, tuning_notes, tuning_warnings
from fairbench.reporting.wording import joined, number, probability
from fairbench.results.comparison import ResultColumn, ResultTable, grouped, reasons
from fairbench.results.constant import merit_metric
from fairbench.results.friedman import FEWEST_DATASETS, RankTest
from fairbench.results.migrations import broad_code
from fairbench.results.names import BASE_METHOD, counted, direction, listed, method_label, metric_label
from fairbench.results.ranking import Board, Entrant
from fairbench.results.records import Record
from fairbench.results.standings import MISSING, NO_VALUE, Standings

_MOST_KINDS = 5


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
            f"{test.critical_difference:.2f} apart (Nemenyi's test, at 5%). {_against(standings, test)}".strip(),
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


def _against(standings: Standings, test: RankTest) -> str:
    means, reference = standings.mean_ranks, standings.board.reference
    if reference not in means:
        return ""
    apart = [entrant for entrant, mean in means.items() if test.separates(mean, means[reference])]
    above = [entrant for entrant in apart if means[entrant] < means[reference]]
    below = _labels(apart[len(above) :])  # the best come first
    return joined(
        f"Shown to rank above {reference.label}: {_labels(above) or 'none'}.", below and f"Below it: {below}."
    )


def board_notes(standings: Standings) -> Iterator[str]:
    """Who takes no part, and every collapse and failure, whichever metrics are shown."""
    board = standings.board
    if counts := sorted({len(column.records) for table in board.tables for column in table.columns if column.ok}):
        yield f"Seeds for each dataset: {listed(counts)}."
    yield from tuning_notes([entrant.whole for entrant in board.entrants])
    if board.declined:
        first, everyone = board.declined[0], _labels(board.declined)
        why = reasons(first.whole.records[:1])
        yield f"Left out for declining {board.model} everywhere: {everyone}. {first.label}'s reason: {why}."
    if board.untrained:
        yield "Mitigated models, outside models and decisions are not ranked."
    if collapsed := [_where(each, each.whole.collapsed) for each in board.entrants if each.whole.collapsed]:
        yield f"Collapsed to nearly one decision, which looks fair and is of no use: {'; '.join(collapsed)}."
    for entrant in board.entrants:
        for runs in grouped(entrant.whole.broken, lambda record: record.status):
            yield f"{runs[0].status.capitalize()}: {_where(entrant, runs)}: {reasons(runs[:1])}."


def _where(entrant: Entrant, runs: list[Record]) -> str:
    return f"{entrant.label} on {_datasets(runs)} ({counted(len(runs), 'run')})"


def _datasets(runs: Iterable[Record]) -> str:
    names = dict.fromkeys(run.dataset for run in runs)
    return listed(names) if len(names) <= 3 else counted(len(names), "dataset")


def left_out_notes(standings: Standings) -> Iterator[str]:
    """The datasets and methods that have no rank on this metric."""
    board, name = standings.board, metric_label(standings.metric)
    if undefined := [board.name(table) for table in board.tables if table not in standings.entries]:
        yield f"No method has {name} on {listed(undefined)}, so that is left out."
    hopeless = [board.name(table) for table in standings.entries if table not in standings.places]
    if hopeless and direction(standings.metric):
        yield f"Every method forfeits {listed(hopeless)}, so that is left out of the ranks."
    if lacking := [entrant for entrant, why in standings.unranked.items() if why == NO_VALUE]:
        yield f"Unranked for having no {name} on any dataset: {_labels(lacking)}."


def board_warnings(standings: Standings) -> Iterator[Note]:
    """What makes the contest unequal."""
    board, name = standings.board, metric_label(standings.metric)
    yield from _tuning(board)
    yield from search_warnings([each.whole for each in board.entrants], board.tables)
    lacks = list(_lacks(standings))
    rest = lacks[_MOST_KINDS + 1 :]
    if len(rest) > 1:
        lacks[-len(rest) :] = [Note("not_run", f"{len(rest)} more methods lack a dataset, and rank last there.")]
    yield from lacks
    if twins := dict.fromkeys(table.dataset for table in board.tables if table.variant):
        yield Note(
            "unlike_runs",
            f"The runs on {listed(twins)} differ in their training, rows or audit, and only like runs are compared. "
            "Run every method with the same settings, in a results folder of their own.",
        )
    remedy = "Name another with --against."
    if board.reference is None and len(board.entrants) > 1:
        wanted = method_label((board.tables[0].against or BASE_METHOD).lower())
        yield Note("no_reference", f"{wanted} has no result here, so nothing is tested against it. {remedy}")
    elif board.reference in standings.unranked and standings.ranked:
        yield Note("no_reference", f"The method that the others are tested against has no {name}. {remedy}")
    if sampled := {
        entrant: None
        for table in standings.entries
        for entrant in standings.ranked
        if (summary := standings.summary(entrant, table)) and summary.mean.side(-direction(standings.metric)) is None
    }:
        text = f"Counterparts were only sampled for {_labels(sampled)}, so {name} and its ranks may flatter."
        yield Note("sampled_ranks", text)
    if mixed := [entrant for entrant in board.entrants if any(map(mixes_versions, entrant.columns.values()))]:
        text = f"Runs from different versions of the code are mixed in {_labels(mixed)}. Train them again."
        yield Note("mixed_versions", text)
    releases = {run.versions.get("fairbench", "") for run in board.records} - {""}
    if len(releases) > 1:
        yield Note("mixed_releases", f"The runs come from several releases of fairbench: {listed(sorted(releases))}.")


def _tuning(board: Board) -> Iterator[Note]:
    """The first table's warning, and how many datasets have one."""
    found = {}
    for table in board.tables:
        for note in tuning_warnings(board_columns(board, table)):
            found[table] = note
    if found:
        first, note = next(iter(found.items()))
        everywhere = all(found.get(table) == note for table in board.tables)
        where = f"That is on {board.name(first)}; it was unequal in {len(found)} of {len(board.tables)} columns."
        yield note if everywhere else Note(note.code, f"{note} {where}")


def board_columns(board: Board, table: ResultTable) -> list[ResultColumn]:
    """The columns of one of the board's tables, under the labels that they have across it."""
    return [ResultColumn(each.label, each.columns[table].records) for each in board.entrants if table in each.columns]


def _lacks(standings: Standings) -> Iterator[Note]:
    """The seeds and the datasets that some methods lack."""
    board = standings.board
    if runs := board.unshared:
        text = (
            f"Some methods have fewer seeds than others on {_datasets(runs)}. Only the seeds that all share are used, "
            f"which leaves out {counted(len(runs), 'run')}."
        )
        if faulty := [method_label(run.method) for run in runs if run.status != "ok" or run.collapsed]:
            text += f" Of those, {len(faulty)} failed or collapsed ({listed(dict.fromkeys(faulty))})."
        yield Note("unshared_seeds", text)
    if apart := [
        table.records[0]
        for table in board.tables
        if len({frozenset(run.seed for run in column.records) for column in table.columns if column.ok}) > 1
    ]:
        text = f"The methods share no seed on {_datasets(apart)}, so their ranks compare different splits."
        yield Note("no_shared_seed", text)
    for entrant in standings.ranked:
        absent = [board.name(table) for table, row in standings.entries.items() if row[entrant] == MISSING]
        if absent:
            yield Note("not_run", f"{entrant.label} was not run on {listed(absent, 4)}, and ranks last there.")


def record_warnings(board: Board) -> dict[Note, list[Record]]:
    """Every warning that the records hold, with the runs that hold it."""
    holders = defaultdict(list)
    for record in board.records:
        for note in record.notes:
            holders[note].append(record)
    return holders


def shortened(board: Board, said: set[str]) -> list[Note]:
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
        lines.append((general, -len(runs), Note(example.code, f"{who} {where}: {example}{like}")))
    found = [note for *_, note in sorted(lines)]
    if rest := found[_MOST_KINDS:]:
        text = f"The records hold {counted(len(rest), 'more kind')} of warning. --format json lists them all."
        found[_MOST_KINDS:] = [Note("more_warnings", text)]
    return found
