"""The section of one table: its findings, its metrics by methods, the paired tests, and its warnings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fairbench.reporting.document import ReportSection, Row, TextCell, TextGrid
from fairbench.reporting.sections.audit_grids import calibration_note
from fairbench.reporting.sections.overview import bias, model_findings, where_collapsed
from fairbench.reporting.sections.unequal_terms import (
    contest_warnings,
    guarantee_notes,
    trait_notes,
    tuning_notes,
    wanted_reference,
    with_traits,
)
from fairbench.reporting.view import View
from fairbench.reporting.wording import UNDEFINED, in_full, joined, marked, number, percent, probability, span, subject
from fairbench.results.comparison import ResultColumn, ResultTable, constant_mean, grouped, reasons
from fairbench.results.constant import CONSTANT, merit_metric
from fairbench.results.evidence import BETTER, DOMINATED, NEAR_CONSTANT, WORSE, Difference, contrasts, difference
from fairbench.results.names import CORNERS, counted, listed, metric_label, metric_of, seed_list
from fairbench.results.readings import interval, read
from fairbench.results.statistics import seeds_needed
from fairbench.results.verdicts import Verdict

_MOST_WARNINGS = 20
_MARKS = {
    "±": "Mean ± sample standard deviation over the seeds.",
    "≥": "≥ marks a lower bound.",
    "≤": "≤ marks an upper bound.",
    "~": "~ marks a figure that is not exact.",
}
_MEANINGS = {
    "acc": "the share of correct decisions",
    "fta": "the share of decisions that the sensitive attributes cannot change",
    "tfr": "the share of decisions that are both correct and fair",
}


def table_section(table: ResultTable, view: View, verdicts: Sequence[Verdict]) -> ReportSection:
    """It leaves out the warnings that stand beside one of the `verdicts`."""
    tests = contrasts(table, view.tested)
    grids = [_metric_grid(table, view)]
    if table.reference and tests:
        grids.append(_paired_grid(table, view, table.reference, tests))
    caveats = [caveat for verdict in verdicts if verdict.scope == table.heading for caveat in verdict.caveats]
    warnings = table_warnings(table, caveats)
    return ReportSection(view.heading(table), list(_findings(table, view, tests)), grids, warnings, table)


def _findings(table: ResultTable, view: View, tests: list[Difference]) -> Iterator[str]:
    """The verdict on a table, in plain words that claim no more than the evidence."""
    working = table.working
    if len(working) == 1:
        yield from in_full(model_findings(working[0], view))
    elif working:
        yield from _paired_findings(table, view, tests)
        if collapsed := [column for column in working if column.collapsed]:
            yield (
                f"{listed(collapsed)} gave nearly everyone the same decision in at least one run. "
                "That looks fair and is of no use, so it is not ranked."
            )
    for column in table.columns:
        if not column.ok:
            yield f"{column.label} has no result ({column.status}): {reasons(column.broken)}."
        elif column.broken:
            yield f"{column.label} lacks {len(column.broken)} of its {len(column.records)} runs."


def table_warnings(table: ResultTable, said: Sequence[str] = ()) -> list[str]:
    """Each warning that is not `said` elsewhere, once, with the columns it belongs to unless that is all of them."""
    owners = defaultdict(list)
    found = list(contest_warnings(table))
    if table.against and table.reference is None:
        found.append(f"{wanted_reference(table)} has no result here, so nothing is tested against it.")
    for column in table.columns:
        for warning in dict.fromkeys(note for record in column.records for note in record.notes):
            owners[warning].append(column)
    working = set(table.working)
    for warning, columns in owners.items():
        found.append(warning if working <= set(columns) else f"{listed(columns)}: {warning}")
    if rest := found[_MOST_WARNINGS:]:
        found[_MOST_WARNINGS:] = [f"The records hold {counted(len(rest), 'more warning')}."]
    return [note for note in found if note not in said]


def _metric_grid(table: ResultTable, view: View) -> TextGrid:
    metrics, columns, first = view.rows(table), table.columns, table.first
    # One audit's figures are read against its intervals and an older model; any table's against the constant model.
    alone = len(table.records) == 1
    names = (with_traits(column) + (" !" if column.collapsed else "") for column in columns)
    header = ["Metric", *names, "95% interval" if alone else None, "Baseline" if alone else None, CONSTANT]
    rows: list[Row] = []
    for metric in metrics:
        best, constant = table.best(metric), constant_mean(table, metric)
        cells = [_cell(column, metric, column in best) for column in columns]
        baseline = marked(read(first.baseline, metric)) if first.baseline else ""
        beside = [span(interval(first, metric)), baseline, number(constant.value) if constant else ""]
        rows.append([metric_label(metric), *cells, *beside])
        for entry in view.quoted(table):
            quotations = [view.quotation(entry, column.method, metric) for column in columns]
            if any(quotations):
                rows.append([f"{metric_label(metric.removeprefix(CORNERS))}, {entry.label}", *quotations])
    # Decisions that were handed in, and someone else's model, are no runs of ours.
    if any(column.origin in ("trained", "mitigated") or len(column.records) > 1 or column.broken for column in columns):
        rows.append(["Runs (n)", *(TextCell(_runs(column), alert=bool(column.broken)) for column in columns)])
    if any(counts := [len(column.collapsed) for column in columns]):
        rows.append(["Collapsed", *(TextCell(str(count), alert=count > 0) for count in counts)])
    grid = TextGrid("", header, rows)
    return replace(grid, notes=[joined(*mark_legend(grid, metrics)), *_metric_notes(table, view, metrics)])


def mark_legend(grid: TextGrid, metrics: Sequence[str]) -> Iterator[str]:
    """What the marks on the grid's figures and on the names of its `metrics` mean."""
    for mark, meaning in _MARKS.items():
        if any(mark in cell.text for cell in grid.cells):
            yield meaning
    if any(metric_of(metric).needs == "proxies" for metric in metrics):
        yield "Figures marked (proxy) are estimates, from counterparts that were learned from the table."
    if any(metric.startswith(CORNERS) for metric in metrics):
        yield "Figures marked (corners) try only two counterparts a row, as the paper's code does."


