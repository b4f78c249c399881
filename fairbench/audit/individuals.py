"""The analysis of individuals: whose decision would change with only their sensitive attributes."""

from fairbench.audit.case import Case
from fairbench.audit.check import Findings, check, check_linked, choose_kind, try_values
from fairbench.audit.counterpart_gaps import counterpart_gaps, counterpart_intervals
from fairbench.audit.decision_metrics import explain_undefined
from fairbench.audit.fairness_matrix import Outcomes
from fairbench.audit.intervals import Interval
from fairbench.audit.untestable import OVER_COUNTERPARTS, unnoticed_reason
from fairbench.notes import Note
from fairbench.results.metrics import CONFUSION_METRICS, METRICS
from fairbench.results.records import Fields


def analyse(case: Case, fields: Fields) -> None:
    """The fairness confusion matrix and the gaps over counterparts, with the audit's kind and bounds."""
    subject, rows = case.subject, case.dataset
    fields["audit"]["unread"] = subject.unread
    fields |= {"randomised": subject.model.randomised, "needs_attribute": len(subject.unread) < len(rows.sensitive)}
    if case.untestable:
        explain_undefined(fields, [case.untestable])
        return
    metrics, intervals, audit = fields["metrics"], fields["intervals"], fields["audit"]
    counterparts, outcomes = subject.counterparts, Outcomes.of(subject.own, rows.labels, rows.weights)
    findings = case.findings
    metrics |= outcomes.metrics(findings.fair)
    intervals |= _intervals(findings, outcomes)
    audit |= _audit_fields(findings, outcomes, counterparts.count)
    if not subject.unnoticed:
        fields["corners"] = outcomes.metrics(try_values(subject, counterparts.corners()).fair)

    tables = fields["groups"][: len(counterparts.attributes)]
    for index, table in enumerate(tables):
        if counterparts.names[index] in subject.unnoticed:
            table |= dict.fromkeys(OVER_COUNTERPARTS)
            fields["undefined"] |= dict.fromkeys(OVER_COUNTERPARTS, unnoticed_reason(subject))
            continue
        gaps = counterpart_gaps(case, index)
        table |= gaps
        table["intervals"] |= counterpart_intervals(gaps, case, len(table["groups"]))
        alone = subject.only_attributes([index])
        # A search for each attribute would double the slowest kind of audit, and still bound only one side.
        if len(tables) == 1 or choose_kind(alone) != "sampled":
            found = findings if len(tables) == 1 else check(alone)
            _add_figures(table, table, found, outcomes, {"fta": "fta", "tfr": "tfr"})
    worst = {name: METRICS[name].worst([table[name] for table in tables]) for name in OVER_COUNTERPARTS}
    metrics |= worst
    intervals |= counterpart_intervals(worst, case, sum(len(table["groups"]) for table in tables))
    if findings.tallies is None:
        audit["estimated"] += OVER_COUNTERPARTS

    if counterparts.links:
        linked = check_linked(subject, unlinked=findings)
        beside = {"intervals": intervals, "bounds": audit["bounds"]}
        _add_figures(metrics, beside, linked, outcomes, {"fta": "fta_linked"})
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
    explain_undefined(fields, reasons)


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
    return findings.kind != "sampled" and not findings.undecided.any()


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
        "undecided": int(findings.undecided.sum()),
        "bounds": {} if _is_exact(findings) else bounds,
    }
