"""The analysis of individuals: whose decision would change with only their sensitive attributes."""

from fairbench.audit.case import Case
from fairbench.audit.check import Findings, check, check_linked, choose_kind, try_values
from fairbench.audit.counterpart_gaps import counterpart_gaps, counterpart_intervals
from fairbench.audit.fairness_matrix import Outcomes
from fairbench.audit.outcomes import explain_undefined
from fairbench.audit.people import evidence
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
    counterparts, findings = subject.counterparts, case.findings
    outcomes = Outcomes.of(subject.own, rows.labels, evidence(rows, subject.own, findings.fair))
    matrix, ranges, bounds = _measure(findings, outcomes)
    metrics |= matrix
    intervals |= ranges
    for name in ("fta", "tfr"):
        audit[f"{name}_lower"], audit[f"{name}_upper"] = bounds.get(name, [matrix[name]] * 2)
    counts = outcomes.counts({"fair": findings.fair, "biased": ~findings.fair}, rows.counts)
    if any(counts.values()):
        audit["counts"] = counts
    audit |= {
        "kind": findings.kind,
        "counterparts": counterparts.count,
        "undecided": int(findings.undecided.sum()),
        "bounds": bounds,
    }
    if not subject.unnoticed:
        at_corners = findings.part(-1) or try_values(subject, counterparts.corners())
        fields["corners"] = outcomes.metrics(at_corners.fair)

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
            found = findings if len(tables) == 1 else findings.part(index) or check(alone)
            _add_figures(table, table, found, outcomes, {"fta": "fta", "tfr": "tfr"})
    worst = {name: METRICS[name].worst([table[name] for table in tables]) for name in OVER_COUNTERPARTS}
    metrics |= worst
    intervals |= counterpart_intervals(worst, case, sum(len(table["groups"]) for table in tables))
    if findings.tallies is None:
        audit["estimated"] += OVER_COUNTERPARTS

    if counterparts.links:
        linked = check_linked(subject, unlinked=findings)
        beside = {"intervals": intervals, "bounds": bounds}
        _add_figures(metrics, beside, linked, outcomes, {"fta": "fta_linked"})
    causes = {
        CONFUSION_METRICS: "no prediction is right or none is fair",
        OVER_COUNTERPARTS: "the scored rows lack a class, or an attribute has one group",
    }
    for names, cause in causes.items():
        if lacking := [name for name in names if metrics[name] is None and name not in fields["undefined"]]:
            text = f"{', '.join(lacking)}: undefined, because {cause}."
            explain_undefined(fields, [Note("undefined", text, lacking)])


def _measure(findings: Findings, outcomes: Outcomes) -> tuple[Fields, Fields, Fields]:
    """The matrix's metrics, their intervals, and their bounds. Exact metrics have no bounds."""
    metrics, intervals = outcomes.metrics(findings.fair), outcomes.intervals(findings.fair)
    if findings.kind != "sampled" and not findings.undecided.any():
        return metrics, intervals, {}
    bounds = outcomes.bounds(findings.proved, findings.biased)
    if findings.kind == "sampled":
        # A search shows bias but never its absence, so it bounds each metric on one side only, or on none.
        for name, (low, high) in bounds.items():
            one_sided = [low, None] if name in ("tbr", "fbr") else [None, high]
            bounds[name] = [None, None] if name in ("fair_recall", "fair_f1") else one_sided
    else:
        # The intervals must hold however a proof's undecided rows would be settled.
        for name, ends in outcomes.intervals(~findings.biased).items():
            if name in intervals:
                ends += intervals[name]
                intervals[name] = [min(ends), max(ends)]
    return metrics, intervals, bounds


def _add_figures(
    figures: Fields, beside: Fields, findings: Findings, outcomes: Outcomes, names: dict[str, str]
) -> None:
    """Put some of the matrix's metrics in `figures` under new `names`, and their intervals and bounds `beside` them."""
    metrics, intervals, bounds = _measure(findings, outcomes)
    for name, new in names.items():
        figures[new] = metrics[name]
        if name in intervals:
            beside["intervals"][new] = intervals[name]
        if name in bounds:
            beside.setdefault("bounds", {})[new] = bounds[name]