def _runs(column: ResultColumn) -> str:
    if not column.ok:
        return column.status
    return f"{len(column.ok)} of {len(column.records)}" if column.broken else str(len(column.ok))


def _cell(column: ResultColumn, metric: str, best: bool) -> TextCell | str:
    mean = column.mean(metric)
    if mean is None:
        return UNDEFINED if column.ok else column.status
    return TextCell(marked(mean) + ("" if mean.std is None else f"±{number(mean.std)}"), best)


def _metric_notes(table: ResultTable, view: View, metrics: list[str]) -> Iterator[str]:
    if table.fixed_test and any(len(column.ok) > 1 for column in table.columns):
        yield "Every seed has the same test rows, so ± is seed noise alone: other rows would vary more."
    yield from table.notes
    if table.constant:
        weak = [column for column in table.columns if column.dominated()]
        beaten = f"{subject(weak, 'is', 'are')} no more accurate than that, and so not ranked." if weak else ""
        yield joined(f"{CONSTANT} gives everyone the commonest class.", beaten)
    yield from guarantee_notes(table)
    yield from trait_notes(table.columns)
    yield from tuning_notes(table.columns)
    for entry in view.quoted(table):
        yield f"Rows marked “{entry.label}” were not measured here. They are quoted from {entry.source.rstrip('.')}."
    means = {column: fair for column in table.columns if not view.corners and (fair := column.mean("fta"))}
    if ranges := [
        f"{column} {number(fair.low)} to {number(fair.high)}"
        for column, fair in means.items()
        if fair.low is not None and fair.high not in (None, fair.low)
    ]:
        yield f"Some rows are undecided, so FTA lies in a range: {', '.join(ranges)}."
    if searched := [column for column, fair in means.items() if fair.low is None]:
        yield f"Counterparts were only sampled for {listed(searched)}, so the true FTA may be lower."
    for column in table.columns:
        yield from _column_notes(column, metrics)
    if len(table.records) == 1:
        yield calibration_note(table.first.calibration)


def _column_notes(column: ResultColumn, metrics: list[str]) -> Iterator[str]:
    for runs in grouped(column.broken, lambda record: record.status):
        where = f" on {seed_list(run.seed for run in runs)}" if len(runs) < len(column.records) else ""
        status = "is missing" if runs[0].status == "missing" else runs[0].status
        yield f"{column.label} {status}{where}: {reasons(runs)}."
    if column.collapsed:
        yield (
            f"! {column.label} collapsed{where_collapsed(column)}: it gives nearly every row the same decision, "
            "which looks fair and is of no use. It is not ranked."
        )
    for alike in grouped(metrics, lambda metric: len(column.readings(metric))):
        defined = len(column.readings(alike[0]))
        if 0 < defined < len(column.ok):
            names = listed(map(metric_label, alike))
            yield f"{column.label} defines {names} in only {defined} of {len(column.ok)} runs."


def seeds_wanted(tests: list[Difference]) -> int:
    """The fewest seeds with which one of the `tests` could be significant; or 0, if some test has that many."""
    needed = seeds_needed(len(tests), 2)
    return needed if _seeds(tests) < needed else 0


def _seeds(tests: list[Difference]) -> int:
    return max(test.n for test in tests)


