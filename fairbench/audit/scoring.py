"""A model's decisions on some rows, turned into the fields of a record."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from fairbench.audit.check import Findings, check, check_linked, choose_kind, try_values
from fairbench.audit.confusion import Outcomes
from fairbench.audit.consistency import Neighbours, consistency
from fairbench.audit.counterpart_gaps import counterpart_gaps, counterpart_intervals
from fairbench.audit.doubts import cautions
from fairbench.audit.groups import Decided, GroupTable, tabulate
from fairbench.audit.guessed import add_outcome_doubts
from fairbench.audit.intervals import Estimates, Interval, wilson
from fairbench.audit.parity import FIGURES
from fairbench.audit.ranking import Scores, ranking_fields, threshold_curve
from fairbench.audit.rates import Rates, number, tally_of
from fairbench.audit.soundness import BY_CHANCE, randomness, unnoticed_reason
from fairbench.audit.subjects import Subject
from fairbench.data.dataset import LABELLED_METRICS, Dataset
from fairbench.data.weights import effective_rows
from fairbench.errors import InputError
from fairbench.notes import Note
from fairbench.results.collapse import nearly_constant
from fairbench.results.names import PROXY_METRICS
from fairbench.results.records import CONFUSION_METRICS

OVER_COUNTERPARTS = ("spd_iv", "eod_iv", "avod_iv")
MODEL_METRICS = (*CONFUSION_METRICS, *OVER_COUNTERPARTS, "fta_linked")

Fields = dict[str, Any]


def score_model(
    subject: Subject,
    rows: Dataset,
    neighbours: Neighbours | None,
    *,
    curve: bool = False,
    undefined: str | None = None,
    findings: Findings | None = None,
) -> Fields:
    """Every metric, with the audit's kind and bounds, the group tables and the reasons for what is undefined.

    `rows` holds exactly the subject's rows. `undefined` is a reason why counterparts would mean nothing for this model.
    `findings` are those of `check_rows`, where the caller has them already.
    """
    own, randomised = subject.expected(), subject.model.randomised
    undefined = BY_CHANCE if randomised else undefined
    fields = score_decisions(own, rows, neighbours, None if randomised else _scores_of(subject, rows, own), curve=curve)
    fields["audit"]["unread"] = unread = subject.unread(rows.counterparts)
    fields |= {"randomised": randomised, "needs_attribute": len(unread) < len(rows.counterparts.names)}
    # A model that ignores an attribute has no FTA to speak of, and is the very one whose proxies matter.
    if rows.proxy_choice and not (undefined and randomness(subject)):
        fields = _with_proxies(fields, subject, rows, own)
    elif rows.proxy_choice:
        fields["metrics"] |= dict.fromkeys(PROXY_METRICS)
        fields["undefined"] |= dict.fromkeys(PROXY_METRICS, undefined)
    if undefined:
        lost = (*MODEL_METRICS, *PROXY_METRICS, "con", "auc") if randomised else MODEL_METRICS
        return _explained(fields, [Note("no_counterparts", undefined, lost)])
    metrics, intervals, audit = fields["metrics"], fields["intervals"], fields["audit"]
    counterparts, outcomes = rows.counterparts, Outcomes.of(own, rows.labels, rows.weights)
    tally = tally_of(rows.labels, len(rows.schema.classes), rows.weights)

    findings = findings or check_rows(subject, rows, own)
    metrics |= outcomes.metrics(findings.fair)
    intervals |= _intervals(findings, outcomes)
    audit |= _audit_fields(findings, outcomes, counterparts.count)
    if not subject.unnoticed:
        fields["corners"] = outcomes.metrics(~try_values(subject, counterparts, counterparts.corners(), own)[0])

    tables = fields["groups"][: len(counterparts.attributes)]
    for index, table in enumerate(tables):
        if counterparts.names[index] in subject.unnoticed:
            table |= dict.fromkeys(OVER_COUNTERPARTS)
            fields["undefined"] |= dict.fromkeys(OVER_COUNTERPARTS, unnoticed_reason(subject, counterparts))
            continue
        gaps = counterpart_gaps(subject, rows, index, findings, own, tally)
        table |= gaps
        table["intervals"] |= counterpart_intervals(gaps, rows, findings.fair, len(table["groups"]))
        alone = counterparts.only([index])
        # A search for each attribute would double the slowest kind of audit, and still bound only one side.
        if len(tables) == 1 or choose_kind(subject, alone) != "sampled":
            found = findings if len(tables) == 1 else check(subject, alone, own, budget=rows.proof_budget)
            _add_figures(table, table, found, outcomes, {"fta": "fta", "tfr": "tfr"})
    worst = {name: _worst(name, [table[name] for table in tables]) for name in OVER_COUNTERPARTS}
    metrics |= worst
    intervals |= counterpart_intervals(worst, rows, findings.fair, sum(len(table["groups"]) for table in tables))
    if findings.tallies is None:
        audit["estimated"] += OVER_COUNTERPARTS

    if counterparts.links:
        linked = check_linked(subject, counterparts, own, rows.proof_budget, unlinked=findings)
        _add_figures(
            metrics, {"intervals": intervals, "bounds": audit["bounds"]}, linked, outcomes, {"fta": "fta_linked"}
        )
    causes = {
        CONFUSION_METRICS: "no prediction is right or none is fair",
        OVER_COUNTERPARTS: "the scored rows lack a class, or an attribute has one group",
    }
    lacking = {
        cause: [name for name in names if metrics[name] is None and name not in fields["undefined"]]
        for names, cause in causes.items()
    }
    reasons = [
        Note("undefined", f"{', '.join(names)}: undefined, because {cause}.", names)
        for cause, names in lacking.items()
        if names
    ]
    return _explained(fields, reasons)


def check_rows(subject: Subject, rows: Dataset, own: np.ndarray) -> Findings:
    """Which of `rows` keep their `own` decisions for every counterpart."""
    tally = tally_of(rows.labels, len(rows.schema.classes), rows.weights)
    return check(subject, rows.counterparts, own, tally, budget=rows.proof_budget)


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
    metrics = {name: _worst(name, [table.figures[name] for table in single]) for name in FIGURES}
    intervals = _headline_intervals(single, [name for name in FIGURES if metrics[name] is not None])
    estimates, majority = _accuracy(decisions, labels, weights)
    if majority is None:
        cause = "no scored row has a label" if schema.label else "they need the true outcome (--label)"
        reasons.insert(
            0,
            Note(
                "no_labels",
                f"ACC, EOD and the other metrics that use outcomes are undefined: {cause}.",
                LABELLED_METRICS,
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
    return _explained(fields, reasons)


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


def _scores_of(subject: Subject, rows: Dataset, own: np.ndarray) -> Scores | None:
    scores = subject.scores() if rows.schema.favored else None
    if scores is None or not np.isfinite(scores).all():
        return None
    favorable = rows.schema.is_favorable(np.arange(len(rows.schema.classes)))
    found = Scores.of_classes(scores, favorable, subject.model.gives == "probabilities")
    total, rule = float(found.probabilities), subject.model.threshold
    cut = total / 2 if rule is None else rule.value if favorable[rule.position] else total - rule.value
    # With more classes, or a rule hidden in the model, no known threshold on this one score makes the decisions.
    explains = ((found.values > cut) == favorable[own])[~np.isclose(found.values, cut, atol=1e-4)].all()
    return replace(found, threshold=cut) if explains else found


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


def _with_proxies(fields: Fields, subject: Subject, rows: Dataset, own: np.ndarray) -> Fields:
    from fairbench.audit.proxies import audit_proxies

    audit = audit_proxies(subject, rows, own)
    fields["metrics"] |= audit.metrics()
    fields["intervals"] |= audit.intervals()
    fields["audit"]["estimated"] += PROXY_METRICS
    for table, attribute in zip(fields["groups"], audit.attributes, strict=False):
        table |= audit.metrics([attribute])
        table["intervals"] |= audit.intervals([attribute])
    if failures := audit.failures():
        fields["undefined"] |= dict.fromkeys(PROXY_METRICS, failures[0])
    return fields | audit.fields(rows.schema.favored) | {"warnings": [*fields["warnings"], *audit.warnings()]}


def _explained(fields: Fields, reasons: Sequence[str]) -> Fields:
    """`fields` with `reasons` among its warnings, and each undefined metric's own under `undefined`."""
    for reason in reasons:
        for name in getattr(reason, "metrics", None) or ():
            if fields["metrics"].get(name) is None:
                fields["undefined"].setdefault(name, str(reason))
    return fields | {"warnings": [*fields["warnings"], *reasons]}


