"""What a report says about each table: its grids, notes and warnings."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from fairbench.notes import not_taken
from fairbench.reporting.document import (
    BOUND_NOTES,
    UNDEFINED,
    Document,
    ReportSection,
    TextCell,
    TextGrid,
    marked,
    marked_mean,
    number,
    probability,
)
from fairbench.reporting.sections.across import board_sections
from fairbench.reporting.sections.group_grids import group_grids
from fairbench.reporting.sections.overview import guarantee_notes, overview
from fairbench.reporting.sections.proxy_grids import proxy_grids
from fairbench.reporting.sections.repair_section import repair_findings, repair_grids, repair_pair
from fairbench.reporting.sections.score_grids import calibration_note, score_grids
from fairbench.reporting.sections.table_findings import findings
from fairbench.reporting.sections.traits import trait_marks, trait_notes
from fairbench.reporting.sections.unequal_terms import search_warnings, sweep_warnings, tuning_notes, tuning_warnings
from fairbench.reporting.view import View
from fairbench.results.comparison import ResultColumn, ResultTable, grouped, reasons
from fairbench.results.evidence import (
    BETTER,
    DOMINATED,
    NEAR_CONSTANT,
    WORSE,
    Contrast,
    Difference,
    contrasts,
    difference,
)
from fairbench.results.metrics import PROXY_METRICS
from fairbench.results.names import CORNERS, counted, listed, method_label, metric_label, seed_list
from fairbench.results.readings import interval, read, unread
from fairbench.results.records import Record
from fairbench.results.statistics import seeds_needed
from fairbench.results.verdicts import Verdict

# What the report of one record adds to its metrics, in order.
RECORD_GRIDS: tuple[Callable[[Record], list[TextGrid]], ...] = (
    group_grids,
    lambda record: proxy_grids(vars(record)),
    score_grids,
)
_MOST_WARNINGS = 20


def build(records: Sequence[Record], view: View, verdicts: Sequence[Verdict]) -> Document:
    if view.across:
        return Document(view.title, board_sections(view.boards(records), view), verdicts, view.notes, audit=False)
    if pair := repair_pair(records):
        table = view.tables(pair[1:])[0]
        # The cautions are among the findings, at the top.
        others = [warning for warning in warnings(table) if warning not in pair[1].repair["cautions"]]
        section = ReportSection(heading(table, view), table, repair_findings(*pair), repair_grids(*pair), others)
        return Document(view.title, [section], verdicts, view.notes, audit=True)
    sections, audit = [], view.groups and len(records) == 1
    for table in (shown := view.tables(records)):
        tests = contrasts(table, view.metric(view.primary))
        grids = [_metric_grid(table, view), *_paired_grids(table, view, tests)]
        if audit:
            grids += [grid for make in RECORD_GRIDS for grid in make(records[0])]
        said = {caveat for verdict in verdicts if verdict.scope == table.heading for caveat in verdict.caveats}
        if audit and table.columns[0].readings("fta"):
            said |= set(map(not_taken, unread(records[0])))
        others = [warning for warning in warnings(table) if warning not in said]
        sections.append(ReportSection(heading(table, view), table, findings(table, view, tests), grids, others))
    working = [column for table in shown for column in table.columns if audit and column.ok]
    return Document(view.title, sections, verdicts, view.notes, audit, overview(working[0], view) if working else None)


def heading(table: ResultTable, view: View) -> str:
    return table.heading + (", two-corner check" if view.corners else "")


def _metric_grid(table: ResultTable, view: View) -> TextGrid:
    metrics, columns = view.rows(table), table.columns
    rows = []
    for metric in metrics:
        best = table.best(metric)
        rows.append([TextCell(metric_label(metric)), *(_cell(column, metric, column in best) for column in columns)])
    # Decisions that were handed in, and someone else's model, are no runs of ours.
    if any(column.origin in ("trained", "mitigated") or len(column.records) > 1 or column.broken for column in columns):
        rows.append([TextCell("Runs (n)"), *(TextCell(_runs(column), alert=bool(column.broken)) for column in columns)])
    if any(column.collapsed for column in columns):
        counts = [len(column.collapsed) for column in columns]
        rows.append([TextCell("Collapsed"), *(TextCell(str(count), alert=count > 0) for count in counts)])
    cells = [cell for row in rows for cell in row[1:]]
    beside = _beside(table, metrics)
    for index, row in enumerate(rows):
        row += [TextCell(texts[index] if index < len(metrics) else "") for texts in beside.values()]
    rows[: len(metrics)] = [
        line for metric, row in zip(metrics, rows, strict=False) for line in (row, *_quoted(table, view, metric, row))
    ]
    legend = ["Mean ± sample standard deviation over n seeds."] if any("±" in cell.text for cell in cells) else []
    if legend and table.fixed_test:
        legend.append("Every seed has the same test rows, so ± is seed noise alone: other rows would vary more.")
    legend += [text for mark, text in BOUND_NOTES.items() if any(cell.text.startswith(mark) for cell in cells)]
    if set(metrics) & set(PROXY_METRICS):
        legend.append("Rows marked (proxy) are estimates, from counterparts that were learned from the table.")
    if any(metric.startswith(CORNERS) for metric in metrics):
        legend.append("Rows marked (corners) try only two counterparts a row, as the paper's code does.")
    notes = [" ".join(legend), *table.notes, _constant_note(table), *guarantee_notes(columns)]
    notes += trait_notes(columns)
    notes += [
        f"Rows marked “{entry.label}” were not measured here. They are quoted from {entry.source.rstrip('.')}."
        for entry in view.quoted(table)
    ]
    notes += _audit_notes(table, view)
    notes += [note for column in columns for note in _column_notes(column, metrics)]
    notes += [calibration_note(table.records[0])] if len(table.records) == 1 else []
    header = [
        "Metric",
        *(column.label + trait_marks(column) + (" !" if column.collapsed else "") for column in columns),
    ]
    header += beside
    best_note = "marks the best mean, which alone is no evidence." if any(cell.best for cell in cells) else ""
    return TextGrid("", header, rows, list(filter(None, notes)), best_note)


def _quoted(table: ResultTable, view: View, metric: str, ours: list[TextCell]) -> list[list[TextCell]]:
    """The rows of published figures that go under `ours`."""
    rows = []
    for entry in view.quoted(table):
        texts = [view.quotation(entry, column.method, metric) for column in table.columns]
        if any(texts):
            texts = [f"{metric_label(metric.removeprefix(CORNERS))}, {entry.label}", *texts]
            rows.append([*map(TextCell, texts), *[TextCell("")] * (len(ours) - len(texts))])
    return rows


def _beside(table: ResultTable, metrics: list[str]) -> dict[str, list[str]]:
    """What the methods' figures are read against: a text for each of `metrics`, under each heading."""
    beside = {}
    if len(table.records) == 1 and (record := table.records[0]).intervals:
        ends = [interval(record, metric) for metric in metrics]
        beside["95% interval"] = ["" if each is None else " to ".join(map(number, each)) for each in ends]
        if record.baseline:
            readings = [read(record.baseline, metric) for metric in metrics]
            beside["Baseline"] = [UNDEFINED if each is None else marked(each) for each in readings]
    if constant := table.constant:
        summaries = map(constant.summary, metrics)
        beside[constant.label] = [number(summary.mean.value) if summary else "" for summary in summaries]
    return beside


