"""`mitigate --require`: the search for a less discriminatory model, and the test of what it finds."""

import time
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fairbench.audit.analyses import record_of
from fairbench.audit.case import Case
from fairbench.audit.parity import Minimum
from fairbench.bench.cell import checked_seed
from fairbench.data.dataset import Dataset
from fairbench.errors import InputError
from fairbench.mitigation.mitigated import Mitigated
from fairbench.models.top_share import ties_in
from fairbench.notes import Note, blocking
from fairbench.opening.opened import Opened
from fairbench.proxies.learning import move_rows
from fairbench.repair.account import cautions, change_fields, search_fields
from fairbench.repair.planning import find_repair
from fairbench.repair.problem import Problem, shuffled_places
from fairbench.repair.requirements import (
    BEFORE,
    minimum_for,
    names_proxies,
    requirements_of,
    with_intersections,
    without_small,
)
from fairbench.results.comparison import tables
from fairbench.results.gates import Gate, check_attributes, judge_record
from fairbench.results.records import Fields, complete
from fairbench.results.verdicts import Verdict, with_guesses
from fairbench.threads import one_thread

# Both parts' noise counts against a requirement, so they are nearly even; the larger also fits the correction.
TEST_SHARE = 0.4
FEWEST_ROWS = 20
_SEEN = Note(
    "seen_rows",
    "If the old model was trained on these rows, both accuracies are too high. Name unseen rows with --test-data.",
    ("acc", "balanced_acc", "auc", "tfr", "tfr_proxy"),
)


@one_thread()
def repair(model: Opened, seed: int | None, gates: Sequence[Gate], confidence: float, to: Path | None) -> Mitigated:
    """Search on the validation rows, and then score the old model and the one choice on the test rows."""
    if names_proxies(gates):
        model.whole = model.whole.with_proxies()
    if model.own_seed is not None and seed not in (None, model.own_seed):
        raise InputError(f"--seed does not apply here: the model keeps its own test rows, of seed {model.own_seed}.")
    seed = checked_seed(seed or model.own_seed or 0)
    searched, tested, table = _split(model, seed) if model.own_seed is None else _own_split(model.whole, seed)
    began, attributes = time.perf_counter(), tested.sensitive
    check_attributes(gates, attributes)
    requirements = requirements_of(gates, attributes)
    figures = list(dict.fromkeys(name for each in requirements for name in each.names))
    options = {"require": "; ".join(gate.text for gate in gates), "confidence": confidence}

    case, form = model.to_repair(searched, seed, options)
    for reason in blocking([*case.dataset.warnings, *case.provenance["warnings"]]):
        raise InputError(reason)
    if not case.is_fixed:
        raise InputError(
            "The model answers the same row differently from call to call, so no repair of it would hold. Turn off "
            "whatever is random in it, such as dropout."
        )
    if to:
        form.check_file(to)
    # Of the test rows, the search learns only which groups they will be able to judge.
    minimum = Minimum.of(tested.description.min_group, len(tested.labels))
    groupings, every = (with_intersections(each.groupings, requirements) for each in (tested, case.dataset))
    judged = [without_small(own, test, minimum, tested.weights) for own, test in zip(every, groupings, strict=True)]
    rows, sample = case.dataset, case.subject.sample
    problem = Problem(
        sample, rows.counterparts, judged, rows.labels, _weights(rows), len(tested.labels), seed, rows.units
    )
    if names_proxies(gates):
        problem.moved = move_rows(rows, draw="repair")
    new, outcome, doubts = find_repair(form, problem, requirements, confidence)
    timings = {"search": time.perf_counter() - began}

    old, saved = model.case(tested), form.as_saved(new, to)
    cases = old, _like(old, model, tested, saved)
    if (rule := cases[1].subject.model.threshold) and rule.top:  # the new scores reach the share at another cut
        new = form.at(new, rule)
    was, now = (each.dataset.schema.is_favorable(each.decisions) for each in cases)
    account = search_fields(outcome, attributes, figures) | {
        "requirements": [gate.text for gate in gates],
        "figures": figures,
        "confidence": confidence,
        "validation_rows": len(sample),
        **change_fields(was, now, _weights(tested), groupings, judged),
    }
    notes = [*doubts, *cautions(account, outcome.unaimed)]

    may_have_seen = old.provenance["origin"] == "outside" and model.whole.schema.label and not model.whole.fixed_test
    shared = {"seed": seed, "rows": {"validation": len(sample)}, "warnings": [_SEEN] if may_have_seen else []}
    before, scored = complete(record_of(cases[0]), shared), record_of(cases[1])
    parent = {"method": before.method, "model_file": before.model_file} | (scored.parent or {})
    made = {
        "origin": "mitigated",
        "method": "repair",
        "model": before.model,
        "parent": parent,
        "model_file": None,
        "options": options,
        "timings": timings,
        "warnings": notes,
    }
    after = complete(scored, shared, made)

    def without_the_tied(tie: Note) -> list[Verdict]:
        other = copy(model)
        other.decision = model.decision.updated(tie.alternative or {})
        return judge_record(gates, record_of(_like(old, other, tested, saved)), {BEFORE: before})

    verdicts = with_guesses(judge_record(gates, after, {BEFORE: before}), ties_in(after), without_the_tied)
    if not outcome.chosen.meets:
        detail = "none meets every requirement on the validation rows, so the checks above are of the nearest"
        verdicts.append(Verdict("a candidate was found", tables([after])[0].heading, False, detail))
    if table is not None and all(verdict.passed for verdict in verdicts):
        account["table"], failures = _on_table(model, table, old, saved, gates)
        verdicts += failures
    passed = all(verdict.passed for verdict in verdicts)
    after.repair = account | {"cautions": list(map(str, notes)), "passed": passed}
    if to and passed:
        form.save(new, to.absolute())
        after.model_file = str(to.absolute())
    return Mitigated(before, after, verdicts, new, lambda path: form.save(new, path))


