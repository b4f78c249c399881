"""All that `explain` finds in a case, as plain data."""

from dataclasses import replace

from fairbench.audit.analyses import record_of
from fairbench.audit.case import Case, context_of
from fairbench.audit.counterexamples import described, proxy_flips
from fairbench.audit.diagnosis import Diagnosis, diagnose
from fairbench.audit.doubts import add_doubts
from fairbench.audit.group_tables import Decided, tabulate
from fairbench.audit.proxy_audit import add_findings, audit_proxies, proxy_metrics
from fairbench.audit.untestable import Recorded
from fairbench.data.description import AUTO
from fairbench.errors import InputError
from fairbench.results.records import Fields
from fairbench.threads import one_thread

_FEW = 0.01  # of the rows: so few changed decisions cannot account for a gap between groups


@one_thread()
def explain_case(case: Case, linked: bool) -> tuple[Case, Diagnosis, Diagnosis | None]:
    """The case as it was explained, its diagnosis, and the rows that flip with the proxies moved, if they were.

    The proxies are tried unasked if the attributes change few decisions by themselves, or if a flag bears on them.
    """
    rows, subject = case.dataset, case.subject
    if linked and not rows.counterparts.links:
        raise InputError(
            f"--linked needs a column that is linked to {' or '.join(rows.sensitive)}, and {rows.name} has none. "
            "State one under [[links]] in a description, or leave out --linked."
        )
    if not case.is_fixed:
        subject = replace(subject, model=Recorded(rows.schema, subject.own, []))
    found = diagnose(subject, rows.labels, linked, sound=not case.untestable, weights=rows.weights)
    fields = _overview(case, found)
    wanted = len(found.rows) < _FEW * len(rows.labels) or rows.description.reference or rows.description.legitimate
    automatic, moved = bool(wanted) and not rows.description.proxies, None
    if case.is_fixed and (automatic or rows.proxy_choice):
        case = _with_any_proxies(case) if automatic else case
        audits = audit_proxies(case)
        moved = proxy_flips(case, audits)
        fields |= proxy_metrics(audits)
        add_findings(audits, fields)
        fields |= moved.fields | {"proxies_automatic": automatic}
    return case, replace(found, fields=fields | {"flips": described(case, found)}), moved


def _overview(case: Case, found: Diagnosis) -> Fields:
    """The diagnosis, with what was audited and how each group fares."""
    rows = case.dataset
    if case.has_model:
        tables = tabulate(rows.groupings, Decided.of(rows, case.decisions))[0]
        groups = [table.fields for table in tables]
        notes = [*rows.warnings, *case.provenance["warnings"], *add_doubts(tables)]
    else:  # the record is all that there is to say
        record = record_of(case)
        groups, notes = record.groups, [*record.notes]
    return {
        "format": 1,
        "dataset": rows.name,
        **{key: case.provenance.get(key) for key in ("method", "model", "seed", "model_file", "threshold")},
        "sensitive": list(rows.sensitive),
        "unread": case.subject.unread,
        "undefined": case.untestable,
        **found.fields,
        "groups": groups,
        "warnings": list(dict.fromkeys(notes)),
    }


def _with_any_proxies(case: Case) -> Case:
    """The case as --proxies auto would have opened it."""
    description = case.dataset.description.replaced(proxies=(AUTO,))
    context = context_of(replace(case.whole or case.dataset, description=description))
    keys = {"key": case.provenance["key"].removesuffix(case.provenance["context"]) + context, "context": context}
    return replace(case, dataset=replace(case.dataset, description=description), provenance=case.provenance | keys)