def _constant_note(table: ResultTable) -> str:
    if table.constant is None:
        return ""
    note = f"{table.constant.label} gives everyone the commonest class."
    if labels := [column.label for column in table.columns if column.dominated()]:
        verb = "is" if len(labels) == 1 else "are"
        note += f" {listed(labels)} {verb} no more accurate than that, and {verb} not ranked."
    return note


def _runs(column: ResultColumn) -> str:
    if not column.ok:
        return column.status
    return f"{len(column.ok)} of {len(column.records)}" if column.broken else str(len(column.ok))


def _cell(column: ResultColumn, metric: str, best: bool) -> TextCell:
    summary = column.summary(metric)
    if summary is None:
        return TextCell(UNDEFINED if column.ok else column.status)
    return TextCell(marked_mean(summary) + ("" if summary.std is None else f"±{number(summary.std)}"), best)


def _audit_notes(table: ResultTable, view: View) -> list[str]:
    if view.corners:
        return []
    ranges, searched = [], []
    for column in table.columns:
        summary = column.summary("fta")
        if summary and summary.mean.low is None:
            searched.append(column.label)
        elif summary and summary.mean.high is not None and summary.mean.low != summary.mean.high:
            ranges.append(f"{column.label} {number(summary.mean.low)} to {number(summary.mean.high)}")
    notes = [f"Some rows are undecided, so FTA lies in a range: {', '.join(ranges)}."] if ranges else []
    if searched:
        notes.append(f"Counterparts were only sampled for {listed(searched)}, so the true FTA may be lower.")
    return notes