def _split(model: Opened, seed: int) -> tuple[Dataset, Dataset, Dataset | None]:
    """The rows to search on, the test rows, and those that a gate on the same table would judge.

    Rows that share a --split-by value stay together.
    """
    whole = model.whole
    count, fixed_test = len(whole.labels), whole.fixed_test
    places = shuffled_places(whole.units, count, seed, "repair split")
    tested = np.arange(count) >= count - fixed_test if fixed_test else places < TEST_SHARE * (places.max() + 1)
    if min(tested.sum(), (~tested).sum()) < FEWEST_ROWS:
        raise InputError(
            f"A repair needs at least {FEWEST_ROWS} rows to search on and {FEWEST_ROWS} others to test on, and "
            f"the table gives {(~tested).sum():,} and {tested.sum():,}. Give more rows."
        )
    if isinstance(least := whole.description.min_group, int) and not fixed_test:
        lowered = minimum_for(tested, whole.groupings, least)
        model.whole = replace(whole, description=whole.description.replaced(min_group=lowered))
    searched, test = (model.whole.take(np.flatnonzero(each)) for each in (~tested, tested))
    return searched, test, searched if fixed_test else whole


def _own_split(whole: Dataset, seed: int) -> tuple[Dataset, Dataset, None]:
    """A model on its own table keeps its test rows, which it has never seen, and the search uses all the others."""
    test, everyone = whole.audited(seed), whole.everyone or whole
    return test.take(np.flatnonzero(~np.isin(everyone.positions, test.positions)), everyone), test, None


def _like(old: Case, model: Opened, rows: Dataset, new: Any = None) -> Case:
    """`model`, or `new`, as `rows` describe, and by `old`'s learned counterparts whatever it has stopped reading."""
    case = model.case(rows, new)
    return replace(case, dataset=replace(case.dataset, pool=old.dataset.pool, description=rows.description))


def _on_table(
    model: Opened, table: Dataset, old: Case, new: Any, gates: Sequence[Gate]
) -> tuple[Fields, list[Verdict]]:
    """The new model's figures on the table that it was repaired on, and any requirement that a gate there fails."""
    record, rows = record_of(_like(old, model, table, new)), len(table.labels)
    compared = any(owner == BEFORE for gate in gates for owner, _ in gate.terms)
    verdicts = judge_record(gates, record, {BEFORE: record_of(_like(old, model, table))} if compared else {})
    failures = [replace(each, name=f"{each.name} on all {rows:,} rows") for each in verdicts if not each.passed]
    return {"rows": rows, "metrics": record.metrics}, failures


def _weights(rows: Dataset) -> np.ndarray:
    return np.ones(len(rows.labels)) if rows.weights is None else rows.weights
