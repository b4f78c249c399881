"""CSV and JSON: the same statistics as the tables, unrounded, for other programs."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from typing import Any

from fairbench.reporting.formats.across_exports import RANK_FIELDS, board_content, rank_lines
from fairbench.reporting.sections.assembly import build, warnings
from fairbench.reporting.view import View
from fairbench.results.comparison import TRAITS, ResultColumn, ResultTable, fixed_options, reasons
from fairbench.results.evidence import contrasts, difference
from fairbench.results.fairea import region_names
from fairbench.results.readings import interval, read
from fairbench.results.records import FORMAT, Record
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


def to_json(records: Sequence[Record], view: View, verdicts: Sequence[Verdict]) -> str:
    content: dict[str, Any] = {
        "format": FORMAT,
        "title": view.title,
        "primary": view.metric(view.primary),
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
        content["findings"] = [text for section in build(records, view, ()).sections for text in section.findings]
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def to_csv(records: Sequence[Record], view: View) -> str:
    """One line for each column and metric. A column with no figures still has one, for its status."""
    fields, lines = (RANK_FIELDS, rank_lines(records, view)) if view.across else (_CSV_FIELDS, _lines(records, view))
    stream = io.StringIO()
    writer = csv.DictWriter(stream, fields, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _inert(line.get(name)) for name in fields} for line in lines)
    return stream.getvalue()


def _lines(records: Sequence[Record], view: View) -> Iterator[dict[str, Any]]:
    for table in (_table(table, view) for table in view.tables(records)):
        for column in table["columns"]:
            for metric, figures in (column["metrics"] or {"": {}}).items():
                yield table | column | figures | {"metric": metric, "sensitive": "+".join(table["sensitive"])}


def _inert(value: object) -> object:
    return spreadsheet_safe(printable(value)) if isinstance(value, str) else value


def _table(table: ResultTable, view: View) -> dict[str, Any]:
    primary, reference = view.metric(view.primary), table.reference
    metrics = list(dict.fromkeys([*view.rows(table), primary]))
    best = {metric: table.best(metric) for metric in metrics}
    tests = {test.column: test for test in contrasts(table, primary)}
    regions = region_names(table, view.metric("fta"))
    columns = []
    for column in table.columns:
        figures = {
            metric: found
            | {"best": column in best[metric], "constant": _mean(column.constant, metric)}
            | _published(table, view, column, metric)
            for metric in metrics
            if (found := _figures(column, table, metric))
        }
        if test := tests.get(column):
            figures[primary] |= {"p_value": test.p_value, "p_holm": test.p_holm, "finding": test.outcome}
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
                "runs": len(column.records),
                "failed": len(column.broken),
                "collapsed": len(column.collapsed),
                "fairea": regions.get(column),
                "dominated": column.dominated(),
                **{trait: column.declares(trait) for trait in TRAITS},
                "budget": column.budget,
                "metrics": figures,
            }
        )
    return {
        "dataset": table.dataset,
        "sensitive": table.sensitive,
        "model": table.model,
        "variant": table.variant,
        "reference": reference.label if reference else None,
        "columns": columns,
        "constant": table.constant and {metric: _mean(table.constant, metric) for metric in metrics},
        "fixed_test": table.fixed_test,
        "notes": table.notes,
        "warnings": warnings(table),
    }


def _published(table: ResultTable, view: View, column: ResultColumn, metric: str) -> dict[str, Any]:
    for entry in view.quoted(table):
        if text := view.quotation(entry, column.method, metric):
            mean, _, spread = text.partition("±")
            std = float(spread) if spread else None
            return {"published": float(mean), "published_std": std, "published_source": entry.source}
    return {}


def _mean(column: ResultColumn | None, metric: str) -> float | None:
    return summary.mean.value if column and (summary := column.summary(metric)) else None


def _figures(column: ResultColumn, table: ResultTable, metric: str) -> dict[str, Any]:
    summary, reference = column.summary(metric), table.reference
    if summary is None:
        return {}
    mean = summary.mean
    figures = {"n": summary.n, "mean": mean.value, "std": summary.std}
    figures |= {"low": mean.low, "high": mean.high}
    if len(column.ok) == 1 and (ends := interval(column.ok[0], metric)):
        figures |= {"interval_low": ends[0], "interval_high": ends[1]}
    if (earlier := column.ok[0].baseline) and (reading := read(earlier, metric)):
        figures["baseline"] = reading.value
    if reference and column is not reference and (gap := difference(column, reference, metric, table.overlap)):
        low, high = gap.interval or (None, None)
        figures |= {"pairs": gap.n, "difference": gap.mean, "difference_low": low, "difference_high": high}
    return {**figures, "kind": mean.kind}