def _worst(name: str, values: Sequence[float | None]) -> float | None:
    """The headline over attributes. It is undefined if any of them is, since the unknown one may be the worst."""
    known = [value for value in values if value is not None]
    return (min if name == "impact_ratio" else max)(known) if len(known) == len(values) else None


def _headline_intervals(tables: Sequence[GroupTable], names: Sequence[str]) -> dict[str, Any]:
    found = [table.intervals(len(tables)) if len(tables) > 1 else table.fields["intervals"] for table in tables]
    return {name: [_worst(name, ends) for ends in zip(*(each[name] for each in found), strict=True)] for name in names}


def _intervals(findings: Findings, outcomes: Outcomes) -> dict[str, Interval]:
    """Intervals that hold however a proof's undecided rows would be settled."""
    intervals = outcomes.intervals(findings.fair)
    if findings.kind == "bounded":
        for name, (low, high) in outcomes.intervals(~findings.biased).items():
            if name in intervals:
                intervals[name] = [min(low, intervals[name][0]), max(high, intervals[name][1])]
    return intervals


def _bounds(findings: Findings, outcomes: Outcomes) -> dict[str, list[float | None]]:
    bounds = outcomes.bounds(findings.proved, findings.biased)
    if findings.kind == "sampled":
        # A search shows bias but never its absence, so it bounds each metric on one side only, or on none.
        for name, (low, high) in bounds.items():
            one_sided = [low, None] if name in ("tbr", "fbr") else [None, high]
            bounds[name] = [None, None] if name in ("fair_recall", "fair_f1") else one_sided
    return bounds


