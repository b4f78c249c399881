"""The figures that need no model: only its decisions on some rows, and perhaps its scores."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from fairbench.audit.consistency import Neighbours, consistency
from fairbench.audit.doubts import cautions
from fairbench.audit.group_tables import Decided, GroupTable, tabulate
from fairbench.audit.guessed import add_outcome_doubts
from fairbench.audit.intervals import Estimates, wilson
from fairbench.audit.parity import FIGURES
from fairbench.audit.rates import Rates, number
from fairbench.audit.score_metrics import Scores, ranking_fields, threshold_curve
from fairbench.data.dataset import Dataset
from fairbench.data.weights import effective_rows
from fairbench.errors import InputError
from fairbench.notes import Note
from fairbench.results.collapse import nearly_constant
from fairbench.results.metrics import labelled_metrics

Fields = dict[str, Any]


def score_decisions(
    decisions: np.ndarray,
    rows: Dataset,
    neighbours: Neighbours | None,
    scores: Scores | None = None,
    *,
    curve: bool = False,
) -> Fields:
    """The metrics that need no model, from `decisions` [rows]. With `curve`, also the data for figures.

    From chances [rows, classes] in their place, the rates are expectations, and there is no CON.
    """
    schema, labels, weights, drawn = rows.schema, rows.labels, rows.weights, decisions.ndim == 2
    favorable = schema.is_favorable(np.arange(len(schema.classes)))
    selected = decisions @ favorable if drawn else schema.is_favorable(decisions)
    if weights is not None and not weights.any():
        raise InputError(f"Every scored row has a weight of 0 in {rows.description.weights!r}, so there is no rate.")
    decided = Decided(decisions, labels, schema.classes, schema.favorable, weights)
    tables, reasons = tabulate(rows.groupings, decided, rows.description.min_group)
    single = tables[: len(rows.sensitive)]
    metrics = {name: worst_of(name, [table.figures[name] for table in single]) for name in FIGURES}
    intervals = _headline_intervals(single, [name for name in FIGURES if metrics[name] is not None])
    estimates, majority = _accuracy(decisions, labels, weights)
    if majority is None:
        cause = "no scored row has a label" if schema.label else "they need the true outcome (--label)"
        reasons.insert(
            0,
            Note(
                "no_labels",
                f"ACC, EOD and the other metrics that use outcomes are undefined: {cause}.",
                labelled_metrics(),
            ),
        )
    if schema.favored:
        estimates["positive_rate"] = wilson(Rates.among(selected, weights=weights))
    else:
        reasons.append(
            Note(
                "no_favorable",
                "positive_rate is undefined: no class is named favorable (--favorable).",
                ["positive_rate", "auc"],
            )
        )
    metrics |= {name: number(each.value) for name, each in estimates.items()}
    intervals |= {name: ends for name, each in estimates.items() if (ends := each.interval)}
    metrics["con"] = consistency(neighbours, decisions, weights) if neighbours and not drawn else None
    if metrics["con"] is None and not drawn:
        reasons.append(
            Note(
                "no_neighbours",
                "con is undefined: it needs five rows, and feature columns to find their neighbours by.",
                ["con"],
            )
        )

    sampled = neighbours.sampled_rows if neighbours and not drawn else None
    fields: Fields = {
        "metrics": metrics,
        "intervals": intervals,
        "groups": [table.fields for table in tables],
        "audit": {"estimated": ["con"], "con_rows": sampled} if sampled else {"estimated": []},
        "warnings": [caution for table in single for caution in cautions(table)],
        "undefined": {},
        "collapsed": is_collapsed(decisions, labels, len(schema.classes), weights),
        "majority_rate": majority,
        "favorable_classes": [schema.classes[position] for position in schema.favored],
    }
    if rows.guessed:
        add_outcome_doubts(fields, tables, rows.guessed)
    if len(schema.favored) > 1:  # moving people between two good outcomes selects nobody differently
        good = np.where(labels < 0, -1, schema.is_favorable(labels))
        sides = np.stack([1 - selected, selected], axis=1) if drawn else selected.astype(np.intp)
        fields["collapsed"] |= is_collapsed(sides, good, 2, weights)
    if fields["collapsed"]:
        same = "chances" if drawn else "decision"
        fields["warnings"].append(f"Collapsed: nearly every row gets the same {same}, which is fair only trivially.")
    if weights is not None:
        fields["weights"] = {"column": rows.description.weights, "effective_rows": effective_rows(weights)}
    if scores and majority is not None:
        _add_ranking(fields, scores, rows, single, curve)
    if scores and curve:
        fields["thresholds"] = threshold_curve(scores, rows, single)
    return explained(fields, reasons)


def is_collapsed(decisions: np.ndarray, labels: np.ndarray, classes: int, weights: np.ndarray | None = None) -> bool:
    """Whether `decisions` [rows], or the chances of each [rows, classes], are as good as constant."""
    estimates, majority = _accuracy(decisions, labels, weights)
    if decisions.ndim == 2:
        # One lottery for everyone is as empty as one decision. For chances of 0 and 1, this is the share below.
        typical = np.quantile(decisions, 0.5, axis=0, weights=weights, method="inverted_cdf")
        others = float(np.average(np.abs(decisions - typical).max(axis=1), weights=weights))
    else:
        shares = np.bincount(decisions, weights)
        others = 1 - shares.max() / shares.sum()
    balanced = number(estimates["balanced_acc"].value) if estimates else None
    return nearly_constant(others, majority, balanced, classes)


def _accuracy(
    decisions: np.ndarray, labels: np.ndarray, weights: np.ndarray | None
) -> tuple[dict[str, Estimates], float | None]:
    """ACC and balanced ACC, and the accuracy of always predicting the commonest class. Nothing, without labels."""
    right = decisions == labels if decisions.ndim == 1 else decisions[np.arange(len(labels)), labels]
    recalls = [Rates.among(right, labels == each, weights) for each in np.unique(labels[labels >= 0])]
    if not (recalls := [recall for recall in recalls if recall.whole]):
        return {}, None
    accuracy = Rates.among(right, labels >= 0, weights)
    estimates = {"acc": wilson(accuracy), "balanced_acc": reduce(add, map(wilson, recalls)) * (1 / len(recalls))}
    return estimates, float(max(recall.whole for recall in recalls) / sum(recall.whole for recall in recalls))


def _add_ranking(fields: Fields, scores: Scores, rows: Dataset, tables: Sequence[GroupTable], curve: bool) -> None:
    """AUC and calibration, overall and for each group of each attribute."""
    good, labelled = rows.schema.is_favorable(rows.labels), rows.labels >= 0
    found = ranking_fields(scores, np.flatnonzero(labelled), good, rows.weights)
    fields["metrics"]["auc"], fields["calibration"] = found["auc"], found["calibration"]
    fields["intervals"] |= found["intervals"]
    for table in tables:
        for code, group in enumerate(table.fields["groups"]):
            found = ranking_fields(scores, np.flatnonzero(labelled & (table.codes == code)), good, rows.weights)
            group |= {"auc": found["auc"], "calibration_error": found["calibration"]["error"]}
            group["intervals"] |= found["intervals"]
            if curve:
                named = {"attribute": table.attributes[0], "group": group["values"][0]}
                fields.setdefault("calibration_by_group", []).append(named | found["calibration"])


def explained(fields: Fields, reasons: Sequence[str]) -> Fields:
    """`fields` with `reasons` among its warnings, and each undefined metric's own under `undefined`."""
    for reason in reasons:
        for name in getattr(reason, "metrics", None) or ():
            if fields["metrics"].get(name) is None:
                fields["undefined"].setdefault(name, str(reason))
    return fields | {"warnings": [*fields["warnings"], *reasons]}


def worst_of(name: str, values: Sequence[float | None]) -> float | None:
    """The headline over attributes. It is undefined if any of them is, since the unknown one may be the worst."""
    known = [value for value in values if value is not None]
    return (min if name == "impact_ratio" else max)(known) if len(known) == len(values) else None


def _headline_intervals(tables: Sequence[GroupTable], names: Sequence[str]) -> dict[str, Any]:
    found = [table.intervals(len(tables)) if len(tables) > 1 else table.fields["intervals"] for table in tables]
    return {
        name: [worst_of(name, ends) for ends in zip(*(each[name] for each in found), strict=True)] for name in names
    }
