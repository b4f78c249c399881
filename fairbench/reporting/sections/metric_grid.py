"""A table's main grid, of metrics by methods, and the notes that say how far to trust it."""

from collections.abc import Iterator, Sequence

from fairbench.reporting.document import Row, TextCell, TextGrid
from fairbench.reporting.sections.score_grids import calibration_note
from fairbench.reporting.sections.unequal_terms import guarantee_notes, trait_marks, trait_notes, tuning_notes
from fairbench.reporting.view import View, mean_of
from fairbench.reporting.wording import UNDEFINED, joined, marked, number, span
from fairbench.results.comparison import ResultColumn, ResultTable, grouped, reasons
from fairbench.results.names import CORNERS, listed, metric_label, metric_of, seed_list
from fairbench.results.readings import interval, read

_BOUNDS = {"≥": "a lower bound", "≤": "an upper bound", "~": "a figure that is not exact"}


def metric_grid(table: ResultTable, view: View) -> TextGrid:
    metrics, columns, first = view.rows(table), table.columns, table.records[0]
    # One audit's figures are read against its intervals and an older model; any table's against the constant model.
    audited = len(table.records) == 1 and first.intervals
    header = [
        "Metric",
        *(column.label + trait_marks(column) + (" !" if column.collapsed else "") for column in columns),
        "95% interval" if audited else None,
        "Baseline" if audited and first.baseline else None,
        table.constant.label if table.constant else None,
    ]
    rows: list[Row] = []
    for metric in metrics:
        best, constant = table.best(metric), mean_of(table.constant, metric)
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
    grid = TextGrid("", header, rows, list(_notes(table, view, metrics)))
    if legend := joined(*_spread_legend(table, metrics), *mark_legend(grid, metrics, "Rows", "the table")):
        grid.notes.insert(0, legend)
    return grid


def mark_legend(grid: TextGrid, metrics: Sequence[str], things: str, source: str) -> Iterator[str]:
    """What the marks on the grid's figures and on the names of its `metrics` mean."""
    for mark, meaning in _BOUNDS.items():
        if any(cell.text.startswith(mark) for cell in grid.cells):
            yield f"{mark} marks {meaning}."
    if any(metric_of(metric).needs == "proxies" for metric in metrics):
        yield f"{things} marked (proxy) are estimates, from counterparts that were learned from {source}."
    if any(metric.startswith(CORNERS) for metric in metrics):
        yield f"{things} marked (corners) try only two counterparts a row, as the paper's code does."


def where_collapsed(column: ResultColumn) -> str:
    return f" in {len(column.collapsed)} of {len(column.ok)} runs" if len(column.ok) > 1 else ""


def _spread_legend(table: ResultTable, metrics: list[str]) -> Iterator[str]:
    if any(len(column.readings(metric)) > 1 for column in table.columns for metric in metrics):
        yield "Mean ± sample standard deviation over n seeds."
        if table.fixed_test:
            yield "Every seed has the same test rows, so ± is seed noise alone: other rows would vary more."


def _runs(column: ResultColumn) -> str:
    if not column.ok:
        return column.status
    return f"{len(column.ok)} of {len(column.records)}" if column.broken else str(len(column.ok))


def _cell(column: ResultColumn, metric: str, best: bool) -> TextCell | str:
    summary = column.summary(metric)
    if summary is None:
        return UNDEFINED if column.ok else column.status
    return TextCell(marked(summary.mean) + ("" if summary.std is None else f"±{number(summary.std)}"), best)


def _notes(table: ResultTable, view: View, metrics: list[str]) -> Iterator[str]:
    yield from table.notes
    if table.constant:
        labels = [column.label for column in table.columns if column.dominated()]
        verb = "is" if len(labels) == 1 else "are"
        beaten = f"{listed(labels)} {verb} no more accurate than that, and {verb} not ranked." if labels else ""
        yield joined(f"{table.constant.label} gives everyone the commonest class.", beaten)
    yield from guarantee_notes(table)
    yield from trait_notes(table.columns)
    for entry in view.quoted(table):
        yield f"Rows marked “{entry.label}” were not measured here. They are quoted from {entry.source.rstrip('.')}."
    if not view.corners:
        yield from _undecided_notes(table)
    for column in table.columns:
        yield from _column_notes(column, metrics)
    if len(table.records) == 1:
        yield calibration_note(table.records[0].calibration)


def _undecided_notes(table: ResultTable) -> Iterator[str]:
    ranges, searched = [], []
    for column in table.columns:
        fair = mean_of(column, "fta")
        if fair and fair.low is None:
            searched.append(column.label)
        elif fair and fair.high not in (None, fair.low):
            ranges.append(f"{column.label} {number(fair.low)} to {number(fair.high)}")
    if ranges:
        yield f"Some rows are undecided, so FTA lies in a range: {', '.join(ranges)}."
    if searched:
        yield f"Counterparts were only sampled for {listed(searched)}, so the true FTA may be lower."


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
    yield from tuning_notes([column])
