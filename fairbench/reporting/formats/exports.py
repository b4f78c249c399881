"""CSV and JSON: the same statistics as the tables, unrounded, for other programs."""

import csv
import io
import json
from collections.abc import Iterator, Sequence

from fairbench.reporting.formats.across_exports import (
    RANK_FIELDS,
    board_content,
    contrast_fields,
    rank_lines,
    run_counts,
    summary_fields,
    terms,
)
from fairbench.reporting.sections.assembly import build, table_warnings
from fairbench.reporting.view import View, mean_of
from fairbench.results.comparison import TRAITS, ResultColumn, ResultTable, fixed_options, reasons
from fairbench.results.evidence import contrasts, difference
from fairbench.results.fairea import region_names
from fairbench.results.readings import interval, read
from fairbench.results.records import FORMAT, Fields, Record
from fairbench.results.verdicts import Verdict
from fairbench.text import printable, spreadsheet_safe

_CSV_FIELDS = (
    *("dataset", "sensitive", "model", "variant", "method", "label", "status", "reason", "runs", "failed", "collapsed"),
    *("metric", "n", "mean", "std", "kind", "low", "high", "best"),
    *("reference", "pairs", "difference", "difference_low", "difference_high", "p_value", "p_holm", "finding"),
    *("constant", "dominated", "interval_low", "interval_high", "baseline"),
    *TRAITS,
    *("budget", "published", "published_std", "published_source"),
)


def json_text(content: Fields) -> str:
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def to_json(records: Sequence[Record], view: View, verdicts: Sequence[Verdict]) -> str:
    content: Fields = {
        "format": FORMAT,
        "title": view.title,
        "primary": view.chosen[0],
        "corners": view.corners,
        "pooled": view.pooled,
        "across": view.across,
        "notes": view.notes,
        "tables": [] if view.across else [_table(table, view) for table in view.tables(records)],
        "verdicts": [verdict.as_dict() for verdict in verdicts],
    }
    if view.across:
        content["rankings"] = [board_content(board, view) for board in view.boards(records)]
    elif view.groups and len(records) == 1:
        content["groups"] = records[0].groups
        content |= records[0].model_dump(include={"intervals", "calibration", "thresholds"}, exclude_unset=True)
        content["findings"] = build(records, view).sections[0].findings
    return json_text(content)


def to_csv(records: Sequence[Record], view: View) -> str:
    """One line for each column and metric. A column with no figures still has one, for its status."""
    fields, lines = (RANK_FIELDS, rank_lines) if view.across else (_CSV_FIELDS, _lines)
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(fields)
    writer.writerows([_inert(line.get(name)) for name in fields] for line in lines(records, view))
    return stream.getvalue()


def _lines(records: Sequence[Record], view: View) -> Iterator[Fields]:
    for table in view.tables(records):
        content = _table(table, view)
        for column in content["columns"]:
            for metric, figures in (column["metrics"] or {"": {}}).items():
                yield content | column | figures | {"metric": metric}


def _inert(value: object) -> object:
    """A cell that no spreadsheet would run. The one tuple, of the sensitive attributes, is written as 'sex+race'."""
    if isinstance(value, tuple):
        value = "+".join(value)
    return spreadsheet_safe(printable(value)) if isinstance(value, str) else value


def _table(table: ResultTable, view: View) -> Fields:
    primary = view.chosen[0]
    best = {metric: table.best(metric) for metric in (*view.rows(table), primary)}
    tests = {test.column: test for test in contrasts(table, primary)}
    regions = region_names(table, view.metric("fta"))
    columns = []
    for column in table.columns:
        figures = {
            metric: _figures(table, view, column, metric) | {"best": column in best[metric]}
            for metric in best
            if column.summary(metric)
        }
        if column in tests:
            figures[primary] |= contrast_fields(tests[column])
        columns.append(
            {
                "method": column.method,
                "label": column.label,
                "key": column.records[0].key,
                "origin": column.origin,
                "options": fixed_options(column.records[0]),
                "status": column.status,
                "reason": reasons(column.broken) or None,
                "seeds": [record.seed for record in column.ok],
                **run_counts(column.records),
                "fairea": regions.get(column),
                "dominated": column.dominated(),
                **terms(column),
                "metrics": figures,
            }
        )
    return {
        "dataset": table.dataset,
        "sensitive": table.sensitive,
        "model": table.model,
        "variant": table.variant,
        "reference": table.reference and table.reference.label,
        "columns": columns,
        "constant": table.constant and {metric: _constant(table, metric) for metric in best},
        "fixed_test": table.fixed_test,
        "notes": table.notes,
        "warnings": table_warnings(table),
    }


def _constant(holder: ResultTable | ResultColumn, metric: str) -> float | None:
    mean = mean_of(holder.constant, metric)
    return mean.value if mean else None


def _figures(table: ResultTable, view: View, column: ResultColumn, metric: str) -> Fields:
    first, reference = column.ok[0], table.reference
    figures = summary_fields(column.summary(metric)) | {"constant": _constant(column, metric)}
    if len(column.ok) == 1 and (ends := interval(first, metric)):
        figures["interval_low"], figures["interval_high"] = ends
    if first.baseline and (reading := read(first.baseline, metric)):
        figures["baseline"] = reading.value
    if reference and column is not reference and (gap := difference(column, reference, metric, table.overlap)):
        low, high = gap.interval or (None, None)
        figures |= {"pairs": gap.n, "difference": gap.mean, "difference_low": low, "difference_high": high}
    for entry in view.quoted(table):
        if text := view.quotation(entry, column.method, metric):
            mean, _, spread = text.partition("±")
            std = float(spread) if spread else None
            return figures | {"published": float(mean), "published_std": std, "published_source": entry.source}
    return figures
