"""`mitigate --require`: the search for a less discriminatory model, and the test of what it finds."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fairbench.api.cases import Case
from fairbench.api.evaluate import score_case
from fairbench.api.mitigation import Mitigation
from fairbench.api.originals import Original
from fairbench.audit.parity import Minimum
from fairbench.data.dataset import Dataset
from fairbench.errors import InputError
from fairbench.notes import blocking
from fairbench.repair.account import Decisions, cautions, group_changes, search_fields
from fairbench.repair.balanced_groups import large_groups, with_intersections, without_small
from fairbench.repair.planning import Validation, plan_repair
from fairbench.repair.problem import Attribute
from fairbench.repair.requirements import BEFORE, Requirement, names_proxies
from fairbench.results.comparison import tables
from fairbench.results.gates import Gate, check_attributes, judge_record
from fairbench.results.records import Record, complete
from fairbench.results.verdicts import Verdict
from fairbench.threads import one_thread


@one_thread()
def repair(original: Original, gates: Sequence[Gate], confidence: float, to: Path | None) -> Mitigation:
    """Search on the validation rows, and then score the old model and the one choice on the test rows."""
    began, attributes = time.perf_counter(), original.test.sensitive
    check_attributes(gates, attributes)
    requirements = Requirement.all_of(gates, attributes)
    figures = list(dict.fromkeys(name for each in requirements for name in each.names))
    options = {"require": "; ".join(gate.text for gate in gates), "confidence": confidence}

    case = original.validation_case()
    for reason in blocking([*case.dataset.warnings, *case.fields["warnings"]]):
        raise InputError(reason)
    if case.random:
        raise InputError(
            "The model answers the same row differently from call to call, so no repair of it would hold. Turn off "
            "whatever is random in it, such as dropout."
        )
    form = original.form(case, options)
    if to:
        form.check_file(to)
    # Of the test rows, the search learns only which groups they will be able to judge.
    tested = original.test
    minimum = Minimum.of(tested.description.min_group, len(tested.labels))
    groupings, every = (with_intersections(_attributes(each), requirements) for each in (tested, case.dataset))
    large = [large_groups(each, minimum, tested.weights) for each in groupings]
    judged = list(map(without_small, every, large))
    rows = _validation(case, judged, len(tested.labels), original.seed, names_proxies(gates))
    plan, outcome, doubts = plan_repair(form, rows, requirements, confidence)
    new = form.build(plan, rows.sample)
    timings = {"search": time.perf_counter() - began}

    old, saved = original.case(tested), form.as_saved(new, to)
    cases = old, _like(original.case(tested, saved), old, tested)
    weights = np.ones(len(tested.labels)) if tested.weights is None else tested.weights
    was, now = (each.dataset.schema.is_favorable(each.subject.own()) for each in cases)
    decisions = Decisions(was, now, weights)
    account = search_fields(outcome, attributes, figures) | {
        "requirements": [gate.text for gate in gates],
        "figures": figures,
        "confidence": confidence,
        "validation_rows": len(rows.labels),
        "changes": decisions.among(),
        "groups": group_changes(decisions, groupings, judged),
    }
    account["cautions"] = notes = [*doubts, *cautions(account, outcome.unaimed)]

    sizes = {"validation": len(rows.labels)}
    shared = {"seed": original.seed, "rows": sizes, "warnings": original.warnings}
    before, scored = complete(score_case(cases[0]), shared), score_case(cases[1])
    parent = {"method": before.method, "model_file": before.model_file} | (scored.parent or {})
    lineage = {
        "origin": "mitigated",
        "method": "repair",
        "model": before.model,
        "parent": parent,
        "model_file": None,
    }
    after = complete(scored, shared, lineage, {"options": options, "timings": timings, "warnings": notes})

    verdicts = judge_record(gates, after, {BEFORE: before})
    if not outcome.chosen.meets:
        detail = "none meets every requirement on the validation rows, so the checks above are of the nearest"
        verdicts.append(Verdict("a candidate was found", tables([after])[0].heading, False, detail))
    if original.table is not None and all(verdict.passed for verdict in verdicts):
        account["table"], failures = _on_table(original, original.table, old, saved, gates)
        verdicts += failures
    passed = all(verdict.passed for verdict in verdicts)
    after.repair = account | {"cautions": list(map(str, notes)), "passed": passed}
    written = to.absolute() if to and passed else None
    if written:
        form.write(new, written)
        after.model_file = str(written)
    return Mitigation.of(before, after, verdicts, original.presented(new, written), lambda path: form.save(new, path))


def _like(case: Case, old: Case, rows: Dataset) -> Case:
    """`case`, judged as `rows` describe, and by `old`'s learned counterparts whatever its model has stopped reading."""
    return replace(case, dataset=replace(case.dataset, pool=old.dataset.pool, description=rows.description))


def _on_table(
    original: Original, table: Dataset, old: Case, new: Any, gates: Sequence[Gate]
) -> tuple[dict[str, Any], list[Verdict]]:
    """The new model's figures on the table that it was repaired on, and any requirement that a gate there fails."""

    def audit(model: Any) -> Record:
        return score_case(_like(original.case(table, model), old, table))

    record, rows = audit(new), len(table.labels)
    compared = any(model == BEFORE for gate in gates for model, _ in gate.terms)
    verdicts = judge_record(gates, record, {BEFORE: audit(None)} if compared else {})
    failures = [replace(each, name=f"{each.name} on all {rows:,} rows") for each in verdicts if not each.passed]
    return {"rows": rows, "metrics": record.metrics}, failures


def _attributes(rows: Dataset) -> list[Attribute]:
    return [Attribute(each.attribute, tuple(each.names), each.codes) for each in rows.groupings]


def _validation(case: Case, judged: list[Attribute], test_rows: int, seed: int, proxies: bool) -> Validation:
    rows, moved = case.dataset, None
    if proxies:
        from fairbench.proxies import move_rows

        moved = move_rows(rows, draw="repair")
    sample, counterparts = case.subject.sample, rows.counterparts
    return Validation(sample, counterparts, judged, rows.labels, test_rows, seed, rows.weights, rows.units, moved)