def _is_exact(findings: Findings) -> bool:
    return findings.kind != "sampled" and bool((findings.proved | findings.biased).all())


def _add_figures(
    figures: Fields, beside: Fields, findings: Findings, outcomes: Outcomes, names: dict[str, str]
) -> None:
    """Put some of the matrix's metrics in `figures` under new `names`, and their intervals and bounds `beside` them."""
    metrics, intervals = outcomes.metrics(findings.fair), _intervals(findings, outcomes)
    bounds = {} if _is_exact(findings) else _bounds(findings, outcomes)
    for name, new in names.items():
        figures[new] = metrics[name]
        if name in intervals:
            beside["intervals"][new] = intervals[name]
        if name in bounds:
            beside.setdefault("bounds", {})[new] = bounds[name]


def _audit_fields(findings: Findings, outcomes: Outcomes, count: int | None) -> Fields:
    bounds = _bounds(findings, outcomes)
    fields: Fields = {
        f"{name}_{side}": bounds[name][index]
        for name in ("fta", "tfr")
        for index, side in enumerate(("lower", "upper"))
    }
    if any((counts := outcomes.counts(findings.fair)).values()):
        fields["counts"] = counts
    return fields | {
        "kind": findings.kind,
        "counterparts": count,
        "undecided": int((~findings.proved & ~findings.biased).sum()),
        "bounds": {} if _is_exact(findings) else bounds,
    }