def _column_notes(column: ResultColumn, metrics: list[str]) -> list[str]:
    notes = []
    for runs in grouped(column.broken, lambda record: record.status):
        where = f" on {seed_list(run.seed for run in runs)}" if len(runs) < len(column.records) else ""
        status = "is missing" if runs[0].status == "missing" else runs[0].status
        notes.append(f"{column.label} {status}{where}: {reasons(runs)}.")
    if column.collapsed:
        where = f" in {len(column.collapsed)} of {len(column.ok)} runs" if len(column.ok) > 1 else ""
        notes.append(
            f"! {column.label} collapsed{where}: it gives nearly every row the same decision, "
            "which looks fair and is of no use. It is not ranked."
        )
    for alike in grouped(metrics, lambda metric: len(column.readings(metric))):
        if 0 < (defined := len(column.readings(alike[0]))) < len(column.ok):
            names = listed(map(metric_label, alike))
            notes.append(f"{column.label} defines {names} in only {defined} of {len(column.ok)} runs.")
    return notes + tuning_notes([column])


def _paired_grids(table: ResultTable, view: View, tests: list[Contrast]) -> list[TextGrid]:
    reference = table.reference
    primary = view.metric(view.primary)
    if reference is None or not tests:
        return []
    traits = trait_notes([test.column for test in tests])
    if all(test.difference.n == 1 for test in tests):
        metrics = list(dict.fromkeys(["acc", view.metric("fta"), primary]))
        rows = [
            [
                TextCell(test.column.label + trait_marks(test.column)),
                *(TextCell(_gap(difference(test.column, reference, name))) for name in metrics),
            ]
            for test in tests
        ]
        header = ["Method", *map(metric_label, metrics)]
        untested = ["One run each, so nothing is tested."]
        return [TextGrid(f"Change from {reference.label}", header, rows, untested, repeated=traits)]
    rows = [
        [
            TextCell(test.column.label + trait_marks(test.column)),
            TextCell(str(test.difference.n)),
            TextCell(_gap(test.difference)),
            TextCell(_interval(test.difference)),
            TextCell(probability(test.p_value)),
            TextCell(probability(test.p_holm)),
            TextCell(test.outcome, alert=test.outcome in (WORSE, DOMINATED, "collapsed")),
        ]
        for test in tests
    ]
    notes = [f"Paired by seed, at 5% after Holm's correction for {counted(len(tests), 'method')}."]
    if table.overlap:
        notes.append("Intervals and tests allow for the rows that seeds share.")
    elif table.fixed_test:
        notes.append("The evidence is about these test rows only.")
    if any(test.outcome == DOMINATED for test in tests):
        notes.append(f"Dominated: above {reference.label}, but no better than the constant model.")
    if any(test.outcome == NEAR_CONSTANT for test in tests):
        notes.append(f"Near constant: above {reference.label}, but its lead over the constant model could be chance.")
    needed = seeds_needed(len(tests), 2)
    if max(test.difference.n for test in tests) < needed and not any(t.outcome in (BETTER, WORSE) for t in tests):
        notes.append(f"No difference can be significant with so few seeds; it takes {needed}.")
    if not all(test.difference.exact for test in tests):
        notes.append("~ marks a difference of inexact figures. The test takes the smallest that their bounds allow.")
    header = ["Method", "n", "Change", "95% interval", "p", "Holm p", "Finding"]
    title = f"{metric_label(primary)} against {reference.label}"
    return [TextGrid(title, header, rows, [" ".join(notes)], repeated=traits)]


def _gap(gap: Difference | None) -> str:
    return UNDEFINED if gap is None else ("" if gap.exact else "~") + number(gap.mean, "+")


def _interval(gap: Difference) -> str:
    return UNDEFINED if gap.interval is None else " to ".join(number(end, "+") for end in gap.interval)


def warnings(table: ResultTable) -> list[str]:
    """Each distinct warning once, with the columns it belongs to unless that is all of them."""
    owners: dict[str, dict[str, None]] = defaultdict(dict)
    found = tuning_warnings(table.columns) + search_warnings(table.columns) + sweep_warnings([table])
    if table.against and table.reference is None:
        found.append(f"{method_label(table.against.lower())} has no result here, so nothing is tested against it.")
    for column in table.columns:
        if len({record.fingerprint for record in column.ok} - {""}) > 1:
            found.append(f"{column.label} mixes runs from different versions of the code. Train them again.")
        for record in column.records:
            for warning in record.warnings:
                owners[warning][column.label] = None
    working = {column.label for column in table.columns if column.ok}
    for warning, labels in owners.items():
        found.append(warning if labels.keys() >= working else f"{listed(labels)}: {warning}")
    if len(found) > _MOST_WARNINGS:
        found[_MOST_WARNINGS:] = [f"The records hold {counted(len(found) - _MOST_WARNINGS, 'more warning')}."]
    return found
