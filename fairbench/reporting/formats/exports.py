"""CSV, JSON and pandas: the same figures as the tables, rankings and groups, unrounded, for other programs."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from fairbench.reporting.sections.assembly import build
from fairbench.reporting.sections.board_section import (
    board_findings,
    board_notes,
    board_warnings,
    left_out_notes,
    record_warnings,
)
from fairbench.reporting.sections.disparity import RATIO, attribute_name, interval_of, members
from fairbench.reporting.sections.planted_section import planted_metrics
from fairbench.reporting.sections.table_section import table_warnings
from fairbench.reporting.view import View
from fairbench.results.comparison import TRAITS, Mean, ResultColumn, ResultTable, constant_mean, reasons
from fairbench.results.evidence import Difference, contrasts, difference
from fairbench.results.fairea import region_names
from fairbench.results.ranking import Board, Entrant, Standings
from fairbench.results.readings import Reading, interval, read
from fairbench.results.records import FORMAT, Fields, Record
from fairbench.results.verdicts import Verdict
from fairbench.text import printable, spreadsheet_safe

if TYPE_CHECKING:
    import pandas as pd

_RANK_FIELDS = (
    "model", "metric", "method", "label", "scope", "dataset", "sensitive", "variant",
    "n", "mean", "std", "kind", "low", "high", "constant", "rank", "forfeit",
    "reference", "difference", "p_value", "p_holm", "finding",
    "mean_rank", "win_rate", "better", "worse", "forfeits", "unranked",
    "runs", "failed", "collapsed", "budget", *TRAITS,
)  # fmt: skip
_CSV_FIELDS = (
    "dataset", "sensitive", "model", "variant", "method", "label", "status", "reason", "runs", "failed", "collapsed",
    "metric", "n", "mean", "std", "kind", "low", "high", "best",
    "reference", "pairs", "difference", "difference_low", "difference_high", "p_value", "p_holm", "finding",
    "constant", "dominated", "interval_low", "interval_high", "baseline",
    *TRAITS,
    "budget", "published", "published_std", "published_source",
)  # fmt: skip

_AMOUNTS = ["group", "rows", "mean", "median", "spread", "gap", "percent", "standardised"]
_NEEDED = ["group", "status", "rows", "selected", "rate", RATIO]
_FIGURES = ("rate", RATIO, "reference_ratio", "tpr", "fpr", "auc")
_FACTS = ("below_four_fifths", "p_value", "reference_p_value", "calibration_error", "effective_rows", "small")


def json_text(content: Fields) -> str:
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def to_json(records: Sequence[Record], view: View, verdicts: Sequence[Verdict]) -> str:
    content: Fields = {
        "format": FORMAT,
        "primary": view.tested,
        **_attributes(view, "title", "corners", "pooled", "across", "notes"),
        "tables": [] if view.across else [_table(table, view) for table in view.tables(records)],
        "verdicts": [verdict.as_dict() for verdict in verdicts],
    }
    if planted := _planted_lines(records, view):
        content["planted"] = planted
    if view.across:
        content["rankings"] = [_board(board, view) for board in view.boards(records)]
    elif view.groups and len(records) == 1:
        content["groups"] = records[0].groups
        content |= records[0].model_dump(include={"intervals", "calibration", "thresholds"}, exclude_unset=True)
        content["findings"] = build(records, view).sections[0].findings
    return json_text(content)


def to_csv(records: Sequence[Record], view: View) -> str:
    """One line for each column and metric. A column with no figures still has one, for its status."""
    fields, lines = (_RANK_FIELDS, _rank_lines) if view.across else (_CSV_FIELDS, _lines)
    planted, ordinary = _planted_lines(records, view), list(lines(records, view))
    names = dict.fromkeys([*(() if planted and not ordinary else fields), *(name for line in planted for name in line)])
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([_inert(line.get(name)) for name in names] for line in ordinary + planted)
    return stream.getvalue()


def _planted_lines(records: Sequence[Record], view: View) -> list[Fields]:
    return [line for board in view.planted(records) for line in board.lines(planted_metrics(view))]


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
    primary = view.tested
    best = {metric: table.best(metric) for metric in (*view.rows(table), primary)}
    tests = {test.column: test for test in contrasts(table, primary)}
    regions = region_names(table, view.fta)
    columns = []
    for column in table.columns:
        figures = {
            metric: _figures(table, view, column, metric) | {"best": column in best[metric]}
            for metric in best
            if column.mean(metric)
        }
        if column in tests:
            figures[primary] |= _contrast(tests[column])
        columns.append(
            {
                **_identity(column),
                **_attributes(column, "origin", "status"),
                "key": column.records[0].key,
                "options": column.options,
                "reason": reasons(column.broken) or None,
                "seeds": [record.seed for record in column.ok],
                "fairea": regions.get(column),
                "dominated": column.dominated(),
                "metrics": figures,
            }
        )
    return {
        **_attributes(table, "dataset", "sensitive", "model", "variant", "fixed_test", "notes"),
        "reference": table.reference and table.reference.label,
        "columns": columns,
        "constant": table.constant and {metric: _value(constant_mean(table, metric)) for metric in best},
        "warnings": table_warnings(table),
    }


def _value(reading: Reading | None) -> float | None:
    return reading.value if reading else None


def _figures(table: ResultTable, view: View, column: ResultColumn, metric: str) -> Fields:
    first, reference = column.first, table.reference
    figures = _summary(column.mean(metric)) | {"constant": _value(constant_mean(column, metric))}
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


def _board(board: Board, view: View) -> Fields:
    primary, standings = view.standings(board)
    return {
        "model": board.model,
        "datasets": board.datasets,
        "reference": board.reference and board.reference.label,
        "findings": board_findings(primary),
        "methods": [
            _identity(entrant) | {"metrics": {name: _overall(each, entrant) for name, each in standings.items()}}
            for entrant in primary.order
        ],
        "declined": [_identity(each) | {"reason": reasons(each.records)} for each in board.declined],
        "metrics": {
            name: {
                "friedman": each.test and asdict(each.test) | {"significant": each.test.significant},
                "constant": _value(each.constant_mean),
                "notes": list(left_out_notes(each)),
            }
            for name, each in standings.items()
        },
        "notes": list(board_notes(board)),
        "warnings": list(board_warnings(primary)),
        "record_warnings": [
            {"warning": warning}
            | {f"{key}s": sorted({getattr(run, key) for run in runs}) for key in ("dataset", "method")}
            for warning, runs in record_warnings(board).items()
        ],
    }


def _attributes(holder: object, *names: str) -> Fields:
    """These attributes under their own names; each is None if there is no `holder`."""
    return {name: holder and getattr(holder, name) for name in names}


def _identity(column: ResultColumn) -> Fields:
    """Which method it is, on what terms it competes, and how its runs ended."""
    traits = {trait: column.declares(trait) for trait in TRAITS}
    return _attributes(column, "method", "label") | traits | {"budget": column.budget} | _counts(column.records)


def _counts(runs: list[Record]) -> dict[str, int]:
    failed = sum(run.status != "ok" for run in runs)
    return {"runs": len(runs), "failed": failed, "collapsed": sum(run.collapsed for run in runs)}


def _summary(summary: Mean | None) -> Fields:
    return {"n": summary.n if summary else 0, **_reading(summary), "std": summary and summary.std}


def _contrast(test: Difference) -> Fields:
    return {"difference": test.mean, "finding": test.outcome, "p_value": test.p_value, "p_holm": test.p_holm}


def _reading(mean: Reading | None) -> Fields:
    return {"mean": _value(mean)} | _attributes(mean, "kind", "low", "high")


def _standing(standings: Standings, entrant: Entrant) -> Fields:
    better, worse = standings.tally(entrant)
    return {
        "mean_rank": standings.mean_ranks.get(entrant),
        "win_rate": standings.win_rate(entrant),
        "better": better,
        "worse": worse,
        "forfeits": standings.forfeits(entrant),
        "unranked": standings.unranked.get(entrant),
    }


def _overall(standings: Standings, entrant: Entrant) -> Fields:
    tables = [] if entrant in standings.unranked else list(standings.entries)
    return {
        **_reading(standings.mean(entrant)),
        **_standing(standings, entrant),
        "ranks": {dataset: ranks[entrant] for dataset, ranks in standings.ranks.items() if entrant in ranks},
        "settings": [_setting(standings, entrant, table) for table in tables],
    }


def _setting(standings: Standings, entrant: Entrant, table: ResultTable) -> Fields:
    test = standings.contrast(entrant, table)
    return {
        **_attributes(table, "dataset", "sensitive", "variant"),
        **_counts(entrant.columns[table].records if table in entrant.columns else []),
        **_summary(standings.summary(entrant, table)),
        "constant": _value(constant_mean(table, standings.metric)),
        "rank": standings.places.get(table, {}).get(entrant),
        "forfeit": standings.entries[table][entrant],
        **(_contrast(test) if test else {}),
    }


def _rank_lines(records: Sequence[Record], view: View) -> Iterator[Fields]:
    """For each model, method and metric: a line whose `scope` is 'all', then one for each 'setting'."""
    for board in view.boards(records):
        content = _board(board, view)
        for method in content["methods"]:
            for metric, overall in method["metrics"].items():
                line = content | method | {"metric": metric}
                yield line | overall | {"scope": "all", "constant": content["metrics"][metric]["constant"]}
                for setting in overall["settings"]:
                    yield line | setting | {"scope": "setting"}
        for method in content["declined"]:
            yield content | method | {"scope": "all", "unranked": "declined"}


def rank_frame(records: Sequence[Record], view: View) -> "pd.DataFrame":
    """The summaries of every model, with each method's rank on each dataset as `rank[DATASET]`."""
    import pandas as pd

    rows = _planted_lines(records, view)
    for board in view.boards(records):
        primary, standings = view.standings(board)
        for entrant in primary.order:
            row = {"model": board.model} | _attributes(entrant, "method", "label")
            row |= _standing(primary, entrant)
            row |= {name: _value(each.mean(entrant)) for name, each in standings.items()}
            row |= _identity(entrant)
            rows.append(row | {f"rank[{name}]": ranks.get(entrant) for name, ranks in primary.ranks.items()})
    return pd.DataFrame(rows)