def _paired_findings(table: ResultTable, view: View, tests: list[Difference]) -> Iterator[str]:
    primary, reference = view.tested, table.reference
    meaning, best = _MEANINGS.get(primary.removeprefix(CORNERS)), table.best(primary)
    name = joined(metric_label(primary), meaning, by=", ")
    if reference is None or not tests:
        leader = f"The best mean on {name}{',' if meaning else ''} belongs to {listed(best)}."
        lack = f"There is no {wanted_reference(table)} on the same seeds"
        if reference and not reference.readings(primary):
            lack = f"{reference.label} has no {metric_label(primary)}"
        yield joined(leader if best else "", f"{lack}, so no method is tested against it.")
        return

    def changes(column: ResultColumn) -> str:
        return listed(
            f"{metric_label(metric)} {'' if gap.exact else 'about '}{100 * gap.mean:+z.1f} points"
            for metric in dict.fromkeys([primary, view.fta, "acc"])
            if (gap := difference(column, reference, metric))
        )

    columns = [test.column for test in tests]
    by_gain = sorted(tests, key=lambda test: -abs(test.mean))
    seeds = _seeds(tests)
    if better := _found(by_gain, BETTER):
        yield f"{subject(better, 'is', 'are')} better than {reference.label} on {name}."
        how = "has the largest mean gain" if len(better) > 1 else f"against {reference.label}"
        yield f"{better[0].label} {how}: {changes(better[0])}."
    elif len(tests) == seeds == 1 and not columns[0].collapsed:
        yield f"{columns[0].label} against {reference.label}: {changes(columns[0])}."
        yield "That is one run of each, so it is no evidence about the method in general."
    else:
        both = " and the constant model" if _found(tests, DOMINATED, NEAR_CONSTANT) else ""
        yield f"No method is shown to be better than {reference.label}{both} on {name}."
        if needed := seeds_wanted(tests):
            yield f"With {counted(seeds, 'seed')} none could be: that takes {needed}."
            if ahead := [column for column in columns if column in best]:
                yield f"{ahead[0].label} has the best mean: {changes(ahead[0])}."
    constant = constant_mean(table, merit_metric(primary))
    below, level = [column for column in columns if column.dominated(primary)], _found(tests, NEAR_CONSTANT)
    if constant and (below or level):
        score = f"{percent(constant.value)} on {metric_label(merit_metric(primary))}"
        yield joined(
            f"Giving everyone the commonest class is perfectly fair, and scores {score}.",
            f"{subject(below, 'does', 'do')} no better." if below else "",
            f"For {listed(level)}, the lead over it could be chance." if level else "",
        )
    if worse := _found(tests, WORSE):
        yield f"{subject(worse, 'is', 'are')} worse than {reference.label}."
    if own := bias(reference, view, reference.label):
        yield own
    yield from guarantee_notes(table)


def _paired_grid(table: ResultTable, view: View, reference: ResultColumn, tests: list[Difference]) -> TextGrid:
    """Where each method has one run, the changes alone."""
    if _seeds(tests) > 1:
        title, note = f"{metric_label(view.tested)} against {reference.label}", joined(*_test_notes(table, tests))
        header = ["Method", "n", "Change", "95% interval", "p", "Holm p", "Finding"]
        rows: list[Row] = [
            [
                with_traits(test.column),
                str(test.n),
                _gap(test),
                span(test.interval, "+") or UNDEFINED,
                probability(test.p_value),
                probability(test.p_holm),
                TextCell(test.outcome, alert=test.outcome in (WORSE, DOMINATED, "collapsed")),
            ]
            for test in tests
        ]
    else:
        title, note = f"Change from {reference.label}", "One run each, so nothing is tested."
        metrics = dict.fromkeys(["acc", view.fta, view.tested])
        header = ["Method", *map(metric_label, metrics)]
        rows = [
            [with_traits(test.column), *(_gap(difference(test.column, reference, name)) for name in metrics)]
            for test in tests
        ]
    return TextGrid(title, header, rows, [note], repeated=trait_notes([test.column for test in tests]))


def _found(tests: list[Difference], *outcomes: str) -> list[ResultColumn]:
    return [test.column for test in tests if test.outcome in outcomes]


def _gap(gap: Difference | None) -> str:
    return ("" if gap.exact else "~") + number(gap.mean, "+") if gap else UNDEFINED


def _test_notes(table: ResultTable, tests: list[Difference]) -> Iterator[str]:
    yield f"Paired by seed, at 5% after Holm's correction for {counted(len(tests), 'method')}."
    if table.overlap:
        yield "Intervals and tests allow for the rows that seeds share."
    elif table.fixed_test:
        yield "The evidence is about these test rows only."
    if _found(tests, DOMINATED):
        yield f"Dominated: above {table.reference}, but no better than the constant model."
    if _found(tests, NEAR_CONSTANT):
        yield f"Near constant: above {table.reference}, but its lead over the constant model could be chance."
    if needed := seeds_wanted(tests):
        yield f"No difference can be significant with so few seeds; it takes {needed}."
    if not all(test.exact for test in tests):
        yield "~ marks a difference of inexact figures. The test takes the smallest that their bounds allow."
