"""A model's decisions on some rows, turned into the fields of a record."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairbench.audit.check import Findings, check, check_linked, choose_kind, try_values
from fairbench.audit.consistency import Neighbours
from fairbench.audit.counterpart_gaps import counterpart_gaps, counterpart_intervals
from fairbench.audit.decision_metrics import explained, score_decisions, worst_of
from fairbench.audit.fairness_matrix import Outcomes
from fairbench.audit.intervals import Interval
from fairbench.audit.rates import tally_of
from fairbench.audit.score_metrics import Scores
from fairbench.audit.soundness import BY_CHANCE, randomness, unnoticed_reason
from fairbench.audit.subjects import Subject
from fairbench.data.dataset import Dataset
from fairbench.notes import Note
from fairbench.results.metrics import CONFUSION_METRICS, PROXY_METRICS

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
        return explained(fields, [Note("no_counterparts", undefined, lost)])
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
    worst = {name: worst_of(name, [table[name] for table in tables]) for name in OVER_COUNTERPARTS}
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
    return explained(fields, reasons)


def check_rows(subject: Subject, rows: Dataset, own: np.ndarray) -> Findings:
    """Which of `rows` keep their `own` decisions for every counterpart."""
    tally = tally_of(rows.labels, len(rows.schema.classes), rows.weights)
    return check(subject, rows.counterparts, own, tally, budget=rows.proof_budget)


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