def group_frames(record: Record) -> "dict[str, pd.DataFrame]":
    """Each group table of `record` as a DataFrame, under a name such as "sex" or "race × sex".

    A row is a group, and `status` says what part it takes: "counted" in the headline figures, "left out" as too small,
    or "unknown". Each figure's 95% interval is beside it, as in `rate_low` and `rate_high`.
    """
    import pandas as pd

    frames = {}
    for table in record.groups:
        rows = [group | _interval_ends(group) for group in members(table)]
        if record.amounts:
            frames[attribute_name(table)] = pd.DataFrame(rows, columns=_AMOUNTS)
            continue
        if table.get("unknown") and not table.get("unknown_groups"):
            rows.append({"group": "(unknown)", "status": "unknown", "rows": table["unknown"]})
        figures = [name + end for name in _FIGURES for end in ("", "_low", "_high")]
        frame = pd.DataFrame(rows, columns=[*_NEEDED[:4], *figures, *_FACTS])
        frame = frame.loc[:, frame.notna().any() | frame.columns.isin(_NEEDED)]
        frames[attribute_name(table)] = frame.astype({"selected": "Int64", "rate": float, RATIO: float})
    return frames


def group_frame(record: Record) -> "pd.DataFrame":
    """Every table of `group_frames` in one, with its name in a first column, `attribute`."""
    import pandas as pd

    if not (frames := group_frames(record)):
        return pd.DataFrame(columns=["attribute", *_NEEDED])
    return pd.concat(frames, names=["attribute"]).reset_index(0).reset_index(drop=True)


def _interval_ends(group: Fields) -> Fields:
    return {
        name + side: end
        for name in _FIGURES
        for side, end in zip(("_low", "_high"), interval_of(group, name), strict=False)
    }
