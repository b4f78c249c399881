"""A ranking's figures, unrounded, for JSON, CSV and pandas."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from fairbench.reporting.sections.across_findings import (
    board_findings,
    board_notes,
    board_warnings,
    left_out_notes,
    record_warnings,
)
from fairbench.reporting.view import View
from fairbench.results.comparison import TRAITS, ResultColumn, ResultTable, Summary, reasons
from fairbench.results.evidence import Contrast
from fairbench.results.ranking import Board, Entrant
from fairbench.results.readings import Reading
from fairbench.results.records import Fields, Record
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


def board_content(board: Board, view: View) -> Fields:
    primary, standings = view.standings(board)
    return {
        "model": board.model,
        "datasets": list(board.datasets),
        "reference": board.reference and board.reference.label,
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
                "notes": list(left_out_notes(each)),
            }
            for name, each in standings.items()
        },
        "notes": list(board_notes(primary)),
        "warnings": list(board_warnings(primary)),
        "record_warnings": [
            {"warning": warning}
            | {f"{key}s": sorted({getattr(run, key) for run in runs}) for key in ("dataset", "method")}
            for warning, runs in record_warnings(board).items()
        ],
    }


def terms(column: ResultColumn) -> Fields:
    """The terms on which a method competes."""
    return {trait: column.declares(trait) for trait in TRAITS} | {"budget": column.budget}


def run_counts(runs: list[Record]) -> dict[str, int]:
    failed = sum(run.status != "ok" for run in runs)
    return {"runs": len(runs), "failed": failed, "collapsed": sum(run.collapsed for run in runs)}


def summary_fields(summary: Summary | None) -> Fields:
    if summary is None:
        return {"n": 0, **_reading(None), "std": None}
    return {"n": summary.n, **_reading(summary.mean), "std": summary.std}


def contrast_fields(test: Contrast) -> Fields:
    return {"difference": test.difference.mean, "finding": test.outcome, "p_value": test.p_value, "p_holm": test.p_holm}


def _identity(entrant: Entrant) -> Fields:
    whole = entrant.whole
    return {"method": whole.method, "label": entrant.label} | terms(whole) | run_counts(whole.records)


def _reading(mean: Reading | None) -> Fields:
    return {"mean": mean and mean.value} | {name: getattr(mean, name, None) for name in ("kind", "low", "high")}


def _standing(standings: Standings, entrant: Entrant) -> Fields:
    better, worse = standings.tally(entrant)
    return {
        "mean_rank": standings.mean_ranks.get(entrant),
        "win_rate": standings.win_rate(entrant),
        "better": better,
        "worse": worse,
        "forfeits": len(standings.forfeits(entrant)),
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
    constant, test = standings.constant(table), standings.contrast(entrant, table)
    return {
        "dataset": table.dataset,
        "sensitive": table.sensitive,
        "variant": table.variant,
        **run_counts(entrant.columns[table].records if table in entrant.columns else []),
        **summary_fields(standings.summary(entrant, table)),
        "constant": constant and constant.mean.value,
        "rank": standings.places.get(table, {}).get(entrant),
        "forfeit": standings.entries[table][entrant],
        **(contrast_fields(test) if test else {}),
    }


def rank_lines(records: Sequence[Record], view: View) -> Iterator[Fields]:
    """For each model, method and metric: a line whose `scope` is 'all', then one for each 'setting'."""
    for board in view.boards(records):
        content = board_content(board, view)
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

    rows = []
    for board in view.boards(records):
        primary, standings = view.standings(board)
        for entrant in primary.order:
            row: Fields = {"model": board.model, "method": entrant.whole.method, "label": entrant.label}
            row |= _standing(primary, entrant)
            row |= {name: _reading(each.mean(entrant))["mean"] for name, each in standings.items()}
            row |= _identity(entrant)
            rows.append(row | {f"rank[{name}]": ranks.get(entrant) for name, ranks in primary.ranks.items()})
    return pd.DataFrame(rows)
