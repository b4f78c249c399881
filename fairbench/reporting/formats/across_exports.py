"""A ranking's figures, unrounded, for JSON, CSV and pandas."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from fairbench.reporting.sections.across import summary_metrics
from fairbench.reporting.sections.across_findings import (
    board_findings,
    board_notes,
    board_warnings,
    left_out_notes,
    record_warnings,
)
from fairbench.reporting.view import View
from fairbench.results.comparison import TRAITS, ResultTable, reasons
from fairbench.results.ranking import Board, Entrant
from fairbench.results.readings import Reading
from fairbench.results.records import Record
from fairbench.results.standings import Standings

if TYPE_CHECKING:
    import pandas as pd

RANK_FIELDS = (
    *("model", "metric", "method", "label", "scope", "dataset", "sensitive", "variant"),
    *("n", "mean", "std", "kind", "low", "high", "constant", "rank", "forfeit"),
    *("reference", "difference", "p_value", "p_holm", "finding"),
    *("mean_rank", "win_rate", "better", "worse", "forfeits", "unranked"),
    *("runs", "failed", "collapsed", "budget", *TRAITS),
)


def board_content(board: Board, view: View) -> dict[str, Any]:
    standings = {metric: Standings(board, metric) for metric in summary_metrics(view)}
    primary = standings[view.chosen[0]]
    return {
        "model": board.model,
        "datasets": list(board.datasets),
        "reference": board.reference.label if board.reference else None,
        "findings": board_findings(primary),
        "methods": [
            _identity(entrant) | {"metrics": {name: _overall(each, entrant) for name, each in standings.items()}}
            for entrant in primary.order
        ],
        "declined": [_identity(each) | {"reason": reasons(each.whole.records)} for each in board.declined],
        "metrics": {
            name: {
                "friedman": each.test and asdict(each.test) | {"significant": each.test.significant},
                "constant": each.constant_mean and each.constant_mean.value,
                "notes": left_out_notes(each),
            }
            for name, each in standings.items()
        },
        "notes": board_notes(primary),
        "warnings": board_warnings(primary),
        "record_warnings": [
            {"warning": warning}
            | {f"{key}s": sorted({getattr(run, key) for run in runs}) for key in ("dataset", "method")}
            for warning, runs in record_warnings(board).items()
        ],
    }


def _identity(entrant: Entrant) -> dict[str, Any]:
    whole = entrant.whole
    return {
        "method": whole.method,
        "label": entrant.label,
        **{trait: whole.declares(trait) for trait in TRAITS},
        "budget": whole.budget,
        **_counts(whole.records),
    }


def _counts(runs: list[Record]) -> dict[str, int]:
    failed = sum(run.status != "ok" for run in runs)
    return {"runs": len(runs), "failed": failed, "collapsed": sum(run.collapsed for run in runs)}


def _reading(mean: Reading | None) -> dict[str, Any]:
    figures = (mean.value, mean.kind, mean.low, mean.high) if mean else (None,) * 4
    return dict(zip(("mean", "kind", "low", "high"), figures, strict=True))


def _standing(standings: Standings, entrant: Entrant) -> dict[str, Any]:
    better, worse = standings.tally(entrant)
    return {
        "mean_rank": standings.mean_ranks.get(entrant),
        "win_rate": standings.win_rate(entrant),
        "better": better,
        "worse": worse,
        "forfeits": len(standings.forfeits(entrant)),
        "unranked": standings.unranked.get(entrant),
    }


def _overall(standings: Standings, entrant: Entrant) -> dict[str, Any]:
    tables = [] if entrant in standings.unranked else list(standings.entries)
    return {
        **_reading(standings.mean(entrant)),
        **_standing(standings, entrant),
        "ranks": {dataset: ranks[entrant] for dataset, ranks in standings.ranks.items() if entrant in ranks},
        "settings": [_setting(standings, entrant, table) for table in tables],
    }


def _setting(standings: Standings, entrant: Entrant, table: ResultTable) -> dict[str, Any]:
    entry, constant = standings.entries[table][entrant], standings.constant(table)
    summary, test = entry.summary, standings.contrast(entrant, table)
    found = {
        "dataset": table.dataset,
        "sensitive": table.sensitive,
        "variant": table.variant,
        **_counts(entrant.columns[table].records if table in entrant.columns else []),
        "n": summary.n if summary else 0,
        **_reading(summary.mean if summary else None),
        "std": summary.std if summary else None,
        "constant": constant.mean.value if constant else None,
        "rank": standings.places.get(table, {}).get(entrant),
        "forfeit": entry.forfeit,
    }
    if test:
        found |= {"difference": test.difference.mean, "finding": test.outcome}
        found |= {"p_value": test.p_value, "p_holm": test.p_holm}
    return found


def rank_lines(records: Sequence[Record], view: View) -> Iterator[dict[str, Any]]:
    """For each model, method and metric: a line whose `scope` is 'all', then one for each 'setting'."""
    for content in (board_content(board, view) for board in view.boards(records)):
        shared = {key: content[key] for key in ("model", "reference")}
        for method in content["methods"]:
            for metric, overall in method["metrics"].items():
                line = shared | method | {"metric": metric}
                yield line | overall | {"scope": "all", "constant": content["metrics"][metric]["constant"]}
                for setting in overall["settings"]:
                    yield line | setting | {"scope": "setting", "sensitive": "+".join(setting["sensitive"])}
        for method in content["declined"]:
            yield shared | method | {"scope": "all", "unranked": "declined"}


def rank_frame(records: Sequence[Record], view: View) -> "pd.DataFrame":
    """The summaries of every model, with each method's rank on each dataset as `rank[DATASET]`."""
    import pandas as pd

    rows = []
    for board in view.boards(records):
        standings = {metric: Standings(board, metric) for metric in summary_metrics(view)}
        primary = standings[view.chosen[0]]
        for entrant in primary.order:
            identity = _identity(entrant)
            row = {"model": board.model, "method": identity["method"], "label": entrant.label}
            row |= _standing(primary, entrant)
            row |= {name: _reading(each.mean(entrant))["mean"] for name, each in standings.items()}
            rows.append(row | identity | {f"rank[{name}]": ranks.get(entrant) for name, ranks in primary.ranks.items()})
    return pd.DataFrame(rows)
